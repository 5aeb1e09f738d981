// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The hints, checks, objects and transfers of runtimes that are too big to run here. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/fabric.h"

#define REMOTE		(FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BOTH_SIDES	(FI_TRANSMIT | FI_RECV)
#define ANY_REACH	(FI_LOCAL_COMM | FI_REMOTE_COMM)
#define BASIC_MR	(FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define SLOTS		4
#define SEED		7

struct hints {
	struct fi_info info;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;
};

/* One process. Its party has the domain, and borrows a queue so that waiting makes progress. */
static struct rank {
	struct party party;
	struct fid_av *av[SLOTS];
	struct fid_cq *cq[SLOTS];
	struct fid_ep *ep[SLOTS], *sep;
	struct fid_mr *mr;
	char name[SLOTS][FI_NAME_MAX];
	size_t name_len;
	char *out, *in, *inbox;		/* LARGE bytes each; only @out has the pattern */
} ranks[2], *const a = &ranks[0], *const b = &ranks[1];

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares @rank */
#define for_each_rank(rank) \
	for (struct rank *rank = a; rank <= b && (enter(rank), true); rank++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void enter(struct rank *rank)
{
	test_node_enter(&net.node[rank->party.attr.node]);
}

FIXTURE(runtime) {
	size_t heap;
};

FIXTURE_VARIANT(runtime) {
	int node;
};

FIXTURE_VARIANT_ADD(runtime, local) { 0 };
FIXTURE_VARIANT_ADD(runtime, wire) { 1 };

FIXTURE_SETUP(runtime)
{
	self->heap = heap_bytes() + TLS_BYTES;
	b->party.attr.node = variant->node;
	for_each_rank(rank) {
		rank->out = patterned(LARGE, SEED);
		rank->in = blank(LARGE);
		rank->inbox = blank(LARGE);
	}
}

FIXTURE_TEARDOWN(runtime)
{
	for_each_rank(rank) {
		CLOSE(rank->mr);
		for (int i = 0; i < SLOTS; i++)
			CLOSE(rank->ep[i]);
		CLOSE(rank->sep);
		for (int i = 0; i < SLOTS; i++) {
			CLOSE(rank->cq[i]);
			CLOSE(rank->av[i]);
		}
		rank->party.cq = NULL;
		party_close(&rank->party);
		free(rank->out);
		free(rank->in);
		free(rank->inbox);
	}
	EXPECT_GE(self->heap, heap_bytes());
}

/* A copy of the first answer, or NULL */
static struct fi_info *ask(uint32_t version, struct hints hints)
{
	struct fi_info *list, *first;

	hints.ep.type = FI_EP_RDM;
	hints.info.tx_attr = &hints.tx;
	hints.info.rx_attr = &hints.rx;
	hints.info.ep_attr = &hints.ep;
	hints.info.domain_attr = &hints.domain;
	hints.info.fabric_attr = &hints.fabric;
	if (fi_getinfo(version, NULL, NULL, 0, &hints.info, &list))
		return NULL;
	first = fi_dupinfo(list);
	fi_freeinfo(list);
	return first;
}

static bool is_offered(uint32_t version, struct hints hints)
{
	struct fi_info *info = ask(version, hints);
	bool offered = info;

	fi_freeinfo(info);
	return offered;
}

static struct fi_info *open_domain(struct rank *rank, uint32_t version, struct hints hints)
{
	struct fi_info *info = ask(version, hints);

	if (!info)
		test_die("find a provider");
	/* oneCCL and aws-ofi-nccl follow these pointers without looking. */
	if (info->nic && !(info->nic->device_attr && info->nic->bus_attr && info->nic->link_attr))
		test_die("read the attributes of the NIC");
	rank->party.info = info;
	must(fi_fabric(info->fabric_attr, &rank->party.fabric, NULL));
	must(fi_domain(rank->party.fabric, info, &rank->party.domain, NULL));
	return info;
}

#define open_av(rank, i, ...) must(fi_av_open((rank)->party.domain, \
	&(struct fi_av_attr){ __VA_ARGS__ }, &(rank)->av[i], NULL))

#define open_cq(rank, i, ...) do {							\
	must(fi_cq_open((rank)->party.domain, &(struct fi_cq_attr){ __VA_ARGS__ },	\
			&(rank)->cq[i], NULL));						\
	(rank)->party.cq = (rank)->cq[i];						\
	parties[(rank) - ranks] = &(rank)->party;					\
} while (0)

static void open_ep(struct rank *rank, int i, struct fi_info *info, int av, int cq, uint64_t sides)
{
	must(fi_endpoint(rank->party.domain, info, &rank->ep[i], NULL));
	must(fi_ep_bind(rank->ep[i], &rank->cq[cq]->fid, sides));
	must(fi_ep_bind(rank->ep[i], &rank->av[av]->fid, 0));
}

