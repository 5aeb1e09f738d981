// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Finding out whether a connection has lost anything, and saying so.
 *
 * Each end keeps a tally of the frames that it has sent and taken. The tally lies in the
 * module's mapping, so the other end gets it even after a kill, and compares it with its
 * own. A connection that ends with no tally, by a timeout or a restart, may have lost
 * anything that was not acknowledged.
 *
 * After a gap nothing more goes to that endpoint, so what it got is a prefix of what
 * was sent. Its epoch tells it from a later endpoint at the same address.
 */
#include "msg/gap.h"
#include "msg/op.h"

/* Nothing may overtake such sends until their errors are read. Then the caller may try again. */
bool wl_gap_is_unread(const struct weft_peer *peer)
{
	const struct weft_cq *cq = peer->ep->send_cq;

	return peer->gap && !peer->epoch && peer->gap != -ECONNREFUSED && cq &&
	       wl_cq_has_error(cq, peer);
}

void wl_gap_meet(struct conn *conn, const struct weft_rx_open *open)
{
	struct weft_peer *peer = conn->peer;

	conn->epoch = (uint32_t)(open->epoch + open->node) ?: 1;
	if (peer->epoch == conn->epoch)
		return;
	if (!wl_gap_is_unread(peer))
		peer->gap = 0;
	peer->epoch = conn->epoch;
	peer->owes_gap = false;
}

static bool lost_ended_sends(const struct conn *conn)
{
	if (conn->vc.has_peer_tally)
		return !has_reached(conn->vc.peer_tally.taken, conn->vc.tally->sent);
	return conn->vc.tally->sent && !conn->vc.all_acked;
}

static bool lost_messages(const struct conn *conn)
{
	if (conn->vc.has_peer_tally)
		return !has_reached(conn->vc.tally->taken, conn->vc.peer_tally.sent);
	return conn->vc.path && !conn->vc.setting_up;
}

static bool has_outgoing(const struct list *list)
{
	for (struct op *op = list_first(list, struct op); op; op = list_after(list, op))
		if ((op->result.event == WEFT_EV_SEND || op->result.event == WEFT_EV_WRITE) &&
		    !(op->flags & WEFT_OP_EXPENDABLE))
			return true;
	return false;
}

static bool fails_outgoing(const struct conn *conn)
{
	return conn->lost_write || has_outgoing(&conn->queue) || has_outgoing(&conn->waiting) ||
	       has_outgoing(&conn->bulk) || has_outgoing(&conn->unconfirmed);
}

int wl_gaps_find(struct conn *conn, int status, struct gaps *gaps)
{
	struct weft_peer *peer = conn->peer;
	struct weft_ep *ep = conn->ep;

	/* A byte stream is one connection, and reports its own end. */
	*gaps = (struct gaps){};
	if (ep->forgetful)
		return 0;

	gaps->send = lost_ended_sends(conn);
	gaps->recv = lost_messages(conn);
	if (gaps->send && wl_cq_reserve_extra(ep->send_cq))
		return WAIT_RETRY;
	if (gaps->recv && wl_cq_reserve_extra(ep->recv_cq)) {
		if (gaps->send)
			wl_cq_unreserve(ep->send_cq);
		return WAIT_RETRY;
	}

	if ((!conn->epoch || conn->epoch == peer->epoch) && (gaps->send || fails_outgoing(conn)))
		peer->gap = peer->gap ?: status;
	return 0;
}

/* The entry has been reserved. */
static void report(struct weft_peer *peer, enum weft_event event, int status)
{
	struct weft_completion entry = { .peer = peer, .status = status, .event = event };
	bool sent = event == WEFT_EV_SEND_GAP;
	struct weft_ep *ep = peer->ep;
	struct weft_counter *counter = ep->counters[sent ? WEFT_EV_SEND : WEFT_EV_RECV];
	struct weft_cq *cq = sent ? ep->send_cq : ep->recv_cq;
	char name[WEFT_NAME_STRLEN];

	wl_log(WL_LOG_ERROR, "peer %s: messages %s it may have been lost",
	       weft_name_format(&peer->name, name), sent ? "to" : "from");
	if (counter)
		wl_count(counter, 0, 1);
	if (cq)
		wl_cq_push(cq, &entry);
}

void wl_gaps_report(struct weft_peer *peer, int status, struct gaps gaps)
{
	if (gaps.send)
		report(peer, WEFT_EV_SEND_GAP, status);
	if (gaps.recv)
		report(peer, WEFT_EV_RECV_GAP, status);
}

int wl_gap_clear(struct conn *conn)
{
	struct long_frame frame = { .head.type = FRAME_GAP };
	struct weft_peer *peer = conn->peer;
	int err;

	/* The older connection may yet turn out to have lost something. */
	if (conn->behind)
		return WAIT_EVENT;
	if (peer->gap)
		return 0;
	err = peer->owes_gap ? wl_conn_write(conn, &frame, NULL, 0) : 0;
	if (err)
		return err;
	conn->telling = peer->owes_gap;
	peer->owes_gap = false;
	conn->cleared = true;
	conn->credit = conn->credit_max;
	return 0;
}

int wl_gap_take(struct conn *conn)
{
	if (conn->ep->forgetful)
		return 0;
	if (wl_cq_reserve_extra(conn->ep->recv_cq))
		return WAIT_RETRY;
	report(conn->peer, WEFT_EV_RECV_GAP, -ECONNABORTED);
	return 0;
}

int weft_peer_resume(struct weft_peer *peer)
{
	if (!peer)
		return -EINVAL;
	wl_lock(peer->ep->domain);
	peer = wl_canonical(peer);
	if (peer->gap)
		peer->owes_gap = true;
	peer->gap = 0;
	return wl_leave(peer->ep->domain, 0);
}
