// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The target of one-sided operations on the wire. The lane delivers each byte once, and a
 * response stays in the other lane until it is acknowledged, so nothing is ever computed twice.
 * A request's last bytes are refused, and come again, unless all that it needs is at hand.
 */
#include "../transport/control.h"
#include "../transport/input.h"
#include "../transport/output.h"
#include "rma.h"
#include "rx.h"
#include "target.h"

#define OPERANDS_ROOM	(2 * WEFT_OPERANDS_MAX)
/* Beyond this much of unacknowledged responses, requests wait. */
#define BACKLOG_MAX	(WEFT_RMA_WINDOW + WEFT_RMA_MAX)

void weft_target_release(struct weft_vc *vc)
{
	void *operands = vc->wire.rma->target.operands;

	if (operands)
		weft_payer_free(&vc->chan.payer, operands, OPERANDS_ROOM);
}

/* A process on another CPU must see requests take effect in turn. A lock does not see to that. */
static void keep_order(struct weft_target *t, u8 next)
{
	u8 last = t->last_op;

	t->last_op = next;
	if (last == WEFT_RMA_PUT && next == WEFT_RMA_PUT)
		smp_wmb(); /* for the process that waits for the second */
	else if (last == WEFT_RMA_GET && next == WEFT_RMA_GET)
		smp_rmb(); /* for the process that wrote in order */
	else
		smp_mb(); /* for the process that writes one place and reads the other */
}

/* From here on, an error means "not yet", unless it is in the request's status. */

static int begin(struct weft_vc *vc)
{
	struct weft_target *t = &vc->wire.rma->target;
	void *operands;

	weft_request_read(&t->header, &t->rma);
	keep_order(t, t->rma.op);
	t->status = 0;
	if (weft_rma_check(&t->rma)) {
		weft_chan_fail(&vc->chan, -EPROTO);
		return -EPROTO;
	}

	if (!weft_rma_is_atomic(&t->rma) || t->operands)
		return 0;
	operands = weft_payer_alloc(&vc->chan.payer, OPERANDS_ROOM, WEFT_GFP_ATOMIC);
	if (IS_ERR(operands))
		return PTR_ERR(operands);
	t->operands = operands;
	return 0;
}

static noinline int missed(struct weft_vc *vc, const struct weft_cursor *cursor)
{
	weft_fault_start(vc, false, &vc->wire.rma->target.stall, weft_cursor_miss(cursor),
			 weft_fault_resume_lane);
	return -EAGAIN;
}

/* A peer that has closed still has its operations done, but takes no responses. */
static bool listening(const struct weft_vc *vc)
{
	return vc->state == WEFT_VC_OPEN;
}

/* Room for a response and @len bytes of results, or NULL if none is wanted, or an ERR_PTR */
static struct weft_response *reserve_response(struct weft_vc *vc, u32 len)
{
	return listening(vc) ? weft_chan_reserve(&vc->chan, WEFT_LANE_RESPONSE,
						 sizeof(struct weft_response) + len) : NULL;
}

static void commit_response(struct weft_vc *vc, struct weft_response *response, int status, u32 len)
{
	*response = (struct weft_response){ .reason = weft_why(status), .len = cpu_to_be32(len) };
	weft_chan_commit(&vc->chan, WEFT_LANE_RESPONSE, sizeof(*response) + len);
}

static int get_small(struct weft_vc *vc, struct weft_cursor *cursor)
{
	u32 len = cursor->left;
	struct weft_response *response = reserve_response(vc, len);

	if (IS_ERR(response))
		return PTR_ERR(response);
	if (!weft_cursor_read(cursor, NULL, response + 1))
		return missed(vc, cursor);
	commit_response(vc, response, 0, len);
	return 0;
}

static noinline int get_large(struct weft_vc *vc, struct weft_cursor *cursor)
{
	struct weft_response response = { .len = cpu_to_be32(cursor->left) };
	struct weft_draft draft;
	int err = weft_rma_draft(vc, &draft, sizeof(response) + cursor->left);

	if (err)
		return err;

	weft_draft_write(&draft, &response, sizeof(response));
	if (weft_cursor_read(cursor, &draft, NULL))
		weft_chan_splice(&vc->chan, WEFT_LANE_RESPONSE, &draft);
	else
		err = missed(vc, cursor);
	weft_draft_free(&draft, &vc->chan.payer);
	return err;
}

static int finish_get(struct weft_vc *vc, struct weft_cursor *cursor)
{
	if (!listening(vc))
		return 0;
	return sizeof(struct weft_response) + cursor->left <= WEFT_FLAT_MAX ?
	       get_small(vc, cursor) : get_large(vc, cursor);
}

/* For a put that has landed, an atomic, or anything that is refused */
static int finish_other(struct weft_vc *vc, struct weft_cursor *cursor)
{
	struct weft_target *t = &vc->wire.rma->target;
	const struct weft_rma *rma = &t->rma;
	u32 len = rma->op == WEFT_RMA_FETCH ? rma->len : 0;
	struct weft_response *response = reserve_response(vc, len);

	if (IS_ERR(response))
		return PTR_ERR(response);
	if (!t->status && (rma->flags & WEFT_RMA_NOTIFY) && !weft_rx_notify(vc, rma))
		return -EAGAIN;
	if (!t->status && weft_rma_is_atomic(rma)) {
		int status = weft_mr_atomic(cursor, rma, t->operands);

		if (status == -EAGAIN)
			return missed(vc, cursor);
		t->status = status;
	}

	if (!response)
		return 0;
	len = t->status ? 0 : len;
	if (len)
		memcpy(response + 1, t->operands, len);
	commit_response(vc, response, t->status, len);
	return 0;
}

