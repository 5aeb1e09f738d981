/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The harness for tests of the provider, on the nodes of raw_harness.h. A party
 * is an endpoint with all that it needs. Waiting on one makes progress in all.
 */
#ifndef SELFTESTS_FABRIC_H
#define SELFTESTS_FABRIC_H

/* First, since libfabric defines container_of() unless it is there already */
#include "raw_harness.h"

#include <arpa/inet.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define API		FI_VERSION(1, 17)
#define LARGE		(300 * KIB)	/* waits for its receive, on either path */
#define PATIENCE_MS	10000
#define PARTIES_MAX	8
#define TLS_BYTES	16	/* the provider's thread-local data, allocated on first use */

struct party_attr {
	int node;
	enum fi_ep_type type;		/* FI_EP_RDM if 0 */
	uint64_t caps;			/* all if 0 */
	uint64_t bind_flags;		/* of the queue */
	enum fi_cq_format format;	/* tagged if 0 */
	enum fi_threading threading;	/* FI_THREAD_DOMAIN if 0 */
	enum fi_progress progress;
	int mr_mode;
	uint64_t msg_order;
	uint32_t job;
	bool ipv6;
	bool open_format;		/* and @ipv6 is ignored */
	uint32_t domain_tclass, tx_tclass;
	bool counted;
};

struct party {
	struct party_attr attr;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *sent, *received, *accessed, *served;	/* if counted */
	struct fid_ep *ep;
	fi_addr_t peer;
};

static struct party *parties[PARTIES_MAX];

static inline long check_call(long ret, const char *call)
{
	errno = 0;
	if (ret < 0)
		test_die("%s: %s", call, fi_strerror((int)-ret));
	return ret;
}

#define must(call)	check_call(call, #call)

static inline void progress_all(void)
{
	for (int i = 0; i < PARTIES_MAX; i++) {
		if (parties[i])
			fi_cq_read(parties[i]->cq, NULL, 0);
	}
}

/* What @call returns once that is not -FI_EAGAIN */
#define patiently(call) ({							\
	uint64_t limit_ = test_deadline(PATIENCE_MS);				\
	long ret_;								\
										\
	while ((ret_ = (call)) == -FI_EAGAIN && !test_expired(limit_))		\
		progress_all();							\
	ret_;									\
})

static inline struct fi_info *hints_for(enum fi_ep_type type, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	hints->ep_attr->type = type;
	hints->caps = caps;
	return hints;
}

static inline struct fi_info *party_info(const struct party_attr *attr)
{
	struct fi_info *hints = hints_for(attr->type ?: FI_EP_RDM, attr->caps), *info;

	if (!attr->open_format)
		hints->addr_format = attr->ipv6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
	hints->domain_attr->tclass = attr->domain_tclass;
	hints->tx_attr->msg_order = attr->msg_order;
	hints->tx_attr->tclass = attr->tx_tclass;
	hints->domain_attr->threading = attr->threading ?: FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = attr->progress;
	hints->domain_attr->mr_mode = attr->mr_mode;
	if (attr->job) {
		hints->domain_attr->auth_key_size = sizeof(attr->job);
		hints->domain_attr->auth_key = memcpy(malloc(sizeof(attr->job)), &attr->job,
						      sizeof(attr->job));
	}
	test_node_enter(&net.node[attr->node]);
	must(fi_getinfo(API, NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	return info;
}

/* All but the endpoint */
static inline void party_prepare(struct party *party, struct party_attr attr)
{
	struct fi_cq_attr cq = { .format = attr.format ?: FI_CQ_FORMAT_TAGGED };
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_FD, .flags = FI_WRITE };
	struct fi_av_attr av = { .rx_ctx_bits = 4 };
	int slot = 0;

	*party = (struct party){ .attr = attr, .info = party_info(&attr) };
	cq.wait_obj = FI_WAIT_FD;
	must(fi_fabric(party->info->fabric_attr, &party->fabric, NULL));
	must(fi_eq_open(party->fabric, &eq, &party->eq, NULL));
	must(fi_domain(party->fabric, party->info, &party->domain, NULL));
	must(fi_av_open(party->domain, &av, &party->av, NULL));
	must(fi_cq_open(party->domain, &cq, &party->cq, NULL));
	while (parties[slot])
		slot++;
	parties[slot] = party;
}

static inline void party_count(struct party *party, struct fid_cntr **counter, uint64_t flags)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_FD };

	must(fi_cntr_open(party->domain, &attr, counter, NULL));
	must(fi_ep_bind(party->ep, &(*counter)->fid, flags));
}

static inline void party_enable(struct party *party, struct fi_info *info)
{
	bool connected = party->attr.type == FI_EP_MSG;

	must(fi_endpoint(party->domain, info, &party->ep, party));
	must(fi_ep_bind(party->ep, &party->cq->fid, FI_SEND | FI_RECV | party->attr.bind_flags));
	must(fi_ep_bind(party->ep, connected ? &party->eq->fid : &party->av->fid, 0));
	if (party->attr.counted) {
		party_count(party, &party->sent, FI_SEND);
		party_count(party, &party->received, FI_RECV);
		party_count(party, &party->accessed, FI_READ | FI_WRITE);
		party_count(party, &party->served, FI_REMOTE_READ | FI_REMOTE_WRITE);
	}
	must(fi_enable(party->ep));
}

