// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hard use: kills at random moments, short memory and endless opening and closing. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/raw_harness.h"

#define WORKERS		4
#define BASE		100
#define KEY		1
#define REGION		(64 << 10)
#define CGROUP		"/sys/fs/cgroup/weft-abi"

FIXTURE(stress) {
	pid_t workers[WORKERS];
	uint64_t *rounds;	/* that each has finished */
	uint64_t random;
};

static int64_t pinned_pages(void)
{
	test_write_number("/proc/sys/vm/stat_refresh", 1);
	return test_read_number("/proc/vmstat", "nr_foll_pin_acquired ") -
	       test_read_number("/proc/vmstat", "nr_foll_pin_released ");
}

static int64_t pinned_at_first;

FIXTURE_SETUP(stress)
{
	self->rounds = raw_pages(WORKERS * sizeof(*self->rounds), true);
	self->random = test_seed();
}

FIXTURE_TEARDOWN_PARENT(stress)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
	EXPECT_TRUE(raw_eventually(pinned_pages() == pinned_at_first));
	EXPECT_TRUE(raw_eventually(!test_read_number("/sys/module/weft/refcnt", "")));
	EXPECT_TRUE(raw_eventually(!rmdir(CGROUP) || errno == ENOENT));
}

/* Takes what has come. Keeps @vcs to the open VCs, by their peers' ids. */
static void serve(struct raw_cdm *cdm, struct raw_vc *vcs)
{
	const struct weft_rxe *entry;
	struct weft_cqe cqe;

	while (raw_cq_pop(cdm, &cqe))
		;
	for (; (entry = rx_peek(&cdm->dev)); rx_release(&cdm->dev, entry)) {
		const struct weft_rx_open *open = (const void *)(entry + 1);
		struct raw_vc vc = { .cdm = cdm, .handle = entry->vc };

		if (entry->type == WEFT_RX_OPEN) {
			vc.path = open->path;
			vcs[(open->peer.id - BASE) % WORKERS] = vc;
		} else if (entry->type == WEFT_RX_CLOSE) {
			raw_must(raw_vc_close(&vc), "close");
		}
	}
}

/* Returns 0 if the peer took a copy each way, and EAGAIN if it is merely busy. */
static int use(struct raw_vc *vc, void *buf)
{
	struct weft_rma rma = { .vc = vc->handle, .key = KEY, .span = REGION, .len = REGION / 4 };
	int err;

	if (vc->path == WEFT_PATH_WIRE)
		raw_send(vc, buf, 3000, WEFT_SEND_SIGNAL, 0);
	else if (!vc->mailbox)
		raw_vc_map(vc);
	rma.source = (uintptr_t)buf;
	rma.result = (uintptr_t)buf;
	rma.op = WEFT_RMA_PUT;
	err = raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_RMA, &rma);
	rma.op = WEFT_RMA_GET;
	return err ?: raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_RMA, &rma);
}

/* Copies to and from all the others, on both paths, until it is killed. */
static void work(int index, uint64_t *rounds)
{
	void *buf = raw_pages(REGION, false);
	struct raw_vc vcs[WORKERS] = {}, asked;
	uint64_t key = KEY;
	struct raw_cdm cdm;

	raw_open_at(&cdm, index % 2, false, BASE + index);
	raw_must(raw_register(&cdm, buf, REGION, RW | WEFT_MR_KEY, &key), "register");
	for (;; raw_poll(&cdm, 1)) {
		int reached = 0;

		serve(&cdm, vcs);
		for (int i = 0; i < WORKERS; i++) {
			struct weft_addr peer = raw_addr(net.node[i % 2].addr4, BASE + i);
			int err = vcs[i].cdm ? use(&vcs[i], buf) : -EBADF;

			reached += !err;
			if (err != -EBADF || i == index)
				continue;
			/* A cgroup refuses the module before it kills anyone. */
			err = raw_connect(&asked, &cdm, &peer, WEFT_PATH_ANY);
			raw_must(err == -ENOMEM ? 0 : err, "connect");
		}
		*rounds += reached == WORKERS - 1;
	}
}

static void start_workers(FIXTURE_DATA(stress) * self, bool in_cgroup)
{
	for (int i = 0; i < WORKERS; i++) {
		pid_t pid;

		self->rounds[i] = 0;
		pid = test_fork();
		if (pid) {
			self->workers[i] = pid;
			continue;
		}
		if (in_cgroup)
			test_write_number(CGROUP "/cgroup.procs", 0);
		work(i, &self->rounds[i]);
	}
}

static bool all_working(FIXTURE_DATA(stress) * self)
{
	for (int i = 0; i < WORKERS; i++) {
		if (!raw_eventually(__atomic_load_n(&self->rounds[i], __ATOMIC_RELAXED)))
			return false;
	}
	return true;
}

