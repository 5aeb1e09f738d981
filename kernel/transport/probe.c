// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The packets that test a link: PINGs for its flows, and PROBEs for its path MTU. */
#include <net/dst.h>

#include "probe.h"

#define ASKED_MEMORY	(2 * USEC_PER_SEC)

/* Sends @len bytes, padded with zeros to @size. */
static void send(struct weft_link *link, struct weft_ports ports, const void *bytes, u32 len,
		 u32 size)
{
	struct sk_buff *skb = weft_skb_alloc(size, 0);
	struct dst_entry *dst;

	if (!skb)
		return;
	memcpy(skb->data, bytes, len);
	memset(skb->data + len, 0, size - len);

	spin_lock(&link->lock);
	dst = dst_clone(weft_link_route(link));
	spin_unlock(&link->lock);
	if (!dst) {
		kfree_skb(skb);
		return;
	}
	skb_dst_set(skb, dst);
	weft_udp_send(&link->chan.transport->udp, &link->ends, skb, ports, size);
}

static bool is_running(struct weft_link *link)
{
	bool running;

	spin_lock(&link->chan.lock);
	running = link->chan.running;
	spin_unlock(&link->chan.lock);
	return running;
}

/* Flows */

static void send_ping(struct weft_link *link, struct weft_ports ports, struct weft_ping *ping)
{
	ping->token = cpu_to_be64(link->chan.peer_token);
	ping->echo = cpu_to_be64(link->chan.token);
	weft_link_sign(link, ping, sizeof(*ping));
	send(link, ports, ping, sizeof(*ping), sizeof(*ping));
}

static struct weft_ports ports_of(struct weft_link *link, u8 flow)
{
	struct weft_ports ports;

	spin_lock(&link->lock);
	ports = weft_link_flow(link, flow);
	spin_unlock(&link->lock);
	return ports;
}

/* Sends a round of PINGs if one is due, and the link is @used here or seems to be by the peer. */
void weft_probe_flows(struct weft_link *link, bool used, u64 now)
{
	struct weft_ping ping = { .type = WEFT_PKT_PING };
	u32 set = 0;

	spin_lock(&link->lock);
	if (used || now < link->asked + ASKED_MEMORY) {
		set = weft_flows_tick(&link->flows, &link->rail, now);
		weft_timer_arm(&link->timer, link->flows.due);
	}
	ping.flags = link->flows.tell ? WEFT_PING_F_DOUBT : 0;
	ping.flags |= link->flows.tries > 1 ? WEFT_PING_F_AGAIN : 0;
	ping.round = cpu_to_be32(link->flows.round);
	spin_unlock(&link->lock);

	for (; set; set >>= 1, ping.flow++)
		if (set & 1)
			send_ping(link, ports_of(link, ping.flow), &ping);
}

/*
 * A firewall may let in only answers, or only what is for weft's port. So a PONG goes
 * back to where the PING came from and, if that was not enough, also by an own flow, which
 * differs from round to round.
 */
static void answer(struct weft_link *link, const struct weft_ping *ping, struct weft_ports ports)
{
	struct weft_ping pong = { .type = WEFT_PKT_PONG, .flow = ping->flow, .round = ping->round };
	u8 flow = (ping->flow + be32_to_cpu(ping->round)) % WEFT_FLOW_PORTS;

	send_ping(link, ports, &pong);
	if (ping->flags & WEFT_PING_F_AGAIN)
		send_ping(link, ports_of(link, flow), &pong);
}

/* A PING or a PONG has come in at @ports, from the link's remote address. */
void weft_ping_input(struct weft_link *link, const struct weft_ping *ping, struct weft_ports ports)
{
	struct weft_flows *flows = &link->flows;
	u32 round = be32_to_cpu(ping->round);
	u64 now = weft_now();

	if (!is_running(link))
		return;
	if (!weft_link_verify(link, ping, sizeof(*ping))) {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_KEY);
		return;
	}

	spin_lock(&link->lock);
	if (ping->type == WEFT_PKT_PONG)
		weft_flows_ponged(flows, ping->flow, round);
	else if (ping->flow < WEFT_FLOW_PORTS)
		weft_flows_pinged(flows, ping->flow, ports.remote, round, now);
	if (ping->flags & WEFT_PING_F_DOUBT) {
		link->asked = now;
		weft_flows_doubt(flows, false, now);
	}
	weft_timer_arm(&link->timer, flows->due);
	spin_unlock(&link->lock);

	if (ping->type == WEFT_PKT_PING)
		answer(link, ping, ports);
}

/* The path MTU */

static void send_probe(struct weft_link *link, u8 type, u32 size, u32 seq, u32 round)
{
	struct weft_header header = {
		.type = type,
		.delay = cpu_to_be16(WEFT_NO_ECHO),
		.seq = cpu_to_be32(seq),
		.token = cpu_to_be64(link->chan.peer_token),
		.stamp = cpu_to_be32(round),
	};
	struct weft_ports ports;

	spin_lock(&link->lock);
	ports = weft_chan_ports(&link->chan);
	spin_unlock(&link->lock);
	send(link, ports, &header, sizeof(header), size);
}

/* Takes the next step in the search, if one is due. */
void weft_probe_mtu(struct weft_link *link, u64 now)
{
	u32 size, round;

	spin_lock(&link->lock);
	weft_link_route(link);
	size = weft_mtu_tick(&link->rail, now);
	round = link->rail.search.round;
	weft_timer_arm(&link->timer, link->rail.search.due);
	spin_unlock(&link->lock);

	if (size) {
		send_probe(link, WEFT_PKT_PROBE, size, size, round);
		send_probe(link, WEFT_PKT_PROBE, WEFT_HEADER, WEFT_HEADER, round);
	}
}

void weft_probe_input(struct weft_link *link, const struct weft_header *header, u32 size)
{
	u32 seq = be32_to_cpu(header->seq), round = be32_to_cpu(header->stamp);

	if (!is_running(link))
		return;

	if (header->type == WEFT_PKT_PROBED) {
		spin_lock(&link->lock);
		weft_mtu_probed(&link->rail, seq, round, weft_now());
		weft_timer_arm(&link->timer, link->rail.search.due);
		spin_unlock(&link->lock);
	} else if (seq == size) {
		send_probe(link, WEFT_PKT_PROBED, sizeof(*header), seq, round);
	}
}
