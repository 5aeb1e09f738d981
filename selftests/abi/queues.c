// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A wire VC's stream, through the send queue, the receive ring and the CQ. */
#include "support/raw_harness.h"

/* More than the receiver's ring holds, and less than the window */
#define OVERFILL	(3 * WEFT_RING_MIN)

FIXTURE(stream) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_VARIANT(stream) {
	struct raw_route route;
};

FIXTURE_VARIANT_ADD(stream, ipv4) { RAW_IPV4 };
FIXTURE_VARIANT_ADD(stream, ipv6) { RAW_IPV6 };
FIXTURE_VARIANT_ADD(stream, lossy_ipv4) { RAW_LOSSY_IPV4 };
FIXTURE_VARIANT_ADD(stream, lossy_ipv6) { RAW_LOSSY_IPV6 };

FIXTURE_SETUP(stream)
{
	raw_open_ends(&self->a, &self->b, &variant->route);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN_PARENT(stream)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static void write_all(struct raw_vc *vc, size_t len)
{
	for (uint64_t end = vc->sent + len; vc->sent < end;) {
		if (!raw_write(vc, end - vc->sent))
			test_die("the window is full after %lu bytes", vc->sent);
	}
}

static bool completes(struct raw_cdm *cdm, uint64_t cookie, int status)
{
	struct weft_cqe cqe = raw_await_cqe(cdm);

	if (cqe.cookie == cookie && cqe.status == status)
		return true;
	fprintf(stderr, "# a completion has cookie %llu and status %d\n", cqe.cookie, cqe.status);
	return false;
}

static void push(const struct raw_vc *vc, struct weft_sqe sqe)
{
	sqe.vc = sqe.vc ?: vc->handle;
	sqe.op = sqe.op ?: WEFT_SQE_SEND;
	if (!raw_sq_push(vc->cdm, &sqe, NULL))
		test_die("the send queue is full");
	raw_doorbell(vc->cdm);
}

static void push_signal(const struct raw_vc *vc, uint64_t cookie)
{
	push(vc, (struct weft_sqe){ .flags = WEFT_SEND_SIGNAL, .cookie = cookie });
}

/* Whether a VC of @node comes to hear that its peer is not ready */
static bool is_held_back(int node)
{
	return raw_eventually(raw_waits(&net.node[node]) & WEFT_WAIT_PEER);
}

TEST_F(stream, bytes_arrive_once_and_in_order_both_ways)
{
	ASSERT_TRUE(raw_stream(&self->near, &self->far, 150000 + test_count(600000)));
}

TEST_F(stream, a_full_ring_holds_the_sender_back_until_it_is_read)
{
	const struct test_node *to = &net.node[variant->route.to];

	write_all(&self->near, OVERFILL);
	push_signal(&self->near, 1);
	ASSERT_TRUE(is_held_back(variant->route.from));
	ASSERT_TRUE(raw_waits(to) & WEFT_WAIT_READER);
	ASSERT_EQ(0, raw_poll(&self->a, 0));
	while (raw_write(&self->near, WEFT_SEND_MAX / 2))
		ASSERT_LE(self->near.sent, WEFT_VC_WINDOW + WEFT_RING_MIN);

	ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	ASSERT_TRUE(completes(&self->a, 1, 0));
}

TEST_F(stream, a_close_delivers_what_was_accepted_even_in_the_send_queue)
{
	write_all(&self->near, OVERFILL);
	push_signal(&self->near, 1);
	ASSERT_EQ(100, raw_write_queued(&self->near, 100));
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_TRUE(completes(&self->a, 1, -ECANCELED));
	ASSERT_TRUE(raw_read_until(&self->far, OVERFILL + 100));
	ASSERT_EQ(0, raw_await_close(&self->far));
}

TEST_F(stream, accepted_bytes_outlive_the_senders_exit)
{
	pid_t sender = test_fork();

	if (!sender) {
		raw_open_at(&self->a, variant->route.from, variant->route.ipv6, WEFT_ID_AUTO);
		raw_must(raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY), "connect");
		write_all(&self->near, OVERFILL);
		_exit(raw_write_queued(&self->near, 100) != 100);
	}
	ASSERT_EQ(0, test_wait(sender));
	raw_accept(&self->far, &self->b);
	ASSERT_TRUE(raw_read_until(&self->far, OVERFILL + 100));
	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->far));
}

