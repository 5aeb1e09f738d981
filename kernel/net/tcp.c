// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * TCP sockets on weft_port, which send pages by reference.
 *
 * Each ends in a reset. That drops what it has yet to send, and leaves no orphan to outlive
 * the namespace, which a kernel socket does not hold.
 */
#include <linux/delay.h>
#include <linux/sizes.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/tcp.h>

#include "../base/timer.h"
#include "tcp.h"

#define BACKLOG		128
#define SYNACK_RETRIES	1	/* so that no handshake's timer is set for over 2 s */
#define HANDSHAKE_MS	20
#define BUFFER		SZ_32M	/* each way; half of it fills 200 Gb/s at a round trip of 0.6 ms */
#define UNSENT_MIN	SZ_128K
#define UNSENT_MAX	SZ_4M
#define QUEUE_US	5000

union address {
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Callbacks */

static void on_news(struct sock *sk)
{
	struct weft_tcp *tcp;

	read_lock_bh(&sk->sk_callback_lock);
	tcp = (void *)((uintptr_t)sk->sk_user_data & SK_USER_DATA_PTRMASK);
	if (tcp)
		tcp->ready(tcp);
	read_unlock_bh(&sk->sk_callback_lock);
}

static void on_room(struct sock *sk)
{
	if (!sk->sk_socket || !__sk_stream_is_writeable(sk, 1))
		return;
	clear_bit(SOCK_NOSPACE, &sk->sk_socket->flags);
	on_news(sk);
}

/* Has ready() called from now on. A listener's children inherit all but the pointer. */
void weft_tcp_watch(struct weft_tcp *tcp)
{
	struct sock *sk = tcp->sock->sk;

	lock_sock(sk);
	write_lock_bh(&sk->sk_callback_lock);
	WRITE_ONCE(sk->sk_user_data, (void *)((uintptr_t)tcp | SK_USER_DATA_NOCOPY));
	sk->sk_data_ready = on_news;
	sk->sk_write_space = on_room;
	sk->sk_state_change = on_news;
	write_unlock_bh(&sk->sk_callback_lock);
	release_sock(sk);
}

/* When this returns, ready() is not running and will not be called. */
void weft_tcp_close(struct weft_tcp *tcp)
{
	struct sock *sk;

	if (!tcp->sock)
		return;
	sk = tcp->sock->sk;
	lock_sock(sk);
	write_lock_bh(&sk->sk_callback_lock);
	rcu_assign_sk_user_data(sk, NULL);
	sk->sk_data_ready = tcp->stock.data_ready;
	sk->sk_write_space = tcp->stock.write_space;
	sk->sk_state_change = tcp->stock.state_change;
	write_unlock_bh(&sk->sk_callback_lock);
	release_sock(sk);
	sock_release(tcp->sock);
	tcp->sock = NULL;
}

/*
 * Closes a listener, and waits for the timers of its unfinished handshakes. They refer to the
 * namespace, and some kernels would let them outlive it (CVE-2024-26865).
 */
void weft_tcp_unlisten(struct weft_tcp *tcp)
{
	struct sock *sk;

	if (!tcp->sock)
		return;
	sk = tcp->sock->sk;
	sock_hold(sk);
	weft_tcp_close(tcp);
	synchronize_net(); /* for a SYN that has just found it */
	while (inet_csk_reqsk_queue_len(sk) > 0)
		msleep(HANDSHAKE_MS);
	sock_put(sk);
}

/* Opening */

/* These cost little: one refers to the sender's own pages, and the other is read at once. */
static void size_buffers(struct sock *sk)
{
	sock_set_rcvbuf(sk, BUFFER / 2);
	lock_sock(sk);
	sk->sk_userlocks |= SOCK_SNDBUF_LOCK;
	WRITE_ONCE(sk->sk_sndbuf, BUFFER);
	release_sock(sk);
}

static int create(struct weft_tcp *tcp, struct net *net, bool ipv6)
{
	int err = sock_create_kern(net, ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM, IPPROTO_TCP,
				   &tcp->sock);

	if (err) {
		tcp->sock = NULL;
		return err;
	}
	tcp->stock.data_ready = tcp->sock->sk->sk_data_ready;
	tcp->stock.write_space = tcp->sock->sk->sk_write_space;
	tcp->stock.state_change = tcp->sock->sk->sk_state_change;
	size_buffers(tcp->sock->sk);
	sock_no_linger(tcp->sock->sk);
	tcp_sock_set_nodelay(tcp->sock->sk);
	weft_tcp_watch(tcp);
	return 0;
}

static struct sockaddr_unsized *address(union address *to, bool ipv6, const struct in6_addr *ip,
					u16 port)
{
	memset(to, 0, sizeof(*to));
	if (ipv6) {
		to->v6.sin6_family = AF_INET6;
		to->v6.sin6_port = htons(port);
		to->v6.sin6_addr = *ip;
	} else {
		to->v4.sin_family = AF_INET;
		to->v4.sin_port = htons(port);
		to->v4.sin_addr.s_addr = ip->s6_addr32[3];
	}
	return (struct sockaddr_unsized *)to;
}

static int set_option(struct weft_tcp *tcp, int level, int option, int value)
{
	return tcp->sock->ops->setsockopt(tcp->sock, level, option, KERNEL_SOCKPTR(&value),
					  sizeof(value));
}

/* Each VRF has a listener of its own, so they share the port. */
int weft_tcp_listen(struct weft_tcp *tcp, struct net *net, bool ipv6, u32 vrf)
{
	int err = create(tcp, net, ipv6);
	union address any;

	if (err)
		return err;
	sock_set_reuseport(tcp->sock->sk);
	return sock_bindtoindex(tcp->sock->sk, vrf, true) ?:
	       tcp_sock_set_syncnt(tcp->sock->sk, SYNACK_RETRIES) ?:
	       (ipv6 ? set_option(tcp, SOL_IPV6, IPV6_V6ONLY, 1) : 0) ?:
	       kernel_bind(tcp->sock, address(&any, ipv6, &in6addr_any, weft_port), sizeof(any)) ?:
	       kernel_listen(tcp->sock, BACKLOG);
}

/* Keeps the socket to an interface or a VRF, unless @ifindex is 0. */
int weft_tcp_steer(struct weft_tcp *tcp, int ifindex, u8 tos)
{
	struct sock *sk = tcp->sock->sk;

	return (ifindex ? sock_bindtoindex(sk, ifindex, true) : 0) ?:
	       (sk->sk_family == AF_INET6 ? set_option(tcp, SOL_IPV6, IPV6_TCLASS, tos) :
					    set_option(tcp, SOL_IP, IP_TOS, tos));
}

int weft_tcp_connect(struct weft_tcp *tcp, struct net *net, const struct weft_ends *ends,
		     int ifindex, u8 tos)
{
	bool ipv6 = !ipv6_addr_v4mapped(&ends->remote);
	union address at;
	int err = create(tcp, net, ipv6) ?: weft_tcp_steer(tcp, ifindex, tos) ?:
		  set_option(tcp, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1) ?:
		  kernel_bind(tcp->sock, address(&at, ipv6, &ends->local, 0), sizeof(at)) ?:
		  kernel_connect(tcp->sock, address(&at, ipv6, &ends->remote, weft_port),
				 sizeof(at), O_NONBLOCK);

	return err == -EINPROGRESS ? 0 : err;
}

/* Fills in the two addresses of @ends. Nothing watches @tcp yet. EAGAIN: nobody is waiting. */
int weft_tcp_accept(struct weft_tcp *listener, struct weft_tcp *tcp, struct weft_ends *ends)
{
	int err = kernel_accept(listener->sock, &tcp->sock, O_NONBLOCK);
	const struct sock *sk;

	if (err)
		return err;
	tcp->stock = listener->stock;
	sk = tcp->sock->sk;
	ipv6_addr_set_v4mapped(sk->sk_rcv_saddr, &ends->local);
	ipv6_addr_set_v4mapped(sk->sk_daddr, &ends->remote);
#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6) {
		ends->local = sk->sk_v6_rcv_saddr;
		ends->remote = sk->sk_v6_daddr;
	}
#endif
	return 0;
}

