// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Shared transmit and receive contexts. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/fabric.h"

#define ANY	FI_ADDR_UNSPEC

PARTY_FIXTURE(shared);

/* Two endpoints of one party, each with its own queue, and the contexts that they share */
struct group {
	struct fid_stx *stx;
	struct fid_ep *srx;
	struct party members[2];
};

static void join(struct group *group, struct party *party, int index, uint64_t bind_flags)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_TAGGED };
	struct party *member = &group->members[index];

	*member = *party;
	must(fi_cq_open(party->domain, &attr, &member->cq, NULL));
	must(fi_endpoint(party->domain, party->info, &member->ep, NULL));
	must(fi_ep_bind(member->ep, &group->stx->fid, 0));
	must(fi_ep_bind(member->ep, &group->srx->fid, 0));
	must(fi_ep_bind(member->ep, &member->cq->fid, FI_SEND | FI_RECV | bind_flags));
	must(fi_ep_bind(member->ep, party->attr.type == FI_EP_MSG ? &party->eq->fid :
								    &party->av->fid, 0));
	must(fi_enable(member->ep));
}

static void group_prepare(struct group *group, struct party *party, struct party_attr attr)
{
	*group = (struct group){};
	party_prepare(party, attr);
	party->info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	party->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	must(fi_stx_context(party->domain, party->info->tx_attr, &group->stx, NULL));
	must(fi_srx_context(party->domain, party->info->rx_attr, &group->srx, NULL));
}

/* The members are the addresses 0 and 1 of @a. */
static void group_open(struct group *group, struct party *a, struct party *b, int node,
		       enum fi_ep_type type)
{
	party_open(a, (struct party_attr){ .type = type });
	group_prepare(group, b, (struct party_attr){ .node = node, .type = type });
	b->peer = insert(b, name_of(&a->ep->fid));
	for (int i = 0; i < 2; i++) {
		join(group, b, i, 0);
		insert(a, name_of(&group->members[i].ep->fid));
	}
}

static void group_close(struct group *group)
{
	for (int i = 0; i < 2; i++) {
		CLOSE(group->members[i].ep);
		CLOSE(group->members[i].cq);
	}
	CLOSE(group->srx);
	CLOSE(group->stx);
}

static void say(struct party *party, fi_addr_t to, uint64_t tag)
{
	must(patiently(fi_tinject(party->ep, &tag, sizeof(tag), to, tag)));
}

static long trecv(struct fid_ep *ep, void *buf, size_t len, uint64_t tag, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg_tagged msg = { &iov, NULL, 1, ANY, tag, 0, buf, 0 };

	return fi_trecvmsg(ep, &msg, flags);
}

/* A peek reports to the first member's queue. */
static bool is_held(struct group *group, uint64_t tag)
{
	uint64_t deadline = test_deadline(PATIENCE_MS);
	int err;

	do {
		progress_all();
		must(trecv(group->srx, NULL, 0, tag, FI_PEEK));
		err = next(&group->members[0]).err;
	} while (err && !test_expired(deadline));
	return !err;
}

TEST_F(shared, a_receive_serves_any_endpoint_and_reports_to_that_ones_queue)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_DGRAM };
	struct group group;
	fi_addr_t source;
	uint64_t in[2];

	for (int t = 0; t < 2; t++) {
		group_open(&group, &self->a, &self->b, variant->node, types[t]);
		for (int i = 0; i < 2; i++)
			must(fi_trecv(group.srx, &in[i], 8, NULL, ANY, 0, ~0ULL, &in[i]));
		for (int i = 1; i >= 0; i--) {
			say(&self->a, i, 10 + i);
			ASSERT_EQ(&in[!i], next_from(&group.members[i], &source).op_context);
			ASSERT_TRUE(in[!i] == 10ULL + i && source == self->b.peer);
			ASSERT_TRUE(carries(&group.members[i], &self->a, 60 * KIB));
		}
		ASSERT_EQ(-FI_EOPNOTSUPP, fi_recv(group.members[0].ep, in, 8, NULL, ANY, NULL));
		ASSERT_EQ(-FI_EBUSY, fi_close(&group.srx->fid));
		ASSERT_EQ(-FI_EBUSY, fi_close(&group.stx->fid));
		group_close(&group);
		party_close(&self->a);
		party_close(&self->b);
	}
}

