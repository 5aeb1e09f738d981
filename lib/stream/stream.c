// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a byte stream: options, listening, connecting and closing. */
#include <stdlib.h>

#include "msg/peer.h"
#include "msg/wake.h"
#include "stream/stream.h"

static bool option_valid(unsigned int option, size_t value)
{
	if (option == WEFT_STREAM_SEND_SIZE || option == WEFT_STREAM_RECV_SIZE)
		return value >= WEFT_STREAM_SIZE_MIN && value <= WEFT_STREAM_SIZE_MAX;
	return option < STREAM_OPTIONS && value >= WEFT_STREAM_DEPTH_MIN &&
	       value <= WEFT_STREAM_DEPTH_MAX;
}

static struct weft_stream *create(struct weft_domain *domain)
{
	struct weft_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return NULL;
	stream->domain = domain;
	stream->option[WEFT_STREAM_SEND_SIZE] = WEFT_STREAM_SIZE_DEFAULT;
	stream->option[WEFT_STREAM_RECV_SIZE] = WEFT_STREAM_SIZE_DEFAULT;
	stream->option[WEFT_STREAM_SEND_DEPTH] = WEFT_STREAM_DEPTH_DEFAULT;
	stream->option[WEFT_STREAM_RECV_DEPTH] = WEFT_STREAM_DEPTH_DEFAULT;
	domain->objects++;
	return stream;
}

static void attach(struct weft_stream *stream, struct weft_peer *peer)
{
	stream->peer = peer;
	stream->remote = peer->name;
	peer->context = stream;
}

static void detach(struct weft_stream *stream)
{
	stream->peer->context = NULL;
	stream->peer = NULL;
}

static void leave_backlog(struct weft_stream *stream)
{
	list_remove(&stream->listener->backlog, &stream->link);
	stream->listener->backlog_room++;
	stream->listener = NULL;
}

static void free_ring(struct weft_stream *stream)
{
	if (stream->pinned)
		wl_dereg(&stream->domain->paths.device, stream->key);
	free(stream->ring);
	free(stream->lens);
	stream->pinned = false;
	stream->ring = NULL;
	stream->lens = NULL;
}

static int make_ring(struct weft_stream *stream)
{
	/* These hold until the peer's terms are known, which its first puts may overtake. */
	stream->in.window = stream->option[WEFT_STREAM_RECV_SIZE];
	stream->in.depth = stream->option[WEFT_STREAM_RECV_DEPTH];
	/* Zeroed, since a peer can claim to have written what it has not. */
	stream->ring = calloc(stream->in.window, 1);
	stream->lens = calloc(stream->in.depth, sizeof(*stream->lens));
	if (stream->ring && stream->lens)
		return 0;
	free_ring(stream);
	return -ENOMEM;
}

static void leave_port(struct weft_stream *stream)
{
	struct port *port = stream->port;

	stream->port = NULL;
	if (!port || --port->users)
		return;
	weft_ep_close(port->ep);
	free(port);
}

/* @stream has no connection. In a callback, its port has a listener and so stays open. */
static void destroy(struct weft_stream *stream)
{
	if (stream->listener)
		leave_backlog(stream);
	leave_port(stream);
	free_ring(stream);
	wl_waitable_destroy(stream->domain, &stream->waitable);
	stream->domain->objects--;
	free(stream);
}

int wl_stream_say(struct weft_peer *peer, enum stream_kind kind, uint64_t tag, uint64_t data)
{
	struct weft_op op = {
		.flags = WEFT_OP_DATA | WEFT_OP_SILENT,
		.kind = kind,
		.tag = tag,
		.data = data,
	};

	/* A send to a peer that has gone would call whoever has its id now. */
	return wl_stream_connected(peer) ? weft_sendv(peer, &op) : -EPIPE;
}

void wl_stream_report(struct weft_stream *stream, enum weft_peer_state state)
{
	void (*changed)(void *context, enum weft_peer_state state, int error) = stream->changed;

	if (state > WEFT_PEER_CONNECTED)
		stream->changed = NULL;
	if (changed)
		changed(stream->context, state, state == WEFT_PEER_FAILED ? stream->error : 0);
}

