/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CONNECT_H
#define _WEFT_CONNECT_H

#include "vc.h"

int weft_connect(struct weft_cdm *cdm, struct weft_vc_connect *args);

/* These need node->lock. */
void weft_connect_input(struct weft_link *link, const struct weft_record *record);
void weft_connect_settle(struct weft_vc *vc);
void weft_connect_hang_up(struct weft_vc *vc, int error);

#endif /* _WEFT_CONNECT_H */
