/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Passing faults, for tests on the nodes of raw_harness.h: a firewall, and a lack of memory. */
#ifndef SELFTESTS_HARDSHIP_H
#define SELFTESTS_HARDSHIP_H

#include <fcntl.h>

#include "pair.h"

#define FAILSLAB	"/sys/kernel/debug/failslab/"

/*
 * While it is @on, whatever @from sends to @to draws "port unreachable", as from a firewall
 * that rejects. It goes to @decoy, a node with no weft, which answers in the name of @to.
 */
static inline void reject(const struct test_node *from, const struct test_node *to,
			  const struct test_node *decoy, bool on)
{
	if (on)
		run_in(decoy, "ip address replace %s/32 dev lo", to->ip4);
	run_in(from, "ip neighbour replace %s dev eth0 lladdr 02:88:00:00:00:%02x", to->ip4,
	       (on ? decoy : to)->index + 1);
}

/* How many ICMP errors @node has had. The calling thread is left there. */
static inline unsigned long icmp_errors(const struct test_node *node)
{
	char line[1024], *at = NULL;
	unsigned long count = 0;
	FILE *file;

	test_node_enter(node);
	file = fopen("/proc/thread-self/net/snmp", "re");
	while (!at && file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Icmp: ", 6) && line[6] <= '9')
			at = line + 6;
	if (!at)
		test_die("read the ICMP counters");
	/* InDestUnreachs is the fourth. */
	for (int i = 0; i < 4; i++)
		count = strtoul(at, &at, 10);
	fclose(file);
	return count;
}

/* Sets the quota of bytes of every user's default jobs, and returns what it was. */
static inline uint64_t set_bytes_quota(const struct test_node *node, uint64_t limit)
{
	struct weft_node_info info;
	uint64_t old;

	test_node_info(node, &info);
	old = info.tunables.user_limit[WEFT_QUOTA_BYTES];
	info.tunables.user_limit[WEFT_QUOTA_BYTES] = limit;
	test_node_set(node, &info.tunables);
	return old;
}

/* How much of it this user has, in all nodes. One of its domains must be open in @node. */
static inline uint64_t bytes_used(const struct test_node *node)
{
	struct weft_job_info job;
	int fd = test_node_open(node);

	if (raw_list(fd, WEFT_LIST_JOBS, &job, sizeof(job), 1) != 1)
		test_die("list the jobs");
	close(fd);
	return job.used[WEFT_QUOTA_BYTES];
}

#endif /* SELFTESTS_HARDSHIP_H */
