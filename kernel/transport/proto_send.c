// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The sending half of a channel: what to send, and what has been lost.
 *
 * A byte is lost only when something sent after it is known to have arrived:
 * a later byte of its lane, or any packet with a higher number than the lane's
 * mark. A timeout proves nothing, so it only draws that proof, and a peer that
 * was merely slow costs no window. The first asks for an ACK, and so do those
 * within a lull such as the peer has had before. Later ones send one segment.
 */
#include <asm/byteorder.h>
#include <linux/compiler.h>
#include <linux/minmax.h>

#include "proto.h"

#define REORDER_SEGMENTS	3
#define BACKOFF_MAX		20
#define PAUSED_BACKOFF_MAX	12
#define HEARD_BACKOFF_MAX	2
/* It fits any path, since RNR counts as an answer and so hides a narrow hop. */
#define PAUSED_PROBE		(WEFT_MTU_MIN - WEFT_HEADER - WEFT_OVERHEAD)

static u32 later(u32 a, u32 b)
{
	return weft_before(a, b) ? b : a;
}

static u32 missing(const struct weft_lane *lane, u32 start, u32 end)
{
	if (likely(!lane->sacked.count))
		return end - start;
	return end - start - weft_ranges_covered(&lane->sacked, start, end);
}

/* A lane that gets no answer sends only probes, and leaves the window to the others. */
static bool silent(const struct weft_lane *lane)
{
	return lane->unanswered == WEFT_SILENT_TIMEOUTS;
}

static void account(struct weft_arq *arq, struct weft_cc *cc)
{
	const struct weft_lane *lane;
	u32 in_flight = 0;
	unsigned int n;

	weft_for_each_lane(arq, n, lane)
		if (lane->una != lane->nxt && likely(!silent(lane)))
			in_flight += missing(lane, lane->una, lane->rtx) +
				     missing(lane, lane->lost, lane->nxt);
	cc->in_flight += in_flight - arq->in_flight;
	arq->in_flight = in_flight;
}

static bool plan_lane(const struct weft_lane *lane, u32 mss, struct weft_plan *plan)
{
	if (unlikely(lane->paused || silent(lane)) && !lane->probe)
		return false;

	plan->probe = lane->probe;
	if (unlikely(lane->probe)) {
		plan->seq = lane->una;
		plan->len = lane->paused ? min(PAUSED_PROBE, lane->end - lane->una) :
					   min(mss, lane->nxt - lane->una);
	} else {
		plan->seq = lane->rtx;
		plan->len = likely(lane->rtx == lane->lost) ? 0 :
			    weft_ranges_hole(&lane->sacked, &plan->seq, lane->lost);
		if (likely(!plan->len)) {
			plan->seq = lane->nxt;
			plan->len = min(lane->end - lane->una, WEFT_LANE_WINDOW) -
				    (lane->nxt - lane->una);
		}
	}
	plan->fresh = plan->seq == lane->high;
	return plan->len;
}

/* As weft_cc_room(), which counts in segments that have no envelope */
static u32 room_for(const struct weft_arq *arq, const struct weft_cc *cc, u32 want)
{
	u32 len = weft_cc_room(cc, want), mss = weft_arq_mss(arq, cc);

	if (likely(!arq->encrypted))
		return len;
	len = min(len, mss * weft_cc_segments(cc));
	return len < want ? len - len % mss : len;
}

/* Without a @turn, other channels are ahead in the queue for the window. */
enum weft_next weft_arq_plan(const struct weft_arq *arq, struct weft_cc *cc, bool turn,
			     struct weft_plan *plan)
{
	enum weft_next next = WEFT_NEXT_NOTHING;
	unsigned int i, n = arq->turn;

	for (i = 0; i < WEFT_LANES; i++, n = n + 1 < WEFT_LANES ? n + 1 : 0) {
		if (unlikely(!arq->lane[n] ||
			     !plan_lane(arq->lane[n], weft_arq_mss(arq, cc), plan)))
			continue;

		plan->lane = n;
		if (likely(!plan->probe))
			plan->len = likely(turn) ? room_for(arq, cc, plan->len) : 0;
		if (likely(plan->len))
			return WEFT_NEXT_DATA;
		cc->limited = true;
		next = WEFT_NEXT_BLOCKED;
	}
	return next;
}