enum weft_tcp_state weft_tcp_state(const struct weft_tcp *tcp)
{
	int state = inet_sk_state_load(tcp->sock->sk);

	if (state == TCP_ESTABLISHED)
		return WEFT_TCP_OPEN;
	return state == TCP_SYN_SENT || state == TCP_SYN_RECV ? WEFT_TCP_CONNECTING :
								WEFT_TCP_BROKEN;
}

/*
 * What the socket has delivered of late in two short round trips and QUEUE_US, and a little more.
 * A pause says nothing against the path, so only a period that ends with bytes waiting lowers it.
 */
static u32 delay_window(struct weft_tcp *tcp, u32 acked, bool waiting)
{
	u32 period = 2 * min_t(u32, tcp_min_rtt(tcp_sk(tcp->sock->sk)), USEC_PER_SEC) + QUEUE_US;
	u64 now = weft_now(), elapsed = now - tcp->rate.since;
	u32 bytes = tcp->rate.since ? acked - tcp->rate.acked : 0;

	if (elapsed >= period) {
		bytes = div64_u64((u64)bytes * period, elapsed);
		tcp->rate.bytes = waiting ? bytes : max(bytes, tcp->rate.bytes);
		tcp->rate.acked = acked;
		tcp->rate.since = now;
	}
	return UNSENT_MIN + min_t(u32, max(bytes, tcp->rate.bytes), BUFFER);
}

