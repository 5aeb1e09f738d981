/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_NEIGHBOUR_H
#define _WEFT_NEIGHBOUR_H

#include "vc.h"

bool weft_neighbours_are_local(void);

/* These need the control lock. */
struct weft_mailbox *weft_neighbour_invite(struct weft_vc *vc, u64 peer_token);
struct weft_mailbox *weft_neighbour_invitation(struct weft_vc *vc, u64 peer_token);

#endif /* _WEFT_NEIGHBOUR_H */
