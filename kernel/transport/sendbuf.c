// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A lane's unacknowledged bytes, and the packets that are made of them.
 *
 * The first transmission of a paged chunk fills in its gaps and hands the pages to
 * the device. Any other copies, because the first may still be reading them and
 * because the MTU may have changed. Flat chunks are always copied.
 */
#include <linux/uaccess.h>
#include <linux/uio.h>

#include "../base/compat.h"
#include "../net/skb.h"
#include "sendbuf.h"

void weft_draft_free(struct weft_draft *draft, const struct weft_payer *payer)
{
	struct weft_chunk *chunk, *next;

	list_for_each_entry_safe(chunk, next, &draft->chunks, list)
		weft_chunk_free(chunk, payer);
}

int weft_draft_alloc(struct weft_draft *draft, const struct weft_payer *payer, u32 len,
		     struct weft_layout layout, gfp_t gfp)
{
	bool paged = len > WEFT_FLAT_MAX;

	INIT_LIST_HEAD(&draft->chunks);
	draft->len = 0;
	while (len) {
		struct weft_chunk *chunk = NULL;

		if (paged)
			chunk = weft_chunk_paged(payer, len, layout.mss, layout.skew, gfp);
		if (!chunk) {
			paged = false;
			chunk = weft_chunk_flat(payer, min(len, WEFT_FLAT_MAX), gfp);
		}
		if (IS_ERR(chunk)) {
			weft_draft_free(draft, payer);
			return PTR_ERR(chunk);
		}
		list_add_tail(&chunk->list, &draft->chunks);
		len -= min(len, chunk->room);
		layout.skew = 0;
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
	to = weft_chunk_at(chunk, chunk->len, len);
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

/*
 * How to lay out a draft so that it can share packets with the bytes from @nxt on, which
 * are unsent. If they leave first after all, its first segment costs a packet of its own.
 */
struct weft_layout weft_sendbuf_layout(const struct weft_sendbuf *buf, u32 nxt, u32 mss)
{
	struct weft_layout layout = { .mss = mss };
	const struct weft_chunk *last;

	if (list_empty(&buf->chunks))
		return layout;
	last = list_last_entry(&buf->chunks, struct weft_chunk, list);
	if (last->mss == mss && nxt != last->seq + last->len)
		layout.skew = weft_chunk_phase(last, last->len);
	return layout;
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

	chunk = weft_chunk_flat(payer, len, WEFT_GFP_ATOMIC);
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
		weft_chunk_free(chunk, payer);
	}
}

noinline void weft_sendbuf_purge(struct weft_sendbuf *buf, const struct weft_payer *payer)
{
	struct weft_chunk *chunk, *next;

	buf->hint = NULL;
	list_for_each_entry_safe(chunk, next, &buf->chunks, list)
		weft_chunk_free(chunk, payer);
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
	if (buf->hint != chunk)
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
	if (share && weft_chunk_phase(chunk, offset)) {
		plan->len = min3(plan->len, len, mss - weft_chunk_phase(chunk, offset));
		return false;
	}

	while (len < plan->len) {
		chunk = list_next_entry(chunk, list);
		if (share ? chunk->mss != mss : chunk->mss == mss)
			break;
		if (share && (chunk->skew != len % mss || ++frags > MAX_SKB_FRAGS))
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
	u32 seq = plan->seq, end = seq + plan->len, segment = seq;
	struct sk_buff *skb = weft_skb_alloc(0, 0);
	struct weft_chunk *chunk = buf->hint;
	u8 flags = header->flags;

	for (; skb && seq != end; chunk = list_next_entry(chunk, list)) {
		u32 from = seq - chunk->seq, to = min(end - chunk->seq, chunk->len);
		u32 start = weft_chunk_cut(chunk, from), size = weft_chunk_cut(chunk, to) - start;
		void *gap = page_address(chunk->page) + start + (segment - seq);

		for (seq += to - from; weft_before(segment, seq); segment += mss) {
			next_segment(header, flags, segment, end, mss);
			memcpy(gap, header, WEFT_HEADER);
			gap += WEFT_HEADER + mss;
		}
		get_page(chunk->page);
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, chunk->page, start, size, size);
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
	u32 linear = size <= WEFT_LINEAR_MAX ? size : 0;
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
		from = weft_chunk_at(chunk, offset, &n);
		store(skb, at, from, n);
		at += n;
		seq += n;
		left -= n;
	}
	return skb;
}

struct sk_buff *weft_sendbuf_copy(struct weft_sendbuf *buf, const struct weft_plan *plan,
				  struct weft_header *header, u32 mss)
{
	const struct weft_chunk *chunk = buf->hint;
	u32 offset = plan->seq - chunk->seq;
	struct sk_buff *skb;

	if (unlikely(chunk->page || plan->len > min3(mss, chunk->len - offset, WEFT_LINEAR_MAX)))
		return gather(buf, plan, header, mss);

	skb = weft_skb_alloc(WEFT_HEADER + plan->len, 0);
	if (likely(skb)) {
		header->seq = cpu_to_be32(plan->seq);
		memcpy(skb->data, header, WEFT_HEADER);
		memcpy(skb->data + WEFT_HEADER, chunk->flat + offset, plan->len);
	}
	return skb;
}
