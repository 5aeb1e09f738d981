// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hosts with several NICs, in the simulator: finding rails, using them and losing them. */
#include "support/host_harness.h"

#include "engine/sim.h"

#define ENDLESS	(1ULL << 50)
#define FLOWS	8

static struct sim_flow *flow_over(unsigned int nics, u64 bytes)
{
	struct sim_flow *flow = sim_flow(0, 1);

	flow->nics[0] = nics;
	flow->nics[1] = nics;
	flow->stream[0][WEFT_LANE_MESSAGE] = (struct sim_stream){ bytes, WEFT_SEND_MAX, 0 };
	return flow;
}

static u64 received(void)
{
	u64 bytes = 0;

	for (unsigned int i = 0; i < sim.flow_count; i++)
		bytes += sim_flow_received(&sim.flows[i], 1);
	return bytes;
}

/* What arrives in the next @duration, in units of what one NIC could carry */
static double nics_worth(u64 duration)
{
	u64 before = received();

	sim_run(duration);
	return (double)(received() - before) * 8 * US / duration / sim.megabits *
	       (SIM_MTU + SIM_FRAMING) / (SIM_MTU - WEFT_HEADER);
}

static u64 sent_by(unsigned int nic)
{
	return sim.hosts[0].nic[nic].sent + sim.hosts[1].nic[nic].sent;
}

static unsigned int failures(void)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < sim.flow_count; i++)
		count += sim.flows[i].failures;
	return count;
}

static struct weft_link *link_out(void)
{
	return sim_link(&sim.hosts[0], &sim.hosts[1]);
}

FIXTURE(sim) {
};

FIXTURE_SETUP(sim)
{
	sim_start(1, 3, FLOWS + 1);
	sim.megabits = 1000;
	sim.gro = 50 * US;
}

FIXTURE_TEARDOWN(sim)
{
	sim_audit();
	sim_stop();
}

/* Using them */

TEST_F(sim, equal_links_add_up)
{
	for (int i = 0; i < FLOWS; i++)
		flow_over(0x3, ENDLESS);
	sim_run(20 * MS);
	EXPECT_TRUE(nics_worth(100 * MS) > 1.9);
	EXPECT_EQ(0, sim.hosts[0].stats.n[WEFT_STAT_TIMEOUTS]);
}

TEST_F(sim, two_busy_vcs_part_however_the_idle_ones_lie)
{
	for (int i = 0; i < FLOWS; i++)
		flow_over(0x3, i == 2 || i == 4 ? ENDLESS : 1000);
	sim_run(20 * MS);
	EXPECT_TRUE(nics_worth(100 * MS) > 1.9);
}

TEST_F(sim, nics_in_one_subnet_each_get_a_rail)
{
	sim.one_subnet = true;
	for (int i = 0; i < SIM_NICS; i++)
		flow_over(BIT(SIM_NICS) - 1, ENDLESS);
	sim_run(30 * MS);
	EXPECT_EQ(WEFT_RAILS_MAX, link_out()->rail_count);
	EXPECT_TRUE(nics_worth(50 * MS) > SIM_NICS * 0.95);
}

