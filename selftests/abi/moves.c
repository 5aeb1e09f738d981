// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Moves: what they carry, their order, and what becomes of their pages when they are cut short. */
#include "support/moves.h"
#include "support/raw_harness.h"

#define FRAME		(128 * KIB)
#define SECRET		0xee
#define ROUNDS		(2 + test_count(10))

FIXTURE(moves) {
	struct test_net own;
	struct raw_cdm a, b;
	struct mover m;
};

FIXTURE_SETUP(moves)
{
	raw_open_own(&self->own, &self->a, &self->b);
	mover_join(&self->m, &self->a, &self->b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
}

FIXTURE_TEARDOWN(moves)
{
	raw_close(&self->a);
	raw_close(&self->b);
	for (int i = 0; i < 2 && __test_passed(_metadata); i++)
		EXPECT_TRUE(raw_becomes_idle(&self->own.node[i], RAW_PATIENCE_MS));
}

static void delay(FIXTURE_DATA(moves) * self, unsigned int ms)
{
	for (int i = 0; i < 2; i++)
		test_node_netem(&self->own.node[i], &(struct test_netem){ .delay_us = 1000 * ms });
}

static bool is_all(const uint8_t *bytes, size_t len, uint8_t value)
{
	return !len || (bytes[0] == value && !memcmp(bytes, bytes + 1, len - 1));
}

TEST_F(moves, any_length_at_any_offset_arrives_and_nothing_beside_it_changes)
{
	const size_t edges[] = { 1, FRAME - 1, FRAME, FRAME + 1, WEFT_MOVE_MAX };
	uint64_t random = test_seed();
	struct mover *m = &self->m;

	for (size_t i = 0; i < 2 * (ARRAY_SIZE(edges) + ROUNDS); i++) {
		size_t len = i / 2 < ARRAY_SIZE(edges) ? edges[i / 2] :
							 1 + test_below(&random, MIB);
		size_t at = 1 + test_below(&random, 2 * FRAME);
		uint8_t *from = i % 2 ? m->buffer : m->region, *to = i % 2 ? m->region : m->buffer;

		test_fill(from + at, len, i);
		memset(to, 0, at + len + FRAME);
		ASSERT_EQ(0, mover_start(m, i % 2 ? WEFT_RMA_PUT : WEFT_RMA_GET, at, len, 0));
		ASSERT_EQ(0, mover_await(m));
		ASSERT_TRUE(test_matches(to + at, len, i));
		ASSERT_TRUE(is_all(to, at, 0) && is_all(to + at + len, FRAME, 0));
	}
}

TEST_F(moves, they_go_by_tcp_over_ipv6_too)
{
	raw_take_id(&self->a, self->own.node[0].addr6, WEFT_ID_AUTO);
	raw_take_id(&self->b, self->own.node[1].addr6, WEFT_ID_AUTO);
	mover_join(&self->m, &self->a, &self->b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
}

TEST_F(moves, a_frame_may_span_every_buffer_of_a_window)
{
	struct iovec iov[WEFT_IOV_MAX];
	struct mover *m = &self->m;
	size_t len = 0;

	/* Each begins and ends with a few bytes in a page of their own. */
	for (int i = 0; i < WEFT_IOV_MAX; i++) {
		iov[i] = (struct iovec){ m->region + (i + 1) * FRAME - 3, i ? 6 : FRAME - 100 };
		test_fill_at(iov[i].iov_base, iov[i].iov_len, 7, len);
		len += iov[i].iov_len;
	}
	ASSERT_EQ(0, wl_reg(&self->b.dev, iov, WEFT_IOV_MAX, RW | WEFT_MR_WINDOW, 0, &m->key));
	ASSERT_EQ(0, mover_start(m, WEFT_RMA_GET, 0, len, 0));
	ASSERT_EQ(0, mover_await(m));
	ASSERT_TRUE(test_matches(m->buffer, len, 7));
}

TEST_F(moves, an_exit_just_after_a_window_has_been_read_resets_no_connection)
{
	struct iovec iov = { self->m.region, MOVE_LEN };
	uint64_t resets = mover_sum(&self->m, WEFT_STAT_BULK_RESETS);
	struct raw_cdm brief;
	struct mover m;

	for (unsigned long i = 0; i < ROUNDS; i++) {
		raw_open(&brief, &self->own.node[1], WEFT_PTAG_DEFAULT);
		mover_join(&m, &self->a, &brief);
		ASSERT_EQ(0, wl_reg(&brief.dev, &iov, 1, RW | WEFT_MR_WINDOW, 0, &m.key));
		ASSERT_EQ(0, mover_start(&m, WEFT_RMA_GET, 0, MOVE_LEN, 0) ?: mover_await(&m));
		ASSERT_EQ(0, wl_dereg(&brief.dev, m.key));
		raw_close(&brief);
		raw_await_close(&m.near);
	}
	EXPECT_EQ(resets, mover_sum(&self->m, WEFT_STAT_BULK_RESETS));
}

TEST_F(moves, a_refusal_changes_nothing_and_leaves_the_vc_usable)
{
	struct mover *m = &self->m;
	uint64_t key = m->key;

	for (uint8_t op = WEFT_RMA_PUT; op <= WEFT_RMA_GET; op++) {
		memset(m->buffer, 1, MOVE_LEN);
		memset(m->region, 2, MOVE_LEN);
		m->key = ~key;
		ASSERT_EQ(0, mover_start(m, op, 0, MOVE_LEN, 0));
		EXPECT_EQ(-ENOKEY, mover_await(m));
		ASSERT_EQ(0, raw_register(&self->b, m->region, MOVE_LEN - 1, RW, &m->key));
		ASSERT_EQ(0, mover_start(m, op, 0, MOVE_LEN, 0));
		EXPECT_EQ(-ERANGE, mover_await(m));
		ASSERT_EQ(0, raw_register(&self->b, m->region, MOVE_LEN,
					  op == WEFT_RMA_PUT ? WEFT_MR_READ : WEFT_MR_WRITE,
					  &m->key));
		ASSERT_EQ(0, mover_start(m, op, 0, MOVE_LEN, 0));
		EXPECT_EQ(-EACCES, mover_await(m));
		EXPECT_TRUE(is_all(m->buffer, MOVE_LEN, 1) && is_all(m->region, MOVE_LEN, 2));
	}
	m->key = key;
	ASSERT_TRUE(mover_carries(m, WEFT_RMA_PUT, MOVE_LEN));
}

TEST_F(moves, bad_arguments_and_too_many_at_once_are_turned_away)
{
	struct mover *m = &self->m;

	EXPECT_EQ(-EINVAL, mover_start(m, WEFT_RMA_PUT, 0, 0, 0));
	EXPECT_EQ(-EINVAL, mover_start(m, WEFT_RMA_FETCH, 0, 8, 0));
	EXPECT_EQ(-EINVAL, mover_start(m, WEFT_RMA_GET, 0, 8, WEFT_RMA_NOTIFY));
	EXPECT_EQ(-EMSGSIZE, mover_start(m, WEFT_RMA_GET, 0, WEFT_MOVE_MAX + 1, 0));

	test_node_blackhole(&self->own.node[1], true);
	for (unsigned int i = 0; i < WEFT_MOVES_MAX; i++)
		ASSERT_EQ(0, mover_start(m, i % 2 ? WEFT_RMA_PUT : WEFT_RMA_GET, 8 * i, 8, 0));
	EXPECT_EQ(-EAGAIN, mover_start(m, WEFT_RMA_GET, 0, 8, 0));
	EXPECT_TRUE(raw_waits(&self->own.node[0]) & WEFT_WAIT_RESPONSE);
	test_node_blackhole(&self->own.node[1], false);
	for (unsigned int i = 0; i < WEFT_MOVES_MAX; i++)
		ASSERT_EQ(0, mover_await(m));
}

/* The second is short, and would otherwise be the first to finish. */
TEST_F(moves, puts_land_in_order_and_a_notice_follows_them_all)
{
	struct mover *m = &self->m, second = *m;

	second.buffer = raw_pages(MOVE_ROOM, false);
	for (unsigned long i = 0; i < ROUNDS; i++) {
		size_t tail = WEFT_MOVE_MAX - FRAME;

		/* The first put has to wait for pages, and the third does not. */
		ASSERT_EQ(0, madvise(m->region, tail, MADV_DONTNEED));
		test_fill(m->buffer, WEFT_MOVE_MAX, 2 * i);
		test_fill(second.buffer + tail, FRAME, 2 * i + 1);
		ASSERT_EQ(0, mover_start(m, WEFT_RMA_PUT, 0, WEFT_MOVE_MAX, 0));
		ASSERT_EQ(0, mover_start(&second, WEFT_RMA_PUT, tail, FRAME, 0));
		ASSERT_EQ(0, mover_start(m, WEFT_RMA_PUT, WEFT_MOVE_MAX, 8, WEFT_RMA_NOTIFY));

		ASSERT_EQ(WEFT_MOVE_MAX, raw_expect(&self->b, WEFT_RX_WRITE).write.addr);
		ASSERT_TRUE(test_matches(m->region + tail, FRAME, 2 * i + 1));
		ASSERT_TRUE(test_matches(m->region, tail, 2 * i));
		for (int n = 0; n < 3; n++)
			ASSERT_EQ(0, mover_await(m));
	}
}

TEST_F(moves, pages_that_go_in_mid_move_are_found_again_or_else_it_fails)
{
	struct mover *m = &self->m;
	uint8_t *const sides[] = { m->buffer, m->region };

	delay(self, 2);
	for (int i = 0; i < 4; i++) {
		uint8_t op = i / 2 ? WEFT_RMA_PUT : WEFT_RMA_GET, *side = sides[i % 2];
		int status;

		mover_begin_on_tcp(m, op);
		ASSERT_EQ(0, mprotect(side, WEFT_MOVE_MAX, PROT_READ | PROT_WRITE | PROT_EXEC));
		ASSERT_TRUE(mover_ends(m, WEFT_MOVE_MAX));

		mover_begin_on_tcp(m, op);
		ASSERT_EQ(0, mprotect(side, WEFT_MOVE_MAX, PROT_NONE));
		status = mover_await(m);
		ASSERT_EQ(0, mprotect(side, WEFT_MOVE_MAX, PROT_READ | PROT_WRITE));
		ASSERT_TRUE(status == -EFAULT ||
			    (!status && !memcmp(m->buffer, m->region, WEFT_MOVE_MAX)));
	}

	ASSERT_EQ(0, mprotect(m->region + FRAME, FRAME, PROT_NONE));
	for (uint8_t op = WEFT_RMA_PUT; op <= WEFT_RMA_GET; op++) {
		ASSERT_EQ(0, mover_start(m, op, 0, MOVE_LEN, 0));
		EXPECT_EQ(-EFAULT, mover_await(m));
	}
}

TEST_F(moves, nothing_lands_in_pages_that_a_sink_no_longer_has)
{
	uint8_t *before = blank(WEFT_MOVE_MAX);
	struct mover *m = &self->m;

	delay(self, 2);
	for (uint8_t op = WEFT_RMA_PUT; op <= WEFT_RMA_GET; op++) {
		uint8_t *sink = op == WEFT_RMA_PUT ? m->region : m->buffer;
		uint8_t *old = raw_pages(WEFT_MOVE_MAX, true);

		/* With an old size of 0, this maps the same pages again. */
		ASSERT_EQ(sink, mremap(old, 0, WEFT_MOVE_MAX, MREMAP_MAYMOVE | MREMAP_FIXED, sink));
		mover_begin_on_tcp(m, op);
		ASSERT_EQ(sink, mmap(sink, WEFT_MOVE_MAX, PROT_READ | PROT_WRITE,
				     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		memcpy(before, old, WEFT_MOVE_MAX);
		ASSERT_EQ(0, mover_await(m));
		ASSERT_EQ(0, memcmp(before, old, WEFT_MOVE_MAX));
	}
	free(before);
}

/* The first has to wait for pages at its source. */
TEST_F(moves, gets_to_the_same_bytes_land_in_order)
{
	struct mover *m = &self->m, first = *m;
	uint8_t *untouched = raw_pages(MOVE_LEN, false);

	ASSERT_EQ(0, raw_register(&self->b, untouched, MOVE_LEN, RW, &first.key));
	for (unsigned long i = 0; i < ROUNDS; i++) {
		ASSERT_EQ(0, madvise(untouched, MOVE_LEN, MADV_DONTNEED));
		test_fill(m->region, FRAME, i);
		ASSERT_EQ(0, mover_start(&first, WEFT_RMA_GET, 0, MOVE_LEN, 0));
		ASSERT_EQ(0, mover_start(m, WEFT_RMA_GET, 0, FRAME, 0));
		ASSERT_EQ(0, mover_await(m) ?: mover_await(m));
		ASSERT_TRUE(test_matches(m->buffer, FRAME, i));
	}
}

/*
 * The first has to wait for pages at its source. It lands in the second's source, since both nodes
 * are in this process, and so the second shows whether it was read too soon.
 */
TEST_F(moves, gets_with_different_data_are_read_in_order)
{
	struct mover *m = &self->m, first = *m;
	uint8_t *untouched = raw_pages(MOVE_LEN, false);

	first.buffer = m->region;
	first.data = 1;
	m->data = 2;
	ASSERT_EQ(0, raw_register(&self->b, untouched, MOVE_LEN, RW, &first.key));
	for (unsigned long i = 0; i < ROUNDS; i++) {
		ASSERT_EQ(0, madvise(untouched, MOVE_LEN, MADV_DONTNEED));
		memset(m->region, SECRET, MOVE_LEN);
		memset(m->buffer, SECRET, MOVE_LEN);
		ASSERT_EQ(0, mover_start(&first, WEFT_RMA_GET, 0, MOVE_LEN, 0));
		ASSERT_EQ(0, mover_start(m, WEFT_RMA_GET, MOVE_LEN - FRAME, FRAME, 0));
		ASSERT_EQ(0, mover_await(m) ?: mover_await(m));
		ASSERT_TRUE(is_all(m->buffer + MOVE_LEN - FRAME, FRAME, 0));
	}
}

/* Whether a run of the secret is there. A pattern has no such run. */
static bool has_secret(const uint8_t *bytes)
{
	for (size_t at = 0; at < WEFT_MOVE_MAX; at += 64)
		if (is_all(bytes + at, 64, SECRET))
			return true;
	return false;
}

/* A worker counts a reset, and the close that has caused it does not wait for that. */
static bool has_new_reset(const struct mover *m, uint64_t before)
{
	return raw_eventually(mover_sum(m, WEFT_STAT_BULK_RESETS) > before);
}

TEST_F(moves, a_get_sees_nothing_that_is_written_after_its_region_is_closed)
{
	struct mover *m = &self->m;
	uint64_t resets = mover_sum(m, WEFT_STAT_BULK_RESETS);
	int status;

	delay(self, 10);
	mover_begin_on_tcp(m, WEFT_RMA_GET);
	ASSERT_EQ(0, wl_dereg(&self->b.dev, m->key));
	memset(m->region, SECRET, WEFT_MOVE_MAX);
	status = mover_await(m);
	ASSERT_TRUE(status == -ENOKEY ||
		    (!status && test_matches(m->buffer, WEFT_MOVE_MAX, m->seed)));
	EXPECT_TRUE(!has_secret(m->buffer) || has_new_reset(m, resets));
}

/* The close gives up waiting, with all of a short move still in the link's queue. */
TEST_F(moves, a_get_whose_pages_changed_on_the_way_does_not_succeed)
{
	struct mover *m = &self->m;
	uint64_t lent;
	int status;

	test_node_netem(&self->own.node[0], &(struct test_netem){ .delay_us = 800000 });
	lent = mover_stat(&m->far, WEFT_STAT_BULK_TX_BYTES);
	mover_begin(m, WEFT_RMA_GET, 4096);
	ASSERT_TRUE(raw_eventually(mover_stat(&m->far, WEFT_STAT_BULK_TX_BYTES) > lent ||
				   cq_filled(&self->a.dev)));
	ASSERT_EQ(0, wl_dereg(&self->b.dev, m->key));
	memset(m->region, SECRET, 4096);
	status = mover_await(m);
	ASSERT_TRUE(status == -ENOKEY || (!status && test_matches(m->buffer, 4096, m->seed)));
}

TEST_F(moves, a_put_that_is_cancelled_sends_nothing_that_is_written_afterwards)
{
	struct mover *m = &self->m;
	uint64_t resets = mover_sum(m, WEFT_STAT_BULK_RESETS);
	int status;

	delay(self, 10);
	mover_begin_on_tcp(m, WEFT_RMA_PUT);
	ASSERT_EQ(0, raw_vc_close(&m->near));
	memset(m->buffer, SECRET, WEFT_MOVE_MAX);
	status = mover_await(m);
	ASSERT_TRUE(status == -ECANCELED || !status);
	ASSERT_EQ(0, raw_await_close(&m->far));
	EXPECT_TRUE(!has_secret(m->region) || has_new_reset(m, resets));
}

TEST_F(moves, nothing_lands_in_a_buffer_or_a_region_after_its_close)
{
	struct mover *m = &self->m, other;

	delay(self, 5);
	mover_join(&other, &self->a, &self->b);
	mover_begin_on_tcp(m, WEFT_RMA_PUT);
	ASSERT_EQ(0, wl_dereg(&self->b.dev, m->key));
	memset(m->region, 0, WEFT_MOVE_MAX);
	mover_await(m);

	ASSERT_EQ(0, raw_register(&self->b, m->region + WEFT_MOVE_MAX, WEFT_MOVE_MAX, RW, &m->key));
	test_fill(m->region + WEFT_MOVE_MAX, WEFT_MOVE_MAX, 99);
	ASSERT_EQ(0, mover_start(m, WEFT_RMA_GET, 0, WEFT_MOVE_MAX, 0));
	ASSERT_EQ(0, raw_vc_close(&m->near));
	memset(m->buffer, 0, WEFT_MOVE_MAX);
	mover_await(m);

	/* These come behind whatever was on its way. */
	ASSERT_TRUE(mover_carries(&other, WEFT_RMA_GET, WEFT_MOVE_MAX));
	ASSERT_TRUE(mover_carries(&other, WEFT_RMA_PUT, WEFT_MOVE_MAX));
	EXPECT_TRUE(is_all(m->buffer, WEFT_MOVE_MAX, 0) && is_all(m->region, WEFT_MOVE_MAX, 0));
}

/* Returns the bytes that it moved. */
static uint32_t lend_cpu(const struct raw_vc *vc)
{
	struct weft_vc_poll poll = { .vc = vc->handle, .flags = WEFT_POLL_MOVES };

	raw_must(raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_VC_POLL, &poll), "VC_POLL");
	return poll.moved;
}

/* Another process, which is both ends of its moves, and never pauses */
static pid_t start_neighbour(FIXTURE_DATA(moves) * self)
{
	uint64_t before = mover_sum(&self->m, WEFT_STAT_BULK_TX_BYTES);
	pid_t pid = test_fork();
	struct raw_cdm a, b;
	struct mover m;

	if (pid) {
		if (!raw_eventually(mover_sum(&self->m, WEFT_STAT_BULK_TX_BYTES) > before))
			test_die("the neighbour does not start");
		return pid;
	}
	raw_open(&a, &self->own.node[0], WEFT_PTAG_DEFAULT);
	raw_open(&b, &self->own.node[1], WEFT_PTAG_DEFAULT);
	mover_join(&m, &a, &b);
	for (;;) {
		raw_must(mover_start(&m, WEFT_RMA_PUT, 0, WEFT_MOVE_MAX, 0), "put");
		raw_must(mover_start(&m, WEFT_RMA_GET, WEFT_MOVE_MAX, WEFT_MOVE_MAX, 0), "get");
		while (cq_filled(&a.dev) < 2)
			lend_cpu(&m.near);
		raw_must(mover_await(&m) ?: mover_await(&m), "complete");
	}
}

TEST_F(moves, a_process_that_is_stopped_in_mid_move_holds_up_no_other)
{
	pid_t pid = start_neighbour(self);

	test_stop(pid);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	test_kill(pid);
}

TEST_F(moves, the_reset_for_a_process_that_is_killed_in_mid_move_costs_another_no_byte)
{
	uint64_t resets = mover_sum(&self->m, WEFT_STAT_BULK_RESETS);

	delay(self, 2);
	for (int i = 0; i < 2 || mover_sum(&self->m, WEFT_STAT_BULK_RESETS) == resets; i++) {
		pid_t pid = start_neighbour(self);

		ASSERT_LT(i, 20);
		mover_begin(&self->m, i % 2 ? WEFT_RMA_PUT : WEFT_RMA_GET, WEFT_MOVE_MAX);
		test_kill(pid);
		ASSERT_TRUE(mover_ends(&self->m, WEFT_MOVE_MAX));
	}
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
}

/* A poll keeps its claim only briefly, so how much it gets is chance. */
TEST_F(moves, a_busy_poll_lands_frames_and_a_worker_does_again_after_it)
{
	uint64_t deadline = test_deadline(4 * RAW_PATIENCE_MS), moved = 0;
	struct mover *m = &self->m;

	delay(self, 1);
	while (!moved) {
		mover_begin(m, WEFT_RMA_GET, MOVE_LEN);
		while (!cq_filled(&self->a.dev)) {
			ASSERT_FALSE(test_expired(deadline));
			moved += lend_cpu(&m->near);
		}
		ASSERT_TRUE(mover_ends(m, MOVE_LEN));
	}
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(m)));
}

TEST_HARNESS_MAIN
