/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* fi_getinfo(). */
#ifndef LIB_FABRIC_INFO_H
#define LIB_FABRIC_INFO_H

#include "fabric/objects.h"

int wf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info);

#endif /* LIB_FABRIC_INFO_H */
