// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Encrypted channels from host 0 to host 1: their keys, and packets that are altered or replayed.
 * In every test of the simulator, crypto.c checks that no nonce is used twice.
 */
#include "support/host_harness.h"

#include "engine/sim.h"

#define RECORDED_MAX	4096

/* For the filters */
static struct sk_buff *recorded[RECORDED_MAX];
static unsigned int recorded_count;
static u8 wanted_type;

static struct weft_link *link_at(unsigned int host)
{
	return sim_link(&sim.hosts[host], &sim.hosts[!host]);
}

static u64 counted(unsigned int stat)
{
	return sim.hosts[0].stats.n[stat] + sim.hosts[1].stats.n[stat];
}

static u64 drops(void)
{
	return counted(WEFT_STAT_DROP_MALFORMED) + counted(WEFT_STAT_DROP_KEY) +
	       counted(WEFT_STAT_DROP_TOKEN) + counted(WEFT_STAT_DROP_STALE);
}

/* @pieces each way, one in each @gap */
static struct sim_flow *start(u32 pieces, u64 gap)
{
	const struct sim_stream stream = { pieces * 3000ULL, 3000, gap };
	struct sim_flow *flow = sim_flow(0, 1);

	flow->encrypt[0] = true;
	for (unsigned int side = 0; side < 2; side++)
		flow->stream[side][WEFT_LANE_MESSAGE] = stream;
	return flow;
}

static bool finishes(const struct sim_flow *flow)
{
	sim.filter = NULL;
	return sim_finish(60 * SECOND) && !flow->failures;
}

static void forget(void)
{
	while (recorded_count)
		kfree_skb(recorded[--recorded_count]);
}

static void restart(void)
{
	forget();
	sim_stop();
	sim_start(1, 3, 2);
}

FIXTURE(cipher) {
};

FIXTURE_SETUP(cipher)
{
	sim_start(1, 3, 2);
}

FIXTURE_TEARDOWN(cipher)
{
	forget();
	sim_audit();
	sim_stop();
}

/* New keys */

static bool both_are_at(u8 epoch)
{
	for (unsigned int host = 0; host < 2; host++)
		if (link_at(host)->cipher.epoch != epoch ||
		    link_at(host)->cipher.state != WEFT_CIPHER_SETTLED)
			return false;
	return true;
}

TEST_F(cipher, keys_are_replaced_by_age_and_the_old_ones_wiped)
{
	static const struct weft_noise_keys wiped;
	struct sim_flow *flow = start(300, 10 * SECOND);

	sim_run(WEFT_EPOCH_AGE * US * 7 / 8);
	ASSERT_TRUE(both_are_at(0));
	for (u8 epoch = 1; epoch <= 3; epoch++) {
		sim_run(WEFT_EPOCH_AGE * US * (epoch == 1 ? 2 : 15) / 16);
		ASSERT_TRUE(both_are_at(epoch));
		for (unsigned int host = 0; host < 2; host++)
			EXPECT_EQ(0, memcmp(&link_at(host)->cipher.slot[~epoch & 1].keys, &wiped,
					    sizeof(wiped)));
	}
	EXPECT_TRUE(finishes(flow));
}

TEST_F(cipher, keys_are_replaced_by_volume_without_losing_a_packet)
{
	struct sim_flow *flow = start(3000, 10 * US);

	sim_run(MS);
	link_at(0)->cipher.bytes = WEFT_EPOCH_BYTES - 100000;
	sim_run(2 * MS);
	ASSERT_TRUE(both_are_at(1));
	link_at(1)->cipher.nonce = WEFT_EPOCH_NONCES - 100;
	sim_run(2 * MS);
	ASSERT_TRUE(both_are_at(2));
	EXPECT_TRUE(finishes(flow));
	EXPECT_EQ(0, counted(WEFT_STAT_RETRANSMITS) + counted(WEFT_STAT_DROP_KEY));
}

TEST_F(cipher, exchanges_that_cross_on_a_bad_network_agree_for_longer_than_epochs_count)
{
	struct sim_flow *flow = start(4000, 10 * MS);

	sim_run(MS);
	sim.faults = (struct sim_faults){ .loss = .1, .duplicate = .2, .late = .2, .lateness = MS };
	for (unsigned int i = 1; i <= 300; i++) {
		sim_set_keys(&sim.hosts[0], 1, 2);
		sim_set_keys(&sim.hosts[1], 1, 2);
		sim_run(100 * MS);
	}
	EXPECT_LT(2 * 256, counted(WEFT_STAT_REKEYS));
	EXPECT_TRUE(finishes(flow));
}

