// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Files, processes, time and data for the selftests. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support.h"

#define GOLDEN_RATIO	0x9e3779b97f4a7c15ULL

void test_die(const char *format, ...)
{
	int error = errno;
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fflush(stdout);
	fprintf(stderr, "# %s (errno: %s)\n", text, strerror(error));
	_exit(1);
}

void test_write(const char *path, const char *format, ...)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	va_list args;

	va_start(args, format);
	if (fd < 0 || vdprintf(fd, format, args) < 0 || close(fd))
		test_die("write to %s", path);
	va_end(args);
}

void test_write_number(const char *path, int64_t number)
{
	test_write(path, "%" PRId64, number);
}

int64_t test_read_number(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	char line[128];

	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, name, strlen(name))) {
			fclose(file);
			return strtoll(line + strlen(name), NULL, 10);
		}
	}
	test_die("find '%s' in %s", name, path);
}

bool test_readable(int fd, int ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, ms) == 1;
}

pid_t test_fork(void)
{
	pid_t pid;

	fflush(NULL);
	pid = fork();
	if (pid < 0)
		test_die("fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static int wait_for(pid_t pid, int options)
{
	int status;

	while (waitpid(pid, &status, options) < 0) {
		if (errno != EINTR)
			test_die("wait for process %d", pid);
	}
	return status;
}

int test_wait(pid_t pid)
{
	int status = wait_for(pid, 0);

	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void test_kill(pid_t pid)
{
	if (pid <= 0 || kill(pid, SIGKILL))
		test_die("kill process %d", pid);
	wait_for(pid, 0);
}

void test_stop(pid_t pid)
{
	if (pid <= 0 || kill(pid, SIGSTOP) || !WIFSTOPPED(wait_for(pid, WUNTRACED)))
		test_die("stop process %d", pid);
}

bool test_asleep(pid_t tid)
{
	char path[64], line[512];
	const char *name_end;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
	file = fopen(path, "re");
	if (!file || !fgets(line, sizeof(line), file))
		test_die("read %s", path);
	fclose(file);
	name_end = strrchr(line, ')');
	return name_end && !strncmp(name_end, ") S", 3);
}

void test_become(uid_t uid)
{
	int death_signal = 0;

	prctl(PR_GET_PDEATHSIG, &death_signal);
	if (setgroups(0, NULL) || setresgid(uid, uid, uid) || setresuid(uid, uid, uid))
		test_die("become user %u", uid);
	/* A change of user resets both. The sanitizers need to read /proc/self. */
	prctl(PR_SET_PDEATHSIG, death_signal);
	prctl(PR_SET_DUMPABLE, 1);
}

bool test_soak(void)
{
	const char *soak = getenv("WEFT_SOAK");

	return soak && *soak;
}

bool test_on_debug_kernel(void)
{
	const char *kernel = getenv("WEFT_VM_KERNEL");

	return kernel && !strcmp(kernel, "debug");
}

bool test_on_rt_kernel(void)
{
	struct utsname name;

	return !uname(&name) && strstr(name.version, "PREEMPT_RT");
}

bool test_on_kernel_before(int major, int minor)
{
	struct utsname name;
	char release[32];

	snprintf(release, sizeof(release), "%d.%d", major, minor);
	return !uname(&name) && strverscmp(name.release, release) < 0;
}

bool test_on_main_kernel(void)
{
	const char *kernel = getenv("WEFT_VM_KERNEL");

	return kernel && !strcmp(kernel, "6.12");
}

unsigned long test_count(unsigned long count)
{
	return test_on_debug_kernel() ? (count + 29) / 30 : count;
}

unsigned int test_ms(unsigned int ms)
{
	return test_on_debug_kernel() ? ms * 10 : ms;
}

uint64_t test_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

uint64_t test_deadline(unsigned int ms)
{
	return test_now_ms() + test_ms(ms);
}

bool test_expired(uint64_t deadline)
{
	return test_now_ms() > deadline;
}

void test_sleep_ms(unsigned int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000L };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

uint64_t test_seed(void)
{
	const char *text = getenv("WEFT_TEST_SEED");

	return text ? strtoull(text, NULL, 0) : 1;
}

static uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 32) * GOLDEN_RATIO;
	x = (x ^ x >> 29) * GOLDEN_RATIO;
	return x ^ x >> 32;
}

uint64_t test_random(uint64_t *state)
{
	*state += GOLDEN_RATIO;
	return mix(*state);
}

uint64_t test_below(uint64_t *state, uint64_t bound)
{
	return test_random(state) % bound;
}

/* Patterns are made a word at a time, unchecked, or they would be most of a test's time. */
#define PATTERN_WORDS	256

__attribute__((no_sanitize("address", "undefined")))
static void make_words(uint64_t *words, size_t count, uint64_t seed, uint64_t first)
{
	uint64_t x = mix(seed + GOLDEN_RATIO) + first * GOLDEN_RATIO;

	for (size_t i = 0; i < count; i++, x += GOLDEN_RATIO)
		words[i] = x ^ x >> 29;
}

/* Points at the pattern from @offset on, and cuts *@len to what is there. */
static const uint8_t *pattern(uint64_t *words, size_t *len, uint64_t seed, uint64_t offset)
{
	size_t skip = offset % 8;

	if (*len > PATTERN_WORDS * 8 - skip)
		*len = PATTERN_WORDS * 8 - skip;
	make_words(words, (skip + *len + 7) / 8, seed, offset / 8);
	return (const uint8_t *)words + skip;
}

void test_fill_at(void *buf, size_t len, uint64_t seed, uint64_t offset)
{
	uint64_t words[PATTERN_WORDS];

	for (size_t done = 0, n; done < len; done += n) {
		const uint8_t *want;

		n = len - done;
		want = pattern(words, &n, seed, offset + done);
		memcpy((uint8_t *)buf + done, want, n);
	}
}

static void show_bytes(const char *what, const uint8_t *bytes, size_t len)
{
	fprintf(stderr, "# %s", what);
	for (size_t i = 0; i < len && i < 64; i++)
		fprintf(stderr, "%s%02x", i % 8 ? "" : " ", bytes[i]);
	fputc('\n', stderr);
}

bool test_matches_at(const void *buf, size_t len, uint64_t seed, uint64_t offset)
{
	uint64_t words[PATTERN_WORDS] = {};

	for (size_t done = 0, n; done < len; done += n) {
		const uint8_t *want, *got = (const uint8_t *)buf + done;
		size_t i = 0;

		n = len - done;
		want = pattern(words, &n, seed, offset + done);
		if (!memcmp(got, want, n))
			continue;
		while (i < n - 1 && got[i] == want[i])
			i++;
		fprintf(stderr, "# byte %zu of %zu is %#x, not %#x\n", done + i, len, got[i],
			want[i]);
		show_bytes("got ", got + i, n - i);
		show_bytes("want", want + i, n - i);
		return false;
	}
	return true;
}
