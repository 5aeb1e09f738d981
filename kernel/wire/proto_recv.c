// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiving half of a connection: where data belongs, and when to acknowledge it. */
#include <asm/byteorder.h>
#include <linux/compiler.h>

#include "proto.h"

/*
 * A lane's sequence wraps after 4 GiB, which takes longer than STAMP_AGE_MAX
 * below 340 Gb/s, so a packet from a former lap is recognised by its stamp.
 * Stamps wrap too, and are compared only with recent ones.
 */
#define STAMP_AGE_MAX		100000
#define STAMP_MEMORY		600000000U

/* Whether it speaks of some other connection's bytes */
static bool foreign(const struct weft_conn *conn, const struct weft_header *header)
{
	u32 ack = be32_to_cpu(header->ack[WEFT_LANE_MESSAGE]);

	return ack - conn->lane[WEFT_LANE_MESSAGE]->una + WEFT_LANE_WINDOW > 2 * WEFT_LANE_WINDOW;
}

/*
 * Whether it is a packet with just the next bytes of the message lane, and nothing is
 * amiss. Then weft_conn_input() will take it, and weft_conn_place() has nothing to do.
 */
bool weft_conn_expects(const struct weft_conn *conn, const struct weft_header *header)
{
	const struct weft_lane *lane = conn->lane[WEFT_LANE_MESSAGE];

	return header->type == WEFT_PKT_DATA + WEFT_LANE_MESSAGE &&
	       be32_to_cpu(header->seq) == lane->expect && !lane->held.count &&
	       weft_before(conn->peer_stamp, be32_to_cpu(header->stamp)) && !foreign(conn, header);
}

/* Whether a late packet has left a gap in its lane, which may have been repaired since */
static bool was_missed(const struct weft_conn *conn, const struct weft_header *header)
{
	unsigned int n = header->type - WEFT_PKT_DATA;
	const struct weft_lane *lane = n < WEFT_LANES ? conn->lane[n] : NULL;

	return lane && (lane->held.count || weft_before(be32_to_cpu(header->seq), lane->expect));
}

/*
 * Takes a packet's stamp and flags, or returns false if it is too old to be believed.
 * Its data and its acknowledgements may then be taken in either order.
 */
bool weft_conn_input(struct weft_conn *conn, const struct weft_header *header, bool *newest,
		     u64 now)
{
	u32 stamp = be32_to_cpu(header->stamp);
	s32 age = conn->peer_stamp - stamp;

	if (unlikely(!conn->peer_stamp_at || now > conn->peer_stamp_at + STAMP_MEMORY))
		age = 0;
	if (unlikely(age > STAMP_AGE_MAX || foreign(conn, header)))
		return false;
	*newest = age <= 0;
	if (likely(*newest)) {
		conn->peer_stamp = stamp;
		conn->peer_stamp_at = now;
	} else if (was_missed(conn, header)) {
		conn->reordered = true;
	}
	if (unlikely(header->flags & WEFT_F_ACK_NOW)) {
		conn->ack_now = true;
		/* Only an echo shows that the peer hears this end, so ask for one in return. */
		if (header->type == WEFT_PKT_ACK && be16_to_cpu(header->delay) == WEFT_NO_ECHO)
			conn->ping = true;
	}
	return true;
}

enum weft_place weft_conn_place(struct weft_conn *conn, unsigned int n, u32 seq, u32 len,
				u32 *skip)
{
	struct weft_lane *lane = conn->lane[n];

	*skip = lane->expect - seq;
	if (likely(*skip < len)) {
		if (unlikely(*skip || lane->held.count))
			conn->ack_now = true;
		return WEFT_PLACE_NEXT;
	}

	conn->ack_now = true;
	if (lane->not_ready || seq - lane->expect > WEFT_LANE_WINDOW ||
	    weft_ranges_covered(&lane->held, seq, seq + len) == len)
		return WEFT_PLACE_DROP;
	return WEFT_PLACE_AHEAD;
}

/* Promises to keep bytes that came early. Fails if the lane has too many gaps. */
bool weft_conn_hold(struct weft_conn *conn, unsigned int n, u32 seq, u32 len)
{
	return weft_ranges_add(&conn->lane[n]->held, seq, seq + len);
}

/* @len more bytes were delivered. Unless @ready, the next ones were refused. */
void weft_conn_consumed(struct weft_conn *conn, unsigned int n, u32 len, bool ready, u64 now)
{
	u32 every = n == WEFT_LANE_MESSAGE ? WEFT_ACK_EVERY : WEFT_ACK_EVERY_RMA;
	struct weft_lane *lane = conn->lane[n];

	lane->expect += len;
	if (lane->held.count)
		weft_ranges_trim(&lane->held, lane->expect);

	conn->unacked += len;
	if (!ready || lane->not_ready || conn->unacked >= every)
		conn->ack_now = true;
	else if (len && !conn->ack_due)
		conn->ack_due = now + WEFT_ACK_DELAY;
	lane->not_ready = !ready;
}

/* Fills in what every packet says. That settles the debt of an ACK, unless there are gaps. */
void weft_conn_header(struct weft_conn *conn, struct weft_header *header, u64 now)
{
	u64 delay = now > conn->peer_stamp_at ? now - conn->peer_stamp_at : 0;
	u8 flags = conn->reordered ? WEFT_F_REORDERED : 0;
	const struct weft_lane *lane;
	unsigned int n;

	/* Each packet has a stamp of its own, even if the clock has not moved. */
	if (conn->stamped && conn->stamp - (u32)now < STAMP_AGE_MAX)
		conn->stamp++;
	else
		conn->stamp = now;
	conn->stamped = true;

	if (!conn->peer_stamp_at || delay > WEFT_NO_ECHO)
		delay = WEFT_NO_ECHO;
	header->delay = cpu_to_be16(delay);
	header->stamp = cpu_to_be32(conn->stamp);
	header->echo = cpu_to_be32(conn->peer_stamp);
	for (n = 0; n < WEFT_LANES; n++)
		header->ack[n] = 0;
	weft_for_each_lane(conn, n, lane) {
		header->ack[n] = cpu_to_be32(lane->expect);
		if (unlikely(lane->not_ready))
			flags |= WEFT_F_NOT_READY(n);
		if (unlikely(lane->held.count))
			flags |= WEFT_F_GAPS;
	}
	header->flags = flags;
	conn->unacked = 0;
	conn->ack_due = 0;
	conn->reordered = false;
	conn->corked = false;
	if (likely(!(flags & WEFT_F_GAPS)))
		conn->ack_now = false;
}

/* Builds an ACK, but for its token, if one is owed now. Returns its size, or 0. */
u32 weft_conn_ack(struct weft_conn *conn, struct weft_ack *ack, u64 now)
{
	unsigned int n, i, sacks = 0;

	if (!conn->ack_now && !conn->ping)
		return 0;

	weft_conn_header(conn, &ack->header, now);
	ack->header.type = WEFT_PKT_ACK;
	ack->header.seq = 0;
	if (conn->ping)
		ack->header.flags |= WEFT_F_ACK_NOW;
	conn->ack_now = false;
	conn->ping = false;

	for (n = 0; n < WEFT_LANES; n++) {
		for (i = 0; conn->lane[n] && i < conn->lane[n]->held.count; i++) {
			ack->sack[sacks++] = (struct weft_sack){
				.lane = n,
				.start = cpu_to_be32(conn->lane[n]->held.at[i].start),
				.end = cpu_to_be32(conn->lane[n]->held.at[i].end),
			};
		}
	}
	return sizeof(ack->header) + sacks * sizeof(ack->sack[0]);
}
