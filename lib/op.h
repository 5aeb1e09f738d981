/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Operations that outlast the call that starts them, and messages that have
 * arrived. A small send or receive that ends at once has no struct op.
 */
#ifndef LIB_OP_H
#define LIB_OP_H

#include "conn.h"

#define OP_COMMON_FLAGS	(WEFT_OP_SILENT | WEFT_OP_UNCOUNTED | WEFT_OP_MORE)
#define OP_SYNC_FLAGS	(WEFT_OP_RECEIVED | WEFT_OP_DELIVERED)
#define OP_SEND_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_DATA | WEFT_OP_INJECT | WEFT_OP_TRANSMITTED | \
			 OP_SYNC_FLAGS | WEFT_OP_FENCE)
#define OP_RECV_FLAGS	(OP_COMMON_FLAGS | WEFT_OP_RESERVED)

/* A cookie with this bit is the wire path's own. No ticket has it. */
#define COOKIE_STREAM	(1ULL << 63)

enum op_state {
	OP_SEND,	/* writing a message, or an offer */
	OP_SENT,	/* waiting for a pull, or to hear that it is done */
	OP_SERVE,	/* answering a pull */
	OP_RMA,
	OP_POSTED,	/* a receive with no message yet */
	OP_FILL,	/* taking payload that came unasked */
	OP_GET,		/* reading a window */
	OP_PULL,	/* asking for more */
	OP_PULLED,	/* waiting for a window, or for chunks */
	OP_ACK,		/* it has the message, and must say so */
	OP_SAY,		/* nobody's: the frame in @extra */
};

struct op {
	struct link link;
	struct list *list;	/* the one that it is in, or NULL */
	struct weft_ep *ep;
	struct conn *conn;
	bool (*done)(struct weft_completion *completion);
	struct weft_completion result;	/* but for its len */
	uint64_t ticket;	/* its name, to the peer and the module */
	uint64_t peer_ticket;
	size_t len;		/* bytes to move */
	size_t moved;
	size_t wanted;		/* where the peer's pull ends, or its help begins */
	struct weft_span window;	/* a send's own, or the one that a receive reads */
	struct weft_span share;	/* the part of a receive that the sender may write */
	void *registration;	/* of a send's window, with the RDMA device */
	uint32_t mark;		/* the path's, for a confirmation */
	uint32_t pieces;	/* in flight */
	uint16_t flags;		/* WEFT_OP_* */
	uint8_t iov_count;
	uint8_t state;		/* enum op_state */
	bool started;		/* counted in conn->started */
	bool discard;		/* a receive that is nobody's */
	bool ack;		/* FRAME_DONE ends the exchange */
	bool stream;		/* no windows */
	bool rdma;		/* a receive: the window is the RDMA device's */
	struct iovec iov[WEFT_VECTOR_MAX];
	uint64_t extra[];
};

enum arrival_state {
	ARRIVAL_OFFERED,	/* on the stack of wl_input() */
	ARRIVAL_TAKEN,
	ARRIVAL_HELD,
};

struct arrival {
	struct weft_arrival seen;
	struct weft_ep *ep;
	struct conn *conn;	/* in a held one, only for as long as it needs the peer */
	const uint8_t *bytes;
	uint32_t have;		/* of the payload, at @bytes */
	uint8_t type;		/* FRAME_MESSAGE, FRAME_SYNC or FRAME_OFFER */
	uint8_t state;		/* enum arrival_state */
	bool ack;
	bool ack_held;		/* with @ack: already once it is held whole */
	bool rdma;
	uint64_t ticket;
	uint64_t key;
	uint64_t window;
	struct link link;	/* in ep->held */
	uint8_t payload[];
};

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

/* op.c */

/* A receive. It reserves no entry. */
struct op *wl_op_new(struct weft_ep *ep, const struct weft_op *from, size_t len, size_t extra);
void wl_op_free(struct op *op);
/* Anything else: within the send depth, with an entry reserved and a connection. */
int wl_op_new_outgoing(struct weft_peer *peer, const struct weft_op *from, size_t len,
		       size_t extra, struct op **op);
