// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Receiving: giving an arrival to a buffer, keeping it for later, or throwing it away. */
#include "op.h"

static const struct weft_op nothing;

static wl_inline bool is_whole(const struct arrival *arrival)
{
	return arrival->type != FRAME_OFFER && arrival->have == arrival->seen.len;
}

static size_t held_size(const struct arrival *arrival)
{
	return sizeof(*arrival) + (arrival->type == FRAME_OFFER ? 0 : arrival->seen.len);
}

static void let_go_of_conn(struct arrival *held)
{
	struct conn *conn = held->conn;

	if (!conn)
		return;
	if (conn->filling == held)
		conn->filling = NULL;
	conn->held--;
	held->conn = NULL;
}

static wl_inline void consume(struct arrival *arrival)
{
	if (likely(arrival->state == ARRIVAL_OFFERED)) {
		arrival->state = ARRIVAL_TAKEN;
		return;
	}
	let_go_of_conn(arrival);
	list_remove(&arrival->ep->held, &arrival->link);
	wl_held_free(arrival->ep->domain, arrival, held_size(arrival));
}

static wl_inline void describe(struct weft_completion *result, const struct arrival *arrival,
			       size_t room)
{
	result->len = min_size(arrival->seen.len, room);
	result->lost = arrival->seen.len - result->len;
	result->data = arrival->seen.data;
	result->tag = arrival->seen.tag;
	result->peer = wl_canonical(arrival->seen.peer);
	result->kind = arrival->seen.kind;
	result->flags = arrival->seen.flags;
}

/* Gives @arrival to @op, which may have ended on return. */
static wl_noinline void bind_op(struct op *op, struct arrival *arrival)
{
	bool whole = is_whole(arrival), offered = arrival->type == FRAME_OFFER;
	struct conn *conn = arrival->conn;

	describe(&op->result, arrival, op->len);
	op->result.buf = op->iov_count ? op->iov[0].iov_base : NULL;
	op->len = op->result.len;
	op->conn = conn;
	op->ack = arrival->ack;
	op->moved = min_size(arrival->have, op->len);
	wl_iov_scatter(op->iov, 0, arrival->bytes, op->moved);
	if (op->ack || offered)
		op->peer_ticket = arrival->ticket;
	if (offered) {
		op->window = (struct weft_span){ .len = arrival->window, .key = arrival->key };
		op->rdma = arrival->rdma;
	}
	consume(arrival);

	if (!conn) {
		wl_op_finish(op, whole ? 0 : -ECONNRESET);
	} else if (whole) {
		wl_received(op);
	} else if (offered) {
		wl_fetch(op);
	} else {
		op->state = OP_FILL;
		wl_op_move(op, &conn->waiting);
		conn->sink = op;
	}
}

static wl_inline int reserve(struct weft_cq *cq, uint32_t flags)
{
	if (!(flags & WEFT_OP_RESERVED) || !cq)
		return wl_cq_reserve(cq);
	if (unlikely(!cq->spare))
		return -EINVAL;
	cq->spare--;
	return 0;
}

static wl_noinline int new_receive(struct weft_ep *ep, const struct weft_op *from, size_t len,
				   struct op **out)
{
	struct op *op = wl_op_new(ep, from, len, 0);
	int err = op ? reserve(ep->recv_cq, from->flags) : -ENOMEM;

	if (!err)
		*out = op;
	else if (op)
		wl_op_free(op);
	return err;
}

static wl_inline int receive(struct arrival *arrival, const struct weft_op *from, size_t len)
{
	bool (*done)(struct weft_completion *completion) = from->done;
	struct weft_ep *ep = arrival->ep;
	struct weft_completion result;
	uint32_t flags = from->flags;
	struct op *op;
	int err;

	if (unlikely(!is_whole(arrival) || arrival->ack || from->iov_count != 1 || ep->closing)) {
		err = new_receive(ep, from, len, &op);
		if (!err)
			bind_op(op, arrival);
		return err;
	}

	err = reserve(ep->recv_cq, flags);
	if (unlikely(err))
		return err;
	describe(&result, arrival, len);
	result.context = from->context;
	result.user = from->user;
	result.buf = from->iov->iov_base;
	result.status = result.lost ? -EMSGSIZE : 0;
	result.event = WEFT_EV_RECV;
	copy_bytes(result.buf, arrival->bytes, result.len);
	consume(arrival);
	wl_complete(ep, ep->recv_cq, flags, done, &result);
	return 0;
}

static int hold(struct arrival *arrival, struct weft_arrival **out)
{
	struct conn *conn = arrival->conn;
	struct arrival *held = wl_held_alloc(conn, held_size(arrival));

	if (!held)
		return -EAGAIN;
	*held = *arrival;
	held->state = ARRIVAL_HELD;
	held->bytes = held->payload;
	copy_bytes(held->payload, arrival->bytes, arrival->have);
	list_append(&held->ep->held, &held->link);
	conn->held++;
	if (is_whole(held))
		wl_arrival_filled(held);
	else if (held->type != FRAME_OFFER)
		conn->filling = held;
	arrival->state = ARRIVAL_TAKEN;
	*out = &held->seen;
	return 0;
}

