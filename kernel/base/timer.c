// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A user can own a million timers, and most handlers send a packet and set their
 * timer again. In softirq that could starve every task, and the acknowledgements
 * that would end it too. So handlers get a ration of each CPU's time there. Timers
 * that fire beyond it queue for a worker, which the scheduler keeps in its place.
 */
#include <linux/percpu.h>
#include <linux/workqueue.h>

#include "timer.h"

#define PERIOD_US	10000
#define RATION_US	5000
#define WORKER_BATCH	64

struct ration {
	u64 since;
	u64 spent;
};

static DEFINE_PER_CPU(struct ration, rations);
static DEFINE_SPINLOCK(late_lock);	/* also guards the end of a handler */
static LIST_HEAD(late_timers);

static void run_late(struct work_struct *work);
static DECLARE_WORK(late_work, run_late);

/* Returns whether there was one. Softirqs are off. */
static bool run_first_late(void)
{
	void (*handler)(struct weft_timer *timer, u64 now) = NULL;
	struct weft_timer *timer;

	spin_lock(&late_lock);
	timer = list_first_entry_or_null(&late_timers, struct weft_timer, late);
	if (timer) {
		list_del_init(&timer->late);
		handler = timer->handler;
	}
	spin_unlock(&late_lock);

	if (handler)
		handler(timer, weft_now());
	return timer;
}

/* A run is short, so that it can be waited for. */
static void run_late(struct work_struct *work)
{
	bool more = true;
	unsigned int i;

	for (i = 0; i < WORKER_BATCH && more; i++) {
		local_bh_disable();
		more = run_first_late();
		local_bh_enable();
		cond_resched();
	}
	if (more)
		queue_work(system_dfl_wq, work);
}

static void leave_to_worker(struct weft_timer *timer)
{
	spin_lock(&late_lock);
	if (timer->handler && list_empty(&timer->late)) {
		list_add_tail(&timer->late, &late_timers);
		queue_work(system_dfl_wq, &late_work);
	}
	spin_unlock(&late_lock);
}

static enum hrtimer_restart fire(struct hrtimer *hr)
{
	struct weft_timer *timer = container_of(hr, struct weft_timer, hr);
	void (*handler)(struct weft_timer *timer, u64 now) = READ_ONCE(timer->handler);
	struct ration *ration = this_cpu_ptr(&rations);
	u64 now = weft_now();

	if (now - ration->since >= PERIOD_US)
		*ration = (struct ration){ .since = now };

	if (ration->spent >= RATION_US) {
		leave_to_worker(timer);
	} else if (handler) {
		handler(timer, now);
		ration->spent += weft_now() - now;
	}
	return HRTIMER_NORESTART;
}

void weft_timer_init(struct weft_timer *timer, void (*handler)(struct weft_timer *, u64))
{
	hrtimer_setup(&timer->hr, fire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	timer->handler = handler;
	INIT_LIST_HEAD(&timer->late);
}

/* The handler is not called again, but may still be running. */
void weft_timer_end(struct weft_timer *timer)
{
	spin_lock_bh(&late_lock);
	WRITE_ONCE(timer->handler, NULL);
	list_del_init(&timer->late);
	spin_unlock_bh(&late_lock);
}

/*
 * For the RCU callback that frees an ended timer. Sooner would not do: while its
 * handler runs, an hrtimer that has been set again cannot be taken off its queue.
 */
void weft_timer_destroy(struct weft_timer *timer)
{
	hrtimer_cancel(&timer->hr);
}

/* Ends it too, and waits for the handler. May sleep. */
void weft_timer_destroy_sync(struct weft_timer *timer)
{
	weft_timer_end(timer);
	flush_work(&late_work);
	weft_timer_destroy(timer);
}

void weft_timers_exit(void)
{
	cancel_work_sync(&late_work);
}
