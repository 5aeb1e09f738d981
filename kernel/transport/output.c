// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a channel's bytes to packets, and the queue for a rail's congestion window. */
#include <net/dst.h>
#include <net/inet_ecn.h>

#include "../base/trace.h"
#include "envelope.h"
#include "link.h"
#include "output.h"

#define PUMP_BUDGET	32
#define ROUTE_AGE_MAX	1000U

struct packet {
	struct sk_buff *skb;
	struct weft_rail *rail;
	u32 segment;
	struct weft_ports ports;
	u32 count;		/* of its first segment, if it is to be encrypted */
	u8 tos;
	bool encrypt;
	bool windowed;		/* it is data that the window has let through */
};

/* These five are for adding to a lane of a running channel, under its lock. */

struct weft_layout weft_chan_layout(struct weft_chan *chan, unsigned int lane)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	/* A stale one costs a copy, and nothing else. */
	u32 mss = data_race(weft_arq_mss(&chan->arq, &chan->rail->cc));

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

/* Under link->lock, like all that builds a packet */
static void address(struct weft_chan *chan, struct packet *out)
{
	out->rail = chan->rail;
	out->segment = chan->rail->cc.mtu;
	out->ports = weft_rail_flow(chan->rail, weft_chan_flow(chan, chan->rail));
	out->tos = weft_tos(chan->transport, chan->dscp);
	out->windowed = false;
}

/* Fills in @header. A silent lane's probes do not offer ECN, in case that is why. */
static void count_data(struct weft_chan *chan, const struct weft_plan *plan,
		       struct weft_header *header, struct packet *out, u64 now)
{
	struct weft_cc *cc = &chan->rail->cc;

	weft_arq_sent(&chan->arq, cc, plan, header, now);
	header->token = cpu_to_be64(chan->peer_token);
	chan->rail->tx_bytes += plan->len;
	out->windowed = !plan->probe;
	if (likely(!cc->no_ecn && chan->arq.lane[plan->lane]->unanswered < WEFT_SILENT_TIMEOUTS))
		out->tos |= INET_ECN_ECT_0;
}

static void build_data(struct weft_chan *chan, struct weft_plan *plan, struct packet *out, u64 now)
{
	struct weft_sendbuf *buf = &weft_chan_pipe(chan, plan->lane)->out;
	u32 mss = weft_arq_mss(&chan->arq, &chan->rail->cc);
	struct weft_header header;
	bool share;

	share = weft_sendbuf_fit(buf, plan, mss);
	count_data(chan, plan, &header, out, now);

	if (unlikely(share))
		out->skb = weft_sendbuf_share(buf, plan, &header, mss);
	else
		out->skb = weft_sendbuf_copy(buf, plan, &header, mss);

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
	out->skb = weft_skb_of(&ack, len);
}

/* The last step in building a packet */
static void dispatch(struct weft_chan *chan, struct packet *out, struct dst_entry *dst)
{
	skb_dst_set_noref(out->skb, dst);
	out->encrypt = chan->arq.encrypted;
	if (unlikely(out->encrypt)) {
		out->count = chan->arq.count;
		chan->arq.count += DIV_ROUND_UP(out->skb->len, out->segment - WEFT_OVERHEAD);
	}
}

/*
 * A packet that fits any route need not wait for the check of its own. If that has
 * just gone, the packet is lost like any other.
 */
static struct dst_entry *recent_route(struct weft_chan *chan, u32 len, u64 now)
{
	u8 flow = weft_chan_flow(chan, chan->rail) % WEFT_FLOW_PORTS;
	const struct weft_route *route = &chan->rail->way[flow].route;
	u64 *checked = &chan->rail->way[flow].checked;

	if (likely(WEFT_HEADER + len + WEFT_OVERHEAD <= WEFT_MTU_MIN && !route->detour &&
		   now < *checked + ROUTE_AGE_MAX))
		return route->dst;
	*checked = now;
	return weft_rail_route(chan, chan->rail, flow);
}

/* Whether the channel is on the rail that it should be on */
static bool follow(struct weft_chan *chan, u64 now)
{
	return likely(chan->link->rail_count == 1) || weft_chan_follow(chan, now);
}

