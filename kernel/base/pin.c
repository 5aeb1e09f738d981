// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Pinning a process's pages, and what that is charged to. */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "pin.h"

#define PIN_STEP	SZ_8K	/* pages between looks at the scheduler */
#define REAP_DELAY	(HZ / 50)

static unsigned long pages_in(const struct weft_iov *iov)
{
	return iov->len ? DIV_ROUND_UP(offset_in_page(iov->base) + iov->len, PAGE_SIZE) : 0;
}

static int charge(struct weft_pinner *pinner, struct weft_pin *pin, unsigned long pages)
{
	bool memlock = !(pin->flags & WEFT_PIN_WINDOW);
	u64 bytes = (u64)pages << PAGE_SHIFT;
	int err = 0;

	if (memlock && atomic64_add_return(pages, &pinner->mm->pinned_vm) >
		       rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT && !capable(CAP_IPC_LOCK))
		err = -EPERM;
	else if (!weft_charge(pinner->account, weft_pin_quota(pin->flags), bytes))
		err = -EDQUOT;
	if (!err)
		pin->charged = pages;
	else if (memlock)
		atomic64_sub(pages, &pinner->mm->pinned_vm);
	return err;
}

/* May sleep. */
void weft_unpin(struct weft_pinner *pinner, struct weft_pin *pin)
{
	unsigned long done, step;

	for (done = 0; done < pin->pinned; done += step) {
		step = min_t(unsigned long, pin->pinned - done, PIN_STEP);
		unpin_user_pages_dirty_lock(pin->pages + done, step, pin->flags & WEFT_PIN_WRITE);
		cond_resched();
	}
	if (!(pin->flags & WEFT_PIN_WINDOW))
		atomic64_sub(pin->charged, &pinner->mm->pinned_vm);
	weft_uncharge(pinner->account, weft_pin_quota(pin->flags), (u64)pin->charged << PAGE_SHIFT);
	kvfree(pin->pages);
	kfree(pin);
}

/* For a caller that cannot sleep. The next weft_unpin_spent() unpins, or else the reaper. */
void weft_unpin_later(struct weft_pinner *pinner, struct weft_pin *pin)
{
	if (llist_add(&pin->spent, &pinner->spent))
		schedule_delayed_work(&pinner->reaper, REAP_DELAY);
}

void weft_unpin_spent(struct weft_pinner *pinner)
{
	struct weft_pin *pin, *next;

	if (llist_empty(&pinner->spent))
		return;
	llist_for_each_entry_safe(pin, next, llist_del_all(&pinner->spent), spent)
		weft_unpin(pinner, pin);
}

static void reap(struct work_struct *work)
{
	weft_unpin_spent(container_of(work, struct weft_pinner, reaper.work));
}

void weft_pinner_init(struct weft_pinner *pinner, struct mm_struct *mm,
		      struct weft_account *account)
{
	pinner->mm = mm;
	pinner->account = account;
	init_llist_head(&pinner->spent);
	INIT_DELAYED_WORK(&pinner->reaper, reap);
}

void weft_pinner_exit(struct weft_pinner *pinner)
{
	cancel_delayed_work_sync(&pinner->reaper);
	weft_unpin_spent(pinner);
}

static int pin_some(const struct weft_pin *pin, unsigned long start, int count, struct page **pages)
{
	unsigned int write = pin->flags & WEFT_PIN_WRITE ? FOLL_WRITE : 0;
	int got;

	/* Pages of a file that is being written back can be had, but only for the moment. */
	if (pin->flags & WEFT_PIN_WINDOW) {
		got = pin_user_pages_fast(start, count, FOLL_LONGTERM | write, pages);
		if (got > 0 || !(pin->flags & WEFT_PIN_BRIEF))
			return got;
		return pin_user_pages_fast(start, count, write, pages);
	}

	/* Even to be read, since a page that is yet to be copied on write would go stale. */
	got = pin_user_pages_fast(start, count, FOLL_LONGTERM | FOLL_WRITE, pages);
	return got > 0 || write ? got : pin_user_pages_fast(start, count, FOLL_LONGTERM, pages);
}

static int pin_piece(struct weft_pin *pin, const struct weft_iov *iov)
{
	unsigned long start = iov->base & PAGE_MASK, left = pages_in(iov);

	pin->piece[pin->count].skew = ((u64)pin->pinned << PAGE_SHIFT) +
				      offset_in_page(iov->base) - pin->len;
	pin->len += iov->len;
	pin->piece[pin->count++].end = pin->len;

	while (left) {
		int got = pin_some(pin, start, min_t(unsigned long, left, PIN_STEP),
				   pin->pages + pin->pinned);

		if (got <= 0)
			return got == -ENOMEM || got == -EINTR ? got : -EFAULT;
		pin->pinned += got;
		start += (unsigned long)got << PAGE_SHIFT;
		left -= got;
		cond_resched();
	}
	return 0;
}

/* Returns an ERR_PTR. EDQUOT is for the quota that weft_pin_quota() names. */
struct weft_pin *weft_pin(struct weft_pinner *pinner, const struct weft_iov *iov,
			  unsigned int count, unsigned int flags)
{
	unsigned long pages = 0;
	struct weft_pin *pin;
	unsigned int i;
	u64 len = 0;
	int err;

	for (i = 0; i < count; i++) {
		if (iov[i].len > WEFT_MR_MAX - len)
			return ERR_PTR(-EINVAL);
		if (!access_ok(u64_to_user_ptr(iov[i].base), iov[i].len))
			return ERR_PTR(-EFAULT);
		len += iov[i].len;
		pages += pages_in(&iov[i]);
	}

	pin = kzalloc(struct_size(pin, piece, count), WEFT_GFP_USER);
	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->flags = flags;
	err = charge(pinner, pin, pages);
	if (err == -EDQUOT) {
		weft_unpin_spent(pinner);
		err = charge(pinner, pin, pages);
	}
	if (!err) {
		pin->pages = kvmalloc_array(pages, sizeof(*pin->pages), WEFT_GFP_USER);
		err = pin->pages ? 0 : -ENOMEM;
	}
	for (i = 0; i < count && !err; i++)
		err = pin_piece(pin, &iov[i]);
	if (!err)
		return pin;
	weft_unpin(pinner, pin);
	return ERR_PTR(err);
}
