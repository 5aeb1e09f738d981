// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A bad argument to any call gives its errno, and leaves all as it was. */
/* For stock kernels only: other tests make the same calls of the module. */
#include <netinet/in.h>

#include "support/pair.h"

#define INVALID(call)	EXPECT_EQ(-EINVAL, call)
#define BAD_FLAG	(1U << 15)

/* The queue of a has room for one entry, so a reservation that is not given back shows. */
FIXTURE(args) {
	struct side a, b;
	struct holdings before;
};

FIXTURE_SETUP(args)
{
	self->before = holdings();
	side_open(&self->a, &net.node[0], &(struct side_attr){ .cq_limit = 1, .ep.send_depth = 1 });
	side_open(&self->b, &net.node[0], &(struct side_attr){});
	sides_meet(&self->a, &self->b);
}

FIXTURE_TEARDOWN(args)
{
	EXPECT_TRUE(quiet(&self->a) && quiet(&self->b));
	EXPECT_EQ(0, held_bytes(&self->b));
	EXPECT_TRUE(converse(&self->a, &self->b));
	pair_finish(_metadata, &self->a, &self->b, &(struct route){}, &self->before);
}

TEST(names_convert_both_ways_and_refuse_other_lengths_and_families)
{
	struct sockaddr_storage storage = {};
	struct sockaddr *sa = (struct sockaddr *)&storage;
	static const char * const hosts[] = { "10.0.0.1", "fd00::1" };
	static const char * const texts[] = { "10.0.0.1:7", "[fd00::1]:7" };
	const int sizes[] = { sizeof(struct sockaddr_in), sizeof(struct sockaddr_in6) };
	struct weft_name name, back;
	char text[WEFT_NAME_STRLEN];

	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, weft_resolve(hosts[i], 7, &name));
		EXPECT_STREQ(texts[i], weft_name_format(&name, text));
		EXPECT_EQ(-ENOSPC, weft_name_to_sockaddr(&name, sa, sizes[i] - 1));
		ASSERT_EQ(sizes[i], weft_name_to_sockaddr(&name, sa, sizeof(storage)));
		ASSERT_EQ(0, weft_name_from_sockaddr(sa, sizes[i], &back));
		INVALID(weft_name_from_sockaddr(sa, sizes[i] - 1, &back));
		INVALID(weft_name_from_sockaddr(sa, sizes[!i], &back));
		INVALID(weft_name_from_sockaddr(sa, 0, &back));
		EXPECT_EQ(0, memcmp(&name, &back, sizeof(name)));
	}
	INVALID(weft_name_from_sockaddr(NULL, sizes[1], &back));
	INVALID(weft_name_from_sockaddr(sa, sizes[1], NULL));
	memcpy(&((struct sockaddr_in6 *)sa)->sin6_addr, "\xfe\x80", 2);
	INVALID(weft_name_from_sockaddr(sa, sizes[1], &back));
	sa->sa_family = AF_UNIX;
	INVALID(weft_name_from_sockaddr(sa, sizes[0], &back));

	INVALID(weft_name_to_sockaddr(NULL, sa, sizeof(storage)));
	INVALID(weft_name_to_sockaddr(&name, NULL, sizeof(storage)));
	name.id = 65536;
	EXPECT_EQ(-ERANGE, weft_name_to_sockaddr(&name, sa, sizeof(storage)));
	INVALID(weft_resolve(NULL, 7, &name));
	INVALID(weft_resolve("10.0.0.1", 7, NULL));
	EXPECT_EQ(-ENXIO, weft_resolve("", 7, &name));
	EXPECT_EQ(65536, name.id);
	INVALID(weft_ifaces(NULL, 1));
}

TEST_F(args, domains)
{
	struct weft_domain *domain = NULL;
	struct weft_domain_info info;

	EXPECT_EQ(0, weft_probe());
	INVALID(weft_domain_open(NULL, NULL));
	INVALID(weft_domain_open(&(struct weft_domain_attr){ .flags = BAD_FLAG }, &domain));
	INVALID(weft_domain_open(&(struct weft_domain_attr){ .flags = WEFT_WITH_DSCP(64) },
				 &domain));
	INVALID(weft_domain_open(&(struct weft_domain_attr){ .path = 99 }, &domain));
	INVALID(weft_domain_open(&(struct weft_domain_attr){ .held_soft = 2, .held_hard = 1 },
				 &domain));
	EXPECT_EQ(NULL, domain);
	INVALID(weft_domain_close(NULL));
	INVALID(weft_domain_query(NULL, &info));
	INVALID(weft_domain_query(self->a.domain, NULL));
	INVALID(weft_progress(NULL));
	INVALID(weft_domain_fd(NULL));
	INVALID(weft_domain_trywait(NULL));
	weft_lock(NULL);
	weft_unlock(NULL);
	weft_relax(NULL);
}

