/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tracepoints, in the order in which a message meets them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM weft

#if !defined(_WEFT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _WEFT_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(weft_bytes,
		    TP_PROTO(const void *chan, unsigned int lane, u32 seq, u32 len),
		    TP_ARGS(chan, lane, seq, len),
		    TP_STRUCT__entry(__field(const void *, chan)
				     __field(unsigned int, lane)
				     __field(u32, seq)
				     __field(u32, len)),
		    TP_fast_assign(__entry->chan = chan;
				   __entry->lane = lane;
				   __entry->seq = seq;
				   __entry->len = len;),
		    TP_printk("chan=%p lane=%u seq=%u len=%u", __entry->chan, __entry->lane,
			      __entry->seq, __entry->len));

#define WEFT_BYTES_EVENT(name)								\
	DEFINE_EVENT(weft_bytes, name,							\
		     TP_PROTO(const void *chan, unsigned int lane, u32 seq, u32 len),	\
		     TP_ARGS(chan, lane, seq, len))

WEFT_BYTES_EVENT(weft_accept);
WEFT_BYTES_EVENT(weft_transmit);
WEFT_BYTES_EVENT(weft_retransmit);
WEFT_BYTES_EVENT(weft_receive);
WEFT_BYTES_EVENT(weft_deliver);

DECLARE_EVENT_CLASS(weft_outcome,
		    TP_PROTO(const void *chan, u32 vc, int status),
		    TP_ARGS(chan, vc, status),
		    TP_STRUCT__entry(__field(const void *, chan)
				     __field(u32, vc)
				     __field(int, status)),
		    TP_fast_assign(__entry->chan = chan;
				   __entry->vc = vc;
				   __entry->status = status;),
		    TP_printk("chan=%p vc=%#x status=%d", __entry->chan, __entry->vc,
			      __entry->status));

#define WEFT_OUTCOME_EVENT(name)					\
	DEFINE_EVENT(weft_outcome, name,				\
		     TP_PROTO(const void *chan, u32 vc, int status),	\
		     TP_ARGS(chan, vc, status))

WEFT_OUTCOME_EVENT(weft_complete);
WEFT_OUTCOME_EVENT(weft_vc_opened);
WEFT_OUTCOME_EVENT(weft_vc_ended);

#endif /* _WEFT_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
