/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The network card behind an interface, for fi_info.nic. */
#ifndef LIB_FABRIC_NIC_H
#define LIB_FABRIC_NIC_H

#include "fabric/objects.h"

/* Returns NULL if there is no memory. What cannot be found out is left unknown. */
struct fid_nic *wf_nic_open(const char *interface);

#endif /* LIB_FABRIC_NIC_H */