TEST_F(args, queues_and_counters)
{
	const struct weft_completion *row;
	struct weft_completion entry = {};
	struct weft_cq *cq = NULL;
	struct weft_counter *counter = NULL;

	INVALID(weft_cq_open(NULL, 0, &cq));
	INVALID(weft_cq_open(self->a.domain, 0, NULL));
	INVALID(weft_cq_open(self->a.domain, WEFT_CQ_LIMIT_MAX + 1, &cq));
	EXPECT_EQ(NULL, cq);
	cq = self->a.cq;
	INVALID(weft_cq_close(NULL));
	INVALID(weft_cq_read(NULL, &entry, 1));
	INVALID(weft_cq_read(cq, NULL, 1));
	INVALID(weft_cq_wait(NULL, &entry, 1, 0));
	INVALID(weft_cq_wait(cq, NULL, 1, 0));
	INVALID(weft_cq_signal(NULL));
	INVALID(weft_cq_peek(NULL, &row));
	INVALID(weft_cq_peek(cq, NULL));
	INVALID(weft_cq_release(NULL, 0));
	INVALID(weft_cq_release(cq, 1));
	INVALID(weft_cq_reserve(NULL));
	INVALID(weft_cq_unreserve(NULL));
	INVALID(weft_cq_unreserve(cq));
	INVALID(weft_cq_write(NULL, &entry));
	INVALID(weft_cq_write(cq, &entry));
	ASSERT_EQ(0, weft_cq_reserve(cq));
	INVALID(weft_cq_write(cq, NULL));
	EXPECT_EQ(0, weft_cq_unreserve(cq));
	INVALID(weft_cq_fd(NULL));
	INVALID(weft_cq_trywait(NULL));

	INVALID(weft_counter_open(NULL, &counter));
	INVALID(weft_counter_open(self->a.domain, NULL));
	INVALID(weft_counter_close(NULL));
	INVALID(weft_counter_read(NULL, NULL, NULL));
	INVALID(weft_counter_add(NULL, 1, 1));
	INVALID(weft_counter_set(NULL, NULL, NULL));
	INVALID(weft_counter_wait(NULL, 1, 0));
	INVALID(weft_counter_fd(NULL));
	INVALID(weft_counter_trywait(NULL));
}

