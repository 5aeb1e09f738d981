// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receiving, from a path's bytes to the completion. Read it from the end: wl_input() finds a
 * frame, present() shows a message to the endpoint, and receive() copies and completes it.
 */
#include <stdlib.h>

#include "msg/bye.h"
#include "msg/credit.h"
#include "msg/gap.h"
#include "msg/op.h"
#include "msg/recv.h"
#include "msg/rendezvous.h"
#include "msg/unexpected.h"

/*
 * A short cut: a program that links the library in, as the provider does, may give its arrival
 * hook this name, and so have it inlined. Without that a 64 B message within a node takes 14%
 * longer.
 */
void wl_linked_arrival(void *context, struct weft_arrival *arrival)
	__attribute__((weak, visibility("hidden")));

/* Giving a message to a receive */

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

wl_noinline void wl_recv_bind(struct op *op, struct arrival *arrival)
{
	bool whole = wl_is_whole(arrival), rendezvous = arrival->type == FRAME_RTS;
	struct conn *conn = arrival->conn;

	if (wl_is_being_copied(arrival)) {
		arrival->heir = op;
		list_remove(&arrival->ep->unexpected, &arrival->link);
		return;
	}
	describe(&op->result, arrival, op->len);
	op->result.buf = op->iov_count ? op->iov[0].iov_base : NULL;
	op->len = op->result.len;
	op->conn = conn;
	op->ack = arrival->ack;
	op->moved = min_size(arrival->have, op->len);
	wl_iov_scatter(op->iov, 0, arrival->bytes, op->moved);
	if (op->ack || rendezvous)
		op->peer_ticket = arrival->ticket;
	if (rendezvous) {
		op->window.len = arrival->window;
		op->window.key = arrival->key;
		op->window.rdma = arrival->rdma;
	}
	wl_consume(arrival);

	if (!conn) {
		wl_op_finish(op, whole ? 0 : -ECONNRESET);
	} else if (whole) {
		wl_received(op);
	} else if (rendezvous) {
		wl_rendezvous_fetch(op);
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

wl_noinline int wl_recv_new(struct weft_ep *ep, const struct weft_op *from, size_t len,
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

	if (unlikely(!wl_is_whole(arrival) || arrival->ack || from->iov_count != 1 ||
		     ep->closing)) {
		err = wl_recv_new(ep, from, len, &op);
		if (!err)
			wl_recv_bind(op, arrival);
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
	wl_consume(arrival);
	wl_complete(ep, ep->recv_cq, flags, done, &result);
	return 0;
}

int weft_arrival_recv(struct weft_arrival *seen, const struct weft_op *op)
{
	struct arrival *arrival = wl_arrival_of(seen);
	struct weft_domain *domain;
	size_t len;
	int err = arrival ? wl_check_op(op, OP_RECV_FLAGS, &len) : -EINVAL;

	if (unlikely(err))
		return err;
	/* A new arrival is seen only by the hook, which has the lock. */
	if (likely(arrival->state == ARRIVAL_NEW))
		return receive(arrival, op, len);
	domain = arrival->ep->domain;
	wl_lock(domain);
	return wl_leave(domain, receive(arrival, op, len));
}

/* The posted receives of an endpoint that has no arrival hook */

static wl_noinline void match_posted(struct arrival *arrival)
{
	struct op *op = list_first(&arrival->ep->posted, struct op);

	if (!op) {
		wl_unexpected_add(arrival);
		return;
	}
	wl_op_move(op, NULL);
	arrival->ep->recvs--;
	wl_recv_bind(op, arrival);
}

static int post(struct weft_ep *ep, const struct weft_op *from, size_t len)
{
	struct op *op;
	int err;

	if (ep->unexpected.first)
		return receive(list_first(&ep->unexpected, struct arrival), from, len);
	if (ep->closing || ep->domain->dead)
		return -ESHUTDOWN;
	if (ep->recvs == ep->recv_depth)
		return -EAGAIN;
	err = wl_recv_new(ep, from, len, &op);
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

/*
 * Reading a connection's bytes, which may be cut anywhere. They may lie in memory that
 * the peer can still write, so a header is copied and then checked.
 */

struct split {
	uint32_t have;
	uint8_t bytes[sizeof(struct long_frame)];
};

static wl_noinline void check_credit(struct conn *conn)
{
	if (conn->owed > conn->ep->domain->pool.credit + conn->lent)
		wl_vc_fail(&conn->vc, -EPROTO);
	else
		wl_vc_schedule(&conn->vc);
}

/* Shows a message to the endpoint, and returns whether the endpoint took it. */
static wl_inline bool present(struct conn *conn, struct arrival *arrival,
			      const struct frame *head, size_t len, const uint8_t *bytes,
			      uint32_t have)
{
	struct weft_ep *ep = conn->ep;

	arrival->seen.peer = conn->peer;
	arrival->seen.tag = head->tag;
	arrival->seen.data = head->data;
	arrival->seen.len = len;
	arrival->seen.flags = head->flags & FRAME_DATA;
	arrival->seen.kind = head->kind;
	arrival->ep = ep;
	arrival->conn = conn;
	arrival->bytes = bytes;
	arrival->have = have;
	arrival->type = head->type;
	arrival->state = ARRIVAL_NEW;

	if (wl_linked_arrival && likely(ep->hooks.arrival == wl_linked_arrival))
		wl_linked_arrival(ep->context, &arrival->seen);
	else if (likely(ep->hooks.arrival))
		ep->hooks.arrival(ep->context, &arrival->seen);
	else
		match_posted(arrival);
	if (unlikely(arrival->state == ARRIVAL_NEW))
		return false;

	conn->owed += FRAME_COST + head->len;
	if (unlikely(wl_credit_due(conn)))
		check_credit(conn);
	conn->vc.traffic->rx_messages++;
	conn->vc.traffic->rx_bytes += len;
	return true;
}

/* Returns how much of the payload it took, or WAIT_RETRY, or an error. */
static int take_message(struct conn *conn, const struct long_frame *frame, const uint8_t *bytes,
			size_t len)
{
	const struct frame *head = &frame->head;
	bool rendezvous = head->type == FRAME_RTS;
	uint32_t have = min_size(head->len, len);
	struct arrival arrival;

	if (rendezvous ? head->len || frame->size > WEFT_LEN_MAX || frame->window > frame->size :
			 head->len > FRAME_EAGER_MAX)
		return -EPROTO;

	arrival.copy = NULL;
	arrival.ack = head->type == FRAME_SYNC || (rendezvous && (head->flags & FRAME_ACK));
	arrival.ack_buffered = head->flags & FRAME_BUFFERED;
	arrival.rdma = head->flags & FRAME_RDMA;
	arrival.ticket = frame->ticket;
	arrival.key = frame->key;
	arrival.window = frame->window;
	if (!present(conn, &arrival, head, rendezvous ? frame->size : head->len, bytes, have))
		return WAIT_RETRY;
	conn->remaining = head->len - have;
	return (int)have;
}

static int take_frame(struct conn *conn, const struct long_frame *frame, const uint8_t *bytes,
		      size_t len)
{
	switch (frame->head.type) {
	case FRAME_MESSAGE:
	case FRAME_SYNC:
	case FRAME_RTS:
		return take_message(conn, frame, bytes, len);
	case FRAME_CREDIT:
		return wl_credit_take(conn, &frame->head);
	case FRAME_RECALL:
		return frame->head.len ? -EPROTO : wl_take_recall(conn, &frame->head);
	case FRAME_GAP:
		return frame->head.len ? -EPROTO : wl_gap_take(conn);
	case FRAME_BYE:
		return wl_bye_take(conn, &frame->head);
	case FRAME_VERBS:
		return wl_path_take_note(&conn->vc, frame);
	default:
		return wl_take_reply(conn, frame);
	}
}

/* From here on, a size_t is how many of the bytes were taken. */

static size_t keep_split(struct conn *conn, const uint8_t *bytes, size_t len)
{
	if (!conn->split)
		conn->split = calloc(1, sizeof(*conn->split));
	if (!conn->split)
		return 0;
	memcpy(conn->split->bytes + conn->split->have, bytes, len);
	conn->split->have += len;
	return len;
}

static size_t take_header(struct conn *conn, const uint8_t *bytes, size_t len)
{
	uint32_t have = conn->split ? conn->split->have : 0;
	uint8_t type = have ? conn->split->bytes[0] : load_relaxed(bytes);
	size_t need = frame_header_size(type) - have;
	struct long_frame frame = {};
	int result;

	if (len < need) {
		len = keep_split(conn, bytes, len);
		if (len)
			conn->split->bytes[0] = type;
		return len;
	}
	if (have)
		memcpy(&frame, conn->split->bytes, have);
	memcpy((uint8_t *)&frame + have, bytes, need);
	frame.head.type = type;
	long_frame_swap(&frame);

	result = take_frame(conn, &frame, bytes + need, len - need);
	if (result == WAIT_RETRY)
		return 0;
	free(conn->split);
	conn->split = NULL;
	if (result < 0) {
		wl_vc_fail(&conn->vc, result);
		return len;
	}
	conn->tallied = frame_is_tallied(&frame.head);
	if (!conn->remaining)
		conn->vc.tally->taken += conn->tallied;
	return need + result;
}

static size_t take_payload(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct arrival *msg = conn->filling;
	struct op *op = conn->sink;

	len = min_size(len, conn->remaining);
	conn->remaining -= len;
	if (op) {
		size_t fits = min_size(len, op->len - op->moved);

		wl_iov_scatter(op->iov, op->moved, bytes, fits);
		op->moved += fits;
	} else if (msg) {
		memcpy(msg->payload + msg->have, bytes, len);
		msg->have += len;
	}
	if (conn->remaining)
		return len;

	conn->vc.tally->taken += conn->tallied;
	conn->sink = NULL;
	conn->filling = NULL;
	if (op && op->moved == op->len)
		wl_received(op);
	else if (msg)
		wl_unexpected_filled(msg);
	return len;
}

static wl_noinline size_t take_any(struct conn *conn, const uint8_t *bytes, size_t len)
{
	if (conn->vc.state == VC_BROKEN)
		return len;
	if (conn->behind || conn->vc.diverted)
		return 0;
	return conn->remaining ? take_payload(conn, bytes, len) : take_header(conn, bytes, len);
}

/* Returns whether @bytes begin with a whole message that needs no reply, and gives its header. */
static wl_inline bool is_plain(const struct conn *conn, const uint8_t *bytes, size_t len,
			       struct frame *head)
{
	if (unlikely(len < sizeof(*head) || conn->remaining || conn->split || conn->behind ||
		     conn->vc.state == VC_BROKEN))
		return false;
	frame_load(head, bytes);
	return likely(head->type == FRAME_MESSAGE && head->len <= len - sizeof(*head));
}

static wl_inline size_t take(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct arrival arrival;
	struct frame head;

	if (unlikely(!is_plain(conn, bytes, len, &head)))
		return take_any(conn, bytes, len);
	arrival.ack = false;
	arrival.copy = NULL;
	if (unlikely(!present(conn, &arrival, &head, head.len, bytes + sizeof(head), head.len)))
		return 0;
	conn->vc.tally->taken += frame_is_tallied(&head);
	return sizeof(head) + head.len;
}

wl_hot size_t wl_input(struct vc *vc, const uint8_t *bytes, size_t len)
{
	size_t done = 0, taken;

	while (done < len && (taken = take(wl_conn_of(vc), bytes + done, len - done)))
		done += taken;
	return done;
}