static struct conn *own_conn(const struct weft_stream *stream)
{
	struct conn *conn = stream->peer ? stream->peer->conn : NULL;

	while (conn && conn->behind)
		conn = conn->older;
	return conn;
}

void wl_stream_fail(struct weft_stream *stream, int error)
{
	struct conn *conn = own_conn(stream);

	stream->error = stream->error ?: error;
	if (stream->state != STREAM_OPEN)
		stream->state = STREAM_FAILED;
	if (conn)
		wl_vc_fail(&conn->vc, error);
}

/* Connection data */

static int send_terms(struct weft_stream *stream, enum stream_kind kind)
{
	struct iovec ring = { stream->ring, stream->option[WEFT_STREAM_RECV_SIZE] };
	struct iovec iov = { &stream->ours, sizeof(stream->ours) };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .flags = WEFT_OP_SILENT, .kind = kind };
	const struct conn *conn = stream->peer->conn;

	if (!wl_stream_connected(stream->peer))
		return -ECONNRESET;
	/* As a window, the ring needs no memlock allowance. */
	if (!stream->pinned && wl_path_favours_puts(&conn->vc))
		stream->pinned = !wl_reg(&stream->domain->paths.device, &ring, 1,
					 WEFT_MR_WRITE | WEFT_MR_WINDOW, 0, &stream->key);
	stream->ours = (struct stream_terms){
		.version = STREAM_VERSION,
		.flags = stream->pinned ? STREAM_HAS_KEY : 0,
		.send_size = htobe32(stream->option[WEFT_STREAM_SEND_SIZE]),
		.recv_size = htobe32(stream->option[WEFT_STREAM_RECV_SIZE]),
		.send_depth = htobe32(stream->option[WEFT_STREAM_SEND_DEPTH]),
		.recv_depth = htobe32(stream->option[WEFT_STREAM_RECV_DEPTH]),
		.key = stream->pinned ? htobe64(stream->key) : 0,
	};
	return weft_sendv(stream->peer, &op);
}

static int read_terms(struct stream_terms *terms, size_t len)
{
	if (len && terms->version != STREAM_VERSION)
		return -EPROTONOSUPPORT;
	terms->send_size = be32toh(terms->send_size);
	terms->recv_size = be32toh(terms->recv_size);
	terms->send_depth = be32toh(terms->send_depth);
	terms->recv_depth = be32toh(terms->recv_depth);
	terms->key = be64toh(terms->key);
	if (len < sizeof(*terms) || len > STREAM_TERMS_MAX ||
	    !option_valid(WEFT_STREAM_SEND_SIZE, terms->send_size) ||
	    !option_valid(WEFT_STREAM_RECV_SIZE, terms->recv_size) ||
	    !option_valid(WEFT_STREAM_SEND_DEPTH, terms->send_depth) ||
	    !option_valid(WEFT_STREAM_RECV_DEPTH, terms->recv_depth))
		return -EPROTO;
	return 0;
}

static void open_flows(struct weft_stream *stream)
{
	const struct stream_terms *theirs = &stream->theirs;

	stream->out.window = min_size(stream->option[WEFT_STREAM_SEND_SIZE], theirs->recv_size);
	stream->out.depth = min_size(stream->option[WEFT_STREAM_SEND_DEPTH], theirs->recv_depth);
	stream->in.window = min_size(stream->option[WEFT_STREAM_RECV_SIZE], theirs->send_size);
	stream->in.depth = min_size(stream->option[WEFT_STREAM_RECV_DEPTH], theirs->send_depth);
	stream->state = STREAM_OPEN;
	wl_stream_give_credit(stream);
}

static void refuse_terms(struct weft_stream *stream, int error)
{
	wl_stream_say(stream->peer, STREAM_REFUSE,
		      error == -EPROTO ? STREAM_BAD_TERMS : STREAM_BAD_VERSION, 0);
	wl_stream_fail(stream, error);
}

