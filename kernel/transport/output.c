// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a channel's bytes to packets, and the queue for a link's congestion window. */
#include <net/dst.h>

#include "../base/trace.h"
#include "link.h"
#include "output.h"

#define PUMP_BUDGET	32
#define SIGNED_MAX	1024U
#define ROUTE_AGE_MAX	1000U

struct packet {
	struct sk_buff *skb;
	u32 segment;
	struct weft_ports ports;
};

/* These five are for adding to a lane of a running channel, under its lock. */

struct weft_layout weft_chan_layout(struct weft_chan *chan, unsigned int lane)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	/* A stale one costs a copy, and nothing else. */
	u32 mss = data_race(weft_rail_mss(&chan->link->rail));

	return weft_sendbuf_layout(&pipe->out, pipe->lane.high, mss);
}

void *weft_chan_reserve(struct weft_chan *chan, unsigned int lane, u32 len)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);

	return weft_sendbuf_reserve(&pipe->out, &chan->payer, pipe->lane.end, len);
}

void weft_chan_commit(struct weft_chan *chan, unsigned int lane, u32 len)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);

	trace_weft_accept(chan, lane, pipe->lane.end, len);
	weft_sendbuf_commit(&pipe->out, len);
	pipe->lane.end += len;
}

/* For at most WEFT_FLAT_MAX bytes */
int weft_chan_write(struct weft_chan *chan, unsigned int lane, const void *bytes, u32 len)
{
	void *to = weft_chan_reserve(chan, lane, len);

	if (IS_ERR(to))
		return PTR_ERR(to);
	memcpy(to, bytes, len);
	weft_chan_commit(chan, lane, len);
	return 0;
}

void weft_chan_splice(struct weft_chan *chan, unsigned int lane, struct weft_draft *draft)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);

	trace_weft_accept(chan, lane, pipe->lane.end, draft->len);
	weft_sendbuf_splice(&pipe->out, draft, pipe->lane.end);
	pipe->lane.end += draft->len;
}

static void build_data(struct weft_chan *chan, struct weft_plan *plan, struct packet *out, u64 now)
{
	struct weft_sendbuf *buf = &weft_chan_pipe(chan, plan->lane)->out;
	struct weft_rail *rail = &chan->link->rail;
	bool control = chan == &chan->link->chan;
	u32 mss = weft_rail_mss(rail);
	struct weft_header header;
	bool share;

	if (unlikely(control))
		plan->len = min3(plan->len, mss - WEFT_MAC_SIZE, SIGNED_MAX);
	share = weft_sendbuf_fit(buf, plan, mss);
	weft_arq_sent(&chan->arq, rail, plan, &header, now);
	header.token = cpu_to_be64(chan->peer_token);

	if (unlikely(share))
		out->skb = weft_sendbuf_share(buf, plan, &header, mss);
	else
		out->skb = weft_sendbuf_copy(buf, plan, &header, mss);
	if (unlikely(control) && out->skb) {
		skb_put(out->skb, WEFT_MAC_SIZE);
		weft_link_sign(chan->link, out->skb->data, out->skb->len);
	}

	if (likely(plan->fresh)) {
		trace_weft_transmit(chan, plan->lane, plan->seq, plan->len);
	} else {
		trace_weft_retransmit(chan, plan->lane, plan->seq, plan->len);
		weft_stat_add(chan->transport->stats, WEFT_STAT_RETRANSMITS,
			      DIV_ROUND_UP(plan->len, mss));
	}
}

static noinline void build_ack(struct weft_chan *chan, struct packet *out, u64 now)
{
	struct weft_ack ack;
	u32 len = weft_arq_ack(&chan->arq, &ack, now);

	ack.header.token = cpu_to_be64(chan->peer_token);
	out->skb = weft_skb_alloc(len, 0);
	if (out->skb)
		memcpy(out->skb->data, &ack, len);
}

/*
 * A packet that fits any route need not wait for the check of its own. If that has
 * just gone, the packet is lost like any other.
 */
