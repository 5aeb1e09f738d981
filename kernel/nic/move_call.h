/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MOVE_CALL_H
#define _WEFT_MOVE_CALL_H

#include "vc.h"

int weft_move_call(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma);
void weft_moves_withdraw(struct weft_vc *vc);
void weft_moves_withdraw_closed(struct weft_cdm *cdm);

#endif /* _WEFT_MOVE_CALL_H */