static bool lose_wanted(struct sk_buff *skb)
{
	return skb->data[0] != wanted_type;
}

TEST_F(cipher, a_key_that_cannot_be_replaced_stops_at_its_limit)
{
	struct sim_flow *flow = start(3000, 10 * US);

	sim_run(MS);
	wanted_type = WEFT_PKT_REKEYED;
	sim.filter = lose_wanted;
	link_at(0)->cipher.nonce = WEFT_EPOCH_NONCES_MAX - 100;
	sim_run(5 * SECOND);
	EXPECT_EQ(WEFT_EPOCH_NONCES_MAX, link_at(0)->cipher.nonce);
	EXPECT_EQ(0, flow->finished);
	EXPECT_TRUE(finishes(flow));
}

TEST_F(cipher, a_resumed_snapshot_goes_on_under_new_keys_at_any_step_of_an_exchange)
{
	for (unsigned int steps = 0; steps < 200; steps++) {
		struct sim_flow *flow = start(100, 10 * US);

		sim_run(200 * US);
		sim_set_keys(&sim.hosts[steps % 2], 1, 2);
		for (unsigned int i = 0; i < steps / 2; i++)
			sim_step(SECOND);
		sim_resume_snapshots();
		ASSERT_TRUE(finishes(flow));
		ASSERT_FALSE(weft_cipher_is_forked(&link_at(0)->cipher));
		restart();
	}
}

/* The callee has nothing to send, and the caller cannot tell it that its answers are lost. */
TEST_F(cipher, a_snapshot_resumed_in_mid_handshake_gets_through_a_firewall)
{
	for (unsigned int round = 0; round < 200; round++) {
		struct sim_flow *flow = start(1, 0);

		sim.random = round;
		sim.hosts[0].firewall = SIM_STATELESS;
		for (unsigned int i = 0; i < round % 20; i++)
			sim_step(SECOND);
		sim_resume_snapshots();
		ASSERT_TRUE(finishes(flow));
		restart();
	}
}

TEST_F(cipher, a_resumed_snapshot_calls_an_idle_peer_whose_flow_has_died)
{
	for (unsigned int round = 0; round < 20; round++) {
		struct sim_flow *flow = start(1, 0);

		sim.random = round;
		ASSERT_TRUE(finishes(flow));
		sim_run(100 * MS);
		sim_flow_stop(flow);
		sim.hosts[1].dead_ports = link_at(1)->first.flows.good;
		sim_resume_snapshots();
		sim_set_keys(&sim.hosts[1], 1, 2);
		ASSERT_TRUE(finishes(start(1, 0)));
		restart();
	}
}

TEST_F(cipher, new_keys_that_draw_no_answer_have_an_idle_peer_replace_its_dead_flow)
{
	struct sim_flow *flow = start(1, 0);

	ASSERT_TRUE(finishes(flow));
	sim_run(100 * MS);
	sim_flow_stop(flow);
	sim.hosts[1].dead_ports = link_at(1)->first.flows.good;
	sim_set_keys(&sim.hosts[0], 1, 2);
	sim_run(100 * MS);
	EXPECT_EQ(0, link_at(1)->first.flows.good & sim.hosts[1].dead_ports);

	flow = start(1, 0);
	sim_run(5 * MS);
	EXPECT_NE(0, flow->finished);
}

TEST_F(cipher, a_resumed_snapshot_hears_that_its_peer_has_forgotten_it)
{
	struct sim_flow *flow = start(1000, MS);

	sim_run(10 * MS);
	sim_restart(&sim.hosts[1], USEC_PER_SEC);
	sim_resume_snapshots();
	sim_run(5 * MS);
	EXPECT_EQ(2, flow->failures);
	EXPECT_EQ(-ECONNRESET, flow->error);
}

/* Altered packets */

static bool hold_wanted(struct sk_buff *skb)
{
	if (recorded_count || skb->data[0] != wanted_type)
		return true;
	recorded[recorded_count++] = sim_skb(skb, skb->data, skb->len);
	return false;
}

static bool catch(u8 type)
{
	wanted_type = type;
	sim.filter = hold_wanted;
	while (!recorded_count)
		if (!sim_step(sim.now + 10 * SECOND))
			return false;
	return true;
}

static void receive_flipped(const struct sk_buff *original, u32 bit)
{
	struct sk_buff *skb = sim_skb(original, original->data, original->len);

	skb->data[bit / 8] ^= 1 << bit % 8;
	sim_receive(skb);
}

static void receive_copy(const struct sk_buff *original)
{
	sim_receive(sim_skb(original, original->data, original->len));
}

