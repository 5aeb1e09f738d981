// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A rail's round-trip time and congestion window, which all its channels share.
 * Acknowledgements pace the sender.
 *
 * The window is CUBIC's (RFC 9438), and answers an ECN mark as it does a loss. Two things
 * are added:
 *
 *  - A standing queue starts a trial, in which the window shrinks by as much as would
 *    drain it. If the delay falls accordingly the queue was ours, and the window stays.
 *    If not, someone who waits for losses is filling it, and would take whatever we gave
 *    up. So the window returns, and delay is ignored for a while.
 *  - When losses come close together, as when hundreds of nodes send to one, CUBIC's steps
 *    are too large, and so is its least window. The window then grows by a few bytes, and
 *    may be less than a segment: the sender rests between packets.
 */
#include <linux/compiler.h>
#include <linux/math64.h>
#include <linux/minmax.h>

#include "proto.h"

#define CWND_LEAST	256U
#define CWND_FLOOR	5728U	/* four Ethernet segments, so a loss seldom needs a timeout */
#define CWND_INITIAL	(40U << 10)
#define CWND_MAX	(64U << 20)
#define CROWDED		64	/* segments from one loss to the next, or fewer */
#define CREEP_TIME	70U	/* bytes of growth then, for each round trip, */
#define CREEP_ACKED	150U	/* and for each of the first few segments in it */
#define CREEP_SEGMENTS	3
#define PAUSE_MAX	10000U

#define CUBIC_SCALE	2500000000LL	/* ms^3 for each segment */
#define CUBIC_AGE_MAX	60000000U

#define QUEUE_MAX	5000U
#define TRIAL_ROUNDS	2
#define CONTEST		2000000U	/* doubled by each trial that fails, */
#define CONTESTS_MAX	3		/* so many times */

#define ECN_RETRY	4000000ULL	/* doubled by each, */
#define ECN_RETRIES_MAX	10		/* so many times */

#define BURST_TIME	1000U
#define DISORDER_MAX	8
#define RTT_UNKNOWN	2000U
#define PEAK_MAX	100000U
#define PEAK_HALF_LIFE	4000000U

/* Round trips */

void weft_cc_init(struct weft_cc *cc, u32 ceiling)
{
	*cc = (struct weft_cc){
		.cwnd = CWND_INITIAL,
		.ssthresh = CWND_MAX,
		.spacing = 2 * CROWDED * WEFT_MTU_BASE,
		.queue = { .base = WEFT_BACKOFF_MAX, .least = WEFT_BACKOFF_MAX },
	};
	weft_mtu_set_ceiling(cc, ceiling);
}

void weft_cc_sample(struct weft_cc *cc, u64 elapsed, u64 now)
{
	u32 rtt = clamp(elapsed, 1ULL, (u64)WEFT_BACKOFF_MAX), error;

	if (unlikely(rtt < cc->queue.least)) {
		cc->queue.least = rtt;
		cc->queue.base = min(cc->queue.base, rtt);
	}
	if (unlikely(rtt > cc->peak || now > cc->peak_until)) {
		cc->peak = max(rtt, cc->peak / 2);
		cc->peak_until = now + PEAK_HALF_LIFE;
	}
	if (unlikely(!cc->srtt)) {
		cc->srtt = rtt;
		cc->rttvar = rtt / 2;
		return;
	}
	error = rtt > cc->srtt ? rtt - cc->srtt : cc->srtt - rtt;
	cc->rttvar = (3 * cc->rttvar + error) / 4;
	cc->srtt = (7 * cc->srtt + rtt + 4) / 8;
}

u32 weft_cc_rto(const struct weft_cc *cc, unsigned int backoff)
{
	u64 rto = unlikely(!cc->srtt) ? RTT_UNKNOWN :
		  cc->srtt + 4 * cc->rttvar + WEFT_ACK_DELAY + WEFT_ACK_SLACK;

	rto = max_t(u64, rto, WEFT_RTO_MIN) << min(backoff, 10U);
	return min_t(u64, rto, WEFT_BACKOFF_MAX);
}

/* A silence of so long is nothing new from this peer, whose CPU may be a shared one. */
u32 weft_cc_lull(const struct weft_cc *cc)
{
	return 2 * min(cc->peak, PEAK_MAX);
}

/*
 * The same for bytes that left at @sent. The round trips of small packets do not say how long
 * the first window takes on a slow link, unless something has overtaken it.
 */
u32 weft_cc_lull_after(const struct weft_cc *cc, u64 sent)
{
	if (cc->cwnd == CWND_INITIAL && cc->in_flight > CWND_INITIAL / 2 &&
	    max(cc->heard, cc->ponged) <= sent)
		return max(PEAK_MAX, weft_cc_lull(cc));
	return weft_cc_lull(cc);
}

/* A gap was waited for in vain. */
void weft_cc_ordered(struct weft_cc *cc)
{
	cc->disorder -= !!cc->disorder;
}

void weft_cc_reordered(struct weft_cc *cc)
{
	cc->disorder = min(cc->disorder + 2, DISORDER_MAX);
}

