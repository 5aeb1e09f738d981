// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The provider's connected endpoints. a connects, and b listens and accepts. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/fabric.h"

#define DATA_MAX	256

PARTY_FIXTURE(connections);

struct event {
	uint32_t type;
	int err;
	struct fid *fid;
	struct fi_info *info;
	size_t len;
	char data[DATA_MAX];
};

static long read_event(struct party *party, uint32_t *type, void *buf, size_t len)
{
	for (int i = 0; i < PARTIES_MAX; i++) {
		if (parties[i])
			fi_eq_read(parties[i]->eq, type, buf, len, FI_PEEK);
	}
	return fi_eq_read(party->eq, type, buf, len, 0);
}

static struct event next_event(struct party *party)
{
	struct fi_eq_cm_entry *entry = malloc(sizeof(*entry) + DATA_MAX);
	struct event event = {};
	struct fi_eq_err_entry error = { .err_data = event.data, .err_data_size = DATA_MAX };
	long ret = patiently(read_event(party, &event.type, entry, sizeof(*entry) + DATA_MAX));

	if (ret == -FI_EAVAIL) {
		must(fi_eq_readerr(party->eq, &error, 0));
		event.err = error.err;
		event.fid = error.fid;
		event.len = error.err_data_size;
	} else {
		event.len = must(ret) - sizeof(*entry);
		event.fid = entry->fid;
		event.info = entry->info;
		memcpy(event.data, entry->data, event.len);
	}
	free(entry);
	return event;
}

static struct fid_pep *prepare(struct party *a, struct party *b, int node)
{
	struct fid_pep *pep;

	party_open(a, (struct party_attr){ .type = FI_EP_MSG });
	party_prepare(b, (struct party_attr){ .type = FI_EP_MSG, .node = node });
	must(fi_passive_ep(b->fabric, b->info, &pep, NULL));
	must(fi_pep_bind(pep, &b->eq->fid, 0));
	must(fi_listen(pep));
	return pep;
}

static void request(struct party *a, struct fid *to, const void *data, size_t len)
{
	struct sockaddr_in6 name = name_of(to);

	must(fi_connect(a->ep, &name, data, len));
}

static void accept_next(struct party *b)
{
	struct fi_info *info = next_event(b).info;

	party_enable(b, info);
	fi_freeinfo(info);
	must(fi_accept(b->ep, NULL, 0));
}

static bool both_connected(struct party *a, struct party *b)
{
	return next_event(a).type == FI_CONNECTED && next_event(b).type == FI_CONNECTED;
}

/* The listener is closed before the answer has been seen. */
static bool establish(struct party *a, struct party *b, int node)
{
	struct fid_pep *pep = prepare(a, b, node);

	request(a, &pep->fid, NULL, 0);
	accept_next(b);
	CLOSE(pep);
	return both_connected(a, b);
}

TEST_F(connections, data_goes_with_the_request_and_the_acceptance)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct sockaddr_in6 listening = name_of(&pep->fid), peer = {}, own;
	char *data = patterned(DATA_MAX + 1, 1);
	size_t len = sizeof(peer);
	struct event event;

	ASSERT_EQ(-FI_ENOTCONN, fi_send(self->a.ep, data, 1, NULL, 0, NULL));
	ASSERT_EQ(-FI_EINVAL, fi_connect(self->a.ep, &listening, data, DATA_MAX + 1));
	request(&self->a, &pep->fid, data, DATA_MAX);
	event = next_event(&self->b);
	ASSERT_EQ(FI_CONNREQ, event.type);
	ASSERT_EQ(&pep->fid, event.fid);
	ASSERT_EQ(DATA_MAX, event.len);
	ASSERT_TRUE(test_matches(event.data, DATA_MAX, 1));
	party_enable(&self->b, event.info);
	fi_freeinfo(event.info);
	ASSERT_EQ(-FI_EINVAL, fi_accept(self->b.ep, data, DATA_MAX + 1));
	must(fi_accept(self->b.ep, "yes", 4));

	event = next_event(&self->a);
	ASSERT_EQ(FI_CONNECTED, event.type);
	ASSERT_STREQ("yes", event.data);
	ASSERT_EQ(&self->b.ep->fid, next_event(&self->b).fid);
	must(fi_getpeer(self->a.ep, &peer, &len));
	own = name_of(&self->b.ep->fid);
	ASSERT_EQ(0, memcmp(&listening, &peer, len));
	ASSERT_EQ(0, memcmp(&listening, &own, len));
	ASSERT_EQ(-FI_EISCONN, fi_connect(self->a.ep, &listening, NULL, 0));
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE) && carries(&self->b, &self->a, 8));
	CLOSE(pep);
	free(data);
}

TEST_F(connections, a_rejection_carries_data)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct event event;

	request(&self->a, &pep->fid, NULL, 0);
	event = next_event(&self->b);
	must(fi_reject(pep, event.info->handle, "no", 3));
	ASSERT_EQ(-FI_EINVAL, fi_reject(pep, event.info->handle, NULL, 0));
	fi_freeinfo(event.info);
	CLOSE(pep);
	event = next_event(&self->a);
	ASSERT_EQ(FI_ECONNREFUSED, event.err);
	ASSERT_EQ(&self->a.ep->fid, event.fid);
	ASSERT_STREQ("no", event.data);
}

