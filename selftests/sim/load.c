// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* How the protocol performs in the simulator: crowds, congestion and loss. */
#include <stdlib.h>

#include "support/host_harness.h"

#include "engine/sim.h"

#define ENDLESS	(1ULL << 50)

static struct sim_flow *bulk(unsigned int from, unsigned int to, u64 bytes)
{
	struct sim_flow *flow = sim_flow(from, to);

	flow->stream[0][WEFT_LANE_MESSAGE] = (struct sim_stream){ bytes, WEFT_SEND_MAX, 0 };
	return flow;
}

struct shares {
	double total;		/* of the link's goodput */
	double least;		/* of a fair share */
};

/* What the flows, which all end at one host, deliver in the next @duration */
static struct shares measure(u64 duration)
{
	u32 mtu = sim.hosts[0].mtu;
	double link = (double)duration / US * sim.megabits / 8 *
		      (mtu - sizeof(struct weft_header)) / (mtu + SIM_FRAMING);
	struct shares shares = { .least = sim.flow_count };
	const unsigned int count = sim.flow_count;
	u64 before[count];

	for (unsigned int i = 0; i < count; i++)
		before[i] = sim_flow_received(&sim.flows[i], 1);
	sim_run(duration);
	for (unsigned int i = 0; i < count; i++) {
		double share = (sim_flow_received(&sim.flows[i], 1) - before[i]) / link;

		shares.total += share;
		shares.least = min(shares.least, share * sim.flow_count);
	}
	printf("# %.1f%% of full goodput; the least has %.2f of a fair share; %.2f%% overflowed\n",
	       100 * shares.total, shares.least, 100.0 * sim.overflows / sim.packets);
	return shares;
}

TEST(ten_thousand_nodes_connect_to_one_at_once)
{
	const unsigned int callers = 10000;

	sim_start(1, callers + 1, callers);
	for (unsigned int i = 1; i <= callers; i++)
		sim_flow(i, 0)->stream[0][WEFT_LANE_MESSAGE] = (struct sim_stream){ 64, 64, 0 };
	ASSERT_TRUE(sim_finish(2 * SECOND));
	printf("# in %llu ms and %llu packets\n", sim.now / MS, sim.packets);
	EXPECT_LT(sim.now, SECOND);
	for (unsigned int i = 0; i < callers; i++)
		ASSERT_EQ(0, sim.flows[i].failures);
	sim_stop();
}

TEST(all_nodes_start_to_talk_to_all_at_once)
{
	const char *soak = getenv("WEFT_SOAK");
	const unsigned int nodes = soak && *soak ? 1024 : 96;
	const struct sim_stream hello = { 64, 64, 0 };

	sim_start(1, nodes, nodes * (nodes - 1));
	for (unsigned int from = 0; from < nodes; from++)
		for (unsigned int to = 0; to < nodes; to++)
			if (from != to)
				sim_flow(from, to)->stream[0][WEFT_LANE_MESSAGE] = hello;
	ASSERT_TRUE(sim_finish(2 * SECOND));
	printf("# %u nodes in %llu ms and %llu packets\n", nodes, sim.now / MS, sim.packets);
	EXPECT_LT(sim.now, SECOND);
	for (unsigned int i = 0; i < sim.flow_count; i++)
		ASSERT_EQ(0, sim.flows[i].failures);
	sim_stop();
}

/* From the first HELLO on, with no time to warm up */
static bool incast_is_fair(unsigned int senders, u32 mtu, u64 gro, u64 duration)
{
	struct shares shares;

	sim_start(1, 1 + senders, senders);
	sim.gro = gro;
	for (unsigned int i = 0; i < sim.host_count; i++) {
		sim.hosts[i].mtu = mtu;
		if (i)
			bulk(i, 0, ENDLESS);
	}
	shares = measure(duration);
	sim_stop();
	return shares.total >= 0.9 && shares.least >= 0.5;
}

TEST(an_incast_of_64_fills_the_link_fairly)
{
	EXPECT_TRUE(incast_is_fair(64, SIM_MTU, 0, 50 * MS));
	EXPECT_TRUE(incast_is_fair(64, SIM_MTU, 8 * US, 50 * MS));
	EXPECT_TRUE(incast_is_fair(64, SIM_JUMBO, 8 * US, 250 * MS));
}

