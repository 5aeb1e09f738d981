// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * From packets to a channel's owner. An aggregate is taken in runs of segments
 * that continue each other, each with one look-up, one lock and one answer.
 */
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <net/ipv6.h>

#include "auth.h"
#include "chan.h"
#include "greeting.h"
#include "input.h"
#include "link.h"
#include "trace.h"

#define HELD_MAX	4096	/* pieces in one lane */

struct held {
	struct list_head list;
	u32 seq;
	u32 len;
	u8 data[];
};

struct run {
	struct sk_buff *skb;
	u32 offset;		/* of its first header */
	u32 size;		/* headers included */
	u32 stride;
	u8 socket;
	struct weft_header header;
	struct weft_span data;
};

static void held_free(struct weft_chan *chan, struct weft_pipe *pipe, struct held *held)
{
	list_del(&held->list);
	pipe->held_count--;
	weft_payer_free(&chan->payer, held, struct_size(held, data, held->len));
}

void weft_chan_drop_held(struct weft_chan *chan, struct weft_pipe *pipe)
{
	struct held *held, *next;

	list_for_each_entry_safe(held, next, &pipe->held, list)
		held_free(chan, pipe, held);
}

/* Copied, so that a few bytes cannot keep a whole aggregate's memory. */
static noinline void hold(struct weft_chan *chan, unsigned int lane, u32 seq,
			  struct weft_span *span)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	struct held *held, *before;

	while (span->len && pipe->held_count < HELD_MAX) {
		u32 len = min(span->len, WEFT_FLAT_MAX);

		held = weft_payer_alloc(&chan->payer, struct_size(held, data, len),
					WEFT_GFP_ATOMIC);
		if (IS_ERR(held))
			break;
		if (!weft_conn_hold(&chan->conn, lane, seq, len)) {
			weft_payer_free(&chan->payer, held, struct_size(held, data, len));
			break;
		}
		held->seq = seq;
		held->len = len;
		weft_span_read(span, held->data, len);

		list_for_each_entry_reverse(before, &pipe->held, list)
			if (!weft_before(seq, before->seq))
				break;
		list_add(&held->list, &before->list);
		pipe->held_count++;
		seq += len;
	}
	if (span->len)
		weft_stat(chan->node, WEFT_STAT_DROP_MEMORY);
}

/* Returns how many bytes the owner took. */
static u32 hand_over(struct weft_chan *chan, unsigned int lane, struct weft_span *span)
{
	u32 len = span->len;

	if (likely(!chan->error))
		chan->ops->deliver(chan, lane, span);
	trace_weft_deliver(chan, lane, chan->conn.lane[lane]->expect, len - span->len);
	if (unlikely(span->len))
		weft_stat(chan->node, WEFT_STAT_NOT_READY);
	return len - span->len;
}

static bool deliver(struct weft_chan *chan, unsigned int lane, struct weft_span *span, u64 now)
{
	u32 taken = hand_over(chan, lane, span);

	weft_conn_consumed(&chan->conn, lane, taken, !span->len, now);
	return !span->len;
}

static noinline void deliver_held(struct weft_chan *chan, unsigned int lane, u64 now)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	struct held *held, *next;

	list_for_each_entry_safe(held, next, &pipe->held, list) {
		u32 skip = pipe->lane.expect - held->seq;
		struct weft_span span = {
			.view = { .bytes = held->data, .end = held->len },
			.offset = skip,
			.len = held->len - skip,
			.segment = U32_MAX,
		};

		if ((s32)skip < 0 || (skip < held->len && !deliver(chan, lane, &span, now)))
			break;
		held_free(chan, pipe, held);
	}
}

/* The owner can take bytes again. Called with the lock; the peer hears at the next pump. */
void weft_chan_resume(struct weft_chan *chan, unsigned int lane)
{
	u64 now;

	if (!chan->running || !chan->conn.lane[lane] || !chan->conn.lane[lane]->not_ready)
		return;

	now = weft_now();
	weft_conn_consumed(&chan->conn, lane, 0, true, now);
	deliver_held(chan, lane, now);
}