/* Call it now and then, since it also notices that the path has become slower. */
struct weft_tcp_progress weft_tcp_progress(struct weft_tcp *tcp)
{
	struct sock *sk = tcp->sock->sk;
	struct weft_tcp_progress progress;

	lock_sock(sk);
	progress.acked = tcp_sk(sk)->bytes_acked;
	progress.waiting = tcp_sk(sk)->write_seq != tcp_sk(sk)->snd_una;
	progress.timed_out = inet_csk(sk)->icsk_retransmits;
	delay_window(tcp, tcp_sk(sk)->snd_una, progress.waiting);
	release_sock(sk);
	return progress;
}

/* Data. Those that return an int give the bytes that they moved, perhaps none, or an error. */

static int none_if_again(int result)
{
	return result == -EAGAIN ? 0 : result;
}

int weft_tcp_write(struct weft_tcp *tcp, void *bytes, u32 len)
{
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };

	return none_if_again(kernel_sendmsg(tcp->sock, &msg, &(struct kvec){ bytes, len }, 1, len));
}

int weft_tcp_read(struct weft_tcp *tcp, void *bytes, u32 len)
{
	struct msghdr msg = {};

	return none_if_again(kernel_recvmsg(tcp->sock, &msg, &(struct kvec){ bytes, len }, 1, len,
					    MSG_DONTWAIT));
}

static u32 room(struct weft_tcp *tcp, bool striped)
{
	const struct tcp_sock *tp = tcp_sk(tcp->sock->sk);
	u32 acked = READ_ONCE(tp->snd_una), unacked = READ_ONCE(tp->write_seq) - acked;
	u32 window = striped ? delay_window(tcp, acked, unacked) : U32_MAX;

	if (!sk_stream_is_writeable(tcp->sock->sk) || unacked >= window)
		return 0;
	return min(tp->notsent_lowat, window - unacked);
}

/*
 * A socket is given only what it will send in about a millisecond, so that jobs take turns. If data
 * is @striped over several, nor may it fill a queue with what another could have sent sooner.
 * Returns the bytes to give it, or else 0, and then ready() is called when that may have changed.
 */
u32 weft_tcp_room(struct weft_tcp *tcp, bool striped)
{
	struct sock *sk = tcp->sock->sk;
	unsigned long rate = READ_ONCE(sk->sk_pacing_rate) / MSEC_PER_SEC;
	u32 bytes;

	WRITE_ONCE(tcp_sk(sk)->notsent_lowat, clamp_t(unsigned long, rate, UNSENT_MIN, UNSENT_MAX));
	bytes = room(tcp, striped);
	if (bytes)
		return bytes;
	set_bit(SOCK_NOSPACE, &tcp->sock->flags);
	smp_mb__after_atomic(); /* pairs with tcp_check_space() */
	return room(tcp, striped);
}

/* The socket takes references of its own to the pages. After @more, splice or push again. */
int weft_tcp_splice(struct weft_tcp *tcp, const struct bio_vec *vec, unsigned int count, u32 len,
		    bool more)
{
	return none_if_again(weft_sock_splice(tcp->sock, vec, count, len,
					      MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0)));
}

void weft_tcp_push(struct weft_tcp *tcp)
{
	tcp_sock_set_nodelay(tcp->sock->sk);
}

/* Shows @actor what has come, where it lies, until that has set desc->count to 0. */
int weft_tcp_consume(struct weft_tcp *tcp, read_descriptor_t *desc, sk_read_actor_t actor)
{
	struct sock *sk = tcp->sock->sk;
	int result;

	if (skb_queue_empty_lockless(&sk->sk_receive_queue))
		return 0;
	lock_sock(sk);
	result = sk->sk_state == TCP_ESTABLISHED ? tcp_read_sock(sk, desc, actor) : -ECONNRESET;
	release_sock(sk);
	return result;
}
