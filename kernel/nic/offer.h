/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_OFFER_H
#define _WEFT_OFFER_H

#include "mr.h"

/* The caller stays in the space of @cdm from one to the other. */
int weft_offer_enter(struct weft_cdm *cdm, u32 vc, const struct weft_rma *rma,
		     struct weft_cursor *cursor);
void weft_offer_leave(struct weft_cdm *cdm, const struct weft_rma *rma);

#endif /* _WEFT_OFFER_H */
