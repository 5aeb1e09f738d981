/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Address vectors. */
#ifndef LIB_FABRIC_AV_H
#define LIB_FABRIC_AV_H

#include "fabric/objects.h"

int wf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
	       void *context);

#endif /* LIB_FABRIC_AV_H */
