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
