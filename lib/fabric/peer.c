// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * From a fi_addr_t to an endpoint's handle for that peer, and back.
 *
 * An endpoint has a slot for each address, with the handle once that has been needed. The
 * handle's context has the address, or the lowest if several are one peer's. The contexts of a
 * scalable endpoint go by that endpoint's address, unless they have their own.
 *
 * A receive matches a source. That is the sender's handle or, since each endpoint has handles of
 * its own, in a shared receive context the sender's address.
 */
#include "fabric/addr.h"
#include "fabric/av_table.h"
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"

#define HAS_TWINS	1U	/* in a context: other addresses may be this peer's too */

static fi_addr_t addr_of(const struct weft_peer *peer)
{
	return ((uintptr_t)weft_peer_context(peer) >> 1) - (fi_addr_t)1;
}

static bool has_twins(const struct weft_peer *peer)
{
	return (uintptr_t)weft_peer_context(peer) & HAS_TWINS;
}

static struct weft_peer *handle_at(const struct wf_ep *ep, fi_addr_t addr)
{
	return addr < ep->slot_count ? (void *)(ep->slots[addr] & ~(uintptr_t)WF_SLOT_READY) : NULL;
}

static struct weft_peer *sender_of(struct weft_peer *peer)
{
	peer = weft_peer_canonical(peer);
	return weft_peer_context(peer) ? peer : weft_peer_base(peer);
}

/* It is odd, and so no handle. */
static const void *addr_as_source(fi_addr_t addr)
{
	return (void *)(uintptr_t)(addr << 1 | 1);
}

static const void *source_of(const struct wf_ep *ep, const struct weft_peer *sender)
{
	if (unlikely(ep->receiver != ep) && weft_peer_context(sender))
		return addr_as_source(addr_of(sender));
	return sender;
}

const void *wf_source_of(const struct weft_arrival *arrival)
{
	return source_of(wf_ep_of_peer(arrival->peer), sender_of(arrival->peer));
}

/* The sources of unexpected messages are about to change, and they are keys of the index. */
static void unindex(struct wf_ep *ep)
{
	for (int tagged = 0; tagged < 2; tagged++)
		if (!wf_list_empty(&ep->receiver->queues[tagged].unexpected))
			wf_queue_unindex(&ep->receiver->queues[tagged]);
}

/* @peer is no alias. @addr may be FI_ADDR_NOTAVAIL. */
static void set_addr(struct wf_ep *ep, struct weft_peer *peer, fi_addr_t addr, bool twins)
{
	const void *was = weft_peer_context(peer) ? source_of(ep, peer) : NULL;

	if (ep->receiver != ep || weft_peer_base(peer) != peer)
		unindex(ep);
	weft_peer_set_context(peer, (void *)(uintptr_t)((addr + 1) << 1 | twins));
	if (was)
		wf_recv_redirect(ep->receiver, was, source_of(ep, peer));
}

static void add_addr(struct wf_ep *ep, struct weft_peer *peer, fi_addr_t addr)
{
	fi_addr_t known = addr_of(peer);

	set_addr(ep, peer, known < addr ? known : addr, known != FI_ADDR_NOTAVAIL);
}

/* What completions say */

/* One that has lost its peer may have the source, plus 1, where only an error has bytes lost. */
fi_addr_t wf_peer_addr(const struct weft_completion *entry)
{
	fi_addr_t addr;

	if (!entry->peer)
		return entry->lost - (fi_addr_t)1;
	addr = addr_of(sender_of(entry->peer));
	if (addr == FI_ADDR_NOTAVAIL)
		return addr;
	return wf_ep_of_peer(entry->peer)->av->entries[addr].user_id;
}

static void keep_addr(struct weft_completion *entry, void *ep)
{
	if (!entry->status && entry->peer && wf_ep_of_peer(entry->peer) == ep)
		entry->lost = wf_peer_addr(entry) + 1;
}

void wf_peer_addrs_keep(struct wf_ep *ep)
{
	if (ep->rx_cq && (ep->caps & FI_SOURCE))
		weft_cq_each(ep->rx_cq, keep_addr, ep);
}

bool wf_peer_is_stranger(struct weft_peer *peer)
{
	return peer && (wf_ep_of_peer(peer)->caps & FI_SOURCE_ERR) &&
	       !weft_peer_context(sender_of(peer));
}

int wf_peer_describe(struct weft_peer *peer, struct wf_addr *addr)
{
	struct weft_peer *sender = sender_of(peer);
	struct weft_contact contact;
	struct weft_peer_info info;

	if (weft_peer_query(sender, &info))
		return -FI_EINVAL;
	if (!wf_ep_of_peer(peer)->cards || weft_peer_contact(peer, &contact))
		return wf_addr_from_name(addr, &info.name);
	contact.id = info.name.id;
	return wf_addr_from_contact(addr, &contact);
}

