/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The harness for tests of the raw ABI. Nodes are slow to make, so a program's
 * tests share some, and each must leave them idle:
 *
 *	net.node[0], net.node[1]	a clean network
 *	net.node[2], net.node[3]	5% loss, duplication and reordering
 *
 * A test that would change a node for good makes its own. A fixture that is torn
 * down in the parent is in shared memory, so a test's children write to it too.
 */
#ifndef SELFTESTS_RAW_HARNESS_H
#define SELFTESTS_RAW_HARNESS_H

#include <kselftest_harness.h>

#include "raw.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT	TEST_LIMIT

#define RW	(WEFT_MR_READ | WEFT_MR_WRITE)

static struct test_net net;

/* Where the two ends of a test are */
struct raw_route {
	int from;
	int to;
	bool ipv6;
};

#define RAW_LOCAL	{ 0, 0, false }
#define RAW_IPV4	{ 0, 1, false }
#define RAW_IPV6	{ 0, 1, true }
#define RAW_LOSSY_IPV4	{ 2, 3, false }
#define RAW_LOSSY_IPV6	{ 2, 3, true }

static inline void raw_open_at(struct raw_cdm *cdm, int node, bool ipv6, uint32_t id)
{
	raw_must(raw_attach_job(cdm, &net.node[node], WEFT_PTAG_DEFAULT), "attach");
	raw_take_id(cdm, ipv6 ? net.node[node].addr6 : net.node[node].addr4, id);
}

static inline void raw_open_ends(struct raw_cdm *a, struct raw_cdm *b,
				 const struct raw_route *route)
{
	raw_open_at(a, route->from, route->ipv6, WEFT_ID_AUTO);
	raw_open_at(b, route->to, route->ipv6, WEFT_ID_AUTO);
}

/* For a test that changes nodes for good: makes two more, with a CDM on each. */
static inline void raw_open_own(struct test_net *own, struct raw_cdm *a, struct raw_cdm *b)
{
	test_net_create(own, 2);
	raw_open(a, &own->node[0], WEFT_PTAG_DEFAULT);
	raw_open(b, &own->node[1], WEFT_PTAG_DEFAULT);
}

/* Shows what the node holds, if it does not. */
static inline bool raw_becomes_idle(const struct test_node *node, int ms)
{
	if (test_eventually(raw_idle(node), ms))
		return true;
	test_node_run(node, "weftctl status | sed 's/^/# /'");
	return false;
}

/*
 * For FIXTURE_TEARDOWN_PARENT(), when the test's processes have gone. After a
 * failure they may not have, and what they hold is shown without waiting.
 */
static inline bool raw_all_idle(struct __test_metadata *test)
{
	bool idle = true;

	for (int i = 0; i < net.count; i++)
		idle &= raw_becomes_idle(&net.node[i],
					 idle && __test_passed(test) ? RAW_PATIENCE_MS : 0);
	return idle;
}

static pid_t raw_harness_pid;

/* For the next program, however this one's tests have ended */
static inline void raw_stop_sharing(void)
{
	if (getpid() == raw_harness_pid)
		test_share_machine(false);
}

/* @nodes is 2, or 4 to have the lossy pair. */
static inline void raw_nodes_create(int nodes)
{
	static const struct test_netem lossy = { .loss = 5, .duplicate = 5, .reorder = 5 };

	raw_harness_pid = getpid();
	atexit(raw_stop_sharing);
	test_net_create(&net, nodes);
	for (int i = 0; i < nodes; i++) {
		/* Until then a namespace has no weft. */
		close(test_node_open(&net.node[i]));
		if (i < 2)
			continue;
		test_node_offloads_off(&net.node[i]);
		test_node_netem(&net.node[i], &lossy);
	}
}

static inline int raw_main(int argc, char **argv, int nodes)
{
	raw_nodes_create(nodes);
	return test_harness_run(argc, argv);
}

#endif /* SELFTESTS_RAW_HARNESS_H */
