// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The code point and the ECN field of data packets, as they leave. */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "support/moves.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define SMALL	500	/* more than a packet of a link's records */
#define AF11	10
#define EF	46

FIXTURE(dscp) {
	struct raw_cdm a, b;
};

FIXTURE_VARIANT(dscp) {
	struct raw_route route;
};

FIXTURE_VARIANT_ADD(dscp, ipv4) { RAW_IPV4 };
FIXTURE_VARIANT_ADD(dscp, ipv6) { RAW_IPV6 };

static void set_dscp(const struct test_node *node, uint32_t dscp)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	info.tunables.dscp = dscp;
	test_node_set(node, &info.tunables);
}

FIXTURE_SETUP(dscp)
{
	set_dscp(&net.node[0], 0);
	raw_open_ends(&self->a, &self->b, &variant->route);
}

FIXTURE_TEARDOWN_PARENT(dscp)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Takes the next packet that left with a VC's data. A probe of the MTU is as large. */
static bool next_data(int capture, struct test_packet *packet)
{
	union {
		struct iphdr four;
		struct ip6_hdr six;
		uint8_t bytes[64];
	} ip;
	struct sockaddr_ll link = {};
	socklen_t size = sizeof(link);
	ssize_t len;

	while ((len = recvfrom(capture, &ip, sizeof(ip), MSG_TRUNC, (struct sockaddr *)&link,
			       &size)) > 0) {
		bool ipv6 = ip.four.version == 6;
		uint8_t class = ipv6 ? ntohl(ip.six.ip6_flow) >> 20 : ip.four.tos;
		size_t udp = ipv6 ? sizeof(ip.six) : sizeof(ip.four);

		if (link.sll_pkttype != PACKET_OUTGOING || len < SMALL ||
		    ip.bytes[udp + sizeof(struct udphdr)] != WEFT_PKT_DATA)
			continue;
		packet->len = len;
		packet->dscp = class >> 2;
		packet->ecn = IPTOS_ECN(class);
		return true;
	}
	return false;
}

/*
 * A lone small message has a way of its own through the module, so both kinds are sent. Only the
 * segment that a timeout sends again may do without ECN, as it does once the lane is silent.
 */
static bool is_marked(struct raw_vc *from, struct raw_vc *to, unsigned int dscp)
{
	uint64_t timeouts = test_node_stat(&net.node[0], WEFT_STAT_TIMEOUTS), plain = 0;
	int capture = wire_capture(&net.node[0], SOCK_DGRAM);
	struct test_packet packet;
	size_t bytes = 0;

	raw_write_queued(from, SMALL);
	raw_doorbell(from->cdm);
	if (!raw_read_until(to, from->sent) || !raw_write(from, RAW_BATCH) ||
	    !raw_read_until(to, from->sent) || !raw_eventually(!raw_waits(&net.node[0])))
		return false;
	while (next_data(capture, &packet)) {
		if (packet.dscp != dscp || (packet.ecn && packet.ecn != IPTOS_ECN_ECT0)) {
			printf("# %u bytes have DSCP %u and ECN %u\n", packet.len, packet.dscp,
			       packet.ecn);
			return false;
		}
		if (packet.ecn)
			bytes += packet.len;
		else
			plain++;
	}
	close(capture);
	timeouts = test_node_stat(&net.node[0], WEFT_STAT_TIMEOUTS) - timeouts;
	if (plain <= timeouts && bytes >= SMALL + RAW_BATCH)
		return true;
	printf("# %zu bytes have ECN, and %lu packets none after %lu timeouts\n", bytes, plain,
	       timeouts);
	return false;
}

TEST_F(dscp, is_the_nodes_unless_the_id_has_its_own)
{
	struct raw_vc plain[2], called[2], zero[2];

	raw_join(&plain[0], &self->a, &plain[1], &self->b);
	ASSERT_TRUE(is_marked(&plain[0], &plain[1], 0));

	set_dscp(&net.node[0], AF11);
	raw_take_id(&self->a, self->a.addr.ip, WEFT_ID_AUTO);
	raw_join(&plain[0], &self->a, &plain[1], &self->b);
	raw_take_marked_id(&self->a, EF);
	raw_join(&called[1], &self->b, &called[0], &self->a);
	raw_take_marked_id(&self->a, 0);
	raw_join(&zero[0], &self->a, &zero[1], &self->b);

	EXPECT_TRUE(is_marked(&called[0], &called[1], EF));
	EXPECT_TRUE(is_marked(&plain[0], &plain[1], AF11));
	EXPECT_TRUE(is_marked(&zero[0], &zero[1], 0));
}

TEST_F(dscp, moves_by_tcp_have_it_too)
{
	struct test_packet packet;
	struct mover m;
	size_t bytes = 0;
	int tap;

	set_dscp(&net.node[0], AF11);
	mover_join(&m, &self->a, &self->b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&m)));
	tap = test_tap_open(&net.node[0]);
	ASSERT_TRUE(mover_carries(&m, WEFT_RMA_PUT, MOVE_LEN));
	while (test_tap_next(tap, &packet))
		bytes += packet.dscp == AF11 ? packet.len : 0;
	EXPECT_LE(MOVE_LEN, bytes);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
