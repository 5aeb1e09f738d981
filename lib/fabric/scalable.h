/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Scalable endpoints. */
#ifndef LIB_FABRIC_SCALABLE_H
#define LIB_FABRIC_SCALABLE_H

#include "fabric/objects.h"

int wf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context);

#endif /* LIB_FABRIC_SCALABLE_H */
