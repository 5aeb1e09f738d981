/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A connection's queues of operations, and giving those their turns. */
#ifndef LIB_MSG_CONN_H
#define LIB_MSG_CONN_H

#include "msg/op.h"

/* Steps every operation on @conn that can go on. */
void wl_conn_pump(struct conn *conn);
/* Queues @op in @list, which is one that waits its turn. @op may have ended on return. */
void wl_op_submit(struct op *op, struct list *list, int (*step)(struct op *op));
/* Queues a new operation of the caller's. An inject that cannot go at once is freed, and fails. */
int wl_op_start(struct op *op, int (*step)(struct op *op));

#endif /* LIB_MSG_CONN_H */
