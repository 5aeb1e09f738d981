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
	u32 head = HEADROOM + linear;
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

/* Brings the next run of bytes into view. Returns false if only skb_copy_bits() can read it. */
static bool view_next(struct weft_view *view)
{
	const struct skb_shared_info *info = skb_shinfo(view->part ?: view->skb);

	view->start = view->end;
	if (view->frag < info->nr_frags) {
		const skb_frag_t *frag = &info->frags[view->frag++];

		view->bytes = skb_frag_address(frag);
		view->end += skb_frag_size(frag);
		return view->bytes && !IS_ENABLED(CONFIG_HIGHMEM);
	}
	view->part = view->part ? view->part->next : info->frag_list;
	if (!view->part || skb_has_frag_list(view->part))
		return false;
	view->frag = 0;
	view->bytes = view->part->data;
	view->end += skb_headlen(view->part);
	return true;
}

/* Copies bytes that are out of view, and leaves the last of them in it. */
noinline void weft_view_fetch(struct weft_view *view, u32 offset, void *to, u32 len)
{
	if (offset < view->start)
		*view = weft_view_of(view->skb);
	while (len) {
		u32 n;

		while (offset >= view->end)
			if (unlikely(!view_next(view)))
				goto search;
		n = min(len, view->end - offset);
		memcpy(to, view->bytes + (offset - view->start), n);
		offset += n;
		to += n;
		len -= n;
	}
	return;
search:
	*view = weft_view_of(view->skb);
	if (skb_copy_bits(view->skb, offset, to, len))
		memset(to, 0, len);
}
