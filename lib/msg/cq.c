// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Completion queues and counters: opening and writing them. msg/read.c reads them. */
#include <stdlib.h>

#include "msg/cq.h"

#define FIRST_SIZE	64U

static int resize(struct weft_cq *cq, uint32_t size)
{
	struct weft_completion *entries = malloc(size * sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	for (uint32_t i = cq->head; i != cq->tail; i++)
		entries[i & (size - 1)] = cq->entries[i & cq->mask];
	free(cq->entries);
	cq->entries = entries;
	cq->mask = size - 1;
	cq->room = min_size(size, cq->limit);
	return 0;
}

wl_noinline int wl_cq_grow(struct weft_cq *cq)
{
	return cq->room == cq->limit ? -EAGAIN : resize(cq, 2 * (cq->mask + 1));
}

int wl_cq_reserve_extra(struct weft_cq *cq)
{
	int err = 0;

	if (!cq)
		return 0;
	if (cq->taken == 2 * cq->limit + 1)
		err = -EAGAIN;
	else if (cq->taken > cq->mask)
		err = resize(cq, 2 * (cq->mask + 1));
	cq->taken += !err;
	return err;
}

int weft_cq_open(struct weft_domain *domain, size_t limit, struct weft_cq **out)
{
	struct weft_cq *cq;

	if (!domain || !out || limit > WEFT_CQ_LIMIT_MAX)
		return -EINVAL;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -ENOMEM;
	cq->domain = domain;
	cq->limit = limit ?: WEFT_CQ_LIMIT_DEFAULT;
	if (resize(cq, FIRST_SIZE)) {
		free(cq);
		return -ENOMEM;
	}

	wl_lock(domain);
	list_append(&domain->cqs, &cq->link);
	domain->objects++;
	*out = cq;
	return wl_leave(domain, 0);
}

int weft_cq_close(struct weft_cq *cq)
{
	struct weft_domain *domain;

	if (!cq)
		return -EINVAL;
	domain = cq->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);
	if (cq->users || cq->waiters)
		return wl_leave(domain, -EBUSY);

	wl_waitable_destroy(domain, &cq->waitable);
	list_remove(&domain->cqs, &cq->link);
	domain->objects--;
	free(cq->entries);
	free(cq);
	return wl_leave(domain, 0);
}

void wl_cqs_forget_ep(struct weft_ep *ep)
{
	struct list *cqs = &ep->domain->cqs;

	for (struct weft_cq *cq = list_first(cqs, struct weft_cq); cq; cq = list_after(cqs, cq)) {
		for (uint32_t i = cq->head; i != cq->tail; i++) {
			struct weft_completion *entry = &cq->entries[i & cq->mask];

			if (entry->peer && entry->peer->ep == ep)
				entry->peer = NULL;
		}
	}
}

bool wl_cq_has_error(const struct weft_cq *cq, const struct weft_peer *peer)
{
	for (uint32_t i = cq->head; i != cq->tail; i++) {
		const struct weft_completion *entry = &cq->entries[i & cq->mask];

		if (entry->status && entry->peer == peer)
			return true;
	}
	return false;
}

void wl_cq_forget_mr(struct weft_cq *cq, const struct weft_mr *mr)
{
	uint32_t kept = cq->head;

	for (uint32_t i = cq->head; i != cq->tail; i++) {
		const struct weft_completion *entry = &cq->entries[i & cq->mask];

		if (entry->event != WEFT_EV_MR || entry->buf != mr)
			cq->entries[kept++ & cq->mask] = *entry;
	}
	cq->taken -= cq->tail - kept;
	cq->tail = kept;
}

int weft_cq_reserve(struct weft_cq *cq)
{
	int err;

	if (unlikely(!cq))
		return -EINVAL;
	wl_lock(cq->domain);
	err = wl_cq_reserve(cq);
	cq->spare += !err;
	return wl_leave(cq->domain, err);
}

int weft_cq_unreserve(struct weft_cq *cq)
{
	if (unlikely(!cq))
		return -EINVAL;
	wl_lock(cq->domain);
	if (unlikely(!cq->spare))
		return wl_leave(cq->domain, -EINVAL);
	cq->spare--;
	wl_cq_unreserve(cq);
	return wl_leave(cq->domain, 0);
}