/* All that a host knows of its link and its VC */
struct knowledge {
	struct weft_link link;
	struct sim_vc vc;
};

static void take_note(struct knowledge *to, const struct sk_buff *skb)
{
	unsigned int host = sim_host_at(skb->ip.daddr) - sim.hosts;

	memcpy(&to->link, link_at(host), sizeof(to->link));
	memcpy(&to->vc, sim.flows->vc[host], sizeof(to->vc));
	/* Its place among the simulator's events changes when any other is added. */
	to->link.timer.event.slot = 0;
	to->link.chan.timer.event.slot = 0;
	to->vc.chan.timer.event.slot = 0;
	to->vc.write.slot = 0;
	to->vc.read.slot = 0;
}

/* Whether a copy of @skb, with @bit flipped unless that is past its end, is counted and no more */
static bool is_dropped(const struct sk_buff *skb, u32 bit)
{
	static struct knowledge before, after;
	u64 dropped = drops();

	take_note(&before, skb);
	if (bit < 8 * skb->len)
		receive_flipped(skb, bit);
	else
		receive_copy(skb);
	take_note(&after, skb);
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): both were copied whole
	return drops() == dropped + 1 && !memcmp(&before, &after, sizeof(before));
}

TEST_F(cipher, a_packet_with_any_bit_flipped_changes_nothing_and_the_real_one_counts_once)
{
	for (u8 type = WEFT_PKT_PROBE; type <= WEFT_PKT_REKEYED; type++) {
		struct sim_flow *flow = start(1000, MS);
		u64 dropped;

		sim_run(MS);
		sim.hosts[1].hop = type == WEFT_PKT_ENCRYPTED ? 0 : 1300;
		sim_set_keys(&sim.hosts[0], 1, 2);
		ASSERT_TRUE(catch(type));
		for (u32 bit = 0; bit < 8 * recorded[0]->len; bit++) {
			ASSERT_TRUE(is_dropped(recorded[0], bit))
				TH_LOG("%#x, bit %u", type, bit);
		}

		dropped = drops();
		receive_copy(recorded[0]);
		ASSERT_EQ(dropped, drops()) TH_LOG("%#x", type);
		/* A REKEY is answered again, until the answer is known to have come. */
		if (type == WEFT_PKT_REKEY)
			sim_run(MS);
		ASSERT_TRUE(is_dropped(recorded[0], U32_MAX)) TH_LOG("%#x", type);
		ASSERT_TRUE(finishes(flow));
		restart();
	}
}

TEST_F(cipher, a_greeting_with_any_bit_flipped_fails_no_call)
{
	for (u8 type = WEFT_PKT_HELLO; type <= WEFT_PKT_WELCOME; type++) {
		for (u32 bit = 0, bits = 1; bit < bits; bit++) {
			struct sim_flow *flow = start(1, 0);

			ASSERT_TRUE(catch(type));
			bits = 8 * recorded[0]->len;
			receive_flipped(recorded[0], bit);
			receive_copy(recorded[0]);
			ASSERT_TRUE(finishes(flow)) TH_LOG("%#x, bit %u", type, bit);
			ASSERT_TRUE(flow->vc[1]->chan.arq.encrypted);
			restart();
		}
	}
}

TEST_F(cipher, a_reject_with_any_bit_flipped_fails_no_call)
{
	for (u32 bit = 0; bit < 8 * sizeof(struct weft_greeting); bit++) {
		struct sim_flow *flow = start(1, 0);

		sim_set_keys(&sim.hosts[0], 2, 1);
		ASSERT_TRUE(catch(WEFT_PKT_REJECT));
		receive_flipped(recorded[0], bit);
		receive_copy(recorded[0]);
		ASSERT_TRUE(finishes(flow)) TH_LOG("bit %u", bit);
		restart();
	}
}

TEST_F(cipher, a_reset_with_any_bit_flipped_ends_nothing_and_the_real_one_does)
{
	struct sim_flow *flow = start(1000, MS);

	sim_run(10 * MS);
	sim_restart(&sim.hosts[1], USEC_PER_SEC);
	ASSERT_TRUE(catch(WEFT_PKT_RESET));
	/* The hosts have one key, and so one proof. */
	for (u32 bit = 0; bit < 8 * offsetof(struct weft_reset, proof[1]); bit++) {
		ASSERT_TRUE(is_dropped(recorded[0], bit))
			TH_LOG("bit %u", bit);
	}
	ASSERT_EQ(1, flow->failures);
	receive_copy(recorded[0]);
	EXPECT_EQ(2, flow->failures);
}

