/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* This node's addresses and their interfaces, as rtnetlink tells them. */
#ifndef LIB_CORE_NETLINK_H
#define LIB_CORE_NETLINK_H

#include <net/if.h>

#include "weft.h"

struct netdev {
	uint32_t index;
	uint32_t flags;		/* IFF_*; 0 if it has gone */
	uint32_t vrf;		/* the index of the VRF that it is or is in, or 0 */
	char name[IFNAMSIZ];
	char kind[16];		/* "bridge", "veth" ...; empty for hardware */
};

struct address {
	struct weft_iface iface;
	struct netdev dev;
};

struct addresses {
	struct address *at;	/* the caller's to free, after a failure too */
	size_t count;
	uint32_t vrf;		/* that the calling thread's sockets are bound to, or 0 */
};

/* Lists unicast addresses but link-local ones, in the kernel's order. Ranks are left 0. */
int wl_addresses_list(struct addresses *list);

#endif /* LIB_CORE_NETLINK_H */
