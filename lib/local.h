/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The local path: a pair of rings in a mailbox that the two ends have mapped. */
#ifndef LIB_LOCAL_H
#define LIB_LOCAL_H

#include "conn.h"
#include "ring.h"

struct mailbox {
	struct ring_end rx;
	struct ring_end tx;
	struct conn *conn;
	bool hot;		/* in domain->hot */
	bool used;		/* since the last sweep */
	uint32_t taken;		/* bytes of the record at @rx */
	uint32_t peer_bit;
	struct weft_bell *peer_bell;
	void *map;
	size_t map_size;
};

void wl_mailbox_ring_bell(struct mailbox *mailbox);
/* Returns whether it left something, having arranged to go on. */
bool wl_mailbox_read(struct mailbox *mailbox);
void wl_bell_answer(struct weft_domain *domain);
/* Stops polling the mailboxes that have been idle since the last sweep, or @all. */
void wl_mailboxes_sweep(struct weft_domain *domain, bool all);

static wl_inline void wl_mailbox_submit(struct mailbox *mailbox, uint32_t len)
{
	if (unlikely(ring_submit(&mailbox->tx, len)))
		wl_mailbox_ring_bell(mailbox);
}

#endif /* LIB_LOCAL_H */
