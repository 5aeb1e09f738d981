// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A connect to a node's identity finds it by any address that reaches it, whatever comes first.
 * The helpers' patience is shorter than the time that a silent address takes to fail.
 *
 * Node 0 calls node 1. Nodes 0 and 2 have the id that is called too, and node 3 has no weft.
 */
#include "support/raw_harness.h"

#define CALLED		7

FIXTURE(contact) {
	struct test_net own;
	struct raw_cdm caller, holder[3];
};

FIXTURE_SETUP(contact)
{
	test_net_create(&self->own, 4);
	raw_open_on(&self->caller, &self->own.node[0], 0, "10.88.0.1 fd88::1");
	for (int i = 0; i < 3; i++) {
		raw_must(raw_attach_job(&self->holder[i], &self->own.node[i], WEFT_PTAG_DEFAULT),
			 "attach");
		raw_take_id(&self->holder[i], self->own.node[i].addr4, CALLED);
	}
}

FIXTURE_TEARDOWN(contact)
{
}

static bool others_heard_nothing(const FIXTURE_DATA(contact) * self)
{
	return !rx_peek(&self->holder[0].dev) && !rx_peek(&self->holder[2].dev);
}

static void reach(struct __test_metadata *_metadata, FIXTURE_DATA(contact) * self, const char *ips)
{
	struct raw_vc near, far;

	ASSERT_EQ(0, raw_dial_node(&near, &self->caller, &self->holder[1], ips));
	raw_accept(&far, &self->holder[1]);
	ASSERT_EQ(WEFT_PATH_WIRE, near.path);
	ASSERT_TRUE(raw_carries(&near, &far));
	ASSERT_TRUE(others_heard_nothing(self));
}

TEST_F(contact, addresses_that_are_silent_have_no_route_or_have_no_weft_may_come_first)
{
	test_node_blackhole(&self->own.node[2], true);
	reach(_metadata, self, "10.88.0.3 10.88.0.77 10.88.9.2 10.88.0.4 fd88::2");
}

TEST_F(contact, an_address_that_both_nodes_have_may_come_first)
{
	for (int i = 0; i < 2; i++)
		test_node_plug(&self->own.node[i], 1, 1 + i, "10.88.1.1");
	reach(_metadata, self, "10.88.1.1 10.88.0.2");
}

/* The right node's answer is held back until the wrong one has been asked. */
static void reach_past_a_stranger(struct __test_metadata *_metadata, FIXTURE_DATA(contact) * self)
{
	const struct test_node *node = self->own.node;
	pid_t child;

	test_node_blackhole(&node[1], true);
	child = test_fork();
	if (!child) {
		bool asked = raw_eventually(test_node_stat(&node[0], WEFT_STAT_RX_PACKETS) >= 2);

		test_node_blackhole(&node[1], false);
		_exit(!asked);
	}
	reach(_metadata, self, "10.88.0.3 10.88.0.2");
	ASSERT_EQ(0, test_wait(child));
}

TEST_F(contact, another_nodes_address_may_come_first_and_answer_first)
{
	reach_past_a_stranger(_metadata, self);
}

TEST_F(contact, so_may_that_of_a_node_of_another_cluster)
{
	test_node_keys(&self->own.node[2], "x");
	reach_past_a_stranger(_metadata, self);
}

TEST_F(contact, another_node_will_not_do_even_if_there_is_a_link_to_it)
{
	struct raw_vc vc;

	for (int linked = 0; linked < 2; linked++) {
		ASSERT_EQ(-ECONNREFUSED,
			  raw_dial_node(&vc, &self->caller, &self->holder[1], "10.88.0.3 fd88::3"));
		ASSERT_EQ(0, raw_exchange(&self->caller, &self->holder[2]));
	}
	reach(_metadata, self, "10.88.0.3 10.88.0.2");
}

TEST_HARNESS_MAIN
