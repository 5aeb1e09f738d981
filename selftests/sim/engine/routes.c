// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Addresses and routes. NIC n of every host is on the network 10.n.0.0/16. */
#include "sim.h"

/* Each is the other's inverse in 16 bits. */
#define SCATTER	40503
#define GATHER	30599
#define NETWORK	0x0a000000

u16 weft_port = 919;

struct in6_addr sim_address(const struct sim_host *host, unsigned int nic)
{
	u16 number = nic == SIM_SHARED ? 0 : (host - sim.hosts) * SCATTER;
	struct in6_addr address;

	ipv6_addr_set_v4mapped(cpu_to_be32(NETWORK | nic << 16 | number), &address);
	return address;
}

static unsigned int network_of(__be32 address)
{
	return be32_to_cpu(address) >> 16 & 0xff;
}

struct sim_host *sim_host_at(__be32 address)
{
	u16 index = be32_to_cpu(address) * GATHER;

	sim_check(index < sim.host_count);
	if (sim.heir && address == sim.inherited)
		return sim.heir;
	return &sim.hosts[index];
}

struct sim_nic *sim_nic_of(struct sim_host *host, __be32 address)
{
	sim_check(network_of(address) < SIM_NICS);
	return &host->nic[network_of(address)];
}

/* As a process would give it, with each NIC in @nics */
struct weft_scope sim_scope(const struct sim_host *host, unsigned int nics, bool only)
{
	struct weft_scope scope = { .only = only };

	for (unsigned int n = 0; n < SIM_NICS; n++) {
		if (!(nics & BIT(n)))
			continue;
		scope.offered |= BIT(scope.count);
		scope.at[scope.count++] = (struct weft_address){
			.ip = sim_address(host, n),
			.megabits = host->nic[n].megabits ?: sim.megabits,
		};
	}
	return scope;
}

struct sim_host *sim_host_of(struct net *net)
{
	return container_of(net, struct sim_host, net);
}

int weft_route_source(struct net *net, struct weft_ends *ends)
{
	const struct sim_host *host = sim_host_of(net);
	unsigned int network = network_of(ends->remote.s6_addr32[3]);

	if (network >= SIM_NICS)
		return -ENETUNREACH;
	ends->local = sim_address(host->copies_address ? host->gateway : host, network);
	return 0;
}

bool weft_route_unicast(const struct in6_addr *addr)
{
	return true;
}

bool weft_route_is_local(struct net *net, u32 vrf, const struct in6_addr *addr)
{
	struct in6_addr own = sim_address(sim_host_of(net), network_of(addr->s6_addr32[3]));

	return ipv6_addr_equal(addr, &own);
}

bool weft_route_is_direct(struct net *net, const struct weft_ends *ends)
{
	__be32 to = ends->remote.s6_addr32[3];

	/* The fuzzer's peers tell of any address. */
	if (network_of(to) >= SIM_NICS || (u16)(be32_to_cpu(to) * GATHER) >= sim.host_count)
		return false;
	return sim.one_subnet || network_of(ends->local.s6_addr32[3]) == network_of(to);
}

struct dst_entry *weft_route_get(struct weft_route *route, struct net *net,
				 const struct weft_ends *ends, bool insist)
{
	struct sim_nic *nic = sim_nic_of(sim_host_of(net), ends->local.s6_addr32[3]);

	nic->dst.from = sim_host_of(net);
	route->dst = &nic->dst;
	route->tunnel = nic->tunnel;
	return route->dst;
}

void weft_route_log(const struct weft_ends *ends, const char *news)
{
}

void weft_route_release(struct weft_route *route)
{
	route->dst = NULL;
}

u32 weft_route_mtu(const struct dst_entry *dst, const struct weft_ends *ends)
{
	return container_of(dst, struct sim_nic, dst)->mtu ?: dst->from->mtu;
}

u32 weft_udp_vrf(const struct weft_udp *udp, u16 socket)
{
	return 0;
}
