// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Regions follow the address space. A writer process puts, gets and adds without a pause,
 * while the test changes the pages under its region, in one way for each test.
 *
 * A pipe holds on to pages that are replaced, and so shows any byte that lands there late.
 * Pages that only move must lose no put and no addition.
 */
#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/swap.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "support/pair.h"

#define PAGES		8
#define WORDS		(page_size / sizeof(uint64_t))
#define LEN		(PAGES * page_size)
#define ROUNDS		(test_soak() ? 2000 : 4 + test_count(20))
#define DISK		"/tmp/remap-disk"
#define PAGEMAP_PFN	((1ULL << 55) - 1)

/* The words of each page. The writer's puts fill the rest with the number of its pass. */
enum { SUM, TOKEN, STAMPS };

static size_t page_size;

/* What the two processes share */
struct board {
	uint64_t changes;	/* odd while one is under way */
	uint64_t token;
	uint64_t calm;		/* @changes, during the latest pass that met none */
	uint64_t stamp;		/* of such a pass, stored before @calm */
	uint64_t sums[PAGES];	/* additions that have succeeded */
	uint64_t stop;
};

struct scene {
	uint64_t *region;
	int fd;			/* of what is mapped there, or -1 */
	uint64_t random;
	size_t first, count;	/* the pages of this round's change */
	pid_t child;
	uint64_t effects;	/* that show the change to have happened */
};

struct kind {
	void (*prepare)(struct scene *scene);	/* may be NULL */
	void (*change)(struct scene *scene);
	bool replaces;		/* the process no longer has the old pages there */
	bool erases;		/* and the new ones are empty */
	bool forbids;		/* for a moment, so that operations may fail */
};

/* The writer */

struct pass {
	uint64_t *out, *in, old[PAGES];
	size_t words;		/* that it gets */
};

/* Starts operations of random sizes on every page, and returns how many. */
static int start_pass(const struct side *side, struct pass *pass, uint64_t key, uint64_t *random)
{
	for (size_t page = 0; page < PAGES; page++) {
		size_t at = page * page_size, all = WORDS - STAMPS;
		size_t words = test_below(random, 2) ? all : 1 + test_below(random, all);

		must(weft_put(side->peer, pass->out, 8 * words, at + 8 * STAMPS, key, NULL));
		must(weft_atomic(side->peer, WEFT_AMO_SUM, WEFT_UINT64, &(uint64_t){ 1 }, NULL,
				 &pass->old[page], at, key, &pass->old[page]));
		must(weft_put(side->peer, pass->out, 8 * (all - words), at + 8 * (STAMPS + words),
			      key, NULL));
	}
	pass->words = test_below(random, 2) ? PAGES * WORDS : 1 + test_below(random, 400);
	must(weft_get(side->peer, pass->in, 8 * pass->words, 0, key, NULL));
	return 3 * PAGES + 1;
}

/* Returns how many failed. */
static int end_pass(const struct side *side, struct pass *pass, int count, struct board *board)
{
	int failed = 0;

	while (count--) {
		struct weft_completion entry = next(side);

		if (entry.status && entry.status != -EFAULT)
			test_die("an operation ends with %d", entry.status);
		failed += !!entry.status;
		if (entry.context && !entry.status)
			board->sums[(uint64_t *)entry.context - pass->old]++;
	}
	return failed;
}

static bool read_back(const struct pass *pass, uint64_t stamp, uint64_t token)
{
	for (size_t i = 0; i < pass->words; i++) {
		size_t word = i % WORDS;

		if (pass->in[i] != (word == SUM ? pass->old[i / WORDS] + 1 :
				    word == TOKEN ? token : stamp))
			return false;
	}
	return true;
}

static void write_on(const struct route *route, const struct weft_name *name, uint64_t key,
		     const struct kind *kind, struct board *board)
{
	struct pass pass = { .out = raw_pages(page_size, false), .in = raw_pages(LEN, false) };
	uint64_t random = test_seed();
	struct side side;

	route_open(&side, route, false, (struct side_attr){});
	side.peer = peer_named(&side, name);
	for (uint64_t stamp = 1; !load_acquire(&board->stop); stamp++) {
		uint64_t changes = load_acquire(&board->changes), token = board->token;
		bool calm;
		int failed;

		for (size_t i = 0; i < WORDS; i++)
			pass.out[i] = stamp;
		failed = end_pass(&side, &pass, start_pass(&side, &pass, key, &random), board);
		full_barrier();
		calm = changes % 2 == 0 && changes == load_acquire(&board->changes);
		if (failed && (calm || !kind->forbids))
			test_die("pass %lu fails on pages that are there", stamp);
		if ((calm || (!kind->erases && !failed)) && !read_back(&pass, stamp, token))
			test_die("pass %lu gets back something else", stamp);
		if (calm) {
			store_release(&board->stamp, stamp);
			store_release(&board->calm, changes);
		}
	}
	_exit(0);
}

/* The changes */

static void *start_of(const struct scene *scene)
{
	return scene->region + scene->first * WORDS;
}

