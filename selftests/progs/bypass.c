// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: bypass SENDER_NETNS RECEIVER_NETNS COUNT
 *
 * One thread passes small messages from one domain to another. For whoever traces
 * it, it writes "begin" before those that count and "end" after them.
 */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define WINDOW		256
#define WARM_UP		1000

struct end {
	struct weft_domain *domain;
	struct weft_cq *cq;
	struct weft_ep *ep;
};

static int check(int result, const char *what)
{
	if (result < 0)
		error(1, -result, "%s", what);
	return result;
}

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

static void pass(const struct end *from, struct weft_peer *peer, const struct end *to,
		 uint64_t count)
{
	uint64_t out[WINDOW][8] = {}, in[WINDOW][8], started = 0, sent = 0, received = 0;
	struct weft_completion done;

	for (uint64_t i = 0; i < WINDOW && i < count; i++)
		check(weft_recv(to->ep, in[i], sizeof(*in), NULL), "receive");
	while (sent < count || received < count) {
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

static void say(const char *line)
{
	if (write(STDOUT_FILENO, line, strlen(line)) < 0)
		error(1, errno, "write");
}

int main(int argc, char **argv)
{
	struct weft_peer *peer;
	struct weft_name name;
	struct end from, to;

	if (argc != 4)
		error(2, 0, "usage: bypass SENDER_NETNS RECEIVER_NETNS COUNT");
	from = open_in(argv[1]);
	to = open_in(argv[2]);
	check(weft_ep_name(to.ep, &name), "name");
	check(weft_peer_get(from.ep, &name, &peer), "peer");
	pass(&from, peer, &to, WARM_UP);
	say("begin\n");
	pass(&from, peer, &to, strtoull(argv[3], NULL, 0));
	say("end\n");
	return 0;
}
