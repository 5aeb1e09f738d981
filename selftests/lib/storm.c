// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Numbered messages from several senders to wildcard receives, under a seeded mixture of
 * faults. Senders ignore their errors and go on. For each, what arrives must be a gapless
 * prefix of what was accepted, and it must have been told of any shortfall. Faults that
 * pass must leave none. The kernel's own allocations fail only on the debug kernel.
 */
#include "support/hardship.h"

#define SENDERS		4	/* the first is on the receiver's node */
#define RECEIVES	8
#define LEN_MAX		(100 * KIB)
#define STEPS		8
#define BURST		24

enum fault {
	OUTAGE,
	ICMP,
	QUOTA,
	KERNEL_MEMORY,
	LIBRARY_MEMORY,
	BUSY_RECEIVER,
	PASSING_FAULTS,
	TIMEOUT = PASSING_FAULTS,	/* of one node, so that the other gets a reset */
	DISCONNECT,
	FAULTS,
};

struct sender {
	struct side side;
	uint64_t accepted;
	uint64_t arrived;
	bool told;
	bool broken;		/* one that arrived had no payload */
};

struct receive {
	struct weft_completion result;
	bool ended;
	uint8_t buf[LEN_MAX];
};

static struct sender senders[SENDERS];
static struct receive receives[RECEIVES];
static uint64_t posted, taken, state;
static struct side receiver;
static uint8_t *pattern;

static size_t length_of(uint64_t number)
{
	static const size_t lengths[] = { 8, 0, 1500, 8, 9000, 100, 40 * KIB, 8, 700, LEN_MAX, 8 };

	return lengths[number % ARRAY_SIZE(lengths)];
}

static void send_next(int index)
{
	struct sender *sender = &senders[index];
	size_t len = length_of(sender->accepted);
	uint16_t flags = len <= WEFT_INJECT_MAX && sender->accepted % 3 ?
			 WEFT_OP_INJECT | WEFT_OP_SILENT :
			 sender->accepted % 7 ? 0 : WEFT_OP_TRANSMITTED;
	int err = weft_sendv(sender->side.peer, OP(pattern + sender->accepted % KIB, len,
						   .flags = flags, .kind = index,
						   .tag = sender->accepted));

	sender->accepted += !err;
}

/* Receives are judged in the order in which they were posted, and so were matched. */
static void judge(const struct receive *receive)
{
	const struct weft_completion *got = &receive->result;
	struct sender *sender = &senders[got->kind];

	if (got->tag != sender->arrived)
		test_die("sender %u's message %lu came in place of %lu", got->kind, got->tag,
			 sender->arrived);
	if (!got->status && (got->len != length_of(got->tag) ||
			     memcmp(receive->buf, pattern + got->tag % KIB, got->len)))
		test_die("sender %u's message %lu is damaged", got->kind, got->tag);
	sender->arrived++;
	sender->broken |= got->status;
}

static void collect(bool receiving)
{
	struct weft_completion entry;

	for (int i = 0; i < SENDERS; i++)
		while (must(weft_cq_read(senders[i].side.cq, &entry, 1)))
			senders[i].told |= entry.status && entry.event != WEFT_EV_RECV_GAP;
	while (receiving && must(weft_cq_read(receiver.cq, &entry, 1))) {
		struct receive *receive = entry.context;

		if (entry.event != WEFT_EV_RECV)
			continue;
		receive->result = entry;
		receive->ended = true;
	}
	for (; receives[taken % RECEIVES].ended; taken++) {
		judge(&receives[taken % RECEIVES]);
		receives[taken % RECEIVES].ended = false;
	}
	while (receiving && posted < taken + RECEIVES) {
		struct receive *receive = &receives[posted % RECEIVES];

		if (weft_recv(receiver.ep, receive->buf, LEN_MAX, receive))
			break;
		posted++;
	}
}

static void burst(enum fault fault)
{
	for (int i = 0; i < BURST; i++) {
		if (fault == LIBRARY_MEMORY)
			test_fail_allocation(1 + test_below(&state, 4));
		send_next(test_below(&state, SENDERS));
		collect(fault != BUSY_RECEIVER && fault != DISCONNECT);
	}
	test_fail_allocation(0);
}

static void fail_atomic_allocations(unsigned int percent)
{
	if (!test_on_debug_kernel())
		return;
	test_write_number(FAILSLAB "verbose", 0);
	test_write_number(FAILSLAB "interval", 1);
	test_write_number(FAILSLAB "times", -1);
	test_write_number(FAILSLAB "probability", percent);
}

static bool has_no_link(const struct test_node *node)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	return !info.links;
}

