// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The memory of messages that nobody has asked for yet, and slowing their senders down. */
#include <stdlib.h>

#include "op.h"

void *wl_held_alloc(struct conn *conn, size_t size)
{
	struct weft_domain *domain = conn->ep->domain;
	void *memory;

	if (domain->held + size > domain->held_soft && !conn->throttle_wanted) {
		conn->throttle_wanted = true;
		domain->throttling = true;
		wl_conn_schedule(conn);
	}
	if (domain->held + size > domain->held_hard)
		return NULL;
	memory = malloc(size);
	if (memory)
		domain->held += size;
	return memory;
}

static wl_noinline void unthrottle(struct weft_domain *domain)
{
	domain->throttling = false;
	for (uint32_t i = 0; i < domain->conn_slots; i++) {
		struct conn *conn = domain->conns[i];

		if (conn && conn->throttle_wanted) {
			conn->throttle_wanted = false;
			wl_conn_schedule(conn);
		}
	}
}

void wl_held_free(struct weft_domain *domain, void *memory, size_t size)
{
	free(memory);
	domain->held -= size;
	if (unlikely(domain->throttling) && domain->held <= domain->held_soft / 2)
		unthrottle(domain);
}

/* Input that has left a queue that all peers share, so as not to hold the others up */

struct chunk {
	struct link link;
	uint32_t len;
	uint32_t taken;
	uint8_t bytes[];
};

bool wl_backlog_add(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct chunk *chunk = wl_held_alloc(conn, sizeof(*chunk) + len);

	if (!chunk)
		return false;
	chunk->len = len;
	chunk->taken = 0;
	memcpy(chunk->bytes, bytes, len);
	list_append(&conn->wire.backlog, &chunk->link);
	wl_conn_retry(conn);
	return true;
}

static void drop_chunk(struct conn *conn)
{
	struct chunk *chunk = list_pop(&conn->wire.backlog, struct chunk);

	wl_held_free(conn->ep->domain, chunk, sizeof(*chunk) + chunk->len);
}

bool wl_backlog_read(struct conn *conn)
{
	struct chunk *chunk;

	while ((chunk = list_first(&conn->wire.backlog, struct chunk))) {
		size_t taken = wl_input(conn, chunk->bytes + chunk->taken,
					chunk->len - chunk->taken);

		conn->ep->domain->worked |= taken > 0;
		chunk->taken += taken;
		if (chunk->taken < chunk->len) {
			wl_conn_retry(conn);
			return true;
		}
		drop_chunk(conn);
	}
	return false;
}

void wl_backlog_drop(struct conn *conn)
{
	while (conn->wire.backlog.first)
		drop_chunk(conn);
}
