// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Round-trip time and the congestion window, which all channels of a link
 * share. The window grows by half a segment a round trip and keeps 70% on loss,
 * which is what CUBIC does at a cluster's round-trip times, so the two share a
 * link evenly. Acknowledgements pace the sender.
 */
#include <linux/compiler.h>
#include <linux/minmax.h>

#include "proto.h"

#define CWND_MIN	5744U	/* four Ethernet segments, so a loss seldom needs a timeout */
#define CWND_INITIAL	(40U << 10)
#define CWND_MAX	(4U << 20)
#define DISORDER_MAX	8
#define RTT_UNKNOWN	2000U

static u32 cwnd_min(const struct weft_rail *rail)
{
	return max(2 * weft_rail_mss(rail), CWND_MIN);
}

void weft_rail_init(struct weft_rail *rail, u32 ceiling, u64 now)
{
	*rail = (struct weft_rail){
		.heard = now,
		.cwnd = CWND_INITIAL,
		.ssthresh = CWND_MAX,
	};
	weft_mtu_set_ceiling(rail, ceiling);
}

void weft_rail_sample(struct weft_rail *rail, u32 rtt)
{
	u32 error;

	rtt = clamp(rtt, 1U, WEFT_BACKOFF_MAX);
	if (!rail->srtt) {
		rail->srtt = rtt;
		rail->rttvar = rtt / 2;
		return;
	}
	error = rtt > rail->srtt ? rtt - rail->srtt : rail->srtt - rtt;
	rail->rttvar = (3 * rail->rttvar + error) / 4;
	rail->srtt = (7 * rail->srtt + rtt + 4) / 8;
}

/* @sent is when the packet that drew the ACK left. */
void weft_rail_acked(struct weft_rail *rail, u32 bytes, u64 sent)
{
	if (!rail->limited || sent <= rail->reduced)
		return;

	if (rail->cwnd < rail->ssthresh) {
		rail->cwnd = min(rail->cwnd + bytes, rail->ssthresh);
	} else {
		rail->credit += bytes;
		if (rail->credit >= 2 * rail->cwnd) {
			rail->credit -= 2 * rail->cwnd;
			rail->cwnd = min(rail->cwnd + weft_rail_mss(rail), CWND_MAX);
		}
	}
	if (rail->in_flight < rail->cwnd / 4)
		rail->limited = false;
}

/* Losses from before the last reduction have been paid for. */
void weft_rail_lost(struct weft_rail *rail, u64 sent, u64 now)
{
	if (sent <= rail->reduced)
		return;

	rail->cwnd = max(rail->cwnd / 10 * 7, cwnd_min(rail));
	rail->ssthresh = rail->cwnd;
	rail->credit = 0;
	rail->reduced = now;
	weft_rail_ordered(rail);
}

/* A gap was waited for in vain. */
void weft_rail_ordered(struct weft_rail *rail)
{
	rail->disorder -= !!rail->disorder;
}

void weft_rail_reordered(struct weft_rail *rail)
{
	rail->disorder = min(rail->disorder + 2, DISORDER_MAX);
}

/* How far a packet may fall behind one that was sent later, before it counts as lost */
u32 weft_rail_patience(const struct weft_rail *rail)
{
	return rail->srtt / 4 * max_t(u32, rail->disorder, 1);
}

/* Nothing is getting through: start slowly again, towards the window that last worked. */
void weft_rail_collapse(struct weft_rail *rail, u64 now)
{
	rail->ssthresh = max(rail->ssthresh, rail->cwnd);
	rail->cwnd = cwnd_min(rail);
	rail->credit = 0;
	rail->reduced = now;
}

u32 weft_rail_rto(const struct weft_rail *rail, unsigned int backoff)
{
	u64 rto = unlikely(!rail->srtt) ? RTT_UNKNOWN :
		  rail->srtt + 4 * rail->rttvar + WEFT_ACK_DELAY + WEFT_ACK_SLACK;

	rto = max_t(u64, rto, WEFT_RTO_MIN) << min(backoff, 10U);
	return min_t(u64, rto, WEFT_BACKOFF_MAX);
}

/*
 * How many of @want bytes may leave now as one aggregate. It is none unless
 * that is all of them or a fair part of the window, since crumbs would come
 * back as crumbs for ever.
 */
u32 weft_rail_room(const struct weft_rail *rail, u32 want)
{
	u32 mss = weft_rail_mss(rail), cwnd = max(rail->cwnd, cwnd_min(rail));
	u32 room = cwnd > rail->in_flight ? cwnd - rail->in_flight : 0;

	if (want > mss)
		want = min(want, mss * min(WEFT_AGGREGATE_MAX / rail->mtu, WEFT_SEGMENTS_MAX));
	if (likely(want <= room))
		return want;
	return room < cwnd / 4 ? 0 : room - room % mss;
}
