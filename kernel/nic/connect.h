/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CONNECT_H
#define _WEFT_CONNECT_H

#include "cdm.h"

int weft_set_locals(struct weft_cdm *cdm, const struct weft_locals *locals);
int weft_connect(struct weft_cdm *cdm, struct weft_vc_connect *args);

#endif /* _WEFT_CONNECT_H */
