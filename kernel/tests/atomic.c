// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include "../base/compat.h"
#include "../nic/atomic.c"
#include "../nic/softfloat.c"

#define F_ONE		0x3f800000
#define F_TWO		0x40000000
#define F_NAN		0x7fc00000
#define F_MINUS		0x80000000
#define D_ONE		0x3ff0000000000000
#define D_MINUS		0x8000000000000000

#define CASE(op, type, ...) { WEFT_ATOMIC_##op, WEFT_TYPE_##type, __VA_ARGS__ }

static const struct atomic_case {
	u8 op, type;
	u64 old, operand, compare, new;
} atomic_cases[] = {
	CASE(MIN, INT32, 1, 0xffffffff, 0, 0xffffffff),
	CASE(MIN, UINT32, 1, 0xffffffff, 0, 1),
	CASE(MAX, INT64, 1, U64_MAX, 0, 1),
	CASE(MAX, UINT64, 1, U64_MAX, 0, U64_MAX),
	CASE(SUM, UINT32, 0xffffffff, 2, 0, 1),
	CASE(PROD, INT64, 3, -2, 0, -6),
	CASE(LOR, UINT64, 0, 1ULL << 40, 0, 1),
	CASE(LOR, UINT32, 0, 1ULL << 40, 0, 0),
	CASE(LAND, UINT32, 2, 4, 0, 1),
	CASE(LXOR, UINT32, 2, 4, 0, 0),
	CASE(BOR, UINT32, 6, 3, 0, 7),
	CASE(BAND, UINT32, 6, 3, 0, 2),
	CASE(BXOR, UINT32, 6, 3, 0, 5),
	CASE(READ, UINT64, 6, 3, 0, 6),
	CASE(WRITE, UINT64, 6, 3, 0, 3),
	CASE(CSWAP, INT32, 0xffffffff, 3, U64_MAX, 3),
	CASE(CSWAP_NE, UINT32, 6, 3, 6, 6),
	CASE(CSWAP_LE, INT32, 6, 3, 6, 3),
	CASE(CSWAP_LT, INT32, 6, 3, 0xffffffff, 3),
	CASE(CSWAP_GE, UINT64, 6, 3, 5, 6),
	CASE(CSWAP_GT, UINT64, 6, 3, 7, 3),
	CASE(MSWAP, UINT32, 0x1234, 0xabcd, 0x0ff0, 0x1bc4),
	CASE(MIN, INT8, 1, 0xff, 0, 0xff),
	CASE(MIN, UINT8, 1, 0xff, 0, 1),
	CASE(MAX, INT16, 1, 0x8000, 0, 1),
	CASE(SUM, UINT8, 0xff, 2, 0, 1),
	CASE(PROD, UINT16, 0x101, 0x100, 0, 0x100),
	CASE(CSWAP_LT, INT16, 6, 3, 0xffff, 3),
	CASE(SUM, FLOAT, F_ONE, F_ONE, 0, F_TWO),
	CASE(SUM, DOUBLE, D_ONE, D_MINUS | D_ONE, 0, 0),
	CASE(SUM, DOUBLE, D_MINUS, D_MINUS, 0, D_MINUS),
	CASE(MIN, FLOAT, F_MINUS | F_ONE, F_MINUS | F_TWO, 0, F_MINUS | F_TWO),
	CASE(MIN, FLOAT, 0, F_MINUS, 0, 0),
	CASE(MAX, FLOAT, F_ONE, F_NAN, 0, F_ONE),
	CASE(MAX, FLOAT, F_NAN, F_ONE, 0, F_NAN),
	CASE(CSWAP, DOUBLE, 0, D_ONE, D_MINUS, D_ONE),
	CASE(CSWAP, FLOAT, F_NAN, F_ONE, F_NAN, F_NAN),
	CASE(CSWAP_NE, FLOAT, F_NAN, F_ONE, F_NAN, F_ONE),
};

