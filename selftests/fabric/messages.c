// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The provider's sends and receives, and what their completions say. */
/* For one kernel only: other tests make the same calls of the module. */
#include <pthread.h>

#include "support/fabric.h"

#define ANY	FI_ADDR_UNSPEC

PARTY_FIXTURE(messages);

static long send_flagged(struct party *party, void *buf, size_t len, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg msg = { &iov, NULL, 1, party->peer, buf, 0 };

	return patiently(fi_sendmsg(party->ep, &msg, flags));
}

static long recv_flagged(struct party *party, void *buf, size_t len, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg msg = { &iov, NULL, 1, ANY, buf, 0 };

	return fi_recvmsg(party->ep, &msg, flags);
}

TEST_F(messages, all_sizes_arrive_whole_over_ipv6)
{
	OPEN_BOTH(.ipv6 = true);
	for (size_t len = 0; len < MIB; len = 5 * len + 1)
		ASSERT_TRUE(carries(&self->a, &self->b, len));
}

TEST_F(messages, a_receive_with_no_buffer_has_no_room_whatever_its_length)
{
	OPEN_BOTH();
	for (size_t len = 0; len < 2; len++) {
		must(fi_recv(self->b.ep, NULL, 256, NULL, ANY, NULL));
		must(patiently(fi_inject(self->a.ep, "x", len, self->a.peer)));
		ASSERT_EQ(len ? FI_ETRUNC : 0, next(&self->b).err);
	}
}

TEST_F(messages, datagrams_arrive)
{
	OPEN_BOTH(.type = FI_EP_DGRAM);
	ASSERT_TRUE(carries(&self->a, &self->b, 1));
	ASSERT_TRUE(carries(&self->b, &self->a, self->a.info->ep_attr->max_msg_size));
}

TEST_F(messages, completions_describe_the_message_and_its_source)
{
	char out[40] = "hello", in[50];
	struct fi_cq_err_entry got;
	fi_addr_t source;

	OPEN_BOTH();
	must(fi_trecv(self->b.ep, in, sizeof(in), NULL, ANY, 0, ~0ULL, in));
	must(fi_tsenddata(self->a.ep, out, sizeof(out), NULL, ~1ULL, self->a.peer, ~2ULL, out));
	got = next(&self->a);
	ASSERT_EQ(&out[0], got.op_context);
	ASSERT_EQ(FI_SEND | FI_TAGGED, got.flags);
	got = next_from(&self->b, &source);
	ASSERT_EQ(&in[0], got.op_context);
	ASSERT_EQ(FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA, got.flags);
	ASSERT_EQ(sizeof(out), got.len);
	ASSERT_EQ(~1ULL, got.data);
	ASSERT_EQ(~2ULL, got.tag);
	ASSERT_EQ(self->b.peer, source);
	ASSERT_STREQ("hello", in);

	must(fi_av_remove(self->b.av, &self->b.peer, 1, 0));
	must(fi_recv(self->b.ep, in, sizeof(in), NULL, ANY, in));
	must(fi_inject(self->a.ep, out, 1, self->a.peer));
	ASSERT_EQ(FI_RECV | FI_MSG, next_from(&self->b, &source).flags);
	ASSERT_EQ(FI_ADDR_NOTAVAIL, source);
}

TEST_F(messages, each_format_fills_exactly_its_entries)
{
	const size_t sizes[] = { 0, 8, 24, 40, 48 };

	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		size_t words = sizes[format] / 8;
		uint64_t *entries = calloc(2, sizes[format]);

		OPEN_BOTH(.format = format);
		for (uintptr_t i = 1; i <= 2; i++)
			must(fi_send(self->a.ep, "abc", 3, NULL, self->a.peer, (void *)i));
		for (long n = 0; n < 2;)
			n += must(patiently(fi_cq_read(self->a.cq, entries + n * words, 2 - n)));
		ASSERT_EQ(1, entries[0]);
		ASSERT_EQ(2, entries[words]);
		if (words > 1)
			ASSERT_EQ(FI_SEND | FI_MSG, entries[words + 1]);
		free(entries);
		party_close(&self->a);
		party_close(&self->b);
	}
}

