// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a one-sided operation must look like, whether a process or a peer asks for it. */
#include "atomic.h"
#include "rma.h"

int weft_rma_check(const struct weft_rma *rma)
{
	int size;

	if (rma->op < WEFT_RMA_PUT || rma->op > WEFT_RMA_FETCH || rma->reserved ||
	    (rma->flags & ~WEFT_RMA_FLAGS) ||
	    ((rma->flags & WEFT_RMA_NOTIFY) && rma->op != WEFT_RMA_PUT) ||
	    rma->offset > rma->span || rma->len > rma->span - rma->offset)
		return -EINVAL;

	if (!weft_rma_is_atomic(rma)) {
		if (rma->atomic || rma->type)
			return -EINVAL;
		return rma->len > WEFT_RMA_MAX ? -EMSGSIZE : 0;
	}

	size = weft_atomic_size(rma->atomic, rma->type, rma->op == WEFT_RMA_FETCH);
	if (size < 0)
		return size;
	if (rma->len > WEFT_OPERANDS_MAX)
		return -EMSGSIZE;
	return rma->len % size ? -EINVAL : 0;
}

/* The bytes that go to the target with it. */
u32 weft_rma_payload(const struct weft_rma *rma)
{
	if (rma->op == WEFT_RMA_PUT)
		return rma->len;
	if (rma->op == WEFT_RMA_GET || rma->atomic == WEFT_ATOMIC_READ)
		return 0;
	return rma->atomic >= WEFT_ATOMIC_CSWAP ? 2 * rma->len : rma->len;
}

/* Under the VC's lock. Most VCs never need this, and idle ones must be small. */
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
	smp_store_release(&vc->wire.rma, state); /* pairs with bytes_moved() */
	return 0;
}

void weft_rma_release(struct weft_vc *vc)
{
	struct weft_rma_state *state = vc->wire.rma;

	if (!state)
		return;
	if (state->target.operands)
		weft_payer_free(&vc->chan.payer, state->target.operands, WEFT_OPERANDS_ROOM);
	weft_payer_free(&vc->chan.payer, state, sizeof(*state));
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

	err = vc->path == WEFT_PATH_LOCAL ? weft_rma_local(vc, rma) : weft_rma_issue(cdm, vc, rma);
	weft_vc_put(vc);
	return err;
}
