// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Peers that die, vanish, stall, fork or write rubbish. */
#include "path/common/frame.h"
#include "path/local/ring.h"
#include "support/rdma.h"
#include "support/remote.h"

/* Shortens the death timeout of the near node, and returns what it was. */
static unsigned int set_death_ms(const struct route *route, unsigned int ms)
{
	struct weft_node_info info;

	test_node_info(route_node(route, false), &info);
	test_node_death_ms(route_node(route, false), ms);
	return info.tunables.death_ms;
}

/* A send that has been offered to a stopped remote side, with a receive for its echo */
struct stalled {
	struct remote *remote;
	struct weft_peer *peer;
	void *out, *in;
};

static struct stalled stall(const struct side *side, const struct route *route)
{
	struct stalled stalled = { .remote = remote_start(route, NULL) };

	stalled.peer = peer_named(side, &stalled.remote->name);
	if (!echoes(side, stalled.peer, 100))
		test_die("no echo");
	test_stop(stalled.remote->pid);
	stalled.out = patterned(MIB, 1);
	stalled.in = blank(MIB);
	must(weft_sendv(stalled.peer, OP(stalled.out, MIB, .flags = WEFT_OP_RECEIVED)));
	return stalled;
}

static bool resumes(const struct side *side, const struct stalled *stalled)
{
	must(weft_recv(side->ep, stalled->in, MIB, NULL));
	must(kill(stalled->remote->pid, SIGCONT));
	for (int i = 0; i < 2; i++)
		must(next(side).status);
	return test_matches(stalled->in, MIB, 1);
}

static void unstall(const struct stalled *stalled)
{
	remote_kill(stalled->remote);
	free(stalled->out);
	free(stalled->in);
}

PAIR_FIXTURE(fault);
ON_EVERY_PATH(fault);
ON_NEIGHBOURS(fault);
ON_VERBS(fault);

TEST_F(fault, a_killed_receiver_is_an_error_with_no_timeout_and_others_go_on)
{
	struct stalled stalled = stall(&self->a, &variant->route);
	struct weft_completion entry;

	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(0, kill(stalled.remote->pid, SIGKILL));
	ASSERT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, test_ms(RAW_PATIENCE_MS)));
	ASSERT_EQ(-ECONNRESET, entry.status);
	ASSERT_EQ(stalled.peer, entry.peer);
	ASSERT_EQ(WEFT_PEER_FAILED, peer_info(stalled.peer).state);
	ASSERT_TRUE(converse(&self->a, &self->b));
	unstall(&stalled);
}

TEST_F(fault, a_killed_sender_fails_its_unfinished_message_but_not_those_that_ended)
{
	pid_t sender = side_fork();
	char *buf = blank(MIB);

	if (!sender) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		self->a.peer = peer_named(&self->a, &self->b.name);
		must(outcome(&self->a, weft_send(self->a.peer, "ended", 6, NULL)));
		must(weft_send(self->a.peer, buf, MIB, NULL));
		must(outcome(&self->a, weft_send(self->a.peer, "last", 5, NULL)));
		raise(SIGKILL);
	}
	ASSERT_EQ(128 + SIGKILL,
		  needs_both_to_connect(&variant->route) ? side_wait(sender) : test_wait(sender));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, MIB, NULL)));
	ASSERT_STREQ("ended", buf);
	ASSERT_EQ(-ECONNRESET, outcome(&self->b, weft_recv(self->b.ep, buf, MIB, NULL)));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, MIB, NULL)));
	ASSERT_STREQ("last", buf);
	ASSERT_TRUE(converse(&self->a, &self->b));
	free(buf);
}

TEST_F(fault, a_peer_that_is_stopped_for_longer_than_the_death_timeout_resumes)
{
	unsigned int usual = set_death_ms(&variant->route, TEST_DEATH_MS);
	struct stalled stalled = stall(&self->a, &variant->route);

	EXPECT_EQ(-ETIMEDOUT, weft_cq_wait(self->a.cq, NULL, 0, TEST_DEATH_MS + 500));
	set_death_ms(&variant->route, usual);
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_TRUE(resumes(&self->a, &stalled));
	unstall(&stalled);
}

