// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One-sided operations on the wire: sending requests, and matching responses to them in order. */
#include "rma.h"
#include "trace.h"

struct op {
	struct list_head list;
	u64 cookie;
	u32 len;
	struct weft_pin *result;	/* or NULL */
};

static void complete_op(struct weft_vc *vc, struct op *op, int status)
{
	if (op->result)
		weft_unpin_later(vc->cdm, op->result);
	trace_weft_complete(&vc->chan, vc->handle, status);
	weft_cq_complete(vc->cdm, vc->handle, op->cookie, status);
	vc->wire.rma->initiator.bytes -= op->len;
	list_del(&op->list);
	weft_payer_free(&vc->chan.payer, op, sizeof(*op));
}

/* Under the VC's lock, like all that takes no CDM here. */
void weft_rma_fail(struct weft_vc *vc, int error)
{
	struct op *op, *next;

	if (!vc->wire.rma)
		return;
	list_for_each_entry_safe(op, next, &vc->wire.rma->initiator.ops, list)
		complete_op(vc, op, error);
}

/* Nothing more is coming after all. */
void weft_rma_hurry(struct weft_vc *vc)
{
	struct weft_rma_state *state = vc->wire.rma;

	if (!state || !state->initiator.more)
		return;
	state->initiator.more = false;
	if (!list_empty(&state->initiator.ops))
		weft_conn_hurry(&vc->chan.conn);
}

void weft_rma_responses(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;

	while (span->len && weft_span_gather(span, &in->header, sizeof(in->header), &in->have)) {
		struct op *op = list_first_entry_or_null(&in->ops, struct op, list);
		int status = weft_why_errno(in->header.reason);
		u32 len = be32_to_cpu(in->header.len), n;

		if (!op || len != (op->result && !status ? op->len : 0)) {
			weft_chan_fail(&vc->chan, -EPROTO);
			return;
		}
		n = min(span->len, len - in->done);
		weft_span_to_pin(span, op->result, in->done, n);
		in->done += n;
		if (in->done < len)
			return;

		in->have = 0;
		in->done = 0;
		complete_op(vc, op, status);
		/* Nothing may follow, and the target's quota and window are held meanwhile. */
		if (len >= SZ_16K && list_empty(&in->ops))
			vc->chan.conn.ack_now = true;
	}
}

static int admit(struct weft_vc *vc, u32 len)
{
	int err = weft_vc_usable(vc) ?: weft_rma_widen(vc);

	if (!err && vc->wire.rma->initiator.bytes + len > WEFT_RMA_WINDOW)
		return -EAGAIN;
	return err;
}

static int submit(struct weft_vc *vc, struct op *op, struct weft_draft *draft, bool more)
{
	struct weft_conn *conn = &vc->chan.conn;
	u64 now = weft_now();
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, op->len);
	if (!err && !weft_cq_reserve(vc->cdm))
		err = -EAGAIN;
	if (!err) {
		vc->wire.rma->initiator.bytes += op->len;
		list_add_tail(&op->list, &vc->wire.rma->initiator.ops);
		vc->wire.rma->initiator.more = more;
		if (more && weft_conn_may_cork(conn))
			weft_conn_cork(conn, now);
		else
			weft_conn_uncork(conn);
		weft_chan_splice(&vc->chan, WEFT_LANE_REQUEST, draft);
		weft_chan_pump(&vc->chan, now);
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
		err = submit(vc, op, &draft, rma->flags & WEFT_RMA_MORE);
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

int weft_rma_issue(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma)
{
	struct weft_iov iov = { .base = rma->result, .len = rma->len };
	struct weft_pin *result = NULL;
	struct weft_layout layout;
	bool busy;
	int err;

	/* Asked again later; this only saves pinning and copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, rma->len);
	if (!err) {
		busy = !list_empty(&vc->wire.rma->initiator.ops);
		layout = weft_chan_layout(&vc->chan, WEFT_LANE_REQUEST);
	}
	spin_unlock_bh(&vc->chan.lock);
	if (err)
		return weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);

	if (weft_rma_fetches(rma) && rma->len)
		result = weft_pin(cdm, &iov, 1, WEFT_PIN_WRITE | WEFT_PIN_WINDOW | WEFT_PIN_BRIEF);
	if (IS_ERR(result)) {
		err = PTR_ERR(result);
	} else {
		err = weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, issue(vc, rma, result, layout));
		if (err && result)
			weft_unpin(cdm, result);
	}
	weft_unpin_spent(cdm);
	/* The operations under way will give some of the quota back. */
	return err == -EDQUOT && busy ? -EAGAIN : err;
}
