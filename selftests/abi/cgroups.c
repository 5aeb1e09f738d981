// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Jobs that have cgroups. Every process here is one user's. */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "support/raw_harness.h"

#define ROOT	"/sys/fs/cgroup"
#define RED	7
#define BLUE	8
#define OPEN	9	/* to the user, by no cgroup */
#define ALICE	4242

static const char *const folders[] = { ROOT "/red", ROOT "/red/deep", ROOT "/blue", ROOT "/other" };

/* @folder and @second may be NULL. The job admits Alice too if @by_user. */
static int add(const struct test_node *node, uint32_t ptag, bool by_user, const char *folder,
	       const char *second)
{
	struct weft_job_spec spec = { .ptag = ptag, .user_count = by_user, .users = { ALICE } };
	const char *const paths[] = { folder, second };
	int err;

	for (; spec.cgroup_count < 2 && paths[spec.cgroup_count]; spec.cgroup_count++)
		spec.cgroups[spec.cgroup_count] = open(paths[spec.cgroup_count], O_RDONLY);
	err = raw_admin(node, WEFT_IOC_JOB_ADD, &spec);
	while (spec.cgroup_count)
		close(spec.cgroups[--spec.cgroup_count]);
	return err;
}

FIXTURE(cgroups) {
};

FIXTURE_SETUP(cgroups)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		ASSERT_EQ(0, mkdir(folders[i], 0755));
	ASSERT_EQ(0, add(NULL, RED, false, ROOT "/red", NULL));
	ASSERT_EQ(0, add(NULL, BLUE, false, ROOT "/blue", NULL));
	ASSERT_EQ(0, add(NULL, OPEN, true, NULL, NULL));
}

FIXTURE_TEARDOWN_PARENT(cgroups)
{
	for (uint32_t ptag = RED; ptag <= OPEN; ptag++)
		raw_job_del(NULL, ptag);
	EXPECT_TRUE(raw_all_idle(_metadata));
	for (size_t i = ARRAY_SIZE(folders); i--;)
		EXPECT_TRUE(raw_eventually(!rmdir(folders[i]) || errno == ENOENT));
}

static void move_to(const char *folder)
{
	char path[100];

	snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
	test_write_number(path, 0);
}

/* The job that Alice gets in @folder and @node when she asks for @ptag, or an errno */
static int enters(const char *folder, const struct test_node *node, uint32_t ptag)
{
	pid_t child = test_fork();
	struct raw_cdm cdm;

	if (child)
		return (int8_t)test_wait(child);
	move_to(folder);
	if (node)
		test_node_enter(node);
	test_become(ALICE);
	_exit(raw_attach_job(&cdm, NULL, ptag) ?: (int)cdm.dev.job);
}

TEST_F(cgroups, a_process_gets_its_cgroups_job_unasked_in_any_namespace)
{
	EXPECT_EQ(RED, enters(ROOT "/red", NULL, WEFT_PTAG_DEFAULT));
	EXPECT_EQ(RED, enters(ROOT "/red/deep", &net.node[0], WEFT_PTAG_DEFAULT));
	EXPECT_EQ(BLUE, enters(ROOT "/blue", &net.node[0], BLUE));
	EXPECT_EQ(WEFT_PTAG_DEFAULT, enters(ROOT "/other", NULL, WEFT_PTAG_DEFAULT));
}

TEST_F(cgroups, it_gets_no_other_even_one_that_lists_its_user)
{
	EXPECT_EQ(-EACCES, enters(ROOT "/red", NULL, BLUE));
	EXPECT_EQ(-EACCES, enters(ROOT "/red", NULL, OPEN));
	EXPECT_EQ(-EACCES, enters(ROOT "/red/deep", &net.node[0], OPEN));
	EXPECT_EQ(OPEN, enters(ROOT "/other", &net.node[0], OPEN));
}

TEST_F(cgroups, an_outsider_gets_in_only_as_one_of_the_jobs_users)
{
	EXPECT_EQ(-EACCES, enters(ROOT "/other", NULL, RED));
	EXPECT_EQ(-EACCES, enters(ROOT, &net.node[0], RED));
	ASSERT_EQ(0, add(NULL, RED, true, ROOT "/red", NULL));
	EXPECT_EQ(RED, enters(ROOT "/other", NULL, RED));
	EXPECT_EQ(-EACCES, enters(ROOT "/blue", NULL, RED));
}

