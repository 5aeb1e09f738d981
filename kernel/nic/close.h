/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CLOSE_H
#define _WEFT_CLOSE_H

#include "cdm.h"

int weft_close_vc(struct weft_cdm *cdm, const struct weft_vc_handle *args);
int weft_close_mr(struct weft_cdm *cdm, const struct weft_mr_key *args);
int weft_close_ids(struct weft_cdm *cdm, const struct weft_id_range *range);
void weft_cdm_kill(struct weft_cdm *cdm);

#endif /* _WEFT_CLOSE_H */
