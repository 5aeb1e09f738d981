// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Peers. One is known by name until it has been reached, and from then on by its
 * node and id. Handles that turn out to be the same peer become aliases of one.
 */
#include <stdlib.h>

#include "conn.h"

static uint32_t name_code(const struct weft_name *name)
{
	uint64_t half[2];

	memcpy(half, name->ip, sizeof(half));
	return hash_mix(hash_mix(hash_mix(half[0]) ^ half[1]) ^ name->id);
}

static uint32_t node_code(uint64_t node, uint32_t id)
{
	return hash_mix(node ^ id);
}

static uint32_t by_name_code(const struct hash_node *node)
{
	return name_code(&container_of(node, struct weft_peer, by_name)->name);
}

static uint32_t by_node_code(const struct hash_node *node)
{
	const struct weft_peer *peer = container_of(node, struct weft_peer, by_node);

	return node_code(peer->node, peer->name.id);
}

int wl_peers_init(struct weft_ep *ep)
{
	return wl_hash_init(&ep->by_name, by_name_code) ?: wl_hash_init(&ep->by_node, by_node_code);
}

static void disconnect_one(struct hash_node *node, void *status)
{
	wl_conns_drop(container_of(node, struct weft_peer, by_name), *(int *)status);
}

void wl_peers_disconnect(struct weft_ep *ep, int status)
{
	wl_hash_each(&ep->by_name, disconnect_one, &status);
}

static void free_one(struct hash_node *node, void *unused)
{
	free(container_of(node, struct weft_peer, by_name));
}

void wl_peers_destroy(struct weft_ep *ep)
{
	wl_hash_each(&ep->by_name, free_one, NULL);
	wl_hash_destroy(&ep->by_name);
	wl_hash_destroy(&ep->by_node);
}

/* Never an alias */
static struct weft_peer *peer_named(struct weft_ep *ep, const struct weft_name *name)
{
	for (struct hash_node *n = hash_chain(&ep->by_name, name_code(name)); n; n = n->next) {
		struct weft_peer *peer = container_of(n, struct weft_peer, by_name);

		if (!memcmp(&peer->name, name, sizeof(*name)))
			return wl_canonical(peer);
	}
	return NULL;
}

struct weft_peer *wl_peer_at(struct weft_ep *ep, uint64_t node, uint32_t id)
{
	for (struct hash_node *n = hash_chain(&ep->by_node, node_code(node, id)); n; n = n->next) {
		struct weft_peer *peer = container_of(n, struct weft_peer, by_node);

		if (peer->node == node && peer->name.id == id)
			return peer;
	}
	return NULL;
}

static int create(struct weft_ep *ep, const struct weft_name *name, struct weft_peer **out)
{
	struct weft_peer *peer;

	if (ep->by_name.count == WEFT_PEERS_MAX)
		return -ENOSPC;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return -ENOMEM;
	peer->ep = ep;
	peer->name = *name;
	wl_hash_add(&ep->by_name, &peer->by_name);
	*out = peer;
	return 0;
}

void wl_peer_set_node(struct weft_peer *peer, uint64_t node)
{
	if (peer->node == node)
		return;
	if (peer->node)
		wl_hash_remove(&peer->ep->by_node, &peer->by_node);
	peer->node = node;
	if (node)
		wl_hash_add(&peer->ep->by_node, &peer->by_node);
}

void wl_peer_forget(struct weft_peer *peer)
{
	if (!peer->ep->forgetful || peer->conn || peer->context)
		return;
	wl_peer_set_node(peer, 0);
	wl_hash_remove(&peer->ep->by_name, &peer->by_name);
	free(peer);
}

/*
 * Gives the names that a peer goes by, the one that it advertises first. That is
 * left out if here it would mean another node, as 127.0.0.1 does.
 */
static unsigned int names_of(const struct weft_ep *ep, const struct weft_rx_open *open,
			     struct weft_name names[2])
{
	bool remote = open->node != ep->domain->device.node;
	unsigned int count = 0;

	names[0] = wl_name(open->name, open->peer.id);
	if (wl_name_valid(&names[0]) && memcmp(open->name, open->peer.ip, sizeof(open->name)) &&
	    !(remote && (wl_ip_is_loopback(open->name) ||
			 !memcmp(open->name, ep->name.ip, sizeof(open->name)))))
		count++;
	names[count++] = wl_name(open->peer.ip, open->peer.id);
	return count;
}

