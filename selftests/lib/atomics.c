// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Atomics: what each computes, and that each is applied exactly once. */
#include "support/rdma.h"

#define ELEMENTS	32

union value {
	int8_t i8;
	int16_t i16;
	int32_t i32;
	uint32_t u32;
	int64_t i64;
	uint64_t u64;
	float f;
	double d;
};

/* It holds a value of any of the types exactly. */
static long double number(enum weft_type type, union value value)
{
	switch (type) {
	case WEFT_INT8:
		return value.i8;
	case WEFT_INT16:
		return value.i16;
	case WEFT_INT32:
		return value.i32;
	case WEFT_INT64:
		return value.i64;
	case WEFT_FLOAT:
		return value.f;
	case WEFT_DOUBLE:
		return value.d;
	default:
		return value.u64;
	}
}

static bool stores(enum weft_amo_op op, long double target, long double operand,
		   long double compare)
{
	const bool verdicts[] = {
		[WEFT_AMO_MIN] = operand < target,
		[WEFT_AMO_MAX] = operand > target,
		[WEFT_AMO_READ] = false,
		[WEFT_AMO_WRITE] = true,
		[WEFT_AMO_CSWAP] = compare == target,
		[WEFT_AMO_CSWAP_NE] = compare != target,
		[WEFT_AMO_CSWAP_LE] = compare <= target,
		[WEFT_AMO_CSWAP_LT] = compare < target,
		[WEFT_AMO_CSWAP_GE] = compare >= target,
		[WEFT_AMO_CSWAP_GT] = compare > target,
	};

	return verdicts[op];
}

/* fi_atomic(3), in this machine's own arithmetic. Unused bytes of a value are 0. */
static union value model(enum weft_amo_op op, enum weft_type type, union value t, union value b,
			 union value c)
{
	switch (op) {
	case WEFT_AMO_SUM:
		if (type == WEFT_FLOAT)
			t.f += b.f;
		else if (type == WEFT_DOUBLE)
			t.d += b.d;
		else
			t.u64 += b.u64;
		return t;
	case WEFT_AMO_PROD:
		t.u64 *= b.u64;
		return t;
	case WEFT_AMO_LOR:
		return (union value){ .u64 = t.u64 || b.u64 };
	case WEFT_AMO_LAND:
		return (union value){ .u64 = t.u64 && b.u64 };
	case WEFT_AMO_LXOR:
		return (union value){ .u64 = !t.u64 != !b.u64 };
	case WEFT_AMO_BOR:
		return (union value){ .u64 = t.u64 | b.u64 };
	case WEFT_AMO_BAND:
		return (union value){ .u64 = t.u64 & b.u64 };
	case WEFT_AMO_BXOR:
		return (union value){ .u64 = t.u64 ^ b.u64 };
	case WEFT_AMO_MSWAP:
		return (union value){ .u64 = (b.u64 & c.u64) | (t.u64 & ~c.u64) };
	default:
		return stores(op, number(type, t), number(type, b), number(type, c)) ? b : t;
	}
}

/* Half are from -2 to 2, so that comparisons come out equal and logic false. */
static union value random_value(enum weft_type type, uint64_t *state)
{
	bool small = test_below(state, 2);
	int64_t n = small ? (int64_t)test_below(state, 5) - 2 : (int64_t)test_random(state);

	if (type == WEFT_FLOAT)
		return (union value){ .f = small ? (float)n : (float)n / 3e18F };
	if (type == WEFT_DOUBLE)
		return (union value){ .d = small ? (double)n : (double)n / 3e18 };
	return (union value){ .i64 = n };
}

static union value element(const uint8_t *array, size_t size, int index)
{
	union value value = { .u64 = 0 };

	memcpy(&value, array + index * size, size);
	return value;
}

