// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sends and receives, on each path. */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/mman.h>

#include "support/rdma.h"

PAIR_FIXTURE(messages);
ON_EVERY_PATH(messages);
ON_NEIGHBOURS(messages);
ON_VERBS(messages);

TEST_F(messages, sizes_around_every_power_of_two_arrive_whole)
{
	size_t max = test_on_debug_kernel() ? 256 * KIB : 2 * MIB;

	for (size_t power = 1; power <= max; power *= 2) {
		for (size_t len = power - 1; len <= power + 1; len++)
			ASSERT_TRUE(carries(&self->a, &self->b, len));
	}
	ASSERT_EQ(variant->route.path, peer_info(self->a.peer).path);
	ASSERT_EQ(variant->route.path, peer_info(self->b.peer).path);
}

TEST_F(messages, completions_describe_the_message)
{
	const size_t lens[] = { 0, 40, LARGE };
	char *out = patterned(LARGE, 1), *in = blank(LARGE);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct weft_completion sent, got;

		ASSERT_EQ(0, weft_recvv(self->b.ep, OP(in, LARGE, .context = in, .user = 7)));
		ASSERT_EQ(0, weft_sendv(self->a.peer,
					OP(out, lens[i], .flags = WEFT_OP_DATA, .kind = 200,
					   .tag = ~1ULL, .data = ~2ULL, .context = out,
					   .user = 8)));
		sent = next(&self->a);
		ASSERT_EQ(WEFT_EV_SEND, sent.event);
		ASSERT_EQ(0, sent.status);
		ASSERT_EQ(out, sent.context);
		ASSERT_EQ(8, sent.user);
		ASSERT_EQ(lens[i], sent.len);
		ASSERT_EQ(self->a.peer, sent.peer);

		got = next(&self->b);
		ASSERT_EQ(WEFT_EV_RECV, got.event);
		ASSERT_EQ(0, got.status);
		ASSERT_EQ(in, got.context);
		ASSERT_EQ(in, got.buf);
		ASSERT_EQ(7, got.user);
		ASSERT_EQ(lens[i], got.len);
		ASSERT_EQ(self->b.peer, got.peer);
		ASSERT_EQ(200, got.kind);
		ASSERT_EQ(~1ULL, got.tag);
		ASSERT_EQ(~2ULL, got.data);
		ASSERT_EQ(WEFT_OP_DATA, got.flags);
	}
	ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
	ASSERT_EQ(0, weft_send(self->a.peer, NULL, 0, NULL));
	ASSERT_EQ(0, next(&self->b).flags);
	free(out);
	free(in);
}

TEST_F(messages, a_short_receive_is_filled_and_says_what_was_lost)
{
	const size_t cases[][2] = {
		{ 1, 0 }, { 100, 99 }, { 4000, 10 }, { 20000, 9000 }, { LARGE, 0 }, { LARGE, 10 },
		{ LARGE, LARGE - 1 },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		size_t len = cases[i / 2][0], room = cases[i / 2][1];
		char *out = patterned(len, i), *in = blank(room + 1);
		struct weft_completion got;

		ASSERT_EQ(0, weft_send(self->a.peer, out, len, NULL));
		if (i % 2)
			ASSERT_TRUE(soon(held_bytes(&self->b)));
		ASSERT_EQ(0, weft_recv(self->b.ep, in, room, NULL));
		got = next(&self->b);
		ASSERT_EQ(-EMSGSIZE, got.status);
		ASSERT_EQ(room, got.len);
		ASSERT_EQ(len - room, got.lost);
		ASSERT_TRUE(test_matches(in, room, i));
		ASSERT_EQ(0, in[room]);
		ASSERT_EQ(0, next(&self->a).status);
		free(out);
		free(in);
	}
	ASSERT_TRUE(converse(&self->a, &self->b));
}

/* A local sender copies part of it, but only as far as it happens to make progress. */
TEST_F(messages, a_large_one_is_whole_however_much_its_sender_helps)
{
	const size_t len = MIB + 12345;
	char *in = blank(len + 1);

	ASSERT_TRUE(converse(&self->a, &self->b));
	for (int head_start = 0; head_start < 10; head_start++) {
		char *out = patterned(len, head_start);
		struct iovec from[] = { { out, len - 70000 }, { out + len - 70000, 70000 } };
		struct iovec to[] = { { in, 600001 }, { in + 600001, len - 600001 } };

		ASSERT_EQ(0, weft_recvv(self->b.ep,
					&(struct weft_op){ .iov = to, .iov_count = 2 }));
		ASSERT_EQ(0, weft_sendv(self->a.peer,
					&(struct weft_op){ .iov = from, .iov_count = 2 }));
		for (int i = 0; i < head_start; i++)
			weft_progress(self->b.domain);
		ASSERT_EQ(0, next(&self->b).status);
		ASSERT_TRUE(test_matches(in, len, head_start));

		/* The buffer is the receiver's again, though the sender may not know yet. */
		memset(in, 0, len);
		ASSERT_EQ(0, next(&self->a).status);
		ASSERT_TRUE(is_blank(in, len + 1));
		free(out);
	}
	free(in);
}

