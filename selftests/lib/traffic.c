// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Messages in quantity: random ones, huge ones and floods. */
#include "path/common/frame.h"
#include "support/rdma.h"
#include "support/scatter.h"

#define WINDOW		24	/* unfinished sends, and receives, in each direction */

PAIR_FIXTURE(mixed);
ON_EVERY_PATH(mixed);
ON_VERBS(mixed);
ON_LOSSY_WIRE(mixed);

struct transfer {
	struct scatter buffers;
	size_t room;
};

/* What one side has done. The message with number n is a function of n and its sender's seed. */
struct player {
	struct side *side;
	uint64_t seed;
	unsigned long sent, sends_ended, posted, received;
};

static size_t length_of(const struct player *sender, uint64_t number)
{
	uint64_t state = sender->seed + number * 1000;

	return random_size(&state, test_below(&state, 8) ? 15 : 20);
}

static void send_one(struct player *player, uint64_t *state)
{
	static const uint16_t flags[] = {
		0, 0, 0, WEFT_OP_DATA, WEFT_OP_MORE, WEFT_OP_TRANSMITTED, WEFT_OP_RECEIVED,
		WEFT_OP_INJECT, WEFT_OP_INJECT | WEFT_OP_RECEIVED, WEFT_OP_FENCE,
	};
	struct transfer *transfer = blank(sizeof(*transfer));
	size_t len = length_of(player, player->sent);
	struct weft_op op = {
		.iov = transfer->buffers.iov,
		.flags = flags[test_below(state, ARRAY_SIZE(flags))],
		.tag = player->sent,
		.context = transfer,
	};
	int err;

	if (len > WEFT_INJECT_MAX)
		op.flags &= ~WEFT_OP_INJECT;
	scatter_open(&transfer->buffers, len, state);
	scatter_fill(&transfer->buffers, player->seed + player->sent);
	op.iov_count = transfer->buffers.count;
	err = weft_sendv(player->side->peer, &op);
	if (op.flags & WEFT_OP_INJECT)
		scatter_close(&transfer->buffers);
	if (err == -EAGAIN && op.flags & WEFT_OP_INJECT) {
		free(transfer);
		return;
	}
	must(err);
	player->sent++;
}

static void post_one(struct player *player, const struct player *sender, uint64_t *state)
{
	struct transfer *transfer = blank(sizeof(*transfer));
	size_t len = length_of(sender, player->posted);
	struct weft_op op = {
		.iov = transfer->buffers.iov, .context = transfer, .user = player->posted++,
	};

	transfer->room = test_below(state, 8) ? len + test_below(state, 3) :
						test_below(state, len + 1);
	scatter_open(&transfer->buffers, transfer->room, state);
	op.iov_count = transfer->buffers.count;
	must(weft_recvv(player->side->ep, &op));
}

static bool is_expected(const struct weft_completion *entry, const struct player *sender)
{
	const struct transfer *transfer = entry->context;
	size_t len = length_of(sender, entry->user);
	size_t fits = len < transfer->room ? len : transfer->room;

	return entry->tag == entry->user && entry->len == fits && entry->lost == len - fits &&
	       entry->status == (fits < len ? -EMSGSIZE : 0) &&
	       scatter_matches(&transfer->buffers, fits, sender->seed + entry->user);
}

/* Returns how many completions there were. */
static int collect(struct player *player, const struct player *other)
{
	struct weft_completion entries[4];
	int count = must(weft_cq_read(player->side->cq, entries, ARRAY_SIZE(entries)));

	for (const struct weft_completion *entry = entries; entry < entries + count; entry++) {
		struct transfer *transfer = entry->context;

		if (entry->event == WEFT_EV_SEND ? entry->status : !is_expected(entry, other))
			test_die("event %u, tag %lu, receive %lu: status %d, %zu bytes; seed %lu",
				 entry->event, entry->tag, entry->user, entry->status, entry->len,
				 test_seed());
		if (entry->event == WEFT_EV_SEND)
			player->sends_ended++;
		else
			player->received++;
		scatter_close(&transfer->buffers);
		free(transfer);
	}
	return count;
}

