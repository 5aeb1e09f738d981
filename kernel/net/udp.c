// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Packets out and in. Each family has a group of sockets on weft_port, and a socket on each
 * of a few ephemeral ports. Packets leave only from these ports, so that answers and ICMP
 * errors, which quote the payload, can reach nobody else.
 *
 * The sockets are emptied from their data-ready callback.
 *
 * The encapsulation hook is a short cut past the socket's queue, without which a 64 B
 * message takes 24% longer. But the kernel splits every GRO aggregate for the hook, and
 * queues no ICMP errors while it is in use. So a socket has it only while all that comes
 * is small packets.
 */
#include <linux/errqueue.h>
#include <linux/sizes.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/udp.h>

#include "../base/timer.h"
#include "udp.h"

#define GROUP_MAX	16U
#define RCVBUF		SZ_16M
#define SOCKET_BUDGET	64
#define ATTEND_US	200
#define HOOK_STREAK	256		/* small packets in a row pay for splitting one aggregate */
#define HOOK_PAUSE	(2 * HZ)	/* after an ICMP error; longer than any backoff */

struct weft_socket {
	struct weft_udp *udp;
	struct socket *sock;
	struct work_struct work;	/* continues when the budget is spent */
	unsigned long draining;
	u32 attended;		/* when a busy poll last looked, or 0 */
	u32 streak;		/* of small packets; the drainer's */
	unsigned long errored;	/* in jiffies */
	u8 index;
};

/* Some tc actions deliver a packet from within its transmission, under the sender's locks. */
static DEFINE_PER_CPU(unsigned int, xmit_depth);
static DEFINE_PER_CPU(u16, next_ip_id);

/* Out */

static void xmit4(struct net *net, const struct weft_ends *ends, struct sk_buff *skb,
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
	ip_local_out(net, NULL, skb);
}

static void xmit6(struct net *net, const struct weft_ends *ends, struct sk_buff *skb)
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
	ip6_local_out(net, NULL, skb);
}

/*
 * Sends and consumes @skb, which has its route, as one packet for each @segment
 * bytes. One that is too large for the route is dropped, never fragmented.
 * Softirqs must be off.
 */
void weft_udp_send(struct weft_udp *udp, const struct weft_ends *ends, struct sk_buff *skb,
		   struct weft_ports ports, u32 segment)
{
	unsigned int segments = 1;
	struct udphdr *uh;

	if (unlikely(skb->len > segment)) {
		segments = DIV_ROUND_UP(skb->len, segment);
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = segment;
		skb_shinfo(skb)->gso_segs = segments;
	}
	weft_stat_add(udp->stats, WEFT_STAT_TX_PACKETS, segments);
	weft_stat_add(udp->stats, WEFT_STAT_TX_BYTES, skb->len);

	uh = __skb_push(skb, sizeof(*uh));
	skb_reset_transport_header(skb);
	uh->source = htons(ports.local);
	uh->dest = htons(ports.remote);
	uh->len = htons(skb->len);
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb->transport_header;
	skb->csum_offset = offsetof(struct udphdr, check);

	__this_cpu_inc(xmit_depth);
	if (!IS_ENABLED(CONFIG_IPV6) || likely(ipv6_addr_v4mapped(&ends->remote)))
		xmit4(udp->net, ends, skb, segments);
	else
		xmit6(udp->net, ends, skb);
	__this_cpu_dec(xmit_depth);
}

/* In */

/* The addresses in the IP header that an ICMP error quotes. The source comes first. */
static void quoted_ends(const struct sk_buff *skb, struct weft_ends *ends)
{
	const struct sock_exterr_skb *serr = SKB_EXT_ERR(skb);
	const void *to = skb_network_header(skb) + serr->addr_offset;

	if (serr->ee.ee_origin == SO_EE_ORIGIN_ICMP) {
		ipv6_addr_set_v4mapped(((const __be32 *)to)[-1], &ends->local);
		ipv6_addr_set_v4mapped(((const __be32 *)to)[0], &ends->remote);
	} else {
		memcpy(ends, to - sizeof(ends->local), sizeof(*ends));
	}
}

/* The kernel has applied any new path MTU itself. What is left to learn is that nobody listens. */
static noinline void take_error(struct weft_socket *s, struct sk_buff *skb)
{
	const struct sock_extended_err *err = &SKB_EXT_ERR(skb)->ee;
	struct weft_ends ends;

	if (err->ee_errno == ECONNREFUSED &&
	    (err->ee_origin == SO_EE_ORIGIN_ICMP || err->ee_origin == SO_EE_ORIGIN_ICMP6)) {
		quoted_ends(skb, &ends);
		s->udp->ops->refused(s->udp, &ends, skb);
	}
	consume_skb(skb);
}

static bool pending(struct sock *sk)
{
	return !skb_queue_empty_lockless(&sk->sk_receive_queue) ||
	       !skb_queue_empty_lockless(&udp_sk(sk)->reader_queue) ||
	       !skb_queue_empty_lockless(&sk->sk_error_queue);
}

