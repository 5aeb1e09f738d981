// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Byte streams under load: many at once, saturated, and in random shapes. */
#include <sys/resource.h>

#include "support/rdma.h"
#include "support/streams.h"

#define CROWD			100
#define MEMLOCK_DEFAULT		(8 * MIB)
#define NOBODY			65534

/* From @min to about 2 to the @bits above it, each magnitude as likely as the next */
static size_t any_size(uint64_t *state, size_t min, unsigned int bits)
{
	return min + test_below(state, 1ULL << test_below(state, bits + 1));
}

PAIR_FIXTURE(load);
ON_EVERY_PATH(load);
ON_VERBS(load);
ON_LOSSY_WIRE(load);

TEST_F(load, the_smallest_rings_saturated_both_ways_neither_stall_nor_overrun)
{
	struct ends ends = join(&self->a, smallest, &self->b, smallest);
	size_t total = 500 + test_count(variant->route.ipv6 ? 1500 : 10000);
	struct transfer both[] = {
		{ ends.client, ends.server, .seed = 1, .total = total },
		{ ends.server, ends.client, .seed = 2, .total = total },
	};

	ASSERT_TRUE(soon((push(&both[0], 5), push(&both[1], 1000),
			  both[0].sent + both[1].sent >= 2UL * WEFT_STREAM_SIZE_MIN)));
	linger();
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(-EAGAIN, weft_stream_send(both[i].from, "x", 1, NOW));
		ASSERT_EQ(WEFT_STREAM_SIZE_MIN, both[i].sent);
	}
	ASSERT_TRUE(complete(both, 2, 23));
	part(ends);
}

/* Whether it moved anything. Runs of sends and of receives fill and empty the ring. */
static bool random_step(struct transfer *transfer, uint64_t *state, unsigned int bits)
{
	bool sending = test_below(state, 2), moved = false;

	for (size_t run = any_size(state, 1, 3); run--;) {
		size_t len = any_size(state, 1, bits);

		moved |= sending ? push(transfer, len) :
				   pull(transfer, len, test_below(state, 8) ? 0 : WEFT_STREAM_PEEK);
	}
	if (transfer->sent == transfer->total)
		must(weft_stream_shutdown(transfer->from));
	return moved;
}

TEST_F_TIMEOUT(load, random_writes_reads_and_rings_give_back_the_bytes_sent, TEST_SOAK_LIMIT)
{
	unsigned long rounds = test_soak() ? 1000 : 1 + test_count(variant->route.ipv6 ? 5 : 11);
	uint64_t state = test_seed();

	for (unsigned long round = 0; round < rounds; round++) {
		/* Puts need large rings and large writes together, which chance seldom gives. */
		size_t min = round % 2 ? WEFT_STREAM_SIZE_MIN : 5000, options[2][OPTIONS];
		uint64_t seed = test_random(&state), steps = seed;
		struct transfer both[2];
		struct ends ends;

		for (int i = 0; i < 2 * OPTIONS; i++)
			options[i % 2][i / 2] = i / 2 < WEFT_STREAM_SEND_DEPTH ?
				min + test_below(&state, 1ULL << (round % 2 ? 12 : 17)) :
				any_size(&state, WEFT_STREAM_DEPTH_MIN, 8);
		ends = join(&self->a, options[0], &self->b, options[1]);
		for (int i = 0; i < 2; i++)
			both[i] = (struct transfer){
				.from = i ? ends.server : ends.client,
				.to = i ? ends.client : ends.server,
				.seed = seed + i,
				.total = 1 + test_below(&state, 6 * options[i][0]),
			};

		mirror_part();
		while (!has_ended(&both[0]) || !has_ended(&both[1]))
			ASSERT_TRUE(soon(random_step(&both[test_below(&steps, 2)], &steps, 17)))
				TH_LOG("round %lu stands still", round);
		mirror_meet();
		for (int i = 0; i < 2; i++) {
			ASSERT_EQ(0, next_read(both[i].to));
			ASSERT_EQ(0, insist(weft_stream_drain(both[i].from, 0)));
		}
		part(ends);
	}
}

static void serve_crowd(const struct side *a, const struct side *b, const size_t *options)
{
	struct weft_stream *listener = listener_in(b, options, CROWD);
	struct transfer transfers[2 * CROWD];
	struct ends ends[CROWD] = {};

	for (int i = 0; i < CROWD; i++)
		ends[i].client = call(a, options, name_of(listener));
	for (int i = 0; i < CROWD; i++) {
		struct weft_stream *server = accepted_at(listener);
		struct weft_name remote;
		int j = 0;

		must(weft_stream_names(server, NULL, &remote));
		while (j < CROWD && name_of(ends[j].client).id != remote.id)
			j++;
		if (j == CROWD || ends[j].server)
			test_die("request %d is from no client of its own", i);
		ends[j].server = server;
	}
	for (size_t i = 0; i < CROWD; i++) {
		must(answer(ends[i].client));
		transfers[2 * i] = (struct transfer){
			ends[i].client, ends[i].server, .seed = i, .total = 5000,
		};
		transfers[2 * i + 1] = (struct transfer){
			ends[i].server, ends[i].client, .seed = ~i, .total = 50,
		};
	}
	if (!complete(transfers, ARRAY_SIZE(transfers), 5000))
		test_die("the streams stand still");
	for (int i = 0; i < CROWD; i++)
		part(ends[i]);
	must(weft_stream_close(listener));
}

PAIR_FIXTURE(crowd);
ON_EVERY_PATH(crowd);

TEST_F(crowd, a_hundred_overlapping_streams_get_their_own_peers_under_the_default_memlock)
{
	/* The debug kernel is slow to pin, so there the rings only just exceed the limit. */
	static const size_t lesser[OPTIONS] = { 48 * KIB, 48 * KIB, 64, 64 };
	pid_t user = side_fork();

	if (!user) {
		struct rlimit memlock = { MEMLOCK_DEFAULT, MEMLOCK_DEFAULT };
		struct side a, b;

		must(setrlimit(RLIMIT_MEMLOCK, &memlock));
		/* Only the effective user changes at first, since entering a node needs root. */
		for (int far = 0; far < 2; far++) {
			struct side_attr attr = {
				.domain.path = variant->route.path,
				.ep.name = route_name(&variant->route, far, 0),
			};

			test_node_enter(route_node(&variant->route, far));
			must(seteuid(NOBODY));
			side_open(far ? &b : &a, NULL, &attr);
			must(seteuid(0));
		}
		test_become(NOBODY);
		serve_crowd(&a, &b, test_on_debug_kernel() ? lesser : NULL);
		side_close(&a);
		side_close(&b);
		_exit(0);
	}
	ASSERT_EQ(0, test_wait(user));
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 4);
}