static int pause_vc(const struct raw_vc *vc, uint32_t flags)
{
	return wl_vc_call(&vc->cdm->dev, WEFT_IOC_VC_PAUSE, vc->handle, flags);
}

TEST_F(stream, a_pause_holds_back_one_vc_and_loses_nothing)
{
	struct raw_vc near, far;
	struct raw_cdm third;

	raw_open_at(&third, variant->route.from, variant->route.ipv6, WEFT_ID_AUTO);
	raw_join(&near, &third, &far, &self->b);
	ASSERT_EQ(0, pause_vc(&self->far, WEFT_PAUSE_ON));
	write_all(&self->near, 20000);
	push_signal(&self->near, 1);
	ASSERT_TRUE(is_held_back(variant->route.from));
	ASSERT_TRUE(raw_carries(&near, &far));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
	ASSERT_EQ(0, raw_poll(&self->a, 0));

	/* The other direction is open. */
	write_all(&self->far, 100);
	ASSERT_TRUE(raw_read_until(&self->near, 100));

	ASSERT_EQ(0, pause_vc(&self->far, 0));
	ASSERT_TRUE(raw_read_until(&self->far, 20000));
	ASSERT_TRUE(completes(&self->a, 1, 0));
}

TEST_F(stream, a_close_does_not_overtake_paused_bytes)
{
	ASSERT_EQ(0, pause_vc(&self->far, WEFT_PAUSE_ON));
	write_all(&self->near, 100);
	ASSERT_TRUE(is_held_back(variant->route.from));
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_EQ(0, raw_poll(&self->b, 0));

	ASSERT_EQ(0, pause_vc(&self->far, 0));
	ASSERT_TRUE(raw_read_until(&self->far, 100));
	ASSERT_EQ(0, raw_await_close(&self->far));
}

TEST_F(stream, a_pause_holds_back_the_notice_of_a_put)
{
	struct weft_rma put = { .op = WEFT_RMA_PUT, .flags = WEFT_RMA_NOTIFY, .span = 1, .len = 1 };
	uint8_t *target = raw_pages(1, false);
	uint64_t key;

	ASSERT_EQ(0, raw_register(&self->b, target, 1, RW, &key));
	put.vc = self->near.handle;
	put.key = key;
	put.source = (uintptr_t)"x";
	put.data = 77;
	put.cookie = 1;
	ASSERT_EQ(0, pause_vc(&self->far, WEFT_PAUSE_ON));
	ASSERT_EQ(0, raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &put));
	ASSERT_TRUE(is_held_back(variant->route.from));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
	ASSERT_EQ(0, raw_poll(&self->a, 0));

	ASSERT_EQ(0, pause_vc(&self->far, 0));
	ASSERT_EQ(77, raw_expect(&self->b, WEFT_RX_WRITE).write.data);
	ASSERT_EQ('x', *target);
	ASSERT_TRUE(completes(&self->a, 1, 0));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
}

/*
 * The receiver never kicks, so neither the poller nor the watch serves it, and it makes no
 * system call until its entry has arrived. Each round starts at another place in its ring.
 */
TEST_F(stream, arrivals_drain_the_send_queue_with_no_kick)
{
	for (size_t piece = WEFT_COLLECT_BYTES; piece >= 256; piece /= 2) {
		ASSERT_EQ(100, raw_write_queued(&self->far, 100));
		ASSERT_EQ(WEFT_SQ_NEED_KICK, load_acquire(&self->b.dev.ctl->sq_flags));
		for (size_t sent = 0; sent < WEFT_COLLECT_BYTES; sent += piece)
			write_all(&self->near, piece);
		ASSERT_TRUE(raw_read_until(&self->near, self->far.sent));
		ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	}
}

/* The teardown checks that neither lingers for the other. */
TEST_F(stream, both_ends_can_close_with_full_rings)
{
	write_all(&self->near, OVERFILL);
	write_all(&self->far, OVERFILL);
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_EQ(0, raw_vc_close(&self->far));
	ASSERT_TRUE(raw_eventually(!raw_used(&self->a, WEFT_QUOTA_VCS)));
}

