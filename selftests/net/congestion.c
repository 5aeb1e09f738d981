// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Congestion that is not loss in the network: ECN marks, and the sender's own queue.
 *
 * For stock kernels only: the debug kernel has no netfilter.
 */
#include "support/raw_harness.h"

#define FIRST_WINDOW	(40 * KIB)
#define REFUSALS	8

FIXTURE(congestion) {
	struct test_net own;
	const struct test_node *here, *there;
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_VARIANT(congestion) {
	bool ipv6;
};

FIXTURE_VARIANT_ADD(congestion, ipv4) { false };
FIXTURE_VARIANT_ADD(congestion, ipv6) { true };

/* The ring holds all that is sent at a time, so that nothing is sent again for want of room. */
FIXTURE_SETUP(congestion)
{
	struct weft_attach shape = raw_shape;

	test_net_create(&self->own, 2);
	self->here = &self->own.node[0];
	self->there = &self->own.node[1];
	shape.rx_size = MIB;
	raw_must(raw_attach(&self->a, self->here, &shape), "attach");
	raw_must(raw_attach(&self->b, self->there, &shape), "attach");
	raw_take_id(&self->a, variant->ipv6 ? self->here->addr6 : self->here->addr4, WEFT_ID_AUTO);
	raw_take_id(&self->b, variant->ipv6 ? self->there->addr6 : self->there->addr4,
		    WEFT_ID_AUTO);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN(congestion)
{
}

static uint32_t window_after_a_transfer(FIXTURE_DATA(congestion) * self)
{
	if (!raw_write(&self->near, WEFT_SEND_MAX) || !raw_read_until(&self->far, self->near.sent))
		test_die("the VC does not carry its stream");
	return raw_link(self->here, self->b.dev.node).best.cwnd;
}

/* Not every transfer is: a busy host brings timeouts, and two CPUs reorder packets. */
static bool is_marked_and_sent_once(FIXTURE_DATA(congestion) * self)
{
	uint64_t marks = test_node_stat(self->there, WEFT_STAT_CONGESTED);
	uint64_t again = test_node_stat(self->here, WEFT_STAT_RETRANSMITS);

	window_after_a_transfer(self);
	return test_node_stat(self->there, WEFT_STAT_CONGESTED) > marks &&
	       test_node_stat(self->here, WEFT_STAT_RETRANSMITS) == again;
}

/*
 * netem would drop the packets that it cannot mark, and so a rule does the marking. It is at
 * ingress, since the newest kernels let no later one set IPv6's ECN bits.
 */
TEST_F(congestion, marks_shrink_the_window_and_nothing_is_sent_again)
{
	test_node_netem(self->here, &(struct test_netem){ .delay_us = 2000 });
	ASSERT_TRUE(raw_eventually(window_after_a_transfer(self) > FIRST_WINDOW));
	ASSERT_EQ(0, test_node_stat(self->there, WEFT_STAT_CONGESTED));

	run_in(self->there, "nft 'table netdev test { chain test { %s; %s; %s; }; }'",
	       "type filter hook ingress device eth0 priority 0", "ip ecn ect0 ip ecn set ce",
	       "ip6 ecn ect0 ip6 ecn set ce");
	ASSERT_TRUE(raw_eventually(window_after_a_transfer(self) < FIRST_WINDOW / 2));
	ASSERT_TRUE(raw_eventually(is_marked_and_sent_once(self)));

	run_in(self->there, "nft flush ruleset");
	ASSERT_TRUE(raw_eventually(window_after_a_transfer(self) > FIRST_WINDOW));
	ASSERT_EQ(0, test_node_stat(self->here, WEFT_STAT_CONGESTED));
}

TEST_F(congestion, what_the_qdisc_refuses_is_not_counted_as_sent)
{
	struct weft_node_info before, after;

	run_in(self->here, "tc qdisc add dev eth0 root pfifo limit 0");
	test_node_info(self->here, &before);
	ASSERT_EQ(RAW_BATCH, raw_write(&self->near, RAW_BATCH));
	ASSERT_TRUE(raw_eventually(test_node_stat(self->here, WEFT_STAT_DROP_QUEUE) >=
				   before.stat[WEFT_STAT_DROP_QUEUE] + REFUSALS));
	test_node_info(self->here, &after);
	EXPECT_EQ(before.stat[WEFT_STAT_TX_PACKETS], after.stat[WEFT_STAT_TX_PACKETS]);
	EXPECT_EQ(before.stat[WEFT_STAT_TX_BYTES], after.stat[WEFT_STAT_TX_BYTES]);
	EXPECT_EQ(0, after.stat[WEFT_STAT_DROP_MEMORY]);

	run_in(self->here, "tc qdisc delete dev eth0 root");
	ASSERT_TRUE(raw_read_until(&self->far, RAW_BATCH));
}

TEST_HARNESS_MAIN
