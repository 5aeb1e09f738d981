/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MOVE_NOTES_H
#define _WEFT_MOVE_NOTES_H

#include "move.h"

/* These need the lock of @vc, and its CDM's space. */
bool weft_move_tell(struct weft_vc *vc, struct weft_move *move);
bool weft_moves_input(struct weft_vc *vc, u32 len, struct weft_span *span);

#endif /* _WEFT_MOVE_NOTES_H */
