// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * From packets to a channel's owner. An aggregate is taken in runs of segments
 * that continue each other, each with one look-up, one lock and one answer.
 */
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <net/inet_ecn.h>
#include <net/ipv6.h>

#include "../base/trace.h"
#include "control.h"
#include "greeting.h"
#include "input.h"
#include "probe.h"
#include "rekey.h"

#define OOO_MAX	4096	/* pieces in one lane */

static_assert(WEFT_UDP_SMALL <= WEFT_MTU_MIN);
static_assert(offsetof(struct weft_header, token) == offsetof(struct weft_envelope, token));
static_assert(offsetof(struct weft_rekey, echo) == offsetof(struct weft_ping, echo));

struct run {
	struct sk_buff *skb;
	u32 offset;		/* of its first header */
	u32 size;		/* headers included */
	u32 stride;
	u16 socket;
	bool marked;		/* by ECN */
	struct weft_header header;
	struct weft_span data;
};

/* Keeps bytes that must wait. They are copied, lest a few hold a whole aggregate's memory. */
static noinline void keep(struct weft_chan *chan, unsigned int lane, u32 seq,
			  struct weft_span *span)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	unsigned int reason = WEFT_STAT_DROP_GAPS;
	struct weft_ooo *piece, *before;
	u32 end = seq + span->len;

	/* A reader that has stopped gets only its share of memory. The rest is sent again. */
	if (pipe->lane.rnr &&
	    (end - pipe->lane.expect > weft_payer_room(&chan->payer) / WEFT_LANE_SHARE ||
	     weft_ranges_covered(&pipe->lane.ooo, seq, end) == span->len))
		return;

	while (span->len && pipe->ooo_count < OOO_MAX) {
		u32 len = min(span->len, WEFT_FLAT_MAX);

		piece = weft_payer_alloc(&chan->payer, struct_size(piece, data, len),
					 WEFT_GFP_ATOMIC);
		if (IS_ERR(piece)) {
			reason = WEFT_STAT_DROP_MEMORY;
			break;
		}
		if (!weft_arq_keep(&chan->arq, lane, seq, len)) {
			weft_payer_free(&chan->payer, piece, struct_size(piece, data, len));
			break;
		}
		piece->seq = seq;
		piece->len = len;
		weft_span_read(span, piece->data, len);

		list_for_each_entry_reverse(before, &pipe->ooo, list)
			if (!weft_before(seq, before->seq))
				break;
		list_add(&piece->list, &before->list);
		pipe->ooo_count++;
		weft_payer_count_queued(&chan->payer, len);
		seq += len;
	}
	if (span->len)
		weft_stat(chan->transport->stats, reason);
}

/* Offers the next bytes of a lane to the channel's owner. Returns whether it took them all. */
static bool deliver(struct weft_chan *chan, unsigned int lane, struct weft_span *span, u64 now)
{
	u32 len = span->len;

	if (likely(!chan->error))
		chan->ops->deliver(chan, lane, span);
	trace_weft_deliver(chan, lane, chan->arq.lane[lane]->expect, len - span->len);
	if (unlikely(span->len))
		weft_stat(chan->transport->stats, WEFT_STAT_NOT_READY);
	weft_arq_consumed(&chan->arq, lane, len - span->len, !span->len, now);
	return !span->len;
}

static noinline void deliver_ooo(struct weft_chan *chan, unsigned int lane, u64 now)
{
	struct weft_pipe *pipe = weft_chan_pipe(chan, lane);
	struct weft_ooo *piece, *next;

	list_for_each_entry_safe(piece, next, &pipe->ooo, list) {
		u32 skip = pipe->lane.expect - piece->seq;
		struct weft_span span = {
			.view = { .bytes = piece->data, .end = piece->len },
			.offset = skip,
			.len = piece->len - skip,
			.segment = U32_MAX,
		};

		if ((s32)skip < 0 || (skip < piece->len && !deliver(chan, lane, &span, now)))
			break;
		weft_chan_free_ooo(chan, pipe, piece);
	}
}

/* The owner can take bytes again. Called with the lock; the peer hears at the next pump. */
void weft_chan_resume(struct weft_chan *chan, unsigned int lane)
{
	u64 now;

	if (!chan->running || !chan->arq.lane[lane] || !chan->arq.lane[lane]->rnr)
		return;

	now = weft_now();
	weft_arq_consumed(&chan->arq, lane, 0, true, now);
	deliver_ooo(chan, lane, now);
}

