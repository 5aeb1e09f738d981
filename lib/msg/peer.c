// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Peers, and the start and end of their connections.
 *
 * A peer is known by name until it has been reached, and from then on by its node and id.
 * Handles that turn out to be the same peer become aliases of one. A name may pass to another
 * node, and takes its handle along. But a handle that has a contact is known by its node and id
 * from the start and for good, since several nodes may go by its name.
 *
 * A peer has a chain of connections, and new operations take the first. Usually there
 * is one. There are more while connects cross, and while one that has been replaced
 * gives up what it still holds. The module settles which VC stands, so a connect
 * is never abandoned here: the peer may already have written to its VC.
 */
#include <stdlib.h>
#include <unistd.h>

#include "msg/bye.h"
#include "msg/gap.h"
#include "msg/op.h"
#include "msg/peer.h"
#include "msg/unexpected.h"

/* Finding peers */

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

static uint32_t by_name_code(const struct hash *hash, const struct hash_node *node)
{
	return name_code(&container_of(node, struct weft_peer, by_name)->name);
}

static uint32_t by_node_code(const struct hash *hash, const struct hash_node *node)
{
	const struct weft_peer *peer = container_of(node, struct weft_peer, by_node);

	return node_code(peer->node, peer->name.id);
}

void wl_peers_init(struct weft_ep *ep)
{
	wl_hash_init(&ep->by_name, by_name_code, NULL);
	wl_hash_init(&ep->by_node, by_node_code, NULL);
}

static void free_one(struct hash_node *node, void *unused)
{
	struct weft_peer *peer = container_of(node, struct weft_peer, by_name);

	free(peer->ips);
	free(peer);
}

void wl_peers_destroy(struct weft_ep *ep)
{
	wl_hash_each(&ep->by_name, free_one, NULL);
	wl_hash_clear(&ep->by_name);
	wl_hash_clear(&ep->by_node);
}

/* The result is never an alias. */
static struct weft_peer *peer_named(struct weft_ep *ep, const struct weft_name *name)
{
	for (struct hash_node *n = hash_chain(&ep->by_name, name_code(name)); n; n = n->next) {
		struct weft_peer *peer = container_of(n, struct weft_peer, by_name);

		if (!memcmp(&peer->name, name, sizeof(*name)) && (peer->asked || !peer->ips))
			return wl_canonical(peer);
	}
	return NULL;
}

static struct weft_peer *peer_at(struct weft_ep *ep, uint64_t node, uint32_t id)
{
	for (struct hash_node *n = hash_chain(&ep->by_node, node_code(node, id)); n; n = n->next) {
		struct weft_peer *peer = container_of(n, struct weft_peer, by_node);

		if (peer->node == node && peer->name.id == id)
			return peer;
	}
	return NULL;
}

static int new_peer(struct weft_ep *ep, const struct weft_name *name, struct weft_peer **out)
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

static void set_node(struct weft_peer *peer, uint64_t node)
{
	if (peer->node == node)
		return;
	if (peer->node)
		wl_hash_remove(&peer->ep->by_node, &peer->by_node);
	peer->node = node;
	if (node)
		wl_hash_add(&peer->ep->by_node, &peer->by_node);
}

void wl_peer_free(struct weft_peer *peer)
{
	set_node(peer, 0);
	wl_hash_remove(&peer->ep->by_name, &peer->by_name);
	free_one(&peer->by_name, NULL);
}

void wl_peer_forget(struct weft_peer *peer)
{
	if (peer->ep->forgetful && !peer->conn && !peer->context)
		wl_peer_free(peer);
}

static void hold(struct weft_peer *peer, enum hold reason)
{
	peer->hold = max_size(peer->hold, reason);
}

static int get_by_contact(struct weft_ep *ep, const struct weft_contact *contact,
			  struct weft_peer **out)
{
	struct weft_peer *peer = peer_at(ep, contact->node, contact->id);
	struct weft_name name = wl_name(contact->ips[0], contact->id);
	size_t size = contact->count * sizeof(contact->ips[0]);
	void *ips = peer && peer->ip_count >= contact->count ? peer->ips : malloc(size);
	int err = !ips ? -ENOMEM : peer ? 0 : new_peer(ep, &name, &peer);

	if (err) {
		free(ips);
		return err;
	}
	if (peer->ips != ips)
		free(peer->ips);
	peer->ips = memcpy(ips, contact->ips, size);
	peer->ip_count = contact->count;
	set_node(peer, contact->node);
	*out = peer;
	return 0;
}

