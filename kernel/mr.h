/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MR_H
#define _WEFT_MR_H

#include "pin.h"

void weft_mrs_init(struct weft_cdm *cdm);
void weft_mrs_close(struct weft_cdm *cdm);
void weft_mrs_exit(struct weft_cdm *cdm);
int weft_mr_register(struct weft_cdm *cdm, struct weft_mr_pin *args);
int weft_mr_close(struct weft_cdm *cdm, const struct weft_mr_key *args);
int weft_mr_set_counter(struct weft_cdm *cdm, const struct weft_mr_counter *args);

/* The first needs cdm->mr_lock, and the others need it for as long as they use its result. */
const struct weft_pin *weft_mr_find(struct weft_cdm *cdm, const struct weft_rma *rma, u64 *offset);
int weft_mr_atomic(const struct weft_pin *pin, u64 offset, const struct weft_rma *rma,
		   void *operands);
/* Returns the region's counter, for weft_rx_count(). */
u32 weft_mr_count(struct weft_cdm *cdm, const struct weft_pin *pin, const struct weft_rma *rma);

#endif /* _WEFT_MR_H */
