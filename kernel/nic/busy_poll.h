/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_BUSY_POLL_H
#define _WEFT_BUSY_POLL_H

#include "cdm.h"

int weft_busy_poll(struct weft_cdm *cdm, struct weft_vc_poll *args);

#endif /* _WEFT_BUSY_POLL_H */
