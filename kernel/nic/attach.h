/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ATTACH_H
#define _WEFT_ATTACH_H

#include "cdm.h"

struct weft_cdm *weft_cdm_attach(struct weft_node *node, struct weft_attach *args);

#endif /* _WEFT_ATTACH_H */
