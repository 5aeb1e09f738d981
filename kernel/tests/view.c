// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>
#include <linux/prandom.h>

#include "../net/skb.h"

#define PART_MAX	(64 + 3 * 100)
#define PARTS_MAX	4

static void fill(u8 *bytes, u32 len, u32 *at)
{
	while (len--)
		*bytes++ = (*at)++ % 251;
}

/* A head and up to three pages, of which the head may be empty. Its bytes are those from *@at. */
static struct sk_buff *any_part(struct kunit *test, struct rnd_state *random, u32 *at)
{
	u32 head = prandom_u32_state(random) % 3 * 32, frags = prandom_u32_state(random) % 4;
	struct sk_buff *skb = alloc_skb(head, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, skb);
	fill(skb_put(skb, head), head, at);
	for (u32 i = 0; i < frags; i++) {
		u32 len = 1 + prandom_u32_state(random) % 100;
		struct page *page = alloc_page(GFP_KERNEL);

		KUNIT_ASSERT_NOT_NULL(test, page);
		fill(page_address(page) + i, len, at);
		skb_add_rx_frag(skb, i, page, i, len, PAGE_SIZE);
	}
	return skb;
}

/* With @nested, each further part is in the list of the one before. */
static struct sk_buff *any_packet(struct kunit *test, struct rnd_state *random, bool nested)
{
	u32 count = 1 + prandom_u32_state(random) % PARTS_MAX, at = 0, i;
	struct sk_buff *parts[PARTS_MAX];

	for (i = 0; i < count; i++)
		parts[i] = any_part(test, random, &at);
	while (--i) {
		struct sk_buff *owner = parts[nested ? i - 1 : 0];

		parts[i]->next = skb_shinfo(owner)->frag_list;
		skb_shinfo(owner)->frag_list = parts[i];
		owner->len += parts[i]->len;
		owner->data_len += parts[i]->len;
	}
	return parts[0];
}

static void any_bytes_of_any_packet_are_read_in_any_order(struct kunit *test)
{
	u8 *got = kunit_kzalloc(test, 2 * PARTS_MAX * PART_MAX, GFP_KERNEL);
	u8 *wanted = got + PARTS_MAX * PART_MAX;
	struct rnd_state random;

	KUNIT_ASSERT_NOT_NULL(test, got);
	prandom_seed_state(&random, 919);
	for (int packet = 0; packet < 200; packet++) {
		struct sk_buff *skb = any_packet(test, &random, packet % 2);
		struct weft_view view = weft_view_of(skb);

		for (int i = 0; i < 20; i++) {
			u32 offset = prandom_u32_state(&random) % (skb->len + 1), at = offset;
			u32 len = prandom_u32_state(&random) % (skb->len - offset + 1);

			fill(wanted, len, &at);
			weft_view_read(&view, offset, got, len);
			KUNIT_EXPECT_MEMEQ(test, got, wanted, len);
		}
		kfree_skb(skb);
	}
}

static struct kunit_case view_tests[] = {
	KUNIT_CASE(any_bytes_of_any_packet_are_read_in_any_order),
	{}
};

static struct kunit_suite view_suite = {
	.name = "weft-view",
	.test_cases = view_tests,
};

kunit_test_suite(view_suite);
