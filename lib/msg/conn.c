// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A connection's queues of operations, and giving those their turns. */
#include "msg/conn.h"
#include "msg/credit.h"
#include "msg/gap.h"

/* Frames that have left may not have arrived, and a one-sided operation could overtake them. */
static int follow_frames(struct conn *conn, struct op *op)
{
	int err;

	if (!op->fenced)
		op->mark = wl_path_mark(&conn->vc, false);
	op->fenced = true;
	err = wl_path_fence(&conn->vc, &op->mark);
	if (!err)
		conn->telling = false;
	return err;
}

/* Whether the first of the queue may have its turn: 0, or as for a step */
static int admit(struct op *op)
{
	bool fenced = op->flags & WEFT_OP_FENCE;
	struct conn *conn = op->conn;
	int err = likely(conn->cleared) ? 0 : wl_gap_clear(conn);

	if (err || !conn->cleared)
		return err;
	if (fenced && conn->started)
		return WAIT_EVENT;
	return (fenced || conn->telling) && op->state == OP_RMA ? follow_frames(conn, op) : 0;
}

static int take_turn(struct op *op)
{
	if (op->list == &op->conn->queue) {
		int err = admit(op);

		if (err)
			return err;
		if (!op->conn->cleared) {
			wl_op_finish(op, op->conn->peer->gap);
			return 0;
		}
	}
	return op->step(op);
}

static void heed(struct conn *conn, int result)
{
	if (result == WAIT_RETRY)
		wl_vc_retry(&conn->vc);
	else if (result && result != WAIT_EVENT)
		wl_vc_fail(&conn->vc, result);
}

static void run(struct conn *conn, struct list *list)
{
	int result = 0;

	while (!result && list->first && conn->vc.state == VC_OPEN)
		result = take_turn(list_first(list, struct op));
	heed(conn, result);
}

wl_noinline void wl_conn_pump(struct conn *conn)
{
	if (conn->partial)
		run(conn, &conn->queue);
	if (conn->vc.state == VC_OPEN)
		heed(conn, wl_credit_give(conn));
	run(conn, &conn->replies);
	if (!conn->vc.setting_up)
		run(conn, &conn->queue);
	run(conn, &conn->bulk);
}

/* In a callback @op waits for the connection's turn, so that steps never nest. */
void wl_op_submit(struct op *op, struct list *list, int (*step)(struct op *op))
{
	struct conn *conn = op->conn;
	bool first = !list->first;

	op->step = step;
	wl_op_move(op, list);
	if (!first || conn->vc.state != VC_OPEN)
		return;
	if (wl_in_callback(conn->ep->domain))
		wl_vc_schedule(&conn->vc);
	else
		wl_conn_pump(conn);
}

int wl_op_start(struct op *op, int (*step)(struct op *op))
{
	struct conn *conn = op->conn;
	int result;

	if (!(op->flags & WEFT_OP_INJECT)) {
		wl_op_submit(op, &conn->queue, step);
		return 0;
	}

	/* An inject has found the connection open, with nothing queued. */
	op->step = step;
	wl_op_move(op, &conn->queue);
	result = take_turn(op);
	if (result && !op->moved) {
		wl_op_move(op, NULL);
		wl_op_free_outgoing(op);
		/* No event will wake a caller who sleeps until there is room. */
		if (result == WAIT_RETRY)
			wl_vc_retry(&conn->vc);
		return wl_waits(result) ? -EAGAIN : result;
	}
	heed(conn, result);
	return 0;
}
