// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sharing the copy of a large local message with its sender, who is often only waiting.
 *
 *					pins the second half of its buffer
 *				<-	HELP (that window)
 *	puts, from the end backwards	gets, from the start
 *	HELPED (how far), each time ->
 *					closes the window when they meet
 *
 * The receiver never waits: it reads for itself whatever it has not been told of.
 * Closing the window stops the sender, who may have written some bytes twice.
 */
#include "op.h"

#define SHARE_MIN	((size_t)128 << 10)
#define STEP_MIN	((size_t)32 << 10)

size_t wl_share_step(const struct weft_span *share)
{
	return min_size(max_size(share->len / 8, STEP_MIN), WEFT_RMA_MAX);
}

/* The receiver */

void wl_share_open(struct op *op, size_t end)
{
	struct long_frame frame = { .head = { .type = FRAME_HELP, .tag = op->peer_ticket } };
	struct weft_span share = { .len = (end - op->moved) / 2 };
	struct iovec slice[WEFT_VECTOR_MAX];

	if (op->conn->via != WEFT_VIA_LOCAL || op->share.len || end - op->moved < SHARE_MIN)
		return;
	share.addr = end - share.len;
	if (wl_pin(op->ep->domain, slice, wl_iov_slice(slice, op->iov, share.addr, share.len),
		   WEFT_MR_WRITE | WEFT_MR_WINDOW, share.addr, &share.key))
		return;

	op->share = share;
	op->wanted = end;
	frame.head.data = share.addr;
	frame.ticket = op->ticket;
	frame.key = share.key;
	frame.window = share.len;
	if (wl_conn_write(op->conn, &frame, NULL, 0))
		wl_share_close(op);
}

void wl_share_close(struct op *op)
{
	if (op->share.len)
		wl_unpin(op->ep->domain, op->share.key);
	op->share.len = 0;
}

int wl_take_helped(struct conn *conn, const struct long_frame *frame)
{
	struct op *op = wl_op_find(conn, frame->head.tag);

	if (frame->head.len)
		return -EPROTO;
	/* It may have been overtaken. */
	if (!op || !op->share.len || op->share.key != frame->key)
		return 0;
	if (frame->head.data < op->share.addr || frame->head.data > op->wanted)
		return -EPROTO;
	op->wanted = frame->head.data;
	return 0;
}

/* The sender */

static int put(const struct op *op, const struct weft_span *share, size_t at, size_t end)
{
	struct weft_rma piece = {
		.vc = op->conn->vc,
		.op = WEFT_RMA_PUT,
		.key = share->key,
		.addr = share->addr,
		.span = share->len,
	};
	int err = 0;

	for (; at < end && !err; at += piece.len) {
		struct iovec part = wl_iov_at(op->iov, at);

		piece.source = (uintptr_t)part.iov_base;
		piece.offset = at - share->addr;
		piece.len = min_size(part.iov_len, end - at);
		err = wl_ioctl(&op->ep->domain->device, WEFT_IOC_RMA, &piece);
	}
	return err;
}

/* Any failure just leaves the rest to the receiver. */
int wl_help(struct op *op, const struct long_frame *frame)
{
	struct weft_span share = { frame->head.data, frame->window, frame->key };
	struct long_frame report = {
		.head = { .type = FRAME_HELPED, .tag = frame->ticket },
		.key = share.key,
	};

	if (op->conn->via != WEFT_VIA_LOCAL || share.len > op->window.len ||
	    share.addr > op->len - share.len)
		return -EPROTO;
	for (size_t end = share.addr + share.len; end > share.addr; end = report.head.data) {
		report.head.data = end - min_size(end - share.addr, wl_share_step(&share));
		if (put(op, &share, report.head.data, end) ||
		    wl_conn_write(op->conn, &report, NULL, 0))
			break;
	}
	return 0;
}
