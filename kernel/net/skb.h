/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SKB_H
#define _WEFT_SKB_H

#include <linux/skbuff.h>

#define WEFT_LINEAR_MAX	2048U	/* larger packets are made of pages */

/* A packet, and its bytes from @start to @end. Reading those, or on from them, needs no search. */
struct weft_view {
	const struct sk_buff *skb;
	const u8 *bytes;
	u32 start;
	u32 end;
	const struct sk_buff *part;	/* in which they lie, if that is in the list of @skb */
	u32 frag;			/* the next to come into view */
};

void weft_skb_prepare(void);
void weft_skbs_exit(void);
struct sk_buff *weft_skb_alloc(u32 linear, u32 paged);
void weft_view_fetch(struct weft_view *view, u32 offset, void *to, u32 len);

/* A linear packet with these bytes, or NULL */
static inline struct sk_buff *weft_skb_of(const void *bytes, u32 len)
{
	struct sk_buff *skb = weft_skb_alloc(len, 0);

	if (skb)
		memcpy(skb->data, bytes, len);
	return skb;
}

static inline struct weft_view weft_view_of(const struct sk_buff *skb)
{
	return (struct weft_view){ .skb = skb, .bytes = skb->data, .end = skb_headlen(skb) };
}

/* Returns where the bytes lie, or else @copy with them in it. The packet must have them. */
static inline const void *weft_view_peek(struct weft_view *view, u32 offset, void *copy, u32 len)
{
	if (likely(offset >= view->start && offset + len <= view->end))
		return view->bytes + (offset - view->start);
	weft_view_fetch(view, offset, copy, len);
	return copy;
}

static inline void weft_view_read(struct weft_view *view, u32 offset, void *to, u32 len)
{
	const void *from = weft_view_peek(view, offset, to, len);

	if (from != to)
		memcpy(to, from, len);
}

#endif /* _WEFT_SKB_H */
