// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Puts and gets, on each path. */
#include <linux/userfaultfd.h>

#include "support/rdma.h"
#include "support/remote.h"
#include "support/scatter.h"

PAIR_FIXTURE(rma);
ON_EVERY_PATH(rma);
ON_NEIGHBOURS(rma);
ON_VERBS(rma);

TEST_F(rma, a_put_that_hints_at_more_completes_even_if_none_follows)
{
	const size_t len = 5000;
	struct region region = region_open(&self->b, 3 * len, REMOTE_RW);
	uint8_t *out = patterned(3 * len, 1);

	for (size_t at = 0; at < 3 * len; at += len) {
		struct iovec iov = { out + at, len };
		struct weft_op op = { .iov = &iov, .iov_count = 1, .flags = WEFT_OP_MORE };
		struct weft_span span = { .addr = at, .len = len, .key = region.key };

		ASSERT_EQ(0, weft_putv(self->a.peer, &op, &span, 1));
	}
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, next(&self->a).status);
	ASSERT_TRUE(test_matches(region.bytes, 3 * len, 1));
	free(out);
	region_close(&region);
}

TEST_F(rma, any_length_and_alignment_moves_just_those_bytes)
{
	const size_t lens[] = { 0, 1, 7, 8, 4095, 4097, 65537, MIB + 3 }, size = MIB + 64;
	struct region region = region_open(&self->b, size, REMOTE_RW);
	uint8_t *out = patterned(size, 1), *in = blank(size);

	pause_b(&self->a, &self->b, &variant->route);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		size_t len = lens[i], at = 1 + 3 * i;
		struct weft_completion entry;

		ASSERT_EQ(0, weft_put(self->a.peer, out + i, len, at, region.key, out));
		entry = next(&self->a);
		ASSERT_EQ(0, entry.status);
		ASSERT_EQ(WEFT_EV_WRITE, entry.event);
		ASSERT_EQ(len, entry.len);
		ASSERT_EQ(out, entry.context);
		ASSERT_TRUE(test_matches_at(region.bytes + at, len, 1, i));
		ASSERT_EQ(0, region.bytes[at - 1] | region.bytes[at + len]);

		ASSERT_EQ(0, weft_get(self->a.peer, in + 5, len, at, region.key, in));
		entry = next(&self->a);
		ASSERT_EQ(0, entry.status);
		ASSERT_EQ(WEFT_EV_READ, entry.event);
		ASSERT_EQ(len, entry.len);
		ASSERT_EQ(in, entry.context);
		ASSERT_TRUE(test_matches_at(in + 5, len, 1, i));
		ASSERT_EQ(0, in[4] | in[5 + len]);
		memset(region.bytes + at, 0, len);
	}
	region_close(&region);
	free(out);
	free(in);
}

TEST_F(rma, large_and_small_operations_take_effect_in_the_order_given)
{
	struct region region = region_open(&self->b, MIB, REMOTE_RW);
	uint8_t *first = patterned(MIB, 1), *second = patterned(MIB, 2), *in = blank(MIB);
	uint64_t zero = 0, seen = 0;

	pause_b(&self->a, &self->b, &variant->route);
	ASSERT_EQ(0, weft_put(self->a.peer, first, MIB, 0, region.key, NULL));
	ASSERT_EQ(0, weft_get(self->a.peer, &seen, 8, MIB - 8, region.key, NULL));
	ASSERT_EQ(0, weft_put(self->a.peer, &zero, 8, MIB - 8, region.key, NULL));
	ASSERT_EQ(0, weft_get(self->a.peer, in, MIB, 0, region.key, NULL));
	ASSERT_EQ(0, weft_put(self->a.peer, second, MIB, 0, region.key, NULL));
	ASSERT_EQ(0, weft_put(self->a.peer, &zero, 8, 0, region.key, NULL));
	for (int i = 0; i < 6; i++)
		ASSERT_EQ(0, next(&self->a).status);

	EXPECT_TRUE(test_matches_at(&seen, 8, 1, MIB - 8));
	EXPECT_TRUE(test_matches(in, MIB - 8, 1) && !memcmp(in + MIB - 8, &zero, 8));
	EXPECT_TRUE(!memcmp(region.bytes, &zero, 8) &&
		    test_matches_at(region.bytes + 8, MIB - 8, 2, 8));
	region_close(&region);
	free(first);
	free(second);
	free(in);
}