/* Holes are at the start, in the receiver's half, and in the half that a local sender may copy. */
TEST_F(messages, one_whose_pages_are_absent_at_either_end_arrives_whole)
{
	const size_t page = getpagesize(), len = 64 * page, holes[] = { 0, 20, 50, 63 };
	char *out = mmap(NULL, 2 * len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *in = out + len, *expected = blank(len);

	ASSERT_NE(MAP_FAILED, out);
	ASSERT_TRUE(converse(&self->a, &self->b));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(holes); i++) {
		size_t hole = holes[i / 2] * page;

		test_fill(out, len, i);
		test_fill(expected, len, i);
		ASSERT_EQ(0, madvise((i % 2 ? in : out) + hole, page, MADV_DONTNEED));
		memset(expected + hole, 0, i % 2 ? 0 : page);
		ASSERT_EQ(0, weft_recv(self->b.ep, in, len, NULL));
		ASSERT_EQ(0, weft_send(self->a.peer, out, len, NULL));
		ASSERT_EQ(0, next(&self->b).status);
		ASSERT_EQ(0, next(&self->a).status);
		ASSERT_EQ(0, memcmp(in, expected, len));
	}
	munmap(out, 2 * len);
	free(expected);
}

static void *supply_page(void *faults)
{
	struct uffdio_copy copy = { .len = getpagesize() };
	void *page = patterned(copy.len, 2);
	struct uffd_msg fault;

	raw_must(read(*(int *)faults, &fault, sizeof(fault)), "read a fault");
	copy.src = (uintptr_t)page;
	copy.dst = fault.arg.pagefault.address;
	raw_must(raw_ioctl(*(int *)faults, UFFDIO_COPY, &copy), "supply the page");
	free(page);
	return NULL;
}

TEST_F(messages, one_with_a_page_that_has_to_be_waited_for_arrives_whole)
{
	const size_t page = getpagesize(), len = 64 * page;
	char *out = raw_pages(len, false), *in = blank(len), *hole = out + 20 * page;
	pthread_t thread;
	int faults;

	ASSERT_TRUE(converse(&self->a, &self->b));
	test_fill(out, len, 1);
	ASSERT_EQ(0, madvise(hole, page, MADV_DONTNEED));
	faults = raw_watch_pages(hole, page);
	ASSERT_EQ(0, pthread_create(&thread, NULL, supply_page, &faults));
	ASSERT_EQ(0, weft_recv(self->b.ep, in, len, NULL));
	ASSERT_EQ(0, weft_send(self->a.peer, out, len, NULL));
	ASSERT_EQ(0, next(&self->b).status);
	ASSERT_EQ(0, next(&self->a).status);
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_TRUE(test_matches(hole, page, 2) && !memcmp(in, out, len));
	close(faults);
	munmap(out, len);
	free(in);
}

TEST_F(messages, more_than_can_be_offered_wait_for_their_receives_together)
{
	const size_t len = 20 * KIB, count = WEFT_OFFERS + 8;
	char *out = patterned(count * len, 1), *in = blank(count * len);

	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, weft_send(self->a.peer, out + i * len, len, NULL));
	for (size_t i = 0; i < count; i++) {
		ASSERT_EQ(0, weft_recv(self->b.ep, in + i * len, len, NULL));
		ASSERT_EQ(0, next(&self->b).status);
	}
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, next(&self->a).status);
	EXPECT_TRUE(test_matches(in, count * len, 1));
	free(out);
	free(in);
}

TEST_F(messages, an_inject_frees_its_source_at_once_and_makes_no_entry)
{
	char out[WEFT_INJECT_MAX + 1], in[WEFT_INJECT_MAX];

	for (int i = 0; i < 20; i++) {
		test_fill(out, sizeof(out), i);
		ASSERT_EQ(0, insist(weft_inject(self->a.peer, out, WEFT_INJECT_MAX)));
	}
	ASSERT_EQ(-EMSGSIZE, weft_inject(self->a.peer, out, sizeof(out)));
	for (int i = 0; i < 20; i++) {
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, in, sizeof(in), NULL)));
		ASSERT_TRUE(test_matches(in, sizeof(in), i));
	}
	ASSERT_TRUE(quiet(&self->a));
}

