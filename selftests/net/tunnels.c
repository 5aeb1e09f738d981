// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A link that began in a tunnel stays in it, since the tunnel may be what protects it. The
 * tunnel runs over eth0, and both CDMs may use eth0 and eth1 too, whose MTUs are larger.
 *
 * For stock kernels only: the debug kernel has no tunnels.
 */
#include "support/moves.h"
#include "support/two_lans.h"

FIXTURE(tunnel) {
	struct two_lans lans;
};

FIXTURE_VARIANT(tunnel) {
	const char *type;
	const char *module;
};

FIXTURE_VARIANT_ADD(tunnel, ipip) { "ipip", "ipip" };
FIXTURE_VARIANT_ADD(tunnel, gre) { "gre", "ip_gre" };

FIXTURE_SETUP(tunnel)
{
	ASSERT_EQ(0, test_node_run(NULL, "modprobe %s", variant->module));
	two_lans_create(&self->lans);
	for (int n = 1; n <= 2; n++)
		test_node_ip(&self->lans.net.node[n - 1],
			     "link add tube up type %s local 10.88.0.%d remote 10.88.0.%d\n"
			     "address add 10.88.9.%d/24 dev tube", variant->type, n, 3 - n, n);
}

/* These modules give every later namespace a device, which other tests would see. */
FIXTURE_TEARDOWN(tunnel)
{
	EXPECT_EQ(0, test_node_run(NULL, "rmmod %s", variant->module));
}

TEST_F(tunnel, is_not_left_even_when_it_fails)
{
	struct two_lans *lans = &self->lans;
	int taps[] = { test_tap_open(lans->here), test_tap_open(lans->there) };
	struct test_packet packet;

	two_lans_join(lans, 2, "10.88.9.1 " BOTH_HERE, "10.88.9.2 " BOTH_THERE);
	ASSERT_TRUE(two_lans_use(lans, "tube"));

	two_lans_netem(lans, 0, &(struct test_netem){ .loss = 100 });
	raw_bundle_write(&lans->vcs, RAW_BATCH);
	ASSERT_TRUE(two_lans_soon(lans, raw_rail(lans->here, "tube").state == WEFT_RAIL_DOWN));
	two_lans_netem(lans, 0, NULL);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs));

	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(1, raw_count(&lans->net.node[i], WEFT_LIST_RAILS));
		while (test_tap_next(taps[i], &packet))
			ASSERT_EQ(test_ifindex(&lans->net.node[i], "tube"), packet.ifindex);
	}
}

TEST_F(tunnel, carries_moves_by_udp)
{
	struct mover m;

	two_lans_join(&self->lans, 1, "10.88.9.1 " BOTH_HERE, "10.88.9.2 " BOTH_THERE);
	mover_join(&m, &self->lans.a, &self->lans.b);
	for (int i = 0; i < 2; i++)
		ASSERT_FALSE(mover_uses_tcp(&m));
	EXPECT_EQ(0, mover_sum(&m, WEFT_STAT_BULK_TX_BYTES));
}

TEST_HARNESS_MAIN
