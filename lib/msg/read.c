// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading completion queues and counters, which makes progress, and waiting for them. */
#include "msg/cq.h"
#include "msg/progress.h"

#define READS_PER_POLL	256U

/* Sends that end at once could otherwise keep the queue filled, and arrivals out. */
static wl_inline void refill(struct weft_cq *cq)
{
	if (likely(!wl_cq_filled(cq)) || unlikely(++cq->reads % READS_PER_POLL == 0))
		wl_poll(cq->domain);
}

static wl_inline int take(struct weft_cq *cq, struct weft_completion *entries, size_t max)
{
	uint32_t count = min_size(wl_cq_filled(cq), max);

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

int weft_cq_peek(struct weft_cq *cq, const struct weft_completion **entries)
{
	uint32_t first;

	if (unlikely(!cq || !entries))
		return -EINVAL;
	wl_lock(cq->domain);
	refill(cq);
	first = cq->head & cq->mask;
	*entries = &cq->entries[first];
	return wl_leave(cq->domain, (int)min_size(wl_cq_filled(cq), cq->mask + 1 - first));
}

int weft_cq_release(struct weft_cq *cq, size_t count)
{
	if (unlikely(!cq))
		return -EINVAL;
	wl_lock(cq->domain);
	if (unlikely(count > wl_cq_filled(cq)))
		return wl_leave(cq->domain, -EINVAL);
	cq->head += count;
	cq->taken -= count;
	return wl_leave(cq->domain, 0);
}

int weft_cq_each(struct weft_cq *cq, void (*visit)(struct weft_completion *entry, void *arg),
		 void *arg)
{
	if (!cq || !visit)
		return -EINVAL;
	wl_lock(cq->domain);
	cq->domain->callbacks++;
	for (uint32_t i = cq->head; i != cq->tail; i++)
		visit(&cq->entries[i & cq->mask], arg);
	cq->domain->callbacks--;
	return wl_leave(cq->domain, 0);
}

struct cq_wait {
	struct weft_cq *cq;
	unsigned int signals;
};

static int check_cq(void *arg)
{
	const struct cq_wait *wait = arg;
	struct weft_cq *cq = wait->cq;

	if (wl_cq_filled(cq))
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
	err = wl_wait(cq->domain, cq, check_cq, &wait, timeout_ms);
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
	if (!wl_cq_filled(cq))
		wl_poll(cq->domain);
	signalled = cq->signalled;
	cq->signalled = false;
	if (wl_cq_filled(cq) || signalled)
		return wl_leave(cq->domain, -EAGAIN);
	return wl_leave(cq->domain, wl_waitable_arm(cq->domain, &cq->waitable, cq));
}

int weft_counter_read(struct weft_counter *counter, uint64_t *value, uint64_t *errors)
{
	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	wl_poll(counter->domain);
	counter->changed = false;
	if (value)
		*value = counter->value;
	if (errors)
		*errors = counter->errors;
	return wl_leave(counter->domain, 0);
}

struct counter_wait {
	const struct weft_counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static int check_counter(void *arg)
{
	const struct counter_wait *wait = arg;

	if (wait->counter->value >= wait->threshold)
		return 0;
	return wait->counter->errors == wait->errors ? -EAGAIN : -EIO;
}

int weft_counter_wait(struct weft_counter *counter, uint64_t threshold, int timeout_ms)
{
	struct counter_wait wait = { .counter = counter, .threshold = threshold };
	int err;

	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	wait.errors = counter->errors;
	counter->users++;
	err = wl_wait(counter->domain, counter, check_counter, &wait, timeout_ms);
	counter->users--;
	/* The caller may take it that what was to start at this threshold has. */
	if (!err && counter->domain->progress.due.first)
		wl_poll(counter->domain);
	return wl_leave(counter->domain, err);
}

int weft_counter_fd(struct weft_counter *counter)
{
	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	return wl_leave(counter->domain, wl_waitable_fd(counter->domain, &counter->waitable));
}

int weft_counter_trywait(struct weft_counter *counter)
{
	int err = -EAGAIN;

	if (!counter)
		return -EINVAL;
	wl_lock(counter->domain);
	wl_poll(counter->domain);
	if (!counter->changed)
		err = wl_waitable_arm(counter->domain, &counter->waitable, counter);
	counter->changed = false;
	return wl_leave(counter->domain, err);
}