TEST_F(sim, the_faster_link_is_preferred)
{
	sim.hosts[0].nic[1].megabits = 10000;
	sim.hosts[1].nic[1].megabits = 10000;
	flow_over(0x3, 8 << 20);
	flow_over(0x3, 8 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(sent_by(0), 200 << 10);
	EXPECT_EQ(0, sim.hosts[0].stats.n[WEFT_STAT_RETRANSMITS]);
}

TEST_F(sim, a_link_is_as_fast_as_its_slower_end)
{
	sim.hosts[0].nic[1].megabits = 10000;
	sim.hosts[1].nic[1].megabits = 100;
	flow_over(0x3, 1 << 20);
	flow_over(0x3, 1 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(sent_by(1), 10 << 10);
}

TEST_F(sim, of_equally_fast_links_that_with_larger_frames_is_preferred)
{
	sim.hosts[0].nic[1].mtu = SIM_JUMBO;
	sim.hosts[1].nic[1].mtu = SIM_JUMBO;
	flow_over(0x3, 8 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(sent_by(0), 200 << 10);
}

/* Keeping off them */

TEST_F(sim, a_vc_that_names_its_nic_keeps_to_it_beside_one_that_does_not)
{
	struct sim_flow *named;

	sim.hosts[0].nic[1].megabits = 10000;
	sim.hosts[1].nic[1].megabits = 10000;
	flow_over(0x3, 1000);
	ASSERT_TRUE(sim_finish(SECOND));
	named = flow_over(0x1, 4 << 20);
	named->only = true;
	sim_run(10 * MS);
	sim.hosts[0].nic[0].down = true;
	sim_run(2 * SECOND);
	EXPECT_EQ(0, named->finished);
	sim.hosts[0].nic[0].down = false;
	ASSERT_TRUE(sim_finish(2 * SECOND));
	EXPECT_LT(sent_by(1), 50 << 10);
}

TEST_F(sim, a_link_sends_nothing_by_a_nic_that_only_an_earlier_caller_offered)
{
	u64 before;

	sim.hosts[0].nic[1].megabits = 10000;
	sim.hosts[1].nic[1].megabits = 10000;
	flow_over(0x3, 1 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(10 * MS);
	sim_flow_stop(sim.flows);
	before = sent_by(1);
	flow_over(0x1, 1 << 20)->only = true;
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(60 * SECOND);
	EXPECT_EQ(before, sent_by(1));
}

TEST_F(sim, traffic_that_was_put_into_a_tunnel_stays_there)
{
	sim.hosts[0].nic[0].tunnel = true;
	sim.hosts[1].nic[0].tunnel = true;
	sim.hosts[0].nic[1].mtu = SIM_JUMBO;
	sim.hosts[1].nic[1].mtu = SIM_JUMBO;
	flow_over(0x3, 1 << 20);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, sent_by(1));
}

TEST_F(sim, a_tunnel_is_the_last_choice_whatever_speed_it_claims)
{
	for (int i = 0; i < 2; i++) {
		sim.hosts[i].nic[1].tunnel = true;
		sim.hosts[i].nic[1].megabits = 10000;
	}
	/* Another job keeps a link through it alive. */
	flow_over(0x2, 1000)->dials = sim_address(&sim.hosts[1], 1);
	ASSERT_TRUE(sim_finish(SECOND));
	flow_over(0x3, 8 << 20)->by_identity = true;
	sim.flows[1].dials = sim.flows[0].dials;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(sent_by(1), 20 << 10);
}

static bool hides_tokens(struct sk_buff *skb)
{
	const struct weft_ping *ping = (void *)skb->data;

	if (skb->ip.daddr == sim.inherited)
		sim_check(ping->envelope.type == WEFT_PKT_PING && !ping->envelope.token &&
			  !ping->echo);
	return true;
}

TEST_F(sim, an_address_that_is_a_strangers_here_learns_no_token)
{
	sim.inherited = sim_address(&sim.hosts[1], 1).s6_addr32[3];
	sim.heir = &sim.hosts[2];
	sim.hosts[1].nic[1].down = true;
	sim.filter = hides_tokens;
	flow_over(0x3, 1 << 20);
	sim_run(60 * SECOND);
	EXPECT_LT(0, sim.hosts[2].stats.n[WEFT_STAT_DROP_TOKEN]);
	EXPECT_EQ(0, failures() + sim.unfinished);
}

TEST_F(sim, a_pair_that_never_answers_draws_few_pings_and_is_used_once_it_does)
{
	u64 before;

	sim.hosts[1].nic[1].down = true;
	flow_over(0x3, 1000);
	sim_run(60 * SECOND);
	before = sim.hosts[0].nic[1].sent;
	sim_run(160 * SECOND);
	EXPECT_LE(sim.hosts[0].nic[1].sent - before, 2 * 11 * sizeof(struct weft_ping));

	sim.hosts[1].nic[1].down = false;
	sim_run(17 * SECOND);
	EXPECT_EQ(link_out()->first.grade, link_out()->rail[1]->grade);
}

/* Losing them */

TEST_F(sim, pulling_either_link_stalls_briefly_and_it_is_used_again_when_it_returns)
{
	for (int i = 0; i < FLOWS; i++)
		flow_over(0x3, ENDLESS);
	sim_run(20 * MS);
	for (unsigned int pull = 0; pull < 2; pull++) {
		u64 before[FLOWS];

		sim.hosts[pull].nic[pull].down = true;
		sim_run(150 * MS);
		for (int i = 0; i < FLOWS; i++)
			before[i] = sim_flow_received(&sim.flows[i], 1);
		EXPECT_TRUE(nics_worth(50 * MS) > 0.9);
		for (int i = 0; i < FLOWS; i++)
			EXPECT_LT(before[i], sim_flow_received(&sim.flows[i], 1));

		sim.hosts[pull].nic[pull].down = false;
		sim_run(400 * MS);
		EXPECT_TRUE(nics_worth(50 * MS) > 1.8);
	}
	EXPECT_EQ(0, failures());
}

TEST_F(sim, a_link_outlives_the_rail_that_it_began_on_and_makes_new_vcs)
{
	flow_over(0x3, 1000);
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	sim.hosts[1].nic[0].down = true;
	sim_run(100 * SECOND);
	flow_over(0x3, 1 << 20);
	ASSERT_TRUE(sim_finish(100 * MS));
	EXPECT_EQ(0, failures());
}

TEST_F(sim, a_link_outlives_an_address_that_passes_to_another_node)
{
	struct sim_flow *flow = flow_over(0x3, 64 << 20), *next;

	sim_run(10 * MS);
	sim.inherited = sim_address(&sim.hosts[1], 0).s6_addr32[3];
	sim.heir = &sim.hosts[2];
	ASSERT_TRUE(sim_finish(SECOND));

	/* Nor does the other node end it during an outage, or get its calls mixed up with it. */
	sim.hosts[1].nic[1].down = true;
	sim_run(15 * SECOND);
	sim.hosts[1].nic[1].down = false;
	next = sim_flow(0, 2);
	next->dials = sim_address(&sim.hosts[1], 0);
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(60 * SECOND);
	EXPECT_EQ(0, flow->failures + next->failures);
}

TEST_F(sim, an_address_that_moves_and_returns_leads_to_whoever_has_it_and_ends_nothing)
{
	sim.hosts[0].nic[1].mtu = SIM_JUMBO;
	sim.hosts[1].nic[1].mtu = SIM_JUMBO;
	flow_over(0x3, ENDLESS)->stream[0][WEFT_LANE_MESSAGE].gap = 50 * MS;
	sim_run(SECOND);
	sim.inherited = sim_address(&sim.hosts[1], 0).s6_addr32[3];
	for (unsigned int holder = 2; holder; holder--) {
		struct sim_flow *call;

		sim.heir = &sim.hosts[holder];
		sim_run(SECOND);
		call = sim_flow(0, holder);
		call->dials = sim_address(&sim.hosts[1], 0);
		sim_run(SECOND);
		EXPECT_NE(0, call->finished);
		EXPECT_EQ(0, call->failures + sim.flows[0].failures);
		sim_flow_stop(call);
	}
}

TEST_F(sim, nothing_leaves_in_the_clear_when_the_tunnel_goes)
{
	u64 before;

	sim.hosts[0].nic[0].tunnel = true;
	flow_over(0x1, 64 << 20);
	sim_run(10 * MS);
	sim.hosts[0].nic[0].tunnel = false;
	sim_run(MS);
	before = sim.hosts[0].nic[0].sent;
	sim_run(5 * SECOND);
	EXPECT_EQ(before, sim.hosts[0].nic[0].sent);
	sim.hosts[0].nic[0].tunnel = true;
	EXPECT_TRUE(sim_finish(2 * SECOND));
}

TEST_F(sim, a_restart_is_noticed_by_any_rail)
{
	for (unsigned int down = 0; down <= 2; down++) {
		struct sim_flow *flow = flow_over(0x3, 1000);

		ASSERT_TRUE(sim_finish(2 * SECOND));
		sim_run(SECOND);
		sim.hosts[1].nic[down].down = true;
		sim_restart(&sim.hosts[1], USEC_PER_SEC);
		sim_run(6 * SECOND);
		EXPECT_EQ(2, flow->failures);
		EXPECT_EQ(-ECONNRESET, flow->error);
		sim.hosts[1].nic[down].down = false;
	}
}

/* First contact */

TEST_F(sim, first_contact_takes_the_address_that_works_at_once)
{
	for (unsigned int works = 0; works < SIM_NICS; works++) {
		struct sim_flow *flow = flow_over(BIT(SIM_NICS) - 1, 1000);
		u64 start = sim.now;

		flow->by_identity = true;
		flow->dials = sim_address(&sim.hosts[1], SIM_SHARED);
		for (unsigned int n = 0; n < SIM_NICS; n++)
			sim.hosts[1].nic[n].down = n != works;
		ASSERT_TRUE(sim_finish(SECOND));
		EXPECT_LT(sim.progress - start, 2 * MS);
		EXPECT_EQ(0, flow->failures);
		sim_run(10 * MS);
		sim_flow_stop(flow);
		sim_run(40 * SECOND);
	}
}

TEST_F(sim, first_contact_passes_over_another_node_that_answers_first)
{
	struct sim_flow *flow = flow_over(0x2, 1000);

	sim.hosts[1].nic[1].megabits = 10;
	flow->by_identity = true;
	flow->dials = sim_address(&sim.hosts[2], 0);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, failures());
	EXPECT_EQ(1, sim.hosts[2].transport.link_count);
}

TEST_F(sim, a_search_that_finds_only_other_nodes_is_refused)
{
	struct sim_flow *flow = flow_over(0, 1000);

	flow->by_identity = true;
	flow->dials = sim_address(&sim.hosts[2], 0);
	sim_run(2 * MS);
	EXPECT_EQ(1, flow->failures);
	EXPECT_EQ(-ECONNREFUSED, flow->error);
}

TEST_F(sim, a_wrong_key_is_reported_without_waiting_for_silent_addresses)
{
	struct sim_flow *flow = flow_over(0x3, 1000);

	flow->by_identity = true;
	sim.hosts[1].nic[0].down = true;
	sim_set_keys(&sim.hosts[1], 2, 0);
	/* A REJECT is believed after 0.6 s, and silence after 30. */
	sim_run(602 * MS);
	EXPECT_EQ(1, flow->failures);
	EXPECT_EQ(-EKEYREJECTED, flow->error);
}

static bool lose_welcomes(struct sk_buff *skb)
{
	return skb->data[0] != WEFT_PKT_WELCOME;
}

TEST_F(sim, a_call_that_was_given_up_half_way_fails_no_call_back)
{
	struct sim_flow *back;

	sim.filter = lose_welcomes;
	flow_over(0x1, 1000);
	sim_run(MS);
	ASSERT_EQ(1, sim.hosts[1].transport.links_up[0]);
	sim_flow_stop(sim.flows);
	sim_run(10 * MS);
	sim.filter = NULL;
	back = sim_flow(1, 0);
	sim_run(100 * MS);
	EXPECT_NE(0, back->finished);
	EXPECT_EQ(0, back->failures);
}

TEST_F(sim, a_connect_on_a_forgotten_link_is_repeated_by_the_rail_that_works)
{
	struct sim_flow *flow = flow_over(0x3, 8 << 20);

	ASSERT_TRUE(sim_finish(SECOND));
	sim_flow_stop(flow);
	sim_run(10 * MS);
	ASSERT_EQ(2, link_out()->rail_count);
	sim.hosts[1].nic[0].down = true;
	sim.current = &sim.hosts[1];
	weft_link_end(sim_link(&sim.hosts[1], &sim.hosts[0]), -EKEYREJECTED);

	flow = flow_over(0x3, 1000);
	flow->by_identity = true;
	ASSERT_TRUE(sim_finish(5 * SECOND));
	EXPECT_EQ(0, flow->failures);
}

TEST_F(sim, later_calls_by_identity_share_the_link_that_was_found)
{
	u64 links;

	flow_over(0x3, ENDLESS)->by_identity = true;
	sim_run(10 * MS);
	links = sim.hosts[0].transport.link_serial;
	for (int i = 1; i < FLOWS; i++)
		flow_over(0x3, 1000)->by_identity = true;
	sim_run(20 * MS);
	EXPECT_EQ(1, sim.unfinished);
	EXPECT_EQ(links, sim.hosts[0].transport.link_serial);
}

TEST_HARNESS_MAIN
