/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Memory for bytes on their way out, of two kinds. Small sends share flat chunks.
 * Bulk data is laid out in pages as it will travel, with a gap before each segment:
 *
 *	| header | mss bytes | header | mss bytes | header | rest |
 *
 * The first segment may have begun in the chunk before. Its header and its first
 * @skew bytes are then there, and their room here is unused.
 */
#ifndef _WEFT_CHUNK_H
#define _WEFT_CHUNK_H

#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "../base/account.h"
#include "format.h"

#define WEFT_FLAT_MAX	4032U		/* bytes in a flat one */
#define WEFT_CHUNK_MIN	256U		/* sizes are powers of two, from this */
#define WEFT_CHUNK_MAX	ALIGN(SZ_32K, PAGE_SIZE)

struct weft_chunk {
	struct list_head list;
	struct page *page;	/* NULL if flat */
	u32 seq;
	u32 len;
	u32 room;		/* what @len may grow to */
	u32 size;		/* of the allocation that holds the bytes */
	u32 born;		/* in jiffies; in a pool, when it came there */
	u16 mss;		/* 0 if flat */
	u16 skew;
	u8 flat[];
};

struct weft_chunk *weft_chunk_flat(const struct weft_payer *payer, u32 len, gfp_t gfp);
struct weft_chunk *weft_chunk_paged(const struct weft_payer *payer, u32 len, u32 mss, u32 skew,
				    gfp_t gfp);
void weft_chunk_free(struct weft_chunk *chunk, const struct weft_payer *payer);

/* How far into its segment the byte at @offset of a paged chunk is */
static inline u32 weft_chunk_phase(const struct weft_chunk *chunk, u32 offset)
{
	return (chunk->skew + offset) % chunk->mss;
}

/* Where in the pages the bytes before @offset end */
static inline u32 weft_chunk_cut(const struct weft_chunk *chunk, u32 offset)
{
	offset += chunk->skew;
	return offset + DIV_ROUND_UP(offset, chunk->mss) * WEFT_HEADER;
}

/* The address of the byte at @offset. Cuts *len to what is contiguous there. */
static inline void *weft_chunk_at(struct weft_chunk *chunk, u32 offset, u32 *len)
{
	u32 segments;

	if (!chunk->page)
		return chunk->flat + offset;

	offset += chunk->skew;
	segments = offset / chunk->mss + 1;
	*len = min(*len, segments * chunk->mss - offset);
	return page_address(chunk->page) + segments * WEFT_HEADER + offset;
}

static inline void weft_chunk_destroy(struct weft_chunk *chunk)
{
	if (chunk->page)
		put_page(chunk->page);
	kfree(chunk);
}

#endif /* _WEFT_CHUNK_H */
