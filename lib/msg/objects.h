/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The structures of lib/msg: a domain, and what is opened in it.
 *
 *	domain --- endpoints --- peers --- connections --- operations
 *
 * One lock covers a domain and all of this. Public calls take the lock, and functions
 * named wl_* expect it held.
 *
 * A connection is freed only by its own turn in a poll, or by a call that callbacks may
 * not make. So a connection outlives any callback made on its behalf.
 */
#ifndef LIB_MSG_OBJECTS_H
#define LIB_MSG_OBJECTS_H

#include "base/iov.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/name.h"
#include "core/iface.h"
#include "path/path.h"

/* A thread in a wait, or a descriptor that has been through a trywait */
struct sleeper {
	struct link link;
	const void *object;	/* whose changes wake it */
	int event_fd;
	bool armed;		/* in waits.armed */
	bool fired;		/* @event_fd is readable */
	uint16_t nap_ms;	/* after which it wakes by itself, or 0 */
};

/* The descriptor of a domain, a queue or a counter. The descriptor is made on first use. */
struct waitable {
	struct sleeper sleeper;
	int epoll_fd;
	int timer_fd;		/* for retries; -1 until there is one */
	bool ticking;
	bool made;
};

/* The parts of a domain. Each is named with the file that it belongs to. */

/* progress.c */
struct progress {
	uint32_t chores;	/* CHORE_*, of msg/wake.h */
	uint32_t polls;		/* the progress thread reads this without the lock */
	uint32_t turns;		/* polls that may have found room on a path */
	struct list busy;	/* connections that need a turn */
	struct list due;	/* triggers whose thresholds have been reached */
	int64_t aged;		/* since when something has waited for wl_age_later(), or 0 */
};

/* progress.c: the state of weft_relax(), which takes no lock */
struct backoff {
	uint32_t idle;		/* polls in a row that found nothing */
	uint32_t patience;	/* how many of those it takes to yield */
	uint32_t yields;
	uint32_t switches;	/* the thread's involuntary context switches, when last asked */
};

/* wake.c and progress.c */
struct waits {
	struct list armed;	/* sleepers */
	struct list spare;
	struct waitable waitable;
	struct sleeper thread_sleeper;
	pthread_t thread;
	bool threaded;
	bool stopping;
};

/* op.c: the operations, by the index in their tickets */
struct tickets {
	struct ticket *table;
	uint32_t slots;
	uint32_t first_free;	/* @slots if there is none */
	struct op *spare;	/* one that has ended, or NULL */
};

/* credit.c: the memory of unexpected messages */
struct pool {
	uint32_t credit;	/* that each sender starts with */
	size_t bytes;
	size_t lent;		/* to all senders, beyond that credit */
	size_t soft;
	size_t hard;
	size_t limit;		/* @hard, or more while the program needs later messages */
	int64_t stall_seen;	/* when a sender was last found stopped by @limit, in ms, */
	uint32_t stall_ms;	/* and for how long none of their messages has been received */
	bool throttling;	/* some sender may have been throttled */
};

/* cq.c: the slots of weft_ctl.remote, in which the module counts what peers do here */
struct remote_counts {
	uint32_t events;	/* weft_ctl.remote_events, when it was last seen */
	struct remote_slot {
		struct weft_counter *reads, *writes;	/* a free slot has neither */
		struct weft_remote_count seen;
	} slots[WEFT_CTL_COUNTERS];
};

/* The layer above that takes the domain's datagrams. It embeds this in its own state. */
struct manager {
	/* Called in a poll, when a datagram has ended or CHORE_MANAGER is set */
	void (*progress)(struct weft_domain *domain);
	/* Called for each endpoint that closes, once its id has been freed */
	void (*leave)(struct weft_ep *ep);
};

struct weft_domain {
	struct paths paths;
	struct lock lock;
	bool locked;
	bool dead;
	bool exposed;		/* the program has let peers write */
	bool memchecked;	/* it runs under valgrind */
	uint32_t callbacks;	/* in progress, outside a poll or in one */
	struct progress progress;
	struct backoff backoff;
	struct waits waits;
	struct pool pool;
	struct tickets tickets;
	struct remote_counts remote;
	struct manager *manager;	/* or NULL */

