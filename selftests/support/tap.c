// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a node sends, as its interfaces see it. */
#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "support.h"

#define TAP_BYTES	(256 << 20)
#define TX_BYTES_COLUMN	9

unsigned int test_ifindex(const struct test_node *node, const char *iface)
{
	int origin = test_node_visit(node);
	unsigned int ifindex = if_nametoindex(iface);

	if (!ifindex)
		test_die("find %s", iface);
	test_node_leave(origin);
	return ifindex;
}

uint64_t test_sent(const struct test_node *node, const char *iface)
{
	int origin = test_node_visit(node);
	FILE *file = fopen("/proc/thread-self/net/dev", "re");
	uint64_t bytes = 0;
	char line[256];

	test_node_leave(origin);
	while (file && fgets(line, sizeof(line), file)) {
		char *rest = line + strspn(line, " ");

		if (strcmp(strsep(&rest, ":"), iface))
			continue;
		for (int column = 0; column < TX_BYTES_COLUMN; column++)
			bytes = strtoull(rest, &rest, 10);
		fclose(file);
		return bytes;
	}
	test_die("read the counters of %s", iface);
}

int test_tap_open(const struct test_node *node)
{
	int origin = test_node_visit(node), room = TAP_BYTES;
	int tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(ETH_P_ALL));

	if (tap < 0 || setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)))
		test_die("open a packet socket");
	test_node_leave(origin);
	return tap;
}

union ip_header {
	struct iphdr four;
	struct ip6_hdr six;
};

static bool is_wefts(uint8_t protocol)
{
	return protocol == IPPROTO_UDP || protocol == IPPROTO_TCP;
}

static bool describe(struct test_packet *packet, uint16_t protocol, const union ip_header *ip)
{
	uint8_t class;

	if (protocol == ETH_P_IP && is_wefts(ip->four.protocol)) {
		test_parse_ip(packet->from, "0.0.0.0");
		memcpy(packet->from + 12, &ip->four.saddr, sizeof(ip->four.saddr));
		class = ip->four.tos;
	} else if (protocol == ETH_P_IPV6 && is_wefts(ip->six.ip6_nxt)) {
		memcpy(packet->from, &ip->six.ip6_src, sizeof(packet->from));
		class = ntohl(ip->six.ip6_flow) >> 20;
	} else {
		return false;
	}
	packet->dscp = class >> 2;
	packet->ecn = IPTOS_ECN(class);
	return true;
}

bool test_tap_next(int tap, struct test_packet *packet)
{
	struct tpacket_stats stats;
	socklen_t size;

	for (;;) {
		struct sockaddr_ll link = {};
		union ip_header ip;
		ssize_t len;

		size = sizeof(link);
		len = recvfrom(tap, &ip, sizeof(ip), MSG_TRUNC, (struct sockaddr *)&link, &size);
		if (len < 0)
			break;
		*packet = (struct test_packet){ .ifindex = link.sll_ifindex, .len = len };
		if (link.sll_pkttype == PACKET_OUTGOING &&
		    describe(packet, ntohs(link.sll_protocol), &ip))
			return true;
	}
	size = sizeof(stats);
	if (getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &stats, &size) || stats.tp_drops)
		test_die("the tap has missed packets");
	return false;
}
