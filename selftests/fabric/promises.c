// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What libfabric's manual promises of fences, threads, cancelling and lost messages. */
/* For one kernel only: other tests make the same calls of the module. */
#include <pthread.h>

#include "support/fabric.h"

#define SENDS		8
#define KEY		5

static ssize_t write_fenced(struct party *from, uint64_t *word, uint64_t flags)
{
	struct fi_msg_rma msg = {
		.msg_iov = &(struct iovec){ word, sizeof(*word) },
		.iov_count = 1,
		.addr = from->peer,
		.rma_iov = &(struct fi_rma_iov){ .len = sizeof(*word), .key = KEY },
		.rma_iov_count = 1,
	};

	return fi_writemsg(from->ep, &msg, FI_FENCE | flags);
}

PARTY_FIXTURE(promise);

/* The receiver's ring is too small for the sends, and it makes no progress. */
TEST(a_fenced_write_waits_for_sends_that_have_ended_but_not_arrived)
{
	uint64_t flag = 0, one = 1;
	static char out[2 * KIB];
	struct party a, b;
	struct fid_mr *mr;

	party_open(&a, (struct party_attr){ .node = 0 });
	party_open(&b, (struct party_attr){ .node = 1 });
	introduce(&a, &b);
	must(fi_mr_reg(b.domain, &flag, sizeof(flag), FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL));
	ASSERT_TRUE(carries(&a, &b, 8));
	parties[1] = NULL;
	for (int i = 0; i < 350; i++)
		ASSERT_EQ(0, patiently(fi_inject(a.ep, out, sizeof(out), a.peer)));
	ASSERT_EQ(0, write_fenced(&a, &one, 0));
	ASSERT_TRUE(raw_eventually(raw_waits(&net.node[0]) & WEFT_WAIT_PEER));
	ASSERT_TRUE(quiet(&a));
	ASSERT_EQ(0, __atomic_load_n(&flag, __ATOMIC_ACQUIRE));

	parties[1] = &b;
	ASSERT_EQ(0, next(&a).err);
	ASSERT_EQ(1, __atomic_load_n(&flag, __ATOMIC_ACQUIRE));
}

