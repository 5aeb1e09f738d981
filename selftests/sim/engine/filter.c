// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What stands between a host and the network: a firewall, NAT, and paths that lose a port. */
#include <stdlib.h>

#include "sim.h"

#define TRACKING_TIME	(30 * SECOND)
#define NARROW		400
#define NAT_SHIFT	16384	/* from a container's own ports to those that its gateway shows */

static int own_index(const struct sim_host *host, u16 port)
{
	u16 index = port - host->transport.udp.own[0][0];

	return index < WEFT_OWN_PORTS ? index : -1;
}

bool sim_owns_port(const struct sim_host *host, __be16 port)
{
	return be16_to_cpu(port) == weft_port || own_index(host, be16_to_cpu(port)) >= 0;
}

/* Returns whether the firewall knew the flow. With @learn, it does afterwards. */
static bool track(struct sim_host *host, __be32 peer, __be16 local, __be16 remote, bool learn)
{
	u64 flow = (u64)peer << 32 | (u32)local << 16 | remote;
	size_t count = (size_t)SIM_TRACKED * sim.host_count;
	struct sim_tracked *oldest;

	host->tracked = host->tracked ?: calloc(count, sizeof(*host->tracked));
	sim_check(host->tracked);
	oldest = host->tracked;
	for (struct sim_tracked *at = host->tracked; at < host->tracked + count; at++) {
		if (at->flow == flow && sim.now < at->used + TRACKING_TIME) {
			at->used = sim.now;
			return true;
		}
		if (at->used < oldest->used || !at->flow)
			oldest = at;
	}
	if (learn)
		*oldest = (struct sim_tracked){ flow, sim.now };
	return false;
}

bool sim_let_out(struct sim_host *host, struct sk_buff *skb)
{
	u16 port = be16_to_cpu(skb->udp.source);
	int index = own_index(host, port);

	sim_check(sim_owns_port(host, skb->udp.source));
	if (host->firewall == SIM_STATEFUL)
		track(host, skb->ip.daddr, skb->udp.source, skb->udp.dest, true);
	if (host->gateway) {
		skb->ip.saddr = sim_address(host->gateway, 0).s6_addr32[3];
		skb->udp.source = cpu_to_be16(port + NAT_SHIFT);
	}
	return index < 0 ||
	       !((host->dead_ports | (skb->len > NARROW ? host->narrow_ports : 0)) & 1 << index);
}

/* This may change whom the packet is for. */
bool sim_let_in(struct sk_buff *skb)
{
	struct sim_host *host = sim_host_at(skb->ip.daddr);
	u16 port = be16_to_cpu(skb->udp.dest);

	if (host->container && own_index(host->container, port - NAT_SHIFT) >= 0) {
		host = host->container;
		port -= NAT_SHIFT;
		skb->ip.daddr = sim_address(host, 0).s6_addr32[3];
		skb->udp.dest = cpu_to_be16(port);
	}
	if (host->firewall == SIM_STATEFUL &&
	    !track(host, skb->ip.saddr, skb->udp.dest, skb->udp.source, false))
		return false;
	return port == weft_port || host->firewall != SIM_STATELESS;
}
