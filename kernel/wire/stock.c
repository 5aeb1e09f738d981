// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Chunks that a CDM's sends have finished with, kept for its next. A new one has to
 * be charged to a cgroup and, on most distributions, cleared, which costs as much
 * as filling it. They stay charged to it, and go once they lie unused.
 */
#include "stock.h"

#define TRIM_DELAY	(HZ / 10)

static struct list_head *shelf_for(struct weft_stock *stock, u32 size, bool paged)
{
	return &stock->shelf[paged ? WEFT_FLAT_SIZES + get_order(size) :
				     ilog2(size / WEFT_CHUNK_MIN)];
}

/* An ACK can come before the device has let go of the packet. */
static bool in_a_packet(const struct weft_chunk *chunk)
{
	return chunk->page && page_ref_count(chunk->page) != 1;
}

static void unshelve(struct weft_stock *stock, struct weft_chunk *chunk)
{
	list_del(&chunk->list);
	stock->bytes -= chunk->size;
}

/* Returns NULL if there is none. */
struct weft_chunk *weft_stock_take(struct weft_stock *stock, u32 size, bool paged)
{
	struct list_head *shelf = shelf_for(stock, size, paged);
	struct weft_chunk *chunk;

	spin_lock_bh(&stock->lock);
	chunk = list_first_entry_or_null(shelf, struct weft_chunk, list);
	if (chunk && in_a_packet(chunk)) {
		chunk = list_last_entry(shelf, struct weft_chunk, list);
		if (in_a_packet(chunk))
			chunk = NULL;
	}
	if (chunk)
		unshelve(stock, chunk);
	spin_unlock_bh(&stock->lock);
	return chunk;
}

/* Returns whether it was kept. */
bool weft_stock_give(struct weft_stock *stock, struct weft_chunk *chunk)
{
	bool kept;

	if (chunk->page && page_is_pfmemalloc(chunk->page))
		return false;

	spin_lock_bh(&stock->lock);
	kept = stock->bytes + chunk->size <= WEFT_STOCK_MAX;
	if (kept) {
		chunk->born = jiffies;
		list_add(&chunk->list, shelf_for(stock, chunk->size, chunk->page));
		stock->bytes += chunk->size;
		if (!delayed_work_pending(&stock->trim))
			schedule_delayed_work(&stock->trim, TRIM_DELAY);
	}
	spin_unlock_bh(&stock->lock);
	return kept;
}

/* Frees those that have lain there for @age jiffies. */
static void drop(struct weft_stock *stock, u32 age)
{
	struct weft_chunk *chunk, *next;
	LIST_HEAD(old);
	unsigned int i;

	spin_lock_bh(&stock->lock);
	for (i = 0; i < ARRAY_SIZE(stock->shelf); i++) {
		list_for_each_entry_safe_reverse(chunk, next, &stock->shelf[i], list) {
			if ((u32)jiffies - chunk->born < age)
				break;
			unshelve(stock, chunk);
			list_add(&chunk->list, &old);
		}
	}
	if (stock->bytes)
		schedule_delayed_work(&stock->trim, TRIM_DELAY);
	spin_unlock_bh(&stock->lock);

	list_for_each_entry_safe(chunk, next, &old, list)
		weft_chunk_destroy(chunk);
}

static void trim(struct work_struct *work)
{
	drop(container_of(work, struct weft_stock, trim.work), TRIM_DELAY);
}

void weft_stock_init(struct weft_stock *stock)
{
	unsigned int i;

	spin_lock_init(&stock->lock);
	INIT_DELAYED_WORK(&stock->trim, trim);
	for (i = 0; i < ARRAY_SIZE(stock->shelf); i++)
		INIT_LIST_HEAD(&stock->shelf[i]);
}

void weft_stock_exit(struct weft_stock *stock)
{
	cancel_delayed_work_sync(&stock->trim);
	drop(stock, 0);
}
