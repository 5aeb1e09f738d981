// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The files that the first release had in /etc/weft still mean all that they meant. Today's
 * tools read them, and the module is asked what came of it. Run it from the top of the tree.
 *
 * For one kernel only: other tests make the same calls of the module.
 */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/raw_harness.h"

#define POLLER	"/sys/module/weft/parameters/poller"

static const uint8_t first_key[WEFT_KEY_SIZE] = {
	0xdc, 0xb5, 0xd3, 0xd8, 0x3c, 0x7a, 0x78, 0x3b,
	0x11, 0xcd, 0xe7, 0xc5, 0x0d, 0xa6, 0x23, 0xa1,
};

static const uint8_t second_key[WEFT_KEY_SIZE] = {
	0xd2, 0x44, 0xc8, 0x3c, 0x9d, 0xc1, 0x15, 0x58,
	0xf6, 0xb5, 0x7e, 0x6f, 0x00, 0xe1, 0xda, 0xa4,
};

/* @here reads the files, from an /etc/weft that only this test sees. */
FIXTURE(released) {
	struct test_net own;
	const struct test_node *here, *there;
	struct weft_node_info usual;
};

FIXTURE_SETUP(released)
{
	test_net_create(&self->own, 2);
	self->here = &self->own.node[0];
	self->there = &self->own.node[1];
	test_node_info(self->here, &self->usual);
	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	mkdir("/etc/weft", 0755);
	ASSERT_EQ(0, mount("none", "/etc/weft", "tmpfs", 0, NULL));
	ASSERT_EQ(0, test_node_run(NULL, "cat " POLLER " >/etc/weft/.poller"));
}

/* The poller and the users' limits belong to the whole machine. */
FIXTURE_TEARDOWN(released)
{
	test_node_set(self->here, &self->usual.tunables);
	EXPECT_EQ(0, test_node_run(NULL, "cat /etc/weft/.poller >" POLLER));
}

static int put_in_etc(const char *fixture, const char *name)
{
	return test_node_run(NULL, "install -m 600 selftests/released/%s /etc/weft/%s", fixture,
			     name);
}

static int load(FIXTURE_DATA(released) * self, const char *fixture, const char *name)
{
	return put_in_etc(fixture, name) ?: test_node_run(self->here, "weftctl apply");
}

/* Gives the other node a key with no file between, and returns the outcome of a call to it. */
static int meet(FIXTURE_DATA(released) * self, const uint8_t *key)
{
	struct weft_keys keys = { .count = 1 };
	struct raw_cdm a, b;

	memcpy(keys.key[0], key, WEFT_KEY_SIZE);
	raw_must(raw_admin(self->there, WEFT_IOC_KEY_SET, &keys), "set the keys");
	raw_open(&a, self->here, WEFT_PTAG_DEFAULT);
	raw_open(&b, self->there, WEFT_PTAG_DEFAULT);
	return raw_exchange(&a, &b);
}

TEST_F(released, a_key_file_gives_the_key_that_is_in_it)
{
	ASSERT_EQ(0, load(self, "key", "key"));
	ASSERT_EQ(0, meet(self, first_key));
}

TEST_F(released, a_key_file_shuts_other_keys_out)
{
	ASSERT_EQ(0, load(self, "key", "key"));
	ASSERT_EQ(-EKEYREJECTED, meet(self, second_key));
}

TEST_F(released, the_first_of_two_keys_is_accepted)
{
	ASSERT_EQ(0, load(self, "two-keys", "key"));
	ASSERT_EQ(0, meet(self, first_key));
}

TEST_F(released, the_second_of_two_keys_is_accepted)
{
	ASSERT_EQ(0, load(self, "two-keys", "key"));
	ASSERT_EQ(0, meet(self, second_key));
}

TEST_F(released, every_tunable_takes_the_value_in_the_file)
{
	static const uint64_t limits[] = {
		[WEFT_QUOTA_CDMS] = 1000,
		[WEFT_QUOTA_IDS] = 64 << 10,
		[WEFT_QUOTA_CQES] = 8 << 20,
		[WEFT_QUOTA_MRS] = 100000,
		[WEFT_QUOTA_VCS] = 32 << 10,
		[WEFT_QUOTA_DGRAMS] = 5000,
		[WEFT_QUOTA_PARKED] = 600,
		[WEFT_QUOTA_BYTES] = 1536 << 20,
		[WEFT_QUOTA_PINNED] = 64ULL << 30,
		[WEFT_QUOTA_WINDOWS] = 512 << 20,
	};
	struct weft_node_info info;

	ASSERT_EQ(0, load(self, "tunables", "tunables"));
	test_node_info(self->here, &info);
	EXPECT_EQ(120000, info.tunables.death_ms);
	EXPECT_EQ(45000, info.tunables.linger_ms);
	EXPECT_EQ(0, info.tunables.user_namespaces);
	EXPECT_EQ(0, info.tunables.dscp);
	EXPECT_STREQ("10.1.0.0/16", info.tunables.iface);
	EXPECT_EQ(0, test_node_run(NULL, "grep -qx off " POLLER));
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		EXPECT_EQ(limits[i], info.tunables.user_limit[i]);
}

TEST_F(released, a_slurm_job_gets_every_quota_in_the_file)
{
	int fd = test_node_open(self->here);
	struct weft_job_info jobs[2];

	ASSERT_EQ(0, put_in_etc("slurm-quotas", "slurm-quotas"));
	setenv("SLURM_SCRIPT_CONTEXT", "prolog_slurmd", 1);
	setenv("SLURM_JOB_ID", "7", 1);
	setenv("SLURM_JOB_UID", "4242", 1);
	ASSERT_EQ(0, test_node_run(self->here, "sed \"s|@PREFIX@|$WEFT_BUILD|\" %s | sh",
				   "tools/packaging/slurm-hook.in"));
	ASSERT_EQ(1, raw_list(fd, WEFT_LIST_JOBS, jobs, sizeof(*jobs), ARRAY_SIZE(jobs)));
	EXPECT_EQ(1000000007, jobs->spec.ptag);
	EXPECT_EQ(16ULL << 30, jobs->spec.limit[WEFT_QUOTA_PINNED]);
	EXPECT_EQ(4ULL << 30, jobs->spec.limit[WEFT_QUOTA_BYTES]);
}

TEST_HARNESS_MAIN
