// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Jobs that an administrator makes, and their quotas. */
#include <sched.h>

#include "support/raw_harness.h"

#define JOB		7
#define NEIGHBOUR	8
#define MACHINES	9
#define ALICE		4242

/* Two jobs, each with a CDM on both nodes */
FIXTURE(jobs) {
	struct raw_cdm a, b;
	struct raw_cdm next_a, next_b;
};

FIXTURE_SETUP(jobs)
{
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, raw_job_add(&net.node[i], JOB, 0, 0, 0));
		ASSERT_EQ(0, raw_job_add(&net.node[i], NEIGHBOUR, 0, 0, 0));
	}
	raw_open(&self->a, &net.node[0], JOB);
	raw_open(&self->b, &net.node[1], JOB);
	raw_open(&self->next_a, &net.node[0], NEIGHBOUR);
	raw_open(&self->next_b, &net.node[1], NEIGHBOUR);
}

FIXTURE_TEARDOWN_PARENT(jobs)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
	for (int i = 0; i < 2; i++) {
		raw_job_del(&net.node[i], JOB);
		raw_job_del(&net.node[i], NEIGHBOUR);
		EXPECT_TRUE(raw_eventually(!raw_count(&net.node[i], WEFT_LIST_JOBS)));
	}
}

static int limit(int node, unsigned int quota, uint64_t amount)
{
	return raw_job_add(&net.node[node], JOB, 0, quota, amount);
}

static bool hit(const struct raw_cdm *cdm, int64_t result, unsigned int quota)
{
	if (result == -EDQUOT && load_acquire(&cdm->dev.ctl->quota_hit) == quota)
		return true;
	fprintf(stderr, "# the call returned %ld, and quota_hit is %u\n", result,
		cdm->dev.ctl->quota_hit);
	return false;
}

/* Uses some of every quota. */
static bool neighbour_runs(FIXTURE_DATA(jobs) * self)
{
	static char page[4096];
	struct raw_vc near, far;
	struct raw_cdm fresh;
	uint64_t key = 0;

	raw_open(&fresh, &net.node[0], NEIGHBOUR);
	raw_join(&near, &fresh, &far, &self->next_b);
	return !raw_exchange(&fresh, &self->next_b) && raw_carries(&near, &far) &&
	       !raw_register(&fresh, page, sizeof(page), RW, &key) &&
	       !raw_register(&fresh, page, sizeof(page), RW | WEFT_MR_WINDOW, &key);
}

TEST_F(jobs, a_ptag_in_use_cannot_have_another_cookie)
{
	struct weft_job_spec spec = { .ptag = JOB, .user_count = 1, .cookie = 1, .users = { 1 } };
	struct raw_cdm cdm;

	ASSERT_EQ(-EEXIST, raw_admin(&net.node[0], WEFT_IOC_JOB_ADD, &spec));
	ASSERT_EQ(0, raw_attach_job(&cdm, &net.node[0], JOB));
	spec.cookie = 0;
	ASSERT_EQ(0, raw_admin(&net.node[0], WEFT_IOC_JOB_ADD, &spec));
	ASSERT_EQ(-EACCES, raw_attach_job(&cdm, &net.node[0], JOB));
	ASSERT_EQ(-ENOENT, raw_attach_job(&cdm, &net.node[0], 99));
}

TEST_F(jobs, each_has_its_own_ids_and_nothing_crosses)
{
	struct weft_addr outside;
	struct raw_vc vc;

	raw_take_id(&self->b, net.node[1].addr4, 100);
	raw_take_id(&self->next_b, net.node[1].addr4, 100);
	ASSERT_EQ(0, raw_post(&self->next_b, 1, NULL, 8));
	ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
	ASSERT_EQ(0, raw_poll(&self->next_b, 0));

	raw_take_id(&self->next_a, net.node[0].addr4, 200);
	raw_take_id(&self->next_b, net.node[1].addr4, 200);
	for (int node = 0; node < 2; node++) {
		outside = raw_addr(net.node[node].addr4, 200);
		ASSERT_EQ(-ECONNREFUSED, raw_call(&self->a, &outside));
		ASSERT_EQ(-ECONNREFUSED, raw_dial(&vc, &self->a, &outside, WEFT_PATH_ANY));
	}
}

TEST_F(jobs, the_same_ptag_with_another_cookie_is_another_job)
{
	struct weft_job_spec spec = { .ptag = JOB, .user_count = 1, .cookie = 1 };
	struct raw_vc vc;

	ASSERT_EQ(0, raw_job_del(&net.node[1], JOB));
	ASSERT_EQ(0, raw_admin(&net.node[1], WEFT_IOC_JOB_ADD, &spec));
	raw_open(&self->b, &net.node[1], JOB);
	ASSERT_EQ(-ECONNREFUSED, raw_exchange(&self->a, &self->b));
	ASSERT_EQ(-ECONNREFUSED, raw_dial(&vc, &self->a, &self->b.addr, WEFT_PATH_ANY));
}

