/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_TCP_H
#define _WEFT_TCP_H

#include <linux/bvec.h>
#include <linux/net.h>

#include "route.h"

/* A TCP socket on which nothing ever waits for the network. All calls may sleep. */
struct weft_tcp {
	/* From any context but hard interrupts: there is something to read, room, or news. */
	void (*ready)(struct weft_tcp *tcp);
	struct socket *sock;	/* NULL while it is closed */
	struct {
		void (*data_ready)(struct sock *sk);
		void (*write_space)(struct sock *sk);
		void (*state_change)(struct sock *sk);
	} stock;
	struct {
		u64 since;	/* the start of this period, or 0 */
		u32 acked;	/* the sequence number then */
		u32 bytes;	/* that the period before it delivered */
	} rate;
};

enum weft_tcp_state {
	WEFT_TCP_CONNECTING,
	WEFT_TCP_OPEN,
	WEFT_TCP_BROKEN,
};

struct weft_tcp_progress {
	u64 acked;		/* bytes, since the start */
	bool waiting;		/* some are not acknowledged, */
	bool timed_out;		/* and have been sent again for that */
};

/* These three need the kernel's credentials. After a failure too, close @tcp. */
int weft_tcp_listen(struct weft_tcp *tcp, struct net *net, bool ipv6, u32 vrf);
int weft_tcp_connect(struct weft_tcp *tcp, struct net *net, const struct weft_ends *ends,
		     int ifindex, u8 tos);
int weft_tcp_steer(struct weft_tcp *tcp, int ifindex, u8 tos);

int weft_tcp_accept(struct weft_tcp *listener, struct weft_tcp *tcp, struct weft_ends *ends);
void weft_tcp_watch(struct weft_tcp *tcp);
void weft_tcp_close(struct weft_tcp *tcp);
void weft_tcp_unlisten(struct weft_tcp *tcp);
enum weft_tcp_state weft_tcp_state(const struct weft_tcp *tcp);
struct weft_tcp_progress weft_tcp_progress(struct weft_tcp *tcp);

int weft_tcp_write(struct weft_tcp *tcp, void *bytes, u32 len);
int weft_tcp_read(struct weft_tcp *tcp, void *bytes, u32 len);
u32 weft_tcp_room(struct weft_tcp *tcp, bool striped);
int weft_tcp_splice(struct weft_tcp *tcp, const struct bio_vec *vec, unsigned int count, u32 len,
		    bool more);
void weft_tcp_push(struct weft_tcp *tcp);
int weft_tcp_consume(struct weft_tcp *tcp, read_descriptor_t *desc, sk_read_actor_t actor);

#endif /* _WEFT_TCP_H */