TEST_F(messages, vectors_are_gathered_and_scattered)
{
	char *out = patterned(LARGE, 1), *in = calloc(1, LARGE);
	struct iovec from[] = { { out, 3 }, { out + 3, 0 }, { out + 3, LARGE - 3 } };
	struct iovec to[9] = { { in, 5000 }, { in + 5000, LARGE - 5000 } };

	OPEN_BOTH();
	ASSERT_EQ(-FI_EINVAL, fi_trecvv(self->b.ep, to, NULL, 9, ANY, 7, 0, in));
	ASSERT_EQ(-FI_EINVAL, fi_tsendv(self->a.ep, to, NULL, 9, self->a.peer, 7, out));
	ASSERT_EQ(-FI_EINVAL, fi_trecvv(self->b.ep, &(struct iovec){ NULL, 1 }, NULL, 1, ANY, 7, 0,
					in));
	must(fi_trecvv(self->b.ep, to, NULL, 2, ANY, 7, 0, in));
	must(fi_tsendv(self->a.ep, from, NULL, 3, self->a.peer, 7, out));
	ASSERT_EQ(LARGE, next(&self->b).len);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	free(out);
	free(in);
}

TEST_F(messages, truncation_is_reported_and_survived)
{
	const size_t lens[] = { 100, LARGE };
	char *out = patterned(LARGE, 1), in[10];

	OPEN_BOTH();
	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry got;

		must(fi_trecv(self->b.ep, in, sizeof(in), NULL, ANY, 5, 0, in));
		must(fi_tsenddata(self->a.ep, out, lens[i], NULL, 9, self->a.peer, 5, out));
		got = next(&self->b);
		ASSERT_EQ(FI_ETRUNC, got.err);
		ASSERT_EQ(sizeof(in), got.len);
		ASSERT_EQ(lens[i] - sizeof(in), got.olen);
		ASSERT_EQ(5, got.tag);
		ASSERT_EQ(9, got.data);
		ASSERT_TRUE(test_matches(in, sizeof(in), 1));
		ASSERT_EQ(0, next(&self->a).err);
	}
	free(out);
}

TEST_F(messages, selective_completion_hides_only_successes_and_counters_see_all)
{
	char word[8] = {}, in[8];

	OPEN_BOTH(.bind_flags = FI_SELECTIVE_COMPLETION, .counted = true);
	must(fi_recv(self->b.ep, in, 8, NULL, ANY, NULL));
	must(recv_flagged(&self->b, in, 8, FI_COMPLETION));
	must(recv_flagged(&self->b, in, 1, 0));
	must(fi_send(self->a.ep, word, 8, NULL, self->a.peer, NULL));
	must(send_flagged(&self->a, word, 8, FI_COMPLETION));
	must(patiently(fi_inject(self->a.ep, word, 8, self->a.peer)));
	ASSERT_EQ(&word[0], next(&self->a).op_context);
	ASSERT_EQ(&in[0], next(&self->b).op_context);
	ASSERT_EQ(FI_ETRUNC, next(&self->b).err);
	ASSERT_TRUE(quiet(&self->a) && quiet(&self->b));
	ASSERT_EQ(3, fi_cntr_read(self->a.sent));
	ASSERT_EQ(2, fi_cntr_read(self->b.received));
	ASSERT_EQ(1, fi_cntr_readerr(self->b.received));
	ASSERT_EQ(0, fi_cntr_wait(self->a.sent, 3, 0));
	ASSERT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(self->a.sent, 4, 0));
}

TEST_F(messages, a_cancelled_receive_ends_once_and_takes_nothing)
{
	char first[8], second[8];
	struct fi_cq_err_entry got;

	OPEN_BOTH();
	must(fi_trecv(self->b.ep, first, 8, NULL, ANY, 1, 0, first));
	must(fi_trecv(self->b.ep, second, 8, NULL, ANY, 1, 0, second));
	must(fi_cancel(&self->b.ep->fid, first));
	must(fi_cancel(&self->b.ep->fid, first));
	got = next(&self->b);
	ASSERT_EQ(FI_ECANCELED, got.err);
	ASSERT_EQ(&first[0], got.op_context);
	must(patiently(fi_tinject(self->a.ep, "x", 1, self->a.peer, 1)));
	ASSERT_EQ(&second[0], next(&self->b).op_context);
	ASSERT_TRUE(quiet(&self->b));
}