/* One atomic on ELEMENTS values, with each vector cut in a different place */
static bool computes(const struct side *side, const struct region *region, enum weft_amo_op op,
		     enum weft_type type, bool fetch, uint64_t *state)
{
	size_t size = weft_atomic_valid(op, type, fetch), len = ELEMENTS * size;
	uint8_t old[ELEMENTS * 8], operands[ELEMENTS * 8], compare[ELEMENTS * 8];
	uint8_t result[ELEMENTS * 8] = {}, *arrays[] = { old, operands, compare };
	struct iovec operand_iov[] = { { operands, size }, { operands + size, len - size } };
	struct iovec compare_iov[] = { { compare, len - size }, { compare + len - size, size } };
	struct iovec result_iov[] = { { result, 2 * size }, { result + 2 * size, len - 2 * size } };
	struct weft_span spans[] = {
		{ 0, len / 2, region->key }, { len / 2, len / 2, region->key },
	};
	struct weft_op what = { .iov = operand_iov, .iov_count = op == WEFT_AMO_READ ? 0 : 2 };
	struct weft_amo amo = {
		op, type, compare_iov, result_iov, op >= WEFT_AMO_CSWAP ? 2 : 0, fetch ? 2 : 0,
	};
	struct weft_completion entry;

	for (int i = 0; i < 3 * ELEMENTS; i++) {
		union value value = random_value(type, state);

		memcpy(arrays[i % 3] + i / 3 * size, &value, size);
	}
	memcpy(region->bytes, old, len);
	must(weft_atomicv(side->peer, &what, &amo, spans, 2));
	entry = next(side);
	for (int i = 0; i < ELEMENTS; i++) {
		union value want = model(op, type, element(old, size, i),
					 element(operands, size, i), element(compare, size, i));

		if (memcmp(&want.u64, region->bytes + i * size, size)) {
			fprintf(stderr, "# operation %d on type %d: element %d is wrong\n",
				op, type, i);
			return false;
		}
	}
	return !entry.status && entry.event == (fetch ? WEFT_EV_READ : WEFT_EV_WRITE) &&
	       (!fetch || !memcmp(result, old, len));
}

static bool exists(enum weft_amo_op op, enum weft_type type, bool fetch)
{
	if (!fetch && (op == WEFT_AMO_READ || op >= WEFT_AMO_CSWAP))
		return false;
	return (type != WEFT_FLOAT && type != WEFT_DOUBLE) || op <= WEFT_AMO_SUM ||
	       (op >= WEFT_AMO_READ && op != WEFT_AMO_MSWAP);
}

PAIR_FIXTURE(atomics);
ON_EVERY_PATH(atomics);
ON_VERBS(atomics);

TEST_F(atomics, every_operation_on_every_type_matches_the_hardware)
{
	struct region region = region_open(&self->b, ELEMENTS * 8, REMOTE_RW);
	uint64_t state = test_seed();

	pause_b(&self->a, &self->b, &variant->route);
	for (int op = 0; op <= WEFT_AMO_MSWAP; op++) {
		for (int i = 0; i < 2 * (WEFT_UINT16 + 1); i++) {
			enum weft_type type = i / 2;
			bool fetch = i % 2;

			ASSERT_TRUE(exists(op, type, fetch) ?
				    computes(&self->a, &region, op, type, fetch, &state) :
				    weft_atomic_valid(op, type, fetch) == -EOPNOTSUPP);
		}
	}
	region_close(&region);
}

TEST_F(atomics, operands_are_copied_and_operations_keep_their_order)
{
	struct region region = region_open(&self->b, 8, REMOTE_RW);
	uint64_t seen[100];

	for (uint64_t i = 0; i < ARRAY_SIZE(seen); i++) {
		uint64_t successor = i + 1;

		ASSERT_EQ(0, weft_atomic(self->a.peer, WEFT_AMO_CSWAP, WEFT_UINT64, &successor, &i,
					 &seen[i], 0, region.key, NULL));
	}
	for (uint64_t i = 0; i < ARRAY_SIZE(seen); i++)
		ASSERT_EQ(0, next(&self->a).status);
	for (uint64_t i = 0; i < ARRAY_SIZE(seen); i++)
		ASSERT_EQ(i, seen[i]);
	region_close(&region);
}

static int add_one(const struct side *side, uint64_t *result, uint64_t addr, uint64_t key)
{
	return outcome(side, weft_atomic(side->peer, WEFT_AMO_SUM, WEFT_UINT64, &(uint64_t){ 1 },
					 NULL, result, addr, key, NULL));
}

