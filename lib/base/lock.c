// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The lock of lock.h, once several threads use it. */
#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/lock.h"

static long membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

/* A sandbox may forbid the barrier. */
void wl_lock_init(struct lock *lock, bool shared)
{
	long commands = shared ? 0 : membarrier(MEMBARRIER_CMD_QUERY);
	bool can_bias = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);

	*lock = (struct lock){ .shared = !can_bias };
	lock->maker = lock->shared ? NULL : __builtin_thread_pointer();
	pthread_mutex_init(&lock->mutex, NULL);
}

static void share(struct lock *lock)
{
	store_relaxed(&lock->shared, true);
	membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
	while (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && errno == ENOMEM)
		sched_yield();
	while (load_acquire(&lock->maker_depth))
		sched_yield();
}

void wl_lock_take_mutex(struct lock *lock)
{
	/* Most calls come from the provider or a callback, which has it already. */
	if (load_relaxed(&lock->owner) != __builtin_thread_pointer()) {
		pthread_mutex_lock(&lock->mutex);
		store_relaxed(&lock->owner, __builtin_thread_pointer());
		if (!lock->shared)
			share(lock);
	}
	lock->depth++;
}

void wl_lock_drop_mutex(struct lock *lock)
{
	if (--lock->depth)
		return;
	store_relaxed(&lock->owner, NULL);
	pthread_mutex_unlock(&lock->mutex);
}