TEST_F(args, endpoints_and_ids)
{
	const struct weft_ep_attr blockless = { .flags = WEFT_EP_IN_BLOCK, .name.id = 100 };
	const struct weft_ep_attr disabled = { .flags = WEFT_EP_DISABLED };
	const struct weft_ep_attr bad[] = {
		{ .flags = BAD_FLAG },
		{ .send_depth = WEFT_DEPTH_MAX + 1 },
		{ .recv_depth = WEFT_DEPTH_MAX + 1 },
		{ .cq = self->b.cq },
		{ .name.ip = { 0xfe, 0x80, [15] = 1 } },
	};
	struct weft_domain *domain = self->a.domain;
	struct weft_counter *own, *foreign;
	struct weft_peer *peer;
	struct weft_ep *ep = NULL;
	struct weft_name name;
	uint32_t base = 0;

	INVALID(weft_ep_open(NULL, NULL, &ep));
	INVALID(weft_ep_open(domain, NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		INVALID(weft_ep_open(domain, &bad[i], &ep));
	EXPECT_EQ(-ENOENT, weft_ep_open(domain, &blockless, &ep));
	EXPECT_EQ(NULL, ep);
	INVALID(weft_ep_enable(NULL));
	INVALID(weft_ep_name(NULL, &name));
	INVALID(weft_ep_name(self->a.ep, NULL));
	INVALID(weft_ep_close(NULL));

	ASSERT_EQ(0, weft_ep_open(domain, &disabled, &ep));
	ASSERT_EQ(0, weft_counter_open(domain, &own));
	ASSERT_EQ(0, weft_counter_open(self->b.domain, &foreign));
	INVALID(weft_ep_bind_cq(NULL, self->a.cq, NULL));
	INVALID(weft_ep_bind_cq(ep, self->a.cq, self->b.cq));
	EXPECT_EQ(-EISCONN, weft_ep_bind_cq(self->a.ep, self->a.cq, NULL));
	INVALID(weft_ep_bind_counter(NULL, WEFT_EV_SEND, own));
	INVALID(weft_ep_bind_counter(ep, WEFT_EV_MR, own));
	INVALID(weft_ep_bind_counter(ep, WEFT_EV_SEND, foreign));
	EXPECT_EQ(-EISCONN, weft_ep_bind_counter(self->a.ep, WEFT_EV_SEND, own));
	EXPECT_EQ(0, weft_counter_close(own));
	EXPECT_EQ(0, weft_counter_close(foreign));
	ASSERT_EQ(0, weft_peer_get(ep, &self->b.name, &peer));
	EXPECT_EQ(-ENOTCONN, weft_send(peer, "", 1, NULL));
	EXPECT_EQ(-ENOTCONN, weft_put(peer, "", 1, 0, 0, NULL));
	EXPECT_EQ(-ENOTCONN, weft_peer_connect(peer));
	EXPECT_EQ(0, weft_ep_close(ep));

	INVALID(weft_ids_alloc(NULL, &base, 1));
	INVALID(weft_ids_alloc(domain, NULL, 1));
	INVALID(weft_ids_alloc(domain, &base, 0));
	INVALID(weft_ids_alloc(domain, &base, WEFT_BLOCK_MAX + 1));
	EXPECT_EQ(0, base);
	INVALID(weft_ids_alloc(domain, &(uint32_t){ UINT32_MAX }, 2));
	INVALID(weft_ids_free(NULL, 100));
	EXPECT_EQ(-ENOENT, weft_ids_free(domain, self->a.name.id));
}

TEST_F(args, contacts)
{
	struct weft_contact good, bad[7];
	struct weft_peer *peer = NULL;

	INVALID(weft_domain_contact(NULL, &self->b.name, &good));
	INVALID(weft_domain_contact(self->b.domain, NULL, &good));
	INVALID(weft_domain_contact(self->b.domain, &self->b.name, NULL));
	ASSERT_EQ(0, weft_domain_contact(self->b.domain, &self->b.name, &good));
	ASSERT_EQ(2, good.count);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].node = 0;
	bad[1].id = 0;
	bad[2].count = 0;
	bad[3].count = WEFT_CONTACT_IPS + 1;
	memset(bad[4].ips[1], 0, 16);
	memcpy(bad[5].ips[1], "\xfe\x80", 2);
	bad[6].ips[0][12] = 224;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		INVALID(weft_peer_get_contact(self->a.ep, &bad[i], &peer));
	INVALID(weft_peer_get_contact(NULL, &good, &peer));
	INVALID(weft_peer_get_contact(self->a.ep, NULL, &peer));
	INVALID(weft_peer_get_contact(self->a.ep, &good, NULL));
	INVALID(weft_peer_get_sibling(NULL, 100, &peer));
	INVALID(weft_peer_get_sibling(self->a.peer, 0, &peer));
	INVALID(weft_peer_get_sibling(self->a.peer, 100, NULL));
	EXPECT_EQ(NULL, peer);
	INVALID(weft_peer_contact(NULL, &good));
	INVALID(weft_peer_contact(self->a.peer, NULL));
	EXPECT_EQ(-ENOTCONN, weft_peer_contact(self->a.peer, &good));
}

TEST_F(args, peers)
{
	struct weft_name no_id = name_at(self->b.name.ip, 0), no_address = { .id = 100 };
	struct weft_peer *peer = NULL;
	struct weft_peer_info info;

	INVALID(weft_peer_get(NULL, &self->b.name, &peer));
	INVALID(weft_peer_get(self->a.ep, NULL, &peer));
	INVALID(weft_peer_get(self->a.ep, &self->b.name, NULL));
	INVALID(weft_peer_get(self->a.ep, &no_id, &peer));
	INVALID(weft_peer_get(self->a.ep, &no_address, &peer));
	EXPECT_EQ(NULL, peer);
	INVALID(weft_peer_query(NULL, &info));
	INVALID(weft_peer_query(self->a.peer, NULL));
	INVALID(weft_peer_connect(NULL));
	INVALID(weft_peer_disconnect(NULL));
	EXPECT_EQ(NULL, weft_peer_canonical(NULL));
	EXPECT_EQ(NULL, weft_peer_context(NULL));
	weft_peer_set_context(NULL, self);
}

TEST_F(args, messages)
{
	struct iovec many[WEFT_VECTOR_MAX + 1] = {}, huge[] = { { self, SIZE_MAX }, { self, 2 } };
	struct weft_peer *peer = self->a.peer;
	struct weft_ep *ep = self->a.ep;
	struct weft_arrival *held;
	const struct weft_op bad[] = {
		{ .flags = BAD_FLAG },
		{ .iov_count = 1 },
		{ .iov = many, .iov_count = ARRAY_SIZE(many) },
		{ .iov = &(struct iovec){ NULL, 1 }, .iov_count = 1 },
	};

	/* A connected peer takes another way through the library. */
	for (int connected = 0; connected < 2; connected++) {
		for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
			INVALID(weft_sendv(peer, &bad[i]));
			INVALID(weft_recvv(ep, &bad[i]));
		}
		INVALID(weft_send(peer, NULL, 1, NULL));
		INVALID(weft_inject(peer, NULL, 1));
		INVALID(weft_sendv(peer, NULL));
		INVALID(weft_sendv(peer, &(struct weft_op){ .flags = WEFT_OP_RESERVED }));
		EXPECT_EQ(-EMSGSIZE, weft_send(peer, self, WEFT_LEN_MAX + 1, NULL));
		EXPECT_EQ(-EMSGSIZE, weft_inject(peer, self, WEFT_INJECT_MAX + 1));
		EXPECT_EQ(-EMSGSIZE,
			  weft_sendv(peer, &(struct weft_op){ .iov = huge, .iov_count = 2 }));
		EXPECT_EQ(connected ? WEFT_PEER_CONNECTED : WEFT_PEER_NONE, peer_info(peer).state);
		ASSERT_TRUE(converse(&self->a, &self->b));
	}
	INVALID(weft_send(NULL, "", 1, NULL));
	INVALID(weft_inject(NULL, "", 1));
	INVALID(weft_sendv(NULL, &(struct weft_op){}));
	INVALID(weft_recv(NULL, self, 1, NULL));
	INVALID(weft_recv(ep, NULL, 1, NULL));
	INVALID(weft_recvv(NULL, &(struct weft_op){}));
	INVALID(weft_recvv(ep, NULL));
	INVALID(weft_recvv(ep, &(struct weft_op){ .flags = WEFT_OP_INJECT }));
	INVALID(weft_recvv(ep, &(struct weft_op){ .flags = WEFT_OP_RESERVED }));
	INVALID(weft_recv_cancel(NULL, NULL));
	INVALID(weft_arrival_recv(NULL, &(struct weft_op){}));
	INVALID(weft_arrival_hold(NULL, &held));
	INVALID(weft_arrival_discard(NULL));
}

