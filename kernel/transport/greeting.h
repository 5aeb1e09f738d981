/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_GREETING_H
#define _WEFT_GREETING_H

#include "link.h"

/* Under the control lock */
void weft_greeting_send(struct weft_link *link);

/* Without it */
void weft_greeting_input(struct weft_transport *t, const struct weft_origin *from,
			 const struct weft_handshake *packet);
void weft_greeting_reset(struct weft_transport *t, const struct weft_origin *from,
			 __be64 unknown, __be64 echo);
void weft_greeting_bounced(struct weft_transport *t, const struct weft_ends *ends,
			   const struct weft_greeting *quoted);

#endif /* _WEFT_GREETING_H */
