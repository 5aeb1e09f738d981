/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One-sided operations on the wire. The initiator writes requests to one lane of the VC.
 * The target does what they ask, in softirq, and answers them in order on another.
 */
#ifndef _WEFT_RMA_H
#define _WEFT_RMA_H

#include "fault.h"

/* Operands travel as they lie in memory. */
#ifdef __BIG_ENDIAN
#error "weft's atomics are for little-endian machines"
#endif

struct weft_initiator {
	struct list_head blocks;	/* of the unanswered operations, oldest first */
	u32 count;			/* of those */
	u32 bytes;			/* the sum of their lengths */
	struct weft_response header;
	u32 have;			/* of @header */
	u32 done;			/* of the results behind it */
	enum weft_stall stall;
};

struct weft_target {
	struct weft_request header;
	struct weft_rma rma;	/* @header, once it is whole */
	u32 have;		/* of @header */
	u32 done;		/* of the payload behind it */
	u32 landed;		/* of a put: @done, and what was written before being refused */
	int status;
	enum weft_stall stall;
	bool starved;		/* of room for responses */
	void *operands;
};

/* What a wire VC needs once it has carried a one-sided operation. Under its lock. */
struct weft_rma_state {
	struct weft_pipe request;
	struct weft_pipe response;
	struct weft_initiator initiator;
	struct weft_target target;
};

u32 weft_rma_bytes_moved(const struct weft_vc *vc);
void weft_rma_release(struct weft_vc *vc);

/* These need the lock of @vc, which is on the wire. */
int weft_rma_widen(struct weft_vc *vc);

static inline bool weft_rma_awaits_response(const struct weft_vc *vc)
{
	return vc->wire.rma && vc->wire.rma->initiator.count;
}

/* Takes @len bytes of @span to @cursor, or fewer if that stops at a miss. Returns how many. */
static inline u32 weft_span_land(struct weft_span *span, struct weft_cursor *cursor, u32 len)
{
	u32 done, n;

	for (done = 0; done < len; done += n) {
		void *to;

		n = len - done;
		to = weft_cursor_map(cursor, &n);
		if (unlikely(!to))
			break;
		weft_span_read(span, to, n);
		kunmap_local(to);
		weft_cursor_advance(cursor, n);
	}
	return done;
}

#endif /* _WEFT_RMA_H */
