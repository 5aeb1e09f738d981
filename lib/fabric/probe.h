/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* FI_PEEK, FI_CLAIM and FI_DISCARD: dealing with an unexpected tagged message. */
#ifndef LIB_FABRIC_PROBE_H
#define LIB_FABRIC_PROBE_H

#include "fabric/objects.h"

ssize_t wf_probe(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

#endif /* LIB_FABRIC_PROBE_H */
