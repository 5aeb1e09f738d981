/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CALL_H
#define _WEFT_CALL_H

#include "link.h"

#define WEFT_CALLEE_ADDRESSES	(1 + WEFT_OTHERS_MAX)

/* The node of identity @node, by any of its addresses; or with @node 0, whichever has the first */
struct weft_callee {
	u64 node;
	unsigned int count;
	struct in6_addr at[WEFT_CALLEE_ADDRESSES];
};

/* All under the control lock */
int weft_call(struct weft_transport *t, const struct weft_callee *callee,
	      const struct weft_scope *scope, struct weft_caller *caller,
	      const struct weft_payer *payer);
void weft_call_by(struct weft_link *link, const struct weft_scope *scope,
		  struct weft_caller *caller);
void weft_call_end(struct weft_caller *caller);
struct weft_caller *weft_call_owner(struct weft_caller *caller);
bool weft_link_serves(struct weft_link *link, const struct weft_scope *scope);

#endif /* _WEFT_CALL_H */
