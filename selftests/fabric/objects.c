// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The provider's address vectors, waits, progress, scalable endpoints and jobs. */
/* For one kernel only: other tests make the same calls of the module. */
#include <pthread.h>
#include <poll.h>
#include <sys/resource.h>

#include "support/fabric.h"

#define CONTEXTS	3
#define JOB		77

PARTY_FIXTURE(objects);

static const char *text_of(struct party *party, fi_addr_t addr)
{
	size_t len = sizeof(struct sockaddr_in6), room = 64;
	struct sockaddr_in6 name;
	static char text[64];

	return fi_av_lookup(party->av, addr, &name, &len) ? "" :
	       fi_av_straddr(party->av, &name, text, &room);
}

TEST(an_address_vector_takes_names_and_reuses_indices)
{
	struct sockaddr_in bad[2] = { [1] = { AF_INET, htons(9), { htonl(0x0a580002) }, {} } };
	fi_addr_t addrs[4];
	struct party a;
	int errors[2];

	party_open(&a, (struct party_attr){});
	ASSERT_EQ(4, fi_av_insertsym(a.av, "10.88.0.255", 2, "7", 2, addrs, 0, NULL));
	ASSERT_STREQ("fi_sockaddr_in://10.88.1.0:8", text_of(&a, addrs[3]));
	must(fi_av_remove(a.av, &addrs[1], 1, 0));
	ASSERT_EQ(-FI_EINVAL, fi_av_remove(a.av, &addrs[1], 1, 0));
	ASSERT_EQ(-FI_EINVAL, fi_inject(a.ep, "x", 1, addrs[1]));
	ASSERT_EQ(-FI_EINVAL, fi_inject(a.ep, "x", 1, FI_ADDR_UNSPEC));
	ASSERT_EQ(1, fi_av_insertsvc(a.av, "localhost", "80", addrs, 0, NULL));
	ASSERT_STREQ("fi_sockaddr_in://127.0.0.1:80", text_of(&a, 1));
	ASSERT_EQ(1, fi_av_insertsvc(a.av, "fi_sockaddr_in6://[fd88::2]:9", NULL, addrs, 0, NULL));
	ASSERT_STREQ("fi_sockaddr_in6://[fd88::2]:9", text_of(&a, 4));
	ASSERT_EQ(0, fi_av_insertsvc(a.av, "10.88.0.2", "65536", addrs, 0, NULL));
	ASSERT_EQ(1, fi_av_insert(a.av, bad, 2, addrs, FI_SYNC_ERR, errors));
	ASSERT_EQ(FI_ADDR_NOTAVAIL, addrs[0]);
	ASSERT_EQ(FI_EINVAL, errors[0]);
	ASSERT_STREQ("fi_sockaddr_in://10.88.0.2:9", text_of(&a, addrs[1]));
}

TEST(objects_are_used_and_closed_in_order)
{
	struct fid_ep *ep;
	struct party a;
	size_t len = 0;

	party_open(&a, (struct party_attr){ .counted = true });
	ASSERT_EQ(-FI_EBUSY, fi_close(&a.cq->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a.av->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a.sent->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a.domain->fid));
	ASSERT_EQ(-FI_EBUSY, fi_close(&a.fabric->fid));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_ep_bind(a.ep, &a.cq->fid, FI_RECV));
	must(fi_endpoint(a.domain, a.info, &ep, NULL));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_inject(ep, NULL, 0, 0));
	ASSERT_EQ(-FI_ENOAV, fi_enable(ep));
	ASSERT_EQ(-FI_ETOOSMALL, fi_getname(&ep->fid, NULL, &len));
	ASSERT_EQ(sizeof(struct sockaddr_in), len);
	CLOSE(ep);
	party_close(&a);
}

static bool readable(struct fid *fid, int timeout_ms)
{
	int fd;

	must(fi_control(fid, FI_GETWAIT, &fd));
	return test_readable(fd, timeout_ms);
}

static bool arm(struct party *party, struct fid *fid)
{
	return !patiently(fi_trywait(party->fabric, &fid, 1)) && !readable(fid, 20);
}