/* Finding handles */

static int add_slots(struct wf_ep *ep)
{
	size_t count = ep->av->room;
	uintptr_t *slots = reallocarray(ep->slots, count, sizeof(*slots));

	if (!slots)
		return -FI_ENOMEM;
	memset(slots + ep->slot_count, 0, (count - ep->slot_count) * sizeof(*slots));
	ep->slots = slots;
	ep->slot_count = count;
	/* Another process may change a named vector at any time. */
	ep->cached = ep->av->file ? 0 : count;
	return 0;
}

static int fill_slot(struct wf_ep *ep, fi_addr_t addr)
{
	struct weft_peer *peer;
	int err;

	if (!wf_av_has(ep->av, addr))
		return -FI_EINVAL;
	if (handle_at(ep, addr))
		return 0;
	err = addr < ep->slot_count ? 0 : add_slots(ep);
	if (!err)
		err = -wf_errno(wf_addr_peer(ep->weft, &ep->av->entries[addr].addr, 0, &peer));
	if (err)
		return err;
	ep->slots[addr] = (uintptr_t)peer;
	add_addr(ep, weft_peer_canonical(peer), addr);
	return 0;
}

/*
 * A peer that calls itself by another of its node's addresses is recognised only by connecting
 * to it, and a receive alone would never do that. Nor would it find out whether one that has died
 * is still gone. So the slot of a peer that has failed is not ready.
 */
static int make_ready(struct wf_ep *ep, fi_addr_t addr, bool connect, struct weft_peer **peer)
{
	struct weft_peer_info info;
	int err = fill_slot(ep, addr);

	if (err)
		return err;
	*peer = handle_at(ep, addr);
	if ((ep->slots[addr] & WF_SLOT_READY) || weft_peer_query(*peer, &info))
		return 0;
	if (info.state != WEFT_PEER_FAILED)
		ep->slots[addr] |= WF_SLOT_READY;
	if (connect && (info.state == WEFT_PEER_NONE || info.state == WEFT_PEER_FAILED))
		weft_peer_connect(*peer);
	return 0;
}

wl_noinline int wf_peer_resolve(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	uint32_t context;
	fi_addr_t base;
	int err;

	if (ep->state == WF_DISABLED || !ep->weft)
		return -FI_EOPBADSTATE;
	if (ep->type == FI_EP_MSG) {
		*peer = ep->peer;
		return *peer ? 0 : -FI_ENOTCONN;
	}
	base = wf_av_without_context(ep->av, addr);
	err = wf_av_refresh(ep->av);
	if (err || base == addr)
		return err ?: make_ready(ep, addr, false, peer);

	context = addr >> (64 - ep->av->rx_ctx_bits);
	if (!wf_av_has(ep->av, base) || context >= WF_CONTEXTS_MAX)
		return -FI_EINVAL;
	if (context > ep->av->entries[base].last_context)
		ep->av->entries[base].last_context = context;
	return wf_addr_peer(ep->weft, &ep->av->entries[base].addr, context, peer);
}

static int resolve_source(struct wf_ep *ep, fi_addr_t addr, const void **source)
{
	struct weft_peer *peer;
	int err = wf_av_refresh(ep->av) ?:
		  make_ready(ep, wf_av_without_context(ep->av, addr), true, &peer);

	if (!err)
		*source = source_of(ep, weft_peer_canonical(peer));
	return err;
}

wl_noinline int wf_peer_resolve_source(struct wf_ep *ep, fi_addr_t addr, const void **source)
{
	int err = 0;

	if (!wf_is_shared(ep))
		return resolve_source(ep, addr, source);
	*source = addr_as_source(addr);
	wf_list_for_each(link, &ep->members) {
		struct wf_ep *member = container_of(link, struct wf_ep, member_link);

		if (!err && member->type != FI_EP_MSG)
			err = resolve_source(member, addr, source);
	}
	return err;
}

/* Changes to the address vector */

/* Completions, and a shared context's receives, know a sender only if its slot has been filled. */
int wf_peer_inserted(struct wf_ep *ep, fi_addr_t addr)
{
	bool needed = (ep->caps & FI_SOURCE) || (ep->receiver != ep && !ep->receiver->undirected);

	return needed && ep->type != FI_EP_MSG && wf_av_has(ep->av, addr) ? fill_slot(ep, addr) : 0;
}

