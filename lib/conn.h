/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Peers, their connections, and the paths that carry them.
 *
 * A connection is freed only by its own service in a poll, or by a call that
 * callbacks may not make. So it outlives any callback made on its behalf.
 */
#ifndef LIB_CONN_H
#define LIB_CONN_H

#include "domain.h"
#include "frame.h"

struct weft_peer {
	struct weft_ep *ep;
	struct conn *conn;	/* the first of its chain; an alias has none */
	struct weft_peer *alias_of;
	void *context;
	uint64_t node;
	struct hash_node by_name;
	struct hash_node by_node;
	struct weft_name name;
	int16_t error;
	uint8_t state;		/* enum weft_peer_state */
	bool inject_waits;	/* an inject was turned away by the connect under way */
};

enum conn_state {
	CONN_OPEN,
	CONN_CONNECTING,
	CONN_DRAINING,		/* the VC has closed, but not all that came has been taken */
	CONN_BROKEN,		/* it ends at its next service */
};

struct conn {
	struct weft_peer *peer;
	struct weft_ep *ep;
	struct conn *older;	/* the next in the peer's chain */
	struct link link;	/* in domain->busy, if @scheduled */

	/* Each of its operations is in one of these. The first three wait their turn. */
	struct list queue;	/* the caller's, in the order given */
	struct list replies;	/* with a control frame to write */
	struct list bulk;	/* with the payload of a matched message to move */
	struct list waiting;	/* for the peer, or for the module */
	struct list unconfirmed;	/* for the path to say that the peer has them */

	/* The frame that is coming in */
	struct split *split;	/* the first part of its header */
	struct op *sink;	/* its payload goes here, or to @filling, or nowhere */
	struct arrival *filling;
	uint32_t remaining;

	uint32_t vc;		/* 0 if it has none */
	union {
		struct mailbox *mailbox;
		struct {
			struct list backlog;
			uint32_t sent;
			uint32_t acked;
			uint32_t asked;	/* where the latest signal is */
			uint8_t ip[16];	/* by which the VC reaches the peer */
		} wire;
	};
	struct verbs_conn *verbs;	/* beside a wire VC, or NULL */
	uint32_t started;	/* the caller's operations that have left @queue but not ended */
	uint32_t held;		/* arrivals that point here */
	int16_t error;
	uint16_t pieces;	/* of one-sided operations, in flight */
	uint8_t signals;	/* completions that the wire path has asked for */
	uint8_t state;		/* enum conn_state */
	uint8_t via;		/* enum weft_path; WEFT_VIA_ANY until a path has it */
	bool throttled;		/* the peer has asked for offers */
	bool behind;		/* its input waits for an older connection's */
	bool scheduled;
	bool paused;		/* its operations wait for the verbs path, which is forced */
	bool switched;		/* the peer's stream has moved to that path */
	bool greeted:1;		/* the peer has proposed it */
	bool partial:1;		/* the first of @queue has written part of a frame */
	bool throttle_wanted:1;
	bool throttle_told:1;
};

/*
 * Anything that may have to wait says how: with WAIT_EVENT if something will
 * schedule the connection or the domain, or WAIT_RETRY if it must be tried again.
 */
#define WAIT_EVENT	(-EAGAIN)
#define WAIT_RETRY	(-EBUSY)

static inline bool wl_waits(int result)
{
	return result == WAIT_EVENT || result == WAIT_RETRY;
}

/* A path carries one stream of bytes each way. It hands what comes to wl_input(). */
struct path {
	uint32_t eager_max;	/* longer messages are offered */
	uint32_t write_max;	/* bytes of payload, beside a header, in one write */
	uint32_t window_min;	/* shorter offers are streamed, not read through a window */

	/* WAIT_RETRY leaves things as they were. */
	int (*open)(struct conn *conn, const struct weft_rx_open *open);
	void (*close)(struct conn *conn);
	/* Takes all @len bytes or none. @flags are the operation's. */
	int (*write)(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		     uint32_t flags);
	/* Takes in what has come. Returns whether some is left, having arranged to go on. */
	bool (*service)(struct conn *conn);
	/* Ends @op once the peer has what has been written. NULL if writing is enough. */
	void (*confirm)(struct conn *conn, struct op *op);
};

