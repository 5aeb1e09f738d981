/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A timer that only ever moves closer. Deadlines recede with nearly every
 * packet, and it is cheaper to fire early and look again than to reprogram the
 * hardware. Its owner's lock guards @due.
 *
 * The handler runs with softirqs off, and so inside an RCU read-side section. An
 * owner can therefore end it without waiting, and destroy it after a grace period.
 * Under load the handler may run late, or on two CPUs at once.
 */
#ifndef _WEFT_TIMER_H
#define _WEFT_TIMER_H

#include <linux/ktime.h>
#include <linux/math64.h>

#include "compat.h"

struct weft_timer {
	struct hrtimer hr;
	u64 due;		/* the handler clears it */
	void (*handler)(struct weft_timer *timer, u64 now);	/* NULL once it has ended */
	struct list_head late;
};

/* The module's clock, in microseconds. */
static inline u64 weft_now(void)
{
	return div_u64(ktime_get_ns(), NSEC_PER_USEC);
}

void weft_timer_init(struct weft_timer *timer, void (*handler)(struct weft_timer *, u64));
void weft_timer_end(struct weft_timer *timer);
void weft_timer_destroy(struct weft_timer *timer);
void weft_timer_destroy_sync(struct weft_timer *timer);
void weft_timers_exit(void);

/* Makes it fire no later than @due, unless that is 0. */
static inline void weft_timer_arm(struct weft_timer *timer, u64 due)
{
	if (!due || (timer->due && timer->due <= due))
		return;
	timer->due = due;
	hrtimer_start(&timer->hr, ns_to_ktime(due * NSEC_PER_USEC), HRTIMER_MODE_ABS_SOFT);
}

#endif /* _WEFT_TIMER_H */
