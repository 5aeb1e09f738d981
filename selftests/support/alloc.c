// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Allocations that fail on request. The linker's --wrap sends the calls here. */
#include <errno.h>

#include "support.h"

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

#define WRAP(type, name, ...)			\
	type __real_##name(__VA_ARGS__);	\
	type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
	return should_fail() ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
	return should_fail() ? NULL : __real_calloc(count, size);
}

WRAP(void *, realloc, void *old, size_t size)
{
	return should_fail() ? NULL : __real_realloc(old, size);
}

WRAP(void *, aligned_alloc, size_t align, size_t size)
{
	return should_fail() ? NULL : __real_aligned_alloc(align, size);
}

WRAP(int, posix_memalign, void **out, size_t align, size_t size)
{
	return should_fail() ? ENOMEM : __real_posix_memalign(out, align, size);
}
