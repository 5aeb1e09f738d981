/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_NETNS_H
#define _WEFT_NETNS_H

#include "node.h"

int weft_nodes_init(void);
void weft_nodes_exit(void);
struct weft_node *weft_node_get(struct net *net);
void weft_nodes_each(void (*visit)(struct weft_node *node, u32 ptag), u32 ptag);

#endif /* _WEFT_NETNS_H */
