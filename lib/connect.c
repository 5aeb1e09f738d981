// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The start and the end of connections.
 *
 * A peer has a chain of them, and new operations take the first. Usually that is
 * all. There are more while connects cross, and while one that has been replaced
 * gives up what it still holds. The module settles which VC stands, so a connect
 * is never abandoned here: the peer may already have written to it.
 */
#include <stdlib.h>

#include "verbs.h"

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

	while (*at && (*at)->state == CONN_CONNECTING)
		at = &(*at)->older;
	conn->older = *at;
	*at = conn;
}

static struct conn *newest(struct conn *conn, enum conn_state state)
{
	while (conn && conn->state != state)
		conn = conn->older;
	return conn;
}

struct conn *wl_conn_open_to(const struct weft_peer *peer)
{
	return newest(peer->conn, CONN_OPEN);
}

static int make_slot(struct weft_domain *domain, uint32_t vc)
{
	uint32_t slots = max_size(domain->conn_slots, 16);
	struct conn **conns;

	if (WEFT_VC_INDEX(vc) < domain->conn_slots)
		return 0;
	while (slots <= WEFT_VC_INDEX(vc))
		slots *= 2;
	conns = realloc(domain->conns, slots * sizeof(void *));
	if (!conns)
		return -ENOMEM;
	memset(conns + domain->conn_slots, 0, (slots - domain->conn_slots) * sizeof(void *));
	domain->conns = conns;
	domain->conn_slots = slots;
	return 0;
}

static void close_handle(struct weft_domain *domain, uint32_t vc, bool abort)
{
	struct weft_vc_handle args = { .vc = vc, .flags = abort ? WEFT_CLOSE_ABORT : 0 };

	wl_ioctl(&domain->device, WEFT_IOC_VC_CLOSE, &args);
}

static void close_vc(struct conn *conn)
{
	struct weft_domain *domain = conn->ep->domain;

	if (!conn->vc)
		return;
	close_handle(domain, conn->vc, conn->state == CONN_BROKEN);
	domain->conns[WEFT_VC_INDEX(conn->vc)] = NULL;
	domain->pieces -= conn->pieces;
	conn->vc = 0;
}

static int dial(struct conn *conn)
{
	struct weft_domain *domain = conn->ep->domain;
	struct weft_vc_connect args = {
		.id = conn->ep->name.id,
		.path = domain->path == WEFT_VIA_VERBS ? WEFT_PATH_WIRE : domain->path,
		.peer = wl_addr(&conn->peer->name),
	};
	int err = wl_call(&domain->device, WEFT_IOC_VC_CONNECT, &args);

	if (err)
		return err;
	err = make_slot(domain, args.vc);
	if (err) {
		close_handle(domain, args.vc, true);
		return err;
	}
	conn->vc = args.vc;
	domain->conns[WEFT_VC_INDEX(args.vc)] = conn;
	return 0;
}

static struct conn *create(struct weft_peer *peer)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->peer = peer;
		conn->ep = peer->ep;
		conn->state = CONN_CONNECTING;
	}
	return conn;
}

int wl_conn_get(struct weft_peer *peer, struct conn **out)
{
	struct conn *conn = peer->conn;

	if (peer->ep->closing || peer->ep->domain->dead)
		return -ESHUTDOWN;
	if (conn && (conn->state == CONN_OPEN || conn->state == CONN_CONNECTING)) {
		*out = conn;
		return 0;
	}
	if (!peer->ep->enabled)
		return -ENOTCONN;
	conn = create(peer);
	if (!conn)
		return -ENOMEM;

	/* Any other failure is reported as those that take longer are. */
	conn->error = dial(conn);
	if (conn->error == -ENOMEM) {
		free(conn);
		return -ENOMEM;
	}
	if (conn->error)
		wl_conn_schedule(conn);
	peer->inject_waits = false;
	chain(conn);
	*out = conn;
	return 0;
}

/* @from has never been open, so all its operations are queued. */
static void hand_over(struct conn *from, struct conn *to)
{
	struct op *op;

	while ((op = list_first(&from->queue, struct op))) {
		op->conn = to;
		wl_op_move(op, &to->queue);
	}
	wl_conn_schedule(to);
}

