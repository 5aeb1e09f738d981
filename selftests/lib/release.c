// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Released peers: their connections close, their handles go, and nothing is lost on the way. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/rdma.h"

#define GRACE_MS	110	/* after which a released peer is asked to close */

PAIR_FIXTURE(release);
ON_EVERY_PATH(release);
ON_VERBS(release);

static bool has_no_vc(const struct route *route)
{
	return !raw_count(route_node(route, false), WEFT_LIST_VCS) &&
	       !raw_count(route_node(route, true), WEFT_LIST_VCS);
}

/* Gets the handle, which keeps it. A new one has no context. */
static bool was_freed(struct side *side, const struct side *other)
{
	side->peer = peer_named(side, &other->name);
	return !weft_peer_context(side->peer);
}

static void release(struct side *side)
{
	weft_peer_set_context(side->peer, side);
	must(weft_peer_release(side->peer));
	side->peer = NULL;
}

TEST_F(release, the_connection_closes_with_no_gap_and_the_handle_goes)
{
	ASSERT_TRUE(converse(&self->a, &self->b));
	release(&self->a);
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	ASSERT_EQ(WEFT_PEER_DISCONNECTED, peer_info(self->b.peer).state);
	ASSERT_TRUE(quiet(&self->a) && quiet(&self->b));
	ASSERT_TRUE(was_freed(&self->a, &self->b));
	ASSERT_TRUE(converse(&self->b, &self->a));
}

TEST_F(release, a_held_message_and_then_its_unread_completion_keep_the_handle)
{
	struct weft_peer *handle = self->a.peer;
	char in[2];

	ASSERT_EQ(0, insist(weft_inject(self->b.peer, "x", 2)));
	ASSERT_TRUE(soon(held_bytes(&self->a)));
	release(&self->a);
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	ASSERT_EQ(0, weft_recv(self->a.ep, in, sizeof(in), NULL));
	/* Another release makes a collection. */
	ASSERT_EQ(0, weft_peer_release(peer_named(&self->a, &self->a.name)));
	ASSERT_EQ(handle, next(&self->a).peer);
	ASSERT_STREQ("x", in);
	ASSERT_EQ(&self->a, weft_peer_context(handle));
	ASSERT_EQ(0, weft_peer_release(peer_named(&self->a, &self->a.name)));
	ASSERT_TRUE(was_freed(&self->a, &self->b));
}

TEST_F(release, a_peer_that_is_sending_keeps_the_connection_until_it_has_finished)
{
	char *out = patterned(LARGE, 1), *in = blank(LARGE);

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	release(&self->a);
	within(false, GRACE_MS);
	ASSERT_EQ(0, weft_send(self->b.peer, out, LARGE, NULL));
	side_resume(&self->b);
	ASSERT_TRUE(soon(held_bytes(&self->a)));
	ASSERT_TRUE(quiet(&self->b));
	ASSERT_EQ(0, outcome(&self->a, weft_recv(self->a.ep, in, LARGE, NULL)));
	ASSERT_EQ(0, next(&self->b).status);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	free(out);
	free(in);
}

TEST_F(release, sends_that_wait_for_the_answer_keep_their_order_on_the_next_connection)
{
	uint64_t numbers[] = { 0, 1, 2, 3, 4, 5 }, in;

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	release(&self->a);
	within(false, GRACE_MS);
	ASSERT_FALSE(was_freed(&self->a, &self->b));
	for (int i = 0; i < 6; i++) {
		if (i == 3) {
			side_pause(&self->a);
			side_resume(&self->b);
			ASSERT_TRUE(reaches(self->b.peer, WEFT_PEER_DISCONNECTED));
		}
		ASSERT_EQ(0, weft_send(self->a.peer, &numbers[i], sizeof(in), &numbers[i]));
	}
	side_resume(&self->a);
	for (int i = 0; i < 6; i++) {
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, &in, sizeof(in), NULL)));
		ASSERT_EQ(i, in);
		ASSERT_EQ(0, next(&self->a).status);
	}
}

TEST_F(release, one_that_is_wanted_again_at_once_needs_no_progress_of_the_peers)
{
	struct region region = region_open(&self->b, 1, REMOTE_RW);

	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, "x", 1, 0, region.key, NULL)));
	side_pause(&self->b);
	release(&self->a);
	ASSERT_FALSE(was_freed(&self->a, &self->b));
	within(false, GRACE_MS);
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, "y", 1, 0, region.key, NULL)));
	ASSERT_EQ('y', region.bytes[0]);
	region_close(&region);
}

/* @b has not read a message of @a's when it ends the connection, as @end says. */
#define LOSE_A_MESSAGE(end) do {						\
	ASSERT_TRUE(converse(&self->a, &self->b));				\
	side_pause(&self->b);							\
	ASSERT_EQ(0, insist(weft_inject(self->a.peer, NULL, 0)));		\
	end;									\
	ASSERT_EQ(WEFT_EV_SEND_GAP, next(&self->a).event);			\
} while (0)

TEST_F(release, the_peer_is_told_of_a_gap_before_the_handle_goes_unless_it_has_gone_itself)
{
	struct side gone;

	LOSE_A_MESSAGE(must(weft_peer_disconnect(self->b.peer)));
	side_resume(&self->b);
	release(&self->a);
	ASSERT_EQ(WEFT_EV_RECV_GAP, next(&self->b).event);
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	progress();
	ASSERT_TRUE(was_freed(&self->a, &self->b));

	gone = self->b;
	LOSE_A_MESSAGE(side_close(&self->b));
	release(&self->a);
	/* Once the connect has been refused, two polls see to that and then to the handle. */
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	progress();
	progress();
	ASSERT_TRUE(was_freed(&self->a, &gone));
}

