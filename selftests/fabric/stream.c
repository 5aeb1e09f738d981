// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints of type FI_EP_SOCK_STREAM. Party a connects, and party b listens. */
/* For one kernel only: other tests make the same calls of the module. */
#include <poll.h>

#include "support/fabric.h"

/* FI_EP_SOCK_STREAM, which the headers of 2.x lack */
#define STREAM	((enum fi_ep_type)4)

static const int options[] = {
	FI_OPT_SEND_BUF_SIZE, FI_OPT_RECV_BUF_SIZE, FI_OPT_TX_SIZE, FI_OPT_RX_SIZE,
};

static int set(struct fid *fid, int option, size_t value)
{
	return fi_setopt(fid, FI_OPT_ENDPOINT, option, &value, sizeof(value));
}

static size_t get(struct fid *fid, int option)
{
	size_t value, len = sizeof(value);

	must(fi_getopt(fid, FI_OPT_ENDPOINT, option, &value, &len));
	return value;
}

static void open_ep(struct party *party, struct fi_info *info)
{
	must(fi_endpoint(party->domain, info, &party->ep, party));
	must(fi_ep_bind(party->ep, &party->eq->fid, 0));
}

static struct fid_pep *prepare(struct party *a, struct party *b, int node)
{
	struct fid_pep *pep;

	party_prepare(a, (struct party_attr){ .type = STREAM });
	party_prepare(b, (struct party_attr){ .type = STREAM, .node = node });
	open_ep(a, a->info);
	must(fi_passive_ep(b->fabric, b->info, &pep, NULL));
	must(fi_pep_bind(pep, &b->eq->fid, 0));
	return pep;
}

/* The type of the next event, or its error negated */
static int event_at(struct party *party, struct fi_eq_cm_entry *entry)
{
	struct fi_eq_err_entry error = {};
	struct fi_eq_cm_entry unused;
	uint32_t type;
	long ret = patiently(fi_eq_read(party->eq, &type, entry ?: &unused, sizeof(unused), 0));

	must(ret == -FI_EAVAIL ? fi_eq_readerr(party->eq, &error, 0) : ret);
	return error.err ? -error.err : (int)type;
}

static struct fi_info *request(struct party *a, struct party *b, struct fid_pep *pep)
{
	struct sockaddr_in6 name = name_of(&pep->fid);
	struct fi_eq_cm_entry entry;

	must(fi_connect(a->ep, &name, NULL, 0));
	if (event_at(b, &entry) != FI_CONNREQ || entry.fid != &pep->fid)
		test_die("nobody has called");
	return entry.info;
}

static bool connects(struct party *a, struct party *b, struct fid_pep *pep)
{
	struct fi_info *info;

	must(fi_listen(pep));
	info = request(a, b, pep);
	open_ep(b, info);
	fi_freeinfo(info);
	must(fi_accept(b->ep, NULL, 0));
	return event_at(b, NULL) == FI_CONNECTED && event_at(a, NULL) == FI_CONNECTED;
}

static bool flows(struct party *from, struct party *to, size_t len)
{
	char *out = patterned(len, len), *in = calloc(1, len);
	size_t sent = 0, got = 0;
	bool whole;

	while (got < len) {
		if (sent == got)
			sent += must(patiently(fi_send(from->ep, out + sent, len - sent, NULL, 0,
						       NULL)));
		got += must(patiently(fi_recv(to->ep, in + got, len - got, NULL, 0, NULL)));
	}
	whole = test_matches(in, len, len);
	free(out);
	free(in);
	return whole;
}

