/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MAP_H
#define _WEFT_MAP_H

#include "account.h"

/* Zeroed pages that are shared with user space, in the order in which they are mapped. */
struct weft_area {
	struct page **pages;
	unsigned int count;
	size_t charged;
};

/* Who is told when a mapping goes. */
struct weft_map_ops {
	/* The caller's mmap lock may be held. May be NULL. */
	void (*unmapped)(void *owner);
	/* Later, with no lock: the owner's reference is given back. */
	void (*release)(void *owner);
};

int weft_area_init(struct weft_area *area, size_t size, gfp_t gfp);
int weft_area_charge(struct weft_area *area, const struct weft_payer *payer, size_t size);
int weft_area_fill(struct weft_area *area, size_t size);
int weft_area_grow(struct weft_area *area, const struct weft_payer *payer, size_t size);
void weft_area_repeat(struct weft_area *area, size_t size);
void weft_area_free(struct weft_area *area, const struct weft_payer *payer);

int weft_map(const struct weft_area *area, struct page *extra, const struct weft_map_ops *ops,
	     void *owner, u64 *address);

static inline size_t weft_area_size(const struct weft_area *area)
{
	return (size_t)area->count << PAGE_SHIFT;
}

#endif /* _WEFT_MAP_H */