static noinline __flatten void take_data(struct weft_chan *chan, struct run *run, u64 now)
{
	unsigned int lane = run->header.type - WEFT_PKT_DATA;
	u32 seq = be32_to_cpu(run->header.seq), skip;

	trace_weft_receive(chan, lane, seq, run->data.len);
	if (unlikely(!chan->conn.lane[lane]) && (!chan->ops->widen || chan->ops->widen(chan))) {
		weft_stat(chan->node, WEFT_STAT_DROP_MEMORY);
		return;
	}

	switch (weft_conn_place(&chan->conn, lane, seq, run->data.len, &skip)) {
	case WEFT_PLACE_NEXT:
		weft_span_read(&run->data, NULL, skip);
		if (deliver(chan, lane, &run->data, now) && weft_chan_pipe(chan, lane)->held_count)
			deliver_held(chan, lane, now);
		break;
	case WEFT_PLACE_AHEAD:
		hold(chan, lane, seq, &run->data);
		break;
	case WEFT_PLACE_DROP:
		weft_stat(chan->node, WEFT_STAT_DROP_STALE);
	}
}

static void take_acks(struct weft_chan *chan, struct run *run, bool newest, u64 now)
{
	struct weft_sack sack[WEFT_LANES * WEFT_SACKS];
	struct weft_link *link = chan->link;
	unsigned int sacks = 0;

	if (run->header.type == WEFT_PKT_ACK) {
		sacks = min_t(u32, run->data.len / sizeof(sack[0]), ARRAY_SIZE(sack));
		weft_span_read(&run->data, sack, sacks * sizeof(sack[0]));
	}

	spin_lock(&link->lock);
	weft_conn_acked(&chan->conn, &link->path, &run->header, sack, sacks, newest, now);
	spin_unlock(&link->lock);
}

static void release_acked(struct weft_chan *chan)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && chan->conn.lane[n]; n++) {
		struct weft_pipe *pipe = weft_chan_pipe(chan, n);

		if (n == WEFT_LANE_MESSAGE || weft_chan_backlog(chan, n))
			weft_sendbuf_release(&pipe->out, &chan->payer, pipe->lane.una);
		else
			weft_sendbuf_purge(&pipe->out, &chan->payer);
	}
	chan->ops->acked(chan);
}

static void ends_of(const struct sk_buff *skb, struct weft_ends *ends)
{
	if (ip_hdr(skb)->version == 4) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &ends->local);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, &ends->remote);
	} else {
		ends->local = ipv6_hdr(skb)->daddr;
		ends->remote = ipv6_hdr(skb)->saddr;
	}
}

static bool privileged(struct weft_node *node, const struct sk_buff *skb)
{
	if (ntohs(udp_hdr(skb)->source) < PROT_SOCK)
		return true;
	weft_stat(node, WEFT_STAT_DROP_PORT);
	return false;
}

/* Data on a link's own channel creates state, so its token is not enough. */
static noinline bool authentic(struct weft_node *node, struct run *run)
{
	if (!privileged(node, run->skb))
		return false;
	if (run->data.len <= WEFT_MAC_SIZE || !pskb_may_pull(run->skb, run->offset + run->size) ||
	    !weft_auth_check(node, run->skb->data + run->offset, run->size)) {
		weft_stat(node, WEFT_STAT_DROP_KEY);
		return false;
	}
	run->data.view = weft_view_of(run->skb);
	run->data.len -= WEFT_MAC_SIZE;
	return true;
}

/*
 * Adds the segments that continue the run's first. GRO may have merged any two of one
 * flow, but only those that were sent together have the same stamp.
 */
static noinline void extend(struct run *run)
{
	const struct weft_header *first = &run->header, *next;
	struct weft_view view = run->data.view;
	u32 left = run->skb->len - run->offset;
	struct weft_header copy;

	while (run->size + WEFT_HEADER < left) {
		u32 size = min(run->stride, left - run->size);

		next = weft_view_peek(&view, run->offset + run->size, &copy, WEFT_HEADER);
		if (next->token != first->token || next->stamp != first->stamp ||
		    next->type != first->type ||
		    be32_to_cpu(next->seq) != be32_to_cpu(first->seq) + run->data.len)
			break;
		run->header.flags |= next->flags & WEFT_F_ACK_NOW;
		run->size += size;
		run->data.len += size - WEFT_HEADER;
	}
}

