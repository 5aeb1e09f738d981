// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Messages that nobody has asked for: whom they hold up, what they cost, and taking them back.
 * For stock kernels only.
 */
#include "support/rdma.h"

#define CAP		(512 * KIB)
#define LEN		WEFT_INJECT_MAX
#define COUNT		1500	/* of LEN, to be several times CAP */
#define REFUSED		0xbad

/* A receiver that matches: it holds every message, by its tag. */
static struct {
	struct weft_arrival *held[4 * COUNT];
	unsigned int count;
	bool refusing;
} shelf;

static void shelve(void *context, struct weft_arrival *arrival)
{
	if (shelf.refusing && arrival->data == REFUSED)
		return;
	shelf.count += !weft_arrival_hold(arrival, &shelf.held[arrival->tag]);
}

static bool unshelve(void *context, struct weft_arrival *held)
{
	shelf.held[held->tag] = NULL;
	shelf.count--;
	return true;
}

#define MATCHING	.domain = { .held_soft = CAP / 4, .held_hard = CAP }, \
			.ep.hooks.arrival = shelve

/* Whether the message of @tag is @len bytes of that pattern */
static bool receive(const struct side *side, uint64_t tag, size_t len)
{
	void *in = blank(len);
	bool good = !outcome(side, weft_arrival_recv(shelf.held[tag], OP(in, len))) &&
		    test_matches(in, len, tag);

	free(in);
	return good;
}

static int inject(struct weft_peer *peer, uint64_t tag, size_t len, uint64_t data)
{
	uint8_t out[LEN];

	test_fill(out, len, tag);
	return weft_sendv(peer, OP(out, len, .tag = tag, .data = data,
				   .flags = WEFT_OP_INJECT | WEFT_OP_SILENT | WEFT_OP_DATA));
}

/* Injects from tag 0 on, until the peer takes no more. Returns how many it did. */
static unsigned int inject_until_stopped(const struct side *side, uint64_t data)
{
	unsigned int count = 0;
	int err = insist(inject(side->peer, count, LEN, data));

	while (!err && ++count < COUNT)
		within((err = inject(side->peer, count, LEN, data)) != -EAGAIN, 50);
	return count;
}

/* Whether a third side, at the end where @b is not, gets a message to it as the last tag */
static bool another_gets_through(const struct side *b, const struct route *route, size_t len)
{
	uint64_t tag = ARRAY_SIZE(shelf.held) - 1;
	void *out = patterned(len, tag);
	struct side c;
	bool good;

	shelf.held[tag] = NULL;
	route_open(&c, route, false, (struct side_attr){});
	must(weft_sendv(peer_named(&c, &b->name), OP(out, len, .tag = tag)));
	good = soon(shelf.held[tag]) && receive(b, tag, len) && !next(&c).status;
	side_close(&c);
	free(out);
	return good;
}

PAIR_FIXTURE(flood);
ON_EVERY_PATH(flood);
ON_VERBS(flood);

TEST_F(flood, it_stops_its_own_sender_below_the_cap_and_no_other)
{
	unsigned int count;

	REOPEN_B(.domain = { .held_soft = CAP / 4, .held_hard = CAP });
	count = inject_until_stopped(&self->a, 0);
	ASSERT_GT(COUNT, count);
	ASSERT_GE(CAP, held_bytes(&self->b));

	/* Its replies are not stopped either. */
	ASSERT_TRUE(carries(&self->b, &self->a, LARGE));
	for (unsigned int i = 0; i < count; i++) {
		ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
		ASSERT_EQ(i, next(&self->b).tag);
	}
	ASSERT_TRUE(converse(&self->a, &self->b));
}

TEST_F(flood, other_peers_reach_a_receiver_that_is_at_its_cap)
{
	REOPEN_B(MATCHING);
	inject_until_stopped(&self->a, 0);
	ASSERT_TRUE(another_gets_through(&self->b, &variant->route, 8));
	ASSERT_TRUE(another_gets_through(&self->b, &variant->route, LARGE));
}

/* As an MPI does whose MPI_Isend() is an inject, repeated for as long as that is EAGAIN */
TEST_F(flood, injects_can_be_received_last_first_while_their_payload_stays_with_the_sender)
{
	REOPEN_B(MATCHING);
	for (unsigned int i = 0; i < COUNT; i++)
		ASSERT_EQ(0, insist(inject(self->a.peer, i, LEN, 0)));
	ASSERT_TRUE(soon(shelf.count == COUNT));
	ASSERT_GE(CAP + COUNT * 256, held_bytes(&self->b));
	for (unsigned int i = COUNT; i--;)
		ASSERT_TRUE(receive(&self->b, i, LEN));
	ASSERT_TRUE(quiet(&self->a));
}

