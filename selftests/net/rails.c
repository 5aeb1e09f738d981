// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Two equal links between two nodes: both are used, and either may fail. */
#include "support/moves.h"
#include "support/two_lans.h"

/* With no delay a VC's bytes are acknowledged before the next VC has any. */
static const struct test_netem sound = { .delay_us = 2000 };
static const struct test_netem silent = { .loss = 100 };
static const char *const names[] = { "eth0", "eth1" };

FIXTURE(rails) {
	struct two_lans lans;
};

FIXTURE_SETUP(rails)
{
	two_lans_create(&self->lans);
	two_lans_netem(&self->lans, 0, &sound);
	two_lans_netem(&self->lans, 1, &sound);
	two_lans_join(&self->lans, RAW_BUNDLE, BOTH_HERE, BOTH_THERE);
	ASSERT_TRUE(two_lans_use(&self->lans, "eth0"));
	ASSERT_TRUE(two_lans_use(&self->lans, "eth1"));
}

FIXTURE_TEARDOWN(rails)
{
}

/* More than the rings hold, so that what follows happens in mid-transfer */
static void begin_transfer(struct two_lans *lans)
{
	raw_bundle_write(&lans->vcs, 2 * RAW_BATCH);
}

static bool uses_both_at_once(struct two_lans *lans)
{
	uint64_t before = test_sent(lans->here, "eth0");

	return raw_bundle_uses(&lans->vcs, lans->here, "eth1") &&
	       test_sent(lans->here, "eth0") - before >= RAW_BATCH;
}

TEST_F(rails, busy_vcs_of_one_link_spread_over_both)
{
	struct two_lans *lans = &self->lans;

	ASSERT_TRUE(two_lans_soon(lans, uses_both_at_once(lans)));
	ASSERT_EQ(1, raw_count(lans->here, WEFT_LIST_LINKS));
	for (int nic = 0; nic < 2; nic++) {
		struct weft_rail_info rail;

		ASSERT_TRUE(two_lans_rail_is(lans, lans->here, names[nic], WEFT_RAIL_ACTIVE));
		rail = raw_rail(lans->here, names[nic]);
		EXPECT_EQ(lans->b.dev.node, rail.node);
		EXPECT_EQ(nic, rail.local[14]);
		EXPECT_EQ(nic, rail.remote[14]);
		EXPECT_GE(rail.tx_bytes, RAW_BATCH);
		EXPECT_LE(rail.tx_bytes, test_sent(lans->here, names[nic]));
	}
}

static void pull_each(struct __test_metadata *_metadata, struct two_lans *lans,
		      void (*pull)(struct two_lans *lans, int nic, bool out))
{
	for (int nic = 0; nic < 2; nic++) {
		begin_transfer(lans);
		pull(lans, nic, true);
		ASSERT_TRUE(raw_bundle_read(&lans->vcs) || two_lans_show(lans));
		ASSERT_TRUE(two_lans_rail_is(lans, lans->there, names[nic], WEFT_RAIL_DOWN));

		pull(lans, nic, false);
		ASSERT_TRUE(two_lans_use(lans, names[nic]));
	}
}

static void set_down(struct two_lans *lans, int nic, bool out)
{
	test_nic_power(lans->here, nic, !out);
}

static void lose_all(struct two_lans *lans, int nic, bool out)
{
	two_lans_netem(lans, nic, out ? &silent : &sound);
}

static void lose_one_way(struct two_lans *lans, int nic, bool out)
{
	test_nic_netem(lans->here, nic, out ? &silent : &sound);
}

TEST_F(rails, either_interface_may_go_down_and_is_used_when_it_returns)
{
	pull_each(_metadata, &self->lans, set_down);
}

TEST_F(rails, either_link_may_go_silent_and_is_used_when_it_returns)
{
	pull_each(_metadata, &self->lans, lose_all);
}

TEST_F(rails, either_link_may_go_silent_one_way_and_is_used_when_it_returns)
{
	pull_each(_metadata, &self->lans, lose_one_way);
}

/* Whether one move leaves by both interfaces, and by TCP */
static bool one_move_uses_both(struct two_lans *lans, struct mover *m)
{
	uint64_t before[] = { test_sent(lans->here, "eth0"), test_sent(lans->here, "eth1") };

	return mover_uses_tcp(m) && test_sent(lans->here, "eth0") - before[0] >= MOVE_LEN / 8 &&
	       test_sent(lans->here, "eth1") - before[1] >= MOVE_LEN / 8;
}

TEST_F(rails, one_move_spreads_over_both_and_outlives_either)
{
	struct two_lans *lans = &self->lans;
	struct mover m;

	mover_join(&m, &lans->a, &lans->b);
	for (int nic = 0; nic < 2; nic++) {
		ASSERT_TRUE(two_lans_soon(lans, one_move_uses_both(lans, &m)));
		mover_begin_on_tcp(&m, nic ? WEFT_RMA_PUT : WEFT_RMA_GET);
		lose_all(lans, nic, true);
		ASSERT_TRUE(mover_ends(&m, WEFT_MOVE_MAX));
		ASSERT_TRUE(two_lans_soon(lans, mover_uses_tcp(&m)));
		lose_all(lans, nic, false);
	}
}

TEST_F(rails, when_both_have_failed_the_first_to_return_finishes_the_transfer)
{
	struct two_lans *lans = &self->lans;

	lose_all(lans, 0, true);
	lose_all(lans, 1, true);
	begin_transfer(lans);
	ASSERT_TRUE(two_lans_soon(lans, raw_rail(lans->here, "eth0").state == WEFT_RAIL_DOWN &&
				  raw_rail(lans->here, "eth1").state == WEFT_RAIL_DOWN));
	lose_all(lans, 1, false);
	ASSERT_TRUE(raw_bundle_read(&lans->vcs) || two_lans_show(lans));
}

TEST_F(rails, a_link_outlives_the_addresses_that_it_began_on)
{
	struct two_lans *lans = &self->lans;
	uint64_t serial = raw_link(lans->here, lans->b.dev.node).serial;
	struct raw_vc near, far;

	begin_transfer(lans);
	test_node_ip(lans->here, "address delete 10.88.0.1/24 dev eth0");
	ASSERT_TRUE(raw_bundle_read(&lans->vcs) || two_lans_show(lans));
	begin_transfer(lans);
	test_node_ip(lans->there, "address delete 10.88.0.2/24 dev eth0");
	ASSERT_TRUE(raw_bundle_read(&lans->vcs) || two_lans_show(lans));

	raw_take_id(&lans->a, lans->a.addr.ip, WEFT_ID_AUTO);
	ASSERT_EQ(0, raw_dial_node(&near, &lans->a, &lans->b, BOTH_THERE));
	raw_accept(&far, &lans->b);
	ASSERT_TRUE(raw_carries(&near, &far));
	ASSERT_EQ(serial, raw_link(lans->here, lans->b.dev.node).serial);
}

TEST_HARNESS_MAIN
