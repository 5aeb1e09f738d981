/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Closing a connection by agreement, which loses nothing. */
#ifndef LIB_MSG_BYE_H
#define LIB_MSG_BYE_H

#include "msg/objects.h"

/* Asks the peer, soon, to close @conn. That comes to nothing if it is in use. */
void wl_bye_ask(struct conn *conn);
int wl_bye_take(struct conn *conn, const struct frame *frame);
/* For a connection that is @dismissed. Returns whether it is to end now. */
bool wl_bye_answer(struct conn *conn, bool unread);
/* Whether the peer has closed @conn as it was asked to. Its queue has then not begun. */
bool wl_bye_was_granted(const struct conn *conn);

#endif /* LIB_MSG_BYE_H */
