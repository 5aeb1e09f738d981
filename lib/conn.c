// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A connection's turn: taking in what has come, and stepping the operations that can go on. */
#include "op.h"

static void enlist(struct conn *conn, uint32_t chores)
{
	struct weft_domain *domain = conn->ep->domain;

	if (!conn->scheduled)
		list_append(&domain->busy, &conn->link);
	conn->scheduled = true;
	wl_chore(domain, chores);
}

void wl_conn_schedule(struct conn *conn)
{
	enlist(conn, CHORE_CONNS | CHORE_NOW);
}

void wl_conn_retry(struct conn *conn)
{
	enlist(conn, CHORE_CONNS);
}

void wl_conn_fail(struct conn *conn, int error)
{
	if (conn->state == CONN_BROKEN)
		return;
	conn->state = CONN_BROKEN;
	conn->error = error;
	wl_conn_schedule(conn);
}

int wl_conn_write(struct conn *conn, const struct long_frame *frame, const struct op *op,
		  size_t len)
{
	bool ends_send = op && op->state == OP_SEND && op->moved + len == op->len;
	struct iovec iov[1 + WEFT_VECTOR_MAX];
	struct long_frame header;
	unsigned int count = 0;
	size_t total = len;
	int err;

	/* The payload of a message comes unbroken. */
	if (frame && conn->partial)
		return WAIT_EVENT;
	if (frame) {
		header = *frame;
		long_frame_swap(&header);
		iov[count++] = (struct iovec){ &header, frame_header_size(frame->head.type) };
		total += iov[0].iov_len;
	}
	if (len)
		count += wl_iov_slice(iov + count, op->iov, op->moved, len);

	err = wl_path(conn)->write(conn, iov, count, total, ends_send ? op->flags : 0);
	if (!err)
		conn->ep->domain->worked = true;
	return err;
}

static int tell_throttle(struct conn *conn)
{
	struct long_frame frame = {
		.head = { .type = FRAME_THROTTLE, .data = conn->throttle_wanted },
	};
	int err = wl_conn_write(conn, &frame, NULL, 0);

	if (!err)
		conn->throttle_told = conn->throttle_wanted;
	return err;
}

int wl_conn_say(struct conn *conn, const struct long_frame *frame)
{
	static const struct weft_op nothing;
	struct op *op = wl_op_new(conn->ep, &nothing, 0, sizeof(*frame));

	if (!op)
		return -ENOMEM;
	op->conn = conn;
	op->discard = true;
	op->state = OP_SAY;
	memcpy(op->extra, frame, sizeof(*frame));
	wl_op_move(op, &conn->replies);
	wl_conn_schedule(conn);
	return 0;
}

static int step_say(struct op *op)
{
	int err = wl_conn_write(op->conn, (const struct long_frame *)op->extra, NULL, 0);

	if (!err)
		wl_op_finish(op, 0);
	return err;
}

static int step(struct op *op)
{
	if ((op->flags & WEFT_OP_FENCE) && op->list == &op->conn->queue && op->conn->started)
		return WAIT_EVENT;

	switch (op->state) {
	case OP_SEND:
		return wl_step_send(op);
	case OP_SERVE:
		return wl_step_serve(op);
	case OP_RMA:
		return wl_step_rma(op);
	case OP_GET:
		return wl_step_get(op);
	case OP_PULL:
		return wl_step_pull(op);
	case OP_SAY:
		return step_say(op);
	default:
		return wl_step_ack(op);
	}
}

static void heed(struct conn *conn, int result)
{
	if (result == WAIT_RETRY)
		wl_conn_retry(conn);
	else if (result && result != WAIT_EVENT)
		wl_conn_fail(conn, result);
}

static void run(struct conn *conn, struct list *list)
{
	int result = 0;

	while (!result && list->first && conn->state == CONN_OPEN)
		result = step(list_first(list, struct op));
	heed(conn, result);
}

static void pump(struct conn *conn)
{
	if (conn->partial)
		run(conn, &conn->queue);
	if (conn->throttle_told != conn->throttle_wanted && conn->state == CONN_OPEN)
		heed(conn, tell_throttle(conn));
	run(conn, &conn->replies);
	if (!conn->paused)
		run(conn, &conn->queue);
	run(conn, &conn->bulk);
}

/* In a callback it waits for the connection's turn, so that steps never nest. */
void wl_op_submit(struct op *op, struct list *list)
{
	struct conn *conn = op->conn;
	bool first = !list->first;

	wl_op_move(op, list);
	if (!first || conn->state != CONN_OPEN)
		return;
	if (wl_in_callback(conn->ep->domain))
		wl_conn_schedule(conn);
	else
		pump(conn);
}

int wl_op_try(struct op *op)
{
	struct conn *conn = op->conn;
	int result;

	wl_op_move(op, &conn->queue);
	result = step(op);
	if (result && !op->moved) {
		wl_op_move(op, NULL);
		wl_op_free_outgoing(op);
		/* No event will wake a caller who sleeps until there is room. */
		if (result == WAIT_RETRY)
			wl_conn_retry(conn);
		return wl_waits(result) ? -EAGAIN : result;
	}
	heed(conn, result);
	return 0;
}

static void service(struct conn *conn)
{
	bool unread;

	if (conn->state == CONN_CONNECTING) {
		if (!conn->vc)
			wl_conn_redial(conn);
		return;
	}

	unread = conn->state != CONN_BROKEN &&
		 (wl_conn_is_behind(conn) || wl_path(conn)->service(conn));
	pump(conn);
	if (conn->state == CONN_BROKEN || (conn->state == CONN_DRAINING && !unread)) {
		conn->ep->domain->worked = true;
		wl_conn_end(conn);
	}
}

void wl_conns_service(struct weft_domain *domain)
{
	struct list due = domain->busy;
	struct conn *conn;

	domain->busy.first = NULL;
	while ((conn = list_pop(&due, struct conn))) {
		conn->scheduled = false;
		service(conn);
	}
}