/* How far a packet may fall behind one that was sent later, before it counts as lost */
u32 weft_cc_patience(const struct weft_cc *cc)
{
	return cc->srtt / 4 * max_t(u32, cc->disorder, 1);
}

/* CUBIC */

static u32 cwnd_floor(const struct weft_cc *cc)
{
	return max(2 * weft_cc_mss(cc), CWND_FLOOR);
}

static u32 cube_root(u64 n)
{
	u32 root = 0, bit;

	for (bit = 1U << 19; bit; bit >>= 1)
		if ((u64)(root | bit) * (root | bit) * (root | bit) <= n)
			root |= bit;
	return root;
}

/* Starts a curve from the window that there is, which levels out at @top. */
static void cubic_start(struct weft_cc *cc, u32 top)
{
	top = max(top, cc->cwnd);
	cc->ssthresh = cc->cwnd;
	cc->cubic = (struct weft_cubic){
		.grown = cc->cubic.grown,
		.top = top,
		.top_ms = cube_root(div_u64((top - cc->cwnd) * CUBIC_SCALE, weft_cc_mss(cc))),
		.reno = cc->cwnd,
	};
}

/* The curve's time runs only while the window is in use. */
static void cubic_grow(struct weft_cc *cc, u32 bytes, u64 now)
{
	struct weft_cubic *cubic = &cc->cubic;
	u32 mss = weft_cc_mss(cc), cwnd = cc->cwnd;
	s64 ms, target;

	cubic->credit += bytes;
	if (cubic->credit < cwnd / 16)
		return;
	bytes = min(cubic->credit, cwnd);
	cubic->credit = 0;
	cubic->age = min_t(u64, cubic->age + min_t(u64, now - cubic->grown, cc->srtt),
			   CUBIC_AGE_MAX);
	cubic->grown = now;

	ms = (s64)((cubic->age + cc->srtt) / 1000) - cubic->top_ms;
	target = cubic->top + div64_s64(ms * ms * ms * mss, CUBIC_SCALE);
	target = clamp(target, (s64)cwnd, (s64)cwnd * 3 / 2);
	cubic->reno = min_t(u64, cubic->reno + div_u64((u64)bytes * mss * 9 / 16, cwnd), CWND_MAX);
	cwnd += div_u64((target - cwnd) * bytes, cwnd);
	cc->cwnd = clamp(cwnd, cubic->reno, CWND_MAX);
}

/* The queue */

/* The queue is made by what is in flight, which may be half the window. */
static void start_trial(struct weft_cc *cc, u32 rtt)
{
	u32 flight = clamp(cc->in_flight, cwnd_floor(cc), cc->cwnd);
	struct weft_queue *queue = &cc->queue;
	u32 aim = max(queue->base + QUEUE_MAX / 2, rtt / 2);

	queue->before = cc->cwnd;
	queue->rounds = TRIAL_ROUNDS;
	cc->cwnd = max_t(u32, div_u64((u64)flight * aim, rtt), cwnd_floor(cc));
	aim = div_u64((u64)rtt * cc->cwnd, flight);
	queue->goal = aim + (rtt - aim) / 4;
}

/* The window has doubled since it caused @rtt. It goes back to what the path delivers in that. */
static void end_slow_start(struct weft_cc *cc, u32 rtt, u64 now)
{
	u64 fitting = div64_u64((u64)cc->queue.acked * rtt, now - cc->queue.round + 1);

	cc->cwnd = clamp(fitting, (u64)max(cc->cwnd / 4, cwnd_floor(cc)), (u64)cc->cwnd);
	cubic_start(cc, 0);
}

/* At the end of a round trip */
static void watch_queue(struct weft_cc *cc, u64 now)
{
	struct weft_queue *queue = &cc->queue;
	u32 rtt = queue->least;

	if (!queue->rounds) {
		if (rtt <= queue->base + QUEUE_MAX || now < queue->contested ||
		    cc->cwnd <= cwnd_floor(cc))
			return;
		if (cc->cwnd < cc->ssthresh)
			end_slow_start(cc, rtt, now);
		else
			start_trial(cc, rtt);
	} else if (rtt <= queue->goal) {
		queue->rounds = 0;
		queue->contests -= !!queue->contests;
		cubic_start(cc, 0);
	} else if (!--queue->rounds) {
		queue->contested = now + (CONTEST << queue->contests);
		queue->contests += queue->contests < CONTESTS_MAX;
		/* Without a loss so far, only delay has ended slow start. */
		cc->ssthresh = cc->reduced ? max(cc->ssthresh, queue->before) : CWND_MAX;
	}
}

/* The window */

/* Makes a window of less than a packet last for as many round trips as it takes to fill one. */
static void rest(struct weft_cc *cc, u32 bytes, u64 now)
{
	if (bytes > cc->cwnd)
		cc->resume = now + min_t(u64, div_u64((u64)cc->srtt * (bytes - cc->cwnd), cc->cwnd),
					 PAUSE_MAX);
}

/* Losses with no queue before them are a bad cable's, and sending less would not help. */
static bool is_crowded(const struct weft_cc *cc)
{
	return max(cc->spacing, cc->clean / 4) < CROWDED * weft_cc_mss(cc) &&
	       cc->srtt > 2 * cc->queue.base;
}

