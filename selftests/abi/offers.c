// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Offers: whom they let in, for how long, and that the peer never waits for their pages. */
#include <pthread.h>
#include <sys/mman.h>

#include "support/raw_harness.h"

#define LEN	(160 * KIB + 5)
#define BASE	1000
#define KEY	(3 * WEFT_OFFERS + 7)

/* @b offers @bytes, which hold pattern 1, to @a. */
FIXTURE(offers) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	struct weft_offer *offer;
	uint8_t *bytes, *local;
};

FIXTURE_SETUP(offers)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_LOCAL);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	self->bytes = raw_pages(LEN + 1, false);
	self->local = raw_pages(LEN + 1, false);
	test_fill(self->bytes, LEN, 1);
	self->offer = &self->b.dev.ctl->offers[KEY % WEFT_OFFERS];
	*self->offer = (struct weft_offer){
		.key = KEY,
		.vc = self->far.handle,
		.flags = RW,
		.start = (uintptr_t)self->bytes,
		.base = BASE,
		.len = LEN,
	};
}

FIXTURE_TEARDOWN_PARENT(offers)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static struct weft_rma piece(FIXTURE_DATA(offers) * self, uint8_t op)
{
	return (struct weft_rma){
		.op = op,
		.flags = WEFT_RMA_OFFER,
		.key = KEY,
		.addr = BASE,
		.len = LEN,
		.source = (uintptr_t)self->local,
		.result = (uintptr_t)self->local,
	};
}

/* The outcome of a put or a get of the whole offer, after @change to the piece */
#define attempt(vc, op, change) ({				\
	struct weft_rma rma = piece(self, WEFT_RMA_##op);	\
								\
	(void)(change);						\
	raw_rma(vc, rma);					\
})

TEST_F(offers, the_peer_reads_and_writes_one_and_nothing_is_pinned)
{
	ASSERT_EQ(0, attempt(&self->near, GET, 0));
	ASSERT_TRUE(test_matches(self->local, LEN, 1));
	test_fill(self->local, LEN + 1, 2);
	ASSERT_EQ(0, attempt(&self->near, PUT, 0));
	EXPECT_TRUE(test_matches(self->bytes, LEN, 2) && !self->bytes[LEN]);
	EXPECT_EQ(0, self->offer->users);
	EXPECT_EQ(0, raw_used(&self->b, WEFT_QUOTA_PINNED));
}

TEST_F(offers, a_wrong_key_a_missing_right_or_one_byte_too_far_changes_nothing)
{
	EXPECT_EQ(-ENOKEY, attempt(&self->near, PUT, rma.key += WEFT_OFFERS));
	EXPECT_EQ(-ENOKEY, attempt(&self->near, PUT, rma.key += 1ULL << 32));
	EXPECT_EQ(-ENOKEY, attempt(&self->near, PUT, rma.flags = 0));
	EXPECT_EQ(-ERANGE, attempt(&self->near, PUT, rma.addr--));
	EXPECT_EQ(-ERANGE, attempt(&self->near, PUT, rma.addr++));
	EXPECT_EQ(-ERANGE, attempt(&self->near, PUT, rma.span = UINT64_MAX));
	EXPECT_EQ(-EINVAL, attempt(&self->near, PUT, rma.flags |= WEFT_RMA_COUNT));
	EXPECT_EQ(-EINVAL, attempt(&self->near, PUT, rma.flags |= WEFT_RMA_BULK));
	EXPECT_EQ(-EINVAL, attempt(&self->near, ATOMIC, rma.len = 8));
	self->offer->flags = WEFT_MR_READ;
	EXPECT_EQ(-EACCES, attempt(&self->near, PUT, 0));
	self->offer->flags = WEFT_MR_WRITE;
	EXPECT_EQ(-EACCES, attempt(&self->near, GET, 0));
	self->offer->key = 0;
	EXPECT_EQ(-ENOKEY, attempt(&self->near, PUT, 0));
	self->b.dev.ctl->offers[0] = *self->offer;
	EXPECT_EQ(-ENOKEY, attempt(&self->near, PUT, rma.key = 0));
	EXPECT_TRUE(test_matches(self->bytes, LEN, 1));
	EXPECT_EQ(0, self->offer->users);
}

TEST_F(offers, no_other_peer_gets_in_even_with_the_key)
{
	struct raw_vc near, far;
	struct raw_cdm other;

	for (int node = 0; node < 2; node++) {
		raw_open_at(&other, node, false, WEFT_ID_AUTO);
		raw_join(&near, &other, &far, &self->b);
		EXPECT_EQ(node ? -EOPNOTSUPP : -ENOKEY, attempt(&near, PUT, 0));
	}
	EXPECT_TRUE(test_matches(self->bytes, LEN, 1));
}

TEST_F(offers, an_absent_page_is_read_only_if_that_takes_no_wait_and_is_never_written)
{
	size_t page = getpagesize();
	uint8_t *hole = self->bytes + page;
	int faults;

	ASSERT_EQ(0, attempt(&self->near, GET, 0));
	ASSERT_EQ(0, madvise(hole, page, MADV_DONTNEED));
	faults = raw_watch_pages(hole, page);
	EXPECT_EQ(-ENOMEM, attempt(&self->near, GET, 0));
	close(faults);
	EXPECT_EQ(-ENOMEM, attempt(&self->near, PUT, 0));
	ASSERT_EQ(0, attempt(&self->near, GET, 0));
	EXPECT_EQ(0, memcmp(self->local + page, raw_pages(page, false), page));

	test_fill(self->bytes, LEN, 3);
	ASSERT_EQ(0, attempt(&self->near, GET, 0));
	EXPECT_TRUE(test_matches(self->local, LEN, 3));
}

TEST_F(offers, its_owner_cannot_offer_what_it_could_not_touch_itself)
{
	static const uint64_t starts[] = { RAW_UNMAPPED, 1ULL << 63, 0xffffffff81000000, -4096ULL };

	ASSERT_EQ(0, mprotect(self->bytes, LEN, PROT_READ));
	EXPECT_EQ(-ENOMEM, attempt(&self->near, PUT, 0));
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		self->offer->start = starts[i];
		EXPECT_EQ(-ENOMEM, attempt(&self->near, GET, 0));
	}
	EXPECT_EQ(-EFAULT, attempt(&self->near, GET, (self->offer->start = (uintptr_t)self->bytes,
						      rma.result = RAW_UNMAPPED)));
}

static void *put_until_closed(void *arg)
{
	FIXTURE_DATA(offers) * self = arg;

	while (attempt(&self->near, PUT, 0) != -EBADF)
		;
	return NULL;
}

TEST_F(offers, nothing_is_written_once_one_is_withdrawn)
{
	uint8_t *zeros = raw_pages(LEN, false);
	pthread_t thread;

	store_relaxed(&self->offer->key, 0);
	memset(self->bytes, 0, LEN);
	memset(self->local, 1, LEN);
	ASSERT_EQ(0, pthread_create(&thread, NULL, put_until_closed, self));
	for (unsigned long i = 0; i < test_count(200); i++) {
		store_release(&self->offer->key, KEY);
		ASSERT_TRUE(raw_eventually(load_relaxed(self->bytes)));
		store_relaxed(&self->offer->key, 0);
		full_barrier();
		ASSERT_TRUE(raw_eventually(!load_acquire(&self->offer->users)));
		memset(self->bytes, 0, LEN);
		ASSERT_EQ(0, memcmp(self->bytes, zeros, LEN));
	}
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