int wl_peer_accept(struct weft_ep *ep, const struct weft_rx_open *open, struct weft_peer **out)
{
	struct weft_peer *peer = wl_peer_at(ep, open->node, open->peer.id), *named;
	struct weft_name names[2];
	unsigned int count = names_of(ep, open, names), unused = count - 1;

	/* A handle with no connection follows its name, since the node may have restarted. */
	for (unsigned int i = count; !peer && !ep->forgetful && i--;) {
		named = peer_named(ep, &names[i]);
		if (!named)
			unused = i;
		else if (!wl_conn_open_to(named))
			peer = named;
	}
	if (!peer)
		return create(ep, &names[unused], out);
	*out = peer;
	return 0;
}

void wl_peer_merge(struct weft_peer *alias, struct weft_peer *peer)
{
	struct weft_ep *ep = peer->ep;

	wl_peer_set_node(alias, 0);
	alias->alias_of = peer;
	peer->context = peer->context ?: alias->context;
	wl_conns_merge(alias, peer);
	if (ep->hooks.alias)
		ep->hooks.alias(ep->context, alias, peer);
}

void wl_peer_learn_names(struct weft_peer *peer, const struct weft_rx_open *open)
{
	struct weft_name names[2];
	unsigned int count = names_of(peer->ep, open, names);

	for (unsigned int i = 0; i < count && !peer->ep->forgetful; i++) {
		struct weft_peer *named = peer_named(peer->ep, &names[i]);

		/* Failing this, a handle of that name is merged when it connects. */
		if (!named && !create(peer->ep, &names[i], &named))
			named->alias_of = peer;
		else if (named && named != peer && !wl_conn_open_to(named))
			wl_peer_merge(named, peer);
	}
}

int weft_peer_get(struct weft_ep *ep, const struct weft_name *name, struct weft_peer **out)
{
	struct weft_peer *peer;

	if (!ep || !wl_name_valid(name) || !out)
		return -EINVAL;
	wl_lock(ep->domain);
	peer = peer_named(ep, name);
	if (!peer)
		return wl_leave(ep->domain, create(ep, name, out));
	*out = peer;
	return wl_leave(ep->domain, 0);
}

struct weft_peer *weft_peer_canonical(struct weft_peer *peer)
{
	struct weft_domain *domain;

	if (unlikely(!peer))
		return NULL;
	domain = peer->ep->domain;
	wl_lock(domain);
	peer = wl_canonical(peer);
	wl_unlock(domain);
	return peer;
}

void *weft_peer_context(const struct weft_peer *peer)
{
	return peer ? load_relaxed(&peer->context) : NULL;
}

void weft_peer_set_context(struct weft_peer *peer, void *context)
{
	if (peer)
		store_relaxed(&peer->context, context);
}

int weft_peer_query(struct weft_peer *handle, struct weft_peer_info *info)
{
	const struct weft_peer *peer;

	if (!handle || !info)
		return -EINVAL;
	wl_lock(handle->ep->domain);
	peer = wl_canonical(handle);
	*info = (struct weft_peer_info){ .name = handle->name, .node = peer->node };
	if (!peer->conn) {
		info->state = peer->state;
		info->error = peer->state == WEFT_PEER_FAILED ? peer->error : 0;
	} else if (peer->conn->state == CONN_CONNECTING || peer->conn->paused) {
		info->state = WEFT_PEER_CONNECTING;
	} else {
		info->state = WEFT_PEER_CONNECTED;
		info->path = peer->conn->via;
	}
	return wl_leave(handle->ep->domain, 0);
}

int weft_peer_connect(struct weft_peer *peer)
{
	struct conn *conn;

	if (!peer)
		return -EINVAL;
	wl_lock(peer->ep->domain);
	return wl_leave(peer->ep->domain, wl_conn_get(wl_canonical(peer), &conn));
}

int weft_peer_disconnect(struct weft_peer *peer)
{
	struct weft_domain *domain;

	if (!peer)
		return -EINVAL;
	domain = peer->ep->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);
	wl_conns_drop(wl_canonical(peer), -ECANCELED);
	return wl_leave(domain, 0);
}
