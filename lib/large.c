// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Large messages, which stay with the sender until a receive has been found.
 *
 *	OFFER (size, a window)	->
 *					reads the window, by one-sided gets
 *				<-	PULL (the rest)
 *	WINDOW			->	reads that, and so on
 *				<-	DONE
 *
 * A window is a part of the sender's buffer, pinned for the moment. If either side
 * cannot pin, the sender answers the PULL with CHUNKs in the stream instead.
 */
#include "verbs.h"
#include "wire.h"

#define WINDOW_MAX	((size_t)16 << 20)
#define OFFERED_MAX	((size_t)64 << 20)	/* pinned for receives that may never come */

/* The sender */

static void window_open(struct op *op, size_t end)
{
	struct weft_domain *domain = op->ep->domain;
	size_t len = min_size(end - op->moved, WINDOW_MAX);
	struct iovec slice[WEFT_VECTOR_MAX];
	unsigned int count;

	if (op->window.len || op->stream || len < wl_path(op->conn)->window_min)
		return;
	if (op->conn->via != WEFT_VIA_VERBS || !wl_verbs_window_open(op, len)) {
		count = wl_iov_slice(slice, op->iov, op->moved, len);
		if (!wl_pin(domain, slice, count, WEFT_MR_READ | WEFT_MR_WINDOW, op->moved,
			    &op->window.key))
			op->window.len = len;
	}
	domain->window_bytes += op->window.len;
	wl_wire_expect(op->conn, op->window.len);
}

void wl_window_close(struct op *op)
{
	if (!op->window.len)
		return;
	if (op->registration)
		wl_verbs_unregister(op->registration);
	else
		wl_unpin(op->ep->domain, op->window.key);
	op->registration = NULL;
	op->ep->domain->window_bytes -= op->window.len;
	/* The peer is at work on the others. */
	wl_wire_expect(op->conn, op->ep->domain->window_bytes);
	op->window = (struct weft_span){};
	wl_wire_arrived(op->ep->domain);
}

int wl_offer(struct op *op, struct long_frame *frame)
{
	if (op->ep->domain->window_bytes < OFFERED_MAX)
		window_open(op, op->len);
	op->ack = op->flags & (WEFT_OP_TRANSMITTED | OP_SYNC_FLAGS);

	frame->head.type = FRAME_OFFER;
	frame->head.flags |= (op->ack ? FRAME_ACK : 0) | (op->registration ? FRAME_RDMA : 0);
	frame->head.len = 0;
	frame->size = op->len;
	frame->key = op->window.key;
	frame->window = op->window.len;
	return wl_conn_write(op->conn, frame, NULL, 0);
}

static int write_chunks(struct op *op)
{
	struct long_frame frame = { .head = { .type = FRAME_CHUNK, .tag = op->peer_ticket } };

	op->stream = true;
	while (op->moved < op->wanted) {
		int err;

		frame.head.len = min_size(op->wanted - op->moved, wl_path(op->conn)->write_max);
		err = wl_conn_write(op->conn, &frame, op, frame.head.len);
		if (err)
			return err;
		op->moved += frame.head.len;
	}
	return 0;
}

int wl_step_serve(struct op *op)
{
	struct long_frame frame = { .head = { .type = FRAME_WINDOW, .tag = op->peer_ticket } };
	int err;

	window_open(op, op->wanted);
	frame.head.flags = op->registration ? FRAME_RDMA : 0;
	frame.ticket = op->ticket;
	frame.key = op->window.key;
	frame.window = op->window.len;
	err = frame.window ? wl_conn_write(op->conn, &frame, NULL, 0) : write_chunks(op);
	if (err)
		return err;

	op->state = OP_SENT;
	if (frame.window || op->ack)
		wl_op_wait(op, &op->conn->waiting);
	else
		wl_op_finish(op, 0);
	return 0;
}

static int take_pull(struct op *op, const struct long_frame *frame)
{
	if (frame->head.data >= frame->size || frame->size > op->len ||
	    (op->flags & WEFT_OP_INJECT))
		return -EPROTO;
	wl_window_close(op);
	op->state = OP_SERVE;
	op->peer_ticket = frame->ticket;
	op->moved = frame->head.data;
	op->wanted = frame->size;
	op->stream = frame->head.flags & FRAME_STREAM;
	wl_op_submit(op, &op->conn->bulk);
	return 0;
}

/* The receiver. Its window is the bytes from window.addr, in the message. */

static size_t window_end(const struct op *op)
{
	return min_size(op->window.addr + op->window.len, op->len);
}

void wl_received(struct op *op)
{
	if (!op->ack) {
		wl_op_finish(op, 0);
		return;
	}
	op->state = OP_ACK;
	wl_op_submit(op, &op->conn->replies);
}

