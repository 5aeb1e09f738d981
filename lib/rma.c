// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One-sided operations, cut into the pieces that the module takes. */
#include "verbs.h"
#include "wire.h"

/* Each holds a slot of the module's CQ, and the streams' signals need some too. */
#define CONN_PIECES_MAX		256
#define DOMAIN_PIECES_MAX	(CQ_ENTRIES / 2)

#define RMA_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_FENCE | WEFT_OP_TRANSMITTED | OP_SYNC_FLAGS)

/* In op->extra. The buffers in op->iov are a put's source, or where results go. */
struct rma {
	struct weft_span spans[WEFT_VECTOR_MAX];
	uint8_t op;		/* WEFT_RMA_* */
	uint8_t atomic;
	uint8_t type;
	uint64_t copy[];	/* what was injected, or operands and then values to compare */
};

static struct rma *rma_of(struct op *op)
{
	return (struct rma *)op->extra;
}

int wl_piece_post(struct op *op, struct weft_rma *piece)
{
	struct weft_domain *domain = op->ep->domain;
	struct conn *conn = op->conn;
	bool local = conn->via == WEFT_VIA_LOCAL;
	int err;

	if (conn->pieces == CONN_PIECES_MAX)
		return WAIT_EVENT;
	/* A peer with none in flight is not made to wait for others that are stalled. */
	if (domain->pieces >= DOMAIN_PIECES_MAX && conn->pieces)
		return WAIT_EVENT;

	piece->vc = conn->vc;
	piece->cookie = op->ticket;
	err = conn->verbs ? wl_verbs_piece(op, piece) : op->rdma ? -EPROTO : VERBS_PASS;
	if (err == VERBS_PASS)
		err = wl_ioctl(&domain->device, WEFT_IOC_RMA, piece);
	if (err == -EAGAIN)
		return conn->pieces ? WAIT_EVENT : WAIT_RETRY;
	if (err == -EPIPE)
		return WAIT_EVENT;
	if (err)
		return err;

	if (piece->flags & WEFT_RMA_MORE)
		wl_wire_corked(conn);
	if (piece->op == WEFT_RMA_GET)
		wl_wire_expect(conn, piece->len);
	domain->worked = true;
	op->moved += piece->len;
	op->pieces += !local;
	conn->pieces += !local;
	domain->pieces += !local;
	return 0;
}

void wl_piece_done(struct conn *conn, const struct weft_cqe *cqe)
{
	struct op *op = wl_op_find(conn, cqe->cookie);

	if (!op)
		return;
	op->pieces--;
	conn->pieces--;
	conn->ep->domain->pieces--;
	wl_wire_arrived(conn->ep->domain);
	op->result.status = op->result.status ?: cqe->status == -EPIPE ? -ECONNRESET : cqe->status;
	if (conn->queue.first || conn->bulk.first)
		wl_conn_schedule(conn);

	if (op->pieces || op->list != &conn->waiting)
		return;
	if (op->state == OP_GET)
		wl_window_read(op);
	else
		wl_op_finish(op, 0);
}

static void cut_piece(struct op *op, struct weft_rma *piece)
{
	struct rma *rma = rma_of(op);
	const struct weft_span *span = rma->spans;
	size_t offset = op->moved, len;
	struct iovec part = {};

	for (; op->len && offset >= span->len; span++)
		offset -= span->len;
	len = min_size(span->len - offset, WEFT_RMA_MAX);
	if (len && rma->op != WEFT_RMA_ATOMIC) {
		part = wl_iov_at(op->iov, op->moved);
		len = min_size(len, part.iov_len);
	}

	*piece = (struct weft_rma){
		.op = rma->op,
		.atomic = rma->atomic,
		.type = rma->type,
		.key = span->key,
		.addr = span->addr,
		.span = span->len,
		.offset = offset,
		.len = len,
	};
	if (rma->op == WEFT_RMA_PUT) {
		piece->source = (uintptr_t)part.iov_base;
	} else {
		piece->source = (uintptr_t)rma->copy + op->moved;
		piece->compare = piece->source + op->len;
		piece->result = (uintptr_t)part.iov_base;
	}
	if (op->moved + len == op->len) {
		piece->flags = WEFT_RMA_COUNT | (op->flags & WEFT_OP_DATA ? WEFT_RMA_NOTIFY : 0);
		piece->data = op->result.data;
	}
	if (op->conn->via == WEFT_VIA_WIRE &&
	    ((op->flags & WEFT_OP_MORE) || (rma->op == WEFT_RMA_PUT && op->moved + len < op->len)))
		piece->flags |= WEFT_RMA_MORE;
}

