// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Peers that are known by their node and id. All endpoints here have the same name. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/pair.h"

#define ID	7000

static const uint8_t shared[16] = { [10] = 0xff, 0xff, 172, 17, 0, 1 };

FIXTURE(contacts) {
	struct side a, b, c;
};

static void open_on(struct side *side, int node, uint32_t id)
{
	side_open(side, &net.node[node], &(struct side_attr){ .ep.name = name_at(shared, id) });
}

/* b and c have the address that they go by. a has not, so it cannot tell that it is shared. */
FIXTURE_SETUP(contacts)
{
	test_net_create(&net, 3);
	for (int i = 1; i < 3; i++)
		test_node_plug(&net.node[i], 1, i, "172.17.0.1");
	side_open(&self->a, &net.node[0], &(struct side_attr){});
	open_on(&self->b, 1, ID);
	open_on(&self->c, 2, ID);
}

FIXTURE_TEARDOWN(contacts)
{
	side_close(&self->a);
	side_close(&self->b);
	side_close(&self->c);
}

static struct weft_contact contact_of(const struct side *side)
{
	struct weft_contact contact;

	must(weft_domain_contact(side->domain, &side->name, &contact));
	return contact;
}

static struct weft_peer *peer_for(const struct side *side, struct weft_contact contact)
{
	struct weft_peer *peer;

	must(weft_peer_get_contact(side->ep, &contact, &peer));
	return peer;
}

static void say(const struct side *from, const struct side *to, const char *letter)
{
	must(outcome(from, weft_send(peer_for(from, contact_of(to)), letter, 1, NULL)));
}

/* The sender of the next message, if that is @letter */
static struct weft_peer *hear(const struct side *side, const char *letter)
{
	struct weft_completion got;
	char in = 0;

	must(weft_recv(side->ep, &in, 1, NULL));
	got = next(side);
	return in == *letter ? weft_peer_canonical(got.peer) : NULL;
}

TEST_F(contacts, nodes_that_share_a_name_are_two_peers)
{
	struct weft_peer *b = peer_for(&self->a, contact_of(&self->b));
	struct weft_peer *c = peer_for(&self->a, contact_of(&self->c));

	ASSERT_EQ(0, peer_info(b).node);
	say(&self->c, &self->a, "c");
	ASSERT_EQ(c, hear(&self->a, "c"));
	ASSERT_TRUE(carries_to(&self->a, b, &self->b, LARGE));
	ASSERT_TRUE(carries_to(&self->a, c, &self->c, LARGE));
	ASSERT_EQ(contact_of(&self->b).node, peer_info(b).node);
	ASSERT_EQ(b, peer_for(&self->a, contact_of(&self->b)));

	say(&self->b, &self->c, "b");
	ASSERT_EQ(peer_for(&self->c, contact_of(&self->b)), hear(&self->c, "b"));
	ASSERT_TRUE(quiet(&self->b));
}

TEST_F(contacts, a_held_message_stays_its_senders_when_a_namesake_connects)
{
	struct weft_contact b = contact_of(&self->b);

	say(&self->b, &self->a, "b");
	ASSERT_TRUE(soon(held_bytes(&self->a)));
	side_close(&self->b);
	ASSERT_TRUE(soon(raw_idle(&net.node[1])));
	linger();
	say(&self->c, &self->a, "c");
	ASSERT_EQ(b.node, peer_info(hear(&self->a, "b")).node);
	ASSERT_EQ(peer_for(&self->a, contact_of(&self->c)), hear(&self->a, "c"));
}

TEST_F(contacts, a_handle_by_name_and_one_by_contact_become_one)
{
	struct weft_name name = name_at(net.node[1].addr6, ID);
	struct weft_peer *named = peer_named(&self->a, &name);
	struct weft_peer *b = peer_for(&self->a, contact_of(&self->b));

	ASSERT_TRUE(carries_to(&self->a, named, &self->b, 100));
	ASSERT_EQ(b, weft_peer_canonical(named));
	ASSERT_EQ(b, peer_named(&self->a, &name));
}

TEST_F(contacts, another_node_at_the_addresses_is_not_the_peer)
{
	struct weft_contact wrong = contact_of(&self->b);

	wrong.node = contact_of(&self->c).node + 1;
	self->a.peer = peer_for(&self->a, wrong);
	ASSERT_EQ(-ECONNREFUSED, outcome(&self->a, weft_send(self->a.peer, "", 1, NULL)));
	ASSERT_EQ(0, weft_recv(self->b.ep, NULL, 0, NULL));
	ASSERT_TRUE(quiet(&self->b));
}

TEST_F(contacts, a_sibling_is_on_the_same_node)
{
	struct weft_peer *b = peer_for(&self->a, contact_of(&self->b)), *sibling;
	struct side beside_b, beside_c;

	open_on(&beside_b, 1, ID + 1);
	open_on(&beside_c, 2, ID + 1);
	say(&beside_c, &self->a, "c");
	ASSERT_NE(NULL, hear(&self->a, "c"));
	ASSERT_EQ(0, weft_peer_get_sibling(b, ID + 1, &sibling));
	ASSERT_TRUE(carries_to(&self->a, sibling, &beside_b, 100));
	ASSERT_EQ(sibling, peer_for(&self->a, contact_of(&beside_b)));
	side_close(&beside_b);
	side_close(&beside_c);
}

TEST_F(contacts, the_contact_of_a_caller_lets_another_endpoint_reach_it)
{
	struct weft_contact caller;
	struct side other;

	say(&self->b, &self->a, "b");
	ASSERT_EQ(0, weft_peer_contact(hear(&self->a, "b"), &caller));
	side_open(&other, &net.node[2], &(struct side_attr){});
	ASSERT_TRUE(carries_to(&other, peer_for(&other, caller), &self->b, 100));
	side_close(&other);
}

TEST_F(contacts, an_endpoint_of_this_node_is_reached_by_either_path)
{
	struct side wired;

	side_open(&wired, &net.node[1], &(struct side_attr){ .domain.path = WEFT_VIA_WIRE });
	wired.peer = peer_for(&wired, contact_of(&self->b));
	ASSERT_TRUE(carries(&wired, &self->b, 100));
	ASSERT_EQ(WEFT_VIA_WIRE, peer_info(wired.peer).path);
	side_close(&wired);

	self->b.peer = peer_for(&self->b, contact_of(&self->b));
	ASSERT_TRUE(carries(&self->b, &self->b, 100));
	ASSERT_EQ(WEFT_VIA_LOCAL, peer_info(self->b.peer).path);
}

int main(int argc, char **argv)
{
	return test_harness_run(argc, argv);
}
