/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A lock that nests, and that costs the thread which made it no atomic operation for
 * as long as no other thread wants it. Most programs have just that one thread.
 *
 *	the maker			the first other thread, with the mutex
 *	store maker_depth		store shared
 *	(compiler barrier)		membarrier()
 *	load shared			load maker_depth, until it is 0
 *
 * membarrier() stands in for the maker's full barrier, so one of the two sees what the
 * other stored. From then on all threads take the mutex.
 */
#ifndef LIB_BASE_LOCK_H
#define LIB_BASE_LOCK_H

#include <pthread.h>

#include "base/util.h"

struct lock {
	void *maker;		/* threads are named by their thread pointers */
	unsigned int maker_depth;
	bool shared;
	unsigned int depth;	/* of @owner */
	void *owner;		/* the thread that has @mutex */
	pthread_mutex_t mutex;
};

void wl_lock_init(struct lock *lock, bool shared);
void wl_lock_take_mutex(struct lock *lock);
void wl_lock_drop_mutex(struct lock *lock);

static wl_inline void lock_take(struct lock *lock)
{
	if (likely(lock->maker == __builtin_thread_pointer())) {
		unsigned int depth = load_relaxed(&lock->maker_depth);

		store_relaxed(&lock->maker_depth, depth + 1);
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		if (likely(!load_relaxed(&lock->shared)) || depth)
			return;
		store_release(&lock->maker_depth, 0);
	}
	wl_lock_take_mutex(lock);
}

/* If the lock is held at all, whether that is by the maker and without the mutex */
static wl_inline bool lock_is_makers(const struct lock *lock)
{
	return likely(!lock->depth);
}

static wl_inline void lock_drop(struct lock *lock)
{
	if (lock_is_makers(lock))
		store_release(&lock->maker_depth, load_relaxed(&lock->maker_depth) - 1);
	else
		wl_lock_drop_mutex(lock);
}

/* For the thread that holds it: whether it has taken it more than once */
static inline bool lock_is_nested(const struct lock *lock)
{
	return (lock_is_makers(lock) ? load_relaxed(&lock->maker_depth) : lock->depth) > 1;
}

#endif /* LIB_BASE_LOCK_H */