/* Returns false if there is nothing to send. A packet with no skb counts as lost on the way. */
static bool next_packet(struct weft_chan *chan, struct packet *out, u64 now)
{
	const struct weft_rail *before = chan->rail;
	u32 backlog = weft_chan_total_backlog(chan);
	bool staying = follow(chan, now), turn;
	struct weft_rail *rail = chan->rail;
	struct dst_entry *dst = recent_route(chan, backlog, now);
	struct weft_plan plan;
	enum weft_next next;

	turn = staying && ((chan->turn && rail == before) || list_empty(&rail->waiters));
	chan->turn = false;
	weft_chan_set_busy(chan, backlog);
	address(chan, out);

	next = weft_arq_plan(&chan->arq, &rail->cc, turn, &plan);
	if (unlikely(next == WEFT_NEXT_BLOCKED && staying && list_empty(&chan->waiting)))
		list_add_tail(&chan->waiting, &rail->waiters);
	if (likely(next == WEFT_NEXT_DATA))
		build_data(chan, &plan, out, now);
	else if (chan->arq.ack_now || chan->arq.ping)
		build_ack(chan, out, now);
	else
		return false;

	if (likely(out->skb && dst)) {
		dispatch(chan, out, dst);
	} else {
		weft_stat(chan->transport->stats,
			  dst ? WEFT_STAT_DROP_MEMORY : WEFT_STAT_DROP_ROUTE);
		kfree_skb(out->skb);
		out->skb = NULL;
	}
	return true;
}

/* This node's own queue is full, and the window need not wait a round trip to hear of it. */
static noinline void back_off(struct weft_link *link, struct weft_cc *cc)
{
	u64 now = weft_now();

	spin_lock(&link->lock);
	weft_cc_congested(cc, now - cc->srtt, now);
	spin_unlock(&link->lock);
}

/* Without a lock */
static void transmit(struct weft_chan *chan, const struct packet *out)
{
	struct sk_buff *skb = out->skb;

	if (unlikely(out->encrypt)) {
		skb = weft_envelope_wrap(&chan->link->cipher, skb, out->segment, chan->peer_token,
					 out->count);
		if (!skb)
			return;
	}
	if (unlikely(!weft_udp_send(&chan->transport->udp, &out->rail->ends, skb, out->ports,
				    out->segment, out->tos)) && out->windowed)
		back_off(chan->link, &out->rail->cc);
}

/*
 * Sends and consumes a packet that is no channel's, unless that is NULL. It takes the route of
 * @flow, and that flow's ports unless @ports are given.
 */
void weft_rail_send(struct weft_link *link, struct weft_rail *rail, u8 flow,
		    const struct weft_ports *ports, struct sk_buff *skb)
{
	struct weft_transport *t = link->chan.transport;
	struct weft_ports own;
	struct dst_entry *dst;

	if (!skb)
		return;
	spin_lock(&link->lock);
	own = weft_rail_flow(rail, flow);
	dst = dst_clone(weft_rail_route(&link->chan, rail, flow));
	spin_unlock(&link->lock);
	if (!dst) {
		kfree_skb(skb);
		return;
	}
	skb_dst_set(skb, dst);
	weft_udp_send(&t->udp, &rail->ends, skb, ports ? *ports : own, skb->len, weft_tos(t, 0));
}

static u64 deadline(const struct weft_chan *chan)
{
	return weft_sooner(weft_arq_deadline(&chan->arq),
			   weft_sooner(chan->expires, chan->resettle));
}

/* In a conversation the answer settles an ACK, long before any timer would. */
static u64 next_visit(const struct weft_chan *chan)
{
	u64 due = deadline(chan);

	if (due && due == chan->arq.ack_due && chan->timer.due &&
	    chan->timer.due <= due + WEFT_ACK_SLACK)
		return 0;
	return due;
}

static bool has_chunks(struct weft_chan *chan)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && chan->arq.lane[n]; n++)
		if (!list_empty(&weft_chan_pipe(chan, n)->out.chunks))
			return true;
	return false;
}

