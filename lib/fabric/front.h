/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Endpoints as programs hold them: their default flags, and aliases. */
#ifndef LIB_FABRIC_FRONT_H
#define LIB_FABRIC_FRONT_H

#include "fabric/objects.h"

/* Works out anew what the default flags mean, for @ep and its aliases. */
void wf_fronts_update(struct wf_ep *ep);
/* Answers FI_GETOPSFLAG, FI_SETOPSFLAG and FI_ALIAS. */
int wf_front_control(struct fid *fid, int command, void *arg);

#endif /* LIB_FABRIC_FRONT_H */
