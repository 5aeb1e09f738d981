/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_INITIATOR_H
#define _WEFT_INITIATOR_H

#include "vc.h"

int weft_initiator_call(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma);
void weft_initiator_release(struct weft_vc *vc);

/* These need the lock of @vc. */
int weft_initiator_queue(struct weft_vc *vc, const struct weft_rma *rma, const void *payload,
			 bool silent);
int weft_initiator_conclude(struct weft_vc *vc, const struct weft_rma *rma);
void weft_initiator_input(struct weft_vc *vc, struct weft_span *span);
void weft_initiator_fail(struct weft_vc *vc, int error);

#endif /* _WEFT_INITIATOR_H */
