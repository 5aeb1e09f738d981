// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One-sided operations on the wire. The initiator writes requests to one lane of the VC.
 * The target does what they ask, in softirq, and answers them in order on another.
 */
#include "../base/trace.h"
#include "../transport/control.h"
#include "../transport/input.h"
#include "../transport/output.h"
#include "cq.h"
#include "rma.h"
#include "rma_local.h"
#include "rx.h"
#include "sq.h"

#define OPERANDS_ROOM	(2 * WEFT_OPERANDS_MAX)
/* An initiator that keeps to its window stays below this, but for late acknowledgements. */
#define BACKLOG_MAX	(WEFT_RMA_WINDOW + WEFT_RMA_MAX)

/* Operands travel as they lie in memory. */
#ifdef __BIG_ENDIAN
#error "weft's atomics are for little-endian machines"
#endif

struct initiator {
	struct list_head ops;	/* unanswered, oldest first */
	u32 bytes;		/* the sum of their lengths */
	struct weft_response header;
	u32 have;		/* of @header */
	u32 done;		/* of the results behind it */
};

struct target {
	struct weft_request header;
	struct weft_rma rma;	/* @header, once it is whole */
	u32 have;		/* of @header */
	u32 done;		/* of the payload behind it */
	int status;
	bool starved;		/* of room for responses */
	void *operands;
};

/* What a wire VC needs once it has carried a one-sided operation. Under its lock. */
struct weft_rma_state {
	struct weft_pipe request;
	struct weft_pipe response;
	struct initiator initiator;
	struct target target;
};

/* Most VCs never need the other two lanes, and idle ones must be small. */
int weft_rma_widen(struct weft_vc *vc)
{
	struct weft_rma_state *state;

	if (vc->wire.rma)
		return 0;
	state = weft_payer_alloc(&vc->chan.payer, sizeof(*state), WEFT_GFP_ATOMIC | __GFP_ZERO);
	if (IS_ERR(state))
		return PTR_ERR(state);

	INIT_LIST_HEAD(&state->initiator.ops);
	weft_chan_add_lane(&vc->chan, WEFT_LANE_REQUEST, &state->request);
	weft_chan_add_lane(&vc->chan, WEFT_LANE_RESPONSE, &state->response);
	smp_store_release(&vc->wire.rma, state); /* pairs with weft_rma_bytes_moved() */
	return 0;
}

void weft_rma_release(struct weft_vc *vc)
{
	struct weft_rma_state *state = vc->wire.rma;

	if (!state)
		return;
	if (state->target.operands)
		weft_payer_free(&vc->chan.payer, state->target.operands, OPERANDS_ROOM);
	weft_payer_free(&vc->chan.payer, state, sizeof(*state));
}

/* One-sided bytes so far */
u32 weft_rma_bytes_moved(const struct weft_vc *vc)
{
	/* Pairs with weft_rma_widen(). */
	const struct weft_rma_state *rma = smp_load_acquire(&vc->wire.rma);

	if (!rma)
		return 0;
	/*
	 * The sum is only a hint, and to wait for the lock would be to leave the next packet
	 * to the CPU that is copying this one.
	 */
	return data_race(rma->request.lane.expect + rma->response.lane.expect +
			 rma->response.lane.end);
}

/* Takes @len bytes of @span into pinned memory. */
static void span_to_pin(struct weft_span *span, const struct weft_pin *pin, u64 offset, u32 len)
{
	while (len) {
		u32 n = len;
		void *to = weft_pin_map(pin, offset, &n);

		weft_span_read(span, to, n);
		kunmap_local(to);
		offset += n;
		len -= n;
	}
}

/* The initiator */

struct op {
	struct list_head list;
	u64 cookie;
	u32 len;
	struct weft_pin *result;	/* or NULL */
};

static void complete_op(struct weft_vc *vc, struct op *op, int status)
{
	if (op->result)
		weft_unpin_later(&vc->cdm->mrs->pinner, op->result);
	trace_weft_complete(&vc->chan, vc->handle, status);
	weft_cq_complete(vc->cdm, vc->handle, op->cookie, status);
	vc->wire.rma->initiator.bytes -= op->len;
	list_del(&op->list);
	weft_payer_free(&vc->chan.payer, op, sizeof(*op));
}

bool weft_rma_awaits_response(const struct weft_vc *vc)
{
	return vc->wire.rma && !list_empty(&vc->wire.rma->initiator.ops);
}

void weft_rma_fail(struct weft_vc *vc, int error)
{
	struct op *op, *next;

	if (!vc->wire.rma)
		return;
	list_for_each_entry_safe(op, next, &vc->wire.rma->initiator.ops, list)
		complete_op(vc, op, error);
}

