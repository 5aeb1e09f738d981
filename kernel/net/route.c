// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Addresses and routes. */
#include <linux/if_arp.h>
#include <linux/inetdevice.h>
#include <linux/moduleparam.h>
#include <linux/udp.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/l3mdev.h>
#include <net/route.h>

#include "route.h"

u16 weft_port __read_mostly = 919;
module_param_named(port, weft_port, ushort, 0444);
MODULE_PARM_DESC(port, "UDP and TCP port, below 1024 and the same on every node (default 919)");

static bool is_v4(const struct weft_ends *ends)
{
	return ipv6_addr_v4mapped(&ends->remote);
}

static bool has_ipv6(void)
{
	return IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled();
}

/* Addresses and interfaces */

bool weft_is_loopback(const struct in6_addr *addr)
{
	return ipv6_addr_loopback(addr) || ipv6_addr_v4mapped_loopback(addr);
}

/* Whether @dev only holds addresses, as lo and dummies do, which are reached by other ways */
bool weft_is_anchor(const struct net_device *dev)
{
	return dev->flags & IFF_LOOPBACK || netif_is_l3_master(dev) ||
	       (dev->flags & IFF_NOARP && dev->type == ARPHRD_ETHER);
}

/* Whether @dev has @addr or, with @near, another address of the same subnet */
static bool has4(struct net_device *dev, __be32 addr, bool near)
{
	const struct in_ifaddr *ifa;
	struct in_device *in_dev;
	bool found = false;

	rcu_read_lock();
	in_dev = __in_dev_get_rcu(dev);
	if (in_dev)
		in_dev_for_each_ifa_rcu(ifa, in_dev)
			found |= near ? inet_ifa_match(addr, ifa) : ifa->ifa_local == addr;
	rcu_read_unlock();
	return found;
}

bool weft_dev_has(struct net_device *dev, const struct in6_addr *addr)
{
	if (ipv6_addr_v4mapped(addr))
		return has4(dev, addr->s6_addr32[3], false);
	return has_ipv6() && ipv6_chk_addr_and_flags(dev_net(dev), addr, dev, false, true, 0);
}

/* Under RCU: the interface that has the local address, or NULL */
static struct net_device *home_of(struct net *net, const struct weft_ends *ends)
{
	struct net_device *dev;

