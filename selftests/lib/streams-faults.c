// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Byte streams whose peer breaks the rules or dies, or whose memory runs out. */
/* For one kernel only: other tests make the same calls of the module. */
#include <endian.h>

#include "stream/format.h"
#include "support/streams.h"

#define RING	8192
#define DEPTH	8

static const size_t modest[OPTIONS] = { RING, RING, DEPTH, DEPTH };

/* A side's plain endpoint plays the stream's peer. */

static void say(struct weft_peer *peer, uint8_t kind, uint64_t tag, uint64_t data, size_t len)
{
	static char zeros[RING];

	must(weft_sendv(peer, OP(zeros, len, .flags = WEFT_OP_DATA | WEFT_OP_SILENT, .kind = kind,
				 .tag = tag, .data = data)));
}

struct terms_case {
	int error;
	uint8_t version;
	size_t len;
	uint32_t send_size, recv_size, send_depth, recv_depth;
	uint16_t flags;
};

#define WHOLE	sizeof(struct stream_terms)

static const struct terms_case good_terms = {
	0, STREAM_VERSION, WHOLE, RING, RING, DEPTH, DEPTH, 0,
};

static const struct terms_case bad_terms[] = {
	{ -EPROTONOSUPPORT, STREAM_VERSION + 1, WHOLE, RING, RING, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, 0, RING, RING, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE - 1, RING, RING, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, STREAM_TERMS_MAX + 1, RING, RING, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE, 0, RING, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE, RING, 0, DEPTH, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE, RING, RING, 0, DEPTH, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE, RING, RING, DEPTH, WEFT_STREAM_DEPTH_MAX + 1, 0 },
	{ -EPROTO, STREAM_VERSION, WHOLE, RING, RING, DEPTH, DEPTH, WEFT_OP_RECEIVED },
};

static bool unreported(struct weft_completion *completion)
{
	return false;
}

static void offer(struct weft_peer *peer, uint8_t kind, const struct terms_case *how)
{
	static struct stream_terms terms[STREAM_TERMS_MAX / WHOLE + 1];

	terms[0] = (struct stream_terms){
		.version = how->version,
		.send_size = htobe32(how->send_size),
		.recv_size = htobe32(how->recv_size),
		.send_depth = htobe32(how->send_depth),
		.recv_depth = htobe32(how->recv_depth),
	};
	must(weft_sendv(peer, OP(terms, how->len, .flags = how->flags, .kind = kind,
				 .done = unreported)));
}

static struct weft_completion hear(const struct side *side, struct stream_terms *terms)
{
	must(weft_recv(side->ep, terms, sizeof(*terms), NULL));
	return next(side);
}

/* Gives the stream that @listener accepts from the plain endpoint of @side. */
static struct weft_stream *greet(const struct side *side, struct weft_peer *peer,
				 struct weft_stream *listener, struct stream_terms *terms)
{
	struct weft_stream *stream;

	offer(peer, STREAM_HELLO, &good_terms);
	stream = accepted_at(listener);
	if (hear(side, terms).kind != STREAM_WELCOME)
		test_die("no welcome");
	return stream;
}

static bool hung_up(struct weft_peer *peer)
{
	return soon(peer_info(peer).state > WEFT_PEER_CONNECTED);
}

/* Reads until that fails, and returns why. */
static int read_error(struct weft_stream *stream)
{
	int result;

	while ((result = next_read(stream)) > 0)
		;
	return result;
}

PAIR_FIXTURE(fault);
ON_EVERY_PATH(fault);
ON_NEIGHBOURS(fault);