void weft_rma_responses(struct weft_vc *vc, struct weft_span *span)
{
	struct initiator *in = &vc->wire.rma->initiator;

	while (span->len && weft_span_gather(span, &in->header, sizeof(in->header), &in->have)) {
		struct op *op = list_first_entry_or_null(&in->ops, struct op, list);
		int status = weft_why_errno(in->header.reason);
		u32 len = be32_to_cpu(in->header.len), n;

		if (!op || len != (op->result && !status ? op->len : 0)) {
			weft_chan_fail(&vc->chan, -EPROTO);
			return;
		}
		n = min(span->len, len - in->done);
		span_to_pin(span, op->result, in->done, n);
		in->done += n;
		if (in->done < len)
			return;

		in->have = 0;
		in->done = 0;
		complete_op(vc, op, status);
		/* Nothing may follow, and the target's quota and window are held meanwhile. */
		if (len >= SZ_16K && list_empty(&in->ops))
			vc->chan.arq.ack_now = true;
	}
}

static int admit(struct weft_vc *vc, u32 len)
{
	int err = weft_vc_usable(vc) ?: weft_rma_widen(vc);

	if (!err && vc->wire.rma->initiator.bytes + len > WEFT_RMA_WINDOW)
		return -EAGAIN;
	return err;
}

static int submit(struct weft_vc *vc, struct op *op, struct weft_draft *draft)
{
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, op->len);
	if (!err && !weft_cq_reserve(vc->cdm))
		err = -EAGAIN;
	if (!err) {
		vc->wire.rma->initiator.bytes += op->len;
		list_add_tail(&op->list, &vc->wire.rma->initiator.ops);
		weft_chan_splice(&vc->chan, WEFT_LANE_REQUEST, draft);
		weft_chan_pump(&vc->chan, weft_now());
	}
	spin_unlock_bh(&vc->chan.lock);
	return err;
}

static int send_request(struct weft_vc *vc, struct op *op, const struct weft_rma *rma,
			struct weft_layout layout)
{
	struct weft_request request = {
		.op = rma->op,
		.flags = rma->flags,
		.atomic = rma->atomic,
		.type = rma->type,
		.len = cpu_to_be32(rma->len),
		.key = cpu_to_be64(rma->key),
		.addr = cpu_to_be64(rma->addr),
		.span = cpu_to_be64(rma->span),
		.offset = cpu_to_be64(rma->offset),
		.data = cpu_to_be64(rma->data),
	};
	u32 payload = weft_rma_payload(rma);
	struct weft_draft draft;
	int err = weft_draft_alloc(&draft, &vc->chan.payer, sizeof(request) + payload, layout,
				   WEFT_GFP_USER);

	if (err)
		return err;

	weft_draft_write(&draft, &request, sizeof(request));
	if (payload)
		err = weft_draft_write_user(&draft, u64_to_user_ptr(rma->source), rma->len);
	if (!err && payload > rma->len)
		err = weft_draft_write_user(&draft, u64_to_user_ptr(rma->compare), rma->len);
	if (!err)
		err = submit(vc, op, &draft);
	weft_draft_free(&draft, &vc->chan.payer);
	return err;
}

static int issue(struct weft_vc *vc, const struct weft_rma *rma, struct weft_pin *result,
		 struct weft_layout layout)
{
	struct op *op = weft_payer_alloc(&vc->chan.payer, sizeof(*op), WEFT_GFP_USER);
	int err;

	if (IS_ERR(op))
		return PTR_ERR(op);

	*op = (struct op){ .cookie = rma->cookie, .len = rma->len, .result = result };
	err = send_request(vc, op, rma, layout);
	if (err)
		weft_payer_free(&vc->chan.payer, op, sizeof(*op));
	return err;
}

static int wire_rma(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma)
{
	struct weft_iov iov = { .base = rma->result, .len = rma->len };
	struct weft_pinner *pinner = &cdm->mrs->pinner;
	struct weft_pin *result = NULL;
	struct weft_layout layout;
	bool busy;
	int err;

	/* The window is checked again later; this saves pinning and copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, rma->len);
	if (!err && weft_chan_crowded(&vc->chan, WEFT_LANE_REQUEST))
		err = -EAGAIN;
	if (!err) {
		busy = !list_empty(&vc->wire.rma->initiator.ops);
		layout = weft_chan_layout(&vc->chan, WEFT_LANE_REQUEST);
	}
	spin_unlock_bh(&vc->chan.lock);
	if (err)
		return weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);

	if (weft_rma_fetches(rma) && rma->len)
		result = weft_pin(pinner, &iov, 1,
				  WEFT_PIN_WRITE | WEFT_PIN_WINDOW | WEFT_PIN_BRIEF);
	if (IS_ERR(result)) {
		err = weft_cdm_blame(cdm, WEFT_QUOTA_WINDOWS, PTR_ERR(result));
	} else {
		err = weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, issue(vc, rma, result, layout));
		weft_sq_heed(cdm, err);
		if (err && result)
			weft_unpin(pinner, result);
	}
	weft_unpin_spent(pinner);
	/* The operations under way will give some of the quota back. */
	return err == -EDQUOT && busy ? -EAGAIN : err;
}

