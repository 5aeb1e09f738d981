// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Where chunks come from, and who pays for them. */
#include <linux/sched/mm.h>

#include "../base/compat.h"
#include "chunk.h"
#include "pool.h"

static_assert(sizeof(struct weft_chunk) + WEFT_FLAT_MAX <= SZ_4K);

static struct weft_chunk *chunk_create(u32 size, bool paged, gfp_t gfp)
{
	struct weft_chunk *chunk = kmalloc(paged ? sizeof(*chunk) : size, gfp);

	if (!chunk)
		return NULL;
	*chunk = (struct weft_chunk){ .size = size };
	if (!paged)
		return chunk;

	chunk->page = alloc_pages(gfp | __GFP_COMP | __GFP_NORETRY, get_order(size));
	if (chunk->page)
		return chunk;
	kfree(chunk);
	return NULL;
}

static void uncharge(const struct weft_payer *payer, u32 size)
{
	weft_payer_count_queued(payer, -(s64)size);
	weft_uncharge(payer->account, WEFT_QUOTA_BYTES, size);
}

/* Returns an empty one, or an ERR_PTR. It is charged as by weft_payer_alloc(). */
static struct weft_chunk *chunk_get(const struct weft_payer *payer, u32 size, bool paged, gfp_t gfp)
{
	struct weft_pool *pool = READ_ONCE(payer->pool);
	struct weft_chunk *chunk;
	struct mem_cgroup *old;

	if (!weft_payer_charge(payer, size))
		return ERR_PTR(-EDQUOT);
	weft_payer_count_queued(payer, size);

	chunk = pool ? weft_pool_take(pool, size, paged) : NULL;
	if (chunk) {
		chunk->len = 0;
		return chunk;
	}

	old = set_active_memcg(payer->memcg);
	chunk = chunk_create(size, paged, weft_payer_gfp(payer, gfp));
	set_active_memcg(old);
	if (chunk)
		return chunk;
	uncharge(payer, size);
	return ERR_PTR(-ENOMEM);
}

/* Has room for @len bytes, which is at most WEFT_FLAT_MAX. Returns an ERR_PTR. */
struct weft_chunk *weft_chunk_flat(const struct weft_payer *payer, u32 len, gfp_t gfp)
{
	u32 size = max_t(u32, roundup_pow_of_two(sizeof(struct weft_chunk) + len), WEFT_CHUNK_MIN);
	struct weft_chunk *chunk = chunk_get(payer, size, false, gfp);

	if (!IS_ERR(chunk))
		chunk->room = size - sizeof(*chunk);
	return chunk;
}

/*
 * Has room for @len bytes, or is as large as they come. Returns NULL if such pages
 * are not to be had cheaply.
 */
struct weft_chunk *weft_chunk_paged(const struct weft_payer *payer, u32 len, u32 mss, u32 skew,
				    gfp_t gfp)
{
	u32 size = min_t(u32, DIV_ROUND_UP(skew + len, mss) * (WEFT_HEADER + mss), WEFT_CHUNK_MAX);
	struct weft_chunk *chunk = chunk_get(payer, PAGE_SIZE << get_order(size), true, gfp);

	if (IS_ERR(chunk))
		return NULL;
	chunk->room = chunk->size / (WEFT_HEADER + mss) * mss - skew;
	chunk->mss = mss;
	chunk->skew = skew;
	return chunk;
}

/* Also takes it off its list. */
void weft_chunk_free(struct weft_chunk *chunk, const struct weft_payer *payer)
{
	struct weft_pool *pool = READ_ONCE(payer->pool);

	list_del(&chunk->list);
	uncharge(payer, chunk->size);
	if (!pool || !weft_pool_give(pool, chunk))
		weft_chunk_destroy(chunk);
}