void wl_fetch(struct op *op)
{
	if (op->moved == op->len || op->result.status) {
		op->ack = true;
		wl_received(op);
	} else if (op->moved < window_end(op)) {
		op->state = OP_GET;
		wl_op_submit(op, &op->conn->bulk);
	} else {
		op->state = OP_PULL;
		wl_op_submit(op, &op->conn->replies);
	}
}

void wl_window_read(struct op *op)
{
	/* The window goes with its sender. */
	if (op->result.status == -ENOKEY)
		op->result.status = -ECONNRESET;
	wl_op_move(op, NULL);
	wl_fetch(op);
}

/* Where what is left to read ends */
static size_t get_end(const struct op *op)
{
	return op->share.len ? min_size(op->wanted, window_end(op)) : window_end(op);
}

/* The sender may be at work from the start of its share on, so that is read in steps. */
static size_t piece_max(const struct op *op)
{
	size_t left = min_size(get_end(op) - op->moved, WEFT_RMA_MAX);

	if (!op->share.len)
		return left;
	if (op->moved < op->share.addr)
		return min_size(left, op->share.addr - op->moved);
	return min_size(left, wl_share_step(&op->share));
}

int wl_step_get(struct op *op)
{
	struct weft_rma piece = {
		.op = WEFT_RMA_GET,
		.key = op->window.key,
		.addr = op->window.addr,
		.span = op->window.len,
	};

	if (op->moved == op->window.addr)
		wl_share_open(op, window_end(op));
	while (op->moved < get_end(op) && !op->result.status) {
		struct iovec part = wl_iov_at(op->iov, op->moved);
		int err;

		piece.offset = op->moved - op->window.addr;
		piece.len = min_size(part.iov_len, piece_max(op));
		piece.result = (uintptr_t)part.iov_base;
		err = wl_piece_post(op, &piece);
		if (wl_waits(err))
			return err;
		if (err == -EDQUOT || err == -ENOMEM ||
		    (err == -EFAULT && op->conn->via != WEFT_VIA_LOCAL)) {
			op->stream = true;
			op->window.len = 0;
		} else if (err) {
			op->result.status = err;
		} else if (op->share.len && op->moved >= op->share.addr && op->moved < op->wanted) {
			wl_conn_schedule(op->conn);
			return WAIT_EVENT;
		}
	}
	if (op->share.len && op->moved >= op->wanted)
		op->moved = op->share.addr + op->share.len;
	wl_share_close(op);
	if (op->pieces)
		wl_op_wait(op, &op->conn->waiting);
	else
		wl_window_read(op);
	return 0;
}

int wl_step_pull(struct op *op)
{
	struct long_frame frame = {
		.head = {
			.type = FRAME_PULL,
			.flags = op->stream ? FRAME_STREAM : 0,
			.tag = op->peer_ticket,
			.data = op->moved,
		},
		.ticket = op->ticket,
		.size = op->len,
	};
	int err = wl_conn_write(op->conn, &frame, NULL, 0);

	if (!err) {
		op->state = OP_PULLED;
		wl_op_wait(op, &op->conn->waiting);
	}
	return err;
}

int wl_step_ack(struct op *op)
{
	struct long_frame frame = { .head = { .type = FRAME_DONE, .tag = op->peer_ticket } };
	int err = wl_conn_write(op->conn, &frame, NULL, 0);

	if (!err)
		wl_op_finish(op, 0);
	return err;
}

static int take_window(struct op *op, const struct long_frame *frame)
{
	if (!frame->window || frame->window > op->len - op->moved)
		return -EPROTO;
	op->window = (struct weft_span){
		.addr = op->moved,
		.len = frame->window,
		.key = frame->key,
	};
	op->rdma = frame->head.flags & FRAME_RDMA;
	wl_fetch(op);
	return 0;
}

static int take_chunk(struct op *op, uint32_t len)
{
	if (!len || len > op->len - op->moved)
		return -EPROTO;
	op->conn->sink = op;
	op->conn->remaining = len;
	return 0;
}

int wl_take_reply(struct conn *conn, const struct long_frame *frame)
{
	struct op *op = wl_op_find(conn, frame->head.tag);
	uint8_t type = frame->head.type;

	if (!op || op->list != &conn->waiting || (frame->head.len && type != FRAME_CHUNK))
		return -EPROTO;
	if (op->state == OP_SENT && type == FRAME_DONE) {
		wl_op_finish(op, 0);
		return 0;
	}
	if (op->state == OP_SENT && type == FRAME_PULL)
		return take_pull(op, frame);
	if (op->state == OP_SENT && type == FRAME_HELP)
		return wl_help(op, frame);
	if (op->state == OP_PULLED && type == FRAME_WINDOW)
		return take_window(op, frame);
	if (op->state == OP_PULLED && type == FRAME_CHUNK)
		return take_chunk(op, frame->head.len);
	return -EPROTO;
}