/* What a connect to @peer asks for. The node is 0 if the name alone decides. */
static struct weft_contact contact_of(const struct weft_peer *peer)
{
	struct weft_contact contact = { .id = peer->name.id };

	if (peer->ips) {
		contact.node = peer->node;
		contact.count = peer->ip_count;
		memcpy(contact.ips, peer->ips, contact.count * sizeof(contact.ips[0]));
	} else {
		wl_contact_add(&contact, peer->name.ip);
	}
	return contact;
}

static int get_sibling(struct weft_peer *peer, uint32_t id, struct weft_peer **out)
{
	struct weft_name name = wl_name(peer->name.ip, id);
	struct weft_peer *sibling = peer_at(peer->ep, peer->node, id);
	struct weft_peer *named = peer_named(peer->ep, &name);
	struct weft_contact contact = contact_of(peer);
	int err;

	if (!sibling && named && (!peer->node || (named->asked && !named->ips)))
		sibling = named;
	if (sibling) {
		*out = sibling;
		return 0;
	}
	contact.id = id;
	if (contact.node)
		return get_by_contact(peer->ep, &contact, out);
	err = new_peer(peer->ep, &name, out);
	if (!err)
		set_node(*out, peer->node);
	return err;
}

/* Starting connections */

static void unchain(struct conn *conn)
{
	struct conn **at = &conn->peer->conn;

	while (*at && *at != conn)
		at = &(*at)->older;
	if (*at)
		*at = conn->older;
}

/* A connect stays in front, to keep the order of what is queued on it and what follows. */
static void chain(struct conn *conn)
{
	struct conn **at = &conn->peer->conn;

	while (*at && (*at)->vc.state == VC_CONNECTING)
		at = &(*at)->older;
	conn->older = *at;
	*at = conn;
}

static struct conn *open_conn(const struct weft_peer *peer)
{
	struct conn *conn = peer->conn;

	while (conn && conn->vc.state != VC_OPEN)
		conn = conn->older;
	return conn;
}

static bool is_live(const struct conn *conn)
{
	return conn && (conn->vc.state == VC_OPEN || conn->vc.state == VC_CONNECTING);
}

static int dial(struct conn *conn)
{
	struct weft_contact contact = contact_of(conn->peer);

	return wl_vc_connect(&conn->vc, conn->ep->name.id, &contact);
}

static struct conn *new_conn(struct weft_peer *peer)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->peer = peer;
		conn->ep = peer->ep;
		wl_vc_init(&conn->vc, &peer->ep->domain->paths,
			   peer->ep->slot != WEFT_COUNTER_NONE, peer->ep->dscp);
	}
	return conn;
}

int wl_conn_get(struct weft_peer *peer, struct conn **out)
{
	struct conn *conn = peer->conn;

	if (peer->ep->closing || peer->ep->domain->dead)
		return -ESHUTDOWN;
	if (is_live(conn)) {
		*out = conn;
		return 0;
	}
	if (!peer->ep->enabled)
		return -ENOTCONN;
	conn = new_conn(peer);
	if (!conn)
		return -ENOMEM;

	/* A failure is reported at the next turn, as one that comes later would be. */
	conn->vc.error = dial(conn);
	if (conn->vc.error)
		wl_vc_schedule(&conn->vc);
	peer->inject_waits = false;
	chain(conn);
	*out = conn;
	return 0;
}

/* Moves the operations that are queued, none of which has begun. */
static void hand_over(struct conn *from, struct conn *to)
{
	struct op *op;

	while ((op = list_first(&from->queue, struct op))) {
		op->conn = to;
		wl_op_move(op, &to->queue);
	}
	wl_vc_schedule(&to->vc);
}

static void merge(struct weft_peer *alias, struct weft_peer *peer)
{
	struct conn *conn;

	set_node(alias, 0);
	alias->alias_of = peer;
	peer->context = peer->context ?: alias->context;
	peer->asked |= alias->asked;
	peer->reached |= alias->reached;
	peer->base = peer->base ?: alias->base;
	hold(peer, alias->hold);
	while ((conn = alias->conn)) {
		struct conn *first = peer->conn, **at = &peer->conn;
		bool live = is_live(first);

		alias->conn = conn->older;
		conn->peer = peer;
		if (conn->vc.state == VC_CONNECTING && live)
			hand_over(conn, first);
		while (*at && (live || conn->vc.state != VC_CONNECTING))
			at = &(*at)->older;
		conn->older = *at;
		*at = conn;
	}
	if (peer->ep->hooks.alias)
		peer->ep->hooks.alias(peer->ep->context, alias, peer);
}

