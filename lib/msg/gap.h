/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gaps: messages that were lost with a connection. */
#ifndef LIB_MSG_GAP_H
#define LIB_MSG_GAP_H

#include "msg/objects.h"

/* The gaps that a connection's end has to report, with their entries reserved */
struct gaps {
	bool send;
	bool recv;
};

/* The endpoint at the other end of @conn is the one that @open names. */
void wl_gap_meet(struct conn *conn, const struct weft_rx_open *open);
/* For a connection that is about to end with @status. WAIT_RETRY changes nothing. */
int wl_gaps_find(struct conn *conn, int status, struct gaps *gaps);
void wl_gaps_report(struct weft_peer *peer, int status, struct gaps gaps);
/* Whether sends have failed before any endpoint was met, and the caller has yet to read so */
bool wl_gap_is_unread(const struct weft_peer *peer);
/* Sets conn->cleared, unless there is a gap. Returns 0, or how to wait. */
int wl_gap_clear(struct conn *conn);
/* Takes a FRAME_GAP. */
int wl_gap_take(struct conn *conn);

/* The error that new operations on @conn get, or 0 */
static inline int wl_gap_error(const struct conn *conn)
{
	return conn->vc.state == VC_OPEN && !conn->behind && !conn->cleared ? conn->peer->gap : 0;
}

#endif /* LIB_MSG_GAP_H */
