/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ENVELOPE_H
#define _WEFT_ENVELOPE_H

#include <linux/skbuff.h>

#include "cipher.h"

#define WEFT_SEEN_BITS	1024U

/* The counts that have come, back from the highest */
struct weft_seen {
	u32 top;
	u64 bits[WEFT_SEEN_BITS / 64];
};

struct sk_buff *weft_envelope_wrap(struct weft_cipher *cipher, struct sk_buff *plain, u32 segment,
				   u64 token, u32 count);
bool weft_seen_add(struct weft_seen *seen, u32 count);

#endif /* _WEFT_ENVELOPE_H */