	struct own_ips own;
	uint8_t dscp;		/* as in struct weft_id_enable */
	unsigned int objects;	/* that keep the domain from closing */
	struct hash eps;
	struct list cqs;
	struct list blocks;	/* of ids */
	struct list pending_mrs;
};

struct weft_cq {
	struct weft_domain *domain;
	struct weft_completion *entries;
	uint32_t mask;
	uint32_t head;
	uint32_t tail;
	uint32_t taken;		/* entries and reservations */
	uint32_t room;		/* what @taken may reach before the queue must grow */
	uint32_t limit;
	uint32_t reads;		/* that found entries waiting */
	uint32_t spare;		/* reservations that are the caller's */
	unsigned int users;
	unsigned int waiters;
	unsigned int signals;
	bool signalled;		/* with nobody waiting */
	struct link link;
	struct waitable waitable;
};

/* trigger.c: those that wait for a counter */
struct triggers {
	struct weft_trigger **heap;
	uint32_t count;
	uint32_t room;
	uint64_t next_age;
};

struct weft_counter {
	struct weft_domain *domain;
	uint64_t value;
	uint64_t errors;
	bool changed;		/* since the last read or trywait */
	unsigned int users;	/* endpoints, triggers, and threads that wait */
	unsigned int regions;	/* that are bound to it; while there are any, @slot is set */
	uint32_t slot;
	struct triggers triggers;
	struct waitable waitable;
};

struct weft_ep {
	struct weft_domain *domain;
	struct weft_cq *send_cq;
	struct weft_cq *recv_cq;
	struct weft_counter *counters[WEFT_EP_COUNTERS];
	struct weft_hooks hooks;
	bool (*recall)(void *context, struct weft_arrival *unexpected);
	void *context;
	struct list posted;	/* receives; while there are any, nothing is unexpected */
	struct list unexpected;
	uint32_t sends;
	uint32_t kept;		/* injects among those, going by rendezvous from a copy */
	uint32_t send_depth;
	uint32_t recvs;
	uint32_t recv_depth;
	bool enabled;
	bool closing;
	uint8_t dscp;		/* as in struct weft_id_enable */
	bool forgetful;		/* a peer has one name, and goes with its last connection */
	bool littered;		/* it may have handles that nobody wants, */
	uint32_t releases;	/* and so many that no collection has seen */
	void (*on_put)(struct weft_peer *peer, const struct weft_rx_write *write);
	struct weft_name name;
	uint64_t enabled_at;	/* earlier entries of the receive ring are a former owner's */
	uint32_t slot;		/* in weft_ctl.remote, or WEFT_COUNTER_NONE */
	struct id_block *block;
	void *manager_state;
	struct hash by_name;	/* every peer */
	struct hash by_node;	/* those whose node is known, but for aliases */
	struct hash_node node;
};

/* Why a handle is there. A later reason replaces an earlier one. */
enum hold {
	HOLD_BASE,	/* only to be the base of others */
	HOLD_MET,	/* it has connected */
	HOLD_RELEASED,
	HOLD_GOT,	/* the caller has asked for it */
};

struct weft_peer {
	struct weft_ep *ep;
	struct conn *conn;	/* the first of its chain; an alias has none */
	struct weft_peer *alias_of;
	struct weft_peer *base;	/* the first of its block of ids, or NULL */
	void *context;
	uint64_t node;
	uint8_t (*ips)[16];	/* of its contact, or NULL; with one, @node never changes */
	struct hash_node by_name;
	struct hash_node by_node;
	size_t pooled;		/* its unexpected messages' part of the pool */
	struct weft_name name;
	uint32_t epoch;		/* of the endpoint that the peer last was, or 0 */
	int16_t error;
	int16_t gap;		/* why messages to that endpoint were lost; no more may follow */
	uint8_t state;		/* enum weft_peer_state */
	uint8_t ip_count;
	uint8_t hold;		/* enum hold; that of an alias means nothing */
	bool sought:1;		/* since its release, it has been dialled for @owes_gap */
	bool kept:1;		/* a collection has found it in use */
	bool asked:1;		/* the caller has asked for it by name */
	bool reached:1;		/* @node has answered */
	bool inject_waits:1;	/* an inject was turned away by the connect under way */
	bool owes_gap:1;	/* more may follow again, behind a FRAME_GAP */
};

