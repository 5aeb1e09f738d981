// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* CDM ids: who gets which, and when they are free again. */
#include <pthread.h>
#include <sched.h>

#include "support/raw_harness.h"

#define AUTO_IDS	(WEFT_ID_AUTO_MAX - WEFT_ID_AUTO_MIN + 1)

FIXTURE(ids) {
	struct raw_cdm a, b;
};

FIXTURE_SETUP(ids)
{
	ASSERT_EQ(0, raw_attach_job(&self->a, &net.node[0], WEFT_PTAG_DEFAULT));
	ASSERT_EQ(0, raw_attach_job(&self->b, &net.node[0], WEFT_PTAG_DEFAULT));
}

FIXTURE_TEARDOWN_PARENT(ids)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Marks a range as given out. Returns false if it is not automatic, or was given before. */
static bool fresh(bool *given, int64_t base, uint32_t count)
{
	if (base < WEFT_ID_AUTO_MIN || base + count - 1 > WEFT_ID_AUTO_MAX)
		return false;
	for (int64_t id = base; id < base + count; id++) {
		if (__atomic_exchange_n(&given[id], true, __ATOMIC_RELAXED))
			return false;
	}
	return true;
}

static bool *new_ledger(void)
{
	return raw_pages(WEFT_ID_AUTO_MAX + 1, true);
}

TEST_F(ids, many_in_one_process_never_collide)
{
	bool *given = new_ledger();

	for (unsigned long i = 0; i < test_count(10000); i++)
		ASSERT_TRUE(fresh(given, raw_id_alloc(&self->a, WEFT_ID_AUTO, 1), 1));
	ASSERT_EQ(test_count(10000), raw_used(&self->a, WEFT_QUOTA_IDS));
}

/* Takes an id as process 1 of a new pid namespace, reports the outcome, and holds on. */
static void hold_id_as_init(bool *given, int report)
{
	struct raw_cdm cdm;
	bool good;

	if (test_fork())
		return;
	raw_must(unshare(CLONE_NEWPID), "make a pid namespace");
	if (!test_fork()) {
		raw_open(&cdm, &net.node[0], WEFT_PTAG_DEFAULT);
		good = getpid() == 1 && fresh(given, cdm.addr.id, 1);
		raw_must(write(report, &good, 1), "report");
	}
	pause();
	_exit(1);
}

TEST_F(ids, equal_pids_in_different_namespaces_never_collide)
{
	bool *given = new_ledger(), good = false;
	int reports[2];

	ASSERT_EQ(0, pipe(reports));
	for (int i = 0; i < 3; i++) {
		hold_id_as_init(given, reports[1]);
		ASSERT_EQ(1, read(reports[0], &good, 1));
		ASSERT_TRUE(good);
	}
}

TEST_F(ids, interleaved_blocks_and_singles_never_overlap)
{
	uint64_t random = test_seed();
	bool *given = new_ledger();

	for (unsigned long i = 0; i < 30 + test_count(300); i++) {
		struct raw_cdm *cdm = test_below(&random, 2) ? &self->a : &self->b;
		uint32_t count = i % 2 ? 1 : 2 + test_below(&random, 60);
		int64_t base = raw_id_alloc(cdm, WEFT_ID_AUTO, count);

		ASSERT_TRUE(fresh(given, base, count));
		if (test_below(&random, 3))
			continue;
		ASSERT_EQ(0, wl_ids_free(&cdm->dev, base, count));
		memset(given + base, 0, count);
	}
}

TEST_F(ids, chosen_blocks_go_in_any_order_and_all_or_nothing)
{
	ASSERT_EQ(6000, raw_id_alloc(&self->a, 6000, 10));
	ASSERT_EQ(5000, raw_id_alloc(&self->b, 5000, 10));
	ASSERT_EQ(-EADDRINUSE, raw_id_alloc(&self->a, 6009, 1));
	ASSERT_EQ(-EADDRINUSE, raw_id_alloc(&self->b, 5990, 11));
	ASSERT_EQ(-EADDRINUSE, raw_id_alloc(&self->b, 5990, 100));
	ASSERT_EQ(20, raw_used(&self->a, WEFT_QUOTA_IDS));
	ASSERT_EQ(5990, raw_id_alloc(&self->a, 5990, 10));
	ASSERT_EQ(WEFT_ID_ANY - 1, raw_id_alloc(&self->a, WEFT_ID_ANY - 1, 1));
}