int weft_cq_write(struct weft_cq *cq, const struct weft_completion *entry)
{
	if (unlikely(!cq || !entry))
		return -EINVAL;
	wl_lock(cq->domain);
	if (unlikely(!cq->spare))
		return wl_leave(cq->domain, -EINVAL);
	cq->spare--;
	wl_cq_push(cq, entry);
	return wl_leave(cq->domain, 0);
}

/* Counters, and the module's counts of what peers have done here */

int weft_counter_open(struct weft_domain *domain, struct weft_counter **out)
{
	struct weft_counter *counter;

	if (!domain || !out)
		return -EINVAL;
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -ENOMEM;
	counter->domain = domain;
	*out = counter;
	wl_lock(domain);
	domain->objects++;
	return wl_leave(domain, 0);
}

int weft_counter_close(struct weft_counter *counter)
{
	struct weft_domain *domain;

	if (!counter)
		return -EINVAL;
	domain = counter->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);
	if (counter->users || counter->regions)
		return wl_leave(domain, -EBUSY);
	wl_waitable_destroy(domain, &counter->waitable);
	domain->objects--;
	free(counter->triggers.heap);
	free(counter);
	return wl_leave(domain, 0);
}

int weft_counter_add(struct weft_counter *counter, uint64_t value, uint64_t errors)
{
	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	wl_count(counter, value, errors);
	return wl_leave(counter->domain, 0);
}

int weft_counter_set(struct weft_counter *counter, const uint64_t *value, const uint64_t *errors)
{
	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	wl_count(counter, value ? *value - counter->value : 0,
		 errors ? *errors - counter->errors : 0);
	return wl_leave(counter->domain, 0);
}

static void catch_up(struct weft_counter *counter, __u64 *seen, const __u64 *count)
{
	uint64_t now = load_acquire(count);

	if (counter && now != *seen)
		wl_count(counter, now - *seen, 0);
	*seen = now;
}

static void count_slot(struct weft_domain *domain, uint32_t index)
{
	const struct weft_remote_count *count = &domain->paths.device.ctl->remote[index];
	struct remote_slot *slot = &domain->remote.slots[index];

	catch_up(slot->reads, &slot->seen.reads, &count->reads);
	catch_up(slot->writes, &slot->seen.writes, &count->writes);
}

void wl_count_remote(struct weft_domain *domain)
{
	domain->remote.events = load_acquire(&domain->paths.device.ctl->remote_events);
	store_relaxed(&domain->paths.device.ctl->remote_seen, domain->remote.events);
	domain->paths.worked = true;
	for (uint32_t i = 0; i < WEFT_CTL_COUNTERS; i++)
		if (domain->remote.slots[i].reads || domain->remote.slots[i].writes)
			count_slot(domain, i);
}

int wl_slot_take(struct weft_domain *domain, struct weft_counter *reads,
		 struct weft_counter *writes, uint32_t *index)
{
	for (uint32_t i = 0; i < WEFT_CTL_COUNTERS; i++) {
		struct remote_slot *slot = &domain->remote.slots[i];

		if (slot->reads || slot->writes)
			continue;
		/* The module never resets a slot, so this skips what its last owner left. */
		count_slot(domain, i);
		slot->reads = reads;
		slot->writes = writes;
		*index = i;
		return 0;
	}
	return -ENOSPC;
}

void wl_slot_return(struct weft_domain *domain, uint32_t *index)
{
	if (*index == WEFT_COUNTER_NONE)
		return;
	count_slot(domain, *index);
	domain->remote.slots[*index] = (struct remote_slot){};
	*index = WEFT_COUNTER_NONE;
}

int wl_counter_add_region(struct weft_counter *counter)
{
	int err = counter->regions ? 0 :
		  wl_slot_take(counter->domain, NULL, counter, &counter->slot);

	counter->regions += !err;
	return err;
}

void wl_counter_remove_region(struct weft_counter *counter)
{
	if (--counter->regions)
		count_slot(counter->domain, counter->slot);
	else
		wl_slot_return(counter->domain, &counter->slot);
}
