// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Unexpected messages: those that came before their receives. Each lies in the pool until it
 * is received or discarded, or its sender recalls it. An eager one has its payload there.
 */
#include "msg/credit.h"
#include "msg/op.h"
#include "msg/recv.h"
#include "msg/rendezvous.h"
#include "msg/unexpected.h"

static size_t pooled_size(const struct arrival *arrival)
{
	bool inline_payload = arrival->type != FRAME_RTS && !arrival->copy;

	return sizeof(*arrival) + (inline_payload ? arrival->seen.len : 0);
}

static void let_go_of_conn(struct arrival *msg)
{
	struct conn *conn = msg->conn;

	if (!conn)
		return;
	if (conn->filling == msg)
		conn->filling = NULL;
	conn->unexpected--;
	msg->conn = NULL;
}

struct arrival *wl_unexpected_add(struct arrival *arrival)
{
	struct conn *conn = arrival->conn;
	struct arrival *msg = wl_pool_alloc(conn, conn->peer, pooled_size(arrival));

	if (!msg)
		return NULL;
	*msg = *arrival;
	msg->state = ARRIVAL_UNEXPECTED;
	msg->bytes = msg->payload;
	msg->heir = NULL;
	copy_bytes(msg->payload, arrival->bytes, arrival->have);
	list_append(&msg->ep->unexpected, &msg->link);
	conn->unexpected++;
	if (wl_is_whole(msg))
		wl_unexpected_filled(msg);
	else if (msg->type != FRAME_RTS)
		conn->filling = msg;
	arrival->state = ARRIVAL_TAKEN;
	return msg;
}

void wl_unexpected_free(struct arrival *msg)
{
	let_go_of_conn(msg);
	list_remove(&msg->ep->unexpected, &msg->link);
	if (msg->copy)
		wl_pool_free(msg->seen.peer, msg->copy, msg->seen.len);
	wl_pool_free(msg->seen.peer, msg, pooled_size(msg));
}

/* With no memory for the reply now, the receive sends it. */
void wl_unexpected_filled(struct arrival *msg)
{
	struct op *op = msg->ack && msg->ack_buffered ? wl_op_new_own(msg->ep, 0) : NULL;

	if (op) {
		op->ack = true;
		op->conn = msg->conn;
		op->peer_ticket = msg->ticket;
		msg->ack = false;
	}
	if (!msg->ack)
		let_go_of_conn(msg);
	if (op)
		wl_received(op);
}

/* A sender that waits for a reply gets one, from a receive that has no buffer. */
static wl_noinline int discard(struct arrival *arrival)
{
	struct op *op;

	if (!wl_is_being_copied(arrival) &&
	    (!arrival->conn || (!arrival->ack && arrival->type != FRAME_RTS))) {
		wl_consume(arrival);
		return 0;
	}
	op = wl_op_new_own(arrival->ep, 0);
	if (!op)
		return -ENOMEM;
	wl_recv_bind(op, arrival);
	return 0;
}

int weft_arrival_hold(struct weft_arrival *seen, struct weft_arrival **held)
{
	struct arrival *arrival = wl_arrival_of(seen);

	if (!arrival || !held)
		return -EINVAL;
	/* A new arrival is seen only by the hook, which has the lock. */
	if (arrival->state == ARRIVAL_NEW)
		arrival = wl_unexpected_add(arrival);
	if (!arrival)
		return -EAGAIN;
	*held = &arrival->seen;
	return 0;
}

int weft_arrival_discard(struct weft_arrival *seen)
{
	struct arrival *arrival = wl_arrival_of(seen);
	struct weft_domain *domain;

	if (!arrival)
		return -EINVAL;
	domain = arrival->ep->domain;
	wl_lock(domain);
	return wl_leave(domain, discard(arrival));
}

/* The message for which the peer's send, @ticket, is waiting for a reply */
static struct arrival *find_awaited(const struct conn *conn, uint64_t ticket)
{
	struct list *list = &conn->ep->unexpected;

	for (struct arrival *msg = list_first(list, struct arrival); msg && conn->unexpected;
	     msg = list_after(list, msg))
		if (msg->conn == conn && msg->ticket == ticket && !msg->copy)
			return msg;
	return NULL;
}

static int give_back(struct arrival *msg)
{
	struct weft_ep *ep = msg->ep;
	struct op *op = wl_op_new_own(ep, 0);

	if (!op)
		return WAIT_RETRY;
	if (ep->hooks.arrival && !(ep->recall && ep->recall(ep->context, &msg->seen))) {
		wl_op_free(op);
		return 0;
	}
	op->recalled = true;
	wl_recv_bind(op, msg);
	return 0;
}

/* From now on the message is like an eager one: whole, or cut short if the copy failed. */
static bool copied(struct weft_completion *completion)
{
	struct arrival *msg = completion->context;

	let_go_of_conn(msg);
	msg->type = FRAME_MESSAGE;
	msg->ack = false;
	msg->bytes = msg->copy;
	msg->have = completion->len;
	if (msg->heir) {
		list_append(&msg->ep->unexpected, &msg->link);
		wl_recv_bind(msg->heir, msg);
	}
	return false;
}

/* Fetches the payload of an RTS into the pool, if there is room. The message stays unexpected. */
static void copy_in(struct arrival *msg)
{
	struct weft_domain *domain = msg->ep->domain;
	struct iovec iov = { .iov_len = msg->seen.len };
	struct weft_op into = {
		.iov = &iov,
		.iov_count = 1,
		.flags = WEFT_OP_UNCOUNTED,
		.context = msg,
		.done = copied,
	};
	struct arrival rts = *msg;
	struct op *op;

	if (msg->type != FRAME_RTS || !iov.iov_len || iov.iov_len > UINT32_MAX ||
	    wl_pool_used(domain) + iov.iov_len > domain->pool.hard)
		return;
	iov.iov_base = wl_pool_alloc(msg->conn, msg->seen.peer, iov.iov_len);
	if (!iov.iov_base)
		return;
	if (wl_recv_new(msg->ep, &into, iov.iov_len, &op)) {
		wl_pool_free(msg->seen.peer, iov.iov_base, iov.iov_len);
		return;
	}
	msg->copy = iov.iov_base;
	rts.state = ARRIVAL_NEW;
	wl_recv_bind(op, &rts);
}

int wl_take_recall(struct conn *conn, const struct frame *frame)
{
	struct arrival *msg = find_awaited(conn, frame->tag);

	if (!msg)
		return 0;
	if (!(frame->flags & FRAME_BUFFERED))
		return give_back(msg);
	copy_in(msg);
	return 0;
}

void wl_unexpected_orphan(struct conn *conn)
{
	struct list *list = &conn->ep->unexpected;

	for (struct arrival *msg = list_first(list, struct arrival); msg && conn->unexpected;
	     msg = list_after(list, msg))
		if (msg->conn == conn)
			let_go_of_conn(msg);
}

void wl_unexpected_drop(struct weft_ep *ep)
{
	while (ep->unexpected.first)
		wl_unexpected_free(list_first(&ep->unexpected, struct arrival));
}

static void discard_all(void *context, struct weft_arrival *seen)
{
	discard(container_of(seen, struct arrival, seen));
}

void wl_unexpected_refuse(struct weft_ep *ep)
{
	ep->hooks = (struct weft_hooks){ .arrival = discard_all };
	ep->recall = NULL;
	while (ep->unexpected.first && !discard(list_first(&ep->unexpected, struct arrival)))
		;
}
