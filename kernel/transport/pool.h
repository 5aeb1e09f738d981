/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_POOL_H
#define _WEFT_POOL_H

#include <linux/log2.h>
#include <linux/workqueue.h>

#include "chunk.h"

#define WEFT_POOL_MAX		SZ_2M
#define WEFT_FLAT_SIZES		(ilog2(SZ_4K / WEFT_CHUNK_MIN) + 1)
#define WEFT_PAGED_SIZES	(ilog2(WEFT_CHUNK_MAX / PAGE_SIZE) + 1)

struct weft_pool {
	spinlock_t lock;	/* guards the rest */
	u32 bytes;
	struct delayed_work trim;
	struct list_head shelf[WEFT_FLAT_SIZES + WEFT_PAGED_SIZES];	/* newest first */
};

void weft_pool_init(struct weft_pool *pool);
void weft_pool_exit(struct weft_pool *pool);
struct weft_chunk *weft_pool_take(struct weft_pool *pool, u32 size, bool paged);
bool weft_pool_give(struct weft_pool *pool, struct weft_chunk *chunk);

#endif /* _WEFT_POOL_H */
