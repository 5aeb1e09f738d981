// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The way out: routes, and the UDP and IP headers. */
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/route.h>
#include <net/udp.h>

#include "route.h"
#include "socket.h"

static DEFINE_PER_CPU(unsigned int, xmit_depth);
static DEFINE_PER_CPU(u16, next_ip_id);

static bool is_v4(const struct weft_ends *ends)
{
	return ipv6_addr_v4mapped(&ends->remote);
}

/* These three return an ERR_PTR. */

static struct dst_entry *lookup4(struct weft_node *node, struct weft_ends *ends)
{
	struct flowi4 flow = {
		.flowi4_proto = IPPROTO_UDP,
		.daddr = ends->remote.s6_addr32[3],
		.saddr = ends->local.s6_addr32[3],
		.fl4_dport = htons(weft_port),
		.fl4_sport = htons(weft_port),
	};
	struct rtable *rt = ip_route_output_key(node->net, &flow);

	if (IS_ERR(rt))
		return ERR_CAST(rt);
	if (rt->rt_flags & (RTCF_BROADCAST | RTCF_MULTICAST)) {
		ip_rt_put(rt);
		return ERR_PTR(-ENETUNREACH);
	}
	ipv6_addr_set_v4mapped(flow.saddr, &ends->local);
	return &rt->dst;
}

static struct dst_entry *lookup6(struct weft_node *node, struct weft_ends *ends, u32 *cookie)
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
	dst = ip6_dst_lookup_flow(node->net, NULL, &flow, NULL);
	if (IS_ERR(dst))
		return dst;
	*cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	ends->local = flow.saddr;
	return dst;
}

static noinline struct dst_entry *lookup(struct weft_node *node, struct weft_ends *ends,
					 u32 *cookie)
{
	*cookie = 0;
	return is_v4(ends) ? lookup4(node, ends) : lookup6(node, ends, cookie);
}

/* Fills in the local address from which the remote one is reached. 127.0.0.0/8 is one address. */
int weft_route_source(struct weft_node *node, struct weft_ends *ends)
{
	struct dst_entry *dst;
	u32 cookie;

	if (is_v4(ends) && ipv4_is_loopback(ends->remote.s6_addr32[3]))
		ends->remote.s6_addr32[3] = htonl(INADDR_LOOPBACK);
	ends->local = (struct in6_addr){};
	dst = lookup(node, ends, &cookie);
	if (IS_ERR(dst))
		return PTR_ERR(dst) == -ENOBUFS || PTR_ERR(dst) == -ENOMEM ? -ENOMEM : -ENETUNREACH;
	dst_release(dst);
	return 0;
}

/* Whether it can be a node's. A link-local IPv6 address would need an interface too. */
bool weft_route_unicast(const struct in6_addr *addr)
{
	if (ipv6_addr_v4mapped(addr))
		return !ipv4_is_multicast(addr->s6_addr32[3]) &&
		       !ipv4_is_lbcast(addr->s6_addr32[3]) &&
		       !ipv4_is_zeronet(addr->s6_addr32[3]);
	return (ipv6_addr_type(addr) & (IPV6_ADDR_UNICAST | IPV6_ADDR_LINKLOCAL)) ==
	       IPV6_ADDR_UNICAST;
}

/* Loopback addresses are, even while the interface is down. */
bool weft_route_is_local(struct weft_node *node, const struct in6_addr *addr)
{
	if (ipv6_addr_v4mapped(addr))
		return ipv4_is_loopback(addr->s6_addr32[3]) ||
		       inet_addr_type(node->net, addr->s6_addr32[3]) == RTN_LOCAL;
	return ipv6_addr_loopback(addr) ||
	       (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled() &&
		ipv6_chk_addr(node->net, addr, NULL, 0));
}

/* Returns NULL if there is none. The reference is @route's. */
struct dst_entry *weft_route_get(struct weft_route *route, struct weft_node *node,
				 const struct weft_ends *ends)
{
	if (unlikely(!route->dst || !dst_check(route->dst, route->cookie))) {
		struct weft_ends copy = *ends;

		dst_release(route->dst);
		route->dst = lookup(node, &copy, &route->cookie);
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

static void xmit4(struct weft_node *node, const struct weft_ends *ends, struct sk_buff *skb,
		  unsigned int segments)
{
	__be32 from = ends->local.s6_addr32[3], to = ends->remote.s6_addr32[3];
	struct iphdr *ip;

	udp_hdr(skb)->check = ~udp_v4_check(skb->len, from, to, 0);
	ip = __skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	*ip = (struct iphdr){
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.id = htons(__this_cpu_add_return(next_ip_id, segments) - segments),
		.frag_off = htons(IP_DF),
		.ttl = ip4_dst_hoplimit(skb_dst(skb)),
		.protocol = IPPROTO_UDP,
	};
	ip->saddr = from;
	ip->daddr = to;
	ip_local_out(node->net, NULL, skb);
}

static void xmit6(struct weft_node *node, const struct weft_ends *ends, struct sk_buff *skb)
{
	struct ipv6hdr *ip;

	udp_hdr(skb)->check = ~udp_v6_check(skb->len, &ends->local, &ends->remote, 0);
	ip = __skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	ip6_flow_hdr(ip, 0, 0);
	ip->nexthdr = IPPROTO_UDP;
	ip->hop_limit = ip6_dst_hoplimit(skb_dst(skb));
	ip->saddr = ends->local;
	ip->daddr = ends->remote;
	ip6_local_out(node->net, NULL, skb);
}

/*
 * Sends and consumes @skb, which has its route, as one packet for each @segment
 * bytes. One that is too large for the route is dropped, never fragmented.
 * Softirqs must be off.
 */
void weft_xmit(struct weft_node *node, const struct weft_ends *ends, struct sk_buff *skb,
	       u16 source_port, u32 segment)
{
	unsigned int segments = 1;
	struct udphdr *udp;

	if (unlikely(skb->len > segment)) {
		segments = DIV_ROUND_UP(skb->len, segment);
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = segment;
		skb_shinfo(skb)->gso_segs = segments;
	}
	weft_stat_add(node, WEFT_STAT_TX_PACKETS, segments);
	weft_stat_add(node, WEFT_STAT_TX_BYTES, skb->len);

	udp = __skb_push(skb, sizeof(*udp));
	skb_reset_transport_header(skb);
	udp->source = htons(source_port);
	udp->dest = htons(weft_port);
	udp->len = htons(skb->len);
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb->transport_header;
	skb->csum_offset = offsetof(struct udphdr, check);

	__this_cpu_inc(xmit_depth);
	if (!IS_ENABLED(CONFIG_IPV6) || likely(is_v4(ends)))
		xmit4(node, ends, skb, segments);
	else
		xmit6(node, ends, skb);
	__this_cpu_dec(xmit_depth);
}

/* Some tc actions deliver a packet from within its transmission, under the sender's locks. */
bool weft_in_xmit(void)
{
	return __this_cpu_read(xmit_depth);
}
