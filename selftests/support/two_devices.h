/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Two nodes with an RDMA device each, in one guest. Soft-RoCE works only in the initial
 * namespace, so the devices are there, on a bridge of their own. They have the nodes' addresses,
 * and so the nodes' routes name them:
 *
 *	net.node[0]  eth0 10.88.0.1 --- bridge 0 --- 10.88.0.2 eth0  net.node[1]
 *	       rxe0  eth5 10.88.0.1 --- bridge 1 --- 10.88.0.2 eth6  rxe1
 */
#ifndef SELFTESTS_TWO_DEVICES_H
#define SELFTESTS_TWO_DEVICES_H

#include <sys/mman.h>

#include "pair.h"
#include "verbs_shim.h"

#define DEVICE_NIC(index)	(5 + (index))

/* Nothing is forced, and the shim's devices pass for hardware. */
#define ON_TWO_DEVICES(fixture)	ROUTE(fixture, devices, WEFT_VIA_ANY, 0, 1, false)

static struct test_node devices_home;
static pid_t devices_owner;

static inline bool device_exists(int index)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/infiniband/rxe%d", index);
	return !access(path, F_OK);
}

static inline void device_add(int index)
{
	run_in(&devices_home, "rdma link add rxe%d type rxe netdev eth%d", index,
	       DEVICE_NIC(index));
}

static inline int64_t device_counter(int index, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/class/infiniband/rxe%d/ports/1/hw_counters/lifespan",
		 index);
	test_write_number(path, 0);
	snprintf(path, sizeof(path), "/sys/class/infiniband/rxe%d/ports/1/hw_counters/%s", index,
		 name);
	return test_read_number(path, "");
}

/* Replaces the sides by two that may use only their own nodes' devices. */
static inline void name_devices(struct side *a, struct side *b, const struct route *route)
{
	setenv("WEFT_RDMA", "rxe0", 1);
	pair_reopen(a, b, route, false, (struct side_attr){});
	setenv("WEFT_RDMA", "rxe1", 1);
	pair_reopen(b, a, route, true, (struct side_attr){});
}

static inline bool is_via(const struct side *side, enum weft_path path)
{
	return peer_info(side->peer).path == path;
}

/* Whether the two connect, and both move to queue pairs */
static inline bool take_verbs(const struct side *a, const struct side *b)
{
	return converse(a, b) && soon(is_via(a, WEFT_VIA_VERBS) && is_via(b, WEFT_VIA_VERBS)) &&
	       converse(a, b);
}

/* Whether the two talk by the wire, with no queue pairs left, and the log has said @words */
static inline bool take_wire(const struct side *a, const struct side *b, const char *words)
{
	int log = memfd_create("log", 0), usual = dup(STDERR_FILENO);
	char text[2048] = "";
	bool good;

	dup2(log, STDERR_FILENO);
	good = converse(a, b) &&
	       soon(pread(log, text, sizeof(text) - 1, 0) > 0 && strstr(text, words));
	good = good && converse(a, b) && soon(!shim.qp_count) && carries(a, b, LARGE);
	dup2(usual, STDERR_FILENO);
	close(usual);
	close(log);
	if (!good)
		fprintf(stderr, "# the log: %s\n", text);
	return good && is_via(a, WEFT_VIA_WIRE) && is_via(b, WEFT_VIA_WIRE);
}

/* Whether a put and a get of @len bytes at the start of @region both do their work */
static inline bool puts_and_gets(const struct side *side, const struct region *region, size_t len)
{
	static uint64_t seed;
	void *out = patterned(len, ++seed), *in = blank(len);
	bool good = !outcome(side, weft_put(side->peer, out, len, 0, region->key, NULL)) &&
		    !outcome(side, weft_get(side->peer, in, len, 0, region->key, NULL)) &&
		    test_matches(region->bytes, len, seed) && test_matches(in, len, seed);

	free(out);
	free(in);
	return good;
}

/* Has @a look up @b's @region, and take the answer. */
static inline void introduce(const struct side *a, const struct side *b,
			     const struct region *region)
{
	if (!puts_and_gets(a, region, 8) || !converse(a, b) || !converse(a, b))
		test_die("the region cannot be reached");
}

/* The harness exits by itself. */
static inline void devices_destroy(void)
{
	if (getpid() == devices_owner)
		test_node_run(&devices_home, "for n in 0 1; do rdma link delete rxe$n; "
			      "ip link delete eth$((n + %d)); done", DEVICE_NIC(0));
}

static inline int devices_main(int argc, char **argv)
{
	struct weft_domain *domain;

	unsetenv("WEFT_LOG");
	raw_nodes_create(2);
	devices_home = (struct test_node){ .fd = net.home, .hub = net.hub, .index = 2 };
	devices_owner = getpid();
	atexit(devices_destroy);
	run_in(NULL, "modprobe -a ib_uverbs rdma_rxe");
	for (int i = 0; i < SHIM_DEVICES; i++) {
		char path[64];

		test_node_plug(&devices_home, DEVICE_NIC(i), 1, net.node[i].ip4);
		snprintf(path, sizeof(path), "/proc/sys/net/ipv4/conf/eth%d/accept_local",
			 DEVICE_NIC(i));
		test_write_number(path, 1);
		snprintf(path, sizeof(path), "/proc/sys/net/ipv4/conf/eth%d/arp_ignore",
			 DEVICE_NIC(i));
		test_write_number(path, 1);
		device_add(i);
	}
	/* This loads libibverbs, once for all the tests. */
	must(weft_domain_open(&(struct weft_domain_attr){ .path = WEFT_VIA_VERBS }, &domain));
	must(weft_domain_close(domain));
	return test_harness_run(argc, argv);
}

#endif /* SELFTESTS_TWO_DEVICES_H */
