// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/time64.h>

#include "../transport/proto_session.c"

#define DEATH	(30 * USEC_PER_SEC)
#define QUIET	(5 * USEC_PER_SEC)
#define HEARD	1

static void open_to(struct weft_session *s, u64 token, u64 peer_token)
{
	weft_session_init(s, token, 1);
	weft_session_open(s, &(struct weft_terms){ .token = cpu_to_be64(peer_token) });
}

static void each_greeting_tries_another_flow(struct kunit *test)
{
	struct weft_session s;
	u32 tried = 0;

	weft_session_init(&s, 1, 1);
	for (int i = 0; i < WEFT_FLOW_PORTS; i++) {
		KUNIT_ASSERT_EQ(test, weft_session_tick(&s, HEARD, 0, DEATH, 0, s.due),
				WEFT_CHORE_GREET);
		tried |= BIT(s.flow);
	}
	KUNIT_EXPECT_EQ(test, tried, WEFT_OWN_FLOWS);
}

static void greetings_back_off_to_a_second_and_end_at_the_death_timeout(struct kunit *test)
{
	u64 now = 1, interval = RETRY_FIRST, next;
	struct weft_session s;
	u32 random = 0;

	weft_session_init(&s, 1, now);
	while (now < HEARD + DEATH) {
		random += 0x9e3779b9;
		KUNIT_ASSERT_EQ(test, weft_session_tick(&s, HEARD, 0, DEATH, random, now),
				WEFT_CHORE_GREET);
		KUNIT_ASSERT_GE(test, s.due - now, interval / 2);
		KUNIT_ASSERT_LE(test, s.due - now, interval);
		next = weft_session_deadline(&s, HEARD, 0, DEATH);
		KUNIT_ASSERT_EQ(test, weft_session_tick(&s, HEARD, 0, DEATH, random, next - 1),
				WEFT_CHORE_NONE);
		interval = min_t(u64, 2 * interval, USEC_PER_SEC);
		now = next;
	}
	KUNIT_EXPECT_EQ(test, now, HEARD + DEATH);
	KUNIT_EXPECT_EQ(test, weft_session_tick(&s, HEARD, 0, DEATH, 0, now), WEFT_CHORE_DEAD);
}

static void an_open_session_pings_only_if_it_is_used(struct kunit *test)
{
	struct weft_session s;

	open_to(&s, 1, 2);
	KUNIT_EXPECT_EQ(test, weft_session_deadline(&s, HEARD, 0, DEATH), 1 + DEATH);
	KUNIT_EXPECT_EQ(test, weft_session_tick(&s, HEARD, 0, DEATH, 0, DEATH), WEFT_CHORE_NONE);
	KUNIT_EXPECT_EQ(test, weft_session_deadline(&s, HEARD, QUIET, DEATH), 1 + QUIET);
	KUNIT_EXPECT_EQ(test, weft_session_tick(&s, HEARD, QUIET, DEATH, 0, 1 + QUIET),
			WEFT_CHORE_PING);
}

static void only_the_two_ends_of_a_session_agree_on_its_first_bytes(struct kunit *test)
{
	const u64 token[] = { 0x0123456789abcdef, 0x1122334455667788, 0x99aabbccddeeff00 };
	struct weft_lane near, far;
	struct weft_session s;

	open_to(&s, token[0], token[1]);
	weft_session_start_lane(&s, &near);
	open_to(&s, token[1], token[0]);
	weft_session_start_lane(&s, &far);
	KUNIT_EXPECT_TRUE(test, near.nxt == far.expect && far.nxt == near.expect);
	open_to(&s, token[2], token[0]);
	weft_session_start_lane(&s, &far);
	KUNIT_EXPECT_TRUE(test, near.nxt != far.expect && far.nxt != near.expect);
}

static void versions_must_overlap(struct kunit *test)
{
	struct weft_greeting g = { .version = WEFT_WIRE_VERSION + 1, .oldest = WEFT_WIRE_VERSION };

	KUNIT_EXPECT_TRUE(test, weft_greeting_speaks(&g));
	g.oldest++;
	KUNIT_EXPECT_FALSE(test, weft_greeting_speaks(&g));
	g = (struct weft_greeting){ .version = WEFT_WIRE_OLDEST - 1 };
	KUNIT_EXPECT_FALSE(test, weft_greeting_speaks(&g));
}

static struct kunit_case session_tests[] = {
	KUNIT_CASE(each_greeting_tries_another_flow),
	KUNIT_CASE(greetings_back_off_to_a_second_and_end_at_the_death_timeout),
	KUNIT_CASE(an_open_session_pings_only_if_it_is_used),
	KUNIT_CASE(only_the_two_ends_of_a_session_agree_on_its_first_bytes),
	KUNIT_CASE(versions_must_overlap),
	{}
};

static struct kunit_suite session_suite = {
	.name = "weft-session",
	.test_cases = session_tests,
};

kunit_test_suite(session_suite);