/*
 * Whether @len more bytes of the message lane would leave at once, as one packet with
 * nothing before or behind it. Then @plan is what weft_arq_plan() would make of them.
 */
bool weft_arq_plan_lone(const struct weft_arq *arq, const struct weft_cc *cc, u32 len,
			struct weft_plan *plan)
{
	const struct weft_lane *lane = arq->lane[WEFT_LANE_MESSAGE];

	*plan = (struct weft_plan){ .seq = lane->nxt, .len = len, .fresh = true };
	return weft_arq_idle(arq) && !silent(lane) && len <= weft_arq_mss(arq, cc) &&
	       cc->in_flight + len <= cc->cwnd && !cc->resume &&
	       lane->end - lane->una + len <= WEFT_LANE_WINDOW;
}

static void set_mark(struct weft_lane *lane, u32 mark, u32 number)
{
	lane->mark = mark;
	lane->mark_number = number;
	lane->marked = true;
}

/* Fills in all of @header but the token. A packet that cannot be built is simply lost. */
void weft_arq_sent(struct weft_arq *arq, struct weft_cc *cc, const struct weft_plan *plan,
		   struct weft_header *header, u64 now)
{
	struct weft_lane *lane = arq->lane[plan->lane];
	u32 end = plan->seq + plan->len;
	unsigned int next = plan->lane + 1;

	weft_arq_header(arq, header, now);
	header->type = WEFT_PKT_DATA + plan->lane;
	header->seq = cpu_to_be32(plan->seq);

	if (unlikely(plan->probe)) {
		lane->probe = false;
		set_mark(lane, lane->nxt, arq->number - 1);
	} else if (likely(plan->seq == lane->nxt)) {
		lane->nxt = end;
	} else {
		/* The echo of an aggregate's number says nothing of its later segments. */
		lane->rtx = end;
		set_mark(lane, lane->nxt, arq->number - (plan->len <= weft_arq_mss(arq, cc)));
	}
	lane->high = later(lane->high, end);
	if (likely(!lane->timeout)) {
		lane->timeout = now + weft_cc_rto(cc, 0);
		lane->progress = now;
	}
	arq->turn = next < WEFT_LANES && arq->lane[next] ? next : 0;
	if (likely(plan->fresh && !plan->probe)) {
		arq->in_flight += plan->len;
		cc->in_flight += plan->len;
	} else {
		cc->retransmits += !plan->fresh;
		account(arq, cc);
	}

	/* A window that many channels have filled cannot wait for delayed acknowledgements. */
	if (unlikely(cc->in_flight > cc->cwnd / 2)) {
		cc->limited = true;
		header->flags |= WEFT_F_ACK_NOW;
	}
	if (unlikely(!plan->fresh))
		header->flags |= WEFT_F_ACK_NOW;
	if (unlikely(arq->ping) && end == lane->end && plan->lane == WEFT_LANE_MESSAGE) {
		arq->ping = false;
		header->flags |= WEFT_F_ACK_NOW;
	}
}

static void restart_timer(struct weft_lane *lane, const struct weft_cc *cc, u64 now)
{
	bool waiting = lane->una != (lane->paused ? lane->end : lane->nxt);

	lane->backoff = 0;
	lane->unanswered = 0;
	lane->probe = false;
	lane->progress = now;
	lane->timeout = waiting ? now + weft_cc_rto(cc, 0) : 0;
}

/* The peer answers, so waiting ever longer would only leave its queue to the others. */
static void ease_backoff(struct weft_lane *lane, const struct weft_cc *cc, u64 now)
{
	lane->backoff = HEARD_BACKOFF_MAX;
	lane->timeout = min(lane->timeout, now + weft_cc_rto(cc, lane->backoff / 2));
}

