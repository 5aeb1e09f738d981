// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/delay.h>

#include "../mr.c"
#include "../pin.c"

static DECLARE_COMPLETION(entered);
static DECLARE_COMPLETION(released);
static atomic_t runs;

static void held_reaper(struct work_struct *work)
{
	atomic_inc(&runs);
	complete(&entered);
	wait_for_completion(&released);
}

static long spend_a_pin(void *cdm)
{
	static struct weft_pin pin;

	weft_unpin_later(cdm, &pin);
	return 0;
}

static long close_regions(void *cdm)
{
	weft_mrs_close(cdm);
	return 0;
}

/* Cancelling waits for one run only, and the CDM is freed after that. */
static void the_reaper_never_runs_twice_at_once(struct kunit *test)
{
	struct weft_cdm *cdm = kunit_kzalloc(test, sizeof(*cdm), GFP_KERNEL);
	unsigned int cpu;

	KUNIT_ASSERT_NOT_NULL(test, cdm);
	if (num_online_cpus() < 2)
		kunit_skip(test, "this needs two CPUs");
	weft_mrs_init(cdm);
	INIT_DELAYED_WORK(&cdm->reaper, held_reaper);
	cdm->mr_count = 1;

	work_on_cpu(cpumask_first(cpu_online_mask), spend_a_pin, cdm);
	wait_for_completion(&entered);
	for_each_online_cpu(cpu) {
		work_on_cpu(cpu, close_regions, cdm);
		msleep(100);
	}
	KUNIT_EXPECT_EQ(test, atomic_read(&runs), 1);

	complete_all(&released);
	flush_delayed_work(&cdm->reaper);
	KUNIT_EXPECT_GT(test, atomic_read(&runs), 1);
}

static struct kunit_case mr_tests[] = {
	KUNIT_CASE(the_reaper_never_runs_twice_at_once),
	{}
};

static struct kunit_suite mr_suite = {
	.name = "weft-mr",
	.test_cases = mr_tests,
};

kunit_test_suite(mr_suite);
