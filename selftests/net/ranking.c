// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Of two unequal links the better is used, though the nodes meet on the worse.
 *
 * For stock kernels only: a veth's speed is fixed, and the debug kernel has no bonding driver.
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

TEST_HARNESS_MAIN
