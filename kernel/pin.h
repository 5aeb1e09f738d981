/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_PIN_H
#define _WEFT_PIN_H

#include <linux/highmem.h>

#include "cdm.h"

#define WEFT_PIN_WRITE	BIT(0)
#define WEFT_PIN_WINDOW	BIT(1)	/* for the moment, and outside RLIMIT_MEMLOCK */
#define WEFT_PIN_BRIEF	BIT(2)	/* a window that the module itself will close */

/* Pinned buffers of a process, read as one run of bytes. */
struct weft_pin {
	struct llist_node spent;
	struct page **pages;
	unsigned long pinned;
	unsigned long charged;	/* pages */
	u64 len;
	unsigned int flags;
	u32 counter;		/* of a region, under cdm->mr_lock */
	unsigned int count;
	struct weft_piece {
		u64 end;	/* in the run */
		u64 skew;	/* from there to the offset in @pages */
	} piece[];
};

struct weft_pin *weft_pin(struct weft_cdm *cdm, const struct weft_iov *iov, unsigned int count,
			  unsigned int flags);
void weft_unpin(struct weft_cdm *cdm, struct weft_pin *pin);
void weft_unpin_later(struct weft_cdm *cdm, struct weft_pin *pin);
void weft_unpin_spent(struct weft_cdm *cdm);

/* Maps the byte at @offset, for kunmap_local(). Cuts *len to what is contiguous there. */
static inline void *weft_pin_map(const struct weft_pin *pin, u64 offset, u32 *len)
{
	const struct weft_piece *piece = pin->piece;
	u64 at;

	while (offset >= piece->end)
		piece++;
	at = offset + piece->skew;
	*len = min3((u64)*len, piece->end - offset, (u64)(PAGE_SIZE - offset_in_page(at)));
	return kmap_local_page(pin->pages[at >> PAGE_SHIFT]) + offset_in_page(at);
}

#endif /* _WEFT_PIN_H */
