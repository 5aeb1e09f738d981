/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RX_H
#define _WEFT_RX_H

#include "vc.h"

struct weft_rx {
	struct weft_cdm *cdm;
	spinlock_t lock;	/* guards the rest, and the remote counters */
	void *ring;
	u32 size;
	u32 tail;
	u32 head;		/* when it was last read */
	unsigned long written;	/* when the latest entry was, in jiffies */
	u32 remote_events;
	u32 delay;		/* us until the waiters are looked at again */
	struct weft_timer timer;
	/* VCs that wait for room. Senders read it, so it is far from @lock. */
	struct list_head waiters;
};

void weft_rx_init(struct weft_cdm *cdm, void *ring, u32 size);
void weft_rx_nudge(struct weft_cdm *cdm);
int weft_rx_pause(struct weft_cdm *cdm, const struct weft_vc_handle *args);
__poll_t weft_rx_poll(struct weft_cdm *cdm);

/* These need the lock of @vc, which must still have its CDM. */
bool weft_rx_data(struct weft_vc *vc, struct weft_span *span);
void weft_rx_event(struct weft_vc *vc, unsigned int type);
bool weft_rx_has_room(struct weft_vc *vc);
bool weft_rx_notify(struct weft_vc *vc, const struct weft_rma *put);
void weft_rx_count(struct weft_vc *vc, const struct weft_rma *rma, u32 region_counter);
void weft_rx_forget(struct weft_vc *vc);

#endif /* _WEFT_RX_H */
