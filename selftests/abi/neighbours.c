// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The local path between two nodes of one machine. lib/ sends messages by it. */
#include "support/raw_harness.h"

#define JOB	7
#define BYTES	9000

FIXTURE(neighbours) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(neighbours)
{
	test_share_machine(true);
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
}

FIXTURE_TEARDOWN_PARENT(neighbours)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Returns the path on which the two ends agree, and which carries their bytes, or an errno. */
static int meet(FIXTURE_DATA(neighbours) * self, uint32_t path)
{
	int err = raw_dial(&self->near, &self->a, &self->b.addr, path);

	if (err)
		return err;
	raw_accept(&self->far, &self->b);
	if (self->near.path != self->far.path || !raw_carries(&self->near, &self->far))
		return -EPROTO;
	return self->near.path;
}

TEST_F(neighbours, share_a_mailbox_and_each_others_bells)
{
	ASSERT_EQ(WEFT_PATH_LOCAL, meet(self, WEFT_PATH_ANY));
	store_release(&self->near.peer_bell->summary, 1);
	store_release(&self->far.peer_bell->summary, 2);
	EXPECT_EQ(1, load_acquire(&self->b.dev.bell->summary));
	EXPECT_EQ(2, load_acquire(&self->a.dev.bell->summary));
	EXPECT_EQ(-EOPNOTSUPP, raw_send(&self->near, "x", 1, 0, 0));
}

TEST_F(neighbours, copy_to_and_from_each_other_within_the_call)
{
	uint8_t *here = raw_pages(BYTES, false), *there = raw_pages(BYTES, false);
	uint64_t near_key = 0, far_key = 0;

	ASSERT_EQ(0, raw_register(&self->a, here, BYTES, RW, &near_key));
	ASSERT_EQ(0, raw_register(&self->b, there, BYTES, RW, &far_key));
	ASSERT_EQ(WEFT_PATH_LOCAL, meet(self, WEFT_PATH_LOCAL));
	test_fill(here, BYTES, 1);
	ASSERT_EQ(0, raw_put(&self->near, far_key, 0, here, BYTES));
	EXPECT_TRUE(test_matches(there, BYTES, 1));
	test_fill(here, BYTES, 2);
	ASSERT_EQ(0, raw_get(&self->far, near_key, 0, there, BYTES));
	EXPECT_TRUE(test_matches(there, BYTES, 2));
}

TEST_F(neighbours, use_the_wire_if_the_caller_asks_for_it)
{
	EXPECT_EQ(WEFT_PATH_WIRE, meet(self, WEFT_PATH_WIRE));
}

TEST_F(neighbours, use_the_wire_while_the_local_path_is_kept_to_the_namespace)
{
	test_share_machine(false);
	EXPECT_EQ(-EXDEV, meet(self, WEFT_PATH_LOCAL));
	EXPECT_EQ(WEFT_PATH_WIRE, meet(self, WEFT_PATH_ANY));
}

TEST_F(neighbours, use_the_wire_if_the_quota_leaves_no_room_for_a_mailbox)
{
	ASSERT_EQ(0, raw_job_add(NULL, JOB, 0, 0, 0));
	raw_open(&self->a, &net.node[0], JOB);
	raw_open(&self->b, &net.node[1], JOB);
	ASSERT_EQ(0, raw_job_add(NULL, JOB, 0, WEFT_QUOTA_BYTES,
				 raw_used(&self->b, WEFT_QUOTA_BYTES) + WEFT_MAILBOX_SIZE - 1));
	EXPECT_EQ(-EDQUOT, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_LOCAL));
	EXPECT_EQ(0, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	EXPECT_EQ(WEFT_PATH_WIRE, self->near.path);
	EXPECT_EQ(0, raw_job_del(NULL, JOB));
}

TEST_F(neighbours, of_two_jobs_do_not_meet)
{
	ASSERT_EQ(0, raw_job_add(NULL, JOB, 0, 0, 0));
	raw_open(&self->b, &net.node[1], JOB);
	EXPECT_EQ(-ECONNREFUSED, meet(self, WEFT_PATH_ANY));
	EXPECT_EQ(-ECONNREFUSED, meet(self, WEFT_PATH_LOCAL));
	EXPECT_EQ(0, raw_job_del(NULL, JOB));
}

