/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* FI_MULTI_RECV. A multi-receive is a struct wf_recv whose operation has a callback. */
#ifndef LIB_FABRIC_MULTI_H
#define LIB_FABRIC_MULTI_H

#include "fabric/objects.h"

/* Takes over @recv, which has its reservation and has not been posted, unless it fails. */
int wf_multi_post(struct wf_ep *ep, bool tagged, struct wf_recv *recv);
/* Returns 0 if @recv took the message, 1 if it made way for the next receive, or an error. */
int wf_multi_take(struct wf_recv *recv, struct weft_arrival *arrival);
/* If this fails, @recv is still posted. */
int wf_multi_end(struct wf_recv *recv, int status);

#endif /* LIB_FABRIC_MULTI_H */