/*
 * Gives the names that a peer goes by, first the name that it advertises. That name
 * is left out if here it would mean another node, as 127.0.0.1 does.
 */
static unsigned int names_of(const struct weft_ep *ep, const struct weft_rx_open *open,
			     struct weft_name names[2])
{
	bool remote = open->node != ep->domain->paths.device.node;
	unsigned int count = 0;

	names[0] = wl_name(open->name, open->peer.id);
	if (wl_name_valid(&names[0]) && memcmp(open->name, open->peer.ip, sizeof(open->name)) &&
	    !(remote && (wl_ip_is_loopback(open->name) ||
			 !memcmp(open->name, ep->name.ip, sizeof(open->name)))))
		count++;
	names[count++] = wl_name(open->peer.ip, open->peer.id);
	return count;
}

/*
 * Whether @peer is to stand for another node that has connected under its name, as one does
 * that has restarted. If the caller never gave that name, the two nodes may merely share it,
 * and what the first has left here must stay the first's.
 */
static bool follows_name(const struct weft_peer *peer)
{
	if (peer->ips || open_conn(peer))
		return false;
	return peer->asked || !peer->node || (peer->reached && !peer->conn && !peer->pooled);
}

/* Finds or makes the peer that has connected to @ep. */
static int accept_peer(struct weft_ep *ep, const struct weft_rx_open *open, struct weft_peer **out)
{
	struct weft_peer *peer = peer_at(ep, open->node, open->peer.id), *named;
	struct weft_name names[2];
	unsigned int count = names_of(ep, open, names), unused = count - 1;

	for (unsigned int i = count; !peer && !ep->forgetful && i--;) {
		named = peer_named(ep, &names[i]);
		if (!named)
			unused = i;
		else if (follows_name(named))
			peer = named;
	}
	if (!peer)
		return new_peer(ep, &names[unused], out);
	*out = peer;
	return 0;
}

static void learn_names(struct weft_peer *peer, const struct weft_rx_open *open)
{
	struct weft_name names[2];
	unsigned int count = names_of(peer->ep, open, names);

	for (unsigned int i = 0; i < count && !peer->ep->forgetful; i++) {
		struct weft_peer *named = peer_named(peer->ep, &names[i]);

		/* Without this, a handle of that name is merged when it connects. */
		if (!named && !peer->ips && !new_peer(peer->ep, &names[i], &named))
			named->alias_of = peer;
		else if (named && named != peer && follows_name(named))
			merge(named, peer);
	}
}

static void tell(struct weft_peer *peer, enum weft_peer_state state, int error)
{
	if (peer->ep->hooks.state)
		peer->ep->hooks.state(peer->ep->context, peer, state, error);
}

/* An endpoint that has all the peers that it may have does without a base. */
static int find_base(const struct conn *conn)
{
	struct weft_peer *peer = conn->peer, *base = NULL;

	if (conn->offset && get_sibling(peer, peer->name.id - conn->offset, &base) == -ENOMEM)
		return -ENOMEM;
	peer->base = base;
	return 0;
}

bool wl_conn_is_behind(struct conn *conn)
{
	if (!conn->behind)
		return false;
	for (const struct conn *older = conn->older; older; older = older->older)
		if (older->vc.state != VC_CONNECTING)
			return true;
	if (find_base(conn)) {
		wl_vc_retry(&conn->vc);
		return true;
	}
	conn->behind = false;
	if (conn->vc.state == VC_OPEN)
		wl_gap_clear(conn);
	tell(conn->peer, WEFT_PEER_CONNECTED, 0);
	return false;
}

/* The peer's node has answered. */
static void identify(struct weft_peer *peer, uint64_t node)
{
	struct weft_peer *known = peer_at(peer->ep, node, peer->name.id);

	peer->reached = true;
	if (known == peer)
		return;
	/* The peer's name has passed to another node. */
	for (struct conn *conn = peer->conn; conn; conn = conn->older)
		if (conn->vc.state == VC_OPEN)
			wl_vc_fail(&conn->vc, -ECONNRESET);
	if (known && !peer->ep->forgetful)
		merge(peer, known);
	else
		set_node(peer, node);
}

void wl_conn_redundant(struct vc *vc, uint64_t node)
{
	identify(wl_conn_of(vc)->peer, node);
}

