/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The entries of an address vector, of which its endpoints are told. */
#ifndef LIB_FABRIC_AV_TABLE_H
#define LIB_FABRIC_AV_TABLE_H

#include "fabric/objects.h"

/* These three need the domain's lock. A @user_id of NULL leaves the default. */
int wf_av_add(struct wf_av *av, const struct wf_addr *given, const fi_addr_t *user_id,
	      fi_addr_t *addr);
int wf_av_remove(struct wf_av *av, fi_addr_t addr);
/* Takes in what other processes have done to a named vector. */
int wf_av_refresh(struct wf_av *av);

#endif /* LIB_FABRIC_AV_TABLE_H */