static void operations_change_their_word_alone(struct kunit *test)
{
	for (int i = 0; i < ARRAY_SIZE(atomic_cases); i++) {
		const struct atomic_case *c = &atomic_cases[i];
		int size = weft_atomic_size(c->op, c->type, true);
		u64 words[3], expected[3], old;

		memset(words, 7, sizeof(words));
		memset(expected, 7, sizeof(expected));
		memcpy(&words[1], &c->old, size);
		memcpy(&expected[1], &c->new, size);
		old = weft_atomic_apply(&words[1], c->op, c->type, c->operand, c->compare);
		KUNIT_EXPECT_EQ_MSG(test, old, c->old, "case %d", i);
		KUNIT_EXPECT_EQ_MSG(test, memcmp(words, expected, sizeof(words)), 0, "case %d", i);
	}
}

static void unsupported_operations_have_no_size(struct kunit *test)
{
	int supported[2] = {};

	for (int op = 0; op <= U8_MAX; op++) {
		for (int type = 0; type <= U8_MAX; type++) {
			supported[0] += weft_atomic_size(op, type, false) > 0;
			supported[1] += weft_atomic_size(op, type, true) > 0;
		}
	}
	/* On eight integer types and two floating ones */
	KUNIT_EXPECT_EQ(test, supported[0], 8 * 11 + 2 * 4);
	KUNIT_EXPECT_EQ(test, supported[1], 8 * 19 + 2 * 11);
	KUNIT_EXPECT_EQ(test, weft_atomic_size(WEFT_ATOMIC_PROD, WEFT_TYPE_FLOAT, true),
			-EOPNOTSUPP);
}

static void reading_works_on_a_read_only_page(struct kunit *test)
{
	struct page *page = alloc_page(GFP_KERNEL);
	void *word;

	KUNIT_ASSERT_NOT_NULL(test, page);
	*(u64 *)page_address(page) = 42;
	word = vmap(&page, 1, VM_MAP, PAGE_KERNEL_RO);
	KUNIT_ASSERT_NOT_NULL(test, word);
	KUNIT_EXPECT_EQ(test, weft_atomic_apply(word, WEFT_ATOMIC_READ, WEFT_TYPE_INT64, 1, 1), 42);
	vunmap(word);
	__free_page(page);
}

#define ADDITIONS 100000

struct adder {
	struct work_struct work;
	u64 wide;
	u32 narrow;
};

static void add_ones(struct work_struct *work)
{
	struct adder *adder = container_of(work, struct adder, work);

	for (int i = 0; i < ADDITIONS; i++) {
		weft_atomic_apply(&adder->wide, WEFT_ATOMIC_SUM, WEFT_TYPE_UINT64, 1, 0);
		weft_atomic_apply(&adder->narrow, WEFT_ATOMIC_SUM, WEFT_TYPE_UINT32, 1, 0);
	}
}

static void concurrent_sums_lose_nothing(struct kunit *test)
{
	struct adder *adder = kunit_kzalloc(test, sizeof(*adder), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, adder);
	INIT_WORK(&adder->work, add_ones);
	queue_work(system_dfl_wq, &adder->work);
	add_ones(&adder->work);
	flush_work(&adder->work);
	KUNIT_EXPECT_EQ(test, adder->wide, 2 * ADDITIONS);
	KUNIT_EXPECT_EQ(test, adder->narrow, 2 * ADDITIONS);
}

static struct kunit_case atomic_tests[] = {
	KUNIT_CASE(operations_change_their_word_alone),
	KUNIT_CASE(unsupported_operations_have_no_size),
	KUNIT_CASE(reading_works_on_a_read_only_page),
	KUNIT_CASE(concurrent_sums_lose_nothing),
	{}
};

static struct kunit_suite atomic_suite = {
	.name = "weft-atomic",
	.test_cases = atomic_tests,
};

kunit_test_suite(atomic_suite);

MODULE_DESCRIPTION("KUnit tests for weft");
MODULE_LICENSE("Dual BSD/GPL");
