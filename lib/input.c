// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reading a connection's stream, which may be cut anywhere. The bytes may lie in
 * memory that the peer can still write, so a header is copied and then checked.
 */
#include <stdlib.h>

#include "verbs.h"

/* Only a program that has the library linked into it can have defined this. */
void weft_usual_arrival(void *context, struct weft_arrival *arrival)
	__attribute__((weak, visibility("hidden")));

struct split {
	uint32_t have;
	uint8_t bytes[sizeof(struct long_frame)];
};

/* Returns whether it was taken. */
static wl_inline bool offer(struct conn *conn, struct arrival *arrival, const struct frame *head,
			    size_t len, const uint8_t *bytes, uint32_t have)
{
	struct weft_ep *ep = conn->ep;
	struct weft_traffic *traffic;

	arrival->seen.peer = conn->peer;
	arrival->seen.tag = head->tag;
	arrival->seen.data = head->data;
	arrival->seen.len = len;
	arrival->seen.flags = head->flags & FRAME_DATA;
	arrival->seen.kind = head->kind;
	arrival->ep = ep;
	arrival->conn = conn;
	arrival->bytes = bytes;
	arrival->have = have;
	arrival->type = head->type;
	arrival->state = ARRIVAL_OFFERED;

	if (weft_usual_arrival && likely(ep->hooks.arrival == weft_usual_arrival))
		weft_usual_arrival(ep->context, &arrival->seen);
	else if (ep->hooks.arrival)
		ep->hooks.arrival(ep->context, &arrival->seen);
	else
		wl_arrive(arrival);
	if (unlikely(arrival->state == ARRIVAL_OFFERED))
		return false;

	traffic = wl_traffic(conn);
	traffic->rx_messages++;
	traffic->rx_bytes += len;
	return true;
}

/* Returns how much of the payload it took, or WAIT_RETRY, or an error. */
static int take_message(struct conn *conn, const struct long_frame *frame, const uint8_t *bytes,
			size_t len)
{
	const struct frame *head = &frame->head;
	bool offered = head->type == FRAME_OFFER;
	uint32_t have = min_size(head->len, len);
	struct arrival arrival;

	if (offered ? head->len || frame->size > WEFT_LEN_MAX || frame->window > frame->size :
		      head->len > FRAME_EAGER_MAX)
		return -EPROTO;

	arrival.ack = head->type == FRAME_SYNC || (offered && (head->flags & FRAME_ACK));
	arrival.ack_held = head->flags & FRAME_HELD;
	arrival.rdma = head->flags & FRAME_RDMA;
	arrival.ticket = frame->ticket;
	arrival.key = frame->key;
	arrival.window = frame->window;
	if (!offer(conn, &arrival, head, offered ? frame->size : head->len, bytes, have))
		return WAIT_RETRY;
	conn->remaining = head->len - have;
	return (int)have;
}

static int take_frame(struct conn *conn, const struct long_frame *frame, const uint8_t *bytes,
		      size_t len)
{
	switch (frame->head.type) {
	case FRAME_MESSAGE:
	case FRAME_SYNC:
	case FRAME_OFFER:
		return take_message(conn, frame, bytes, len);
	case FRAME_THROTTLE:
		conn->throttled = frame->head.data;
		return frame->head.len ? -EPROTO : 0;
	case FRAME_VERBS:
		return wl_wire_note(conn, frame, len);
	case FRAME_HELPED:
		return wl_take_helped(conn, frame);
	default:
		return wl_take_reply(conn, frame);
	}
}

/* These return how many bytes they took. */

static size_t keep_split(struct conn *conn, const uint8_t *bytes, size_t len)
{
	if (!conn->split)
		conn->split = calloc(1, sizeof(*conn->split));
	if (!conn->split)
		return 0;
	memcpy(conn->split->bytes + conn->split->have, bytes, len);
	conn->split->have += len;
	return len;
}

static size_t take_header(struct conn *conn, const uint8_t *bytes, size_t len)
{
	uint32_t have = conn->split ? conn->split->have : 0;
	uint8_t type = have ? conn->split->bytes[0] : load_relaxed(bytes);
	size_t need = frame_header_size(type) - have;
	struct long_frame frame = {};
	int result;

	if (len < need) {
		len = keep_split(conn, bytes, len);
		if (len)
			conn->split->bytes[0] = type;
		return len;
	}
	if (have)
		memcpy(&frame, conn->split->bytes, have);
	memcpy((uint8_t *)&frame + have, bytes, need);
	frame.head.type = type;
	long_frame_swap(&frame);

	result = take_frame(conn, &frame, bytes + need, len - need);
	if (result == WAIT_RETRY)
		return 0;
	free(conn->split);
	conn->split = NULL;
	if (result >= 0)
		return need + result;
	wl_conn_fail(conn, result);
	return len;
}

static size_t take_payload(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct arrival *held = conn->filling;
	struct op *op = conn->sink;

	len = min_size(len, conn->remaining);
	conn->remaining -= len;
	if (op) {
		size_t fits = min_size(len, op->len - op->moved);

		wl_iov_scatter(op->iov, op->moved, bytes, fits);
		op->moved += fits;
	} else if (held) {
		memcpy(held->payload + held->have, bytes, len);
		held->have += len;
	}
	if (conn->remaining)
		return len;

	conn->sink = NULL;
	conn->filling = NULL;
	if (op && op->moved == op->len)
		wl_received(op);
	else if (held)
		wl_arrival_filled(held);
	return len;
}

static wl_noinline size_t take_any(struct conn *conn, const uint8_t *bytes, size_t len)
{
	if (conn->state == CONN_BROKEN)
		return len;
	if (conn->behind)
		return 0;
	return conn->remaining ? take_payload(conn, bytes, len) : take_header(conn, bytes, len);
}

/* Returns whether @bytes begin with a whole message that needs no reply, and gives its header. */
static wl_inline bool is_plain(const struct conn *conn, const uint8_t *bytes, size_t len,
			       struct frame *head)
{
	if (unlikely(len < sizeof(*head) || conn->remaining || conn->split || conn->behind ||
		     conn->state == CONN_BROKEN))
		return false;
	frame_load(head, bytes);
	return likely(head->type == FRAME_MESSAGE && head->len <= len - sizeof(*head));
}

static wl_inline bool offer_plain(struct conn *conn, const struct frame *head, const uint8_t *bytes)
{
	struct arrival arrival;

	arrival.ack = false;
	return offer(conn, &arrival, head, head->len, bytes + sizeof(*head), head->len);
}

bool wl_input_one(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct frame head;

	return likely(is_plain(conn, bytes, len, &head) && sizeof(head) + head.len == len &&
		      offer_plain(conn, &head, bytes));
}

static wl_inline size_t take(struct conn *conn, const uint8_t *bytes, size_t len)
{
	struct frame head;

	if (unlikely(!is_plain(conn, bytes, len, &head)))
		return take_any(conn, bytes, len);
	return likely(offer_plain(conn, &head, bytes)) ? sizeof(head) + head.len : 0;
}

size_t wl_input(struct conn *conn, const uint8_t *bytes, size_t len)
{
	size_t done = 0, taken;

	while (done < len && (taken = take(conn, bytes + done, len - done)))
		done += taken;
	return done;
}