TEST_F(messages, delivery_needs_the_peers_node_and_a_match_needs_its_receive)
{
	char *out = patterned(20 * KIB, 1), *in = malloc(20 * KIB);
	struct fi_cq_tagged_entry entry;

	OPEN_BOTH();
	ASSERT_TRUE(carries(&self->a, &self->b, 1));
	for (size_t len = 20; len <= 20 * KIB; len *= 200) {
		test_node_blackhole(&net.node[1], true);
		must(send_flagged(&self->a, out, len, FI_DELIVERY_COMPLETE));
		if (variant->node)
			EXPECT_EQ(-FI_EAGAIN, fi_cq_sread(self->a.cq, &entry, 1, NULL, 30));
		test_node_blackhole(&net.node[1], false);
		/* The peer's process makes no progress meanwhile. */
		ASSERT_EQ(1, fi_cq_sread(self->a.cq, &entry, 1, NULL, test_ms(PATIENCE_MS)));
		must(send_flagged(&self->a, out, len, FI_MATCH_COMPLETE));
		for (int i = 0; i < 2; i++) {
			ASSERT_TRUE(quiet(&self->a));
			must(fi_recv(self->b.ep, in, len, NULL, ANY, in));
			ASSERT_EQ(len, next(&self->b).len);
			ASSERT_TRUE(test_matches(in, len, 1));
		}
		ASSERT_EQ(0, next(&self->a).err);
	}
	free(out);
	free(in);
}

TEST_F(messages, a_large_delivery_complete_send_needs_no_receive)
{
	char *out = patterned(LARGE, 1), *in = malloc(LARGE);

	OPEN_BOTH();
	must(send_flagged(&self->a, out, LARGE, FI_DELIVERY_COMPLETE));
	ASSERT_EQ(0, next(&self->a).err);
	free(out);
	must(fi_recv(self->b.ep, in, LARGE, NULL, ANY, in));
	ASSERT_EQ(LARGE, next(&self->b).len);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	free(in);
}

TEST_F(messages, a_tagged_multi_receive_takes_only_its_tags_expected_or_not)
{
	uint64_t in[3], other;
	struct iovec iov = { in, sizeof(in) };
	struct fi_msg_tagged msg = { &iov, NULL, 1, ANY, 0x10, 0xf, in, 0 };
	size_t least = 8;

	OPEN_BOTH();
	must(fi_setopt(&self->b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
		       sizeof(least)));
	for (uint64_t tag = 0x11; tag <= 0x13; tag++) {
		must(patiently(fi_tinject(self->a.ep, &tag, 8, self->a.peer, tag)));
		must(patiently(fi_tinject(self->a.ep, &tag, 8, self->a.peer, tag << 4)));
		if (tag > 0x11)
			continue;
		must(fi_trecv(self->b.ep, &other, 8, NULL, ANY, 0x110, 0, NULL));
		ASSERT_EQ(0x110, next(&self->b).tag);
		must(fi_trecvmsg(self->b.ep, &msg, FI_MULTI_RECV));
	}
	for (int i = 0; i < 3; i++) {
		struct fi_cq_err_entry got = next(&self->b);

		ASSERT_EQ(FI_RECV | FI_TAGGED | (i == 2 ? FI_MULTI_RECV : 0), got.flags);
		ASSERT_TRUE(got.buf == &in[i] && got.tag == 0x11ULL + i && in[i] == got.tag);
	}
	ASSERT_TRUE(quiet(&self->b));
}

TEST_F(messages, a_multi_receive_fills_in_order_and_is_released_once)
{
	size_t min = 10, len = 100;
	char first[250], second[250];
	char *out = patterned(len, 1);
	struct fi_cq_err_entry got;

	OPEN_BOTH();
	must(fi_setopt(&self->b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min,
		       sizeof(min)));
	must(patiently(fi_inject(self->a.ep, out, len, self->a.peer)));
	settle();
	must(recv_flagged(&self->b, first, sizeof(first), FI_MULTI_RECV));
	must(recv_flagged(&self->b, second, 205, FI_MULTI_RECV));
	for (int i = 0; i < 3; i++)
		must(patiently(fi_inject(self->a.ep, out, len, self->a.peer)));
	ASSERT_EQ(&first[0], next(&self->b).buf);
	got = next(&self->b);
	ASSERT_EQ(first + len, got.buf);
	ASSERT_EQ(FI_RECV | FI_MSG, got.flags);

	/* The third does not fit, and goes whole to the next buffer. */
	got = next(&self->b);
	ASSERT_EQ(FI_MULTI_RECV, got.flags);
	ASSERT_EQ(&first[0], got.op_context);
	ASSERT_EQ(&second[0], next(&self->b).buf);
	got = next(&self->b);
	ASSERT_EQ(FI_RECV | FI_MSG | FI_MULTI_RECV, got.flags);
	ASSERT_TRUE(test_matches(second + len, len, 1));

	must(recv_flagged(&self->b, first, sizeof(first), FI_MULTI_RECV));
	must(fi_cancel(&self->b.ep->fid, first));
	got = next(&self->b);
	ASSERT_EQ(FI_ECANCELED, got.err);
	ASSERT_TRUE(got.flags & FI_MULTI_RECV);
	must(recv_flagged(&self->b, first, sizeof(first), FI_MULTI_RECV));
	ASSERT_TRUE(quiet(&self->b));
	free(out);
}

