// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a wire VC's state for one-sided operations. */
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
	weft_chan_add_lane(&vc->chan, WEFT_LANE_REQUEST, &state->request);
	weft_chan_add_lane(&vc->chan, WEFT_LANE_RESPONSE, &state->response);
	smp_store_release(&vc->wire.rma, state); /* pairs with weft_rma_bytes_moved() */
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
