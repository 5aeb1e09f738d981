/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_MEMBER_H
#define _WEFT_MEMBER_H

#include "job.h"

struct weft_member weft_member_current(struct weft_node *node);
int weft_cgroups_get(struct weft_cgroups *set, const struct weft_job_spec *spec);
void weft_cgroups_describe(const struct weft_cgroups *set, struct weft_job_spec *spec);

/* Needs the control lock. */
bool weft_cgroups_are_taken(struct weft_node *node, const struct weft_cgroups *set, u32 ptag);

#endif /* _WEFT_MEMBER_H */
