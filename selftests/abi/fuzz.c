// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * An unprivileged process on each of two nodes makes random calls from two
 * threads, while a third rewrites its mapped queues. Root deletes their job now
 * and then, and runs a job of its own beside them. $WEFT_TEST_SEED fixes each
 * thread's choices, but not how the threads interleave.
 */
#include <pthread.h>

#include "support/fuzz.h"
#include "support/raw_harness.h"

#define USER	4242
#define JOB	7
#define CLIENTS	3	/* in each process; the last has its queues rewritten */
#define STEPS	(1000 + test_count(6000))

static struct {
	uint64_t successes[FUZZ_CALLS];
	uint64_t steps;
	uint64_t scribbles;
	bool stop;
} *shared;

static struct fuzz_client clients[CLIENTS];
/* Written only to replace a client's CDM */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static bool stopped(void)
{
	return __atomic_load_n(&shared->stop, __ATOMIC_RELAXED);
}

static void reopen(int index)
{
	struct fuzz_client *client = &clients[index];

	if (client->cdm.dev.ctl)
		raw_close(&client->cdm);
	while (fuzz_client_open(client, fuzz_one_in(4) ? JOB : WEFT_PTAG_DEFAULT, FUZZ_ID + index))
		;
}

/* Kills the CDM under the other threads' feet, and leaves them memory to write to. */
static void replace_mapping(const struct raw_cdm *cdm)
{
	if (mmap(cdm->dev.ctl, cdm->dev.map_size, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		test_die("replace a mapping");
}

static void *make_calls(void *seed)
{
	for (fuzz_state = (uintptr_t)seed; !stopped();) {
		int index = fuzz_below(CLIENTS);
		bool renew = fuzz_one_in(200);

		pthread_rwlock_rdlock(&lock);
		fuzz_client_step(&clients[index]);
		if (renew && fuzz_one_in(2))
			replace_mapping(&clients[index].cdm);
		pthread_rwlock_unlock(&lock);
		if (renew) {
			pthread_rwlock_wrlock(&lock);
			reopen(index);
			pthread_rwlock_unlock(&lock);
		}
		__atomic_fetch_add(&shared->steps, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void scribble(const struct device *dev)
{
	__u32 *indices[] = { &dev->ctl->sq_tail, &dev->ctl->rx_head, &dev->ctl->cq_head };
	uint32_t head = load_acquire(&dev->ctl->sq_head) & dev->sq.mask;

	switch (fuzz_below(8)) {
	case 0:
		*indices[fuzz_below(3)] += fuzz_pick(fuzz_size(32), -fuzz_size(18));
		break;
	case 1:
		fuzz_mutate(dev->ctl, offsetof(struct weft_ctl, remote));
		break;
	case 2:
		fuzz_mutate(dev->ctl, dev->map_size);
		break;
	case 3:
		/* Back to sense, so that the queue is used again */
		dev->ctl->sq_tail = load_acquire(&dev->ctl->sq_head);
		break;
	default:
		/* The entry that the module is about to read, or is reading */
		fuzz_mutate(dev->sq.bytes + head, sizeof(struct weft_sqe));
	}
}

static void *rewrite_queues(void *seed)
{
	const struct device *dev = &clients[CLIENTS - 1].cdm.dev;

	for (fuzz_state = (uintptr_t)seed; !stopped(); test_sleep_ms(test_ms(1))) {
		uint64_t count = 1 + fuzz_size(10);

		pthread_rwlock_rdlock(&lock);
		for (uint64_t i = 0; i < count; i++)
			scribble(dev);
		if (fuzz_one_in(64))
			madvise(dev->ctl, dev->map_size, MADV_DONTNEED);
		pthread_rwlock_unlock(&lock);
		__atomic_fetch_add(&shared->scribbles, count, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void *new_seed(void)
{
	return (void *)(uintptr_t)test_random(&fuzz_state);
}

static void misbehave(int node)
{
	pthread_t caller, scribbler;

	fuzz_state = 2 * test_seed() + node;
	fuzz_arena_create();
	test_node_enter(&net.node[node]);
	test_become(USER);
	for (int i = 0; i < CLIENTS; i++) {
		clients[i] = (struct fuzz_client){
			.ips = { net.node[0].addr4, net.node[1].addr4, net.node[0].addr6,
				 net.node[1].addr6 },
			.wildness = i ? 4 : 32,
			.successes = shared->successes,
		};
		reopen(i);
	}

	if (pthread_create(&caller, NULL, make_calls, new_seed()) ||
	    pthread_create(&scribbler, NULL, rewrite_queues, new_seed()))
		test_die("start a thread");
	make_calls(new_seed());
	pthread_join(caller, NULL);
	pthread_join(scribbler, NULL);
	_exit(!fuzz_arena_intact());
}

/* With one quota so low that it will be met */
static void renew_job(const struct test_node *node)
{
	unsigned int quota = fuzz_below(WEFT_QUOTAS);

	if (fuzz_one_in(4))
		raw_job_del(node, JOB);
	raw_must(raw_job_add(node, JOB, USER, quota,
			     quota < WEFT_QUOTA_BYTES ? 1 + fuzz_size(3) : 150000 + fuzz_size(19)),
		 "add a job");
}

static bool every_call_has_succeeded(void)
{
	for (unsigned int nr = 0; nr <= _IOC_NR(WEFT_IOC_LOCALS); nr++)
		if (!__atomic_load_n(&shared->successes[nr], __ATOMIC_RELAXED))
			return false;
	return true;
}

static bool running(pid_t pid)
{
	siginfo_t info = {};

	return !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && !info.si_pid;
}

static bool enough(uint64_t end)
{
	return __atomic_load_n(&shared->steps, __ATOMIC_RELAXED) >= STEPS && test_expired(end) &&
	       every_call_has_succeeded();
}

FIXTURE(ioctls) {
};

FIXTURE_SETUP(ioctls)
{
	shared = raw_pages(sizeof(*shared), true);
	fuzz_state = test_seed();
}

FIXTURE_TEARDOWN_PARENT(ioctls)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F_TIMEOUT(ioctls, random_calls_and_rewritten_queues_harm_nobody_else, FUZZ_LIMIT)
{
	uint64_t end = test_now_ms() + 1000ULL * fuzz_seconds(), total = 0;
	struct fuzz_bystander bystander;
	pid_t pids[2];

	for (int i = 0; i < 2; i++) {
		fuzz_linger_briefly(&net.node[i]);
		pids[i] = test_fork();
		if (!pids[i])
			misbehave(i);
	}
	fuzz_bystander_open(&bystander, &net);
	while (running(pids[0]) && running(pids[1]) && !enough(end)) {
		renew_job(&net.node[fuzz_below(2)]);
		ASSERT_TRUE(fuzz_bystander_well(&bystander));
		test_sleep_ms(test_ms(100));
	}
	__atomic_store_n(&shared->stop, true, __ATOMIC_RELAXED);
	EXPECT_EQ(0, test_wait(pids[0]));
	EXPECT_EQ(0, test_wait(pids[1]));
	EXPECT_TRUE(fuzz_bystander_well(&bystander));

	for (unsigned int nr = 0; nr < FUZZ_CALLS; nr++) {
		total += shared->successes[nr];
		if (nr >= _IOC_NR(WEFT_IOC_NODE_SET))
			EXPECT_EQ(0, shared->successes[nr]);
	}
	printf("# seed %lu: %lu steps, %lu calls that succeeded (%lu one-sided), %lu scribbles\n",
	       test_seed(), shared->steps, total, shared->successes[_IOC_NR(WEFT_IOC_RMA)],
	       shared->scribbles);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
