// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Putting packets in envelopes, and telling one that has come before.
 *
 * A link's nonces cannot tell a replay, since its rails and traffic classes overtake each other
 * without limit. A VC's packets keep to one way at a time, so each channel counts its own. A link's
 * PINGs take many ways, but it sends few packets of its own, and can afford to lose one.
 */
#include <net/dst.h>

#include "../net/skb.h"
#include "envelope.h"
#include "proto.h"

/* Out */

static bool wrap_segments(struct weft_cipher *cipher, struct sk_buff *skb,
			  const struct sk_buff *plain, u32 segment, u64 token, u32 count,
			  void *bounce)
{
	struct weft_view view = weft_view_of(plain);
	u32 from, to = 0, len;

	for (from = 0; from < plain->len; from += len, to += segment) {
		struct weft_envelope *envelope = bounce ?: skb->data + to;

		len = min(segment - WEFT_OVERHEAD, plain->len - from);
		*envelope = (struct weft_envelope){
			.type = WEFT_PKT_ENCRYPTED,
			.count = cpu_to_be32(count++),
			.token = cpu_to_be64(token),
		};
		weft_view_read(&view, from, envelope + 1, len);
		if (!weft_encrypt(cipher, envelope, sizeof(*envelope), len + WEFT_OVERHEAD))
			return false;
		if (bounce)
			skb_store_bits(skb, to, bounce, len + WEFT_OVERHEAD);
	}
	return true;
}

/*
 * Each of @plain's segments grows to @segment bytes, and they are counted from @count on. Consumes
 * @plain, and returns NULL if it is lost.
 */
struct sk_buff *weft_envelope_wrap(struct weft_cipher *cipher, struct sk_buff *plain, u32 segment,
				   u64 token, u32 count)
{
	u32 size = plain->len + DIV_ROUND_UP(plain->len, segment - WEFT_OVERHEAD) * WEFT_OVERHEAD;
	u32 linear = size <= WEFT_LINEAR_MAX ? size : 0;
	void *bounce = linear ? NULL : kmalloc(segment, GFP_ATOMIC | __GFP_NOWARN);
	struct sk_buff *skb = linear || bounce ? weft_skb_alloc(linear, size - linear) : NULL;

	if (!skb) {
		weft_stat(cipher->stats, WEFT_STAT_DROP_MEMORY);
	} else if (wrap_segments(cipher, skb, plain, segment, token, count, bounce)) {
		skb_dst_copy(skb, plain);
	} else {
		kfree_skb(skb);
		skb = NULL;
	}
	kfree(bounce);
	consume_skb(plain);
	return skb;
}

/* In */

/* Notes @count, unless it has come before or is too old to tell. */
bool weft_seen_add(struct weft_seen *seen, u32 count)
{
	u64 *word = &seen->bits[count % WEFT_SEEN_BITS / 64], bit = BIT_ULL(count % 64);

	if (weft_before(seen->top, count)) {
		if (count - seen->top > WEFT_SEEN_BITS)
			seen->top = count - WEFT_SEEN_BITS;
		while (seen->top != count) {
			seen->top++;
			seen->bits[seen->top % WEFT_SEEN_BITS / 64] &= ~BIT_ULL(seen->top % 64);
		}
	} else if (seen->top - count >= WEFT_SEEN_BITS || *word & bit) {
		return false;
	}
	*word |= bit;
	return true;
}