int wl_step_rma(struct op *op)
{
	struct weft_rma piece;

	while (!op->result.status) {
		int err;

		cut_piece(op, &piece);
		err = wl_piece_post(op, &piece);
		if (wl_waits(err))
			return err;
		if (err == -EDQUOT)
			wl_log_quota(&op->ep->domain->device);
		op->result.status = err;
		if (op->moved == op->len)
			break;
	}
	if (op->pieces)
		wl_op_wait(op, &op->conn->waiting);
	else
		wl_op_finish(op, 0);
	return 0;
}

int wl_remote_write(struct conn *conn, const struct weft_rx_write *write)
{
	struct weft_cq *cq = conn->ep->recv_cq;
	struct weft_completion result = {
		.len = write->span,
		.buf = wl_pointer(write->addr),
		.data = write->data,
		.peer = conn->peer,
		.event = WEFT_EV_REMOTE_WRITE,
		.flags = WEFT_OP_DATA,
	};

	if (conn->ep->on_put)
		conn->ep->on_put(conn->peer, write);
	/* A program that has never let peers write does not expect to hear that one has. */
	if (!conn->ep->domain->exposed)
		return 0;
	if (wl_cq_reserve(cq))
		return WAIT_RETRY;
	if (cq)
		wl_cq_push(cq, &result);
	return 0;
}

/* Each span is a whole number of @unit, and they add up to @len. */
static int check_spans(const struct weft_span *spans, size_t count, size_t len, size_t unit)
{
	if (!spans || !count || count > WEFT_VECTOR_MAX)
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (spans[i].len > len || spans[i].len % unit)
			return -EINVAL;
		len -= spans[i].len;
	}
	return len ? -EINVAL : 0;
}

static int new_rma(struct weft_peer *peer, const struct weft_op *from, uint8_t kind, size_t len,
		   size_t copy, const struct weft_span *spans, size_t count, struct op **out)
{
	int err = wl_op_new_outgoing(peer, from, len, sizeof(struct rma) + copy, out);
	bool fetches = kind == WEFT_RMA_GET || kind == WEFT_RMA_FETCH;
	struct op *op;

	if (err)
		return err;
	op = *out;
	op->state = OP_RMA;
	op->result.event = fetches ? WEFT_EV_READ : WEFT_EV_WRITE;
	op->result.flags = from->flags & WEFT_OP_DATA;
	op->result.data = op->result.flags ? from->data : 0;
	*rma_of(op) = (struct rma){ .op = kind };
	memcpy(rma_of(op)->spans, spans, count * sizeof(*spans));
	return 0;
}

int wl_put_now(struct weft_peer *peer, const struct weft_op *from, const struct weft_span *span)
{
	struct op *op;

	return new_rma(peer, from, WEFT_RMA_PUT, span->len, 0, span, 1, &op) ?: wl_op_start(op);
}

static int transfer(struct weft_peer *peer, const struct weft_op *from, uint8_t kind,
		    const struct weft_span *spans, size_t count)
{
	uint32_t flags = RMA_FLAGS | (kind == WEFT_RMA_PUT ? WEFT_OP_DATA | WEFT_OP_INJECT : 0);
	struct weft_domain *domain;
	size_t len, copy;
	struct op *op;
	int err;

	err = peer ? wl_check_op(from, flags, &len) ?: check_spans(spans, count, len, 1) : -EINVAL;
	if (err)
		return err;
	copy = from->flags & WEFT_OP_INJECT ? len : 0;
	if (copy > WEFT_INJECT_MAX)
		return -EMSGSIZE;

	domain = peer->ep->domain;
	wl_lock(domain);
	err = new_rma(peer, from, kind, len, copy, spans, count, &op);
	if (err)
		return wl_leave(domain, err);
	if (copy) {
		wl_iov_gather(rma_of(op)->copy, from->iov, len);
		op->iov[0] = (struct iovec){ .iov_base = rma_of(op)->copy, .iov_len = len };
	}
	return wl_leave(domain, wl_op_start(op));
}

int weft_putv(struct weft_peer *peer, const struct weft_op *op, const struct weft_span *spans,
	      size_t span_count)
{
	return transfer(peer, op, WEFT_RMA_PUT, spans, span_count);
}

int weft_getv(struct weft_peer *peer, const struct weft_op *op, const struct weft_span *spans,
	      size_t span_count)
{
	return transfer(peer, op, WEFT_RMA_GET, spans, span_count);
}