TEST_F_TIMEOUT(mixed, random_messages_both_ways_arrive_in_order, TEST_SOAK_LIMIT)
{
	unsigned long total = test_soak() ? 50000 : 30 + test_count(300);
	uint64_t state = test_seed(), deadline = test_deadline(RAW_PATIENCE_MS);
	struct player players[2] = {
		{ .side = &self->a, .seed = state << 32 },
		{ .side = &self->b, .seed = ~state << 32 },
	};

	mirror_part();
	while (players[0].sends_ended + players[0].received +
	       players[1].sends_ended + players[1].received < 4 * total) {
		int turn = test_below(&state, 2), burst = random_size(&state, 4);
		struct player *player = &players[turn], *other = &players[!turn];

		if (test_below(&state, 2)) {
			while (burst-- && player->sent < total &&
			       player->sent - player->sends_ended < WINDOW)
				send_one(player, &state);
		} else if (test_below(&state, 2)) {
			while (burst-- && player->posted < total &&
			       player->posted - player->received < WINDOW)
				post_one(player, other, &state);
		}
		if (collect(player, other))
			deadline = test_deadline(RAW_PATIENCE_MS);
		else if (!test_below(&state, 4))
			progress();
		ASSERT_FALSE(test_expired(deadline));
	}
	mirror_meet();
	ASSERT_EQ(0, held_bytes(&self->a) + held_bytes(&self->b));
}

PAIR_FIXTURE(bulk);
ON_EVERY_PATH(bulk);

PAIR_FIXTURE(long_path);
ON_WIRE(long_path);

#define EAGER	(8 * KIB)

static void stream_for_a_while(struct side *from, struct side *to, uint8_t *buf)
{
	for (size_t sent = 0; sent < 2 * (size_t)WEFT_VC_WINDOW; sent += EAGER) {
		must(weft_recv(to->ep, buf, EAGER, NULL));
		must(outcome(from, weft_send(from->peer, buf, EAGER, NULL)));
		must(next(to).status);
	}
}

/* The receiver stops, and so returns no credit, as if that were still on its way. */
TEST_F(long_path, credit_lets_eager_messages_fill_the_window)
{
	const size_t window = WEFT_VC_WINDOW / (EAGER + sizeof(struct frame));
	uint8_t *buf = blank(EAGER);

	stream_for_a_while(&self->a, &self->b, buf);
	side_pause(&self->b);
	for (size_t i = 0; i < window; i++)
		ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, buf, EAGER, NULL)));
	side_resume(&self->b);
	for (size_t i = 0; i < window; i++)
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, EAGER, NULL)));
	free(buf);
}

/* Injects are not throttled, so only credit stops them. */
TEST_F(long_path, a_sender_that_was_lent_credit_keeps_under_the_hard_cap)
{
	const size_t hard = 12 * MIB;
	uint8_t *buf = blank(EAGER);
	size_t held;

	REOPEN_B(.domain = { .held_soft = hard, .held_hard = hard });
	stream_for_a_while(&self->a, &self->b, buf);
	do {
		held = held_bytes(&self->b);
		while (!weft_inject(self->a.peer, buf, WEFT_INJECT_MAX))
			;
		linger();
	} while (held < hard - hard / 4 || held_bytes(&self->b) > held);
	ASSERT_GE(hard, held);
	free(buf);
}

#define FLOOD_SOFT	(256 * KIB)
#define FLOOD_HARD	(32 * MIB)

/* From 8 bytes to 1 MiB. Outside the soak, few are long. */
static size_t flood_length(unsigned long number)
{
	uint64_t state = number;

	if (number % 1000 == 999)
		return MIB;
	return 8 + random_size(&state, test_soak() || number % 64 == 0 ? 19 : 10);
}

