// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * For valgrind: receives into fresh heap in every way, and then looks at the bytes. With an
 * argument it also looks at one byte that it has not received.
 */
#include <stdio.h>
#include <stdlib.h>

#include "lib/weft.h"

#define must(call)	check(call, #call)

static struct weft_domain *domains[2];
static struct weft_cq *cqs[2];
static unsigned char source[300000];

static int check(int result, const char *call)
{
	if (result < 0) {
		fprintf(stderr, "%s: error %d\n", call, -result);
		exit(2);
	}
	return result;
}

static void await(int completions)
{
	struct weft_completion entry;

	for (int side = 0; completions; side = !side)
		if (must(weft_cq_read(cqs[side], &entry, 1)))
			completions -= !must(entry.status);
}

static void look_at(unsigned char *bytes, size_t len)
{
	if (bytes[0] != 1 || bytes[len / 2] != 1 || bytes[len - 1] != 1)
		puts("a byte differs");
	free(bytes);
}

int main(int argc, char **argv)
{
	const size_t lens[] = { 8, 20000, sizeof(source) - 1 };
	struct weft_peer *peer;
	struct weft_name name;
	struct weft_ep *eps[2];
	unsigned char *fresh;
	struct weft_mr *mr;
	uint64_t key;

	for (size_t i = 0; i < sizeof(source); i++)
		source[i] = 1;
	for (int i = 0; i < 2; i++) {
		must(weft_domain_open(NULL, &domains[i]));
		must(weft_cq_open(domains[i], 0, &cqs[i]));
		must(weft_ep_open(domains[i], &(struct weft_ep_attr){ .cq = cqs[i] }, &eps[i]));
	}
	must(weft_ep_name(eps[1], &name));
	must(weft_peer_get(eps[0], &name, &peer));

	for (int i = 0; i < 3; i++) {
		fresh = malloc(lens[i] + 1);
		must(weft_recv(eps[1], fresh, lens[i] + 1, NULL));
		must(weft_send(peer, source, lens[i], NULL));
		await(2);
		look_at(fresh, lens[i] + (argc > 1 && i == 2));

		fresh = malloc(lens[i]);
		must(weft_mr_reg(domains[1], source, lens[i], WEFT_ACCESS_REMOTE_READ, &mr));
		must(weft_mr_get_key(mr, &key));
		must(weft_get(peer, fresh, lens[i], 0, key, NULL));
		await(1);
		must(weft_mr_close(mr));
		look_at(fresh, lens[i]);

		fresh = malloc(lens[i]);
		must(weft_mr_reg(domains[1], fresh, lens[i], WEFT_ACCESS_REMOTE_WRITE, &mr));
		must(weft_mr_get_key(mr, &key));
		must(weft_put(peer, source, lens[i], 0, key, NULL));
		await(1);
		must(weft_mr_close(mr));
		look_at(fresh, lens[i]);
	}
	puts("done");
	return 0;
}
