/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_PROBE_H
#define _WEFT_PROBE_H

#include "link.h"

/* None of these is called with a lock. */
void weft_probe_trial(struct weft_link *link, struct weft_rail *rail, u32 count, bool large);
void weft_probe_rails(struct weft_link *link, bool used, u64 now);
void weft_ping_input(struct weft_link *link, struct weft_ping *ping,
		     const struct weft_origin *from);
void weft_probe_input(struct weft_link *link, struct weft_probe *probe, u32 len,
		      const struct weft_origin *from);

#endif /* _WEFT_PROBE_H */
