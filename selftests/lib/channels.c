// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* How endpoints connect, learn who their peers are, and part. */
#include <signal.h>

#include "support/rdma.h"
#include "support/remote.h"

struct history {
	uint32_t count[WEFT_PEER_FAILED + 1];
	uint32_t aliases;
	struct weft_peer *peer;
	int error;
};

static void note_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error)
{
	struct history *history = context;

	history->peer = peer;
	history->error = error;
	__atomic_add_fetch(&history->count[state], 1, __ATOMIC_RELEASE);
}

static void note_alias(void *context, struct weft_peer *alias, struct weft_peer *peer)
{
	((struct history *)context)->aliases++;
}

#define WATCHED_BY(history) \
	{ .hooks = { .state = note_state, .alias = note_alias }, .context = (history) }

static unsigned int channels(const struct route *route)
{
	return raw_count(route_node(route, false), WEFT_LIST_VCS) +
	       (route->from == route->to ? 0 : raw_count(route_node(route, true), WEFT_LIST_VCS));
}

PAIR_FIXTURE(channel);
ON_EVERY_PATH(channel);
ON_VERBS(channel);

TEST_F(channel, the_first_transfer_connects_and_an_unnamed_sender_is_accepted)
{
	for (int automatic = 0; automatic < 2; automatic++) {
		struct side_attr attr = { .domain.flags = automatic ? WEFT_DOMAIN_AUTO : 0 };
		struct weft_completion got;
		struct weft_peer_info info;
		struct side from, to;

		route_open(&from, &variant->route, false, attr);
		route_open(&to, &variant->route, true, attr);
		from.peer = peer_named(&from, &to.name);
		ASSERT_EQ(WEFT_PEER_NONE, peer_info(from.peer).state);
		for (uint64_t i = 0; i < 20; i++)
			ASSERT_EQ(0, weft_sendv(from.peer, &(struct weft_op){ .tag = i }));
		for (uint64_t i = 0; i < 20; i++) {
			ASSERT_EQ(0, weft_recv(to.ep, NULL, 0, NULL));
			got = next(&to);
			ASSERT_EQ(i, got.tag);
			ASSERT_EQ(0, next(&from).status);
		}
		info = peer_info(got.peer);
		ASSERT_EQ(WEFT_PEER_CONNECTED, info.state);
		ASSERT_EQ(variant->route.path, info.path);
		ASSERT_EQ(0, memcmp(&from.name, &info.name, sizeof(info.name)));
		ASSERT_EQ(got.peer, peer_named(&to, &from.name));
		ASSERT_TRUE(carries_to(&to, got.peer, &from, LARGE));
		side_close(&from);
		side_close(&to);
	}
}

TEST_F(channel, simultaneous_connects_give_one_and_lose_nothing)
{
	const struct test_node *far = route_node(&variant->route, true);

	for (int i = 0; i < 4; i++) {
		struct side *sides[] = { &self->a, &self->b };
		uint32_t flags = i / 2 ? WEFT_DOMAIN_AUTO : 0;
		bool cut = i % 2 && far != &net.node[RDMA_NODE];

		REOPEN_A(.domain.flags = flags);
		REOPEN_B(.domain.flags = flags);
		/* Every other pair is sure to cross. */
		if (cut)
			test_node_blackhole(far, true);
		for (uint64_t n = 0; n < 6; n++)
			EXPECT_EQ(0, weft_sendv(sides[n % 2]->peer,
						OP(NULL, 0, .flags = WEFT_OP_SILENT, .tag = n)));
		if (cut)
			test_node_blackhole(far, false);
		for (uint64_t n = 0; n < 6; n++) {
			struct side *to = sides[!(n % 2)];
			struct weft_completion got;

			ASSERT_EQ(0, weft_recv(to->ep, NULL, 0, NULL));
			got = next(to);
			ASSERT_EQ(0, got.status);
			ASSERT_EQ(n, got.tag);
			ASSERT_EQ(to->peer, got.peer);
		}
		ASSERT_TRUE(converse(&self->a, &self->b));
		ASSERT_TRUE(soon(channels(&variant->route) == 2));
	}
}

TEST_F(channel, an_endpoint_reaches_itself_and_its_siblings)
{
	for (int automatic = 0; automatic < 2; automatic++) {
		struct side sibling;
		struct weft_peer *itself;

		REOPEN_A(.domain.flags = automatic ? WEFT_DOMAIN_AUTO : 0);
		itself = peer_named(&self->a, &self->a.name);
		ASSERT_TRUE(carries_to(&self->a, itself, &self->a, 100));
		ASSERT_TRUE(carries_to(&self->a, itself, &self->a, LARGE));
		ASSERT_EQ(variant->route.path, peer_info(itself).path);

		sibling = self->a;
		side_open_ep(&sibling, (struct weft_ep_attr){});
		sides_meet(&self->a, &sibling);
		ASSERT_EQ(0, weft_peer_connect(self->a.peer));
		ASSERT_EQ(0, weft_peer_connect(sibling.peer));
		ASSERT_TRUE(converse(&self->a, &sibling));
		ASSERT_TRUE(carries(&sibling, &self->a, LARGE));
		side_close_ep(&sibling);
	}
}

