// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: stream PORT [HOST [TURNS]]
 *
 * Measures a weft stream beside a TCP socket. With no HOST it serves one client. The
 * two take TURNS (default 10) brief turns each, and the client prints a line for each:
 *
 *	weft|tcp rtt_us N	the median round trip of 64 bytes
 *	weft|tcp mb_per_s N	millions of bytes a second, one way, in writes of 64 KiB
 *
 * Both ends poll and never block, which is also where TCP is at its best.
 */
#include <errno.h>
#include <error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

#define SMALL		64
#define BLOCK		(64U << 10)
#define SAMPLES_MAX	(1U << 20)
#define TURN_NS		40000000
#define TURNS_MAX	1000
#define SPINS		1024	/* empty polls before a peer on the same CPU gets a turn */
#define CONNECT_TRIES	100
#define CONNECT_GAP_US	100000

/* The first byte of each message says what comes next. */
enum next {
	NEXT_SAME,
	NEXT_TURN,	/* the server answers, and it is the other's turn */
	NEXT_PHASE,	/* that, and this kind of message is over */
};

static struct weft_stream *stream;
static int sock = -1;
static bool on_weft = true;
static char buf[BLOCK];

static ssize_t check(ssize_t result, const char *what)
{
	if (result < 0)
		error(1, (int)-result, "%s", what);
	return result;
}

static ssize_t or_errno(ssize_t result)
{
	return result < 0 ? -errno : result;
}

