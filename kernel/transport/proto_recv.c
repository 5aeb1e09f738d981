// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiving half of a channel: where data belongs, and when to acknowledge it. */
#include <asm/byteorder.h>
#include <linux/compiler.h>
#include <linux/minmax.h>

#include "proto.h"

/*
 * A lane's sequence wraps after 4 GiB, which takes longer than these 100 ms below 340 Gb/s.
 * So a packet from a former lap is recognised by its number.
 */
#define NUMBER_AGE_MAX		(100000U << WEFT_NUMBER_SHIFT)

/* Whether a packet speaks of some other channel's bytes */
static bool foreign(const struct weft_arq *arq, const struct weft_header *header)
{
	u32 ack = be32_to_cpu(header->ack[WEFT_LANE_MESSAGE]);

	return ack - arq->lane[WEFT_LANE_MESSAGE]->una + WEFT_LANE_WINDOW > 2 * WEFT_LANE_WINDOW;
}

/* Whether a late packet has left a gap in its lane, which may have been repaired since */
static bool was_missed(const struct weft_arq *arq, const struct weft_header *header)
{
	unsigned int n = header->type - WEFT_PKT_DATA;
	const struct weft_lane *lane = n < WEFT_LANES ? arq->lane[n] : NULL;

	return lane && (lane->ooo.count || weft_before(be32_to_cpu(header->seq), lane->expect));
}

/*
 * Takes a packet's number and flags, or returns false if it is too old to be believed.
 * Its data and its acknowledgements may then be taken in either order.
 */
bool weft_arq_input(struct weft_arq *arq, const struct weft_header *header, bool *newest,
		    u64 now)
{
	u64 number = be64_to_cpu(header->number);

	*newest = number >= arq->peer_number;
	if (unlikely((!*newest && arq->peer_number - number > NUMBER_AGE_MAX) ||
		     foreign(arq, header)))
		return false;
	if (likely(*newest)) {
		arq->peer_number = number;
		arq->peer_number_at = now;
	} else if (was_missed(arq, header)) {
		arq->news |= WEFT_F_REORDERED;
	}
	if (unlikely(header->flags & WEFT_F_ACK_NOW)) {
		arq->ack_now = true;
		/* Only an echo shows that the peer hears this end, so ask for one in return. */
		if (header->type == WEFT_PKT_ACK && be16_to_cpu(header->delay) == WEFT_NO_ECHO)
			arq->ping = true;
	}
	return true;
}

/* The packet had an ECN mark. */
void weft_arq_marked(struct weft_arq *arq)
{
	arq->news |= WEFT_F_CONGESTED;
	arq->ack_now = true;
}

enum weft_place weft_arq_place(struct weft_arq *arq, unsigned int n, u32 seq, u32 len,
			       u32 *skip)
{
	struct weft_lane *lane = arq->lane[n];

	*skip = lane->expect - seq;
	if (likely(*skip < len)) {
		if (unlikely(*skip || lane->ooo.count))
			arq->ack_now = true;
		return WEFT_PLACE_NEXT;
	}

	arq->ack_now = true;
	if (seq - lane->expect > WEFT_LANE_WINDOW ||
	    weft_ranges_covered(&lane->ooo, seq, seq + len) == len)
		return WEFT_PLACE_DROP;
	return WEFT_PLACE_AHEAD;
}

/* Promises to keep bytes that came early, or were refused. Fails if the lane has too many gaps. */
bool weft_arq_keep(struct weft_arq *arq, unsigned int n, u32 seq, u32 len)
{
	return weft_ranges_add(&arq->lane[n]->ooo, seq, seq + len);
}

/* @len more bytes were delivered. Unless @ready, the next ones were refused. */
void weft_arq_consumed(struct weft_arq *arq, unsigned int n, u32 len, bool ready, u64 now)
{
	u32 every = n == WEFT_LANE_MESSAGE ? WEFT_ACK_EVERY : WEFT_ACK_EVERY_RMA;
	struct weft_lane *lane = arq->lane[n];

	lane->expect += len;
	if (lane->ooo.count)
		weft_ranges_trim(&lane->ooo, lane->expect);

	arq->unacked += len;
	if (!ready || lane->rnr || arq->unacked >= every)
		arq->ack_now = true;
	else if (len && !arq->ack_due)
		arq->ack_due = now + WEFT_ACK_DELAY;
	lane->rnr = !ready;
}

/* Fills in what every packet says. That settles the debt of an ACK, unless there are gaps. */
void weft_arq_header(struct weft_arq *arq, struct weft_header *header, u64 now)
{
	u64 delay = now > arq->peer_number_at ? now - arq->peer_number_at : 0;
	u8 flags = arq->news;
	const struct weft_lane *lane;
	unsigned int n;

	arq->number = max(arq->number + 1, now << WEFT_NUMBER_SHIFT);
	if (!arq->peer_number_at || delay > WEFT_NO_ECHO)
		delay = WEFT_NO_ECHO;
	header->delay = cpu_to_be16(delay);
	header->number = cpu_to_be64(arq->number);
	header->echo = cpu_to_be32(arq->peer_number);
	for (n = 0; n < WEFT_LANES; n++)
		header->ack[n] = 0;
	weft_for_each_lane(arq, n, lane) {
		header->ack[n] = cpu_to_be32(lane->expect);
		if (unlikely(lane->rnr))
			flags |= WEFT_F_RNR(n);
		if (unlikely(lane->ooo.count))
			flags |= WEFT_F_GAPS;
	}
	header->flags = flags;
	arq->unacked = 0;
	arq->ack_due = 0;
	arq->news = 0;
	if (likely(!(flags & WEFT_F_GAPS)))
		arq->ack_now = false;
}

/* Builds an ACK, but for its token, if one is owed now. Returns its size, or 0. */
u32 weft_arq_ack(struct weft_arq *arq, struct weft_ack *ack, u64 now)
{
	unsigned int n, i, sacks = 0;

	if (!arq->ack_now && !arq->ping)
		return 0;

	weft_arq_header(arq, &ack->header, now);
	ack->header.type = WEFT_PKT_ACK;
	ack->header.seq = 0;
	if (arq->ping)
		ack->header.flags |= WEFT_F_ACK_NOW;
	arq->ack_now = false;
	arq->ping = false;

	for (n = 0; n < WEFT_LANES; n++) {
		for (i = 0; arq->lane[n] && i < arq->lane[n]->ooo.count; i++) {
			ack->sack[sacks++] = (struct weft_sack){
				.lane = n,
				.start = cpu_to_be32(arq->lane[n]->ooo.at[i].start),
				.end = cpu_to_be32(arq->lane[n]->ooo.at[i].end),
			};
		}
	}
	return sizeof(ack->header) + sacks * sizeof(ack->sack[0]);
}