int weft_put(struct weft_peer *peer, const void *buf, size_t len, uint64_t addr, uint64_t key,
	     void *context)
{
	struct iovec iov = { .iov_base = (void *)buf, .iov_len = len };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .context = context };
	struct weft_span span = { .addr = addr, .len = len, .key = key };

	return weft_putv(peer, &op, &span, 1);
}

int weft_get(struct weft_peer *peer, void *buf, size_t len, uint64_t addr, uint64_t key,
	     void *context)
{
	struct iovec iov = { .iov_base = buf, .iov_len = len };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .context = context };
	struct weft_span span = { .addr = addr, .len = len, .key = key };

	return weft_getv(peer, &op, &span, 1);
}

/* Atomics */

int weft_atomic_valid(enum weft_amo_op op, enum weft_type type, bool fetch)
{
	bool real = type == WEFT_FLOAT || type == WEFT_DOUBLE;

	if ((unsigned int)op > WEFT_AMO_MSWAP || (unsigned int)type > WEFT_DOUBLE ||
	    (!fetch && (op == WEFT_AMO_READ || op >= WEFT_AMO_CSWAP)) ||
	    (real && ((op >= WEFT_AMO_PROD && op <= WEFT_AMO_BXOR) || op == WEFT_AMO_MSWAP)))
		return -EOPNOTSUPP;
	return type == WEFT_INT64 || type == WEFT_UINT64 || type == WEFT_DOUBLE ? 8 : 4;
}

/* Gives the length of its elements together. */
static int check_amo(const struct weft_op *op, const struct weft_amo *amo, size_t size, size_t *len)
{
	size_t operands, compares, results;
	int err = wl_check_op(op, RMA_FLAGS | WEFT_OP_INJECT, &operands) ?:
		  wl_measure(amo->compare, amo->compare_count, WEFT_VECTOR_MAX, &compares) ?:
		  wl_measure(amo->result, amo->result_count, WEFT_VECTOR_MAX, &results);

	if (err)
		return err;
	*len = amo->op == WEFT_AMO_READ ? results : operands;
	if (*len > WEFT_AMO_BYTES_MAX)
		return -EMSGSIZE;
	if ((amo->result_count && results != *len) ||
	    (amo->op >= WEFT_AMO_CSWAP && compares != *len))
		return -EINVAL;
	for (uint32_t i = 0; i < amo->result_count; i++)
		if (amo->result[i].iov_len % size)
			return -EINVAL;
	return 0;
}

int weft_atomicv(struct weft_peer *peer, const struct weft_op *from, const struct weft_amo *amo,
		 const struct weft_span *spans, size_t span_count)
{
	int size = peer && amo ? weft_atomic_valid(amo->op, amo->type, amo->result_count) : -EINVAL;
	struct weft_domain *domain;
	struct rma *rma;
	struct op *op;
	size_t len;
	int err;

	err = size < 0 ? size : check_amo(from, amo, size, &len);
	if (!err)
		err = check_spans(spans, span_count, len, size);
	if (err)
		return err;

	domain = peer->ep->domain;
	wl_lock(domain);
	err = new_rma(peer, from, amo->result_count ? WEFT_RMA_FETCH : WEFT_RMA_ATOMIC, len,
		      2 * len, spans, span_count, &op);
	if (err)
		return wl_leave(domain, err);

	rma = rma_of(op);
	rma->atomic = amo->op;
	rma->type = amo->type;
	if (amo->op != WEFT_AMO_READ)
		wl_iov_gather(rma->copy, from->iov, len);
	if (amo->op >= WEFT_AMO_CSWAP)
		wl_iov_gather((uint8_t *)rma->copy + len, amo->compare, len);
	for (uint32_t i = 0; i < amo->result_count; i++)
		op->iov[i] = amo->result[i];
	return wl_leave(domain, wl_op_start(op));
}

int weft_atomic(struct weft_peer *peer, enum weft_amo_op op, enum weft_type type,
		const void *operand, const void *compare, void *result, uint64_t addr,
		uint64_t key, void *context)
{
	int size = weft_atomic_valid(op, type, result);
	struct iovec iov[] = {
		{ (void *)operand, size }, { (void *)compare, size }, { result, size },
	};
	struct weft_op from = { .iov = iov, .iov_count = op != WEFT_AMO_READ, .context = context };
	struct weft_span span = { .addr = addr, .len = size, .key = key };
	struct weft_amo amo = {
		.op = op,
		.type = type,
		.compare = &iov[1],
		.result = &iov[2],
		.compare_count = op >= WEFT_AMO_CSWAP,
		.result_count = !!result,
	};

	return size < 0 ? size : weft_atomicv(peer, &from, &amo, &span, 1);
}
