// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rules of datagrams: on one node, between two, and over a bad network. */
#include <sys/time.h>

#include "support/raw_harness.h"

FIXTURE(dgram) {
	struct raw_cdm a, b;
};

FIXTURE_VARIANT(dgram) {
	struct raw_route route;
};

FIXTURE_VARIANT_ADD(dgram, local) { RAW_LOCAL };
FIXTURE_VARIANT_ADD(dgram, ipv4) { RAW_IPV4 };
FIXTURE_VARIANT_ADD(dgram, lossy_ipv6) { RAW_LOSSY_IPV6 };

FIXTURE_SETUP(dgram)
{
	raw_open_ends(&self->a, &self->b, &variant->route);
}

FIXTURE_TEARDOWN_PARENT(dgram)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static bool pending(const struct raw_cdm *cdm, uint64_t post)
{
	struct weft_dgram_test result;

	return raw_test(cdm, post, WEFT_DGRAM_PROBE, 0, &result) == -EAGAIN;
}

/* Within a node, arrivals are parked at once and are not counted. */
static void await_parked(const struct raw_cdm *from, const struct raw_cdm *at, uint64_t count)
{
	if (from->dev.node != at->dev.node &&
	    !raw_eventually(raw_used(at, WEFT_QUOTA_PARKED) == count))
		test_die("%lu datagrams should be parked", count);
}

static bool ended(const struct raw_cdm *cdm, uint64_t post, int state, uint32_t error)
{
	struct weft_dgram_test result = raw_collect(cdm, post);

	if (result.state == state && result.error == error && !result.len)
		return true;
	fprintf(stderr, "# the post has state %u and error %u\n", result.state, result.error);
	return false;
}

/* Records arrive in order, so after a round trip each way no earlier one is still to come. */
static bool settled(const struct raw_cdm *a, const struct raw_cdm *b)
{
	struct weft_addr beside_a = raw_addr(a->addr.ip, RAW_UNUSED_ID);
	struct weft_addr beside_b = raw_addr(b->addr.ip, RAW_UNUSED_ID);

	return raw_call(a, &beside_b) == -ECONNREFUSED && raw_call(b, &beside_a) == -ECONNREFUSED;
}

/* The same CDM, acting as a new id */
static struct raw_cdm sibling(const struct raw_cdm *cdm)
{
	struct raw_cdm other = *cdm;

	raw_take_id(&other, cdm->addr.ip, WEFT_ID_AUTO);
	return other;
}

TEST_F(dgram, each_side_gets_the_others_bytes_length_and_address)
{
	static const size_t lens[] = { WEFT_DGRAM_MAX, 0, 1, WEFT_DGRAM_MAX, 127, 7 };

	for (size_t i = 0; i + 1 < ARRAY_SIZE(lens); i++) {
		ASSERT_EQ(0, raw_post(&self->b, 100 + i, NULL, lens[i + 1]));
		ASSERT_EQ(0, raw_post(&self->a, i, &self->b.addr, lens[i]));
		ASSERT_TRUE(raw_met(&self->a, i, &self->b.addr, 100 + i, lens[i + 1]));
		ASSERT_TRUE(raw_met(&self->b, 100 + i, &self->a.addr, i, lens[i]));
	}
}

TEST_F(dgram, an_arrival_takes_the_oldest_wildcard_and_wildcards_never_meet)
{
	ASSERT_EQ(0, raw_post(&self->a, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->b, 3, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->b, 2, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->a, 4, &self->b.addr, 8));
	ASSERT_TRUE(raw_met(&self->a, 4, &self->b.addr, 3, 8));
	ASSERT_TRUE(raw_met(&self->b, 3, &self->a.addr, 4, 8));
	ASSERT_TRUE(pending(&self->a, 1));
	ASSERT_TRUE(pending(&self->b, 2));
}

TEST_F(dgram, a_wildcard_serves_its_own_id_or_any)
{
	struct raw_cdm second = sibling(&self->b), any = self->b;

	any.addr.id = WEFT_ID_ANY;
	ASSERT_EQ(0, raw_post(&self->b, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&any, 2, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->a, 3, &second.addr, 8));
	ASSERT_TRUE(raw_met(&self->a, 3, &second.addr, 2, 8));
	ASSERT_TRUE(raw_met(&second, 2, &self->a.addr, 3, 8));
	ASSERT_TRUE(pending(&self->b, 1));
}