/* With no memory for the reply now, the receive sends it. */
void wl_arrival_filled(struct arrival *held)
{
	struct op *op = held->ack && held->ack_held ? wl_op_new(held->ep, &nothing, 0, 0) : NULL;

	if (op) {
		op->discard = true;
		op->ack = true;
		op->conn = held->conn;
		op->peer_ticket = held->ticket;
		held->ack = false;
	}
	if (!held->ack)
		let_go_of_conn(held);
	if (op)
		wl_received(op);
}

/* The sender may be waiting to hear of it. */
static wl_noinline int discard(struct arrival *arrival)
{
	struct op *op;

	if (!arrival->conn || (!arrival->ack && arrival->type != FRAME_OFFER)) {
		consume(arrival);
		return 0;
	}
	op = wl_op_new(arrival->ep, &nothing, 0, 0);
	if (!op)
		return -ENOMEM;
	op->discard = true;
	bind_op(op, arrival);
	return 0;
}

static wl_inline struct arrival *arrival_of(struct weft_arrival *seen)
{
	struct arrival *arrival = seen ? container_of(seen, struct arrival, seen) : NULL;

	return arrival && arrival->state != ARRIVAL_TAKEN ? arrival : NULL;
}

int weft_arrival_recv(struct weft_arrival *seen, const struct weft_op *op)
{
	struct arrival *arrival = arrival_of(seen);
	struct weft_domain *domain;
	size_t len;
	int err = arrival ? wl_check_op(op, OP_RECV_FLAGS, &len) : -EINVAL;

	if (unlikely(err))
		return err;
	domain = arrival->ep->domain;
	wl_lock(domain);
	return wl_leave(domain, receive(arrival, op, len));
}

int weft_arrival_hold(struct weft_arrival *seen, struct weft_arrival **held)
{
	struct arrival *arrival = arrival_of(seen);

	if (!arrival || !held)
		return -EINVAL;
	/* One that is not held yet is the hook's, which has the lock. */
	if (arrival->state == ARRIVAL_OFFERED)
		return hold(arrival, held);
	*held = seen;
	return 0;
}

int weft_arrival_discard(struct weft_arrival *seen)
{
	struct arrival *arrival = arrival_of(seen);
	struct weft_domain *domain;

	if (!arrival)
		return -EINVAL;
	domain = arrival->ep->domain;
	wl_lock(domain);
	return wl_leave(domain, discard(arrival));
}

void wl_arrivals_orphan(struct conn *conn)
{
	struct list *list = &conn->ep->held;

	for (struct arrival *held = list_first(list, struct arrival); held && conn->held;
	     held = list_after(list, held))
		if (held->conn == conn)
			let_go_of_conn(held);
}

void wl_arrivals_drop(struct weft_ep *ep)
{
	while (ep->held.first)
		consume(list_first(&ep->held, struct arrival));
}

/* The queue of an endpoint that has no arrival hook */

wl_noinline void wl_arrive(struct arrival *arrival)
{
	struct op *op = list_first(&arrival->ep->posted, struct op);
	struct weft_arrival *held;

	if (!op) {
		hold(arrival, &held);
		return;
	}
	wl_op_move(op, NULL);
	arrival->ep->recvs--;
	bind_op(op, arrival);
}

static int post(struct weft_ep *ep, const struct weft_op *from, size_t len)
{
	struct op *op;
	int err;

	if (ep->held.first)
		return receive(list_first(&ep->held, struct arrival), from, len);
	if (ep->closing || ep->domain->dead)
		return -ESHUTDOWN;
	if (ep->recvs == ep->recv_depth)
		return -EAGAIN;
	err = new_receive(ep, from, len, &op);
	if (err)
		return err;
	op->state = OP_POSTED;
	wl_op_move(op, &ep->posted);
	ep->recvs++;
	return 0;
}

int weft_recvv(struct weft_ep *ep, const struct weft_op *op)
{
	size_t len;
	int err = ep ? wl_check_op(op, OP_RECV_FLAGS, &len) : -EINVAL;

	if (err)
		return err;
	if (ep->hooks.arrival)
		return -EOPNOTSUPP;
	wl_lock(ep->domain);
	return wl_leave(ep->domain, post(ep, op, len));
}

int weft_recv(struct weft_ep *ep, void *buf, size_t len, void *context)
{
	struct iovec iov = { .iov_base = buf, .iov_len = len };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .context = context };

	return weft_recvv(ep, &op);
}

static void cancel(struct op *op, int status)
{
	op->ep->recvs--;
	op->result.buf = op->iov_count ? op->iov[0].iov_base : NULL;
	wl_op_finish(op, status);
}

int weft_recv_cancel(struct weft_ep *ep, void *context)
{
	struct op *op;

	if (!ep)
		return -EINVAL;
	wl_lock(ep->domain);
	op = list_first(&ep->posted, struct op);
	while (op && op->result.context != context)
		op = list_after(&ep->posted, op);
	if (!op)
		return wl_leave(ep->domain, -ENOENT);
	cancel(op, -ECANCELED);
	return wl_leave(ep->domain, 0);
}

void wl_recvs_drop(struct weft_ep *ep, int status)
{
	while (ep->posted.first)
		cancel(list_first(&ep->posted, struct op), status);
}
