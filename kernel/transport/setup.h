/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SETUP_H
#define _WEFT_SETUP_H

#include "transport.h"

#define WEFT_DEATH_DEFAULT	(600 * USEC_PER_SEC)

int weft_transport_start(struct weft_transport *t, struct net *net, gfp_t gfp);
void weft_transport_stop(struct weft_transport *t);
void weft_transport_review(struct weft_transport *t);

#endif /* _WEFT_SETUP_H */
