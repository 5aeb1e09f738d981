// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Connections that end with messages undelivered: who is told, and what may follow. */
#include "support/rdma.h"
#include "support/remote.h"

#define NUMBERS		5

static int inject_number(struct weft_peer *peer, uint64_t number)
{
	return insist(weft_inject(peer, &number, sizeof(number)));
}

static void inject_numbers(struct weft_peer *peer)
{
	for (int i = 0; i < NUMBERS; i++)
		must(inject_number(peer, i));
}

static bool is_gap(struct weft_completion entry, enum weft_event event, struct weft_peer *peer)
{
	if (entry.event == event && entry.status < 0 && entry.peer == peer && !entry.context)
		return true;
	fprintf(stderr, "# event %u has status %d\n", entry.event, entry.status);
	return false;
}

/* The peer's library has not read what @a has sent when it disconnects. */
static void lose_numbers(struct side *a, struct side *b)
{
	if (!converse(a, b))
		test_die("the sides cannot talk");
	side_pause(b);
	inject_numbers(a->peer);
	must(weft_peer_disconnect(b->peer));
	side_resume(b);
}

PAIR_FIXTURE(gap);
ON_EVERY_PATH(gap);
ON_NEIGHBOURS(gap);
ON_VERBS(gap);

TEST_F(gap, injects_that_a_killed_peer_had_not_read_wake_their_sender)
{
	struct remote *remote = remote_start(&variant->route, NULL);
	struct weft_peer *peer = peer_named(&self->a, &remote->name);
	struct weft_completion entry;

	ASSERT_TRUE(echoes(&self->a, peer, 100));
	test_stop(remote->pid);
	inject_numbers(peer);
	remote_kill(remote);
	ASSERT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, test_ms(RAW_PATIENCE_MS)));
	ASSERT_TRUE(is_gap(entry, WEFT_EV_SEND_GAP, peer));
	ASSERT_EQ(-ECONNRESET, entry.status);
	ASSERT_TRUE(quiet(&self->a));
}

TEST_F(gap, a_peer_that_had_read_everything_leaves_none_by_dying_or_closing)
{
	struct remote *remote = remote_start(&variant->route, NULL);
	struct weft_peer *peer = peer_named(&self->a, &remote->name);

	ASSERT_TRUE(echoes(&self->a, peer, 100) && echoes(&self->a, peer, 60 * KIB));
	ASSERT_TRUE(echoes(&self->a, peer, LARGE));
	test_stop(remote->pid);
	remote_kill(remote);
	ASSERT_TRUE(reaches(peer, WEFT_PEER_FAILED));

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_close(&self->b);
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_DISCONNECTED));
	ASSERT_TRUE(quiet(&self->a));
}

TEST_F(gap, nothing_follows_one_until_the_sender_resumes_and_the_receiver_is_told_first)
{
	struct region region = region_open(&self->b, 8, REMOTE_RW);
	uint64_t number = 0, one = 1;

	lose_numbers(&self->a, &self->b);
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));

	ASSERT_EQ(0, weft_recv(self->b.ep, &number, sizeof(number), NULL));
	ASSERT_EQ(-ECONNRESET, outcome(&self->a, weft_send(self->a.peer, &one, 8, NULL)));
	ASSERT_EQ(-ECONNRESET, inject_number(self->a.peer, 1));
	ASSERT_EQ(-ECONNRESET,
		  outcome(&self->a, weft_put(self->a.peer, &one, 8, 0, region.key, NULL)));
	ASSERT_TRUE(quiet(&self->b));
	ASSERT_TRUE(is_blank(region.bytes, 8));

	ASSERT_EQ(0, weft_peer_resume(self->a.peer));
	ASSERT_EQ(0, inject_number(self->a.peer, 99));
	ASSERT_TRUE(is_gap(next(&self->b), WEFT_EV_RECV_GAP, self->b.peer));
	ASSERT_EQ(0, next(&self->b).status);
	ASSERT_EQ(99, number);
	ASSERT_TRUE(converse(&self->a, &self->b));
	region_close(&region);
}

TEST_F(gap, a_connect_by_the_receiver_lets_nothing_past_one_but_its_own_messages)
{
	lose_numbers(&self->a, &self->b);
	side_pause(&self->a);
	ASSERT_EQ(0, weft_peer_connect(self->b.peer));
	linger();
	side_resume(&self->a);
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	ASSERT_EQ(-ECONNRESET, inject_number(self->a.peer, 1));
	ASSERT_TRUE(carries(&self->b, &self->a, LARGE));
}

