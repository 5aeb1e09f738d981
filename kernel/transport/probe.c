// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The packets that test a rail: PINGs for its flows, and PROBEs for its path MTU. */
#include "output.h"
#include "probe.h"

#define ASKED_MEMORY	(2 * USEC_PER_SEC)

/* Sends @skb as weft_rail_send() does. It has its envelope, and room for the tag. */
static void send(struct weft_link *link, struct weft_rail *rail, u8 flow,
		 const struct weft_ports *ports, struct sk_buff *skb, u32 clear)
{
	if (!skb)
		return;
	spin_lock(&link->lock);
	((struct weft_envelope *)skb->data)->count = cpu_to_be32(link->chan.arq.count++);
	spin_unlock(&link->lock);
	if (weft_encrypt(&link->cipher, skb->data, clear, skb->len))
		weft_rail_send(link, rail, flow, ports, skb);
	else
		kfree_skb(skb);
}

/* Flows */

/* It goes by @flow, unless @ports are given. */
static void send_ping(struct weft_link *link, struct weft_rail *rail, struct weft_ping *ping,
		      u8 flow, const struct weft_ports *ports)
{
	bool vouches;

	spin_lock(&link->lock);
	ping->mtu = cpu_to_be16(weft_rail_own_mtu(link, rail, flow));
	vouches = rail->vouches;
	spin_unlock(&link->lock);

	ping->envelope.token = vouches ? cpu_to_be64(link->chan.peer_token) : 0;
	ping->echo = vouches ? cpu_to_be64(link->chan.token) : 0;
	if (!vouches) {
		memcpy(ping->first_source, &link->first.ends.local, sizeof(ping->first_source));
		memcpy(ping->first_target, &link->first.ends.remote, sizeof(ping->first_target));
	}
	memcpy(ping->source, &rail->ends.local, sizeof(ping->source));
	memcpy(ping->target, &rail->ends.remote, sizeof(ping->target));
	send(link, rail, flow, ports, weft_skb_of(ping, sizeof(*ping)), WEFT_PING_CLEAR);
}

/* Sends a round of PINGs if one is due. */
static void probe_flows(struct weft_link *link, struct weft_rail *rail, u64 now)
{
	struct weft_ping ping = { .envelope.type = WEFT_PKT_PING, .stamp = cpu_to_be32(now) };
	u32 set;

	spin_lock(&link->lock);
	set = weft_flows_tick(&rail->flows, &rail->cc, now);
	weft_timer_arm(&link->timer, rail->flows.due);
	ping.flags = rail->flows.tell ? WEFT_PING_F_DOUBT : 0;
	ping.flags |= rail->flows.tries > 1 ? WEFT_PING_F_AGAIN : 0;
	ping.round = cpu_to_be32(rail->flows.round);
	spin_unlock(&link->lock);

	for (; set; set >>= 1, ping.flow++)
		if (set & 1)
			send_ping(link, rail, &ping, ping.flow, NULL);
}

/*
 * A firewall may let in only answers, or only what is for weft's port. So a PONG goes
 * back to where the PING came from and, if that was not enough, also by an own flow, which
 * differs from round to round.
 */
static void answer(struct weft_link *link, struct weft_rail *rail, const struct weft_ping *ping,
		   const struct weft_ports *ports)
{
	u8 flow = (ping->flow + be32_to_cpu(ping->round)) % WEFT_FLOW_PORTS;
	struct weft_ping pong = {
		.envelope.type = WEFT_PKT_PONG,
		.flow = ping->flow,
		.round = ping->round,
		.stamp = ping->stamp,
	};

	send_ping(link, rail, &pong, flow, ports);
	if (ping->flags & WEFT_PING_F_AGAIN)
		send_ping(link, rail, &pong, flow, NULL);
}

/* A rail that carries data has better samples of its round trip than a PONG's. */
static void take_pong(struct weft_link *link, struct weft_rail *rail, const struct weft_ping *pong,
		      u64 now)
{
	u32 elapsed = (u32)now - be32_to_cpu(pong->stamp);

	if (!weft_flows_ponged(&rail->flows, pong->flow, be32_to_cpu(pong->round)))
		return;
	if (!rail->senders || !rail->cc.srtt)
		weft_cc_sample(&rail->cc, elapsed, now);
	rail->cc.ponged = now - min_t(u64, elapsed, now);
	rail->peer_mtu = be16_to_cpu(pong->mtu);
	weft_rail_route(&link->chan, rail, pong->flow);
	weft_rail_answered(link, rail);
}

/* Only the addresses that were called may be translated. */
static bool was_sent_on(const struct weft_link *link, const struct weft_rail *rail,
			const struct weft_ping *ping)
{
	return rail == &link->first ||
	       (!memcmp(ping->source, &rail->ends.remote, sizeof(ping->source)) &&
		!memcmp(ping->target, &rail->ends.local, sizeof(ping->target)));
}

