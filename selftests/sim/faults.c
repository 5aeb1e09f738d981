// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One fault at a time, in the simulator, from host 0 to host 1. */
#include "support/host_harness.h"

#include "engine/sim.h"

#define MSS	(SIM_MTU - (u32)sizeof(struct weft_header))

/* For the filters */
static u64 drop_mask;		/* bit n drops the n-th segment of a VC's data */
static struct sk_buff *captured;

static bool is_data(const struct sk_buff *skb)
{
	return skb->data[0] == WEFT_PKT_DATA && sim_host_at(skb->ip.saddr) == sim.hosts &&
	       !sim_is_for_link(skb);
}

static bool drop_by_mask(struct sk_buff *skb)
{
	bool drop = drop_mask & 1;

	if (!is_data(skb))
		return true;
	drop_mask >>= 1;
	return !drop;
}

static struct sim_flow *flow_of(u64 bytes, u32 piece, u64 gap)
{
	struct sim_flow *flow = sim_flow(0, 1);

	flow->stream[0][WEFT_LANE_MESSAGE] = (struct sim_stream){ bytes, piece, gap };
	return flow;
}

static u64 counted(unsigned int stat)
{
	return sim.hosts[0].stats.n[stat];
}

static struct weft_cc *cc(void)
{
	return &sim_link(&sim.hosts[0], &sim.hosts[1])->first.cc;
}

FIXTURE(sim) {
};

FIXTURE_SETUP(sim)
{
	sim_start(1, 2, 2);
}

FIXTURE_TEARDOWN(sim)
{
	kfree_skb(captured);
	sim_audit();
	sim_stop();
}

/* Loss */

TEST_F(sim, a_trickle_of_small_messages_repairs_a_hole_in_a_few_round_trips)
{
	struct sim_flow *flow = flow_of(8 * 1000, 8, 100 * US);

	sim.delay = 200 * US;
	sim.filter = drop_by_mask;
	drop_mask = 1 << 3;
	while (drop_mask)
		ASSERT_TRUE(sim_step(SECOND));
	sim_run(3 * 2 * sim.delay);
	EXPECT_GT(sim_flow_received(flow, 1), 4 * 8);
}

TEST_F(sim, a_lost_tail_needs_no_timeout_once_a_repair_has_arrived)
{
	flow_of(10 * MSS, 10 * MSS, 0);
	sim.filter = drop_by_mask;
	drop_mask = 1 << 2 | 1 << 9;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(2, counted(WEFT_STAT_RETRANSMITS));
	EXPECT_EQ(0, counted(WEFT_STAT_TIMEOUTS));
}

TEST_F(sim, two_losses_in_one_flight_shrink_the_window_once)
{
	u32 before;

	flow_of(20 * MSS, 20 * MSS, 0);
	sim.filter = drop_by_mask;
	drop_mask = 1 << 0 | 1 << 19;
	while (!sim.flows[0].vc[1] || !cc()->reduced)
		ASSERT_TRUE(sim_step(SECOND));
	before = cc()->cwnd;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_GE(cc()->cwnd, before);
}

TEST_F(sim, more_holes_than_ranges_are_repaired)
{
	flow_of(24 * MSS, 24 * MSS, 0);
	sim.filter = drop_by_mask;
	drop_mask = 0x555555;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, counted(WEFT_STAT_TIMEOUTS));
}

TEST_F(sim, a_path_that_once_reordered_repairs_a_last_hole_soon_and_grows_less_patient)
{
	struct sim_flow *flow;
	u8 disorder;

	flow_of(MSS, MSS, 0);
	ASSERT_TRUE(sim_finish(SECOND));
	weft_cc_reordered(cc());
	disorder = cc()->disorder;

	flow = flow_of(10 * MSS, 10 * MSS, 0);
	sim.filter = drop_by_mask;
	drop_mask = 1 << 8;
	while (drop_mask)
		ASSERT_TRUE(sim_step(SECOND));
	sim_run(WEFT_RTO_MIN * US / 4);
	EXPECT_EQ(10 * MSS, sim_flow_received(flow, 1));
	EXPECT_LT(cc()->disorder, disorder);
}