void wl_op_free_outgoing(struct op *op);
/* Queues it or, if it is an inject that cannot go at once, frees it and fails. */
int wl_op_start(struct op *op);
/* The operation on @conn that has @ticket, or NULL */
struct op *wl_op_find(const struct conn *conn, uint64_t ticket);
void wl_op_move(struct op *op, struct list *list);
/* It has had its turn, and now waits in @list. */
void wl_op_wait(struct op *op, struct list *list);
/* Ends it with @status, unless it has failed already, and frees it. */
void wl_op_finish(struct op *op, int status);

/* conn.c */

/* Puts @op in a list of those that wait their turn. It may have ended on return. */
void wl_op_submit(struct op *op, struct list *list);
/* For an inject, on an open connection with nothing queued */
int wl_op_try(struct op *op);

/*
 * Steps, one for each state that has a turn. Each returns 0 once the operation
 * has ended or left its list, or else says how to wait, or gives an error that
 * ends the connection.
 */
int wl_step_send(struct op *op);
int wl_step_serve(struct op *op);
int wl_step_rma(struct op *op);
int wl_step_get(struct op *op);
int wl_step_pull(struct op *op);
int wl_step_ack(struct op *op);

/* send.c */

/* What goes straight from the caller into any path, and into the wire path */
#define SEND_SMALL_MAX	(3968 - sizeof(struct frame))
#define SEND_WIRE_MAX	(WEFT_SQE_MAX - sizeof(struct frame))

/* weft_sendv(), unchecked. An inject may be as long as SEND_SMALL_MAX. */
int wl_send(struct weft_peer *peer, const struct weft_op *op, size_t len);
/* The same for an inject with no counter, on an open connection. Returns false if it would wait. */
bool wl_send_at_once(struct conn *conn, const struct weft_op *op, size_t len);

/* large.c */

/* Writes the message that @frame describes as an offer. */
int wl_offer(struct op *op, struct long_frame *frame);
void wl_window_close(struct op *op);
/* Goes on with a receive that has op->moved bytes, and perhaps a window. */
void wl_fetch(struct op *op);
void wl_window_read(struct op *op);
/* A receive has all its bytes. */
void wl_received(struct op *op);
/* Takes a frame that names an operation. An error ends the connection. */
int wl_take_reply(struct conn *conn, const struct long_frame *frame);

/* share.c */

/* Asks the sender to help with the bytes from op->moved to @end, if that is worth it. */
void wl_share_open(struct op *op, size_t end);
void wl_share_close(struct op *op);
/* How much either side copies before it tells, or looks for news */
size_t wl_share_step(const struct weft_span *share);
/* These two take a frame. An error ends the connection. */
int wl_help(struct op *op, const struct long_frame *frame);
int wl_take_helped(struct conn *conn, const struct long_frame *frame);

/* recv.c */

/* For an endpoint with no arrival hook */
void wl_arrive(struct arrival *arrival);
void wl_arrival_filled(struct arrival *arrival);
void wl_arrivals_orphan(struct conn *conn);
void wl_recvs_drop(struct weft_ep *ep, int status);
void wl_arrivals_drop(struct weft_ep *ep);

/* held.c */

/* Memory that counts against the caps. There is none beyond the hard one. */
void *wl_held_alloc(struct conn *conn, size_t size);
void wl_held_free(struct weft_domain *domain, void *memory, size_t size);
/* For a connection that is not local. Adding fails at the hard cap. */
bool wl_backlog_add(struct conn *conn, const uint8_t *bytes, size_t len);
/* Returns whether some is left, having arranged to go on. */
bool wl_backlog_read(struct conn *conn);
void wl_backlog_drop(struct conn *conn);

/* rma.c */

/* Returns 0, having advanced op->moved, if the piece is done or in flight. */
int wl_piece_post(struct op *op, struct weft_rma *piece);
/* An inject of one buffer and one piece, which therefore needs no copy */
int wl_put_now(struct weft_peer *peer, const struct weft_op *from, const struct weft_span *span);
void wl_piece_done(struct conn *conn, const struct weft_cqe *cqe);
/* WAIT_RETRY leaves the entry in the receive ring. */
int wl_remote_write(struct conn *conn, const struct weft_rx_write *write);

#endif /* LIB_OP_H */
