// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Rendezvous: the payload stays with the sender until a receive has been found.
 *
 *	RTS (size, a window)	->
 *					reads the window, by one-sided gets
 *				<-	CTS (for the rest)
 *	WINDOW			->	reads that window, and so on
 *				<-	DONE
 *
 * A window is a part of the sender's buffer, which the receiver may read for the moment. One that
 * answers a CTS is pinned. If either side cannot pin, CHUNK frames answer instead.
 *
 * Where the path copies in the caller, the sender, who is often only waiting, shares the work:
 *
 *					exposes the second half of its buffer
 *				<-	HELP (that share)
 *	puts, from the end backwards	gets, from the start
 *	HELPED (how far), each time ->
 *					closes the share when they meet
 *
 * The receiver never waits for help: it reads for itself whatever it has not been told of.
 * Closing the share stops the sender, who may have written some bytes twice.
 */
#include "msg/conn.h"
#include "msg/rendezvous.h"

#define WINDOW_MAX	((size_t)16 << 20)
#define UNASKED_MAX	((size_t)64 << 20)	/* pinned for receives that may never come */
#define SHARE_MIN	((size_t)16 << 10)
#define LEAD		((size_t)4 << 10)	/* what the receiver copies before help can begin */
#define STEP_MIN	((size_t)32 << 10)

/* How much of a share either side copies before it tells, or looks for news */
static size_t share_step(const struct weft_span *share)
{
	return min_size(max_size(share->len / 8, STEP_MIN), WEFT_RMA_MAX);
}

/* The sender */

/* Exposes the next bytes up to @end, if it can, and describes the window in @frame. */
static void open_window(struct op *op, size_t end, struct long_frame *frame)
{
	if (!op->window.len && !op->chunked)
		wl_window_open(&op->conn->vc, &op->window, op->iov, op->moved,
			       min_size(end - op->moved, WINDOW_MAX), op->state == OP_SERVE);
	frame->head.flags |= op->window.rdma ? FRAME_RDMA : 0;
	frame->key = op->window.key;
	frame->window = op->window.len;
}

int wl_rendezvous_send(struct op *op, struct long_frame *frame)
{
	/* With too much pinned already, the first window waits for a CTS. */
	open_window(op, op->ep->domain->paths.window_bytes < UNASKED_MAX ? op->len : 0, frame);
	op->ack = op->flags & (WEFT_OP_TRANSMITTED | OP_SYNC_FLAGS);
	frame->head.type = FRAME_RTS;
	frame->head.flags |= op->ack ? FRAME_ACK : 0;
	frame->head.len = 0;
	frame->size = op->len;
	return wl_conn_write(op->conn, frame, NULL, 0);
}

static int write_chunks(struct op *op)
{
	struct long_frame frame = { .head = { .type = FRAME_CHUNK, .tag = op->peer_ticket } };

	op->chunked = true;
	while (op->moved < op->wanted) {
		int err;

		frame.head.len = wl_conn_fit(op->conn, op->wanted - op->moved);
		err = wl_conn_write(op->conn, &frame, op, frame.head.len);
		if (err)
			return err;
		op->conn->vc.tally->sent++;
		op->moved += frame.head.len;
	}
	return 0;
}

