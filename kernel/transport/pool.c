// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Chunks that a CDM's sends have finished with, kept for its next. A new one has to
 * be charged to a cgroup and, on most distributions, cleared, which costs as much
 * as filling it. Without this short cut an 8 KiB message takes 33% longer. Chunks in
 * the pool stay charged to the cgroup, and are freed once they lie unused.
 */
#include "pool.h"

#define TRIM_DELAY	(HZ / 10)

static struct list_head *shelf_for(struct weft_pool *pool, u32 size, bool paged)
{
	return &pool->shelf[paged ? WEFT_FLAT_SIZES + get_order(size) :
				     ilog2(size / WEFT_CHUNK_MIN)];
}

/* An ACK can come before the device has let go of the packet. */
static bool in_a_packet(const struct weft_chunk *chunk)
{
	return chunk->page && page_ref_count(chunk->page) != 1;
}

static void unshelve(struct weft_pool *pool, struct weft_chunk *chunk)
{
	list_del(&chunk->list);
	pool->bytes -= chunk->size;
}

/* Returns NULL if there is none. */
struct weft_chunk *weft_pool_take(struct weft_pool *pool, u32 size, bool paged)
{
	struct list_head *shelf = shelf_for(pool, size, paged);
	struct weft_chunk *chunk;

	spin_lock_bh(&pool->lock);
	chunk = list_first_entry_or_null(shelf, struct weft_chunk, list);
	if (chunk && in_a_packet(chunk)) {
		chunk = list_last_entry(shelf, struct weft_chunk, list);
		if (in_a_packet(chunk))
			chunk = NULL;
	}
	if (chunk)
		unshelve(pool, chunk);
	spin_unlock_bh(&pool->lock);
	return chunk;
}

/* Returns whether it was kept. */
bool weft_pool_give(struct weft_pool *pool, struct weft_chunk *chunk)
{
	bool kept;

	if (chunk->page && page_is_pfmemalloc(chunk->page))
		return false;

	spin_lock_bh(&pool->lock);
	kept = pool->bytes + chunk->size <= WEFT_POOL_MAX;
	if (kept) {
		chunk->born = jiffies;
		list_add(&chunk->list, shelf_for(pool, chunk->size, chunk->page));
		pool->bytes += chunk->size;
		if (!delayed_work_pending(&pool->trim))
			schedule_delayed_work(&pool->trim, TRIM_DELAY);
	}
	spin_unlock_bh(&pool->lock);
	return kept;
}

/* Frees those that have lain there for @age jiffies. */
static void drop(struct weft_pool *pool, u32 age)
{
	struct weft_chunk *chunk, *next;
	LIST_HEAD(old);
	unsigned int i;

	spin_lock_bh(&pool->lock);
	for (i = 0; i < ARRAY_SIZE(pool->shelf); i++) {
		list_for_each_entry_safe_reverse(chunk, next, &pool->shelf[i], list) {
			if ((u32)jiffies - chunk->born < age)
				break;
			unshelve(pool, chunk);
			list_add(&chunk->list, &old);
		}
	}
	if (pool->bytes)
		schedule_delayed_work(&pool->trim, TRIM_DELAY);
	spin_unlock_bh(&pool->lock);

	list_for_each_entry_safe(chunk, next, &old, list)
		weft_chunk_destroy(chunk);
}

static void trim(struct work_struct *work)
{
	drop(container_of(work, struct weft_pool, trim.work), TRIM_DELAY);
}

void weft_pool_init(struct weft_pool *pool)
{
	unsigned int i;

	spin_lock_init(&pool->lock);
	INIT_DELAYED_WORK(&pool->trim, trim);
	for (i = 0; i < ARRAY_SIZE(pool->shelf); i++)
		INIT_LIST_HEAD(&pool->shelf[i]);
}

void weft_pool_exit(struct weft_pool *pool)
{
	cancel_delayed_work_sync(&pool->trim);
	drop(pool, 0);
}
