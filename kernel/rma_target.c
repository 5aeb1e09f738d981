// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One-sided operations on the wire: doing what a peer asks, in softirq.
 *
 * The lane delivers each byte once, and a response stays in the other lane until
 * it is acknowledged, so nothing is ever computed twice. A request's last bytes
 * are refused, and come again, unless all that it needs is at hand. Everything
 * here runs under the VC's lock.
 */
#include "rma.h"

/* An initiator that keeps to its window stays below this, but for late acknowledgements. */
#define BACKLOG_MAX	(WEFT_RMA_WINDOW + WEFT_RMA_MAX)

static int begin(struct weft_vc *vc)
{
	struct weft_target *t = &vc->wire.rma->target;
	void *operands;

	t->rma = (struct weft_rma){
		.op = t->header.op,
		.flags = t->header.flags & WEFT_RMA_FLAGS,
		.atomic = t->header.atomic,
		.type = t->header.type,
		.len = be32_to_cpu(t->header.len),
		.key = be64_to_cpu(t->header.key),
		.addr = be64_to_cpu(t->header.addr),
		.span = be64_to_cpu(t->header.span),
		.offset = be64_to_cpu(t->header.offset),
		.data = be64_to_cpu(t->header.data),
	};
	t->status = 0;
	if (weft_rma_check(&t->rma)) {
		weft_chan_fail(&vc->chan, -EPROTO);
		return -EPROTO;
	}

	if (!weft_rma_is_atomic(&t->rma) || t->operands)
		return 0;
	operands = weft_payer_alloc(&vc->chan.payer, WEFT_OPERANDS_ROOM, WEFT_GFP_ATOMIC);
	if (IS_ERR(operands))
		return PTR_ERR(operands);
	t->operands = operands;
	return 0;
}

/* A peer that has closed still has its operations done, but takes no responses. */
static bool listening(const struct weft_vc *vc)
{
	return vc->state == WEFT_VC_OPEN;
}

static void *reserve_response(struct weft_vc *vc, u32 len)
{
	return listening(vc) ? weft_chan_reserve(&vc->chan, WEFT_LANE_RESPONSE,
						 sizeof(struct weft_response) + len) : NULL;
}

/* @to is from reserve_response(). */
static void respond(struct weft_vc *vc, void *to, int status, const void *results, u32 len)
{
	struct weft_response response = { .reason = weft_why(status), .len = cpu_to_be32(len) };

	if (!to)
		return;
	memcpy(to, &response, sizeof(response));
	if (len)
		memcpy(to + sizeof(response), results, len);
	weft_chan_commit(&vc->chan, WEFT_LANE_RESPONSE, sizeof(response) + len);
}

static int respond_get(struct weft_vc *vc, const struct weft_pin *pin, u64 offset, u32 len)
{
	struct weft_response response = { .len = cpu_to_be32(len) };
	struct weft_draft draft;
	int err;

	if (!listening(vc))
		return 0;
	err = weft_draft_alloc(&draft, &vc->chan.payer, sizeof(response) + len,
			       weft_chan_layout(&vc->chan, WEFT_LANE_RESPONSE), WEFT_GFP_ATOMIC);
	if (err)
		return err;

	weft_draft_write(&draft, &response, sizeof(response));
	while (len) {
		u32 n = len;
		void *from = weft_pin_map(pin, offset, &n);

		weft_draft_write(&draft, from, n);
		kunmap_local(from);
		offset += n;
		len -= n;
	}
	weft_chan_splice(&vc->chan, WEFT_LANE_RESPONSE, &draft);
	return 0;
}

/* The request is whole. @pin is its memory, unless it is refused. An error means "not yet". */
static int finish(struct weft_vc *vc, const struct weft_pin *pin, u64 offset)
{
	struct weft_target *t = &vc->wire.rma->target;
	const struct weft_rma *rma = &t->rma;
	u32 len = rma->op == WEFT_RMA_FETCH ? rma->len : 0;
	struct weft_conn *conn = &vc->chan.conn;
	bool cork = (rma->flags & WEFT_RMA_MORE) && weft_conn_may_cork(conn);
	int status = t->status, err;
	void *to;

	t->starved = weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE) > BACKLOG_MAX;
	if (t->starved)
		return -ENOBUFS;

	if (!status && rma->op == WEFT_RMA_GET) {
		err = respond_get(vc, pin, offset, rma->len);
		if (err)
			return err;
	} else {
		to = reserve_response(vc, len);
		if (IS_ERR(to))
			return PTR_ERR(to);
		if (!status && (rma->flags & WEFT_RMA_NOTIFY) && !weft_rx_notify(vc, rma))
			return -EAGAIN;
		if (!status && weft_rma_is_atomic(rma))
			status = weft_mr_atomic(pin, offset, rma, t->operands);
		respond(vc, to, status, t->operands, status ? 0 : len);
	}

	if (cork)
		weft_conn_cork(conn, weft_now());
	else
		weft_conn_uncork(conn);
	if (!status)
		weft_rx_count(vc, rma, weft_mr_count(vc->cdm, pin, rma));
	t->have = 0;
	t->done = 0;
	return 0;
}

/* The region is looked up afresh for each part of a put, since it may be closed in between. */
static int advance(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;
	u32 payload = weft_rma_payload(&t->rma), n = min(span->len, payload - t->done);
	const struct weft_pin *pin;
	u64 offset = 0;
	int err = 0;

	read_lock(&vc->cdm->mr_lock);
	pin = weft_mr_find(vc->cdm, &t->rma, &offset);
	t->status = t->status ?: PTR_ERR_OR_ZERO(pin);
	if (t->status)
		weft_span_read(span, NULL, n);
	else if (t->rma.op == WEFT_RMA_PUT)
		weft_span_to_pin(span, pin, offset + t->done, n);
	else if (n)
		weft_span_read(span, t->operands + t->done, n);

	t->done += n;
	if (t->done == payload)
		err = finish(vc, pin, offset);
	read_unlock(&vc->cdm->mr_lock);
	return err;
}

static int step(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;

	if (t->have == sizeof(t->header))
		return advance(vc, span);
	if (!weft_span_gather(span, &t->header, sizeof(t->header), &t->have))
		return 0;
	return begin(vc) ?: advance(vc, span);
}

void weft_rma_requests(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;

	while (span->len) {
		struct weft_span before = *span;
		u32 have = t->have, done = t->done;

		if (step(vc, span)) {
			*span = before;
			t->have = have;
			t->done = done;
			return;
		}
	}
}

void weft_rma_acked(struct weft_vc *vc)
{
	struct weft_target *t = &vc->wire.rma->target;

	if (t->starved && weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE) <= WEFT_RMA_WINDOW) {
		t->starved = false;
		weft_chan_resume(&vc->chan, WEFT_LANE_REQUEST);
	}
}
