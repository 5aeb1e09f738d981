/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Receiving. */
#ifndef LIB_MSG_RECV_H
#define LIB_MSG_RECV_H

#include "msg/objects.h"

static wl_inline bool wl_is_whole(const struct arrival *arrival)
{
	return arrival->type != FRAME_RTS && arrival->have == arrival->seen.len;
}

static inline bool wl_is_being_copied(const struct arrival *arrival)
{
	return arrival->copy && arrival->type == FRAME_RTS;
}

/* NULL if @seen is NULL, or has been received or discarded */
static wl_inline struct arrival *wl_arrival_of(struct weft_arrival *seen)
{
	struct arrival *arrival = seen ? container_of(seen, struct arrival, seen) : NULL;

	return arrival && arrival->state != ARRIVAL_TAKEN ? arrival : NULL;
}

/* The upcall "input" of struct upcalls */
size_t wl_input(struct vc *vc, const uint8_t *bytes, size_t len);
/* Makes a receive, and reserves its entry. */
int wl_recv_new(struct weft_ep *ep, const struct weft_op *from, size_t len, struct op **op);
/* Gives @arrival to the receive @op, which may have ended on return. */
void wl_recv_bind(struct op *op, struct arrival *arrival);
/* Ends the posted receives. */
void wl_recvs_drop(struct weft_ep *ep, int status);

#endif /* LIB_MSG_RECV_H */
