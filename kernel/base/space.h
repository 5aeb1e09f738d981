/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SPACE_H
#define _WEFT_SPACE_H

#include <linux/highmem.h>
#include <linux/mmu_notifier.h>
#include <linux/xarray.h>

#include "account.h"
#include "compat.h"

#define WEFT_SPACE_WRITABLE	1	/* the tag of a page that may be written */

/*
 * A process's address space, as softirq can reach it: a cache of its page tables, like a
 * device's TLB. It holds no reference to any page.
 */
struct weft_space {
	/* Whoever touches a page has it for reading. Writers take the lock of @pages first. */
	rwlock_t lock;
	bool wanted;			/* by a writer */
	struct xarray pages;		/* by virtual page number */
	struct list_head lookups;	/* under way; under the lock of @pages */
	struct mmu_interval_notifier notifier;
	struct mem_cgroup *memcg;	/* not held */
};

/* Bytes whose pages are not all in the cache */
struct weft_miss {
	u64 addr;
	u32 len;
	u32 ahead;		/* bytes behind those, which will be wanted next */
	bool write;
};

int weft_space_init(struct weft_space *space, struct mem_cgroup *memcg);
void weft_space_exit(struct weft_space *space);
int weft_space_fault(struct weft_space *space, const struct weft_miss *miss);
int weft_space_find(struct weft_space *space, const struct weft_miss *miss);

/* Softirqs must be off. Such readers would pass a waiting writer, so they queue behind it. */
static inline void weft_space_enter(struct weft_space *space)
	__acquires(&space->lock) __acquires(RCU)
{
	if (unlikely(READ_ONCE(space->wanted))) {
		xa_lock(&space->pages);
		xa_unlock(&space->pages);
	}
	read_lock(&space->lock);
	rcu_read_lock();
}

static inline void weft_space_leave(struct weft_space *space)
	__releases(&space->lock) __releases(RCU)
{
	rcu_read_unlock();
	read_unlock(&space->lock);
}

/* Under the lock of @pages: waits for all who have entered, and keeps others out. */
static inline void weft_space_exclude(struct weft_space *space)
	__acquires(&space->lock)
{
	WRITE_ONCE(space->wanted, true);
	write_lock(&space->lock);
	WRITE_ONCE(space->wanted, false);
}

static inline void weft_space_lock(struct weft_space *space)
	__acquires(&space->lock)
{
	xa_lock_bh(&space->pages);
	weft_space_exclude(space);
}

static inline void weft_space_unlock(struct weft_space *space)
	__releases(&space->lock)
{
	write_unlock(&space->lock);
	xa_unlock_bh(&space->pages);
}

/* A place in the cache, from which the next page is one step. Valid until the space is left. */
#define WEFT_SPACE_WALK(space)	((struct xa_state)__XA_STATE(&(space)->pages, 0, 0, 0))

/* Under RCU. Returns NULL for a miss. The page stays there until the caller leaves the space. */
static inline struct page *weft_space_page(struct xa_state *walk, unsigned long number, bool write)
{
	void *entry;

	if (xas_valid(walk) && number == walk->xa_index + 1) {
		entry = xas_next(walk);
	} else {
		xas_set(walk, number);
		entry = xas_load(walk);
	}
	if (xa_is_internal(entry) || (write && xa_pointer_tag(entry) != WEFT_SPACE_WRITABLE))
		return NULL;
	return xa_untag_pointer(entry);
}

#endif /* _WEFT_SPACE_H */