static bool keep_first_data(struct sk_buff *skb)
{
	if (captured || !is_data(skb))
		return true;
	captured = sim_skb(skb, skb->data, skb->len);
	return false;
}

TEST_F(sim, a_packet_that_arrives_after_its_repair_makes_the_path_patient)
{
	flow_of(10 * MSS, MSS, 0);
	sim.filter = keep_first_data;
	ASSERT_TRUE(sim_finish(SECOND));
	ASSERT_EQ(0, cc()->disorder);
	sim_receive(sim_skb(captured, captured->data, captured->len));
	sim_run(MS);
	EXPECT_LT(0, cc()->disorder);
}

static bool drop_first_flow(struct sk_buff *skb)
{
	const struct weft_header *header = (void *)skb->data;

	return !sim.flows[0].vc[1] || be64_to_cpu(header->token) != sim.flows[0].vc[1]->chan.token;
}

TEST_F(sim, a_vc_that_gets_no_answer_does_not_starve_its_neighbours)
{
	struct sim_flow *stuck = flow_of(1 << 20, WEFT_SEND_MAX, 0), *neighbour;

	sim.filter = drop_first_flow;
	sim_run(MS);
	neighbour = flow_of(1 << 20, WEFT_SEND_MAX, 0);
	sim_run(20 * MS);
	EXPECT_NE(0, neighbour->finished);
	EXPECT_EQ(0, stuck->failures);
	sim_run(32 * SECOND);
	EXPECT_EQ(2, stuck->failures);
	EXPECT_EQ(0, neighbour->failures);
}

static bool hold_back(struct sk_buff *skb)
{
	sim.hosts[0].nic[0].uplink_free = max(sim.hosts[0].nic[0].uplink_free, sim.now) +
					  (sim_chance(0.001) ? sim_below(20 * MS) : 0);
	return true;
}

TEST_F(sim, a_peer_that_is_often_held_up_is_sent_next_to_nothing_twice)
{
	flow_of(100 << 20, 1000, 5 * US);
	sim.filter = hold_back;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(100, counted(WEFT_STAT_TIMEOUTS));
	EXPECT_LT(counted(WEFT_STAT_RETRANSMITS), counted(WEFT_STAT_TX_PACKETS) / 2000);
}

TEST_F(sim, a_path_that_drops_what_offers_ecn_is_used_without)
{
	sim.drops_ect = true;
	flow_of(16 << 20, WEFT_SEND_MAX, 0);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(sim.now, 50 * MS);
}

TEST_F(sim, ecn_is_tried_again_and_kept_only_once_the_path_lets_it_through)
{
	sim.drops_ect = true;
	flow_of(2000 * 8192, 8192, 10 * MS);
	sim_run(6 * SECOND);
	EXPECT_EQ(1, cc()->ecn_retries);
	EXPECT_LT(4 * SECOND, cc()->no_ecn);

	sim.drops_ect = false;
	ASSERT_TRUE(sim_finish(20 * SECOND));
	EXPECT_EQ(2, cc()->ecn_retries);
	EXPECT_FALSE(cc()->no_ecn);
}

TEST_F(sim, a_long_path_is_not_taken_for_one_that_drops_what_offers_ecn)
{
	sim.delay = 40 * MS;
	flow_of(1 << 20, WEFT_SEND_MAX, 0);
	ASSERT_TRUE(sim_finish(60 * SECOND));
	EXPECT_FALSE(cc()->no_ecn);
}

/* A receiver that is not ready */

TEST_F(sim, a_stopped_reader_is_neither_congestion_nor_death)
{
	struct sim_flow *flow = flow_of(1 << 20, WEFT_SEND_MAX, 0);

	sim.readers_resume = 100 * SECOND;
	sim_run(sim.readers_resume);
	EXPECT_EQ(0, cc()->reduced);
	EXPECT_LT(sim.packets, 100 * 50);
	ASSERT_TRUE(sim_finish(100 * US));
	EXPECT_EQ(0, flow->failures);
}

TEST_F(sim, a_reader_that_falls_behind_costs_no_retransmission)
{
	struct sim_flow *flow = flow_of(16 << 20, WEFT_SEND_MAX, 0);

	sim.delay = MS;
	sim.buffer = 16 << 20;
	flow->ring = 256 << 10;
	flow->read_delay = 2 * MS;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(0, sim.hosts[1].stats.n[WEFT_STAT_NOT_READY]);
	EXPECT_EQ(0, counted(WEFT_STAT_RETRANSMITS));
}