TEST_F(channel, with_threads_a_connect_finishes_with_no_further_call)
{
	struct history near = {}, far = {};

	REOPEN_A(.domain.flags = WEFT_DOMAIN_AUTO, .ep = WATCHED_BY(&near));
	REOPEN_B(.domain.flags = WEFT_DOMAIN_AUTO, .ep = WATCHED_BY(&far));
	ASSERT_EQ(0, weft_peer_connect(self->a.peer));
	ASSERT_TRUE(raw_eventually(load_acquire(&near.count[WEFT_PEER_CONNECTED]) &&
				   load_acquire(&far.count[WEFT_PEER_CONNECTED])));
	ASSERT_EQ(self->a.peer, near.peer);
	ASSERT_EQ(self->b.peer, far.peer);
	side_close(&self->a);
	ASSERT_TRUE(raw_eventually(load_acquire(&far.count[WEFT_PEER_DISCONNECTED])));
	ASSERT_EQ(0, near.count[WEFT_PEER_DISCONNECTED]);
	side_close(&self->b);
}

TEST_F(channel, without_a_thread_the_next_poll_sees_a_message_that_is_ready)
{
	const struct weft_op op = { .flags = WEFT_OP_TRANSMITTED };
	struct weft_completion entry;

	pause_b(&self->a, &self->b, &variant->route);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
		ASSERT_EQ(0, outcome(&self->a, weft_sendv(self->a.peer, &op)));
		ASSERT_EQ(1, weft_cq_read(self->b.cq, &entry, 1));
	}
}

TEST_F(channel, a_peer_is_the_same_by_any_of_its_addresses)
{
	struct weft_name other = name_at(route_node(&variant->route, true)->addr6, self->b.name.id);
	struct history history = {};
	struct weft_peer *alias;

	REOPEN_A(.ep = WATCHED_BY(&history));
	alias = peer_named(&self->a, &other);
	ASSERT_NE(self->a.peer, alias);
	weft_peer_set_context(alias, &history);
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_TRUE(carries_to(&self->a, alias, &self->b, 100));
	ASSERT_EQ(1, history.aliases);
	ASSERT_EQ(1, history.count[WEFT_PEER_CONNECTED]);
	ASSERT_EQ(self->a.peer, weft_peer_canonical(alias));
	ASSERT_EQ(&history, weft_peer_context(self->a.peer));
	ASSERT_TRUE(soon(channels(&variant->route) == 2));
	side_close(&self->a);
}

TEST_F(channel, an_endpoint_that_is_absent_or_not_enabled_refuses_until_it_is_there)
{
	struct weft_name name = name_at(self->b.name.ip, 100);
	struct weft_peer *peer = peer_named(&self->a, &name);
	struct side late = self->b;

	ASSERT_EQ(-ECONNREFUSED, outcome(&self->a, weft_send(peer, "x", 1, NULL)));
	ASSERT_EQ(WEFT_PEER_FAILED, peer_info(peer).state);
	ASSERT_EQ(-ECONNREFUSED, peer_info(peer).error);
	side_open_ep(&late, (struct weft_ep_attr){ .flags = WEFT_EP_DISABLED, .name = name });
	ASSERT_EQ(-ECONNREFUSED, insist(weft_inject(peer, "x", 1)));
	ASSERT_EQ(0, weft_ep_enable(late.ep));
	ASSERT_TRUE(carries_to(&self->a, peer, &late, 100));
	side_close_ep(&late);
}

TEST_F(channel, a_disconnect_cancels_what_is_unfinished_and_delivers_what_has_ended)
{
	char *buf = blank(LARGE), word[8];

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, "ended", 6, NULL)));
	ASSERT_EQ(0, weft_send(self->a.peer, buf, LARGE, NULL));
	ASSERT_EQ(0, weft_peer_disconnect(self->a.peer));
	ASSERT_EQ(-ECANCELED, next(&self->a).status);
	free(buf);

	side_resume(&self->b);
	ASSERT_TRUE(reaches(self->b.peer, WEFT_PEER_DISCONNECTED));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
	ASSERT_STREQ("ended", word);
	if (held_bytes(&self->b))
		ASSERT_EQ(-ECONNRESET, outcome(&self->b, weft_recv(self->b.ep, word, 8, NULL)));
	ASSERT_TRUE(converse(&self->b, &self->a));
}

TEST_F(channel, a_peer_that_restarts_at_the_same_address_connects_again)
{
	for (int i = 0; i < 4; i++) {
		struct weft_completion got;

		/* The other side hears of each life in turn, or of several at once. */
		if (i == 2 && !needs_both_to_connect(&variant->route))
			side_pause(&self->b);
		REOPEN_A(.ep.name.id = 100);
		ASSERT_EQ(0, outcome(&self->a, weft_sendv(self->a.peer, &(struct weft_op){
			.flags = WEFT_OP_TRANSMITTED, .tag = i,
		})));
		for (int n = i == 3 ? 2 : i; i != 2 && n <= i; n++) {
			ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
			got = next(&self->b);
			ASSERT_EQ(n, got.tag);
			ASSERT_EQ(self->b.peer, got.peer);
		}
	}
	side_pause(&self->b);
	side_resume(&self->b);
	ASSERT_TRUE(converse(&self->b, &self->a));
}

