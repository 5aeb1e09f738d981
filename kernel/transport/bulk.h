/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The bulk path: frames of a channel's bytes, by a few TCP connections that all the channels of
 * a link share. A frame refers to its pages, so that only its receiver copies it. Frames may be
 * lost with their connection, and come in any order. The channel's owner sees to that.
 */
#ifndef _WEFT_BULK_H
#define _WEFT_BULK_H

#include <linux/bvec.h>

#include "link.h"

/* A frame's pages, a ragged end for each buffer that it may span, its header and its seal */
#define WEFT_FRAME_VECS	(WEFT_FRAME_MAX / PAGE_SIZE + 2 * WEFT_IOV_MAX + 2)
#define WEFT_LOAD_VECS	(3 * WEFT_FRAME_VECS)	/* four usual frames, or more in large folios */

/* What is left to send of a few frames. It holds the pages of @vec, from @first to @count. */
struct weft_load {
	u64 tag;		/* of the last */
	u32 len;
	u16 first;
	u16 count;
	bool more;		/* the last one's channel has another */
	struct bio_vec vec[WEFT_LOAD_VECS];
};

/* All are called under the lock of a running channel. */
struct weft_bulk_ops {
	/* Adds a frame to @load, or returns false. To be asked for another, offer again. */
	bool (*cut)(struct weft_chan *chan, struct weft_load *load);
	/* An offer's answer no longer holds. With @lost, frames that have left may be lost. */
	void (*review)(struct weft_chan *chan, bool lost);
	/* @span is the bytes from @at on of a frame of @len. Any that are left are dropped. */
	void (*land)(struct weft_chan *chan, u64 tag, u32 len, u32 at, struct weft_span *span);
	/* The frame has all come, and was not recalled. */
	void (*sealed)(struct weft_chan *chan, u64 tag);
};

/* A channel's place among those that have frames to send, or out. It does not hold @chan. */
struct weft_shipper {
	struct weft_chan *chan;
	struct list_head list;	/* this and the rest are under link->lock */
	struct list_head turn;	/* while a connection is to come for a frame */
	bool lost;		/* it has yet to be told of that */
};

static inline void weft_load_add(struct weft_load *load, struct page *page, u32 offset, u32 len)
{
	get_page(page);
	load->vec[load->count++] = (struct bio_vec){
		.bv_page = page,
		.bv_offset = offset,
		.bv_len = len,
	};
	load->len += len;
}

/* Takes back what was added since the load had @count vectors. */
static inline void weft_load_trim(struct weft_load *load, u16 count)
{
	while (load->count > count) {
		load->len -= load->vec[--load->count].bv_len;
		put_page(load->vec[load->count].bv_page);
	}
}

/* As weft_load_add(), if the bytes follow the load's last in one folio. Returns whether they do. */
static inline bool weft_load_extend(struct weft_load *load, struct page *page, u32 offset, u32 len)
{
	struct bio_vec *last = &load->vec[load->count - 1];
	phys_addr_t end = page_to_phys(last->bv_page) + last->bv_offset + last->bv_len;

	if (page_to_phys(page) + offset != end ||
	    compound_head(page) != compound_head(last->bv_page))
		return false;
	last->bv_len += len;
	load->len += len;
	return true;
}

/* These need the lock of a channel that has started, */
void weft_bulk_prepare(struct weft_chan *chan, int cpu);
void weft_bulk_forget(struct weft_chan *chan);
bool weft_bulk_offer(struct weft_shipper *shipper);
void weft_bulk_retire(struct weft_shipper *shipper);
void weft_bulk_recall(struct weft_chan *chan);
/* these that the caller can sleep, */
u32 weft_bulk_attend(struct weft_link *link, u64 now);
void weft_bulk_leave(struct weft_link *link);
void weft_bulk_await_resets(struct weft_link *link, unsigned long timeout);
/* this link->lock, */
bool weft_bulk_is_blocked(struct weft_link *link);
/* and these nothing, or for the first that softirqs are off. */
void weft_bulk_trial(struct weft_link *link, struct weft_rail *rail);
bool weft_bulk_is_open(const struct weft_link *link);
bool weft_bulk_may_attend(const struct weft_chan *chan, u64 now);

#endif /* _WEFT_BULK_H */