TEST_F(args, regions)
{
	struct iovec one = { self, 8 }, many[WEFT_REG_VECTOR_MAX + 1];
	struct weft_domain *domain = self->a.domain;
	const struct weft_mr_attr bad[] = {
		{ .iov = &one, .iov_count = 1, .access = BAD_FLAG },
		{ .iov = &one, .iov_count = 1, .access = REMOTE_RW, .flags = BAD_FLAG },
		{ .iov = &one, .iov_count = 1, .access = REMOTE_RW, .flags = WEFT_REG_ASYNC },
		{ .iov = &one, .iov_count = 1, .flags = WEFT_REG_ASYNC, .cq = self->b.cq },
		{ .iov = &one, .iov_count = 1, .access = REMOTE_RW, .base = UINT64_MAX },
		{ .iov = many, .iov_count = ARRAY_SIZE(many), .access = REMOTE_RW },
		{ .iov_count = 1, .access = REMOTE_RW },
	};
	struct weft_mr *mr = NULL;
	uint64_t key;

	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = one;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		INVALID(weft_mr_regv(domain, &bad[i], &mr));
	INVALID(weft_mr_regv(domain, NULL, &mr));
	INVALID(weft_mr_reg(NULL, self, 8, REMOTE_RW, &mr));
	INVALID(weft_mr_reg(domain, self, 8, REMOTE_RW, NULL));
	INVALID(weft_mr_reg(domain, self, SIZE_MAX, REMOTE_RW, &mr));
	EXPECT_EQ(NULL, mr);
	INVALID(weft_mr_get_key(NULL, &key));
	INVALID(weft_mr_close(NULL));
	ASSERT_EQ(0, weft_mr_reg(domain, self, 8, WEFT_ACCESS_REMOTE_READ, &mr));
	INVALID(weft_mr_get_key(mr, NULL));
	EXPECT_EQ(0, weft_mr_close(mr));
}

