/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One-sided operations on the wire. The initiator writes requests to one lane of the VC.
 * The target does what they ask, in softirq, and answers them in order on another.
 */
#ifndef _WEFT_RMA_H
#define _WEFT_RMA_H

#include "move.h"

/* Operands travel as they lie in memory. */
#ifdef __BIG_ENDIAN
#error "weft's atomics are for little-endian machines"
#endif

#define WEFT_RMA_OVERDRAFT	(2 * WEFT_RMA_MAX)

struct weft_initiator {
	struct list_head blocks;	/* of the unanswered operations, oldest first */
	u32 count;			/* of those */
	u32 bytes;			/* the sum of their lengths */
	struct weft_response header;
	u32 have;			/* of @header */
	u32 done;			/* of the results behind it */
	enum weft_stall stall;
};

struct weft_target {
	struct weft_request header;
	struct weft_rma rma;	/* @header, once it is whole */
	u32 have;		/* of @header */
	u32 done;		/* of the payload behind it */
	u32 landed;		/* of a put: @done, and what was written before being refused */
	int status;
	enum weft_stall stall;
	bool starved;		/* of room for responses */
	u8 last_op;		/* see keep_order() */
	void *operands;
};

/* What a wire VC needs once it has carried a one-sided operation. Under its lock. */
struct weft_rma_state {
	struct weft_pipe request;
	struct weft_pipe response;
	struct weft_initiator initiator;
	struct weft_target target;
	struct weft_moves moves;
};

/* For a caller without the lock. Returns NULL if there is none. */
static inline struct weft_rma_state *weft_rma_state(const struct weft_vc *vc)
{
	return smp_load_acquire(&vc->wire.rma); /* pairs with weft_rma_widen() */
}

u32 weft_rma_bytes_moved(const struct weft_vc *vc);
void weft_rma_release(struct weft_vc *vc);

/* These need the lock of @vc, which is on the wire. */
int weft_rma_widen(struct weft_vc *vc);
int weft_rma_draft(struct weft_vc *vc, struct weft_draft *draft, u32 len);

static inline struct weft_moves *weft_moves_of(struct weft_vc *vc)
{
	return &vc->wire.rma->moves;
}

static inline bool weft_rma_awaits_response(const struct weft_vc *vc)
{
	return vc->wire.rma && vc->wire.rma->initiator.count;
}

static inline struct weft_request weft_request_of(const struct weft_rma *rma)
{
	return (struct weft_request){
		.op = rma->op,
		.flags = rma->flags,
		.atomic = rma->atomic,
		.type = rma->type,
		.len = cpu_to_be32(rma->len),
		.key = cpu_to_be64(rma->key),
		.addr = cpu_to_be64(rma->addr),
		.span = cpu_to_be64(rma->span),
		.offset = cpu_to_be64(rma->offset),
		.data = cpu_to_be64(rma->data),
	};
}

static inline void weft_request_read(const struct weft_request *request, struct weft_rma *rma)
{
	rma->op = request->op;
	rma->flags = request->flags & WEFT_RMA_FLAGS;
	rma->atomic = request->atomic;
	rma->type = request->type;
	rma->len = be32_to_cpu(request->len);
	rma->key = be64_to_cpu(request->key);
	rma->addr = be64_to_cpu(request->addr);
	rma->span = be64_to_cpu(request->span);
	rma->offset = be64_to_cpu(request->offset);
	rma->data = be64_to_cpu(request->data);
}

/* Copies the rest of the piece to @draft, or else to @flat. Returns false at a miss. */
static inline bool weft_cursor_read(struct weft_cursor *cursor, struct weft_draft *draft,
				    void *flat)
{
	u32 done, n;

	for (done = 0; cursor->left; done += n) {
		void *from;

		n = cursor->left;
		from = weft_cursor_map(cursor, &n);
		if (unlikely(!from))
			return false;
		if (draft)
			weft_draft_write(draft, from, n);
		else
			memcpy(flat + done, from, n);
		kunmap_local(from);
		weft_cursor_advance(cursor, n);
	}
	return true;
}

/* Takes @len bytes of @span to @cursor, or fewer if that stops at a miss. Returns how many. */
static inline u32 weft_span_land(struct weft_span *span, struct weft_cursor *cursor, u32 len)
{
	u32 done, n;

	for (done = 0; done < len; done += n) {
		void *to;

		n = len - done;
		to = weft_cursor_map(cursor, &n);
		if (unlikely(!to))
			break;
		weft_span_read(span, to, n);
		kunmap_local(to);
		weft_cursor_advance(cursor, n);
	}
	return done;
}

#endif /* _WEFT_RMA_H */