FIXTURE(queues) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(queues)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN_PARENT(queues)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F(queues, a_signal_completes_once_the_peers_ring_has_the_bytes)
{
	struct weft_cqe cqe;
	uint64_t timeouts;

	test_node_blackhole(&net.node[1], true);
	EXPECT_EQ(10, raw_write_queued(&self->near, 10));
	push_signal(&self->near, 1);
	timeouts = test_node_stat(&net.node[0], WEFT_STAT_TIMEOUTS);
	EXPECT_TRUE(raw_eventually(test_node_stat(&net.node[0], WEFT_STAT_TIMEOUTS) > timeouts));
	EXPECT_EQ(0, raw_poll(&self->a, 0));
	EXPECT_TRUE(raw_waits(&net.node[0]) & WEFT_WAIT_ACK);
	test_node_blackhole(&net.node[1], false);

	ASSERT_TRUE(raw_woken(&self->a));
	ASSERT_TRUE(raw_read(&self->far));
	ASSERT_EQ(10, self->far.received);
	ASSERT_TRUE(raw_cq_pop(&self->a, &cqe));
	ASSERT_EQ(1, cqe.cookie);
	ASSERT_EQ(self->near.handle, cqe.vc);
	ASSERT_EQ(0, raw_poll(&self->a, 0));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
}

TEST_F(queues, a_lazy_signal_completes_with_no_further_traffic)
{
	struct weft_sqe lazy = { .flags = WEFT_SEND_SIGNAL | WEFT_SEND_LAZY, .cookie = 1 };

	ASSERT_EQ(10, raw_write_queued(&self->near, 10));
	push(&self->near, lazy);
	ASSERT_TRUE(completes(&self->a, 1, 0));
	ASSERT_TRUE(raw_read(&self->far));
	ASSERT_EQ(10, self->far.received);
}

TEST_F(queues, entries_of_any_size_arrive_alone_and_in_batches)
{
	for (size_t len = 1; len <= WEFT_SQE_MAX; len += len / 7 + 1) {
		for (int batch = 1; batch <= 3; batch += 2) {
			for (int i = 0; i < batch; i++)
				ASSERT_LT(0, raw_write_queued(&self->near,
							      i < 2 ? len : WEFT_SQE_MAX));
			ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
			ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
		}
	}
}

TEST_F(queues, a_lone_entry_that_is_lost_is_sent_again)
{
	for (int i = 0; i < 5; i++) {
		test_node_blackhole(&net.node[1], true);
		EXPECT_EQ(64, raw_write_queued(&self->near, 64));
		EXPECT_EQ(0, sq_kick(&self->a.dev, 0));
		test_node_blackhole(&net.node[1], false);
		ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	}
}

TEST_F(queues, a_vector_is_sent_whole_or_not_at_all)
{
	struct weft_iov iov[] = { { (uintptr_t)"ab", 2 }, { 0, 0 }, { RAW_UNMAPPED, 3 } };
	struct weft_vc_send send = { self->near.handle, WEFT_SEND_SIGNAL, 3, (uintptr_t)iov, 1 };
	const struct weft_rxe *entry;

	ASSERT_EQ(-EFAULT, raw_ioctl(self->a.dev.fd, WEFT_IOC_VC_SEND, &send));
	iov[2].base = (uintptr_t)"cde";
	send.cookie = 2;
	ASSERT_EQ(0, raw_ioctl(self->a.dev.fd, WEFT_IOC_VC_SEND, &send));
	ASSERT_TRUE(completes(&self->a, 2, 0));
	entry = rx_peek(&self->b.dev);
	ASSERT_NE(NULL, entry);
	ASSERT_EQ(5, entry->len);
	ASSERT_EQ(0, memcmp(entry + 1, "abcde", 5));
}

