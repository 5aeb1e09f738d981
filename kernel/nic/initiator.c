// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The initiator of one-sided operations on the wire. Small pieces come from the send queue,
 * and large ones by a call. Results land through the cache of the address space.
 */
#include "../base/trace.h"
#include "../transport/control.h"
#include "../transport/output.h"
#include "cq.h"
#include "initiator.h"
#include "move_notes.h"
#include "rma.h"
#include "sq.h"

#define BLOCK_OPS	20	/* so that a block has 512 bytes */

static_assert(sizeof(struct weft_request) + WEFT_SQE_RMA_MAX <= WEFT_FLAT_MAX);

/* An operation's place in the CQ */
enum slot {
	SLOT_NONE,
	SLOT_NEW,
	SLOT_RESERVED,
};

struct op {
	u64 cookie;
	u64 result;
	u32 len;
	bool fetches;
	bool silent;		/* it has no slot in the CQ */
};

/* All but a VC's last block have been filled, and that one stays when it is empty. */
struct block {
	struct list_head list;
	u8 head, tail;
	struct op ops[BLOCK_OPS];
};

/* Returns the block for the next operation, or an ERR_PTR. */
static struct block *last_block(struct weft_vc *vc)
{
	struct list_head *blocks = &vc->wire.rma->initiator.blocks;
	struct block *block = list_last_entry(blocks, struct block, list);

	if (!list_empty(blocks) && block->tail < BLOCK_OPS)
		return block;
	block = weft_payer_alloc(&vc->chan.payer, sizeof(*block), WEFT_GFP_ATOMIC);
	if (IS_ERR(block))
		return block;
	block->head = 0;
	block->tail = 0;
	list_add_tail(&block->list, blocks);
	return block;
}

static void free_block(struct weft_vc *vc, struct block *block)
{
	list_del(&block->list);
	weft_payer_free(&vc->chan.payer, block, sizeof(*block));
}

void weft_initiator_release(struct weft_vc *vc)
{
	struct block *block, *next;

	list_for_each_entry_safe(block, next, &vc->wire.rma->initiator.blocks, list)
		free_block(vc, block);
}

/* Remembers @rma, whose request must follow. EAGAIN: the CQ is full. */
static int push(struct weft_vc *vc, const struct weft_rma *rma, enum slot slot)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;
	struct block *block = last_block(vc);

	if (IS_ERR(block))
		return PTR_ERR(block);
	if (slot == SLOT_NEW && !weft_cq_reserve(vc->cdm))
		return -EAGAIN;
	block->ops[block->tail++] = (struct op){
		.cookie = rma->cookie,
		.result = rma->result,
		.len = rma->len,
		.fetches = weft_rma_fetches(rma),
		.silent = slot == SLOT_NONE,
	};
	in->count++;
	in->bytes += rma->len;
	return 0;
}

static const struct op *oldest(struct weft_initiator *in)
{
	const struct block *block = list_first_entry(&in->blocks, struct block, list);

	return in->count ? &block->ops[block->head] : NULL;
}

static void complete_oldest(struct weft_vc *vc, int status)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;
	struct block *block = list_first_entry(&in->blocks, struct block, list);
	const struct op *op = &block->ops[block->head++];

	trace_weft_complete(&vc->chan, vc->handle, status);
	if (!op->silent)
		weft_cq_post(vc->cdm, vc->handle, op->cookie, status);
	in->count--;
	in->bytes -= op->len;
	if (block->head < block->tail)
		return;
	block->head = 0;
	block->tail = 0;
	if (!list_is_singular(&in->blocks))
		free_block(vc, block);
}

noinline void weft_initiator_fail(struct weft_vc *vc, int error)
{
	if (!weft_rma_awaits_response(vc))
		return;
	while (weft_rma_awaits_response(vc))
		complete_oldest(vc, error);
	weft_cdm_wake(vc->cdm);
}

/* Responses */

/* Takes @len bytes of results. Returns false if it has to wait for a page. */
static bool land_results(struct weft_vc *vc, const struct op *op, struct weft_span *span, u32 len)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;
	struct weft_cursor cursor = {
		.walk = WEFT_SPACE_WALK(&vc->cdm->mrs->space),
		.at = op->result + in->done,
		.left = op->len - in->done,
		.write = true,
	};
	u32 taken = len;

	if (unlikely(in->stall == WEFT_STALL_FAILED))
		weft_span_read(span, NULL, len);
	else
		taken = weft_span_land(span, &cursor, len);
	in->done += taken;
	if (unlikely(taken < len))
		weft_fault_start(vc, true, &in->stall, weft_cursor_miss(&cursor),
				 weft_fault_resume_lane);
	return taken == len;
}