static u32 advance(struct weft_lane *lane, u32 ack)
{
	u32 bytes;

	if (ack - lane->una - 1 >= lane->high - lane->una)
		return 0;

	bytes = missing(lane, lane->una, ack);
	lane->una = ack;
	lane->rtx = later(lane->rtx, ack);
	lane->lost = later(lane->lost, ack);
	lane->nxt = later(lane->nxt, ack);
	lane->paid = later(lane->paid, ack);
	if (lane->sacked.count)
		weft_ranges_trim(&lane->sacked, ack);
	if (!weft_before(ack, lane->mark))
		lane->marked = false;
	return bytes;
}

/* The peer reports all that it holds, so its list replaces ours. */
static u32 take_sacks(struct weft_lane *lane, unsigned int n, const struct weft_sack *sack,
		      unsigned int sacks)
{
	u32 before = weft_ranges_covered(&lane->sacked, lane->una, lane->nxt), after;
	u32 sent = lane->high - lane->una;

	lane->sacked.count = 0;
	for (; sacks; sack++, sacks--) {
		u32 start = be32_to_cpu(sack->start), end = be32_to_cpu(sack->end);

		if (sack->lane == n && start - lane->una < end - lane->una &&
		    end - lane->una <= sent)
			weft_ranges_add(&lane->sacked, start, end);
	}
	after = weft_ranges_covered(&lane->sacked, lane->una, lane->nxt);
	return after > before ? after - before : 0;
}

/*
 * On a path that keeps order, holes below the highest range are lost if nothing, or
 * enough, has followed them. Otherwise they get some time to turn up, as in RFC 8985.
 */
static void judge_holes(struct weft_lane *lane, const struct weft_cc *cc, bool echoed, u32 echo)
{
	const struct weft_range *top = &lane->sacked.at[lane->sacked.count - 1];
	u32 sacked = weft_ranges_covered(&lane->sacked, lane->una, lane->nxt);

	if (weft_before(lane->nxt, top->end) || !weft_before(lane->lost, top->start))
		return;
	if (!cc->disorder &&
	    (top->end == lane->nxt || sacked >= REORDER_SEGMENTS * weft_cc_mss(cc)))
		lane->lost = top->start;
	else if (!lane->marked && echoed)
		set_mark(lane, top->start, echo + (weft_cc_patience(cc) << WEFT_NUMBER_SHIFT));
}

/* If nothing follows a hole that could prove it lost, a probe does, once its time is up. */
static void time_holes(struct weft_lane *lane, const struct weft_cc *cc, u64 now)
{
	const struct weft_range *top = &lane->sacked.at[lane->sacked.count - 1];

	if (top->end == lane->nxt && weft_before(lane->lost, top->start) && !lane->unanswered &&
	    !lane->paused)
		lane->timeout = weft_sooner(lane->timeout, now + weft_cc_patience(cc));
}

/* Returns whether anything is lost that was sent after the lane last said so. */
static bool find_losses(struct weft_lane *lane, const struct weft_cc *cc, bool echoed, u32 echo)
{
	bool again = false;

	if (lane->marked && echoed && weft_before(lane->mark_number, echo)) {
		again = missing(lane, lane->una, lane->rtx);
		lane->marked = false;
		lane->rtx = lane->una;
		lane->lost = later(lane->lost, lane->mark);
	}
	if (lane->sacked.count)
		judge_holes(lane, cc, echoed, echo);

	if (!again &&
	    (!weft_before(lane->paid, lane->lost) || !missing(lane, lane->paid, lane->lost)))
		return false;
	lane->paid = lane->nxt;
	return true;
}

/* A pause with nothing to send is ignored, since no timer would ever end it. */
static void set_paused(struct weft_lane *lane, const struct weft_cc *cc, bool paused, u64 now)
{
	paused = paused && lane->una != lane->end;
	if (paused != lane->paused) {
		/* If the peer drops some of what is in flight, the network is not to blame. */
		lane->paid = lane->nxt;
		lane->paused = paused;
		restart_timer(lane, cc, now);
	} else if (paused) {
		lane->unanswered = 0;
		lane->progress = now;
	}
}