#define CROWD	12

TEST_F(channel, closing_with_any_number_of_peers_tells_them_and_returns_everything)
{
	const int counts[] = { 0, 1, CROWD };
	struct side crowd[CROWD];

	for (size_t round = 0; round < ARRAY_SIZE(counts); round++) {
		side_close_ep(&self->b);
		side_open_ep(&self->b, (struct weft_ep_attr){ .name = self->b.name });
		for (int i = 0; i < counts[round]; i++) {
			crowd[i] = self->a;
			side_open_ep(&crowd[i], (struct weft_ep_attr){});
			sides_meet(&crowd[i], &self->b);
			ASSERT_TRUE(carries(&crowd[i], &self->b, 100));
		}
		side_close_ep(&self->b);
		for (int i = 0; i < counts[round]; i++)
			ASSERT_TRUE(reaches(crowd[i].peer, WEFT_PEER_DISCONNECTED));
		ASSERT_TRUE(soon(!channels(&variant->route)));
		for (int i = 0; i < counts[round]; i++)
			side_close_ep(&crowd[i]);
		side_open_ep(&self->b, (struct weft_ep_attr){ .name = self->b.name });
	}
}

TEST_F(channel, closing_races_cleanly_with_incoming_connects)
{
	pid_t caller = side_fork();
	uint64_t state = test_seed();
	struct history history = {};
	struct weft_ep_attr attr = WATCHED_BY(&history);

	if (!caller) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		self->a.peer = peer_named(&self->a, &self->b.name);
		for (;;) {
			outcome(&self->a, weft_send(self->a.peer, "x", 1, NULL));
			must(weft_peer_disconnect(self->a.peer));
		}
	}
	attr.name = self->b.name;
	while (history.count[WEFT_PEER_CONNECTED] < 5 + test_count(25)) {
		ASSERT_EQ(0, waitpid(caller, NULL, WNOHANG));
		side_close_ep(&self->b);
		side_open_ep(&self->b, attr);
		for (int polls = test_below(&state, 4); polls--; progress())
			usleep(test_below(&state, test_ms(2) * 1000));
	}
	test_kill(caller);
	side_close_ep(&self->b);
	ASSERT_TRUE(soon(!channels(&variant->route)));
}

TEST_F(channel, closing_in_mid_connect_calls_nothing_later)
{
	struct history history = {};
	struct weft_ep_attr attr = WATCHED_BY(&history);

	for (int i = 0; i < 10; i++) {
		side_close_ep(&self->a);
		side_open_ep(&self->a, attr);
		ASSERT_EQ(0, weft_peer_connect(peer_named(&self->a, &self->b.name)));
		test_sleep_ms(i % 3);
	}
	side_close_ep(&self->a);
	ASSERT_TRUE(soon(!channels(&variant->route)));
	ASSERT_TRUE(quiet(&self->a));
	ASSERT_TRUE(is_blank(&history, sizeof(history)));
}

static bool count_cancel(struct weft_completion *completion)
{
	*(int *)completion->context += completion->status == -ECANCELED;
	return true;
}

TEST_F(channel, after_close_no_buffer_of_an_unfinished_operation_is_touched)
{
	const size_t len = 4 * MIB;
	struct region region = region_open(&self->b, len, REMOTE_RW);
	uint8_t *mine = raw_pages(3 * len, false), *theirs = raw_pages(2 * len, false);
	struct weft_completion entry;
	int cancelled = 0;

	ASSERT_TRUE(converse(&self->a, &self->b));
	memset(region.bytes, 1, len);
	memset(theirs, 1, len);
	ASSERT_EQ(0, weft_sendv(self->a.peer, OP(mine + 2 * len, len, .done = count_cancel,
						 .context = &cancelled)));
	ASSERT_EQ(0, weft_send(self->b.peer, theirs, len, NULL));
	ASSERT_TRUE(soon(held_bytes(&self->a) && held_bytes(&self->b)));
	ASSERT_EQ(0, weft_recv(self->a.ep, mine, len, NULL));
	ASSERT_EQ(0, weft_get(self->a.peer, mine + len, len, 0, region.key, NULL));
	side_close_ep(&self->a);
	ASSERT_EQ(1, cancelled);
	while (weft_cq_read(self->a.cq, &entry, 1)) {
		ASSERT_EQ(0, entry.status);
		ASSERT_EQ(NULL, entry.peer);
	}

	memset(mine, 0, 2 * len);
	memset(mine + 2 * len, 2, len);
	ASSERT_EQ(0, weft_recv(self->b.ep, theirs + len, len, NULL));
	ASSERT_TRUE(reaches(self->b.peer, WEFT_PEER_DISCONNECTED));
	ASSERT_TRUE(quiet(&self->a));
	ASSERT_TRUE(is_blank(mine, 2 * len));
	ASSERT_TRUE(is_blank(theirs + len, len));
	region_close(&region);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