TEST_F(args, puts_and_gets)
{
	struct weft_span span = { .len = 8 }, many[WEFT_VECTOR_MAX + 1] = { span };
	struct weft_span wrapping[] = { { .len = UINT64_MAX }, { .len = 9 } };
	struct weft_peer *peer = self->a.peer;
	char buf[WEFT_INJECT_MAX + 1] = {};

	for (int put = 0; put < 2; put++) {
		typeof(weft_putv) *call = put ? weft_putv : weft_getv;

		INVALID(call(NULL, OP(buf, 8), &span, 1));
		INVALID(call(peer, NULL, &span, 1));
		INVALID(call(peer, OP(NULL, 8), &span, 1));
		INVALID(call(peer, OP(buf, 8), NULL, 1));
		INVALID(call(peer, OP(buf, 8), &span, 0));
		INVALID(call(peer, OP(buf, 7), &span, 1));
		INVALID(call(peer, OP(buf, 8), many, ARRAY_SIZE(many)));
		INVALID(call(peer, OP(buf, 8), wrapping, 2));
		INVALID(call(peer, OP(buf, 8, .flags = BAD_FLAG), &span, 1));
	}
	INVALID(weft_getv(peer, OP(buf, 8, .flags = WEFT_OP_DATA), &span, 1));
	INVALID(weft_getv(peer, OP(buf, 8, .flags = WEFT_OP_INJECT), &span, 1));
	span.len = sizeof(buf);
	EXPECT_EQ(-EMSGSIZE, weft_putv(peer, OP(buf, span.len, .flags = WEFT_OP_INJECT), &span, 1));
	INVALID(weft_put(NULL, buf, 8, 0, 0, NULL));
	INVALID(weft_put(peer, NULL, 8, 0, 0, NULL));
	INVALID(weft_get(NULL, buf, 8, 0, 0, NULL));
	INVALID(weft_get(peer, NULL, 8, 0, 0, NULL));
	EXPECT_EQ(WEFT_PEER_NONE, peer_info(peer).state);
}

