/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Unexpected messages, which weft.h calls held. */
#ifndef LIB_MSG_UNEXPECTED_H
#define LIB_MSG_UNEXPECTED_H

#include "msg/objects.h"

/* Copies a new arrival to the pool. Returns NULL if there is no memory. */
struct arrival *wl_unexpected_add(struct arrival *arrival);
void wl_unexpected_free(struct arrival *msg);
/* The last of @msg's eager payload has come. */
void wl_unexpected_filled(struct arrival *msg);
/* Takes a FRAME_RECALL. WAIT_RETRY changes nothing. */
int wl_take_recall(struct conn *conn, const struct frame *frame);
/* @conn is ending, so its messages get no more payload and send no reply. */
void wl_unexpected_orphan(struct conn *conn);
/* For an endpoint that is closing, but must go on polling: discards all that it has or gets. */
void wl_unexpected_refuse(struct weft_ep *ep);
void wl_unexpected_drop(struct weft_ep *ep);

/* Finishes with an arrival, whether it is new or unexpected. */
static wl_inline void wl_consume(struct arrival *arrival)
{
	if (likely(arrival->state == ARRIVAL_NEW))
		arrival->state = ARRIVAL_TAKEN;
	else
		wl_unexpected_free(arrival);
}

#endif /* LIB_MSG_UNEXPECTED_H */
