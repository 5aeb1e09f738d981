/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Socket addresses, whose port is the endpoint's id, and the cards that start with one. */
#ifndef LIB_FABRIC_ADDR_H
#define LIB_FABRIC_ADDR_H

#include "fabric/objects.h"

/* 0 for a family that weft does not have */
size_t wf_addr_len(const void *addr);
/* Of a card, this reads only the socket address. */
int wf_addr_parse(const void *addr, size_t len, struct weft_name *name);
/* As fi_getname(): copies what fits, and stores the whole length. */
int wf_addr_copy_out(const struct weft_name *name, void *addr, size_t *len);
/* Replaces an address in a fi_info. */
int wf_addr_store(const struct weft_name *name, void **addr, size_t *len);
/* @node may be NULL, for the wildcard address, or a string from fi_av_straddr(). */
int wf_addr_resolve(const char *node, const char *service, int family, uint64_t flags,
		    struct weft_name *name);

/*
 * Copies and checks a program's address, and with @cards takes all of a card. @len is
 * SIZE_MAX if the program has not said.
 */
int wf_addr_take(struct wf_addr *addr, const void *from, size_t len, bool cards);
/* Whether the @count addresses at @array are cards */
bool wf_addr_are_cards(const void *array, size_t count);
int wf_addr_from_name(struct wf_addr *addr, const struct weft_name *name);
int wf_addr_from_contact(struct wf_addr *addr, const struct weft_contact *contact);
/* As fi_getname(). A buffer that has room only for a card's socket address gets that. */
int wf_addr_give(const struct wf_addr *addr, void *to, size_t *len);
/* The same for the endpoint @name of @domain */
int wf_addr_give_own(struct weft_domain *domain, const struct weft_name *name, bool cards,
		     void *to, size_t *len);
/* The handle for the endpoint whose id lies @offset above that of @addr */
int wf_addr_peer(struct weft_ep *ep, const struct wf_addr *addr, uint32_t offset,
		 struct weft_peer **peer);

#endif /* LIB_FABRIC_ADDR_H */
