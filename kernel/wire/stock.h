/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_STOCK_H
#define _WEFT_WIRE_STOCK_H

#include <linux/align.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#define WEFT_BLOCK_SIZE		ALIGN(SZ_32K, PAGE_SIZE)
#define WEFT_STOCK_BLOCKS	(SZ_2M / WEFT_BLOCK_SIZE)

struct weft_stock {
	spinlock_t lock;	/* guards the rest */
	unsigned int count;
	unsigned int unused;	/* the lowest @count since @trim last ran */
	struct delayed_work trim;
	struct page *block[WEFT_STOCK_BLOCKS];
};

void weft_stock_init(struct weft_stock *stock);
void weft_stock_exit(struct weft_stock *stock);
struct page *weft_stock_take(struct weft_stock *stock);
void weft_stock_give(struct weft_stock *stock, struct page *block);

#endif /* _WEFT_WIRE_STOCK_H */