TEST_F(messages, a_multi_receive_is_kept_until_its_slowest_message_ends)
{
	char *out = patterned(LARGE, 1), *in = malloc(LARGE + 100);

	OPEN_BOTH();
	must(recv_flagged(&self->b, in, LARGE + 100, FI_MULTI_RECV));
	must(send_flagged(&self->a, out, LARGE, 0));
	must(send_flagged(&self->a, out, 100, 0));
	ASSERT_FALSE(next(&self->b).flags & FI_MULTI_RECV);
	ASSERT_TRUE(next(&self->b).flags & FI_MULTI_RECV);
	ASSERT_TRUE(test_matches(in, LARGE, 1) && test_matches(in + LARGE, 100, 1));
	free(out);
	free(in);
}

TEST_F(messages, an_inject_survives_the_close_of_its_endpoint)
{
	char in[8];

	OPEN_BOTH();
	must(patiently(fi_tinject(self->a.ep, "last", 5, self->a.peer, 3)));
	party_close(&self->a);
	settle();
	must(fi_trecv(self->b.ep, in, 8, NULL, self->b.peer, 3, 0, in));
	ASSERT_EQ(0, next(&self->b).err);
	ASSERT_STREQ("last", in);
}

TEST_F(messages, the_death_of_a_peer_ends_the_receives_directed_at_it)
{
	struct sockaddr_in6 name, own;
	char in[sizeof(name)];
	pid_t child;

	party_open(&self->a, (struct party_attr){});
	own = name_of(&self->a.ep->fid);
	child = test_fork();
	if (!child) {
		struct party doomed;

		parties[0] = NULL;
		party_open(&doomed, (struct party_attr){ .node = variant->node });
		name = name_of(&doomed.ep->fid);
		doomed.peer = insert(&doomed, own);
		must(patiently(fi_inject(doomed.ep, &name, sizeof(name), doomed.peer)));
		for (;;)
			next(&doomed);
	}
	must(fi_recv(self->a.ep, &name, sizeof(name), NULL, ANY, NULL));
	ASSERT_EQ(0, next(&self->a).err);
	must(fi_recv(self->a.ep, in, sizeof(in), NULL, ANY, NULL));
	self->a.peer = insert(&self->a, name);
	must(fi_recv(self->a.ep, in, sizeof(in), NULL, self->a.peer, in));
	test_kill(child);
	ASSERT_EQ(FI_ECONNRESET, next(&self->a).err);

	/* So it does those that come after an attempt to reach it again. */
	ASSERT_EQ(-FI_ECONNREFUSED, patiently(fi_inject(self->a.ep, "x", 1, self->a.peer)));
	must(fi_recv(self->a.ep, in, sizeof(in), NULL, self->a.peer, in));
	ASSERT_EQ(FI_ECONNREFUSED, next(&self->a).err);
	ASSERT_TRUE(quiet(&self->a));
}

struct worker {
	pthread_t thread;
	struct party *a, *b;
	uint64_t tag;
	bool ok;
};

static void reap(struct party *party)
{
	struct fi_cq_tagged_entry entry;

	if (fi_cq_read(party->cq, &entry, 1) == 1)
		__atomic_store_n((bool *)entry.op_context, true, __ATOMIC_RELEASE);
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	worker->ok = true;
	for (uint64_t i = 0, in; i < test_count(300); i++) {
		bool done = false;

		must(fi_trecv(worker->b->ep, &in, 8, NULL, worker->b->peer, worker->tag, 0, &done));
		must(patiently(fi_tinject(worker->a->ep, &i, 8, worker->a->peer, worker->tag)));
		while (!__atomic_load_n(&done, __ATOMIC_ACQUIRE)) {
			reap(worker->b);
			reap(worker->a);
		}
		worker->ok &= in == i;
	}
	return NULL;
}

TEST_F(messages, threads_share_an_endpoint)
{
	struct worker workers[4];

	OPEN_BOTH(.threading = FI_THREAD_SAFE);
	for (int i = 0; i < 4; i++) {
		workers[i] = (struct worker){ .a = &self->a, .b = &self->b, .tag = i };
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < 4; i++) {
		pthread_join(workers[i].thread, NULL);
		ASSERT_TRUE(workers[i].ok);
	}
	self->heap = SIZE_MAX;	/* the C library keeps something of its threads */
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