static int start(struct conn *conn, uint32_t handle, const struct weft_rx_open *open)
{
	int err = wl_vc_open(&conn->vc, handle, open);

	if (err == WAIT_RETRY)
		return err;
	identify(conn->peer, open->node);
	hold(conn->peer, HOLD_MET);
	if (open->offset < min_size(open->peer.id, WEFT_BLOCK_MAX) && !conn->ep->forgetful)
		conn->offset = open->offset;
	wl_gap_meet(conn, open);
	conn->credit_max = max_size(min_size(open->credit, FRAME_CREDIT_MAX), FRAME_CREDIT_MIN);
	unchain(conn);
	conn->behind = true;
	chain(conn);
	wl_vc_start(&conn->vc, open->node);
	if (err) {
		wl_vc_fail(&conn->vc, err);
		return 0;
	}

	conn->peer->inject_waits = conn->peer->inject_waits && conn->vc.setting_up;
	learn_names(conn->peer, open);
	wl_conn_is_behind(conn);
	wl_vc_schedule(&conn->vc);
	return 0;
}

static int accept_vc(struct weft_domain *domain, uint32_t handle, const struct weft_rx_open *open)
{
	struct weft_ep *ep = wl_ep_find(domain, open->id);
	struct weft_peer *peer;
	struct conn *conn;
	int err;

	/* Freeing the id has closed the handle. */
	if (!ep || !ep->enabled || domain->paths.device.rx.head < ep->enabled_at || domain->dead)
		return 0;
	err = accept_peer(ep, open, &peer);
	if (err == -ENOSPC) {
		wl_vc_refuse(&domain->paths, handle);
		return 0;
	}
	if (err)
		return WAIT_RETRY;

	conn = new_conn(peer);
	err = conn ? start(conn, handle, open) : WAIT_RETRY;
	if (err) {
		free(conn);
		wl_peer_forget(peer);
	}
	return err;
}

int wl_conn_opened(struct paths *paths, uint32_t handle, const struct weft_rx_open *open)
{
	struct vc *vc = wl_vc_at(paths, handle);

	if (open->flags & WEFT_OPEN_ACCEPTED)
		return accept_vc(wl_domain_of(paths), handle, open);
	return vc ? start(wl_conn_of(vc), handle, open) : 0;
}

/* Ending connections */

static void end_ops(struct list *list, int status)
{
	struct op *op;

	/* A receive that had only its reply left to send has its message. */
	while ((op = list_first(list, struct op)))
		wl_op_finish(op, op->state == OP_ACK ? 0 : status);
}

/* @conn is in no chain. Its VC closes first, so that nothing touches a buffer afterwards. */
static void destroy(struct conn *conn, int status)
{
	wl_vc_close(&conn->vc);
	wl_unexpected_orphan(conn);
	conn->ep->domain->pool.lent -= conn->lent;
	end_ops(&conn->unconfirmed, status);
	end_ops(&conn->waiting, status);
	end_ops(&conn->bulk, status);
	end_ops(&conn->replies, status);
	end_ops(&conn->queue, status);
	if (conn->scheduled)
		list_remove(&conn->ep->domain->progress.busy, &conn->link);
	free(conn->split);
	free(conn);
}

static const char *explain(int error)
{
	switch (error) {
	case -ENOPROTOOPT:
		return "weft is not loaded on that node, or uses another port";
	case -EPROTONOSUPPORT:
		return "that node's weft has no protocol version in common with this one";
	case -EKEYREJECTED:
		return "the two nodes have no cluster key in common; run 'weftctl doctor NODE'";
	case -ECONNRESET:
		return "it has closed or died";
	case -EXDEV:
		return "the path that was forced does not lead there";
	case -EDQUOT:
		return "a quota of the job has been reached, here or there";
	}
	return strerror(-error);
}

/* A default job goes with its user's last process, so there only an earlier meeting tells. */
static void report_refusal(const struct conn *conn, enum log_level level, const char *name)
{
	uint32_t job = conn->ep->domain->paths.device.job;

	if (conn->vc.no_job && job != WEFT_PTAG_DEFAULT)
		wl_log(level, "peer %s: job %u is not on its node, or has another cookie there",
		       name, job);
	else if (conn->peer->epoch)
		wl_log(level, "peer %s: that process has gone, or has closed its endpoint", name);
	else if (conn->vc.no_job)
		wl_log(level, "peer %s: user %u has no process on its node; %s", name, geteuid(),
		       "if the peer is running, its user id or its job differs");
	else
		wl_log(level, "peer %s: no such endpoint in this job; %s", name,
		       "its process has gone, has not started, or is in another job");
}