/* The peer has asked how things stand, which is the time to offer the owner what it refused. */
static noinline void retry(struct weft_chan *chan, u64 now)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && chan->arq.lane[n]; n++)
		deliver_ooo(chan, n, now);
}

static void take_data(struct weft_chan *chan, struct run *run, u64 now)
{
	unsigned int lane = run->header.type - WEFT_PKT_DATA;
	u32 seq = be32_to_cpu(run->header.seq), skip;

	trace_weft_receive(chan, lane, seq, run->data.len);
	if (unlikely(!chan->arq.lane[lane]) && (!chan->ops->widen || chan->ops->widen(chan))) {
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_MEMORY);
		return;
	}

	switch (weft_arq_place(&chan->arq, lane, seq, run->data.len, &skip)) {
	case WEFT_PLACE_NEXT:
		weft_span_read(&run->data, NULL, skip);
		if (unlikely(!deliver(chan, lane, &run->data, now)))
			keep(chan, lane, chan->arq.lane[lane]->expect, &run->data);
		else if (weft_chan_pipe(chan, lane)->ooo_count)
			deliver_ooo(chan, lane, now);
		break;
	case WEFT_PLACE_AHEAD:
		keep(chan, lane, seq, &run->data);
		break;
	case WEFT_PLACE_DROP:
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_STALE);
	}
}

static void take_acks(struct weft_chan *chan, struct run *run, bool newest, u64 now)
{
	struct weft_sack sack[WEFT_LANES * WEFT_SACKS] __uninitialized;
	struct weft_link *link = chan->link;
	struct weft_cc *cc = &chan->rail->cc;
	unsigned int sacks = 0;

	if (run->header.type == WEFT_PKT_ACK) {
		sacks = min_t(u32, run->data.len / sizeof(sack[0]), ARRAY_SIZE(sack));
		weft_span_read(&run->data, sack, sacks * sizeof(sack[0]));
	}

	spin_lock(&link->lock);
	weft_arq_acked(&chan->arq, cc, &run->header, sack, sacks, newest, now);
	weft_chan_set_busy(chan, weft_chan_total_backlog(chan));
	if (likely(chan->rail == &link->first) || !link->first.grade)
		link->heard = max(link->heard, cc->heard);
	weft_timer_arm(&link->timer, cc->resume);
	spin_unlock(&link->lock);
}

/* Each lane keeps its last chunk until the timer. Without that a 64 B get takes 15% longer. */
static void release_acked(struct weft_chan *chan)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && chan->arq.lane[n]; n++) {
		struct weft_pipe *pipe = weft_chan_pipe(chan, n);

		weft_sendbuf_release(&pipe->out, &chan->payer, pipe->lane.una);
	}
	chan->ops->acked(chan);
}

static void origin_of(struct weft_transport *t, const struct run *run, struct weft_origin *from)
{
	const struct sk_buff *skb = run->skb;

	from->ends.vrf = weft_udp_vrf(&t->udp, run->socket);
	if (ip_hdr(skb)->version == 4) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &from->ends.local);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, &from->ends.remote);
	} else {
		from->ends.local = ipv6_hdr(skb)->daddr;
		from->ends.remote = ipv6_hdr(skb)->saddr;
	}
	from->ports.local = ntohs(udp_hdr(skb)->dest);
	from->ports.remote = ntohs(udp_hdr(skb)->source);
}

