// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Counters, and the module's counts of what peers have done here. */
#include <stdlib.h>

#include "domain.h"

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
	if (counter->users)
		return wl_leave(domain, -EBUSY);
	wl_waitable_destroy(domain, &counter->waitable);
	domain->objects--;
	free(counter);
	return wl_leave(domain, 0);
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

struct counter_wait {
	const struct weft_counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static int check(void *arg)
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
	err = wl_wait(counter->domain, counter, check, &wait, timeout_ms);
	counter->users--;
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

static void catch_up(struct weft_counter *counter, __u64 *seen, const __u64 *count)
{
	uint64_t now = load_acquire(count);

	if (counter && now != *seen)
		wl_count(counter, now - *seen, 0);
	*seen = now;
}

static void count_for(struct weft_ep *ep, bool report)
{
	const struct weft_remote_count *count = &ep->domain->device.ctl->remote[ep->slot];

	catch_up(report ? ep->counters[WEFT_EV_REMOTE_READ] : NULL, &ep->remote_seen.reads,
		 &count->reads);
	catch_up(report ? ep->counters[WEFT_EV_REMOTE_WRITE] : NULL, &ep->remote_seen.writes,
		 &count->writes);
}

static void count_regions(struct weft_counter *counter, bool report)
{
	catch_up(report ? counter : NULL, &counter->writes_seen,
		 &counter->domain->device.ctl->remote[counter->slot].writes);
}

static int free_slot(const struct weft_domain *domain)
{
	for (int slot = 0; slot < WEFT_CTL_COUNTERS; slot++)
		if (!domain->counting[slot] && !domain->region_counters[slot])
			return slot;
	return -ENOSPC;
}

void wl_count_remote(struct weft_domain *domain)
{
	domain->remote_seen = load_acquire(&domain->device.ctl->remote_events);
	store_relaxed(&domain->device.ctl->remote_seen, domain->remote_seen);
	domain->worked = true;
	for (unsigned int slot = 0; slot < WEFT_CTL_COUNTERS; slot++) {
		if (domain->counting[slot])
			count_for(domain->counting[slot], true);
		else if (domain->region_counters[slot])
			count_regions(domain->region_counters[slot], true);
	}
}

int wl_counting_start(struct weft_ep *ep)
{
	int slot = free_slot(ep->domain);

	if (!ep->counters[WEFT_EV_REMOTE_READ] && !ep->counters[WEFT_EV_REMOTE_WRITE])
		return 0;
	if (slot < 0)
		return slot;
	ep->domain->counting[slot] = ep;
	ep->slot = slot;
	count_for(ep, false);
	return 0;
}

void wl_counting_stop(struct weft_ep *ep)
{
	if (ep->slot == WEFT_COUNTER_NONE)
		return;
	count_for(ep, true);
	ep->domain->counting[ep->slot] = NULL;
	ep->slot = WEFT_COUNTER_NONE;
}

int wl_counter_add_region(struct weft_counter *counter)
{
	if (!counter->regions) {
		int slot = free_slot(counter->domain);

		if (slot < 0)
			return slot;
		counter->domain->region_counters[slot] = counter;
		counter->slot = slot;
		count_regions(counter, false);
	}
	counter->regions++;
	counter->users++;
	return 0;
}

void wl_counter_remove_region(struct weft_counter *counter)
{
	count_regions(counter, true);
	counter->users--;
	if (!--counter->regions)
		counter->domain->region_counters[counter->slot] = NULL;
}
