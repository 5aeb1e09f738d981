// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/delay.h>

#include "../base/timer.c"

#define CROWD		200
#define ROUNDS		5
#define HANDLER_US	500

struct member {
	struct weft_timer timer;
	unsigned int runs;
	unsigned int rounds;
};

static atomic_t in_softirq_runs, unfinished;
static DECLARE_COMPLETION(finished);

static void slow_handler(struct weft_timer *timer, u64 now)
{
	struct member *member = container_of(timer, struct member, timer);

	udelay(HANDLER_US);
	atomic_add(!!in_serving_softirq(), &in_softirq_runs);
	timer->due = 0;
	if (++member->runs < member->rounds)
		weft_timer_arm(timer, now);
	else if (atomic_dec_and_test(&unfinished))
		complete(&finished);
}

/* Together they want far more than a ration, and they all fire at once on this CPU. */
static struct member *start_crowd(struct kunit *test, unsigned int rounds)
{
	struct member *crowd = kunit_kcalloc(test, CROWD, sizeof(*crowd), GFP_KERNEL);
	unsigned int i;

	KUNIT_ASSERT_NOT_NULL(test, crowd);
	atomic_set(&in_softirq_runs, 0);
	atomic_set(&unfinished, CROWD);
	reinit_completion(&finished);

	local_bh_disable();
	for (i = 0; i < CROWD; i++) {
		crowd[i].rounds = rounds;
		weft_timer_init(&crowd[i].timer, slow_handler);
		weft_timer_arm(&crowd[i].timer, weft_now());
	}
	local_bh_enable();
	return crowd;
}

static unsigned int runs_of(const struct member *crowd)
{
	unsigned int i, runs = 0;

	for (i = 0; i < CROWD; i++)
		runs += READ_ONCE(crowd[i].runs);
	return runs;
}

static void end_crowd(struct member *crowd)
{
	unsigned int i;

	for (i = 0; i < CROWD; i++)
		weft_timer_destroy_sync(&crowd[i].timer);
}

static void a_storm_of_timers_leaves_softirq_and_loses_none(struct kunit *test)
{
	u64 start = weft_now(), periods;
	struct member *crowd = start_crowd(test, ROUNDS);

	wait_for_completion_timeout(&finished, 60 * HZ);
	periods = div_u64(weft_now() - start, PERIOD_US) + 2;
	end_crowd(crowd);
	KUNIT_EXPECT_EQ(test, runs_of(crowd), CROWD * ROUNDS);
	KUNIT_EXPECT_LT(test, atomic_read(&in_softirq_runs), CROWD * ROUNDS);
	KUNIT_EXPECT_LE(test, atomic_read(&in_softirq_runs),
			periods * num_online_cpus() * (RATION_US / HANDLER_US));
}

static void a_timer_that_has_ended_does_not_run_late(struct kunit *test)
{
	struct member *crowd = start_crowd(test, 100);
	unsigned int i, runs;

	for (i = 0; i < 1000 && list_empty_careful(&late_timers); i++)
		msleep(20);
	KUNIT_EXPECT_LT(test, i, 1000);

	for (i = 0; i < CROWD; i++) {
		weft_timer_end(&crowd[i].timer);
		KUNIT_EXPECT_TRUE(test, list_empty(&crowd[i].timer.late));
	}

	synchronize_rcu();
	runs = runs_of(crowd);
	msleep(50);
	KUNIT_EXPECT_EQ(test, runs_of(crowd), runs);
	end_crowd(crowd);
}

static void last_handler(struct weft_timer *timer, u64 now)
{
	timer->due = 0;
	weft_timer_arm(timer, now + 1000 * USEC_PER_SEC);
	weft_timer_end(timer);
	complete(&finished);
}

/* As when a handler holds the last reference to its owner */
static void a_timer_that_its_handler_sets_and_ends_is_not_left_queued(struct kunit *test)
{
	static struct weft_timer timer;

	reinit_completion(&finished);
	weft_timer_init(&timer, last_handler);
	weft_timer_arm(&timer, weft_now());
	wait_for_completion(&finished);
	synchronize_rcu();
	weft_timer_destroy(&timer);
	KUNIT_EXPECT_FALSE(test, hrtimer_active(&timer.hr));
}

static void timer_suite_exit(struct kunit_suite *suite)
{
	weft_timers_exit();
}

static struct kunit_case timer_tests[] = {
	KUNIT_CASE(a_storm_of_timers_leaves_softirq_and_loses_none),
	KUNIT_CASE(a_timer_that_has_ended_does_not_run_late),
	KUNIT_CASE(a_timer_that_its_handler_sets_and_ends_is_not_left_queued),
	{}
};

static struct kunit_suite timer_suite = {
	.name = "weft-timer",
	.suite_exit = timer_suite_exit,
	.test_cases = timer_tests,
};

kunit_test_suite(timer_suite);
