/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MR_H
#define _WEFT_MR_H

#include "../base/pin.h"
#include "../base/space.h"
#include "cdm.h"

#define WEFT_RMA_FLAGS	(WEFT_RMA_COUNT | WEFT_RMA_NOTIFY)

/* A CDM's memory: its address space, and the regions and windows that peers reach there */
struct weft_mrs {
	struct weft_space space;	/* its lock also guards @tree, @count and @closed */
	struct rb_root tree;
	unsigned int count;
	bool closed;
	struct weft_pinner pinner;
	struct workqueue_struct *faults;	/* these two are for fault.c */
	struct workqueue_struct *result_faults;
	int cpu;		/* where the process last registered memory, or opened a move */
	unsigned long switches;	/* how often it had been preempted, at its last busy poll */
};

/* A byte of a region or, with no @mr, of the address space. Valid until the space is left. */
struct weft_cursor {
	struct xa_state walk;
	struct weft_mr *mr;
	u64 at;			/* the offset in @mr, or the address */
	u64 ahead;		/* bytes of the operation behind its piece */
	u32 left;		/* bytes of the piece, from @at on */
	bool write;
};

int weft_rma_check(const struct weft_rma *rma);
int weft_move_check(const struct weft_rma *rma);
u32 weft_rma_payload(const struct weft_rma *rma);
int weft_mrs_init(struct weft_cdm *cdm);
void weft_mrs_close(struct weft_cdm *cdm);
void weft_mrs_exit(struct weft_cdm *cdm);
int weft_mr_register(struct weft_cdm *cdm, struct weft_mr_spec *args);
int weft_mr_close(struct weft_cdm *cdm, u64 key, bool *in_use);
int weft_mr_set_counter(struct weft_cdm *cdm, const struct weft_mr_counter *args);
/* A reference keeps only what the last two of these need. Putting NULL does nothing. */
struct weft_mr *weft_mr_get(struct weft_mr *mr);
void weft_mr_put(struct weft_mr *mr);
bool weft_mr_is_closed(const struct weft_mr *mr);
bool weft_mr_is_spent(const struct weft_mr *mr);

static inline void weft_mrs_note_cpu(struct weft_mrs *mrs)
{
	WRITE_ONCE(mrs->cpu, raw_smp_processor_id());
}

/* For the rest, the caller has entered the CDM's space. */
int weft_mr_find(struct weft_cdm *cdm, const struct weft_rma *rma, struct weft_cursor *cursor);
struct page *weft_cursor_page(struct weft_cursor *cursor, u32 *offset, u32 *len);
struct weft_miss weft_cursor_miss(const struct weft_cursor *cursor);
int weft_mr_atomic(struct weft_cursor *cursor, const struct weft_rma *rma, void *operands);
/* Returns the region's counter, for weft_rx_count(). */
u32 weft_mr_count(struct weft_cdm *cdm, const struct weft_mr *mr, const struct weft_rma *rma);

/* As weft_cursor_page(), but maps the byte, for kunmap_local(). */
static inline void *weft_cursor_map(struct weft_cursor *cursor, u32 *len)
{
	u32 offset;
	struct page *page = weft_cursor_page(cursor, &offset, len);

	return page ? kmap_local_page(page) + offset : NULL;
}

static inline void weft_cursor_advance(struct weft_cursor *cursor, u32 len)
{
	cursor->at += len;
	cursor->left -= len;
}

static inline bool weft_rma_fetches(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_GET || rma->op == WEFT_RMA_FETCH;
}

static inline bool weft_rma_writes(const struct weft_rma *rma)
{
	if (rma->op == WEFT_RMA_FETCH)
		return rma->atomic != WEFT_ATOMIC_READ;
	return rma->op != WEFT_RMA_GET;
}

static inline bool weft_rma_is_atomic(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_ATOMIC || rma->op == WEFT_RMA_FETCH;
}

#endif /* _WEFT_MR_H */
