// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../wire/proto_path.c"

#define MTU	1472U
#define MSS	(MTU - (u32)sizeof(struct weft_header))

static struct weft_path busy_path(void)
{
	struct weft_path path;

	weft_path_init(&path, MTU, 1);
	path.limited = true;
	path.in_flight = CWND_MAX;
	return path;
}

static void the_timeout_follows_the_round_trip_between_its_limits(struct kunit *test)
{
	struct weft_path path = busy_path();

	weft_path_sample(&path, 20);
	KUNIT_EXPECT_EQ(test, weft_path_rto(&path, 0), WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_path_rto(&path, 3), 8 * WEFT_RTO_MIN);
	KUNIT_EXPECT_EQ(test, weft_path_rto(&path, 200), WEFT_BACKOFF_MAX);

	for (int i = 0; i < 100; i++)
		weft_path_sample(&path, 5000);
	KUNIT_EXPECT_GE(test, weft_path_rto(&path, 0), 4990 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);
	KUNIT_EXPECT_LE(test, weft_path_rto(&path, 0), 5050 + WEFT_ACK_DELAY + WEFT_ACK_SLACK);

	weft_path_sample(&path, U32_MAX);
	KUNIT_EXPECT_EQ(test, weft_path_rto(&path, 0), WEFT_BACKOFF_MAX);
}

static void the_window_doubles_and_after_a_loss_creeps(struct kunit *test)
{
	struct weft_path path = busy_path();
	u32 cwnd;

	weft_path_acked(&path, CWND_INITIAL, 10);
	KUNIT_EXPECT_EQ(test, path.cwnd, 2 * CWND_INITIAL);
	weft_path_lost(&path, 10, 20);
	cwnd = path.cwnd;
	KUNIT_EXPECT_EQ(test, cwnd, 2 * CWND_INITIAL * 7 / 10);
	weft_path_acked(&path, cwnd, 30);
	KUNIT_EXPECT_EQ(test, path.cwnd, cwnd);
	weft_path_acked(&path, cwnd, 40);
	KUNIT_EXPECT_EQ(test, path.cwnd, cwnd + MSS);
}

static void a_window_that_is_not_used_does_not_grow(struct kunit *test)
{
	struct weft_path path = busy_path();

	path.limited = false;
	weft_path_acked(&path, CWND_INITIAL, 10);
	KUNIT_EXPECT_EQ(test, path.cwnd, CWND_INITIAL);
}

static void losses_shrink_the_window_once_a_flight_down_to_a_floor(struct kunit *test)
{
	struct weft_path path = busy_path();

	weft_path_lost(&path, 10, 20);
	weft_path_lost(&path, 15, 25);
	KUNIT_EXPECT_EQ(test, path.cwnd, CWND_INITIAL * 7 / 10);
	for (u64 now = 100; now < 10000; now += 100)
		weft_path_lost(&path, now - 10, now);
	KUNIT_EXPECT_EQ(test, path.cwnd, 4 * MSS);
}

static void a_collapsed_window_returns_quickly(struct kunit *test)
{
	struct weft_path path = busy_path();
	u32 cwnd;

	weft_path_lost(&path, 10, 20);
	cwnd = path.cwnd;
	weft_path_collapse(&path, 30);
	KUNIT_EXPECT_EQ(test, path.cwnd, 4 * MSS);
	weft_path_acked(&path, cwnd, 40);
	KUNIT_EXPECT_EQ(test, path.cwnd, cwnd);
}

static void room_is_all_that_is_wanted_or_a_fair_part_of_the_window(struct kunit *test)
{
	struct weft_path path = busy_path();

	KUNIT_EXPECT_EQ(test, weft_path_room(&path, 1), 0);
	path.in_flight = path.cwnd - 2 * MSS;
	KUNIT_EXPECT_EQ(test, weft_path_room(&path, 2 * MSS), 2 * MSS);
	KUNIT_EXPECT_EQ(test, weft_path_room(&path, 2 * MSS + 1), 0);
	path.in_flight = path.cwnd - 10 * MSS - 1;
	KUNIT_EXPECT_EQ(test, weft_path_room(&path, U32_MAX), 10 * MSS);

	path.in_flight = 0;
	path.cwnd = CWND_MAX;
	KUNIT_EXPECT_EQ(test, weft_path_room(&path, U32_MAX), WEFT_AGGREGATE_MAX / MTU * MSS);
	weft_mtu_set_ceiling(&path, WEFT_MTU_MIN);
	KUNIT_EXPECT_EQ(test, weft_path_room(&path, U32_MAX),
			WEFT_SEGMENTS_MAX * weft_path_mss(&path));
}

static struct kunit_case path_tests[] = {
	KUNIT_CASE(the_timeout_follows_the_round_trip_between_its_limits),
	KUNIT_CASE(the_window_doubles_and_after_a_loss_creeps),
	KUNIT_CASE(a_window_that_is_not_used_does_not_grow),
	KUNIT_CASE(losses_shrink_the_window_once_a_flight_down_to_a_floor),
	KUNIT_CASE(a_collapsed_window_returns_quickly),
	KUNIT_CASE(room_is_all_that_is_wanted_or_a_fair_part_of_the_window),
	{}
};

static struct kunit_suite path_suite = {
	.name = "weft-path",
	.test_cases = path_tests,
};

kunit_test_suite(path_suite);