static struct dst_entry *recent_route(struct weft_link *link, u32 len, u64 now)
{
	if (likely(WEFT_HEADER + len + WEFT_MAC_SIZE <= WEFT_MTU_MIN && link->route.dst &&
		   now < link->routed + ROUTE_AGE_MAX))
		return link->route.dst;
	link->routed = now;
	return weft_link_route(link);
}

static u32 total_backlog(const struct weft_chan *chan)
{
	const struct weft_lane *lane;
	unsigned int n;
	u32 len = 0;

	weft_for_each_lane(&chan->arq, n, lane)
		len += lane->end - lane->una;
	return len;
}

/* Returns false if there is nothing to send. A packet with no skb counts as lost on the way. */
static bool next_packet(struct weft_chan *chan, struct packet *out, u64 now)
{
	struct weft_link *link = chan->link;
	struct dst_entry *dst = recent_route(link, total_backlog(chan), now);
	bool turn = chan->turn || list_empty(&link->waiters);
	struct weft_plan plan;
	enum weft_next next;

	out->ports = weft_chan_ports(chan);
	out->segment = link->rail.mtu;
	chan->turn = false;

	next = weft_arq_plan(&chan->arq, &link->rail, turn, &plan);
	if (unlikely(next == WEFT_NEXT_BLOCKED && list_empty(&chan->waiting)))
		list_add_tail(&chan->waiting, &link->waiters);
	if (likely(next == WEFT_NEXT_DATA))
		build_data(chan, &plan, out, now);
	else if (chan->arq.ack_now || chan->arq.ping)
		build_ack(chan, out, now);
	else
		return false;

	if (likely(out->skb && dst)) {
		skb_dst_set_noref(out->skb, dst);
	} else {
		weft_stat(chan->transport->stats,
			  dst ? WEFT_STAT_DROP_MEMORY : WEFT_STAT_DROP_ROUTE);
		kfree_skb(out->skb);
		out->skb = NULL;
	}
	return true;
}

/* In a conversation the answer settles an ACK, long before any timer would. */
static u64 next_visit(const struct weft_chan *chan)
{
	u64 due = weft_sooner(weft_arq_deadline(&chan->arq), chan->expires);

	if (due && due == chan->arq.ack_due && chan->timer.due &&
	    chan->timer.due <= due + WEFT_ACK_SLACK)
		return 0;
	return due;
}

/*
 * Sets the timer early enough to acknowledge an answer too, and puts it off when it
 * is about to fire for nothing. So a conversation takes no interrupts.
 */
static noinline void await_answer(struct weft_chan *chan, u64 now)
{
	u64 due = weft_sooner(weft_arq_deadline(&chan->arq), chan->expires);

	/* Even if the answer has come already, the timer has a send buffer to free. */
	if (!due && list_empty(&chan->first.out.chunks))
		return;
	due = weft_sooner(due, now + WEFT_ACK_DELAY + WEFT_ACK_SLACK);
	if (chan->timer.due && chan->timer.due < now + WEFT_ACK_SLACK &&
	    due > now + WEFT_ACK_DELAY && !chan->unsettled)
		chan->timer.due = 0;
	weft_timer_arm(&chan->timer, due);
}

/*
 * Sends what the channel can. Called with its lock, which is dropped around each
 * transmission. Whoever arrives meanwhile leaves the sending to the CPU that is
 * at it, so packets leave in order; only a lone send can be overtaken.
 */
static noinline __flatten void send_all(struct weft_chan *chan, u64 now)
{
	struct weft_link *link = chan->link;
	int budget = PUMP_BUDGET;
	struct packet out;
	bool more;

	chan->pumping = true;
	do {
		spin_lock(&link->lock);
		more = next_packet(chan, &out, now);
		spin_unlock(&link->lock);
		if (likely(more && out.skb)) {
			spin_unlock(&chan->lock);
			weft_udp_send(&chan->transport->udp, &link->ends, out.skb, out.ports,
				      out.segment);
			spin_lock(&chan->lock);
		}
		more = more && chan->running && !weft_arq_idle(&chan->arq);
		if (unlikely(more))
			now = weft_now();
	} while (unlikely(more) && --budget);
	chan->pumping = false;

	if (unlikely(more))
		weft_timer_arm(&chan->timer, now);
	else if (chan->running)
		await_answer(chan, now);
}

