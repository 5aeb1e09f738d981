// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Completion queues and counters: filling them, and sleeping on them. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "support/remote.h"

#define PATIENCE	((int)test_ms(RAW_PATIENCE_MS))

PAIR_FIXTURE(queue);
ON_LOCAL(queue);

TEST_F(queue, it_grows_to_its_limit_and_keeps_the_order)
{
	const uint64_t limit = 1000;
	struct weft_completion entry;
	const struct weft_completion *row;
	uint64_t written = 0, taken = 0;
	struct weft_cq *cq;

	ASSERT_EQ(0, weft_cq_open(self->a.domain, limit, &cq));
	/* Reading some as it fills makes it grow while it is wrapped. */
	for (; !weft_cq_reserve(cq); written++) {
		ASSERT_EQ(0, weft_cq_write(cq, &(struct weft_completion){ .user = written }));
		if (written % 3)
			continue;
		ASSERT_EQ(1, weft_cq_read(cq, &entry, 1));
		ASSERT_EQ(taken++, entry.user);
	}
	ASSERT_EQ(limit, written - taken);
	ASSERT_EQ(-EAGAIN, weft_cq_reserve(cq));
	for (int count; (count = weft_cq_peek(cq, &row));) {
		for (int i = 0; i < count; i++)
			ASSERT_EQ(taken++, row[i].user);
		ASSERT_EQ(0, weft_cq_release(cq, count));
	}
	ASSERT_EQ(written, taken);
	ASSERT_EQ(0, weft_cq_close(cq));
}

TEST_F(queue, a_reservation_is_used_up_once)
{
	REOPEN_B(.cq_limit = 1);
	ASSERT_EQ(0, weft_cq_reserve(self->b.cq));
	ASSERT_EQ(-EAGAIN, weft_recv(self->b.ep, NULL, 0, NULL));
	ASSERT_EQ(0, weft_recvv(self->b.ep, &(struct weft_op){ .flags = WEFT_OP_RESERVED }));
	ASSERT_EQ(-EINVAL, weft_cq_unreserve(self->b.cq));
	ASSERT_EQ(0, weft_send(self->a.peer, NULL, 0, NULL));
	ASSERT_EQ(0, next(&self->b).status);
	ASSERT_EQ(0, weft_cq_reserve(self->b.cq));
	ASSERT_EQ(0, weft_cq_unreserve(self->b.cq));
	ASSERT_EQ(-EINVAL, weft_cq_write(self->b.cq, &(struct weft_completion){}));
}

TEST_F(queue, a_silent_operation_has_an_entry_only_if_it_fails)
{
	struct region region = region_open(&self->b, 8, REMOTE_RW);
	struct weft_completion entry;

	for (uint64_t addr = 0; addr < 2; addr++)
		ASSERT_EQ(0, weft_putv(self->a.peer,
				       OP("1234567", 8, .flags = WEFT_OP_SILENT, .user = addr),
				       &(struct weft_span){ addr, 8, region.key }, 1));
	entry = next(&self->a);
	ASSERT_EQ(-ERANGE, entry.status);
	ASSERT_EQ(1, entry.user);
	ASSERT_TRUE(quiet(&self->a));
	region_close(&region);
}

struct callback {
	struct side *side;
	int calls;
	int results[4];
};

static bool try_everything(struct weft_completion *completion)
{
	struct callback *callback = completion->context;
	struct side *side = callback->side;

	callback->calls++;
	callback->results[0] = weft_cq_wait(side->cq, NULL, 0, 1);
	callback->results[1] = weft_peer_disconnect(side->peer);
	callback->results[2] = weft_ep_close(side->ep);
	callback->results[3] = weft_sendv(side->peer, OP("reply", 6, .flags = WEFT_OP_SILENT));
	completion->tag = 99;
	return completion->user;
}

