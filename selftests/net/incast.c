// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Many senders, and a queue that overflows. How fast and how fairly they get through is
 * for sim/load, whose clock is its own, and for the benchmark's part "sharing".
 */
#include "support/raw_harness.h"

#define SENDERS	8
#define PIECE	(32 << 10)

struct flow {
	struct raw_cdm from, to;
	struct raw_vc out, in;
};

static bool queue_has_overflowed(const struct test_node *hub)
{
	return !test_node_run(hub, "tc -s qdisc show dev port100 | grep -q 'dropped [1-9]'");
}

TEST(an_incast_that_overflows_a_queue_loses_no_byte)
{
	const struct test_node hub = { .fd = net.hub };
	static struct flow flows[SENDERS];
	struct flow *flow;

	for (int i = 0; i < SENDERS; i++) {
		flow = &flows[i];
		test_node_offloads_off(&net.node[1 + i]);
		raw_open(&flow->from, &net.node[1 + i], WEFT_PTAG_DEFAULT);
		raw_open(&flow->to, &net.node[0], WEFT_PTAG_DEFAULT);
		raw_join(&flow->out, &flow->from, &flow->in, &flow->to);
	}
	ASSERT_EQ(0, test_node_run(&hub, "tc qdisc replace dev port100 root netem %s limit 16",
				   test_on_debug_kernel() ? "rate 600kbit" : "rate 12mbit"));

	for (unsigned long i = 0; i < test_count(6) || !queue_has_overflowed(&hub); i++) {
		for (flow = flows; flow < flows + SENDERS; flow++)
			ASSERT_EQ(PIECE, raw_write(&flow->out, PIECE));
		for (flow = flows; flow < flows + SENDERS; flow++)
			ASSERT_TRUE(raw_read_until(&flow->in, flow->out.sent));
	}
}

int main(int argc, char **argv)
{
	test_net_create(&net, 1 + SENDERS);
	return test_harness_run(argc, argv);
}