void weft_chan_pump(struct weft_chan *chan, u64 now)
{
	if (chan->pumping || !chan->running)
		return;
	if (weft_arq_idle(&chan->arq))
		weft_timer_arm(&chan->timer, next_visit(chan));
	else
		send_all(chan, now);
}

/* Under both locks. Returns the packet, or NULL with nothing changed. */
static struct sk_buff *build_lone(struct weft_chan *chan, const void *bytes, u32 len, u64 now)
{
	struct weft_link *link = chan->link;
	struct dst_entry *dst = recent_route(link, len, now);
	struct weft_header *header;
	struct weft_plan plan;
	struct sk_buff *skb;
	void *kept;

	if (unlikely(!dst || !list_empty(&link->waiters) ||
		     !weft_arq_plan_lone(&chan->arq, &link->rail, len, &plan)))
		return NULL;
	kept = weft_sendbuf_reserve(&chan->first.out, &chan->payer, plan.seq, len);
	skb = IS_ERR(kept) ? NULL : weft_skb_alloc(WEFT_HEADER + len, 0);
	if (unlikely(!skb))
		return NULL;

	header = (struct weft_header *)skb->data;
	memcpy(kept, bytes, len);
	memcpy(header + 1, kept, len);
	weft_chan_commit(chan, WEFT_LANE_MESSAGE, len);
	weft_arq_sent(&chan->arq, &link->rail, &plan, header, now);
	header->token = cpu_to_be64(chan->peer_token);
	skb_dst_set_noref(skb, dst);
	trace_weft_transmit(chan, WEFT_LANE_MESSAGE, plan.seq, len);
	return skb;
}

/* Whether await_answer() would leave the timer as it is, after a lone send */
static bool timer_suits(const struct weft_chan *chan, u64 now)
{
	return chan->timer.due - (now + WEFT_ACK_SLACK) <= WEFT_ACK_DELAY;
}

/*
 * A short cut for adding a few bytes to the message lane and pumping, if they would be
 * all that goes. Called with the lock, which it drops. Returns false if it did nothing.
 */
bool weft_chan_send_lone(struct weft_chan *chan, const void *bytes, u32 len, u64 now)
	__releases(&chan->lock)
{
	struct weft_link *link = chan->link;
	struct sk_buff *skb = NULL;
	struct weft_ports ports;
	bool timed;

	if (likely(!chan->pumping && len && len <= WEFT_LINEAR_MAX)) {
		spin_lock(&link->lock);
		skb = build_lone(chan, bytes, len, now);
		ports = weft_chan_ports(chan);
		spin_unlock(&link->lock);
	}
	timed = timer_suits(chan, now);
	spin_unlock(&chan->lock);
	if (unlikely(!skb))
		return false;

	weft_udp_send(&chan->transport->udp, &link->ends, skb, ports, U32_MAX);
	if (unlikely(!timed)) {
		spin_lock(&chan->lock);
		if (chan->running)
			await_answer(chan, now);
		spin_unlock(&chan->lock);
	}
	return true;
}

/* Gives the channels that wait for the window one aggregate each, in turn, while it lasts. */
noinline void weft_link_serve(struct weft_link *link, u64 now)
{
	while (!list_empty(&link->waiters)) {
		struct weft_chan *chan;

		spin_lock(&link->lock);
		chan = list_first_entry_or_null(&link->waiters, struct weft_chan, waiting);
		if (!chan || !weft_rail_room(&link->rail, U32_MAX)) {
			spin_unlock(&link->lock);
			return;
		}
		list_del_init(&chan->waiting);
		chan->turn = true;
		weft_chan_get(chan);
		spin_unlock(&link->lock);

		spin_lock(&chan->lock);
		weft_chan_pump(chan, now);
		spin_unlock(&chan->lock);
		weft_chan_put(chan);
	}
}