TEST_F(connections, a_listener_that_is_closed_or_closes_or_is_none_refuses)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct sockaddr_in6 name = name_of(&pep->fid);
	struct fi_info *info;
	struct fid_ep *late;

	request(&self->a, &pep->fid, NULL, 0);
	info = next_event(&self->b).info;
	CLOSE(pep);
	ASSERT_EQ(-FI_EINVAL, fi_endpoint(self->b.domain, info, &late, NULL));
	ASSERT_EQ(0, fi_close(info->handle));
	fi_freeinfo(info);
	ASSERT_EQ(FI_ECONNREFUSED, next_event(&self->a).err);

	CLOSE(self->a.ep);
	party_enable(&self->a, self->a.info);
	must(fi_connect(self->a.ep, &name, NULL, 0));
	ASSERT_EQ(FI_ECONNREFUSED, next_event(&self->a).err);

	CLOSE(self->a.ep);
	party_enable(&self->a, self->a.info);
	party_close(&self->b);
	party_open(&self->b, (struct party_attr){ .node = variant->node });
	request(&self->a, &self->b.ep->fid, NULL, 0);
	ASSERT_EQ(FI_ECONNREFUSED, next_event(&self->a).err);
}

TEST_F(connections, both_sides_see_a_shutdown_after_the_last_message)
{
	char in[2][8];

	ASSERT_TRUE(establish(&self->a, &self->b, variant->node));
	for (int i = 0; i < 2; i++)
		must(fi_recv(self->b.ep, in[i], 8, NULL, 0, in[i]));
	must(patiently(fi_inject(self->a.ep, "last", 5, 0)));
	must(fi_shutdown(self->a.ep, 0));
	ASSERT_EQ(FI_SHUTDOWN, next_event(&self->a).type);
	ASSERT_EQ(FI_SHUTDOWN, next_event(&self->b).type);
	ASSERT_EQ(5, next(&self->b).len);
	ASSERT_EQ(FI_ECANCELED, next(&self->b).err);
	ASSERT_EQ(-FI_ENOTCONN, fi_inject(self->a.ep, "x", 1, 0));
	ASSERT_EQ(-FI_ENOTCONN, fi_inject(self->b.ep, "x", 1, 0));
}

TEST(a_close_does_not_overtake_what_was_sent_before_it_on_another_connection)
{
	struct fid_ep *clients[2], *servers[2];
	struct fi_cq_tagged_entry none;
	struct party a, b;
	struct fid_pep *pep = prepare(&a, &b, 0);

	for (int i = 0; i < 2; i++) {
		if (i)
			party_enable(&a, a.info);
		request(&a, &pep->fid, NULL, 0);
		accept_next(&b);
		ASSERT_TRUE(both_connected(&a, &b));
		clients[i] = a.ep;
		servers[i] = b.ep;
		must(fi_recv(a.ep, NULL, 0, NULL, 0, NULL));
		must(fi_recv(a.ep, NULL, 0, NULL, 0, NULL));
	}
	/* After a sleep, a looks at a connection only when it has been told to. */
	ASSERT_EQ(-FI_EAGAIN, fi_cq_sread(a.cq, &none, 1, NULL, 20));
	for (int i = 0; i < 2; i++)
		must(fi_inject(servers[i], NULL, 0, 0));
	for (int i = 0; i < 2; i++)
		must(fi_close(&servers[i]->fid));
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(i < 2 ? 0 : FI_ECANCELED, next(&a).err);
	for (int i = 0; i < 2; i++)
		must(fi_close(&clients[i]->fid));
}

TEST_F(connections, accepting_a_request_that_was_abandoned_ends_in_a_shutdown)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct fi_info *info;

	request(&self->a, &pep->fid, NULL, 0);
	info = next_event(&self->b).info;
	must(fi_shutdown(self->a.ep, 0));
	party_enable(&self->b, info);
	fi_freeinfo(info);
	must(fi_accept(self->b.ep, NULL, 0));
	ASSERT_EQ(FI_CONNECTED, next_event(&self->b).type);
	ASSERT_EQ(FI_SHUTDOWN, next_event(&self->b).type);
	CLOSE(pep);
}

TEST_F(connections, a_close_wakes_the_peer_with_a_shutdown)
{
	struct fi_eq_cm_entry entry;
	uint32_t type;

	ASSERT_TRUE(establish(&self->a, &self->b, variant->node));
	ASSERT_EQ(-FI_EAGAIN, fi_eq_sread(self->a.eq, &type, &entry, sizeof(entry), 10, 0));
	CLOSE(self->b.ep);
	must(fi_eq_sread(self->a.eq, &type, &entry, sizeof(entry), PATIENCE_MS, 0));
	ASSERT_EQ(FI_SHUTDOWN, type);
}

TEST_F(connections, accepting_a_client_that_has_gone_fails)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct fi_info *info;

	request(&self->a, &pep->fid, NULL, 0);
	info = next_event(&self->b).info;
	CLOSE(self->a.ep);
	party_enable(&self->b, info);
	fi_freeinfo(info);
	must(fi_accept(self->b.ep, NULL, 0));
	ASSERT_EQ(FI_ECONNREFUSED, next_event(&self->b).err);
	CLOSE(pep);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
