// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* WEFT_IOC_ASK: what a node tells another about a job, and to whom. */
#include "support/raw_harness.h"

#define USER	4242

FIXTURE(ask) {
	struct test_net own;
	struct raw_cdm a, b;
	struct raw_vc near, far;
	struct weft_ask args;
	int fd;
};

FIXTURE_SETUP(ask)
{
	test_net_create(&self->own, 2);
	raw_open(&self->a, &self->own.node[0], WEFT_PTAG_DEFAULT);
	raw_open(&self->b, &self->own.node[1], WEFT_PTAG_DEFAULT);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	self->fd = test_node_open(&self->own.node[0]);
	self->args = (struct weft_ask){ .node = self->b.dev.node, .timeout_ms = 60000 };
}

FIXTURE_TEARDOWN(ask)
{
}

static int ask(FIXTURE_DATA(ask) * self, uint32_t kind, uint64_t which)
{
	int err = 0;

	self->args.kind = kind;
	self->args.which = which;
	(void)raw_eventually((err = raw_ioctl(self->fd, WEFT_IOC_ASK, &self->args)) != -EAGAIN);
	return err;
}

static void add_job(const struct test_node *node, uint32_t ptag, uint64_t cookie, uint32_t user)
{
	struct weft_job_spec spec = {
		.ptag = ptag, .cookie = cookie, .user_count = 1, .users = { user },
	};

	raw_must(raw_admin(node, WEFT_IOC_JOB_ADD, &spec), "add a job");
}

TEST_F(ask, a_process_is_reported_with_what_it_has_not_read)
{
	const struct weft_process_report *process = &self->args.report.process;

	ASSERT_EQ(64, raw_write(&self->near, 64));
	ASSERT_TRUE(raw_eventually(!ask(self, WEFT_ASK_OWNER, self->b.addr.id) &&
				   process->flags == WEFT_PROCESS_UNREAD));
	EXPECT_STREQ(program_invocation_short_name, process->comm);
	EXPECT_EQ(getpid(), process->pid);
	EXPECT_EQ(self->a.dev.node, process->sender_node);
	EXPECT_EQ(self->a.addr.id, process->sender_id);
	EXPECT_EQ(0, ask(self, WEFT_ASK_PROCESS, process->serial));
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_PROCESS, process->serial + 1));
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_OWNER, (1ULL << 32) + self->b.addr.id));

	self->b.dev.ctl->rx_head = UINT32_MAX;
	self->b.dev.ctl->held_bytes = UINT64_MAX;
	self->b.dev.ctl->held_from = UINT32_MAX;
	EXPECT_EQ(0, ask(self, WEFT_ASK_PROCESS, 0));
	EXPECT_EQ(UINT64_MAX, process->held_bytes);
}

TEST_F(ask, a_user_hears_only_of_jobs_of_their_own)
{
	add_job(&self->own.node[0], 5, 0, 0);
	add_job(&self->own.node[0], 6, 0, USER);
	add_job(&self->own.node[1], 6, 0, USER + 1);
	add_job(&self->own.node[0], 7, 1, USER);
	add_job(&self->own.node[1], 7, 2, USER);
	ASSERT_EQ(0, seteuid(USER));
	EXPECT_EQ(-EACCES, ask(self, WEFT_ASK_PROCESS, 0));

	self->args.uid = USER;
	for (uint32_t kind = 0; kind < WEFT_ASK_KINDS; kind++)
		EXPECT_EQ(-ECONNREFUSED, ask(self, kind, 0));
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_OWNER, self->b.addr.id));
	self->args.ptag = 4;
	EXPECT_EQ(-ENOENT, ask(self, WEFT_ASK_JOB, 0));
	self->args.ptag = 5;
	EXPECT_EQ(-EACCES, ask(self, WEFT_ASK_JOB, 0));
	self->args.ptag = 7;
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_JOB, 0));

	self->args.ptag = 6;
	ASSERT_EQ(0, ask(self, WEFT_ASK_JOB, 0));
	EXPECT_EQ(0, self->args.report.job.flags);
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_PROCESS, 0));
	ASSERT_EQ(0, ask(self, WEFT_ASK_RAIL, 0));
	EXPECT_EQ(0, self->args.report.rail.node);
	ASSERT_EQ(0, seteuid(0));
}