TEST(it_is_offered_only_by_name_and_only_with_messages)
{
	struct fi_info *hints = hints_for(STREAM, 0), *info;

	test_node_enter(&net.node[0]);
	ASSERT_EQ(0, fi_getinfo(API, NULL, NULL, 0, hints, &info));
	EXPECT_EQ(STREAM, info->ep_attr->type);
	EXPECT_EQ(FI_MSG, info->caps & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC));
	fi_freeinfo(info);
	hints->caps = FI_TAGGED;
	EXPECT_EQ(-FI_ENODATA, fi_getinfo(API, NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	ASSERT_EQ(0, fi_getinfo(API, NULL, NULL, 0, NULL, &info));
	for (struct fi_info *each = info; each; each = each->next)
		EXPECT_NE(STREAM, each->ep_attr->type);
	fi_freeinfo(info);
}

PARTY_FIXTURE(stream);

TEST_F(stream, tags_rma_and_atomics_are_refused_and_the_stream_goes_on)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	uint64_t word = 0;
	size_t count;

	ASSERT_TRUE(connects(&self->a, &self->b, pep));
	EXPECT_EQ(-FI_ENOSYS, fi_tsend(self->a.ep, &word, sizeof(word), NULL, 0, 1, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_trecv(self->b.ep, &word, sizeof(word), NULL, 0, 1, 0, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_write(self->a.ep, &word, sizeof(word), NULL, 0, 0, 0, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_read(self->a.ep, &word, sizeof(word), NULL, 0, 0, 0, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_inject_atomic(self->a.ep, &word, 1, 0, 0, 0, FI_UINT64, FI_SUM));
	EXPECT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(self->a.ep, FI_UINT64, FI_SUM, &count));
	EXPECT_TRUE(flows(&self->a, &self->b, 1000));
	CLOSE(self->b.ep);
	CLOSE(pep);
}

TEST_F(stream, options_are_checked_read_back_inherited_and_fixed_by_enabling)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct fid *client = &self->a.ep->fid;

	EXPECT_EQ(self->a.info->tx_attr->size, get(client, FI_OPT_TX_SIZE));
	EXPECT_EQ(-FI_ENOPROTOOPT, set(client, FI_OPT_MIN_MULTI_RECV, 100));
	EXPECT_EQ(-FI_EINVAL, fi_setopt(client, FI_OPT_ENDPOINT, FI_OPT_TX_SIZE, "x", 1));
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		EXPECT_EQ(-FI_EINVAL, set(client, options[i], 0));
		EXPECT_EQ(-FI_EINVAL, set(client, options[i], 1));
		EXPECT_EQ(-FI_EINVAL, set(client, options[i], SIZE_MAX));
		EXPECT_EQ(0, set(client, options[i], 100 + i));
		EXPECT_EQ(0, set(&pep->fid, options[i], 200 + i));
	}
	ASSERT_EQ(0, fi_enable(self->a.ep));
	EXPECT_EQ(-FI_EOPBADSTATE, set(client, FI_OPT_TX_SIZE, 50));
	ASSERT_TRUE(connects(&self->a, &self->b, pep));
	EXPECT_EQ(-FI_EOPBADSTATE, set(&pep->fid, FI_OPT_TX_SIZE, 50));
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		EXPECT_EQ(100 + i, get(client, options[i]));
		EXPECT_EQ(200 + i, get(&self->b.ep->fid, options[i]));
	}
	EXPECT_TRUE(flows(&self->a, &self->b, 1000));
	CLOSE(self->b.ep);
	CLOSE(pep);
}

TEST_F(stream, bytes_flow_without_boundaries_after_the_listener_has_closed)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct iovec out[] = { { "ab", 2 }, { NULL, 0 }, { "cde", 3 } };
	char buf[6] = {};
	struct iovec in[] = { { buf, 1 }, { buf + 1, 4 } }, all = { buf, 5 };
	struct fi_msg peek = { .msg_iov = &all, .iov_count = 1 };
	struct sockaddr_in6 peer = {}, client;
	size_t len = sizeof(peer);

	ASSERT_TRUE(connects(&self->a, &self->b, pep));
	CLOSE(pep);
	client = name_of(&self->a.ep->fid);
	ASSERT_EQ(0, fi_getpeer(self->b.ep, &peer, &len));
	EXPECT_EQ(0, memcmp(&peer, &client, len));

	ASSERT_EQ(-FI_EAGAIN, fi_recv(self->b.ep, buf, sizeof(buf), NULL, 0, NULL));
	ASSERT_EQ(0, fi_sendmsg(self->a.ep, &peek, FI_PEEK));
	ASSERT_EQ(5, fi_sendv(self->a.ep, out, NULL, ARRAY_SIZE(out), 0, NULL));
	ASSERT_TRUE(test_eventually((progress_all(), fi_recvmsg(self->b.ep, &peek, FI_PEEK) == 5),
				    PATIENCE_MS));
	memset(buf, 0, sizeof(buf));
	ASSERT_EQ(5, fi_recvv(self->b.ep, in, NULL, ARRAY_SIZE(in), 0, NULL));
	ASSERT_STREQ("abcde", buf);
	EXPECT_TRUE(flows(&self->a, &self->b, LARGE));
	EXPECT_TRUE(flows(&self->b, &self->a, LARGE));

	ASSERT_EQ(4, fi_inject(self->a.ep, "last", 4, 0));
	ASSERT_EQ(0, fi_shutdown(self->a.ep, 0));
	ASSERT_EQ(FI_SHUTDOWN, event_at(&self->b, NULL));
	ASSERT_EQ(4, fi_recv(self->b.ep, buf, sizeof(buf), NULL, 0, NULL));
	ASSERT_EQ(0, fi_recv(self->b.ep, buf, sizeof(buf), NULL, 0, NULL));
	EXPECT_TRUE(flows(&self->b, &self->a, 100));
	CLOSE(self->b.ep);
	ASSERT_EQ(FI_SHUTDOWN, event_at(&self->a, NULL));
}

