// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* How VCs are made and ended, on each path. */
#include "support/raw_harness.h"

FIXTURE(vc) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_VARIANT(vc) {
	struct raw_route route;
	uint32_t ask;
	uint16_t path;
};

FIXTURE_VARIANT_ADD(vc, local) { RAW_LOCAL, WEFT_PATH_ANY, WEFT_PATH_LOCAL };
FIXTURE_VARIANT_ADD(vc, wire_on_one_node) { RAW_LOCAL, WEFT_PATH_WIRE, WEFT_PATH_WIRE };
FIXTURE_VARIANT_ADD(vc, ipv6) { RAW_IPV6, WEFT_PATH_ANY, WEFT_PATH_WIRE };
FIXTURE_VARIANT_ADD(vc, lossy_ipv4) { RAW_LOSSY_IPV4, WEFT_PATH_ANY, WEFT_PATH_WIRE };

FIXTURE_SETUP(vc)
{
	raw_open_ends(&self->a, &self->b, &variant->route);
}

FIXTURE_TEARDOWN_PARENT(vc)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static void join(FIXTURE_DATA(vc) * self, uint32_t path)
{
	raw_must(raw_dial(&self->near, &self->a, &self->b.addr, path), "connect");
	raw_accept(&self->far, &self->b);
}

static bool describes(const struct weft_rx_open *open, const struct raw_cdm *own,
		      const struct raw_cdm *peer)
{
	return open->id == own->addr.id && open->node == peer->dev.node &&
	       !memcmp(&open->peer, &peer->addr, sizeof(open->peer)) &&
	       !memcmp(open->name, peer->addr.ip, sizeof(open->name));
}

TEST_F(vc, a_connect_from_one_side_is_reported_to_both)
{
	struct raw_event mine, theirs;

	ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, variant->ask));
	mine = raw_expect(&self->a, WEFT_RX_OPEN);
	theirs = raw_expect(&self->b, WEFT_RX_OPEN);
	ASSERT_EQ(self->near.handle, mine.head.vc);
	ASSERT_TRUE(describes(&mine.open, &self->a, &self->b));
	ASSERT_TRUE(describes(&theirs.open, &self->b, &self->a));
	ASSERT_EQ(0, mine.open.flags);
	ASSERT_EQ(WEFT_OPEN_ACCEPTED, theirs.open.flags);
	ASSERT_EQ(variant->path, mine.open.path);
	ASSERT_EQ(variant->path, theirs.open.path);
	if (variant->path == WEFT_PATH_LOCAL) {
		ASSERT_EQ(theirs.head.vc, mine.open.peer_vc);
		ASSERT_EQ(mine.head.vc, theirs.open.peer_vc);
	}

	self->near.path = variant->path;
	self->far = (struct raw_vc){ .cdm = &self->b, .handle = theirs.head.vc };
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

/* Follows a connect that may have lost to the peer's, to the VC that is left. */
static bool survivor(struct raw_vc *vc)
{
	struct raw_vc asked = *vc;

	raw_accept(vc, vc->cdm);
	return vc->handle == asked.handle || raw_await_close(&asked) == -EALREADY;
}

TEST_F(vc, simultaneous_connects_give_one)
{
	const struct test_node *far = &net.node[variant->route.to];

	for (unsigned long i = 0; i < 4 + test_count(12); i++) {
		/* Every other pair is sure to cross. */
		if (i % 2)
			test_node_blackhole(far, true);
		EXPECT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, variant->ask));
		EXPECT_EQ(0, raw_connect(&self->far, &self->b, &self->a.addr, variant->ask));
		if (i % 2)
			test_node_blackhole(far, false);
		ASSERT_TRUE(survivor(&self->near));
		ASSERT_TRUE(survivor(&self->far));
		ASSERT_TRUE(raw_carries(&self->near, &self->far));
		ASSERT_EQ(0, raw_vc_close(&self->near));
		ASSERT_EQ(0, raw_await_close(&self->far));
	}
	ASSERT_EQ(NULL, rx_peek(&self->a.dev));
}

