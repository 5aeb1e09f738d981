// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The flows of a rail: which pairs of ports get through to the peer.
 *
 * Channels are given this end's own flows in turn, so that bonds, ECMP and receive queues
 * spread them. A flow carries data once a PING on it has been answered. Until then, and
 * while it is dead, its channels borrow another. That may be a reverse flow, which answers
 * one of the peer's and so passes a stateful firewall or NAT in front of the peer.
 *
 * Flows that work are not tested again until timeouts raise a doubt.
 */
#include <linux/minmax.h>

#include "proto.h"

#define MISSES_MAX	4		/* rounds, before a doubted flow is dead */
#define TRIES_MAX	14
#define CALM		250000U
#define REST_MAX	16000000U	/* between rounds, unless all that worked has died */
#define ROUNDS_RECENT	16

/* The handshake came from the peer's @port or, if that is 0, left by this end's flow @first. */
void weft_flows_init(struct weft_flows *flows, u8 first, u16 port)
{
	*flows = (struct weft_flows){ .proven = 1U << first };
	if (port) {
		flows->port[first] = port;
		flows->known = flows->proven << WEFT_FLOW_PORTS;
		flows->proven = flows->known;
	}
}

static void test_now(struct weft_flows *flows, u64 now)
{
	flows->tries = 0;
	flows->due = now;
}

/* A channel is to send on @flow. */
void weft_flows_want(struct weft_flows *flows, u8 flow, u64 now)
{
	if (!((flows->wanted | flows->good) & 1U << flow) && (flows->good || !flows->wanted))
		test_now(flows, now);
	flows->wanted |= 1U << flow;
}

/* The first of @set from @flow on, in a circle, or @flow if @set is empty */
static u8 next_in(u32 set, u8 flow)
{
	while (set && !(set & 1U << flow))
		flow = (flow + 1) % WEFT_FLOWS;
	return flow;
}

/* Own flows come first: they outlast a restart of the peer, whose ports then change. */
u8 weft_flows_substitute(const struct weft_flows *flows, u8 flow)
{
	u32 set = flows->good ?: flows->proven;

	if (set & WEFT_OWN_FLOWS)
		set &= WEFT_OWN_FLOWS;
	else if (set)
		flow += WEFT_FLOW_PORTS;
	return next_in(set, flow);
}

/* Packets are going missing, on a flow of this end's or of the peer's. */
void weft_flows_doubt(struct weft_flows *flows, bool tell, u64 now)
{
	if (now < flows->calm || flows->doubted || !flows->good)
		return;
	flows->calm = now + CALM;
	flows->doubted = flows->good;
	flows->tell = tell;
	test_now(flows, now);
}

/* Whether no flow that worked has answered the doubt yet, though a round has passed */
bool weft_flows_overdue(const struct weft_flows *flows)
{
	return flows->doubted == flows->good && flows->tries > 1;
}

/* The remote address has turned out to be another node's. */
void weft_flows_lose(struct weft_flows *flows, u64 now)
{
	flows->good = 0;
	flows->doubted = 0;
	flows->due = flows->due ?: now;
}

static u32 to_test(const struct weft_flows *flows)
{
	u32 lacking = flows->wanted & ~flows->good;
	u8 turn = flows->round % WEFT_FLOW_PORTS;

	/* Own flows get one round to themselves. */
	if (!flows->tries)
		return lacking | flows->doubted;
	if (flows->good)
		return lacking | (lacking ? flows->known & ~flows->good : 0) | flows->doubted;

	/* The peer may be gone or swamped, and one answer will do: try a few flows in turn. */
	return 1U << turn | 1U << next_in(flows->wanted, turn) |
	       (flows->known & 1U << next_in(flows->known, WEFT_FLOW_PORTS + turn));
}

/* Returns the flows to ping now, in round flows->round. */
u32 weft_flows_tick(struct weft_flows *flows, const struct weft_cc *cc, u64 now)
{
	u64 rest;
	u32 set;

	if (!flows->due || now < flows->due)
		return 0;

	if (flows->tries >= MISSES_MAX && now + CALM >= flows->calm + weft_cc_lull(cc)) {
		flows->good &= ~flows->doubted;
		flows->doubted = 0;
	}
	flows->tell &= flows->tries < MISSES_MAX || flows->doubted || !flows->good;
	flows->round++;
	set = to_test(flows);

	rest = (u64)weft_cc_rto(cc, 0) << flows->tries;
	rest = min_t(u64, rest, flows->proven && !flows->good ? WEFT_BACKOFF_MAX : REST_MAX);
	flows->due = set ? now + rest : 0;
	flows->tries += flows->tries < TRIES_MAX;
	return set;
}

/* The peer has tested its @flow, which comes from @port. A replayed PING has an old @round. */
void weft_flows_pinged(struct weft_flows *flows, u8 flow, u16 port, u32 round, u64 now)
{
	u32 reverse = 1U << WEFT_FLOW_PORTS << flow % WEFT_FLOW_PORTS;

	if (flow >= WEFT_FLOW_PORTS || weft_before(round, flows->peer_round))
		return;
	flows->peer_round = round;
	if (flows->port[flow] == port)
		return;

	flows->port[flow] = port;
	flows->known |= reverse;
	flows->good &= ~reverse;
	flows->doubted &= ~reverse;
	/* Own flows that are in their first round will most likely answer. */
	if (flows->wanted & ~flows->good && flows->tries > 1) {
		flows->tries = 1;
		flows->due = now;
	}
}

/* Returns whether this is news. */
bool weft_flows_ponged(struct weft_flows *flows, u8 flow, u32 round)
{
	if (flows->round - round >= ROUNDS_RECENT || flows->good & ~flows->doubted & 1U << flow)
		return false;
	/* The peer is back, so the other flows are worth testing at the next round. */
	if (!flows->good)
		flows->tries = min_t(u8, flows->tries, 1);
	flows->good |= 1U << flow;
	flows->proven |= 1U << flow;
	flows->doubted &= ~(1U << flow);
	return true;
}
