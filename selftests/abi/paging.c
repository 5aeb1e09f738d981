// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Regions over pages that are missing, and page faults that do not end. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support/raw_harness.h"

#define KEY	42
#define TEXT	"arrived"

FIXTURE(paging) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	size_t page;
	uint64_t key;
};

FIXTURE_VARIANT(paging) {
	struct raw_route route;
	bool queued;
};

FIXTURE_VARIANT_ADD(paging, local) { .route = RAW_LOCAL };
FIXTURE_VARIANT_ADD(paging, wire) { .route = RAW_IPV4 };
FIXTURE_VARIANT_ADD(paging, lossy_queue) { RAW_LOSSY_IPV4, true };

FIXTURE_SETUP(paging)
{
	raw_open_ends(&self->a, &self->b, &variant->route);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	self->near.queued = variant->queued;
	self->page = getpagesize();
}

static int64_t module_users(void)
{
	return test_read_number("/sys/module/weft/refcnt", "");
}

FIXTURE_TEARDOWN_PARENT(paging)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
	/* A fault that has been served holds the module until a worker lets go of it. */
	EXPECT_TRUE(raw_eventually(!module_users()));
}

static int add(const struct raw_vc *vc, uint64_t key, uint64_t addr, size_t count)
{
	static const uint64_t ones[] = { 1, 1 };

	return raw_rma(vc, (struct weft_rma){
		.op = WEFT_RMA_ATOMIC, .atomic = WEFT_ATOMIC_SUM, .type = WEFT_TYPE_UINT64,
		.key = key, .addr = addr, .len = 8 * count, .source = (uintptr_t)ones,
	});
}

static bool is_resident(void *page)
{
	unsigned char state;

	raw_must(mincore(page, 1, &state), "mincore");
	return state & 1;
}

TEST_F(paging, one_region_may_be_the_whole_address_space)
{
	char *later, got[sizeof(TEXT)] = "", on_stack[sizeof(TEXT)] = "";

	ASSERT_EQ(0, raw_register(&self->b, NULL, SIZE_MAX, RW, &self->key));
	later = raw_pages(self->page, false);
	ASSERT_EQ(0, raw_put(&self->near, self->key, (uintptr_t)later, TEXT, sizeof(TEXT)));
	ASSERT_STREQ(TEXT, later);
	ASSERT_EQ(0, raw_put(&self->near, self->key, (uintptr_t)on_stack, TEXT, sizeof(TEXT)));
	ASSERT_STREQ(TEXT, on_stack);
	ASSERT_EQ(0, raw_get(&self->near, self->key, (uintptr_t)TEXT, got, sizeof(got)));
	ASSERT_STREQ(TEXT, got);
	ASSERT_EQ(0, raw_used(&self->b, WEFT_QUOTA_PINNED));
}

TEST_F(paging, where_nothing_is_mapped_the_initiator_gets_an_error)
{
	uint64_t *pages = raw_pages(3 * self->page, false), word;
	uint64_t hole = (uintptr_t)pages + self->page;
	const uint64_t addrs[] = {
		0, hole, hole - 4, hole + self->page - 4, (uintptr_t)self->b.dev.ctl,
		(uintptr_t)pages | 1ULL << 60, 0xffff888000000000, 0xffffffffff600000, -9ULL,
	};

	ASSERT_EQ(0, raw_register(&self->b, NULL, SIZE_MAX, RW, &self->key));
	ASSERT_EQ(0, raw_put(&self->near, self->key, hole, TEXT, sizeof(TEXT)));
	ASSERT_EQ(0, munmap((void *)hole, self->page));
	ASSERT_EQ(-EFAULT, add(&self->near, self->key, hole - 8, 2));
	ASSERT_EQ(0, *(uint64_t *)(hole - 8));
	for (size_t i = 0; i < ARRAY_SIZE(addrs); i++) {
		EXPECT_EQ(-EFAULT, raw_get(&self->near, self->key, addrs[i], &word, sizeof(word)));
		EXPECT_EQ(-EFAULT, raw_put(&self->near, self->key, addrs[i], TEXT, sizeof(TEXT)));
	}
	ASSERT_EQ(0, add(&self->near, self->key, (uintptr_t)pages, 1));
	ASSERT_EQ(1, *pages);
}

