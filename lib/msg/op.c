// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of an operation. Its ticket is an index and a generation, so a peer can name it. */
#include <stdlib.h>

#include "base/memcheck.h"
#include "msg/op.h"

#define GENERATION_MASK	0x7fffffffU	/* the top bit of a piece's cookie is the path's */
#define USUAL_EXTRA	256

/* A spare operation would hide a use after free from the sanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define KEEPS_SPARE	false
#else
#define KEEPS_SPARE	true
#endif

struct ticket {
	struct op *op;
	uint32_t generation;
	uint32_t next_free;
};

static int add_tickets(struct weft_domain *domain)
{
	uint32_t slots = max_size(2UL * domain->tickets.slots, 64);
	struct ticket *tickets = realloc(domain->tickets.table, slots * sizeof(*tickets));

	if (!tickets)
		return -ENOMEM;
	for (uint32_t i = domain->tickets.slots; i < slots; i++)
		tickets[i] = (struct ticket){ .next_free = i + 1 };
	domain->tickets.table = tickets;
	domain->tickets.slots = slots;
	return 0;
}

struct op *wl_op_new(struct weft_ep *ep, const struct weft_op *from, size_t len, size_t extra)
{
	struct weft_domain *domain = ep->domain;
	uint32_t index = domain->tickets.first_free;
	struct ticket *ticket;
	struct op *op;

	if (index == domain->tickets.slots && add_tickets(domain))
		return NULL;
	op = extra <= USUAL_EXTRA ? domain->tickets.spare : NULL;
	if (op)
		domain->tickets.spare = NULL;
	else
		op = malloc(sizeof(*op) + max_size(extra, USUAL_EXTRA));
	if (!op)
		return NULL;

	ticket = &domain->tickets.table[index];
	ticket->op = op;
	ticket->generation = (ticket->generation + 1) & GENERATION_MASK;
	domain->tickets.first_free = ticket->next_free;

	memset(op, 0, offsetof(struct op, iov));
	op->roomy = extra > USUAL_EXTRA;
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

struct op *wl_op_new_own(struct weft_ep *ep, size_t extra)
{
	struct op *op = wl_op_new(ep, &(struct weft_op){}, 0, extra);

	if (op)
		op->discard = true;
	return op;
}

void wl_op_free(struct op *op)
{
	struct weft_domain *domain = op->ep->domain;
	uint32_t index = (uint32_t)op->ticket;

	domain->tickets.table[index].op = NULL;
	domain->tickets.table[index].next_free = domain->tickets.first_free;
	domain->tickets.first_free = index;
	if (op->roomy || domain->tickets.spare || !KEEPS_SPARE)
		free(op);
	else
		domain->tickets.spare = op;
}

void wl_op_free_outgoing(struct op *op)
{
	wl_cq_unreserve(op->ep->send_cq);
	op->ep->sends--;
	op->ep->kept -= op->kept;
	wl_op_free(op);
}

struct op *wl_op_find(const struct conn *conn, uint64_t ticket)
{
	const struct weft_domain *domain = conn->ep->domain;
	struct op *op = NULL;

	if ((uint32_t)ticket < domain->tickets.slots)
		op = domain->tickets.table[(uint32_t)ticket].op;
	return op && op->ticket == ticket && op->conn == conn ? op : NULL;
}

struct op *wl_op_next(const struct weft_domain *domain, uint32_t *cursor)
{
	struct op *op = NULL;

	while (!op && *cursor < domain->tickets.slots)
		op = domain->tickets.table[(*cursor)++].op;
	return op;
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

static wl_noinline void declare_filled(const struct op *op, size_t len)
{
	struct iovec slice[WEFT_VECTOR_MAX];

	for (unsigned int i = wl_iov_slice(slice, op->iov, 0, len); i--;)
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(slice[i].iov_base, slice[i].iov_len);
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
	if (unlikely(ep->domain->memchecked) && result.len &&
	    (!outgoing || result.event == WEFT_EV_READ))
		declare_filled(op, result.len);
	if (conn)
		result.peer = conn->peer;
	if (conn && op->started && !--conn->started && conn->queue.first)
		wl_vc_schedule(&conn->vc);
	if (conn && result.event == WEFT_EV_SEND)
		wl_window_close(&conn->vc, &op->window);
	else
		wl_share_close(&ep->domain->paths, &op->share);
	wl_transfer_end(&op->transfer);
	ep->sends -= outgoing;
	ep->kept -= op->kept;
	ep->domain->paths.worked = true;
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

int wl_op_piece(struct op *op, struct weft_rma *piece, const struct window *window)
{
	struct vc *vc = &op->conn->vc;
	int err;

	piece->cookie = op->ticket;
	if (piece->op <= WEFT_RMA_GET && piece->len)
		op->transfer.left = min_size(wl_iov_at(op->iov, op->moved).iov_len,
					     op->len - op->moved);
	err = wl_path_piece(vc, piece, window, &op->transfer, op->flags);
	if (!err) {
		op->moved += piece->len;
		op->pieces += !vc->path->immediate;
	}
	return err;
}

int wl_conn_write(struct conn *conn, const struct long_frame *frame, const struct op *op,
		  size_t len)
{
	bool ends_send = op && op->state == OP_SEND && op->moved + len == op->len;
	struct iovec iov[1 + WEFT_VECTOR_MAX];
	struct long_frame header;
	unsigned int count = !!frame;
	size_t total;
	int err;

	/* The payload of a message comes unbroken. */
	if (frame && conn->partial)
		return WAIT_EVENT;
	if (frame) {
		header = *frame;
		long_frame_swap(&header);
	}
	iov[0] = (struct iovec){ &header, frame ? frame_header_size(frame->head.type) : 0 };
	total = iov[0].iov_len + len;
	if (len)
		count += wl_iov_slice(iov + count, op->iov, op->moved, len);

	err = wl_path_write(&conn->vc, iov, count, total, ends_send ? op->flags : 0);
	if (err)
		return err;
	if (frame && frame_is_message(&frame->head))
		conn->credit -= FRAME_COST + frame->head.len;
	conn->ep->domain->paths.worked = true;
	return 0;
}

static int step_say(struct op *op)
{
	int err = wl_conn_write(op->conn, (const struct long_frame *)op->extra, NULL, 0);

	if (!err)
		wl_op_finish(op, 0);
	return err;
}

int wl_say(struct vc *vc, const struct long_frame *frame)
{
	struct conn *conn = wl_conn_of(vc);
	struct op *op = wl_op_new_own(conn->ep, sizeof(*frame));

	if (!op)
		return -ENOMEM;
	op->conn = conn;
	op->state = OP_SAY;
	op->step = step_say;
	memcpy(op->extra, frame, sizeof(*frame));
	wl_op_move(op, &conn->replies);
	wl_vc_schedule(&conn->vc);
	return 0;
}