TEST_F(messages, a_send_ends_at_the_stage_that_it_asks_for)
{
	struct weft_peer *peer = self->a.peer;
	char *buf = blank(LARGE), word[8] = {};

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	ASSERT_EQ(0, outcome(&self->a, weft_send(peer, word, 8, NULL)));
	ASSERT_EQ(0, outcome(&self->a,
			     weft_sendv(peer, OP(word, 8, .flags = WEFT_OP_TRANSMITTED))));
	side_resume(&self->b);

	ASSERT_EQ(0, weft_sendv(peer, OP(word, 8, .flags = WEFT_OP_RECEIVED, .user = 1)));
	ASSERT_EQ(0, weft_sendv(peer, OP(buf, LARGE, .user = 2)));
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
	ASSERT_TRUE(quiet(&self->a));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
	ASSERT_EQ(1, next(&self->a).user);
	ASSERT_TRUE(quiet(&self->a));
	ASSERT_EQ(-EMSGSIZE, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
	ASSERT_EQ(2, next(&self->a).user);
	free(buf);
}

TEST_F(messages, a_fenced_send_waits_for_those_before_it)
{
	char *out = blank(LARGE), *in = blank(LARGE), word[8] = {};

	ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out, LARGE, .user = 1)));
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP(word, 8, .flags = WEFT_OP_FENCE, .user = 2)));
	ASSERT_TRUE(soon(held_bytes(&self->b)));
	ASSERT_TRUE(quiet(&self->a));
	for (uint64_t user = 1; user <= 2; user++) {
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, in, LARGE, NULL)));
		ASSERT_EQ(user, next(&self->a).user);
	}
	free(out);
	free(in);
}

TEST_F(messages, a_send_that_hints_at_more_goes_even_if_none_follows)
{
	char word[8] = {};

	ASSERT_TRUE(converse(&self->a, &self->b));
	linger();
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP(word, 8, .flags = WEFT_OP_MORE)));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
}

TEST_F(messages, a_cancelled_receive_takes_no_message)
{
	char first[8] = {}, second[8] = {};
	struct weft_completion entry;

	ASSERT_EQ(0, weft_recv(self->b.ep, first, 8, first));
	ASSERT_EQ(0, weft_recv(self->b.ep, second, 8, second));
	ASSERT_EQ(0, weft_recv_cancel(self->b.ep, first));
	ASSERT_EQ(-ENOENT, weft_recv_cancel(self->b.ep, first));
	entry = next(&self->b);
	ASSERT_EQ(-ECANCELED, entry.status);
	ASSERT_EQ(&first, entry.context);

	ASSERT_EQ(0, weft_send(self->a.peer, "message", 8, NULL));
	ASSERT_EQ(&second, next(&self->b).context);
	ASSERT_STREQ("message", second);
	ASSERT_TRUE(is_blank(first, 8));
}

TEST_F(messages, the_depths_bound_what_is_unfinished)
{
	const struct weft_op wait = { .flags = WEFT_OP_RECEIVED };

	REOPEN_A(.ep = { .send_depth = 3, .recv_depth = 2 });
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, weft_sendv(self->a.peer, &wait));
	ASSERT_EQ(-EAGAIN, weft_sendv(self->a.peer, &wait));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, NULL, 0, NULL)));
	ASSERT_EQ(0, next(&self->a).status);
	ASSERT_EQ(0, weft_sendv(self->a.peer, &wait));

	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, weft_recv(self->a.ep, NULL, 0, NULL));
	ASSERT_EQ(-EAGAIN, weft_recv(self->a.ep, NULL, 0, NULL));
	ASSERT_EQ(0, weft_send(self->b.peer, NULL, 0, NULL));
	ASSERT_EQ(WEFT_EV_RECV, next(&self->a).event);
	ASSERT_EQ(0, weft_recv(self->a.ep, NULL, 0, NULL));
}

/* What an arrival hook does with a message, by its tag */
enum { TAKE, HOLD, DISCARD, PUT_OFF };

struct sorter {
	struct weft_arrival *held[2];
	struct weft_arrival last;
	unsigned int held_count;
	unsigned int offers;
	bool willing;
	char word[8];
};