static size_t size_of(const struct scene *scene)
{
	return scene->count * page_size;
}

static void map_at(void *at, size_t len, int fd)
{
	int flags = MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);

	if (mmap(at, len, PROT_READ | PROT_WRITE, flags, fd, 0) != at)
		test_die("map");
}

static void map_over(struct scene *scene)
{
	map_at(start_of(scene), size_of(scene), -1);
}

static void unmap(struct scene *scene)
{
	must(munmap(start_of(scene), size_of(scene)));
	map_over(scene);
}

static void move_away(struct scene *scene)
{
	size_t len = size_of(scene);
	void *to = raw_pages(len, false);

	for (size_t at = 0; at < len; at += page_size)
		if (mremap(start_of(scene) + at, page_size, page_size,
			   MREMAP_MAYMOVE | MREMAP_FIXED, to + at) != to + at)
			test_die("mremap");
	map_over(scene);
	must(munmap(to, len));
}

static void discard(struct scene *scene)
{
	must(madvise(start_of(scene), size_of(scene), MADV_DONTNEED));
}

/* For as long as the child lives, the old pages are its own. */
static void fork_child(struct scene *scene)
{
	scene->child = side_fork();
	if (!scene->child)
		pause();
}

static void protect(struct scene *scene)
{
	void *copy = blank(size_of(scene));

	must(mprotect(start_of(scene), size_of(scene), PROT_READ));
	memcpy(copy, start_of(scene), size_of(scene));
	test_sleep_ms(1);
	if (memcmp(copy, start_of(scene), size_of(scene)))
		test_die("a read-only page has changed");
	must(mprotect(start_of(scene), size_of(scene), PROT_READ | PROT_WRITE));
	free(copy);
}

static void map_file(struct scene *scene, int fd)
{
	scene->fd = must(fd);
	must(ftruncate(fd, LEN));
	map_at(scene->region, LEN, fd);
}

static void in_memory_file(struct scene *scene)
{
	map_file(scene, memfd_create("region", 0));
}

static void truncate_file(struct scene *scene)
{
	must(ftruncate(scene->fd, scene->first * page_size));
	must(ftruncate(scene->fd, LEN));
}

static void on_disk(struct scene *scene)
{
	map_file(scene, open(DISK "/region", O_RDWR | O_CREAT | O_TRUNC | O_DIRECT, 0600));
}

static void write_back(struct scene *scene)
{
	must(fsync(scene->fd));
}

/* A page that was just swapped in waits in its CPU's batch, and only that CPU can take it. */
static void swap_out(struct scene *scene)
{
	int64_t before = test_read_number("/proc/vmstat", "pswpout");

	for (int cpu = 0; cpu < get_nprocs(); cpu++) {
		cpu_set_t one = {};

		CPU_SET(cpu, &one);
		must(sched_setaffinity(0, sizeof(one), &one));
		must(madvise(start_of(scene), size_of(scene), MADV_PAGEOUT));
	}
	scene->effects += test_read_number("/proc/vmstat", "pswpout") > before;
}

static uint64_t frame_of(const void *page)
{
	int fd = must(open("/proc/self/pagemap", O_RDONLY));
	uint64_t entry;

	must(pread(fd, &entry, sizeof(entry), (uintptr_t)page / page_size * sizeof(entry)));
	close(fd);
	return entry & PAGEMAP_PFN;
}

/* This is the one way to have a given page migrated on a machine with one node. */
static void migrate(struct scene *scene)
{
	uint64_t before = frame_of(start_of(scene));

	if (!madvise(start_of(scene), page_size, MADV_SOFT_OFFLINE))
		scene->effects += frame_of(start_of(scene)) != before;
}

/* The checks */

/* Returns the end of a pipe from which the present pages of the change can be read twice. */
static int hold_pages(const struct scene *scene)
{
	struct iovec pages = { start_of(scene), size_of(scene) }, twice[] = { pages, pages };
	int ends[2];

	must(pipe(ends));
	if (vmsplice(ends[1], twice, 2, 0) != 2 * (ssize_t)size_of(scene))
		test_die("hold pages");
	close(ends[1]);
	return ends[0];
}

static void read_all(int fd, void *to, size_t len)
{
	if (read(fd, to, len) != (ssize_t)len)
		test_die("read");
}

/* A file is read from its disk, which a page that was not marked dirty never reaches. */
static const uint64_t *contents(const struct scene *scene, const struct kind *kind, void *buf)
{
	if (kind->prepare != on_disk)
		return scene->region;
	must(lseek(scene->fd, 0, SEEK_SET));
	read_all(scene->fd, buf, LEN);
	return buf;
}

static bool has_stamps_from(const uint64_t *words, uint64_t stamp)
{
	for (size_t i = 0; i < PAGES * WORDS; i++)
		if (i % WORDS >= STAMPS && load_relaxed(&words[i]) < stamp)
			return false;
	return true;
}

