// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Blocks of pages that a CDM's bulk data has finished with, kept for its next. A new
 * one has to be charged to a cgroup and, on most distributions, cleared, which costs
 * as much as filling it. They stay charged to it, and go once they lie unused.
 */
#include <linux/mm.h>

#include "stock.h"

#define TRIM_DELAY	(HZ / 10)

/* Returns NULL if there is none. */
struct page *weft_stock_take(struct weft_stock *stock)
{
	struct page *block = NULL;

	spin_lock_bh(&stock->lock);
	if (stock->count)
		block = stock->block[--stock->count];
	stock->unused = min(stock->unused, stock->count);
	spin_unlock_bh(&stock->lock);
	return block;
}

/* Takes over the caller's reference. A block that a packet still shares is of no use. */
void weft_stock_give(struct weft_stock *stock, struct page *block)
{
	bool kept;

	spin_lock_bh(&stock->lock);
	kept = stock->count < WEFT_STOCK_BLOCKS && page_ref_count(block) == 1 &&
	       !page_is_pfmemalloc(block);
	if (kept)
		stock->block[stock->count++] = block;
	spin_unlock_bh(&stock->lock);

	if (!kept)
		put_page(block);
	else if (!delayed_work_pending(&stock->trim))
		schedule_delayed_work(&stock->trim, TRIM_DELAY);
}

static void drop(struct weft_stock *stock, unsigned int count)
{
	while (count--)
		put_page(stock->block[--stock->count]);
}

static void trim(struct work_struct *work)
{
	struct weft_stock *stock = container_of(work, struct weft_stock, trim.work);

	spin_lock_bh(&stock->lock);
	drop(stock, stock->unused);
	stock->unused = stock->count;
	if (stock->count)
		schedule_delayed_work(&stock->trim, TRIM_DELAY);
	spin_unlock_bh(&stock->lock);
}

void weft_stock_init(struct weft_stock *stock)
{
	spin_lock_init(&stock->lock);
	INIT_DELAYED_WORK(&stock->trim, trim);
}

void weft_stock_exit(struct weft_stock *stock)
{
	cancel_delayed_work_sync(&stock->trim);
	drop(stock, stock->count);
}