/* Each side sends its numbers in order, as messages and as puts with data. */
struct talker {
	struct side *side, *other;
	struct region region;
	uint64_t sent, ended, received, written, notified;
};

static uint64_t scratch[2][LARGE / 8];

static void listen_to(struct talker *talker, bool second)
{
	struct weft_completion entry;

	while (must(weft_cq_read(talker->side->cq, &entry, 1))) {
		if (entry.status)
			test_die("event %u has status %d", entry.event, entry.status);
		if (entry.event == WEFT_EV_SEND || entry.event == WEFT_EV_WRITE)
			talker->ended++;
		else if (entry.event == WEFT_EV_REMOTE_WRITE && entry.data != talker->notified++)
			test_die("put %lu is out of order", entry.data);
		if (entry.event != WEFT_EV_RECV)
			continue;
		if (entry.tag != talker->received++)
			test_die("message %lu is out of order", entry.tag);
		must(weft_recv(talker->side->ep, scratch[second], sizeof(scratch[0]), NULL));
	}
}

static void talk(struct talker *talker, uint64_t key, uint64_t *seed)
{
	static char out[sizeof(scratch[0])];
	struct weft_peer *peer = peer_named(talker->side, &talker->other->name);
	struct weft_span span = { .len = 1, .key = key };
	unsigned int what = test_below(seed, 8);

	if (what < 2)
		must(weft_putv(peer, OP(out, 1, .flags = WEFT_OP_DATA, .data = talker->written++),
			       &span, 1));
	else if (what < 5)
		must(weft_sendv(peer, OP(out, what == 4 ? sizeof(out) : 8, .tag = talker->sent++)));
	if (test_below(seed, 3))
		must(weft_peer_release(peer));
}

static bool have_all(struct talker *talkers)
{
	bool all = true;

	for (int i = 0; i < 2; i++) {
		listen_to(&talkers[i], i);
		all &= talkers[i].ended == talkers[i].sent + talkers[i].written &&
		       talkers[i].received == talkers[!i].sent &&
		       talkers[i].notified == talkers[!i].written;
	}
	return all;
}

TEST_F_TIMEOUT(release, random_releases_at_both_ends_lose_nothing, TEST_SOAK_LIMIT)
{
	struct talker talkers[] = {
		{ .side = &self->a, .other = &self->b },
		{ .side = &self->b, .other = &self->a },
	};
	unsigned long rounds = test_soak() ? 30000 : 200;
	uint64_t seed = 20;

	for (int i = 0; i < 2; i++) {
		talkers[i].region = region_open(talkers[i].side, 1, REMOTE_RW);
		ASSERT_EQ(0, weft_recv(talkers[i].side->ep, scratch[i], sizeof(scratch[0]), NULL));
	}
	for (unsigned long round = 0; round < rounds; round++) {
		int i = test_below(&seed, 2);

		talk(&talkers[i], talkers[!i].region.key, &seed);
		for (int polls = test_below(&seed, 6); polls; polls--) {
			i = test_below(&seed, 2);
			listen_to(&talkers[i], i);
		}
		if (!test_below(&seed, 4))
			ASSERT_TRUE(soon(have_all(talkers)));
		if (!test_below(&seed, 8))
			test_sleep_ms(GRACE_MS);
	}
	ASSERT_TRUE(soon(have_all(talkers)));
	ASSERT_EQ(0, weft_peer_release(peer_named(&self->a, &self->b.name)));
	ASSERT_TRUE(soon(have_all(talkers) && has_no_vc(&variant->route)));
	for (int i = 0; i < 2; i++)
		region_close(&talkers[i].region);
}

TEST_F(release, the_ids_of_a_block_have_a_base_and_go_with_it)
{
	struct weft_name first = self->b.name;
	struct side member = self->b;
	struct weft_peer *from;

	first.id = 0;
	ASSERT_EQ(0, weft_ids_alloc(self->b.domain, &first.id, 3));
	side_open_ep(&member, (struct weft_ep_attr){
		.flags = WEFT_EP_IN_BLOCK,
		.name = name_at(first.ip, first.id + 2),
	});
	ASSERT_EQ(0, insist(weft_inject(peer_named(&member, &self->a.name), NULL, 0)));
	ASSERT_EQ(0, weft_recv(self->a.ep, NULL, 0, NULL));
	from = next(&self->a).peer;
	ASSERT_EQ(first.id + 2, peer_info(from).name.id);
	ASSERT_EQ(peer_named(&self->a, &first), weft_peer_base(from));
	ASSERT_EQ(self->a.peer, weft_peer_base(self->a.peer));

	ASSERT_EQ(0, weft_peer_release(weft_peer_base(from)));
	ASSERT_TRUE(soon(has_no_vc(&variant->route)));
	side_close_ep(&member);
	ASSERT_EQ(0, weft_ids_free(self->b.domain, first.id));
}

int main(int argc, char **argv)
{
	setenv("WEFT_LOG", "none", 0);
	return rdma_main(argc, argv, 2);
}
