// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Freeing the peers that the caller has released. A handle may still be named by a connection,
 * an unexpected message, a completion, an alias or another id of its block. Counting those would
 * cost every message something. So a collection marks all the handles that are in use, and frees
 * the rest. There is one after many releases, and one each AGE_MS while any handle is left over.
 */
#include "msg/bye.h"
#include "msg/peer.h"
#include "msg/release.h"
#include "msg/wake.h"

static struct weft_peer *peer_of(struct hash_node *node)
{
	return container_of(node, struct weft_peer, by_name);
}

static void keep(struct weft_peer *peer)
{
	for (; peer && !wl_canonical(peer)->kept; peer = wl_canonical(peer)->base)
		wl_canonical(peer)->kept = true;
}

/* Something that will pass names @peer. */
static void keep_for_now(struct weft_peer *peer)
{
	peer->ep->littered |= wl_peer_is_unwanted(peer);
	keep(peer);
}

/*
 * Only this handle knows that the peer has yet to hear of a gap. A connection tells it, or shows
 * that the endpoint has gone. If the node does not answer, the handle stays.
 */
static bool owes_gap(struct weft_peer *peer)
{
	struct conn *conn;

	if (!peer->owes_gap || !peer->epoch || peer->alias_of ||
	    (!peer->conn && peer->error == -ECONNREFUSED))
		return false;
	if (!peer->sought)
		peer->sought = !wl_conn_get(peer, &conn);
	return true;
}

static void mark(struct hash_node *node, void *unused)
{
	struct weft_peer *peer = peer_of(node);

	if (!wl_peer_is_unwanted(peer)) {
		keep(peer);
		return;
	}
	if (owes_gap(peer))
		keep(peer);
	if (peer->conn || peer->pooled)
		keep_for_now(peer);
	if (peer->conn)
		wl_bye_ask(peer->conn);
}

static void mark_entries(const struct weft_cq *cq, const struct weft_ep *ep)
{
	for (uint32_t i = cq->head; i != cq->tail; i++) {
		struct weft_peer *peer = cq->entries[i & cq->mask].peer;

		if (peer && peer->ep == ep)
			keep_for_now(peer);
	}
}

static void mark_alias(struct hash_node *node, void *unused)
{
	peer_of(node)->kept = wl_canonical(peer_of(node))->kept;
}

static void sweep(struct hash_node *node, void *unused)
{
	if (peer_of(node)->kept)
		peer_of(node)->kept = false;
	else
		wl_peer_free(peer_of(node));
}

static void collect(struct weft_ep *ep)
{
	struct list *cqs = &ep->domain->cqs;

	ep->littered = false;
	ep->releases = 0;
	wl_hash_each(&ep->by_name, mark, NULL);
	for (struct weft_cq *cq = list_first(cqs, struct weft_cq); cq; cq = list_after(cqs, cq))
		mark_entries(cq, ep);
	wl_hash_each(&ep->by_name, mark_alias, NULL);
	wl_hash_each(&ep->by_name, sweep, NULL);
}

static void collect_if_due(struct hash_node *node, void *all)
{
	struct weft_ep *ep = container_of(node, struct weft_ep, node);

	if (ep->littered && (*(bool *)all || wl_has_many_releases(ep)))
		collect(ep);
	if (ep->littered)
		wl_age_later(ep->domain);
}

void wl_peers_collect(struct weft_domain *domain, bool all)
{
	wl_hash_each(&domain->eps, collect_if_due, &all);
}

int weft_peer_release(struct weft_peer *peer)
{
	struct weft_ep *ep;
	bool all = false;

	if (!peer)
		return -EINVAL;
	ep = peer->ep;
	wl_lock(ep->domain);
	weft_peer_resume(peer);
	wl_canonical(peer)->hold = HOLD_RELEASED;
	wl_canonical(peer)->sought = false;
	ep->littered = true;
	ep->releases++;
	/* A callback's caller may have any handle in hand. */
	if (wl_in_callback(ep->domain))
		wl_chore(ep->domain, CHORE_PEERS | CHORE_NOW);
	else
		collect_if_due(&ep->node, &all);
	return wl_leave(ep->domain, 0);
}
