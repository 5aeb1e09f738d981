// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Allocations that fail on request. The linker's --wrap sends the calls here. */
#include <errno.h>

#include "support.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__real_aligned_alloc(size_t align, size_t size);
int __real_posix_memalign(void **out, size_t align, size_t size);

static long countdown;
static bool failed;

void test_fail_allocation(unsigned long n)
{
	__atomic_store_n(&failed, false, __ATOMIC_SEQ_CST);
	__atomic_store_n(&countdown, n, __ATOMIC_SEQ_CST);
}

bool test_allocation_failed(void)
{
	return __atomic_load_n(&failed, __ATOMIC_SEQ_CST);
}

static bool should_fail(void)
{
	if (__atomic_load_n(&countdown, __ATOMIC_RELAXED) <= 0 ||
	    __atomic_sub_fetch(&countdown, 1, __ATOMIC_SEQ_CST))
		return false;
	__atomic_store_n(&failed, true, __ATOMIC_SEQ_CST);
	errno = ENOMEM;
	return true;
}

void *__wrap_malloc(size_t size)
{
	return should_fail() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return should_fail() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
	return should_fail() ? NULL : __real_realloc(old, size);
}

void *__wrap_aligned_alloc(size_t align, size_t size)
{
	return should_fail() ? NULL : __real_aligned_alloc(align, size);
}

int __wrap_posix_memalign(void **out, size_t align, size_t size)
{
	return should_fail() ? ENOMEM : __real_posix_memalign(out, align, size);
}
