// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The completion queue. A slot is reserved when an operation is accepted, so
 * completing never waits. The letters are those of uapi/weft_queues.h.
 */
#include "cq.h"

bool weft_cq_reserve(struct weft_cdm *cdm)
{
	struct weft_cq *cq = cdm->cq;
	bool room;
	u32 used;

	spin_lock(&cq->lock);
	used = cq->tail - smp_load_acquire(&cdm->ctl->cq_head); /* A, pairs with D */
	room = used < cq->size - cq->reserved;
	cq->reserved += room;
	spin_unlock(&cq->lock);
	return room;
}

void weft_cq_unreserve(struct weft_cdm *cdm)
{
	spin_lock(&cdm->cq->lock);
	cdm->cq->reserved--;
	spin_unlock(&cdm->cq->lock);
}

void weft_cq_post(struct weft_cdm *cdm, u32 vc, u64 cookie, int status)
{
	struct weft_cq *cq = cdm->cq;

	spin_lock(&cq->lock);
	cq->reserved--;
	cq->entries[cq->tail++ & (cq->size - 1)] = (struct weft_cqe){
		.cookie = cookie,
		.status = status,
		.vc = vc,
	};
	smp_store_release(&cdm->ctl->cq_tail, cq->tail); /* B, pairs with C */
	spin_unlock(&cq->lock);
}