void wl_conns_merge(struct weft_peer *alias, struct weft_peer *peer)
{
	struct conn *conn;

	while ((conn = alias->conn)) {
		struct conn *first = peer->conn, **at = &peer->conn;
		bool live = first && (first->state == CONN_OPEN || first->state == CONN_CONNECTING);

		alias->conn = conn->older;
		conn->peer = peer;
		if (conn->state == CONN_CONNECTING && live)
			hand_over(conn, first);
		while (*at && (live || conn->state != CONN_CONNECTING))
			at = &(*at)->older;
		conn->older = *at;
		*at = conn;
	}
}

static void tell(struct weft_peer *peer, enum weft_peer_state state, int error)
{
	if (peer->ep->hooks.state)
		peer->ep->hooks.state(peer->ep->context, peer, state, error);
}

bool wl_conn_is_behind(struct conn *conn)
{
	if (!conn->behind)
		return false;
	for (const struct conn *older = conn->older; older; older = older->older)
		if (older->state != CONN_CONNECTING)
			return true;
	conn->behind = false;
	tell(conn->peer, WEFT_PEER_CONNECTED, 0);
	return false;
}

/* The peer's node has answered. */
static void identify(struct weft_peer *peer, uint64_t node)
{
	struct weft_peer *known = wl_peer_at(peer->ep, node, peer->name.id);

	if (known == peer)
		return;
	/* Its name has passed to another node. */
	for (struct conn *conn = peer->conn; conn; conn = conn->older)
		if (conn->state == CONN_OPEN)
			wl_conn_fail(conn, -ECONNRESET);
	if (known && !peer->ep->forgetful)
		wl_peer_merge(peer, known);
	else
		wl_peer_set_node(peer, node);
}

static void try_verbs(struct conn *conn, uint64_t node)
{
	struct weft_domain *domain = conn->ep->domain;

	conn->paused = domain->path == WEFT_VIA_VERBS;
	if ((conn->paused || node != domain->device.node) && wl_verbs_start(conn, conn->paused) &&
	    conn->paused)
		wl_conn_fail(conn, -EXDEV);
}

static int start(struct conn *conn, const struct weft_rx_open *open)
{
	const struct path *path = open->path == WEFT_PATH_LOCAL ? &wl_local_path : &wl_wire_path;
	int err = path->open(conn, open);

	if (err == WAIT_RETRY)
		return err;
	identify(conn->peer, open->node);
	unchain(conn);
	conn->state = CONN_OPEN;
	conn->behind = true;
	chain(conn);
	if (err) {
		wl_conn_fail(conn, err);
		return 0;
	}

	conn->via = open->path;
	if (conn->via == WEFT_VIA_WIRE && conn->ep->domain->nic)
		try_verbs(conn, open->node);
	conn->peer->inject_waits &= conn->paused;
	wl_peer_learn_names(conn->peer, open);
	wl_conn_is_behind(conn);
	wl_conn_schedule(conn);
	return 0;
}

static int accept_vc(struct weft_domain *domain, uint32_t vc, const struct weft_rx_open *open)
{
	struct weft_ep *ep = wl_ep_find(domain, open->id);
	struct weft_peer *peer;
	struct conn *conn;
	int err;

	/* Freeing the id has closed the handle. */
	if (!ep || !ep->enabled || domain->rx_head < ep->enabled_at || domain->dead)
		return 0;
	err = make_slot(domain, vc) ?: wl_peer_accept(ep, open, &peer);
	if (err == -ENOSPC) {
		close_handle(domain, vc, true);
		return 0;
	}
	conn = err ? NULL : create(peer);
	if (!conn)
		return WAIT_RETRY;

	conn->vc = vc;
	domain->conns[WEFT_VC_INDEX(vc)] = conn;
	err = start(conn, open);
	if (err) {
		domain->conns[WEFT_VC_INDEX(vc)] = NULL;
		free(conn);
	}
	return err;
}