TEST_F(sim, what_a_slow_reader_has_no_memory_to_keep_is_not_congestion)
{
	struct sim_flow *flow = flow_of(4 << 20, WEFT_SEND_MAX, 0);

	sim.delay = MS;
	sim.buffer = 16 << 20;
	sim.room = 1 << 20;
	flow->ring = 256 << 10;
	flow->read_delay = 10 * MS;
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_LT(0, counted(WEFT_STAT_RETRANSMITS));
	EXPECT_EQ(0, cc()->reduced);
}

TEST_F(sim, a_sender_resumes_though_the_news_was_lost)
{
	flow_of(1 << 20, WEFT_SEND_MAX, 0);
	sim.readers_resume = 10 * SECOND;
	sim_run(sim.readers_resume - US);
	sim.hosts[1].mute = true;
	sim_run(10 * US);
	sim.hosts[1].mute = false;
	EXPECT_TRUE(sim_finish(100 * MS));
}

/* The MTU */

TEST_F(sim, a_silent_hop_is_found_and_its_going_too)
{
	sim.hosts[0].mtu = SIM_JUMBO;
	sim.hosts[1].mtu = SIM_JUMBO;
	sim.hosts[1].hop = 1422;
	flow_of(1 << 20, WEFT_SEND_MAX, 0);
	ASSERT_TRUE(sim_finish(100 * MS));
	sim_run(SECOND);
	EXPECT_LE(cc()->mtu, 1422);
	EXPECT_GE(cc()->mtu, 1422 - 8);

	sim.hosts[1].hop = 0;
	sim_run(61 * SECOND);
	EXPECT_EQ(SIM_JUMBO, cc()->mtu);
}

TEST_F(sim, a_silent_hop_narrower_than_ipv6_allows_is_found)
{
	sim.delay = 15 * MS;
	sim.hosts[1].hop = 548;
	flow_of(1 << 20, WEFT_SEND_MAX, 0);
	ASSERT_TRUE(sim_finish(3 * SECOND));
	EXPECT_LE(cc()->mtu, 548);
}

TEST_F(sim, a_partition_is_not_a_narrow_hop)
{
	flow_of(1 << 20, WEFT_SEND_MAX, 0);
	sim_run(150 * US);
	sim.hosts[1].deaf = true;
	sim_run(10 * SECOND);
	sim.hosts[1].deaf = false;
	ASSERT_TRUE(sim_finish(1100 * MS));
	EXPECT_EQ(SIM_MTU, cc()->mtu);
}

/* Life and death */

TEST_F(sim, a_peer_that_cannot_be_heard_is_dead_at_both_ends)
{
	struct sim_flow *flow = flow_of(0, 0, 0);

	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	sim.hosts[1].mute = true;
	sim_run(28 * SECOND);
	EXPECT_EQ(0, flow->failures);
	sim_run(2 * SECOND);
	EXPECT_EQ(2, flow->failures);
	EXPECT_EQ(-ETIMEDOUT, flow->error);
}

TEST_F(sim, a_restart_is_noticed_at_the_next_ping)
{
	struct sim_flow *flow = flow_of(0, 0, 0);

	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	sim_restart(&sim.hosts[1], USEC_PER_SEC);
	sim_run(5 * SECOND);
	EXPECT_EQ(2, flow->failures);
	EXPECT_EQ(-ECONNRESET, flow->error);
}

TEST_F(sim, a_link_that_only_one_end_uses_stays_up)
{
	struct sim_flow *flow = flow_of(0, 0, 0);
	struct sim_vc *vc;

	ASSERT_TRUE(sim_finish(SECOND));
	vc = flow->vc[1];
	weft_link_leave(&vc->caller);
	sim_run(100 * SECOND);
	EXPECT_EQ(0, flow->failures);
	EXPECT_LT(sim.packets, 100);
	sim_flow_stop(flow);
}

TEST_F(sim, an_unused_link_goes_without_a_word)
{
	struct sim_flow *flow = flow_of(0, 0, 0);
	u64 packets;

	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	sim_flow_stop(flow);
	packets = sim.packets;
	sim_run(30 * SECOND);
	EXPECT_EQ(packets, sim.packets);
	EXPECT_EQ(0, sim.allocations);
}

