/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_H
#define _WEFT_WIRE_H

#include "../transport/call.h"
#include "vc.h"

int weft_wire_connect(struct weft_cdm *cdm, const struct weft_callee *callee,
		      struct weft_vc_connect *args);

/* Under the control lock */
u16 weft_wire_locals(struct weft_link *link, const struct weft_job *job);
void weft_wire_input(struct weft_link *link, const struct weft_record *record);
void weft_wires_encrypt(struct weft_node *node);

#endif /* _WEFT_WIRE_H */