	for_each_netdev_rcu(net, dev)
		if (l3mdev_master_ifindex_rcu(dev) == ends->vrf && weft_dev_has(dev, &ends->local))
			return dev;
	return NULL;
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
bool weft_route_is_local(struct net *net, u32 vrf, const struct in6_addr *addr)
{
	struct net_device *dev;
	bool local;

	if (weft_is_loopback(addr))
		return true;

	rcu_read_lock();
	dev = dev_get_by_index_rcu(net, vrf);
	if (ipv6_addr_v4mapped(addr))
		local = inet_addr_type_dev_table(net, dev, addr->s6_addr32[3]) == RTN_LOCAL;
	else
		local = has_ipv6() &&
			ipv6_chk_addr_and_flags(net, addr, dev, true, false, IFA_F_TENTATIVE);
	rcu_read_unlock();
	return local;
}

/* Routes. These three return an ERR_PTR. */

static struct dst_entry *lookup4(struct net *net, struct weft_ends *ends, u16 port, int oif)
{
	struct flowi4 flow = {
		.flowi4_oif = oif,
		.flowi4_proto = IPPROTO_UDP,
		.daddr = ends->remote.s6_addr32[3],
		.saddr = ends->local.s6_addr32[3],
		.fl4_dport = htons(weft_port),
		.fl4_sport = htons(port),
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

static struct dst_entry *lookup6(struct net *net, struct weft_ends *ends, u16 port, int oif,
				 u32 *cookie)
{
	struct flowi6 flow = {
		.flowi6_oif = oif,
		.flowi6_proto = IPPROTO_UDP,
		.daddr = ends->remote,
		.saddr = ends->local,
		.fl6_dport = htons(weft_port),
		.fl6_sport = htons(port),
	};
	struct dst_entry *dst;

	if (!has_ipv6())
		return ERR_PTR(-ENETUNREACH);
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	if (IS_ERR(dst))
		return dst;
	*cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	ends->local = flow.saddr;
	return dst;
}

static struct dst_entry *lookup(struct net *net, struct weft_ends *ends, u16 port, int oif,
				u32 *cookie)
{
	*cookie = 0;
	return is_v4(ends) ? lookup4(net, ends, port, oif) : lookup6(net, ends, port, oif, cookie);
}

/*
 * Fills in the local address from which the remote one is reached. 127.0.0.0/8 is one address,
 * and in no VRF.
 */
int weft_route_source(struct net *net, struct weft_ends *ends)
{
	struct dst_entry *dst;
	u32 cookie;

	if (is_v4(ends) && ipv4_is_loopback(ends->remote.s6_addr32[3]))
		ends->remote.s6_addr32[3] = htonl(INADDR_LOOPBACK);
	if (weft_is_loopback(&ends->remote))
		ends->vrf = 0;
	ends->local = (struct in6_addr){};
	dst = lookup(net, ends, weft_port, ends->vrf, &cookie);
	if (IS_ERR(dst))
		return PTR_ERR(dst) == -ENOBUFS || PTR_ERR(dst) == -ENOMEM ? -ENOMEM : -ENETUNREACH;
	dst_release(dst);
	return 0;
}

static bool is_tunnel(const struct dst_entry *dst)
{
	static const char *const ethernets[] = {
		"geneve", "gretap", "ip6gretap", "macsec", "tun", "vxlan",
	};
	const struct net_device *dev = dst->dev;

	return dst_xfrm(dst) || dst->lwtstate ||
	       (dev->type != ARPHRD_ETHER && dev->type != ARPHRD_INFINIBAND) ||
	       (dev->rtnl_link_ops &&
		match_string(ethernets, ARRAY_SIZE(ethernets), dev->rtnl_link_ops->kind) >= 0);
}

static bool has_gateway(const struct dst_entry *dst, const struct weft_ends *ends)
{
	return is_v4(ends) ? container_of(dst, struct rtable, dst)->rt_uses_gateway :
			     container_of(dst, struct rt6_info, dst)->rt6i_flags & RTF_GATEWAY;
}

/* Whether @dst, which was asked for by @home, will do. For IPv4 the kernel makes one up. */
static bool is_way_home(const struct weft_route *route, const struct dst_entry *dst,
			const struct weft_ends *ends, struct net_device *home)
{
	if (dst->dev != home)
		return false;
	if (has_gateway(dst, ends))
		return route->insisted;
	return !is_v4(ends) || has4(home, ends->remote.s6_addr32[3], true);
}

/* Replaces @route if the tables have another by @home, as they do for NICs that share a subnet. */
static bool go_home(struct weft_route *route, struct net *net, struct weft_ends *ends,
		    struct net_device *home)
{
	/* IPv6 takes the interface for a mere wish, unless it may choose the source too. */
	struct weft_ends query = is_v4(ends) ? *ends : (struct weft_ends){ .remote = ends->remote };
	struct dst_entry *dst;
	u32 cookie;

	if (!netif_oper_up(home) || is_tunnel(route->dst))
		return false;
	dst = lookup(net, &query, route->port, home->ifindex, &cookie);
	if (IS_ERR(dst))
		return false;
	if (!is_way_home(route, dst, ends, home)) {
		dst_release(dst);
		return false;
	}
	dst_release(route->dst);
	route->dst = dst;
	route->cookie = cookie;
	return true;
}

static bool stays_home(struct weft_route *route, struct net *net, struct weft_ends *ends)
{
	struct net_device *home;

	if (weft_is_anchor(route->dst->dev) || weft_dev_has(route->dst->dev, &ends->local))
		return true;
	home = home_of(net, ends);
	route->detour = !home || !weft_is_anchor(home);
	return !route->detour || (home && go_home(route, net, ends, home));
}

static noinline void refresh(struct weft_route *route, struct net *net, struct weft_ends ends,
			     bool insist)
{
	struct dst_entry *dst;

	dst_release(route->dst);
	*route = (struct weft_route){ .port = route->port, .insisted = insist };
	dst = lookup(net, &ends, route->port, ends.vrf, &route->cookie);
	if (IS_ERR(dst))
		return;

	rcu_read_lock();
	route->dst = dst;
	route->strays = !stays_home(route, net, &ends);
	route->tunnel = is_tunnel(route->dst);
	rcu_read_unlock();
}

/*
 * Returns NULL if there is no route. The reference is @route's. To @insist on the local
 * address's interface is to take a gateway there, though the tables prefer another way, and
 * to accept no route that strays.
 */
struct dst_entry *weft_route_get(struct weft_route *route, struct net *net,
				 const struct weft_ends *ends, bool insist)
{
	if (unlikely(!route->dst || (route->detour && route->insisted != insist) ||
		     !dst_check(route->dst, route->cookie)))
		refresh(route, net, *ends, insist);
	return unlikely(route->strays) && insist ? NULL : route->dst;
}

/* Whether there is a route, and it does not stray */
bool weft_route_is_direct(struct net *net, const struct weft_ends *ends)
{
	struct weft_route route = { .port = weft_port };
	bool direct = weft_route_get(&route, net, ends, true);

	weft_route_release(&route);
	return direct;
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
