/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MOVE_DATA_H
#define _WEFT_MOVE_DATA_H

#include "move.h"

extern const struct weft_bulk_ops weft_move_bulk_ops;

/* These need the lock of @vc, and its CDM's space. */
void weft_moves_ship_by_lane(struct weft_vc *vc);
void weft_move_release(struct weft_vc *vc, struct weft_move *move);
void weft_move_land(struct weft_vc *vc, u64 tag, u32 len, u32 at, struct weft_span *span);
void weft_move_sealed(struct weft_vc *vc, u64 tag);

#endif /* _WEFT_MOVE_DATA_H */