TEST_F(sim, two_nodes_that_dial_each_other_share_one_link)
{
	sim_flow(0, 1);
	sim_flow(1, 0);
	ASSERT_TRUE(sim_finish(MS));
	EXPECT_EQ(0, sim.flows[0].failures + sim.flows[1].failures);
	EXPECT_EQ(2, sim_link(&sim.hosts[0], &sim.hosts[1])->callers);
}

/* Firewalls, NAT and dead paths */

static struct weft_flows *flows_of(unsigned int from, unsigned int to)
{
	return &sim_link(&sim.hosts[from], &sim.hosts[to])->first.flows;
}

static struct sim_flow *both_ways(unsigned int from, unsigned int to)
{
	const struct sim_stream stream = { 1 << 20, 30000, 100 * US };
	struct sim_flow *flow = sim_flow(from, to);

	flow->stream[0][WEFT_LANE_MESSAGE] = stream;
	flow->stream[1][WEFT_LANE_MESSAGE] = stream;
	return flow;
}

static void restart_with(unsigned int hosts, unsigned int flows)
{
	sim_stop();
	sim_start(1, hosts, flows);
}

TEST_F(sim, vcs_of_one_link_get_a_flow_each)
{
	restart_with(2, WEFT_FLOW_PORTS);
	for (int i = 0; i < WEFT_FLOW_PORTS; i++)
		both_ways(0, 1);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(WEFT_OWN_FLOWS, flows_of(0, 1)->good & WEFT_OWN_FLOWS);
	EXPECT_EQ(WEFT_OWN_FLOWS, flows_of(1, 0)->good & WEFT_OWN_FLOWS);
}

TEST_F(sim, a_caller_behind_a_stateful_firewall_is_answered_on_its_own_flows)
{
	struct sim_flow *flow = both_ways(0, 1);

	sim.hosts[0].firewall = SIM_STATEFUL;
	ASSERT_TRUE(sim_finish(10 * MS));
	EXPECT_EQ(0, flows_of(1, 0)->good & WEFT_OWN_FLOWS);

	/* Far longer than the firewall remembers a flow */
	sim_run(300 * SECOND);
	both_ways(1, 0);
	ASSERT_TRUE(sim_finish(100 * MS));
	EXPECT_EQ(0, flow->failures + sim.flows[1].failures);
}

TEST_F(sim, a_rule_for_wefts_port_alone_is_enough)
{
	struct sim_flow *flow = both_ways(0, 1);

	sim.hosts[0].firewall = SIM_STATELESS;
	sim.hosts[1].firewall = SIM_STATELESS;
	ASSERT_TRUE(sim_finish(10 * MS));
	EXPECT_EQ(0, flow->failures);
}

TEST_F(sim, a_masqueraded_container_and_its_host_each_have_a_link)
{
	for (unsigned int first = 0; first < 2; first++) {
		restart_with(3, 3);
		sim.hosts[0].container = &sim.hosts[1];
		sim.hosts[1].gateway = &sim.hosts[0];
		both_ways(first, 2);
		ASSERT_TRUE(sim_finish(10 * MS));
		both_ways(!first, 2);
		both_ways(2, 0);
		ASSERT_TRUE(sim_finish(10 * MS));
		sim_run(100 * SECOND);
		EXPECT_EQ(0, sim.flows[0].failures + sim.flows[1].failures + sim.flows[2].failures);
		EXPECT_EQ(2, sim.hosts[2].transport.link_count);
	}
}

TEST_F(sim, vcs_leave_flows_that_die_in_either_direction_and_return_when_they_heal)
{
	const u16 dead = 0x7bde;

	for (unsigned int side = 0; side < 2; side++) {
		restart_with(2, WEFT_FLOW_PORTS);
		for (int i = 0; i < WEFT_FLOW_PORTS; i++)
			flow_of(1 << 20, 10000, 100 * US);
		sim_run(5 * MS);
		sim.hosts[side].dead_ports = dead;
		sim_run(100 * MS);
		ASSERT_EQ(0, sim.unfinished);
		EXPECT_EQ(0, flows_of(side, !side)->good & dead);

		sim.hosts[side].dead_ports = 0;
		sim_run(SECOND);
		EXPECT_EQ(WEFT_OWN_FLOWS, flows_of(side, !side)->good & WEFT_OWN_FLOWS);
	}
}

