/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An endpoint's life. */
#ifndef LIB_FABRIC_EP_H
#define LIB_FABRIC_EP_H

#include "fabric/objects.h"

int wf_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);
/* Gives a disabled endpoint another name. */
int wf_ep_rename(struct wf_ep *ep, const struct weft_name *name);
int wf_ep_enable(struct wf_ep *ep);
/* The options that passive endpoints have too */
int wf_getopt_shared(fid_t fid, int level, int name, void *value, size_t *len);

/* For scalable endpoints and contexts */

/* The name that @info asks for, or else one on the interface of @domain */
int wf_ep_choose_name(struct wf_domain *domain, const struct fi_info *info, struct weft_name *name);
/* Sets up all but the fid and the endpoint of libweft. */
void wf_ep_init(struct wf_ep *ep, struct wf_domain *domain, const struct fi_info *info);
/* With an @id, the endpoint takes that one from a block. A @tclass overrides that of @info. */
int wf_ep_create(struct wf_domain *domain, const struct fi_info *info, uint32_t id, uint32_t tclass,
		 void *context, struct wf_ep **ep);
/* Binds @other, whatever the state of @ep. */
int wf_ep_attach(struct wf_ep *ep, struct fid *other, uint64_t flags);
void wf_ep_detach_all(struct wf_ep *ep);
int wf_ep_close(struct fid *fid);

#endif /* LIB_FABRIC_EP_H */
