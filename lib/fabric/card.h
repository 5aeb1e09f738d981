/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Cards: endpoints' names for programs that leave the address format open. A card is a
 * struct weft_contact in WF_CARD_SIZE bytes. It starts with a socket address, whose spare
 * words say that more follows, so a program that knows only those can use it as one.
 *
 *	sockaddr_in or _in6	the first address, and the id as its port
 *	  sin_zero[0..3] or sin6_flowinfo	a mark
 *	  sin_zero[4..7] or sin6_scope_id	a check of the first address and all that follows
 *	8 bytes			the node's identity
 *	1 byte			how many other addresses there are
 *	1 byte			a bit for each, set if it is IPv6
 *	for each		IPv4: 4 bytes. IPv6: a byte with a bit for each of the
 *				16-bit groups that is not zero, and those groups
 *
 * Numbers are little-endian, and bits count from the lowest. The rest is zeros.
 */
#ifndef LIB_FABRIC_CARD_H
#define LIB_FABRIC_CARD_H

#include "fabric/objects.h"

/* @card starts with the socket address of @contact. Addresses that do not fit are left out. */
void wf_card_write(uint8_t card[WF_CARD_SIZE], const struct weft_contact *contact);
/* Returns false if it is malformed. */
bool wf_card_read(const uint8_t card[WF_CARD_SIZE], struct weft_contact *contact);
/* Looks only at the socket address, which is of a family that weft has. */
bool wf_card_is_marked(const uint8_t *card);
/* False for one that is marked, but of which a program has kept or changed only the start */
bool wf_card_is_whole(const uint8_t card[WF_CARD_SIZE]);

#endif /* LIB_FABRIC_CARD_H */