/*
 * Adds the segments that continue the run's first. GRO may have merged any two of one
 * flow, but only those that were sent together have the same number.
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
		if (next->token != first->token || next->number != first->number ||
		    next->type != first->type ||
		    be32_to_cpu(next->seq) != be32_to_cpu(first->seq) + run->data.len)
			break;
		run->header.flags |= next->flags & WEFT_F_ACK_NOW;
		run->size += size;
		run->data.len += size - WEFT_HEADER;
	}
}

/* With @verified, the packet came in an envelope. */
static void take_run(struct weft_chan *chan, struct run *run, bool verified)
{
	bool data = run->header.type < WEFT_PKT_DATA + WEFT_LANES, newest;
	bool message = run->header.type == WEFT_PKT_DATA + WEFT_LANE_MESSAGE;
	u64 now;

	if (data && !verified && run->size < run->skb->len)
		extend(run);

	spin_lock(&chan->lock);
	now = weft_now();
	if (unlikely(!chan->running)) {
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_TOKEN);
	} else if (unlikely(chan->arq.encrypted) && !verified) {
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_KEY);
	} else if (unlikely(!weft_arq_input(&chan->arq, &run->header, &newest, now))) {
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_STALE);
	} else {
		chan->socket = run->socket;
		if (verified)
			weft_chan_match_peer(chan);
		if (unlikely(run->marked))
			weft_arq_marked(&chan->arq);
		/* A message has a reader waiting. A request may need the room that ACKs make. */
		if (likely(message))
			take_data(chan, run, now);
		take_acks(chan, run, newest, now);
		if (unlikely(data && !message))
			take_data(chan, run, now);
		if (unlikely(!data) && run->header.flags & WEFT_F_ACK_NOW)
			retry(chan, now);
		release_acked(chan);
	}
	weft_chan_finish(chan, now);
}

/* The bytes that a packet of this type has at least, or U32_MAX */
static u32 least_size(u8 type)
{
	switch (type) {
	case WEFT_PKT_DATA ... WEFT_PKT_DATA + WEFT_LANES - 1:
		return WEFT_HEADER + 1;
	case WEFT_PKT_ACK:
		return WEFT_HEADER;
	case WEFT_PKT_ENCRYPTED:
		return WEFT_HEADER + WEFT_OVERHEAD;
	case WEFT_PKT_PROBE ... WEFT_PKT_PROBED:
		return WEFT_PROBE_MIN;
	case WEFT_PKT_PING ... WEFT_PKT_PONG:
		return sizeof(struct weft_ping);
	case WEFT_PKT_REKEY ... WEFT_PKT_REKEYED:
		return sizeof(struct weft_rekey);
	}
	return U32_MAX;
}