TEST_F(ask, probes_are_counted_with_their_answers)
{
	const struct weft_rail_report *rail = &self->args.report.rail;

	ASSERT_TRUE(raw_eventually(!ask(self, WEFT_ASK_RAIL, 0) &&
				   rail->state == WEFT_RAIL_ACTIVE));
	EXPECT_STREQ("eth0", rail->iface);
	EXPECT_EQ(self->a.dev.node, rail->node);
	ASSERT_EQ(0, ask(self, WEFT_ASK_PROBE, rail->number));
	ASSERT_EQ(0, ask(self, WEFT_ASK_PROBE_LARGE, rail->number));
	ASSERT_TRUE(raw_eventually(!ask(self, WEFT_ASK_RAIL, 0) &&
				   rail->probes_answered == 2 * WEFT_ASK_PROBES));
	EXPECT_EQ(2 * WEFT_ASK_PROBES, rail->probes_sent);
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_PROBE, UINT64_MAX));
}

TEST_F(ask, a_rail_is_used_by_a_job_that_is_still_searching_for_its_peer)
{
	struct weft_vc_connect connect = { .node = self->b.dev.node, .peer = self->b.addr };
	struct raw_cdm c;

	add_job(&self->own.node[0], 5, 0, 0);
	raw_open(&c, &self->own.node[0], 5);
	self->args.node = self->a.dev.node;
	self->args.ptag = 5;
	ASSERT_EQ(0, ask(self, WEFT_ASK_RAIL, 0));
	ASSERT_FALSE(self->args.report.rail.used);

	test_node_blackhole(&self->own.node[1], true);
	ASSERT_TRUE(raw_eventually(!ask(self, WEFT_ASK_RAIL, 0) &&
				   self->args.report.rail.silent_ms > 600));
	connect.id = c.addr.id;
	ASSERT_EQ(0, raw_ioctl(c.dev.fd, WEFT_IOC_VC_CONNECT, &connect));
	ASSERT_EQ(0, ask(self, WEFT_ASK_RAIL, 0));
	EXPECT_TRUE(self->args.report.rail.used);
}

/* 10,000 a second, after a burst of 2,500 */
TEST_F(ask, probes_keep_to_their_ration)
{
	uint64_t start = test_now_ms();

	self->args.node = self->a.dev.node;
	ASSERT_TRUE(raw_eventually(!ask(self, WEFT_ASK_RAIL, 0) &&
				   self->args.report.rail.state == WEFT_RAIL_ACTIVE));
	self->args.kind = WEFT_ASK_PROBE;
	self->args.which = self->args.report.rail.number;
	for (int i = 0; i < 1000; i++)
		raw_ioctl(self->fd, WEFT_IOC_ASK, &self->args);
	ASSERT_EQ(0, ask(self, WEFT_ASK_RAIL, 0));
	EXPECT_LT(0, self->args.report.rail.probes_sent);
	EXPECT_GE(2500 + 10 * (test_now_ms() - start + 1), self->args.report.rail.probes_sent);
}

TEST_F(ask, users_cannot_spend_the_ration_of_root)
{
	self->args.node = self->a.dev.node;
	self->args.kind = WEFT_ASK_JOB;
	self->args.uid = USER;
	for (int round = 0; round < 20; round++) {
		int tries = 0;

		ASSERT_EQ(0, seteuid(USER));
		while (raw_ioctl(self->fd, WEFT_IOC_ASK, &self->args) != -EAGAIN)
			ASSERT_GT(10000000, tries++);
		ASSERT_EQ(0, seteuid(0));
		ASSERT_EQ(-ECONNREFUSED, raw_ioctl(self->fd, WEFT_IOC_ASK, &self->args));
	}
}

TEST_F(ask, a_question_that_cannot_be_answered_fails)
{
	EXPECT_EQ(-EINVAL, ask(self, WEFT_ASK_KINDS, 0));
	self->args.timeout_ms = 0;
	EXPECT_EQ(-EINVAL, ask(self, WEFT_ASK_JOB, 0));
	self->args.timeout_ms = 20;
	self->args.node++;
	EXPECT_EQ(-ENOTCONN, ask(self, WEFT_ASK_JOB, 0));
	self->args.node--;

	test_node_blackhole(&self->own.node[1], true);
	EXPECT_EQ(-ETIMEDOUT, ask(self, WEFT_ASK_JOB, 0));
	/* The report for that one comes late, and must not pass for the next one's. */
	test_node_blackhole(&self->own.node[1], false);
	self->args.timeout_ms = 60000;
	EXPECT_EQ(-ECONNREFUSED, ask(self, WEFT_ASK_OWNER, 1));
}

TEST_HARNESS_MAIN