static void take_run(struct weft_chan *chan, struct run *run)
{
	bool data = run->header.type < WEFT_PKT_DATA + WEFT_LANES, expected, newest;
	u32 taken = 0;
	u64 now;

	if (unlikely(data && weft_chan_is_control(chan))) {
		if (!authentic(chan->node, run))
			return;
	} else if (data && run->size < run->skb->len) {
		extend(run);
	}

	spin_lock(&chan->lock);
	/* A message's reader can be at work meanwhile, so it waits for nothing else. */
	expected = likely(chan->running && weft_conn_expects(&chan->conn, &run->header) &&
			  !chan->first.held_count);
	if (expected) {
		trace_weft_receive(chan, WEFT_LANE_MESSAGE, chan->first.lane.expect, run->data.len);
		taken = hand_over(chan, WEFT_LANE_MESSAGE, &run->data);
	}

	now = weft_now();
	if (unlikely(!chan->running)) {
		weft_stat(chan->node, WEFT_STAT_DROP_TOKEN);
	} else if (unlikely(!weft_conn_input(&chan->conn, &run->header, &newest, now))) {
		weft_stat(chan->node, WEFT_STAT_DROP_STALE);
	} else {
		chan->socket = run->socket;
		if (expected)
			weft_conn_consumed(&chan->conn, WEFT_LANE_MESSAGE, taken, !run->data.len,
					   now);
		/* These first, since a request may need the room. */
		take_acks(chan, run, newest, now);
		if (data && !expected)
			take_data(chan, run, now);
		release_acked(chan);
	}
	weft_chan_finish(chan, now);
}

static bool well_formed(const struct run *run)
{
	if (likely(run->header.type < WEFT_PKT_DATA + WEFT_LANES))
		return run->data.len;
	return run->header.type >= WEFT_PKT_ACK && run->header.type <= WEFT_PKT_PROBED;
}

static noinline void take_greeting(struct weft_node *node, struct run *run)
{
	struct weft_greeting greeting;
	struct weft_ends ends;

	if (run->size < sizeof(greeting)) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
	} else if (privileged(node, run->skb)) {
		skb_copy_bits(run->skb, run->offset, &greeting, sizeof(greeting));
		ends_of(run->skb, &ends);
		weft_greeting_input(node, &ends, &greeting);
	}
}

/* Only a link's packets are answered, and they come from a privileged port. */
static noinline void take_stranger(struct weft_node *node, struct run *run)
{
	struct weft_ends ends;

	weft_stat(node, WEFT_STAT_DROP_TOKEN);
	if (ntohs(udp_hdr(run->skb)->source) < PROT_SOCK) {
		ends_of(run->skb, &ends);
		weft_greeting_reset(node, &ends, be64_to_cpu(run->header.token));
	}
}

static void take_packet(struct weft_node *node, struct run *run)
{
	struct weft_view view = weft_view_of(run->skb);
	struct weft_chan *chan;

	if (unlikely(run->size < WEFT_HEADER)) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	weft_view_read(&view, run->offset, &run->header, WEFT_HEADER);
	if (unlikely(WEFT_PKT_IS_GREETING(run->header.type))) {
		take_greeting(node, run);
		return;
	}

	run->data = (struct weft_span){
		.view = view,
		.offset = run->offset + WEFT_HEADER,
		.len = run->size - WEFT_HEADER,
		.segment = run->stride - WEFT_HEADER,
		.mss = run->stride - WEFT_HEADER,
	};
	if (unlikely(!well_formed(run))) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
		return;
	}

	chan = weft_chan_find(node, be64_to_cpu(run->header.token));
	if (unlikely(!chan))
		take_stranger(node, run);
	else if (likely(run->header.type <= WEFT_PKT_ACK))
		take_run(chan, run);
	else if (weft_chan_is_control(chan))
		weft_link_probe_input(container_of(chan, struct weft_link, chan), &run->header,
				      run->size);
	weft_chan_put(chan);
}

static void take_aggregate(struct weft_node *node, struct run *run)
{
	for (; run->offset < run->skb->len; run->offset += run->size) {
		run->size = min(run->stride, run->skb->len - run->offset);
		take_packet(node, run);
	}
}

/* @skb starts at the UDP payload, and came in at the node's @socket. Softirqs are off. */
noinline __flatten void weft_input(struct weft_node *node, struct sk_buff *skb, u8 socket)
{
	struct run run __uninitialized;
	u32 packets = 1;

	run.skb = skb;
	run.offset = 0;
	run.stride = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len;
	run.socket = socket;
	if (unlikely(run.stride < WEFT_HEADER)) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
	} else if (likely(run.stride == skb->len)) {
		run.size = run.stride;
		take_packet(node, &run);
	} else {
		take_aggregate(node, &run);
		packets = DIV_ROUND_UP(skb->len, run.stride);
	}
	weft_stat_add(node, WEFT_STAT_RX_PACKETS, packets);
	weft_stat_add(node, WEFT_STAT_RX_BYTES, skb->len);
}