/* With jumbo frames, one packet from each is over four times the buffer. */
TEST(an_incast_of_256_fills_the_link_fairly)
{
	EXPECT_TRUE(incast_is_fair(256, SIM_MTU, 8 * US, 250 * MS));
	EXPECT_TRUE(incast_is_fair(256, SIM_JUMBO, 8 * US, 250 * MS));
}

TEST(ecn_marks_take_the_place_of_losses)
{
	u64 overflows;

	sim_start(1, 9, 8);
	sim.marking = 128 << 10;
	sim.gro = 8 * US;
	for (unsigned int i = 1; i <= 8; i++)
		bulk(i, 0, ENDLESS);
	sim_run(2 * MS);
	overflows = sim.overflows;
	EXPECT_TRUE(measure(30 * MS).total >= 0.95);
	EXPECT_EQ(overflows, sim.overflows);
	EXPECT_LT(0, sim.hosts[0].stats.n[WEFT_STAT_CONGESTED]);
	sim_stop();
}

static struct weft_cc *cc_of(unsigned int host)
{
	return &sim_link(&sim.hosts[host], &sim.hosts[0])->first.cc;
}

/* The buffer would take 160 ms to empty. */
TEST(a_deep_queue_is_kept_short)
{
	sim_start(1, 2, 1);
	sim.hosts[0].nic[0].megabits = 50;
	sim.buffer = 1 << 20;
	bulk(1, 0, ENDLESS);
	sim_run(500 * MS);
	for (int i = 0; i < 100; i++) {
		sim_run(50 * MS);
		ASSERT_LT(cc_of(1)->srtt, 10000);
	}
	sim.megabits = 50;
	EXPECT_TRUE(measure(SECOND).total >= 0.98);
	sim_stop();
}

/* Host 2 ignores delay, and so is plain CUBIC. */
static bool holds_its_own(u64 rtt, u32 buffer)
{
	struct shares shares;

	sim_start(1, 3, 2);
	sim.megabits = 20;
	sim.hosts[1].nic[0].megabits = 1000;
	sim.hosts[2].nic[0].megabits = 1000;
	sim.delay = rtt / 2;
	sim.jitter = 300 * US;
	sim.buffer = buffer;
	bulk(1, 0, ENDLESS);
	bulk(2, 0, ENDLESS);
	sim_run(MS);
	cc_of(2)->queue.contested = UINT64_MAX;
	sim_run(5 * SECOND);
	shares = measure(60 * SECOND);
	sim_stop();
	return shares.total >= 0.9 && shares.least >= 0.7;
}

TEST(a_sender_that_fills_the_queue_gets_no_more_than_its_share)
{
	EXPECT_TRUE(holds_its_own(100 * US, 64 << 10));
	EXPECT_TRUE(holds_its_own(2 * MS, 64 << 10));
	EXPECT_TRUE(holds_its_own(20 * MS, 64 << 10));
	EXPECT_TRUE(holds_its_own(2 * MS, 256 << 10));
}

TEST(vcs_fill_a_long_path)
{
	sim_start(1, 2, 8);
	sim.megabits = 1000;
	sim.delay = 20 * MS;
	sim.buffer = 4 << 20;
	sim.gro = 100 * US;
	for (unsigned int i = 0; i < 8; i++)
		bulk(1, 0, ENDLESS);
	sim_run(700 * MS);
	EXPECT_TRUE(measure(500 * MS).total >= 0.9);
	sim_stop();
}

TEST(one_flow_fills_the_link)
{
	sim_start(1, 2, 1);
	sim.gro = 8 * US;
	bulk(1, 0, ENDLESS);
	EXPECT_TRUE(measure(10 * MS).total >= 0.95);
	sim_stop();
}