static void sort(void *context, struct weft_arrival *arrival)
{
	struct sorter *sorter = context;

	sorter->last = *arrival;
	sorter->offers++;
	if (arrival->tag == HOLD)
		must(weft_arrival_hold(arrival, &sorter->held[sorter->held_count++]));
	else if (arrival->tag == DISCARD)
		must(weft_arrival_discard(arrival));
	else if (arrival->tag == TAKE || sorter->willing)
		must(weft_arrival_recv(arrival, OP(sorter->word, 8)));
}

TEST_F(messages, a_hook_receives_holds_and_discards_in_any_order)
{
	char *out = patterned(LARGE, 1), *in = blank(LARGE);
	struct weft_peer *peer;
	struct sorter sorter = {};

	REOPEN_B(.ep = { .hooks.arrival = sort, .context = &sorter });
	peer = self->a.peer;
	ASSERT_EQ(-EOPNOTSUPP, weft_recv(self->b.ep, in, 8, NULL));
	ASSERT_EQ(0, weft_sendv(peer, OP(out, 3000, .tag = HOLD)));
	ASSERT_EQ(0, weft_sendv(peer, OP(out, LARGE, .tag = HOLD)));
	ASSERT_EQ(0, weft_sendv(peer, OP(out, LARGE, .tag = DISCARD)));
	ASSERT_EQ(0, weft_sendv(peer, OP(out, 10, .tag = DISCARD, .flags = WEFT_OP_RECEIVED)));
	ASSERT_EQ(0, weft_sendv(peer, OP(out, 8, .tag = TAKE, .kind = 3)));
	ASSERT_EQ(8, next(&self->b).len);
	ASSERT_EQ(5, sorter.offers);
	ASSERT_EQ(self->b.peer, sorter.last.peer);
	ASSERT_EQ(3, sorter.last.kind);
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(0, next(&self->a).status);

	for (int i = 1; i >= 0; i--) {
		size_t len = sorter.held[i]->len;

		ASSERT_EQ(i ? LARGE : 3000, len);
		memset(in, 0, len);
		ASSERT_EQ(0, outcome(&self->b, weft_arrival_recv(sorter.held[i], OP(in, len))));
		ASSERT_TRUE(test_matches(in, len, 1));
	}
	ASSERT_EQ(0, next(&self->a).status);
	ASSERT_EQ(0, held_bytes(&self->b));
	side_close(&self->b);
	free(out);
	free(in);
}

TEST_F(messages, one_that_the_hook_leaves_comes_again_before_those_behind_it)
{
	struct sorter sorter = {};

	REOPEN_B(.ep = { .hooks.arrival = sort, .context = &sorter });
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP("first", 6, .tag = PUT_OFF)));
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP("second", 7, .tag = TAKE)));
	ASSERT_TRUE(soon(sorter.offers > 3));
	ASSERT_TRUE(quiet(&self->b));
	sorter.willing = true;
	ASSERT_EQ(6, next(&self->b).len);
	ASSERT_EQ(7, next(&self->b).len);
	side_close(&self->b);
}

enum remap { BY_MUNMAP, BY_MAP_FIXED, BY_MREMAP, BY_MADVISE, REMAPS };

static bool replace_pages(void *buf, size_t len, enum remap how)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

	if (how == BY_MADVISE)
		return !madvise(buf, len, MADV_DONTNEED);
	if (how == BY_MREMAP)
		return mremap(raw_pages(len, false), len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
			      buf) == buf;
	if (how == BY_MUNMAP && munmap(buf, len))
		return false;
	return mmap(buf, len, PROT_READ | PROT_WRITE, flags, -1, 0) == buf;
}

TEST_F(messages, buffers_whose_pages_were_replaced_carry_the_new_bytes)
{
	const size_t lens[] = { 4 * KIB, 64 * KIB, 512 * KIB };
	uint64_t seed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		size_t len = lens[i];
		void *out = raw_pages(len, false), *in = raw_pages(len, false);

		for (int how = 0; how <= REMAPS; how++) {
			test_fill(out, len, ++seed);
			ASSERT_EQ(0, weft_recv(self->b.ep, in, len, NULL));
			ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, out, len, NULL)));
			ASSERT_EQ(0, next(&self->b).status);
			ASSERT_TRUE(test_matches(in, len, seed));
			ASSERT_TRUE(replace_pages(out, len, how % REMAPS));
			ASSERT_TRUE(replace_pages(in, len, how % REMAPS));
		}
	}
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