TEST_F(jobs, deleting_one_kills_its_cdms_and_tells_their_peers)
{
	struct raw_vc near, far;

	raw_join(&near, &self->a, &far, &self->b);
	ASSERT_EQ(0, raw_job_del(&net.node[0], JOB));
	ASSERT_NE(0, load_acquire(&self->a.dev.ctl->dead));
	ASSERT_TRUE(raw_poll(&self->a, 0) & POLLHUP);
	ASSERT_EQ(-ESHUTDOWN, raw_id_alloc(&self->a, WEFT_ID_AUTO, 1));
	ASSERT_EQ(-ECONNRESET, raw_await_close(&far));
	ASSERT_EQ(-ENOENT, raw_job_del(&net.node[0], JOB));
	ASSERT_TRUE(neighbour_runs(self));
}

/* The calling thread is in the initial namespace. */
static int machine_job(unsigned long command, uint32_t user, uint64_t cdms)
{
	struct weft_job_spec spec = { MACHINES, 1, .users = { user }, .limit = { cdms } };
	struct weft_job_name name = { .ptag = MACHINES };

	return raw_admin(NULL, command, command == WEFT_IOC_JOB_ADD ? (void *)&spec : &name);
}

TEST_F(jobs, the_machines_own_are_used_in_every_namespace_under_one_quota)
{
	unsigned int listed = raw_count(&net.node[0], WEFT_LIST_JOBS);
	struct raw_cdm a, b, third;
	struct raw_vc near, far;

	ASSERT_EQ(0, machine_job(WEFT_IOC_JOB_ADD, 0, 2));
	EXPECT_EQ(listed + 1, raw_count(&net.node[0], WEFT_LIST_JOBS));
	raw_open(&a, &net.node[0], MACHINES);
	raw_open(&b, &net.node[1], MACHINES);
	raw_join(&near, &a, &far, &b);
	EXPECT_TRUE(raw_carries(&near, &far));
	EXPECT_EQ(listed + 1, raw_count(&net.node[0], WEFT_LIST_JOBS));
	EXPECT_EQ(-EDQUOT, raw_attach_job(&third, &net.node[1], MACHINES));
	EXPECT_EQ(-EEXIST, raw_job_add(&net.node[0], MACHINES, 0, 0, 0));
	EXPECT_EQ(-ENOENT, raw_job_del(&net.node[0], MACHINES));

	EXPECT_EQ(0, machine_job(WEFT_IOC_JOB_ADD, ALICE, 0));
	EXPECT_EQ(-EACCES, raw_attach_job(&third, &net.node[1], MACHINES));
	ASSERT_EQ(0, machine_job(WEFT_IOC_JOB_DEL, 0, 0));
	EXPECT_EQ(-ESHUTDOWN, raw_id_alloc(&a, 100, 1));
	EXPECT_EQ(-ESHUTDOWN, raw_id_alloc(&b, 100, 1));
	EXPECT_EQ(-ENOENT, raw_attach_job(&third, &net.node[1], MACHINES));
}

TEST_F(jobs, one_that_is_added_in_a_namespace_stays_there_and_hides_the_machines)
{
	struct raw_cdm own, other;

	ASSERT_EQ(0, raw_job_add(&net.node[0], MACHINES, 0, 0, 0));
	EXPECT_EQ(-ENOENT, raw_attach_job(&other, NULL, MACHINES));
	EXPECT_EQ(-ENOENT, raw_attach_job(&other, &net.node[1], MACHINES));
	EXPECT_EQ(0, machine_job(WEFT_IOC_JOB_ADD, ALICE, 0));
	raw_open(&own, &net.node[0], MACHINES);
	EXPECT_EQ(0, machine_job(WEFT_IOC_JOB_DEL, 0, 0));
	EXPECT_EQ(100, raw_id_alloc(&own, 100, 1));
	EXPECT_EQ(0, raw_job_del(&net.node[0], MACHINES));
}

