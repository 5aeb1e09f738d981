// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Moves beside a TCP socket, as samples for tools/bench/run: the CPU time that a byte takes,
 * what a second slow link adds to one move, and what another job's moves do to a round trip.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "selftests/support/moves.h"

#define MEGABITS	20
#define DEPTH		4	/* moves in flight */
#define CPU_BYTES	(512 * MIB)
#define SETTLE_MS	2000
#define TRIPS		21
#define SMALL		64

struct pair {
	int out, in;
};

static struct test_net net;

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run_on(int cpu)
{
	cpu_set_t set = {};

	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		test_die("run on CPU %d", cpu);
}

/* From node 0 to node 1 */
static struct pair tcp_open(void)
{
	struct sockaddr_in addr = { .sin_family = AF_INET };
	socklen_t len = sizeof(addr);
	int listener, on = 1;
	struct pair pair;

	memcpy(&addr.sin_addr, net.node[1].addr4 + 12, sizeof(addr.sin_addr));
	test_node_enter(&net.node[1]);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	test_node_enter(&net.node[0]);
	pair.out = socket(AF_INET, SOCK_STREAM, 0);
	if (setsockopt(listener, SOL_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    setsockopt(pair.out, SOL_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&addr, len) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&addr, &len) ||
	    connect(pair.out, (struct sockaddr *)&addr, len))
		test_die("connect by TCP");
	pair.in = accept(listener, NULL, NULL);
	if (pair.in < 0)
		test_die("accept by TCP");
	return pair;
}

/* Returns the process that sends, for ever, from CPU 0. */
static pid_t tcp_flood(struct pair pair)
{
	uint8_t *bytes = patterned(MOVE_LEN, 1);
	pid_t pid = test_fork();

	if (!pid) {
		run_on(0);
		while (send(pair.out, bytes, MOVE_LEN, 0) > 0)
			;
		_exit(1);
	}
	free(bytes);
	return pid;
}

static void tcp_take(struct pair pair, size_t len)
{
	static uint8_t bytes[MOVE_LEN];

	for (; len; len -= MOVE_LEN)
		if (recv(pair.in, bytes, MOVE_LEN, MSG_WAITALL) != MOVE_LEN)
			test_die("receive by TCP");
}

/* For gets, whose bytes go from node 0, by its CPU 0, to node 1 and CPU 1 */
static void weft_open(struct mover *m, struct raw_cdm *cdms, const char *ips0, const char *ips1)
{
	raw_open_on(&cdms[0], &net.node[0], 0, ips0);
	raw_open_on(&cdms[1], &net.node[1], 0, ips1);
	run_on(0);
	mover_join(m, &cdms[1], &cdms[0]);
	run_on(1);
	if (!raw_eventually(mover_uses_tcp(m)))
		test_die("moves do not go by TCP");
}

static void weft_take(struct mover *m, size_t len)
{
	for (size_t i = 0; i < len / MOVE_LEN + DEPTH; i++) {
		if (i >= DEPTH)
			raw_must(mover_await(m), "get");
		if (i < len / MOVE_LEN)
			raw_must(mover_start(m, WEFT_RMA_GET, 0, MOVE_LEN, 0), "start a get");
	}
}

/* Of all CPUs, since the start */
static double busy_seconds(void)
{
	FILE *file = fopen("/proc/uptime", "r");
	double up, idle;

	if (!file || fscanf(file, "%lf %lf", &up, &idle) != 2) /* NOLINT(cert-err34-c) */
		test_die("read /proc/uptime");
	fclose(file);
	return up * (double)sysconf(_SC_NPROCESSORS_ONLN) - idle;
}

static void report_cpu(const char *who, double since)
{
	printf("two nodes, both asleep|CPU time for 1 MiB, us|%s|%.1f\n", who,
	       (busy_seconds() - since) * 1e6 * MIB / CPU_BYTES);
}

/* Nothing polls, so whatever is not idle is the transfer's. */
static void cpu_time(void)
{
	struct pair pair = tcp_open();
	struct raw_cdm cdms[2];
	struct mover m;
	double since;
	pid_t sender;

	weft_open(&m, cdms, "10.88.0.1", "10.88.0.2");
	since = busy_seconds();
	weft_take(&m, CPU_BYTES);
	report_cpu("weft", since);
	if (mover_sum(&m, WEFT_STAT_BULK_TX_BYTES) < CPU_BYTES)
		test_die("moves did not go by TCP");

	sender = tcp_flood(pair);
	tcp_take(pair, 16 * MIB);
	since = busy_seconds();
	tcp_take(pair, CPU_BYTES);
	report_cpu("tcp", since);
	test_kill(sender);
}

