// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Writes into the memory of a process that makes no call to receive it. Run "put"
 * on one node, and then "put HOST TEXT" on another. The first prints the text.
 */
#include <error.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define TARGET_ID	7002
#define KEY		42	/* agreed beforehand; a key that weft chooses must be sent */

struct board {
	char text[256];
	uint64_t written;
};

static void check(int result, const char *what)
{
	if (result < 0)
		error(1, -result, "%s", what);
}

static void be_target(struct weft_domain *domain)
{
	static struct board board;
	struct weft_mr_attr region = {
		.iov = &(struct iovec){ &board, sizeof(board) }, .iov_count = 1,
		.access = WEFT_ACCESS_REMOTE_WRITE, .flags = WEFT_REG_KEY, .key = KEY,
	};
	struct weft_ep_attr attr = { .name.id = TARGET_ID };
	struct weft_mr *mr;
	struct weft_ep *ep;

	check(weft_mr_regv(domain, &region, &mr), "register");
	check(weft_ep_open(domain, &attr, &ep), "open an endpoint");
	while (!__atomic_load_n(&board.written, __ATOMIC_ACQUIRE))
		usleep(10000);
	printf("%.*s\n", (int)sizeof(board.text), board.text);
	check(weft_ep_close(ep), "close the endpoint");
	check(weft_mr_close(mr), "close the region");
}

static void write_to(struct weft_domain *domain, const char *host, const char *text)
{
	struct weft_ep_attr attr = {};
	struct weft_completion done;
	struct weft_name target;
	struct weft_peer *peer;
	const uint64_t one = 1;
	struct weft_ep *ep;

	check(weft_cq_open(domain, 0, &attr.cq), "open a queue");
	check(weft_ep_open(domain, &attr, &ep), "open an endpoint");
	check(weft_resolve(host, TARGET_ID, &target), host);
	check(weft_peer_get(ep, &target, &peer), host);

	/* They take effect in this order, so the flag is never seen before the text. */
	check(weft_put(peer, text, strnlen(text, offsetof(struct board, written)), 0, KEY, NULL),
	      "put");
	check(weft_atomic(peer, WEFT_AMO_WRITE, WEFT_UINT64, &one, NULL, NULL,
			  offsetof(struct board, written), KEY, NULL), "set the flag");
	for (int i = 0; i < 2; i++) {
		check(weft_cq_wait(attr.cq, &done, 1, -1), "wait");
		check(done.status, host);
	}
	check(weft_ep_close(ep), "close the endpoint");
	check(weft_cq_close(attr.cq), "close the queue");
}

int main(int argc, char **argv)
{
	struct weft_domain *domain;

	if (argc != 1 && argc != 3)
		error(2, 0, "usage: put [HOST TEXT]");
	check(weft_domain_open(NULL, &domain), "open a domain");
	if (argc == 1)
		be_target(domain);
	else
		write_to(domain, argv[1], argv[2]);
	check(weft_domain_close(domain), "close the domain");
	return 0;
}