static void take_responses(struct weft_vc *vc, struct weft_span *span, bool *completed)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;

	while (span->len && weft_span_gather(span, &in->header, sizeof(in->header), &in->have)) {
		int status = weft_why_errno(in->header.reason);
		u32 len = be32_to_cpu(in->header.len);
		const struct op *op = oldest(in);

		if (unlikely(in->header.kind == WEFT_RESPONSE_NOTE)) {
			if (!weft_moves_input(vc, len, span))
				return;
			in->have = 0;
			continue;
		}
		if (!op || len != (op->fetches && !status ? op->len : 0)) {
			weft_chan_fail(&vc->chan, -EPROTO);
			return;
		}
		if (len && (!land_results(vc, op, span, min(span->len, len - in->done)) ||
			    in->done < len))
			return;

		complete_oldest(vc, in->stall == WEFT_STALL_FAILED ? -EFAULT : status);
		*completed = true;
		in->have = 0;
		in->done = 0;
		in->stall = WEFT_STALL_NONE;
		/* Nothing may follow, and the target's quota and window are held meanwhile. */
		if (len >= SZ_16K && !in->count)
			vc->chan.arq.ack_now = true;
	}
}

noinline __flatten void weft_initiator_input(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_initiator *in = &vc->wire.rma->initiator;
	bool completed = false;

	if (in->stall == WEFT_STALL_WAITING)
		return;
	weft_space_enter(&vc->cdm->mrs->space);
	take_responses(vc, span, &completed);
	weft_space_leave(&vc->cdm->mrs->space);
	if (completed)
		weft_cdm_wake(vc->cdm);
}

/* Requests */

static int admit_piece(struct weft_vc *vc, u32 len, u32 window)
{
	int err = weft_vc_usable(vc) ?: likely(vc->wire.rma) ? 0 : weft_rma_widen(vc);

	return !err && vc->wire.rma->initiator.bytes + len > window ? -ENOBUFS : err;
}

static int append(struct weft_vc *vc, const struct weft_rma *rma, const void *payload,
		  enum slot slot)
{
	u32 len = weft_rma_payload(rma);
	struct weft_request *request = weft_chan_reserve(&vc->chan, WEFT_LANE_REQUEST,
							 sizeof(*request) + len);
	int err = PTR_ERR_OR_ZERO(request) ?: push(vc, rma, slot);

	if (err)
		return err;
	*request = weft_request_of(rma);
	if (len)
		memcpy(request + 1, payload, len);
	weft_chan_commit(&vc->chan, WEFT_LANE_REQUEST, sizeof(*request) + len);
	return 0;
}

/*
 * Adds all of a well-formed piece from the send queue, or none, for the caller to pump.
 * EAGAIN: the CQ is full. ENOBUFS: the window is.
 */
int weft_initiator_queue(struct weft_vc *vc, const struct weft_rma *rma, const void *payload,
			 bool silent)
{
	return admit_piece(vc, rma->len, 2 * WEFT_RMA_WINDOW) ?:
	       append(vc, rma, payload, silent ? SLOT_NONE : SLOT_NEW);
}

/* The same for a piece with no bytes, which takes over a move's slot in the CQ */
int weft_initiator_conclude(struct weft_vc *vc, const struct weft_rma *rma)
{
	return append(vc, rma, NULL, SLOT_RESERVED);
}

static int submit_draft(struct weft_vc *vc, const struct weft_rma *rma, struct weft_draft *draft)
{
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = admit_piece(vc, rma->len, WEFT_RMA_WINDOW) ?: push(vc, rma, SLOT_NEW);
	if (!err) {
		weft_chan_splice(&vc->chan, WEFT_LANE_REQUEST, draft);
		weft_chan_pump(&vc->chan, weft_now());
	}
	spin_unlock_bh(&vc->chan.lock);
	return err;
}

static int send_request(struct weft_vc *vc, const struct weft_rma *rma, struct weft_layout layout)
{
	struct weft_request request = weft_request_of(rma);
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
		err = submit_draft(vc, rma, &draft);
	weft_draft_free(&draft, &vc->chan.payer);
	return err;
}

/* The caller can find the pages for the results more cheaply than a worker. */
static int prepare_results(struct weft_cdm *cdm, const struct weft_rma *rma)
{
	struct weft_miss results = { .addr = rma->result, .len = rma->len, .write = true };

	return weft_rma_fetches(rma) && rma->len ? weft_space_fault(&cdm->mrs->space, &results) : 0;
}

int weft_initiator_call(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma)
{
	int err = weft_sq_flush(cdm);
	struct weft_layout layout;
	bool busy = false;

	/* The window is checked again later; this saves faulting and copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	if (!err)
		err = admit_piece(vc, rma->len, WEFT_RMA_WINDOW);
	if (!err && weft_chan_crowded(&vc->chan, WEFT_LANE_REQUEST))
		err = -EAGAIN;
	if (!err) {
		busy = weft_rma_awaits_response(vc);
		layout = weft_chan_layout(&vc->chan, WEFT_LANE_REQUEST);
	}
	spin_unlock_bh(&vc->chan.lock);

	if (!err)
		err = prepare_results(cdm, rma) ?: send_request(vc, rma, layout);
	weft_sq_heed(cdm, weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err));
	/* The operations under way will give some of the quota back. */
	return err == -ENOBUFS || (err == -EDQUOT && busy) ? -EAGAIN : err;
}
