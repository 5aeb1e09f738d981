// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A full quota of bytes, or a tight memory cgroup, slows a sender down and ends nothing. */
#include <sys/mount.h>

#include "support/hardship.h"

#define STALLED		32	/* connections whose receiver takes nothing */
#define CGROUPS		"/tmp/weft-cgroups"
#define GROUP		CGROUPS "/tight"

static const struct route wire = { WEFT_VIA_WIRE, 0, 1, false };

FIXTURE(shortage) {
	struct side a, b;
	uint64_t quota;
};

FIXTURE_SETUP(shortage)
{
	struct weft_node_info info;

	test_node_info(&net.node[0], &info);
	self->quota = info.tunables.user_limit[WEFT_QUOTA_BYTES];
	pair_open(&self->a, &self->b, &wire);
	ASSERT_TRUE(converse(&self->a, &self->b));
}

FIXTURE_TEARDOWN_PARENT(shortage)
{
	set_bytes_quota(&net.node[0], self->quota);
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static void leave_room(size_t room)
{
	set_bytes_quota(&net.node[0], bytes_used(&net.node[0]) + room);
}

/* Connections from one side to endpoints of another, which then takes nothing in */
struct flood {
	struct weft_peer *peer[STALLED];
	uint64_t sent[STALLED];
	struct side sink;
	struct weft_ep *ep[STALLED];
};

static void flood_open(struct flood *flood, const struct side *from)
{
	struct weft_name name;

	memset(flood, 0, sizeof(*flood));
	route_open(&flood->sink, &wire, true, (struct side_attr){});
	for (int i = 0; i < STALLED; i++) {
		must(weft_ep_open(flood->sink.domain,
				  &(struct weft_ep_attr){ .cq = flood->sink.cq }, &flood->ep[i]));
		must(weft_ep_name(flood->ep[i], &name));
		flood->peer[i] = peer_named(from, &name);
		must(weft_peer_connect(flood->peer[i]));
	}
	for (int i = 0; i < STALLED; i++)
		if (!reaches(flood->peer[i], WEFT_PEER_CONNECTED))
			test_die("connection %d does not open", i);
	side_pause(&flood->sink);
}

/* Sends until no connection takes any more, and returns how many bytes that was. */
static size_t flood_fill(struct flood *flood)
{
	uint64_t message[WEFT_INJECT_MAX / 8] = {};
	size_t total = 0, before;

	do {
		before = total;
		for (int i = 0; i < STALLED * 8; i++) {
			uint64_t *sent = &flood->sent[i % STALLED];
			int err;

			message[0] = *sent;
			err = weft_inject(flood->peer[i % STALLED], message, sizeof(message));
			if (err == -EAGAIN)
				continue;
			must(err);
			(*sent)++;
			total += sizeof(message);
		}
		progress();
	} while (total > before);
	return total;
}

static bool flood_arrives(struct flood *flood)
{
	uint64_t number;

	side_resume(&flood->sink);
	for (int i = 0; i < STALLED; i++) {
		for (uint64_t n = 0; n < flood->sent[i]; n++)
			if (outcome(&flood->sink, weft_recv(flood->ep[i], &number, 8, NULL)) !=
			    -EMSGSIZE || number != n)
				return false;
		must(weft_ep_close(flood->ep[i]));
	}
	side_close(&flood->sink);
	return true;
}

TEST_F(shortage, receivers_that_stall_at_a_full_quota_stop_neither_their_sender_nor_another_job)
{
	struct flood flood;
	struct side c, d;

	pair_open(&c, &d, &wire);
	flood_open(&flood, &self->a);
	leave_room(2 * MIB);
	ASSERT_GT(3 * MIB, flood_fill(&flood));
	for (int i = 0; i < 3; i++) {
		ASSERT_TRUE(converse(&self->a, &self->b) && carries(&self->a, &self->b, 60 * KIB));
		ASSERT_TRUE(converse(&c, &d) && carries(&c, &d, LARGE));
		flood_fill(&flood);
	}
	ASSERT_TRUE(flood_arrives(&flood));
	ASSERT_TRUE(quiet(&self->a));
}

TEST_F(shortage, every_kind_of_transfer_gets_through_a_few_pages)
{
	struct region region = region_open(&self->b, LARGE, REMOTE_RW);
	void *out = patterned(LARGE, 1), *in = blank(LARGE);

	leave_room(24 * KIB);
	ASSERT_TRUE(carries(&self->a, &self->b, 16 * KIB) && carries(&self->a, &self->b, 64 * KIB));
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE));
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, out, LARGE, 0, region.key, NULL)));
	ASSERT_EQ(0, outcome(&self->a, weft_get(self->a.peer, in, LARGE, 0, region.key, NULL)));
	ASSERT_TRUE(test_matches(in, LARGE, 1));
}

