// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * WEFT_LOCALS_ONLY. The CDM here keeps to eth1, its peer may use both networks, and a default
 * route by eth0 reaches both of the peer's addresses.
 *
 * For stock kernels only: the debug kernel is slow to make so many interfaces.
 */
#include "support/moves.h"
#include "support/two_lans.h"

#define MARK	10

FIXTURE(only) {
	struct two_lans lans;
	int tap;
};

FIXTURE_SETUP(only)
{
	struct two_lans *lans = &self->lans;

	two_lans_create(lans);
	test_node_ip(lans->here, "route add default via 10.88.0.2");
	self->tap = test_tap_open(lans->here);
	raw_open_on(&lans->a, lans->here, WEFT_LOCALS_ONLY, "10.88.1.1");
	raw_open_on(&lans->b, lans->there, 0, "10.88.1.2 10.88.0.2");
}

FIXTURE_TEARDOWN(only)
{
}

/* Whether packets with the code point @dscp were sent, and all by eth1 and from its address */
static bool kept_to_eth1(const FIXTURE_DATA(only) * self, unsigned int dscp)
{
	unsigned int eth1 = test_ifindex(self->lans.here, "eth1"), count = 0;
	struct test_packet packet;

	while (test_tap_next(self->tap, &packet)) {
		if (packet.dscp != dscp)
			continue;
		if (packet.ifindex != eth1 || memcmp(packet.from, self->lans.a.addr.ip, 16)) {
			printf("# %u bytes left by interface %u, from 10.88.%u.%u\n", packet.len,
			       packet.ifindex, packet.from[14], packet.from[15]);
			return two_lans_show(&self->lans);
		}
		count++;
	}
	return count;
}

/* Sends, and waits until both nodes have tried several times to get the bytes through. */
static bool struggles(struct two_lans *lans)
{
	uint64_t here = test_node_stat(lans->here, WEFT_STAT_TIMEOUTS) + 8 * lans->vcs.count;
	uint64_t there = test_node_stat(lans->there, WEFT_STAT_TIMEOUTS) + 8 * lans->vcs.count;

	raw_bundle_write(&lans->vcs, RAW_BATCH);
	return two_lans_soon(lans, test_node_stat(lans->here, WEFT_STAT_TIMEOUTS) >= here &&
			     test_node_stat(lans->there, WEFT_STAT_TIMEOUTS) >= there);
}

static bool has_connection(const struct test_node *node)
{
	return test_node_run(node, "! grep -q ' 01 ' /proc/net/tcp");
}

TEST_F(only, tcp_does_not_take_the_default_route_either)
{
	struct two_lans *lans = &self->lans;
	struct mover m;

	mover_join(&m, &lans->a, &lans->b);
	ASSERT_TRUE(raw_eventually(mover_carries(&m, WEFT_RMA_PUT, 8) &&
				   mover_sum(&m, WEFT_STAT_BULK_RX_BYTES)));
	two_lans_netem(lans, 1, &(struct test_netem){ .delay_us = 5000 });
	mover_begin_on_tcp(&m, WEFT_RMA_PUT);
	test_nic_power(lans->here, 1, false);
	/* If only the sink's END was cut off, the connection's end does not count as a reset. */
	ASSERT_TRUE(two_lans_soon(lans, cq_filled(&lans->a.dev) ||
				  mover_sum(&m, WEFT_STAT_BULK_RESETS) ||
				  !has_connection(lans->here)));
	test_nic_power(lans->here, 1, true);
	ASSERT_TRUE(mover_ends(&m, WEFT_MOVE_MAX));
	ASSERT_TRUE(kept_to_eth1(self, 0));
}