TEST_F(sim, a_link_that_is_idle_at_one_end_finds_a_new_way_back)
{
	struct sim_flow *flow = flow_of(0, 0, 0);

	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	sim_flow_stop(flow);
	sim.hosts[1].dead_ports = flows_of(1, 0)->good;
	sim_run(SECOND);
	flow = flow_of(0, 0, 0);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, flow->failures);
}

TEST_F(sim, vcs_spread_over_reverse_flows_too)
{
	restart_with(2, 4);
	sim.hosts[0].firewall = SIM_STATEFUL;
	for (int i = 0; i < 4; i++)
		both_ways(0, 1);
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(SECOND);
	EXPECT_GE(__builtin_popcount(flows_of(1, 0)->good), 4);
}

TEST_F(sim, a_vc_leaves_a_flow_that_loses_only_large_packets)
{
	struct sim_flow *flow;

	flow_of(0, 0, 0);
	flow = flow_of(1 << 20, 10000, 100 * US);
	sim_run(2 * MS);
	sim.hosts[0].narrow_ports = 1 << flow->vc[0]->chan.flow;
	ASSERT_TRUE(sim_finish(100 * MS));
	EXPECT_EQ(0, flow->failures);
}

static unsigned int pings;

static bool count_pings(struct sk_buff *skb)
{
	pings += skb->data[0] == WEFT_PKT_PING && sim_host_at(skb->ip.saddr) == sim.hosts;
	return false;
}

TEST_F(sim, an_outage_draws_few_pings_however_many_flows_there_are)
{
	restart_with(2, WEFT_FLOW_PORTS);
	for (int i = 0; i < WEFT_FLOW_PORTS; i++)
		both_ways(0, 1);
	sim_run(2 * MS);
	sim.filter = count_pings;
	sim_run(5 * SECOND);
	pings = 0;
	sim_run(10 * SECOND);
	EXPECT_LE(pings, 3 * 11);
	sim.filter = NULL;
	EXPECT_TRUE(sim_finish(2 * SECOND));
}

TEST_F(sim, first_contact_finds_the_one_flow_that_works)
{
	struct sim_flow *flow = both_ways(0, 1);

	sim.hosts[0].dead_ports = 0xfeff;
	ASSERT_TRUE(sim_finish(20 * SECOND));
	EXPECT_EQ(0, flow->failures);
}

/* Keys */

static int first_failure(struct sim_flow *flow)
{
	while (!flow->failures && !flow->finished)
		sim_check(sim_step(sim.now + SECOND));
	sim_flow_stop(flow);
	return flow->error;
}

TEST_F(sim, nodes_with_no_key_in_common_are_refused_and_leave_no_state)
{
	sim_set_keys(&sim.hosts[0], 1, 2);
	sim_set_keys(&sim.hosts[1], 3, 4);
	EXPECT_EQ(-EKEYREJECTED, first_failure(flow_of(0, 0, 0)));
	EXPECT_EQ(0, sim.hosts[1].transport.link_count);
}

TEST_F(sim, any_key_in_common_is_enough)
{
	sim_set_keys(&sim.hosts[0], 1, 2);
	sim_set_keys(&sim.hosts[1], 3, 2);
	flow_of(0, 0, 0);
	ASSERT_TRUE(sim_finish(MS));
	EXPECT_EQ(0, sim.flows[0].failures);
}

TEST_F(sim, taking_a_key_away_spares_running_vcs_and_closes_idle_links)
{
	struct sim_flow *flow = flow_of(1 << 20, 1000, 10 * US);

	sim_run(MS);
	sim_set_keys(&sim.hosts[1], 2, 0);
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, flow->failures);
	sim_run(MS);
	sim_flow_stop(flow);
	EXPECT_EQ(-EKEYREJECTED, first_failure(sim_flow(1, 0)));
}

static bool capture_join(struct sk_buff *skb)
{
	if (!captured && skb->data[0] == WEFT_PKT_JOIN)
		captured = sim_skb(skb, skb->data, skb->len);
	return true;
}

