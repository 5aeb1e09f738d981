/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_PAIRING_H
#define _WEFT_PAIRING_H

#include <linux/bits.h>

#include "../net/scope.h"
#include "format.h"

#define WEFT_ADDRESSES_MAX	10	/* at each end of a link */

/* Beside the bits of addresses, in a set of them: whether a caller has named its interfaces */
#define WEFT_STRICT		BIT(WEFT_ADDRESSES_MAX)
#define WEFT_LAX		BIT(WEFT_ADDRESSES_MAX + 1)

struct weft_link;

/* The first is the one that carried the handshake. */
struct weft_addresses {
	unsigned int count;
	struct weft_address at[WEFT_ADDRESSES_MAX];
};

/* The addresses of a link's two ends. Each set has a bit for each local one. */
struct weft_pairing {
	struct weft_addresses local;
	struct weft_addresses remote;
	u32 users[WEFT_ADDRESSES_MAX + 2];	/* the callers that have each bit */
	u16 offered;		/* those that have any */
	u16 told;		/* to the peer */
	bool complete;		/* the peer has told of addresses, and has no more on their way */
	u64 due;		/* when pairs are next looked for */
};

/* All under the control lock */
void weft_pairing_init(struct weft_pairing *pairing, const struct weft_ends *ends);
u16 weft_pairing_enter(struct weft_pairing *pairing, const struct weft_scope *scope);
void weft_pairing_hold(struct weft_link *link, u16 locals);
void weft_pairing_release(struct weft_link *link, u16 locals);
void weft_pairing_input(struct weft_link *link, const struct weft_record *record);
void weft_pairing_run(struct weft_link *link, u64 now);

#endif /* _WEFT_PAIRING_H */