int weft_rma(struct weft_cdm *cdm, const struct weft_rma *rma)
{
	int err = weft_rma_check(rma);
	struct weft_vc *vc;

	if (err)
		return err;
	vc = weft_vc_get(cdm, rma->vc);
	if (!vc)
		return -EBADF;

	err = vc->path == WEFT_PATH_LOCAL ? weft_rma_local(vc, rma) : wire_rma(cdm, vc, rma);
	weft_vc_put(vc);
	return err;
}

/*
 * The target. The lane delivers each byte once, and a response stays in the other lane
 * until it is acknowledged, so nothing is ever computed twice. A request's last bytes
 * are refused, and come again, unless all that the request needs is at hand.
 */

static int begin(struct weft_vc *vc)
{
	struct target *t = &vc->wire.rma->target;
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
	operands = weft_payer_alloc(&vc->chan.payer, OPERANDS_ROOM, WEFT_GFP_ATOMIC);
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
	/* A response cannot be cut to fit the quota, and only a backlog can make room. */
	if (!weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE))
		WRITE_ONCE(vc->chan.payer.overdraft, 2 * WEFT_RMA_MAX);
	err = weft_draft_alloc(&draft, &vc->chan.payer, sizeof(response) + len,
			       weft_chan_layout(&vc->chan, WEFT_LANE_RESPONSE), WEFT_GFP_ATOMIC);
	WRITE_ONCE(vc->chan.payer.overdraft, 0);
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

static bool must_wait(const struct weft_vc *vc, u32 backlog_max)
{
	return weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE) > backlog_max ||
	       weft_chan_crowded(&vc->chan, WEFT_LANE_RESPONSE);
}

/* The request is whole. @pin is its memory, unless it is refused. An error means "not yet". */
static int finish(struct weft_vc *vc, const struct weft_pin *pin, u64 offset)
{
	struct target *t = &vc->wire.rma->target;
	const struct weft_rma *rma = &t->rma;
	u32 len = rma->op == WEFT_RMA_FETCH ? rma->len : 0;
	int status = t->status, err;
	void *to;

	t->starved = must_wait(vc, BACKLOG_MAX);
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

	if (!status)
		weft_rx_count(vc, rma, weft_mr_count(vc->cdm, pin, rma));
	t->have = 0;
	t->done = 0;
	return 0;
}

/* The region is looked up afresh for each part of a put, since it may be closed in between. */
static int advance(struct weft_vc *vc, struct weft_span *span)
{
	struct target *t = &vc->wire.rma->target;
	u32 payload = weft_rma_payload(&t->rma), n = min(span->len, payload - t->done);
	const struct weft_pin *pin;
	u64 offset = 0;
	int err = 0;

	read_lock(&vc->cdm->mrs->lock);
	pin = weft_mr_find(vc->cdm, &t->rma, &offset);
	t->status = t->status ?: PTR_ERR_OR_ZERO(pin);
	if (t->status)
		weft_span_read(span, NULL, n);
	else if (t->rma.op == WEFT_RMA_PUT)
		span_to_pin(span, pin, offset + t->done, n);
	else if (n)
		weft_span_read(span, t->operands + t->done, n);

	t->done += n;
	if (t->done == payload)
		err = finish(vc, pin, offset);
	read_unlock(&vc->cdm->mrs->lock);
	return err;
}

static int step(struct weft_vc *vc, struct weft_span *span)
{
	struct target *t = &vc->wire.rma->target;

	if (t->have == sizeof(t->header))
		return advance(vc, span);
	if (!weft_span_gather(span, &t->header, sizeof(t->header), &t->have))
		return 0;
	return begin(vc) ?: advance(vc, span);
}

void weft_rma_requests(struct weft_vc *vc, struct weft_span *span)
{
	struct target *t = &vc->wire.rma->target;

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
	struct target *t = &vc->wire.rma->target;

	if (t->starved && !must_wait(vc, WEFT_RMA_WINDOW)) {
		t->starved = false;
		weft_chan_resume(&vc->chan, WEFT_LANE_REQUEST);
	}
}
