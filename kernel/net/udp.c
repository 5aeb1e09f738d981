// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Packets out and in. Each family has a group of sockets on weft_port, and a socket on each
 * of a few ephemeral ports. Packets leave only from these ports, so that answers and ICMP
 * errors, which quote the payload, can reach nobody else. A socket hears only its own VRF,
 * so each VRF that is used has a set of its own.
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
#define SET_MAX		(2 * (WEFT_OWN_PORTS + GROUP_MAX))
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
	u16 index;		/* SET_MAX for each earlier set, plus its place in its own */
};

/*
 * Some tc actions deliver a packet from within its transmission, under the sender's locks.
 * Under PREEMPT_RT this may count a preempted task too, which only costs a detour.
 */
static DEFINE_PER_CPU(unsigned int, xmit_depth);
static DEFINE_PER_CPU(u16, next_ip_id);

static struct weft_socket *socket_at(struct weft_udp *udp, u16 index)
{
	return &udp->set[index / SET_MAX].at[index % SET_MAX];
}

u32 weft_udp_vrf(const struct weft_udp *udp, u16 socket)
{
	return READ_ONCE(udp->set[socket / SET_MAX].vrf);
}

/* Out */

static int xmit4(struct net *net, const struct weft_ends *ends, struct sk_buff *skb, u8 tos,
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
		.tos = tos,
		.id = htons(this_cpu_add_return(next_ip_id, segments) - segments),
		.frag_off = htons(IP_DF),
		.ttl = ip4_dst_hoplimit(skb_dst(skb)),
		.protocol = IPPROTO_UDP,
	};
	ip->saddr = from;
	ip->daddr = to;
	skb->priority = rt_tos2priority(tos);
	return ip_local_out(net, NULL, skb);
}

static int xmit6(struct net *net, const struct weft_ends *ends, struct sk_buff *skb, u8 tos)
{
	struct ipv6hdr *ip;

	udp_hdr(skb)->check = ~udp_v6_check(skb->len, &ends->local, &ends->remote, 0);
	ip = __skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	ip6_flow_hdr(ip, tos, 0);
	ip->nexthdr = IPPROTO_UDP;
	ip->hop_limit = ip6_dst_hoplimit(skb_dst(skb));
	ip->saddr = ends->local;
	ip->daddr = ends->remote;
	return ip6_local_out(net, NULL, skb);
}

/*
 * Sends and consumes @skb, which has its route, as one packet for each @segment
 * bytes. One that is too large for the route is dropped, never fragmented.
 * Softirqs must be off. Returns false if this node's queue is overflowing.
 */
bool weft_udp_send(struct weft_udp *udp, const struct weft_ends *ends, struct sk_buff *skb,
		   struct weft_ports ports, u32 segment, u8 tos)
{
	unsigned int segments = 1, len = skb->len;
	struct udphdr *uh;
	int verdict;

	if (unlikely(skb->len > segment)) {
		segments = DIV_ROUND_UP(skb->len, segment);
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = segment;
		skb_shinfo(skb)->gso_segs = segments;
	}

	uh = __skb_push(skb, sizeof(*uh));
	skb_reset_transport_header(skb);
	uh->source = htons(ports.local);
	uh->dest = htons(ports.remote);
	uh->len = htons(skb->len);
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb->transport_header;
	skb->csum_offset = offsetof(struct udphdr, check);

	this_cpu_inc(xmit_depth);
	if (!IS_ENABLED(CONFIG_IPV6) || likely(ipv6_addr_v4mapped(&ends->remote)))
		verdict = xmit4(udp->net, ends, skb, tos, segments);
	else
		verdict = xmit6(udp->net, ends, skb, tos);
	this_cpu_dec(xmit_depth);

	if (likely(!net_xmit_eval(verdict))) {
		weft_stat_add(udp->stats, WEFT_STAT_TX_PACKETS, segments);
		weft_stat_add(udp->stats, WEFT_STAT_TX_BYTES, len);
	} else {
		weft_stat_add(udp->stats, WEFT_STAT_DROP_QUEUE, segments);
	}
	return verdict != NET_XMIT_DROP && verdict != NET_XMIT_CN;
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
		memcpy(&ends->local, to - sizeof(ends->local), sizeof(ends->local));
		memcpy(&ends->remote, to, sizeof(ends->remote));
	}
}