extern const struct path wl_local_path, wl_wire_path, wl_verbs_path;

static inline const struct path *wl_path(const struct conn *conn)
{
	if (conn->via == WEFT_VIA_LOCAL)
		return &wl_local_path;
	return conn->via == WEFT_VIA_WIRE ? &wl_wire_path : &wl_verbs_path;
}

static wl_inline struct weft_traffic *wl_traffic(const struct conn *conn)
{
	return &conn->ep->domain->device.ctl->traffic[conn->via - 1];
}

static inline struct conn *wl_conn_at(const struct weft_domain *domain, uint32_t vc)
{
	struct conn *conn = NULL;

	if (WEFT_VC_INDEX(vc) < domain->conn_slots)
		conn = domain->conns[WEFT_VC_INDEX(vc)];
	return conn && conn->vc == vc ? conn : NULL;
}

static wl_inline struct weft_peer *wl_canonical(struct weft_peer *peer)
{
	while (unlikely(peer->alias_of))
		peer = peer->alias_of;
	return peer;
}

static inline bool wl_connected(const struct weft_peer *peer)
{
	return peer->conn && peer->conn->state == CONN_OPEN;
}

/* peer.c */

int wl_peers_init(struct weft_ep *ep);
void wl_peers_disconnect(struct weft_ep *ep, int status);
void wl_peers_destroy(struct weft_ep *ep);
/* Frees a forgetful endpoint's peer, if it has no connection and no context. */
void wl_peer_forget(struct weft_peer *peer);
struct weft_peer *wl_peer_at(struct weft_ep *ep, uint64_t node, uint32_t id);
void wl_peer_set_node(struct weft_peer *peer, uint64_t node);
/* Finds or makes the peer that has connected to @ep. */
int wl_peer_accept(struct weft_ep *ep, const struct weft_rx_open *open, struct weft_peer **peer);
void wl_peer_learn_names(struct weft_peer *peer, const struct weft_rx_open *open);
void wl_peer_merge(struct weft_peer *alias, struct weft_peer *peer);

/* connect.c */

/* Gives the connection that an operation on @peer takes, starting one if need be. */
int wl_conn_get(struct weft_peer *peer, struct conn **conn);
/* These two take entries of the receive ring. WAIT_RETRY leaves the entry there. */
int wl_conn_opened(struct weft_domain *domain, uint32_t vc, const struct weft_rx_open *open);
void wl_conn_closed(struct conn *conn, const struct weft_rx_close *close);
void wl_conns_merge(struct weft_peer *alias, struct weft_peer *peer);
struct conn *wl_conn_open_to(const struct weft_peer *peer);
/* Once it no longer is, this tells the endpoint that the peer has connected. */
bool wl_conn_is_behind(struct conn *conn);
/* For a connect that has no VC. It may be gone on return. */
void wl_conn_redial(struct conn *conn);
/* Ends it, and tells of that. */
void wl_conn_end(struct conn *conn);
/* Ends all of @peer's, with @status for their operations, and calls no hook. */
void wl_conns_drop(struct weft_peer *peer, int status);

/* conn.c */

void wl_conn_schedule(struct conn *conn);
void wl_conn_retry(struct conn *conn);
void wl_conn_fail(struct conn *conn, int error);
void wl_conns_service(struct weft_domain *domain);
/* Writes @frame, if any, and then its payload: @op's bytes from op->moved. */
int wl_conn_write(struct conn *conn, const struct long_frame *frame, const struct op *op,
		  size_t len);
/* Sends @frame, which has no payload, in its turn. */
int wl_conn_say(struct conn *conn, const struct long_frame *frame);

/* input.c */

/* Returns how much it took. The rest must be offered again, first. */
size_t wl_input(struct conn *conn, const uint8_t *bytes, size_t len);
/* A short cut for just one small message. Returns whether it took all; if not, it took none. */
bool wl_input_one(struct conn *conn, const uint8_t *bytes, size_t len);

#endif /* LIB_CONN_H */
