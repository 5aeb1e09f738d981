// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <kunit/test.h>

#include "../transport/chunk.c"
#include "../transport/sendbuf.c"
#include "../net/skb.c"
#include "../transport/span.h"

/* The pool has a clock of its own here, or a stall of a tenth of a second would empty it. */
static unsigned long pool_clock;
#define jiffies pool_clock
#include "../transport/pool.c"
#undef jiffies

#define MSS	1432U
#define BULK	50000U
#define FIRST	(0U - 20000)	/* so that the sequence wraps */

struct lane {
	struct weft_payer payer;
	struct weft_pool pool;
	struct weft_sendbuf buf;
	u32 len;
	u32 gone;		/* how much of that has been sent */
	u32 packets;
	u8 bytes[2 * BULK];	/* what it is given */
	u8 sent[2 * BULK];
};

static int lane_init(struct kunit *test)
{
	struct lane *lane = kunit_kzalloc(test, sizeof(*lane), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, lane);
	INIT_LIST_HEAD(&lane->buf.chunks);
	weft_pool_init(&lane->pool);
	lane->payer.pool = &lane->pool;
	test->priv = lane;
	lane->payer.account = weft_account_create();
	KUNIT_ASSERT_NOT_NULL(test, lane->payer.account);
	lane->payer.account->limit[WEFT_QUOTA_BYTES] = SZ_1M;
	for (u32 i = 0; i < sizeof(lane->bytes); i++)
		lane->bytes[i] = i % 251;
	return 0;
}

static s64 charged(const struct lane *lane)
{
	return atomic64_read(&lane->payer.account->used[WEFT_QUOTA_BYTES]);
}

/* The account warns if anything is still charged. */
static void lane_exit(struct kunit *test)
{
	struct lane *lane = test->priv;

	if (lane) {
		weft_sendbuf_purge(&lane->buf, &lane->payer);
		weft_pool_exit(&lane->pool);
		weft_payer_release(&lane->payer);
	}
}

static void add_small(struct kunit *test, u32 len)
{
	struct lane *lane = test->priv;
	void *to = weft_sendbuf_reserve(&lane->buf, &lane->payer, FIRST + lane->len, len);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, to);
	memcpy(to, lane->bytes + lane->len, len);
	weft_sendbuf_commit(&lane->buf, len);
	lane->len += len;
}

static int add_bulk(struct lane *lane, u32 len)
{
	struct weft_layout layout = weft_sendbuf_layout(&lane->buf, FIRST + lane->gone, MSS);
	struct weft_draft draft;
	int err = weft_draft_alloc(&draft, &lane->payer, len, layout, GFP_KERNEL);

	if (err)
		return err;
	weft_draft_write(&draft, lane->bytes + lane->len, len);
	weft_sendbuf_splice(&lane->buf, &draft, FIRST + lane->len);
	lane->len += len;
	return 0;
}

static void read_packet(struct kunit *test, struct sk_buff *skb, const struct weft_plan *plan,
			u32 mss)
{
	struct weft_span span = { {}, WEFT_HEADER, plan->len, mss, mss };
	u32 segments = DIV_ROUND_UP(plan->len, mss);
	struct lane *lane = test->priv;
	struct weft_header header;

	KUNIT_ASSERT_NOT_NULL(test, skb);
	KUNIT_ASSERT_EQ(test, skb->len, plan->len + segments * WEFT_HEADER);
	for (u32 i = 0; i < segments; i++) {
		skb_copy_bits(skb, i * (WEFT_HEADER + mss), &header, WEFT_HEADER);
		KUNIT_EXPECT_EQ(test, be32_to_cpu(header.seq), plan->seq + i * mss);
		KUNIT_EXPECT_EQ(test, header.flags, i + 2 < segments ? 0 : WEFT_F_ACK_NOW);
	}
	span.view = weft_view_of(skb);
	weft_span_read(&span, lane->sent + (plan->seq - FIRST), plan->len);
	kfree_skb(skb);
}

/* Sends from @offset on, checks the packets, and returns how many bytes were not copied. */
static u32 send_from(struct kunit *test, u32 offset, u32 mss, bool fresh)
{
	struct lane *lane = test->priv;
	struct weft_header header = { .flags = WEFT_F_ACK_NOW };
	struct weft_plan plan;
	u32 shared = 0;

	for (u32 at = offset; at < lane->len; at += plan.len) {
		bool share;

		plan = (struct weft_plan){ FIRST + at, min(lane->len - at, 30 * mss), 0, fresh };
		share = weft_sendbuf_fit(&lane->buf, &plan, mss);
		KUNIT_ASSERT_GT(test, plan.len, 0);
		read_packet(test, share ? weft_sendbuf_share(&lane->buf, &plan, &header, mss) :
					  weft_sendbuf_copy(&lane->buf, &plan, &header, mss),
			    &plan, mss);
		shared += share ? plan.len : 0;
		lane->packets++;
	}
	lane->gone = lane->len;
	KUNIT_EXPECT_EQ(test, memcmp(lane->sent + offset, lane->bytes + offset,
				     lane->len - offset), 0);
	return shared;
}

