/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_STOCK_H
#define _WEFT_WIRE_STOCK_H

#include <linux/log2.h>
#include <linux/workqueue.h>

#include "chunk.h"

#define WEFT_STOCK_MAX		SZ_2M
#define WEFT_FLAT_SIZES		(ilog2(SZ_4K / WEFT_CHUNK_MIN) + 1)
#define WEFT_PAGED_SIZES	(ilog2(WEFT_CHUNK_MAX / PAGE_SIZE) + 1)

struct weft_stock {
	spinlock_t lock;	/* guards the rest */
	u32 bytes;
	struct delayed_work trim;
	struct list_head shelf[WEFT_FLAT_SIZES + WEFT_PAGED_SIZES];	/* newest first */
};

void weft_stock_init(struct weft_stock *stock);
void weft_stock_exit(struct weft_stock *stock);
struct weft_chunk *weft_stock_take(struct weft_stock *stock, u32 size, bool paged);
bool weft_stock_give(struct weft_stock *stock, struct weft_chunk *chunk);

#endif /* _WEFT_WIRE_STOCK_H */
