/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_LOCAL_H
#define _WEFT_LOCAL_H

#include "vc.h"

int weft_local_connect(struct weft_cdm *cdm, const struct in6_addr *ip,
		       struct weft_vc_connect *args);
int weft_local_map(struct weft_cdm *cdm, struct weft_vc_map *args);
int weft_local_wake(struct weft_cdm *cdm, const struct weft_vc_handle *args);
struct weft_vc *weft_local_twin(struct weft_vc *vc);
u32 weft_local_waits(const struct weft_vc *vc);

#endif /* _WEFT_LOCAL_H */
