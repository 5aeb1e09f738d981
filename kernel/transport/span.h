/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Consecutive bytes of a lane, on their way in. Reading them steps over segment headers. */
#ifndef _WEFT_SPAN_H
#define _WEFT_SPAN_H

#include "../net/skb.h"
#include "format.h"

struct weft_span {
	struct weft_view view;	/* has no packet if it shows all */
	u32 offset;
	u32 len;
	u32 segment;		/* bytes up to the next header */
	u32 mss;		/* bytes between headers */
};

/* Takes @len bytes, which the span must have, to @to or, if that is NULL, nowhere. */
static inline void weft_span_read(struct weft_span *span, void *to, u32 len)
{
	span->len -= len;
	while (len) {
		u32 n = min(len, span->segment);

		if (to) {
			weft_view_read(&span->view, span->offset, to, n);
			to += n;
		}
		len -= n;
		span->offset += n;
		span->segment -= n;
		if (!span->segment) {
			span->offset += sizeof(struct weft_header);
			span->segment = span->mss;
		}
	}
}

/* Where the span's bytes lie, if they are all in one place, as those of a small packet are */
static inline const void *weft_span_flat(const struct weft_span *span)
{
	const struct weft_view *view = &span->view;

	if (span->len > span->segment || span->offset < view->start ||
	    span->offset + span->len > view->end)
		return NULL;
	return view->bytes + (span->offset - view->start);
}

/* Adds to a fixed-size record that has *have bytes. Returns whether it is whole. */
static inline bool weft_span_gather(struct weft_span *span, void *record, u32 size, u32 *have)
{
	u32 n = min(span->len, size - *have);

	weft_span_read(span, record + *have, n);
	*have += n;
	return *have == size;
}

#endif /* _WEFT_SPAN_H */