PAIR_FIXTURE(headers);
ON_WIRE(headers);

TEST_F(headers, more_of_them_than_the_cap_can_be_received_last_first)
{
	const unsigned int count = CAP / 128;
	uint8_t *out = blank(count * 200);

	REOPEN_B(MATCHING);
	for (unsigned int i = 0; i < count; i++) {
		test_fill(out + i * 200, i % 200, i);
		ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out + i * 200, i % 200, .tag = i,
							 .flags = WEFT_OP_SILENT)));
	}
	ASSERT_TRUE(within(shelf.count == count, 4 * RAW_PATIENCE_MS));
	for (unsigned int i = count; i--;)
		ASSERT_TRUE(receive(&self->b, i, i % 200));
	ASSERT_TRUE(quiet(&self->a));
	free(out);
}

TEST_F(headers, closing_waits_until_injects_that_stayed_behind_have_been_received)
{
	pid_t sender;

	REOPEN_B(MATCHING);
	sender = side_fork();
	if (!sender) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		self->a.peer = peer_named(&self->a, &self->b.name);
		for (unsigned int i = 0; i < COUNT / 2; i++)
			must(insist(inject(self->a.peer, i, LEN, 0)));
		side_close(&self->a);
		_exit(0);
	}
	ASSERT_TRUE(soon(shelf.count == COUNT / 2));
	linger();
	for (unsigned int i = 0; i < COUNT / 2; i++)
		ASSERT_TRUE(receive(&self->b, i, LEN));
	ASSERT_EQ(0, side_wait(sender));
}

PAIR_FIXTURE(refusal);
ON_EVERY_PATH(refusal);

TEST_F(refusal, a_message_that_the_hook_leaves_holds_up_its_own_sender_alone)
{
	unsigned int count;

	REOPEN_B(.ep.hooks.arrival = shelve);
	shelf.refusing = true;
	count = inject_until_stopped(&self->a, REFUSED);
	ASSERT_GT(COUNT, count);
	ASSERT_TRUE(another_gets_through(&self->b, &variant->route, 8));
	shelf.refusing = false;
	ASSERT_TRUE(soon(shelf.count == count + 1));
	for (unsigned int i = 0; i < count; i++)
		ASSERT_TRUE(receive(&self->b, i, LEN));
}

TEST_F(refusal, writes_that_wait_for_a_full_queue_hold_up_their_own_sender_alone)
{
	struct weft_span span = { .len = 8 };
	struct region region;
	struct side c, other;
	uint64_t word = 1;

	REOPEN_B(.cq_limit = 4);
	region = region_open(&self->b, 8, REMOTE_RW);
	span.key = region.key;
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, weft_putv(self->a.peer, OP(&word, 8, .data = i,
							.flags = WEFT_OP_DATA | WEFT_OP_SILENT),
				       &span, 1));
	ASSERT_TRUE(soon(held_bytes(&self->b)));

	other = (struct side){ .domain = self->b.domain };
	ASSERT_EQ(0, weft_cq_open(other.domain, 0, &other.cq));
	side_open_ep(&other, (struct weft_ep_attr){ .name = route_name(&variant->route, true, 0) });
	route_open(&c, &variant->route, false, (struct side_attr){});
	sides_meet(&c, &other);
	ASSERT_TRUE(converse(&c, &other));
	side_close(&c);
	other.domain = NULL;
	side_close(&other);

	for (int i = 0; i < 100; i++)
		ASSERT_EQ(i, next(&self->b).data);
	ASSERT_TRUE(quiet(&self->a));
	region_close(&region);
}

PAIR_FIXTURE(recall);
ON_EVERY_PATH(recall);
ON_NEIGHBOURS(recall);
ON_VERBS(recall);

TEST_F(recall, a_cancelled_send_ends_once_and_is_never_received)
{
	void *out = blank(LARGE);

	ASSERT_EQ(-ENOENT, weft_send_cancel(self->a.ep, out));
	/* Before it is connected, when it is offered, and when it is held whole */
	ASSERT_EQ(0, weft_send(self->a.peer, out, 8, out));
	ASSERT_EQ(-ECANCELED, outcome(&self->a, weft_send_cancel(self->a.ep, out)));
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(0, weft_send(self->a.peer, out, LARGE, out));
	ASSERT_EQ(-ECANCELED, outcome(&self->a, weft_send_cancel(self->a.ep, out)));
	ASSERT_EQ(0, weft_sendv(self->a.peer,
				OP(out, 8, .flags = WEFT_OP_RECEIVED, .context = out)));
	ASSERT_EQ(-ECANCELED, outcome(&self->a, weft_send_cancel(self->a.ep, out)));
	ASSERT_EQ(0, held_bytes(&self->b));
	ASSERT_TRUE(converse(&self->a, &self->b));
	free(out);
}