TEST_F_TIMEOUT(bulk, a_flood_before_any_receive_is_capped_and_arrives_in_order, TEST_SOAK_LIMIT)
{
	unsigned long count = test_soak() ? 100000 : 1000 + test_count(4000);
	uint8_t *out = patterned(MIB + count, 1), *in = blank(MIB);
	size_t offered = 0, most = 0;
	struct side c, d;

	REOPEN_B(.domain = { .held_soft = FLOOD_SOFT, .held_hard = FLOOD_HARD });
	for (unsigned long i = 0; i < count; i++) {
		ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out + i, flood_length(i), .tag = i)));
		offered += flood_length(i);
	}
	do {
		most = held_bytes(&self->b);
		linger();
	} while (most < FLOOD_SOFT || held_bytes(&self->b) > most);
	TH_LOG("%zu of %zu bytes are held", most, offered);
	/* Beyond the soft cap there is what was on its way, and a header for each message. */
	ASSERT_LE(most, FLOOD_SOFT + 2 * WEFT_VC_WINDOW + count * 256);

	pair_open(&c, &d, &variant->route);
	ASSERT_TRUE(converse(&c, &d));
	side_close(&c);
	side_close(&d);

	for (unsigned long i = 0; i < count; i++) {
		struct weft_completion got;

		ASSERT_EQ(0, weft_recv(self->b.ep, in, MIB, NULL));
		got = next(&self->b);
		ASSERT_EQ(0, got.status);
		ASSERT_EQ(i, got.tag);
		ASSERT_EQ(flood_length(i), got.len);
		ASSERT_EQ(0, memcmp(in, out + i, got.len));
	}
	for (unsigned long i = 0; i < count; i++)
		ASSERT_EQ(0, next(&self->a).status);
	ASSERT_EQ(0, held_bytes(&self->b));
	free(out);
	free(in);
}

static void open_in_job(struct side *side, const struct route *route, bool far, uint32_t job)
{
	must(raw_job_add(route_node(route, far), job, 0, 0, 0));
	route_open(side, route, far,
		   (struct side_attr){ .domain = { .flags = WEFT_DOMAIN_JOB, .job = job } });
}

/* Messages this short are never offered, and together they would overfill the module's ring. */
TEST_F(bulk, a_receiver_at_its_hard_cap_stalls_no_other_job_and_loses_nothing)
{
	const size_t cap = 64 * KIB, count = 500 + test_count(4500);
	uint8_t in[120], *out = patterned(sizeof(in) + count, 1);
	struct side c, d;

	REOPEN_B(.domain = { .held_soft = cap, .held_hard = cap });
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out + i, sizeof(in), .tag = i)));
	ASSERT_TRUE(soon(held_bytes(&self->b) > cap / 2));
	linger();

	open_in_job(&c, &variant->route, false, 7);
	open_in_job(&d, &variant->route, true, 7);
	sides_meet(&c, &d);
	ASSERT_TRUE(converse(&c, &d));
	ASSERT_TRUE(carries(&c, &d, LARGE));
	side_close(&c);
	side_close(&d);
	raw_job_del(route_node(&variant->route, false), 7);
	raw_job_del(route_node(&variant->route, true), 7);

	for (size_t i = 0; i < count; i++) {
		ASSERT_LE(held_bytes(&self->b), cap);
		ASSERT_EQ(0, weft_recv(self->b.ep, in, sizeof(in), NULL));
		ASSERT_EQ(i, next(&self->b).tag);
		ASSERT_EQ(0, memcmp(in, out + i, sizeof(in)));
	}
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, next(&self->a).status);
	free(out);
}

/* Emulated, the wire and the debug kernel take minutes over 4 GiB. */
static size_t huge_length(const struct route *route)
{
	if (test_soak() || (route->path == WEFT_VIA_LOCAL && test_on_main_kernel()))
		return 4 * GIB + 10 * MIB + 1;
	return test_on_debug_kernel() ? 10 * MIB + 1 : 70 * MIB + 1;
}

TEST_F_TIMEOUT(bulk, a_huge_message_arrives_whole, TEST_SOAK_LIMIT)
{
	size_t len = huge_length(&variant->route);
	struct mirage out = mirage_open(len), in = mirage_open(len);
	struct weft_completion got;

	TH_LOG("%zu bytes", len);
	mirage_fill(&out, 1);
	ASSERT_EQ(0, weft_recv(self->b.ep, in.bytes, len, NULL));
	ASSERT_EQ(0, weft_send(self->a.peer, out.bytes, len, NULL));
	while (!must(weft_cq_read(self->b.cq, &got, 1)))
		progress();
	ASSERT_EQ(0, got.status);
	ASSERT_EQ(len, got.len);
	ASSERT_EQ(len, next(&self->a).len);
	ASSERT_TRUE(mirage_matches(&in, 1));
	mirage_close(&out);
	mirage_close(&in);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 4);
}
