// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Nodes whose main routing table does not tell the whole story.
 *
 * For stock kernels only: the debug kernel is slow to make so many interfaces.
 */
#include "support/two_lans.h"

FIXTURE(routing) {
	struct two_lans lans;
};

/* The tests give the first two nodes an eth1 of their own kind. */
FIXTURE_SETUP(routing)
{
	test_net_create(&self->lans.net, 3);
	self->lans.here = &self->lans.net.node[0];
	self->lans.there = &self->lans.net.node[1];
}

FIXTURE_TEARDOWN(routing)
{
}

/*
 *	here  eth1 10.88.1.1 --- 10.88.1.3  node[2]  10.88.2.3 --- 10.88.2.2 eth1  there
 *
 * Only a table that the source address selects has that route. If the main table has
 * any, it leads by eth0.
 */
static void make_source_rules(struct two_lans *lans, bool main_route)
{
	const struct test_node *router = &lans->net.node[2];
	int origin = test_node_visit(router);

	test_write("/proc/sys/net/ipv4/ip_forward", "1");
	test_node_leave(origin);
	test_node_plug(router, 1, 1, "10.88.1.3");
	test_node_plug(router, 2, 2, "10.88.2.3");
	for (int n = 1; n <= 2; n++) {
		const struct test_node *node = &lans->net.node[n - 1];

		test_node_plug(node, 1, n, n == 1 ? "10.88.1.1" : "10.88.2.2");
		test_node_ip(node, "rule add from 10.88.%d.%d lookup 100\n"
			     "route add default via 10.88.%d.3 table 100\n"
			     "route add default via 10.88.0.%d table %s",
			     n, n, n, 3 - n, main_route ? "main" : "101");
	}
}

static void follow_source_rules(struct __test_metadata *_metadata, struct two_lans *lans,
				uint32_t flags)
{
	int taps[] = { test_tap_open(lans->here), test_tap_open(lans->there) };
	struct test_packet packet;

	raw_open_on(&lans->a, lans->here, flags, "10.88.1.1");
	raw_open_on(&lans->b, lans->there, flags, "10.88.2.2");
	ASSERT_EQ(0, raw_exchange(&lans->a, &lans->b));
	raw_bundle_join(&lans->vcs, 2, &lans->b, &lans->a);
	ASSERT_TRUE(two_lans_use(lans, "eth1"));
	for (int i = 0; i < 2; i++)
		while (test_tap_next(taps[i], &packet))
			ASSERT_EQ(test_ifindex(&lans->net.node[i], "eth1"), packet.ifindex);
}

TEST_F(routing, a_source_rule_is_followed_where_the_main_table_leads_elsewhere)
{
	make_source_rules(&self->lans, true);
	follow_source_rules(_metadata, &self->lans, WEFT_LOCALS_ONLY);
}

TEST_F(routing, a_source_rule_is_followed_where_the_main_table_has_no_route)
{
	make_source_rules(&self->lans, false);
	follow_source_rules(_metadata, &self->lans, 0);
}

TEST_F(routing, a_rail_behind_source_rules_is_found)
{
	struct two_lans *lans = &self->lans;

	make_source_rules(lans, false);
	two_lans_join(lans, 2, "10.88.0.1 10.88.1.1", "10.88.0.2 10.88.2.2");
	ASSERT_TRUE(two_lans_rail_is(lans, lans->here, "eth1", WEFT_RAIL_ACTIVE));
	two_lans_netem(lans, 0, &(struct test_netem){ .loss = 100 });
	ASSERT_TRUE(two_lans_use(lans, "eth1"));
}

TEST_F(routing, each_of_two_nics_in_one_subnet_is_used)
{
	struct two_lans *lans = &self->lans;

	test_node_plug(lans->here, 1, 0, "10.88.0.11");
	test_node_plug(lans->there, 1, 0, "10.88.0.12");
	for (int nic = 0; nic < 2; nic++)
		two_lans_netem(lans, nic, &(struct test_netem){ .delay_us = 2000 });
	two_lans_join(lans, RAW_BUNDLE, "10.88.0.1 10.88.0.11", "10.88.0.2 10.88.0.12");
	ASSERT_TRUE(two_lans_use(lans, "eth0"));
	ASSERT_TRUE(two_lans_use(lans, "eth1"));
	ASSERT_EQ(11, raw_rail(lans->here, "eth1").local[15]);

	raw_bundle_write(&lans->vcs, 2 * RAW_BATCH);
	test_nic_power(lans->here, 0, false);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs) || two_lans_show(lans));
}

/* eth1 has no address, and the routes name no source. */
static void use_addresses_on_lo(struct __test_metadata *_metadata, struct two_lans *lans,
				uint32_t flags)
{
	int tap = test_tap_open(lans->here);
	struct test_packet packet;

	for (int n = 1; n <= 2; n++) {
		test_node_plug(&lans->net.node[n - 1], 1, 1, NULL);
		test_node_ip(&lans->net.node[n - 1], "address add 10.88.9.%d/32 dev lo\n"
			     "route add 10.88.9.%d dev eth1", n, 3 - n);
	}
	raw_open_on(&lans->a, lans->here, flags, "10.88.9.1");
	raw_open_on(&lans->b, lans->there, flags, "10.88.9.2");
	ASSERT_EQ(0, raw_exchange(&lans->a, &lans->b));
	raw_bundle_join(&lans->vcs, 2, &lans->a, &lans->b);
	ASSERT_TRUE(two_lans_use(lans, "eth1"));
	while (test_tap_next(tap, &packet))
		ASSERT_EQ(0, memcmp(packet.from, lans->a.addr.ip, sizeof(packet.from)));
}

TEST_F(routing, a_nodes_address_may_be_on_lo)
{
	use_addresses_on_lo(_metadata, &self->lans, 0);
}

TEST_F(routing, an_address_on_lo_may_be_the_only_one_allowed)
{
	use_addresses_on_lo(_metadata, &self->lans, WEFT_LOCALS_ONLY);
}

TEST_HARNESS_MAIN
