// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sending. A small message goes straight from the caller into the path: see send_message()
 * and write_small(). Any other becomes an operation that waits its turn.
 */
#include "msg/conn.h"
#include "msg/gap.h"
#include "msg/peer.h"
#include "msg/rendezvous.h"
#include "msg/send.h"

#define TINY_MAX	128	/* an unexpected RTS would cost the receiver as much */
#define SLOW_FLAGS	(WEFT_OP_TRANSMITTED | WEFT_OP_STORED | OP_SYNC_FLAGS | WEFT_OP_FENCE)
#define ASKS_MAX	16	/* of one peer in AGE_MS; each costs it a search */

static wl_inline void count_message(struct conn *conn, const struct frame *head, size_t len)
{
	conn->vc.tally->sent += frame_is_tallied(head);
	conn->vc.traffic->tx_messages++;
	conn->vc.traffic->tx_bytes += len;
}

/* Whether the receiver has asked for such a message to go by rendezvous */
static wl_inline bool is_throttled(const struct conn *conn, uint32_t flags, size_t len)
{
	return unlikely(conn->throttled) && len > TINY_MAX &&
	       (!(flags & WEFT_OP_INJECT) || conn->throttled == THROTTLE_INJECTS);
}

static wl_inline bool follows_rma(const struct conn *conn, uint32_t flags)
{
	return unlikely(flags & WEFT_OP_AFTER_RMA) && conn->rma_pieces;
}

/*
 * Recalls end a send that no receive has matched. The peer is asked to give the message
 * back or, with FRAME_BUFFERED, to take all of it in. msg/unexpected.c has the peer's side.
 */

static int recall(const struct op *op, uint16_t flags)
{
	struct long_frame frame = {
		.head = { .type = FRAME_RECALL, .flags = flags, .tag = op->ticket },
	};

	return wl_say(&op->conn->vc, &frame);
}

static bool awaits_receive(const struct op *op)
{
	return op->state == OP_SENT && op->list == &op->conn->waiting;
}

static int cancel(struct op *op)
{
	struct conn *conn = op->conn;

	if (awaits_receive(op))
		return recall(op, 0);
	if (op->state != OP_SEND || (op->moved && !(op->flags & OP_SYNC_FLAGS)))
		return -ENOENT;
	/* A frame that has begun must be finished first. */
	op->recalled = op->moved;
	if (op->recalled)
		return 0;
	wl_op_finish(op, -ECANCELED);
	wl_vc_schedule(&conn->vc);
	return 0;
}

int weft_send_cancel(struct weft_ep *ep, void *context)
{
	int err = -ENOENT;
	struct op *op;

	if (!ep)
		return -EINVAL;
	wl_lock(ep->domain);
	for (uint32_t i = 0; ep->sends && err == -ENOENT && (op = wl_op_next(ep->domain, &i));) {
		if (op->ep == ep && op->result.event == WEFT_EV_SEND &&
		    op->result.context == context && !(op->flags & WEFT_OP_INJECT))
			err = cancel(op);
	}
	return wl_leave(ep->domain, err);
}

/* Returns whether any send is left to look at. */
static bool age(struct conn *conn)
{
	struct list *list = &conn->waiting;
	unsigned int asks = conn->replies.first ? 0 : ASKS_MAX;
	bool left = false;

	for (struct op *op = list_first(list, struct op); op; op = list_after(list, op)) {
		bool may_buffer = op->ack && (op->flags & OP_SYNC_FLAGS) == WEFT_OP_DELIVERED;

		if (!awaits_receive(op) || !(op->recalled || may_buffer))
			continue;
		/* A peer that has no room declines, and is asked again. */
		if (op->recalled) {
			op->recalled = recall(op, 0) != 0;
		} else if (op->stale && asks) {
			op->stale = recall(op, FRAME_BUFFERED) != 0;
			asks--;
		} else {
			op->stale = true;
		}
		left = true;
	}
	return left;
}