TEST_F(queues, a_full_cq_stops_the_queue_and_loses_nothing)
{
	for (int i = 0; i < 3 * RAW_CQ; i++)
		push_signal(&self->near, i);
	ASSERT_TRUE(raw_eventually(load_acquire(&self->a.dev.ctl->cq_tail) == RAW_CQ));
	ASSERT_EQ(-EAGAIN, raw_send(&self->near, "x", 1, 0, 0));
	for (int i = 0; i < 3 * RAW_CQ; i++) {
		ASSERT_TRUE(completes(&self->a, i, 0));
		raw_doorbell(&self->a);
	}
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

static uint64_t timer_softirqs(void)
{
	FILE *file = fopen("/proc/softirqs", "re");
	char line[4096], *at = NULL;
	uint64_t sum = 0;

	while (file && !at && fgets(line, sizeof(line), file))
		at = strstr(line, "HRTIMER:");
	if (!at)
		test_die("count the timers");
	for (at += strlen("HRTIMER:"); *at == ' ';)
		sum += strtoull(at, &at, 10);
	fclose(file);
	return sum;
}

/* Waits for so many more, and returns a time that they took no more than. */
static uint64_t ms_for_timers(unsigned int count)
{
	uint64_t start = test_now_ms(), goal = timer_softirqs() + count;

	/* Under PREEMPT_RT a sleep's timer would count too. */
	for (uint64_t deadline = test_deadline(RAW_PATIENCE_MS); timer_softirqs() < goal;)
		if (test_expired(deadline) && timer_softirqs() < goal)
			test_die("the queue's timer has stopped");
	return test_now_ms() - start;
}

/* The retries slow from 1 ms to 64 ms. Whatever holds the guest up only slows them more. */
TEST_F(queues, a_queue_that_stays_stuck_costs_few_timers)
{
	struct weft_cqe cqe;

	for (int i = 0; i <= RAW_CQ; i++)
		ASSERT_TRUE(raw_sq_push(&self->a, &(struct weft_sqe){ .cookie = i }, NULL));
	ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
	ms_for_timers(30);
	EXPECT_LE(16 * 10, ms_for_timers(16));

	for (int i = 0; i < RAW_CQ; i++)
		ASSERT_TRUE(raw_cq_pop(&self->a, &cqe));
	ASSERT_EQ(RAW_CQ, raw_await_cqe(&self->a).cookie);
}

TEST_F(queues, the_watch_drains_entries_that_get_no_kick)
{
	for (unsigned long i = 0; i < 10 + test_count(300); i++) {
		ASSERT_EQ(8, raw_write_queued(&self->near, 8));
		if (sq_ring(&self->a.dev) == WEFT_SQ_NEED_KICK)
			ASSERT_EQ(0, sq_kick(&self->a.dev, WEFT_KICK_WATCH));
		if (i % 7 == 6)
			ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	}
	ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
	ASSERT_TRUE(raw_eventually(load_acquire(&self->a.dev.ctl->sq_flags) == WEFT_SQ_NEED_KICK));
}

TEST_F(queues, a_bad_entry_gets_an_error_and_the_next_is_served)
{
	struct raw_vc local;

	ASSERT_EQ(0, raw_dial(&local, &self->a, &self->a.addr, WEFT_PATH_LOCAL));
	push(&self->near, (struct weft_sqe){ .flags = 0x80, .len = 5, .cookie = 1 });
	push(&self->near, (struct weft_sqe){ .len = WEFT_SQE_MAX + 1, .cookie = 2 });
	push(&self->near, (struct weft_sqe){ .vc = 12345, .len = 5, .cookie = 3 });
	push(&self->near, (struct weft_sqe){ .vc = self->near.handle ^ 1U << 31, .cookie = 4 });
	push(&local, (struct weft_sqe){ .len = 5, .cookie = 5 });
	push(&self->near, (struct weft_sqe){ .op = 0xff, .len = 5, .cookie = 6 });
	ASSERT_TRUE(completes(&self->a, 1, -EINVAL));
	ASSERT_TRUE(completes(&self->a, 2, -EINVAL));
	ASSERT_TRUE(completes(&self->a, 3, -EBADF));
	ASSERT_TRUE(completes(&self->a, 4, -EBADF));
	ASSERT_TRUE(completes(&self->a, 5, -EOPNOTSUPP));
	ASSERT_TRUE(completes(&self->a, 6, -EINVAL));
	ASSERT_EQ(-EOPNOTSUPP, raw_send(&local, "x", 1, 0, 0));
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

TEST_F(queues, an_entry_beyond_the_window_ends_the_vc)
{
	struct weft_cqe cqe = {};

	while (!raw_cq_pop(&self->a, &cqe)) {
		ASSERT_LE(self->near.sent, WEFT_VC_WINDOW + 2 * WEFT_RING_MIN + WEFT_SQE_MAX);
		raw_write_queued(&self->near, WEFT_SQE_MAX);
		ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
	}
	ASSERT_EQ(-ENOBUFS, cqe.status);
	ASSERT_LT(WEFT_VC_WINDOW, self->near.sent);
	ASSERT_GT(0, raw_await_close(&self->near));
}

TEST_F(queues, sends_on_an_ended_vc_fail)
{
	ASSERT_EQ(0, raw_vc_close(&self->far));
	ASSERT_EQ(0, raw_expect(&self->a, WEFT_RX_CLOSE).close.error);
	ASSERT_EQ(-EPIPE, raw_send(&self->near, "x", 1, 0, 0));
	push(&self->near, (struct weft_sqe){ .len = 1, .cookie = 1 });
	push_signal(&self->near, 2);
	ASSERT_TRUE(completes(&self->a, 2, -EPIPE));
}

TEST_F(queues, a_stalled_peer_does_not_block_the_queue)
{
	struct raw_vc near, far;
	struct raw_cdm third;

	raw_open_at(&third, 1, false, WEFT_ID_AUTO);
	raw_join(&near, &self->a, &far, &third);
	while (self->near.sent < OVERFILL) {
		raw_write_queued(&self->near, WEFT_SQE_MAX);
		raw_doorbell(&self->a);
	}
	ASSERT_TRUE(raw_stream(&near, &far, 100000));
	ASSERT_TRUE(raw_read_until(&self->far, self->near.sent));
}

TEST_F(queues, senders_to_one_full_ring_all_resume)
{
	struct raw_vc near[4], far[4];
	struct raw_cdm senders[4];
	uint64_t total = 0;

	for (int i = 0; i < 4; i++) {
		raw_open_at(&senders[i], 0, i % 2, WEFT_ID_AUTO);
		raw_join(&near[i], &senders[i], &far[i], &self->b);
	}
	for (int i = 0; i < 4; i++)
		write_all(&near[i], WEFT_RING_MIN);
	ASSERT_TRUE(is_held_back(0));
	while (total < 4 * WEFT_RING_MIN) {
		ASSERT_TRUE(raw_woken(&self->b));
		total = 0;
		for (int i = 0; i < 4; i++) {
			ASSERT_TRUE(raw_read(&far[i]));
			total += far[i].received;
		}
	}
}

static void scribble(struct raw_cdm *cdm, uint32_t handle, uint64_t *random)
{
	struct weft_sqe *sqes = (struct weft_sqe *)cdm->dev.sq.bytes;
	uint32_t *words = (uint32_t *)cdm->dev.ctl;

	for (size_t i = 0; i < (cdm->dev.sq.mask + 1) / sizeof(*sqes); i += 1 + i % 3) {
		uint64_t bits = test_random(random);

		sqes[i].vc = bits & 1 ? handle : bits;
		sqes[i].op = bits & 0x70 ? WEFT_SQE_SEND : bits >> 16;
		sqes[i].flags = bits >> 8 & 1;
		sqes[i].len = bits >> 52;
	}
	for (size_t i = 0; i < offsetof(struct weft_ctl, traffic) / sizeof(*words); i++)
		words[i] += test_random(random) >> (32 + test_below(random, 32));
}

TEST_F(queues, scribbling_on_the_mapping_harms_only_its_owner)
{
	uint64_t random = test_seed();
	struct raw_cdm c, d;

	raw_open_ends(&c, &d, &(struct raw_route)RAW_IPV4);
	for (unsigned long i = 0; i < 10 + test_count(100); i++) {
		scribble(&self->a, self->near.handle, &random);
		sq_kick(&self->a.dev, i % 2);
		raw_poll(&self->a, 0);
		raw_send(&self->far, &random, sizeof(random), 0, 0);
	}
	raw_close(&self->a);
	raw_join(&self->near, &c, &self->far, &d);
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

TEST_F(queues, a_stopped_reader_is_not_dead_but_lingering_is_bounded)
{
	struct weft_node_info info;
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	test_node_info(&own.node[0], &info);
	info.tunables.death_ms = TEST_DEATH_MS;
	info.tunables.linger_ms = WEFT_TIMEOUT_MIN_MS;
	test_node_set(&own.node[0], &info.tunables);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	write_all(&self->near, OVERFILL);
	ASSERT_TRUE(raw_eventually(raw_waits(&own.node[0]) & WEFT_WAIT_PEER));
	ASSERT_EQ(0, raw_poll(&self->a, TEST_DEATH_MS * 3 / 2));

	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_TRUE(raw_eventually(!raw_count(&own.node[0], WEFT_LIST_VCS)));
	/* Until the reader's node has heard, room in the ring lets in the bytes that it kept. */
	ASSERT_TRUE(raw_eventually(raw_vc_has_ended(&own.node[1])));
	do {
		ASSERT_TRUE(raw_woken(&self->b));
		ASSERT_TRUE(raw_read(&self->far));
	} while (!rx_peek(&self->b.dev));
	ASSERT_LT(self->far.received, OVERFILL);
	ASSERT_EQ(-ETIMEDOUT, raw_await_close(&self->far));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 4);
}
