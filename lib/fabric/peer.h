/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a fi_addr_t to an endpoint's handle for that peer, and back. */
#ifndef LIB_FABRIC_PEER_H
#define LIB_FABRIC_PEER_H

#include "fabric/objects.h"

/* In a slot: a receive need not ask whether the peer lives. */
#define WF_SLOT_READY	1U

int wf_peer_resolve(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);
/* The same for a receive, which gets the source that it is to match */
int wf_peer_resolve_source(struct wf_ep *ep, fi_addr_t addr, const void **source);
/* Tell an endpoint of a change to its address vector, which has the entry meanwhile. */
int wf_peer_inserted(struct wf_ep *ep, fi_addr_t addr);
void wf_peer_removed(struct wf_ep *ep, fi_addr_t addr);

/* The source of a completion that has succeeded */
fi_addr_t wf_peer_addr(const struct weft_completion *entry);
/* Lets the completions of an endpoint that is closing keep their sources. */
void wf_peer_addrs_keep(struct wf_ep *ep);
/* Whether a completion that names @peer is an error, under FI_SOURCE_ERR */
bool wf_peer_is_stranger(struct weft_peer *peer);
/* The address that would make @peer known */
int wf_peer_describe(struct weft_peer *peer, struct wf_addr *addr);
/* The source of a message, as receives match it */
const void *wf_source_of(const struct weft_arrival *arrival);

/* Two of struct weft_hooks */
void wf_peer_alias(void *context, struct weft_peer *alias, struct weft_peer *peer);
void wf_peer_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error);

static wl_inline struct weft_peer *wf_peer_cached(const struct wf_ep *ep, fi_addr_t addr)
{
	if (unlikely(addr >= ep->cached || !(ep->slots[addr] & WF_SLOT_READY)))
		return NULL;
	return (struct weft_peer *)(ep->slots[addr] - WF_SLOT_READY);
}

static wl_inline int wf_peer_source(struct wf_ep *ep, fi_addr_t addr, const void **source)
{
	struct weft_peer *peer;

	*source = NULL;
	if ((addr | ep->undirected) == FI_ADDR_UNSPEC)
		return 0;
	peer = wf_peer_cached(ep, addr);
	if (unlikely(!peer))
		return wf_peer_resolve_source(ep, addr, source);
	*source = weft_peer_canonical(peer);
	return 0;
}

#endif /* LIB_FABRIC_PEER_H */