TEST_F(sim, a_recorded_join_does_not_end_a_later_link)
{
	struct sim_flow *flow = flow_of(0, 0, 0);

	sim.filter = capture_join;
	ASSERT_TRUE(sim_finish(MS));
	sim_flow_stop(flow);
	sim_restart(&sim.hosts[0], USEC_PER_SEC);
	flow = flow_of(1 << 20, 1000, 10 * US);
	sim_run(MS);
	sim_receive(sim_skb(captured, captured->data, captured->len));
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, flow->failures);
}

/* Host 1 passes host 0's calls on to host 2 as if from host 0, and returns the answers. */
static bool relay(struct sk_buff *skb)
{
	const struct weft_greeting *g = (void *)skb->data;
	const struct weft_link *lure = sim_link(&sim.hosts[0], &sim.hosts[1]);

	if (sim_host_at(skb->ip.daddr) == &sim.hosts[1])
		skb->ip.daddr = sim_address(&sim.hosts[2], 0).s6_addr32[3];
	else if (lure && WEFT_PKT_IS_GREETING(g->type) && be64_to_cpu(g->echo) == lure->chan.token)
		skb->ip.saddr = sim_address(&sim.hosts[1], 0).s6_addr32[3];
	return true;
}

TEST_F(sim, a_call_that_is_passed_on_to_another_node_ends_no_link_there)
{
	struct sim_flow *flow;

	restart_with(3, 2);
	flow = both_ways(0, 2);
	sim_run(MS);
	sim.filter = relay;
	sim_flow(0, 1);
	sim_run(20 * MS);
	ASSERT_EQ(WEFT_PHASE_UP, sim_link(&sim.hosts[0], &sim.hosts[1])->session.phase);
	EXPECT_EQ(0, flow->failures);
	EXPECT_NE(0, flow->finished);
}

TEST_F(sim, a_nested_node_that_copies_its_hosts_address_ends_none_of_its_links)
{
	struct sim_flow *flow;

	restart_with(3, 2);
	flow = both_ways(0, 2);
	sim_run(MS);
	sim.hosts[0].container = &sim.hosts[1];
	sim.hosts[1].gateway = &sim.hosts[0];
	sim.hosts[1].transport.nested = true;
	sim.hosts[1].copies_address = true;
	sim_flow(1, 2);
	sim_run(20 * MS);
	EXPECT_EQ(2, sim.hosts[2].transport.link_count);
	EXPECT_EQ(0, flow->failures);
	EXPECT_NE(0, flow->finished);
}

TEST_F(sim, nested_nodes_call_and_are_called_without_ending_a_link)
{
	sim.hosts[1].transport.nested = true;
	for (unsigned int from = 0; from < 2; from++) {
		both_ways(from, !from);
		sim_run(MS);
	}
	ASSERT_TRUE(sim_finish(SECOND));
	EXPECT_EQ(0, sim.flows[0].failures + sim.flows[1].failures);
}

static unsigned int joins;

static bool challenge_again(struct sk_buff *skb)
{
	struct weft_greeting *g = (void *)skb->data;

	if (g->type == WEFT_PKT_JOIN) {
		joins++;
		g->cookie = 0;
	}
	return true;
}

TEST_F(sim, a_callee_that_challenges_for_ever_draws_few_joins)
{
	sim.filter = challenge_again;
	flow_of(0, 0, 0);
	sim_run(SECOND);
	EXPECT_LT(2, joins);
	EXPECT_GT(16, joins);
}

/* Packets from the past */

static bool capture_data(struct sk_buff *skb)
{
	if (!captured && is_data(skb))
		captured = sim_skb(skb, skb->data, skb->len);
	return true;
}

TEST_F(sim, a_packet_from_the_sequences_last_lap_is_not_delivered)
{
	struct sim_flow *flow = flow_of(2 * MSS, MSS, SECOND);
	struct weft_header *header;
	u64 received;

	sim.filter = capture_data;
	sim_run(200 * MS);
	flow->vc[0]->chan.arq.ping = true;
	sim_schedule(&flow->vc[0]->read, sim.now);
	sim_run(MS);

	received = sim_flow_received(flow, 1);
	header = (void *)captured->data;
	header->seq = cpu_to_be32(received);
	sim_receive(sim_skb(captured, captured->data, captured->len));
	EXPECT_EQ(received, sim_flow_received(flow, 1));
	EXPECT_TRUE(sim_finish(2 * SECOND));
}