TEST_F(gap, a_server_that_restarts_at_the_same_address_is_reached_and_hears_of_none)
{
	uint32_t id = self->b.name.id;

	ASSERT_TRUE(converse(&self->a, &self->b));
	side_pause(&self->b);
	inject_numbers(self->a.peer);
	REOPEN_B(.ep.name.id = id);
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	ASSERT_TRUE(converse(&self->a, &self->b));
}

TEST_F(gap, it_is_reported_to_a_full_queue_and_to_a_counter)
{
	struct weft_counter *counter;
	uint64_t errors = 0;

	REOPEN_A(.cq_limit = 2, .ep.flags = WEFT_EP_DISABLED);
	ASSERT_EQ(0, weft_counter_open(self->a.domain, &counter));
	ASSERT_EQ(0, weft_ep_bind_counter(self->a.ep, WEFT_EV_SEND, counter));
	ASSERT_EQ(0, weft_ep_enable(self->a.ep));
	lose_numbers(&self->a, &self->b);
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, weft_recv(self->a.ep, NULL, 0, NULL));
	ASSERT_EQ(-EAGAIN, weft_recv(self->a.ep, NULL, 0, NULL));

	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	ASSERT_EQ(0, weft_counter_read(counter, NULL, &errors));
	ASSERT_EQ(1, errors);
	side_close_ep(&self->a);
	ASSERT_EQ(0, weft_counter_close(counter));
}

PAIR_FIXTURE(crowd);
ON_WIRE(crowd);

/* The mapping has no place for these connections' tallies. */
TEST_F(crowd, closing_the_last_of_many_connections_tells_just_what_was_lost)
{
	struct weft_ep *eps[WEFT_TALLIES];
	struct weft_peer *peer;

	for (int i = 0; i < WEFT_TALLIES; i++) {
		ASSERT_EQ(0, weft_ep_open(self->b.domain, NULL, &eps[i]));
		ASSERT_EQ(0, weft_peer_get(eps[i], &self->a.name, &peer));
		ASSERT_EQ(0, weft_peer_connect(peer));
	}
	ASSERT_TRUE(converse(&self->b, &self->a));
	ASSERT_EQ(0, weft_peer_disconnect(self->b.peer));
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_DISCONNECTED));
	ASSERT_TRUE(quiet(&self->a));
	lose_numbers(&self->a, &self->b);
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	for (int i = 0; i < WEFT_TALLIES; i++)
		ASSERT_EQ(0, weft_ep_close(eps[i]));
}

/* Each test has nodes of its own, whose timeouts it shortens once the network is down. */
FIXTURE(partition) {
	struct test_net net;
	struct side a, b;
};

FIXTURE_SETUP(partition)
{
	test_net_create(&self->net, 2);
	side_open(&self->a, &self->net.node[0], &(struct side_attr){});
	side_open(&self->b, &self->net.node[1], &(struct side_attr){});
	sides_meet(&self->a, &self->b);
	ASSERT_TRUE(converse(&self->a, &self->b));
	/* An answer that was still unacknowledged at the cut would be a gap of its own. */
	ASSERT_EQ(0, outcome(&self->b, weft_sendv(self->b.peer,
						  OP(NULL, 0, .flags = WEFT_OP_TRANSMITTED))));
	ASSERT_EQ(0, outcome(&self->a, weft_recv(self->a.ep, NULL, 0, NULL)));
}

FIXTURE_TEARDOWN(partition)
{
	side_close(&self->a);
	side_close(&self->b);
	test_net_destroy(&self->net);
}

/* Node @index gives up on @peer's node, and then the network comes back. */
static bool times_out(struct test_net *own, int index, struct weft_peer *peer)
{
	bool failed;

	test_node_death_ms(&own->node[index], WEFT_TIMEOUT_MIN_MS);
	failed = reaches(peer, WEFT_PEER_FAILED);
	test_node_death_ms(&own->node[index], WEFT_TIMEOUT_MAX_MS);
	test_node_blackhole(&own->node[1], false);
	return failed;
}

TEST_F(partition, a_timeout_tells_both_ends_and_a_wildcard_receive_gets_nothing_later)
{
	uint64_t number;

	ASSERT_EQ(0, weft_recv(self->b.ep, &number, sizeof(number), NULL));
	test_node_blackhole(&self->net.node[1], true);
	inject_numbers(self->a.peer);
	ASSERT_TRUE(times_out(&self->net, 0, self->a.peer));
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	ASSERT_EQ(-ETIMEDOUT, inject_number(self->a.peer, NUMBERS));
	ASSERT_TRUE(is_gap(next(&self->b), WEFT_EV_RECV_GAP, self->b.peer));
	ASSERT_TRUE(quiet(&self->b));
}

