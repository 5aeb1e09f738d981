/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The wire format for user space, and a UDP socket from which to speak it by hand. */
#ifndef SELFTESTS_WIRE_PEER_H
#define SELFTESTS_WIRE_PEER_H

#include <endian.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "noise.h"
#include "raw.h"

typedef uint8_t u8;
typedef uint32_t u32;
#define __packed	__attribute__((packed))

#include "kernel/transport/format.h"

/* A packet of a link's own channel */
struct wire_record {
	struct weft_envelope envelope;
	struct weft_header header;
	struct weft_record record;
	uint8_t tag[WEFT_TAG];
} __packed;

/* Encrypts or decrypts a packet that has an envelope, in place. Says if its tag is right. */
static inline bool wire_cipher(const uint8_t *key, void *packet, size_t size, bool encrypt)
{
	const struct weft_envelope *envelope = packet;
	bool ping = envelope->type == WEFT_PKT_PING || envelope->type == WEFT_PKT_PONG;
	size_t clear = ping ? WEFT_PING_CLEAR : sizeof(*envelope);

	return size >= clear + WEFT_TAG &&
	       noise_cipher(key, be64toh(envelope->nonce), packet, clear, (uint8_t *)packet + clear,
			    size - clear - WEFT_TAG, encrypt);
}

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

/* Sends a packet, and returns whether the counter @stat of the node @to then rises. */
static inline bool wire_dropped(int fd, const struct test_node *to, const void *packet, size_t len,
				unsigned int stat)
{
	uint64_t before = test_node_stat(to, stat);

	wire_send(fd, to, packet, len);
	return raw_eventually(test_node_stat(to, stat) > before);
}

/* Waits for a greeting of either size, and passes over other packets. */
static inline struct weft_handshake wire_handshake(int fd)
{
	struct weft_handshake packet;

	do {
		packet = (struct weft_handshake){};
		if (recv(fd, &packet, sizeof(packet), 0) < 0)
			test_die("wait for a greeting");
	} while (!WEFT_PKT_IS_GREETING(packet.g.type));
	return packet;
}

static inline struct weft_greeting wire_greeting(int fd)
{
	return wire_handshake(fd).g;
}

static inline struct weft_handshake wire_hello(const uint8_t *source, const uint8_t *target,
					       uint64_t node, uint64_t token)
{
	struct weft_handshake hello = {
		.g.type = WEFT_PKT_HELLO,
		.g.version = WEFT_WIRE_VERSION,
		.g.oldest = WEFT_WIRE_OLDEST,
		.g.node = htobe64(node),
		.g.token = htobe64(token),
	};

	memcpy(hello.source, source, sizeof(hello.source));
	memcpy(hello.target, target, sizeof(hello.target));
	return hello;
}

/* For either end of @join, under the key that test_node_keys() calls @key */
static inline void wire_noise_start(struct noise *noise, char key,
				    const struct weft_handshake *join)
{
	uint8_t bytes[WEFT_KEY_SIZE];

	test_fill(bytes, sizeof(bytes), key);
	noise_start(noise, bytes, join, offsetof(struct weft_handshake, noise));
}

/* The terms that agree with @call */
static inline struct weft_terms wire_terms(const struct weft_handshake *call)
{
	return (struct weft_terms){
		.node = call->g.node, .token = call->g.token, .mtu = htobe16(1400),
		.version = call->g.version, .oldest = call->g.oldest,
	};
}

/* Makes @call, which has its cookie, a JOIN. */
static inline void wire_join(struct weft_handshake *call, struct noise *noise, char key,
			     struct weft_terms terms)
{
	call->g.type = WEFT_PKT_JOIN;
	wire_noise_start(noise, key, call);
	noise_write(noise, call->noise, &terms, sizeof(terms));
}

/* All that passes @node's eth0. @type is SOCK_RAW for frames, or SOCK_DGRAM for IP packets. */
static inline int wire_capture(const struct test_node *node, int type)
{
	struct sockaddr_ll link = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL) };
	int origin = test_node_visit(node), size = 32 << 20;
	int fd = socket(AF_PACKET, type | SOCK_NONBLOCK, 0);

	link.sll_ifindex = if_nametoindex("eth0");
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) ||
	    bind(fd, (struct sockaddr *)&link, sizeof(link)))
		test_die("capture");
	test_node_leave(origin);
	return fd;
}

#endif /* SELFTESTS_WIRE_PEER_H */
