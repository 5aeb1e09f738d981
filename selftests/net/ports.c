// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * ICMP errors quote a packet's token and payload, and go to whoever holds its source port.
 * So weft must hold every port that it sends from.
 */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define VCS	(WEFT_FLOW_PORTS + 4)

FIXTURE(ports) {
	bool seen[UINT16_MAX + 1];
};

FIXTURE_VARIANT(ports) {
	bool ipv6;
};

FIXTURE_VARIANT_ADD(ports, ipv4) { false };
FIXTURE_VARIANT_ADD(ports, ipv6) { true };

FIXTURE_SETUP(ports)
{
}

FIXTURE_TEARDOWN_PARENT(ports)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Notes the source ports of what left in that family, and returns how many there were. */
static unsigned int note_ports(bool *seen, int capture, bool ipv6)
{
	size_t udp = ipv6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr);
	size_t protocol = ipv6 ? offsetof(struct ip6_hdr, ip6_nxt) :
				 offsetof(struct iphdr, protocol);
	struct sockaddr_ll from = {};
	socklen_t size = sizeof(from);
	unsigned int count = 0;
	uint8_t bytes[64];

	while (recvfrom(capture, bytes, sizeof(bytes), 0, (struct sockaddr *)&from, &size) > 0) {
		unsigned int port = bytes[udp] << 8 | bytes[udp + 1];

		if (from.sll_pkttype != PACKET_OUTGOING || bytes[0] >> 4 != (ipv6 ? 6 : 4) ||
		    bytes[protocol] != IPPROTO_UDP)
			continue;
		count += !seen[port];
		seen[port] = true;
	}
	return count;
}

/* With every option that shares a port. Returns 0 or an errno. */
static int try_to_bind(const uint8_t *ip, bool ipv6, uint16_t port)
{
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM, 0), on = 1, failed;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) ||
	    (ipv6 && setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &on, sizeof(on))))
		test_die("make a socket");
	memcpy(&v6.sin6_addr, ip, sizeof(v6.sin6_addr));
	memcpy(&v4.sin_addr, ip + 12, sizeof(v4.sin_addr));
	failed = ipv6 ? bind(fd, (struct sockaddr *)&v6, sizeof(v6)) :
			bind(fd, (struct sockaddr *)&v4, sizeof(v4));
	failed = failed ? errno : 0;
	close(fd);
	return failed;
}

TEST_F(ports, no_other_user_can_bind_a_port_that_weft_sends_from)
{
	static const uint8_t any[16];
	int capture = wire_capture(&net.node[0], SOCK_DGRAM);
	struct raw_vc near[VCS], far[VCS];
	struct raw_cdm a, b;

	raw_open_ends(&a, &b, &(struct raw_route){ 0, 1, variant->ipv6 });
	for (int i = 0; i < VCS; i++) {
		raw_take_id(&a, a.addr.ip, WEFT_ID_AUTO);
		raw_join(&near[i], &a, &far[i], &b);
	}
	ASSERT_TRUE(raw_eventually(raw_link(&net.node[0], b.dev.node).best.flows ==
				   WEFT_FLOW_PORTS));
	/* Only its answers to the peer's PINGs are sure to leave from weft's own port. */
	ASSERT_TRUE(raw_eventually(raw_link(&net.node[1], a.dev.node).best.flows));
	for (int i = 0; i < VCS; i++)
		ASSERT_TRUE(raw_carries(&near[i], &far[i]));
	ASSERT_EQ(WEFT_FLOW_PORTS + 1, note_ports(self->seen, capture, variant->ipv6));

	test_node_enter(&net.node[0]);
	test_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
	test_become(4242);
	for (unsigned int port = 0; port <= UINT16_MAX; port++) {
		if (!self->seen[port])
			continue;
		EXPECT_EQ(EADDRINUSE, try_to_bind(any, variant->ipv6, port));
		EXPECT_EQ(EADDRINUSE, try_to_bind(a.addr.ip, variant->ipv6, port));
	}
	EXPECT_EQ(0, try_to_bind(a.addr.ip, variant->ipv6, 0));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