static void open_scalable(struct rank *rank)
{
	must(fi_scalable_ep(rank->party.domain, rank->party.info, &rank->sep, NULL));
	must(fi_scalable_ep_bind(rank->sep, &rank->av[0]->fid, 0));
}

/* A @room of 0 asks for the length first. */
static void publish(struct rank *rank, int i, struct fid_ep *ep, size_t room)
{
	must(fi_enable(ep));
	if (!room && (fi_getname(&ep->fid, NULL, &room) != -FI_ETOOSMALL || room > FI_NAME_MAX))
		test_die("measure a name");
	must(fi_getname(&ep->fid, rank->name[i], &room));
	rank->name_len = room;
}

static char *gather(char *names, int i)
{
	memcpy(mempcpy(names, a->name[i], a->name_len), b->name[i], b->name_len);
	return names;
}

/* Addresses count from 0, in the order of insertion. */
static void insert_names(struct fid_av *av, const char *names, int count, uint64_t flags)
{
	if (fi_av_insert(av, names, count, NULL, flags, NULL) != count)
		test_die("add addresses");
}

static void exchange(int av, int i)
{
	char names[2 * FI_NAME_MAX] = {};

	for_each_rank(rank)
		insert_names(rank->av[av], gather(names, i), 2, 0);
}

static void expose(struct rank *rank, void *buf, size_t len, uint64_t access, uint64_t key)
{
	struct iovec iov = { buf, len };
	struct fi_mr_attr attr = {
		.mr_iov = &iov, .iov_count = 1, .access = access, .requested_key = key,
	};

	must(fi_mr_regattr(rank->party.domain, &attr, 0, &rank->mr));
	if (fi_mr_key(rank->mr) != key)
		test_die("keep a key");
}

static void keep_free(struct fid_ep *ep, size_t len)
{
	must(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &len, sizeof(len)));
}

/* These give an operation its buffer as its context. */
#define MSG(type, buf, len, peer, ...) (&(struct type){					\
	.msg_iov = &(struct iovec){ buf, len }, .iov_count = 1, .addr = peer, .context = buf,	\
	__VA_ARGS__ })
#define RMA(buf, len, peer, at, key) MSG(fi_msg_rma, buf, len, peer,			\
	.rma_iov = &(struct fi_rma_iov){ (uintptr_t)(at), len, key }, .rma_iov_count = 1)
#define start(call)	must(patiently(call))

static void post_many(struct fid_ep *ep, void *buf, size_t len)
{
	must(fi_recvmsg(ep, MSG(fi_msg, buf, len, FI_ADDR_UNSPEC), FI_MULTI_RECV));
}

/* The next entry, of any format, which must be a success */
static struct fi_cq_tagged_entry reap(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry = {};
	struct fi_cq_err_entry error = {};

	if (patiently(fi_cq_read(cq, &entry, 1)) != 1)
		test_die("complete: %s", fi_cq_readerr(cq, &error, 0) == 1 ?
			 fi_strerror(error.err) : "no entry");
	return entry;
}

static bool brings(struct fi_cq_tagged_entry entry, const void *buf, size_t len)
{
	return (entry.flags & FI_RECV) && entry.len == len && test_matches(buf, len, SEED);
}

/* Chapel 2, as of commit 16ea5b96db68. It takes the first of these modes that it is offered. */

enum { FENCES, ORDER, DELIVERY, NO_MODE };
enum { WORKER, SHARED, HANDLER, RECEIVER };

static struct hints chapel_hints(int mode)
{
	uint64_t order = FI_ORDER_SAS | (mode == FENCES ? FI_ORDER_ATOMIC_WAW : 0) |
			 (mode == ORDER ? FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW : 0);

	return (struct hints){
		.info.caps = FI_MSG | FI_MULTI_RECV | FI_RMA | ANY_REACH |
			     (mode == FENCES ? FI_ATOMIC | FI_FENCE : 0),
		.tx.op_flags = FI_COMPLETION | (mode == DELIVERY ? FI_DELIVERY_COMPLETE : 0),
		.tx.msg_order = order, .rx.msg_order = order,
		.domain = { .threading = FI_THREAD_DOMAIN, .resource_mgmt = FI_RM_ENABLED,
			    .av_type = FI_AV_TABLE,
			    .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY |
				       FI_MR_ENDPOINT },
	};
}

