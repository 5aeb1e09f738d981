// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The poller's promise: an entry that finds NEED_KICK clear needs no kick. When the
 * poller runs is up to the scheduler, so the tests kick until they see that it does.
 *
 * For stock kernels only: on the debug kernel, kicks may be too far apart to start it.
 */
#include <sys/sysinfo.h>

#include "support/raw_harness.h"

#define ENTRIES	200
#define QUEUES	24
#define KICKS	100000

FIXTURE(poller) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(poller)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN_PARENT(poller)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static bool needs_kick(const struct raw_cdm *cdm)
{
	return sq_ring(&cdm->dev) & WEFT_SQ_NEED_KICK;
}

/* The queue is empty, so these kicks drain nothing. */
static bool start_poller(const struct raw_cdm *cdm, uint64_t deadline)
{
	while (needs_kick(cdm) && !test_expired(deadline))
		raw_must(sq_kick(&cdm->dev, 0), "kick");
	return !test_expired(deadline);
}

static uint64_t polled(void)
{
	return test_node_stat(&net.node[0], WEFT_STAT_POLLED);
}

TEST_F(poller, every_entry_that_finds_need_kick_clear_leaves_without_one)
{
	uint64_t before = polled(), deadline = test_deadline(RAW_PATIENCE_MS);

	if (get_nprocs() < 2)
		SKIP(return, "there is one CPU");
	if (test_on_rt_kernel())
		SKIP(return, "PREEMPT_RT has no poller");
	for (int unkicked = 0; unkicked < ENTRIES;) {
		ASSERT_TRUE(start_poller(&self->a, deadline));
		ASSERT_EQ(64, raw_write_queued(&self->near, 64));
		if (needs_kick(&self->a)) {
			ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
		} else {
			unkicked++;
			deadline = test_deadline(RAW_PATIENCE_MS);
		}
		ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	}
	/* One that it finds as it leaves its CPU is left to the queue's timer. */
	ASSERT_LT(before, polled());
}

TEST_F(poller, it_serves_many_queues_at_once)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);
	struct raw_cdm cdms[QUEUES];
	int served = 0;

	if (get_nprocs() < 2)
		SKIP(return, "there is one CPU");
	if (test_on_rt_kernel())
		SKIP(return, "PREEMPT_RT has no poller");
	for (int i = 0; i < QUEUES; i++)
		raw_open_at(&cdms[i], 0, false, WEFT_ID_AUTO);
	/* Taken in turns, kicks may be too far apart to start it, though not to start it again. */
	while (served < QUEUES) {
		if (needs_kick(&cdms[served++])) {
			ASSERT_TRUE(start_poller(&cdms[served - 1], deadline));
			served = 0;
		}
	}
}

TEST_F(poller, kicks_start_it_except_under_preempt_rt)
{
	if (get_nprocs() < 2)
		SKIP(return, "there is one CPU");
	if (!test_on_rt_kernel()) {
		ASSERT_TRUE(start_poller(&self->a, test_deadline(RAW_PATIENCE_MS)));
		return;
	}
	for (int i = 0; i < KICKS; i++) {
		ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
		ASSERT_TRUE(needs_kick(&self->a));
	}
}

static bool poller_is_idle(void)
{
	return !test_node_run(NULL, "grep -qs '(weft-poller) I' /proc/[0-9]*/stat");
}

TEST_F(poller, it_leaves_a_queue_that_has_gone_quiet)
{
	if (get_nprocs() < 2)
		SKIP(return, "there is one CPU");
	if (test_on_rt_kernel())
		SKIP(return, "PREEMPT_RT has no poller");
	ASSERT_TRUE(start_poller(&self->a, test_deadline(RAW_PATIENCE_MS)));
	/* It also shows as idle for a moment between two passes. */
	ASSERT_TRUE(raw_eventually(poller_is_idle() && needs_kick(&self->a)));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
