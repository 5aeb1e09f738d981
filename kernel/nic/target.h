/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_TARGET_H
#define _WEFT_TARGET_H

#include "vc.h"

void weft_target_release(struct weft_vc *vc);

/* These need the lock of @vc. */
void weft_target_input(struct weft_vc *vc, struct weft_span *span);
void weft_target_acked(struct weft_vc *vc);

#endif /* _WEFT_TARGET_H */
