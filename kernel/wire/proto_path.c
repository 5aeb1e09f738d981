// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Round-trip time and the congestion window, which all connections of a link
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

static u32 cwnd_min(const struct weft_path *path)
{
	return max(2 * weft_path_mss(path), CWND_MIN);
}

void weft_path_init(struct weft_path *path, u32 ceiling, u64 now)
{
	*path = (struct weft_path){
		.heard = now,
		.cwnd = CWND_INITIAL,
		.ssthresh = CWND_MAX,
	};
	weft_mtu_set_ceiling(path, ceiling);
}

void weft_path_sample(struct weft_path *path, u32 rtt)
{
	u32 error;

	rtt = clamp(rtt, 1U, WEFT_BACKOFF_MAX);
	if (!path->srtt) {
		path->srtt = rtt;
		path->rttvar = rtt / 2;
		return;
	}
	error = rtt > path->srtt ? rtt - path->srtt : path->srtt - rtt;
	path->rttvar = (3 * path->rttvar + error) / 4;
	path->srtt = (7 * path->srtt + rtt + 4) / 8;
}

/* @sent is when the packet that drew the ACK left. */
void weft_path_acked(struct weft_path *path, u32 bytes, u64 sent)
{
	if (!path->limited || sent <= path->reduced)
		return;

	if (path->cwnd < path->ssthresh) {
		path->cwnd = min(path->cwnd + bytes, path->ssthresh);
	} else {
		path->credit += bytes;
		if (path->credit >= 2 * path->cwnd) {
			path->credit -= 2 * path->cwnd;
			path->cwnd = min(path->cwnd + weft_path_mss(path), CWND_MAX);
		}
	}
	if (path->in_flight < path->cwnd / 4)
		path->limited = false;
}

/* Losses from before the last reduction have been paid for. */
void weft_path_lost(struct weft_path *path, u64 sent, u64 now)
{
	if (sent <= path->reduced)
		return;

	path->cwnd = max(path->cwnd / 10 * 7, cwnd_min(path));
	path->ssthresh = path->cwnd;
	path->credit = 0;
	path->reduced = now;
	weft_path_ordered(path);
}

/* A gap was waited for in vain. */
void weft_path_ordered(struct weft_path *path)
{
	path->disorder -= !!path->disorder;
}

void weft_path_reordered(struct weft_path *path)
{
	path->disorder = min(path->disorder + 2, DISORDER_MAX);
}

/* How far a packet may fall behind one that was sent later, before it counts as lost */
u32 weft_path_patience(const struct weft_path *path)
{
	return path->srtt / 4 * max_t(u32, path->disorder, 1);
}

/* Nothing is getting through: start slowly again, towards the window that last worked. */
void weft_path_collapse(struct weft_path *path, u64 now)
{
	path->ssthresh = max(path->ssthresh, path->cwnd);
	path->cwnd = cwnd_min(path);
	path->credit = 0;
	path->reduced = now;
}

u32 weft_path_rto(const struct weft_path *path, unsigned int backoff)
{
	u64 rto = unlikely(!path->srtt) ? RTT_UNKNOWN :
		  path->srtt + 4 * path->rttvar + WEFT_ACK_DELAY + WEFT_ACK_SLACK;

	rto = max_t(u64, rto, WEFT_RTO_MIN) << min(backoff, 10U);
	return min_t(u64, rto, WEFT_BACKOFF_MAX);
}

/*
 * How many of @want bytes may leave now as one aggregate. It is none unless
 * that is all of them or a fair part of the window, since crumbs would come
 * back as crumbs for ever.
 */
u32 weft_path_room(const struct weft_path *path, u32 want)
{
	u32 mss = weft_path_mss(path), cwnd = max(path->cwnd, cwnd_min(path));
	u32 room = cwnd > path->in_flight ? cwnd - path->in_flight : 0;

	if (want > mss)
		want = min(want, mss * min(WEFT_AGGREGATE_MAX / path->mtu, WEFT_SEGMENTS_MAX));
	if (likely(want <= room))
		return want;
	return room < cwnd / 4 ? 0 : room - room % mss;
}