static bool terms_came(struct weft_completion *completion)
{
	struct weft_stream *stream = completion->context;
	int err;

	if (completion->status && completion->status != -EMSGSIZE)
		return false;
	err = read_terms(&stream->theirs, completion->len + completion->lost);
	if (err) {
		refuse_terms(stream, err);
	} else if (stream->state == STREAM_GREETING) {
		stream->state = STREAM_INCOMING;
		wl_stream_report(stream->listener, WEFT_PEER_CONNECTING);
	} else if (stream->state == STREAM_DIALLING) {
		open_flows(stream);
		wl_stream_report(stream, WEFT_PEER_CONNECTED);
	}
	return false;
}

static int take_terms(struct weft_stream *stream, struct weft_arrival *arrival)
{
	struct iovec iov = { &stream->theirs, sizeof(stream->theirs) };
	struct weft_op op = { .iov = &iov, .iov_count = 1, .context = stream, .done = terms_came };

	if (wl_stream_is_plain(arrival))
		return weft_arrival_recv(arrival, &op);
	refuse_terms(stream, -EPROTO);
	weft_arrival_discard(arrival);
	return 0;
}

/* The endpoint's hooks */

static void take_hello(struct port *port, struct weft_arrival *arrival)
{
	struct weft_stream *listener = port->listener, *stream;

	if (!listener || !listener->backlog_room || arrival->kind != STREAM_HELLO) {
		if (arrival->kind == STREAM_HELLO)
			wl_stream_say(arrival->peer, STREAM_REFUSE, STREAM_UNWANTED, 0);
		weft_arrival_discard(arrival);
		return;
	}
	stream = create(listener->domain);
	if (!stream)
		return;

	memcpy(stream->option, listener->option, sizeof(stream->option));
	stream->state = STREAM_GREETING;
	stream->port = port;
	port->users++;
	stream->listener = listener;
	listener->backlog_room--;
	list_append(&listener->backlog, &stream->link);
	attach(stream, arrival->peer);
	if (take_terms(stream, arrival)) {
		detach(stream);
		destroy(stream);
	}
}

static void take_refusal(struct weft_stream *stream, uint64_t why)
{
	stream->error = why == STREAM_UNWANTED ? -ECONNREFUSED :
			why == STREAM_BAD_VERSION ? -EPROTONOSUPPORT : -EPROTO;
	if (stream->state != STREAM_OPEN)
		stream->state = STREAM_FAILED;
	wl_stream_report(stream, WEFT_PEER_FAILED);
}

void wl_stream_take_greeting(void *port, struct weft_arrival *arrival)
{
	struct weft_stream *stream = arrival->peer->context;

	if (!stream) {
		take_hello(port, arrival);
	} else if (stream->state == STREAM_DIALLING && arrival->kind == STREAM_WELCOME) {
		take_terms(stream, arrival);
	} else {
		if (arrival->kind == STREAM_REFUSE)
			take_refusal(stream, arrival->tag);
		else
			wl_stream_fail(stream, -EPROTO);
		weft_arrival_discard(arrival);
	}
}

static void on_put(struct weft_peer *peer, const struct weft_rx_write *write)
{
	struct weft_stream *stream = peer->context;

	if (stream)
		wl_stream_take_put(stream, write);
}

static void on_state(void *port, struct weft_peer *peer, enum weft_peer_state state, int error)
{
	struct weft_stream *stream = peer->context;

	if (!stream)
		return;
	if (state == WEFT_PEER_CONNECTED) {
		error = stream->state == STREAM_DIALLING ? send_terms(stream, STREAM_HELLO) : 0;
		if (error)
			wl_stream_fail(stream, error);
		return;
	}

	detach(stream);
	stream->error = stream->error ?: error;
	if (stream->state == STREAM_DIALLING || stream->state == STREAM_GREETING ||
	    stream->state == STREAM_INCOMING) {
		stream->error = stream->error ?: stream->state == STREAM_DIALLING ? -ECONNREFUSED :
										    -ECONNRESET;
		stream->state = STREAM_FAILED;
	}
	if (stream->listener)
		destroy(stream);
	else
		wl_stream_report(stream, stream->error ? WEFT_PEER_FAILED : WEFT_PEER_DISCONNECTED);
}