TEST_F(queue, a_callback_edits_or_drops_its_entry_and_may_send_but_not_wait_or_close)
{
	struct callback callback = { .side = &self->b };
	struct weft_op op = { .context = &callback, .done = try_everything };
	char reply[6];

	for (op.user = 0; op.user < 2; op.user++) {
		ASSERT_EQ(0, weft_recvv(self->b.ep, &op));
		ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, NULL, 0, NULL)));
		ASSERT_EQ(0, outcome(&self->a, weft_recv(self->a.ep, reply, 6, NULL)));
		for (int i = 0; i < 3; i++)
			ASSERT_EQ(-EDEADLK, callback.results[i]);
		ASSERT_EQ(0, callback.results[3]);
	}
	ASSERT_EQ(2, callback.calls);
	ASSERT_EQ(99, next(&self->b).tag);
	ASSERT_TRUE(quiet(&self->b));
}

static void await_sleep(pid_t tid)
{
	if (!raw_eventually(test_asleep(tid)))
		test_die("the wait does not sleep");
}

static void *signal_soon(void *cq)
{
	await_sleep(getpid());
	must(weft_cq_signal(cq));
	return NULL;
}

static void ignore(int signal)
{
}

static void interrupt_every(long us)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, us }, { 0, us } }, NULL);
}

TEST_F(queue, a_wait_ends_by_timeout_signal_or_interruption)
{
	uint64_t start = test_now_ms();
	struct weft_completion entry;
	struct weft_cq *cq = self->a.cq;
	pthread_t thread;

	ASSERT_EQ(-ETIMEDOUT, weft_cq_wait(cq, &entry, 1, 0));
	ASSERT_EQ(-ETIMEDOUT, weft_cq_wait(cq, &entry, 1, 30));
	ASSERT_GE(test_now_ms() - start, 29);

	ASSERT_EQ(0, weft_cq_signal(cq));
	ASSERT_EQ(-ECANCELED, weft_cq_wait(cq, &entry, 1, -1));
	ASSERT_EQ(-ETIMEDOUT, weft_cq_wait(cq, &entry, 1, 1));
	ASSERT_EQ(0, pthread_create(&thread, NULL, signal_soon, cq));
	ASSERT_EQ(-ECANCELED, weft_cq_wait(cq, &entry, 1, -1));
	ASSERT_EQ(0, pthread_join(thread, NULL));

	/* A descriptor that was armed need not have anyone sleeping on it. */
	ASSERT_EQ(0, insist(weft_cq_trywait(cq)));
	ASSERT_EQ(0, weft_cq_signal(cq));
	ASSERT_EQ(-ECANCELED, weft_cq_wait(cq, &entry, 1, -1));

	interrupt_every(test_ms(20) * 1000);
	ASSERT_EQ(-EINTR, weft_cq_wait(cq, &entry, 1, -1));
	interrupt_every(0);

	weft_lock(self->a.domain);
	ASSERT_EQ(-EDEADLK, weft_cq_wait(cq, &entry, 1, -1));
	weft_unlock(self->a.domain);
}

static long times_asleep(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

PAIR_FIXTURE(flow);
ON_EVERY_PATH(flow);

TEST_F(flow, a_full_queue_pushes_back_on_the_caller)
{
	REOPEN_A(.cq_limit = 4);
	for (uint64_t i = 0; i < 4; i++)
		ASSERT_EQ(0, weft_sendv(self->a.peer, &(struct weft_op){ .user = i }));
	linger();
	for (uint64_t i = 4; i < 20; i++) {
		ASSERT_EQ(-EAGAIN, weft_sendv(self->a.peer, &(struct weft_op){ .user = i }));
		ASSERT_EQ(-EAGAIN, weft_recv(self->a.ep, NULL, 0, NULL));
		ASSERT_EQ(-EAGAIN, weft_put(self->a.peer, "x", 1, 0, 0, NULL));
		ASSERT_EQ(i - 4, next(&self->a).user);
		ASSERT_EQ(0, weft_sendv(self->a.peer, &(struct weft_op){ .user = i }));
	}
	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, NULL, 0, NULL)));
	ASSERT_EQ(0, held_bytes(&self->b));
}

/* On a stock kernel there are more than the module's receive ring holds. */
TEST_F(flow, a_full_queue_pushes_back_on_remote_writers_and_loses_nothing)
{
	uint64_t count = test_on_debug_kernel() ? 300 : 14000;
	struct region region;

	REOPEN_B(.cq_limit = 4);
	region = region_open(&self->b, 8, REMOTE_RW);
	for (uint64_t i = 0; i < count; i++)
		ASSERT_EQ(0, weft_putv(self->a.peer,
				       OP("x", 1, .data = i,
					  .flags = WEFT_OP_DATA | WEFT_OP_SILENT),
				       &(struct weft_span){ 0, 1, region.key }, 1));
	linger();
	for (uint64_t i = 0; i < count; i++)
		ASSERT_EQ(i, next(&self->b).data);
	ASSERT_TRUE(quiet(&self->b));
	ASSERT_TRUE(quiet(&self->a));
	region_close(&region);
}