TEST_F(neighbours, that_their_network_keeps_apart_do_not_meet)
{
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	test_node_death_ms(&own.node[0], WEFT_TIMEOUT_MIN_MS);
	test_node_blackhole(&own.node[1], true);
	EXPECT_EQ(-ETIMEDOUT, meet(self, WEFT_PATH_ANY));
	EXPECT_EQ(0, raw_poll(&self->b, 0));
}

TEST_F(neighbours, that_have_no_key_in_common_do_not_meet)
{
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	test_node_keys(&own.node[1], "x");
	EXPECT_EQ(-EKEYREJECTED, meet(self, WEFT_PATH_ANY));
}

TEST_F(neighbours, part_when_their_network_does)
{
	uint8_t byte = 0;
	struct test_net own;
	uint64_t key = 0;

	raw_open_own(&own, &self->a, &self->b);
	ASSERT_EQ(0, raw_register(&self->a, &byte, 1, RW, &key));
	ASSERT_EQ(WEFT_PATH_LOCAL, meet(self, WEFT_PATH_ANY));
	test_node_blackhole(&own.node[1], true);
	test_node_death_ms(&own.node[0], WEFT_TIMEOUT_MIN_MS);
	EXPECT_EQ(ETIMEDOUT, raw_expect(&self->a, WEFT_RX_CLOSE).close.error);
	/* The other end has not noticed yet. */
	EXPECT_EQ(-EPIPE, raw_put(&self->far, key, 0, "x", 1));
}

TEST_F(neighbours, hear_of_a_death_though_their_network_has_gone)
{
	struct weft_rx_close close;
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	ASSERT_EQ(WEFT_PATH_LOCAL, meet(self, WEFT_PATH_ANY));
	test_node_blackhole(&own.node[1], true);
	raw_close(&self->b);
	close = raw_expect(&self->a, WEFT_RX_CLOSE).close;
	EXPECT_EQ(ECONNRESET, close.error);
	EXPECT_EQ(WEFT_CLOSED_TALLY, close.flags);
	/* Nor does the dead end linger. */
	EXPECT_TRUE(raw_becomes_idle(&own.node[1], RAW_PATIENCE_MS));
}

/* The callee opens first, and here its ACCEPT is slow. */
TEST_F(neighbours, a_put_waits_for_a_caller_that_has_yet_to_open)
{
	struct test_net own;
	uint8_t byte = 0;
	uint64_t key = 0;

	raw_open_own(&own, &self->a, &self->b);
	ASSERT_EQ(0, raw_register(&self->a, &byte, 1, RW, &key));
	test_node_netem(&own.node[0], &(struct test_netem){ .delay_us = 200000 });
	ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	raw_accept(&self->far, &self->b);
	ASSERT_TRUE(raw_eventually(raw_put(&self->far, key, 0, "x", 1) != -EAGAIN));
	EXPECT_EQ('x', byte);
	EXPECT_EQ(0, raw_connected(&self->near));
}

TEST_F(neighbours, what_one_wrote_before_it_died_is_still_there)
{
	ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	raw_accept(&self->far, &self->b);
	ASSERT_EQ(0, raw_vc_map(&self->far));
	test_fill(self->far.mailbox, WEFT_MAILBOX_SIZE, 1);
	raw_close(&self->b);

	ASSERT_EQ(0, raw_connected(&self->near));
	EXPECT_EQ(ECONNRESET, raw_expect(&self->a, WEFT_RX_CLOSE).close.error);
	ASSERT_EQ(0, raw_vc_map(&self->near));
	EXPECT_TRUE(test_matches(self->near.mailbox, WEFT_MAILBOX_SIZE, 1));
}

TEST_F(neighbours, meet_again_as_soon_as_one_has_closed)
{
	for (unsigned long i = 0; i < test_count(300); i++) {
		ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, WEFT_PATH_LOCAL));
		ASSERT_EQ(0, raw_connected(&self->near));
		ASSERT_EQ(0, raw_vc_close(&self->near));
	}
}

TEST_F(neighbours, that_encrypt_share_memory_and_do_not_call_it_encrypted)
{
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	test_node_encrypt(&own.node[1], true);
	ASSERT_EQ(0, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	EXPECT_EQ(WEFT_PATH_LOCAL, self->near.path);
	EXPECT_EQ(WEFT_OPEN_ACCEPTED, raw_expect(&self->b, WEFT_RX_OPEN).open.flags);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
