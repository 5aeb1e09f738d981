/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MR_H
#define _WEFT_MR_H

#include "../base/pin.h"
#include "cdm.h"

#define WEFT_RMA_FLAGS	(WEFT_RMA_COUNT | WEFT_RMA_NOTIFY)

/* A CDM's regions */
struct weft_mrs {
	struct weft_pinner pinner;
	rwlock_t lock;		/* guards the rest; read-held while a region is touched */
	atomic_t writers;	/* that wait for the lock */
	struct rb_root tree;
	unsigned int count;
	bool closed;
};

int weft_rma_check(const struct weft_rma *rma);
u32 weft_rma_payload(const struct weft_rma *rma);
void weft_mrs_close(struct weft_cdm *cdm);
int weft_mr_register(struct weft_cdm *cdm, struct weft_mr_pin *args);
int weft_mr_close(struct weft_cdm *cdm, const struct weft_mr_key *args);
int weft_mr_set_counter(struct weft_cdm *cdm, const struct weft_mr_counter *args);

/* The first needs mrs->lock, and the others need it for as long as they use its result. */
const struct weft_pin *weft_mr_find(struct weft_cdm *cdm, const struct weft_rma *rma, u64 *offset);
int weft_mr_atomic(const struct weft_pin *pin, u64 offset, const struct weft_rma *rma,
		   void *operands);
/* Returns the region's counter, for weft_rx_count(). */
u32 weft_mr_count(struct weft_cdm *cdm, const struct weft_pin *pin, const struct weft_rma *rma);

static inline bool weft_rma_fetches(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_GET || rma->op == WEFT_RMA_FETCH;
}

static inline bool weft_rma_is_atomic(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_ATOMIC || rma->op == WEFT_RMA_FETCH;
}

#endif /* _WEFT_MR_H */
