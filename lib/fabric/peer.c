// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a fi_addr_t to an endpoint's handle for that peer, and back. */
#include "fabric/addr.h"
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"

static void *context_for(fi_addr_t addr)
{
	return (void *)(uintptr_t)(addr << 1 | 1);
}

/* The scalable endpoint that @peer is a transmit context of, or NULL */
static struct weft_peer *owner_of(const struct weft_peer *peer)
{
	void *context = weft_peer_context(peer);

	return (uintptr_t)context & 1 ? NULL : context;
}

static void unindex(struct wf_ep *ep)
{
	wf_queue_unindex(&ep->queues[0]);
	wf_queue_unindex(&ep->queues[1]);
}

/* An owner is part of the keys of unexpected messages. */
static void set_context(struct wf_ep *ep, struct weft_peer *peer, void *context)
{
	if (owner_of(peer))
		unindex(ep);
	weft_peer_set_context(peer, context);
}

fi_addr_t wf_peer_addr(struct weft_peer *peer)
{
	uintptr_t context;

	if (!peer)
		return FI_ADDR_NOTAVAIL;
	peer = weft_peer_canonical(peer);
	if (owner_of(peer))
		peer = weft_peer_canonical(owner_of(peer));
	context = (uintptr_t)weft_peer_context(peer);
	return context & 1 ? context >> 1 : FI_ADDR_NOTAVAIL;
}

static int grow_cache(struct wf_ep *ep)
{
	size_t count = ep->av->room;
	struct weft_peer **peers = reallocarray(ep->peers, count, sizeof(struct weft_peer *));

	if (!peers)
		return -FI_ENOMEM;
	memset(peers + ep->peer_count, 0, (count - ep->peer_count) * sizeof(struct weft_peer *));
	ep->peers = peers;
	ep->peer_count = count;
	return 0;
}

static int get_named(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	int err = wf_addr_peer(ep->weft, &ep->av->entries[addr].addr, 0, peer);

	if (err)
		return -wf_errno(err);
	ep->av->entries[addr].named = true;
	if (!weft_peer_context(weft_peer_canonical(*peer)) || owner_of(weft_peer_canonical(*peer)))
		set_context(ep, weft_peer_canonical(*peer), context_for(addr));
	return 0;
}

/* A peer that has failed stays out of the cache, so that a receive will try it again. */
static int get_cached(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	struct weft_peer_info info;
	int err;

	if (!wf_av_has(ep->av, addr))
		return -FI_EINVAL;
	*peer = wf_peer_cached(ep, addr);
	if (*peer)
		return 0;
	err = (addr < ep->peer_count ? 0 : grow_cache(ep)) ?: get_named(ep, addr, peer);
	if (!err && !weft_peer_query(*peer, &info) && info.state != WEFT_PEER_FAILED)
		ep->peers[addr] = *peer;
	return err;
}

wl_noinline int wf_peer_resolve(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	fi_addr_t base;

	if (ep->state == WF_DISABLED)
		return -FI_EOPBADSTATE;
	if (ep->type == FI_EP_MSG) {
		*peer = ep->peer;
		return *peer ? 0 : -FI_ENOTCONN;
	}
	base = wf_av_without_context(ep->av, addr);
	if (base == addr)
		return get_cached(ep, addr, peer);
	if (!wf_av_has(ep->av, base))
		return -FI_EINVAL;
	return wf_addr_peer(ep->weft, &ep->av->entries[base].addr,
			    addr >> (64 - ep->av->rx_ctx_bits), peer);
}

/*
 * A peer that calls itself by another of its node's addresses is recognised only
 * by connecting to it, and a receive alone would never do that. Nor would it find
 * out whether one that has died is still gone.
 */
wl_noinline int wf_peer_resolve_source(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	struct weft_peer_info info;
	bool known;
	int err;

	addr = wf_av_without_context(ep->av, addr);
	known = wf_peer_cached(ep, addr);
	err = get_cached(ep, addr, peer);
	if (err)
		return err;
	if (!known && !weft_peer_query(*peer, &info) &&
	    (info.state == WEFT_PEER_NONE || info.state == WEFT_PEER_FAILED))
		weft_peer_connect(*peer);
	*peer = weft_peer_canonical(*peer);
	return 0;
}

/* Completions can name a sender only if its handle has been given its address. */
int wf_peer_inserted(struct wf_ep *ep, fi_addr_t addr)
{
	struct weft_peer *peer;

	return (ep->caps & FI_SOURCE) && wf_av_has(ep->av, addr) ? get_named(ep, addr, &peer) : 0;
}

void wf_peer_removed(struct wf_ep *ep, fi_addr_t addr)
{
	struct weft_peer *peer = wf_peer_cached(ep, addr);

	if (peer)
		ep->peers[addr] = NULL;
	else if (!ep->av->entries[addr].named || get_named(ep, addr, &peer))
		return;
	/* Removing an address, and inserting it again, is how a program gets past a gap. */
	weft_peer_resume(peer);
	peer = weft_peer_canonical(peer);
	if (weft_peer_context(peer) == context_for(addr))
		weft_peer_set_context(peer, NULL);
}

struct weft_peer *wf_peer_source(struct wf_ep *ep, struct weft_arrival *arrival)
{
	unsigned int offset = (arrival->kind & WF_KIND_OFFSET) >> WF_KIND_OFFSET_SHIFT;
	struct weft_peer_info info;
	struct weft_peer *owner;

	if (!offset)
		return arrival->peer;
	owner = owner_of(arrival->peer);
	if (!owner) {
		weft_peer_query(arrival->peer, &info);
		if (info.name.id <= offset)
			return arrival->peer;
		if (weft_peer_get_sibling(arrival->peer, info.name.id - offset, &owner))
			return NULL;
		unindex(ep);
		weft_peer_set_context(arrival->peer, owner);
	}
	return weft_peer_canonical(owner);
}

struct weft_peer *wf_source_of(const struct weft_arrival *arrival)
{
	struct weft_peer *peer = weft_peer_canonical(arrival->peer);

	if (unlikely(arrival->kind & WF_KIND_OFFSET) && owner_of(peer))
		return weft_peer_canonical(owner_of(peer));
	return peer;
}

void wf_peer_alias(void *context, struct weft_peer *alias, struct weft_peer *peer)
{
	struct wf_ep *ep = context;

	unindex(ep);
	for (int tagged = 0; tagged < 2; tagged++) {
		wf_list_for_each(link, &ep->queues[tagged].posted) {
			struct wf_recv *recv = container_of(link, struct wf_recv, link);

			if (recv->source == alias)
				recv->source = peer;
		}
	}
	wf_rematch(ep);
}

/*
 * A receive that is directed at a peer which died would wait for ever. One that
 * was never reached may yet start, and one that closed has sent all it meant to.
 */
void wf_peer_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error)
{
	struct weft_peer_info info;
	struct wf_ep *ep = context;

	/* The peer's id may have passed to another kind of endpoint. */
	if (state == WEFT_PEER_CONNECTED && owner_of(peer))
		set_context(ep, peer, NULL);
	if (state != WEFT_PEER_FAILED || weft_peer_query(peer, &info) || !info.node ||
	    (error != -ECONNRESET && error != -ETIMEDOUT && error != -ECONNREFUSED))
		return;
	for (size_t i = 0; i < ep->peer_count; i++)
		if (ep->peers[i] && weft_peer_canonical(ep->peers[i]) == peer)
			ep->peers[i] = NULL;
	wf_recv_fail(ep, peer, error);
}