static inline void party_open(struct party *party, struct party_attr attr)
{
	party_prepare(party, attr);
	party_enable(party, party->info);
}

#define CLOSE(object)	do {			\
	if (object)				\
		must(fi_close(&(object)->fid));	\
	(object) = NULL;			\
} while (0)

static inline void party_close(struct party *party)
{
	for (int i = 0; i < PARTIES_MAX; i++) {
		if (parties[i] == party)
			parties[i] = NULL;
	}
	CLOSE(party->ep);
	CLOSE(party->sent);
	CLOSE(party->received);
	CLOSE(party->accessed);
	CLOSE(party->served);
	CLOSE(party->cq);
	CLOSE(party->av);
	CLOSE(party->domain);
	CLOSE(party->eq);
	CLOSE(party->fabric);
	fi_freeinfo(party->info);
	party->info = NULL;
}

static inline struct sockaddr_in6 name_of(struct fid *fid)
{
	struct sockaddr_in6 name = {};
	size_t len = sizeof(name);

	must(fi_getname(fid, &name, &len));
	return name;
}

static inline fi_addr_t insert(struct party *party, struct sockaddr_in6 name)
{
	fi_addr_t addr;

	if (fi_av_insert(party->av, &name, 1, &addr, 0, NULL) != 1)
		test_die("add an address");
	return addr;
}

static inline void introduce(struct party *a, struct party *b)
{
	a->peer = insert(a, name_of(&b->ep->fid));
	b->peer = insert(b, name_of(&a->ep->fid));
}

/* The next entry of a tagged queue, whether or not it is an error */
static inline struct fi_cq_err_entry next_from(struct party *party, fi_addr_t *source)
{
	struct fi_cq_err_entry entry = {};
	fi_addr_t unused;
	long ret = patiently(fi_cq_readfrom(party->cq, &entry, 1, source ?: &unused));

	must(ret == -FI_EAVAIL ? fi_cq_readerr(party->cq, &entry, 0) : ret);
	return entry;
}

static inline struct fi_cq_err_entry next(struct party *party)
{
	return next_from(party, NULL);
}

static inline void settle(void)
{
	for (uint64_t deadline = test_deadline(30); !test_expired(deadline);)
		progress_all();
}

static inline bool quiet(struct party *party)
{
	settle();
	return fi_cq_read(party->cq, NULL, 0) == -FI_EAGAIN;
}

/* Whether a plain message goes from @a to its peer @b */
static inline bool carries(struct party *a, struct party *b, size_t len)
{
	char *out = patterned(len, len), *in = calloc(1, len + 1);
	bool whole;

	must(fi_recv(b->ep, in, len, NULL, FI_ADDR_UNSPEC, in));
	must(patiently(fi_send(a->ep, out, len, NULL, a->peer, out)));
	whole = next(a).err == 0 && next(b).len == len && test_matches(in, len, len);
	free(out);
	free(in);
	return whole;
}

#pragma weak __sanitizer_get_current_allocated_bytes
size_t __sanitizer_get_current_allocated_bytes(void);

/* 0 without the sanitizers */
static inline size_t heap_bytes(void)
{
	if (!__sanitizer_get_current_allocated_bytes)
		return 0;
	return __sanitizer_get_current_allocated_bytes();
}

/* Parties a and b, on one node and on two. Closing them must free all that they took. */
#define PARTY_FIXTURE(fixture)				\
	FIXTURE(fixture) {				\
		struct party a, b;			\
		size_t heap;				\
	};						\
	FIXTURE_VARIANT(fixture) {			\
		int node;				\
	};						\
	FIXTURE_VARIANT_ADD(fixture, local) { 0 };	\
	FIXTURE_VARIANT_ADD(fixture, wire) { 1 };	\
	FIXTURE_SETUP(fixture)				\
	{						\
		self->heap = heap_bytes() + TLS_BYTES;	\
	}						\
	FIXTURE_TEARDOWN(fixture)			\
	{						\
		party_close(&self->a);			\
		party_close(&self->b);			\
		EXPECT_GE(self->heap, heap_bytes());	\
	}						\
	struct fixture##_needs_a_semicolon

/* In a test: opens a and b with the given members of struct party_attr. */
#define OPEN_BOTH(...) do {								\
	party_open(&self->a, (struct party_attr){ .node = 0, __VA_ARGS__ });		\
	party_open(&self->b, (struct party_attr){ .node = variant->node, __VA_ARGS__ });	\
	introduce(&self->a, &self->b);							\
} while (0)

/* libfabric is slow to start, so it does that once, before the tests fork. */
static inline int fabric_main(int argc, char **argv)
{
	struct fi_info *info;

	setenv("FI_PROVIDER", "weft", 1);
	must(fi_getinfo(API, "localhost", "1", 0, NULL, &info));
	fi_freeinfo(info);
	return raw_main(argc, argv, 2);
}

#endif /* SELFTESTS_FABRIC_H */