static noinline void take_greeting(struct weft_transport *t, struct run *run)
{
	struct weft_handshake packet = {};
	struct weft_origin from;

	if (run->size < sizeof(packet.g)) {
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	skb_copy_bits(run->skb, run->offset, &packet, min_t(u32, run->size, sizeof(packet)));
	origin_of(t, run, &from);
	from.whole = run->size >= sizeof(packet);
	weft_greeting_input(t, &from, &packet);
}

static void take_tokenless_ping(struct weft_transport *t, struct weft_ping *ping,
				const struct weft_origin *from)
{
	struct weft_ends ends = { .vrf = from->ends.vrf };
	struct weft_link *link;

	memcpy(&ends.local, ping->first_target, sizeof(ends.local));
	memcpy(&ends.remote, ping->first_source, sizeof(ends.remote));
	spin_lock(&t->lock);
	link = weft_link_find(t, &ends, 0);
	if (link)
		weft_chan_get(&link->chan);
	spin_unlock(&t->lock);
	if (!link) {
		weft_stat(t->stats, WEFT_STAT_DROP_TOKEN);
		return;
	}
	weft_ping_input(link, ping, from);
	weft_chan_put(&link->chan);
}

static void take_encrypted(struct weft_chan *chan, const struct run *outer, void *packet)
{
	const struct weft_header *header = packet + sizeof(struct weft_envelope);
	u32 size = outer->size - WEFT_OVERHEAD;
	struct run run = {
		.socket = outer->socket,
		.marked = outer->marked,
		.data.view = { .bytes = (const u8 *)header, .end = size },
		.data.offset = WEFT_HEADER,
		.data.len = size - WEFT_HEADER,
		.data.segment = U32_MAX,
	};

	if (!weft_chan_decrypt(chan, packet, sizeof(struct weft_envelope), outer->size))
		return;
	run.header = *header;
	if (header->type > WEFT_PKT_ACK || size < least_size(header->type))
		weft_stat(chan->transport->stats, WEFT_STAT_DROP_MALFORMED);
	else
		take_run(chan, &run, true);
}

/* A packet that is no channel's, and whose token names no link */
static void take_stray(struct weft_transport *t, struct weft_ping *ping,
		       const struct weft_origin *from)
{
	u8 type = ping->envelope.type;

	if ((type == WEFT_PKT_PING || type == WEFT_PKT_PONG) && !ping->envelope.token) {
		take_tokenless_ping(t, ping, from);
		return;
	}
	weft_stat(t->stats, WEFT_STAT_DROP_TOKEN);
	if (type == WEFT_PKT_PING || type == WEFT_PKT_REKEY)
		weft_greeting_reset(t, from, ping->envelope.token, ping->echo);
}

/* The cipher works on a copy, since a sender on this machine may still be able to write the skb. */
static noinline void take_envelope(struct weft_transport *t, struct weft_chan *chan,
				   struct run *run)
{
	void *packet = kmalloc(run->size, GFP_ATOMIC | __GFP_NOWARN);
	struct weft_link *link = weft_link_of(chan);
	struct weft_origin from = { .whole = true };
	u8 type = run->header.type;

	if (!packet) {
		weft_stat(t->stats, WEFT_STAT_DROP_MEMORY);
		return;
	}
	memcpy(packet, &run->header, WEFT_HEADER);
	weft_view_read(&run->data.view, run->data.offset, packet + WEFT_HEADER, run->data.len);
	origin_of(t, run, &from);

	if (chan && type == WEFT_PKT_ENCRYPTED)
		take_encrypted(chan, run, packet);
	else if (!link)
		take_stray(t, packet, &from);
	else if (type <= WEFT_PKT_PROBED)
		weft_probe_input(link, packet, run->size, &from);
	else if (type <= WEFT_PKT_PONG)
		weft_ping_input(link, packet, &from);
	else
		weft_rekey_input(link, packet, &from);
	kfree(packet);
}

static void take_packet(struct weft_transport *t, struct run *run)
{
	struct weft_view view = weft_view_of(run->skb);
	struct weft_chan *chan;

	if (unlikely(run->size < WEFT_HEADER)) {
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	weft_view_read(&view, run->offset, &run->header, WEFT_HEADER);
	if (unlikely(WEFT_PKT_IS_GREETING(run->header.type))) {
		take_greeting(t, run);
		return;
	}

	run->data = (struct weft_span){
		.view = view,
		.offset = run->offset + WEFT_HEADER,
		.len = run->size - WEFT_HEADER,
		.segment = run->stride - WEFT_HEADER,
		.mss = run->stride - WEFT_HEADER,
	};
	if (unlikely(run->size < least_size(run->header.type) ||
		     (run->header.type > WEFT_PKT_ACK && run->size > WEFT_MTU_MAX))) {
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}

	chan = weft_chan_find(t, be64_to_cpu(run->header.token));
	if (unlikely(run->header.type > WEFT_PKT_ACK))
		take_envelope(t, chan, run);
	else if (likely(chan))
		take_run(chan, run, false);
	else
		weft_stat(t->stats, WEFT_STAT_DROP_TOKEN);
	weft_chan_put(chan);
}

/* GRO merges only packets that agree in this. */
static bool is_marked(const struct sk_buff *skb)
{
	return INET_ECN_is_ce(likely(ip_hdr(skb)->version == 4) ? ip_hdr(skb)->tos :
			      ipv6_get_dsfield(ipv6_hdr(skb)));
}

static __flatten void take_aggregate(struct weft_udp *udp, struct sk_buff *skb, u16 socket)
{
	struct weft_transport *t = container_of(udp, struct weft_transport, udp);
	struct run run __uninitialized;

	run.skb = skb;
	run.stride = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len;
	run.socket = socket;
	run.marked = is_marked(skb);
	if (unlikely(run.marked))
		weft_stat(t->stats, WEFT_STAT_CONGESTED);
	weft_stat_add(t->stats, WEFT_STAT_RX_BYTES, skb->len);
	if (unlikely(run.stride < WEFT_HEADER)) {
		weft_stat(t->stats, WEFT_STAT_RX_PACKETS);
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}

	for (run.offset = 0; run.offset < skb->len; run.offset += run.size) {
		run.size = min(run.stride, skb->len - run.offset);
		take_packet(t, &run);
	}
	weft_stat_add(t->stats, WEFT_STAT_RX_PACKETS, DIV_ROUND_UP(skb->len, run.stride));
}

static void take_refusal(struct weft_udp *udp, const struct weft_ends *ends,
			 const struct sk_buff *quoted)
{
	struct weft_greeting start = {};

	if (!skb_copy_bits(quoted, 0, &start, offsetofend(struct weft_greeting, token)))
		weft_greeting_bounced(container_of(udp, struct weft_transport, udp), ends, &start);
}

const struct weft_udp_ops weft_input_ops = {
	.input = take_aggregate,
	.refused = take_refusal,
};