/* Time counts too, so that a sender gains while it rests or waits for a timeout. */
static void creep(struct weft_cc *cc, u32 bytes, u64 now)
{
	u32 elapsed = min_t(u64, now - cc->cubic.grown, PAUSE_MAX);

	cc->cwnd += CREEP_TIME * elapsed / (cc->srtt + 1) +
		    CREEP_ACKED * bytes / max(weft_cc_mss(cc), cc->cwnd / CREEP_SEGMENTS);
	cc->cubic.grown = now;
	cubic_start(cc, 0);
}

static void grow(struct weft_cc *cc, u32 bytes, u64 now)
{
	if (cc->cwnd < cc->ssthresh)
		cc->cwnd = min(cc->cwnd + bytes, cc->ssthresh);
	else if (is_crowded(cc))
		creep(cc, bytes, now);
	else
		cubic_grow(cc, bytes, now);
}

/* The first data may have been lost for another reason, so ECN is tried again now and then. */
static void judge_ecn(struct weft_cc *cc, u64 sent, u64 now)
{
	/* Bytes that offered ECN have arrived after all, and were only slow. */
	if (sent && sent < cc->no_ecn)
		cc->no_ecn = 0;
	if (cc->no_ecn && now > cc->no_ecn + (ECN_RETRY << cc->ecn_retries)) {
		cc->no_ecn = 0;
		cc->ecn_retries += cc->ecn_retries < ECN_RETRIES_MAX;
	}
	/* After a retry there is no telling what the acknowledged bytes offered. */
	cc->ecn_passes = !cc->no_ecn && !cc->ecn_retries;
}

/* @sent is when the packet that drew the ACK left. */
void weft_cc_acked(struct weft_cc *cc, u32 bytes, u64 sent, u64 now)
{
	if (unlikely(!cc->ecn_passes))
		judge_ecn(cc, sent, now);
	if (!cc->limited)
		return;

	if (unlikely(cc->cwnd < weft_cc_mss(cc)))
		rest(cc, min(bytes, weft_cc_mss(cc)), now);
	if (sent <= cc->reduced)
		return;

	cc->clean = min(cc->clean + bytes, CWND_MAX);
	cc->queue.acked += bytes;
	if (sent >= cc->queue.round && cc->queue.least < WEFT_BACKOFF_MAX) {
		watch_queue(cc, now);
		cc->queue.acked = 0;
		cc->queue.round = now;
		cc->queue.least = WEFT_BACKOFF_MAX;
	}
	if (!cc->queue.rounds)
		grow(cc, bytes, now);
	if (cc->in_flight < cc->cwnd / 4)
		cc->limited = false;
}

static void reduce(struct weft_cc *cc, u32 cwnd, u64 now)
{
	cc->cwnd = cwnd;
	cc->reduced = now;
	cc->clean = 0;
	cc->queue.rounds = 0;
}

/*
 * A packet was lost or marked. Returns false if that has been paid for, as it left before
 * the last reduction.
 */
bool weft_cc_congested(struct weft_cc *cc, u64 sent, u64 now)
{
	u32 cwnd = cc->queue.rounds ? cc->queue.before : cc->cwnd, least;

	if (sent <= cc->reduced)
		return false;

	cc->spacing += cc->clean / 8 - cc->spacing / 8;
	least = is_crowded(cc) ? CWND_LEAST : min(cwnd, cwnd_floor(cc));
	reduce(cc, max(cwnd / 10 * 7, least), now);
	/* A window that is shrinking makes way for newcomers. */
	cubic_start(cc, cwnd < cc->cubic.top ? cwnd / 20 * 17 : cwnd);
	return true;
}

/* Nothing is getting through: start slowly again, towards the window that last worked. */
void weft_cc_collapse(struct weft_cc *cc, u64 now)
{
	cc->ssthresh = max(cc->ssthresh, cc->cwnd);
	cc->queue.base = WEFT_BACKOFF_MAX;
	cc->queue.least = WEFT_BACKOFF_MAX;
	reduce(cc, min(cc->cwnd, cwnd_floor(cc)), now);
}

/* The largest aggregate: what the window lets through in BURST_TIME */
static u32 burst(const struct weft_cc *cc)
{
	u32 mss = weft_cc_mss(cc), segments = cc->cwnd / (cc->srtt / BURST_TIME + 1) / mss;

	return mss * clamp(segments, 2U, weft_cc_segments(cc));
}

/*
 * How many of @want bytes may leave now as one aggregate. It is none unless
 * that is all of them or a fair part of the window, since crumbs would come
 * back as crumbs for ever.
 */
u32 weft_cc_room(const struct weft_cc *cc, u32 want)
{
	u32 mss = weft_cc_mss(cc), cwnd = max(cc->cwnd, mss);
	u32 room = cwnd > cc->in_flight && likely(!cc->resume) ? cwnd - cc->in_flight : 0;

	if (want > mss)
		want = min(want, burst(cc));
	if (likely(want <= room))
		return want;
	return room < cwnd / 4 ? 0 : room - room % mss;
}
