// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of an operation. Its ticket is an index and a generation, so a peer can name it. */
#include <stdlib.h>

#include "op.h"

#define GENERATION_MASK	0x7fffffffU	/* keeps COOKIE_STREAM clear */

static int add_tickets(struct weft_domain *domain)
{
	uint32_t slots = max_size(2UL * domain->ticket_slots, 64);
	struct ticket *tickets = realloc(domain->tickets, slots * sizeof(*tickets));

	if (!tickets)
		return -ENOMEM;
	for (uint32_t i = domain->ticket_slots; i < slots; i++)
		tickets[i] = (struct ticket){ .next_free = i + 1 };
	domain->tickets = tickets;
	domain->ticket_slots = slots;
	return 0;
}

struct op *wl_op_new(struct weft_ep *ep, const struct weft_op *from, size_t len, size_t extra)
{
	struct weft_domain *domain = ep->domain;
	uint32_t index = domain->free_ticket;
	struct ticket *ticket;
	struct op *op;

	if (index == domain->ticket_slots && add_tickets(domain))
		return NULL;
	op = malloc(sizeof(*op) + extra);
	if (!op)
		return NULL;

	ticket = &domain->tickets[index];
	ticket->op = op;
	ticket->generation = (ticket->generation + 1) & GENERATION_MASK;
	domain->free_ticket = ticket->next_free;

	memset(op, 0, offsetof(struct op, iov));
	op->ep = ep;
	op->done = from->done;
	op->result.context = from->context;
	op->result.user = from->user;
	op->result.event = WEFT_EV_RECV;
	op->ticket = (uint64_t)ticket->generation << 32 | index;
	op->len = len;
	op->flags = from->flags;
	op->iov_count = from->iov_count;
	for (uint32_t i = 0; i < from->iov_count; i++)
		op->iov[i] = from->iov[i];
	return op;
}

void wl_op_free(struct op *op)
{
	struct weft_domain *domain = op->ep->domain;
	uint32_t index = (uint32_t)op->ticket;

	domain->tickets[index].op = NULL;
	domain->tickets[index].next_free = domain->free_ticket;
	domain->free_ticket = index;
	free(op);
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
	peer->inject_waits = (*conn)->state == CONN_CONNECTING || (*conn)->paused;
	return peer->inject_waits || (*conn)->queue.first ? -EAGAIN : 0;
}

int wl_op_new_outgoing(struct weft_peer *peer, const struct weft_op *from, size_t len,
		       size_t extra, struct op **out)
{
	struct weft_ep *ep = peer->ep;
	struct conn *conn = NULL;
	struct op *op;
	int err;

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
	peer = wl_canonical(peer);
	err = from->flags & WEFT_OP_INJECT ? admit_inject(peer, &conn) : wl_conn_get(peer, &conn);
	if (err) {
		wl_op_free_outgoing(op);
		return err;
	}
	op->conn = conn;
	*out = op;
	return 0;
}

void wl_op_free_outgoing(struct op *op)
{
	wl_cq_unreserve(op->ep->send_cq);
	op->ep->sends--;
	wl_op_free(op);
}

int wl_op_start(struct op *op)
{
	if (op->flags & WEFT_OP_INJECT)
		return wl_op_try(op);
	wl_op_submit(op, &op->conn->queue);
	return 0;
}

struct op *wl_op_find(const struct conn *conn, uint64_t ticket)
{
	const struct weft_domain *domain = conn->ep->domain;
	struct op *op = NULL;

	if ((uint32_t)ticket < domain->ticket_slots)
		op = domain->tickets[(uint32_t)ticket].op;
	return op && op->ticket == ticket && op->conn == conn ? op : NULL;
}

void wl_op_move(struct op *op, struct list *list)
{
	if (op->list)
		list_remove(op->list, &op->link);
	if (list)
		list_append(list, &op->link);
	op->list = list;
}

void wl_op_wait(struct op *op, struct list *list)
{
	if (op->list == &op->conn->queue) {
		op->started = true;
		op->conn->started++;
	}
	wl_op_move(op, list);
}

void wl_op_finish(struct op *op, int status)
{
	bool (*done)(struct weft_completion *completion) = op->done;
	struct weft_completion result = op->result;
	bool outgoing = result.event != WEFT_EV_RECV, discard = op->discard;
	struct conn *conn = op->conn;
	struct weft_ep *ep = op->ep;
	struct weft_cq *cq = outgoing ? ep->send_cq : ep->recv_cq;
	uint32_t flags = op->flags;

	result.status = result.status ?: status ?: result.lost ? -EMSGSIZE : 0;
	if (result.status != -EMSGSIZE)
		result.lost = 0;
	result.len = !result.status || result.lost ? op->len : 0;
	if (conn)
		result.peer = conn->peer;
	if (conn && op->started && !--conn->started && conn->queue.first)
		wl_conn_schedule(conn);
	if (result.event == WEFT_EV_SEND)
		wl_window_close(op);
	else
		wl_share_close(op);
	ep->sends -= outgoing;
	ep->domain->worked = true;
	wl_op_move(op, NULL);
	wl_op_free(op);

	if (discard)
		return;
	if (!ep->closing) {
		wl_complete(ep, cq, flags, done, &result);
		return;
	}
	result.status = -ECANCELED;
	if (done)
		wl_call_done(ep->domain, done, &result);
	wl_cq_unreserve(cq);
}
