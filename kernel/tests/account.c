// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../base/account.c"

static struct weft_account *limited_to(struct kunit *test, u64 bytes)
{
	struct weft_account *account = weft_account_create();

	KUNIT_ASSERT_NOT_NULL(test, account);
	account->limit[WEFT_QUOTA_BYTES] = bytes;
	return account;
}

static void a_quota_holds_to_the_unit(struct kunit *test)
{
	struct weft_account *account = limited_to(test, 100);

	KUNIT_EXPECT_TRUE(test, weft_charge(account, WEFT_QUOTA_BYTES, 60));
	KUNIT_EXPECT_FALSE(test, weft_charge(account, WEFT_QUOTA_BYTES, 41));
	KUNIT_EXPECT_TRUE(test, weft_charge(account, WEFT_QUOTA_BYTES, 40));
	weft_uncharge(account, WEFT_QUOTA_BYTES, 100);
	KUNIT_EXPECT_EQ(test, atomic64_read(&account->used[WEFT_QUOTA_BYTES]), 0);
	weft_account_put(account);
}

static void no_limit_means_the_users_limit(struct kunit *test)
{
	struct weft_account *account = limited_to(test, 0);
	u64 limit[WEFT_QUOTAS];

	weft_account_init();
	weft_user_limits_get(limit);
	for (int i = 0; i < WEFT_QUOTAS; i++)
		KUNIT_EXPECT_GT(test, limit[i], 0);
	limit[WEFT_QUOTA_BYTES] = 7;
	weft_user_limits_set(limit);
	KUNIT_EXPECT_EQ(test, weft_account_limit(account, WEFT_QUOTA_BYTES), 7);
	weft_account_put(account);
}

static void a_user_has_one_account_while_it_is_held(struct kunit *test)
{
	struct weft_account *first = weft_account_of(KUIDT_INIT(1000));
	struct weft_account *other = weft_account_of(KUIDT_INIT(1001));
	struct weft_account *again = weft_account_of(KUIDT_INIT(1000));

	KUNIT_EXPECT_NOT_NULL(test, first);
	KUNIT_EXPECT_PTR_EQ(test, first, again);
	KUNIT_EXPECT_PTR_NE(test, first, other);
	weft_account_put(first);
	weft_account_put(other);
	KUNIT_EXPECT_TRUE(test, list_is_singular(&users));
	weft_account_put(again);
	KUNIT_EXPECT_TRUE(test, list_empty(&users));
}

static void a_failed_allocation_costs_nothing(struct kunit *test)
{
	struct weft_payer payer = { .account = limited_to(test, 2 * KMALLOC_MAX_SIZE) };
	void *object = weft_payer_alloc(&payer, 100, WEFT_GFP_USER);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	KUNIT_EXPECT_PTR_EQ(test, weft_payer_alloc(&payer, 2 * KMALLOC_MAX_SIZE, WEFT_GFP_USER),
			    ERR_PTR(-EDQUOT));
	KUNIT_EXPECT_PTR_EQ(test, weft_payer_alloc(&payer, KMALLOC_MAX_SIZE + 1, WEFT_GFP_USER),
			    ERR_PTR(-ENOMEM));
	KUNIT_EXPECT_EQ(test, atomic64_read(&payer.account->used[WEFT_QUOTA_BYTES]), 100);
	weft_payer_free(&payer, object, 100);
	weft_payer_release(&payer);
}

static struct kunit_case account_tests[] = {
	KUNIT_CASE(a_quota_holds_to_the_unit),
	KUNIT_CASE(no_limit_means_the_users_limit),
	KUNIT_CASE(a_user_has_one_account_while_it_is_held),
	KUNIT_CASE(a_failed_allocation_costs_nothing),
	{}
};

static struct kunit_suite account_suite = {
	.name = "weft-account",
	.test_cases = account_tests,
};

kunit_test_suite(account_suite);
