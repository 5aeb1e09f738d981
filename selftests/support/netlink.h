/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The little of rtnetlink that test nodes need, since starting ip(8) or tc(8)
 * is slow under emulation. Each call acts on the calling thread's namespace.
 */
#ifndef SELFTESTS_NETLINK_H
#define SELFTESTS_NETLINK_H

#include "support.h"

/* Leaves one that exists as it is. */
void rtnl_add_bridge(int ifindex);
/* Makes a port of @bridge, and its peer in the namespace @peer_ns. */
void rtnl_add_veth(int ifindex, int bridge, const char *peer_name, int peer_ifindex, int peer_ns,
		   const uint8_t *mac);
/* Whether the kernel has acted on its carrier. IFF_RUNNING is also set before it has looked. */
bool rtnl_link_ready(int ifindex);
void rtnl_del_link(int ifindex);
/* An @mtu of 0 leaves it as it is. */
void rtnl_link_up(int ifindex, unsigned int mtu);
void rtnl_link_down(int ifindex);
void rtnl_isolate(int ifindex, int bridge, bool on);
/* Addresses are as in struct weft_addr. */
void rtnl_add_address(int ifindex, const uint8_t *addr);
void rtnl_add_neighbour(int ifindex, const uint8_t *addr, const uint8_t *mac);
void rtnl_set_netem(int ifindex, const struct test_netem *netem);

#endif /* SELFTESTS_NETLINK_H */
