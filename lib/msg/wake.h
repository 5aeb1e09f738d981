/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Making work known to the next poll, and waking the threads that sleep meanwhile. */
#ifndef LIB_MSG_WAKE_H
#define LIB_MSG_WAKE_H

#include "msg/objects.h"

/* Work that no event from the module will announce */
#define CHORE_CONNS	(1U << 0)
#define CHORE_MANAGER	(1U << 1)
#define CHORE_MRS	(1U << 2)
#define CHORE_AGE	(1U << 3)
#define CHORE_JAM	(1U << 4)	/* the receive ring has an entry that waits for memory */
#define CHORE_TRIGGERS	(1U << 5)
#define CHORE_PEERS	(1U << 6)
#define CHORE_NOW	(1U << 7)	/* some can be done at once; otherwise all are retries */

#define AGE_MS		1000

/* Has a poll look, in AGE_MS, at the sends that may need a recall and at released peers. */
void wl_age_later(struct weft_domain *domain);
void wl_chore(struct weft_domain *domain, uint32_t chores);
/* The upcall "schedule" of struct upcalls, which wl_vc_schedule() and wl_vc_retry() reach */
void wl_schedule(struct vc *vc, bool now);

void wl_wake(struct weft_domain *domain, const void *object);
/* Wakes the sleepers that would otherwise sleep for too long. */
void wl_wake_for_chores(struct weft_domain *domain);

static wl_inline void wl_changed(struct weft_domain *domain, const void *object)
{
	if (unlikely(domain->waits.armed.first))
		wl_wake(domain, object);
}

int wl_sleeper_init(struct sleeper *sleeper);
/* Has a change to @object wake @sleeper. EAGAIN: there is work to do first. */
int wl_sleeper_arm(struct weft_domain *domain, struct sleeper *sleeper, const void *object);
void wl_sleeper_disarm(struct weft_domain *domain, struct sleeper *sleeper);
void wl_sleeper_fire(struct weft_domain *domain, struct sleeper *sleeper);

int wl_waitable_fd(struct weft_domain *domain, struct waitable *waitable);
int wl_waitable_arm(struct weft_domain *domain, struct waitable *waitable, const void *object);
void wl_waitable_destroy(struct weft_domain *domain, struct waitable *waitable);

#endif /* LIB_MSG_WAKE_H */
