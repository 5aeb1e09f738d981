/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ROUTE_H
#define _WEFT_ROUTE_H

#include <linux/in6.h>

struct dst_entry;
struct net;
struct net_device;

extern u16 weft_port;

/* The two addresses of a rail. IPv4 ones are mapped. */
struct weft_ends {
	struct in6_addr local;
	struct in6_addr remote;
	u32 vrf;		/* its ifindex, or 0 */
};

/* A route that is looked up again whenever the kernel's tables say so. */
struct weft_route {
	struct dst_entry *dst;
	u32 cookie;
	u16 port;		/* the local one, which chooses among a multipath route's hops */
	bool tunnel:1;		/* it hides packets from the network, and may encrypt them */
	bool detour:1;		/* the tables prefer another interface than the local address's */
	bool strays:1;		/* and it leaves by that */
	bool insisted:1;	/* see weft_route_get() */
};

bool weft_is_loopback(const struct in6_addr *addr);
bool weft_is_anchor(const struct net_device *dev);
bool weft_dev_has(struct net_device *dev, const struct in6_addr *addr);
int weft_route_source(struct net *net, struct weft_ends *ends);
bool weft_route_unicast(const struct in6_addr *addr);
bool weft_route_is_local(struct net *net, u32 vrf, const struct in6_addr *addr);
bool weft_route_is_direct(struct net *net, const struct weft_ends *ends);
struct dst_entry *weft_route_get(struct weft_route *route, struct net *net,
				 const struct weft_ends *ends, bool insist);
void weft_route_log(const struct weft_ends *ends, const char *news);
void weft_route_release(struct weft_route *route);
u32 weft_route_overhead(const struct weft_ends *ends);
u32 weft_route_mtu(const struct dst_entry *dst, const struct weft_ends *ends);

#endif /* _WEFT_ROUTE_H */
