/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Socket addresses, whose port is the endpoint's id. */
#ifndef LIB_FABRIC_ADDR_H
#define LIB_FABRIC_ADDR_H

#include "fabric/objects.h"

/* 0 for a family that weft does not have */
size_t wf_addr_len(const void *addr);
int wf_addr_parse(const void *addr, size_t len, struct weft_name *name);
/* As fi_getname(): copies what fits, and stores the whole length. */
int wf_addr_copy_out(const struct weft_name *name, void *addr, size_t *len);
/* Replaces an address in a fi_info. */
int wf_addr_store(const struct weft_name *name, void **addr, size_t *len);
/* @node may be NULL, for the wildcard address, or a string from fi_av_straddr(). */
int wf_addr_resolve(const char *node, const char *service, int family, uint64_t flags,
		    struct weft_name *name);

#endif /* LIB_FABRIC_ADDR_H */