/* Whether all were killed, rather than failing first */
static bool reap_workers(FIXTURE_DATA(stress) * self)
{
	bool killed = true;

	for (int i = 0; i < WORKERS; i++)
		killed &= test_wait(self->workers[i]) == 128 + SIGKILL;
	return killed;
}

TEST_F_TIMEOUT(stress, a_job_killed_at_any_moment_restarts_with_the_same_ids, TEST_SOAK_LIMIT)
{
	unsigned long kills = test_soak() ? test_count(1000) : 3 + test_count(9);

	for (unsigned long i = 1; i <= kills; i++) {
		start_workers(self, false);
		if (i % 3 == 0 || i == kills)
			ASSERT_TRUE(all_working(self));
		test_sleep_ms(test_below(&self->random, test_ms(40)));
		for (int n = 0; n < WORKERS; n++)
			kill(self->workers[(n + i) % WORKERS], SIGKILL);
		ASSERT_TRUE(reap_workers(self));
	}
}

static void make_cgroup(void)
{
	test_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	if (mkdir(CGROUP, 0755))
		test_die("make a memory cgroup");
}

TEST_F(stress, the_oom_killer_ends_processes_that_copy_from_each_other)
{
	make_cgroup();
	test_write_number(CGROUP "/memory.oom.group", 1);
	start_workers(self, true);
	ASSERT_TRUE(all_working(self));
	test_write_number(CGROUP "/memory.max", 0);
	ASSERT_TRUE(reap_workers(self));
	ASSERT_LT(0, test_read_number(CGROUP "/memory.events", "oom_kill "));
}

static uint64_t charged(void)
{
	return test_read_number(CGROUP "/memory.current", "");
}

TEST_F(stress, queues_need_no_dev_shm_and_are_charged_to_the_cgroup)
{
	struct weft_attach shape = raw_shape;
	struct raw_vc near, far;
	struct raw_cdm a, b;
	uint64_t before;

	if (test_on_kernel_before(5, 11))
		SKIP(return, "this kernel cannot map a charged page");
	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	ASSERT_EQ(0, mount("none", "/dev/shm", "tmpfs", MS_RDONLY, NULL));
	make_cgroup();
	test_write_number(CGROUP "/cgroup.procs", 0);
	before = charged();
	shape.rx_size = 4 << 20;
	ASSERT_EQ(0, raw_attach(&a, &net.node[0], &shape));
	/* The counter runs ahead by a batch for each CPU. */
	ASSERT_LT(before + shape.rx_size * 3 / 4, charged());

	raw_take_id(&a, net.node[0].addr4, WEFT_ID_AUTO);
	raw_open_at(&b, 0, false, WEFT_ID_AUTO);
	raw_join(&near, &a, &far, &b);
	ASSERT_TRUE(raw_carries(&near, &far));
}

TEST_F(stress, a_tight_cgroup_gives_an_error_and_no_signal)
{
	struct weft_attach shape = raw_shape;
	struct raw_cdm a, b;

	if (test_on_kernel_before(5, 11))
		SKIP(return, "this kernel cannot map a charged page");
	make_cgroup();
	test_write_number(CGROUP "/cgroup.procs", 0);
	test_write_number(CGROUP "/memory.max", charged() + WEFT_RING_MAX / 2);
	shape.rx_size = WEFT_RING_MAX;
	ASSERT_EQ(-ENOMEM, raw_attach(&a, &net.node[0], &shape));
	raw_open_ends(&a, &b, &(struct raw_route)RAW_IPV4);
	ASSERT_EQ(0, raw_exchange(&a, &b));
}

static bool open_send_close(struct raw_cdm *server, int node)
{
	struct raw_vc near, far;
	struct raw_cdm client;

	raw_open_at(&client, node, false, BASE);
	raw_join(&near, &client, &far, server);
	if (node && raw_write_queued(&near, 100) != 100)
		return false;
	raw_close(&client);
	return raw_read_until(&far, near.sent) && raw_await_close(&far) == -ECONNRESET;
}

TEST_F_TIMEOUT(stress, opening_sending_and_closing_leaves_memory_flat, TEST_SOAK_LIMIT)
{
	unsigned long cycles = test_count(test_soak() ? 100000 : 300);
	const char *field = test_on_kernel_before(5, 18) ? "slab " : "kernel ";
	struct raw_cdm server;
	uint64_t before;

	make_cgroup();
	test_write_number(CGROUP "/cgroup.procs", 0);
	raw_open_at(&server, 0, false, WEFT_ID_AUTO);
	before = raw_used(&server, WEFT_QUOTA_BYTES);
	for (unsigned long i = 0; i < cycles; i++)
		ASSERT_TRUE(open_send_close(&server, i % 2));
	ASSERT_TRUE(raw_eventually(raw_used(&server, WEFT_QUOTA_BYTES) == before));
	ASSERT_TRUE(raw_eventually(test_read_number(CGROUP "/memory.stat", field) < 1 << 20));
}

int main(int argc, char **argv)
{
	pinned_at_first = pinned_pages();
	return raw_main(argc, argv, 2);
}
