/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Memory regions, which the verbs path may register a second time. */
#ifndef LIB_MR_H
#define LIB_MR_H

#include "domain.h"

struct weft_mr {
	struct link link;	/* in domain->pending_mrs, while @status is -EINPROGRESS */
	struct hash_node node;	/* in domain->mrs, while it is 0 */
	struct weft_domain *domain;
	struct weft_mr_attr attr;
	struct weft_counter *counter;
	size_t len;
	int status;
	void *registration;	/* with the device, once a peer has asked for that */
	struct iovec iov[];
};

struct weft_mr *wl_mr_find(struct weft_domain *domain, uint64_t key);

#endif /* LIB_MR_H */