/*
 * A send with WEFT_OP_DELIVERED may end as soon as the peer's pool has it. A large one
 * costs the peer a copy, so the peer is asked only once no receive seems to be coming.
 */
void wl_sends_age(struct weft_domain *domain)
{
	bool left = false;
	struct vc *vc;

	for (uint32_t i = 0; (vc = wl_vc_next(&domain->paths, &i));)
		if (vc->state == VC_OPEN)
			left |= age(wl_conn_of(vc));
	if (left)
		wl_age_later(domain);
}

/* Sends that wait their turn */

static int write_payload(struct op *op, const struct long_frame *frame)
{
	struct conn *conn = op->conn;

	do {
		size_t len = wl_conn_fit(conn, op->len - op->moved);
		int err = wl_conn_write(conn, conn->partial ? NULL : frame, op, len);

		if (err)
			return err;
		op->moved += len;
		conn->partial = op->moved < op->len;
	} while (conn->partial);
	return 0;
}

static int write_message(struct op *op, bool rendezvous)
{
	struct conn *conn = op->conn;
	const struct path *path = conn->vc.path;
	bool sync = op->flags & OP_SYNC_FLAGS;
	bool may_buffer = (op->flags & OP_SYNC_FLAGS) == WEFT_OP_DELIVERED;
	struct long_frame frame = {
		.head = {
			.type = sync ? FRAME_SYNC : FRAME_MESSAGE,
			.kind = op->result.kind,
			.flags = (op->flags & (FRAME_DATA | FRAME_EXPENDABLE)) |
				 (may_buffer ? FRAME_BUFFERED : 0),
			.len = op->len,
			.tag = op->result.tag,
			.data = op->result.data,
		},
		.ticket = op->ticket,
	};
	int err;

	/* A send that has completed must survive the process. */
	if (path->needs_sender && (op->done || !(op->flags & WEFT_OP_SILENT)))
		op->flags |= WEFT_OP_TRANSMITTED;
	err = rendezvous ? wl_rendezvous_send(op, &frame) : write_payload(op, &frame);
	if (err == -EFAULT && !conn->partial) {
		wl_op_finish(op, err);
		return 0;
	}
	if (err)
		return err;

	count_message(conn, &frame.head, op->len);
	if ((rendezvous && may_buffer) || op->recalled)
		wl_age_later(op->ep->domain);
	op->state = OP_SENT;
	if (rendezvous || sync) {
		wl_op_wait(op, &conn->waiting);
	} else if ((op->flags & WEFT_OP_TRANSMITTED) && !path->immediate) {
		op->mark = wl_path_mark(&conn->vc, true);
		wl_op_wait(op, &conn->unconfirmed);
	} else {
		wl_op_finish(op, 0);
	}
	return 0;
}

static int step_send(struct op *op)
{
	struct conn *conn = op->conn;
	bool rendezvous;

	if (conn->partial)
		return write_message(op, false);
	rendezvous = op->len > min_size(conn->vc.path->eager_max, conn->credit_max / 2) ||
		     is_throttled(conn, op->flags, op->len);
	if (FRAME_COST + (rendezvous ? 0 : op->len) > conn->credit || follows_rma(conn, op->flags))
		return WAIT_EVENT;
	if (op->flags & WEFT_OP_STORED)
		op->flags |= rendezvous ? WEFT_OP_DELIVERED : WEFT_OP_TRANSMITTED;
	return write_message(op, rendezvous);
}

/* Without this, a caller who only injects would never hear that the peer is out of reach. */
static int admit_inject(struct weft_peer *peer, struct conn **conn)
{
	int err;

	if (!peer->conn && peer->inject_waits && peer->state == WEFT_PEER_FAILED) {
		peer->inject_waits = false;
		return peer->error;
	}
	err = wl_conn_get(peer, conn);
	if (err)
		return err;
	peer->inject_waits = (*conn)->vc.state == VC_CONNECTING || (*conn)->vc.setting_up;
	return peer->inject_waits || (*conn)->queue.first ? -EAGAIN : 0;
}