static void report(const struct conn *conn, int status)
{
	bool matters = conn->started || conn->queue.first ||
		       ((conn->vc.state == VC_CONNECTING || status != -ECONNRESET) &&
			!wl_peer_is_unwanted(conn->peer));
	struct weft_node_info info = {};
	char name[WEFT_NAME_STRLEN];

	weft_name_format(&conn->peer->name, name);
	if (status == -ECONNREFUSED) {
		report_refusal(conn, matters ? WL_LOG_ERROR : WL_LOG_DEBUG, name);
		return;
	}
	if (status != -ETIMEDOUT) {
		wl_log(matters ? WL_LOG_ERROR : WL_LOG_DEBUG, "peer %s: %s", name, explain(status));
		return;
	}
	wl_ioctl(&conn->ep->domain->paths.device, WEFT_IOC_NODE_INFO, &info);
	wl_log(WL_LOG_ERROR, "peer %s: its node does not answer on UDP port %u", name, info.port);
}

/* What was queued behind a BYE goes to the next connection, ahead of anything later. */
static int pass_on(struct conn *conn)
{
	struct op *bye = list_first(&conn->queue, struct op);
	struct conn *heir = NULL;

	if (list_after(&conn->queue, bye) && wl_conn_get(conn->peer, &heir) == -ENOMEM)
		return -ENOMEM;
	wl_op_finish(bye, 0);
	if (heir) {
		hand_over(heir, conn);
		hand_over(conn, heir);
	}
	return 0;
}

/* It may be all that has kept a released handle. */
static void note_end(struct weft_peer *peer)
{
	if (!wl_peer_is_unwanted(peer) || peer->ep->forgetful)
		return;
	peer->ep->littered = true;
	peer->ep->releases++;
	wl_chore(peer->ep->domain, CHORE_PEERS | CHORE_NOW);
}

void wl_conn_end(struct conn *conn)
{
	enum weft_peer_state state = conn->vc.error ? WEFT_PEER_FAILED : WEFT_PEER_DISCONNECTED;
	int error = conn->vc.error, status = error ?: -ECONNRESET;
	struct weft_peer *peer = conn->peer;
	struct gaps gaps;

	if ((wl_bye_was_granted(conn) && pass_on(conn)) || wl_gaps_find(conn, status, &gaps)) {
		wl_vc_retry(&conn->vc);
		return;
	}
	conn->ep->domain->paths.worked = true;
	report(conn, status);
	unchain(conn);
	peer->state = state;
	peer->error = status;
	for (struct conn *other = peer->conn; other; other = other->older)
		wl_vc_schedule(&other->vc);
	destroy(conn, status);
	wl_gaps_report(peer, status, gaps);
	tell(peer, state, error);
	note_end(peer);
	wl_peer_forget(peer);
}

void wl_conn_redial(struct conn *conn)
{
	struct weft_peer *peer = conn->peer;
	struct conn *heir = open_conn(peer);

	if (heir || (peer->conn != conn && !conn->queue.first)) {
		if (heir)
			hand_over(conn, heir);
		unchain(conn);
		destroy(conn, 0);
		return;
	}

	/* Any VC that this connect lost to has yet to be reported, or has closed already. */
	conn->vc.error = conn->vc.error ?: dial(conn);
	if (conn->vc.error)
		wl_conn_end(conn);
}

void wl_conns_drop(struct weft_peer *peer, int status)
{
	struct conn *conn = peer->conn;

	if (!conn)
		return;
	peer->conn = NULL;
	peer->state = status == -ECANCELED ? WEFT_PEER_DISCONNECTED : WEFT_PEER_FAILED;
	peer->error = status;
	peer->inject_waits = false;
	for (struct conn *older; conn; conn = older) {
		older = conn->older;
		destroy(conn, status);
	}
}

static void disconnect_one(struct hash_node *node, void *status)
{
	wl_conns_drop(container_of(node, struct weft_peer, by_name), *(int *)status);
}

void wl_peers_disconnect(struct weft_ep *ep, int status)
{
	wl_hash_each(&ep->by_name, disconnect_one, &status);
}

/* The public calls */

/* Ends a call that gives a handle in *@out, unless @err. */
static int give(struct weft_domain *domain, int err, struct weft_peer **out)
{
	if (!err)
		hold(wl_canonical(*out), HOLD_GOT);
	return wl_leave(domain, err);
}

