// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory and packets. */
#include <stdlib.h>

#include "sim.h"

#include "kernel/transport/pool.h"

static void *allocate(size_t size)
{
	void *object = malloc(size);

	sim_check(object);
	sim.allocations++;
	return object;
}

u64 weft_payer_room(const struct weft_payer *payer)
{
	return sim.room ?: UINT32_MAX;
}

void *kmalloc(size_t size, gfp_t gfp)
{
	if (sim_chance(sim.faults.no_memory))
		return NULL;
	return gfp & __GFP_ZERO ? memset(allocate(size), 0, size) : allocate(size);
}

void kfree(void *object)
{
	sim.allocations -= !!object;
	free(object);
}

struct page *alloc_pages(gfp_t gfp, unsigned int order)
{
	struct page *page = kmalloc(sizeof(*page) + (PAGE_SIZE << order), 0);

	if (page)
		page->ref = 1;
	return page;
}

void put_page(struct page *page)
{
	if (refcount_dec_and_test(&page->ref))
		kfree(page);
}

struct weft_chunk *weft_pool_take(struct weft_pool *pool, u32 size, bool paged)
{
	return NULL;
}

bool weft_pool_give(struct weft_pool *pool, struct weft_chunk *chunk)
{
	return false;
}

/* A packet with the headers of @like. With no @data, its bytes are the caller's to fill. */
struct sk_buff *sim_skb(const struct sk_buff *like, const void *data, u32 len)
{
	struct sk_buff *skb = allocate(sizeof(*skb));

	*skb = (struct sk_buff){
		.data = allocate(len ?: 1),
		.len = len,
		.room = len,
		.ip = like->ip,
		.udp = like->udp,
	};
	if (data)
		memcpy(skb->data, data, len);
	return skb;
}

void sim_skb_append(struct sk_buff *skb, const void *data, u32 len)
{
	if (skb->len + len > skb->room) {
		skb->room = 2 * (skb->len + len);
		skb->data = reallocarray(skb->data, skb->room, 1);
		sim_check(skb->data);
	}
	memcpy(skb->data + skb->len, data, len);
	skb->len += len;
}

struct sk_buff *weft_skb_alloc(u32 linear, u32 paged)
{
	static const struct sk_buff blank = { .ip.version = 4 };

	return sim_chance(sim.faults.no_memory) ? NULL : sim_skb(&blank, NULL, linear + paged);
}

void kfree_skb(struct sk_buff *skb)
{
	if (skb)
		kfree(skb->data);
	kfree(skb);
}

int skb_copy_bits(const struct sk_buff *skb, u32 offset, void *to, u32 len)
{
	sim_check((u64)offset + len <= skb->len);
	memcpy(to, skb->data + offset, len);
	return 0;
}

void weft_view_fetch(struct weft_view *view, u32 offset, void *to, u32 len)
{
	skb_copy_bits(view->skb, offset, to, len);
}

void skb_store_bits(struct sk_buff *skb, u32 offset, const void *from, u32 len)
{
	sim_check((u64)offset + len <= skb->len);
	memcpy(skb->data + offset, from, len);
}

void skb_add_rx_frag(struct sk_buff *skb, u32 i, struct page *page, u32 offset, u32 len, u32 size)
{
	sim_check(skb->nr_frags++ < MAX_SKB_FRAGS);
	sim_skb_append(skb, page->bytes + offset, len);
	put_page(page);
}

void ipv6_addr_set_v4mapped(__be32 v4, struct in6_addr *addr)
{
	*addr = (struct in6_addr){ .s6_addr32 = { 0, 0, cpu_to_be32(0xffff), v4 } };
}
