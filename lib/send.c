// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sending. A small message goes straight from the caller into the peer's mailbox or
 * the module's send queue. Any other becomes an operation that waits its turn.
 */
#include "local.h"
#include "verbs.h"
#include "wire.h"

#define TINY_MAX	128	/* holding an offer would cost the receiver as much */
#define SLOW_FLAGS	(WEFT_OP_TRANSMITTED | OP_SYNC_FLAGS | WEFT_OP_FENCE)

static wl_inline void count_message(const struct conn *conn, size_t len)
{
	struct weft_traffic *traffic = wl_traffic(conn);

	traffic->tx_messages++;
	traffic->tx_bytes += len;
}

static wl_inline bool is_small(const struct conn *conn, size_t len)
{
	return likely(len <= SEND_SMALL_MAX) ||
	       (conn->via == WEFT_VIA_WIRE && len <= SEND_WIRE_MAX);
}

static wl_inline bool must_offer(const struct conn *conn, uint32_t flags, size_t len)
{
	return unlikely(conn->throttled) && len > TINY_MAX && !(flags & WEFT_OP_INJECT);
}

static wl_inline void *reserve(struct conn *conn, uint8_t via, uint32_t size)
{
	if (via == WEFT_VIA_LOCAL)
		return ring_reserve(&conn->mailbox->tx, size);
	if (via == WEFT_VIA_VERBS)
		return wl_verbs_reserve(conn, size);
	return likely(!conn->paused) ? wl_wire_reserve(conn, size) : NULL;
}

static wl_inline void submit(struct conn *conn, uint8_t via, uint32_t size, uint32_t flags)
{
	if (via == WEFT_VIA_LOCAL)
		wl_mailbox_submit(conn->mailbox, size);
	else if (via == WEFT_VIA_VERBS)
		wl_verbs_submit(conn, size, flags);
	else
		wl_wire_submit(conn, size, 0, flags);
}

/* Returns whether there was room. */
static wl_inline bool write_via(struct conn *conn, uint8_t via, const struct weft_op *op,
				size_t len)
{
	struct frame head = {
		.type = FRAME_MESSAGE,
		.kind = op->kind,
		.flags = op->flags & FRAME_DATA,
		.len = len,
		.tag = op->tag,
		.data = op->flags & WEFT_OP_DATA ? op->data : 0,
	};
	uint32_t size = sizeof(head) + len;
	uint8_t *to = reserve(conn, via, size);

	if (unlikely(!to))
		return false;
	frame_store(to, &head);
	if (likely(op->iov_count == 1))
		copy_bytes(to + sizeof(head), op->iov->iov_base, len);
	else
		wl_iov_gather(to + sizeof(head), op->iov, len);

	submit(conn, via, size, op->flags);
	count_message(conn, len);
	return true;
}

static wl_noinline wl_hot bool write_remote(struct conn *conn, const struct weft_op *op, size_t len)
{
	if (likely(conn->via == WEFT_VIA_WIRE))
		return write_via(conn, WEFT_VIA_WIRE, op, len);
	return write_via(conn, WEFT_VIA_VERBS, op, len);
}

/* Only on the local path is a call a noticeable part of the time. */
static wl_inline bool write_small(struct conn *conn, const struct weft_op *op, size_t len)
{
	if (likely(conn->via == WEFT_VIA_LOCAL))
		return write_via(conn, WEFT_VIA_LOCAL, op, len);
	return write_remote(conn, op, len);
}

static wl_noinline int send_later(struct weft_peer *peer, const struct weft_op *from, size_t len)
{
	struct op *op;
	int err = wl_op_new_outgoing(peer, from, len, 0, &op);

	if (err)
		return err;
	op->state = OP_SEND;
	op->result.event = WEFT_EV_SEND;
	op->result.kind = from->kind;
	op->result.tag = from->tag;
	op->result.flags = from->flags & WEFT_OP_DATA;
	op->result.data = op->result.flags ? from->data : 0;
	return wl_op_start(op);
}

static wl_inline void complete_small(struct weft_peer *peer, const struct weft_op *op, size_t len)
{
	struct weft_completion result = {
		.context = op->context,
		.user = op->user,
		.len = len,
		.data = op->flags & WEFT_OP_DATA ? op->data : 0,
		.tag = op->tag,
		.peer = peer,
		.event = WEFT_EV_SEND,
		.kind = op->kind,
		.flags = op->flags & WEFT_OP_DATA,
	};

	wl_complete(peer->ep, peer->ep->send_cq, op->flags, op->done, &result);
}