TEST_F(fault, bad_terms_from_a_client_fail_only_its_connection)
{
	struct weft_stream *listener = listener_in(&self->b, modest, 0), *stream;
	struct ends bystander = join_at(&self->a, NULL, listener);
	struct weft_name name = name_of(listener);
	struct weft_peer *peer = peer_named(&self->a, &name);
	struct terms_case longer = good_terms;
	struct stream_terms terms;

	for (size_t i = 0; i < ARRAY_SIZE(bad_terms); i++) {
		const struct terms_case *bad = &bad_terms[i];
		struct weft_completion reply;

		offer(peer, STREAM_HELLO, bad);
		reply = hear(&self->a, &terms);
		ASSERT_EQ(STREAM_REFUSE, reply.kind);
		ASSERT_EQ(bad->error == -EPROTO ? STREAM_BAD_TERMS : STREAM_BAD_VERSION, reply.tag);
		ASSERT_TRUE(hung_up(peer));
		ASSERT_EQ(-EAGAIN, weft_stream_incoming(listener, &stream, 0));
		ASSERT_EQ(0, weft_peer_resume(peer));
	}
	longer.len = STREAM_TERMS_MAX;
	offer(peer, STREAM_HELLO, &longer);
	ASSERT_EQ(0, weft_stream_close(accepted_at(listener)));
	ASSERT_EQ(STREAM_WELCOME, hear(&self->a, &terms).kind);
	ASSERT_EQ(htobe32(RING), terms.recv_size);
	ASSERT_TRUE(exchanges(bystander, 10000));
	part(bystander);
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(fault, bad_terms_from_a_listener_fail_the_connect)
{
	for (size_t i = 0; i < ARRAY_SIZE(bad_terms); i++) {
		const struct terms_case *bad = &bad_terms[i];
		struct weft_stream *stream = call(&self->a, modest, self->b.name);
		struct stream_terms terms;
		struct weft_completion hello = hear(&self->b, &terms);

		ASSERT_EQ(STREAM_HELLO, hello.kind);
		offer(hello.peer, STREAM_WELCOME, bad);
		ASSERT_EQ(bad->error, answer(stream));
		ASSERT_EQ(bad->error, weft_stream_send(stream, "x", 1, 0));
		ASSERT_EQ(STREAM_REFUSE, hear(&self->b, &terms).kind);
		ASSERT_EQ(0, weft_stream_close(stream));
	}
}

TEST_F(fault, excess_credit_and_writes_out_of_bounds_fail_only_that_stream)
{
	static const struct {
		uint8_t kind;
		uint64_t tag, data;
		size_t len;
	} cases[][3] = {
		{ { STREAM_CREDIT, 1, 0, 0 } },
		{ { STREAM_CREDIT, 0, 1, 0 } },
		{ { STREAM_BYTES, 0, 0, 0 } },
		{ { STREAM_BYTES, 1, 0, 1 } },
		{ { STREAM_BYTES, RING, 1, 1 } },
		{ { STREAM_BYTES, UINT64_MAX, 1, 2 } },
		{ { STREAM_BYTES, 0, DEPTH, 1 } },
		{ { STREAM_BYTES, 1, 1, 1 }, { STREAM_BYTES, 2, 1, 1 } },
		{ { STREAM_BYTES, 0, 0, 3000 }, { STREAM_BYTES, 3000, 1, 3000 },
		  { STREAM_BYTES, 6000, 2, 3000 } },
		{ { STREAM_END, 1, 0, 0 }, { STREAM_BYTES, 0, 0, 2 } },
		{ { STREAM_BYTES, 0, 0, 2 }, { STREAM_END, 1, 0, 0 } },
		{ { STREAM_END_READ, 0, 0, 0 } },
		{ { STREAM_HELLO, 0, 0, WHOLE } },
	};
	struct weft_stream *listener = listener_in(&self->b, modest, 0);
	struct ends bystander = join_at(&self->a, NULL, listener);
	struct weft_name name = name_of(listener);
	struct weft_peer *peer = peer_named(&self->a, &name);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct stream_terms terms;
		struct weft_stream *stream = greet(&self->a, peer, listener, &terms);
		struct weft_completion entry;

		for (size_t j = 0; j < ARRAY_SIZE(*cases) && cases[i][j].kind; j++)
			say(peer, cases[i][j].kind, cases[i][j].tag, cases[i][j].data,
			    cases[i][j].len);
		ASSERT_TRUE(hung_up(peer)) TH_LOG("case %zu", i);
		ASSERT_EQ(-EPROTO, read_error(stream));
		ASSERT_EQ(-EPROTO, send_error(stream));
		ASSERT_EQ(0, weft_stream_close(stream));
		/* A write that comes in parts is refused by its header, and so is lost. */
		if (must(weft_cq_read(self->a.cq, &entry, 1))) {
			ASSERT_EQ(WEFT_EV_SEND_GAP, entry.event);
			ASSERT_LT(WEFT_INJECT_MAX, cases[i][2].len);
			ASSERT_EQ(0, weft_peer_resume(peer));
		}
	}
	ASSERT_TRUE(exchanges(bystander, 10000));
	part(bystander);
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(fault, a_bad_write_is_refused_even_if_a_read_waits_for_it)
{
	static const struct {
		uint64_t tag, data;
		size_t len;
	} cases[] = { { 0, 0, 0 }, { 1, 0, 1 }, { 0, DEPTH, 1 } };
	struct weft_stream *listener = listener_in(&self->b, modest, 0);
	struct weft_name name = name_of(listener);
	struct weft_peer *peer = peer_named(&self->a, &name);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct stream_terms terms;
		struct weft_stream *stream = greet(&self->a, peer, listener, &terms);

		side_pause(&self->b);
		say(peer, STREAM_BYTES, cases[i].tag, cases[i].data, cases[i].len);
		ASSERT_EQ(-EPROTO, next_read(stream)) TH_LOG("case %zu", i);
		side_resume(&self->b);
		ASSERT_TRUE(hung_up(peer));
		ASSERT_EQ(0, weft_stream_close(stream));
	}
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(fault, a_client_that_takes_the_id_of_a_closed_one_gets_a_stream_of_its_own)
{
	struct weft_stream *listener = listener_in(&self->b, modest, 0), *old, *new;
	struct weft_name name = name_of(listener);
	struct weft_peer *peer = peer_named(&self->a, &name);
	struct stream_terms terms;
	char buf[200];

	/* Enough to earn credit, and more than one poll takes from a mailbox */
	old = greet(&self->a, peer, listener, &terms);
	side_pause(&self->b);
	for (size_t i = 0; i < sizeof(buf); i++)
		say(peer, STREAM_BYTES, i, i, 1);
	ASSERT_EQ(0, weft_peer_disconnect(peer));
	ASSERT_EQ(0, weft_peer_connect(peer));
	ASSERT_TRUE(reaches(peer, WEFT_PEER_CONNECTED));
	side_resume(&self->b);

	new = greet(&self->a, peer, listener, &terms);
	ASSERT_EQ(sizeof(buf), weft_stream_recv(old, buf, sizeof(buf), 0));
	ASSERT_EQ(0, next_read(old));
	ASSERT_EQ(0, weft_stream_close(old));
	say(peer, STREAM_BYTES, 0, 0, 3);
	ASSERT_EQ(3, next_read(new));
	ASSERT_EQ(0, weft_stream_close(new));
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(fault, after_the_peer_is_killed_its_bytes_are_read_and_then_an_error)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 0);
	struct transfer last = { .seed = 6, .total = 10000 };
	struct weft_name name = name_of(listener);
	pid_t client = side_fork();

	if (!client) {
		route_open(&self->a, &variant->route, false, (struct side_attr){});
		last.from = stream_in(&self->a, NULL);
		must(weft_stream_connect(last.from, &name, -1));
		must(weft_stream_send(last.from, patterned(last.total, last.seed), last.total, 0));
		raise(SIGKILL);
	}
	last.to = accepted_at(listener);
	last.sent = last.total;
	ASSERT_EQ(128 + SIGKILL, side_wait(client));
	ASSERT_TRUE(complete(&last, 1, 3000));
	ASSERT_EQ(-ECONNRESET, weft_stream_recv(last.to, &name, 1, 0));
	ASSERT_EQ(-ECONNRESET, send_error(last.to));
	ASSERT_EQ(POLLHUP, weft_stream_poll(last.to, 0));
	ASSERT_EQ(0, weft_stream_close(last.to));
	ASSERT_EQ(0, weft_stream_close(listener));
}

