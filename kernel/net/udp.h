/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_UDP_H
#define _WEFT_UDP_H

#include <linux/mutex.h>
#include <linux/skbuff.h>
#include <net/ipv6.h>

#include "../base/stats.h"
#include "route.h"

#define WEFT_OWN_PORTS	16	/* in each family, beside weft_port */
#define WEFT_UDP_SMALL	512U	/* bytes; no segment of an aggregate is smaller, but for its last */

struct weft_socket;
struct weft_udp;

struct weft_ports {
	u16 local;
	u16 remote;
};

/* Both are called under RCU with softirqs off, and leave the skb to their caller. */
struct weft_udp_ops {
	/* @skb is the payload of a packet or of a GRO aggregate, and came in at @socket. */
	void (*input)(struct weft_udp *udp, struct sk_buff *skb, u16 socket);
	/* ICMP says that nobody listens at @ends. @quoted is the start of the payload. */
	void (*refused)(struct weft_udp *udp, const struct weft_ends *ends,
			const struct sk_buff *quoted);
};

/* The sockets of one VRF, or of none. Each set has the same ports. */
struct weft_sockets {
	struct weft_socket *at;
	unsigned int count;
	u32 vrf;
};

/* weft's UDP ports in one namespace. Nothing is sent from any other. */
struct weft_udp {
	const struct weft_udp_ops *ops;
	struct net *net;	/* not held: the ports are closed when the namespace exits */
	struct weft_stats __percpu *stats;
	struct mutex mutex;	/* for adding a VRF */
	struct weft_sockets set[1 + WEFT_VRFS_MAX];
	u16 own[2][WEFT_OWN_PORTS];	/* for IPv4 and IPv6 */
};

int weft_udp_open(struct weft_udp *udp);
void weft_udp_close(struct weft_udp *udp);
int weft_udp_enter_vrf(struct weft_udp *udp, u32 vrf);
u32 weft_udp_vrf(const struct weft_udp *udp, u16 socket);
bool weft_udp_send(struct weft_udp *udp, const struct weft_ends *ends, struct sk_buff *skb,
		   struct weft_ports ports, u32 segment, u8 tos);
bool weft_udp_attend(struct weft_udp *udp, u16 socket, u64 now);
void weft_udp_leave(struct weft_udp *udp, u16 socket);

static inline const u16 *weft_udp_own_ports(const struct weft_udp *udp,
					    const struct weft_ends *ends)
{
	return udp->own[!ipv6_addr_v4mapped(&ends->remote)];
}

#endif /* _WEFT_UDP_H */
