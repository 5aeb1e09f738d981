/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Byte streams. A stream is a connection between an endpoint of the client's own and the
 * listener's, which all of the listener's streams share.
 */
#ifndef LIB_STREAM_STREAM_H
#define LIB_STREAM_STREAM_H

#include "msg/progress.h"
#include "stream/format.h"

#define STREAM_OPTIONS	(WEFT_STREAM_RECV_DEPTH + 1)

enum stream_state {
	STREAM_NEW,
	STREAM_LISTENING,
	STREAM_DIALLING,
	STREAM_GREETING,	/* its HELLO is coming in */
	STREAM_INCOMING,
	STREAM_OPEN,
	STREAM_FAILED,		/* before it was open */
};

/* An endpoint, and the streams that use it */
struct port {
	struct weft_ep *ep;
	struct weft_stream *listener;
	unsigned int users;
	bool serves;		/* it has had a listener */
};

/* One direction. Positions count bytes, and numbers count writes. */
struct flow {
	uint64_t head;		/* read */
	uint64_t tail;		/* written */
	uint64_t passed;	/* writes that lie before the receiver's tail */
	uint32_t window;	/* the most that tail may be ahead */
	uint32_t depth;
	bool ended;		/* the writer has said so */
	bool end_read;
};

/* A receive that is under way. Bytes that arrive in order skip the ring. */
struct reader {
	uint8_t *buf;
	size_t len;
	size_t got;
};

struct weft_stream {
	struct weft_domain *domain;
	struct port *port;
	struct weft_peer *peer;		/* NULL once the connection has ended */
	struct weft_name remote;
	enum stream_state state;
	int error;			/* why it ended, unless it was closed */
	size_t option[STREAM_OPTIONS];
	unsigned int callers;		/* in a wait */
	struct waitable waitable;
	void (*changed)(void *context, enum weft_peer_state state, int error);
	void *context;

	struct list backlog;		/* of a listener */
	unsigned int backlog_room;
	struct weft_stream *listener;	/* while this is in its backlog */
	struct link link;

	struct stream_terms ours;	/* kept here, since their send may wait its turn */
	struct stream_terms theirs;	/* in host order, once they have been checked */
	struct flow out;
	uint64_t writes;
	uint32_t stalled_at;		/* progress.turns, when the path last had no room */
	bool stalled;

	struct flow in;
	uint8_t *ring;
	uint32_t *lens;			/* of writes that came early, by number; 0 if none */
	uint32_t early;			/* how many there are */
	uint64_t key;
	bool pinned;
	uint64_t end;
	uint64_t told_head;
	uint64_t told_passed;
	bool told_end_read;
	bool owing;			/* there was no memory for telling */
	struct reader *reader;
};

/*
 * A new client may take the id of one that has closed, and so be the same peer. Its
 * connection is behind for as long as the old one has something to give.
 */
static inline bool wl_stream_connected(const struct weft_peer *peer)
{
	return peer->conn && peer->conn->vc.state == VC_OPEN && !peer->conn->behind;
}

/* Rendezvous and acknowledged messages end out of turn, so streams use neither. */
static inline bool wl_stream_is_plain(struct weft_arrival *arrival)
{
	return container_of(arrival, struct arrival, seen)->type == FRAME_MESSAGE;
}

/* As wl_wait(), but EAGAIN if @timeout_ms is 0 */
static wl_inline int wl_stream_wait(struct weft_stream *stream, int (*check)(void *arg), void *arg,
				    int timeout_ms)
{
	int result;

	if (!timeout_ms) {
		result = check(arg);
		if (result != -EAGAIN)
			return result;
		wl_poll(stream->domain);
		result = check(arg);
		return result == -EAGAIN && stream->domain->dead ? -ESHUTDOWN : result;
	}
	stream->callers++;
	result = wl_wait(stream->domain, stream->domain, check, arg, timeout_ms);
	stream->callers--;
	return result;
}

/* stream.c */

/* Sends a message that needs no credit. */
int wl_stream_say(struct weft_peer *peer, enum stream_kind kind, uint64_t tag, uint64_t data);
/* Takes a message that is not an open stream's own. */
void wl_stream_take_greeting(void *port, struct weft_arrival *arrival);
/* Calls the watcher, from a poll. */
void wl_stream_report(struct weft_stream *stream, enum weft_peer_state state);
/* The peer has broken the rules. */
void wl_stream_fail(struct weft_stream *stream, int error);
struct weft_stream *wl_stream_next_incoming(struct weft_stream *listener);

/* io.c */

void wl_stream_give_credit(struct weft_stream *stream);
void wl_stream_arrival(void *port, struct weft_arrival *arrival);
void wl_stream_take_put(struct weft_stream *stream, const struct weft_rx_write *write);

#endif /* LIB_STREAM_STREAM_H */
