// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Addresses and routes. */
#include <linux/moduleparam.h>
#include <linux/udp.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/route.h>

#include "route.h"

u16 weft_port __read_mostly = 919;
module_param_named(port, weft_port, ushort, 0444);
MODULE_PARM_DESC(port, "UDP port, below 1024 and the same on every node (default 919)");

static bool is_v4(const struct weft_ends *ends)
{
	return ipv6_addr_v4mapped(&ends->remote);
}

/* These three return an ERR_PTR. */

static struct dst_entry *lookup4(struct net *net, struct weft_ends *ends)
{
	struct flowi4 flow = {
		.flowi4_proto = IPPROTO_UDP,
		.daddr = ends->remote.s6_addr32[3],
		.saddr = ends->local.s6_addr32[3],
		.fl4_dport = htons(weft_port),
		.fl4_sport = htons(weft_port),
	};
	struct rtable *rt = ip_route_output_key(net, &flow);

	if (IS_ERR(rt))
		return ERR_CAST(rt);
	if (rt->rt_flags & (RTCF_BROADCAST | RTCF_MULTICAST)) {
		ip_rt_put(rt);
		return ERR_PTR(-ENETUNREACH);
	}
	ipv6_addr_set_v4mapped(flow.saddr, &ends->local);
	return &rt->dst;
}

static struct dst_entry *lookup6(struct net *net, struct weft_ends *ends, u32 *cookie)
{
	struct flowi6 flow = {
		.flowi6_proto = IPPROTO_UDP,
		.daddr = ends->remote,
		.saddr = ends->local,
		.fl6_dport = htons(weft_port),
		.fl6_sport = htons(weft_port),
	};
	struct dst_entry *dst;

	if (!IS_ENABLED(CONFIG_IPV6) || !ipv6_mod_enabled())
		return ERR_PTR(-ENETUNREACH);
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	if (IS_ERR(dst))
		return dst;
	*cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	ends->local = flow.saddr;
	return dst;
}

static struct dst_entry *lookup(struct net *net, struct weft_ends *ends, u32 *cookie)
{
	*cookie = 0;
	return is_v4(ends) ? lookup4(net, ends) : lookup6(net, ends, cookie);
}

/* Fills in the local address from which the remote one is reached. 127.0.0.0/8 is one address. */
int weft_route_source(struct net *net, struct weft_ends *ends)
{
	struct dst_entry *dst;
	u32 cookie;

	if (is_v4(ends) && ipv4_is_loopback(ends->remote.s6_addr32[3]))
		ends->remote.s6_addr32[3] = htonl(INADDR_LOOPBACK);
	ends->local = (struct in6_addr){};
	dst = lookup(net, ends, &cookie);
	if (IS_ERR(dst))
		return PTR_ERR(dst) == -ENOBUFS || PTR_ERR(dst) == -ENOMEM ? -ENOMEM : -ENETUNREACH;
	dst_release(dst);
	return 0;
}

/* Whether @addr can be a node's. A link-local IPv6 address would need an interface too. */
bool weft_route_unicast(const struct in6_addr *addr)
{
	if (ipv6_addr_v4mapped(addr))
		return !ipv4_is_multicast(addr->s6_addr32[3]) &&
		       !ipv4_is_lbcast(addr->s6_addr32[3]) &&
		       !ipv4_is_zeronet(addr->s6_addr32[3]);
	return (ipv6_addr_type(addr) & (IPV6_ADDR_UNICAST | IPV6_ADDR_LINKLOCAL)) ==
	       IPV6_ADDR_UNICAST;
}

/* Loopback addresses are local even while the interface is down. */
bool weft_route_is_local(struct net *net, const struct in6_addr *addr)
{
	if (ipv6_addr_v4mapped(addr))
		return ipv4_is_loopback(addr->s6_addr32[3]) ||
		       inet_addr_type(net, addr->s6_addr32[3]) == RTN_LOCAL;
	return ipv6_addr_loopback(addr) ||
	       (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
		ipv6_chk_addr(net, addr, NULL, 0));
}

/* Returns NULL if there is no route. The reference is @route's. */
struct dst_entry *weft_route_get(struct weft_route *route, struct net *net,
				 const struct weft_ends *ends)
{
	if (unlikely(!route->dst || !dst_check(route->dst, route->cookie))) {
		struct weft_ends copy = *ends;

		dst_release(route->dst);
		route->dst = lookup(net, &copy, &route->cookie);
		if (IS_ERR(route->dst))
			route->dst = NULL;
	}
	return route->dst;
}

void weft_route_release(struct weft_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
}

/* Logs @news of the remote node. */
void weft_route_log(const struct weft_ends *ends, const char *news)
{
	static DEFINE_RATELIMIT_STATE(rate, 5 * HZ, 100);

	if (!__ratelimit(&rate))
		return;
	if (is_v4(ends))
		pr_notice("weft: node %pI4 %s\n", &ends->remote.s6_addr32[3], news);
	else
		pr_notice("weft: node %pI6c %s\n", &ends->remote, news);
}

/* The IP and UDP headers. */
u32 weft_route_overhead(const struct weft_ends *ends)
{
	return (is_v4(ends) ? sizeof(struct iphdr) : sizeof(struct ipv6hdr)) +
	       sizeof(struct udphdr);
}

/* The largest UDP payload. */
u32 weft_route_mtu(const struct dst_entry *dst, const struct weft_ends *ends)
{
	return dst_mtu(dst) - weft_route_overhead(ends);
}