static bool is_small(const struct sk_buff *skb)
{
	return skb->len < WEFT_UDP_SMALL;
}

/* Whether no earlier packet is queued, or with a drainer. */
static bool is_clear(struct weft_socket *s, struct sock *sk)
{
	if (pending(sk))
		return false;
	/* Pairs with test_and_set_bit() in drain_socket() and weft_udp_attend(). */
	smp_rmb();
	return !test_bit(0, &s->draining);
}

/* Called as socket_ready() is, with the checksum verified. Returns 1 to have @skb queued. */
static __flatten int socket_hook(struct sock *sk, struct sk_buff *skb)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (unlikely(!s || !is_small(skb) || __this_cpu_read(xmit_depth) ||
		     READ_ONCE(s->attended) || !is_clear(s, sk)))
		return 1;

	__skb_pull(skb, sizeof(struct udphdr));
	s->udp->ops->input(s->udp, skb, s->index);
	weft_stat(s->udp->stats, WEFT_STAT_UNQUEUED);
	consume_skb(skb);
	return 0;
}

/*
 * This error will not be queued. The one that the packet's next try draws will be. UDP
 * also asks here about packets to our port that came from no socket.
 */
static int socket_hook_error(struct sock *sk, struct sk_buff *skb)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (!s || udp_hdr(skb)->source != inet_sk(sk)->inet_sport)
		return -ENOENT;
	WRITE_ONCE(s->errored, jiffies);
	WRITE_ONCE(udp_sk(sk)->encap_type, 0);
	return 0;
}

/* Called for each packet that was queued. UDP reads both fields once, with no lock. */
static void adjust_hook(struct weft_socket *s, struct sock *sk, const struct sk_buff *skb)
{
	bool hook = is_small(skb);

	if (hook && ++s->streak < HOOK_STREAK)
		return;
	s->streak = 0;
	hook = hook && jiffies - READ_ONCE(s->errored) > HOOK_PAUSE;
	if (hook || udp_sk(sk)->encap_rcv) {
		WRITE_ONCE(udp_sk(sk)->encap_rcv, hook ? socket_hook : NULL);
		WRITE_ONCE(udp_sk(sk)->encap_type, hook);
	}
}

static void take_one(struct weft_socket *s, struct sock *sk)
{
	struct sk_buff *skb;
	int err;

	if (unlikely(!skb_queue_empty_lockless(&sk->sk_error_queue))) {
		skb = sock_dequeue_err_skb(sk);
		if (skb)
			take_error(s, skb);
		return;
	}

	skb = skb_recv_udp(sk, MSG_DONTWAIT, &err);
	if (!skb)
		return;
	if (udp_lib_checksum_complete(skb))
		weft_stat(s->udp->stats, WEFT_STAT_DROP_CHECKSUM);
	else
		s->udp->ops->input(s->udp, skb, s->index);
	adjust_hook(s, sk, skb);
	consume_skb(skb);
}

/* Whether a task is about to come for what is queued. One that is held up loses its claim. */
static bool attended(const struct weft_socket *s)
{
	u32 when = READ_ONCE(s->attended);

	return unlikely(when) && (u32)weft_now() - when < ATTEND_US;
}

/* One CPU at a time drains a socket, which keeps its packets in order. Softirqs are off. */
static __flatten void drain_socket(struct weft_socket *s, int budget)
{
	struct sock *sk = s->sock->sk;

	while (!test_and_set_bit(0, &s->draining)) {
		for (; budget && pending(sk) && !attended(s); budget--)
			take_one(s, sk);

		clear_bit_unlock(0, &s->draining);
		/* Pairs with test_and_set_bit() in whoever queued a packet and found us here. */
		smp_mb__after_atomic();
		if (!pending(sk) || attended(s))
			break;
		if (!budget) {
			queue_work(system_highpri_wq, &s->work);
			break;
		}
	}
}

static void drain_from_task(struct weft_socket *s, int budget)
{
	local_bh_disable();
	rcu_read_lock();
	drain_socket(s, budget);
	rcu_read_unlock();
	local_bh_enable();
}

static void drain_work(struct work_struct *work)
{
	drain_from_task(container_of(work, struct weft_socket, work), SOCKET_BUDGET);
}

/*
 * Takes a packet, if there is one, and has softirq leave those of the next ATTEND_US
 * for the next call. Preemption stays off until weft_udp_leave().
 */
bool weft_udp_attend(struct weft_udp *udp, u8 socket, u64 now)
{
	struct weft_socket *s = &udp->sockets[socket];
	struct sock *sk = s->sock->sk;

	WRITE_ONCE(s->attended, (u32)now ?: 1);
	if (!pending(sk))
		return false;

	local_bh_disable();
	rcu_read_lock();
	if (!test_and_set_bit(0, &s->draining)) {
		take_one(s, sk);
		/* Answering a get can take longer than the claim lasts. */
		WRITE_ONCE(s->attended, (u32)weft_now() ?: 1);
		clear_bit_unlock(0, &s->draining);
		weft_stat(udp->stats, WEFT_STAT_ATTENDED);
	}
	rcu_read_unlock();
	local_bh_enable();
	return true;
}

