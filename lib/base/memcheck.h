/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Telling valgrind of memory that the module or a peer maps or writes, which it cannot see. */
#ifndef LIB_BASE_MEMCHECK_H
#define LIB_BASE_MEMCHECK_H

#ifdef WEFT_VALGRIND
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND					0
#define VALGRIND_MAKE_MEM_DEFINED(start, len)			((void)(start), (void)(len))
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, len)	((void)(start), (void)(len))
#endif

#endif /* LIB_BASE_MEMCHECK_H */
