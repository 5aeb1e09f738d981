/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The names of endpoints, and the connections of FI_EP_MSG ones. */
#ifndef LIB_FABRIC_CONNECT_H
#define LIB_FABRIC_CONNECT_H

#include "fabric/objects.h"

extern struct fi_ops_cm wf_cm_ops;
extern const struct weft_hooks wf_connected_hooks;

#endif /* LIB_FABRIC_CONNECT_H */
