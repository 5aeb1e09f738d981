/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One side of a conversation through libweft: a domain, a queue and an endpoint.
 * A single thread can play several, because every wait here makes progress on all
 * of the process's sides that have no thread of their own. A wait for a
 * completion ends the test if none comes within RAW_PATIENCE_MS, scaled.
 */
#ifndef SELFTESTS_SIDE_H
#define SELFTESTS_SIDE_H

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/weft.h"
#include "mirror.h"
#include "raw.h"

#define REMOTE_RW	(WEFT_ACCESS_REMOTE_READ | WEFT_ACCESS_REMOTE_WRITE)

/* Long enough, on every path, for a message to wait for its receive */
#define LARGE		(300 * KIB + 1)

#define SIDES_MAX	16
#define SIDE_SPINS	200

#define must(call)	raw_must(call, #call)

/* Whether @condition comes true within test_ms(@ms) of making progress */
#define within(condition, ms) ({				\
	uint64_t end_ = (mirror_part(), test_deadline(ms));	\
	bool held_, late_ = false;				\
								\
	/* After a stall there is one more round. */		\
	while (!(held_ = (condition)) && !late_) {		\
		late_ = test_expired(end_);			\
		progress();					\
	}							\
	mirror_meet();						\
	held_;							\
})

#define soon(condition)	within(condition, RAW_PATIENCE_MS)

/* The result of @call, which is repeated for as long as that is EAGAIN */
#define insist(call) ({						\
	int result_;						\
								\
	soon((result_ = (call)) != -EAGAIN);			\
	result_;						\
})

struct side_attr {
	struct weft_domain_attr domain;
	struct weft_ep_attr ep;
	size_t cq_limit;
};

struct side {
	struct weft_domain *domain;
	struct weft_cq *cq;
	struct weft_ep *ep;
	struct weft_peer *peer;	/* the other side, once they have met */
	struct weft_name name;
};

static struct weft_domain *manual_domains[SIDES_MAX];

static inline void progress(void)
{
	static unsigned int idle;
	bool worked = false;

	for (int i = 0; i < SIDES_MAX; i++)
		worked |= manual_domains[i] && weft_progress(manual_domains[i]) > 0;
	if (worked)
		idle = 0;
	else if (++idle < SIDE_SPINS)
		sched_yield();
	else
		usleep(100);
}

/* Gives something that must not happen the time to. */
static inline void linger(void)
{
	within(false, 20);
}

static inline void replace_manual_domain(struct weft_domain *old, struct weft_domain *new)
{
	for (int i = 0; i < SIDES_MAX; i++) {
		if (manual_domains[i] == old) {
			manual_domains[i] = new;
			return;
		}
	}
}

/* From now on waits make no progress for @side, as if its process were busy. */
static inline void side_pause(const struct side *side)
{
	replace_manual_domain(side->domain, NULL);
}

static inline void side_resume(const struct side *side)
{
	replace_manual_domain(NULL, side->domain);
}

/* test_fork(), for a child that opens sides of its own */
static inline pid_t side_fork(void)
{
	pid_t pid = test_fork();

	if (!pid) {
		memset(manual_domains, 0, sizeof(manual_domains));
		mirror_forget();
	}
	return pid;
}

/* Reaps a child, making progress meanwhile. */
static inline int side_wait(pid_t pid)
{
	siginfo_t info = {};

	while (!waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && !info.si_pid)
		progress();
	return in_step(test_wait(pid));
}

static inline struct weft_name name_at(const uint8_t ip[16], uint32_t id)
{
	struct weft_name name = { .id = id };

	memcpy(name.ip, ip, sizeof(name.ip));
	return name;
}

/* Gives @side, which has a domain and a queue, an endpoint. */
static inline void side_open_ep(struct side *side, struct weft_ep_attr attr)
{
	attr.cq = side->cq;
	must(weft_ep_open(side->domain, &attr, &side->ep));
	must(weft_ep_name(side->ep, &side->name));
}

static inline void side_close_ep(struct side *side)
{
	must(weft_ep_close(side->ep));
	side->ep = NULL;
	side->peer = NULL;
}

/* Leaves the calling thread in @node. */
static inline void side_open(struct side *side, const struct test_node *node,
			     const struct side_attr *attr)
{
	*side = (struct side){};
	if (node)
		test_node_enter(node);
	must(weft_domain_open(&attr->domain, &side->domain));
	must(weft_cq_open(side->domain, attr->cq_limit, &side->cq));
	side_open_ep(side, attr->ep);
	if (!(attr->domain.flags & WEFT_DOMAIN_AUTO))
		side_resume(side);
}

