// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/prandom.h>

#include "../transport/proto_ranges.c"

/* So that every set straddles the wrap of the sequence */
#define AT(n)	((u32)(n) - 32)

static void neighbours_and_overlaps_merge(struct kunit *test)
{
	struct weft_ranges set = {};

	weft_ranges_add(&set, AT(40), AT(50));
	weft_ranges_add(&set, AT(0), AT(10));
	weft_ranges_add(&set, AT(20), AT(30));
	KUNIT_EXPECT_EQ(test, set.count, 3);
	weft_ranges_add(&set, AT(10), AT(45));
	KUNIT_EXPECT_EQ(test, set.count, 1);
	KUNIT_EXPECT_EQ(test, set.at[0].start, AT(0));
	KUNIT_EXPECT_EQ(test, set.at[0].end, AT(50));
}

static void a_full_set_takes_only_what_joins_a_range(struct kunit *test)
{
	struct weft_ranges set = {}, before;

	for (int i = 0; i < WEFT_SACKS; i++)
		KUNIT_ASSERT_TRUE(test, weft_ranges_add(&set, AT(10 * i), AT(10 * i + 5)));
	before = set;
	KUNIT_EXPECT_FALSE(test, weft_ranges_add(&set, AT(6), AT(9)));
	KUNIT_EXPECT_MEMEQ(test, &set, &before, sizeof(set));
	KUNIT_EXPECT_TRUE(test, weft_ranges_add(&set, AT(5), AT(9)));
}

static u64 bits(u32 start, u32 end)
{
	return BIT_ULL(end) - BIT_ULL(start);
}

static void compare(struct kunit *test, const struct weft_ranges *set, u64 map, u32 start, u32 end)
{
	u32 at = AT(start), len = weft_ranges_hole(set, &at, AT(end)), hole_end;
	u64 holes = ~map & bits(start, end);

	KUNIT_ASSERT_EQ(test, weft_ranges_covered(set, AT(start), AT(end)),
			hweight64(map & bits(start, end)));
	KUNIT_ASSERT_EQ(test, !len, !holes);
	if (holes) {
		hole_end = __ffs64(~holes & ~bits(0, __ffs64(holes)));
		KUNIT_ASSERT_EQ(test, at, AT(__ffs64(holes)));
		KUNIT_ASSERT_EQ(test, at + len, AT(hole_end));
	}
}

static void random_sets_agree_with_a_bitmap(struct kunit *test)
{
	struct weft_ranges set = {};
	struct rnd_state random;
	u64 map = 0;

	prandom_seed_state(&random, 1);
	for (int i = 0; i < 5000; i++) {
		u32 choice = prandom_u32_state(&random);
		u32 start = choice % 55, end = start + 1 + (choice >> 8) % 8;

		if (choice >> 29 == 0) {
			weft_ranges_trim(&set, AT(end));
			map &= ~bits(0, end);
		} else if (weft_ranges_add(&set, AT(start), AT(end))) {
			map |= bits(start, end);
		}
		KUNIT_ASSERT_EQ(test, set.count, hweight64(map & ~(map << 1)));
		compare(test, &set, map, (choice >> 12) % 32, 32 + (choice >> 20) % 31);
	}
}

static struct kunit_case ranges_tests[] = {
	KUNIT_CASE(neighbours_and_overlaps_merge),
	KUNIT_CASE(a_full_set_takes_only_what_joins_a_range),
	KUNIT_CASE(random_sets_agree_with_a_bitmap),
	{}
};

static struct kunit_suite ranges_suite = {
	.name = "weft-ranges",
	.test_cases = ranges_tests,
};

kunit_test_suite(ranges_suite);
