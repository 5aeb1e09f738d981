// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: stream weft|tcp PORT [HOST [SECONDS]]
 *
 * Measures a weft stream or a TCP socket. With no HOST it serves one client. The
 * client spends SECONDS (default 1) on each of two figures, and prints them:
 *
 *	rtt_us N	the median round trip of 64 bytes
 *	mb_per_s N	millions of bytes a second, one way, in writes of 64 KiB
 *
 * Both ends poll and never block, which is also where TCP is at its best.
 */
#include <errno.h>
#include <error.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

#define SMALL		64
#define BLOCK		(64U << 10)
#define SAMPLES_MAX	(1U << 20)
#define WARM_UP_SHARE	0.1
#define SPINS		1024	/* empty polls before a peer on the same CPU gets a turn */
#define CONNECT_TRIES	100
#define CONNECT_GAP_US	100000

/* The first byte of each message says what comes next. */
enum next {
	NEXT_SAME,
	NEXT_ANSWER,	/* after a block: the server answers, and blocks go on */
	NEXT_PHASE,	/* it answers, and this kind of message is over */
};

/* One of the two is in use. */
static struct weft_stream *stream;
static int sock = -1;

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
	return stream ? weft_stream_send(stream, bytes, len, WEFT_STREAM_DONTWAIT) :
			or_errno(send(sock, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static ssize_t try_recv(char *bytes, size_t len)
{
	return stream ? weft_stream_recv(stream, bytes, len, WEFT_STREAM_DONTWAIT) :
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

static void serve(void)
{
	do {
		move(try_recv, SMALL);
		move(try_send, SMALL);
	} while (buf[0] != NEXT_PHASE);
	do {
		move(try_recv, BLOCK);
		if (buf[0] != NEXT_SAME)
			move(try_send, SMALL);
	} while (buf[0] != NEXT_PHASE);
}

static void ask(size_t len, enum next next)
{
	buf[0] = next;
	move(try_send, len);
	move(try_recv, SMALL);
}

static int by_value(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* The clock is read while the bytes are on their way. The first sample is only a start. */
static double median_round_trip(double seconds)
{
	static int64_t samples[SAMPLES_MAX];
	int64_t last = now_ns(), end = last + (int64_t)(seconds * 1e9), median;
	size_t count = 0;

	buf[0] = NEXT_SAME;
	do {
		int64_t start = last;

		move(try_send, SMALL);
		last = now_ns();
		samples[count++] = last - start;
		move(try_recv, SMALL);
	} while (count < 2 || (last < end && count < SAMPLES_MAX));
	qsort(samples + 1, count - 1, sizeof(*samples), by_value);
	median = samples[(count + 1) / 2];
	return (double)median / 1e9;
}

/* The clock stops when the server has had every byte. */
static double bandwidth(double seconds, enum next next)
{
	int64_t start = now_ns(), end = start + (int64_t)(seconds * 1e9), bytes = BLOCK;

	buf[0] = NEXT_SAME;
	while (now_ns() < end) {
		move(try_send, BLOCK);
		bytes += BLOCK;
	}
	ask(BLOCK, next);
	return (double)bytes * 1e9 / (double)(now_ns() - start);
}

static void measure(double seconds)
{
	median_round_trip(seconds * WARM_UP_SHARE);
	printf("rtt_us %.2f\n", median_round_trip(seconds) * 1e6);
	ask(SMALL, NEXT_PHASE);
	bandwidth(seconds * WARM_UP_SHARE, NEXT_ANSWER);
	printf("mb_per_s %.1f\n", bandwidth(seconds, NEXT_PHASE) / 1e6);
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
	char *port_end = "", *seconds_end = "";
	unsigned long port = argc > 2 ? strtoul(argv[2], &port_end, 10) : 0;
	double seconds = argc > 4 ? strtod(argv[4], &seconds_end) : 1;
	struct weft_domain_attr attr = { .flags = WEFT_DOMAIN_UNLOCKED };
	struct weft_domain *domain = NULL;

	if (argc > 5 || !port || port > UINT16_MAX || *port_end || !(seconds > 0) || *seconds_end ||
	    (strcmp(argv[1], "weft") && strcmp(argv[1], "tcp")))
		error(2, 0, "usage: stream weft|tcp PORT [HOST [SECONDS]]");
	if (!strcmp(argv[1], "weft"))
		check(weft_domain_open(&attr, &domain), "/dev/weft");

	if (argc > 3)
		connect_to(domain, argv[3], port);
	else if (domain)
		accept_weft(domain, port);
	else
		accept_tcp(port);
	if (!domain)
		set_option(sock, IPPROTO_TCP, TCP_NODELAY, 1);

	if (argc > 3)
		measure(seconds);
	else
		serve();
	if (domain)
		weft_stream_close(stream);
	return 0;
}
