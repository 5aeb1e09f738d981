/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_GREETING_H
#define _WEFT_WIRE_GREETING_H

#include "link.h"

void weft_greeting_send(struct weft_link *link);
void weft_greeting_input(struct weft_node *node, const struct weft_ends *ends,
			 const struct weft_greeting *greeting);
void weft_greeting_reset(struct weft_node *node, const struct weft_ends *ends, u64 token);
void weft_greeting_bounced(struct weft_node *node, const struct weft_ends *ends,
			   const struct weft_greeting *quoted);

#endif /* _WEFT_WIRE_GREETING_H */
