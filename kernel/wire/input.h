/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_INPUT_H
#define _WEFT_WIRE_INPUT_H

#include <linux/skbuff.h>

#include "node.h"

void weft_input(struct weft_node *node, struct sk_buff *skb, u8 socket);

#endif /* _WEFT_WIRE_INPUT_H */
