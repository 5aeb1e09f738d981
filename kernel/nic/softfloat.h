/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * IEEE 754 in integer arithmetic, because softirq may have no FPU. A value is
 * the bits of a float or a double, as @size is 4 or 8. No kernel function is
 * called, so that a host test can compare all this with the hardware.
 */
#ifndef _WEFT_SOFTFLOAT_H
#define _WEFT_SOFTFLOAT_H

#include <linux/types.h>

/* One bit each, so that "less or equal" is a mask. */
enum weft_order {
	WEFT_LESS	= 1,
	WEFT_EQUAL	= 2,
	WEFT_GREATER	= 4,
	WEFT_UNORDERED	= 8,
};

/* Rounds to nearest, ties to even. NaNs come out as this architecture's FPU makes them. */
__u64 weft_float_add(__u64 a, __u64 b, unsigned int size);
enum weft_order weft_float_compare(__u64 a, __u64 b, unsigned int size);

#endif /* _WEFT_SOFTFLOAT_H */
