/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SCOPE_H
#define _WEFT_SCOPE_H

#include "route.h"
#include "uapi/weft.h"

/* Of an address that belongs to the node, and to no one way out, such as a /32 on lo */
#define WEFT_SPEED_ROUTED	U32_MAX

struct weft_address {
	struct in6_addr ip;
	u32 megabits;		/* of its interface, or 0 if that is not known */
};

/* The addresses of this node that a caller uses. A zeroed one leaves it all to the routes. */
struct weft_scope {
	u32 vrf;
	bool only;		/* no other address or interface will do */
	u8 count;
	u16 offered;		/* for rails: a bit for the first of each interface and family */
	struct weft_address at[WEFT_LOCALS_MAX];
};

int weft_scope_make(struct weft_scope *scope, struct net *net, const struct weft_locals *locals);

#endif /* _WEFT_SCOPE_H */
