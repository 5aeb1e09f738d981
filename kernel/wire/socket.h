/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_SOCKET_H
#define _WEFT_WIRE_SOCKET_H

#include "node.h"

extern u16 weft_port;

int weft_sockets_open(struct weft_node *node);
void weft_sockets_close(struct weft_node *node);

bool weft_socket_attend(struct weft_node *node, u8 index, u64 now);
void weft_socket_leave(struct weft_node *node, u8 index);

#endif /* _WEFT_WIRE_SOCKET_H */
