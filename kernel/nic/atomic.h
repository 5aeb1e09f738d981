/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ATOMIC_H
#define _WEFT_ATOMIC_H

#include <linux/types.h>

/* The bytes in one operand of WEFT_ATOMIC_@op on WEFT_TYPE_@type, or -EOPNOTSUPP. */
int weft_atomic_size(u8 op, u8 type, bool fetch);

/*
 * Applies an operation that weft_atomic_size() accepts to the naturally aligned
 * word at @target, and returns its old value. It is atomic against other CPUs,
 * fully ordered, and does not write a word that it would leave as it is. Narrow
 * values are in the low bits.
 */
u64 weft_atomic_apply(void *target, u8 op, u8 type, u64 operand, u64 compare);

#endif /* _WEFT_ATOMIC_H */
