/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Endpoints of type FI_EP_SOCK_STREAM. */
#ifndef LIB_FABRIC_STREAM_H
#define LIB_FABRIC_STREAM_H

#include "fabric/objects.h"

int wf_stream_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   void *context);
int wf_stream_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			    void *context);

#endif /* LIB_FABRIC_STREAM_H */