/* Returns the mode. Threads send by contexts of one endpoint, and all goes to another. */
static int chapel_start(struct __test_metadata *_metadata, int mode)
{
	while (mode < NO_MODE && !is_offered(API, chapel_hints(mode)))
		mode++;
	ASSERT_NE(NO_MODE, mode);
	for_each_rank(rank) {
		struct fi_info *info = open_domain(rank, API, chapel_hints(mode));

		ASSERT_EQ(0, info->domain_attr->mr_mode);	/* or it needs a fixed heap */
		ASSERT_LE(RECEIVER, info->domain_attr->max_ep_tx_ctx);
		info->ep_attr->tx_ctx_cnt = RECEIVER;
		open_av(rank, 0, .type = FI_AV_TABLE, .count = 4);
		open_scalable(rank);
		for (int i = 0; i < RECEIVER; i++) {
			must(fi_tx_context(rank->sep, i, NULL, &rank->ep[i], NULL));
			open_cq(rank, i, .format = FI_CQ_FORMAT_MSG, .size = 100);
			must(fi_ep_bind(rank->ep[i], &rank->cq[i]->fid, BOTH_SIDES));
			must(fi_enable(rank->ep[i]));
		}
		open_cq(rank, RECEIVER, .format = FI_CQ_FORMAT_DATA, .size = 4);
		open_ep(rank, RECEIVER, info, 0, RECEIVER, BOTH_SIDES);
		publish(rank, 0, rank->ep[RECEIVER], 0);
		expose(rank, NULL, SIZE_MAX, FI_RECV | REMOTE, 0);
		keep_free(rank->ep[RECEIVER], 6 * KIB);
		post_many(rank->ep[RECEIVER], rank->inbox, LARGE / 2);
		post_many(rank->ep[RECEIVER], rank->inbox + LARGE / 2, LARGE / 2);
	}
	exchange(0, 0);
	return mode;
}

/* A put, a remote task that must see it and says that it is done, and a get */
static void chapel_round(struct __test_metadata *_metadata, uint64_t fence)
{
	struct fi_cq_tagged_entry got;
	char done = 0, one = 1;

	start(fi_writemsg(a->ep[WORKER], RMA(a->out, LARGE, 1, b->in, 0), 0));
	start(fi_sendmsg(a->ep[WORKER], MSG(fi_msg, a->out, 200, 1), FI_INJECT | fence));
	/* The handler reads its queue only once a read of no entries has returned 0. */
	ASSERT_EQ(0, patiently(fi_cq_read(b->cq[RECEIVER], NULL, 0)));
	got = reap(b->cq[RECEIVER]);
	ASSERT_EQ(FI_MSG | FI_RECV, got.flags);
	ASSERT_TRUE(brings(got, got.buf, 200) && test_matches(b->in, LARGE, SEED));
	start(fi_writemsg(b->ep[HANDLER], RMA(&one, 1, 0, &done, 0), FI_INJECT));
	ASSERT_EQ(&one, reap(b->cq[HANDLER]).op_context);
	ASSERT_EQ(1, done);
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(a->out, reap(a->cq[WORKER]).op_context);
	start(fi_readmsg(a->ep[WORKER], RMA(a->in, LARGE, 1, b->in, 0), fence));
	ASSERT_EQ(a->in, reap(a->cq[WORKER]).op_context);
	ASSERT_TRUE(test_matches(a->in, LARGE, SEED));
}

/* If any of these is missing, all atomics of the type go by messages. */
static bool chapel_has_atomics(struct fid_ep *ep, enum fi_datatype type)
{
	static const enum fi_op ops[] = {
		FI_SUM, FI_MIN, FI_MAX, FI_ATOMIC_WRITE, FI_BOR, FI_BAND, FI_BXOR,
	};
	size_t count;

	for (size_t i = 0; i < (type < FI_FLOAT ? ARRAY_SIZE(ops) : 4); i++) {
		if (fi_atomicvalid(ep, type, ops[i], &count) || !count ||
		    fi_fetch_atomicvalid(ep, type, ops[i], &count) || !count)
			return false;
	}
	return !fi_fetch_atomicvalid(ep, type, FI_ATOMIC_READ, &count) &&
	       !fi_compare_atomicvalid(ep, type, FI_CSWAP, &count);
}

