// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The RMA ioctl, which hands a piece to its VC's path. */
#include "initiator.h"
#include "mr.h"
#include "rma_call.h"
#include "rma_local.h"

int weft_rma(struct weft_cdm *cdm, const struct weft_rma *rma)
{
	int err = weft_rma_check(rma);
	struct weft_vc *vc;

	if (err)
		return err;
	vc = weft_vc_get(cdm, rma->vc);
	if (!vc)
		return -EBADF;

	err = vc->path == WEFT_PATH_LOCAL ? weft_rma_local(vc, rma) :
					    weft_initiator_call(cdm, vc, rma);
	weft_vc_put(vc);
	return err;
}