static bool must_wait(const struct weft_vc *vc, u32 backlog_max)
{
	return weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE) > backlog_max ||
	       weft_chan_crowded(&vc->chan, WEFT_LANE_RESPONSE);
}

/* The request is whole. @cursor is set, unless the request is refused. */
static int finish(struct weft_vc *vc, struct weft_cursor *cursor)
{
	struct weft_target *t = &vc->wire.rma->target;
	int err;

	t->starved = must_wait(vc, BACKLOG_MAX);
	if (t->starved)
		return -ENOBUFS;
	err = !t->status && t->rma.op == WEFT_RMA_GET ? finish_get(vc, cursor) :
							finish_other(vc, cursor);
	if (err)
		return err;

	if (!t->status)
		weft_rx_count(vc, &t->rma, weft_mr_count(vc->cdm, cursor->mr, &t->rma));
	t->have = 0;
	t->done = 0;
	t->landed = 0;
	t->stall = WEFT_STALL_NONE;
	return 0;
}

/* Bytes that come again are not written again: the process may have seen and changed them. */
static int land_put(struct weft_vc *vc, struct weft_cursor *cursor, struct weft_span *span, u32 len)
{
	struct weft_target *t = &vc->wire.rma->target;
	u32 again = min(len, t->landed - t->done);

	weft_span_read(span, NULL, again);
	weft_cursor_advance(cursor, t->landed);
	t->landed += weft_span_land(span, cursor, len - again);
	return likely(t->landed >= t->done + len) ? 0 : missed(vc, cursor);
}

/* The region is looked up afresh for each part of a put, since it may be closed in between. */
static int take_payload(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;
	u32 payload = weft_rma_payload(&t->rma), n = min(span->len, payload - t->done);
	struct weft_cursor cursor __uninitialized;

	if (!t->status)
		t->status = weft_mr_find(vc->cdm, &t->rma, &cursor);
	if (!t->status && t->stall == WEFT_STALL_FAILED)
		t->status = -EFAULT;

	if (t->status)
		weft_span_read(span, NULL, n);
	else if (t->rma.op == WEFT_RMA_PUT && land_put(vc, &cursor, span, n))
		return -EAGAIN;
	else if (t->rma.op != WEFT_RMA_PUT && n)
		weft_span_read(span, t->operands + t->done, n);

	t->done += n;
	return t->done == payload ? finish(vc, &cursor) : 0;
}

static int step(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;

	if (t->have == sizeof(t->header))
		return take_payload(vc, span);
	if (!weft_span_gather(span, &t->header, sizeof(t->header), &t->have))
		return 0;
	return begin(vc) ?: take_payload(vc, span);
}

static noinline __flatten void take_requests(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;

	while (span->len) {
		struct weft_span before = *span;
		u32 have = t->have, done = t->done;

		if (step(vc, span)) {
			*span = before;
			t->have = have;
			t->done = done;
			break;
		}
	}
}

/*
 * A short cut for a put or a get that is alone in its packet, and within a page. Returns false if
 * it did nothing. See drain_lone_piece() for what it gains.
 */
static bool take_lone(struct weft_vc *vc, const struct weft_request *request, u32 size)
{
	struct weft_cursor cursor __uninitialized;
	struct weft_response *response;
	struct weft_rma rma = {};
	u32 len, results;
	void *at;

	weft_request_read(request, &rma);
	len = rma.len;
	results = rma.op == WEFT_RMA_GET ? len : 0;
	if (rma.op > WEFT_RMA_GET || (rma.flags & WEFT_RMA_NOTIFY) || weft_rma_check(&rma) ||
	    !len || len > WEFT_SQE_RMA_MAX || size != sizeof(*request) + len - results ||
	    !listening(vc) || must_wait(vc, BACKLOG_MAX) || weft_mr_find(vc->cdm, &rma, &cursor))
		return false;
	response = reserve_response(vc, results);
	at = IS_ERR(response) ? NULL : weft_cursor_map(&cursor, &len);
	if (!at)
		return false;
	keep_order(&vc->wire.rma->target, rma.op);
	if (len == rma.len)
		memcpy(results ? response + 1 : at, results ? at : request + 1, len);
	kunmap_local(at);
	if (len < rma.len)
		return false;
	commit_response(vc, response, 0, results);
	weft_rx_count(vc, &rma, weft_mr_count(vc->cdm, cursor.mr, &rma));
	return true;
}

/* All the requests of a packet or an aggregate are done under one hold of the lock. */
noinline __flatten void weft_target_input(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_target *t = &vc->wire.rma->target;
	const struct weft_request *lone = weft_span_flat(span);

	if (t->stall == WEFT_STALL_WAITING)
		return;
	weft_space_enter(&vc->cdm->mrs->space);
	if (likely(lone && !t->have && !t->landed && !t->stall && span->len >= sizeof(*lone) &&
		   take_lone(vc, lone, span->len)))
		span->len = 0;
	else
		take_requests(vc, span);
	weft_space_leave(&vc->cdm->mrs->space);
}

noinline void weft_target_acked(struct weft_vc *vc)
{
	struct weft_target *t = &vc->wire.rma->target;

	if (t->starved && !must_wait(vc, WEFT_RMA_WINDOW)) {
		t->starved = false;
		weft_chan_resume(&vc->chan, WEFT_LANE_REQUEST);
	}
}