TEST_F(runtime, chapel_with_fixed_threads_gets_fences_and_network_atomics)
{
	int64_t object = 37, operand = 5, expected = 42, old = 0;
	struct fi_ioc compare = { &expected, 1 }, result = { &old, 1 };
	struct fi_msg_atomic msg = {
		.msg_iov = &(struct fi_ioc){ &operand, 1 }, .iov_count = 1, .addr = 1,
		.rma_iov = &(struct fi_rma_ioc){ (uintptr_t)&object, 1, 0 }, .rma_iov_count = 1,
		.datatype = FI_INT64, .op = FI_SUM,
	};

	ASSERT_EQ(FENCES, chapel_start(_metadata, FENCES));
	chapel_round(_metadata, FI_FENCE);
	ASSERT_TRUE(a->party.info->tx_attr->caps & FI_ATOMIC);
	for (enum fi_datatype type = FI_INT8; type <= FI_DOUBLE; type++)
		ASSERT_TRUE(chapel_has_atomics(a->ep[WORKER], type));
	start(fi_atomicmsg(a->ep[WORKER], &msg, FI_INJECT | FI_FENCE));
	msg.op = FI_CSWAP;
	start(fi_compare_atomicmsg(a->ep[WORKER], &msg, &compare, NULL, 1, &result, NULL, 1, 0));
	for (int i = 0; i < 2; i++)
		reap(a->cq[WORKER]);
	ASSERT_EQ(42, old);
	msg.op = FI_ATOMIC_READ;
	start(fi_fetch_atomicmsg(a->ep[WORKER], &msg, &result, NULL, 1, 0));
	reap(a->cq[WORKER]);
	ASSERT_EQ(5, old);
}

TEST_F(runtime, chapel_with_other_threads_gets_sends_ordered_after_writes)
{
	ASSERT_EQ(ORDER, chapel_start(_metadata, ORDER));
	chapel_round(_metadata, 0);
}

/* Charm++, as of commits 098640cd4eaa (2024) and eea1ee6b0f63, built without CXI */
TEST_F(runtime, charm_gets_scalable_regions_and_spreads_names_to_nodes_that_know_nobody)
{
	enum { EAGER = 1, HEADER, ACK, KINDS = 7, NAMES, EAGER_MAX = 64 * KIB };
	struct hints hints = {
		.info = { .caps = FI_TAGGED | FI_RMA | FI_REMOTE_READ, .mode = FI_CONTEXT },
		.domain = { .resource_mgmt = FI_RM_ENABLED, .mode = ~0ULL },
	};
	char names[2][2 * FI_NAME_MAX] = {};
	struct fi_cq_tagged_entry got;

	for_each_rank(rank) {
		struct fi_info *info = open_domain(rank, FI_VERSION(1, 0), hints);

		ASSERT_EQ(FI_MR_SCALABLE, info->domain_attr->mr_mode);
		ASSERT_LE(EAGER_MAX, info->ep_attr->max_msg_size);
		open_cq(rank, 0, .format = FI_CQ_FORMAT_TAGGED);
		open_av(rank, 0, .type = FI_AV_TABLE);
		open_ep(rank, 0, info, 0, 0, BOTH_SIDES);
		publish(rank, 0, rank->ep[0], FI_NAME_MAX);
	}
	must(fi_trecv(b->ep[0], names[1], sizeof(names[1]), NULL, FI_ADDR_UNSPEC, NAMES, 0, b));
	insert_names(a->av[0], gather(names[0], 0), 2, 0);
	/* This first send is not tried again after -FI_EAGAIN. */
	must(fi_tsend(a->ep[0], names[0], sizeof(names[0]), NULL, 1, NAMES, a));
	ASSERT_TRUE((reap(a->cq[0]).flags & FI_SEND) && (reap(b->cq[0]).flags & FI_RECV));
	insert_names(b->av[0], names[1], 2, 0);
	for_each_rank(rank) {
		for (char *at = rank->inbox; at < rank->inbox + 4 * EAGER_MAX; at += EAGER_MAX)
			must(fi_trecv(rank->ep[0], at, EAGER_MAX, NULL, FI_ADDR_UNSPEC, 0, KINDS,
				      at));
	}
	start(fi_tsend(a->ep[0], a->out, EAGER_MAX, NULL, 1, EAGER, a));
	got = reap(b->cq[0]);
	ASSERT_TRUE(got.tag == EAGER && brings(got, got.op_context, EAGER_MAX));
	ASSERT_EQ(a, reap(a->cq[0]).op_context);
	/* A longer message is read by its receiver, although the hints have no FI_READ. */
	expose(a, a->out, LARGE, FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE, 0);
	start(fi_tinject(a->ep[0], a->out, 48, 1, HEADER));
	got = reap(b->cq[0]);
	ASSERT_TRUE(got.tag == HEADER && brings(got, got.op_context, 48));
	start(fi_read(b->ep[0], b->in, LARGE, NULL, 0, 0, 0, b));
	ASSERT_TRUE((reap(b->cq[0]).flags & FI_RMA) && test_matches(b->in, LARGE, SEED));
	start(fi_tinject(b->ep[0], b->out, 16, 0, ACK));
	ASSERT_EQ(ACK, reap(a->cq[0]).tag);
	must(fi_cancel(&a->ep[0]->fid, a->inbox + EAGER_MAX));
}

