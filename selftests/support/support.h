/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What every selftest is linked with. A call that returns no status ends the
 * test, with a message, if it fails.
 */
#ifndef SELFTESTS_SUPPORT_H
#define SELFTESTS_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

#include "uapi/weft_admin.h"

/* Prints the message and errno, and fails the calling process. */
void test_die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/*
 * Nodes are network namespaces, held by descriptor, around a bridge:
 *
 *	node[0]  eth0 10.88.0.1 fd88::1 ---+
 *	node[1]  eth0 10.88.0.2 fd88::2 ---+--- bridge, in a namespace of its own
 *	...                                |
 *
 * Faults are made at the bridge, so that a sender cannot see them and they hit
 * single segments. Neighbour entries are permanent. Everything goes when the
 * test's processes do.
 */
#define TEST_NODES_MAX	10

struct test_node {
	int fd;
	int hub;		/* the bridge's namespace */
	int index;
	char ip4[16];		/* "10.88.0.1" */
	char ip6[16];		/* "fd88::1" */
	uint8_t addr4[16];	/* the same, as in struct weft_addr */
	uint8_t addr6[16];
};

struct test_net {
	int home;		/* the namespace of the thread that made it */
	int hub;
	int count;
	struct test_node node[TEST_NODES_MAX];
};

/* Leaves the calling thread where it was. */
void test_net_create(struct test_net *net, int count);
/* Takes the calling thread home. */
void test_net_destroy(struct test_net *net);
/* Replaces a node by a new one with the same addresses, as a reboot would. */
void test_net_restart(struct test_net *net, int index);
/* The same, by a node whose namespace the unprivileged user @owner has made */
void test_net_hand_over(struct test_net *net, int index, uid_t owner);

/* Moves the calling thread. What it has opened stays in the node it was opened in. */
void test_node_enter(const struct test_node *node);
/* The same for a while: returns what test_node_leave() needs. A NULL @node does nothing. */
int test_node_visit(const struct test_node *node);
void test_node_leave(int origin);
/* Opens /dev/weft in @node, without moving the caller. */
int test_node_open(const struct test_node *node);
/* Runs a shell command, in @node unless that is NULL; returns as test_wait() does. */
int test_node_run(const struct test_node *node, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* The same, for a command that must succeed */
#define run_in(node, ...) do {				\
	if (test_node_run(node, __VA_ARGS__))		\
		test_die(__VA_ARGS__);			\
} while (0)
/* Gives lines of commands to one ip(8), which is slow to start. */
void test_node_ip(const struct test_node *node, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Either family, to the 16 bytes of struct weft_addr */
void test_parse_ip(uint8_t *ip, const char *text);

struct test_netem {
	double loss;		/* all three in percent */
	double duplicate;
	double reorder;
	unsigned int delay_us;	/* 1000 if it is 0 and there is reordering */
};

/* Impairs what @node receives; NULL repairs it. Senders should have offloads off. */
void test_node_netem(const struct test_node *node, const struct test_netem *netem);
/* The same for every node, and turns their offloads off. */
void test_net_netem(const struct test_net *net, const struct test_netem *netem);
/* Makes @node put single segments on its link. */
void test_node_offloads_off(const struct test_node *node);
/* Silently drops all that @node sends or is sent, or stops doing so. */
void test_node_blackhole(const struct test_node *node, bool on);
/* Sets the MTU of @node's eth0, and of its port, which drops larger packets silently. */
void test_node_mtu(const struct test_node *node, unsigned int mtu, unsigned int port_mtu);

/*
 * Gives @node the interface eth@nic, on the bridge @lan, with @ip in a /24 or /64 unless that
 * is NULL. Its eth0 is on bridge 0. Neighbours on the new one are found by asking.
 */
void test_node_plug(const struct test_node *node, int nic, int lan, const char *ip);
/* Sets the interface up or down. Other nodes see no change of carrier. */
void test_nic_power(const struct test_node *node, int nic, bool on);
/* As test_node_netem() and test_node_mtu() are for eth0 */
void test_nic_netem(const struct test_node *node, int nic, const struct test_netem *netem);
void test_nic_mtu(const struct test_node *node, int nic, unsigned int mtu, unsigned int port_mtu);

/* In these, a NULL @node is the one that the calling thread is in. */
void test_node_info(const struct test_node *node, struct weft_node_info *info);
uint64_t test_node_stat(const struct test_node *node, unsigned int stat);
void test_node_set(const struct test_node *node, const struct weft_tunables *tunables);
void test_node_death_ms(const struct test_node *node, unsigned int ms);
void test_node_encrypt(const struct test_node *node, bool on);
/* Each letter of @names stands for a key, which is the start of that letter's pattern. */
void test_node_keys(const struct test_node *node, const char *names);

/* Sets the tunable "local" to machine, or back to namespace, as a guest has it. */
void test_share_machine(bool on);

/* What a node sends */

unsigned int test_ifindex(const struct test_node *node, const char *iface);
/* Bytes of any kind, as the interface counts them */
uint64_t test_sent(const struct test_node *node, const char *iface);

/* A UDP or TCP packet, or an aggregate of them */
struct test_packet {
	unsigned int ifindex;
	unsigned int len;	/* with the IP header */
	uint8_t from[16];
	uint8_t dscp;
	uint8_t ecn;
};

/* Returns a descriptor that keeps all that @node sends from now on, by any interface. */
int test_tap_open(const struct test_node *node);
/* Takes the oldest. Returns false if there is none. */
bool test_tap_next(int tap, struct test_packet *packet);

/* Files */

/* Writes to a file that exists, in one call, as /proc and /sys want. */
void test_write(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
void test_write_number(const char *path, int64_t number);
/* The number after @name in a file of such lines, or the first one if @name is "" */
int64_t test_read_number(const char *path, const char *name);
/* Whether poll(2) reports anything for reading within @ms, which is not scaled */
bool test_readable(int fd, int ms);

/* Processes */

/* fork(), with a child that is killed when the calling thread ends. */
pid_t test_fork(void);
/* Returns the exit status, or 128 plus the signal. */
int test_wait(pid_t pid);
/* Sends SIGKILL and reaps. */
void test_kill(pid_t pid);
/* Sends SIGSTOP and returns once the child has stopped. */
void test_stop(pid_t pid);
/* Whether a process or thread is in an interruptible sleep, such as that of poll(2) */
bool test_asleep(pid_t tid);
/* For good: the whole process takes @uid as its user and group, with no capability. */
void test_become(uid_t uid);

/* Time and size. The debug kernel is about 30 times slower than a stock one. */

/* Seconds, for TEST_F_TIMEOUT() */
#define TEST_LIMIT	300
#define TEST_SOAK_LIMIT	(test_soak() ? 3600 : TEST_LIMIT)

/*
 * The shortest death timeout for a peer that has to stay alive; not scaled. A guest's clock
 * runs on while its host runs something else, and the module takes that for silence.
 */
#define TEST_DEATH_MS	5000

/* Whether $WEFT_SOAK asks for the full counts */
bool test_soak(void);
bool test_on_debug_kernel(void);
bool test_on_rt_kernel(void);
bool test_on_kernel_before(int major, int minor);
/* The one that runs what is too long to repeat on the others */
bool test_on_main_kernel(void);
/* @count, or a thirtieth of it, rounded up, on the debug kernel */
unsigned long test_count(unsigned long count);
/* @ms, or ten times that on the debug kernel */
unsigned int test_ms(unsigned int ms);
uint64_t test_now_ms(void);
/* The moment test_ms(@ms) from now, for test_expired() */
uint64_t test_deadline(unsigned int ms);
bool test_expired(uint64_t deadline);
/* Not scaled */
void test_sleep_ms(unsigned int ms);

/* Whether @condition comes true within test_ms(@ms). Sleeps between tries. */
#define test_eventually(condition, ms) ({			\
	uint64_t deadline_ = test_deadline(ms);			\
	bool met_, late_;					\
								\
	/* After a stall it is looked at once more. */		\
	while (late_ = test_expired(deadline_), !(met_ = (condition)) && !late_) \
		test_sleep_ms(1);				\
	met_;							\
})