TEST_F(dgram, a_later_post_takes_the_oldest_parked_arrival_that_fits)
{
	struct raw_cdm from[] = { self->a, sibling(&self->a), sibling(&self->a) };

	for (size_t i = 0; i < ARRAY_SIZE(from); i++) {
		ASSERT_EQ(0, raw_post(&from[i], i, &self->b.addr, 8));
		await_parked(&self->a, &self->b, i + 1);
	}
	ASSERT_EQ(0, raw_post(&self->b, 11, &from[1].addr, 8));
	ASSERT_EQ(0, raw_post(&self->b, 10, NULL, 8));
	ASSERT_TRUE(pending(&from[2], 2));
	ASSERT_EQ(0, raw_post(&self->b, 12, NULL, 8));
	for (size_t i = 0; i < ARRAY_SIZE(from); i++) {
		ASSERT_TRUE(raw_met(&self->b, 10 + i, &from[i].addr, i, 8));
		ASSERT_TRUE(raw_met(&from[i], i, &self->b.addr, 10 + i, 8));
	}
}

TEST_F(dgram, an_arrival_waits_behind_an_uncollected_exchange)
{
	ASSERT_EQ(0, raw_post(&self->b, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->b, 2, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->a, 3, &self->b.addr, 8));
	ASSERT_TRUE(raw_met(&self->a, 3, &self->b.addr, 1, 8));
	ASSERT_EQ(0, raw_post(&self->a, 4, &self->b.addr, 8));
	await_parked(&self->a, &self->b, 1);
	ASSERT_TRUE(pending(&self->b, 2));

	ASSERT_TRUE(raw_met(&self->b, 1, &self->a.addr, 3, 8));
	ASSERT_TRUE(raw_met(&self->b, 2, &self->a.addr, 4, 8));
	ASSERT_TRUE(raw_met(&self->a, 4, &self->b.addr, 2, 8));
}

TEST_F(dgram, crossing_posts_form_one_exchange_and_use_no_wildcard)
{
	const struct test_node *far = &net.node[variant->route.to];

	ASSERT_EQ(0, raw_post(&self->a, 1, NULL, 8));
	test_node_blackhole(far, true);
	EXPECT_EQ(0, raw_post(&self->a, 2, &self->b.addr, 8));
	EXPECT_EQ(0, raw_post(&self->b, 3, &self->a.addr, 8));
	EXPECT_EQ(0, raw_post(&self->b, 4, NULL, 8));
	test_node_blackhole(far, false);
	ASSERT_TRUE(raw_met(&self->a, 2, &self->b.addr, 3, 8));
	ASSERT_TRUE(raw_met(&self->b, 3, &self->a.addr, 2, 8));

	ASSERT_TRUE(settled(&self->a, &self->b));
	ASSERT_TRUE(pending(&self->a, 1));
	ASSERT_TRUE(pending(&self->b, 4));
}

TEST_F(dgram, a_peer_is_busy_until_its_exchange_is_collected)
{
	struct raw_cdm second = sibling(&self->a);

	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	ASSERT_EQ(-EBUSY, raw_post(&self->a, 2, &self->b.addr, 8));
	ASSERT_EQ(-EEXIST, raw_post(&self->a, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->b, 3, NULL, 8));
	ASSERT_TRUE(raw_eventually(!pending(&self->a, 1)));
	ASSERT_EQ(-EBUSY, raw_post(&self->a, 2, &self->b.addr, 8));
	ASSERT_EQ(-EBUSY, raw_post(&self->b, 2, &self->a.addr, 8));
	ASSERT_EQ(0, raw_post(&second, 4, &self->b.addr, 8));

	ASSERT_TRUE(raw_met(&self->a, 1, &self->b.addr, 3, 8));
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
}

TEST_F(dgram, a_post_to_an_id_that_nobody_holds_is_refused)
{
	struct weft_addr nobody = raw_addr(self->b.addr.ip, RAW_UNUSED_ID);

	ASSERT_EQ(0, raw_post(&self->a, 1, &nobody, 8));
	ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_REFUSED, ECONNREFUSED));
}