static void limit(int nic)
{
	run_in(&net.node[0], "tc qdisc replace dev eth%d root netem rate %dmbit", nic, MEGABITS);
}

static void one_move(const char *who, const char *ips0, const char *ips1)
{
	struct raw_cdm cdms[2];
	struct mover m;
	double start;

	weft_open(&m, cdms, ips0, ips1);
	limit(0);
	limit(1);
	weft_take(&m, MOVE_LEN);
	start = seconds();
	raw_must(mover_start(&m, WEFT_RMA_GET, 0, WEFT_MOVE_MAX, 0) ?: mover_await(&m), "get");
	printf("two links|one move of 4 MiB, Mbit/s|%s|%.1f\n", who,
	       8.0 * WEFT_MOVE_MAX / 1e6 / (seconds() - start));
}

static void two_links(void)
{
	one_move("weft", "10.88.0.1 10.88.1.1", "10.88.0.2 10.88.1.2");
}

static void one_link(void)
{
	one_move("one-link", "10.88.0.1", "10.88.0.2");
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static void report_trips(const char *who, double *trips)
{
	qsort(trips, TRIPS, sizeof(*trips), by_value);
	printf("beside bulk on a slow link|64 B round trip, ms|%s|%.2f\n", who,
	       1e3 * trips[TRIPS / 2]);
}

static void trips_beside_moves(void)
{
	struct raw_cdm cdms[2];
	double trips[TRIPS];
	struct mover m;
	int ready[2];

	if (pipe(ready))
		test_die("make a pipe");
	if (!test_fork()) {
		weft_open(&m, cdms, "10.88.0.1", "10.88.0.2");
		limit(0);
		close(ready[1]);
		weft_take(&m, GIB);
	}
	close(ready[1]);
	test_readable(ready[0], -1);
	raw_open(&cdms[0], &net.node[0], WEFT_PTAG_DEFAULT);
	raw_open(&cdms[1], &net.node[1], WEFT_PTAG_DEFAULT);
	raw_join(&m.near, &cdms[0], &m.far, &cdms[1]);
	test_sleep_ms(SETTLE_MS);
	for (int i = 0; i < TRIPS; i++) {
		double start = seconds();

		if (!raw_write(&m.near, SMALL) || !raw_read_until(&m.far, m.near.sent) ||
		    !raw_write(&m.far, SMALL) || !raw_read_until(&m.near, m.far.sent))
			test_die("a round trip");
		trips[i] = seconds() - start;
		test_sleep_ms(50);
	}
	report_trips("weft", trips);
}

static bool tcp_pass(int from, int to)
{
	uint8_t bytes[SMALL] = {};

	return send(from, bytes, SMALL, 0) == SMALL && recv(to, bytes, SMALL, MSG_WAITALL) == SMALL;
}

static void trips_beside_tcp(void)
{
	struct pair bulk = tcp_open(), small = tcp_open();
	double trips[TRIPS];

	limit(0);
	tcp_flood(bulk);
	if (!test_fork())
		tcp_take(bulk, GIB);
	test_sleep_ms(SETTLE_MS);
	for (int i = 0; i < TRIPS; i++) {
		double start = seconds();

		if (!tcp_pass(small.out, small.in) || !tcp_pass(small.in, small.out))
			test_die("a round trip");
		trips[i] = seconds() - start;
		test_sleep_ms(50);
	}
	report_trips("tcp", trips);
}

/* Each has a process and a network of its own, so that nothing outlasts it. */
int main(void)
{
	static void (*const parts[])(void) = {
		cpu_time, two_links, one_link, trips_beside_moves, trips_beside_tcp,
	};

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		pid_t child = test_fork();

		if (!child) {
			test_net_create(&net, 2);
			test_node_plug(&net.node[0], 1, 1, "10.88.1.1");
			test_node_plug(&net.node[1], 1, 1, "10.88.1.2");
			parts[i]();
			_exit(fflush(stdout) != 0);
		}
		if (test_wait(child))
			test_die("part %zu", i);
	}
	return 0;
}