int wl_conn_opened(struct weft_domain *domain, uint32_t vc, const struct weft_rx_open *open)
{
	struct conn *conn = wl_conn_at(domain, vc);

	if (open->flags & WEFT_OPEN_ACCEPTED)
		return accept_vc(domain, vc, open);
	return conn ? start(conn, open) : 0;
}

void wl_conn_closed(struct conn *conn, const struct weft_rx_close *close)
{
	int error = -(int)close->error;

	wl_conn_schedule(conn);
	if (conn->state == CONN_CONNECTING) {
		close_vc(conn);
		conn->error = error == -EALREADY ? 0 : error ?: -ECONNRESET;
		if (error == -EALREADY)
			identify(conn->peer, close->node);
	} else if (conn->state == CONN_OPEN) {
		conn->state = CONN_DRAINING;
		conn->error = error;
	}
}

static void end_ops(struct list *list, int status)
{
	struct op *op;

	/* One that had only to say so has its message. */
	while ((op = list_first(list, struct op)))
		wl_op_finish(op, op->state == OP_ACK ? 0 : status);
}

/* It is in no chain. Once the VC is closed, the module touches no buffer. */
static void destroy(struct conn *conn, int status)
{
	if (conn->verbs)
		wl_verbs_close(conn);
	close_vc(conn);
	conn->state = CONN_BROKEN;
	if (conn->via)
		wl_path(conn)->close(conn);
	wl_arrivals_orphan(conn);
	end_ops(&conn->unconfirmed, status);
	end_ops(&conn->waiting, status);
	end_ops(&conn->bulk, status);
	end_ops(&conn->replies, status);
	end_ops(&conn->queue, status);
	if (conn->scheduled)
		list_remove(&conn->ep->domain->busy, &conn->link);
	free(conn->split);
	free(conn);
}

static const char *explain(int error)
{
	switch (error) {
	case -ECONNREFUSED:
		return "no such endpoint in this job";
	case -ENOPROTOOPT:
		return "weft is not loaded on that node, or uses another port";
	case -EPROTONOSUPPORT:
		return "that node's weft has no protocol version in common with this one";
	case -EKEYREJECTED:
		return "the cluster keys differ";
	case -ECONNRESET:
		return "it has closed or died";
	case -EXDEV:
		return "the path that was forced does not lead there";
	case -EDQUOT:
		return "a quota of the job has been reached, here or there";
	}
	return strerror(-error);
}

static void report(const struct conn *conn, int status)
{
	bool matters = conn->state == CONN_CONNECTING || conn->started || conn->queue.first ||
		       status != -ECONNRESET;
	struct weft_node_info info = {};
	char name[WEFT_NAME_STRLEN];

	weft_name_format(&conn->peer->name, name);
	if (status != -ETIMEDOUT) {
		wl_log(matters ? WL_LOG_ERROR : WL_LOG_DEBUG, "peer %s: %s", name, explain(status));
		return;
	}
	wl_ioctl(&conn->ep->domain->device, WEFT_IOC_NODE_INFO, &info);
	wl_log(WL_LOG_ERROR, "peer %s: its node does not answer on UDP port %u", name, info.port);
}

void wl_conn_end(struct conn *conn)
{
	enum weft_peer_state state = conn->error ? WEFT_PEER_FAILED : WEFT_PEER_DISCONNECTED;
	int error = conn->error, status = error ?: -ECONNRESET;
	struct weft_peer *peer = conn->peer;

	report(conn, status);
	unchain(conn);
	peer->state = state;
	peer->error = status;
	for (struct conn *other = peer->conn; other; other = other->older)
		wl_conn_schedule(other);
	destroy(conn, status);
	tell(peer, state, error);
	wl_peer_forget(peer);
}

void wl_conn_redial(struct conn *conn)
{
	struct weft_peer *peer = conn->peer;
	struct conn *heir = wl_conn_open_to(peer);

	if (heir || (peer->conn != conn && !conn->queue.first)) {
		if (heir)
			hand_over(conn, heir);
		unchain(conn);
		destroy(conn, 0);
		return;
	}

	/* The VC that it lost to has yet to be reported, or has closed already. */
	conn->error = conn->error ?: dial(conn);
	if (conn->error)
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
