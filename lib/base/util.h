/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Hints to the compiler, barriers, arithmetic and the clock. */
#ifndef LIB_BASE_UTIL_H
#define LIB_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)
#define wl_inline		inline __attribute__((always_inline))
#define wl_noinline		__attribute__((noinline))
/* Inlines all that the link can reach, so a call's fast path is fitted to its constants. */
#define wl_hot			__attribute__((flatten))

/* Other headers, such as libfabric's, may have defined these. */
#ifndef ARRAY_SIZE
#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
#endif
#ifndef container_of
#define container_of(ptr, type, member)	((type *)((char *)(ptr) - offsetof(type, member)))
#endif

#define load_relaxed(p)		__atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v)	__atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)
#define full_barrier()		__atomic_thread_fence(__ATOMIC_SEQ_CST)

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline int64_t wl_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* A negative @timeout_ms is for ever, and so is what wl_time_left() makes of it. */
static inline int64_t wl_deadline(int timeout_ms)
{
	/* One more, for the part of this millisecond that has passed */
	return timeout_ms <= 0 ? timeout_ms : wl_now_ms() + timeout_ms + 1;
}

static inline int wl_time_left(int64_t deadline)
{
	int64_t left = deadline - wl_now_ms();

	return deadline < 0 ? -1 : left > 0 ? (int)min_size(left, INT32_MAX) : 0;
}

/* @unit is a power of two. */
static inline uint32_t align_up(uint32_t n, uint32_t unit)
{
	return (n + unit - 1) & ~(unit - 1);
}

/* memcpy(), without the call for the sizes at which the call is most of the cost. */
static wl_inline void copy_bytes(void *to, const void *from, size_t len)
{
	const uint8_t *s = from;
	uint8_t *d = to;

	if (unlikely(len < 8 || len > 64)) {
		if (len)
			memcpy(d, s, len);
	} else if (len >= 32) {
		memcpy(d, s, 32);
		memcpy(d + len - 32, s + len - 32, 32);
	} else if (len >= 16) {
		memcpy(d, s, 16);
		memcpy(d + len - 16, s + len - 16, 16);
	} else {
		memcpy(d, s, 8);
		memcpy(d + len - 8, s + len - 8, 8);
	}
}

#endif /* LIB_BASE_UTIL_H */