TEST_F(args, atomics)
{
	const struct weft_amo sum = { .op = WEFT_AMO_SUM, .type = WEFT_UINT64 };
	uint64_t words[WEFT_AMO_BYTES_MAX / 8 + 1] = {}, *w = words;
	struct weft_amo fetch = sum;
	struct weft_peer *peer = self->a.peer;
	struct weft_span span = { .len = 8 };

	EXPECT_EQ(-EOPNOTSUPP, weft_atomic_valid(WEFT_AMO_MSWAP + 1, WEFT_UINT64, true));
	EXPECT_EQ(-EOPNOTSUPP, weft_atomic_valid(WEFT_AMO_SUM, WEFT_UINT16 + 1, true));
	EXPECT_EQ(-EOPNOTSUPP,
		  weft_atomic(peer, WEFT_AMO_BOR, WEFT_DOUBLE, w, NULL, w, 0, 0, NULL));
	EXPECT_EQ(-EOPNOTSUPP,
		  weft_atomic(peer, WEFT_AMO_CSWAP, WEFT_INT32, w, w, NULL, 0, 0, NULL));
	INVALID(weft_atomic(NULL, WEFT_AMO_SUM, WEFT_UINT64, w, NULL, w, 0, 0, NULL));
	INVALID(weft_atomic(peer, WEFT_AMO_SUM, WEFT_UINT64, NULL, NULL, w, 0, 0, NULL));
	INVALID(weft_atomic(peer, WEFT_AMO_CSWAP, WEFT_UINT64, w, NULL, w, 0, 0, NULL));

	INVALID(weft_atomicv(NULL, OP(w, 8), &sum, &span, 1));
	INVALID(weft_atomicv(peer, NULL, &sum, &span, 1));
	INVALID(weft_atomicv(peer, OP(w, 8), NULL, &span, 1));
	INVALID(weft_atomicv(peer, OP(w, 8), &sum, NULL, 1));
	INVALID(weft_atomicv(peer, OP(w, 16), &sum, &span, 1));
	INVALID(weft_atomicv(peer, OP(w, 8, .flags = BAD_FLAG), &sum, &span, 1));
	INVALID(weft_atomicv(peer, OP(w, 12), &sum, &(struct weft_span){ .len = 12 }, 1));
	EXPECT_EQ(-EMSGSIZE, weft_atomicv(peer, OP(w, sizeof(words)), &sum,
					  &(struct weft_span){ .len = sizeof(words) }, 1));
	fetch.result_count = 1;
	INVALID(weft_atomicv(peer, OP(w, 8), &fetch, &span, 1));
	fetch.result = &(struct iovec){ w, 4 };
	INVALID(weft_atomicv(peer, OP(w, 8), &fetch, &span, 1));
	EXPECT_EQ(WEFT_PEER_NONE, peer_info(peer).state);
}

TEST_F(args, control_messages_and_datagrams)
{
	struct weft_name *to = &self->b.name, no_id = name_at(to->ip, 0);
	char data[WEFT_RAW_MAX + 1] = {};
	struct weft_exchange exchange;
	struct weft_raw *raw = NULL;
	uint32_t id = 0;

	INVALID(weft_cm_listen(NULL, 0, NULL, NULL));
	INVALID(weft_cm_listen(self->a.ep, WEFT_CM_KINDS, NULL, NULL));
	INVALID(weft_cm_send(NULL, to, 0, data, 1, NULL, NULL));
	INVALID(weft_cm_send(self->a.ep, NULL, 0, data, 1, NULL, NULL));
	INVALID(weft_cm_send(self->a.ep, &no_id, 0, data, 1, NULL, NULL));
	INVALID(weft_cm_send(self->a.ep, to, WEFT_CM_KINDS, data, 1, NULL, NULL));
	INVALID(weft_cm_send(self->a.ep, to, 0, NULL, 1, NULL, NULL));

	INVALID(weft_raw_open(NULL, NULL));
	INVALID(weft_raw_open(&(struct weft_domain_attr){ .flags = BAD_FLAG }, &raw));
	INVALID(weft_raw_close(NULL));
	INVALID(weft_raw_ids_alloc(NULL, &id, 1));
	INVALID(weft_raw_ids_free(NULL, 1, 1));
	INVALID(weft_raw_post(NULL, 0, 1, NULL, data, 1));
	INVALID(weft_raw_wait(NULL, NULL, 0, &exchange));
	INVALID(weft_raw_cancel(NULL, 0));
	INVALID(weft_raw_ready(NULL));
	INVALID(weft_raw_fd(NULL));

	ASSERT_EQ(0, weft_raw_open(NULL, &raw));
	INVALID(weft_raw_ids_alloc(raw, NULL, 1));
	INVALID(weft_raw_ids_alloc(raw, &id, 0));
	ASSERT_EQ(0, weft_raw_ids_alloc(raw, &id, 1));
	INVALID(weft_raw_ids_free(raw, id, 0));
	INVALID(weft_raw_post(raw, 0, id, NULL, NULL, 1));
	INVALID(weft_raw_post(raw, 0, id, &no_id, data, 1));
	EXPECT_EQ(-EMSGSIZE, weft_raw_post(raw, 0, id, NULL, data, sizeof(data)));
	EXPECT_EQ(-ENOENT, weft_raw_post(raw, 0, to->id, NULL, data, 1));
	INVALID(weft_raw_wait(raw, NULL, 0, NULL));
	EXPECT_EQ(-ENOENT, weft_raw_cancel(raw, 0));
	EXPECT_EQ(0, weft_raw_close(raw));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
