/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A side in a process of its own, at the far end of a route, to be stopped or
 * killed. It serves a region, and sends every message back to where it came from.
 */
#ifndef SELFTESTS_REMOTE_H
#define SELFTESTS_REMOTE_H

#include <signal.h>
#include <sys/mman.h>

#include "pair.h"

#define REMOTE_BYTES	(2 * MIB)	/* in its region, and in a message at most */

/* It is in memory that the two processes share. */
struct remote {
	uint8_t region[REMOTE_BYTES];
	struct weft_name name;
	uint64_t key;
	pid_t pid;
	uint32_t ready;
};

static inline void remote_echo(struct side *side)
{
	void *buf = raw_pages(REMOTE_BYTES, false);

	must(weft_recv(side->ep, buf, REMOTE_BYTES, NULL));
	for (;;) {
		struct weft_completion entry;

		must(weft_cq_wait(side->cq, &entry, 1, -1));
		if (entry.event == WEFT_EV_RECV && !entry.status)
			must(weft_send(entry.peer, buf, entry.len, NULL));
		else if (entry.event != WEFT_EV_REMOTE_WRITE)
			must(weft_recv(side->ep, buf, REMOTE_BYTES, NULL));
	}
}

/* If @prepare is set it runs first in the new process, which then has no region. */
static inline struct remote *remote_start(const struct route *route, void (*prepare)(void))
{
	struct remote *remote = raw_pages(sizeof(*remote), true);
	pid_t pid = side_fork();

	if (!pid) {
		struct weft_mr *mr;
		struct side side;

		test_node_enter(route_node(route, true));
		if (prepare)
			prepare();
		side_open(&side, NULL, &(struct side_attr){
			.domain.path = route->path, .ep.name = route_name(route, true, 0),
		});
		if (!prepare) {
			must(register_stable(&side, remote->region, REMOTE_BYTES, REMOTE_RW, &mr));
			must(weft_mr_get_key(mr, &remote->key));
		}
		remote->name = side.name;
		__atomic_store_n(&remote->ready, 1, __ATOMIC_RELEASE);
		remote_echo(&side);
	}
	remote->pid = pid;
	if (!raw_eventually(load_acquire(&remote->ready)))
		test_die("the remote side did not start");
	remote->key = mirrored(remote->key);
	return remote;
}

static inline void remote_kill(struct remote *remote)
{
	test_kill(remote->pid);
	munmap(remote, sizeof(*remote));
}

/* Whether @len bytes sent to @peer, which is a remote side, come back */
static inline bool echoes(const struct side *side, struct weft_peer *peer, size_t len)
{
	return carries_to(side, peer, side, len);
}

#endif /* SELFTESTS_REMOTE_H */
