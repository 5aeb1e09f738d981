/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sending. */
#ifndef LIB_MSG_SEND_H
#define LIB_MSG_SEND_H

#include "msg/objects.h"

/* weft_sendv(), unchecked. An inject may be as long as SMALL_MAX. */
int wl_send(struct weft_peer *peer, const struct weft_op *op, size_t len);
/* The same for an inject with no counter, on an open connection. Returns false if it would wait. */
bool wl_send_at_once(struct conn *conn, const struct weft_op *op, size_t len);
/* Makes a send or a one-sided operation: within the send depth, with an entry and a connection. */
int wl_op_new_outgoing(struct weft_peer *peer, const struct weft_op *from, size_t len,
		       size_t extra, struct op **op);
/* Recalls the sends that need it. See wl_age_later(). */
void wl_sends_age(struct weft_domain *domain);

#endif /* LIB_MSG_SEND_H */