/* GASNet-EX, as of commit 02a8e4e274e1, built for threads and with memory kinds */
TEST_F(runtime, gasnet_does_without_device_memory_and_shares_a_queue_among_three_endpoints)
{
	enum { REQUEST, REPLY, RDMA, TX = RDMA, KEY = 1, MEDIUM = 8 * KIB };
	const uint32_t version = FI_VERSION(1, 9);
	struct fi_cq_tagged_entry got;

	for_each_rank(rank) {
		struct hints hints = {
			.info.caps = FI_RMA | FI_MSG | FI_MULTI_RECV | FI_HMEM,
			.domain = { .threading = FI_THREAD_SAFE, .resource_mgmt = FI_RM_ENABLED,
				    .control_progress = FI_PROGRESS_MANUAL,
				    .mr_mode = BASIC_MR | FI_MR_ENDPOINT | FI_MR_HMEM },
		};
		struct fi_info *info;

		ASSERT_FALSE(is_offered(version, hints));
		hints.info.caps &= ~FI_HMEM;
		info = open_domain(rank, version, hints);
		ASSERT_EQ(0, info->domain_attr->mr_mode);
		ASSERT_NE(FI_AV_MAP, info->domain_attr->av_type);
		hints.fabric.prov_name = info->fabric_attr->prov_name;
		hints.domain.name = info->domain_attr->name;
		for (int i = RDMA; i >= REQUEST; i--) {
			hints.info.caps = i == RDMA ? FI_RMA : FI_MSG | FI_MULTI_RECV;
			hints.tx.op_flags = i == RDMA ? FI_DELIVERY_COMPLETE : FI_INJECT_COMPLETE;
			info = ask(version, hints);
			ASSERT_TRUE(info && !info->mode);
			ASSERT_LE(info->tx_attr->inject_size, info->ep_attr->max_msg_size);
			open_cq(rank, i, .format = i == TX ? FI_CQ_FORMAT_CONTEXT :
							     FI_CQ_FORMAT_DATA);
			open_av(rank, i, .type = FI_AV_TABLE);
			open_ep(rank, i, info, i, i, i == RDMA ? BOTH_SIDES : FI_RECV);
			fi_freeinfo(info);
			if (i != RDMA) {
				must(fi_ep_bind(rank->ep[i], &rank->cq[TX]->fid, FI_TRANSMIT));
				keep_free(rank->ep[i], MEDIUM);
			}
			publish(rank, i, rank->ep[i], 0);
		}
		post_many(rank->ep[REQUEST], rank->inbox, LARGE / 2);
		post_many(rank->ep[REPLY], rank->inbox + LARGE / 2, LARGE / 2);
		expose(rank, rank->in, LARGE, REMOTE, KEY);
	}
	for_each_rank(rank) {
		for (int i = REQUEST; i <= RDMA; i++) {
			insert_names(rank->av[i], a->name[i], 1, FI_MORE);
			insert_names(rank->av[i], b->name[i], 1, 0);
		}
	}
	start(fi_send(a->ep[REQUEST], a->out, MEDIUM, NULL, 1, a));
	got = reap(b->cq[REQUEST]);
	ASSERT_TRUE(brings(got, got.buf, MEDIUM) && reap(a->cq[TX]).op_context == a);
	/* A long reply is a write and then, on another endpoint, a message with its length. */
	start(fi_write(b->ep[RDMA], b->out, LARGE, NULL, 0, 0, KEY, b));
	ASSERT_EQ(b, reap(b->cq[TX]).op_context);
	start(fi_injectdata(b->ep[REPLY], b->out, 24, LARGE, 0));
	got = reap(a->cq[REPLY]);
	ASSERT_TRUE(brings(got, got.buf, 24) && got.data == LARGE);
	ASSERT_TRUE(test_matches(a->in, LARGE, SEED));
	start(fi_writemsg(a->ep[RDMA], RMA(a->out, 64, 1, 8, KEY),
			  FI_INJECT | FI_DELIVERY_COMPLETE));
	ASSERT_TRUE(reap(a->cq[TX]).op_context == a->out && test_matches(b->in + 8, 64, SEED));
	start(fi_read(a->ep[RDMA], a->in + 1, 64, NULL, 1, 8, KEY, a));
	ASSERT_TRUE(reap(a->cq[TX]).op_context == a && test_matches(a->in + 1, 64, SEED));
	/* It leaves the entry in the queue that it closes. */
	must(fi_cancel(&a->ep[REQUEST]->fid, a->inbox));
}