/* The result of @call, which may run out of memory once */
#define twice(call) ({						\
	int last_, tries_ = 0;					\
								\
	while ((last_ = (call)) == -ENOMEM && ++tries_ < 2)	\
		;						\
	last_;							\
})

/* Whether a whole conversation works. Only a connect may be lost for want of memory. */
static bool lives_through(const struct side *a, const struct side *b)
{
	struct weft_name name = name_at(b->name.ip, 0);
	static char out[2 * RING], in[2 * RING];
	struct weft_stream *listener;
	size_t sent = 0, got = 0;
	struct ends ends;
	int len;

	test_fill(out, sizeof(out), 7);
	must(twice(weft_stream_open(b->domain, &listener)));
	must(twice(weft_stream_listen(listener, &name, 0)));
	name = name_of(listener);
	must(twice(weft_stream_open(a->domain, &ends.client)));
	must(weft_stream_set(ends.client, WEFT_STREAM_SEND_SIZE, RING));
	must(weft_stream_set(ends.client, WEFT_STREAM_RECV_SIZE, RING));
	if (twice(weft_stream_connect(ends.client, &name, 0)) != -EINPROGRESS)
		return false;
	ends.server = request_at(listener);
	must(weft_stream_set(ends.server, WEFT_STREAM_RECV_SIZE, RING));
	must(twice(weft_stream_accept(ends.server)));
	must(answer(ends.client));

	while (got < sizeof(in)) {
		len = twice(weft_stream_send(ends.client, out + sent, sizeof(out) - sent, NOW));
		sent += len == -EAGAIN ? 0 : must(len);
		if (got < sent)
			got += must(insist(weft_stream_recv(ends.server, in + got, sizeof(in) - got,
							    NOW)));
		progress();
	}
	must(twice(weft_stream_shutdown(ends.client)));
	len = next_read(ends.server);
	must(insist(weft_stream_drain(ends.client, 0)));
	part(ends);
	must(weft_stream_close(listener));
	return !len && test_matches(in, sizeof(in), 7);
}