TEST_F(stream, requests_are_refused_by_a_reject_a_close_or_the_lack_of_a_listener)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct sockaddr_in6 name;

	ASSERT_EQ(0, fi_listen(pep));
	name = name_of(&pep->fid);
	for (int way = 0; way < 4; way++) {
		struct fi_info *info = pep ? request(&self->a, &self->b, pep) : NULL;

		if (way == 0) {
			ASSERT_EQ(0, fi_reject(pep, info->handle, NULL, 0));
			ASSERT_EQ(-FI_EINVAL, fi_reject(pep, info->handle, NULL, 0));
		} else if (way == 1) {
			open_ep(&self->b, info);
			CLOSE(self->b.ep);
		} else if (way == 2) {
			CLOSE(pep);
		} else {
			ASSERT_EQ(0, fi_connect(self->a.ep, &name, NULL, 0));
		}
		ASSERT_EQ(-FI_ECONNREFUSED, event_at(&self->a, NULL));
		fi_freeinfo(info);
		CLOSE(self->a.ep);
		open_ep(&self->a, self->a.info);
	}
}

TEST_F(stream, its_descriptor_wakes_a_reader_and_a_writer_that_heard_eagain)
{
	struct fid_pep *pep = prepare(&self->a, &self->b, variant->node);
	struct fid_ep *ep = self->a.ep;
	char buf[100] = {};
	int fd;

	ASSERT_EQ(0, set(&ep->fid, FI_OPT_SEND_BUF_SIZE, sizeof(buf)));
	ASSERT_TRUE(connects(&self->a, &self->b, pep));
	ASSERT_EQ(0, fi_control(&ep->fid, FI_GETWAIT, &fd));
	ASSERT_TRUE(raw_eventually(fi_recv(ep, buf, 1, NULL, 0, NULL) == -FI_EAGAIN &&
				   !test_readable(fd, 0)));
	ASSERT_EQ(1, fi_send(self->b.ep, "x", 1, NULL, 0, NULL));
	ASSERT_TRUE(raw_eventually(test_readable(fd, 0)));
	ASSERT_EQ(1, fi_recv(ep, buf, 1, NULL, 0, NULL));

	ASSERT_EQ(sizeof(buf), fi_send(ep, buf, sizeof(buf), NULL, 0, NULL));
	ASSERT_TRUE(raw_eventually(fi_sendmsg(ep, &(struct fi_msg){}, FI_PEEK) == -FI_EAGAIN &&
				   !test_readable(fd, 0)));
	ASSERT_TRUE(raw_eventually(fi_recv(self->b.ep, buf, sizeof(buf), NULL, 0,
					   NULL) == sizeof(buf)));
	ASSERT_TRUE(raw_eventually(test_readable(fd, 0)));
	ASSERT_EQ(1, fi_send(ep, buf, 1, NULL, 0, NULL));
	CLOSE(pep);
}

int main(int argc, char **argv)
{
	if (FI_MAJOR(fi_version()) > 1)
		ksft_exit_skip("libfabric 2.x has no stream endpoints\n");
	return fabric_main(argc, argv);
}
