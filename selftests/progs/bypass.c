// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: bypass SENDER_NETNS RECEIVER_NETNS COUNT [polled [one-sided]]
 *
 * One thread passes small messages from one domain to another. For whoever traces
 * it, it writes "begin" before those that count and "end" after them.
 *
 * With "polled" it plays the module's poller, which must be off: it clears NEED_KICK
 * for good, and drains the send queue itself, through the descriptor POLLER_FD.
 * With "one-sided" it makes puts, atomics and gets instead.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <weft.h>

#include "msg/objects.h"
#include "traced.h"

#define WINDOW		256
#define WARM_UP		1000
#define POLLER_FD	99
#define POLLER_PERIOD	64	/* turns */

struct end {
	struct weft_domain *domain;
	struct weft_cq *cq;
	struct weft_ep *ep;
};

static const struct weft_ctl *polled;

static struct end open_in(const char *netns)
{
	struct end end;

	if (setns(open(netns, O_RDONLY), CLONE_NEWNET))
		error(1, errno, "%s", netns);
	check(weft_domain_open(NULL, &end.domain), "open a domain");
	check(weft_cq_open(end.domain, 0, &end.cq), "open a queue");
	check(weft_ep_open(end.domain, &(struct weft_ep_attr){ .cq = end.cq }, &end.ep),
	      "open an endpoint");
	return end;
}

static void become_poller(const struct device *device)
{
	if (dup2(device->fd, POLLER_FD) < 0)
		error(1, errno, "dup2");
	/* The watch timer writes the flags once more, as it stops. */
	while (load_acquire(&device->ctl->sq_flags) & WEFT_SQ_WATCHED)
		sched_yield();
	store_relaxed(&device->ctl->sq_flags, 0);
	polled = device->ctl;
}

static void poll_queue(void)
{
	if (load_relaxed(&polled->sq_flags) & WEFT_SQ_NEED_KICK)
		error(1, 0, "NEED_KICK is back: a send has kicked, or the module's poller is on");
	if (load_relaxed(&polled->sq_head) != polled->sq_tail &&
	    lseek(POLLER_FD, 0, WEFT_SEEK_KICK))
		error(1, errno, "drain the send queue");
}

static void pass(const struct end *from, struct weft_peer *peer, const struct end *to,
		 uint64_t count)
{
	uint64_t out[WINDOW][8] = {}, in[WINDOW][8], started = 0, sent = 0, received = 0;
	struct weft_completion done;

	for (uint64_t i = 0; i < WINDOW && i < count; i++)
		check(weft_recv(to->ep, in[i], sizeof(*in), NULL), "receive");
	for (uint64_t turn = 1; sent < count || received < count; turn++) {
		if (polled && turn % POLLER_PERIOD == 0)
			poll_queue();
		if (started < count && started - sent < WINDOW && started - received < WINDOW) {
			unsigned int slot = started % WINDOW;

			out[slot][0] = started++;
			check(weft_send(peer, out[slot], sizeof(*out), NULL), "send");
		}
		if (check(weft_cq_read(from->cq, &done, 1), "read")) {
			check(done.status, "send");
			sent++;
		}
		if (check(weft_cq_read(to->cq, &done, 1), "read")) {
			check(done.status, "receive");
			if (in[received % WINDOW][0] != received)
				error(1, 0, "message %lu is wrong", received);
			if (received++ + WINDOW < count)
				check(weft_recv(to->ep, done.buf, sizeof(*in), NULL), "receive");
		}
	}
}

static void reach(const struct end *from, struct weft_peer *peer, const struct end *to,
		  uint64_t count)
{
	static uint64_t word, old, got, key;
	struct weft_completion done;
	struct weft_mr *mr;

	if (!key)
		check(weft_mr_reg(to->domain, &word, sizeof(word),
				  WEFT_ACCESS_REMOTE_READ | WEFT_ACCESS_REMOTE_WRITE, &mr) ?:
		      weft_mr_get_key(mr, &key), "register");
	for (uint64_t i = 0; i < count; i++) {
		check(weft_put(peer, &i, sizeof(i), 0, key, NULL), "put");
		check(weft_atomic(peer, WEFT_AMO_SUM, WEFT_UINT64, &i, NULL, &old, 0, key, NULL),
		      "add");
		check(weft_get(peer, &got, sizeof(got), 0, key, NULL), "get");
		for (int left = 3; left; left -= check(weft_cq_read(from->cq, &done, 1), "read"))
			if (polled)
				poll_queue();
		if (old != i || got != 2 * i)
			error(1, 0, "round %lu is wrong", i);
	}
}

int main(int argc, char **argv)
{
	struct weft_peer *peer;
	struct weft_name name;
	struct end from, to;

	if (argc < 4 || argc > 6)
		error(2, 0, "usage: bypass SENDER_NETNS RECEIVER_NETNS COUNT [polled [one-sided]]");
	from = open_in(argv[1]);
	to = open_in(argv[2]);
	check(weft_ep_name(to.ep, &name), "name");
	check(weft_peer_get(from.ep, &name, &peer), "peer");
	pass(&from, peer, &to, WARM_UP);
	if (argc == 6)
		reach(&from, peer, &to, 1);
	if (argc >= 5)
		become_poller(&from.domain->paths.device);
	say("begin\n");
	(argc == 6 ? reach : pass)(&from, peer, &to, strtoull(argv[3], NULL, 0));
	say("end\n");
	return 0;
}
