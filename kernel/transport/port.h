/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_PORT_H
#define _WEFT_PORT_H

#include "transport.h"

struct weft_conn;

extern struct workqueue_struct *weft_bulk_wq;

int weft_ports_init(void);
void weft_ports_exit(void);
int weft_port_open(struct weft_transport *t, gfp_t gfp);
void weft_port_listen(struct weft_transport *t);
void weft_port_close(struct weft_transport *t);

/* A connection is counted for all its life, and listed for most of it. */
bool weft_port_count(struct weft_conn *conn);
void weft_port_start(struct weft_conn *conn);
void weft_port_befriend(struct weft_conn *conn);
void weft_port_remove(struct weft_conn *conn);
void weft_port_uncount(struct weft_transport *t);

#endif /* _WEFT_PORT_H */