int weft_peer_get(struct weft_ep *ep, const struct weft_name *name, struct weft_peer **out)
{
	struct weft_peer *peer;
	int err;

	if (!ep || !wl_name_valid(name) || !out)
		return -EINVAL;
	wl_lock(ep->domain);
	peer = peer_named(ep, name);
	err = peer ? 0 : new_peer(ep, name, &peer);
	if (!err) {
		peer->asked = true;
		*out = peer;
	}
	return give(ep->domain, err, out);
}

static bool contact_valid(const struct weft_contact *contact)
{
	if (!contact || !contact->node || !wl_id_valid(contact->id) || !contact->count ||
	    contact->count > WEFT_CONTACT_IPS)
		return false;
	for (uint32_t i = 0; i < contact->count; i++)
		if (!wl_ip_is_unicast(contact->ips[i]))
			return false;
	return true;
}

int weft_peer_get_contact(struct weft_ep *ep, const struct weft_contact *contact,
			  struct weft_peer **out)
{
	if (!ep || !contact_valid(contact) || !out)
		return -EINVAL;
	wl_lock(ep->domain);
	return give(ep->domain, get_by_contact(ep, contact, out), out);
}

int weft_peer_get_sibling(struct weft_peer *peer, uint32_t id, struct weft_peer **out)
{
	if (!peer || !wl_id_valid(id) || !out)
		return -EINVAL;
	wl_lock(peer->ep->domain);
	return give(peer->ep->domain, get_sibling(wl_canonical(peer), id, out), out);
}

int weft_peer_contact(struct weft_peer *peer, struct weft_contact *contact)
{
	const struct conn *conn;

	if (!peer || !contact)
		return -EINVAL;
	wl_lock(peer->ep->domain);
	peer = wl_canonical(peer);
	if (!peer->node)
		return wl_leave(peer->ep->domain, -ENOTCONN);
	*contact = contact_of(peer);
	contact->node = peer->node;
	conn = open_conn(peer);
	if (conn && wl_vc_peer_ip(&conn->vc))
		wl_contact_add(contact, wl_vc_peer_ip(&conn->vc));
	return wl_leave(peer->ep->domain, 0);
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

struct weft_peer *weft_peer_base(struct weft_peer *peer)
{
	struct weft_domain *domain;

	if (unlikely(!peer))
		return NULL;
	domain = peer->ep->domain;
	wl_lock(domain);
	peer = wl_canonical(peer);
	if (unlikely(peer->base))
		peer = wl_canonical(peer->base);
	wl_unlock(domain);
	return peer;
}

int weft_peer_fellows(struct weft_peer *peer)
{
	struct weft_domain *domain;
	uint32_t first;
	struct vc *vc;
	int count = 0;

	if (!peer)
		return -EINVAL;
	domain = peer->ep->domain;
	wl_lock(domain);
	peer = wl_canonical(peer);
	first = weft_peer_base(peer)->name.id;
	for (uint32_t i = 0; (vc = wl_vc_next(&domain->paths, &i));) {
		const struct conn *conn = wl_conn_of(vc);

		count += conn->ep == peer->ep && conn->peer != peer && vc->state != VC_CONNECTING &&
			 conn->peer->node == peer->node &&
			 conn->peer->name.id - conn->offset == first;
	}
	return wl_leave(domain, count);
}

void *weft_peer_ep_context(const struct weft_peer *peer)
{
	return peer ? peer->ep->context : NULL;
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
	*info = (struct weft_peer_info){
		.name = handle->name,
		.node = peer->reached ? peer->node : 0,
	};
	if (!peer->conn) {
		info->state = peer->state;
		info->error = peer->state == WEFT_PEER_FAILED ? peer->error : 0;
	} else if (peer->conn->vc.state == VC_CONNECTING || peer->conn->vc.setting_up) {
		info->state = WEFT_PEER_CONNECTING;
	} else {
		info->state = WEFT_PEER_CONNECTED;
		info->path = wl_vc_via(&peer->conn->vc);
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
	if (!peer)
		return -EINVAL;
	wl_lock(peer->ep->domain);
	if (wl_in_callback(peer->ep->domain))
		return wl_leave(peer->ep->domain, -EDEADLK);
	wl_conns_drop(wl_canonical(peer), -ECANCELED);
	return wl_leave(peer->ep->domain, 0);
}