static int step_serve(struct op *op)
{
	struct long_frame frame = { .head = { .type = FRAME_WINDOW, .tag = op->peer_ticket } };
	int err;

	open_window(op, op->wanted, &frame);
	frame.ticket = op->ticket;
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

static int take_cts(struct op *op, const struct long_frame *frame)
{
	if (frame->head.data >= frame->size || frame->size > op->len ||
	    ((op->flags & WEFT_OP_INJECT) && !op->kept))
		return -EPROTO;
	wl_window_close(&op->conn->vc, &op->window);
	op->state = OP_SERVE;
	op->peer_ticket = frame->ticket;
	op->moved = frame->head.data;
	op->wanted = frame->size;
	op->chunked = frame->head.flags & FRAME_CHUNKED;
	wl_op_submit(op, &op->conn->bulk, step_serve);
	return 0;
}

static int put(const struct op *op, const struct weft_span *share, size_t at, size_t end)
{
	struct weft_rma piece = {
		.op = WEFT_RMA_PUT,
		.key = share->key,
		.addr = share->addr,
		.span = share->len,
	};
	struct window window = { .key = share->key };
	int err = 0;

	for (; at < end && !err; at += piece.len) {
		struct iovec part = wl_iov_at(op->iov, at);

		piece.source = (uintptr_t)part.iov_base;
		piece.offset = at - share->addr;
		piece.len = min_size(part.iov_len, end - at);
		err = wl_path_piece(&op->conn->vc, &piece, &window, NULL, 0);
	}
	return err;
}

/* Any failure just leaves the rest to the receiver. */
static int take_help(struct op *op, const struct long_frame *frame)
{
	struct weft_span share = { frame->head.data, frame->window, frame->key };
	struct long_frame report = {
		.head = { .type = FRAME_HELPED, .tag = frame->ticket },
		.key = share.key,
	};

	if (!op->conn->vc.path->immediate || share.len > op->window.len ||
	    share.addr > op->len - share.len)
		return -EPROTO;
	for (size_t end = share.addr + share.len; end > share.addr; end = report.head.data) {
		report.head.data = end - min_size(end - share.addr, share_step(&share));
		if (put(op, &share, report.head.data, end) ||
		    wl_conn_write(op->conn, &report, NULL, 0))
			break;
	}
	return 0;
}

/* The receiver. Its window holds the message's bytes from window.addr on. */

static size_t window_end(const struct op *op)
{
	return min_size(op->window.addr + op->window.len, op->len);
}

/* Asks the sender to help with the bytes from op->moved to @end, if that is worth it. */
static void share_open(struct op *op, size_t end)
{
	struct long_frame frame = { .head = { .type = FRAME_HELP, .tag = op->peer_ticket } };
	struct weft_span share;

	if (!op->conn->vc.path->immediate || op->share.len || end - op->moved < SHARE_MIN)
		return;
	share.len = (end - op->moved - LEAD) / 2;
	share.addr = end - share.len;
	if (!wl_share_open(&op->conn->vc, &share, op->iov))
		return;

	op->share = share;
	op->wanted = end;
	frame.head.data = share.addr;
	frame.ticket = op->ticket;
	frame.key = share.key;
	frame.window = share.len;
	if (wl_conn_write(op->conn, &frame, NULL, 0))
		wl_share_close(op->conn->vc.paths, &op->share);
}

static int take_helped(struct conn *conn, const struct long_frame *frame)
{
	struct op *op = wl_op_find(conn, frame->head.tag);

	if (frame->head.len)
		return -EPROTO;
	/* The receive may have finished with that share meanwhile. */
	if (!op || !op->share.len || op->share.key != frame->key)
		return 0;
	if (frame->head.data < op->share.addr || frame->head.data > op->wanted)
		return -EPROTO;
	op->wanted = frame->head.data;
	return 0;
}

/* Where the bytes end that the receiver has yet to read */
static size_t get_end(const struct op *op)
{
	return op->share.len ? min_size(op->wanted, window_end(op)) : window_end(op);
}

/* The sender may be at work from the start of its share on, so that is read in steps. */
static size_t piece_max(const struct op *op, bool bulk)
{
	size_t left = min_size(get_end(op) - op->moved, bulk ? WEFT_MOVE_MAX : WEFT_RMA_MAX);

	if (!op->share.len)
		return left;
	if (op->moved < op->share.addr)
		return min_size(left, op->share.addr - op->moved);
	return min_size(left, share_step(&op->share));
}

static int step_get(struct op *op)
{
	struct weft_rma piece = {
		.op = WEFT_RMA_GET,
		.key = op->window.key,
		.addr = op->window.addr,
		.span = op->window.len,
	};

	if (op->moved == op->window.addr)
		share_open(op, window_end(op));
	while (op->moved < get_end(op) && !op->result.status) {
		struct iovec part = wl_iov_at(op->iov, op->moved);
		size_t run = min_size(part.iov_len, get_end(op) - op->moved);
		bool bulk = !op->window.rdma && wl_path_moves(&op->conn->vc, run);
		int err;

		piece.flags = bulk ? WEFT_RMA_BULK : 0;
		piece.offset = op->moved - op->window.addr;
		piece.len = min_size(part.iov_len, piece_max(op, bulk));
		piece.result = (uintptr_t)part.iov_base;
		err = wl_op_piece(op, &piece, &op->window);
		if (wl_waits(err))
			return err;
		if (err == -ENOMEM || err == -ESTALE) {
			op->chunked = err == -ENOMEM;
			op->window.len = 0;
		} else if (err) {
			op->result.status = err;
		} else if (op->share.len && op->moved >= op->share.addr && op->moved < op->wanted) {
			wl_vc_schedule(&op->conn->vc);
			return WAIT_EVENT;
		}
	}
	if (op->share.len && op->moved >= op->wanted)
		op->moved = op->share.addr + op->share.len;
	wl_share_close(op->conn->vc.paths, &op->share);
	if (op->pieces)
		wl_op_wait(op, &op->conn->waiting);
	else
		wl_window_read(op);
	return 0;
}

static int step_cts(struct op *op)
{
	struct long_frame frame = {
		.head = {
			.type = FRAME_CTS,
			.flags = op->chunked ? FRAME_CHUNKED : 0,
			.tag = op->peer_ticket,
			.data = op->moved,
		},
		.ticket = op->ticket,
		.size = op->len,
	};
	int err = wl_conn_write(op->conn, &frame, NULL, 0);

	if (!err) {
		op->state = OP_CTS_SENT;
		wl_op_wait(op, &op->conn->waiting);
	}
	return err;
}

static int step_ack(struct op *op)
{
	struct long_frame frame = {
		.head = {
			.type = FRAME_DONE,
			.flags = op->recalled ? FRAME_RECALLED : 0,
			.tag = op->peer_ticket,
		},
	};
	int err = wl_conn_write(op->conn, &frame, NULL, 0);

	if (!err)
		wl_op_finish(op, 0);
	return err;
}

void wl_received(struct op *op)
{
	if (!op->ack) {
		wl_op_finish(op, 0);
		return;
	}
	op->state = OP_ACK;
	wl_op_submit(op, &op->conn->replies, step_ack);
}

void wl_rendezvous_fetch(struct op *op)
{
	if (op->moved == op->len || op->result.status) {
		op->ack = true;
		wl_received(op);
	} else if (op->moved < window_end(op)) {
		op->state = OP_GET;
		wl_op_submit(op, &op->conn->bulk, step_get);
	} else {
		op->state = OP_CTS;
		wl_op_submit(op, &op->conn->replies, step_cts);
	}
}

void wl_window_read(struct op *op)
{
	/* The window goes with its sender. */
	if (op->result.status == -ENOKEY)
		op->result.status = -ECONNRESET;
	wl_op_move(op, NULL);
	wl_rendezvous_fetch(op);
}

static int take_window(struct op *op, const struct long_frame *frame)
{
	if (!frame->window || frame->window > op->len - op->moved)
		return -EPROTO;
	op->window = (struct window){
		.addr = op->moved,
		.len = frame->window,
		.key = frame->key,
		.rdma = frame->head.flags & FRAME_RDMA,
	};
	wl_rendezvous_fetch(op);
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

	if (type == FRAME_HELPED)
		return take_helped(conn, frame);
	if (!op || op->list != &conn->waiting || (frame->head.len && type != FRAME_CHUNK))
		return -EPROTO;
	if (op->state == OP_SENT && type == FRAME_DONE) {
		wl_op_finish(op, frame->head.flags & FRAME_RECALLED ? -ECANCELED : 0);
		return 0;
	}
	if (op->state == OP_SENT && type == FRAME_CTS)
		return take_cts(op, frame);
	if (op->state == OP_SENT && type == FRAME_HELP)
		return take_help(op, frame);
	if (op->state == OP_CTS_SENT && type == FRAME_WINDOW)
		return take_window(op, frame);
	if (op->state == OP_CTS_SENT && type == FRAME_CHUNK)
		return take_chunk(op, frame->head.len);
	return -EPROTO;
}