/* Host 0 never hears that its JOIN was taken. The first record that host 1 sends is kept. */
static bool capture_record(struct sk_buff *skb)
{
	if (sim_host_at(skb->ip.saddr) == sim.hosts || skb->data[0] == WEFT_PKT_CHALLENGE)
		return true;
	if (!captured && skb->data[0] == WEFT_PKT_ENCRYPTED &&
	    skb->len > sizeof(struct weft_record))
		captured = sim_skb(skb, skb->data, skb->len);
	return false;
}

TEST_F(sim, records_from_before_a_restart_are_not_taken_for_the_next_sessions)
{
	struct weft_link *link;
	u32 expect;

	sim.filter = capture_record;
	sim_flow(0, 1);
	sim_run(MS);
	/* Otherwise it would wait for a sign of life. */
	sim_link(&sim.hosts[1], &sim.hosts[0])->heard = sim.hosts[1].clock + sim.now / US;
	sim_flow(1, 0);
	sim_run(MS);
	ASSERT_NE(NULL, captured);

	sim.filter = NULL;
	sim_flow_stop(&sim.flows[1]);
	sim_restart(&sim.hosts[1], sim.hosts[1].clock + sim.now / US);
	link = sim_link(&sim.hosts[0], &sim.hosts[1]);
	while (link->session.phase != WEFT_PHASE_UP)
		ASSERT_TRUE(sim_step(SECOND));

	expect = link->chan.first.lane.expect;
	sim_receive(sim_skb(captured, captured->data, captured->len));
	EXPECT_EQ(expect, link->chan.first.lane.expect);
	sim_run(MS);
	EXPECT_NE(0, sim.flows[0].finished);
}

static void ignore_loss(struct weft_caller *caller, struct weft_link *link, int error)
{
}

TEST_F(sim, calls_that_get_no_answer_shut_nobody_out)
{
	static const struct weft_caller_ops ops = { .lost = ignore_loss };
	static struct weft_caller callers[WEFT_LINKS_MAX];
	struct weft_transport *t = &sim.hosts[0].transport;
	struct weft_callee nowhere = { .count = 1 };
	const struct weft_scope any = {};

	sim.current = sim.hosts;
	spin_lock(&t->lock);
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++) {
		u64 random = get_random_u64();

		memcpy(nowhere.at, &random, sizeof(random));
		callers[i].ops = &ops;
		ASSERT_EQ(0, weft_call(t, &nowhere, &any, &callers[i], &t->payer));
	}
	spin_unlock(&t->lock);
	sim_flow(1, 0);
	EXPECT_TRUE(sim_finish(SECOND));
}

TEST_F(sim, a_node_with_too_many_links_takes_no_call_until_some_have_gone)
{
	sim.hosts[0].transport.links_up[0] += WEFT_LINKS_MAX;
	sim_flow(1, 0);
	sim_run(100 * MS);
	EXPECT_EQ(0, sim.hosts[0].transport.link_count);
	sim.hosts[0].transport.links_up[0] -= WEFT_LINKS_MAX;
	EXPECT_TRUE(sim_finish(SECOND));
}

static bool capture_first(struct sk_buff *skb)
{
	captured = captured ?: sim_skb(skb, skb->data, skb->len);
	return false;
}

TEST_F(sim, a_flood_of_greetings_makes_no_state_and_draws_few_replies)
{
	const u64 flood = 10000;

	sim.filter = capture_first;
	sim_flow(1, 0);
	sim_run(MS);
	ASSERT_NE(NULL, captured);
	for (u64 i = 0; i < flood; i++)
		sim_receive(sim_skb(captured, captured->data, captured->len));
	EXPECT_EQ(0, sim.hosts[0].transport.link_count);
	EXPECT_LT(flood / 2, counted(WEFT_STAT_DROP_RATE));
	sim.filter = NULL;
	EXPECT_TRUE(sim_finish(SECOND));
}

TEST_HARNESS_MAIN