/* Mercury 2.4.1 (January 2026), with a row for weft in its table of providers */
TEST_F(runtime, mercury_learns_a_client_from_its_request_and_sleeps_until_the_response)
{
	enum { MESSAGE_MAX = 4096, TAG = 0x7fffffff, KEY = 1 };
	struct hints hints = {
		.info = { .caps = FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_MULTI_RECV |
				  FI_SOURCE | FI_SOURCE_ERR,
			  .mode = FI_ASYNC_IOV | FI_CONTEXT, .addr_format = FI_SOCKADDR_IN },
		.tx.op_flags = FI_INJECT_COMPLETE, .fabric.prov_name = "weft",
		.ep.protocol = FI_PROV_SPECIFIC | 0x77656674,
		.domain = { .threading = FI_THREAD_SAFE, .resource_mgmt = FI_RM_ENABLED,
			    .control_progress = FI_PROGRESS_MANUAL,
			    .data_progress = FI_PROGRESS_MANUAL,
			    .mr_mode = BASIC_MR | FI_MR_LOCAL | FI_MR_ENDPOINT },
	};
	char sender[FI_NAME_MAX], uri[128];
	struct fi_cq_err_entry got = { .err_data = sender, .err_data_size = sizeof(sender) };
	fi_addr_t client = 1, server = 1, source;	/* each has itself at 0 */
	size_t len;
	int fd;

	for_each_rank(rank) {
		struct fi_info *info = open_domain(rank, FI_VERSION(1, 13), hints);
		struct fi_domain_attr *domain = info->domain_attr;

		ASSERT_EQ(FI_SOCKADDR_IN, info->addr_format);
		ASSERT_EQ(sizeof(struct sockaddr_in), info->src_addrlen);
		ASSERT_EQ(hints.info.caps, info->caps & hints.info.caps);
		ASSERT_TRUE(!domain->mr_mode && domain->mr_key_size <= 8);
		ASSERT_TRUE(domain->cq_data_size >= 4 && domain->tx_ctx_cnt && domain->rx_ctx_cnt);
		open_av(rank, 0, .type = FI_AV_UNSPEC);
		open_cq(rank, 0, .format = FI_CQ_FORMAT_TAGGED, .size = 128 * KIB,
			.wait_obj = FI_WAIT_FD);
		open_ep(rank, 0, info, 0, 0, BOTH_SIDES);
		must(fi_getopt(&rank->ep[0]->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &len,
			       &(size_t){ sizeof(len) }));
		keep_free(rank->ep[0], MESSAGE_MAX);
		publish(rank, 0, rank->ep[0], info->src_addrlen);
		insert_names(rank->av[0], rank->name[0], 1, 0);
	}
	fi_av_straddr(b->av[0], b->name[0], uri, &(size_t){ sizeof(uri) });
	ASSERT_NE(NULL, strstr(strstr(uri, "://") ?: "", net.node[variant->node].ip4));
	insert_names(a->av[0], b->name[0], 1, 0);
	/* The second request leaves too little of the buffer for a third. */
	post_many(b->ep[0], b->inbox, 2 * MESSAGE_MAX);
	expose(a, a->out, LARGE, FI_READ | FI_WRITE | REMOTE, KEY);
	start(fi_senddata(a->ep[0], a->out, 100, NULL, TAG, server, a));
	ASSERT_EQ(-FI_EAVAIL, patiently(fi_cq_readfrom(b->cq[0], &got, 1, &source)));
	ASSERT_EQ(1, fi_cq_readerr(b->cq[0], &got, 0));
	ASSERT_EQ(FI_EADDRNOTAVAIL, got.err);
	ASSERT_EQ(FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, got.flags);
	ASSERT_TRUE(got.op_context == b->inbox && got.data == TAG && got.len == 100);
	ASSERT_TRUE(test_matches(got.buf, 100, SEED));
	ASSERT_TRUE(got.err_data == sender && got.err_data_size <= sizeof(sender));
	insert_names(b->av[0], sender, 1, 0);
	start(fi_senddata(a->ep[0], a->out, MESSAGE_MAX, NULL, TAG, server, a));
	ASSERT_EQ(1, patiently(fi_cq_readfrom(b->cq[0], &got, 1, &source)));
	ASSERT_EQ(FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA | FI_MULTI_RECV, got.flags);
	ASSERT_TRUE(source == client && test_matches(got.buf, MESSAGE_MAX, SEED));
	ASSERT_TRUE(reap(a->cq[0]).flags & reap(a->cq[0]).flags & FI_SEND);

	start(fi_readmsg(b->ep[0], RMA(b->in, LARGE, client, 0, KEY), FI_COMPLETION));
	ASSERT_TRUE((reap(b->cq[0]).flags & FI_RMA) && test_matches(b->in, LARGE, SEED));
	start(fi_writemsg(b->ep[0], RMA(b->in, LARGE - 1, client, 1, KEY),
			  FI_COMPLETION | FI_DELIVERY_COMPLETE));
	ASSERT_TRUE((reap(b->cq[0]).flags & FI_RMA) && test_matches(a->out + 1, LARGE - 1, SEED));

	must(fi_trecv(a->ep[0], a->inbox, MESSAGE_MAX, NULL, server, TAG, 0, a));
	must(fi_control(&a->cq[0]->fid, FI_GETWAIT, &fd));
	start(fi_trywait(a->party.fabric, &(struct fid *){ &a->cq[0]->fid }, 1));
	start(fi_tsend(b->ep[0], b->out, 100, NULL, client, TAG, b));
	ASSERT_TRUE(test_eventually((fi_cq_read(b->cq[0], NULL, 0), test_readable(fd, 0)),
				    PATIENCE_MS));
	ASSERT_TRUE(brings(reap(a->cq[0]), a->inbox, 100) && (reap(b->cq[0]).flags & FI_SEND));
	/* Only this flag tells it that a cancelled buffer is its own again. */
	post_many(b->ep[0], b->inbox, 2 * MESSAGE_MAX);
	must(fi_cancel(&b->ep[0]->fid, b->inbox));
	got = next(&b->party);
	ASSERT_TRUE(got.err == FI_ECANCELED && (got.flags & FI_MULTI_RECV));
	must(fi_av_remove(b->av[0], &client, 1, 0));
}

