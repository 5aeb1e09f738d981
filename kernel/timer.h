/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A timer that only ever moves closer. Deadlines recede with nearly every
 * packet, and it is cheaper to fire early and look again than to reprogram the
 * hardware. Its owner's lock guards it.
 *
 * The handler runs in softirq, and so inside an RCU read-side section. An owner
 * that is freed through RCU can therefore stop it without waiting.
 */
#ifndef _WEFT_TIMER_H
#define _WEFT_TIMER_H

#include <linux/math64.h>
#include <linux/timekeeping.h>

#include "compat.h"

struct weft_timer {
	struct hrtimer hr;
	u64 due;		/* the handler clears it */
};

/* The module's clock, in microseconds. */
static inline u64 weft_now(void)
{
	return div_u64(ktime_get_ns(), NSEC_PER_USEC);
}

static inline void weft_timer_init(struct weft_timer *timer,
				   enum hrtimer_restart (*handler)(struct hrtimer *))
{
	hrtimer_setup(&timer->hr, handler, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/* Makes it fire no later than @due, unless that is 0. */
static inline void weft_timer_arm(struct weft_timer *timer, u64 due)
{
	if (!due || (timer->due && timer->due <= due))
		return;
	timer->due = due;
	hrtimer_start(&timer->hr, ns_to_ktime(due * NSEC_PER_USEC), HRTIMER_MODE_ABS_SOFT);
}

#endif /* _WEFT_TIMER_H */
