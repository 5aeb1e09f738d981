/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A peer's context is its fi_addr_t, made odd, or the peer that it is a context of. */
#ifndef LIB_FABRIC_PEER_H
#define LIB_FABRIC_PEER_H

#include "fabric/objects.h"

int wf_peer_resolve(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);
int wf_peer_resolve_source(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);
/* Tell an endpoint of a change to its address vector. */
int wf_peer_inserted(struct wf_ep *ep, fi_addr_t addr);
void wf_peer_removed(struct wf_ep *ep, fi_addr_t addr);
fi_addr_t wf_peer_addr(struct weft_peer *peer);
/* The source of a message that the hook is looking at. NULL: out of memory. */
struct weft_peer *wf_peer_source(struct wf_ep *ep, struct weft_arrival *arrival);
/* The source of an unexpected message */
struct weft_peer *wf_source_of(const struct weft_arrival *arrival);
/* Two of struct weft_hooks */
void wf_peer_alias(void *context, struct weft_peer *alias, struct weft_peer *peer);
void wf_peer_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error);

static wl_inline struct weft_peer *wf_peer_cached(const struct wf_ep *ep, fi_addr_t addr)
{
	return likely(addr < ep->peer_count) ? ep->peers[addr] : NULL;
}

#endif /* LIB_FABRIC_PEER_H */
