/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Freeing the peers that the caller has released. */
#ifndef LIB_MSG_RELEASE_H
#define LIB_MSG_RELEASE_H

#include "msg/objects.h"

/* For a poll. Without @all, it looks only at endpoints that have had many releases. */
void wl_peers_collect(struct weft_domain *domain, bool all);

#endif /* LIB_MSG_RELEASE_H */