/* When the echoed packet left, or 0. Numbers can run a little ahead of the clock. */
static u64 echo_time(const struct weft_arq *arq, const struct weft_header *header, u64 now)
{
	u32 behind = (u32)arq->number - be32_to_cpu(header->echo);

	if (be16_to_cpu(header->delay) == WEFT_NO_ECHO || (s32)behind < 0 || behind > arq->number)
		return 0;
	return min((arq->number - behind) >> WEFT_NUMBER_SHIFT, now);
}

/* Only the @newest packet from the peer says how things stand there. */
void weft_arq_acked(struct weft_arq *arq, struct weft_cc *cc,
		    const struct weft_header *header, const struct weft_sack *sack,
		     unsigned int sacks, bool newest, u64 now)
{
	bool whole = header->type == WEFT_PKT_ACK || !(header->flags & WEFT_F_GAPS);
	u64 sent = echo_time(arq, header, now);
	u32 delay = be16_to_cpu(header->delay), total = 0;
	bool lost = false;
	struct weft_lane *lane;
	unsigned int n;

	cc->heard = max(cc->heard, sent);
	if (unlikely(header->flags & WEFT_F_REORDERED))
		weft_cc_reordered(cc);
	weft_for_each_lane(arq, n, lane) {
		u32 bytes;

		if (lane->una == lane->high && !lane->paused)
			continue;

		bytes = advance(lane, be32_to_cpu(header->ack[n]));
		if (newest || lane->una == lane->end)
			set_paused(lane, cc, header->flags & WEFT_F_RNR(n), now);
		if (lane->una != lane->nxt && newest && whole) {
			bytes += take_sacks(lane, n, sack, sacks);
			lost |= find_losses(lane, cc, sent, be32_to_cpu(header->echo)) &&
				!lane->paused;
		}
		if (bytes || (!lane->paused && lane->una == lane->nxt))
			restart_timer(lane, cc, now);
		else if (unlikely(lane->backoff > HEARD_BACKOFF_MAX) && sent && !lane->paused)
			ease_backoff(lane, cc, now);
		if (unlikely(lane->sacked.count))
			time_holes(lane, cc, now);
		total += bytes;
	}
	if (sent && now - sent > delay && (total || !cc->srtt))
		weft_cc_sample(cc, now - sent - delay, now);
	if (likely(!lost && !(header->flags & WEFT_F_CONGESTED))) {
		if (total)
			weft_cc_acked(cc, total, sent, now);
	} else if (weft_cc_congested(cc, sent ?: now, now) && lost) {
		weft_cc_ordered(cc);
	}
	account(arq, cc);
}

/* Has the peer say at once what it lacks of the bytes that have left. */
static void ask(struct weft_arq *arq, struct weft_lane *lane)
{
	set_mark(lane, lane->nxt, arq->number);
	arq->ping = true;
}

static void fall_silent(struct weft_arq *arq, struct weft_lane *lane, struct weft_cc *cc, u64 now)
{
	if (!cc->ecn_passes && !cc->no_ecn)
		cc->no_ecn = now;
	if (cc->heard <= lane->progress)
		weft_cc_collapse(cc, now);
	account(arq, cc);
}

static bool in_lull(const struct weft_lane *lane, const struct weft_cc *cc, u64 now)
{
	return now < lane->progress + weft_cc_lull_after(cc, lane->progress);
}

