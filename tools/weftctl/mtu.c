// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The real MTU of a path, by ICMP echoes that may not be fragmented. The module
 * learns it only by losing bulk data, which needs a process at the other end.
 */
#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "weftctl.h"

#define SMALL		128	/* bytes that any path carries */
#define COPIES		3	/* of each probe, so that chance loss does not count */
#define PATIENCE_US	1000000

/* The same in both families */
struct echo {
	uint8_t type;
	uint8_t code;
	uint16_t checksum;
	uint16_t id;
	uint16_t sequence;
};

struct prober {
	int fd;
	bool ipv4;
	bool raw;
	uint16_t sequence;
	struct sockaddr_storage to;
};

void make_sockaddr(struct sockaddr_storage *to, const uint8_t *ip, uint16_t port)
{
	struct weft_name name = {};

	memcpy(name.ip, ip, sizeof(name.ip));
	weft_name_to_sockaddr(&name, (struct sockaddr *)to, sizeof(*to));
	if (to->ss_family == AF_INET)
		((struct sockaddr_in *)to)->sin_port = htons(port);
	else
		((struct sockaddr_in6 *)to)->sin6_port = htons(port);
}

/* Under "ip vrf exec" a socket has its VRF's device, which only root may change. */
int follow_rail(int fd, const struct weft_rail_info *rail)
{
	struct sockaddr_storage from;

	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &rail->ifindex, sizeof(rail->ifindex)) &&
	    errno != EPERM)
		return -1;
	make_sockaddr(&from, rail->local, 0);
	return bind(fd, (struct sockaddr *)&from, sizeof(from));
}

static int open_socket(struct prober *p, const struct host *host, const struct weft_rail_info *rail)
{
	int family = p->ipv4 ? AF_INET : AF_INET6;
	int protocol = p->ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	int dont_fragment = IP_PMTUDISC_DO;

	make_sockaddr(&p->to, host->ip, 0);
	p->fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, protocol);
	p->raw = p->fd < 0;
	if (p->raw)
		p->fd = socket(family, SOCK_RAW | SOCK_CLOEXEC, protocol);
	if (p->fd < 0)
		return -errno;
	if (setsockopt(p->fd, p->ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
		       p->ipv4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, &dont_fragment,
		       sizeof(dont_fragment)) ||
	    (rail->node && follow_rail(p->fd, rail)) ||
	    connect(p->fd, (struct sockaddr *)&p->to, sizeof(p->to)))
		return -errno;
	return 0;
}

/* What the kernel believes now, up to @limit. Connecting looks the route up again. */
static unsigned int route_mtu(const struct prober *p, unsigned int limit)
{
	socklen_t len = sizeof(int);
	unsigned int mtu;

	if (connect(p->fd, (const struct sockaddr *)&p->to, sizeof(p->to)) ||
	    getsockopt(p->fd, p->ipv4 ? IPPROTO_IP : IPPROTO_IPV6, p->ipv4 ? IP_MTU : IPV6_MTU,
		       &mtu, &len))
		return limit;
	return mtu < limit ? mtu : limit;
}

static void send_echo(const struct prober *p, unsigned int size)
{
	static uint8_t packet[IP_MAXPACKET];
	struct echo echo = {
		.type = p->ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST,
		.id = htons(getpid()),
		.sequence = htons(p->sequence),
	};
	/* The rest is zeros. For IPv6 the kernel computes this. */
	uint32_t sum = (echo.type << 8) + ntohs(echo.id) + p->sequence;

	sum = (sum & 0xffff) + (sum >> 16);
	echo.checksum = htons(~(sum + (sum >> 16)));
	memcpy(packet, &echo, sizeof(echo));
	send(p->fd, packet, size - (p->ipv4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr)), 0);
}

static bool receive_reply(const struct prober *p)
{
	uint8_t packet[SMALL];
	ssize_t len = recv(p->fd, packet, sizeof(packet), MSG_DONTWAIT);
	size_t skip = len > 0 && p->raw && p->ipv4 ? (packet[0] & 0xf) * 4 : 0;
	struct echo echo;

	if (len < (ssize_t)(skip + sizeof(echo)))
		return false;
	memcpy(&echo, packet + skip, sizeof(echo));
	return echo.type == (p->ipv4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY) &&
	       echo.sequence == htons(p->sequence) && (!p->raw || echo.id == htons(getpid()));
}

/* Whether an IP packet of @size bytes is echoed */
static bool passes(struct prober *p, unsigned int size, uint64_t wait_us)
{
	struct pollfd readable = { .fd = p->fd, .events = POLLIN };

	p->sequence++;
	for (int i = 0; i < COPIES; i++) {
		uint64_t deadline, now;

		send_echo(p, size);
		deadline = now_us() + wait_us / COPIES;
		while ((now = now_us()) < deadline) {
			if (poll(&readable, 1, (deadline - now) / 1000 + 1) > 0 && receive_reply(p))
				return true;
		}
	}
	/* This process may have been held up. */
	for (int i = 0; i < 4 * COPIES && poll(&readable, 1, 0) > 0; i++)
		if (receive_reply(p))
			return true;
	return false;
}

static unsigned int bisect(struct prober *p, unsigned int good, unsigned int bad, uint64_t wait_us)
{
	while (bad - good > 1) {
		unsigned int size = (good + bad) / 2;

		if (passes(p, size, wait_us))
			good = size;
		else
			bad = size;
	}
	return good;
}

static int search(struct prober *p, unsigned int limit, struct path_mtu *mtu)
{
	uint64_t start = now_us(), wait_us;

	if (!passes(p, SMALL, PATIENCE_US))
		return -ETIMEDOUT;
	wait_us = 100000 + 4 * (now_us() - start);

	/* A router that reports its smaller MTU is no black hole. */
	do {
		mtu->claimed = route_mtu(p, limit);
		mtu->actual = mtu->claimed;
		if (passes(p, mtu->claimed, PATIENCE_US))
			return 0;
	} while (route_mtu(p, limit) < mtu->claimed);

	if (!passes(p, SMALL, PATIENCE_US))
		return -ETIMEDOUT;
	mtu->actual = bisect(p, SMALL, mtu->claimed, wait_us);
	return 0;
}

int measure_mtu(const struct host *host, const struct weft_rail_info *rail, struct path_mtu *mtu)
{
	/* The module has been told the other end's MTU, which it never exceeds. */
	unsigned int limit = rail->figures.route_mtu ?: IP_MAXPACKET;
	struct prober prober = { .ipv4 = is_ipv4(host->ip) };
	int err = open_socket(&prober, host, rail);

	if (!err)
		err = search(&prober, limit < IP_MAXPACKET ? limit : IP_MAXPACKET, mtu);
	if (prober.fd >= 0)
		close(prober.fd);
	return err;
}
