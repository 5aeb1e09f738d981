// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The atomic operations of fi_atomic(3), on one word. */
#include <linux/atomic.h>
#include <linux/bits.h>
#include <linux/errno.h>
#include <linux/kernel.h>

#include "uapi/weft.h"
#include "atomic.h"
#include "softfloat.h"

#define INTEGER_ONLY_OPS \
	(GENMASK(WEFT_ATOMIC_BXOR, WEFT_ATOMIC_PROD) | BIT(WEFT_ATOMIC_MSWAP))
#define FETCH_ONLY_OPS \
	(GENMASK(WEFT_ATOMIC_MSWAP, WEFT_ATOMIC_CSWAP) | BIT(WEFT_ATOMIC_READ))

/* An operation that stores its operand if a comparison with the target comes out so */
static const u8 stores_if[WEFT_ATOMIC_MSWAP + 1] = {
	[WEFT_ATOMIC_MIN]	= WEFT_LESS,
	[WEFT_ATOMIC_MAX]	= WEFT_GREATER,
	[WEFT_ATOMIC_CSWAP]	= WEFT_EQUAL,
	[WEFT_ATOMIC_CSWAP_NE]	= WEFT_LESS | WEFT_GREATER | WEFT_UNORDERED,
	[WEFT_ATOMIC_CSWAP_LE]	= WEFT_LESS | WEFT_EQUAL,
	[WEFT_ATOMIC_CSWAP_LT]	= WEFT_LESS,
	[WEFT_ATOMIC_CSWAP_GE]	= WEFT_GREATER | WEFT_EQUAL,
	[WEFT_ATOMIC_CSWAP_GT]	= WEFT_GREATER,
};

static const struct {
	u8 size;
	bool is_signed;
} types[] = {
	[WEFT_TYPE_INT8]	= { 1, true },
	[WEFT_TYPE_UINT8]	= { 1 },
	[WEFT_TYPE_INT16]	= { 2, true },
	[WEFT_TYPE_UINT16]	= { 2 },
	[WEFT_TYPE_INT32]	= { 4, true },
	[WEFT_TYPE_UINT32]	= { 4 },
	[WEFT_TYPE_INT64]	= { 8, true },
	[WEFT_TYPE_UINT64]	= { 8 },
	[WEFT_TYPE_FLOAT]	= { 4 },
	[WEFT_TYPE_DOUBLE]	= { 8 },
};

static bool is_floating(u8 type)
{
	return type == WEFT_TYPE_FLOAT || type == WEFT_TYPE_DOUBLE;
}

static unsigned int size_of(u8 type)
{
	return types[type].size;
}

int weft_atomic_size(u8 op, u8 type, bool fetch)
{
	if (op > WEFT_ATOMIC_MSWAP || type >= ARRAY_SIZE(types))
		return -EOPNOTSUPP;
	if (is_floating(type) && (BIT(op) & INTEGER_ONLY_OPS))
		return -EOPNOTSUPP;
	if (!fetch && (BIT(op) & FETCH_ONLY_OPS))
		return -EOPNOTSUPP;
	return size_of(type);
}

static enum weft_order order_of(u8 type, u64 a, u64 b)
{
	u64 sign = 0;

	if (is_floating(type))
		return weft_float_compare(a, b, size_of(type));
	if (a == b)
		return WEFT_EQUAL;
	if (types[type].is_signed)
		sign = BIT_ULL(8 * size_of(type) - 1);
	return (a ^ sign) < (b ^ sign) ? WEFT_LESS : WEFT_GREATER;
}

static u64 evaluate(u8 op, u8 type, u64 old, u64 operand, u64 compare)
{
	switch (op) {
	case WEFT_ATOMIC_MIN:
	case WEFT_ATOMIC_MAX:
		return order_of(type, operand, old) & stores_if[op] ? operand : old;
	case WEFT_ATOMIC_CSWAP ... WEFT_ATOMIC_CSWAP_GT:
		return order_of(type, compare, old) & stores_if[op] ? operand : old;
	case WEFT_ATOMIC_SUM:
		if (is_floating(type))
			return weft_float_add(old, operand, size_of(type));
		return old + operand;
	case WEFT_ATOMIC_PROD:
		return old * operand;
	case WEFT_ATOMIC_LOR:
		return old || operand;
	case WEFT_ATOMIC_LAND:
		return old && operand;
	case WEFT_ATOMIC_LXOR:
		return !old != !operand;
	case WEFT_ATOMIC_BOR:
		return old | operand;
	case WEFT_ATOMIC_BAND:
		return old & operand;
	case WEFT_ATOMIC_BXOR:
		return old ^ operand;
	case WEFT_ATOMIC_WRITE:
		return operand;
	case WEFT_ATOMIC_MSWAP:
		return (operand & compare) | (old & ~compare);
	default:
		return old;
	}
}

static u64 load(const void *target, unsigned int size)
{
	switch (size) {
	case 1:
		return READ_ONCE(*(const u8 *)target);
	case 2:
		return READ_ONCE(*(const u16 *)target);
	case 4:
		return READ_ONCE(*(const u32 *)target);
	default:
		return READ_ONCE(*(const u64 *)target);
	}
}

static u64 swap_if(void *target, unsigned int size, u64 old, u64 new)
{
	switch (size) {
	case 1:
		return cmpxchg((u8 *)target, old, new);
	case 2:
		return cmpxchg((u16 *)target, old, new);
	case 4:
		return cmpxchg((u32 *)target, old, new);
	default:
		return cmpxchg64((u64 *)target, old, new);
	}
}

u64 weft_atomic_apply(void *target, u8 op, u8 type, u64 operand, u64 compare)
{
	unsigned int size = size_of(type);
	u64 mask = U64_MAX >> (64 - 8 * size), seen, old, new;

	/* An operation that only loads must be ordered as a cmpxchg() is: before, */
	smp_mb();
	seen = load(target, size);
	do {
		old = seen;
		new = evaluate(op, type, old, operand & mask, compare & mask) & mask;
	} while (new != old && (seen = swap_if(target, size, old, new)) != old);
	/* and after. */
	smp_mb();
	return old;
}
