// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A CDM belongs to the address space that made it, and a node to its namespace. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>

#include "support/raw_harness.h"

#define ID	100

/* @a has the id ID, and a local VC to @b. */
FIXTURE(life) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(life)
{
	raw_open_at(&self->a, 0, false, ID);
	raw_open_at(&self->b, 0, false, WEFT_ID_AUTO);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

FIXTURE_TEARDOWN_PARENT(life)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static bool mapped(void *page)
{
	unsigned char resident;

	return !mincore(page, 1, &resident);
}

/* Whether the peer has been told, and the id is free */
static bool died(FIXTURE_DATA(life) * self)
{
	return raw_await_close(&self->far) == -ECONNRESET && raw_id_alloc(&self->b, ID, 1) == ID;
}

static bool lives(FIXTURE_DATA(life) * self)
{
	return !load_acquire(&self->a.dev.ctl->dead) && !raw_exchange(&self->a, &self->b) &&
	       raw_carries(&self->near, &self->far);
}

TEST_F(life, a_child_gets_no_mapping_and_its_exit_changes_nothing)
{
	pid_t child;

	/* It may be refused or ignored. */
	madvise(self->a.dev.ctl, self->a.dev.map_size, MADV_DOFORK);
	child = test_fork();
	if (!child)
		_exit(mapped(self->a.dev.ctl) || mapped(self->near.mailbox));
	ASSERT_EQ(0, test_wait(child));
	ASSERT_EQ(0, system("true"));
	ASSERT_TRUE(lives(self));
}

TEST_F(life, the_mapping_cannot_be_split_moved_grown_or_made_again)
{
	size_t size = self->a.dev.map_size, page = getpagesize();
	void *map = self->a.dev.ctl, *elsewhere = raw_pages(size, false);

	EXPECT_EQ(-1, munmap(map, page));
	EXPECT_EQ(-1, munmap(self->near.mailbox, page));
	EXPECT_EQ(-1, mprotect(map, page, PROT_READ));
	EXPECT_EQ(MAP_FAILED, mremap(map, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere));
	EXPECT_EQ(MAP_FAILED, mremap(map, size, size + page, MREMAP_MAYMOVE));
	EXPECT_EQ(MAP_FAILED, mremap(map, 0, size, MREMAP_MAYMOVE));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, size, PROT_READ, MAP_SHARED, self->a.dev.fd, 0));
	/* It may be refused, but must not leave a hole. */
	madvise(map, size, MADV_DONTNEED);
	madvise(self->near.mailbox, WEFT_MAILBOX_SIZE, MADV_DONTNEED);
	ASSERT_TRUE(lives(self));
}

TEST_F(life, unmapping_kills_the_cdm)
{
	ASSERT_EQ(0, munmap(self->a.dev.ctl, self->a.dev.map_size));
	ASSERT_TRUE(died(self));
	ASSERT_TRUE(raw_poll(&self->a, 0) & POLLHUP);
}

TEST_F(life, closing_the_file_kills_the_cdm_and_leaves_its_mapping_readable)
{
	ASSERT_EQ(0, close(self->a.dev.fd));
	ASSERT_TRUE(died(self));
	ASSERT_NE(0, load_acquire(&self->a.dev.ctl->dead));
}

TEST_F(life, closing_a_duplicate_or_unmapping_a_mailbox_does_not)
{
	size_t size = (uint8_t *)self->near.peer_bell - self->near.mailbox + getpagesize();

	ASSERT_EQ(0, close(dup(self->a.dev.fd)));
	ASSERT_EQ(0, munmap(self->near.mailbox, size));
	ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
	ASSERT_EQ(0, raw_poll(&self->b, 0));
}

/* Forks a process that takes the place of @a, and returns in both. */
static pid_t replace_a(FIXTURE_DATA(life) * self)
{
	pid_t pid;

	raw_close(&self->a);
	raw_await_close(&self->far);
	pid = test_fork();
	if (pid) {
		raw_accept(&self->far, &self->b);
	} else {
		raw_open_at(&self->a, 0, false, ID);
		raw_must(raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY), "connect");
	}
	return pid;
}

TEST_F(life, a_death_is_noticed_though_a_child_still_holds_the_file)
{
	int hold[2];
	pid_t owner;
	char byte;

	ASSERT_EQ(0, pipe(hold));
	owner = replace_a(self);
	if (!owner) {
		close(hold[1]);
		_exit(fork() ? 0 : read(hold[0], &byte, 1));
	}
	ASSERT_EQ(0, test_wait(owner));
	ASSERT_TRUE(died(self));
}

TEST_F(life, exec_kills_the_cdm_though_the_file_stays_open)
{
	pid_t owner = replace_a(self);

	if (!owner) {
		fcntl(self->a.dev.fd, F_SETFD, 0);
		_exit(execlp("sleep", "sleep", "1000", NULL));
	}
	ASSERT_TRUE(died(self));
	ASSERT_EQ(0, waitpid(owner, NULL, WNOHANG));
	test_kill(owner);
}

static void *open_and_leave(void *cdm)
{
	raw_open_at(cdm, 0, false, WEFT_ID_AUTO);
	return NULL;
}

TEST_F(life, a_cdm_outlives_the_thread_that_attached_it)
{
	struct raw_cdm cdm;
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, open_and_leave, &cdm));
	pthread_join(thread, NULL);
	ASSERT_EQ(0, raw_exchange(&cdm, &self->b));
}

struct waiter {
	const struct raw_cdm *cdm;
	__u32 tid;		/* set when the wait is all that is left to do */
	int outcome;
};

static void *wait_for_ever(void *arg)
{
	struct weft_dgram_test result;
	struct waiter *waiter = arg;

	__atomic_store_n(&waiter->tid, gettid(), __ATOMIC_RELEASE);
	waiter->outcome = raw_test(waiter->cdm, 1, 0, -1, &result);
	return NULL;
}

TEST_F(life, its_death_ends_another_threads_wait)
{
	struct waiter waiter = { .cdm = &self->a };
	pthread_t thread;

	ASSERT_EQ(0, raw_post(&self->a, 1, NULL, 0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, wait_for_ever, &waiter));
	ASSERT_TRUE(raw_eventually(load_acquire(&waiter.tid) && test_asleep(waiter.tid)));
	ASSERT_EQ(0, munmap(self->a.dev.ctl, self->a.dev.map_size));
	ASSERT_TRUE(raw_eventually(!pthread_tryjoin_np(thread, NULL)));
	ASSERT_EQ(-ESHUTDOWN, waiter.outcome);
}

static bool has_port(const struct test_net *own, int index)
{
	return !test_node_run(&(struct test_node){ .fd = own->hub },
			      "ip -o link | grep -q '^%d:'", 100 + index);
}

TEST_F(life, an_open_file_holds_its_node_and_a_lingering_send_does_not)
{
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	ASSERT_EQ(0, close(own.node[0].fd));
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
	ASSERT_TRUE(has_port(&own, 0));
	raw_close(&self->a);
	ASSERT_TRUE(raw_eventually(!has_port(&own, 0)));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
