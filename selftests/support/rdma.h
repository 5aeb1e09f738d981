/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The verbs path, for the fixtures of pair.h. Soft-RoCE works only in the initial
 * namespace, so both sides are there, on one device. Or else $WEFT_TEST_HERE and
 * $WEFT_TEST_THERE are the addresses of two guests that have a device each: see mirror.h.
 */
#ifndef SELFTESTS_RDMA_H
#define SELFTESTS_RDMA_H

#include <arpa/inet.h>
#include <fcntl.h>

#include "pair.h"

#define RDMA_NODE	(TEST_NODES_MAX - 1)

/* The program must call rdma_main(). */
#define ON_VERBS(fixture)	ROUTE(fixture, verbs, WEFT_VIA_VERBS, RDMA_NODE, RDMA_NODE, false)

/* It takes both libraries to make queue pairs, so a side cannot be busy at first contact. */
static inline bool needs_both_to_connect(const struct route *route)
{
	return route->path == WEFT_VIA_VERBS;
}

static inline void pause_b(const struct side *a, const struct side *b, const struct route *route)
{
	if (needs_both_to_connect(route) && !converse(a, b))
		test_die("the sides cannot talk");
	side_pause(b);
}

static inline void rdma_node_open(struct test_node *node, const char *ip4)
{
	struct weft_domain *domain;

	node->fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	inet_pton(AF_INET6, "::ffff:0:0", node->addr4);
	inet_pton(AF_INET, ip4, node->addr4 + 12);

	/* This loads libibverbs, once for all the tests. */
	must(weft_domain_open(&(struct weft_domain_attr){ .path = WEFT_VIA_VERBS }, &domain));
	must(weft_domain_close(domain));
}

static inline void rdma_node_create(struct test_node *node)
{
	static const char *const steps[] = {
		"modprobe -a dummy ib_uverbs rdma_rxe",
		"! ip link delete rdma0 2>/dev/null || sleep 1",
		"ip link add rdma0 up type dummy",
		"ip address add 10.89.0.1/24 dev rdma0",
		"ip address add fd89::1/64 dev rdma0 nodad",
		"rdma link add rxe0 type rxe netdev rdma0",
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (test_node_run(NULL, "%s", steps[i]))
			test_die("%s", steps[i]);
	rdma_node_open(node, "10.89.0.1");
	inet_pton(AF_INET6, "fd89::1", node->addr6);
}

static pid_t rdma_owner;

/* The harness exits by itself. */
static inline void rdma_node_destroy(void)
{
	if (getpid() == rdma_owner)
		test_node_run(&net.node[RDMA_NODE], "rdma link delete rxe0; ip link delete rdma0");
}

/* As raw_main(). The module has no part in this path, so one kernel runs it. */
static inline int rdma_main(int argc, char **argv, int nodes)
{
	const char *here = getenv("WEFT_TEST_HERE"), *there = getenv("WEFT_TEST_THERE");
	char *args[64] = { argv[0], "-V", "verbs" };

	if (here && there) {
		rdma_node_open(&net.node[RDMA_NODE], here);
		mirror_open(here, there, progress);
		return test_harness_run(argc, argv);
	}
	if (!test_on_main_kernel()) {
		for (int i = 1; i < argc && i < 60; i++)
			args[i + 2] = argv[i];
		return raw_main(argc < 60 ? argc + 2 : 62, args, nodes);
	}
	raw_nodes_create(nodes);
	rdma_node_create(&net.node[RDMA_NODE]);
	rdma_owner = getpid();
	atexit(rdma_node_destroy);
	return test_harness_run(argc, argv);
}

#endif /* SELFTESTS_RDMA_H */
