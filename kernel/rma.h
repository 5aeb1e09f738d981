/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One-sided operations: rma.c checks them, and the path decides who does the rest. */
#ifndef _WEFT_RMA_H
#define _WEFT_RMA_H

#include "mr.h"
#include "vc.h"

/* Operands travel as they lie in memory. */
#ifdef __BIG_ENDIAN
#error "weft's atomics are for little-endian machines"
#endif

struct weft_initiator {
	struct list_head ops;	/* unanswered, oldest first */
	u32 bytes;		/* the sum of their lengths */
	struct weft_response header;
	u32 have;		/* of @header */
	u32 done;		/* of the results behind it */
	bool more;		/* the last of @ops said so */
};

struct weft_target {
	struct weft_request header;
	struct weft_rma rma;	/* @header, once it is whole */
	u32 have;		/* of @header */
	u32 done;		/* of the payload behind it */
	int status;
	bool starved;		/* of room for responses */
	void *operands;
};

/* What a wire VC needs once it has carried a one-sided operation. Under its lock. */
struct weft_rma_state {
	struct weft_pipe request;
	struct weft_pipe response;
	struct weft_initiator initiator;
	struct weft_target target;
};

#define WEFT_RMA_FLAGS		(WEFT_RMA_COUNT | WEFT_RMA_NOTIFY | WEFT_RMA_MORE)
#define WEFT_OPERANDS_ROOM	(2 * WEFT_OPERANDS_MAX)

/* rma.c */
int weft_rma(struct weft_cdm *cdm, const struct weft_rma *rma);
int weft_rma_check(const struct weft_rma *rma);
u32 weft_rma_payload(const struct weft_rma *rma);
int weft_rma_widen(struct weft_vc *vc);
void weft_rma_release(struct weft_vc *vc);

/* rma_local.c */
int weft_rma_local(struct weft_vc *vc, const struct weft_rma *rma);

/* rma_initiator.c */
int weft_rma_issue(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma);
void weft_rma_hurry(struct weft_vc *vc);
void weft_rma_responses(struct weft_vc *vc, struct weft_span *span);
void weft_rma_fail(struct weft_vc *vc, int error);

/* rma_target.c */
void weft_rma_requests(struct weft_vc *vc, struct weft_span *span);
void weft_rma_acked(struct weft_vc *vc);

static inline bool weft_rma_fetches(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_GET || rma->op == WEFT_RMA_FETCH;
}

static inline bool weft_rma_is_atomic(const struct weft_rma *rma)
{
	return rma->op == WEFT_RMA_ATOMIC || rma->op == WEFT_RMA_FETCH;
}

/* Takes @len bytes of @span into pinned memory. */
static inline void weft_span_to_pin(struct weft_span *span, const struct weft_pin *pin, u64 offset,
				    u32 len)
{
	while (len) {
		u32 n = len;
		void *to = weft_pin_map(pin, offset, &n);

		weft_span_read(span, to, n);
		kunmap_local(to);
		offset += n;
		len -= n;
	}
}

#endif /* _WEFT_RMA_H */