/*
 * Sets the timer early enough to acknowledge an answer too, and puts it off when it
 * is about to fire for nothing. So a conversation takes no interrupts.
 */
static noinline void await_answer(struct weft_chan *chan, u64 now)
{
	u64 due = deadline(chan);

	/* Even if the answer has come already, the timer has a send buffer to free. */
	if (!due && !has_chunks(chan))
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
			transmit(chan, &out);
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

/* Under both locks. Returns false if it has taken none of the bytes. */
static bool build_lone(struct weft_chan *chan, const void *bytes, u32 len, struct packet *out,
		       u64 now)
{
	struct dst_entry *dst = follow(chan, now) ? recent_route(chan, len, now) : NULL;
	struct weft_header *header;
	struct weft_plan plan;
	void *kept;

	if (unlikely(!dst || !list_empty(&chan->rail->waiters) ||
		     !weft_arq_plan_lone(&chan->arq, &chan->rail->cc, len, &plan)))
		return false;
	kept = weft_sendbuf_reserve(&chan->first.out, &chan->payer, plan.seq, len);
	out->skb = IS_ERR(kept) ? NULL : weft_skb_alloc(WEFT_HEADER + len, 0);
	if (unlikely(!out->skb))
		return false;

	header = (struct weft_header *)out->skb->data;
	memcpy(kept, bytes, len);
	memcpy(header + 1, kept, len);
	weft_chan_commit(chan, WEFT_LANE_MESSAGE, len);
	weft_chan_set_busy(chan, true);
	address(chan, out);
	count_data(chan, &plan, header, out, now);
	dispatch(chan, out, dst);
	trace_weft_transmit(chan, WEFT_LANE_MESSAGE, plan.seq, len);
	return true;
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
	bool built = false, timed;
	struct packet out;

	if (likely(!chan->pumping && len && len <= WEFT_LINEAR_MAX)) {
		spin_lock(&link->lock);
		built = build_lone(chan, bytes, len, &out, now);
		spin_unlock(&link->lock);
	}
	timed = timer_suits(chan, now);
	spin_unlock(&chan->lock);
	if (unlikely(!built))
		return false;

	transmit(chan, &out);
	if (unlikely(!timed)) {
		spin_lock(&chan->lock);
		if (chan->running)
			await_answer(chan, now);
		spin_unlock(&chan->lock);
	}
	return true;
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

/* Pumps the first channel in @queue. Called with link->lock, which it drops meanwhile. */
static void give_turn(struct weft_link *link, struct list_head *queue, u64 now)
{
	struct weft_chan *chan = list_first_entry(queue, struct weft_chan, waiting);

	list_del_init(&chan->waiting);
	chan->turn = true;
	weft_chan_get(chan);
	spin_unlock(&link->lock);

	spin_lock(&chan->lock);
	weft_chan_pump(chan, now);
	spin_unlock(&chan->lock);
	weft_chan_put(chan);
	spin_lock(&link->lock);
}

/* Gives the channels that wait for the window one aggregate each, in turn, while it lasts. */
noinline void weft_rail_serve(struct weft_link *link, struct weft_rail *rail, u64 now)
{
	spin_lock(&link->lock);
	while (!list_empty(&rail->waiters) && weft_cc_room(&rail->cc, U32_MAX))
		give_turn(link, &rail->waiters, now);
	spin_unlock(&link->lock);
}

/* From the link's timer. If grades have changed, every waiting channel gets to choose again. */
void weft_link_serve(struct weft_link *link, u64 now)
{
	struct weft_rail *rail;
	LIST_HEAD(choosers);
	unsigned int i;

	spin_lock(&link->lock);
	weft_for_each_rail(link, i, rail) {
		weft_cc_tick(&rail->cc, now);
		weft_timer_arm(&link->timer, rail->cc.resume);
		if (link->regraded)
			list_splice_tail_init(&rail->waiters, &choosers);
	}
	link->regraded = false;
	while (!list_empty(&choosers))
		give_turn(link, &choosers, now);

	weft_for_each_rail(link, i, rail) {
		spin_unlock(&link->lock);
		weft_rail_serve(link, rail, now);
		spin_lock(&link->lock);
	}
	spin_unlock(&link->lock);
}
