/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_LIST_H
#define _WEFT_LIST_H

#include "vc.h"

/* This needs the control lock, */
void weft_vc_describe(struct weft_vc *vc, struct weft_vc_info *info);
/* and this the link's. */
u32 weft_rail_state(struct weft_link *link, const struct weft_rail *rail);

#endif /* _WEFT_LIST_H */