TEST_F(rma, a_put_with_data_tells_the_target_once_the_bytes_are_there)
{
	const size_t lens[] = { 0, 8, LARGE };
	struct region region = region_open(&self->b, LARGE + 16, REMOTE_RW);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct weft_span span = { 16, lens[i], region.key };
		void *out = patterned(lens[i], i);
		struct weft_completion entry;

		ASSERT_EQ(0, weft_putv(self->a.peer,
				       OP(out, lens[i], .flags = WEFT_OP_DATA, .data = ~i),
				       &span, 1));
		mirror_part();
		entry = next(&self->b);
		ASSERT_TRUE(test_matches(region.bytes + 16, lens[i], i));
		mirror_meet();
		ASSERT_EQ(WEFT_EV_REMOTE_WRITE, entry.event);
		ASSERT_EQ(WEFT_OP_DATA, entry.flags);
		ASSERT_EQ(~i, entry.data);
		ASSERT_EQ(lens[i], entry.len);
		ASSERT_EQ(self->b.peer, entry.peer);
		ASSERT_EQ(0, next(&self->a).status);
		free(out);
	}
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, "x", 1, 0, region.key, NULL)));
	ASSERT_TRUE(quiet(&self->b));
	region_close(&region);
}

TEST_F(rma, an_injected_put_frees_its_source_at_once)
{
	struct region region = region_open(&self->b, 8 * WEFT_INJECT_MAX, REMOTE_RW);
	char out[WEFT_INJECT_MAX];

	for (int i = 0; i < 8; i++) {
		struct weft_span span = { i * sizeof(out), sizeof(out), region.key };

		test_fill_at(out, sizeof(out), 1, span.addr);
		ASSERT_EQ(0, insist(weft_putv(self->a.peer,
					      OP(out, sizeof(out), .flags = WEFT_OP_INJECT),
					      &span, 1)));
	}
	for (int i = 0; i < 8; i++)
		ASSERT_EQ(0, next(&self->a).status);
	ASSERT_TRUE(test_matches(region.bytes, 8 * sizeof(out), 1));
	region_close(&region);
}

TEST_F(rma, a_fenced_message_finds_the_put_before_it_in_place)
{
	struct region region = region_open(&self->b, MIB, REMOTE_RW);
	void *out = patterned(MIB, 1);

	ASSERT_EQ(0, weft_put(self->a.peer, out, MIB, 0, region.key, NULL));
	ASSERT_EQ(0, weft_sendv(self->a.peer, &(struct weft_op){ .flags = WEFT_OP_FENCE }));
	mirror_part();
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, NULL, 0, NULL)));
	ASSERT_TRUE(test_matches(region.bytes, MIB, 1));
	mirror_meet();
	ASSERT_EQ(WEFT_EV_WRITE, next(&self->a).event);
	ASSERT_EQ(WEFT_EV_SEND, next(&self->a).event);
	region_close(&region);
	free(out);
}