TEST_F(fault, fork_and_system_leave_pending_transfers_intact)
{
	struct region region = region_open(&self->a, LARGE, REMOTE_RW);
	struct stalled stalled = stall(&self->a, &variant->route);
	void *out = patterned(LARGE, 2);
	pid_t child;

	ASSERT_EQ(0, system("true"));
	child = test_fork();
	if (!child) {
		bool inherited = test_matches(stalled.out, MIB, 1) && is_blank(region.bytes, LARGE);

		memset(stalled.out, 0, MIB);
		memset(region.bytes, 1, LARGE);
		_exit(!inherited);
	}
	ASSERT_EQ(0, test_wait(child));

	/* While another child shares the pages, a write by the parent would copy them. */
	child = test_fork();
	if (!child)
		pause();
	region.bytes[0] = 1;
	ASSERT_EQ(0, outcome(&self->b, weft_put(self->b.peer, out, LARGE, 0, region.key, NULL)));
	ASSERT_TRUE(test_matches(region.bytes, LARGE, 2));
	ASSERT_TRUE(resumes(&self->a, &stalled));
	test_kill(child);
	unstall(&stalled);
	region_close(&region);
	free(out);
}

TEST_F(fault, a_death_is_noticed_though_a_child_lives_on)
{
	struct weft_completion got;
	pid_t parent, orphan;
	int leash[2];

	ASSERT_EQ(0, pipe(leash));
	parent = side_fork();
	if (!parent) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		self->a.peer = peer_named(&self->a, &self->b.name);
		close(leash[1]);
		orphan = fork();
		if (!orphan)
			_exit(read(leash[0], &orphan, 1));
		must(outcome(&self->a, weft_send(self->a.peer, &orphan, sizeof(orphan), NULL)));
		pause();
	}
	ASSERT_EQ(0, weft_recv(self->b.ep, &orphan, sizeof(orphan), NULL));
	got = next(&self->b);
	test_kill(parent);
	EXPECT_TRUE(reaches(got.peer, WEFT_PEER_FAILED));
	EXPECT_EQ(0, kill(orphan, 0));
	close(leash[0]);
	close(leash[1]);
}

TEST_F(fault, deleting_the_job_ends_its_operations_and_its_waits)
{
	const struct test_node *node = route_node(&variant->route, false);
	struct weft_completion entry;
	struct weft_peer *itself;

	ASSERT_EQ(0, raw_job_add(node, 7, 0, 0, 0));
	REOPEN_A(.domain = { .flags = WEFT_DOMAIN_JOB, .job = 7 });
	itself = peer_named(&self->a, &self->a.name);
	ASSERT_EQ(0, weft_sendv(itself, &(struct weft_op){ .flags = WEFT_OP_RECEIVED }));
	ASSERT_TRUE(soon(held_bytes(&self->a)));
	ASSERT_EQ(0, raw_job_del(node, 7));
	ASSERT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, -1));
	ASSERT_EQ(-ESHUTDOWN, entry.status);
	ASSERT_EQ(-ESHUTDOWN, weft_progress(self->a.domain));
	ASSERT_EQ(-ESHUTDOWN, outcome(&self->a, weft_send(itself, "x", 1, NULL)));
}

PAIR_FIXTURE(network);
ON_WIRE(network);

TEST_F(network, a_silent_node_is_an_error_by_the_death_timeout_and_can_come_back)
{
	const struct test_node *far = route_node(&variant->route, true);
	struct stalled stalled = stall(&self->a, &variant->route);
	struct weft_completion entry = {};
	unsigned int usual;

	test_node_blackhole(far, true);
	usual = set_death_ms(&variant->route, WEFT_TIMEOUT_MIN_MS);
	EXPECT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, test_ms(RAW_PATIENCE_MS)));
	/* The echo may not have been acknowledged either. */
	while (next(&self->a).event != WEFT_EV_RECV_GAP)
		;
	/* The node reaches itself by a link too, and that one has to stay alive. */
	set_death_ms(&variant->route, usual);
	EXPECT_TRUE(carries_to(&self->a, peer_named(&self->a, &self->a.name), &self->a, 100));
	test_node_blackhole(far, false);
	ASSERT_EQ(-ETIMEDOUT, entry.status);
	ASSERT_EQ(-ETIMEDOUT, peer_info(stalled.peer).error);
	ASSERT_TRUE(converse(&self->a, &self->b));
	unstall(&stalled);
}

