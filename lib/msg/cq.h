/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writing to completion queues and counters. */
#ifndef LIB_MSG_CQ_H
#define LIB_MSG_CQ_H

#include "msg/trigger.h"
#include "msg/wake.h"

/* An entry is reserved, and then pushed or unreserved. A NULL queue takes any reservation. */

int wl_cq_grow(struct weft_cq *cq);
/* For an error that no operation owns. Operations may hold all the room below the limit. */
int wl_cq_reserve_extra(struct weft_cq *cq);
bool wl_cq_has_error(const struct weft_cq *cq, const struct weft_peer *peer);
void wl_cqs_forget_ep(struct weft_ep *ep);
void wl_cq_forget_mr(struct weft_cq *cq, const struct weft_mr *mr);

static wl_inline int wl_cq_reserve(struct weft_cq *cq)
{
	if (!cq)
		return 0;
	if (unlikely(cq->taken >= cq->room)) {
		int err = wl_cq_grow(cq);

		if (err)
			return err;
	}
	cq->taken++;
	return 0;
}

static wl_inline void wl_cq_unreserve(struct weft_cq *cq)
{
	if (cq)
		cq->taken--;
}

static wl_inline void wl_cq_push(struct weft_cq *cq, const struct weft_completion *entry)
{
	cq->entries[cq->tail++ & cq->mask] = *entry;
	wl_changed(cq->domain, cq);
}

static wl_inline uint32_t wl_cq_filled(const struct weft_cq *cq)
{
	return cq->tail - cq->head;
}

/* Adds what the module has counted, since the last call, to the counters that it is for. */
void wl_count_remote(struct weft_domain *domain);
/* These take and return slots in which the module counts. ENOSPC: there is none. */
int wl_slot_take(struct weft_domain *domain, struct weft_counter *reads,
		 struct weft_counter *writes, uint32_t *index);
void wl_slot_return(struct weft_domain *domain, uint32_t *index);
int wl_counter_add_region(struct weft_counter *counter);
void wl_counter_remove_region(struct weft_counter *counter);

static wl_inline void wl_count(struct weft_counter *counter, uint64_t value, uint64_t errors)
{
	counter->value += value;
	counter->errors += errors;
	counter->changed = true;
	wl_changed(counter->domain, counter);
	if (unlikely(counter->triggers.count))
		wl_triggers_reach(counter);
}

#endif /* LIB_MSG_CQ_H */
