/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The wire format for user space, and a UDP socket from which to speak it by hand. */
#ifndef SELFTESTS_WIRE_PEER_H
#define SELFTESTS_WIRE_PEER_H

#include <endian.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "raw.h"

typedef uint8_t u8;
#define __packed	__attribute__((packed))

#include "kernel/wire/format.h"

/* Bound to @port, or to any if that is 0, in the calling thread's node */
static inline int wire_socket(uint16_t port)
{
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct timeval patience = { .tv_sec = test_ms(RAW_PATIENCE_MS) / 1000 };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof(own)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)))
		test_die("open a socket on port %u", port);
	return fd;
}

static inline uint16_t wire_port(void)
{
	static struct weft_node_info info;

	if (!info.port)
		test_node_info(NULL, &info);
	return info.port;
}

static inline void wire_send(int fd, const struct test_node *to, const void *packet, size_t len)
{
	struct sockaddr_in peer = { .sin_family = AF_INET, .sin_port = htons(wire_port()) };

	memcpy(&peer.sin_addr, to->addr4 + 12, sizeof(peer.sin_addr));
	if (sendto(fd, packet, len, 0, (struct sockaddr *)&peer, sizeof(peer)) < 0)
		test_die("send a packet");
}

/* Waits for a greeting, and passes over other packets. */
static inline struct weft_greeting wire_greeting(int fd)
{
	struct weft_greeting greeting = {};

	while (!WEFT_PKT_IS_GREETING(greeting.type)) {
		if (recv(fd, &greeting, sizeof(greeting), 0) < 0)
			test_die("wait for a greeting");
	}
	return greeting;
}

#endif /* SELFTESTS_WIRE_PEER_H */