TEST_F(network, a_peer_that_cannot_be_reached_says_why)
{
	struct weft_name elsewhere;

	ASSERT_EQ(0, weft_resolve("192.0.2.1", 100, &elsewhere));
	ASSERT_EQ(-ENETUNREACH,
		  outcome(&self->a, weft_send(peer_named(&self->a, &elsewhere), "x", 1, NULL)));
	side_close(&self->a);
	side_open(&self->a, &net.node[0], &(struct side_attr){ .domain.path = WEFT_VIA_LOCAL });
	sides_meet(&self->a, &self->b);
	ASSERT_EQ(-EXDEV, outcome(&self->a, weft_send(self->a.peer, "x", 1, NULL)));
}

PAIR_FIXTURE(mailbox);
ON_LOCAL(mailbox);

/* Frames that are nearly right, in records that are right, go furthest. */
static void write_frames(struct ring *ring, uint64_t *state)
{
	struct ring_end tx;

	ring_init(&tx, ring);
	for (int i = 0; i < 20; i++) {
		uint32_t len = test_below(state, 4) ? 0 : test_below(state, 100);
		struct long_frame frame = {
			.head = {
				.type = FRAME_MESSAGE + test_below(state, FRAME_TYPES),
				.len = test_below(state, 16) ? len : test_random(state),
				.tag = test_below(state, 3),
			},
			.size = test_random(state) >> test_below(state, 64),
			.window = test_below(state, 2) << test_below(state, 64),
		};
		uint32_t header = frame_header_size(frame.head.type);

		memcpy(ring_reserve(&tx, header + len), &frame, header);
		ring_submit(&tx, header + len);
	}
}

static void scribble(const struct raw_vc *vc, int round, uint64_t *state)
{
	struct ring *rings = (struct ring *)vc->mailbox;

	if (round % 3 == 0)
		test_fill(vc->mailbox, WEFT_MAILBOX_SIZE, test_random(state));
	for (int i = 0; i < 2; i++) {
		if (round % 3 == 2) {
			write_frames(&rings[i], state);
			continue;
		}
		rings[i].head = test_random(state);
		*(struct ring_record *)rings[i].data =
			(struct ring_record){ ring_stamp(0), RING_LEN_MAX + 1 + round };
	}
	memset(vc->peer_bell, 0xff, sizeof(*vc->peer_bell));
}

TEST_F_TIMEOUT(mailbox, a_peer_that_scribbles_on_it_breaks_only_its_own_connection, TEST_SOAK_LIMIT)
{
	struct weft_addr victim = raw_addr(self->b.name.ip, self->b.name.id);
	uint64_t state = test_seed();
	char *buf = blank(LARGE);
	struct raw_cdm vandal;

	raw_open(&vandal, &net.node[0], WEFT_PTAG_DEFAULT);
	for (int round = 0; round < (test_soak() ? 3000 : 3 + (int)test_count(30)); round++) {
		struct weft_name name = name_at(vandal.addr.ip, vandal.addr.id);
		struct weft_peer *peer = peer_named(&self->b, &name);
		struct weft_completion entry;
		struct raw_vc vc;

		ASSERT_EQ(0, raw_dial(&vc, &vandal, &victim, WEFT_PATH_LOCAL));
		ASSERT_EQ(0, raw_vc_map(&vc));
		ASSERT_TRUE(reaches(peer, WEFT_PEER_CONNECTED));
		ASSERT_EQ(0, weft_peer_resume(peer));
		ASSERT_EQ(0, weft_send(peer, buf, LARGE, NULL));
		scribble(&vc, round, &state);
		if (round % 3 == 2) {
			progress();
			ASSERT_EQ(0, raw_vc_close(&vc));
			ASSERT_TRUE(soon(peer_info(peer).state > WEFT_PEER_CONNECTED));
			while (rx_peek(&vandal.dev))
				rx_release(&vandal.dev, rx_peek(&vandal.dev));
		} else {
			ASSERT_EQ(-EPROTO, next(&self->b).status);
			ASSERT_EQ(WEFT_PEER_FAILED, peer_info(peer).state);
			raw_await_close(&vc);
		}
		while (held_bytes(&self->b))
			ASSERT_EQ(0, weft_recv(self->b.ep, buf, LARGE, NULL));
		while (weft_cq_read(self->b.cq, &entry, 1))
			ASSERT_EQ(peer, entry.peer);
		ASSERT_TRUE(converse(&self->a, &self->b));
	}
	raw_close(&vandal);
	free(buf);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