TEST_F(shortage, a_stream_gets_through_a_few_pages)
{
	struct weft_name name = route_name(&wire, true, 7000);
	struct weft_stream *listener, *from, *to;
	uint8_t *out = patterned(LARGE, 1), *in = blank(LARGE);
	size_t sent = 0, got = 0;

	must(weft_stream_open(self->b.domain, &listener));
	must(weft_stream_listen(listener, &name, 0));
	must(weft_stream_open(self->a.domain, &from));
	ASSERT_EQ(-EINPROGRESS, weft_stream_connect(from, &name, 0));
	must(insist(weft_stream_incoming(listener, &to, 0)));
	must(weft_stream_accept(to));
	leave_room(24 * KIB);
	while (got < LARGE) {
		ssize_t n = weft_stream_send(from, out + sent, LARGE - sent, WEFT_STREAM_DONTWAIT);

		sent += n == -EAGAIN ? 0 : must(n);
		n = weft_stream_recv(to, in + got, LARGE - got, WEFT_STREAM_DONTWAIT);
		got += n == -EAGAIN ? 0 : must(n);
		progress();
	}
	ASSERT_TRUE(test_matches(in, LARGE, 1));
}

TEST_F(shortage, with_no_room_at_all_sends_and_local_connects_wait_for_some)
{
	char in[6];
	struct side c, d;

	pair_open(&c, &d, &(struct route){ WEFT_VIA_LOCAL, 0, 0, false });
	set_bytes_quota(&net.node[0], 1);
	ASSERT_EQ(0, weft_send(c.peer, "local", 6, NULL));
	ASSERT_EQ(0, weft_send(self->a.peer, blank(9000), 9000, NULL));
	/* Several of the module's retries */
	within(false, 1500);
	ASSERT_FALSE(held_bytes(&self->b) || held_bytes(&d));

	set_bytes_quota(&net.node[0], self->quota);
	ASSERT_EQ(0, outcome(&d, weft_recv(d.ep, in, sizeof(in), NULL)));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, blank(9000), 9000, NULL)));
	ASSERT_EQ(0, next(&c).status);
	ASSERT_EQ(0, next(&self->a).status);
}

TEST_F(shortage, a_send_that_has_ended_survives_a_close_or_a_kill_at_a_full_quota)
{
	void *buf = blank(9000);

	for (int kill = 0; kill < 2; kill++) {
		pid_t child = side_fork();
		struct side side;

		if (!child) {
			route_open(&side, &wire, false, (struct side_attr){});
			side.peer = peer_named(&side, &self->b.name);
			must(weft_peer_connect(side.peer));
			reaches(side.peer, WEFT_PEER_CONNECTED);
			leave_room(1);
			must(outcome(&side, weft_send(side.peer, buf, 9000, NULL)));
			if (kill)
				raise(SIGKILL);
			side_close(&side);
			_exit(0);
		}
		ASSERT_EQ(kill ? 128 + SIGKILL : 0, test_wait(child));
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, 9000, NULL)));
		set_bytes_quota(&net.node[0], self->quota);
	}
	ASSERT_TRUE(quiet(&self->b));
}

/* Until its quarantine is full, the sanitizer's heap grows with each operation that is freed. */
static void settle_heap(struct side *side)
{
	for (unsigned long i = 0; i < test_count(40000); i++) {
		must(weft_recv(side->ep, NULL, 0, NULL));
		must(weft_recv_cancel(side->ep, NULL));
		next(side);
	}
}

/* Its connections' windows together are four times the room that it has. */
static void flood_from_cgroup(void)
{
	/* With KASAN's red zones, a send buffer is charged twice its size. */
	uint64_t room = (test_on_debug_kernel() ? 2 : 1) * (4 * MIB);
	struct flood flood;
	struct side side;

	test_write_number(GROUP "/cgroup.procs", getpid());
	route_open(&side, &wire, false, (struct side_attr){});
	settle_heap(&side);
	flood_open(&flood, &side);
	test_write_number(GROUP "/memory.max",
			  test_read_number(GROUP "/memory.current", "") + room);
	flood_fill(&flood);
	/* The program needs some of it too. */
	memset(raw_pages(MIB, false), 1, MIB);
	test_write_number(GROUP "/memory.max", GIB);
	_exit(!flood_arrives(&flood));
}

TEST_F(shortage, a_sender_in_a_tight_cgroup_is_not_killed)
{
	pid_t child;

	run_in(NULL, "mkdir -p " CGROUPS " && mount -t cgroup2 none " CGROUPS
	       " && echo +memory >" CGROUPS "/cgroup.subtree_control && mkdir " GROUP);
	child = side_fork();
	if (!child)
		flood_from_cgroup();
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(0, test_node_run(NULL, "grep -qx 'max 0' " GROUP "/memory.events"));
	EXPECT_EQ(0, rmdir(GROUP));
	EXPECT_EQ(0, umount(CGROUPS));
}

int main(int argc, char **argv)
{
	setenv("WEFT_LOG", "none", 0);
	return raw_main(argc, argv, 2);
}