TEST_F(rma, a_source_whose_pages_were_replaced_gives_the_new_bytes)
{
	const size_t len = 128 * KIB;
	struct region region = region_open(&self->b, len, REMOTE_RW);
	struct weft_peer *peer = self->a.peer;
	void *buf = raw_pages(len, false);

	for (int seed = 0; seed < 3; seed++) {
		test_fill(buf, len, seed);
		ASSERT_EQ(0, outcome(&self->a, weft_put(peer, buf, len, 0, region.key, NULL)));
		ASSERT_TRUE(test_matches(region.bytes, len, seed));
		ASSERT_EQ(buf, mmap(buf, len, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
		ASSERT_EQ(0, outcome(&self->a, weft_get(peer, buf, len, 0, region.key, NULL)));
		ASSERT_TRUE(test_matches(buf, len, seed));
	}
	region_close(&region);
}

static bool is_served(const struct side *side, struct weft_peer *peer, struct remote *target,
		      uint64_t seed)
{
	void *out = patterned(LARGE, seed), *in = blank(LARGE);
	uint64_t *word = (uint64_t *)target->region, add = 5, before = 0;
	bool good;

	*word = seed;
	good = !outcome(side, weft_put(peer, out, LARGE, 8, target->key, NULL)) &&
	       test_matches(target->region + 8, LARGE, seed) &&
	       !outcome(side, weft_get(peer, in, LARGE, 8, target->key, NULL)) &&
	       test_matches(in, LARGE, seed) &&
	       !outcome(side, weft_atomic(peer, WEFT_AMO_SUM, WEFT_UINT64, &add, NULL, &before, 0,
					  target->key, NULL)) &&
	       before == seed && *word == seed + add;
	free(out);
	free(in);
	return good;
}

TEST_F(rma, a_stopped_target_is_served_before_and_after_first_contact)
{
	struct remote *target = remote_start(&variant->route, NULL);
	struct weft_peer *peer = peer_named(&self->a, &target->name);

	if (!needs_both_to_connect(&variant->route))
		test_stop(target->pid);
	ASSERT_TRUE(is_served(&self->a, peer, target, 1));
	ASSERT_EQ(0, kill(target->pid, SIGCONT));
	ASSERT_TRUE(echoes(&self->a, peer, 100));
	test_stop(target->pid);
	ASSERT_TRUE(is_served(&self->a, peer, target, 2));
	remote_kill(target);
}

PAIR_FIXTURE(ordered);
ON_EVERY_PATH(ordered);
ON_VERBS(ordered);
ON_LOSSY_WIRE(ordered);

#define ARENA		(256 * KIB)
#define BATCH		16

struct access {
	struct scatter buffers;
	uint8_t *wanted;	/* by a get */
};

/* Starts a put or get of random shape, and does the same to @model. */
static void start_access(struct access *access, struct weft_peer *peer, uint64_t key,
			 uint8_t *model, uint64_t *state)
{
	size_t count = 1 + random_size(state, 3) % WEFT_VECTOR_MAX, len = 0;
	struct weft_op op = { .iov = access->buffers.iov, .context = access };
	struct weft_span spans[WEFT_VECTOR_MAX];
	uint64_t seed = test_random(state);
	bool put = test_below(state, 2);

	for (size_t i = 0; i < count; i++) {
		size_t size = random_size(state, 17);

		spans[i] = (struct weft_span){ test_below(state, ARENA - size + 1), size, key };
		len += size;
	}
	scatter_open(&access->buffers, len, state);
	op.iov_count = access->buffers.count;
	access->wanted = put ? NULL : blank(len);
	for (size_t i = 0, at = 0; i < count; at += spans[i++].len) {
		if (put)
			test_fill_at(model + spans[i].addr, spans[i].len, seed, at);
		else
			memcpy(access->wanted + at, model + spans[i].addr, spans[i].len);
	}
	if (put)
		scatter_fill(&access->buffers, seed);
	must(put ? weft_putv(peer, &op, spans, count) : weft_getv(peer, &op, spans, count));
}

static bool end_access(struct access *access)
{
	const struct iovec *iov = access->buffers.iov;
	bool good = true;

	for (size_t i = 0, at = 0; access->wanted && i < access->buffers.count; i++) {
		good &= !memcmp(iov[i].iov_base, access->wanted + at, iov[i].iov_len) &&
			((uint8_t *)iov[i].iov_base)[iov[i].iov_len] == SCATTER_GUARD;
		at += iov[i].iov_len;
	}
	scatter_close(&access->buffers);
	free(access->wanted);
	return good;
}

TEST_F_TIMEOUT(ordered, overlapping_puts_and_gets_take_effect_in_the_order_given, TEST_SOAK_LIMIT)
{
	struct region region = region_open(&self->b, ARENA, REMOTE_RW);
	uint64_t state = test_seed();
	uint8_t *model = blank(ARENA);

	for (unsigned long round = test_soak() ? 2000 : test_count(8); round; round--) {
		struct access batch[BATCH];

		for (int i = 0; i < BATCH; i++)
			start_access(&batch[i], self->a.peer, region.key, model, &state);
		for (int i = 0; i < BATCH; i++) {
			struct weft_completion entry = next(&self->a);

			ASSERT_EQ(0, entry.status);
			ASSERT_TRUE(end_access(entry.context));
		}
		ASSERT_EQ(0, memcmp(model, region.bytes, ARENA));
	}
	region_close(&region);
	free(model);
}

PAIR_FIXTURE(moves);
ON_WIRE(moves);

TEST_F(moves, a_large_get_does_not_overtake_one_that_waits_for_a_page)
{
	struct region late = region_open(&self->b, MIB, REMOTE_RW);
	uint8_t *cold = raw_pages(MIB, false), *in = blank(2 * MIB);
	int faults = raw_watch_pages(cold, MIB);
	struct uffd_msg fault;
	struct weft_mr *mr;
	uint64_t key;

	ASSERT_EQ(0, register_stable(&self->b, cold, MIB, REMOTE_RW, &mr));
	ASSERT_EQ(0, weft_mr_get_key(mr, &key));
	ASSERT_EQ(0, outcome(&self->a, weft_get(self->a.peer, in, MIB, 0, late.key, NULL)));

	ASSERT_EQ(0, weft_get(self->a.peer, in, MIB, 0, key, NULL));
	ASSERT_EQ(0, weft_get(self->a.peer, in + MIB, MIB, 0, late.key, NULL));
	ASSERT_EQ(sizeof(fault), read(faults, &fault, sizeof(fault)));
	/* Time for the second to go wrong */
	test_sleep_ms(test_ms(50));
	test_fill(late.bytes, MIB, 1);
	close(faults);
	ASSERT_EQ(0, next(&self->a).status ?: next(&self->a).status);
	EXPECT_TRUE(test_matches(in + MIB, MIB, 1));

	ASSERT_EQ(0, weft_mr_close(mr));
	region_close(&late);
	free(in);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 4);
}
