// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The RMA ioctl, which hands a piece to its VC's path. */
#include "initiator.h"
#include "move_call.h"
#include "mr.h"
#include "rma_call.h"
#include "rma_local.h"

int weft_rma(struct weft_cdm *cdm, struct weft_rma *rma)
{
	bool bulk = rma->flags & WEFT_RMA_BULK, offered = rma->flags & WEFT_RMA_OFFER;
	struct weft_vc *vc;
	int err;

	if (offered && (rma->flags != WEFT_RMA_OFFER || weft_rma_is_atomic(rma)))
		return -EINVAL;
	rma->flags &= ~(WEFT_RMA_BULK | WEFT_RMA_OFFER);
	err = bulk ? weft_move_check(rma) : weft_rma_check(rma);
	if (err)
		return err;
	vc = weft_vc_get(cdm, rma->vc);
	if (!vc)
		return -EBADF;

	if (bulk)
		err = weft_move_call(cdm, vc, rma);
	else if (READ_ONCE(vc->path) == WEFT_PATH_LOCAL)
		err = weft_rma_local(vc, rma, offered);
	else
		err = offered ? -EOPNOTSUPP : weft_initiator_call(cdm, vc, rma);
	weft_vc_put(vc);
	return err;
}
