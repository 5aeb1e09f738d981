/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The pool of memory for unexpected messages, and the credit that bounds it. */
#ifndef LIB_MSG_CREDIT_H
#define LIB_MSG_CREDIT_H

#include "msg/objects.h"

/* What counts against the pool's caps */
static inline size_t wl_pool_used(const struct weft_domain *domain)
{
	return domain->pool.bytes + domain->paths.backlog_bytes;
}

/* Whether the peer has used enough credit for it to be worth returning */
static wl_inline bool wl_credit_due(const struct conn *conn)
{
	return conn->owed >= conn->ep->domain->pool.credit / 4;
}

void wl_pool_init(struct pool *pool, const struct weft_domain_attr *attr);
/* Memory for an unexpected message of @peer's, which has come by @conn */
void *wl_pool_alloc(struct conn *conn, struct weft_peer *peer, size_t size);
void wl_pool_free(struct weft_peer *peer, void *memory, size_t size);
/* Returns what credit the peer may have back. The result is as for an operation's step. */
int wl_credit_give(struct conn *conn);
int wl_credit_take(struct conn *conn, const struct frame *frame);

#endif /* LIB_MSG_CREDIT_H */
