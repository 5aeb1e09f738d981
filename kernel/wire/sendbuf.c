// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A lane's unacknowledged bytes, in chunks of two kinds.
 *
 * Small sends share flat chunks, and are copied into each packet. Bulk data is
 * laid out in pages as it will travel, with a gap before each segment:
 *
 *	| header | mss bytes | header | mss bytes | header | rest |
 *
 * Its first transmission fills in the gaps and hands the pages to the device.
 * Any other copies, because the first may still be reading them and because the
 * MTU may have changed.
 */
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "compat.h"
#include "sendbuf.h"
#include "skb.h"
#include "stock.h"

#define FIRST_SIZE	256U
#define LINEAR_MAX	2048U

struct weft_chunk {
	struct list_head list;
	struct page *page;	/* NULL if flat */
	u32 seq;
	u32 len;
	u32 room;		/* what @len may grow to */
	u32 size;		/* of the allocation that holds the bytes */
	u32 born;		/* in jiffies */
	u32 mss;
	u8 flat[];
};

static_assert(sizeof(struct weft_chunk) + WEFT_FLAT_MAX <= SZ_4K);
static_assert(WEFT_SQE_MAX <= WEFT_FLAT_MAX);

static noinline struct weft_chunk *chunk_flat(const struct weft_payer *payer, u32 len, gfp_t gfp)
{
	u32 size = max_t(u32, roundup_pow_of_two(sizeof(struct weft_chunk) + len), FIRST_SIZE);
	struct weft_chunk *chunk = weft_payer_alloc(payer, size, gfp);

	if (!IS_ERR(chunk))
		*chunk = (struct weft_chunk){ .room = size - sizeof(*chunk), .size = size };
	return chunk;
}

/* Returns NULL if such pages are not to be had cheaply; flat chunks will do then. */
static struct weft_chunk *chunk_paged(const struct weft_payer *payer, u32 len, u32 mss, gfp_t gfp)
{
	struct weft_stock *stock = READ_ONCE(payer->stock);
	u32 size = min_t(u32, DIV_ROUND_UP(len, mss) * (WEFT_HEADER + mss), WEFT_BLOCK_SIZE);
	unsigned int order = get_order(size);
	struct weft_chunk *chunk;
	struct mem_cgroup *old;

	size = PAGE_SIZE << order;
	if (!weft_charge(payer->account, WEFT_QUOTA_BYTES, size))
		return NULL;

	old = set_active_memcg(payer->memcg);
	chunk = kzalloc(sizeof(*chunk), gfp);
	if (chunk && stock && size == WEFT_BLOCK_SIZE)
		chunk->page = weft_stock_take(stock);
	if (chunk && !chunk->page)
		chunk->page = alloc_pages(gfp | __GFP_COMP | __GFP_NORETRY, order);
	set_active_memcg(old);
	if (!chunk || !chunk->page) {
		kfree(chunk);
		weft_uncharge(payer->account, WEFT_QUOTA_BYTES, size);
		return NULL;
	}
	chunk->room = size / (WEFT_HEADER + mss) * mss;
	chunk->size = size;
	chunk->mss = mss;
	return chunk;
}

static noinline void chunk_free(struct weft_chunk *chunk, const struct weft_payer *payer)
{
	struct weft_stock *stock = READ_ONCE(payer->stock);

	list_del(&chunk->list);
	if (chunk->page && stock && chunk->size == WEFT_BLOCK_SIZE)
		weft_stock_give(stock, chunk->page);
	else if (chunk->page)
		put_page(chunk->page);
	weft_payer_free(payer, chunk, chunk->size);
}

/* The address of the byte at @offset. Cuts *len to what is contiguous there. */
static void *chunk_at(struct weft_chunk *chunk, u32 offset, u32 *len)
{
	u32 segment;

	if (!chunk->page)
		return chunk->flat + offset;

	segment = offset / chunk->mss;
	*len = min(*len, (segment + 1) * chunk->mss - offset);
	return page_address(chunk->page) + (segment + 1) * WEFT_HEADER + offset;
}

void weft_draft_free(struct weft_draft *draft, const struct weft_payer *payer)
{
	struct weft_chunk *chunk, *next;

	list_for_each_entry_safe(chunk, next, &draft->chunks, list)
		chunk_free(chunk, payer);
}

int weft_draft_alloc(struct weft_draft *draft, const struct weft_payer *payer, u32 len, u32 mss,
		     gfp_t gfp)
{
	u32 bulk = len > WEFT_BLOCK_SIZE ? len : 0;
	bool paged = len > WEFT_FLAT_MAX;

	INIT_LIST_HEAD(&draft->chunks);
	draft->len = 0;
	while (len) {
		/* What spills over from blocks takes another, which need not be cleared. */
		struct weft_chunk *chunk = paged ? chunk_paged(payer, bulk ?: len, mss, gfp) : NULL;

		if (!chunk) {
			paged = false;
			chunk = chunk_flat(payer, min(len, WEFT_FLAT_MAX), gfp);
		}
		if (IS_ERR(chunk)) {
			weft_draft_free(draft, payer);
			return PTR_ERR(chunk);
		}
		list_add_tail(&chunk->list, &draft->chunks);
		len -= min(len, chunk->room);
	}
	draft->at = list_first_entry_or_null(&draft->chunks, struct weft_chunk, list);
	return 0;
}

