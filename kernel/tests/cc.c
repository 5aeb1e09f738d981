// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../transport/proto_cc.c"

#define MTU	1472U
#define MSS	(MTU - (u32)sizeof(struct weft_header))

static struct weft_cc busy_path(void)
{
	struct weft_cc cc;

	weft_cc_init(&cc, MTU);
	cc.limited = true;
	cc.in_flight = CWND_MAX;
	return cc;
}

static void the_timeout_follows_the_round_trip_between_its_limits(struct kunit *test)
{
	struct weft_cc cc = busy_path();

	weft_cc_sample(&cc, 20, 1);
	KUNIT_EXPECT_EQ(test, weft_cc_rto(&cc, 0), WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_cc_rto(&cc, 3), 8 * WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_cc_rto(&cc, 200), WEFT_BACKOFF_MAX);

	for (int i = 0; i < 100; i++)
		weft_cc_sample(&cc, 5000, 1);
	KUNIT_EXPECT_GE(test, weft_cc_rto(&cc, 0), 4990 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);
	KUNIT_EXPECT_LE(test, weft_cc_rto(&cc, 0), 5050 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);

	weft_cc_sample(&cc, U32_MAX, 1);
	KUNIT_EXPECT_EQ(test, weft_cc_rto(&cc, 0), WEFT_BACKOFF_MAX);
}

/* One window's worth, acknowledged a segment at a time. Returns when the round has ended. */
static u64 round_trip(struct weft_cc *cc, u32 rtt, u64 now)
{
	u32 segments = cc->cwnd / MSS ?: 1;

	for (u32 i = 0; i < segments; i++) {
		u64 sent = now + div_u64((u64)rtt * i, segments);

		weft_cc_sample(cc, rtt, sent + rtt);
		weft_cc_acked(cc, MSS, sent, sent + rtt);
	}
	return now + rtt;
}

static void the_window_doubles_and_after_a_loss_grows_as_renos(struct kunit *test)
{
	struct weft_cc cc = busy_path();
	u64 now = 30;
	u32 cwnd;

	weft_cc_acked(&cc, CWND_INITIAL, 10, 10);
	KUNIT_EXPECT_EQ(test, cc.cwnd, 2 * CWND_INITIAL);
	weft_cc_congested(&cc, 10, 20);
	cwnd = cc.cwnd;
	KUNIT_EXPECT_EQ(test, cwnd, 2 * CWND_INITIAL * 7 / 10);
	for (int i = 0; i < 20; i++)
		now = round_trip(&cc, 100, now);
	KUNIT_EXPECT_GE(test, cc.cwnd, cwnd + 10 * MSS);
	KUNIT_EXPECT_LE(test, cc.cwnd, cwnd + 12 * MSS);
}

/* From 700 segments back to 1,000, CUBIC takes 9.1 s. Reno would take 53. */
static void on_a_long_path_the_window_returns_along_cubics_curve(struct kunit *test)
{
	struct weft_cc cc = busy_path();
	u64 now = 30;

	cc.cwnd = 1000 * MSS;
	weft_cc_congested(&cc, 10, 20);
	while (now < 9000000)
		now = round_trip(&cc, 100000, now);
	KUNIT_EXPECT_GE(test, cc.cwnd, 990 * MSS);
	KUNIT_EXPECT_LE(test, cc.cwnd, 1001 * MSS);
}

/* With a base of 1 ms, and then a queue of 19 */
static struct weft_cc on_trial(struct kunit *test, u64 *now)
{
	struct weft_cc cc = busy_path();

	cc.cwnd = 100 * MSS;
	weft_cc_congested(&cc, 10, 20);
	*now = round_trip(&cc, 1000, 30);
	for (int i = 0; i < 3 && !cc.queue.rounds; i++)
		*now = round_trip(&cc, 20000, *now);
	KUNIT_EXPECT_LE(test, cc.cwnd, 37 * MSS);
	return cc;
}

static void a_queue_that_drains_keeps_the_window_small(struct kunit *test)
{
	u64 now;
	struct weft_cc cc = on_trial(test, &now);

	for (int i = 0; i < 4; i++)
		now = round_trip(&cc, 4000, now + 20000);
	KUNIT_EXPECT_LE(test, cc.cwnd, 40 * MSS);
}