static int open_port(struct weft_stream *stream, const struct weft_name *name)
{
	struct port *port = calloc(1, sizeof(*port));
	struct weft_ep_attr attr = {
		.name = *name,
		.hooks = { .arrival = wl_stream_arrival, .state = on_state },
		.context = port,
	};
	int err = port ? weft_ep_open(stream->domain, &attr, &port->ep) : -ENOMEM;

	if (err) {
		free(port);
		return err;
	}
	port->ep->on_put = on_put;
	port->ep->forgetful = true;
	port->users = 1;
	stream->port = port;
	return 0;
}

/* The calls */

int weft_stream_open(struct weft_domain *domain, struct weft_stream **out)
{
	struct weft_stream *stream;

	if (!domain || !out)
		return -EINVAL;
	wl_lock(domain);
	stream = create(domain);
	if (stream)
		*out = stream;
	return wl_leave(domain, stream ? 0 : -ENOMEM);
}

int weft_stream_set(struct weft_stream *stream, enum weft_stream_option option, size_t value)
{
	if (!stream || !option_valid(option, value))
		return -EINVAL;
	wl_lock(stream->domain);
	if (stream->state != STREAM_NEW && stream->state != STREAM_INCOMING)
		return wl_leave(stream->domain, -EISCONN);
	stream->option[option] = value;
	return wl_leave(stream->domain, 0);
}

int weft_stream_get(struct weft_stream *stream, enum weft_stream_option option, size_t *value)
{
	if (!stream || (unsigned int)option >= STREAM_OPTIONS || !value)
		return -EINVAL;
	wl_lock(stream->domain);
	*value = stream->option[option];
	return wl_leave(stream->domain, 0);
}

int weft_stream_watch(struct weft_stream *stream,
		      void (*changed)(void *context, enum weft_peer_state state, int error),
		      void *context)
{
	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	stream->changed = changed;
	stream->context = context;
	return wl_leave(stream->domain, 0);
}

int weft_stream_names(struct weft_stream *stream, struct weft_name *local, struct weft_name *remote)
{
	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	if (!stream->port || (remote && stream->state == STREAM_LISTENING))
		return wl_leave(stream->domain, -ENOTCONN);
	if (local)
		*local = stream->port->ep->name;
	if (remote)
		*remote = stream->remote;
	return wl_leave(stream->domain, 0);
}

static int listen_on(struct weft_stream *stream, const struct weft_name *name, unsigned int backlog)
{
	struct weft_ep *ep = wl_ep_find(stream->domain, name->id);
	struct port *port = ep && ep->on_put == on_put ? ep->context : NULL;
	int err;

	if (stream->state != STREAM_NEW)
		return -EISCONN;
	/* The streams of a listener that has closed keep its endpoint. */
	if (port && port->serves && !port->listener) {
		stream->port = port;
		port->users++;
	} else {
		err = open_port(stream, name);
		if (err)
			return err;
	}
	stream->port->listener = stream;
	stream->port->serves = true;
	stream->backlog_room = backlog ?: WEFT_STREAM_BACKLOG_DEFAULT;
	stream->state = STREAM_LISTENING;
	return 0;
}

int weft_stream_listen(struct weft_stream *stream, const struct weft_name *name,
		       unsigned int backlog)
{
	if (!stream || !name || backlog > WEFT_STREAM_BACKLOG_MAX)
		return -EINVAL;
	wl_lock(stream->domain);
	return wl_leave(stream->domain, listen_on(stream, name, backlog));
}

struct weft_stream *wl_stream_next_incoming(struct weft_stream *listener)
{
	struct weft_stream *stream = list_first(&listener->backlog, struct weft_stream);

	while (stream && stream->state != STREAM_INCOMING)
		stream = list_after(&listener->backlog, stream);
	return stream;
}

struct request_wait {
	struct weft_stream *listener;
	struct weft_stream **out;
};