TEST_F(cgroups, the_nearest_one_decides)
{
	ASSERT_EQ(0, add(NULL, BLUE, false, ROOT "/blue", ROOT "/red/deep"));
	EXPECT_EQ(BLUE, enters(ROOT "/red/deep", NULL, WEFT_PTAG_DEFAULT));
	EXPECT_EQ(-EACCES, enters(ROOT "/red/deep", NULL, RED));
	EXPECT_EQ(RED, enters(ROOT "/red", NULL, WEFT_PTAG_DEFAULT));
}

TEST_F(cgroups, adding_the_job_again_or_deleting_it_lets_them_go)
{
	ASSERT_EQ(0, add(NULL, RED, false, ROOT "/other", NULL));
	EXPECT_EQ(WEFT_PTAG_DEFAULT, enters(ROOT "/red", NULL, WEFT_PTAG_DEFAULT));
	ASSERT_EQ(0, raw_job_del(NULL, RED));
	EXPECT_EQ(WEFT_PTAG_DEFAULT, enters(ROOT "/other", NULL, WEFT_PTAG_DEFAULT));
}

TEST_F(cgroups, a_job_lets_go_of_a_cgroup_that_has_been_removed)
{
	int64_t dying;

	ASSERT_EQ(0, add(NULL, RED, false, ROOT "/red/deep", NULL));
	ASSERT_EQ(0, rmdir(ROOT "/red/deep"));
	dying = test_read_number(ROOT "/red/cgroup.stat", "nr_dying_descendants ");
	EXPECT_EQ(1, dying);
	ASSERT_EQ(0, raw_job_del(NULL, RED));
	EXPECT_TRUE(raw_eventually(!test_read_number(ROOT "/red/cgroup.stat",
						     "nr_dying_descendants ")));
}

TEST_F(cgroups, a_wrong_one_is_refused_and_changes_nothing)
{
	EXPECT_EQ(-EBUSY, add(NULL, RED, false, ROOT "/other", ROOT "/blue"));
	EXPECT_EQ(-EINVAL, add(NULL, RED, false, ROOT "/other", ROOT));
	EXPECT_EQ(-EBADF, add(NULL, RED, false, ROOT "/other", "/dev"));
	EXPECT_EQ(-EBADF, add(NULL, RED, false, "/no/such", NULL));
	EXPECT_EQ(-EOPNOTSUPP, add(&net.node[0], RED, false, ROOT "/other", NULL));
	EXPECT_EQ(RED, enters(ROOT "/red", NULL, WEFT_PTAG_DEFAULT));
	EXPECT_EQ(WEFT_PTAG_DEFAULT, enters(ROOT "/other", NULL, WEFT_PTAG_DEFAULT));
}

TEST_F(cgroups, two_jobs_of_one_user_do_not_reach_each_other)
{
	struct raw_cdm red, red_too, blue;
	struct raw_vc near, far;

	move_to(ROOT "/red");
	raw_open(&red, &net.node[0], WEFT_PTAG_DEFAULT);
	raw_open(&red_too, &net.node[1], WEFT_PTAG_DEFAULT);
	move_to(ROOT "/blue");
	raw_open(&blue, &net.node[1], WEFT_PTAG_DEFAULT);
	raw_take_id(&blue, net.node[1].addr4, 101);
	raw_join(&near, &red, &far, &red_too);
	EXPECT_TRUE(raw_carries(&near, &far));
	EXPECT_EQ(-ECONNREFUSED, raw_dial(&near, &red, &blue.addr, WEFT_PATH_ANY));
}

TEST_F(cgroups, a_process_sees_and_asks_about_its_own_job_alone)
{
	struct weft_ask ask = { .uid = ALICE, .timeout_ms = 1000, .ptag = RED };
	struct weft_job_info jobs[4];
	struct weft_node_info info;
	struct stat folder;
	int fd = test_node_open(NULL);

	move_to(ROOT "/red");
	ASSERT_EQ(0, stat(ROOT "/red", &folder));
	test_become(ALICE);
	test_node_info(NULL, &info);
	EXPECT_EQ(RED, info.kept_to);
	ASSERT_EQ(1, raw_list(fd, WEFT_LIST_JOBS, jobs, sizeof(*jobs), ARRAY_SIZE(jobs)));
	EXPECT_EQ(RED, jobs->spec.ptag);
	EXPECT_EQ(1, jobs->spec.cgroup_count);
	EXPECT_EQ(folder.st_ino, jobs->spec.cgroups[0]);

	ask.node = info.node;
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_ASK, &ask));
	ask.ptag = OPEN;
	EXPECT_EQ(-EACCES, raw_ioctl(fd, WEFT_IOC_ASK, &ask));
	ask.ptag = WEFT_PTAG_DEFAULT;
	EXPECT_EQ(-EACCES, raw_ioctl(fd, WEFT_IOC_ASK, &ask));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
