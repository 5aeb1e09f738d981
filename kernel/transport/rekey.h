/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_REKEY_H
#define _WEFT_REKEY_H

#include "link.h"

/* Under the control lock */
void weft_rekey_run(struct weft_link *link, u64 now);

/* Without it */
void weft_rekey_input(struct weft_link *link, const struct weft_rekey *packet,
		      const struct weft_origin *from);

#endif /* _WEFT_REKEY_H */
