/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RMA_CALL_H
#define _WEFT_RMA_CALL_H

#include "cdm.h"

int weft_rma(struct weft_cdm *cdm, struct weft_rma *rma);

#endif /* _WEFT_RMA_CALL_H */