static void bulk_data_among_small_sends_goes_out_without_a_copy(struct kunit *test)
{
	add_small(test, 10);
	KUNIT_ASSERT_EQ(test, add_bulk(test->priv, BULK), 0);
	add_small(test, WEFT_FLAT_MAX);
	KUNIT_EXPECT_EQ(test, send_from(test, 0, MSS, true), BULK);
}

static void sharing_resumes_at_the_next_segment(struct kunit *test)
{
	KUNIT_ASSERT_EQ(test, add_bulk(test->priv, BULK), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, 100, MSS, true), BULK - MSS);
}

static void unsent_drafts_of_any_length_share_an_aggregate(struct kunit *test)
{
	struct lane *lane = test->priv;

	for (u32 len = 3 * MSS - 2; len < 7 * MSS; len += (len + 2) % MSS < 4 ? 1 : MSS / 2 - 2) {
		u32 packets = lane->packets;

		weft_sendbuf_purge(&lane->buf, &lane->payer);
		lane->len = 0;
		for (int i = 0; i < 4; i++)
			KUNIT_ASSERT_EQ(test, add_bulk(lane, len), 0);
		KUNIT_ASSERT_EQ(test, send_from(test, 0, MSS, true), 4 * len);
		KUNIT_ASSERT_EQ(test, lane->packets, packets + 1);
		send_from(test, 1, MSS, false);
	}
}

static void a_draft_begins_a_segment_if_the_last_has_left(struct kunit *test)
{
	struct lane *lane = test->priv;

	KUNIT_ASSERT_EQ(test, add_bulk(lane, 10 * MSS + 100), 0);
	send_from(test, 0, MSS, true);
	KUNIT_ASSERT_EQ(test, add_bulk(lane, 10 * MSS), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, lane->gone, MSS, true), 10 * MSS);
}

static void a_draft_whose_segment_left_without_it_copies_only_the_rest_of_that(struct kunit *test)
{
	struct lane *lane = test->priv;

	KUNIT_ASSERT_EQ(test, add_bulk(lane, 10 * MSS + 100), 0);
	KUNIT_ASSERT_EQ(test, add_bulk(lane, BULK), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, 10 * MSS + 100, MSS, true), BULK - (MSS - 100));
}

static void a_second_transmission_or_another_mtu_copies(struct kunit *test)
{
	KUNIT_ASSERT_EQ(test, add_bulk(test->priv, BULK), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, 0, MSS, false), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, 0, MSS - 200, true), 0);
}

static void small_sends_share_their_memory(struct kunit *test)
{
	for (int i = 0; i < 1000; i++)
		add_small(test, 64);
	KUNIT_EXPECT_LE(test, charged(test->priv), 1000 * 64 * 11 / 10);
	send_from(test, 0, MSS, true);
}

static void bytes_are_kept_until_they_are_acknowledged(struct kunit *test)
{
	struct lane *lane = test->priv;

	KUNIT_ASSERT_EQ(test, add_bulk(lane, 2 * BULK), 0);
	for (u32 una = 1; una < lane->len; una += BULK / 2 - 1) {
		weft_sendbuf_release(&lane->buf, &lane->payer, FIRST + una);
		send_from(test, una, MSS, false);
	}
	weft_sendbuf_release(&lane->buf, &lane->payer, FIRST + lane->len);
	KUNIT_EXPECT_EQ(test, charged(lane), 0);
}

static void acknowledge_all(struct lane *lane)
{
	weft_sendbuf_release(&lane->buf, &lane->payer, FIRST + lane->len);
}

static void a_conversation_keeps_one_chunk(struct kunit *test)
{
	struct lane *lane = test->priv;
	const struct list_head *chunk = NULL;

	for (int i = 0; i < 100; i++) {
		add_small(test, 64);
		chunk = chunk ?: lane->buf.chunks.next;
		send_from(test, lane->len - 64, MSS, true);
		acknowledge_all(lane);
		KUNIT_ASSERT_TRUE(test, list_is_singular(&lane->buf.chunks));
		KUNIT_ASSERT_TRUE(test, lane->buf.chunks.next == chunk);
	}
	KUNIT_ASSERT_EQ(test, add_bulk(lane, BULK), 0);
	KUNIT_EXPECT_EQ(test, send_from(test, lane->len - BULK, MSS, true), BULK);
}

static struct weft_chunk *last_chunk(struct lane *lane)
{
	return list_last_entry(&lane->buf.chunks, struct weft_chunk, list);
}

static void a_chunk_of_any_size_is_used_again(struct kunit *test)
{
	struct lane *lane = test->priv;

	for (u32 len = 1; len < 31000; len += len / 2 + 1) {
		const struct weft_chunk *chunk;

		lane->len = 0;
		KUNIT_ASSERT_EQ(test, add_bulk(lane, len), 0);
		chunk = last_chunk(lane);
		weft_sendbuf_purge(&lane->buf, &lane->payer);
		KUNIT_ASSERT_GE(test, lane->pool.bytes, len);
		KUNIT_ASSERT_EQ(test, add_bulk(lane, len), 0);
		KUNIT_EXPECT_TRUE(test, last_chunk(lane) == chunk);
		send_from(test, len, MSS, true);
		weft_sendbuf_purge(&lane->buf, &lane->payer);
	}
}