/* oneCCL, as of commit 3097225f9106. Worker i has the contexts at 2 * i and 2 * i + 1. */
static void oneccl_round(struct __test_metadata *_metadata, int workers)
{
	const int bits = workers / 2;
	const uint64_t tag = ~1ULL;

	for_each_rank(rank) {
		struct hints hints = {
			.info = { .caps = FI_TAGGED | FI_DIRECTED_RECV, .mode = FI_CONTEXT },
			.tx.msg_order = FI_ORDER_SAS, .rx.msg_order = FI_ORDER_SAS,
			.domain = { .resource_mgmt = FI_RM_ENABLED,
				    .control_progress = FI_PROGRESS_MANUAL,
				    .data_progress = FI_PROGRESS_MANUAL },
			.fabric.prov_name = "weft",
		};
		struct fi_info *info = ask(FI_VERSION(1, 10), hints);

		ASSERT_TRUE(info && info->domain_attr->max_ep_tx_ctx > 1);
		fi_freeinfo(info);
		hints.ep = (struct fi_ep_attr){ .tx_ctx_cnt = workers, .rx_ctx_cnt = workers };
		info = open_domain(rank, FI_VERSION(1, 10), hints);
		ASSERT_TRUE(!info->nic || info->nic->link_attr->state != FI_LINK_DOWN);
		ASSERT_TRUE(info->ep_attr->mem_tag_format >> 63);
		ASSERT_EQ(workers, info->ep_attr->rx_ctx_cnt);
		open_av(rank, 0, .type = FI_AV_TABLE, .rx_ctx_bits = bits);
		open_scalable(rank);
		for (int i = 0; i < workers; i++) {
			struct fid_ep **rx = &rank->ep[2 * i], **tx = rx + 1;

			open_cq(rank, i, .format = FI_CQ_FORMAT_TAGGED);
			must(fi_rx_context(rank->sep, i, info->rx_attr, rx, NULL));
			must(fi_ep_bind(*rx, &rank->cq[i]->fid, FI_RECV));
			must(fi_tx_context(rank->sep, i, info->tx_attr, tx, NULL));
			must(fi_ep_bind(*tx, &rank->cq[i]->fid, FI_SEND));
			must(fi_enable(*rx) ?: fi_enable(*tx));
		}
		publish(rank, 0, rank->sep, 0);
	}
	exchange(0, 0);
	/* A receive names its source by the address that it would send to. */
	for (int i = 0; i < workers; i++) {
		fi_addr_t worker = i ? fi_rx_addr(0, i, bits) : 0;

		memset(b->in, 0, LARGE);
		start(fi_trecvmsg(b->ep[2 * i],
				  MSG(fi_msg_tagged, b->in, LARGE, worker, .tag = tag), 0));
		start(fi_tsendmsg(a->ep[2 * i + 1],
				  MSG(fi_msg_tagged, a->out, LARGE, worker | 1, .tag = tag), 0));
		ASSERT_TRUE(brings(reap(b->cq[i]), b->in, LARGE));
		ASSERT_EQ(a->out, reap(a->cq[i]).op_context);
	}
}

