/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RMA_H
#define _WEFT_RMA_H

#include "mr.h"
#include "vc.h"

int weft_rma(struct weft_cdm *cdm, const struct weft_rma *rma);
u32 weft_rma_bytes_moved(const struct weft_vc *vc);
void weft_rma_release(struct weft_vc *vc);

/* These need the lock of @vc, which is on the wire. */
int weft_rma_widen(struct weft_vc *vc);
void weft_rma_requests(struct weft_vc *vc, struct weft_span *span);
void weft_rma_responses(struct weft_vc *vc, struct weft_span *span);
void weft_rma_acked(struct weft_vc *vc);
void weft_rma_fail(struct weft_vc *vc, int error);
bool weft_rma_awaits_response(const struct weft_vc *vc);

#endif /* _WEFT_RMA_H */