TEST_F(jobs, attaching_stops_at_three_quotas)
{
	static const unsigned int quotas[] = { WEFT_QUOTA_CDMS, WEFT_QUOTA_CQES, WEFT_QUOTA_BYTES };
	struct raw_cdm cdm;

	for (size_t i = 0; i < ARRAY_SIZE(quotas); i++) {
		ASSERT_EQ(0, limit(0, quotas[i], raw_used(&self->a, quotas[i])));
		ASSERT_EQ(-EDQUOT, raw_attach_job(&cdm, &net.node[0], JOB));
		ASSERT_EQ(1, raw_used(&self->a, WEFT_QUOTA_CDMS));
		ASSERT_EQ(RAW_CQ, raw_used(&self->a, WEFT_QUOTA_CQES));
	}
	ASSERT_TRUE(neighbour_runs(self));
}

TEST_F(jobs, ids_stop_at_their_quota)
{
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_IDS, 4));
	ASSERT_TRUE(hit(&self->a, raw_id_alloc(&self->a, 10, 4), WEFT_QUOTA_IDS));
	ASSERT_EQ(10, raw_id_alloc(&self->a, 10, 3));
	ASSERT_TRUE(hit(&self->a, raw_id_alloc(&self->a, WEFT_ID_AUTO, 1), WEFT_QUOTA_IDS));
	ASSERT_TRUE(neighbour_runs(self));
	ASSERT_EQ(0, wl_ids_free(&self->a.dev, 10, 1));
	ASSERT_EQ(20, raw_id_alloc(&self->a, 20, 1));
}

TEST_F(jobs, posts_stop_at_their_quota_until_one_is_collected)
{
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_DGRAMS, 1));
	ASSERT_EQ(0, raw_post(&self->a, 1, NULL, 0));
	ASSERT_EQ(0, raw_cancel(&self->a, 1));
	ASSERT_TRUE(hit(&self->a, raw_post(&self->a, 2, NULL, 0), WEFT_QUOTA_DGRAMS));
	ASSERT_TRUE(neighbour_runs(self));
	raw_collect(&self->a, 1);
	ASSERT_EQ(0, raw_post(&self->a, 2, NULL, 0));
}

TEST_F(jobs, senders_past_the_parking_quota_retry)
{
	struct raw_cdm senders[6];

	ASSERT_EQ(0, limit(1, WEFT_QUOTA_PARKED, 2));
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		senders[i] = self->a;
		raw_take_id(&senders[i], net.node[0].addr4, WEFT_ID_AUTO);
		ASSERT_EQ(0, raw_post(&senders[i], i, &self->b.addr, 8));
	}
	ASSERT_TRUE(neighbour_runs(self));
	ASSERT_EQ(2, raw_used(&self->b, WEFT_QUOTA_PARKED));

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		ASSERT_EQ(0, raw_post(&self->b, 100, NULL, 8));
		ASSERT_EQ(0, raw_collect(&self->b, 100).error);
	}
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		ASSERT_TRUE(raw_met(&senders[i], i, &self->b.addr, 100, 8));
}

TEST_F(jobs, vcs_stop_at_their_quota_at_either_end)
{
	struct raw_vc near, far, extra;
	struct raw_cdm third;

	raw_open(&third, &net.node[0], JOB);
	raw_join(&near, &self->a, &far, &self->b);
	ASSERT_EQ(0, limit(1, WEFT_QUOTA_VCS, 1));
	ASSERT_EQ(-EDQUOT, raw_dial(&extra, &third, &self->b.addr, WEFT_PATH_ANY));
	ASSERT_TRUE(hit(&self->b, raw_connect(&extra, &self->b, &third.addr, WEFT_PATH_ANY),
			WEFT_QUOTA_VCS));
	ASSERT_TRUE(raw_carries(&near, &far));
	ASSERT_TRUE(neighbour_runs(self));
}

TEST_F(jobs, regions_and_windows_stop_at_their_quotas)
{
	size_t page = getpagesize();
	char *buf = raw_pages(3 * page, false);
	struct raw_cdm *a = &self->a;
	uint64_t key = 0;

	ASSERT_EQ(0, limit(0, WEFT_QUOTA_PINNED, 2 * page));
	ASSERT_TRUE(hit(a, raw_register(a, buf + 1, 2 * page, RW | WEFT_MR_WINDOW, &key),
			WEFT_QUOTA_PINNED));
	ASSERT_EQ(0, raw_register(a, buf, 3 * page, RW, &key));

	ASSERT_EQ(0, limit(0, WEFT_QUOTA_WINDOWS, page));
	ASSERT_TRUE(hit(a, raw_register(a, buf, 2 * page, RW | WEFT_MR_WINDOW, &key),
			WEFT_QUOTA_WINDOWS));
	ASSERT_EQ(0, raw_register(a, buf, page, RW | WEFT_MR_WINDOW, &key));
	ASSERT_EQ(page, raw_used(a, WEFT_QUOTA_PINNED));

	ASSERT_EQ(0, limit(0, WEFT_QUOTA_MRS, 2));
	ASSERT_TRUE(hit(a, raw_register(a, buf, 1, RW, &key), WEFT_QUOTA_MRS));
	ASSERT_TRUE(neighbour_runs(self));
}