TEST_F(objects, descriptors_turn_readable_for_a_message)
{
	struct fi_cq_tagged_entry entry;
	struct fid *fids[2];
	char in[8];

	OPEN_BOTH(.counted = true);
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	fids[0] = &self->b.cq->fid;
	fids[1] = &self->b.received->fid;
	for (uint64_t i = 0; i < 2; i++) {
		must(fi_recv(self->b.ep, in, 8, NULL, FI_ADDR_UNSPEC, in));
		settle();
		ASSERT_TRUE(arm(&self->b, fids[i]));
		must(fi_inject(self->a.ep, "x", 1, self->a.peer));
		ASSERT_TRUE(readable(fids[i], PATIENCE_MS));
		ASSERT_EQ(1, fi_cq_sread(self->b.cq, &entry, 1, NULL, PATIENCE_MS));
		ASSERT_EQ(2 + i, fi_cntr_read(self->b.received));
	}
	must(fi_cq_signal(self->b.cq));
	ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(self->b.cq, &entry, 1, NULL, -1));
}

TEST(an_event_queue_carries_the_callers_events)
{
	struct fi_eq_entry out = { .data = 5 }, in;
	struct fid *fid;
	struct party a;
	uint32_t type;

	party_prepare(&a, (struct party_attr){});
	fid = &a.eq->fid;
	ASSERT_TRUE(arm(&a, fid));
	ASSERT_EQ(sizeof(out), fi_eq_write(a.eq, FI_NOTIFY, &out, sizeof(out), 0));
	ASSERT_TRUE(readable(fid, 0));
	ASSERT_EQ(-FI_EAGAIN, fi_trywait(a.fabric, &fid, 1));
	ASSERT_EQ(-FI_ETOOSMALL, fi_eq_read(a.eq, &type, &in, 1, 0));
	ASSERT_EQ(sizeof(in), fi_eq_read(a.eq, &type, &in, sizeof(in), FI_PEEK));
	ASSERT_EQ(sizeof(in), fi_eq_read(a.eq, &type, &in, sizeof(in), 0));
	ASSERT_EQ(5, in.data);
	ASSERT_TRUE(arm(&a, fid));
}

/* Whether the thread has slept only a few times since the last call: not in a loop of naps */
static bool has_not_napped(void)
{
	static long before;
	struct rusage usage;
	long times;

	getrusage(RUSAGE_THREAD, &usage);
	times = usage.ru_nvcsw - before;
	before = usage.ru_nvcsw;
	return times < 50;
}

static int stage;

/* Ends each of the main thread's three waits, once it sleeps in it. */
static void *wake_sleeper(void *arg)
{
	struct party *party = arg;

	for (int i = 0; i < 3; i++) {
		if (!raw_eventually(load_acquire(&stage) == i && test_asleep(getpid())))
			test_die("wait %d does not sleep", i);
		if (i == 0)
			must(fi_cq_signal(party->cq));
		else if (i == 1)
			must(fi_cntr_add(party->sent, 1));
		else
			must(fi_eq_write(party->eq, FI_NOTIFY, "", 1, 0));
	}
	return NULL;
}

TEST(blocking_waits_sleep)
{
	struct fi_cq_tagged_entry entry;
	pthread_t waker;
	uint64_t start;
	struct party a;
	uint32_t type;

	party_open(&a, (struct party_attr){ .type = FI_EP_MSG, .counted = true });
	has_not_napped();
	start = test_now_ms();
	ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(a.cq, &entry, 1, NULL, test_ms(200)));
	ASSERT_TRUE(has_not_napped());
	ASSERT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(a.sent, 1, test_ms(200)));
	ASSERT_TRUE(has_not_napped());
	ASSERT_EQ(-FI_EAGAIN, fi_eq_sread(a.eq, &type, &entry, sizeof(entry), test_ms(200), 0));
	ASSERT_TRUE(has_not_napped());
	ASSERT_LE(test_ms(600) - 3, test_now_ms() - start);

	ASSERT_EQ(0, pthread_create(&waker, NULL, wake_sleeper, &a));
	ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(a.cq, &entry, 1, NULL, -1));
	store_release(&stage, 1);
	ASSERT_EQ(0, fi_cntr_wait(a.sent, 1, -1));
	store_release(&stage, 2);
	ASSERT_EQ(1, fi_eq_sread(a.eq, &type, &entry, sizeof(entry), -1, 0));
	ASSERT_EQ(0, pthread_join(waker, NULL));
}

