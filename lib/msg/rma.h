/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One-sided operations. */
#ifndef LIB_MSG_RMA_H
#define LIB_MSG_RMA_H

#include "msg/objects.h"

/* An inject of one buffer and one piece, which therefore needs no copy */
int wl_put_now(struct weft_peer *peer, const struct weft_op *from, const struct weft_span *span);

/* The upcalls "piece_done", "window_lost" and "written" of struct upcalls */
void wl_piece_done(struct vc *vc, uint64_t cookie, int status);
void wl_window_lost(struct vc *vc, uint64_t cookie, size_t offset);
bool wl_remote_write(struct vc *vc, const struct weft_rx_write *write);

#endif /* LIB_MSG_RMA_H */