TEST_F(ids, only_the_holder_frees_them)
{
	ASSERT_EQ(100, raw_id_alloc(&self->a, 100, 4));
	ASSERT_EQ(104, raw_id_alloc(&self->b, 104, 1));
	ASSERT_EQ(-ENOENT, wl_ids_free(&self->b.dev, 100, 1));
	ASSERT_EQ(-ENOENT, wl_ids_free(&self->a.dev, 100, 5));
	ASSERT_EQ(-EADDRINUSE, raw_id_alloc(&self->b, 100, 1));
	ASSERT_EQ(0, wl_ids_free(&self->a.dev, 101, 2));
	ASSERT_EQ(101, raw_id_alloc(&self->b, 101, 2));
	raw_close(&self->a);
	ASSERT_EQ(100, raw_id_alloc(&self->b, 100, 1));
}

struct racer {
	struct raw_cdm *cdm;
	pthread_barrier_t *start;
	uint32_t shift;
	int64_t outcome[200];
};

static void *race(void *arg)
{
	struct racer *racer = arg;

	for (size_t i = 0; i < test_count(ARRAY_SIZE(racer->outcome)); i++) {
		pthread_barrier_wait(racer->start);
		racer->outcome[i] = raw_id_alloc(racer->cdm, 100 + 100 * i + racer->shift, 40);
	}
	return NULL;
}

TEST_F(ids, one_of_two_racing_overlapping_requests_wins)
{
	pthread_barrier_t start;
	struct racer low = { &self->a, &start, 0, {} }, high = { &self->b, &start, 39, {} };
	size_t rounds = test_count(ARRAY_SIZE(low.outcome));
	pthread_t thread;

	pthread_barrier_init(&start, NULL, 2);
	ASSERT_EQ(0, pthread_create(&thread, NULL, race, &low));
	race(&high);
	pthread_join(thread, NULL);
	for (size_t i = 0; i < rounds; i++) {
		ASSERT_NE(low.outcome[i] > 0, high.outcome[i] > 0);
		ASSERT_EQ(-EADDRINUSE, low.outcome[i] > 0 ? high.outcome[i] : low.outcome[i]);
	}
	ASSERT_EQ(40 * rounds, raw_used(&self->a, WEFT_QUOTA_IDS));
}

TEST_F(ids, the_allocator_skips_held_ones_until_none_is_left)
{
	const uint32_t hole = WEFT_ID_AUTO_MIN + 1234;

	for (uint32_t done = 0; done < AUTO_IDS; done += WEFT_ID_BLOCK_MAX)
		ASSERT_LT(0, raw_id_alloc(&self->a, WEFT_ID_AUTO_MIN + done, WEFT_ID_BLOCK_MAX));
	ASSERT_EQ(-ENOSPC, raw_id_alloc(&self->b, WEFT_ID_AUTO, 1));
	ASSERT_EQ(0, wl_ids_free(&self->a.dev, hole, 3));
	ASSERT_EQ(-ENOSPC, raw_id_alloc(&self->b, WEFT_ID_AUTO, 4));
	ASSERT_EQ(hole, raw_id_alloc(&self->b, WEFT_ID_AUTO, 3));
}

TEST_F(ids, one_is_free_as_soon_as_its_killed_holder_is_reaped)
{
	pid_t holder = test_fork();

	if (!holder) {
		raw_open_at(&self->a, 0, false, 7000);
		raise(SIGSTOP);
	}
	ASSERT_EQ(holder, waitpid(holder, NULL, WUNTRACED));
	ASSERT_EQ(-EADDRINUSE, raw_id_alloc(&self->b, 7000, 1));
	test_kill(holder);
	ASSERT_EQ(7000, raw_id_alloc(&self->b, 7000, 1));
}

TEST_F(ids, what_was_sent_to_a_former_holder_never_reaches_the_next)
{
	struct raw_cdm sender, *former = &self->a, *next = &self->b;
	struct weft_dgram_test result;
	struct raw_vc near, far;

	raw_open_at(&sender, 1, false, WEFT_ID_AUTO);
	raw_take_id(former, net.node[0].addr4, 7000);
	raw_join(&near, &sender, &far, former);
	ASSERT_EQ(0, raw_post(&sender, 1, &former->addr, 8));
	ASSERT_TRUE(raw_eventually(raw_used(former, WEFT_QUOTA_PARKED) == 1));

	test_node_blackhole(&net.node[1], true);
	EXPECT_EQ(3000, raw_write(&near, 3000));
	raw_close(former);
	raw_take_id(next, net.node[0].addr4, 7000);
	EXPECT_EQ(0, raw_post(next, 2, NULL, 8));
	test_node_blackhole(&net.node[1], false);

	ASSERT_EQ(ECONNRESET, raw_collect(&sender, 1).error);
	ASSERT_EQ(-ECONNRESET, raw_await_close(&near));
	ASSERT_EQ(-EAGAIN, raw_test(next, 2, 0, 0, &result));
	ASSERT_EQ(0, raw_poll(next, 0));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
