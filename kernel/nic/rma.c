// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a wire VC's state for one-sided operations. */
#include "../transport/output.h"
#include "initiator.h"
#include "rma.h"
#include "target.h"

/* Most VCs never need the other two lanes, and idle ones must be small. */
noinline int weft_rma_widen(struct weft_vc *vc)
{
	struct weft_rma_state *state;

	if (vc->wire.rma)
		return 0;
	state = weft_payer_alloc(&vc->chan.payer, sizeof(*state), WEFT_GFP_ATOMIC | __GFP_ZERO);
	if (IS_ERR(state))
		return PTR_ERR(state);

	INIT_LIST_HEAD(&state->initiator.blocks);
	weft_moves_init(vc, &state->moves);
	weft_chan_add_lane(&vc->chan, WEFT_LANE_REQUEST, &state->request);
	weft_chan_add_lane(&vc->chan, WEFT_LANE_RESPONSE, &state->response);
	smp_store_release(&vc->wire.rma, state); /* pairs with weft_rma_state() */
	return 0;
}

void weft_rma_release(struct weft_vc *vc)
{
	if (!vc->wire.rma)
		return;
	weft_initiator_release(vc);
	weft_target_release(vc);
	weft_payer_free(&vc->chan.payer, vc->wire.rma, sizeof(*vc->wire.rma));
}

/* For a response, which cannot be cut to fit the quota. Only a backlog can make room. */
int weft_rma_draft(struct weft_vc *vc, struct weft_draft *draft, u32 len)
{
	int err;

	if (!weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE))
		WRITE_ONCE(vc->chan.payer.overdraft, WEFT_RMA_OVERDRAFT);
	err = weft_draft_alloc(draft, &vc->chan.payer, len,
			       weft_chan_layout(&vc->chan, WEFT_LANE_RESPONSE), WEFT_GFP_ATOMIC);
	WRITE_ONCE(vc->chan.payer.overdraft, 0);
	return err;
}

/* One-sided bytes in the lanes so far */
u32 weft_rma_bytes_moved(const struct weft_vc *vc)
{
	const struct weft_rma_state *rma = weft_rma_state(vc);

	if (!rma)
		return 0;
	/*
	 * The sum is only a hint, and to wait for the lock would be to leave the next packet
	 * to the CPU that is copying this one.
	 */
	return data_race(rma->request.lane.expect + rma->response.lane.expect +
			 rma->response.lane.end);
}
