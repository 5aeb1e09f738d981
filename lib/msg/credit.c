// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Bounding the pool, which is the memory of unexpected messages.
 *
 * Whatever comes is taken in, so nothing waits behind it. What holds a sender back is
 * credit: each message uses some, and the receiver returns it unless that sender is
 * filling the pool. Frames that are not messages need none.
 *
 *	the pool is		a sender with more than its share of the pool
 *	above its soft cap	is throttled: it sends by rendezvous, keeping the payload
 *	near its limit		gets no credit
 *
 * The starting credit does not fill a long path. So a sender whose messages are being received
 * is lent more, until it can fill its VC's window. Loans count against the limit as if they
 * were in the pool already, and last as long as their connections.
 *
 * A program that matches messages may need a later one before any in the pool. So if it
 * polls for STALL_MS and receives nothing of the senders that are stopped, the limit
 * doubles. Those senders then use rendezvous for injects too, and only headers come.
 */
#include <stdlib.h>

#include "msg/credit.h"
#include "msg/op.h"

#define SHARE_DIVISOR	16
#define LOANS_DIVISOR	4
#define LOAN_MAX	(WEFT_VC_WINDOW + WEFT_VC_WINDOW / 8)	/* the eighth is for FRAME_COST */
#define STALL_MS	3000
#define STALL_STEP_MS	100	/* a longer time between polls was spent on something else */
#define GROWTH_MAX	256

_Static_assert(sizeof(struct arrival) <= FRAME_COST, "credit pays for an unexpected message");
_Static_assert(LOAN_MAX <= FRAME_LOAN_MAX, "a sender accepts the whole loan");

void wl_pool_init(struct pool *pool, const struct weft_domain_attr *attr)
{
	pool->hard = attr->held_hard ?: max_size(attr->held_soft, WEFT_HELD_HARD_DEFAULT);
	pool->soft = attr->held_soft ?: min_size(pool->hard / 2, WEFT_HELD_SOFT_DEFAULT);
	pool->limit = pool->hard;
	pool->credit = max_size(min_size(pool->hard / 2, FRAME_CREDIT_MAX), FRAME_CREDIT_MIN);
}

static bool exceeds_share(const struct weft_peer *peer, size_t cap)
{
	return peer->pooled > min_size(cap / SHARE_DIVISOR, FRAME_CREDIT_MAX);
}

void *wl_pool_alloc(struct conn *conn, struct weft_peer *peer, size_t size)
{
	struct weft_domain *domain = conn->ep->domain;
	void *memory = malloc(size);

	if (!memory)
		return NULL;
	domain->pool.bytes += size;
	peer->pooled += size;
	domain->paths.device.ctl->held_bytes = domain->pool.bytes;
	domain->paths.device.ctl->held_from = conn->vc.handle;
	conn->pooling = true;
	if (unlikely(wl_pool_used(domain) > domain->pool.soft) && !conn->throttle_wanted &&
	    exceeds_share(peer, domain->pool.soft)) {
		conn->throttle_wanted = THROTTLE_SENDS;
		domain->pool.throttling = true;
		wl_vc_schedule(&conn->vc);
	}
	return memory;
}

static wl_noinline void unthrottle(struct weft_domain *domain)
{
	struct vc *vc;

	domain->pool.throttling = false;
	domain->pool.limit = domain->pool.hard;
	for (uint32_t i = 0; (vc = wl_vc_next(&domain->paths, &i));) {
		struct conn *conn = wl_conn_of(vc);

		if (conn->throttle_wanted) {
			conn->throttle_wanted = THROTTLE_NONE;
			wl_vc_schedule(&conn->vc);
		}
	}
}

void wl_pool_free(struct weft_peer *peer, void *memory, size_t size)
{
	struct weft_domain *domain = peer->ep->domain;

	if (unlikely(domain->pool.stall_ms) && exceeds_share(peer, domain->pool.hard))
		domain->pool.stall_ms = 0;
	free(memory);
	domain->pool.bytes -= size;
	peer->pooled -= size;
	domain->paths.device.ctl->held_bytes = domain->pool.bytes;
	if (unlikely(domain->pool.throttling) && wl_pool_used(domain) <= domain->pool.soft / 2)
		unthrottle(domain);
}

