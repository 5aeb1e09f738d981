/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The wire path: sending through the module's send queue. What the module receives comes
 * by the receive ring, which path/path.c reads, since it has every path's events as well.
 */
#ifndef LIB_PATH_WIRE_WIRE_H
#define LIB_PATH_WIRE_WIRE_H

#include "path/common/vc.h"

/* A cookie with this bit is the stream's, and has its position. A piece's cookie never has it. */
#define COOKIE_STREAM	(1ULL << 63)

/* These are as their namesakes in path/path.h. */
void *wl_wire_reserve(struct vc *vc, uint32_t len);
void wl_wire_submit(struct vc *vc, uint32_t len, uint32_t flags);
int wl_wire_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		  uint32_t flags);
bool wl_wire_write_lazily(struct vc *vc, const struct frame *head);
void wl_wire_hasten(struct vc *vc);
/* Puts a piece on a region in the send queue, or returns false. */
bool wl_wire_queue_piece(struct vc *vc, const struct weft_rma *piece, uint32_t flags);

/* Does a kick that was put off: at the end of a poll if it is due, or else @now. */
void wl_wire_flush(struct paths *paths, bool now);
/* Has the module say when the peer has the stream up to @position. */
void wl_wire_ask(struct vc *vc, uint32_t position);
/* Takes the module's answer. */
void wl_wire_signalled(struct vc *vc, const struct weft_cqe *cqe);

#endif /* LIB_PATH_WIRE_WIRE_H */
