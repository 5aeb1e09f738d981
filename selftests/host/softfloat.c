// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The module's integer floating point must match this machine's FPU bit for bit. */
#include <stdint.h>

#include "support/host_harness.h"

#include "kernel/nic/softfloat.c"	/* NOLINT(bugprone-suspicious-include) */

#define CASES	4000000

union number {
	uint64_t bits64;
	uint32_t bits32;
	double wide;
	float narrow;
};

/* A compiler may swap the operands, which decides between two NaNs. */
#if defined(__x86_64__)
#define add_narrow(a, b)	asm("addss %1, %0" : "+x"(*(a)) : "x"(b))
#define add_wide(a, b)		asm("addsd %1, %0" : "+x"(*(a)) : "x"(b))
#elif defined(__aarch64__)
#define add_narrow(a, b)	asm("fadd %s0, %s0, %s1" : "+w"(*(a)) : "w"(b))
#define add_wide(a, b)		asm("fadd %d0, %d0, %d1" : "+w"(*(a)) : "w"(b))
#else
#define add_narrow(a, b)	(*(a) += (b))
#define add_wide(a, b)		(*(a) += (b))
#endif

static union number number(uint64_t bits, unsigned int size)
{
	return size == 4 ? (union number){ .bits32 = bits } : (union number){ .bits64 = bits };
}

static uint64_t hardware_add(uint64_t a, uint64_t b, unsigned int size)
{
	union number sum = number(a, size);

	if (size == 4) {
		add_narrow(&sum.narrow, number(b, size).narrow);
		return sum.bits32;
	}
	add_wide(&sum.wide, number(b, size).wide);
	return sum.bits64;
}

static enum weft_order hardware_compare(uint64_t a, uint64_t b, unsigned int size)
{
	double x = size == 4 ? number(a, size).narrow : number(a, size).wide;
	double y = size == 4 ? number(b, size).narrow : number(b, size).wide;

	return x < y ? WEFT_LESS : x > y ? WEFT_GREATER : x == y ? WEFT_EQUAL : WEFT_UNORDERED;
}

static bool agrees(uint64_t a, uint64_t b, unsigned int size)
{
	if (weft_float_add(a, b, size) == hardware_add(a, b, size) &&
	    weft_float_compare(a, b, size) == hardware_compare(a, b, size))
		return true;
	printf("# %#lx and %#lx: sum %#llx, order %d; the hardware says %#lx, %d\n", a, b,
	       weft_float_add(a, b, size), weft_float_compare(a, b, size),
	       hardware_add(a, b, size), hardware_compare(a, b, size));
	return false;
}

/* Of values in one format */
struct source {
	unsigned int fraction_bits;
	uint64_t fraction_max;
	uint64_t exponent_max;
	unsigned short seed[3];
};

FIXTURE(softfloat) {
	struct source source;
};

FIXTURE_VARIANT(softfloat) {
	unsigned int size;
};

FIXTURE_VARIANT_ADD(softfloat, binary32) { 4 };
FIXTURE_VARIANT_ADD(softfloat, binary64) { 8 };

FIXTURE_SETUP(softfloat)
{
	const char *text = getenv("WEFT_TEST_SEED");
	struct source *src = &self->source;
	uint64_t seed = text ? strtoull(text, NULL, 0) : 1;

	memcpy(src->seed, &seed, sizeof(src->seed));
	src->fraction_bits = variant->size == 4 ? 23 : 52;
	src->fraction_max = (1ULL << src->fraction_bits) - 1;
	src->exponent_max = variant->size == 4 ? 0xff : 0x7ff;
}

FIXTURE_TEARDOWN(softfloat)
{
}

static uint64_t compose(struct source *src, bool minus, uint64_t exp, uint64_t fraction)
{
	exp = (exp & src->exponent_max) + minus * (src->exponent_max + 1);
	return exp << src->fraction_bits | (fraction & src->fraction_max);
}

static uint64_t random64(struct source *src)
{
	uint64_t high = jrand48(src->seed);

	return high << 32 | (uint32_t)jrand48(src->seed);
}

/* Long runs of equal bits make ties, carries and cancellation likely. */
static uint64_t random_fraction(struct source *src)
{
	uint64_t choice = nrand48(src->seed), run;

	run = (~0ULL << (choice >> 2) % 64) ^ (~0ULL << (choice >> 8) % 64);
	switch (choice >> 29) {
	case 0:
		return run;
	case 1:
		return ~run;
	case 2:
		return run & random64(src);
	default:
		return random64(src);
	}
}

TEST_F(softfloat, every_pair_of_edge_values)
{
	struct source *src = &self->source;
	uint64_t top = src->exponent_max, all = src->fraction_max, bits = src->fraction_bits;
	const uint64_t exponents[] = { 0, 1, 2, bits, bits + 1, bits + 2, bits + 3, top / 2,
				       top - bits - 2, top - 2, top - 1, top };
	const uint64_t fractions[] = { 0, 1, 2, all / 2, all / 2 + 1, all / 2 + 2, all - 1, all };
	uint64_t edges[2 * ARRAY_SIZE(exponents) * ARRAY_SIZE(fractions)];

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		edges[i] = compose(src, i % 2, exponents[i / 2 / ARRAY_SIZE(fractions)],
				   fractions[i / 2 % ARRAY_SIZE(fractions)]);
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(edges); j++)
			ASSERT_TRUE(agrees(edges[i], edges[j], variant->size));
	}
}

TEST_F(softfloat, random_pairs)
{
	struct source *src = &self->source;

	for (int i = 0; i < CASES; i++) {
		/* Mostly with exponents close enough for the significands to overlap */
		uint64_t spread = i % 4 ? 2ULL << i % 7 : src->exponent_max;
		uint64_t choice = random64(src), exp = choice >> 2;
		uint64_t a = compose(src, choice & 1, exp, random_fraction(src));
		uint64_t b;

		exp += (choice >> 32) % spread - spread / 2;
		b = compose(src, choice & 2, exp, random_fraction(src));
		ASSERT_TRUE(agrees(a, b, variant->size));
	}
}

TEST_HARNESS_MAIN