TEST_F(partition, a_sender_whose_peer_has_given_up_is_told_when_the_network_returns)
{
	test_node_blackhole(&self->net.node[1], true);
	inject_numbers(self->a.peer);
	ASSERT_TRUE(times_out(&self->net, 1, self->b.peer));
	ASSERT_TRUE(is_gap(next(&self->b), WEFT_EV_RECV_GAP, self->b.peer));
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_SEND_GAP, self->a.peer));
	ASSERT_EQ(-ECONNRESET, inject_number(self->a.peer, NUMBERS));
}

TEST_F(partition, a_lost_put_is_an_error_and_no_later_one_lands)
{
	struct region region = region_open(&self->b, 16, REMOTE_RW);
	struct weft_span span = { .len = 8, .key = region.key };
	struct weft_op *put;
	uint64_t one = 1;

	put = OP(&one, 8, .flags = WEFT_OP_INJECT | WEFT_OP_SILENT);
	test_node_blackhole(&self->net.node[1], true);
	ASSERT_EQ(0, weft_putv(self->a.peer, put, &span, 1));
	ASSERT_TRUE(times_out(&self->net, 0, self->a.peer));
	ASSERT_EQ(-ETIMEDOUT, next(&self->a).status);
	span.addr = 8;
	ASSERT_EQ(-ETIMEDOUT, insist(weft_putv(self->a.peer, put, &span, 1)));
	ASSERT_TRUE(is_blank(region.bytes, 16));
	region_close(&region);
}

TEST_F(partition, a_timeout_that_loses_nothing_stops_nothing)
{
	ASSERT_EQ(0, outcome(&self->a, weft_sendv(self->a.peer,
						  OP(NULL, 0, .flags = WEFT_OP_TRANSMITTED))));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, NULL, 0, NULL)));
	test_node_blackhole(&self->net.node[1], true);
	ASSERT_TRUE(times_out(&self->net, 0, self->a.peer));
	ASSERT_TRUE(is_gap(next(&self->a), WEFT_EV_RECV_GAP, self->a.peer));
	ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, "x", 1, NULL)));
	ASSERT_TRUE(soon(held_bytes(&self->b)));
}

TEST_F(partition, neighbours_that_time_out_have_lost_only_what_was_not_read)
{
	struct side c, d;

	test_share_machine(true);
	side_open(&c, &self->net.node[0], &(struct side_attr){});
	side_open(&d, &self->net.node[1], &(struct side_attr){});
	sides_meet(&c, &d);
	ASSERT_TRUE(converse(&c, &d));
	test_share_machine(false);
	ASSERT_EQ(WEFT_VIA_LOCAL, peer_info(c.peer).path);

	test_node_blackhole(&self->net.node[1], true);
	test_node_death_ms(&self->net.node[0], WEFT_TIMEOUT_MIN_MS);
	ASSERT_TRUE(is_gap(next(&c), WEFT_EV_RECV_GAP, c.peer));
	ASSERT_EQ(0, inject_number(d.peer, 0));
	ASSERT_TRUE(times_out(&self->net, 0, c.peer));
	ASSERT_EQ(0, outcome(&c, weft_send(c.peer, "x", 1, NULL)));
	ASSERT_TRUE(is_gap(next(&d), WEFT_EV_SEND_GAP, d.peer));
	side_close(&c);
	side_close(&d);
}

TEST_F(partition, the_receiver_is_told_of_what_an_exited_sender_could_not_deliver)
{
	struct weft_node_info info;
	char buf[KIB] = {};

	test_node_info(&self->net.node[0], &info);
	info.tunables.linger_ms = WEFT_TIMEOUT_MIN_MS;
	test_node_set(&self->net.node[0], &info.tunables);
	/* More than the receiver's ring holds */
	side_pause(&self->b);
	for (int i = 0; i < 700; i++)
		ASSERT_EQ(0, insist(weft_inject(self->a.peer, buf, sizeof(buf))));
	side_close(&self->a);
	ASSERT_TRUE(raw_eventually(!raw_count(&self->net.node[0], WEFT_LIST_VCS)));
	/* Until its node has heard, room in the ring lets in the bytes that the module has kept. */
	ASSERT_TRUE(raw_eventually(raw_vc_has_ended(&self->net.node[1])));

	side_resume(&self->b);
	ASSERT_TRUE(is_gap(next(&self->b), WEFT_EV_RECV_GAP, self->b.peer));
}

int main(int argc, char **argv)
{
	setenv("WEFT_LOG", "none", 0);
	return rdma_main(argc, argv, 2);
}