TEST_F(dgram, a_cancelled_post_ends_once_and_is_withdrawn)
{
	struct weft_dgram_test result;

	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	await_parked(&self->a, &self->b, 1);
	ASSERT_EQ(0, raw_cancel(&self->a, 1));
	ASSERT_EQ(-EALREADY, raw_cancel(&self->a, 1));
	ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_TERMINATED, ECANCELED));
	ASSERT_EQ(-ENOENT, raw_cancel(&self->a, 1));
	ASSERT_EQ(-ENOENT, raw_test(&self->a, 1, 0, 0, &result));
	await_parked(&self->a, &self->b, 0);
	ASSERT_EQ(0, raw_post(&self->b, 2, NULL, 8));
	ASSERT_TRUE(pending(&self->b, 2));
}

TEST_F(dgram, freeing_an_id_terminates_both_sides_posts)
{
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	await_parked(&self->a, &self->b, 1);
	ASSERT_EQ(0, wl_ids_free(&self->b.dev, self->b.addr.id, 1));
	ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_TERMINATED, ECONNRESET));

	ASSERT_EQ(0, raw_post(&self->a, 2, NULL, 8));
	ASSERT_EQ(0, wl_ids_free(&self->a.dev, self->a.addr.id, 1));
	ASSERT_TRUE(ended(&self->a, 2, WEFT_DGRAM_TERMINATED, ECANCELED));
}

/* In turn: to a wildcard, parked until one comes, and crossing */
TEST_F(dgram, no_exchange_is_lost_or_delivered_twice)
{
	for (uint64_t i = 0; i < 30 + test_count(150); i++) {
		uint64_t mine = 2 * i, theirs = 2 * i + 1;
		size_t len = i % (WEFT_DGRAM_MAX + 1);

		if (i % 3 == 0)
			ASSERT_EQ(0, raw_post(&self->b, theirs, NULL, len));
		ASSERT_EQ(0, raw_post(&self->a, mine, &self->b.addr, len));
		if (i % 3)
			ASSERT_EQ(0, raw_post(&self->b, theirs, i % 3 == 1 ? NULL : &self->a.addr,
					      len));
		ASSERT_TRUE(raw_met(&self->a, mine, &self->b.addr, theirs, len));
		ASSERT_TRUE(raw_met(&self->b, theirs, &self->a.addr, mine, len));
	}
	ASSERT_EQ(0, raw_post(&self->a, 0, NULL, 0));
	ASSERT_EQ(0, raw_post(&self->b, 0, NULL, 0));
	ASSERT_TRUE(settled(&self->a, &self->b));
	ASSERT_TRUE(pending(&self->a, 0));
	ASSERT_TRUE(pending(&self->b, 0));
}

/* The peer may have completed a cancelled post, but the next one never gets its answer. */
TEST_F(dgram, a_post_after_a_cancel_gets_its_own_answer)
{
	for (uint64_t i = 0; i < 10 + test_count(30); i++) {
		uint64_t first = 4 * i, second = first + 1, wild = first + 2;
		struct weft_dgram_test got;

		ASSERT_EQ(0, raw_post(&self->b, wild, NULL, 8));
		ASSERT_EQ(0, raw_post(&self->a, first, &self->b.addr, 8));
		raw_cancel(&self->a, first);
		raw_collect(&self->a, first);
		ASSERT_EQ(0, raw_post(&self->a, second, &self->b.addr, 16));
		got = raw_collect(&self->b, wild);
		if (got.len == 8) {
			ASSERT_EQ(0, raw_post(&self->b, ++wild, NULL, 8));
			got = raw_collect(&self->b, wild);
		}
		ASSERT_TRUE(test_matches(got.data, 16, second));
		ASSERT_TRUE(raw_met(&self->a, second, &self->b.addr, wild, 8));
	}
}

FIXTURE(post) {
	struct raw_cdm a, b;
	struct test_net own;
};

FIXTURE_SETUP(post)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV6);
}