TEST_F(objects, automatic_progress_needs_no_calls)
{
	char *out = patterned(LARGE, 1), *in = calloc(1, LARGE);

	OPEN_BOTH(.progress = FI_PROGRESS_AUTO);
	out[LARGE - 1] = 1;
	must(fi_recv(self->b.ep, in, LARGE, NULL, FI_ADDR_UNSPEC, in));
	must(fi_send(self->a.ep, out, LARGE, NULL, self->a.peer, out));
	ASSERT_TRUE(test_eventually(__atomic_load_n(&in[LARGE - 1], __ATOMIC_RELAXED),
				    PATIENCE_MS));
	ASSERT_EQ(LARGE, next(&self->b).len);
	ASSERT_EQ(0, next(&self->a).err);
	free(out);
	free(in);
	self->heap = SIZE_MAX;	/* the C library keeps something of its threads */
}

static void open_scalable(struct party *party, int node, struct fid_ep **tx, struct fid_ep **rx)
{
	party_prepare(party, (struct party_attr){ .node = node });
	party->info->ep_attr->tx_ctx_cnt = CONTEXTS;
	party->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	must(fi_scalable_ep(party->domain, party->info, &party->ep, NULL));
	must(fi_scalable_ep_bind(party->ep, &party->av->fid, 0));
	for (int i = 0; i < CONTEXTS; i++) {
		must(fi_tx_context(party->ep, i, NULL, &tx[i], NULL));
		must(fi_ep_bind(tx[i], &party->cq->fid, FI_TRANSMIT));
		must(fi_enable(tx[i]));
		must(fi_rx_context(party->ep, i, NULL, &rx[i], NULL));
		must(fi_ep_bind(rx[i], &party->cq->fid, FI_RECV));
		must(fi_enable(rx[i]));
	}
	must(fi_enable(party->ep));
}

TEST_F(objects, contexts_reach_each_other_and_speak_for_their_endpoint)
{
	struct fid_ep *tx[2][CONTEXTS], *rx[2][CONTEXTS], *extra;
	fi_addr_t source;
	int in;

	open_scalable(&self->a, 0, tx[0], rx[0]);
	open_scalable(&self->b, variant->node, tx[1], rx[1]);
	introduce(&self->a, &self->b);
	ASSERT_EQ(-FI_EINVAL, fi_tx_context(self->a.ep, CONTEXTS, NULL, &extra, NULL));
	ASSERT_EQ(-FI_EBUSY, fi_rx_context(self->a.ep, 0, NULL, &extra, NULL));
	ASSERT_EQ(-FI_EBUSY, fi_close(&self->a.ep->fid));
	for (int i = 0; i < CONTEXTS * CONTEXTS; i++) {
		fi_addr_t to = fi_rx_addr(self->a.peer, i % CONTEXTS, 4);

		must(patiently(fi_tinject(tx[0][i / CONTEXTS], &i, sizeof(i), to, i / CONTEXTS)));
	}
	for (int i = CONTEXTS * CONTEXTS - 1; i >= 0; i--) {
		must(fi_trecv(rx[1][i % CONTEXTS], &in, sizeof(in), NULL, self->b.peer,
			      i / CONTEXTS, 0, NULL));
		ASSERT_EQ(0, next_from(&self->b, &source).err);
		ASSERT_EQ(i, in);
		ASSERT_EQ(self->b.peer, source);
	}
	for (int i = 0; i < 2 * CONTEXTS; i++) {
		CLOSE(tx[i % 2][i / 2]);
		CLOSE(rx[i % 2][i / 2]);
	}
}

