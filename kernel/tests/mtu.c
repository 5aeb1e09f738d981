// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../transport/proto_mtu.c"

#define JUMBO	8972

/* Runs the search over a hop that passes @hop bytes, and returns when it ended. */
static u64 search(struct kunit *test, struct weft_cc *cc, u32 hop, u64 now)
{
	int rounds = 0;

	do {
		u32 size;

		KUNIT_ASSERT_LT(test, rounds++, 100);
		now = max(now, cc->search.due);
		size = weft_mtu_tick(cc, now);
		if (size && size <= hop)
			weft_mtu_probed(cc, size, cc->search.round, now);
		if (size && hop)
			weft_mtu_probed(cc, sizeof(struct weft_header), cc->search.round, now);
	} while (cc->search.state != WEFT_SEARCH_IDLE);
	return now;
}

static struct weft_cc suspected_path(void)
{
	struct weft_cc cc;

	weft_cc_init(&cc, JUMBO);
	weft_mtu_suspect(&cc, 1);
	return cc;
}

static void any_hop_is_found_to_within_a_few_bytes(struct kunit *test)
{
	for (u32 hop = WEFT_MTU_MIN; hop <= JUMBO; hop += 9) {
		struct weft_cc cc = suspected_path();

		search(test, &cc, hop, 1);
		KUNIT_ASSERT_LE(test, cc.mtu, hop);
		KUNIT_ASSERT_GT(test, cc.mtu + PRECISION, hop);
	}
}

static void silence_does_not_count_against_a_size(struct kunit *test)
{
	struct weft_cc cc = suspected_path();

	search(test, &cc, 0, 1);
	KUNIT_EXPECT_EQ(test, cc.mtu, JUMBO);
	KUNIT_EXPECT_EQ(test, cc.search.due, 0);
}

static void a_late_answer_does_not_count_against_a_size(struct kunit *test)
{
	struct weft_cc cc = suspected_path();

	while (weft_mtu_tick(&cc, cc.search.due))
		weft_mtu_probed(&cc, sizeof(struct weft_header), cc.search.round - 1, 1);
	KUNIT_EXPECT_EQ(test, cc.mtu, JUMBO);
}

static void a_narrowed_path_is_tried_again_later(struct kunit *test)
{
	struct weft_cc cc = suspected_path();
	u64 now = search(test, &cc, 1400, 1);

	KUNIT_EXPECT_EQ(test, weft_mtu_tick(&cc, now + RAISE_AFTER - 1), 0);
	search(test, &cc, JUMBO, now);
	KUNIT_EXPECT_EQ(test, cc.mtu, JUMBO);
}

static void only_a_new_ceiling_replaces_what_was_found(struct kunit *test)
{
	struct weft_cc cc = suspected_path();

	search(test, &cc, 1400, 1);
	weft_mtu_set_ceiling(&cc, JUMBO);
	KUNIT_EXPECT_LE(test, cc.mtu, 1400);
	weft_mtu_set_ceiling(&cc, 0);
	KUNIT_EXPECT_EQ(test, cc.mtu, WEFT_MTU_MIN);
	weft_mtu_set_ceiling(&cc, 65508);
	KUNIT_EXPECT_EQ(test, cc.mtu, WEFT_MTU_MAX);
}

static struct kunit_case mtu_tests[] = {
	KUNIT_CASE(any_hop_is_found_to_within_a_few_bytes),
	KUNIT_CASE(silence_does_not_count_against_a_size),
	KUNIT_CASE(a_late_answer_does_not_count_against_a_size),
	KUNIT_CASE(a_narrowed_path_is_tried_again_later),
	KUNIT_CASE(only_a_new_ceiling_replaces_what_was_found),
	{}
};

static struct kunit_suite mtu_suite = {
	.name = "weft-mtu",
	.test_cases = mtu_tests,
};

kunit_test_suite(mtu_suite);
