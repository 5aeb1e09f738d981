/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MAILBOX_H
#define _WEFT_MAILBOX_H

#include "vc.h"

struct weft_mailbox *weft_mailbox_create(struct weft_cdm *cdm, gfp_t gfp);
int weft_mailbox_fill(struct weft_mailbox *mailbox);
struct weft_mailbox *weft_mailbox_get(struct weft_mailbox *mailbox);
void weft_mailbox_put(struct weft_mailbox *mailbox);

/* Its ends need their control lock, but for weft_mailbox_name(). */
void weft_mailbox_name(struct weft_mailbox *mailbox, const struct weft_vc *vc);
void weft_mailbox_open(struct weft_mailbox *mailbox, struct weft_vc *vc,
		       const struct weft_card *card, struct weft_link *link, u64 peer_token);
void weft_mailbox_leave(struct weft_vc *vc);
void weft_mailbox_bid_farewell(struct weft_vc *vc, const struct weft_record *close);
const struct weft_record *weft_mailbox_farewell(const struct weft_vc *vc);

struct weft_vc *weft_mailbox_twin(struct weft_vc *vc);
u32 weft_mailbox_waits(const struct weft_vc *vc);
int weft_mailbox_map(struct weft_cdm *cdm, struct weft_vc_map *args);
int weft_mailbox_wake(struct weft_cdm *cdm, const struct weft_vc_handle *args);

#endif /* _WEFT_MAILBOX_H */