TEST_F(objects, the_last_of_1024_contexts_speaks_for_its_endpoint_even_in_a_write)
{
	struct fid_ep *tx, *rx;
	struct fid_mr *mr;
	fi_addr_t source;
	char byte;

	party_open(&self->b, (struct party_attr){ .node = variant->node });
	CLOSE(self->b.ep);
	CLOSE(self->b.av);
	must(fi_av_open(self->b.domain, &(struct fi_av_attr){ .rx_ctx_bits = 10 }, &self->b.av,
			NULL));
	party_enable(&self->b, self->b.info);
	party_prepare(&self->a, (struct party_attr){});
	ASSERT_EQ(1024, self->a.info->domain_attr->max_ep_tx_ctx);
	self->a.info->ep_attr->tx_ctx_cnt = 1024;
	self->a.info->ep_attr->rx_ctx_cnt = 1024;
	must(fi_scalable_ep(self->a.domain, self->a.info, &self->a.ep, NULL));
	must(fi_scalable_ep_bind(self->a.ep, &self->a.av->fid, 0));
	must(fi_tx_context(self->a.ep, 1023, NULL, &tx, NULL));
	must(fi_rx_context(self->a.ep, 1023, NULL, &rx, NULL));
	must(fi_ep_bind(rx, &self->a.cq->fid, FI_RECV));
	must(fi_enable(tx));
	must(fi_enable(rx));
	introduce(&self->a, &self->b);

	must(fi_mr_reg(self->b.domain, &byte, 1, FI_REMOTE_WRITE, 0, 1, 0, &mr, NULL));
	must(patiently(fi_inject_writedata(tx, "x", 1, 7, self->a.peer, 0, 1)));
	ASSERT_EQ(7, next_from(&self->b, &source).data);
	ASSERT_EQ(self->b.peer, source);
	must(fi_recv(rx, NULL, 0, NULL, self->a.peer, NULL));
	must(patiently(fi_inject(self->b.ep, NULL, 0, fi_rx_addr(self->b.peer, 1023, 10))));
	ASSERT_EQ(0, next(&self->a).err);

	/* Removing the address closes the connections with both. */
	must(fi_av_remove(self->b.av, &self->b.peer, 1, 0));
	must(patiently(raw_count(&net.node[0], WEFT_LIST_VCS) ? -FI_EAGAIN : 0));
	CLOSE(mr);
	CLOSE(tx);
	CLOSE(rx);
}

TEST(an_authorization_key_selects_the_job)
{
	struct party a, b, outsider;
	struct fid_domain *domain;
	struct fid_ep *ep;

	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, raw_job_add(&net.node[i], JOB, 0, 0, 0));
	party_open(&a, (struct party_attr){ .job = JOB });
	party_open(&b, (struct party_attr){ .job = JOB, .node = 1 });
	party_open(&outsider, (struct party_attr){});
	introduce(&a, &b);
	ASSERT_TRUE(carries(&a, &b, 8));
	must(fi_send(outsider.ep, "x", 1, NULL, insert(&outsider, name_of(&b.ep->fid)), NULL));
	ASSERT_EQ(FI_ECONNREFUSED, next(&outsider).err);

	a.info->ep_attr->auth_key = (uint8_t *)strdup("nope");
	a.info->ep_attr->auth_key_size = 4;
	ASSERT_EQ(-FI_EINVAL, fi_endpoint(a.domain, a.info, &ep, NULL));
	a.info->domain_attr->auth_key[1] = 1;
	ASSERT_EQ(-FI_ENOENT, fi_domain(a.fabric, a.info, &domain, NULL));
}

TEST(deleting_the_job_ends_its_receives)
{
	struct party a;

	ASSERT_EQ(0, raw_job_add(&net.node[0], JOB + 1, 0, 0, 0));
	party_open(&a, (struct party_attr){ .job = JOB + 1 });
	must(fi_trecv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, &a));
	ASSERT_EQ(0, raw_job_del(&net.node[0], JOB + 1));
	ASSERT_EQ(FI_ESHUTDOWN, next(&a).err);
	ASSERT_EQ(-FI_ESHUTDOWN, fi_trecv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, &a));
}

TEST(a_receive_from_a_peer_that_has_died_already_fails)
{
	struct sockaddr_in6 name;
	struct party a, b;
	pid_t child;

	party_open(&a, (struct party_attr){});
	name = name_of(&a.ep->fid);
	child = test_fork();
	if (!child) {
		memset(parties, 0, sizeof(parties));
		party_open(&b, (struct party_attr){});
		b.peer = insert(&b, name);
		name = name_of(&b.ep->fid);
		must(patiently(fi_inject(b.ep, &name, sizeof(name), b.peer)));
		pause();
	}
	must(fi_recv(a.ep, &name, sizeof(name), NULL, FI_ADDR_UNSPEC, NULL));
	ASSERT_EQ(0, next(&a).err);
	a.peer = insert(&a, name);
	must(fi_recv(a.ep, NULL, 0, NULL, a.peer, NULL));
	test_kill(child);
	ASSERT_EQ(FI_ECONNRESET, next(&a).err);
	must(fi_recv(a.ep, NULL, 0, NULL, a.peer, NULL));
	ASSERT_EQ(FI_ECONNREFUSED, next(&a).err);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