struct conn {
	struct vc vc;
	struct weft_peer *peer;
	struct weft_ep *ep;
	struct conn *older;	/* the next in the peer's chain */
	struct link link;	/* in progress.busy, if @scheduled */
	bool scheduled;
	bool behind;		/* its input waits for an older connection's */
	uint16_t offset;	/* of the peer's id in its block */

	/* Each of its operations is in one of these lists. The first three wait their turn. */
	struct list queue;	/* the caller's, in the order given */
	struct list replies;	/* with a control frame to write */
	struct list bulk;	/* with the payload of a matched message to move */
	struct list waiting;	/* for the peer, or for pieces to end */
	struct list unconfirmed;	/* for the path to say that the peer has them */
	uint32_t started;	/* the caller's operations that have left @queue but not ended */
	uint32_t rma_pieces;	/* of the caller's one-sided operations, in flight */
	uint8_t rma_moves;	/* WEFT_RMA_PUT or _GET if those are moves, or else 0 */
	bool partial;		/* the first of @queue has written part of a frame */

	/* recv.c: the frame that is coming in */
	struct split *split;	/* the first part of its header */
	struct op *sink;	/* its payload goes here, or to @filling, or nowhere */
	struct arrival *filling;
	uint32_t remaining;
	bool tallied;		/* it counts in the VC's tally */
	uint32_t unexpected;	/* unexpected messages that point to this connection */

	/* credit.c */
	uint32_t credit;	/* for messages to the peer; 0 until @cleared */
	uint32_t credit_max;	/* what @credit starts as */
	uint32_t lent;		/* to the peer, beyond what it started with */
	uint32_t owed;		/* the peer's credit that has been used and not returned */
	uint8_t throttled;	/* enum throttle, as the peer has asked */
	uint8_t throttle_wanted;	/* what the peer is to be asked, */
	uint8_t throttle_told;	/* and what it has been */
	bool pooling;		/* a message has gone to the pool since credit was last returned */

	/* gap.c */
	uint32_t epoch;
	bool cleared;		/* no gap stands in the way of @queue */
	bool telling;		/* a FRAME_GAP has left, which a put could overtake */
	bool lost_write;	/* the module has failed a put, ahead of telling of the VC's end */

	/* bye.c */
	bool dismissed;		/* the peer has asked for a close, */
	uint32_t bye_taken;	/* having taken this much, */
	uint32_t bye_behind;	/* when the receive ring ended here */
};

enum op_state {
	OP_SEND,	/* writing a message, or an RTS */
	OP_SENT,	/* waiting for a CTS, or to hear that the message has arrived */
	OP_SERVE,	/* answering a CTS */
	OP_RMA,
	OP_POSTED,	/* a receive with no message yet */
	OP_FILL,	/* taking the payload of an eager message */
	OP_GET,		/* reading a window */
	OP_CTS,		/* asking for more of a message */
	OP_CTS_SENT,	/* waiting for a window, or for chunks */
	OP_ACK,		/* a receive that has its message, and must say so */
	OP_SAY,		/* writing the control frame in @extra */
	OP_BYE,		/* asking the peer to close the connection */
	OP_BYE_SENT,	/* waiting for its answer */
};