/* A PING or a PONG, which this decrypts */
void weft_ping_input(struct weft_link *link, struct weft_ping *ping, const struct weft_origin *from)
{
	struct weft_rail *rail = weft_link_rail(link, from);
	u64 now = weft_now();

	if (!rail || !weft_chan_decrypt(&link->chan, ping, WEFT_PING_CLEAR, sizeof(*ping)))
		return;
	if (ping->flow >= WEFT_FLOWS) {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	if (!was_sent_on(link, rail, ping)) {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_KEY);
		return;
	}

	spin_lock(&link->lock);
	if (ping->envelope.type == WEFT_PKT_PONG)
		take_pong(link, rail, ping, now);
	else
		weft_flows_pinged(&rail->flows, ping->flow, from->ports.remote,
				  be32_to_cpu(ping->round), now);
	if (ping->flags & WEFT_PING_F_DOUBT) {
		link->asked = now;
		weft_rails_doubt(link, false, now);
	}
	weft_rails_grade(link, now);
	weft_timer_arm(&link->timer, rail->flows.due);
	spin_unlock(&link->lock);

	if (ping->envelope.type == WEFT_PKT_PING)
		answer(link, rail, ping, &from->ports);
}

/* The path MTU */

/* The packet has @len bytes, and speaks of one that has @size. */
static void send_probe(struct weft_link *link, struct weft_rail *rail, u8 type, u32 len, u32 size,
		       u32 round)
{
	struct weft_probe probe = {
		.envelope.type = type,
		.envelope.token = cpu_to_be64(link->chan.peer_token),
		.size = cpu_to_be32(size),
		.round = cpu_to_be32(round),
	};
	struct sk_buff *skb = weft_skb_alloc(len, 0);
	u8 flow;

	if (!skb)
		return;
	memcpy(skb->data, &probe, sizeof(probe));
	memset(skb->data + sizeof(probe), 0, len - sizeof(probe));

	spin_lock(&link->lock);
	flow = weft_chan_flow(&link->chan, rail);
	spin_unlock(&link->lock);
	send(link, rail, flow, NULL, skb, sizeof(probe.envelope));
}

/* Takes the next step in the search, if one is due. */
static void probe_mtu(struct weft_link *link, struct weft_rail *rail, u64 now)
{
	u32 size, round;

	spin_lock(&link->lock);
	weft_rail_route(&link->chan, rail, weft_chan_flow(&link->chan, rail));
	size = weft_mtu_tick(&rail->cc, now);
	round = rail->cc.search.round;
	weft_timer_arm(&link->timer, rail->cc.search.due);
	spin_unlock(&link->lock);

	if (size) {
		send_probe(link, rail, WEFT_PKT_PROBE, size, size, round);
		send_probe(link, rail, WEFT_PKT_PROBE, WEFT_PROBE_MIN, WEFT_PROBE_MIN, round);
	}
}

/* Sends PROBEs that are only counted, as their answers are. Nothing repeats one that is lost. */
void weft_probe_trial(struct weft_link *link, struct weft_rail *rail, u32 count, bool large)
{
	u32 size;

	spin_lock(&link->lock);
	size = large ? rail->cc.mtu : WEFT_PROBE_MIN;
	rail->trial.sent += count;
	spin_unlock(&link->lock);
	while (count--)
		send_probe(link, rail, WEFT_PKT_PROBE, size, size, WEFT_ROUND_TRIAL);
}

/* A PROBE or a PROBED of @len bytes, which this decrypts */
void weft_probe_input(struct weft_link *link, struct weft_probe *probe, u32 len,
		      const struct weft_origin *from)
{
	struct weft_rail *rail = weft_link_rail(link, from);
	u32 size, round;

	if (!rail || !weft_chan_decrypt(&link->chan, probe, sizeof(probe->envelope), len))
		return;

	size = be32_to_cpu(probe->size);
	round = be32_to_cpu(probe->round);
	if (probe->envelope.type == WEFT_PKT_PROBED) {
		spin_lock(&link->lock);
		if (round == WEFT_ROUND_TRIAL)
			rail->trial.answered++;
		else
			weft_mtu_probed(&rail->cc, size, round, weft_now());
		weft_timer_arm(&link->timer, rail->cc.search.due);
		spin_unlock(&link->lock);
	} else if (size == len) {
		send_probe(link, rail, WEFT_PKT_PROBED, WEFT_PROBE_MIN, size, round);
	}
}

/*
 * Sends what is due on the rails that some caller may use. Flows are tested only if the link
 * is @used here, or seems to be by the peer.
 */
void weft_probe_rails(struct weft_link *link, bool used, u64 now)
{
	struct weft_rail *rail;
	unsigned int i;

	spin_lock(&link->lock);
	used |= now < link->asked + ASKED_MEMORY;
	weft_for_each_rail(link, i, rail) {
		if (!weft_chan_may_use(&link->chan, rail))
			continue;
		spin_unlock(&link->lock);
		if (used)
			probe_flows(link, rail, now);
		probe_mtu(link, rail, now);
		spin_lock(&link->lock);
	}
	weft_rails_grade(link, now);
	spin_unlock(&link->lock);
}