static void await_calm_pass(const struct board *board, pid_t writer)
{
	siginfo_t info = {};

	if (!soon(load_acquire(&board->calm) == board->changes ||
		  waitid(P_PID, writer, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid) ||
	    info.si_pid)
		test_die("the writer has stopped");
}

static void play_round(struct scene *scene, const struct kind *kind, struct board *board,
		       pid_t writer)
{
	uint8_t *then = raw_pages(2 * LEN, false), *now = then + LEN;
	uint64_t stamp;
	int old = -1;

	scene->first = test_below(&scene->random, PAGES);
	scene->count = 1 + test_below(&scene->random, PAGES - scene->first);
	usleep(test_below(&scene->random, 2000));
	if (kind->replaces)
		old = hold_pages(scene);

	store_release(&board->changes, board->changes + 1);
	full_barrier();
	kind->change(scene);
	if (kind->replaces)
		read_all(old, then, size_of(scene));
	board->token += kind->erases;
	for (size_t page = 0; kind->erases && page < PAGES; page++)
		scene->region[page * WORDS + TOKEN] = board->token;
	store_release(&board->changes, board->changes + 1);

	await_calm_pass(board, writer);
	if (kind->replaces) {
		read_all(old, now, size_of(scene));
		if (memcmp(then, now, size_of(scene)))
			test_die("bytes have landed in a page that was replaced");
		close(old);
	}
	stamp = load_acquire(&board->stamp);
	if (!has_stamps_from(contents(scene, kind, now), stamp))
		test_die("a put that has completed is not there");
	if (scene->child)
		test_kill(scene->child);
	must(munmap(then, 2 * LEN));
}

/* Returns whether no addition is lost. */
static bool race(const struct side *side, const struct route *route, struct kind kind)
{
	struct scene scene = { .region = raw_pages(LEN, false), .fd = -1, .random = test_seed() };
	bool counts_effects = kind.change == swap_out || kind.change == migrate, whole = true;
	struct board *board = raw_pages(sizeof(*board), true);
	const uint64_t *words;
	struct weft_mr *mr;
	uint64_t key;
	pid_t writer;

	if (kind.prepare)
		kind.prepare(&scene);
	must(weft_mr_reg(side->domain, scene.region, LEN, REMOTE_RW, &mr));
	must(weft_mr_get_key(mr, &key));
	board->changes = 2;
	writer = side_fork();
	if (!writer) {
		/* A page that two processes share is not swapped out. */
		must(munmap(scene.region, LEN));
		write_on(route, &side->name, key, &kind, board);
	}

	await_calm_pass(board, writer);
	while ((counts_effects ? scene.effects : board->changes / 2) < ROUNDS) {
		if (board->changes > 100 * ROUNDS)
			test_die("the pages do not move");
		play_round(&scene, &kind, board, writer);
	}
	store_release(&board->stop, 1);
	if (side_wait(writer))
		test_die("the writer has failed");

	words = contents(&scene, &kind, raw_pages(LEN, false));
	for (size_t page = 0; page < PAGES; page++)
		whole &= kind.erases ? words[page * WORDS + SUM] <= board->sums[page] :
				       words[page * WORDS + SUM] == board->sums[page];
	must(weft_mr_close(mr));
	if (scene.fd >= 0)
		close(scene.fd);
	return whole;
}

PAIR_FIXTURE(remap);
ON_EVERY_PATH(remap);

#define RACE(name, ...)								\
	TEST_F_TIMEOUT(remap, operations_follow_##name, TEST_SOAK_LIMIT)	\
	{									\
		ASSERT_TRUE(race(&self->b, &variant->route,			\
				 (struct kind){ __VA_ARGS__ }));		\
	}									\
	struct name##_needs_a_semicolon

RACE(munmap, .change = unmap, .replaces = true, .erases = true, .forbids = true);
RACE(mremap, .change = move_away, .replaces = true, .erases = true, .forbids = true);
RACE(a_fixed_mapping, .change = map_over, .replaces = true, .erases = true);
RACE(discarding, .change = discard, .replaces = true, .erases = true);
RACE(truncation, in_memory_file, truncate_file, true, true, true);
RACE(a_fork, .change = fork_child, .replaces = true);
RACE(mprotect, .change = protect, .forbids = true);
RACE(swapping, .change = swap_out);
RACE(migration, .change = migrate);
RACE(writeback, .prepare = on_disk, .change = write_back);

int main(int argc, char **argv)
{
	int status;

	page_size = getpagesize();
	run_in(NULL, "[ -b /dev/ram1 ] || modprobe brd rd_nr=2 rd_size=16384");
	run_in(NULL, "mkfs.ext2 -qFb %zu /dev/ram0 && mkswap -q /dev/ram1", page_size);
	run_in(NULL, "mkdir -p " DISK " && mount -t ext2 /dev/ram0 " DISK);
	must(swapon("/dev/ram1", 0));
	status = raw_main(argc, argv, 2);
	must(swapoff("/dev/ram1"));
	must(umount(DISK));
	return status;
}