/* Closes whatever is left of it. */
static inline void side_close(struct side *side)
{
	if (side->ep)
		side_close_ep(side);
	if (side->cq)
		must(weft_cq_close(side->cq));
	if (side->domain) {
		side_pause(side);
		must(weft_domain_close(side->domain));
	}
	*side = (struct side){};
}

static inline struct weft_peer *peer_named(const struct side *side, const struct weft_name *name)
{
	struct weft_name far = mirrored(*name);
	struct weft_peer *peer;

	must(weft_peer_get(side->ep, &far, &peer));
	return peer;
}

/* Gives each a handle for the other. Nothing is sent. */
static inline void sides_meet(struct side *one, struct side *other)
{
	one->peer = peer_named(one, &other->name);
	other->peer = peer_named(other, &one->name);
}

static inline struct weft_peer_info peer_info(struct weft_peer *peer)
{
	struct weft_peer_info info;

	must(weft_peer_query(peer, &info));
	return info;
}

static inline bool reaches(struct weft_peer *peer, enum weft_peer_state state)
{
	return soon(peer_info(peer).state == state);
}

static inline size_t held_bytes(const struct side *side)
{
	struct weft_domain_info info;

	must(weft_domain_query(side->domain, &info));
	return info.held;
}

static inline struct weft_completion next_in(struct weft_cq *cq)
{
	struct weft_completion entry;

	if (!soon(must(weft_cq_read(cq, &entry, 1))))
		test_die("no completion came");
	return entry;
}

static inline struct weft_completion next(const struct side *side)
{
	return next_in(side->cq);
}

/* The status of the operation whose start returned @started */
static inline int outcome(const struct side *side, int started)
{
	return started ?: next(side).status;
}

/* Whether the queue is empty, and stays so for a while */
static inline bool quiet(const struct side *side)
{
	struct weft_completion entry;

	linger();
	if (!must(weft_cq_read(side->cq, &entry, 1)))
		return true;
	fprintf(stderr, "# a completion: event %u, status %d\n", entry.event, entry.status);
	return false;
}

static inline bool is_blank(const void *buf, size_t len)
{
	const uint8_t *bytes = buf;

	return !len || (!bytes[0] && !memcmp(bytes, bytes + 1, len - 1));
}

/* An operation on one buffer, which lasts as long as the enclosing block */
#define OP(buf, len, ...) \
	(&(struct weft_op){ .iov = &(struct iovec){ buf, len }, .iov_count = 1, __VA_ARGS__ })

/* Whether @len bytes that @from sends to @peer arrive at @to. Their queues must be empty. */
static inline bool carries_to(const struct side *from, struct weft_peer *peer,
			      const struct side *to, size_t len)
{
	static uint64_t seed;
	void *out = patterned(len, ++seed), *in = blank(len);
	bool good = true;

	must(weft_recv(to->ep, in, len, in));
	must(weft_send(peer, out, len, out));
	for (int i = 0; i < 2 && good; i++) {
		struct weft_completion entry = next(i ? to : from);

		good = !entry.status && entry.len == len &&
		       entry.context == (entry.event == WEFT_EV_SEND ? out : in);
		if (!good)
			fprintf(stderr, "# event %u of %zu bytes has status %d and length %zu\n",
				entry.event, len, entry.status, entry.len);
	}
	good = good && test_matches(in, len, seed);
	free(out);
	free(in);
	return good;
}

static inline bool carries(const struct side *from, const struct side *to, size_t len)
{
	return carries_to(from, from->peer, to, len);
}

static inline bool converse(const struct side *one, const struct side *other)
{
	return carries(one, other, 100) && carries(other, one, 100);
}

struct region {
	struct weft_mr *mr;
	uint8_t *bytes;
	uint64_t key;
};

/* As weft_mr_reg(), with the promise that lets any RDMA device serve the region */
static inline int register_stable(const struct side *side, void *buf, size_t len, uint32_t access,
				  struct weft_mr **mr)
{
	struct iovec iov = { buf, len };
	struct weft_mr_attr attr = {
		.iov = &iov, .iov_count = 1, .access = access, .flags = WEFT_REG_STABLE,
	};

	return weft_mr_regv(side->domain, &attr, mr);
}

/* Registers @len bytes of zeros. */
static inline struct region region_open(const struct side *side, size_t len, uint32_t access)
{
	struct region region = { .bytes = blank(len) };

	must(register_stable(side, region.bytes, len, access, &region.mr));
	must(weft_mr_get_key(region.mr, &region.key));
	region.key = mirrored(region.key);
	return region;
}

static inline void region_close(struct region *region)
{
	if (region->mr)
		must(weft_mr_close(region->mr));
	free(region->bytes);
	*region = (struct region){};
}

#endif /* SELFTESTS_SIDE_H */
