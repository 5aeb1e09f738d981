// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One-sided operations, cut into the pieces that a path takes. */
#include "msg/conn.h"
#include "msg/rendezvous.h"
#include "msg/rma.h"
#include "msg/send.h"

#define RMA_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_FENCE | WEFT_OP_TRANSMITTED | OP_SYNC_FLAGS)

/* A move costs a put or a get more round trips than it does a message. */
#define MOVE_MIN	(256U << 10)

/* In op->extra. The buffers in op->iov are a put's source, or where results go. */
struct rma {
	struct weft_span spans[WEFT_VECTOR_MAX];
	uint8_t op;		/* WEFT_RMA_* */
	uint8_t atomic;
	uint8_t type;
	bool bulk;		/* its pieces are moves */
	uint64_t copy[];	/* what was injected, or operands and then values to compare */
};

static struct rma *rma_of(struct op *op)
{
	return (struct rma *)op->extra;
}

/* Whether @status is the target's word. Any other error comes of the connection's end. */
static bool is_answer(int status)
{
	return !status || status == -ENOKEY || status == -EACCES || status == -ERANGE ||
	       status == -EINVAL || status == -EFAULT;
}

wl_hot void wl_piece_done(struct vc *vc, uint64_t cookie, int status)
{
	struct conn *conn = wl_conn_of(vc);
	struct op *op = wl_op_find(conn, cookie);

	if (!op)
		return;
	op->pieces--;
	conn->rma_pieces -= op->state == OP_RMA;
	op->result.status = op->result.status ?: status == -EPIPE ? -ECONNRESET : status;
	conn->lost_write |= op->result.event == WEFT_EV_WRITE && !is_answer(status);
	if (conn->queue.first || conn->bulk.first)
		wl_vc_schedule(&conn->vc);

	if (op->pieces || op->list != &conn->waiting)
		return;
	if (op->state == OP_GET)
		wl_window_read(op);
	else
		wl_op_finish(op, 0);
}

/* The rest of the message is to come in chunks. */
void wl_window_lost(struct vc *vc, uint64_t cookie, size_t offset)
{
	struct op *op = wl_op_find(wl_conn_of(vc), cookie);

	op->moved = min_size(op->moved, offset);
	op->window.len = 0;
	op->chunked = true;
}

static void cut_piece(struct op *op, struct weft_rma *piece)
{
	struct rma *rma = rma_of(op);
	const struct weft_span *span = rma->spans;
	size_t offset = op->moved, len;
	struct iovec part = {};

	for (; op->len && offset >= span->len; span++)
		offset -= span->len;
	len = min_size(span->len - offset, rma->bulk ? WEFT_MOVE_MAX : WEFT_RMA_MAX);
	if (!(op->flags & WEFT_OP_INJECT) && !rma->bulk)
		len = wl_path_ration(&op->conn->vc, len);
	if (len && rma->op != WEFT_RMA_ATOMIC) {
		part = wl_iov_at(op->iov, op->moved);
		len = min_size(len, part.iov_len);
	}

	*piece = (struct weft_rma){
		.op = rma->op,
		.flags = rma->bulk ? WEFT_RMA_BULK : 0,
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
		piece->flags |= WEFT_RMA_COUNT | (op->flags & WEFT_OP_DATA ? WEFT_RMA_NOTIFY : 0);
		piece->data = op->result.data;
	}
	if (rma->bulk && rma->op == WEFT_RMA_GET)
		piece->data = ~op->ticket;
}

/* @len more bytes of @op have left. */
static wl_inline void count_piece(const struct op *op, size_t len)
{
	struct weft_traffic *traffic = op->conn->vc.traffic;

	if (op->result.event == WEFT_EV_READ) {
		traffic->gets += op->moved == op->len;
		traffic->get_bytes += len;
	} else {
		traffic->puts += op->moved == op->len;
		traffic->put_bytes += len;
	}
}

/* Moves keep their order only among their kind. So a piece waits for any that it could overtake. */
static int start_piece(struct op *op)
{
	uint8_t moves = rma_of(op)->bulk ? rma_of(op)->op : 0;
	struct conn *conn = op->conn;
	uint32_t before = op->pieces;
	struct weft_rma piece;
	int err;

	if (unlikely(conn->rma_moves != moves) && conn->rma_pieces)
		return WAIT_EVENT;
	conn->rma_moves = moves;
	cut_piece(op, &piece);
	err = wl_op_piece(op, &piece, NULL);
	conn->rma_pieces += op->pieces - before;
	if (!err)
		count_piece(op, piece.len);
	return err;
}

