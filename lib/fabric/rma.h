/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads, writes and atomics. */
#ifndef LIB_FABRIC_RMA_H
#define LIB_FABRIC_RMA_H

#include "fabric/objects.h"

extern struct fi_ops_rma wf_rma_ops;
extern struct fi_ops_atomic wf_atomic_ops;

int wf_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags);

#endif /* LIB_FABRIC_RMA_H */