static wl_inline int send_message(struct weft_peer *peer, const struct weft_op *op, size_t len)
{
	bool silent = (op->flags & WEFT_OP_SILENT) && !op->done;
	struct weft_ep *ep = peer->ep;
	struct conn *conn;
	int err;

	peer = wl_canonical(peer);
	conn = peer->conn;
	if (unlikely(!conn || conn->state != CONN_OPEN || conn->queue.first ||
		     !is_small(conn, len) || (op->flags & SLOW_FLAGS) ||
		     must_offer(conn, op->flags, len)))
		return send_later(peer, op, len);

	if (silent) {
		if (unlikely(!write_small(conn, op, len)))
			return send_later(peer, op, len);
		if (ep->counters[WEFT_EV_SEND] && !(op->flags & WEFT_OP_UNCOUNTED))
			wl_count(ep->counters[WEFT_EV_SEND], 1, 0);
		return 0;
	}

	if (unlikely(conn->via == WEFT_VIA_VERBS))
		return send_later(peer, op, len);
	err = wl_cq_reserve(ep->send_cq);
	if (unlikely(err))
		return err;
	if (unlikely(!write_small(conn, op, len))) {
		wl_cq_unreserve(ep->send_cq);
		return send_later(peer, op, len);
	}
	complete_small(peer, op, len);
	return 0;
}

int wl_send(struct weft_peer *peer, const struct weft_op *op, size_t len)
{
	return send_message(peer, op, len);
}

bool wl_send_at_once(struct conn *conn, const struct weft_op *op, size_t len)
{
	if (unlikely(conn->queue.first))
		return false;
	if (likely(conn->via == WEFT_VIA_WIRE))
		return write_via(conn, WEFT_VIA_WIRE, op, len);
	return conn->via == WEFT_VIA_LOCAL && write_via(conn, WEFT_VIA_LOCAL, op, len);
}

int weft_sendv(struct weft_peer *peer, const struct weft_op *op)
{
	struct weft_domain *domain;
	size_t len;
	int err = peer ? wl_check_op(op, OP_SEND_FLAGS, &len) : -EINVAL;

	if (unlikely(err))
		return err;
	if (unlikely(len > WEFT_INJECT_MAX && (op->flags & WEFT_OP_INJECT)))
		return -EMSGSIZE;
	domain = peer->ep->domain;
	wl_lock(domain);
	return wl_leave(domain, send_message(peer, op, len));
}

int weft_send(struct weft_peer *peer, const void *buf, size_t len, void *context)
{
	struct iovec iov = { .iov_base = (void *)buf, .iov_len = len };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .context = context };

	return weft_sendv(peer, &op);
}

int weft_inject(struct weft_peer *peer, const void *buf, size_t len)
{
	struct iovec iov = { .iov_base = (void *)buf, .iov_len = len };
	struct weft_op op = {
		.iov = &iov,
		.iov_count = 1,
		.flags = WEFT_OP_INJECT | WEFT_OP_SILENT,
	};

	return weft_sendv(peer, &op);
}

static int write_payload(struct op *op, const struct long_frame *frame)
{
	struct conn *conn = op->conn;

	do {
		size_t len = min_size(op->len - op->moved, wl_path(conn)->write_max);
		int err = wl_conn_write(conn, conn->partial ? NULL : frame, op, len);

		if (err)
			return err;
		op->moved += len;
		conn->partial = op->moved < op->len;
	} while (conn->partial);
	return 0;
}

int wl_step_send(struct op *op)
{
	struct conn *conn = op->conn;
	const struct path *path = wl_path(conn);
	bool sync = op->flags & OP_SYNC_FLAGS;
	bool may_hold = (op->flags & OP_SYNC_FLAGS) == WEFT_OP_DELIVERED;
	bool offer = !conn->partial &&
		     (op->len > path->eager_max || must_offer(conn, op->flags, op->len));
	struct long_frame frame = {
		.head = {
			.type = sync ? FRAME_SYNC : FRAME_MESSAGE,
			.kind = op->result.kind,
			.flags = op->result.flags | (may_hold ? FRAME_HELD : 0),
			.len = op->len,
			.tag = op->result.tag,
			.data = op->result.data,
		},
		.ticket = op->ticket,
	};
	int err;

	/* What a queue pair has yet to send dies with the process. */
	if (conn->via == WEFT_VIA_VERBS && (op->done || !(op->flags & WEFT_OP_SILENT)))
		op->flags |= WEFT_OP_TRANSMITTED;
	err = offer ? wl_offer(op, &frame) : write_payload(op, &frame);
	if (err == -EFAULT && !conn->partial) {
		wl_op_finish(op, err);
		return 0;
	}
	if (err)
		return err;

	count_message(conn, op->len);
	op->state = OP_SENT;
	if (offer || sync)
		wl_op_wait(op, &conn->waiting);
	else if ((op->flags & WEFT_OP_TRANSMITTED) && path->confirm)
		path->confirm(conn, op);
	else
		wl_op_finish(op, 0);
	return 0;
}