/* The lowest address from @from on whose slot has @peer, or FI_ADDR_NOTAVAIL */
static fi_addr_t next_slot_of(const struct wf_ep *ep, const struct weft_peer *peer, fi_addr_t from)
{
	for (fi_addr_t addr = from; addr < ep->slot_count; addr++)
		if (weft_peer_canonical(handle_at(ep, addr)) == peer)
			return addr;
	return FI_ADDR_NOTAVAIL;
}

/* Removing an address, and inserting it again, is how a program gets past a gap. */
static void let_go(struct wf_ep *ep, struct weft_peer *peer)
{
	peer = weft_peer_canonical(peer);
	if (weft_peer_context(peer))
		weft_peer_resume(peer);
	else
		weft_peer_release(peer);
}

/* Its slot has been emptied. */
static void remove_addr(struct wf_ep *ep, struct weft_peer *peer)
{
	fi_addr_t heir = has_twins(peer) ? next_slot_of(ep, peer, 0) : FI_ADDR_NOTAVAIL;

	if (heir == FI_ADDR_NOTAVAIL)
		wf_recv_fail(ep->receiver, source_of(ep, peer), -ECANCELED);
	set_addr(ep, peer, heir, heir != FI_ADDR_NOTAVAIL);
	if (heir == FI_ADDR_NOTAVAIL && weft_peer_base(peer) != peer)
		wf_rematch(ep->receiver);
}

void wf_peer_removed(struct wf_ep *ep, fi_addr_t addr)
{
	const struct wf_addr *name = &ep->av->entries[addr].addr;
	struct weft_peer *peer = handle_at(ep, addr);

	if (ep->type == FI_EP_MSG)
		return;
	if (peer) {
		ep->slots[addr] = 0;
		remove_addr(ep, weft_peer_canonical(peer));
	}
	/* A peer that has only ever sent has a handle too. */
	if (peer || !wf_addr_peer(ep->weft, name, 0, &peer))
		let_go(ep, peer);
	for (uint32_t context = 1; context <= ep->av->entries[addr].last_context; context++)
		if (!wf_addr_peer(ep->weft, name, context, &peer))
			let_go(ep, peer);
}

/* The hooks */

void wf_peer_alias(void *context, struct weft_peer *alias, struct weft_peer *peer)
{
	struct wf_ep *ep = context;

	unindex(ep);
	if (addr_of(alias) != addr_of(peer) && weft_peer_context(alias))
		add_addr(ep, peer, addr_of(alias));
	wf_recv_redirect(ep->receiver, source_of(ep, alias), source_of(ep, peer));
	wf_rematch(ep->receiver);
}

/* Whether messages of @peer's source may yet be read from another connection */
static bool is_still_heard(struct wf_ep *ep, struct weft_peer *peer)
{
	fi_addr_t addr = addr_of(sender_of(peer));
	struct weft_peer_info info;

	wf_list_for_each(link, &ep->receiver->members) {
		struct wf_ep *member = container_of(link, struct wf_ep, member_link);
		struct weft_peer *other = member == ep ? NULL : handle_at(member, addr);

		if (!other || weft_peer_query(other, &info))
			continue;
		if (info.state == WEFT_PEER_CONNECTED || weft_peer_fellows(other) ||
		    (info.state == WEFT_PEER_CONNECTING && info.node))
			return true;
	}
	return weft_peer_fellows(peer);
}

/*
 * A receive that is directed at a peer which died would wait for ever. One that
 * was never reached may yet start, and one that closed has sent all it meant to.
 */
void wf_peer_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error)
{
	struct weft_peer_info info;
	struct wf_ep *ep = context;
	struct weft_peer *sender;
	fi_addr_t addr;

	/* The peer's id may have passed from a scalable endpoint, or to one. */
	ep->knows_contexts |= weft_peer_base(peer) != peer;
	if (state == WEFT_PEER_CONNECTED && ep->knows_contexts)
		unindex(ep);
	if (state != WEFT_PEER_FAILED || weft_peer_query(peer, &info) || !info.node)
		return;
	/* A context that refuses has only been closed. */
	sender = sender_of(peer);
	if (error != -ECONNRESET && error != -ETIMEDOUT &&
	    (error != -ECONNREFUSED || sender != peer))
		return;
	for (addr = addr_of(sender); addr != FI_ADDR_NOTAVAIL;) {
		ep->slots[addr] &= ~(uintptr_t)WF_SLOT_READY;
		addr = has_twins(sender) ? next_slot_of(ep, sender, addr + 1) : FI_ADDR_NOTAVAIL;
	}
	if (weft_peer_context(sender) && !is_still_heard(ep, peer))
		wf_recv_fail(ep->receiver, source_of(ep, sender), error);
}
