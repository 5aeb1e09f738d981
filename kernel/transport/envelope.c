// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Encrypted packets, out and in. Each is opened at most once.
 *
 * A link's nonces cannot tell a replay, since its rails and traffic classes overtake each other
 * without limit. A VC's packets keep to one way at a time, so each channel counts its own. A link's
 * PINGs take many ways, but it sends few packets of its own, and can afford to lose one.
 */
#include <net/dst.h>

#include "envelope.h"

#define SEEN_BITS	1024U

/* The counts that have come, back from the highest */
struct weft_seen {
	u32 top;
	u64 bits[SEEN_BITS / 64];
};

/* Out. Each of these consumes its packet, and returns NULL if that is lost. */

static bool wrap_segments(struct weft_chan *chan, struct sk_buff *skb, const struct sk_buff *plain,
			  u32 segment, u32 count, void *bounce)
{
	struct weft_view view = weft_view_of(plain);
	u32 from, to = 0, len;

	for (from = 0; from < plain->len; from += len, to += segment) {
		struct weft_envelope *envelope = bounce ?: skb->data + to;

		len = min(segment - WEFT_OVERHEAD, plain->len - from);
		*envelope = (struct weft_envelope){
			.type = WEFT_PKT_ENCRYPTED,
			.count = cpu_to_be32(count++),
			.token = cpu_to_be64(chan->peer_token),
		};
		weft_view_read(&view, from, envelope + 1, len);
		if (!weft_encrypt(chan->link, envelope, sizeof(*envelope), len + WEFT_OVERHEAD))
			return false;
		if (bounce)
			skb_store_bits(skb, to, bounce, len + WEFT_OVERHEAD);
	}
	return true;
}

/* Each of @plain's segments grows to @segment bytes, and they are counted from @count on. */
struct sk_buff *weft_envelope_wrap(struct weft_chan *chan, struct sk_buff *plain, u32 segment,
				   u32 count)
{
	u32 size = plain->len + DIV_ROUND_UP(plain->len, segment - WEFT_OVERHEAD) * WEFT_OVERHEAD;
	u32 linear = size <= WEFT_LINEAR_MAX ? size : 0;
	void *bounce = linear ? NULL : kmalloc(segment, GFP_ATOMIC | __GFP_NOWARN);
	struct sk_buff *skb = linear || bounce ? weft_skb_alloc(linear, size - linear) : NULL;

	if (!skb) {
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_MEMORY);
	} else if (wrap_segments(chan, skb, plain, segment, count, bounce)) {
		skb_dst_copy(skb, plain);
	} else {
		kfree_skb(skb);
		skb = NULL;
	}
	kfree(bounce);
	consume_skb(plain);
	return skb;
}

/* For a linear packet of the link's own, which has its envelope and room for the tag */
struct sk_buff *weft_envelope_close(struct weft_link *link, struct sk_buff *skb, u32 clear)
{
	if (!skb)
		return NULL;
	spin_lock(&link->lock);
	((struct weft_envelope *)skb->data)->count = cpu_to_be32(link->chan.arq.count++);
	spin_unlock(&link->lock);
	if (weft_encrypt(link, skb->data, clear, skb->len))
		return skb;
	kfree_skb(skb);
	return NULL;
}

/* In */

/* Notes @count, unless it has come before or is too old to tell. */
static bool is_new(struct weft_seen *seen, u32 count)
{
	u64 *word = &seen->bits[count % SEEN_BITS / 64], bit = BIT_ULL(count % 64);

	if (weft_before(seen->top, count)) {
		if (count - seen->top > SEEN_BITS)
			seen->top = count - SEEN_BITS;
		while (seen->top != count) {
			seen->top++;
			seen->bits[seen->top % SEEN_BITS / 64] &= ~BIT_ULL(seen->top % 64);
		}
	} else if (seen->top - count >= SEEN_BITS || *word & bit) {
		return false;
	}
	*word |= bit;
	return true;
}

/* Under chan->lock. No quota limits this, since the ACKs that make room need it. */
static struct weft_seen *seen_by(struct weft_chan *chan)
{
	struct mem_cgroup *old;

	if (likely(chan->seen))
		return chan->seen;
	old = set_active_memcg(chan->payer.memcg);
	chan->seen = kzalloc(sizeof(*chan->seen), weft_payer_gfp(&chan->payer, WEFT_GFP_ATOMIC));
	set_active_memcg(old);
	return chan->seen;
}

/* As weft_decrypt(), for a packet that names @chan. Counts one that it drops. */
bool weft_envelope_open(struct weft_chan *chan, void *packet, u32 clear, u32 size)
{
	const struct weft_envelope *envelope = packet;
	unsigned int reason = WEFT_STAT_DROP_TOKEN;
	bool good;

	spin_lock(&chan->lock);
	good = chan->running;
	spin_unlock(&chan->lock);
	if (good) {
		if (!weft_decrypt(chan->link, packet, clear, size))
			return false;
		spin_lock(&chan->lock);
		reason = seen_by(chan) ? WEFT_STAT_DROP_STALE : WEFT_STAT_DROP_MEMORY;
		good = chan->seen && is_new(chan->seen, be32_to_cpu(envelope->count));
		spin_unlock(&chan->lock);
	}
	if (!good)
		weft_stat(chan->transport->stats, reason);
	return good;
}