/* Takes the next contiguous bytes for the caller to fill: at most *len, which it updates. */
void *weft_draft_next(struct weft_draft *draft, u32 *len)
{
	struct weft_chunk *chunk = draft->at;
	void *to;

	if (chunk->len == chunk->room) {
		chunk = list_next_entry(chunk, list);
		draft->at = chunk;
	}
	*len = min(*len, chunk->room - chunk->len);
	to = chunk_at(chunk, chunk->len, len);
	chunk->len += *len;
	draft->len += *len;
	return to;
}

__flatten void weft_draft_write(struct weft_draft *draft, const void *from, u32 len)
{
	while (len) {
		u32 n = len;
		void *to = weft_draft_next(draft, &n);

		memcpy(to, from, n);
		from += n;
		len -= n;
	}
}

__flatten int weft_draft_write_user(struct weft_draft *draft, const void __user *from, u32 len)
{
	struct iovec iov = { .iov_base = (void __user *)from, .iov_len = len };
	struct iov_iter iter;

	if (!access_ok(from, len))
		return -EFAULT;
	iov_iter_init(&iter, WRITE, &iov, 1, len);
	while (len) {
		u32 n = len;
		void *to = weft_draft_next(draft, &n);

		/* copy_from_iter() would look up the page behind @to for every segment. */
		if (_copy_from_iter(to, n, &iter) != n)
			return -EFAULT;
		len -= n;
	}
	return 0;
}

/* Moves a filled draft to the end of the buffer, which is at @seq. */
void weft_sendbuf_splice(struct weft_sendbuf *buf, struct weft_draft *draft, u32 seq)
{
	struct weft_chunk *chunk;

	list_for_each_entry(chunk, &draft->chunks, list) {
		chunk->seq = seq;
		chunk->born = jiffies;
		seq += chunk->len;
	}
	list_splice_tail_init(&draft->chunks, &buf->chunks);
}

/* Contiguous room at the end, @seq, or an ERR_PTR. It counts only once committed. */
void *weft_sendbuf_reserve(struct weft_sendbuf *buf, const struct weft_payer *payer, u32 seq,
			   u32 len)
{
	struct weft_chunk *chunk;

	if (likely(!list_empty(&buf->chunks))) {
		chunk = list_last_entry(&buf->chunks, struct weft_chunk, list);
		if (likely(!chunk->page && chunk->room - chunk->len >= len))
			return chunk->flat + chunk->len;
		/* A stream of sends has begun. */
		if (!chunk->page)
			len = WEFT_FLAT_MAX;
	}

	chunk = chunk_flat(payer, len, WEFT_GFP_ATOMIC);
	if (IS_ERR(chunk))
		return chunk;
	chunk->seq = seq;
	list_add_tail(&chunk->list, &buf->chunks);
	return chunk->flat;
}

void weft_sendbuf_commit(struct weft_sendbuf *buf, u32 len)
{
	struct weft_chunk *chunk = list_last_entry(&buf->chunks, struct weft_chunk, list);

	if (!chunk->len)
		chunk->born = jiffies;
	chunk->len += len;
}

/* A last flat chunk stays, empty, for the next send. Purge a buffer that has gone quiet. */
void weft_sendbuf_release(struct weft_sendbuf *buf, const struct weft_payer *payer, u32 una)
{
	struct weft_chunk *chunk, *next;

	list_for_each_entry_safe(chunk, next, &buf->chunks, list) {
		if (weft_before(una, chunk->seq + chunk->len))
			break;
		if (!chunk->page && list_is_last(&chunk->list, &buf->chunks)) {
			chunk->seq = una;
			chunk->len = 0;
			break;
		}
		if (buf->hint == chunk)
			buf->hint = NULL;
		chunk_free(chunk, payer);
	}
}

noinline void weft_sendbuf_purge(struct weft_sendbuf *buf, const struct weft_payer *payer)
{
	struct weft_chunk *chunk, *next;

	buf->hint = NULL;
	list_for_each_entry_safe(chunk, next, &buf->chunks, list)
		chunk_free(chunk, payer);
}

unsigned int weft_sendbuf_age_ms(struct weft_sendbuf *buf)
{
	struct weft_chunk *chunk;

	list_for_each_entry(chunk, &buf->chunks, list)
		if (chunk->len)
			return jiffies_to_msecs((u32)jiffies - chunk->born);
	return 0;
}

static struct weft_chunk *seek(struct weft_sendbuf *buf, u32 seq)
{
	struct weft_chunk *chunk = buf->hint;

