/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_AUTH_H
#define _WEFT_WIRE_AUTH_H

#include <linux/skbuff.h>

#include "node.h"

void weft_auth_set_keys(struct weft_node *node, const struct weft_keys *keys);
void weft_auth_sign(struct weft_node *node, void *packet, u32 size);
void weft_auth_sign_packet(struct weft_node *node, struct sk_buff *skb);
bool weft_auth_check(struct weft_node *node, const void *packet, u32 size);

#endif /* _WEFT_WIRE_AUTH_H */
