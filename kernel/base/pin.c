// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Pinning a process's pages for the moment, outside RLIMIT_MEMLOCK but within its quotas. */
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "pin.h"

#define PIN_STEP	SZ_8K	/* pages between looks at the scheduler */

static unsigned long pages_in(const struct weft_iov *iov)
{
	return iov->len ? DIV_ROUND_UP(offset_in_page(iov->base) + iov->len, PAGE_SIZE) : 0;
}

static int charge(struct weft_account *account, struct weft_pin *pin, u64 bytes,
		  unsigned int *quota_hit)
{
	if (!weft_charge(account, WEFT_QUOTA_WINDOWS, bytes)) {
		*quota_hit = WEFT_QUOTA_WINDOWS;
		return -EDQUOT;
	}
	if (!weft_charge(account, WEFT_QUOTA_PINNED, bytes)) {
		weft_uncharge(account, WEFT_QUOTA_WINDOWS, bytes);
		*quota_hit = WEFT_QUOTA_PINNED;
		return -EDQUOT;
	}
	pin->charged = bytes;
	return 0;
}

/* May sleep. */
void weft_unpin(struct weft_pinner *pinner, struct weft_pin *pin)
{
	unsigned long done, step;

	for (done = 0; done < pin->pinned; done += step) {
		step = min_t(unsigned long, pin->pinned - done, PIN_STEP);
		unpin_user_pages_dirty_lock(pin->pages + done, step, pin->write);
		cond_resched();
	}
	weft_uncharge(pinner->account, WEFT_QUOTA_WINDOWS, pin->charged);
	weft_uncharge(pinner->account, WEFT_QUOTA_PINNED, pin->charged);
	kvfree(pin->pages);
	kfree(pin);
}

/* For a caller that cannot wait for a page's lock */
void weft_unpin_later(struct weft_pinner *pinner, struct weft_pin *pin)
{
	if (llist_add(&pin->spent, &pinner->spent))
		schedule_work(&pinner->reaper);
}

static void reap(struct work_struct *work)
{
	struct weft_pinner *pinner = container_of(work, struct weft_pinner, reaper);
	struct weft_pin *pin, *next;

	llist_for_each_entry_safe(pin, next, llist_del_all(&pinner->spent), spent)
		weft_unpin(pinner, pin);
}

void weft_pinner_init(struct weft_pinner *pinner, struct weft_account *account)
{
	pinner->account = account;
	init_llist_head(&pinner->spent);
	INIT_WORK(&pinner->reaper, reap);
}

void weft_pinner_exit(struct weft_pinner *pinner)
{
	flush_work(&pinner->reaper);
}

static int pin_piece(struct weft_pin *pin, const struct weft_iov *iov)
{
	unsigned long start = iov->base & PAGE_MASK, left = pages_in(iov);
	unsigned int flags = FOLL_LONGTERM | (pin->write ? FOLL_WRITE : 0);

	pin->piece[pin->count].skew = ((u64)pin->pinned << PAGE_SHIFT) +
				      offset_in_page(iov->base) - pin->len;
	pin->len += iov->len;
	pin->piece[pin->count++].end = pin->len;

	while (left) {
		int got = pin_user_pages_fast(start, min_t(unsigned long, left, PIN_STEP), flags,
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

/* Returns an ERR_PTR. With EDQUOT it sets *@quota_hit. */
struct weft_pin *weft_pin(struct weft_pinner *pinner, const struct weft_iov *iov,
			  unsigned int count, bool write, unsigned int *quota_hit)
{
	unsigned long pages = 0;
	struct weft_pin *pin;
	unsigned int i;
	u64 len = 0;
	int err;

	for (i = 0; i < count; i++) {
		if (iov[i].len > WEFT_WINDOW_MAX - len)
			return ERR_PTR(-EINVAL);
		if (!access_ok(u64_to_user_ptr(iov[i].base), iov[i].len))
			return ERR_PTR(-EFAULT);
		len += iov[i].len;
		pages += pages_in(&iov[i]);
	}

	pin = kzalloc(struct_size(pin, piece, count), WEFT_GFP_USER);
	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->write = write;
	err = charge(pinner->account, pin, (u64)pages << PAGE_SHIFT, quota_hit);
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
