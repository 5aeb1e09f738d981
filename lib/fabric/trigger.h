/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Triggered operations. */
#ifndef LIB_FABRIC_TRIGGER_H
#define LIB_FABRIC_TRIGGER_H

#include "fabric/objects.h"

/* Any operation, as libweft takes it. op.user says which it is, and op.context has the trigger. */
struct wf_transfer {
	fi_addr_t addr;
	struct weft_op op;
	uint64_t ignore;		/* a receive's */
	const struct weft_span *spans;
	size_t span_count;
	struct weft_amo amo;
};

/* Copies @transfer, to start when its counter says. No vector is above WEFT_VECTOR_MAX. */
ssize_t wf_defer(struct wf_ep *ep, const struct wf_transfer *transfer);
/* Ends the oldest that waits with @context. ENOENT: there is none. */
int wf_deferred_cancel(struct wf_ep *ep, void *context);
/* Ends all that wait. */
void wf_deferred_fail(struct wf_ep *ep, int status);

#endif /* LIB_FABRIC_TRIGGER_H */
