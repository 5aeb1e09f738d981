// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Completion queues. */
#include <stdlib.h>

#include "conn.h"

#define FIRST_SIZE	64U
#define READS_PER_POLL	256U

static wl_inline uint32_t filled(const struct weft_cq *cq)
{
	return cq->tail - cq->head;
}

/* Sends that end at once could otherwise keep the queue filled, and arrivals out. */
static wl_inline void refill(struct weft_cq *cq)
{
	if (likely(!filled(cq)) || unlikely(++cq->reads % READS_PER_POLL == 0))
		wl_poll(cq->domain);
}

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

static wl_inline int take(struct weft_cq *cq, struct weft_completion *entries, size_t max)
{
	uint32_t count = min_size(filled(cq), max);

	for (uint32_t i = 0; i < count; i++)
		entries[i] = cq->entries[cq->head++ & cq->mask];
	cq->taken -= count;
	return (int)count;
}

int weft_cq_read(struct weft_cq *cq, struct weft_completion *entries, size_t max)
{
	if (unlikely(!cq || (max && !entries)))
		return -EINVAL;
	wl_lock(cq->domain);
	refill(cq);
	return wl_leave(cq->domain, take(cq, entries, max));
}

struct cq_wait {
	struct weft_cq *cq;
	unsigned int signals;
};

static int check(void *arg)
{
	const struct cq_wait *wait = arg;
	struct weft_cq *cq = wait->cq;

	if (filled(cq))
		return 0;
	if (!cq->signalled && cq->signals == wait->signals)
		return -EAGAIN;
	cq->signalled = false;
	return -ECANCELED;
}

int weft_cq_wait(struct weft_cq *cq, struct weft_completion *entries, size_t max, int timeout_ms)
{
	struct cq_wait wait = { .cq = cq };
	int err;

	if (!cq || (max && !entries))
		return -EINVAL;
	wl_lock(cq->domain);
	wait.signals = cq->signals;
	cq->waiters++;
	err = wl_wait(cq->domain, cq, check, &wait, timeout_ms);
	cq->waiters--;
	return wl_leave(cq->domain, err ?: take(cq, entries, max));
}

int weft_cq_signal(struct weft_cq *cq)
{
	if (!cq)
		return -EINVAL;
	wl_lock(cq->domain);
	cq->signals++;
	cq->signalled = !cq->waiters;
	wl_wake(cq->domain, cq);
	return wl_leave(cq->domain, 0);
}

int weft_cq_peek(struct weft_cq *cq, const struct weft_completion **entries)
{
	uint32_t first;

	if (unlikely(!cq || !entries))
		return -EINVAL;
	wl_lock(cq->domain);
	refill(cq);
	first = cq->head & cq->mask;
	*entries = &cq->entries[first];
	return wl_leave(cq->domain, (int)min_size(filled(cq), cq->mask + 1 - first));
}

int weft_cq_release(struct weft_cq *cq, size_t count)
{
	if (unlikely(!cq))
		return -EINVAL;
	wl_lock(cq->domain);
	if (unlikely(count > filled(cq)))
		return wl_leave(cq->domain, -EINVAL);
	cq->head += count;
	cq->taken -= count;
	return wl_leave(cq->domain, 0);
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

int weft_cq_fd(struct weft_cq *cq)
{
	if (!cq)
		return -EINVAL;
	wl_lock(cq->domain);
	return wl_leave(cq->domain, wl_waitable_fd(cq->domain, &cq->waitable));
}

int weft_cq_trywait(struct weft_cq *cq)
{
	bool signalled;

	if (!cq)
		return -EINVAL;
	wl_lock(cq->domain);
	if (!filled(cq))
		wl_poll(cq->domain);
	signalled = cq->signalled;
	cq->signalled = false;
	if (filled(cq) || signalled)
		return wl_leave(cq->domain, -EAGAIN);
	return wl_leave(cq->domain, wl_waitable_arm(cq->domain, &cq->waitable, cq));
}
