// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A rank for weftctl to look at: "rank ID HABIT [HOST PEER_ID]..." has the endpoint ID, and
 * sends to each peer for ever, a message once the last has been received. It prints "up" once it
 * can be reached. By its HABIT, it
 *
 *	receives	what comes
 *	hoards		polls, but posts no receive
 *	sleeps		never polls
 */
#include <error.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define PEERS_MAX	128
#define SIZE		8192
#define PAUSE_US	40000

static char outgoing[SIZE], incoming[SIZE];

static void check(int result, const char *what)
{
	if (result < 0)
		error(1, -result, "%s", what);
}

static uint32_t parse_id(const char *text)
{
	return strtoul(text, NULL, 10);
}

static int send_to(struct weft_peer *peer, void *context)
{
	struct iovec iov = { outgoing, SIZE };
	struct weft_op op = {
		.iov = &iov, .iov_count = 1, .flags = WEFT_OP_RECEIVED, .context = context,
	};

	return weft_sendv(peer, &op);
}

/* An operation's context is its flag of being under way. */
static void reap(struct weft_cq *cq)
{
	struct weft_completion done;

	check(weft_cq_wait(cq, &done, 1, -1), "wait");
	do {
		if (done.context)
			*(bool *)done.context = false;
	} while (weft_cq_read(cq, &done, 1) > 0);
}

int main(int argc, char **argv)
{
	bool sending[PEERS_MAX] = {}, receiving = false;
	struct weft_peer *peers[PEERS_MAX];
	struct weft_ep_attr attr = {};
	int count = (argc - 3) / 2;
	struct weft_domain *domain;
	struct weft_name name;
	struct weft_ep *ep;

	if (argc < 3 || argc % 2 == 0 || count > PEERS_MAX)
		error(2, 0, "usage: rank ID receives|hoards|sleeps [HOST PEER_ID]...");
	attr.name.id = parse_id(argv[1]);
	check(weft_domain_open(NULL, &domain), "open a domain");
	check(weft_cq_open(domain, 0, &attr.cq), "open a queue");
	check(weft_ep_open(domain, &attr, &ep), "open an endpoint");
	for (int i = 0; i < count; i++) {
		check(weft_resolve(argv[3 + 2 * i], parse_id(argv[4 + 2 * i]), &name), "resolve");
		check(weft_peer_get(ep, &name, &peers[i]), "get a peer");
	}
	puts("up");
	fflush(stdout);
	while (!strcmp(argv[2], "sleeps"))
		pause();

	for (;; reap(attr.cq)) {
		if (count)
			usleep(PAUSE_US);
		for (int i = 0; i < count; i++)
			if (!sending[i])
				sending[i] = !send_to(peers[i], &sending[i]);
		if (!strcmp(argv[2], "receives"))
			receiving = receiving || !weft_recv(ep, incoming, SIZE, &receiving);
	}
}