/* The first get has the module look at the pages around its own. */
TEST_F(paging, what_lands_in_a_page_that_was_freed_lazily_is_not_reclaimed)
{
	char *area = raw_pages(4 * self->page, false), *source = raw_pages(self->page, false);
	char *first = area + (uintptr_t)area / self->page % 2 * self->page;
	char *second = first + self->page;
	cpu_set_t one = {};

	/* Until it is on a list, a page waits in its CPU's batch. */
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
	memset(area, 1, 4 * self->page);
	memset(source, 2, self->page);
	ASSERT_EQ(0, madvise(second, self->page, MADV_FREE));
	ASSERT_EQ(0, raw_register(&self->b, source, self->page, RW, &self->key));
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, first, self->page));
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, second, self->page));
	ASSERT_EQ(0, madvise(second, self->page, MADV_PAGEOUT));
	EXPECT_EQ(0, memcmp(source, second, self->page));
}

TEST_F(paging, a_read_only_page_is_read_and_never_written)
{
	char *page = raw_pages(self->page, false), got[sizeof(TEXT)];

	ASSERT_EQ(0, raw_register(&self->b, page, self->page, RW, &self->key));
	ASSERT_EQ(0, raw_put(&self->near, self->key, 0, TEXT, sizeof(TEXT)));
	ASSERT_EQ(0, mprotect(page, self->page, PROT_READ));
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, got, sizeof(got)));
	ASSERT_EQ(-EFAULT, raw_put(&self->near, self->key, 0, "other", 6));
	ASSERT_EQ(-EFAULT, add(&self->near, self->key, 0, 1));
	ASSERT_EQ(-EFAULT, raw_get(&self->near, self->key, 8, page, 8));
	ASSERT_STREQ(TEXT, page);
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, got, sizeof(got)));
	ASSERT_STREQ(TEXT, got);
}

/* A get of an untouched page finds the page of zeros that all processes share. */
TEST_F(paging, a_page_that_was_only_read_shows_later_writes)
{
	char *pages = raw_pages(2 * self->page, false), got[sizeof(TEXT)];

	ASSERT_EQ(0, raw_register(&self->b, pages, 2 * self->page, RW, &self->key));
	ASSERT_EQ(0, raw_get(&self->near, self->key, self->page - 4, got, sizeof(got)));
	strcpy(pages, TEXT);
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, got, sizeof(got)));
	ASSERT_STREQ(TEXT, got);
	ASSERT_EQ(0, raw_put(&self->near, self->key, self->page, TEXT, sizeof(TEXT)));
	ASSERT_STREQ(TEXT, pages + self->page);
	ASSERT_STREQ("", raw_pages(self->page, false));
}

TEST_F(paging, only_the_pages_that_are_used_come_into_being)
{
	size_t len = 1024 * GIB, middle = len / 2;
	char *sparse = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	ASSERT_NE(MAP_FAILED, sparse);
	madvise(sparse, len, MADV_NOHUGEPAGE);
	ASSERT_EQ(0, raw_register(&self->b, sparse, len, RW, &self->key));
	ASSERT_EQ(0, raw_put(&self->near, self->key, middle, TEXT, sizeof(TEXT)));
	ASSERT_TRUE(is_resident(sparse + middle));
	ASSERT_FALSE(is_resident(sparse));
	ASSERT_FALSE(is_resident(sparse + middle - self->page));
	ASSERT_FALSE(is_resident(sparse + middle + self->page));
	ASSERT_STREQ(TEXT, sparse + middle);
}

