/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Peers, and the start and end of their connections. */
#ifndef LIB_MSG_PEER_H
#define LIB_MSG_PEER_H

#include "msg/objects.h"

void wl_peers_init(struct weft_ep *ep);
void wl_peers_disconnect(struct weft_ep *ep, int status);
void wl_peers_destroy(struct weft_ep *ep);
/* Nothing may name @peer any more. */
void wl_peer_free(struct weft_peer *peer);
/* Frees a forgetful endpoint's peer, if it has no connection and no context. */
void wl_peer_forget(struct weft_peer *peer);

/* Gives the connection that an operation on @peer takes, starting one if need be. */
int wl_conn_get(struct weft_peer *peer, struct conn **conn);
/* The upcalls "opened" and "redundant" of struct upcalls */
int wl_conn_opened(struct paths *paths, uint32_t handle, const struct weft_rx_open *open);
void wl_conn_redundant(struct vc *vc, uint64_t node);
/* Whether an older connection is left. Once none is, tells the endpoint of the connect. */
bool wl_conn_is_behind(struct conn *conn);
/* For a connect that has no handle. @conn may be gone on return. */
void wl_conn_redial(struct conn *conn);
/* Ends @conn and reports the end. If there is no room for the report, it is retried. */
void wl_conn_end(struct conn *conn);
/* Ends all of @peer's connections, with @status for their operations, and calls no hook. */
void wl_conns_drop(struct weft_peer *peer, int status);

#endif /* LIB_MSG_PEER_H */
