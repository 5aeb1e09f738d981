/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SQ_H
#define _WEFT_SQ_H

#include "timer.h"
#include "uapi/weft_queues.h"

struct weft_cdm;
struct weft_vc;

struct weft_sq {
	spinlock_t lock;	/* guards the rest, and ctl->sq_flags */
	const void *ring;
	u32 size;
	u32 head;
	u32 flags;		/* the module's own copy */
	bool closed;
	u64 stuck;		/* since when the first entry has had to wait, */
	u64 starved;		/* and for memory */
	struct weft_timer timer;
	struct weft_vc __rcu *recent;	/* set and cleared under that VC's lock */
	u64 kicked;		/* when it last was */
	unsigned int heat;	/* kicks in quick succession */
};

void weft_sq_init(struct weft_cdm *cdm, const void *ring, u32 size);
int weft_sq_kick(struct weft_cdm *cdm, unsigned long flags);
int weft_sq_flush(struct weft_cdm *cdm);
int weft_sq_close(struct weft_cdm *cdm);
void weft_sq_forget(struct weft_vc *vc);

/* For the poller. */
bool weft_sq_poll(struct weft_cdm *cdm);
void weft_sq_set_polled(struct weft_cdm *cdm, bool polled);

#endif /* _WEFT_SQ_H */
