// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times round trips. Run "pingpong" on one node, and then "pingpong HOST" on another. */
#include <error.h>
#include <stdio.h>
#include <time.h>
#include <weft.h>

#define SERVER_ID	7000	/* like a port */
#define ROUNDS		1000

static void check(int result, const char *what)
{
	if (result < 0)
		error(1, -result, "%s", what);
}

/* Waits for the operation whose start returned @started, and returns its peer. */
static struct weft_peer *finish(struct weft_cq *cq, int started, const char *what)
{
	struct weft_completion done;

	check(started, what);
	check(weft_cq_wait(cq, &done, 1, -1), "wait");
	check(done.status, what);
	return done.peer;
}

int main(int argc, char **argv)
{
	const char *host = argc > 1 ? argv[1] : NULL;
	struct weft_ep_attr attr = { .name.id = host ? 0 : SERVER_ID };
	struct timespec start, end;
	struct weft_domain *domain;
	struct weft_peer *peer;
	struct weft_name server;
	struct weft_ep *ep;
	char ball[64] = "ping";

	check(weft_domain_open(NULL, &domain), "open a domain");
	check(weft_cq_open(domain, 0, &attr.cq), "open a queue");
	check(weft_ep_open(domain, &attr, &ep), "open an endpoint");
	if (host) {
		check(weft_resolve(host, SERVER_ID, &server), host);
		check(weft_peer_get(ep, &server, &peer), host);
	}

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < ROUNDS; i++) {
		if (host)
			finish(attr.cq, weft_send(peer, ball, sizeof(ball), NULL), "send");
		peer = finish(attr.cq, weft_recv(ep, ball, sizeof(ball), NULL), "receive");
		if (!host)
			finish(attr.cq, weft_send(peer, ball, sizeof(ball), NULL), "send");
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	if (host)
		printf("%d round trips to %s, %.1f us each\n", ROUNDS, host,
		       ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) /
		       ROUNDS);

	check(weft_ep_close(ep), "close the endpoint");
	check(weft_cq_close(attr.cq), "close the queue");
	check(weft_domain_close(domain), "close the domain");
	return 0;
}
