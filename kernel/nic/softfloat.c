// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "softfloat.h"

/* Kept below the significand while adding: the guard, round and sticky bits. */
#define EXTRA_BITS	3
#define HALF		(1ULL << (EXTRA_BITS - 1))

struct format {
	unsigned int fraction_bits;
	__u64 sign;
	__u64 infinity;
	__u64 quiet;
};

static const struct format *format_of(unsigned int size)
{
	static const struct format binary32 = { 23, 1ULL << 31, 0xffULL << 23, 1ULL << 22 };
	static const struct format binary64 = { 52, 1ULL << 63, 0x7ffULL << 52, 1ULL << 51 };

	return size == 4 ? &binary32 : &binary64;
}

static __u64 magnitude(const struct format *f, __u64 x)
{
	return x & (f->sign - 1);
}

static int is_nan(const struct format *f, __u64 x)
{
	return magnitude(f, x) > f->infinity;
}

/* The sum of opposite infinities */
static __u64 default_nan(const struct format *f)
{
#if defined(__x86_64__) || defined(__i386)
	return f->sign | f->infinity | f->quiet;
#else
	return f->infinity | f->quiet;
#endif
}

/* The sum when one or both are NaN, which IEEE 754 leaves to the architecture */
static __u64 choose_nan(const struct format *f, __u64 a, __u64 b)
{
#if defined(__riscv)
	return default_nan(f);
#elif defined(__aarch64__) || defined(__s390__) || defined(__loongarch__)
	if (is_nan(f, b) && !(b & f->quiet) && (a & f->quiet))
		return b | f->quiet;
#endif
	return (is_nan(f, a) ? a : b) | f->quiet;
}

/* Subnormals have the exponent of the smallest normal number, and no leading one. */
static unsigned int exponent(const struct format *f, __u64 x)
{
	return magnitude(f, x) >> f->fraction_bits ?: 1;
}

static __u64 digits(const struct format *f, __u64 x)
{
	return (magnitude(f, x) - ((__u64)(exponent(f, x) - 1) << f->fraction_bits)) << EXTRA_BITS;
}

/* Whatever falls off the end leaves the lowest bit set. */
static __u64 shift_right_sticky(__u64 x, unsigned int count)
{
	if (count > 63)
		return !!x;
	return x >> count | (x & ((1ULL << count) - 1) ? 1 : 0);
}

static __u64 pack(const struct format *f, unsigned int exp, __u64 sig)
{
	__u64 one = 1ULL << (f->fraction_bits + EXTRA_BITS), rest, x;

	if (sig >= 2 * one) {
		sig = shift_right_sticky(sig, 1);
		exp++;
	}
	for (; sig < one && exp > 1; exp--)
		sig <<= 1;

	/* The leading one, and any carry from rounding, add to the exponent. */
	x = ((__u64)(exp - 1) << f->fraction_bits) + (sig >> EXTRA_BITS);
	rest = sig & (2 * HALF - 1);
	if (rest > HALF || (rest == HALF && (x & 1)))
		x++;
	return x < f->infinity ? x : f->infinity;
}

/* @big is at least as far from zero as @small, and neither is NaN. */
static __u64 add_ordered(const struct format *f, __u64 big, __u64 small)
{
	__u64 opposite = (big ^ small) & f->sign, sig;
	unsigned int exp = exponent(f, big);

	if (opposite && magnitude(f, big) == magnitude(f, small))
		return magnitude(f, big) == f->infinity ? default_nan(f) : 0;
	if (magnitude(f, big) == f->infinity)
		return big;

	sig = shift_right_sticky(digits(f, small), exp - exponent(f, small));
	sig = opposite ? digits(f, big) - sig : digits(f, big) + sig;
	return (big & f->sign) | pack(f, exp, sig);
}

__u64 weft_float_add(__u64 a, __u64 b, unsigned int size)
{
	const struct format *f = format_of(size);

	if (is_nan(f, a) || is_nan(f, b))
		return choose_nan(f, a, b);
	if (magnitude(f, a) < magnitude(f, b))
		return add_ordered(f, b, a);
	return add_ordered(f, a, b);
}

/* An integer that sorts as @x does, with both zeros equal */
static __s64 rank(const struct format *f, __u64 x)
{
	__s64 distance = magnitude(f, x);

	return x & f->sign ? -distance : distance;
}

enum weft_order weft_float_compare(__u64 a, __u64 b, unsigned int size)
{
	const struct format *f = format_of(size);

	if (is_nan(f, a) || is_nan(f, b))
		return WEFT_UNORDERED;
	if (rank(f, a) == rank(f, b))
		return WEFT_EQUAL;
	return rank(f, a) < rank(f, b) ? WEFT_LESS : WEFT_GREATER;
}
