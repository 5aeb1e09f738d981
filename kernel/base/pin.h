/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_PIN_H
#define _WEFT_PIN_H

#include <linux/highmem.h>
#include <linux/llist.h>
#include <linux/workqueue.h>

#include "account.h"

/* A process that pins its pages. It does not hold @account. */
struct weft_pinner {
	struct weft_account *account;
	struct llist_head spent;	/* pins to release, where it is safe to sleep */
	struct work_struct reaper;
};

/* Pinned buffers of a process, read as one run of bytes. */
struct weft_pin {
	struct llist_node spent;
	struct page **pages;
	unsigned long pinned;
	u64 charged;
	u64 len;
	bool write;
	unsigned int count;
	struct weft_piece {
		u64 end;	/* in the run */
		u64 skew;	/* from there to the offset in @pages */
	} piece[];
};

void weft_pinner_init(struct weft_pinner *pinner, struct weft_account *account);
void weft_pinner_exit(struct weft_pinner *pinner);
struct weft_pin *weft_pin(struct weft_pinner *pinner, const struct weft_iov *iov,
			  unsigned int count, bool write, unsigned int *quota_hit);
void weft_unpin(struct weft_pinner *pinner, struct weft_pin *pin);
void weft_unpin_later(struct weft_pinner *pinner, struct weft_pin *pin);

/* The page of the byte at @offset, which is at *@in_page there. Cuts *len to what is contiguous. */
static inline struct page *weft_pin_page(const struct weft_pin *pin, u64 offset, u32 *in_page,
					 u32 *len)
{
	const struct weft_piece *piece = pin->piece;
	u64 at;

	while (offset >= piece->end)
		piece++;
	at = offset + piece->skew;
	*in_page = offset_in_page(at);
	*len = min3((u64)*len, piece->end - offset, (u64)(PAGE_SIZE - *in_page));
	return pin->pages[at >> PAGE_SHIFT];
}

#endif /* _WEFT_PIN_H */
