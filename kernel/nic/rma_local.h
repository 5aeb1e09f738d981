/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RMA_LOCAL_H
#define _WEFT_RMA_LOCAL_H

#include "vc.h"

int weft_rma_local(struct weft_vc *vc, const struct weft_rma *rma, bool offered);

#endif /* _WEFT_RMA_LOCAL_H */