TEST_F(runtime, oneccl_has_a_scalable_endpoint_even_for_one_worker)
{
	oneccl_round(_metadata, 1);
}

TEST_F(runtime, oneccl_workers_each_reach_their_own_counterpart)
{
	oneccl_round(_metadata, 2);
}

/* aws-ofi-nccl, as of August 2026. Its RDMA protocol never asks without FI_HMEM. */
TEST(nccl_is_refused_its_rdma_protocol_for_device_memory_alone)
{
	struct hints hints = {
		.info = { .caps = FI_MSG | FI_RMA | FI_HMEM | ANY_REACH,
			  .mode = FI_CONTEXT | FI_CONTEXT2 },
		.domain = { .threading = FI_THREAD_COMPLETION, .mr_key_size = 2, .cq_data_size = 4,
			    .mr_mode = BASIC_MR | FI_MR_LOCAL | FI_MR_HMEM | FI_MR_ENDPOINT },
	};

	enter(a);
	ASSERT_FALSE(is_offered(FI_VERSION(1, 18), hints) || is_offered(API, hints));
	hints.info.caps &= ~FI_HMEM;
	ASSERT_TRUE(is_offered(API, hints));
}

TEST_F(runtime, nccl_falls_back_to_tagged_messages_in_host_memory)
{
	enum { DATA, SETUP, NAME_MAX_LEN = 56, TAG = 1 };
	struct hints host = {
		.info = { .caps = FI_TAGGED | FI_MSG | ANY_REACH,
			  .mode = FI_CONTEXT | FI_CONTEXT2 },
		.tx.msg_order = FI_ORDER_SAS, .rx.msg_order = FI_ORDER_SAS,
		.domain = { .threading = FI_THREAD_SAFE, .mr_key_size = 2,
			    .mr_mode = BASIC_MR | FI_MR_LOCAL | FI_MR_ENDPOINT },
	}, gpu = host;

	gpu.info.caps |= FI_HMEM | FI_RMA | FI_READ;
	gpu.domain.mr_mode |= FI_MR_HMEM;
	ASSERT_FALSE(is_offered(FI_VERSION(1, 20), gpu) || is_offered(FI_VERSION(1, 18), gpu) ||
		     is_offered(FI_VERSION(1, 6), gpu));
	for_each_rank(rank) {
		struct fi_info *info = open_domain(rank, FI_VERSION(1, 6), host);

		ASSERT_LE(2, info->domain_attr->mr_key_size);
		ASSERT_TRUE(info->ep_attr->mem_tag_format >> 32);
		open_cq(rank, 0, .format = FI_CQ_FORMAT_TAGGED, .size = 12288);
		for (int i = DATA; i <= SETUP; i++) {
			open_av(rank, i, .type = FI_AV_UNSPEC);
			open_ep(rank, i, info, i, 0, BOTH_SIDES);
			publish(rank, i, rank->ep[i], NAME_MAX_LEN);
		}
		expose(rank, rank == a ? a->out : b->in, LARGE, FI_SEND | FI_RECV, 0);
	}
	/* The sender knows the listener, which answers with the name to send to. */
	insert_names(a->av[SETUP], b->name[SETUP], 1, 0);
	for_each_rank(rank)
		must(fi_recv(rank->ep[SETUP], rank->inbox, KIB, NULL, FI_ADDR_UNSPEC, rank));
	start(fi_send(a->ep[SETUP], a->name[SETUP], NAME_MAX_LEN, NULL, 0, a));
	ASSERT_TRUE((reap(b->cq[0]).flags & FI_RECV) && (reap(a->cq[0]).flags & FI_SEND));
	insert_names(b->av[SETUP], b->inbox, 1, 0);
	start(fi_send(b->ep[SETUP], b->name[DATA], NAME_MAX_LEN, NULL, 0, b));
	ASSERT_TRUE((reap(a->cq[0]).flags & FI_RECV) && (reap(b->cq[0]).flags & FI_SEND));
	insert_names(a->av[DATA], a->inbox, 1, 0);
	/* The receiver learns the size from the completion. */
	start(fi_trecv(b->ep[DATA], b->in, LARGE, fi_mr_desc(b->mr), FI_ADDR_UNSPEC, TAG, 0, b));
	start(fi_tsend(a->ep[DATA], a->out, LARGE - 1, fi_mr_desc(a->mr), 0, TAG, a));
	ASSERT_TRUE(brings(reap(b->cq[0]), b->in, LARGE - 1));
	ASSERT_EQ(a, reap(a->cq[0]).op_context);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
