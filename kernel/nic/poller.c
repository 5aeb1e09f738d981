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
 */
#include <linux/kthread.h>
#include <linux/moduleparam.h>
#include <uapi/linux/sched/types.h>

#include "poller.h"
#include "sq.h"

#define SLOTS		8
#define HEAT_ENOUGH	16	/* kicks, */
#define HEAT_GAP	1000	/* each within so many us of the last */
#define HEAT_MEMORY	50000
#define PASS_MAX	4000
#define IDLE_MAX	5000
#define REST_MIN	100U	/* after finding its CPU taken; doubles while that lasts */
#define REST_MAX	50000U

#define MODE_AUTO	(-1)
#define MODE_OFF	(-2)

static struct weft_cdm __rcu *slots[SLOTS];
static DEFINE_SPINLOCK(slots_lock);
static struct task_struct *thread;	/* changes under the module's parameter lock */
static int mode = MODE_AUTO;		/* or a CPU */
static u64 resting_until;

static noinline void enrol(struct weft_cdm *cdm)
{
	unsigned int i;

	spin_lock(&slots_lock);
	for (i = 0; i < SLOTS && !cdm->sq->polled; i++) {
		if (rcu_access_pointer(slots[i]))
			continue;
		WRITE_ONCE(cdm->sq->polled, true);
		cdm->sq->ever_polled = true;
		rcu_assign_pointer(slots[i], cdm);
		wake_up_process(thread);
	}
	spin_unlock(&slots_lock);
}

/* Under the lock of the send queue, which is open. */
void weft_poller_kicked(struct weft_cdm *cdm, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	u64 gap = now - sq->kicked;

	sq->kicked = now;
	if (READ_ONCE(cdm->sq->polled))
		return;
	if (gap > (sq->heat < HEAT_ENOUGH ? HEAT_GAP : HEAT_MEMORY))
		sq->heat = 0;
	if (sq->heat < HEAT_ENOUGH)
		sq->heat++;
	else if (READ_ONCE(mode) != MODE_OFF && now >= READ_ONCE(resting_until))
		enrol(cdm);
}

/* Drops the CDMs in @mask, or only @only if that is set. */
static void dismiss(unsigned long mask, const struct weft_cdm *only)
{
	unsigned int i;

	spin_lock_bh(&slots_lock);
	for_each_set_bit(i, &mask, SLOTS) {
		struct weft_cdm *cdm = rcu_dereference_protected(slots[i], true);

		if (cdm && (!only || cdm == only)) {
			WRITE_ONCE(cdm->sq->polled, false);
			RCU_INIT_POINTER(slots[i], NULL);
		}
	}
	spin_unlock_bh(&slots_lock);
}

/* The send queue of @cdm is closed. May sleep. */
void weft_poller_forget(struct weft_cdm *cdm)
{
	if (!cdm->sq->ever_polled)
		return;
	dismiss(ULONG_MAX, cdm);
	synchronize_rcu();
}

/*
 * @worked has the time at which each slot last had work, or 0 if it is new. Returns
 * whether the CPU stayed spare.
 */
static bool pass(u64 *worked)
{
	struct weft_cdm *cdm[SLOTS];
	unsigned long mask = 0, idle = 0;
	u64 now = weft_now(), end = now + PASS_MAX;
	unsigned int i;

	for (i = 0; i < SLOTS; i++) {
		cdm[i] = rcu_dereference_sched(slots[i]);
		worked[i] = cdm[i] ? worked[i] ?: now : 0;
		if (cdm[i]) {
			__set_bit(i, &mask);
			weft_sq_set_polled(cdm[i], true);
		}
	}

	while (now < end && weft_cpu_is_spare()) {
		for_each_set_bit(i, &mask, SLOTS)
			if (weft_sq_poll(cdm[i]))
				worked[i] = now;
		cpu_relax();
		now = weft_now();
	}

	for_each_set_bit(i, &mask, SLOTS) {
		weft_sq_set_polled(cdm[i], false);
		if (now > worked[i] + IDLE_MAX) {
			__set_bit(i, &idle);
			worked[i] = 0;
		}
	}
	dismiss(idle, NULL);
	return now >= end;
}

static bool wanted(void)
{
	unsigned int i;

	for (i = 0; i < SLOTS; i++)
		if (rcu_access_pointer(slots[i]))
			return true;
	return false;
}

static int poller(void *unused)
{
	u64 worked[SLOTS] = {};
	u32 rest = REST_MIN;

	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		if (!wanted()) {
			schedule();
			memset(worked, 0, sizeof(worked));
			continue;
		}
		__set_current_state(TASK_RUNNING);

		cond_resched();
		if (!single_task_running() || READ_ONCE(mode) == MODE_OFF) {
			WRITE_ONCE(resting_until, weft_now() + rest);
			rest = min(2 * rest, REST_MAX);
			dismiss(ULONG_MAX, NULL);
			continue;
		}
		rcu_read_lock_sched();
		if (pass(worked))
			rest = REST_MIN;
		rcu_read_unlock_sched();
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
