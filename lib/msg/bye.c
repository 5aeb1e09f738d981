// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Closing a connection by agreement. One end cannot just close it, since the other may be sending.
 *
 *	BYE (what it has taken)	->
 *					closes, if it has sent no more and has nothing under way
 *				<-	or else BYE, with FRAME_STAY
 *
 * Until the answer comes, the asker's BYE stays at the head of its queue, so nothing follows
 * it. If the connection closes, whatever has been queued meanwhile takes a new one. That needs the
 * peer's progress, so a peer that is wanted again within GRACE_MS is never asked.
 */
#include "msg/bye.h"
#include "msg/op.h"

#define GRACE_MS	100

static struct op *first_op(const struct conn *conn)
{
	return list_first(&conn->queue, struct op);
}

/* Whether nothing is under way or queued, but for a BYE */
static bool is_idle(const struct conn *conn)
{
	struct op *op = first_op(conn);

	if (op && ((op->state != OP_BYE && op->state != OP_BYE_SENT) ||
		   list_after(&conn->queue, op)))
		return false;
	return !conn->replies.first && !conn->bulk.first && !conn->waiting.first &&
	       !conn->unconfirmed.first && !conn->remaining && !conn->split && !conn->unexpected;
}

static bool has_asked(const struct conn *conn)
{
	return first_op(conn) && first_op(conn)->state == OP_BYE_SENT;
}

static int step_bye(struct op *op)
{
	struct conn *conn = op->conn;
	struct long_frame frame = { .head = { .type = FRAME_BYE, .tag = conn->vc.tally->taken } };
	int err;

	if (op->state == OP_BYE_SENT)
		return WAIT_EVENT;
	if (!is_idle(conn) || !wl_peer_is_unwanted(conn->peer)) {
		wl_op_finish(op, 0);
		return 0;
	}
	if (wl_time_left((int64_t)op->extra[0]))
		return WAIT_RETRY;
	err = wl_conn_write(conn, &frame, NULL, 0);
	if (!err)
		op->state = OP_BYE_SENT;
	return err ?: WAIT_EVENT;
}

void wl_bye_ask(struct conn *conn)
{
	bool may = conn->vc.state == VC_OPEN && !first_op(conn) && is_idle(conn);
	struct op *op = may ? wl_op_new_own(conn->ep, sizeof(int64_t)) : NULL;

	if (!op)
		return;
	op->extra[0] = wl_deadline(GRACE_MS);
	op->conn = conn;
	op->state = OP_BYE;
	op->step = step_bye;
	wl_op_move(op, &conn->queue);
	wl_vc_schedule(&conn->vc);
}

int wl_bye_take(struct conn *conn, const struct frame *frame)
{
	struct device *device = &conn->ep->domain->paths.device;
	bool stay = frame->flags & FRAME_STAY;

	if (frame->len || (stay ? !has_asked(conn) : conn->dismissed))
		return -EPROTO;
	if (stay) {
		wl_op_finish(first_op(conn), 0);
	} else {
		conn->dismissed = true;
		conn->bye_taken = frame->tag;
		conn->bye_behind = device->rx.head + rx_filled(device);
	}
	wl_vc_schedule(&conn->vc);
	return 0;
}

bool wl_bye_answer(struct conn *conn, bool unread)
{
	struct long_frame stay = { .head = { .type = FRAME_BYE, .flags = FRAME_STAY } };
	struct vc *vc = &conn->vc;

	if (vc->state != VC_OPEN)
		return false;
	/* The module tells of the peer's last puts in the receive ring, which a BYE may pass. */
	if (unread || !has_reached(vc->paths->device.rx.head, conn->bye_behind)) {
		wl_vc_retry(vc);
		return false;
	}
	if (is_idle(conn) && conn->bye_taken == vc->tally->sent) {
		vc->peer_tally.sent = vc->tally->taken;
		vc->peer_tally.taken = conn->bye_taken;
		vc->has_peer_tally = true;
		if (first_op(conn))
			wl_op_finish(first_op(conn), 0);
		return true;
	}
	conn->dismissed = wl_say(vc, &stay) != 0;
	if (conn->dismissed)
		wl_vc_retry(vc);
	return false;
}

bool wl_bye_was_granted(const struct conn *conn)
{
	return conn->vc.state == VC_DRAINING && !conn->vc.error && has_asked(conn);
}
