/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CQ_H
#define _WEFT_CQ_H

#include "cdm.h"

struct weft_cq {
	spinlock_t lock;	/* guards the indices */
	struct weft_cqe *entries;
	u32 size;
	u32 tail;
	u32 reserved;
};

/* Softirqs must be off. Each reservation is used up by one of the others. */
bool weft_cq_reserve(struct weft_cdm *cdm);
void weft_cq_unreserve(struct weft_cdm *cdm);
/* The caller wakes the CDM, once for a batch. */
void weft_cq_post(struct weft_cdm *cdm, u32 vc, u64 cookie, int status);

static inline void weft_cq_complete(struct weft_cdm *cdm, u32 vc, u64 cookie, int status)
{
	weft_cq_post(cdm, vc, cookie, status);
	weft_cdm_wake(cdm);
}

#endif /* _WEFT_CQ_H */