TEST_F(flow, an_idle_wait_sleeps_instead_of_ticking)
{
	long before;

	ASSERT_TRUE(converse(&self->a, &self->b));
	linger();
	before = times_asleep();
	ASSERT_EQ(-ETIMEDOUT, weft_cq_wait(self->a.cq, NULL, 0, test_ms(100)));
	ASSERT_LT(before, times_asleep());
	ASSERT_GT(before + 10, times_asleep());
}

static int epoll_on(int fd)
{
	int epoll = must(epoll_create1(0));

	must(epoll_ctl(epoll, EPOLL_CTL_ADD, must(fd), &(struct epoll_event){ .events = EPOLLIN }));
	return epoll;
}

static bool is_readable(int epoll, int ms)
{
	return epoll_wait(epoll, &(struct epoll_event){}, 1, ms) == 1;
}

TEST_F(flow, a_sleeper_in_epoll_never_misses_a_completion)
{
	char *out = blank(LARGE), *in = blank(LARGE);
	struct remote *remote = remote_start(&variant->route, NULL);

	for (int automatic = 0; automatic < 2; automatic++) {
		struct weft_completion entry;
		struct weft_peer *peer;
		int epoll;

		REOPEN_A(.domain.flags = automatic ? WEFT_DOMAIN_AUTO : 0);
		peer = peer_named(&self->a, &remote->name);
		epoll = epoll_on(weft_cq_fd(self->a.cq));
		for (unsigned long i = 0; i < 4 + test_count(60); i++) {
			ASSERT_EQ(0, weft_recv(self->a.ep, in, LARGE, NULL));
			ASSERT_EQ(0, weft_send(peer, out, i % 16 == 1 ? LARGE : i, NULL));
			for (int ended = 0; ended < 2;) {
				if (!weft_cq_trywait(self->a.cq))
					ASSERT_TRUE(is_readable(epoll, PATIENCE));
				ended += weft_cq_read(self->a.cq, &entry, 1);
			}
		}
		ASSERT_TRUE(soon(!weft_cq_trywait(self->a.cq) && !is_readable(epoll, 10)));
		ASSERT_EQ(0, weft_cq_signal(self->a.cq));
		ASSERT_TRUE(is_readable(epoll, 0));
		close(epoll);
	}
	remote_kill(remote);
	free(out);
	free(in);
}

static struct weft_peer *interloper;

/* A descriptor that has fired is reset by this, between the last poll and the sleep. */
int eventfd_read(int fd, eventfd_t *value)
{
	struct weft_peer *peer = interloper;

	interloper = NULL;
	if (peer)
		must(weft_send(peer, "x", 1, NULL));
	return read(fd, value, sizeof(*value)) < 0 ? -1 : 0;
}

TEST_F(queue, a_message_that_comes_just_before_a_sleep_in_epoll_is_not_missed)
{
	int epoll = epoll_on(weft_cq_fd(self->b.cq));
	struct weft_cq *cq = self->b.cq;
	int err = 0;

	ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, "x", 1, NULL)));
	ASSERT_TRUE(soon(held_bytes(&self->b)));
	side_pause(&self->b);
	ASSERT_TRUE(soon(!weft_cq_trywait(cq) && !is_readable(epoll, 5)));
	ASSERT_EQ(0, weft_cq_signal(cq));
	ASSERT_EQ(-EAGAIN, weft_cq_trywait(cq));

	interloper = self->a.peer;
	ASSERT_TRUE(soon((err = weft_cq_trywait(cq), !interloper)));
	ASSERT_TRUE(err == -EAGAIN || is_readable(epoll, 0));
	close(epoll);
}