void weft_udp_leave(struct weft_udp *udp, u8 socket)
{
	struct weft_socket *s = &udp->sockets[socket];

	WRITE_ONCE(s->attended, 0);
	smp_mb(); /* pairs with the barrier in drain_socket() */
	if (pending(s->sock->sk))
		drain_from_task(s, 1);
}

/* UDP queues a packet from its receive handler: in softirq, and under RCU. */
static void socket_ready(struct sock *sk)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (s && unlikely(__this_cpu_read(xmit_depth)))
		queue_work(system_highpri_wq, &s->work);
	else if (s)
		drain_socket(s, SOCKET_BUDGET);
}

static void socket_error(struct sock *sk)
{
	local_bh_disable();
	rcu_read_lock();
	socket_ready(sk);
	rcu_read_unlock();
	local_bh_enable();
}

static int enable(struct socket *sock, int level, int option)
{
	int on = 1;

	return sock->ops->setsockopt(sock, level, option, KERNEL_SOCKPTR(&on), sizeof(on));
}

static int socket_bind(struct socket *sock, int family, u16 port)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(port) };

	if (family == AF_INET)
		return enable(sock, SOL_IP, IP_RECVERR) ?:
		       kernel_bind(sock, (struct sockaddr_unsized *)&any4, sizeof(any4));
	return enable(sock, SOL_IPV6, IPV6_V6ONLY) ?: enable(sock, SOL_IPV6, IPV6_RECVERR) ?:
	       kernel_bind(sock, (struct sockaddr_unsized *)&any6, sizeof(any6));
}

/* With @port 0, the kernel chooses. Returns the port, or a negative errno. */
static int socket_open(struct weft_udp *udp, int family, u16 port)
{
	struct weft_socket *s = &udp->sockets[udp->count];
	int err = sock_create_kern(udp->net, family, SOCK_DGRAM, IPPROTO_UDP, &s->sock);
	struct sock *sk;

	if (err)
		return err;

	s->index = udp->count++;
	s->udp = udp;
	INIT_WORK(&s->work, drain_work);
	sk = s->sock->sk;
	if (port)
		sock_set_reuseport(sk);
	sock_set_rcvbuf(sk, RCVBUF / 2);
#ifdef CONFIG_NET_RX_BUSY_POLL
	WRITE_ONCE(sk->sk_ll_usec, 0);
#endif
	rcu_assign_sk_user_data(sk, s);
	sk->sk_data_ready = socket_ready;
	sk->sk_error_report = socket_error;
	udp_sk(sk)->encap_err_lookup = socket_hook_error;
	s->errored = jiffies - HOOK_PAUSE;
	return enable(s->sock, SOL_UDP, UDP_GRO) ?: socket_bind(s->sock, family, port) ?:
	       inet_sk(sk)->inet_num;
}

static int family_open(struct weft_udp *udp, int family, unsigned int group)
{
	unsigned int i;
	int port;

	for (i = 0; i < WEFT_OWN_PORTS + group; i++) {
		port = socket_open(udp, family, i < WEFT_OWN_PORTS ? 0 : weft_port);
		if (port < 0)
			return port;
		if (i < WEFT_OWN_PORTS)
			udp->own[family == AF_INET6][i] = port;
	}
	return 0;
}

/*
 * The caller has set @udp's ops, net and stats. It is whichever task opens the device
 * first, and may have no right to a privileged port. Nor may the sockets be that task's:
 * SO_REUSEPORT would let its own join the group. So they get the kernel's credentials.
 */
int weft_udp_open(struct weft_udp *udp)
{
	unsigned int group = min(num_online_cpus(), GROUP_MAX);
	const struct cred *old;
	struct cred *cred;
	int err;

	udp->sockets = kcalloc(2 * (WEFT_OWN_PORTS + group), sizeof(*udp->sockets), GFP_KERNEL);
	if (!udp->sockets)
		return -ENOMEM;
	cred = prepare_kernel_cred(&init_task);
	if (!cred) {
		kfree(udp->sockets);
		return -ENOMEM;
	}

	old = override_creds(cred);
	err = family_open(udp, AF_INET, group);
	if (!err && IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled())
		err = family_open(udp, AF_INET6, group);
	revert_creds(old);
	put_cred(cred);
	if (err) {
		weft_udp_close(udp);
		if (err == -EADDRINUSE)
			pr_err_ratelimited("weft: UDP port %u is in use, or no ephemeral port is free\n",
					   weft_port);
	}
	return err;
}

/* When this returns, nothing more comes in. */
void weft_udp_close(struct weft_udp *udp)
{
	unsigned int i;

	for (i = 0; i < udp->count; i++)
		rcu_assign_sk_user_data(udp->sockets[i].sock->sk, NULL);
	synchronize_net();
	for (i = 0; i < udp->count; i++) {
		cancel_work_sync(&udp->sockets[i].work);
		sock_release(udp->sockets[i].sock);
	}
	kfree(udp->sockets);
}
