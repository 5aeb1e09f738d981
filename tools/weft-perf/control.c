// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The TCP socket between the two sides. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "perf.h"

#define CONNECT_TRIES	300	/* of 0.1 s, so the two commands may start in either order */

static int fd = -1;

static void set_option(int sock, int level, int option, int value)
{
	setsockopt(sock, level, option, &value, sizeof(value));
}

static struct addrinfo *look_up(const char *host, const char *port, int family)
{
	struct addrinfo hints = {
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_PASSIVE,
	};
	struct addrinfo *list;
	int err = getaddrinfo(host, port, &hints, &list);

	if (err)
		die("cannot resolve '%s': %s", host ?: port, gai_strerror(err));
	return list;
}

void control_listen(const char *port)
{
	int listener = socket(AF_INET6, SOCK_STREAM, 0);
	struct addrinfo *any = look_up(NULL, port, listener < 0 ? AF_INET : AF_INET6);

	if (listener < 0)
		listener = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0)
		die("cannot make a socket: %s", strerror(errno));
	set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(listener, any->ai_addr, any->ai_addrlen) || listen(listener, 1))
		die("cannot listen on port %s: %s", port, strerror(errno));
	freeaddrinfo(any);

	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		die("cannot accept a client: %s", strerror(errno));
	close(listener);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

static int dial(const struct addrinfo *list)
{
	int err = 0;

	for (; list; list = list->ai_next) {
		fd = socket(list->ai_family, SOCK_STREAM, 0);
		if (fd >= 0 && !connect(fd, list->ai_addr, list->ai_addrlen))
			return 0;
		err = err == ECONNREFUSED ? err : errno;
		if (fd >= 0)
			close(fd);
	}
	return err;
}

void control_connect(const char *host, const char *port)
{
	struct addrinfo *list = look_up(host, port, AF_UNSPEC);
	int err, tries = CONNECT_TRIES;

	while ((err = dial(list)) == ECONNREFUSED && --tries)
		usleep(100000);
	if (err)
		die("cannot reach weft-perf on '%s', port %s: %s", host, port, strerror(err));
	freeaddrinfo(list);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* Every provider is given this address, so that all of them use the same network. */
const char *control_local_ip(void)
{
	static const char mapped[] = "::ffff:";
	static char text[NI_MAXHOST];
	struct sockaddr_storage addr;
	socklen_t len = sizeof(addr);

	if (getsockname(fd, (struct sockaddr *)&addr, &len) ||
	    getnameinfo((struct sockaddr *)&addr, len, text, sizeof(text), NULL, 0, NI_NUMERICHOST))
		die("cannot tell this side's address");
	return strncmp(text, mapped, strlen(mapped)) ? text : text + strlen(mapped);
}

void control_send(const void *data, size_t len)
{
	if (send(fd, data, len, MSG_NOSIGNAL) != (ssize_t)len)
		die("the other side has gone");
}

void control_recv(void *data, size_t len)
{
	if (recv(fd, data, len, MSG_WAITALL) != (ssize_t)len)
		die("the other side has gone");
}

void control_send_words(const uint32_t *words, size_t count)
{
	uint32_t wire[8];

	for (size_t i = 0; i < count; i++)
		wire[i] = htonl(words[i]);
	control_send(wire, count * sizeof(wire[0]));
}

void control_recv_words(uint32_t *words, size_t count)
{
	control_recv(words, count * sizeof(words[0]));
	for (size_t i = 0; i < count; i++)
		words[i] = ntohl(words[i]);
}

/* Waits a millisecond at most. */
bool control_is_readable(void)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1) > 0;
}

void control_check_alive(void)
{
	struct pollfd hangup = { .fd = fd, .events = POLLRDHUP };

	if (poll(&hangup, 1, 0) > 0)
		die("the other side has gone");
}
