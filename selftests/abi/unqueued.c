// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A run of small packets bypasses the sockets' queues, which must change nothing else. */
#include <sys/sysinfo.h>

#include "support/raw_harness.h"

#define LONG_RUN	2000	/* round trips; far more than the module waits for */

FIXTURE(unqueued) {
	struct test_net own;
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_VARIANT(unqueued) {
	bool ipv6;
};

FIXTURE_VARIANT_ADD(unqueued, ipv4) { .ipv6 = false };
FIXTURE_VARIANT_ADD(unqueued, ipv6) { .ipv6 = true };

FIXTURE_SETUP(unqueued)
{
	struct test_node *node = self->own.node;

	test_net_create(&self->own, 3);
	raw_open(&self->a, &node[0], WEFT_PTAG_DEFAULT);
	raw_open(&self->b, &node[1], WEFT_PTAG_DEFAULT);
	if (variant->ipv6) {
		raw_take_id(&self->a, node[0].addr6, WEFT_ID_AUTO);
		raw_take_id(&self->b, node[1].addr6, WEFT_ID_AUTO);
	}
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN(unqueued)
{
}

static bool passes(struct raw_vc *from, struct raw_vc *to, size_t len)
{
	if (raw_write_queued(from, len) != len)
		return false;
	raw_doorbell(from->cdm);
	return raw_read_until(to, from->sent);
}

/* Returns whether the answer came in unqueued. */
static bool round_trip(FIXTURE_DATA(unqueued) * self)
{
	uint64_t before = test_node_stat(&self->own.node[0], WEFT_STAT_UNQUEUED);

	if (!passes(&self->near, &self->far, 8) || !passes(&self->far, &self->near, 8))
		test_die("a small message is wrong");
	return test_node_stat(&self->own.node[0], WEFT_STAT_UNQUEUED) > before;
}

static bool talk_until_unqueued(FIXTURE_DATA(unqueued) * self)
{
	for (int i = 0; i < LONG_RUN; i++)
		if (round_trip(self))
			return true;
	return false;
}

TEST_F(unqueued, bulk_data_ends_the_run_and_arrives_whole)
{
	for (int round = 0; round < 2; round++) {
		ASSERT_TRUE(talk_until_unqueued(self));
		ASSERT_TRUE(raw_stream(&self->near, &self->far, 100000));
		ASSERT_EQ(3000, raw_write(&self->far, 3000));
		ASSERT_TRUE(raw_read_until(&self->near, self->far.sent));
		ASSERT_FALSE(round_trip(self));
	}
}

/* Each new VC has another port, and so may come in at another CPU's socket. */
TEST_F(unqueued, a_node_without_the_module_is_still_named)
{
	const struct test_node *third = &self->own.node[2];
	struct weft_addr bare = raw_addr(variant->ipv6 ? third->addr6 : third->addr4, 1);

	for (int vc = 0; vc < 4 * get_nprocs(); vc++) {
		ASSERT_TRUE(talk_until_unqueued(self));
		ASSERT_EQ(0, raw_vc_close(&self->near));
		ASSERT_EQ(0, raw_await_close(&self->far));
		raw_join(&self->near, &self->a, &self->far, &self->b);
	}
	ASSERT_EQ(-ENOPROTOOPT, raw_dial(&self->near, &self->a, &bare, WEFT_PATH_WIRE));
}

TEST_HARNESS_MAIN