TEST_F(shared, a_directed_receive_takes_its_senders_messages_at_any_endpoint)
{
	struct group group;
	struct party other;
	uint64_t in;

	group_open(&group, &self->a, &self->b, variant->node, FI_EP_RDM);
	party_open(&other, (struct party_attr){});
	say(&other, insert(&other, name_of(&group.members[1].ep->fid)), 1);
	ASSERT_TRUE(is_held(&group, 1));
	for (int i = 0; i < 2; i++) {
		must(fi_trecv(group.srx, &in, 8, NULL, self->b.peer, 0, ~0ULL, NULL));
		say(&self->a, i, 2);
		ASSERT_EQ(2, next(&group.members[i]).tag);
	}
	/* It is known only now. */
	must(fi_trecv(group.srx, &in, 8, NULL, insert(&self->b, name_of(&other.ep->fid)), 0, ~0ULL,
		      NULL));
	ASSERT_EQ(1, next(&group.members[1]).tag);
	party_close(&other);
	group_close(&group);
}

TEST_F(shared, claims_cancels_and_multi_receives_work_and_a_closed_endpoint_takes_its_messages)
{
	size_t least = 8;
	struct group group;
	uint64_t in[2];

	group_open(&group, &self->a, &self->b, variant->node, FI_EP_RDM);
	say(&self->a, 1, 1);
	ASSERT_TRUE(is_held(&group, 1));
	must(trecv(group.srx, in, 0, 1, FI_PEEK | FI_CLAIM));
	ASSERT_EQ(8, next(&group.members[0]).len);
	must(trecv(group.srx, in, 8, 1, FI_CLAIM));
	ASSERT_EQ(1, next(&group.members[1]).tag);

	must(fi_setopt(&group.srx->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
		       sizeof(least)));
	must(trecv(group.srx, in, sizeof(in), 2, FI_MULTI_RECV));
	say(&self->a, 1, 2);
	ASSERT_EQ(FI_RECV | FI_TAGGED, next(&group.members[1]).flags);
	say(&self->a, 0, 2);
	ASSERT_EQ(FI_RECV | FI_TAGGED | FI_MULTI_RECV, next(&group.members[0]).flags);

	say(&self->a, 1, 3);
	ASSERT_TRUE(is_held(&group, 3));
	CLOSE(group.members[1].ep);
	must(trecv(group.srx, in, 8, 3, 0));
	ASSERT_TRUE(quiet(&group.members[0]));
	must(fi_cancel(&group.srx->fid, in));
	ASSERT_EQ(FI_ECANCELED, next(&group.members[0]).err);
	group_close(&group);
}

TEST_F(shared, each_endpoint_is_selective_or_not_by_itself)
{
	struct group group;
	uint64_t in[3] = {};

	party_open(&self->a, (struct party_attr){});
	group_prepare(&group, &self->b, (struct party_attr){ .node = variant->node });
	/* Receives may be posted before there is any endpoint. */
	for (int i = 0; i < 3; i++)
		must(trecv(group.srx, &in[i], 8, i + 1, i == 2 ? FI_COMPLETION : 0));
	for (int i = 0; i < 2; i++) {
		join(&group, &self->b, i, i ? FI_SELECTIVE_COMPLETION : 0);
		insert(&self->a, name_of(&group.members[i].ep->fid));
	}
	for (int i = 0; i < 3; i++)
		say(&self->a, !!i, i + 1);
	ASSERT_EQ(1, next(&group.members[0]).tag);
	ASSERT_EQ(3, next(&group.members[1]).tag);
	ASSERT_EQ(2, in[1]);
	group_close(&group);
}

TEST_F(shared, a_full_buffers_release_follows_its_last_message_in_the_same_queue)
{
	struct group group;
	char in[100], out[200] = {};

	group_open(&group, &self->a, &self->b, variant->node, FI_EP_RDM);
	must(trecv(group.srx, in, sizeof(in), 1, FI_MULTI_RECV));
	say(&self->a, 1, 1);
	must(patiently(fi_tinject(self->a.ep, out, sizeof(out), 1, 1)));
	ASSERT_EQ(8, next(&group.members[1]).len);
	ASSERT_EQ(FI_MULTI_RECV, next(&group.members[1]).flags);
	group_close(&group);
}

#define LAST_WORDS	200

/* From a transmit context, once the pipe says so. The process then dies. */
static void say_last_words(int node, struct sockaddr_in6 to, int name_pipe, int go_pipe)
{
	struct sockaddr_in6 name;
	struct fid_ep *tx, *rx;
	struct party party;

	memset(parties, 0, sizeof(parties));
	party_prepare(&party, (struct party_attr){ .node = node });
	must(fi_scalable_ep(party.domain, party.info, &party.ep, NULL));
	must(fi_scalable_ep_bind(party.ep, &party.av->fid, 0));
	must(fi_tx_context(party.ep, 0, NULL, &tx, NULL));
	must(fi_rx_context(party.ep, 0, NULL, &rx, NULL));
	must(fi_enable(tx));
	must(fi_enable(rx));
	name = name_of(&party.ep->fid);
	party.peer = insert(&party, to);
	if (write(name_pipe, &name, sizeof(name)) < 0 || read(go_pipe, &name, 1) < 0)
		_exit(1);
	for (int i = 0; i < LAST_WORDS; i++)
		must(patiently(fi_inject(tx, NULL, 0, party.peer)));
	_exit(0);
}

