/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SQ_H
#define _WEFT_SQ_H

#include "vc.h"

struct weft_sq {
	struct weft_cdm *cdm;
	spinlock_t lock;	/* guards the rest, and ctl->sq_flags */
	const void *ring;
	u32 size;
	u32 head;
	u32 flags;		/* the module's own copy */
	bool closed;
	bool starved;		/* the first entry waits for memory */
	bool batched;		/* a drain has taken several entries, since the timer last fired */
	u32 overdraft;		/* for its entries, while a close is draining it */
	u64 stuck;		/* since when the first entry has had to wait */
	u64 tight;		/* when memory was last found scarce */
	struct weft_timer timer;

	/* The poller's */
	u64 kicked;		/* when the last kick came */
	unsigned int heat;	/* kicks in quick succession */
	bool polled;		/* these three are under the lock of its list */
	bool ever_polled;
	struct list_head enrolled;
	u64 worked;		/* when it last found an entry */
};

void weft_sq_init(struct weft_cdm *cdm, const void *ring, u32 size);
bool weft_sq_is_neglected(struct weft_cdm *cdm);
void weft_sq_collect(struct weft_vc *vc);
int weft_sq_kick(struct weft_cdm *cdm, u64 flags);
int weft_sq_send(struct weft_cdm *cdm, const struct weft_vc_send *args);
int weft_sq_flush(struct weft_cdm *cdm);
int weft_sq_finish(struct weft_cdm *cdm);
void weft_sq_heed(struct weft_cdm *cdm, int err);
int weft_sq_close(struct weft_cdm *cdm);

/* Under the VC's lock: these complete its signalled sends. */
void weft_sends_acked(struct weft_vc *vc, u32 ack);
void weft_sends_fail(struct weft_vc *vc, int error);

/* For the poller. */
bool weft_sq_poll(struct weft_cdm *cdm);
void weft_sq_set_polled(struct weft_cdm *cdm, bool polled);

#endif /* _WEFT_SQ_H */