static int take_incoming(void *arg)
{
	const struct request_wait *wait = arg;
	struct weft_stream *stream = wl_stream_next_incoming(wait->listener);

	if (!stream)
		return -EAGAIN;
	leave_backlog(stream);
	*wait->out = stream;
	return 0;
}

int weft_stream_incoming(struct weft_stream *listener, struct weft_stream **out, int timeout_ms)
{
	struct request_wait wait = { listener, out };
	int err = -EINVAL;

	if (!listener || !out)
		return -EINVAL;
	wl_lock(listener->domain);
	if (listener->state == STREAM_LISTENING)
		err = wl_stream_wait(listener, take_incoming, &wait, timeout_ms);
	return wl_leave(listener->domain, err);
}

int weft_stream_accept(struct weft_stream *stream)
{
	int err;

	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	if (stream->state != STREAM_INCOMING)
		return wl_leave(stream->domain,
				stream->state == STREAM_FAILED ? stream->error : -EINVAL);
	err = make_ring(stream) ?: send_terms(stream, STREAM_WELCOME);
	if (err)
		free_ring(stream);
	else
		open_flows(stream);
	return wl_leave(stream->domain, err);
}

static int dial(struct weft_stream *stream, const struct weft_name *to)
{
	static const struct weft_name any;
	struct weft_peer *peer;
	int err = make_ring(stream) ?: open_port(stream, &any);

	if (!err)
		err = weft_peer_get(stream->port->ep, to, &peer);
	if (!err)
		err = weft_peer_connect(peer);
	if (err) {
		leave_port(stream);
		free_ring(stream);
		return err;
	}
	attach(stream, peer);
	stream->state = STREAM_DIALLING;
	return 0;
}

static int has_connected(void *arg)
{
	const struct weft_stream *stream = arg;

	if (stream->state == STREAM_DIALLING)
		return -EAGAIN;
	return stream->state == STREAM_FAILED ? stream->error : 0;
}

int weft_stream_connect(struct weft_stream *stream, const struct weft_name *to, int timeout_ms)
{
	int err;

	if (!stream || (to && !wl_name_valid(to)))
		return -EINVAL;
	wl_lock(stream->domain);
	if (wl_in_callback(stream->domain) ||
	    (timeout_ms && lock_is_nested(&stream->domain->lock)))
		err = -EDEADLK;
	else if (stream->state == STREAM_NEW)
		err = to ? dial(stream, to) : -EINVAL;
	else
		err = to || stream->state == STREAM_LISTENING || stream->state == STREAM_INCOMING ?
		      -EISCONN : 0;
	if (!err)
		err = wl_stream_wait(stream, has_connected, stream, timeout_ms);
	return wl_leave(stream->domain, err == -EAGAIN ? -EINPROGRESS : err);
}

static void hang_up(struct weft_stream *stream)
{
	struct weft_peer *peer = stream->peer;
	struct conn *conn = own_conn(stream);

	if (conn && conn != peer->conn) {
		detach(stream);
		wl_conn_end(conn);
	} else if (peer) {
		wl_conns_drop(peer, -ECANCELED);
		detach(stream);
		wl_peer_forget(peer);
	}
	destroy(stream);
}

int weft_stream_close(struct weft_stream *stream)
{
	struct weft_stream *request;
	struct weft_domain *domain;

	if (!stream)
		return -EINVAL;
	domain = stream->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);
	if (stream->callers)
		return wl_leave(domain, -EBUSY);

	if (stream->state == STREAM_LISTENING)
		stream->port->listener = NULL;
	while ((request = list_pop(&stream->backlog, struct weft_stream))) {
		request->listener = NULL;
		hang_up(request);
	}
	hang_up(stream);
	return wl_leave(domain, 0);
}

int weft_stream_reject(struct weft_stream *stream)
{
	bool incoming;

	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	incoming = stream->state == STREAM_INCOMING ||
		   (stream->state == STREAM_FAILED && !stream->ring);
	wl_unlock(stream->domain);
	return incoming ? weft_stream_close(stream) : -EINVAL;
}
