/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An endpoint's life. */
#ifndef LIB_FABRIC_EP_H
#define LIB_FABRIC_EP_H

#include "fabric/objects.h"

int wf_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);
int wf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context);
/* Gives a disabled endpoint another name. */
int wf_ep_rename(struct wf_ep *ep, const struct weft_name *name);
int wf_ep_enable(struct wf_ep *ep);
/* The options that passive endpoints have too */
int wf_getopt_shared(fid_t fid, int level, int name, void *value, size_t *len);

#endif /* LIB_FABRIC_EP_H */