TEST_F(fault, any_allocation_may_fail_without_harm)
{
	unsigned long n = 0;

	do {
		test_fail_allocation(++n);
		ASSERT_TRUE(lives_through(&self->a, &self->b)) TH_LOG("allocation %lu", n);
	} while (test_allocation_failed());
	test_fail_allocation(0);
	ASSERT_GT(n, 10);
}

PAIR_FIXTURE(mailbox);
ON_LOCAL(mailbox);

TEST_F(mailbox, credit_that_found_no_memory_is_given_later)
{
	struct ends ends = join(&self->a, (size_t[]){ 64, MIB, 4, 1024 }, &self->b, NULL);
	char buf[WEFT_STREAM_SIZE_MIN] = {};

	/* With its mailbox full, the server needs memory to say anything. */
	ASSERT_EQ(sizeof(buf), weft_stream_send(ends.client, buf, sizeof(buf), 0));
	while (weft_stream_send(ends.server, "x", 1, NOW) == 1)
		;
	test_fail_allocation(1);
	ASSERT_EQ(sizeof(buf), weft_stream_recv(ends.server, buf, sizeof(buf), 0));
	ASSERT_TRUE(test_allocation_failed());
	ASSERT_TRUE(soon(weft_stream_recv(ends.server, buf, 1, NOW) == -EAGAIN &&
			 weft_stream_poll(ends.client, POLLOUT) == POLLOUT));
	part(ends);
}

TEST_F(mailbox, an_accept_that_keeps_finding_no_memory_holds_no_more_of_it)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 0), *caller;
	size_t heap;

	side_pause(&self->b);
	caller = call(&self->a, NULL, name_of(listener));
	heap = holdings().heap;
	for (int i = 0; i < 100; i++) {
		/* The first is for the peer. */
		test_fail_allocation(2);
		weft_progress(self->b.domain);
		ASSERT_TRUE(test_allocation_failed());
	}
	test_fail_allocation(0);
	EXPECT_GE(heap + KIB, holdings().heap);
	side_resume(&self->b);
	ASSERT_EQ(0, weft_stream_close(caller));
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(mailbox, deleting_the_job_ends_every_wait)
{
	struct weft_stream *listener, *caller, *stream;
	struct ends ends;

	ASSERT_EQ(0, raw_job_add(&net.node[0], 7, 0, 0, 0));
	REOPEN_A(.domain = { .flags = WEFT_DOMAIN_JOB, .job = 7 });
	listener = listener_in(&self->a, NULL, 0);
	ends = join_at(&self->a, NULL, listener);
	caller = call(&self->a, NULL, self->a.name);
	ASSERT_EQ(0, raw_job_del(&net.node[0], 7));
	EXPECT_EQ(-ESHUTDOWN, weft_stream_incoming(listener, &stream, 0));
	EXPECT_GT(0, weft_stream_recv(ends.server, &stream, 1, 0));
	EXPECT_GT(0, weft_stream_send(ends.client, "x", 1, 0));
	EXPECT_NE(-EINPROGRESS, answer(caller));
	EXPECT_EQ(POLLHUP, weft_stream_poll(listener, POLLIN));
	part(ends);
	ASSERT_EQ(0, weft_stream_close(caller));
	ASSERT_EQ(0, weft_stream_close(listener));
}

PAIR_FIXTURE(network);
ON_WIRE(network);

TEST_F(network, a_put_may_overtake_the_welcome_and_earlier_messages)
{
	struct weft_stream *stream = call(&self->a, modest, self->b.name);
	struct stream_terms terms;
	struct weft_peer *peer = hear(&self->b, &terms).peer;
	struct weft_span span = { .addr = 1, .len = 4, .key = be64toh(terms.key) };
	char buf[10];

	ASSERT_EQ(STREAM_HAS_KEY, terms.flags);
	ASSERT_EQ(0, weft_putv(peer, OP("late", 4, .flags = WEFT_OP_DATA, .data = 1), &span, 1));
	ASSERT_EQ(0, next(&self->b).status);
	linger();
	offer(peer, STREAM_WELCOME, &good_terms);
	ASSERT_EQ(0, answer(stream));
	ASSERT_EQ(-EAGAIN, weft_stream_recv(stream, buf, sizeof(buf), NOW));
	say(peer, STREAM_BYTES, 0, 0, 1);
	ASSERT_EQ(5, insist(weft_stream_recv(stream, buf, sizeof(buf), NOW)));
	ASSERT_EQ(0, memcmp(buf, "\0late", 5));
	ASSERT_EQ(0, weft_stream_close(stream));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
