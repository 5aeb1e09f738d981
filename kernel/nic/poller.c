// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The poller: a thread that drains busy send queues, on a CPU that nothing else
 * wants.
 *
 * A queue needs no kick only during a pass, which runs with preemption off and
 * ends as soon as another task has a use for the CPU. So no sender ever waits
 * for a thread that is not running. A pass is also an RCU read-side section,
 * which is all that keeps the CDMs alive: a thread of idle priority must not own
 * anything that others wait for.
 *
 * Under PREEMPT_RT a pass could take no spinlock, so there no queue is ever enrolled.
 */
#include <linux/kthread.h>
#include <linux/moduleparam.h>
#include <linux/rculist.h>
#include <uapi/linux/sched/types.h>

#include "poller.h"
#include "sq.h"

#define HEAT_ENOUGH	16	/* kicks, */
#define HEAT_GAP	1000	/* each within so many us of the last */
#define HEAT_MEMORY	50000
#define PASS_MAX	4000
#define IDLE_MAX	5000
#define REST_MIN	100U	/* after finding its CPU taken; doubles while that lasts */
#define REST_MAX	50000U

#define MODE_AUTO	(-1)
#define MODE_OFF	(-2)

static LIST_HEAD(queues);		/* the poller alone reads it without the lock */
static DEFINE_SPINLOCK(queues_lock);
static struct task_struct *thread;	/* changes under the module's parameter lock */
static int mode = MODE_AUTO;		/* or a CPU */
static u64 resting_until;

static noinline void enrol(struct weft_sq *sq, u64 now)
{
	spin_lock(&queues_lock);
	if (!sq->polled) {
		WRITE_ONCE(sq->polled, true);
		sq->ever_polled = true;
		sq->worked = now;
		list_add_tail_rcu(&sq->enrolled, &queues);
		wake_up_process(thread);
	}
	spin_unlock(&queues_lock);
}

/* Under the lock of the send queue, which is open. */
void weft_poller_kicked(struct weft_cdm *cdm, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	u64 gap = now - sq->kicked;

	sq->kicked = now;
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || READ_ONCE(sq->polled))
		return;
	if (gap > (sq->heat < HEAT_ENOUGH ? HEAT_GAP : HEAT_MEMORY))
		sq->heat = 0;
	if (sq->heat < HEAT_ENOUGH)
		sq->heat++;
	else if (READ_ONCE(mode) != MODE_OFF && now >= READ_ONCE(resting_until))
		enrol(sq, now);
}

static void dismiss(struct weft_sq *sq)
{
	if (sq->polled)
		list_del_rcu(&sq->enrolled);
	WRITE_ONCE(sq->polled, false);
}

/* The send queue of @cdm is closed. May sleep. */
void weft_poller_forget(struct weft_cdm *cdm)
{
	if (!cdm->sq->ever_polled)
		return;
	spin_lock_bh(&queues_lock);
	dismiss(cdm->sq);
	spin_unlock_bh(&queues_lock);
	synchronize_rcu();
}

/* Gives each queue one turn. Returns whether the CPU stayed spare. */
static bool sweep(u64 now)
{
	struct weft_sq *sq;

	list_for_each_entry_rcu(sq, &queues, enrolled, rcu_read_lock_sched_held()) {
		if (!weft_cpu_is_spare())
			return false;
		if (READ_ONCE(sq->flags) & WEFT_SQ_NEED_KICK)
			weft_sq_set_polled(sq->cdm, true);
		if (weft_sq_poll(sq->cdm))
			sq->worked = now;
	}
	return true;
}

/* Returns whether the CPU stayed spare. */
static bool pass(void)
{
	u64 now = weft_now(), end = now + PASS_MAX;
	struct weft_sq *sq;

	while (now < end && !list_empty(&queues) && sweep(now)) {
		cpu_relax();
		now = weft_now();
	}

	list_for_each_entry_rcu(sq, &queues, enrolled, rcu_read_lock_sched_held())
		if (!(READ_ONCE(sq->flags) & WEFT_SQ_NEED_KICK))
			weft_sq_set_polled(sq->cdm, false);
	return now >= end;
}

/* Between passes: dismisses the queues that have had no entry since @since. */
static void thin_out(u64 since)
{
	struct weft_sq *sq, *next;

	spin_lock_bh(&queues_lock);
	list_for_each_entry_safe(sq, next, &queues, enrolled)
		if (sq->worked < since)
			dismiss(sq);
	spin_unlock_bh(&queues_lock);
}

static int poller(void *unused)
{
	u32 rest = REST_MIN;

	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		if (list_empty(&queues)) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);

		cond_resched();
		if (!single_task_running() || READ_ONCE(mode) == MODE_OFF) {
			WRITE_ONCE(resting_until, weft_now() + rest);
			rest = min(2 * rest, REST_MAX);
			thin_out(U64_MAX);
			continue;
		}
		rcu_read_lock_sched();
		if (pass())
			rest = REST_MIN;
		rcu_read_unlock_sched();
		thin_out(weft_now() - IDLE_MAX);
		/* Even if no other task is waiting, RCU is. */
		schedule();
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

static int pin(int cpu)
{
	return set_cpus_allowed_ptr(thread, cpu < 0 ? cpu_possible_mask : cpumask_of(cpu));
}

static int mode_set(const char *text, const struct kernel_param *param)
{
	int value, err;

	if (sysfs_streq(text, "auto"))
		value = MODE_AUTO;
	else if (sysfs_streq(text, "off"))
		value = MODE_OFF;
	else if (kstrtoint(text, 10, &value) || value < 0 || value >= nr_cpu_ids ||
		 !cpu_online(value))
		return -EINVAL;

	err = thread ? pin(value) : 0;
	if (!err)
		WRITE_ONCE(mode, value);
	return err;
}

static int mode_get(char *text, const struct kernel_param *param)
{
	if (mode < 0)
		return sysfs_emit(text, "%s\n", mode == MODE_AUTO ? "auto" : "off");
	return sysfs_emit(text, "%d\n", mode);
}

static const struct kernel_param_ops mode_ops = {
	.set = mode_set,
	.get = mode_get,
};

module_param_cb(poller, &mode_ops, NULL, 0644);
MODULE_PARM_DESC(poller, "auto (the default), off, or the CPU to run on");

int __init weft_poller_init(void)
{
	struct sched_attr idle = { .sched_policy = SCHED_IDLE };
	struct task_struct *task = kthread_run(poller, NULL, "weft-poller");

	if (IS_ERR(task))
		return PTR_ERR(task);
	sched_setattr_nocheck(task, &idle);

	kernel_param_lock(THIS_MODULE);
	thread = task;
	if (mode >= 0)
		pin(mode);
	kernel_param_unlock(THIS_MODULE);
	return 0;
}

void weft_poller_exit(void)
{
	kernel_param_lock(THIS_MODULE);
	kthread_stop(thread);
	thread = NULL;
	kernel_param_unlock(THIS_MODULE);
}