static wl_hot int step_rma(struct op *op)
{
	if (unlikely(op->len >= MOVE_MIN) && !op->moved)
		rma_of(op)->bulk = !(op->flags & WEFT_OP_INJECT) &&
				   wl_path_moves(&op->conn->vc, op->len);

	while (!op->result.status) {
		int err = start_piece(op);

		if (wl_waits(err))
			return err;
		/* The module cannot lend every buffer that it can copy. */
		if (err == -EFAULT && rma_of(op)->bulk) {
			rma_of(op)->bulk = false;
			continue;
		}
		if (err == -EDQUOT)
			wl_log_quota(&op->ep->domain->paths.device);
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

bool wl_remote_write(struct vc *vc, const struct weft_rx_write *write)
{
	struct conn *conn = wl_conn_of(vc);
	struct weft_cq *cq = conn->ep->recv_cq;
	struct weft_completion result = {
		.len = write->span,
		.buf = wl_pointer(write->addr),
		.data = write->data,
		.peer = conn->peer,
		.event = WEFT_EV_REMOTE_WRITE,
		.flags = WEFT_OP_DATA,
	};

	if (conn->behind)
		return false;
	if (conn->ep->on_put)
		conn->ep->on_put(conn->peer, write);
	/* A program that has never let peers write does not expect to hear that one has. */
	if (!conn->ep->domain->exposed)
		return true;
	if (wl_cq_reserve(cq))
		return false;
	if (cq)
		wl_cq_push(cq, &result);
	return true;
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
	rma_of(op)->op = kind;
	rma_of(op)->atomic = 0;
	rma_of(op)->type = 0;
	rma_of(op)->bulk = false;
	rma_of(op)->spans[0] = spans[0];
	if (unlikely(count > 1))
		memcpy(rma_of(op)->spans, spans, count * sizeof(*spans));
	return 0;
}

int wl_put_now(struct weft_peer *peer, const struct weft_op *from, const struct weft_span *span)
{
	struct op *op = NULL;

	return new_rma(peer, from, WEFT_RMA_PUT, span->len, 0, span, 1, &op) ?:
	       wl_op_start(op, step_rma);
}

/*
 * A short put or get of one buffer, with nothing before it, needs no turn. Without this short cut,
 * the spare operation and the module's own for lone pieces, a 64 B put takes 10% longer.
 */
static int start_transfer(struct op *op)
{
	const struct rma *rma = rma_of(op);
	struct conn *conn = op->conn;
	struct weft_rma piece = {
		.op = rma->op,
		.flags = WEFT_RMA_COUNT,
		.key = rma->spans->key,
		.addr = rma->spans->addr,
		.span = op->len,
		.len = op->len,
		.source = (uintptr_t)op->iov->iov_base,
		.result = (uintptr_t)op->iov->iov_base,
		.cookie = op->ticket,
	};

	if (unlikely(op->len > SMALL_MAX || op->iov_count != 1 || rma->spans->len != op->len ||
		     (op->flags & (WEFT_OP_FENCE | WEFT_OP_DATA)) || conn->queue.first ||
		     !conn->cleared || conn->telling || conn->rma_moves ||
		     !wl_path_piece_at_once(&conn->vc, &piece, op->flags)))
		return wl_op_start(op, step_rma);
	op->moved = op->len;
	op->pieces = 1;
	op->started = true;
	conn->rma_pieces++;
	conn->started++;
	count_piece(op, op->len);
	wl_op_move(op, &conn->waiting);
	return 0;
}

static int transfer(struct weft_peer *peer, const struct weft_op *from, uint8_t kind,
		    const struct weft_span *spans, size_t count)
{
	uint32_t flags = RMA_FLAGS | (kind == WEFT_RMA_PUT ? WEFT_OP_DATA | WEFT_OP_INJECT : 0);
	size_t len, copy;
	struct op *op = NULL;
	int err;

	err = peer ? wl_check_op(from, flags, &len) ?: check_spans(spans, count, len, 1) : -EINVAL;
	if (err)
		return err;
	copy = from->flags & WEFT_OP_INJECT ? len : 0;
	if (copy > WEFT_INJECT_MAX)
		return -EMSGSIZE;

	wl_lock(peer->ep->domain);
	err = new_rma(peer, from, kind, len, copy, spans, count, &op);
	if (err)
		return wl_leave(peer->ep->domain, err);
	if (copy) {
		wl_iov_gather(rma_of(op)->copy, from->iov, len);
		op->iov[0] = (struct iovec){ .iov_base = rma_of(op)->copy, .iov_len = len };
	}
	return wl_leave(peer->ep->domain, start_transfer(op));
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
	static const uint8_t sizes[] = {
		[WEFT_INT8] = 1, [WEFT_UINT8] = 1, [WEFT_INT16] = 2, [WEFT_UINT16] = 2,
		[WEFT_INT32] = 4, [WEFT_UINT32] = 4, [WEFT_FLOAT] = 4,
		[WEFT_INT64] = 8, [WEFT_UINT64] = 8, [WEFT_DOUBLE] = 8,
	};
	bool real = type == WEFT_FLOAT || type == WEFT_DOUBLE;

	if ((unsigned int)op > WEFT_AMO_MSWAP || (unsigned int)type >= ARRAY_SIZE(sizes) ||
	    (!fetch && (op == WEFT_AMO_READ || op >= WEFT_AMO_CSWAP)) ||
	    (real && ((op >= WEFT_AMO_PROD && op <= WEFT_AMO_BXOR) || op == WEFT_AMO_MSWAP)))
		return -EOPNOTSUPP;
	return sizes[type];
}

/* Gives the length of all the atomic's elements. */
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
	struct rma *rma;
	struct op *op = NULL;
	size_t len;
	int err;

	err = size < 0 ? size : check_amo(from, amo, size, &len);
	if (!err)
		err = check_spans(spans, span_count, len, size);
	if (err)
		return err;

	wl_lock(peer->ep->domain);
	err = new_rma(peer, from, amo->result_count ? WEFT_RMA_FETCH : WEFT_RMA_ATOMIC, len,
		      2 * len, spans, span_count, &op);
	if (err)
		return wl_leave(peer->ep->domain, err);

	rma = rma_of(op);
	rma->atomic = amo->op;
	rma->type = amo->type;
	if (amo->op != WEFT_AMO_READ)
		wl_iov_gather(rma->copy, from->iov, len);
	if (amo->op >= WEFT_AMO_CSWAP)
		wl_iov_gather((uint8_t *)rma->copy + len, amo->compare, len);
	for (uint32_t i = 0; i < amo->result_count; i++)
		op->iov[i] = amo->result[i];
	return wl_leave(peer->ep->domain, wl_op_start(op, step_rma));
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