TEST_F(only, no_packet_takes_the_default_route_when_the_link_is_silent_or_down)
{
	struct two_lans *lans = &self->lans;

	ASSERT_EQ(0, raw_exchange(&lans->a, &lans->b));
	raw_bundle_join(&lans->vcs, 2, &lans->a, &lans->b);
	ASSERT_TRUE(raw_bundle_carries(&lans->vcs));

	two_lans_netem(lans, 1, &(struct test_netem){ .loss = 100 });
	ASSERT_TRUE(struggles(lans));
	two_lans_netem(lans, 1, NULL);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs));
	ASSERT_TRUE(kept_to_eth1(self, 0));

	test_nic_power(lans->here, 1, false);
	ASSERT_TRUE(struggles(lans));
	test_nic_power(lans->here, 1, true);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs));
	ASSERT_TRUE(kept_to_eth1(self, 0));
}

TEST_F(only, no_packet_follows_a_new_route_by_another_interface)
{
	struct two_lans *lans = &self->lans;

	raw_bundle_join(&lans->vcs, 2, &lans->b, &lans->a);
	ASSERT_TRUE(raw_bundle_carries(&lans->vcs));
	test_node_ip(lans->here, "route add 10.88.1.2 via 10.88.0.2");
	ASSERT_TRUE(raw_bundle_carries(&lans->vcs));
	ASSERT_TRUE(kept_to_eth1(self, 0));
}

TEST_F(only, a_peer_that_only_another_interface_leads_to_is_not_called)
{
	struct weft_addr peer = raw_addr(self->lans.there->addr4, self->lans.b.addr.id);
	struct two_lans *lans = &self->lans;
	struct raw_vc vc;

	EXPECT_EQ(-ENETUNREACH, raw_call(&lans->a, &peer));
	EXPECT_EQ(-ENETUNREACH, raw_dial(&vc, &lans->a, &peer, WEFT_PATH_ANY));
	ASSERT_EQ(0, raw_dial_node(&vc, &lans->a, &lans->b, BOTH_THERE));
	ASSERT_TRUE(kept_to_eth1(self, 0));
}

TEST_F(only, a_call_at_another_address_is_refused)
{
	struct weft_addr peer = raw_addr(self->lans.here->addr4, self->lans.a.addr.id);
	struct two_lans *lans = &self->lans;
	struct raw_vc vc;

	ASSERT_EQ(0, raw_post(&lans->a, 1, NULL, 0));
	EXPECT_EQ(-ECONNREFUSED, raw_call(&lans->b, &peer));
	EXPECT_EQ(-ECONNREFUSED, raw_dial(&vc, &lans->b, &peer, WEFT_PATH_ANY));
	ASSERT_EQ(0, raw_dial(&vc, &lans->b, &lans->a.addr, WEFT_PATH_ANY));
}

/* The confined VC's packets are told from the others by their code point. */
TEST_F(only, it_holds_beside_a_cdm_that_uses_a_better_link_to_the_same_node)
{
	struct two_lans *lans = &self->lans;
	struct raw_bundle others;
	struct raw_cdm c, d;

	test_nic_mtu(lans->here, 0, 9000, 9000);
	test_nic_mtu(lans->there, 0, 9000, 9000);
	raw_open_on(&c, lans->here, 0, "10.88.1.1 10.88.0.1");
	raw_open_on(&d, lans->there, 0, "10.88.1.2 10.88.0.2");
	raw_bundle_join(&others, 1, &c, &d);
	ASSERT_TRUE(two_lans_soon(lans, raw_bundle_uses(&others, lans->here, "eth0")));

	raw_take_marked_id(&lans->a, MARK);
	raw_join(lans->vcs.near, &lans->a, lans->vcs.far, &lans->b);
	lans->vcs.count = 1;
	ASSERT_TRUE(raw_bundle_carries(&lans->vcs));

	two_lans_netem(lans, 1, &(struct test_netem){ .loss = 100 });
	ASSERT_TRUE(struggles(lans));
	ASSERT_TRUE(raw_bundle_carries(&others));
	two_lans_netem(lans, 1, NULL);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs));
	ASSERT_TRUE(kept_to_eth1(self, MARK));
}

TEST_HARNESS_MAIN