TEST_F(promise, the_entry_of_a_fenced_write_follows_those_of_earlier_sends)
{
	uint64_t flag, one = 1;
	struct fid_mr *mr;

	OPEN_BOTH();
	must(fi_mr_reg(self->b.domain, &flag, 8, FI_REMOTE_WRITE, 0, KEY, 0, &mr, NULL));
	ASSERT_EQ(0, write_fenced(&self->a, &one, 0));
	ASSERT_EQ(0, next(&self->a).err);
	parties[1] = NULL;
	for (int i = 0; i < SENDS; i++) {
		must(fi_recv(self->b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		must(patiently(fi_inject(self->a.ep, NULL, 0, self->a.peer)));
	}
	ASSERT_EQ(0, write_fenced(&self->a, &one, FI_REMOTE_CQ_DATA));
	ASSERT_EQ(0, next(&self->a).err);

	parties[1] = &self->b;
	for (int i = 0; i < SENDS; i++)
		ASSERT_TRUE(next(&self->b).flags & FI_RECV);
	ASSERT_TRUE(next(&self->b).flags & FI_REMOTE_WRITE);
	CLOSE(mr);
}

static struct {
	struct party *party;
	unsigned int round;
	bool over;
} other;

static void *signal_each_round(void *unused)
{
	uint64_t state = test_seed();

	for (unsigned int seen = 0; !__atomic_load_n(&other.over, __ATOMIC_ACQUIRE);) {
		if (__atomic_load_n(&other.round, __ATOMIC_ACQUIRE) == seen)
			continue;
		seen++;
		for (uint64_t n = test_below(&state, 1ULL << test_below(&state, 14)); n; n--)
			__atomic_signal_fence(__ATOMIC_SEQ_CST);
		must(fi_cq_signal(other.party->cq));
	}
	return NULL;
}

/* A wake-up that is lost leaves it waiting for good. */
TEST(under_thread_domain_every_signal_ends_a_wait)
{
	struct fi_cq_tagged_entry entry;
	struct party party;
	pthread_t thread;

	party_open(&party, (struct party_attr){ .threading = FI_THREAD_DOMAIN });
	other.party = &party;
	ASSERT_EQ(0, pthread_create(&thread, NULL, signal_each_round, NULL));
	for (int i = 0; i < 1500; i++) {
		__atomic_add_fetch(&other.round, 1, __ATOMIC_RELEASE);
		ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(party.cq, &entry, 1, NULL, -1));
	}
	__atomic_store_n(&other.over, true, __ATOMIC_RELEASE);
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

/* The tables that it makes grow are those that transfers read. */
static void *make_control_calls(void *unused)
{
	struct sockaddr_in6 name = name_of(&other.party->ep->fid), found;
	struct fid_mr *mr;

	for (uint16_t port = 1; port < 3000; port++) {
		size_t len = sizeof(found);
		fi_addr_t addr;

		name.sin6_port = htons(port);
		addr = insert(other.party, name);
		must(fi_av_lookup(other.party->av, addr, &found, &len));
		if (found.sin6_port != name.sin6_port)
			test_die("address %u is another's", port);
		if (port % 3 == 0)
			must(fi_av_remove(other.party->av, &addr, 1, 0));
		if (port % 64)
			continue;
		must(fi_mr_reg(other.party->domain, &len, 8, FI_REMOTE_READ, 0, port, 0, &mr,
			       NULL));
		CLOSE(mr);
	}
	__atomic_store_n(&other.over, true, __ATOMIC_RELEASE);
	return NULL;
}

TEST(under_thread_domain_another_thread_may_make_control_calls)
{
	struct party a, b;
	pthread_t thread;

	party_open(&a, (struct party_attr){ .threading = FI_THREAD_DOMAIN });
	party_open(&b, (struct party_attr){ .threading = FI_THREAD_DOMAIN });
	introduce(&a, &b);
	other.party = &a;
	ASSERT_EQ(0, pthread_create(&thread, NULL, make_control_calls, NULL));
	while (!__atomic_load_n(&other.over, __ATOMIC_ACQUIRE))
		ASSERT_TRUE(carries(&a, &b, 8) && carries(&b, &a, 8));
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

TEST_F(promise, a_cancelled_send_ends_and_matches_nothing_unless_it_has_been_claimed)
{
	struct fi_msg_tagged peek = { .addr = FI_ADDR_UNSPEC, .tag = 1, .context = &peek };
	void *out = patterned(LARGE, 1);

	OPEN_BOTH();
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	must(fi_tsend(self->a.ep, out, LARGE, NULL, self->a.peer, 1, out));
	ASSERT_EQ(0, fi_cancel(&self->a.ep->fid, out));
	ASSERT_EQ(FI_ECANCELED, next(&self->a).err);
	must(fi_trecvmsg(self->b.ep, &peek, FI_PEEK));
	ASSERT_EQ(FI_ENOMSG, next(&self->b).err);

	must(fi_tsend(self->a.ep, out, LARGE, NULL, self->a.peer, 1, out));
	do
		must(fi_trecvmsg(self->b.ep, &peek, FI_PEEK | FI_CLAIM));
	while (next(&self->b).err);
	ASSERT_EQ(0, fi_cancel(&self->a.ep->fid, out));
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	must(fi_trecvmsg(self->b.ep, &peek, FI_CLAIM | FI_DISCARD));
	ASSERT_EQ(0, next(&self->a).err);
	free(out);
}

TEST_F(promise, injects_that_are_lost_make_an_error_entry_with_no_context)
{
	struct fi_cq_err_entry entry;

	OPEN_BOTH();
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	ASSERT_EQ(0, fi_inject(self->a.ep, "x", 1, self->a.peer));
	party_close(&self->b);
	entry = next(&self->a);
	ASSERT_EQ(FI_ECONNRESET, entry.err);
	ASSERT_EQ(NULL, entry.op_context);
	ASSERT_EQ(FI_SEND, entry.flags);
}

TEST(after_a_gap_a_peer_is_reached_again_by_inserting_its_address_anew)
{
	struct party a, b;

	test_net_create(&net, 2);
	party_open(&a, (struct party_attr){ .node = 0 });
	party_open(&b, (struct party_attr){ .node = 1 });
	introduce(&a, &b);
	ASSERT_TRUE(carries(&a, &b, 8));
	test_node_blackhole(&net.node[1], true);
	ASSERT_EQ(0, fi_inject(a.ep, "x", 1, a.peer));
	test_node_death_ms(&net.node[0], WEFT_TIMEOUT_MIN_MS);
	ASSERT_EQ(FI_SEND, next(&a).flags);
	ASSERT_EQ(FI_RECV, next(&a).flags);
	test_node_death_ms(&net.node[0], WEFT_TIMEOUT_MAX_MS);
	test_node_blackhole(&net.node[1], false);
	ASSERT_EQ(-FI_ETIMEDOUT, patiently(fi_inject(a.ep, "y", 1, a.peer)));
	ASSERT_EQ(FI_ECONNRESET, next(&b).err);

	must(fi_av_remove(a.av, &a.peer, 1, 0));
	a.peer = insert(&a, name_of(&b.ep->fid));
	ASSERT_EQ(0, patiently(fi_inject(a.ep, "z", 1, a.peer)));
	ASSERT_EQ(FI_ECONNABORTED, next(&b).err);
}

int main(int argc, char **argv)
{
	setenv("WEFT_LOG", "none", 0);
	return fabric_main(argc, argv);
}