int wl_op_new_outgoing(struct weft_peer *peer, const struct weft_op *from, size_t len,
		       size_t extra, struct op **out)
{
	struct weft_ep *ep = peer->ep;
	struct conn *conn = NULL;
	struct op *op;
	int err;

	peer = wl_canonical(peer);
	if (unlikely(peer->gap) && wl_gap_is_unread(peer))
		return peer->gap;
	if (ep->sends == ep->send_depth)
		return -EAGAIN;
	err = wl_cq_reserve(ep->send_cq);
	if (err)
		return err;
	op = wl_op_new(ep, from, len, extra);
	if (!op) {
		wl_cq_unreserve(ep->send_cq);
		return -ENOMEM;
	}

	ep->sends++;
	err = from->flags & WEFT_OP_INJECT ? admit_inject(peer, &conn) : wl_conn_get(peer, &conn);
	if (conn && !err)
		err = wl_gap_error(conn);
	if (err) {
		wl_op_free_outgoing(op);
		return err;
	}
	op->conn = conn;
	*out = op;
	return 0;
}

static wl_noinline int send_later(struct weft_peer *peer, const struct weft_op *from, size_t len)
{
	bool keep = (from->flags & WEFT_OP_INJECT) && peer->conn &&
		    is_throttled(peer->conn, from->flags, len);
	struct op *op = NULL;
	int err = wl_op_new_outgoing(peer, from, len, keep ? len : 0, &op);

	if (err)
		return err;
	if (keep) {
		wl_iov_gather(op->extra, from->iov, len);
		op->iov[0] = (struct iovec){ .iov_base = op->extra, .iov_len = len };
		op->kept = true;
		op->ep->kept++;
	}
	op->state = OP_SEND;
	op->result.event = WEFT_EV_SEND;
	op->result.kind = from->kind;
	op->result.tag = from->tag;
	op->result.flags = from->flags & WEFT_OP_DATA;
	op->result.data = op->result.flags ? from->data : 0;
	return wl_op_start(op, step_send);
}

/* Small messages */

/* Returns whether there was room. */
static wl_inline bool write_small(struct conn *conn, const struct weft_op *op, size_t len)
{
	struct frame head = {
		.type = FRAME_MESSAGE,
		.kind = op->kind,
		.flags = op->flags & (FRAME_DATA | FRAME_EXPENDABLE),
		.len = len,
		.tag = op->tag,
		.data = op->flags & WEFT_OP_DATA ? op->data : 0,
	};
	uint32_t size = sizeof(head) + len;
	uint8_t *to = FRAME_COST + len <= conn->credit ? wl_path_reserve(&conn->vc, size) : NULL;

	if (unlikely(!to))
		return false;
	frame_store(to, &head);
	if (likely(op->iov_count == 1))
		copy_bytes(to + sizeof(head), op->iov->iov_base, len);
	else
		wl_iov_gather(to + sizeof(head), op->iov, len);

	wl_path_submit(&conn->vc, size, op->flags);
	conn->credit -= FRAME_COST + len;
	count_message(conn, &head, len);
	return true;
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
	if (unlikely(!conn || conn->vc.state != VC_OPEN || conn->queue.first ||
		     (len > SMALL_MAX && len > conn->vc.path->small_max) ||
		     (op->flags & SLOW_FLAGS) || is_throttled(conn, op->flags, len) ||
		     follows_rma(conn, op->flags)))
		return send_later(peer, op, len);

	if (silent) {
		if (unlikely(!write_small(conn, op, len)))
			return send_later(peer, op, len);
		if (ep->counters[WEFT_EV_SEND] && !(op->flags & WEFT_OP_UNCOUNTED))
			wl_count(ep->counters[WEFT_EV_SEND], 1, 0);
		return 0;
	}

	if (unlikely(conn->vc.path->needs_sender))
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
	return likely(!conn->queue.first) && write_small(conn, op, len);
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