TEST_F(jobs, data_in_transit_stops_at_the_quota_of_bytes)
{
	static char data[WEFT_SEND_MAX];
	struct raw_vc near, far;

	raw_join(&near, &self->a, &far, &self->b);
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_BYTES, raw_used(&self->a, WEFT_QUOTA_BYTES) + 1000));
	ASSERT_TRUE(hit(&self->a, raw_send(&near, data, sizeof(data), 0, 0), WEFT_QUOTA_BYTES));
	ASSERT_TRUE(neighbour_runs(self));
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_BYTES, 0));
	ASSERT_TRUE(raw_carries(&near, &far));
}

TEST_F(jobs, a_queued_send_beyond_the_quota_of_bytes_waits_until_there_is_room)
{
	struct raw_vc near, far;

	raw_join(&near, &self->a, &far, &self->b);
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_BYTES, 1));
	ASSERT_EQ(WEFT_SQE_MAX, raw_write_queued(&near, WEFT_SQE_MAX));
	ASSERT_EQ(0, sq_kick(&self->a.dev, 0));
	ASSERT_TRUE(neighbour_runs(self));
	ASSERT_TRUE(load_acquire(&self->a.dev.ctl->sq_flags) & WEFT_SQ_TIGHT);
	ASSERT_NE(load_acquire(&self->a.dev.ctl->sq_tail), load_acquire(&self->a.dev.ctl->sq_head));
	ASSERT_EQ(0, limit(0, WEFT_QUOTA_BYTES, 0));
	ASSERT_TRUE(raw_read_until(&far, WEFT_SQE_MAX));
	ASSERT_TRUE(raw_eventually(!raw_send(&near, NULL, 0, 0, 0) &&
				   !(load_acquire(&self->a.dev.ctl->sq_flags) & WEFT_SQ_TIGHT)));
}

/* Good for ioctls only */
static struct raw_cdm attached(int file)
{
	struct weft_attach shape = raw_shape;

	raw_must(raw_ioctl(file, WEFT_IOC_ATTACH, &shape), "attach");
	return (struct raw_cdm){ .dev = { .fd = file, .ctl = wl_pointer(shape.map) } };
}

/* Whether Alice's ten ids are all that she gets, with a CDM from before and one after @between */
static bool has_one_quota(void (*become)(void), void (*between)(void))
{
	int files[2] = { test_node_open(&net.node[0]), test_node_open(&net.node[1]) }, status;
	struct weft_node_info before, info;
	pid_t user;

	test_node_info(NULL, &before);
	info = before;
	info.tunables.user_limit[WEFT_QUOTA_IDS] = 10;
	test_node_set(NULL, &info.tunables);
	user = test_fork();
	if (!user) {
		struct raw_cdm here, there;

		become();
		here = attached(files[0]);
		if (between)
			between();
		there = attached(files[1]);
		_exit(raw_id_alloc(&here, 1, 6) != 1 || raw_id_alloc(&there, 1, 5) != -EDQUOT ||
		      raw_id_alloc(&there, 1, 4) != 1);
	}
	status = test_wait(user);
	test_node_set(NULL, &before.tunables);
	return !status;
}

static void become_alice(void)
{
	test_become(ALICE);
}

TEST_F(jobs, a_users_default_jobs_share_one_quota_across_nodes)
{
	EXPECT_TRUE(has_one_quota(become_alice, NULL));
}

/* A child that stays root does what newuidmap would. */
static void become_alice_with_a_subordinate_id(void)
{
	pid_t alice = getpid(), mapper;
	int unshared[2];
	char byte;

	raw_must(pipe(unshared), "make a pipe");
	mapper = test_fork();
	if (!mapper) {
		close(unshared[1]);
		_exit(read(unshared[0], &byte, 1) ||
		      test_node_run(NULL, "printf '0 %d 1\\n1 100000 1' >/proc/%d/uid_map", ALICE,
				    alice));
	}
	test_become(ALICE);
	raw_must(unshare(CLONE_NEWUSER), "make a user namespace");
	close(unshared[1]);
	if (test_wait(mapper))
		test_die("map the ids");
}

static void take_the_subordinate_id(void)
{
	raw_must(setresuid(1, 1, 1), "change user");
}

TEST_F(jobs, subordinate_user_ids_share_their_owners_quota)
{
	EXPECT_TRUE(has_one_quota(become_alice_with_a_subordinate_id, take_the_subordinate_id));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