/* The way is long, so that the sender keeps filling its window. */
TEST(a_receiver_without_gro_acknowledges_aggregates_and_not_segments)
{
	u64 segments, acks;

	sim_start(1, 2, 1);
	sim.delay = MS;
	bulk(1, 0, 4 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	segments = sim.hosts[1].stats.n[WEFT_STAT_TX_PACKETS];
	acks = sim.hosts[0].stats.n[WEFT_STAT_TX_PACKETS];
	printf("# %llu ACKs for %llu segments\n", acks, segments);
	EXPECT_LT(acks, segments / 4);
	sim_stop();
}

/* The first window is too small to earn an ACK by its size. */
TEST(a_receiver_with_gro_heeds_a_request_at_the_end_of_an_aggregate)
{
	sim_start(1, 2, 1);
	sim.gro = 8 * US;
	bulk(1, 0, 256 << 10);
	ASSERT_TRUE(sim_finish(SECOND));
	printf("# the last byte came after %llu us\n", sim.progress / US);
	EXPECT_LT(sim.progress, MS / 2);
	sim_stop();
}

TEST(flows_of_one_link_share_its_window)
{
	struct shares shares;

	sim_start(1, 2, 16);
	for (unsigned int i = 0; i < 16; i++)
		bulk(1, 0, ENDLESS);
	shares = measure(20 * MS);
	EXPECT_TRUE(shares.total >= 0.95);
	EXPECT_TRUE(shares.least >= 0.5);
	sim_stop();
}

TEST(ping_pong_pays_one_timeout_for_a_loss)
{
	const struct sim_stream stream = { 64 * 20000, 64, 0 };
	struct sim_flow *flow;
	double one_way;

	sim_start(1, 2, 1);
	sim.jitter = 0;
	sim.faults.loss = 0.01;
	flow = sim_flow(0, 1);
	flow->ping_pong = true;
	flow->stream[0][WEFT_LANE_MESSAGE] = stream;
	flow->stream[1][WEFT_LANE_MESSAGE] = stream;
	ASSERT_TRUE(sim_finish(SECOND));
	one_way = (double)sim.now / US / 40000;
	printf("# %.1f us one way, of which the wire takes 10; %.3f packets a message\n", one_way,
	       sim.packets / 40000.0);
	EXPECT_TRUE(one_way < 10 + 1.2 * WEFT_RTO_MIN / 100);
	EXPECT_LT(sim.packets, 40000 * 11 / 10);
	sim_stop();
}

/* Connects two hosts, and returns the packets that the flow then takes to finish. */
static u64 packets_to_finish(void)
{
	u64 before;

	sim.jitter = 0;
	while (!sim_flow_received(sim.flows, 1))
		sim_check(sim_step(SECOND));
	before = sim.packets;
	sim_check(sim_finish(SECOND));
	return sim.packets - before;
}

TEST(a_conversation_in_16_kib_messages_needs_no_acknowledgements_of_their_own)
{
	const struct sim_stream stream = { 1000 << 14, 1 << 14, 0 };
	u64 segments;

	sim_start(1, 2, 1);
	sim_flow(0, 1)->ping_pong = true;
	sim.flows->stream[0][WEFT_LANE_MESSAGE] = stream;
	sim.flows->stream[1][WEFT_LANE_MESSAGE] = stream;
	segments = DIV_ROUND_UP(stream.piece, sim.hosts[0].mtu - WEFT_HEADER);
	EXPECT_LT(packets_to_finish(), 2000 * segments + 20);
	sim_stop();
}

static double megabytes_a_second(u64 delay, struct sim_faults faults)
{
	const u64 bytes = 16 << 20;
	double rate;

	sim_start(1, 2, 1);
	sim.delay = delay;
	sim.faults = faults;
	bulk(0, 1, bytes);
	rate = sim_finish(SECOND) ? (double)bytes * US / sim.now : 0;
	printf("# %.1f MB/s; %llu timeouts; %.1f%% of segments were sent again\n", rate,
	       sim.hosts[0].stats.n[WEFT_STAT_TIMEOUTS],
	       100.0 * sim.hosts[0].stats.n[WEFT_STAT_RETRANSMITS] /
	       sim.hosts[0].stats.n[WEFT_STAT_TX_PACKETS]);
	sim_stop();
	return rate;
}

TEST(bulk_data_moves_at_one_percent_loss)
{
	EXPECT_TRUE(megabytes_a_second(10 * US, (struct sim_faults){ .loss = 0.01 }) > 300);
}

TEST(packets_that_overtake_each_other_are_not_taken_for_losses)
{
	const struct sim_faults faults = { .late = 0.01, .lateness = 40 * US };

	EXPECT_TRUE(megabytes_a_second(20 * US, faults) > 900);
}

TEST(bulk_data_moves_at_five_percent_loss)
{
	EXPECT_TRUE(megabytes_a_second(10 * US, (struct sim_faults){ .loss = 0.05 }) > 150);
}

TEST(bulk_data_moves_with_loss_duplication_and_reordering)
{
	const struct sim_faults faults = { .loss = 0.05, .duplicate = 0.05, .early = 0.05 };

	EXPECT_TRUE(megabytes_a_second(MS, faults) > 2.5);
}

TEST_HARNESS_MAIN