static void a_queue_that_stays_brings_the_window_back(struct kunit *test)
{
	u64 now;
	struct weft_cc cc = on_trial(test, &now);

	for (int i = 0; i < 10; i++)
		now = round_trip(&cc, 20000, now);
	KUNIT_EXPECT_GE(test, cc.cwnd, 70 * MSS);
}

static void many_losses_behind_a_queue_make_the_sender_rest(struct kunit *test)
{
	struct weft_cc cc = busy_path();
	u64 now;

	weft_cc_sample(&cc, 20, 1);
	for (now = 100; now < 10000; now += 100) {
		weft_cc_sample(&cc, 200, now);
		weft_cc_congested(&cc, now - 10, now);
	}
	KUNIT_EXPECT_EQ(test, cc.cwnd, CWND_LEAST);

	cc.in_flight = 0;
	cc.cubic.grown = now;
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, U32_MAX), MSS);
	weft_cc_acked(&cc, MSS, now, now);
	weft_cc_tick(&cc, now + 4 * 190);
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, 1), 0);
	weft_cc_tick(&cc, now + 5 * 200);
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, U32_MAX), MSS);
}

static void a_window_that_is_not_used_does_not_grow(struct kunit *test)
{
	struct weft_cc cc = busy_path();

	cc.limited = false;
	weft_cc_acked(&cc, CWND_INITIAL, 10, 10);
	KUNIT_EXPECT_EQ(test, cc.cwnd, CWND_INITIAL);
}

static void losses_shrink_the_window_once_a_flight_down_to_a_floor(struct kunit *test)
{
	struct weft_cc cc = busy_path();

	weft_cc_congested(&cc, 10, 20);
	weft_cc_congested(&cc, 15, 25);
	KUNIT_EXPECT_EQ(test, cc.cwnd, CWND_INITIAL * 7 / 10);
	for (u64 now = 100; now < 10000; now += 100)
		weft_cc_congested(&cc, now - 10, now);
	KUNIT_EXPECT_EQ(test, cc.cwnd, 4 * MSS);
}

static void a_collapsed_window_returns_quickly(struct kunit *test)
{
	struct weft_cc cc = busy_path();
	u32 cwnd;

	weft_cc_congested(&cc, 10, 20);
	cwnd = cc.cwnd;
	weft_cc_collapse(&cc, 30);
	KUNIT_EXPECT_EQ(test, cc.cwnd, 4 * MSS);
	weft_cc_acked(&cc, cwnd, 40, 40);
	KUNIT_EXPECT_EQ(test, cc.cwnd, cwnd);
}

static void room_is_all_that_is_wanted_or_a_fair_part_of_the_window(struct kunit *test)
{
	struct weft_cc cc = busy_path();

	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, 1), 0);
	cc.in_flight = cc.cwnd - 2 * MSS;
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, 2 * MSS), 2 * MSS);
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, 2 * MSS + 1), 0);
	cc.in_flight = cc.cwnd - 10 * MSS - 1;
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, U32_MAX), 10 * MSS);

	cc.in_flight = 0;
	cc.cwnd = CWND_MAX;
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, U32_MAX), WEFT_AGGREGATE_MAX / MTU * MSS);
	weft_mtu_set_ceiling(&cc, WEFT_MTU_MIN);
	KUNIT_EXPECT_EQ(test, weft_cc_room(&cc, U32_MAX),
			WEFT_SEGMENTS_MAX * weft_cc_mss(&cc));
}

static struct kunit_case cc_tests[] = {
	KUNIT_CASE(the_timeout_follows_the_round_trip_between_its_limits),
	KUNIT_CASE(the_window_doubles_and_after_a_loss_grows_as_renos),
	KUNIT_CASE(on_a_long_path_the_window_returns_along_cubics_curve),
	KUNIT_CASE(a_queue_that_drains_keeps_the_window_small),
	KUNIT_CASE(a_queue_that_stays_brings_the_window_back),
	KUNIT_CASE(many_losses_behind_a_queue_make_the_sender_rest),
	KUNIT_CASE(a_window_that_is_not_used_does_not_grow),
	KUNIT_CASE(losses_shrink_the_window_once_a_flight_down_to_a_floor),
	KUNIT_CASE(a_collapsed_window_returns_quickly),
	KUNIT_CASE(room_is_all_that_is_wanted_or_a_fair_part_of_the_window),
	{}
};

static struct kunit_suite cc_suite = {
	.name = "weft-cc",
	.test_cases = cc_tests,
};

kunit_test_suite(cc_suite);