/* The kernel has applied any new path MTU itself. What is left to learn is that nobody listens. */
static noinline void take_error(struct weft_socket *s, struct sk_buff *skb)
{
	const struct sock_extended_err *err = &SKB_EXT_ERR(skb)->ee;
	struct weft_ends ends = { .vrf = weft_udp_vrf(s->udp, s->index) };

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

	if (unlikely(!s || !is_small(skb) || this_cpu_read(xmit_depth) ||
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
bool weft_udp_attend(struct weft_udp *udp, u16 socket, u64 now)
{
	struct weft_socket *s = socket_at(udp, socket);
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

void weft_udp_leave(struct weft_udp *udp, u16 socket)
{
	struct weft_socket *s = socket_at(udp, socket);

	WRITE_ONCE(s->attended, 0);
	smp_mb(); /* pairs with the barrier in drain_socket() */
	if (pending(s->sock->sk))
		drain_from_task(s, 1);
}

/* UDP queues a packet from its receive handler: in softirq, and under RCU. */
static void socket_ready(struct sock *sk)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (s && unlikely(this_cpu_read(xmit_depth)))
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

/* Opening and closing */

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

static int socket_create(struct weft_udp *udp, struct weft_sockets *set, int family)
{
	struct weft_socket *s = &set->at[set->count];
	int err = sock_create_kern(udp->net, family, SOCK_DGRAM, IPPROTO_UDP, &s->sock);
	struct sock *sk;

	if (err)
		return err;

	s->index = (set - udp->set) * SET_MAX + set->count++;
	s->udp = udp;
	INIT_WORK(&s->work, drain_work);
	sk = s->sock->sk;
	sock_set_rcvbuf(sk, RCVBUF / 2);
#ifdef CONFIG_NET_RX_BUSY_POLL
	WRITE_ONCE(sk->sk_ll_usec, 0);
#endif
	rcu_assign_sk_user_data(sk, s);
	sk->sk_data_ready = socket_ready;
	sk->sk_error_report = socket_error;
	udp_sk(sk)->encap_err_lookup = socket_hook_error;
	s->errored = jiffies - HOOK_PAUSE;
	return enable(s->sock, SOL_UDP, UDP_GRO);
}

/* A port that is bound without SO_REUSEPORT, and to no VRF, is this node's in every VRF. */
static int open_family(struct weft_udp *udp, int family, unsigned int group)
{
	struct weft_sockets *set = udp->set;
	unsigned int i;

	for (i = 0; i < WEFT_OWN_PORTS + group; i++) {
		int err = socket_create(udp, set, family);
		struct socket *sock;

		if (err)
			return err;
		sock = set->at[set->count - 1].sock;
		if (i >= WEFT_OWN_PORTS)
			sock_set_reuseport(sock->sk);
		err = socket_bind(sock, family, i < WEFT_OWN_PORTS ? 0 : weft_port);
		if (err)
			return err;
		if (i < WEFT_OWN_PORTS)
			udp->own[family == AF_INET6][i] = inet_sk(sock->sk)->inet_num;
	}
	return 0;
}

static int open_first(struct weft_udp *udp, struct weft_sockets *set)
{
	unsigned int group = min(num_online_cpus(), GROUP_MAX);
	int err = open_family(udp, AF_INET, group);

	if (!err && IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled())
		err = open_family(udp, AF_INET6, group);
	return err;
}

/* @first, of the first set, shares its port for as long as this takes. */
static int bind_twin(struct socket *twin, struct sock *first)
{
	int shared = first->sk_reuseport, err;

	sock_set_reuseport(twin->sk);
	sock_set_reuseport(first);
	err = socket_bind(twin, first->sk_family, inet_sk(first)->inet_num);
	lock_sock(first);
	first->sk_reuseport = shared;
	release_sock(first);
	return err;
}

/* Gives a VRF's set a twin of each socket in the first. Any that it has may be another VRF's. */
static int fill_set(struct weft_udp *udp, struct weft_sockets *set)
{
	unsigned int i;
	int err = 0;

	for (i = 0; !err && i < udp->set[0].count; i++) {
		struct sock *first = udp->set[0].at[i].sock->sk;

		if (i == set->count)
			err = socket_create(udp, set, first->sk_family);
		if (!err && set->at[i].sock->sk->sk_bound_dev_if != set->vrf)
			err = sock_bindtoindex(set->at[i].sock->sk, set->vrf, true);
		if (!err && !inet_sk(set->at[i].sock->sk)->inet_num)
			err = bind_twin(set->at[i].sock, first);
	}
	return err;
}

/*
 * The current task may have no right to a privileged port. Nor may the sockets be that
 * task's: SO_REUSEPORT would let its own join the group. So they get the kernel's credentials.
 */
static int as_kernel(int (*work)(struct weft_udp *, struct weft_sockets *), struct weft_udp *udp,
		     struct weft_sockets *set)
{
	struct cred *cred = prepare_kernel_cred(&init_task);
	const struct cred *old;
	int err;

	if (!cred)
		return -ENOMEM;
	old = override_creds(cred);
	err = work(udp, set);
	revert_creds(old);
	put_cred(cred);
	return err;
}

static void close_set(struct weft_sockets *set)
{
	unsigned int i;

	if (!set->at)
		return;
	for (i = 0; i < set->count; i++)
		rcu_assign_sk_user_data(set->at[i].sock->sk, NULL);
	synchronize_net();
	for (i = 0; i < set->count; i++) {
		cancel_work_sync(&set->at[i].work);
		sock_release(set->at[i].sock);
	}
	kfree(set->at);
	*set = (struct weft_sockets){};
}

/* The caller has set @udp's ops, net and stats, and zeroed the rest. */
int weft_udp_open(struct weft_udp *udp)
{
	int err;

	mutex_init(&udp->mutex);
	udp->set[0].at = kcalloc(SET_MAX, sizeof(struct weft_socket), GFP_KERNEL);
	err = udp->set[0].at ? as_kernel(open_first, udp, udp->set) : -ENOMEM;
	if (err)
		weft_udp_close(udp);
	if (err == -EADDRINUSE)
		pr_err_ratelimited("weft: UDP port %u is in use, or no ephemeral port is free\n",
				   weft_port);
	return err;
}

static bool is_gone(struct net *net, u32 vrf)
{
	bool gone;

	rcu_read_lock();
	gone = !dev_get_by_index_rcu(net, vrf);
	rcu_read_unlock();
	return gone;
}

/* The set that @vrf has, or else one that is free, or NULL */
static struct weft_sockets *set_for(struct weft_udp *udp, u32 vrf)
{
	struct weft_sockets *set, *free = NULL;

	for (set = &udp->set[WEFT_VRFS_MAX]; set > udp->set; set--) {
		if (set->vrf == vrf)
			return set;
		if (is_gone(udp->net, set->vrf))
			free = set;
	}
	return free;
}

/* Busy polls may name any socket that has taken a packet, so none is closed before the end. */
int weft_udp_enter_vrf(struct weft_udp *udp, u32 vrf)
{
	struct weft_sockets *set;
	int err = -ENOSPC;

	if (!vrf)
		return 0;
	if (mutex_lock_killable(&udp->mutex))
		return -EINTR;
	set = set_for(udp, vrf);
	if (set) {
		WRITE_ONCE(set->vrf, vrf);
		set->at = set->at ?: kcalloc(SET_MAX, sizeof(*set->at), GFP_KERNEL);
		err = set->at ? as_kernel(fill_set, udp, set) : -ENOMEM;
	}
	mutex_unlock(&udp->mutex);
	return err;
}

/* When this returns, nothing more comes in. */
void weft_udp_close(struct weft_udp *udp)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(udp->set); i++)
		close_set(&udp->set[i]);
}