TEST_F(flow, the_descriptor_of_a_domain_wakes_for_a_connect_and_for_a_message)
{
	int epoll = epoll_on(weft_domain_fd(self->b.domain));

	side_pause(&self->b);
	for (int i = 0; i < 3; i++) {
		size_t held = held_bytes(&self->b);

		ASSERT_TRUE(soon(!weft_domain_trywait(self->b.domain) && !is_readable(epoll, 5)));
		ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, "x", 1, NULL)));
		do {
			ASSERT_TRUE(soon(is_readable(epoll, 0)));
			while (weft_domain_trywait(self->b.domain))
				weft_progress(self->b.domain);
		} while (held_bytes(&self->b) == held);
	}
	close(epoll);
}

/* Replaces the endpoint by one with a counter for each event, and no queue. */
static void count_everything(struct side *side, struct weft_counter **counters)
{
	struct weft_ep_attr attr = { .flags = WEFT_EP_DISABLED, .name = side->name };

	side_close_ep(side);
	must(weft_ep_open(side->domain, &attr, &side->ep));
	for (int event = 0; event < WEFT_EP_COUNTERS; event++) {
		must(weft_counter_open(side->domain, &counters[event]));
		must(weft_ep_bind_counter(side->ep, event, counters[event]));
	}
	must(weft_ep_enable(side->ep));
}

static void stop_counting(struct side *side, struct weft_counter **counters)
{
	side_close_ep(side);
	for (int event = 0; event < WEFT_EP_COUNTERS; event++)
		must(weft_counter_close(counters[event]));
}

static bool reads(struct weft_counter *counter, uint64_t value, uint64_t errors)
{
	uint64_t seen[2];

	must(weft_counter_read(counter, &seen[0], &seen[1]));
	return seen[0] == value && seen[1] == errors;
}

TEST_F(flow, each_of_the_six_counters_counts_its_own_operations_once)
{
	struct weft_counter *near[WEFT_EP_COUNTERS], *far[WEFT_EP_COUNTERS];
	struct region region = region_open(&self->b, 2 * MIB, REMOTE_RW);
	char *buf = blank(2 * MIB), *in = blank(LARGE);
	uint64_t one = 1, old, key = region.key;
	struct weft_peer *peer;

	count_everything(&self->a, near);
	count_everything(&self->b, far);
	peer = peer_named(&self->a, &self->b.name);
	ASSERT_EQ(0, weft_sendv(peer, &(struct weft_op){ .flags = WEFT_OP_UNCOUNTED }));
	ASSERT_EQ(0, weft_send(peer, buf, LARGE, NULL));
	ASSERT_EQ(0, weft_send(peer, buf, 10, NULL));
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, weft_recv(self->b.ep, in, i == 2 ? 9 : LARGE, NULL));
	ASSERT_TRUE(soon(reads(near[WEFT_EV_SEND], 2, 0) && reads(far[WEFT_EV_RECV], 2, 1)));

	ASSERT_EQ(0, weft_put(peer, buf, 2 * MIB, 0, key, NULL));
	ASSERT_EQ(0, weft_put(peer, buf, 1, 0, key, NULL));
	ASSERT_EQ(0, weft_put(peer, buf, 1, 0, ~key, NULL));
	ASSERT_EQ(0, weft_atomic(peer, WEFT_AMO_SUM, WEFT_UINT64, &one, NULL, NULL, 0, key, NULL));
	ASSERT_EQ(0, weft_get(peer, in, LARGE, 0, key, NULL));
	ASSERT_EQ(0, weft_atomic(peer, WEFT_AMO_READ, WEFT_UINT64, NULL, NULL, &old, 0, key, NULL));
	ASSERT_TRUE(soon(reads(near[WEFT_EV_WRITE], 3, 1) && reads(near[WEFT_EV_READ], 2, 0)));
	ASSERT_TRUE(soon(reads(far[WEFT_EV_REMOTE_WRITE], 3, 0)));
	ASSERT_TRUE(soon(reads(far[WEFT_EV_REMOTE_READ], 2, 0)));
	/* Large messages are moved by gets, which are the library's own affair. */
	ASSERT_TRUE(reads(near[WEFT_EV_REMOTE_READ], 0, 0) && reads(far[WEFT_EV_READ], 0, 0));
	stop_counting(&self->a, near);
	stop_counting(&self->b, far);
	region_close(&region);
	free(buf);
	free(in);
}