TEST_F(vc, a_second_connect_by_any_address_finds_the_first)
{
	const struct test_node *far = &net.node[variant->route.to];
	struct weft_addr alias = raw_addr(variant->route.ipv6 ? far->addr4 : far->addr6,
					  self->b.addr.id);
	struct raw_vc again;

	join(self, variant->ask);
	ASSERT_EQ(-EALREADY, raw_dial(&again, &self->a, &self->b.addr, variant->ask));
	ASSERT_EQ(-EALREADY, raw_dial(&again, &self->a, &alias, variant->ask));
	ASSERT_EQ(-EALREADY, raw_dial(&again, &self->b, &self->a.addr, variant->ask));
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

TEST_F(vc, an_id_that_is_absent_or_not_enabled_refuses)
{
	struct weft_addr peer = raw_addr(self->b.addr.ip, 100);

	ASSERT_EQ(-ECONNREFUSED, raw_dial(&self->near, &self->a, &peer, variant->ask));
	ASSERT_EQ(100, raw_id_alloc(&self->b, 100, 1));
	ASSERT_EQ(-ECONNREFUSED, raw_dial(&self->near, &self->a, &peer, variant->ask));
	ASSERT_EQ(0, raw_id_enable(&self->b, 100, WEFT_COUNTER_NONE));
	ASSERT_EQ(0, raw_dial(&self->near, &self->a, &peer, variant->ask));
}

TEST_F(vc, the_peer_learns_of_a_close_a_freed_id_and_a_death)
{
	struct raw_vc old;

	join(self, variant->ask);
	old = self->near;
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_EQ(0, raw_await_close(&self->far));

	join(self, variant->ask);
	ASSERT_EQ(-EBADF, raw_vc_close(&old));
	ASSERT_EQ(0, wl_ids_free(&self->a.dev, self->a.addr.id, 1));
	ASSERT_EQ(-EBADF, raw_vc_close(&self->near));
	ASSERT_EQ(0, raw_await_close(&self->far));

	raw_take_id(&self->a, self->a.addr.ip, WEFT_ID_AUTO);
	join(self, variant->ask);
	raw_close(&self->a);
	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->far));
}

TEST_F(vc, a_peer_that_restarts_at_the_same_address_connects_again)
{
	struct raw_vc old;

	join(self, variant->ask);
	old = self->far;
	raw_close(&self->a);
	raw_open_at(&self->a, variant->route.from, variant->route.ipv6, self->a.addr.id);
	ASSERT_EQ(0, raw_dial(&self->near, &self->a, &self->b.addr, variant->ask));
	/* The old one's close and the new one's open come in either order. */
	ASSERT_TRUE(raw_eventually(rx_peek(&self->b.dev)));
	if (rx_peek(&self->b.dev)->type == WEFT_RX_CLOSE) {
		ASSERT_EQ(-ECONNRESET, raw_await_close(&old));
		raw_accept(&self->far, &self->b);
	} else {
		raw_accept(&self->far, &self->b);
		ASSERT_EQ(-ECONNRESET, raw_await_close(&old));
	}
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

/* Closes whatever has ended, and returns how many VCs are left open. */
static int tally(struct raw_cdm *cdm, int open)
{
	const struct weft_rxe *entry;

	while ((entry = rx_peek(&cdm->dev))) {
		struct raw_vc vc = { .cdm = cdm, .handle = entry->vc };

		open += (entry->type == WEFT_RX_OPEN) - (entry->type == WEFT_RX_CLOSE);
		if (entry->type == WEFT_RX_CLOSE)
			raw_must(raw_vc_close(&vc), "close");
		rx_release(&cdm->dev, entry);
	}
	return open;
}

/* Empties the ring, and returns whether it had the outcome of the connect. */
static bool answered(const struct raw_vc *vc)
{
	const struct weft_rxe *entry;
	bool found = false;

	while ((entry = rx_peek(&vc->cdm->dev))) {
		found |= entry->vc == vc->handle;
		rx_release(&vc->cdm->dev, entry);
	}
	return found;
}

TEST_F(vc, closing_in_mid_connect_leaves_nothing_at_either_end)
{
	const struct test_node *far = &net.node[variant->route.to];
	struct weft_addr nobody = raw_addr(self->b.addr.ip, RAW_UNUSED_ID);
	int open = 0;

	for (unsigned long i = 0; i < 5 + test_count(50); i++) {
		/* Of four closes, one is sure to precede the answer and one to follow it. */
		if (i % 4 == 1)
			test_node_blackhole(far, true);
		EXPECT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, variant->ask));
		if (i % 4 == 3)
			ASSERT_TRUE(raw_eventually(answered(&self->near)));
		EXPECT_EQ(0, raw_vc_close(&self->near));
		if (i % 4 == 1)
			test_node_blackhole(far, false);
	}
	ASSERT_EQ(-ECONNREFUSED, raw_call(&self->a, &nobody));
	ASSERT_TRUE(raw_eventually((open = tally(&self->b, open),
				    !open && !raw_used(&self->a, WEFT_QUOTA_VCS))));
}

FIXTURE(ends) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(ends)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_LOCAL);
}

FIXTURE_TEARDOWN_PARENT(ends)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F(ends, an_id_connects_to_itself_on_both_paths)
{
	struct raw_event event;

	ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->a.addr, WEFT_PATH_ANY));
	event = raw_expect(&self->a, WEFT_RX_OPEN);
	ASSERT_EQ(self->near.handle, event.head.vc);
	ASSERT_EQ(self->near.handle, event.open.peer_vc);
	ASSERT_EQ(0, raw_vc_map(&self->near));
	ASSERT_EQ(0, raw_vc_close(&self->near));
	ASSERT_EQ(NULL, rx_peek(&self->a.dev));

	ASSERT_EQ(0, raw_dial(&self->near, &self->a, &self->a.addr, WEFT_PATH_WIRE));
	ASSERT_EQ(9000, raw_write(&self->near, 9000));
	ASSERT_TRUE(raw_read_until(&self->near, 9000));
}

