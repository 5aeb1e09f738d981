// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../transport/proto_rail.c"

#define MTU	1472U
#define MSS	(MTU - (u32)sizeof(struct weft_header))

static struct weft_rail busy_path(void)
{
	struct weft_rail rail;

	weft_rail_init(&rail, MTU, 1);
	rail.limited = true;
	rail.in_flight = CWND_MAX;
	return rail;
}

static void the_timeout_follows_the_round_trip_between_its_limits(struct kunit *test)
{
	struct weft_rail rail = busy_path();

	weft_rail_sample(&rail, 20);
	KUNIT_EXPECT_EQ(test, weft_rail_rto(&rail, 0), WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_rail_rto(&rail, 3), 8 * WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_rail_rto(&rail, 200), WEFT_BACKOFF_MAX);

	for (int i = 0; i < 100; i++)
		weft_rail_sample(&rail, 5000);
	KUNIT_EXPECT_GE(test, weft_rail_rto(&rail, 0), 4990 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);
	KUNIT_EXPECT_LE(test, weft_rail_rto(&rail, 0), 5050 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);

	weft_rail_sample(&rail, U32_MAX);
	KUNIT_EXPECT_EQ(test, weft_rail_rto(&rail, 0), WEFT_BACKOFF_MAX);
}

static void the_window_doubles_and_after_a_loss_creeps(struct kunit *test)
{
	struct weft_rail rail = busy_path();
	u32 cwnd;

	weft_rail_acked(&rail, CWND_INITIAL, 10);
	KUNIT_EXPECT_EQ(test, rail.cwnd, 2 * CWND_INITIAL);
	weft_rail_lost(&rail, 10, 20);
	cwnd = rail.cwnd;
	KUNIT_EXPECT_EQ(test, cwnd, 2 * CWND_INITIAL * 7 / 10);
	weft_rail_acked(&rail, cwnd, 30);
	KUNIT_EXPECT_EQ(test, rail.cwnd, cwnd);
	weft_rail_acked(&rail, cwnd, 40);
	KUNIT_EXPECT_EQ(test, rail.cwnd, cwnd + MSS);
}

static void a_window_that_is_not_used_does_not_grow(struct kunit *test)
{
	struct weft_rail rail = busy_path();

	rail.limited = false;
	weft_rail_acked(&rail, CWND_INITIAL, 10);
	KUNIT_EXPECT_EQ(test, rail.cwnd, CWND_INITIAL);
}

static void losses_shrink_the_window_once_a_flight_down_to_a_floor(struct kunit *test)
{
	struct weft_rail rail = busy_path();

	weft_rail_lost(&rail, 10, 20);
	weft_rail_lost(&rail, 15, 25);
	KUNIT_EXPECT_EQ(test, rail.cwnd, CWND_INITIAL * 7 / 10);
	for (u64 now = 100; now < 10000; now += 100)
		weft_rail_lost(&rail, now - 10, now);
	KUNIT_EXPECT_EQ(test, rail.cwnd, 4 * MSS);
}

static void a_collapsed_window_returns_quickly(struct kunit *test)
{
	struct weft_rail rail = busy_path();
	u32 cwnd;

	weft_rail_lost(&rail, 10, 20);
	cwnd = rail.cwnd;
	weft_rail_collapse(&rail, 30);
	KUNIT_EXPECT_EQ(test, rail.cwnd, 4 * MSS);
	weft_rail_acked(&rail, cwnd, 40);
	KUNIT_EXPECT_EQ(test, rail.cwnd, cwnd);
}

static void room_is_all_that_is_wanted_or_a_fair_part_of_the_window(struct kunit *test)
{
	struct weft_rail rail = busy_path();

	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, 1), 0);
	rail.in_flight = rail.cwnd - 2 * MSS;
	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, 2 * MSS), 2 * MSS);
	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, 2 * MSS + 1), 0);
	rail.in_flight = rail.cwnd - 10 * MSS - 1;
	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, U32_MAX), 10 * MSS);

	rail.in_flight = 0;
	rail.cwnd = CWND_MAX;
	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, U32_MAX), WEFT_AGGREGATE_MAX / MTU * MSS);
	weft_mtu_set_ceiling(&rail, WEFT_MTU_MIN);
	KUNIT_EXPECT_EQ(test, weft_rail_room(&rail, U32_MAX),
			WEFT_SEGMENTS_MAX * weft_rail_mss(&rail));
}

static struct kunit_case rail_tests[] = {
	KUNIT_CASE(the_timeout_follows_the_round_trip_between_its_limits),
	KUNIT_CASE(the_window_doubles_and_after_a_loss_creeps),
	KUNIT_CASE(a_window_that_is_not_used_does_not_grow),
	KUNIT_CASE(losses_shrink_the_window_once_a_flight_down_to_a_floor),
	KUNIT_CASE(a_collapsed_window_returns_quickly),
	KUNIT_CASE(room_is_all_that_is_wanted_or_a_fair_part_of_the_window),
	{}
};

static struct kunit_suite rail_suite = {
	.name = "weft-rail",
	.test_cases = rail_tests,
};

kunit_test_suite(rail_suite);
