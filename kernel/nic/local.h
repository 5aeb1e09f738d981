/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_LOCAL_H
#define _WEFT_LOCAL_H

#include "vc.h"

int weft_local_connect(struct weft_cdm *cdm, const struct in6_addr *ip,
		       struct weft_vc_connect *args);

#endif /* _WEFT_LOCAL_H */
