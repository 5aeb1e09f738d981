// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Swaps a few bytes with a peer, with no connection. Run "datagram TEXT" on one
 * node, and then "datagram TEXT HOST" on another. Each prints the other's text.
 */
#include <error.h>
#include <stdio.h>
#include <string.h>
#include <weft.h>

#define SERVER_ID	7001

static void check(int result, const char *what)
{
	if (result < 0)
		error(1, -result, "%s", what);
}

int main(int argc, char **argv)
{
	const char *host = argc > 2 ? argv[2] : NULL;
	uint32_t id = host ? 0 : SERVER_ID;
	struct weft_exchange exchange;
	char from[WEFT_NAME_STRLEN];
	struct weft_name server;
	struct weft_raw *raw;

	if (argc < 2)
		error(2, 0, "usage: datagram TEXT [HOST]");
	if (host)
		check(weft_resolve(host, SERVER_ID, &server), host);
	check(weft_raw_open(NULL, &raw), "open");
	check(weft_raw_ids_alloc(raw, &id, 1), "take an id");

	/* A post that names no peer waits for anyone. */
	check(weft_raw_post(raw, 1, id, host ? &server : NULL, argv[1], strlen(argv[1])), "post");
	check(weft_raw_wait(raw, NULL, -1, &exchange), "wait");
	check(exchange.status, "exchange");
	printf("%s says: %.*s\n", weft_name_format(&exchange.peer, from), (int)exchange.len,
	       exchange.data);

	check(weft_raw_close(raw), "close");
	return 0;
}
