// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Of two unequal links the better is used, though the nodes meet on the worse. A multipath
 * route's hops are equal.
 *
 * For stock kernels only: a veth's speed is fixed, and the debug kernel has neither bonds
 * nor multipath routes.
 */
#include "support/two_lans.h"

#define VETH_MEGABITS	10000

FIXTURE(ranking) {
	struct two_lans lans;
};

FIXTURE_SETUP(ranking)
{
	two_lans_create(&self->lans);
}

FIXTURE_TEARDOWN(ranking)
{
}

static bool prefers(struct two_lans *lans, const char *better, const char *worse)
{
	return two_lans_rail_is(lans, lans->here, worse, WEFT_RAIL_STANDBY) &&
	       two_lans_rail_is(lans, lans->here, better, WEFT_RAIL_ACTIVE) &&
	       two_lans_avoid(lans, worse) && two_lans_use(lans, better);
}

static void make_jumbo(struct two_lans *lans, int nic)
{
	test_nic_mtu(lans->here, nic, 9000, 9000);
	test_nic_mtu(lans->there, nic, 9000, 9000);
}

TEST_F(ranking, the_larger_mtu_is_preferred_whenever_it_works)
{
	struct two_lans *lans = &self->lans;

	make_jumbo(lans, 1);
	two_lans_join(lans, RAW_BUNDLE, BOTH_HERE, BOTH_THERE);
	ASSERT_TRUE(prefers(lans, "eth1", "eth0"));
	ASSERT_EQ(9000, raw_rail(lans->here, "eth1").figures.mtu);

	two_lans_netem(lans, 1, &(struct test_netem){ .loss = 100 });
	ASSERT_TRUE(two_lans_rail_is(lans, lans->here, "eth0", WEFT_RAIL_ACTIVE));
	two_lans_netem(lans, 1, NULL);
	ASSERT_TRUE(prefers(lans, "eth1", "eth0"));
}

/* A bond is as fast as its members together. The second has a bridge of its own. */
static void bond_eth1(const struct test_node *node)
{
	test_node_plug(node, 2, 2, NULL);
	test_nic_power(node, 1, false);
	test_nic_power(node, 2, false);
	test_node_ip(node, "address flush dev eth1\n"
		     "link add bond0 type bond mode balance-xor xmit_hash_policy layer3+4\n"
		     "link set eth1 master bond0\n"
		     "link set eth2 master bond0\n"
		     "address add 10.88.1.%d/24 dev bond0\n"
		     "link set bond0 up", node->index + 1);
}

TEST_F(ranking, speed_counts_before_mtu)
{
	struct two_lans *lans = &self->lans;

	ASSERT_EQ(0, test_node_run(NULL, "modprobe bonding max_bonds=0"));
	bond_eth1(lans->here);
	bond_eth1(lans->there);
	make_jumbo(lans, 0);
	two_lans_join(lans, RAW_BUNDLE, BOTH_HERE, BOTH_THERE);
	ASSERT_TRUE(prefers(lans, "bond0", "eth0"));
	ASSERT_EQ(2 * VETH_MEGABITS, raw_rail(lans->here, "bond0").megabits);
	ASSERT_EQ(VETH_MEGABITS, raw_rail(lans->here, "eth0").megabits);
}

/* Until its own flow has been answered, a VC borrows another's. */
static bool all_flows_answer(struct two_lans *lans)
{
	return two_lans_soon(lans, !raw_link(lans->here, lans->b.dev.node).best.dead_flows);
}

/* New VCs take the next flows, of which a node has 16. */
TEST_F(ranking, vcs_spread_over_the_hops_of_a_multipath_route)
{
	struct two_lans *lans = &self->lans;

	for (int n = 1; n <= 2; n++) {
		const struct test_node *node = &lans->net.node[n - 1];
		int origin = test_node_visit(node);

		test_write("/proc/sys/net/ipv4/fib_multipath_hash_policy", "1");
		test_node_leave(origin);
		test_node_ip(node, "address add 10.88.9.%d/32 dev lo\n"
			     "route add 10.88.9.%d src 10.88.9.%d nexthop via 10.88.0.%d nexthop via 10.88.1.%d",
			     n, 3 - n, n, 3 - n, 3 - n);
	}
	two_lans_join(lans, RAW_BUNDLE, "10.88.9.1", "10.88.9.2");
	ASSERT_TRUE(all_flows_answer(lans));
	for (int nic = 0; nic < 2; nic++) {
		int tries = 2 * 16 / RAW_BUNDLE;

		while (!raw_bundle_uses(&lans->vcs, lans->here, nic ? "eth1" : "eth0")) {
			ASSERT_LT(0, tries--);
			raw_bundle_join(&lans->vcs, RAW_BUNDLE, &lans->a, &lans->b);
			ASSERT_TRUE(all_flows_answer(lans));
		}
	}
}

TEST_HARNESS_MAIN
