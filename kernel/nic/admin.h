/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ADMIN_H
#define _WEFT_ADMIN_H

#include "node.h"

int weft_admin_info(struct weft_node *node, struct weft_node_info *info);
int weft_admin_list(struct weft_node *node, struct weft_list *args);
int weft_admin_tune(struct weft_node *node, const struct weft_tunables *tunables);
int weft_admin_keys(struct weft_node *node, struct weft_keys *keys);
int weft_admin_add_job(struct weft_node *node, const struct weft_job_spec *spec);
int weft_admin_delete_job(struct weft_node *node, const struct weft_job_name *name);

#endif /* _WEFT_ADMIN_H */
