// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Filling and emptying the cache of an address space.
 *
 * The kernel calls invalidate() before it changes any page table entry. That drops the pages,
 * and waits for whoever is copying to or from one. A look-up runs without a lock, so it could
 * find a page that is about to go. It therefore lists itself, for later invalidations to mark,
 * and then waits for the earlier ones to end.
 *
 * Pages are found by GUP. hmm_range_fault() cannot let go of the mmap lock while it waits: it
 * fails on userfaultfd, and a slow file would keep the process from mapping anything.
 */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "space.h"

#define BLOCK		64UL	/* pages in one look-up */
#define DROPS_MAX	4096	/* for one hold of the lock */

struct lookup {
	struct list_head list;
	unsigned long first;
	u64 stale;		/* a bit for each page */
	struct page *pages[BLOCK];
};

static void mark_stale(struct lookup *lookup, unsigned long first, unsigned long last)
{
	first = max(first, lookup->first);
	last = min(last, lookup->first + BLOCK - 1);
	if (first <= last)
		lookup->stale |= GENMASK_ULL(last - lookup->first, first - lookup->first);
}

/* Returns whether there may be more. A reader that has found a page finds it again. */
static bool drop_some(struct weft_space *space, struct xa_state *xas, unsigned long last)
{
	unsigned int dropped = 0;

	if (!xas_find(xas, last))
		return false;
	weft_space_exclude(space);
	do {
		xas_store(xas, NULL);
	} while (++dropped < DROPS_MAX && xas_next_entry(xas, last));
	write_unlock(&space->lock);
	return dropped == DROPS_MAX;
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long seq)
{
	struct weft_space *space = container_of(notifier, struct weft_space, notifier);
	unsigned long first = range->start >> PAGE_SHIFT, last = (range->end - 1) >> PAGE_SHIFT;
	XA_STATE(xas, &space->pages, first);
	struct lookup *lookup;

	xas_lock_bh(&xas);
	mmu_interval_set_seq(notifier, seq);
	list_for_each_entry(lookup, &space->lookups, list)
		mark_stale(lookup, first, last);
	while (drop_some(space, &xas, last)) {
		xas_pause(&xas);
		xas_unlock_bh(&xas);
		if (mmu_notifier_range_blockable(range))
			cond_resched();
		xas_lock_bh(&xas);
	}
	xas_unlock_bh(&xas);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

/* For the caller's own address space. @space is zeroed. */
int weft_space_init(struct weft_space *space, struct mem_cgroup *memcg)
{
	int err;

	rwlock_init(&space->lock);
	xa_init_flags(&space->pages, XA_FLAGS_LOCK_BH | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&space->lookups);
	space->memcg = memcg;
	err = mmu_interval_notifier_insert(&space->notifier, current->mm, 0,
					   current->mm->task_size, &notifier_ops);
	return err == -EINTR ? -ERESTARTNOINTR : err;
}

void weft_space_exit(struct weft_space *space)
{
	mmu_interval_notifier_remove(&space->notifier);
	xa_destroy(&space->pages);
}

static int install(struct weft_space *space, const struct lookup *lookup, long count, bool write)
{
	XA_STATE(xas, &space->pages, 0);
	long i = 0;

	do {
		xas_lock_bh(&xas);
		for (; i < count; i++) {
			xas_set(&xas, lookup->first + i);
			if ((lookup->stale & BIT_ULL(i)) || (!write && xas_load(&xas)))
				continue;
			xas_store(&xas, xa_tag_pointer(lookup->pages[i],
						       write ? WEFT_SPACE_WRITABLE : 0));
			if (xas_error(&xas))
				break;
		}
		xas_unlock_bh(&xas);
	} while (xas_nomem(&xas, WEFT_GFP_USER));
	return xas_error(&xas);
}

/* With FOLL_WRITE the pages get dirty, and none is cleaned without an invalidation. */
static long get_pages(struct mm_struct *mm, struct lookup *lookup, unsigned long count,
		      unsigned int flags)
{
	int locked = 1;
	long got;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	got = weft_get_user_pages(mm, lookup->first << PAGE_SHIFT, count, flags, lookup->pages,
				  &locked);
	if (locked)
		mmap_read_unlock(mm);
	return got;
}

/* Success says only that the first page was there. It may have gone again. */
static int look_up(struct weft_space *space, unsigned long first, unsigned long count,
		   unsigned int flags)
{
	struct lookup lookup = { .first = first };
	long got;
	int err;

	xa_lock_bh(&space->pages);
	list_add(&lookup.list, &space->lookups);
	xa_unlock_bh(&space->pages);
	mmu_interval_read_begin(&space->notifier);

	got = get_pages(space->notifier.mm, &lookup, count, flags);
	if (got > 0)
		err = install(space, &lookup, got, flags & FOLL_WRITE);
	else
		err = got == -ENOMEM || got == -EINTR ? got : -EFAULT;

	xa_lock_bh(&space->pages);
	list_del(&lookup.list);
	xa_unlock_bh(&space->pages);
	while (got > 0)
		put_page(lookup.pages[--got]);
	return err;
}

/* The first page from @page on that is not in the cache, or @end */
static unsigned long next_miss(struct weft_space *space, unsigned long page, unsigned long end,
			       bool write)
{
	struct xa_state walk = WEFT_SPACE_WALK(space);

	rcu_read_lock();
	while (page < end && weft_space_page(&walk, page, write))
		page++;
	rcu_read_unlock();
	return page;
}

static int fill(struct weft_space *space, unsigned long page, unsigned long end,
		unsigned int flags)
{
	int err = 0;

	while (!err && (page = next_miss(space, page, end, flags & FOLL_WRITE)) < end) {
		err = look_up(space, page, min(end - page, BLOCK), flags);
		cond_resched();
	}
	return err;
}

/* Takes what is present from @page to @end, in the hope of saving a miss. */
static void glance(struct weft_space *space, unsigned long page, unsigned long end, bool write)
{
	page = next_miss(space, page, end, write);
	if (page < end)
		look_up(space, page, end - page, FOLL_NOFAULT | (write ? FOLL_WRITE : 0));
}

static int bring_in(struct weft_space *space, const struct weft_miss *miss, unsigned int flags)
{
	struct mm_struct *mm = space->notifier.mm;
	unsigned long first = miss->addr >> PAGE_SHIFT, end, ahead;
	struct mem_cgroup *old;
	int err;

	/* GUP would ignore an address's tag, and no invalidation would find its pages. */
	if (miss->addr >= mm->task_size || miss->len > mm->task_size - miss->addr)
		return -EFAULT;
	end = PFN_UP(miss->addr + miss->len);
	ahead = PFN_UP(min_t(u64, miss->addr + miss->len + miss->ahead, mm->task_size));
	first = next_miss(space, first, end, miss->write);
	if (first == end)
		return 0;
	if (!mmget_not_zero(mm))
		return -ESRCH;

	old = set_active_memcg(space->memcg);
	flags |= miss->write ? FOLL_WRITE : 0;
	err = fill(space, first, end, flags);
	if (!err && !fill(space, end, ahead, flags)) {
		glance(space, round_down(first, BLOCK), first, miss->write);
		glance(space, ahead, min(round_up(ahead, BLOCK), PFN_DOWN(mm->task_size)),
		       miss->write);
	}
	set_active_memcg(old);
	mmput(mm);
	return err;
}

/*
 * Brings the pages of @miss into the cache, which can take for ever. The caller has no lock.
 * EFAULT: one is not mapped, or not writable. ESRCH: the process has gone. ENOMEM. EINTR: the
 * caller has been killed.
 */
int weft_space_fault(struct weft_space *space, const struct weft_miss *miss)
{
	return bring_in(space, miss, 0);
}

/*
 * The same, but a page that would take I/O or another process's help is ENOMEM. So is one that is
 * to be written and is absent, since it would come from the caller's NUMA node.
 */
int weft_space_find(struct weft_space *space, const struct weft_miss *miss)
{
	int err = bring_in(space, miss, miss->write ? FOLL_NOFAULT : FOLL_NOWAIT);

	return err == -EFAULT ? -ENOMEM : err;
}