static void watch_stall(struct pool *pool)
{
	int64_t now = wl_now_ms();

	pool->stall_ms += min_size(now - pool->stall_seen, STALL_STEP_MS);
	pool->stall_seen = now;
	if (pool->stall_ms < STALL_MS || pool->limit / GROWTH_MAX >= pool->hard)
		return;
	pool->stall_ms = 0;
	pool->limit = 2 * max_size(pool->limit, pool->credit);
	pool->throttling = true;
}

/* Whether a sender that has used so much may be unable to send its next message */
static bool exhausts(const struct conn *conn, uint32_t used)
{
	uint32_t credit = conn->ep->domain->pool.credit;

	return used + FRAME_COST + min_size(credit / 2, FRAME_EAGER_MAX) > credit + conn->lent;
}

/* What the pool would hold if one sender used all its credit, and every sender its loan */
static size_t committed(const struct weft_domain *domain)
{
	return wl_pool_used(domain) + domain->pool.lent + domain->pool.credit;
}

/* As much as is returned, so that credit doubles with each round trip */
static uint32_t loan_for(const struct conn *conn)
{
	const struct weft_domain *domain = conn->ep->domain;
	uint32_t loan = min_size(conn->owed, LOAN_MAX - conn->lent);

	if (conn->vc.path->immediate || exceeds_share(conn->peer, domain->pool.soft) ||
	    committed(domain) + loan > domain->pool.hard / LOANS_DIVISOR)
		return 0;
	return loan;
}

static bool must_stop(struct conn *conn)
{
	struct pool *pool = &conn->ep->domain->pool;
	size_t most = committed(conn->ep->domain);
	bool matches = conn->ep->hooks.arrival;

	if (!conn->pooling || most <= pool->hard || !exceeds_share(conn->peer, pool->hard))
		return false;
	if (matches && most <= pool->limit) {
		conn->throttle_wanted = THROTTLE_INJECTS;
		return false;
	}
	if (matches && exhausts(conn, conn->owed))
		watch_stall(pool);
	return true;
}

/* Receiving needs no system call, so long as the sender can go on until more is due. */
static int tell(struct conn *conn, const struct long_frame *frame)
{
	const struct pool *pool = &conn->ep->domain->pool;

	if (conn->throttle_wanted == conn->throttle_told && !conn->partial &&
	    !exhausts(conn, conn->owed + pool->credit / 4) &&
	    wl_path_write_lazily(&conn->vc, &frame->head))
		return 0;
	return wl_conn_write(conn, frame, NULL, 0);
}

int wl_credit_give(struct conn *conn)
{
	bool due = wl_credit_due(conn), stopped = due && must_stop(conn);
	uint32_t returned = due && !stopped ? conn->owed : 0, loan = returned ? loan_for(conn) : 0;
	struct long_frame frame = {
		.head = {
			.type = FRAME_CREDIT,
			.tag = returned + loan,
			.data = conn->throttle_wanted,
		},
	};

	if (due)
		wl_path_hasten(&conn->vc);
	if (frame.head.tag || conn->throttle_wanted != conn->throttle_told) {
		int err = tell(conn, &frame);

		if (err)
			return err;
		conn->owed -= returned;
		conn->lent += loan;
		conn->ep->domain->pool.lent += loan;
		conn->pooling &= !returned;
		conn->throttle_told = conn->throttle_wanted;
	}
	return stopped ? WAIT_RETRY : 0;
}

int wl_credit_take(struct conn *conn, const struct frame *frame)
{
	if (frame->len || frame->data > THROTTLE_INJECTS ||
	    frame->tag > (conn->cleared ? conn->credit_max + FRAME_LOAN_MAX - conn->credit : 0))
		return -EPROTO;
	conn->credit += frame->tag;
	conn->throttled = frame->data;
	wl_vc_schedule(&conn->vc);
	return 0;
}
