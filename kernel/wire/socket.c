// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The way in: a fixed group of UDP sockets for each family, emptied from their
 * data-ready callback. The encapsulation hook is shorter, but the kernel splits
 * every aggregate before calling it, and queues no ICMP errors while it is in use.
 * So a socket has the hook only while all that comes is small packets.
 */
#include <linux/errqueue.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <net/ipv6.h>
#include <net/udp.h>

#include "compat.h"
#include "greeting.h"
#include "input.h"
#include "socket.h"

#define GROUP_MAX	16U
#define RCVBUF		SZ_16M
#define SOCKET_BUDGET	64
#define ATTEND_US	200
#define HOOK_STREAK	256		/* small packets in a row pay for splitting one aggregate */
#define HOOK_PAUSE	(2 * HZ)	/* after an ICMP error; longer than any backoff */

u16 weft_port __read_mostly = 919;
module_param_named(port, weft_port, ushort, 0444);
MODULE_PARM_DESC(port, "UDP port, below 1024 and the same on every node (default 919)");

struct weft_socket {
	struct weft_node *node;
	struct socket *sock;
	struct work_struct work;	/* continues when the budget is spent */
	unsigned long draining;
	u32 attended;		/* when a busy poll last looked, or 0 */
	u32 streak;		/* the drainer's */
	unsigned long errored;	/* in jiffies */
	u8 index;
};

struct weft_sockets {
	unsigned int count;
	struct weft_socket at[];
};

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
	struct weft_greeting quoted = {};
	struct weft_ends ends;

	if (err->ee_errno == ECONNREFUSED &&
	    (err->ee_origin == SO_EE_ORIGIN_ICMP || err->ee_origin == SO_EE_ORIGIN_ICMP6) &&
	    !skb_copy_bits(skb, 0, &quoted, offsetofend(struct weft_greeting, token))) {
		quoted_ends(skb, &ends);
		weft_greeting_bounced(s->node, &ends, &quoted);
	}
	consume_skb(skb);
}

static bool pending(struct sock *sk)
{
	return !skb_queue_empty_lockless(&sk->sk_receive_queue) ||
	       !skb_queue_empty_lockless(&udp_sk(sk)->reader_queue) ||
	       !skb_queue_empty_lockless(&sk->sk_error_queue);
}

/* No segment of an aggregate of ours is so small, but for its last. */
static bool is_small(const struct sk_buff *skb)
{
	return skb->len < WEFT_MTU_MIN;
}

/* Whether no earlier packet is queued, or with a drainer. */
static bool is_clear(struct weft_socket *s, struct sock *sk)
{
	if (pending(sk))
		return false;
	/* Pairs with test_and_set_bit() in drain_socket() and weft_socket_attend(). */
	smp_rmb();
	return !test_bit(0, &s->draining);
}

/* Called as socket_ready() is, with the checksum verified. Returns 1 to have @skb queued. */
static __flatten int socket_hook(struct sock *sk, struct sk_buff *skb)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (unlikely(!s || !is_small(skb) || weft_in_xmit() || READ_ONCE(s->attended) ||
		     !is_clear(s, sk)))
		return 1;

	__skb_pull(skb, sizeof(struct udphdr));
	weft_input(s->node, skb, s->index);
	weft_stat(s->node, WEFT_STAT_UNQUEUED);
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

	if (!s || udp_hdr(skb)->source != htons(weft_port))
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
		weft_stat(s->node, WEFT_STAT_DROP_CHECKSUM);
	else
		weft_input(s->node, skb, s->index);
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
 * for the next call. Preemption stays off until weft_socket_leave().
 */
bool weft_socket_attend(struct weft_node *node, u8 index, u64 now)
{
	struct weft_socket *s = &node->sockets->at[index];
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
		weft_stat(node, WEFT_STAT_ATTENDED);
	}
	rcu_read_unlock();
	local_bh_enable();
	return true;
}

void weft_socket_leave(struct weft_node *node, u8 index)
{
	struct weft_socket *s = &node->sockets->at[index];

	WRITE_ONCE(s->attended, 0);
	smp_mb(); /* pairs with the barrier in drain_socket() */
	if (pending(s->sock->sk))
		drain_from_task(s, 1);
}

/* UDP queues a packet from its receive handler: in softirq, and under RCU. */
static void socket_ready(struct sock *sk)
{
	struct weft_socket *s = rcu_dereference_sk_user_data(sk);

	if (s && unlikely(weft_in_xmit()))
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

static int socket_bind(struct socket *sock, int family)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htons(weft_port) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(weft_port) };

	if (family == AF_INET)
		return enable(sock, SOL_IP, IP_RECVERR) ?:
		       kernel_bind(sock, (struct sockaddr_unsized *)&any4, sizeof(any4));
	return enable(sock, SOL_IPV6, IPV6_V6ONLY) ?: enable(sock, SOL_IPV6, IPV6_RECVERR) ?:
	       kernel_bind(sock, (struct sockaddr_unsized *)&any6, sizeof(any6));
}

static int socket_open(struct weft_node *node, int family)
{
	struct weft_socket *s = &node->sockets->at[node->sockets->count];
	int err = sock_create_kern(node->net, family, SOCK_DGRAM, IPPROTO_UDP, &s->sock);
	struct sock *sk;

	if (err)
		return err;

	s->index = node->sockets->count++;
	s->node = node;
	INIT_WORK(&s->work, drain_work);
	sk = s->sock->sk;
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
	return enable(s->sock, SOL_UDP, UDP_GRO) ?: socket_bind(s->sock, family);
}

static int group_open(struct weft_node *node, unsigned int size)
{
	unsigned int i;
	int err = 0;

	for (i = 0; i < size && !err; i++) {
		err = socket_open(node, AF_INET);
		if (!err && IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled())
			err = socket_open(node, AF_INET6);
	}
	return err;
}

/*
 * Whoever opens the device first causes this, and need not be allowed to bind a
 * privileged port. Nor should the sockets be theirs: SO_REUSEPORT would let
 * their own join the group. So it runs with the kernel's credentials.
 */
int weft_sockets_open(struct weft_node *node)
{
	unsigned int size = min(num_online_cpus(), GROUP_MAX);
	const struct cred *old;
	struct cred *cred;
	int err;

	node->sockets = kzalloc(struct_size(node->sockets, at, 2 * size), GFP_KERNEL);
	if (!node->sockets)
		return -ENOMEM;
	cred = prepare_kernel_cred(&init_task);
	if (!cred) {
		kfree(node->sockets);
		return -ENOMEM;
	}

	old = override_creds(cred);
	err = group_open(node, size);
	revert_creds(old);
	put_cred(cred);
	if (err) {
		weft_sockets_close(node);
		if (err == -EADDRINUSE)
			pr_err_ratelimited("weft: UDP port %u is in use\n", weft_port);
	}
	return err;
}

/* When this returns, nothing more comes in. */
void weft_sockets_close(struct weft_node *node)
{
	struct weft_sockets *sockets = node->sockets;
	unsigned int i;

	for (i = 0; i < sockets->count; i++)
		rcu_assign_sk_user_data(sockets->at[i].sock->sk, NULL);
	synchronize_net();
	for (i = 0; i < sockets->count; i++) {
		cancel_work_sync(&sockets->at[i].work);
		sock_release(sockets->at[i].sock);
	}
	kfree(sockets);
}