static void suffer(enum fault fault)
{
	const struct test_node *node = &net.node[test_below(&state, 2)];
	const struct side *victim;
	unsigned long errors;
	uint64_t quota;

	switch (fault) {
	case OUTAGE:
	case TIMEOUT:
		test_node_blackhole(node, true);
		burst(fault);
		if (fault == TIMEOUT) {
			test_node_death_ms(node, WEFT_TIMEOUT_MIN_MS);
			if (!raw_eventually(has_no_link(node)))
				test_die("the link outlives its timeout");
			test_node_death_ms(node, WEFT_TIMEOUT_MAX_MS);
		}
		test_node_blackhole(node, false);
		break;
	case ICMP:
		errors = icmp_errors(&net.node[1]);
		reject(&net.node[1], &net.node[0], &net.node[2], true);
		burst(fault);
		/* A node whose senders have all been stopped may send nothing. */
		within(icmp_errors(&net.node[1]) > errors, 100);
		reject(&net.node[1], &net.node[0], &net.node[2], false);
		break;
	case QUOTA:
		quota = set_bytes_quota(node, bytes_used(node) + test_below(&state, 3) * 16 * KIB);
		burst(fault);
		set_bytes_quota(node, quota);
		break;
	case KERNEL_MEMORY:
		fail_atomic_allocations(20 + test_below(&state, 81));
		burst(fault);
		fail_atomic_allocations(0);
		break;
	case DISCONNECT:
		burst(fault);
		victim = &senders[test_below(&state, SENDERS)].side;
		must(weft_peer_disconnect(peer_named(&receiver, &victim->name)));
		break;
	default:
		burst(fault);
	}
}

static bool is_short(const struct sender *sender)
{
	return sender->arrived != sender->accepted || sender->broken;
}

static bool all_accounted_for(void)
{
	collect(true);
	for (int i = 0; i < SENDERS; i++)
		if (is_short(&senders[i]) && !senders[i].told)
			return false;
	return true;
}

static void open_sides(void)
{
	memset(receives, 0, sizeof(receives));
	posted = 0;
	taken = 0;
	side_open(&receiver, &net.node[0], &(struct side_attr){});
	for (int i = 0; i < SENDERS; i++) {
		struct side *side = &senders[i].side;

		senders[i] = (struct sender){};
		side_open(side, &net.node[i > 0], &(struct side_attr){});
		side->peer = peer_named(side, &receiver.name);
		if (!carries(side, &receiver, 8))
			test_die("sender %d cannot talk", i);
	}
}

/* Returns how many senders fell short. */
static int storm(struct __test_metadata *_metadata, uint64_t seed, enum fault faults)
{
	int short_senders = 0;

	state = seed;
	open_sides();
	for (int i = 0; i < STEPS; i++) {
		suffer(test_below(&state, faults));
		burst(FAULTS);
	}
	ASSERT_TRUE(soon(all_accounted_for())) {
		for (int i = 0; i < SENDERS; i++)
			TH_LOG("seed %lu: sender %d: %lu of %lu arrived", seed, i,
			       senders[i].arrived, senders[i].accepted);
	}
	/* Whatever comes from now on is judged too. */
	within((collect(true), false), 20);
	for (int i = 0; i < SENDERS; i++) {
		short_senders += is_short(&senders[i]) || senders[i].told;
		side_close(&senders[i].side);
	}
	side_close(&receiver);
	return short_senders;
}

FIXTURE(storm) {
	uint64_t quota;
	int seeds;
};

FIXTURE_SETUP(storm)
{
	struct weft_node_info info;

	test_node_info(&net.node[0], &info);
	self->quota = info.tunables.user_limit[WEFT_QUOTA_BYTES];
	self->seeds = test_soak() ? 200 : test_on_debug_kernel() ? 3 : 6;
	pattern = raw_pages(LEN_MAX + KIB, false);
	test_fill(pattern, LEN_MAX + KIB, 1);
}

FIXTURE_TEARDOWN_PARENT(storm)
{
	fail_atomic_allocations(0);
	set_bytes_quota(&net.node[0], self->quota);
}

TEST_F_TIMEOUT(storm, faults_that_pass_lose_nothing_and_fail_nothing, TEST_SOAK_LIMIT)
{
	for (int i = 0; i < self->seeds; i++)
		ASSERT_EQ(0, storm(_metadata, test_seed() + i, PASSING_FAULTS));
	ASSERT_LT(0, icmp_errors(&net.node[1]));
}

TEST_F_TIMEOUT(storm, what_arrives_is_a_prefix_and_a_shortfall_is_reported, TEST_SOAK_LIMIT)
{
	int short_senders = 0;

	for (int i = 0; i < self->seeds; i++)
		short_senders += storm(_metadata, test_seed() + i, FAULTS);
	TH_LOG("%d of %d senders fell short", short_senders, self->seeds * SENDERS);
	ASSERT_LT(0, short_senders);
}

/* Node 2 has no weft. */
int main(int argc, char **argv)
{
	setenv("WEFT_LOG", "none", 0);
	test_net_create(&net, 3);
	return test_harness_run(argc, argv);
}
