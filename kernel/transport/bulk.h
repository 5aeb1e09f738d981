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
#define WEFT_LOAD_VECS	(WEFT_FRAME_MAX / PAGE_SIZE + 2 * WEFT_IOV_MAX + 2)

/* What is left to send of a frame. It holds the pages of @vec, from @first to @count. */
struct weft_load {
	u64 tag;
	u32 len;
	u16 first;
	u16 count;
	bool more;		/* its channel has another frame */
	struct bio_vec vec[WEFT_LOAD_VECS];
};

/* All are called under the lock of a running channel. */
struct weft_bulk_ops {
	/* Gives @load a frame, or returns false. To be asked for another, offer again. */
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

/* These need the lock of a channel that has started, */
void weft_bulk_prepare(struct weft_chan *chan, int cpu);
bool weft_bulk_offer(struct weft_shipper *shipper);
void weft_bulk_retire(struct weft_shipper *shipper);
void weft_bulk_recall(struct weft_chan *chan);
/* these that the caller can sleep, */
u32 weft_bulk_attend(struct weft_link *link, u64 now);
void weft_bulk_leave(struct weft_link *link);
void weft_bulk_await_resets(struct weft_link *link, unsigned long timeout);
/* this link->lock, */
bool weft_bulk_is_blocked(struct weft_link *link);
/* and these nothing. */
bool weft_bulk_is_open(const struct weft_link *link);
bool weft_bulk_may_attend(const struct weft_chan *chan, u64 now);

#endif /* _WEFT_BULK_H */
