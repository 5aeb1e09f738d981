// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Allocating packets, and reading them. */
#include <linux/ipv6.h>
#include <linux/udp.h>

#include "skb.h"

#define HEADROOM	(NET_SKB_PAD + sizeof(struct ipv6hdr) + sizeof(struct udphdr))
#define SPARE_SIZE	192U

static DEFINE_PER_CPU(struct sk_buff *, spare);

static noinline struct sk_buff *skb_create(u32 linear, u32 paged)
{
	u32 head = HEADROOM + linear + WEFT_TAILROOM;
	gfp_t gfp = GFP_ATOMIC | __GFP_NOWARN;
	int err;

	if (paged)
		return alloc_skb_with_frags(head, paged, PAGE_ALLOC_COSTLY_ORDER, &err, gfp);
	return alloc_skb(head, gfp);
}

/*
 * Allocates this CPU's next small packet, at a time when no message is waiting for that.
 * Without this short cut a 64 B message takes 7% longer.
 */
void weft_skb_prepare(void)
{
	struct sk_buff *skb;

	if (this_cpu_read(spare))
		return;
	skb = skb_create(SPARE_SIZE, 0);
	/* This may evaluate its argument more than once. */
	skb = this_cpu_xchg(spare, skb);
	if (unlikely(skb))
		consume_skb(skb);
}

void weft_skbs_exit(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		consume_skb(per_cpu(spare, cpu));
}

/* Its length is @linear + @paged, and its contents are the caller's to fill. */
struct sk_buff *weft_skb_alloc(u32 linear, u32 paged)
{
	struct sk_buff *skb = !paged && linear <= SPARE_SIZE ? this_cpu_xchg(spare, NULL) : NULL;

	skb = skb ?: skb_create(linear, paged);
	if (!skb)
		return NULL;

	skb_reserve(skb, HEADROOM);
	__skb_put(skb, linear);
	skb->data_len = paged;
	skb->len += paged;
	return skb;
}

/* @part begins at byte @start of the packet. Returns whether the search is over. */
static bool view_part(struct weft_view *view, const struct sk_buff *part, u32 *start, u32 offset)
{
	const struct skb_shared_info *info = skb_shinfo(part);
	u32 len = skb_headlen(part);
	const void *bytes = part->data;
	unsigned int i;

	for (i = 0; offset - *start >= len; i++) {
		*start += len;
		if (i == info->nr_frags)
			return false;
		len = skb_frag_size(&info->frags[i]);
		bytes = skb_frag_address(&info->frags[i]);
	}
	view->bytes = bytes;
	view->start = *start;
	view->end = *start + len;
	return true;
}

/* Copies bytes that are out of view, and then brings what follows them into it. */
noinline void weft_view_fetch(struct weft_view *view, u32 offset, void *to, u32 len)
{
	const struct sk_buff *part;
	u32 start = 0;

	if (skb_copy_bits(view->skb, offset, to, len)) {
		memset(to, 0, len);
		return;
	}
	if (IS_ENABLED(CONFIG_HIGHMEM) || view_part(view, view->skb, &start, offset + len))
		return;
	skb_walk_frags(view->skb, part)
		if (view_part(view, part, &start, offset + len) || skb_has_frag_list(part))
			return;
}
