/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Operations: checking them, their life, their writes to the path, and their completions. */
#ifndef LIB_MSG_OP_H
#define LIB_MSG_OP_H

#include "msg/cq.h"

#define OP_COMMON_FLAGS	(WEFT_OP_SILENT | WEFT_OP_UNCOUNTED | WEFT_OP_MORE)
#define OP_SYNC_FLAGS	(WEFT_OP_RECEIVED | WEFT_OP_DELIVERED)
#define OP_SEND_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_DATA | WEFT_OP_INJECT | WEFT_OP_TRANSMITTED | \
			 OP_SYNC_FLAGS | WEFT_OP_FENCE | WEFT_OP_EXPENDABLE | WEFT_OP_STORED | \
			 WEFT_OP_AFTER_RMA)
#define OP_RECV_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_RESERVED)

/* Gives the length of @count buffers. */
static wl_inline int wl_measure(const struct iovec *iov, uint32_t count, uint32_t count_max,
				size_t *len)
{
	size_t total = 0;

	if (unlikely(count > count_max || (count && !iov)))
		return -EINVAL;
	for (uint32_t i = 0; i < count; i++) {
		if (unlikely(!iov[i].iov_base && iov[i].iov_len))
			return -EINVAL;
		if (unlikely(iov[i].iov_len > WEFT_LEN_MAX - total))
			return -EMSGSIZE;
		total += iov[i].iov_len;
	}
	*len = total;
	return 0;
}

static wl_inline int wl_check_op(const struct weft_op *op, uint32_t flags, size_t *len)
{
	if (unlikely(!op || op->flags & ~flags))
		return -EINVAL;
	if (likely(op->iov_count == 1))
		return wl_measure(op->iov, 1, 1, len);
	return wl_measure(op->iov, op->iov_count, WEFT_VECTOR_MAX, len);
}

static wl_inline bool wl_call_done(struct weft_domain *domain,
				   bool (*done)(struct weft_completion *completion),
				   struct weft_completion *completion)
{
	bool write;

	domain->callbacks++;
	write = done(completion);
	domain->callbacks--;
	return write;
}

/* Reports the end of an operation, using up its reservation in @cq. */
static wl_inline void wl_complete(struct weft_ep *ep, struct weft_cq *cq, uint32_t flags,
				  bool (*done)(struct weft_completion *completion),
				  struct weft_completion *completion)
{
	struct weft_counter *counter = ep->counters[completion->event];
	bool write;

	if (unlikely(done)) {
		/* By way of a copy, so that the other case can keep it in registers. */
		struct weft_completion copy = *completion;

		write = wl_call_done(ep->domain, done, &copy);
		*completion = copy;
	} else {
		write = likely(!(flags & WEFT_OP_SILENT)) || completion->status;
	}
	if (unlikely(counter) && !(flags & WEFT_OP_UNCOUNTED))
		wl_count(counter, !completion->status, !!completion->status);
	if (likely(cq && write))
		wl_cq_push(cq, completion);
	else
		wl_cq_unreserve(cq);
}

/* Makes a receive, which the caller may turn into anything else. It reserves no entry. */
struct op *wl_op_new(struct weft_ep *ep, const struct weft_op *from, size_t len, size_t extra);
/* Makes an operation of the library's own, which has no buffer and no completion. */
struct op *wl_op_new_own(struct weft_ep *ep, size_t extra);
void wl_op_free(struct op *op);
/* Frees a send or a one-sided operation that has not started, and its reservation. */
void wl_op_free_outgoing(struct op *op);
/* The operation on @conn that has @ticket, or NULL */
struct op *wl_op_find(const struct conn *conn, uint64_t ticket);
/* Gives each of the domain's operations in turn, and then NULL. *@cursor starts as 0. */
struct op *wl_op_next(const struct weft_domain *domain, uint32_t *cursor);
void wl_op_move(struct op *op, struct list *list);
/* @op has had its turn, and now waits in @list. */
void wl_op_wait(struct op *op, struct list *list);
/* Ends @op with @status, unless it has failed already, and frees it. */
void wl_op_finish(struct op *op, int status);
/* As wl_path_piece(). Success advances op->moved. */
int wl_op_piece(struct op *op, struct weft_rma *piece, const struct window *window);

/* How many of @len bytes of payload the next write may have */
static inline size_t wl_conn_fit(const struct conn *conn, size_t len)
{
	return wl_path_ration(&conn->vc, min_size(len, conn->vc.path->write_max));
}

/* Writes @frame, if any, and then its payload: @op's bytes from op->moved. */
int wl_conn_write(struct conn *conn, const struct long_frame *frame, const struct op *op,
		  size_t len);
/* Sends @frame, which has no payload, in its turn. */
int wl_say(struct vc *vc, const struct long_frame *frame);

#endif /* LIB_MSG_OP_H */
