/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Messages whose payload stays with the sender until a receive has been found. */
#ifndef LIB_MSG_RENDEZVOUS_H
#define LIB_MSG_RENDEZVOUS_H

#include "msg/objects.h"

/* Writes @frame, which describes the send @op, as an RTS. The result is as for a step. */
int wl_rendezvous_send(struct op *op, struct long_frame *frame);
/* Goes on with a receive that has op->moved bytes, and perhaps a window. */
void wl_rendezvous_fetch(struct op *op);
/* The last piece of a receive's window has ended. */
void wl_window_read(struct op *op);
/* Ends a receive that has all its bytes, after telling a sender that wants to know. */
void wl_received(struct op *op);
/* Takes a frame that names an operation. An error ends the connection. */
int wl_take_reply(struct conn *conn, const struct long_frame *frame);

#endif /* LIB_MSG_RENDEZVOUS_H */