TEST_F(atomics, one_that_is_unaligned_or_lacks_a_right_changes_nothing)
{
	struct region both = region_open(&self->b, 16, REMOTE_RW);
	struct region readable = region_open(&self->b, 8, WEFT_ACCESS_REMOTE_READ);
	struct region writable = region_open(&self->b, 8, WEFT_ACCESS_REMOTE_WRITE);
	struct weft_peer *peer = self->a.peer;
	uint64_t result = 9;

	ASSERT_EQ(-EINVAL, add_one(&self->a, &result, 4, both.key));
	ASSERT_EQ(-EACCES, add_one(&self->a, NULL, 0, readable.key));
	ASSERT_EQ(-EACCES, add_one(&self->a, &result, 0, writable.key));
	ASSERT_EQ(9, result);
	ASSERT_TRUE(is_blank(both.bytes, 16) && is_blank(readable.bytes, 8) &&
		    is_blank(writable.bytes, 8));
	ASSERT_EQ(0, outcome(&self->a, weft_atomic(peer, WEFT_AMO_READ, WEFT_UINT64, NULL, NULL,
						   &result, 0, readable.key, NULL)));
	ASSERT_EQ(0, result);
	region_close(&both);
	region_close(&readable);
	region_close(&writable);
}

#define ADDERS		8
#define IN_FLIGHT	256
#define LONE		64	/* go first, a packet each, so that some are lost */

PAIR_FIXTURE(contended);
ON_LOSSY_WIRE(contended);

static void add_ones(const struct test_node *node, const struct weft_name *target, uint64_t key,
		     uint64_t *fetched, unsigned long count)
{
	const uint64_t one = 1;
	struct side side;

	side_open(&side, node, &(struct side_attr){});
	side.peer = peer_named(&side, target);
	for (unsigned long started = 0, ended = 0; ended < count;) {
		unsigned long window = ended < LONE ? 1 : IN_FLIGHT;
		struct weft_completion entries[32];

		for (; started < count && started - ended < window; started++)
			must(weft_atomic(side.peer, WEFT_AMO_SUM, WEFT_UINT64, &one, NULL,
					 &fetched[started], 0, key, NULL));
		for (int n = must(weft_cq_wait(side.cq, entries, 32, -1)); n--; ended++)
			must(entries[n].status);
	}
	side_close(&side);
}

/* Half of the processes are on the word's own node, and so take the local path. */
TEST_F_TIMEOUT(contended, eight_processes_on_two_nodes_never_fetch_the_same_value, TEST_SOAK_LIMIT)
{
	unsigned long each = LONE + (test_soak() ? 10000 : test_count(1500));
	unsigned long total = ADDERS * each;
	uint64_t *fetched = raw_pages(total * sizeof(*fetched), true);
	uint64_t retransmits = test_node_stat(route_node(&variant->route, false),
					      WEFT_STAT_RETRANSMITS);
	bool *seen = blank(total);
	struct region word;
	pid_t adders[ADDERS];

	REOPEN_B(.domain.flags = WEFT_DOMAIN_UNLOCKED);
	word = region_open(&self->b, 8, REMOTE_RW);
	for (int i = 0; i < ADDERS; i++) {
		adders[i] = side_fork();
		if (!adders[i]) {
			add_ones(route_node(&variant->route, i % 2), &self->b.name, word.key,
				 fetched + i * each, each);
			_exit(0);
		}
	}
	for (int i = 0; i < ADDERS; i++)
		ASSERT_EQ(0, test_wait(adders[i]));

	ASSERT_EQ(total, *(uint64_t *)word.bytes);
	for (unsigned long i = 0; i < total; i++) {
		ASSERT_LT(fetched[i], total);
		ASSERT_FALSE(seen[fetched[i]]);
		seen[fetched[i]] = true;
	}
	ASSERT_LT(retransmits,
		  test_node_stat(route_node(&variant->route, false), WEFT_STAT_RETRANSMITS));
	region_close(&word);
	free(seen);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 4);
}
