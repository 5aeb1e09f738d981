/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Shared transmit and receive contexts. */
#ifndef LIB_FABRIC_SHARED_H
#define LIB_FABRIC_SHARED_H

#include "fabric/objects.h"

int wf_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		void *context);
int wf_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		void *context);

#endif /* LIB_FABRIC_SHARED_H */
