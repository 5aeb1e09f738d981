/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Completion queues and counters. */
#ifndef LIB_FABRIC_CQ_H
#define LIB_FABRIC_CQ_H

#include "fabric/objects.h"

/* This symbol is there if the process has Open MPI. */
void opal_progress(void) __attribute__((weak, visibility("default")));

int wf_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context);
int wf_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		    void *context);

#endif /* LIB_FABRIC_CQ_H */