/* They are more than the path holds, so one of them may be half written. */
TEST_F(recall, sends_are_cancelled_however_far_they_have_got)
{
	const size_t len = 60 * KIB + 1;
	char *out = blank(len), contexts[16];

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	for (size_t i = 0; i < sizeof(contexts); i++)
		must(weft_sendv(self->a.peer,
				OP(out, len, .flags = WEFT_OP_RECEIVED, .context = &contexts[i])));
	for (size_t i = sizeof(contexts); i--;)
		ASSERT_EQ(0, weft_send_cancel(self->a.ep, &contexts[i]));
	side_resume(&self->b);
	for (size_t i = 0; i < sizeof(contexts); i++)
		ASSERT_EQ(-ECANCELED, next(&self->a).status);
	ASSERT_EQ(0, held_bytes(&self->b));
	free(out);
}

TEST_F(recall, a_send_that_has_been_matched_ends_as_usual)
{
	void *out = patterned(LARGE, 1), *in = blank(LARGE);

	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(0, weft_recv(self->b.ep, in, LARGE, NULL));
	ASSERT_EQ(0, weft_send(self->a.peer, out, LARGE, out));
	ASSERT_EQ(0, outcome(&self->a, weft_send_cancel(self->a.ep, out)));
	ASSERT_EQ(0, next(&self->b).status);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	free(out);
	free(in);
}

TEST_F(recall, a_receiver_that_matches_gives_one_back_only_if_it_can)
{
	void *out = patterned(LARGE, 0);

	REOPEN_B(.ep.hooks.arrival = shelve);
	ASSERT_EQ(0, weft_send(self->a.peer, out, LARGE, out));
	ASSERT_TRUE(soon(shelf.count));
	ASSERT_EQ(0, weft_send_cancel(self->a.ep, out));
	ASSERT_EQ(0, insist(inject(self->a.peer, 1, 8, 0)));
	ASSERT_TRUE(soon(shelf.count == 2) && quiet(&self->a));

	ASSERT_EQ(0, weft_ep_on_recall(self->b.ep, unshelve));
	ASSERT_EQ(-ECANCELED, outcome(&self->a, weft_send_cancel(self->a.ep, out)));
	ASSERT_EQ(NULL, shelf.held[0]);
	free(out);
}

/* Polls as fast as an MPI does, until @b holds @len bytes. It then makes no more progress. */
static bool starts_to_copy(const struct side *a, const struct side *b, size_t len)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);

	while (held_bytes(b) < len && !test_expired(deadline)) {
		for (int i = 0; i < 1000; i++)
			weft_progress(a->domain);
		weft_progress(b->domain);
	}
	return held_bytes(b) >= len;
}

/* MPICH's MPI_Cancel() of a send only waits for it. */
TEST_F(recall, a_large_delivered_send_ends_with_no_receive_or_with_one_that_comes_meanwhile)
{
	void *out = patterned(LARGE, 0);

	REOPEN_B(.ep.hooks.arrival = shelve);
	for (int meanwhile = 0; meanwhile < 2; meanwhile++) {
		ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out, LARGE, .flags = WEFT_OP_DELIVERED)));
		ASSERT_TRUE(starts_to_copy(&self->a, &self->b, LARGE));
		ASSERT_TRUE(!meanwhile || receive(&self->b, 0, LARGE));
		ASSERT_EQ(0, next(&self->a).status);
		ASSERT_TRUE(meanwhile || receive(&self->b, 0, LARGE));
		ASSERT_EQ(0, held_bytes(&self->b));
	}
	free(out);
}

TEST_F(recall, a_large_delivered_send_ends_while_its_sender_sleeps)
{
	void *out = patterned(LARGE, 0);
	struct weft_completion entry;

	REOPEN_B(.domain.flags = WEFT_DOMAIN_AUTO);
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP(out, LARGE, .flags = WEFT_OP_DELIVERED)));
	ASSERT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, test_ms(RAW_PATIENCE_MS)));
	ASSERT_EQ(0, entry.status);
	free(out);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