TEST_F(cipher, a_reset_that_was_drawn_from_another_node_of_the_cluster_ends_nothing)
{
	struct sim_flow *flow = start(100, MS);
	struct sk_buff *ping;

	ASSERT_TRUE(catch(WEFT_PKT_PING));
	ping = recorded[--recorded_count];
	sim.filter = NULL;
	sim_run(MS);
	sim.filter = hold_wanted;
	wanted_type = WEFT_PKT_RESET;
	ping->ip.daddr = sim_address(&sim.hosts[2], 0).s6_addr32[3];
	sim_receive(ping);
	ASSERT_EQ(1, recorded_count);

	recorded[0]->ip.saddr = sim_address(&sim.hosts[sim_host_at(recorded[0]->ip.daddr) ==
						       sim.hosts], 0).s6_addr32[3];
	EXPECT_TRUE(is_dropped(recorded[0], U32_MAX));
	EXPECT_TRUE(finishes(flow));
}

TEST_F(cipher, a_peer_that_restarts_with_no_proof_to_give_can_be_called_at_once)
{
	struct sim_flow *old = start(1, 0), *new;

	ASSERT_TRUE(finishes(old));
	sim_restart(&sim.hosts[1], USEC_PER_SEC);
	/* Like one behind NAT, it has no address to show. */
	sim.hosts[1].transport.nested = true;
	sim_run(SECOND);
	new = start(1, 0);
	sim_run(100 * MS);
	EXPECT_NE(0, new->finished);
	EXPECT_EQ(0, new->failures);
	EXPECT_NE(NULL, old->vc[0]);
}

/* Returns whether both calls finish. */
static bool meet_a_new_call_with_a_forged_reset(void)
{
	struct sim_flow *old = start(5, SECOND), *new;
	struct weft_reset reset = { .g.type = WEFT_PKT_RESET, .g.node = 1 };

	sim_run(900 * MS);
	new = start(1, 0);
	if (!catch(WEFT_PKT_ENCRYPTED))
		return false;
	reset.g.token = cpu_to_be64(link_at(0)->session.peer_token);
	reset.g.echo = cpu_to_be64(link_at(0)->session.token);
	recorded[0]->ip.daddr = sim_address(&sim.hosts[0], 0).s6_addr32[3];
	recorded[0]->ip.saddr = sim_address(&sim.hosts[1], 0).s6_addr32[3];
	sim_receive(sim_skb(recorded[0], &reset, sizeof(reset)));
	return sim.hosts[0].transport.link_count == 2 && finishes(old) && finishes(new);
}

TEST_F(cipher, a_forged_reset_that_meets_a_new_call_ends_no_old_one)
{
	EXPECT_TRUE(meet_a_new_call_with_a_forged_reset());
}

TEST_F(cipher, a_second_link_from_behind_nat_is_kept_apart_like_the_first)
{
	sim.hosts[0].transport.nested = true;
	ASSERT_TRUE(meet_a_new_call_with_a_forged_reset());
	EXPECT_EQ(0, sim.hosts[1].transport.links_up[false]);
	EXPECT_NE(0, sim.hosts[1].transport.links_up[true]);
}

/* Replays */

static bool record_all(struct sk_buff *skb)
{
	sim_check(recorded_count < RECORDED_MAX);
	recorded[recorded_count++] = sim_skb(skb, skb->data, skb->len);
	return true;
}

TEST_F(cipher, a_whole_session_is_replayed_to_no_effect_on_itself_or_on_the_next)
{
	struct sim_flow *flow = start(400, 10 * US);

	sim.filter = record_all;
	flow->records = 20;
	sim_run(2 * MS);
	sim_set_keys(&sim.hosts[0], 1, 2);
	ASSERT_TRUE(sim_finish(SECOND));
	sim_run(10 * MS);
	sim.filter = NULL;
	for (unsigned int i = 0; i < recorded_count; i++) {
		if (WEFT_PKT_IS_GREETING(recorded[i]->data[0]))
			receive_copy(recorded[i]);
		else
			ASSERT_TRUE(is_dropped(recorded[i], U32_MAX));
	}
	sim_run(SECOND);
	ASSERT_EQ(0, flow->failures);

	sim_flow_stop(flow);
	sim_restart(&sim.hosts[0], USEC_PER_SEC);
	flow = start(400, 10 * US);
	sim_run(MS);
	for (unsigned int i = 0; i < recorded_count; i++)
		receive_copy(recorded[i]);
	EXPECT_TRUE(finishes(flow));
}

TEST_HARNESS_MAIN