static void a_chunk_is_not_used_again_while_a_packet_has_it(struct kunit *test)
{
	struct weft_plan plan = { .seq = FIRST, .len = MSS, .fresh = true };
	struct weft_header header = {};
	struct lane *lane = test->priv;
	const struct page *page;
	struct sk_buff *skb;

	KUNIT_ASSERT_EQ(test, add_bulk(lane, BULK / 2), 0);
	page = last_chunk(lane)->page;
	KUNIT_ASSERT_TRUE(test, weft_sendbuf_fit(&lane->buf, &plan, MSS));
	skb = weft_sendbuf_share(&lane->buf, &plan, &header, MSS);
	acknowledge_all(lane);

	KUNIT_EXPECT_EQ(test, add_bulk(lane, BULK / 2), 0);
	KUNIT_EXPECT_TRUE(test, last_chunk(lane)->page != page);
	kfree_skb(skb);
}

static void the_pool_has_a_limit(struct kunit *test)
{
	struct lane *lane = test->priv;

	lane->payer.account->limit[WEFT_QUOTA_BYTES] = 4 * WEFT_POOL_MAX;
	while (charged(lane) < 2 * WEFT_POOL_MAX) {
		lane->len = 0;
		KUNIT_ASSERT_EQ(test, add_bulk(lane, BULK), 0);
	}
	weft_sendbuf_purge(&lane->buf, &lane->payer);
	KUNIT_EXPECT_LE(test, lane->pool.bytes, WEFT_POOL_MAX);
	KUNIT_EXPECT_GT(test, lane->pool.bytes, 0);
}

/* Under the lock, so that a trim either sees the new time or has asked for the next. */
static void age_pool(struct weft_pool *pool)
{
	spin_lock_bh(&pool->lock);
	pool_clock += TRIM_DELAY;
	spin_unlock_bh(&pool->lock);
}

static void the_pool_shrinks_to_what_is_in_use(struct kunit *test)
{
	struct lane *lane = test->priv;
	struct weft_chunk *chunk;

	KUNIT_ASSERT_EQ(test, add_bulk(lane, 2 * BULK), 0);
	acknowledge_all(lane);
	chunk = weft_pool_take(&lane->pool, WEFT_CHUNK_MAX, true);
	KUNIT_ASSERT_NOT_NULL(test, chunk);
	KUNIT_EXPECT_GT(test, lane->pool.bytes, 0);

	age_pool(&lane->pool);
	weft_pool_give(&lane->pool, chunk);
	flush_delayed_work(&lane->pool.trim);
	KUNIT_EXPECT_EQ(test, lane->pool.bytes, WEFT_CHUNK_MAX);

	age_pool(&lane->pool);
	flush_delayed_work(&lane->pool.trim);
	KUNIT_EXPECT_EQ(test, lane->pool.bytes, 0);
}

static void a_draft_beyond_the_quota_takes_nothing(struct kunit *test)
{
	struct lane *lane = test->priv;

	lane->payer.account->limit[WEFT_QUOTA_BYTES] = BULK - 1;
	KUNIT_EXPECT_EQ(test, add_bulk(lane, BULK), -EDQUOT);
	KUNIT_EXPECT_EQ(test, charged(lane), 0);
}

static struct kunit_case sendbuf_tests[] = {
	KUNIT_CASE(bulk_data_among_small_sends_goes_out_without_a_copy),
	KUNIT_CASE(sharing_resumes_at_the_next_segment),
	KUNIT_CASE(unsent_drafts_of_any_length_share_an_aggregate),
	KUNIT_CASE(a_draft_begins_a_segment_if_the_last_has_left),
	KUNIT_CASE(a_draft_whose_segment_left_without_it_copies_only_the_rest_of_that),
	KUNIT_CASE(a_second_transmission_or_another_mtu_copies),
	KUNIT_CASE(small_sends_share_their_memory),
	KUNIT_CASE(bytes_are_kept_until_they_are_acknowledged),
	KUNIT_CASE(a_conversation_keeps_one_chunk),
	KUNIT_CASE(a_chunk_of_any_size_is_used_again),
	KUNIT_CASE(a_chunk_is_not_used_again_while_a_packet_has_it),
	KUNIT_CASE(the_pool_has_a_limit),
	KUNIT_CASE(the_pool_shrinks_to_what_is_in_use),
	KUNIT_CASE(a_draft_beyond_the_quota_takes_nothing),
	{}
};

static struct kunit_suite sendbuf_suite = {
	.name = "weft-sendbuf",
	.init = lane_init,
	.exit = lane_exit,
	.test_cases = sendbuf_tests,
};

kunit_test_suite(sendbuf_suite);