TEST_F(paging, large_pieces_cross_pages_that_are_there_and_pages_that_are_not)
{
	uint8_t *region = raw_pages(WEFT_RMA_MAX, false), *buf = raw_pages(WEFT_RMA_MAX, false);

	ASSERT_EQ(0, raw_register(&self->b, region, WEFT_RMA_MAX, RW, &self->key));
	for (uint64_t seed = 1; seed < 4; seed++) {
		test_fill(buf, WEFT_RMA_MAX, seed);
		ASSERT_EQ(0, raw_put(&self->near, self->key, 0, buf, WEFT_RMA_MAX));
		ASSERT_TRUE(test_matches(region, WEFT_RMA_MAX, seed));
		ASSERT_EQ(0, madvise(region + seed * self->page, self->page, MADV_DONTNEED));
		ASSERT_EQ(0, madvise(buf, WEFT_RMA_MAX, MADV_DONTNEED));
		ASSERT_EQ(0, raw_get(&self->near, self->key, 0, buf, WEFT_RMA_MAX));
		ASSERT_EQ(0, memcmp(buf, region, WEFT_RMA_MAX));
	}
}

static void *discard_again_and_again(void *page)
{
	for (uint64_t random = test_seed(); ; usleep(test_below(&random, 500)))
		madvise(page, getpagesize(), MADV_DONTNEED);
	return NULL;
}

TEST_F(paging, a_long_atomic_is_whole_while_its_page_comes_and_goes)
{
	uint8_t *page = raw_pages(self->page, false), ones[WEFT_OPERANDS_MAX], old[sizeof(ones)];
	struct weft_rma sum = {
		.op = WEFT_RMA_FETCH, .atomic = WEFT_ATOMIC_SUM, .type = WEFT_TYPE_UINT8,
		.len = sizeof(ones), .source = (uintptr_t)ones, .result = (uintptr_t)old,
	};
	pthread_t thread;

	memset(ones, 1, sizeof(ones));
	ASSERT_EQ(0, raw_register(&self->b, page, self->page, RW, &self->key));
	sum.key = self->key;
	ASSERT_EQ(0, pthread_create(&thread, NULL, discard_again_and_again, page));
	for (unsigned long i = 0; i < test_count(100); i++) {
		ASSERT_EQ(0, raw_rma(&self->near, sum));
		ASSERT_EQ(0, memcmp(old, old + 1, sizeof(old) - 1));
	}
	pthread_cancel(thread);
	pthread_join(thread, NULL);
}

/* Faults that wait for userfaultfd */

/* A process whose region is one page, which comes only when @faults is answered */
struct stuck {
	pid_t pid;
	int faults;
	char *page;
	struct weft_addr addr;
};

static void serve_missing_page(struct stuck *stuck, int node)
{
	struct raw_cdm cdm;
	uint64_t key = KEY;

	stuck->faults = raw_watch_pages(stuck->page, getpagesize());
	raw_open_at(&cdm, node, false, WEFT_ID_AUTO);
	raw_must(raw_register(&cdm, stuck->page, getpagesize(), RW | WEFT_MR_KEY, &key), "region");
	stuck->addr = cdm.addr;
	_exit(raise(SIGSTOP));
}

/* The process stays stopped. Its userfaultfd becomes the caller's too, and so outlives it. */
static struct stuck *start_stuck(int node)
{
	struct stuck *stuck = raw_pages(sizeof(*stuck), true);
	pid_t pid;
	int handle;

	stuck->page = raw_pages(getpagesize(), false);
	pid = test_fork();
	if (!pid)
		serve_missing_page(stuck, node);
	stuck->pid = raw_must(waitpid(pid, NULL, WUNTRACED), "wait");
	handle = raw_must(syscall(SYS_pidfd_open, pid, 0), "pidfd_open");
	stuck->faults = raw_must(syscall(SYS_pidfd_getfd, handle, stuck->faults, 0), "pidfd_getfd");
	close(handle);
	return stuck;
}