/* Data */

#define KIB	((size_t)1 << 10)
#define MIB	((size_t)1 << 20)
#define GIB	((size_t)1 << 30)

/* $WEFT_TEST_SEED, or 1. It is the first state for test_random(). */
uint64_t test_seed(void);
uint64_t test_random(uint64_t *state);
/* From 0 to @bound - 1 */
uint64_t test_below(uint64_t *state, uint64_t bound);

/* Each @seed names an endless pattern. These take the @len bytes from @offset of it. */
void test_fill_at(void *buf, size_t len, uint64_t seed, uint64_t offset);
/* Prints the first difference, if there is one. */
bool test_matches_at(const void *buf, size_t len, uint64_t seed, uint64_t offset);

static inline void test_fill(void *buf, size_t len, uint64_t seed)
{
	test_fill_at(buf, len, seed, 0);
}

static inline bool test_matches(const void *buf, size_t len, uint64_t seed)
{
	return test_matches_at(buf, len, seed, 0);
}

/* Buffers come from the heap, so that the sanitizer knows their ends. */
static inline void *blank(size_t len)
{
	void *buf = calloc(len ?: 1, 1);

	if (!buf)
		test_die("allocate %zu bytes", len);
	return buf;
}

static inline void *patterned(size_t len, uint64_t seed)
{
	void *buf = blank(len);

	test_fill(buf, len, seed);
	return buf;
}

/*
 * Makes the @n-th allocation from now fail, once, counting from 1 and over all
 * threads; 0 makes none fail. This covers malloc(), calloc(), realloc(),
 * aligned_alloc() and posix_memalign() in the test and in libweft.
 */
void test_fail_allocation(unsigned long n);
/* Whether that allocation has been reached */
bool test_allocation_failed(void);

#endif /* SELFTESTS_SUPPORT_H */