static ssize_t try_send(char *bytes, size_t len)
{
	return on_weft ? weft_stream_send(stream, bytes, len, WEFT_STREAM_DONTWAIT) :
			 or_errno(send(sock, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static ssize_t try_recv(char *bytes, size_t len)
{
	return on_weft ? weft_stream_recv(stream, bytes, len, WEFT_STREAM_DONTWAIT) :
			 or_errno(recv(sock, bytes, len, MSG_DONTWAIT));
}

static void move(ssize_t (*attempt)(char *bytes, size_t len), size_t len)
{
	unsigned int idle = 0;

	for (size_t done = 0; done < len;) {
		ssize_t moved = attempt(buf + done, len - done);

		if (moved != -EAGAIN)
			done += check(moved ?: -EPIPE, "the connection");
		else if (++idle % SPINS == 0)
			sched_yield();
	}
}

static int64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void serve(size_t len)
{
	do {
		move(try_recv, len);
		if (len == SMALL || buf[0] != NEXT_SAME)
			move(try_send, SMALL);
		if (buf[0] != NEXT_SAME)
			on_weft = !on_weft;
	} while (buf[0] != NEXT_PHASE);
}

static void end_turn(size_t len, enum next next)
{
	buf[0] = next;
	move(try_send, len);
	move(try_recv, SMALL);
	on_weft = !on_weft;
}

static int by_value(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* The clock is read while the bytes are on their way. The first sample is only a start. */
static double round_trip_us(enum next next)
{
	static int64_t samples[SAMPLES_MAX];
	int64_t last = now_ns(), end = last + TURN_NS, median;
	size_t count = 0;

	buf[0] = NEXT_SAME;
	do {
		int64_t start = last;

		move(try_send, SMALL);
		last = now_ns();
		samples[count++] = last - start;
		move(try_recv, SMALL);
	} while (count < 2 || (last < end && count < SAMPLES_MAX));
	end_turn(SMALL, next);
	qsort(samples + 1, count - 1, sizeof(*samples), by_value);
	median = samples[(count + 1) / 2];
	return (double)median / 1e3;
}

/* The clock stops when the server has had every byte. */
static double mb_per_s(enum next next)
{
	int64_t start = now_ns(), end = start + TURN_NS, bytes = BLOCK;

	buf[0] = NEXT_SAME;
	while (now_ns() < end) {
		move(try_send, BLOCK);
		bytes += BLOCK;
	}
	end_turn(BLOCK, next);
	return (double)bytes * 1e3 / (double)(now_ns() - start);
}

/* The first turn of each is for warming up. */
static void measure(const char *name, double (*turn)(enum next next), unsigned long turns)
{
	turn(NEXT_TURN);
	turn(NEXT_TURN);
	while (turns--) {
		printf("weft %s %.2f\n", name, turn(NEXT_TURN));
		printf("tcp %s %.2f\n", name, turn(turns ? NEXT_TURN : NEXT_PHASE));
	}
}

static void accept_weft(struct weft_domain *domain, uint16_t port)
{
	struct weft_stream *listener;

	check(weft_stream_open(domain, &listener), "open");
	check(weft_stream_listen(listener, &(struct weft_name){ .id = port }, 1), "listen");
	check(weft_stream_incoming(listener, &stream, -1), "accept");
	check(weft_stream_accept(stream), "accept");
	weft_stream_close(listener);
}

static int connect_weft(struct weft_domain *domain, const struct weft_name *name)
{
	int err;

	check(weft_stream_open(domain, &stream), "open");
	err = weft_stream_connect(stream, name, -1);
	if (err)
		weft_stream_close(stream);
	return err;
}

static void set_option(int fd, int level, int option, int value)
{
	check(or_errno(setsockopt(fd, level, option, &value, sizeof(value))), "setsockopt");
}

static void accept_tcp(uint16_t port)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	int listener = (int)check(or_errno(socket(AF_INET6, SOCK_STREAM, 0)), "socket");

	set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
	set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	check(or_errno(bind(listener, (struct sockaddr *)&any, sizeof(any))), "bind");
	check(or_errno(listen(listener, 1)), "listen");
	sock = (int)check(or_errno(accept(listener, NULL, NULL)), "accept");
	close(listener);
}

static int connect_tcp(const struct weft_name *name)
{
	struct sockaddr_storage addr;
	struct sockaddr *sa = (struct sockaddr *)&addr;
	socklen_t len = check(weft_name_to_sockaddr(name, sa, sizeof(addr)), "address");
	int err;

	sock = (int)check(or_errno(socket(addr.ss_family, SOCK_STREAM, 0)), "socket");
	err = (int)or_errno(connect(sock, sa, len));
	if (err)
		close(sock);
	return err;
}

/* The server may still be starting. */
static void connect_to(struct weft_domain *domain, const char *host, uint16_t port)
{
	struct weft_name name;
	int err, tries = 0;

	check(weft_resolve(host, port, &name), host);
	while ((err = domain ? connect_weft(domain, &name) : connect_tcp(&name)) &&
	       (err == -ECONNREFUSED || err == -ENOPROTOOPT) && ++tries < CONNECT_TRIES)
		usleep(CONNECT_GAP_US);
	check(err, host);
}

int main(int argc, char **argv)
{
	char *port_end = "", *turns_end = "";
	unsigned long port = argc > 1 ? strtoul(argv[1], &port_end, 10) : 0;
	unsigned long turns = argc > 3 ? strtoul(argv[3], &turns_end, 10) : 10;
	struct weft_domain_attr attr = { .flags = WEFT_DOMAIN_UNLOCKED };
	struct weft_domain *domain;

	if (argc > 4 || !port || port > UINT16_MAX || *port_end || !turns || turns > TURNS_MAX ||
	    *turns_end)
		error(2, 0, "usage: stream PORT [HOST [TURNS]]");
	check(weft_domain_open(&attr, &domain), "/dev/weft");

	if (argc > 2) {
		connect_to(domain, argv[2], port);
		connect_to(NULL, argv[2], port);
	} else {
		accept_weft(domain, port);
		accept_tcp(port);
	}
	set_option(sock, IPPROTO_TCP, TCP_NODELAY, 1);

	if (argc > 2) {
		measure("rtt_us", round_trip_us, turns);
		measure("mb_per_s", mb_per_s, turns);
	} else {
		serve(SMALL);
		serve(BLOCK);
	}
	weft_stream_close(stream);
	return 0;
}