static void await_fault(const struct stuck *stuck)
{
	struct uffd_msg message;

	raw_must(read(stuck->faults, &message, sizeof(message)), "read a fault");
}

/* Starts a process that gets from the missing page, and exits with the error. */
static pid_t start_getter(const struct stuck *stuck, int node)
{
	pid_t pid = test_fork();
	char got[sizeof(TEXT)];
	struct raw_cdm cdm;
	struct raw_vc vc;

	if (pid)
		return pid;
	close(stuck->faults);
	raw_open_at(&cdm, node, false, WEFT_ID_AUTO);
	raw_must(raw_dial(&vc, &cdm, &stuck->addr, WEFT_PATH_ANY), "connect");
	_exit(-raw_get(&vc, KEY, 0, got, sizeof(got)) ?: !!strcmp(got, TEXT));
}

/* Whether another process on the target's node has its faults served */
static bool neighbour_is_served(FIXTURE_DATA(paging) * self)
{
	char *page = raw_pages(self->page, false);

	return !raw_register(&self->b, page, self->page, RW, &self->key) &&
	       !raw_put(&self->near, self->key, 0, TEXT, sizeof(TEXT)) && !strcmp(page, TEXT) &&
	       raw_carries(&self->near, &self->far);
}

TEST_F(paging, a_slow_fault_holds_up_nobody_else_and_then_ends_well)
{
	struct stuck *stuck = start_stuck(variant->route.to);
	pid_t getter = start_getter(stuck, variant->route.from);
	struct uffdio_copy copy = {
		.dst = (uintptr_t)stuck->page,
		.src = (uintptr_t)strcpy(raw_pages(self->page, false), TEXT),
		.len = self->page,
	};

	await_fault(stuck);
	ASSERT_TRUE(neighbour_is_served(self));
	ASSERT_EQ(0, raw_ioctl(stuck->faults, UFFDIO_COPY, &copy));
	ASSERT_EQ(0, test_wait(getter));
	test_kill(stuck->pid);
}

TEST_F(paging, a_process_can_get_while_a_peer_waits_for_its_page)
{
	struct stuck own = { .page = raw_pages(self->page, false) };
	char *got = raw_pages(self->page, false);
	uint64_t key = KEY;
	pid_t getter;

	own.faults = raw_watch_pages(own.page, self->page);
	own.addr = self->a.addr;
	ASSERT_EQ(0, raw_register(&self->a, own.page, self->page, RW | WEFT_MR_KEY, &key));
	ASSERT_EQ(0, raw_register(&self->b, TEXT, sizeof(TEXT), WEFT_MR_READ, &self->key));
	getter = start_getter(&own, variant->route.to);
	await_fault(&own);
	self->near.queued = self->near.path == WEFT_PATH_WIRE;
	ASSERT_EQ(0, raw_get(&self->near, self->key, 0, got, sizeof(TEXT)));
	ASSERT_EQ(0, raw_ioctl(own.faults, UFFDIO_COPY, &(struct uffdio_copy){
		.dst = (uintptr_t)own.page, .src = (uintptr_t)got, .len = self->page }));
	ASSERT_EQ(0, test_wait(getter));
}

TEST_F(paging, both_ends_of_an_endless_fault_can_be_killed_and_the_module_stays_for_it)
{
	int64_t users = module_users();
	struct stuck *stuck = start_stuck(variant->route.to);
	pid_t getter = start_getter(stuck, variant->route.from);

	await_fault(stuck);
	test_kill(stuck->pid);
	/* On one node it is the initiator that waits for the page. */
	if (self->near.path == WEFT_PATH_LOCAL) {
		test_kill(getter);
	} else {
		ASSERT_EQ(ECONNRESET, test_wait(getter));
		ASSERT_LT(users, module_users());
	}
	close(stuck->faults);
	ASSERT_TRUE(raw_eventually(module_users() <= users));
	ASSERT_TRUE(neighbour_is_served(self));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 4);
}