static int have_connected(const struct test_node *node, unsigned int count)
{
	struct weft_vc_info vcs[8];
	int fd = test_node_open(node);
	unsigned int open = 0;

	for (unsigned int i = raw_list(fd, WEFT_LIST_VCS, vcs, sizeof(*vcs), 8); i--;)
		open += vcs[i].state == WEFT_VC_OPEN;
	close(fd);
	return open >= count ? 0 : -FI_EAGAIN;
}

TEST(a_death_fails_directed_receives_only_when_all_its_connections_have_been_read)
{
	struct sockaddr_in6 name;
	struct party party;
	struct group group;
	int names[2], go[2];
	pid_t child;

	group_prepare(&group, &party, (struct party_attr){});
	join(&group, &party, 0, 0);
	join(&group, &party, 1, 0);
	ASSERT_EQ(0, pipe(names) || pipe(go));
	child = test_fork();
	if (!child)
		say_last_words(0, name_of(&group.members[1].ep->fid), names[1], go[0]);
	ASSERT_EQ(sizeof(name), read(names[0], &name, sizeof(name)));
	party.peer = insert(&party, name);
	for (int i = 0; i < LAST_WORDS; i++)
		must(fi_recv(group.srx, NULL, 0, NULL, party.peer, NULL));
	must(fi_recv(group.srx, NULL, 0, NULL, party.peer, &party));
	/* Each member has an idle connection with the sender's first id. */
	must(patiently(have_connected(&net.node[0], 4)));
	settle();
	ASSERT_EQ(1, write(go[1], "", 1));
	ASSERT_EQ(0, test_wait(child));

	for (int i = 0; i < LAST_WORDS; i++)
		ASSERT_EQ(0, next(&group.members[1]).err);
	ASSERT_EQ(FI_ECONNRESET, next(&group.members[0]).err);
}

TEST(a_buffer_comes_back_if_its_endpoint_closes_in_the_middle_of_a_message)
{
	char *out = patterned(LARGE, 1), *in = malloc(LARGE);
	struct fi_cq_err_entry entry;
	struct group group;
	struct party a, b;

	group_open(&group, &a, &b, 1, FI_EP_RDM);
	must(fi_tsend(a.ep, out, LARGE, NULL, 1, 1, NULL));
	ASSERT_TRUE(is_held(&group, 1));
	must(trecv(group.srx, in, LARGE, 1, 0));
	CLOSE(group.members[1].ep);
	entry = next(&group.members[1]);
	ASSERT_TRUE(entry.err == FI_ECANCELED && entry.op_context == in);
}

static uint32_t next_event(struct party *party, struct fi_eq_cm_entry *entry)
{
	uint32_t type;

	must(patiently(fi_eq_read(party->eq, &type, entry, sizeof(*entry), 0)));
	return type;
}

TEST(connections_share_their_receives_and_outlive_each_other)
{
	struct party client, servers[2] = {};
	struct fi_eq_cm_entry entry;
	struct sockaddr_in6 name;
	struct fid_pep *listener;
	struct group group;
	uint64_t in[2];

	group_prepare(&group, &client, (struct party_attr){ .type = FI_EP_MSG });
	for (int i = 0; i < 2; i++) {
		must(fi_trecv(group.srx, &in[i], 8, NULL, ANY, 0, ~0ULL, &in[i]));
		join(&group, &client, i, 0);
		party_prepare(&servers[i], (struct party_attr){ .node = 1, .type = FI_EP_MSG });
		must(fi_passive_ep(servers[i].fabric, servers[i].info, &listener, NULL));
		must(fi_pep_bind(listener, &servers[i].eq->fid, 0));
		must(fi_listen(listener));
		name = name_of(&listener->fid);
		must(fi_connect(group.members[i].ep, &name, NULL, 0));
		ASSERT_EQ(FI_CONNREQ, next_event(&servers[i], &entry));
		party_enable(&servers[i], entry.info);
		must(fi_accept(servers[i].ep, NULL, 0));
		ASSERT_EQ(FI_CONNECTED, next_event(&servers[i], &entry));
		ASSERT_EQ(FI_CONNECTED, next_event(&client, &entry));
	}
	say(&servers[1], 0, 1);
	ASSERT_EQ(&in[0], next(&group.members[1]).op_context);
	must(fi_shutdown(group.members[1].ep, 0));
	say(&servers[0], 0, 2);
	ASSERT_EQ(&in[1], next(&group.members[0]).op_context);
	ASSERT_TRUE(in[0] == 1 && in[1] == 2 && quiet(&group.members[1]));
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