/* An operation that outlasts its call. A small send or receive that ends at once has none. */
struct op {
	struct link link;
	struct list *list;	/* the list that it is in, or NULL */
	struct weft_ep *ep;
	struct conn *conn;
	/*
	 * What it does when it has its turn. Returns 0 once the operation has ended or left
	 * its list, or else WAIT_EVENT, WAIT_RETRY, or an error that ends the connection.
	 */
	int (*step)(struct op *op);
	bool (*done)(struct weft_completion *completion);
	struct weft_completion result;	/* but for its len */
	uint64_t ticket;	/* its name, to the peer and the path */
	uint64_t peer_ticket;
	size_t len;		/* bytes to move */
	size_t moved;
	size_t wanted;		/* a send: where the CTS ends; a receive: where help has got to */
	struct window window;	/* a send's own, or the one that a receive reads */
	struct weft_span share;	/* the part of a receive that the sender may write */
	struct transfer transfer;
	struct mark mark;	/* for a confirmation or a fence */
	uint32_t pieces;	/* in flight */
	uint16_t flags;		/* WEFT_OP_* */
	uint8_t iov_count;
	uint8_t state;		/* enum op_state */
	bool started;		/* counted in conn->started */
	bool discard;		/* the library's own, so it has no completion */
	bool ack;		/* FRAME_DONE ends the exchange */
	bool chunked;		/* the payload goes in chunks, not through windows */
	bool fenced;		/* @mark is set for a fence */
	bool kept;		/* an inject whose payload is in @extra */
	bool recalled;		/* a send: cancelled when half written; a receive: undone */
	bool roomy;		/* it has more than the usual room for @extra */
	bool stale;		/* a send that has been seen waiting for its receive */
	struct iovec iov[WEFT_VECTOR_MAX];
	uint64_t extra[];
};

enum arrival_state {
	ARRIVAL_NEW,		/* on the stack of wl_input() */
	ARRIVAL_TAKEN,
	ARRIVAL_UNEXPECTED,	/* in the pool */
};

/* A message whose header has come */
struct arrival {
	struct weft_arrival seen;
	struct weft_ep *ep;
	struct conn *conn;	/* if unexpected: only while the message needs its sender */
	const uint8_t *bytes;
	uint32_t have;		/* of the payload, at @bytes */
	uint8_t type;		/* FRAME_MESSAGE, FRAME_SYNC or FRAME_RTS */
	uint8_t state;		/* enum arrival_state */
	bool ack;		/* the sender wants FRAME_DONE, */
	bool ack_buffered;	/* and may have it as soon as the pool has the whole message */
	bool rdma;		/* this and the next three are the frame's */
	uint64_t ticket;
	uint64_t key;
	uint64_t window;
	uint8_t *copy;		/* of a rendezvous payload that is fetched into the pool, or NULL */
	struct op *heir;	/* a receive that waits for @copy to be filled */
	struct link link;	/* in ep->unexpected */
	uint8_t payload[];
};

static wl_inline void wl_lock(struct weft_domain *domain)
{
	if (domain->locked)
		lock_take(&domain->lock);
}

static wl_inline void wl_unlock(struct weft_domain *domain)
{
	if (domain->locked)
		lock_drop(&domain->lock);
}

/* Unlocks, and passes @result on. */
static wl_inline int wl_leave(struct weft_domain *domain, int result)
{
	wl_unlock(domain);
	return result;
}

static wl_inline bool wl_in_callback(const struct weft_domain *domain)
{
	return domain->paths.polling || domain->callbacks;
}

static wl_inline struct weft_peer *wl_canonical(struct weft_peer *peer)
{
	while (unlikely(peer->alias_of))
		peer = peer->alias_of;
	return peer;
}

static inline bool wl_peer_is_unwanted(struct weft_peer *peer)
{
	peer = wl_canonical(peer);
	if (peer->hold == HOLD_MET)
		return peer->base && wl_canonical(peer->base)->hold == HOLD_RELEASED;
	return peer->hold != HOLD_GOT;
}

/* Enough to pay for a collection, which looks at every handle */
static inline bool wl_has_many_releases(const struct weft_ep *ep)
{
	return ep->releases > ep->by_name.mask / 64;
}

static wl_inline struct conn *wl_conn_of(struct vc *vc)
{
	return container_of(vc, struct conn, vc);
}

static inline struct weft_domain *wl_domain_of(struct paths *paths)
{
	return container_of(paths, struct weft_domain, paths);
}

static inline struct weft_ep *wl_ep_find(struct weft_domain *domain, uint32_t id)
{
	struct hash_node *node = hash_chain(&domain->eps, id);

	while (node && container_of(node, struct weft_ep, node)->name.id != id)
		node = node->next;
	return node ? container_of(node, struct weft_ep, node) : NULL;
}

#endif /* LIB_MSG_OBJECTS_H */