FIXTURE_TEARDOWN_PARENT(post)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F(post, the_counter_and_poll_show_what_has_ended)
{
	struct weft_dgram_test result;

	ASSERT_EQ(0, raw_post(&self->b, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->b, 2, NULL, 8));
	ASSERT_EQ(0, load_acquire(&self->b.dev.ctl->dgrams_ready));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
	ASSERT_EQ(-EAGAIN, raw_test(&self->b, 0, WEFT_DGRAM_ANY, 0, &result));
	ASSERT_EQ(-ETIMEDOUT, raw_test(&self->b, 1, 0, 10, &result));

	ASSERT_EQ(0, raw_cancel(&self->b, 2));
	ASSERT_EQ(0, raw_call(&self->a, &self->b.addr));
	ASSERT_EQ(POLLIN, raw_poll(&self->b, 0));
	ASSERT_EQ(0, raw_test(&self->b, 1, WEFT_DGRAM_PROBE, 0, &result));
	ASSERT_EQ(2, load_acquire(&self->b.dev.ctl->dgrams_ready));
	for (uint64_t post = 2; post; post--) {
		ASSERT_EQ(0, raw_test(&self->b, 0, WEFT_DGRAM_ANY, 0, &result));
		ASSERT_EQ(post, result.post);
		ASSERT_EQ(post - 1, load_acquire(&self->b.dev.ctl->dgrams_ready));
	}
	ASSERT_EQ(0, raw_poll(&self->b, 0));
}

static void ignore(int signal)
{
}

TEST_F(post, a_signal_interrupts_an_endless_wait)
{
	struct itimerval often = { .it_interval.tv_usec = 20000, .it_value.tv_usec = 20000 };
	struct sigaction action = { .sa_handler = ignore };
	struct weft_dgram_test result;

	ASSERT_EQ(0, raw_post(&self->b, 1, NULL, 8));
	ASSERT_EQ(0, sigaction(SIGALRM, &action, NULL));
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &often, NULL));
	ASSERT_EQ(-EINTR, raw_test(&self->b, 1, 0, -1, &result));
	ASSERT_TRUE(pending(&self->b, 1));
}

TEST_F(post, an_id_can_meet_itself)
{
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->a.addr, 8));
	ASSERT_TRUE(raw_met(&self->a, 1, &self->a.addr, 1, 8));
}

TEST_F(post, a_parked_one_outlasts_the_death_timeout_and_an_unanswered_one_does_not)
{
	test_net_create(&self->own, 2);
	raw_open(&self->a, &self->own.node[0], WEFT_PTAG_DEFAULT);
	raw_open(&self->b, &self->own.node[1], WEFT_PTAG_DEFAULT);
	test_node_death_ms(&self->own.node[0], TEST_DEATH_MS);
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	ASSERT_EQ(0, raw_poll(&self->a, TEST_DEATH_MS + 500));

	test_node_blackhole(&self->own.node[1], true);
	test_node_death_ms(&self->own.node[0], WEFT_TIMEOUT_MIN_MS);
	ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_TIMED_OUT, ETIMEDOUT));
}

TEST_F(post, a_node_without_weft_refuses_and_a_restart_terminates)
{
	struct weft_addr bare;
	struct raw_cdm second;

	test_net_create(&self->own, 2);
	raw_open(&self->a, &self->own.node[0], WEFT_PTAG_DEFAULT);
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		bare = raw_addr(ipv6 ? self->own.node[1].addr6 : self->own.node[1].addr4, 1);
		ASSERT_EQ(0, raw_post(&self->a, 1, &bare, 8));
		ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_REFUSED, ENOPROTOOPT));
	}

	raw_open(&self->b, &self->own.node[1], WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	await_parked(&self->a, &self->b, 1);
	test_net_restart(&self->own, 1);
	raw_open(&self->b, &self->own.node[1], WEFT_PTAG_DEFAULT);
	second = sibling(&self->a);
	self->b = sibling(&self->b);
	/* This one may leave before the restart is noticed, too. */
	if (raw_exchange(&second, &self->b))
		ASSERT_EQ(0, raw_exchange(&second, &self->b));
	ASSERT_TRUE(ended(&self->a, 1, WEFT_DGRAM_TERMINATED, ECONNRESET));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 4);
}
