/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ENVELOPE_H
#define _WEFT_ENVELOPE_H

#include "link.h"

/* None of these is called with a lock. */
struct sk_buff *weft_envelope_wrap(struct weft_chan *chan, struct sk_buff *plain, u32 segment,
				   u32 count);
struct sk_buff *weft_envelope_close(struct weft_link *link, struct sk_buff *skb, u32 clear);
bool weft_envelope_open(struct weft_chan *chan, void *packet, u32 clear, u32 size);

#endif /* _WEFT_ENVELOPE_H */