static void time_out(struct weft_arq *arq, struct weft_lane *lane, struct weft_cc *cc, u64 now)
{
	/* Doubling only every second time, it is not shut out by those who get through. */
	if (lane->backoff < (lane->paused ? PAUSED_BACKOFF_MAX : BACKOFF_MAX))
		lane->backoff++;
	lane->timeout = now + weft_cc_rto(cc, lane->backoff / 2);

	if (!lane->paused && !lane->sacked.count && lane->unanswered <= WEFT_DOUBT_TIMEOUTS &&
	    (lane->backoff == 1 || in_lull(lane, cc, now))) {
		lane->unanswered += lane->unanswered < WEFT_DOUBT_TIMEOUTS;
		ask(arq, lane);
		return;
	}

	/* A full queue that has no room for a segment may have some for a request. */
	lane->probe = !lane->paused || missing(lane, lane->una, lane->una + 1);
	if (!lane->probe || (!lane->paused && lane->backoff > HEARD_BACKOFF_MAX))
		ask(arq, lane);
	if (lane->sacked.count && !lane->unanswered && !lane->paused)
		weft_cc_ordered(cc);
	if (!silent(lane) && ++lane->unanswered == WEFT_SILENT_TIMEOUTS)
		fall_silent(arq, lane, cc, now);
	if (silent(lane))
		weft_mtu_suspect(cc, now);
}

/* Returns the number of lanes that timed out. */
unsigned int weft_arq_tick(struct weft_arq *arq, struct weft_cc *cc, u64 now)
{
	unsigned int n, timeouts = 0;
	struct weft_lane *lane;

	if (arq->ack_due && now >= arq->ack_due)
		arq->ack_now = true;

	weft_for_each_lane(arq, n, lane) {
		if (lane->timeout && now >= lane->timeout) {
			timeouts += !lane->paused;
			time_out(arq, lane, cc, now);
		}
	}
	return timeouts;
}

/* The channel changes rails. Whatever the old one has lost is no reason to slow the new one. */
void weft_arq_move(struct weft_arq *arq, struct weft_cc *from, struct weft_cc *to, u64 now)
{
	struct weft_lane *lane;
	unsigned int n;

	from->in_flight -= arq->in_flight;
	arq->in_flight = 0;
	weft_for_each_lane(arq, n, lane) {
		u64 progress = lane->progress;

		if (lane->una == lane->nxt)
			continue;
		restart_timer(lane, to, now);
		lane->progress = progress;
		lane->lost = lane->nxt;
		lane->rtx = lane->una;
		lane->paid = lane->nxt;
		lane->marked = false;
	}
	account(arq, to);
}

/* Gives up all that is unacknowledged, and its share of the window. */
void weft_arq_abandon(struct weft_arq *arq, struct weft_cc *cc)
{
	struct weft_lane *lane;
	unsigned int n;

	weft_for_each_lane(arq, n, lane) {
		struct weft_lane before = *lane;

		weft_lane_start(lane, before.una, before.expect);
		lane->rnr = before.rnr;
		lane->ooo = before.ooo;
	}
	account(arq, cc);
}

u64 weft_arq_deadline(const struct weft_arq *arq)
{
	const struct weft_lane *lane;
	u64 due = arq->ack_due;
	unsigned int n;

	weft_for_each_lane(arq, n, lane)
		due = weft_sooner(due, lane->timeout);
	return due;
}

/* The most timeouts in a row of any lane, up to WEFT_SILENT_TIMEOUTS */
unsigned int weft_arq_unanswered(const struct weft_arq *arq)
{
	const struct weft_lane *lane;
	unsigned int n, most = 0;

	weft_for_each_lane(arq, n, lane)
		most = max_t(unsigned int, most, lane->unanswered);
	return most;
}

/* Whether a lane has gone unanswered for longer than a slow path or a busy peer explains */
bool weft_arq_overdue(const struct weft_arq *arq, const struct weft_cc *cc, u64 now)
{
	const struct weft_lane *lane;
	unsigned int n;

	weft_for_each_lane(arq, n, lane)
		if (lane->unanswered >= WEFT_DOUBT_TIMEOUTS && !in_lull(lane, cc, now))
			return true;
	return false;
}

/* Whether a lane has waited @limit for any reaction. RNR is one. */
bool weft_arq_stalled(const struct weft_arq *arq, u64 limit, u64 now)
{
	const struct weft_lane *lane;
	unsigned int n;

	weft_for_each_lane(arq, n, lane)
		if (lane->timeout && silent(lane) && now >= lane->progress + limit)
			return true;
	return false;
}