	if (!chunk || weft_before(seq, chunk->seq))
		chunk = list_first_entry(&buf->chunks, struct weft_chunk, list);
	while (seq - chunk->seq >= chunk->len)
		chunk = list_next_entry(chunk, list);
	buf->hint = chunk;
	return chunk;
}

/*
 * Shortens @plan to what one skb can carry, and returns whether that can share
 * the pages. Fresh bytes that cannot are cut short where sharing could resume.
 */
bool weft_sendbuf_fit(struct weft_sendbuf *buf, struct weft_plan *plan, u32 mss)
{
	struct weft_chunk *chunk = seek(buf, plan->seq);
	u32 offset = plan->seq - chunk->seq, len = chunk->len - offset;
	bool share = chunk->mss == mss;
	unsigned int frags = 1;

	if (likely(!plan->fresh || (!share && plan->len <= mss)))
		return false;
	if (share && offset % mss) {
		plan->len = min3(plan->len, len, mss - offset % mss);
		return false;
	}

	while (len < plan->len) {
		chunk = list_next_entry(chunk, list);
		if (share ? chunk->mss != mss || len % mss || ++frags > MAX_SKB_FRAGS :
			    chunk->mss == mss)
			break;
		len += chunk->len;
	}
	plan->len = min(plan->len, len);
	return share;
}

/*
 * A peer without GRO answers every segment that asks for an ACK, so only the last two
 * do. With the last alone, a single loss would cost a timeout.
 */
static void next_segment(struct weft_header *header, u8 flags, u32 seq, u32 end, u32 mss)
{
	header->seq = cpu_to_be32(seq);
	header->flags = end - seq <= 2 * mss ? flags : flags & ~WEFT_F_ACK_NOW;
}

/* Both builders follow weft_sendbuf_fit(), and advance @header from segment to segment. */
noinline struct sk_buff *weft_sendbuf_share(struct weft_sendbuf *buf, const struct weft_plan *plan,
				   struct weft_header *header, u32 mss)
{
	struct sk_buff *skb = weft_skb_alloc(0, 0);
	struct weft_chunk *chunk = buf->hint;
	u32 seq = plan->seq, end = seq + plan->len;
	u8 flags = header->flags;

	for (; skb && seq != end; chunk = list_next_entry(chunk, list)) {
		u32 start = (seq - chunk->seq) / mss * (WEFT_HEADER + mss), at = start;

		while (seq != end && seq - chunk->seq < chunk->len) {
			u32 n = min(mss, end - seq);

			next_segment(header, flags, seq, end, mss);
			memcpy(page_address(chunk->page) + at, header, WEFT_HEADER);
			at += WEFT_HEADER + n;
			seq += n;
		}
		get_page(chunk->page);
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, chunk->page, start, at - start,
				at - start);
	}
	return skb;
}

static void store(struct sk_buff *skb, u32 offset, const void *from, u32 len)
{
	if (skb_is_nonlinear(skb))
		skb_store_bits(skb, offset, from, len);
	else
		memcpy(skb->data + offset, from, len);
}

static noinline __flatten struct sk_buff *gather(struct weft_sendbuf *buf,
						 const struct weft_plan *plan,
						 struct weft_header *header, u32 mss)
{
	u32 size = plan->len + DIV_ROUND_UP(plan->len, mss) * WEFT_HEADER;
	u32 linear = size <= LINEAR_MAX ? size : 0;
	struct sk_buff *skb = weft_skb_alloc(linear, size - linear);
	u32 seq = plan->seq, end = seq + plan->len, at = 0, left = 0;
	struct weft_chunk *chunk = buf->hint;
	u8 flags = header->flags;

	while (skb && seq != end) {
		u32 offset = seq - chunk->seq, n;
		const void *from;

		if (offset == chunk->len) {
			chunk = list_next_entry(chunk, list);
			continue;
		}
		if (!left) {
			next_segment(header, flags, seq, end, mss);
			store(skb, at, header, WEFT_HEADER);
			at += WEFT_HEADER;
			left = min(mss, end - seq);
		}
		n = min(left, chunk->len - offset);
		from = chunk_at(chunk, offset, &n);
		store(skb, at, from, n);
		at += n;
		seq += n;
		left -= n;
	}
	return skb;
}

/* A packet of one segment has room left for a keyed hash, and is linear if it is small. */
struct sk_buff *weft_sendbuf_copy(struct weft_sendbuf *buf, const struct weft_plan *plan,
				  struct weft_header *header, u32 mss)
{
	const struct weft_chunk *chunk = buf->hint;
	u32 offset = plan->seq - chunk->seq;
	struct sk_buff *skb;

	if (unlikely(chunk->page || plan->len > min3(mss, chunk->len - offset, LINEAR_MAX)))
		return gather(buf, plan, header, mss);

	skb = weft_skb_alloc(WEFT_HEADER + plan->len, 0);
	if (likely(skb)) {
		header->seq = cpu_to_be32(plan->seq);
		memcpy(skb->data, header, WEFT_HEADER);
		memcpy(skb->data + WEFT_HEADER, chunk->flat + offset, plan->len);
	}
	return skb;
}