TEST_F(flow, a_wait_on_a_counter_wakes_for_a_remote_write)
{
	struct region region = region_open(&self->b, 8, REMOTE_RW);
	struct weft_counter *counters[WEFT_EP_COUNTERS];
	pid_t writer;

	count_everything(&self->b, counters);
	writer = side_fork();
	if (!writer) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		for (uint8_t i = 1; i <= 3; i++) {
			await_sleep(getppid());
			must(outcome(&self->a, weft_put(peer_named(&self->a, &self->b.name), &i, 1,
							0, region.key, NULL)));
		}
		pause();
	}
	ASSERT_EQ(0, weft_counter_wait(counters[WEFT_EV_REMOTE_WRITE], 3, -1));
	ASSERT_EQ(3, region.bytes[0]);
	test_kill(writer);
	stop_counting(&self->b, counters);
	region_close(&region);
}

/* Until the value is changed, which tells it to stop */
static void *add_errors(void *counter)
{
	for (uint64_t value = 0; !value; must(weft_counter_read(counter, &value, NULL))) {
		test_sleep_ms(10);
		must(weft_counter_add(counter, 0, 1));
	}
	return NULL;
}

TEST_F(queue, a_counter_can_be_set_added_to_and_slept_on)
{
	struct weft_counter *counter;
	pthread_t thread;
	int epoll;

	ASSERT_EQ(0, weft_counter_open(self->a.domain, &counter));
	ASSERT_EQ(0, pthread_create(&thread, NULL, add_errors, counter));
	ASSERT_EQ(-EIO, weft_counter_wait(counter, 1, -1));
	ASSERT_EQ(0, weft_counter_set(counter, &(uint64_t){ 5 }, NULL));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	ASSERT_EQ(0, weft_counter_set(counter, NULL, &(uint64_t){ 2 }));
	ASSERT_TRUE(reads(counter, 5, 2));
	ASSERT_EQ(0, weft_counter_wait(counter, 5, 0));
	ASSERT_EQ(-ETIMEDOUT, weft_counter_wait(counter, 6, 10));

	epoll = epoll_on(weft_counter_fd(counter));
	ASSERT_EQ(0, weft_counter_trywait(counter));
	ASSERT_FALSE(is_readable(epoll, 0));
	ASSERT_EQ(0, weft_counter_add(counter, 2, 1));
	ASSERT_TRUE(is_readable(epoll, 0));
	ASSERT_EQ(-EAGAIN, weft_counter_trywait(counter));
	ASSERT_TRUE(reads(counter, 7, 3));
	ASSERT_EQ(0, weft_counter_trywait(counter));
	ASSERT_FALSE(is_readable(epoll, 0));
	close(epoll);
	ASSERT_EQ(0, weft_counter_close(counter));
}

#define THREADS		3
#define EACH		test_count(300)

static void *send_numbers(void *peer)
{
	for (uint64_t i = 0; i < EACH; i++)
		must(weft_sendv(peer, &(struct weft_op){ .tag = (uint64_t)gettid() << 32 | i }));
	return NULL;
}

static void *take_completions(void *cq)
{
	struct weft_completion entry;

	for (uint64_t i = 0; i < EACH; i++) {
		must(weft_cq_wait(cq, &entry, 1, -1));
		must(entry.status);
	}
	return NULL;
}

TEST_F(flow, threads_share_an_endpoint_and_its_queue)
{
	pthread_t threads[2 * THREADS];
	uint64_t last[THREADS] = {};

	side_pause(&self->a);
	for (int i = 0; i < THREADS; i++) {
		ASSERT_EQ(0, pthread_create(&threads[2 * i], NULL, take_completions, self->a.cq));
		ASSERT_EQ(0, pthread_create(&threads[2 * i + 1], NULL, send_numbers, self->a.peer));
	}
	for (uint64_t i = 0; i < THREADS * EACH; i++) {
		uint64_t tag;
		int n = 0;

		ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
		tag = next(&self->b).tag;
		while (n < THREADS && ((uint32_t)tag ? last[n] + 1 != tag : last[n]))
			n++;
		ASSERT_LT(n, THREADS);
		last[n] = tag;
	}
	for (int i = 0; i < 2 * THREADS; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	ASSERT_TRUE(quiet(&self->a));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
