/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_STREAM_H
#define _WEFT_STREAM_H

#include "vc.h"

#define WEFT_SEND_FLAGS	(WEFT_SEND_SIGNAL | WEFT_SEND_LAZY)

int weft_stream_send(struct weft_cdm *cdm, const struct weft_vc_send *args);

/* These need the VC's lock. */
int weft_stream_admit(const struct weft_vc *vc, u32 len);
int weft_stream_write(struct weft_vc *vc, const void *bytes, u32 len, u16 flags, u64 cookie);
void weft_stream_acked(struct weft_vc *vc, u32 ack);
void weft_stream_fail(struct weft_vc *vc, int error);

#endif /* _WEFT_STREAM_H */