TEST_F(ends, two_ids_of_one_cdm_connect_on_both_paths)
{
	for (uint32_t path = WEFT_PATH_LOCAL; path <= WEFT_PATH_WIRE; path++) {
		struct raw_vc first, second;

		self->b = self->a;
		raw_take_id(&self->b, self->a.addr.ip, WEFT_ID_AUTO);
		ASSERT_EQ(0, raw_connect(&self->near, &self->a, &self->b.addr, path));
		raw_accept(&first, &self->a);
		raw_accept(&second, &self->a);
		ASSERT_NE(first.handle == self->near.handle, second.handle == self->near.handle);
		ASSERT_EQ(path, first.path);
		ASSERT_TRUE(raw_carries(&first, &second));
	}
}

TEST_F(ends, the_local_path_cannot_be_forced_to_another_node)
{
	raw_open_at(&self->b, 1, false, WEFT_ID_AUTO);
	ASSERT_EQ(-EXDEV, raw_connect(&self->near, &self->a, &self->b.addr, WEFT_PATH_LOCAL));
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_EQ(-EOPNOTSUPP, raw_vc_map(&self->near));
}

TEST_F(ends, a_mailbox_starts_as_zeros_and_outlives_both_handles)
{
	static const char zeros[WEFT_MAILBOX_SIZE];

	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_EQ(0, raw_vc_map(&self->near));
	ASSERT_EQ(-EEXIST, raw_vc_map(&self->near));
	ASSERT_EQ(0, memcmp(self->near.mailbox, zeros, sizeof(zeros)));
	test_fill(self->near.mailbox, WEFT_MAILBOX_SIZE, 1);
	raw_close(&self->a);

	ASSERT_EQ(0, raw_vc_map(&self->far));
	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->far));
	self->far.peer_bell->summary = 1;
	ASSERT_TRUE(test_matches(self->far.mailbox, WEFT_MAILBOX_SIZE, 1));
}

TEST_F(ends, the_bell_wakes_a_sleeping_peer)
{
	struct weft_bell *bell = self->a.dev.bell;
	pid_t ringer = test_fork();

	if (!ringer) {
		raw_open_at(&self->b, 0, false, WEFT_ID_AUTO);
		raw_must(raw_dial(&self->far, &self->b, &self->a.addr, WEFT_PATH_ANY), "connect");
		raw_must(raw_vc_map(&self->far), "map");
		if (!raw_eventually(load_acquire(&self->far.peer_bell->sleeping) &&
				    test_asleep(getppid())))
			test_die("the peer does not go to sleep");
		self->far.peer_bell->summary = 4;
		raw_must(raw_ioctl(self->b.dev.fd, WEFT_IOC_VC_WAKE,
				   &(struct weft_vc_handle){ .vc = self->far.handle }), "wake");
		pause();
	}
	raw_accept(&self->near, &self->a);
	ASSERT_EQ(0, raw_poll(&self->a, 0));
	bell->sleeping = 1;
	ASSERT_TRUE(raw_woken(&self->a));
	ASSERT_EQ(4, bell->summary);
}

/* The opens alone are more than the ring holds. */
TEST_F(ends, no_open_or_close_is_lost_to_a_full_ring)
{
	const int count = 1100;

	ASSERT_EQ(1, raw_id_alloc(&self->a, 1, count));
	for (int id = 1; id <= count; id++) {
		self->a.addr.id = id;
		ASSERT_EQ(0, raw_id_enable(&self->a, id, WEFT_COUNTER_NONE));
		ASSERT_EQ(0, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	}
	raw_close(&self->a);
	for (int open = 0, closed = 0; closed < count;) {
		ASSERT_TRUE(raw_woken(&self->b));
		for (const struct weft_rxe *entry; (entry = rx_peek(&self->b.dev));) {
			open += entry->type == WEFT_RX_OPEN;
			closed += entry->type == WEFT_RX_CLOSE;
			ASSERT_LE(closed, open);
			rx_release(&self->b.dev, entry);
		}
	}
}

TEST_F(ends, a_restarted_node_resets_the_old_vc_and_takes_a_new_one)
{
	struct test_net own;

	raw_open_own(&own, &self->a, &self->b);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	test_net_restart(&own, 1);
	/* Once the new node has weft, any PING may end the VC. */
	ASSERT_EQ(0, raw_send(&self->near, "x", 1, WEFT_SEND_SIGNAL, 0));
	ASSERT_EQ(0, raw_attach_job(&self->b, &own.node[1], WEFT_PTAG_DEFAULT));
	raw_take_id(&self->b, own.node[1].addr4, 100);

	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->near));
	ASSERT_GT(0, raw_await_cqe(&self->a).status);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 4);
}
