/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * libweft: messages and one-sided operations over /dev/weft.
 *
 *	domain ---+--- endpoints --- peers
 *		  +--- completion queues, counters
 *		  +--- memory regions
 *
 * Calls return 0, or a count where that is said, or a negative errno. One that
 * fails has changed nothing, its output arguments included. A NULL where an
 * object is needed, an unknown flag or a count above its limit is EINVAL.
 * Zeroed or NULL attributes ask for the defaults. EAGAIN always means: make
 * progress, then try again.
 *
 * Callbacks run inside a call that makes progress, or one that ends the
 * operation concerned, with the domain's lock held. They may start operations
 * and use queues and counters. They must not wait, disconnect or close
 * anything (EDEADLK). Reading a queue or counter there makes no progress.
 *
 * Nothing may be used in a forked child, which may however exit or exec.
 */
#ifndef WEFT_H
#define WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct weft_counter;
struct weft_cq;
struct weft_domain;
struct weft_ep;
struct weft_mr;
struct weft_peer;
struct weft_raw;
struct weft_stream;

/* Names */

/* An endpoint's address. IPv4 is written ::ffff:a.b.c.d. It has no padding. */
struct weft_name {
	uint8_t ip[16];
	uint32_t id;
};

#define WEFT_NAME_STRLEN	64

/* @host is a host name or a numeric address. ENXIO: it does not resolve. */
int weft_resolve(const char *host, uint32_t id, struct weft_name *name);

/* The port is the id. EINVAL: wrong length or family, or link-local IPv6. */
int weft_name_from_sockaddr(const struct sockaddr *sa, size_t len, struct weft_name *name);

/* Returns the length. ENOSPC: @size is too small. ERANGE: the id is above 65535. */
int weft_name_to_sockaddr(const struct weft_name *name, struct sockaddr *sa, size_t size);

/* Writes "10.0.0.1:7" or "[fd00::1]:7", and returns @text. */
char *weft_name_format(const struct weft_name *name, char text[WEFT_NAME_STRLEN]);

#define WEFT_CONTACT_IPS	8

/*
 * An endpoint by its node's identity, with addresses that may reach that node. Other
 * nodes may have some of them too. A node gets a new identity when it restarts.
 */
struct weft_contact {
	uint64_t node;
	uint32_t id;
	uint32_t count;
	uint8_t ips[WEFT_CONTACT_IPS][16];
};

struct weft_iface {
	char name[16];
	struct weft_name addr;	/* its id is 0 */
	uint32_t prefix_len;	/* of the address in its own family */
	uint32_t rank;		/* higher if other nodes are less likely to reach it */
};

/*
 * Lists up to @max of this node's usable addresses, best first, and returns how
 * many there are. Real links come before bridges and the like, loopback last,
 * and IPv4 before IPv6. WEFT_IFACE, or else the node's default, leaves only
 * those that match it (ENODEV if none does). All are in the caller's VRF or,
 * if it has none, in no VRF, unless only some in a VRF match.
 */
int weft_ifaces(struct weft_iface *list, size_t max);

/*
 * Says whether weft can be used here. ENODEV: the module is not loaded.
 * EACCES: the device is closed to this user. EPROTONOSUPPORT: it is of another
 * version than this library.
 */
int weft_probe(void);

/* Domains */

#define WEFT_DOMAIN_UNLOCKED	(1U << 0)	/* the caller serialises all calls */
#define WEFT_DOMAIN_AUTO	(1U << 1)	/* a thread makes progress; overrides UNLOCKED */
#define WEFT_DOMAIN_JOB		(1U << 2)	/* @job is set; otherwise WEFT_JOB chooses */

/*
 * In the flags of a domain or an endpoint: the code point, from 0 to 63, that its packets
 * carry. An endpoint without one has its domain's, and a domain without one the node's.
 */
#define WEFT_WITH_DSCP(dscp)	(1U << 24 | (uint32_t)(dscp) << 16)

enum weft_path {
	WEFT_VIA_ANY,		/* WEFT_PATH, if that is set, else the best */
	WEFT_VIA_LOCAL,
	WEFT_VIA_WIRE,
	WEFT_VIA_VERBS,		/* EOPNOTSUPP: there is no RDMA device */
};

#define WEFT_HELD_SOFT_DEFAULT	((size_t)16 << 20)
#define WEFT_HELD_HARD_DEFAULT	((size_t)256 << 20)

struct weft_domain_attr {
	uint32_t flags;
	uint32_t job;		/* a ptag; 0 is the cgroup's job, or else the user's */
	enum weft_path path;
	/*
	 * Bytes of memory in messages that nobody has asked for yet. Above the
	 * soft cap their senders are told to keep the payload until it is wanted. At
	 * the hard cap those senders stop, and no others. If there are several, each
	 * further one may exceed it by 2 MiB. If an arrival hook goes on holding all
	 * their messages for 3 s it may need a later one, so more headers are let in.
	 */
	size_t held_soft;
	size_t held_hard;
};

/*
 * Fails as weft_probe() does, or with ENOENT (no such job), EACCES (not one of
 * its members), EDQUOT, ENOSPC (too many VRFs), or EINVAL for a malformed WEFT_JOB
 * or WEFT_PATH. The domain uses the addresses that weft_ifaces() lists now.
 */
int weft_domain_open(const struct weft_domain_attr *attr, struct weft_domain **domain);

/* EBUSY: something that was opened in it is still open. */
int weft_domain_close(struct weft_domain *domain);

struct weft_domain_info {
	uint64_t node;		/* this node's identity */
	uint32_t job;
	size_t held;		/* what counts against the caps now */
};

int weft_domain_query(struct weft_domain *domain, struct weft_domain_info *info);

/* The contact for @name, an endpoint's in @domain: that address, and then the domain's others. */
int weft_domain_contact(struct weft_domain *domain, const struct weft_name *name,
			struct weft_contact *contact);

/*
 * The domain's lock, which every call takes and a layer above may use for its
 * own state. It nests, but must not be held across a wait (EDEADLK). In an
 * unlocked domain these do nothing.
 */
void weft_lock(struct weft_domain *domain);
void weft_unlock(struct weft_domain *domain);

/* Does what work there is. Returns 0 if there was none. ESHUTDOWN: the job was deleted. */
int weft_progress(struct weft_domain *domain);

/*
 * For a loop that polls: call it after each poll that found nothing. Once the
 * domain has been idle for a while it gives the CPU away; that while is short
 * if other processes took the CPU last time, and long if none did. During a
 * large transfer it helps with that, and may take up to a millisecond.
 */
void weft_relax(struct weft_domain *domain);

/*
 * For sleeping on state that callbacks change. Returns a descriptor, owned by
 * the domain, that works in poll and epoll. After weft_domain_trywait() has
 * returned 0, it turns readable when weft_progress() has work; EAGAIN says that
 * there was work just now. With WEFT_DOMAIN_AUTO the thread may do that work
 * first, so the callback should wake the sleeper instead.
 */
int weft_domain_fd(struct weft_domain *domain);
int weft_domain_trywait(struct weft_domain *domain);

/* Completion queues */

/* In an operation. The first also appears in completions and arrivals. */
#define WEFT_OP_DATA		(1U << 0)	/* @data goes to the peer */
#define WEFT_OP_INJECT		(1U << 1)	/* the source is free when the call returns */
#define WEFT_OP_SILENT		(1U << 2)	/* no entry, unless it fails */
#define WEFT_OP_UNCOUNTED	(1U << 3)	/* leave the endpoint's counters alone */
#define WEFT_OP_TRANSMITTED	(1U << 4)	/* a send ends when the peer's queue has it */
#define WEFT_OP_RECEIVED	(1U << 5)	/* ... when a receive has it, or it is discarded */
#define WEFT_OP_FENCE		(1U << 6)	/* start once all before it to this peer ended */
#define WEFT_OP_MORE		(1U << 7)	/* a hint that another follows at once */
#define WEFT_OP_RESERVED	(1U << 8)	/* a receive: use up a weft_cq_reserve() */
#define WEFT_OP_DELIVERED	(1U << 9)	/* as RECEIVED, but being held whole will do */
#define WEFT_OP_EXPENDABLE	(1U << 10)	/* a small send whose loss is no gap */
#define WEFT_OP_STORED		(1U << 11)	/* as TRANSMITTED, but DELIVERED if it is large */
#define WEFT_OP_AFTER_RMA	(1U << 12)	/* a send waits for earlier one-sided operations */

enum weft_event {
	WEFT_EV_SEND,
	WEFT_EV_RECV,
	WEFT_EV_READ,		/* a get or a fetching atomic */
	WEFT_EV_WRITE,		/* a put or a plain atomic */
	WEFT_EV_REMOTE_READ,	/* only counted */
	WEFT_EV_REMOTE_WRITE,	/* an entry, in the receive CQ, for a put with WEFT_OP_DATA */
	WEFT_EV_MR,		/* an asynchronous registration; @buf is the region */
	WEFT_EV_SEND_GAP,	/* sends that had ended were lost; see weft_peer_resume() */
	WEFT_EV_RECV_GAP,	/* messages from the peer were lost, or may have been */
};

#define WEFT_EP_COUNTERS	6	/* one for each event up to WEFT_EV_REMOTE_WRITE */

struct weft_completion {
	void *context;		/* the operation's; NULL for a remote write or a gap */
	uint64_t user;		/* the operation's; 0 for a remote write or a gap */
	size_t len;		/* bytes moved */
	void *buf;		/* a receive's first buffer; a remote write's address */
	uint64_t data;		/* with WEFT_OP_DATA */
	uint64_t tag;
	struct weft_peer *peer;	/* NULL if there is none, or its endpoint has closed */
	size_t lost;		/* with EMSGSIZE: bytes that did not fit the receive */
	int32_t status;		/* 0 or a negative errno */
	uint8_t event;		/* enum weft_event */
	uint8_t kind;
	uint16_t flags;		/* WEFT_OP_DATA, or 0 */
};

#define WEFT_CQ_LIMIT_DEFAULT	((size_t)1 << 20)
#define WEFT_CQ_LIMIT_MAX	((size_t)1 << 24)

/*
 * Every operation reserves its entry when it is accepted. The queue grows to
 * fit, up to @limit entries (0: the default); then operations are EAGAIN.
 */
int weft_cq_open(struct weft_domain *domain, size_t limit, struct weft_cq **cq);

/* EBUSY: an endpoint or a region is bound to it. */
int weft_cq_close(struct weft_cq *cq);

/* Makes progress if it is empty, and at times if not. Takes up to @max; returns how many. */
int weft_cq_read(struct weft_cq *cq, struct weft_completion *entries, size_t max);

/*
 * The same, but sleeps for up to @timeout_ms (negative: for ever) until there is
 * one. With a @max of 0 it takes none and returns 0 when there is one.
 * ETIMEDOUT. EINTR: a signal handler ran. ECANCELED: weft_cq_signal().
 */
int weft_cq_wait(struct weft_cq *cq, struct weft_completion *entries, size_t max, int timeout_ms);

/* Ends the waits that are under way or, if there is none, the next one. */
int weft_cq_signal(struct weft_cq *cq);

/*
 * Reading in place. Peek makes progress if the queue is empty, points @entries
 * at the oldest and returns how many lie there in a row. Release drops @count
 * of them. Hold the domain's lock from one to the other, and call nothing else.
 */
int weft_cq_peek(struct weft_cq *cq, const struct weft_completion **entries);
int weft_cq_release(struct weft_cq *cq, size_t count);

/* Shows @visit each entry, oldest first. It may change them, and calls nothing that writes one. */
int weft_cq_each(struct weft_cq *cq, void (*visit)(struct weft_completion *entry, void *arg),
		 void *arg);

/*
 * For entries of the caller's own. Each reservation (EAGAIN, ENOMEM) is used up
 * by one of unreserve, write (EINVAL if there is none), or a receive with
 * WEFT_OP_RESERVED that returns 0.
 */
int weft_cq_reserve(struct weft_cq *cq);
int weft_cq_unreserve(struct weft_cq *cq);
int weft_cq_write(struct weft_cq *cq, const struct weft_completion *entry);

/*
 * Returns a descriptor, owned by the queue, that works in poll and epoll. After
 * weft_cq_trywait() has returned 0 it turns readable when a read may find an
 * entry, or on weft_cq_signal(). EAGAIN says to read first.
 */
int weft_cq_fd(struct weft_cq *cq);
int weft_cq_trywait(struct weft_cq *cq);

/* Counters. An operation adds 1 to the value, or to the errors if it fails. */

int weft_counter_open(struct weft_domain *domain, struct weft_counter **counter);

/* EBUSY: an endpoint or a region is bound to it, or a trigger is armed on it. */
int weft_counter_close(struct weft_counter *counter);

/* Makes progress first. Either output may be NULL. */
int weft_counter_read(struct weft_counter *counter, uint64_t *value, uint64_t *errors);
int weft_counter_add(struct weft_counter *counter, uint64_t value, uint64_t errors);

/* Sets whichever is not NULL. */
int weft_counter_set(struct weft_counter *counter, const uint64_t *value, const uint64_t *errors);

/* Waits for the value to reach @threshold. EIO: the errors changed. ETIMEDOUT, EINTR. */
int weft_counter_wait(struct weft_counter *counter, uint64_t threshold, int timeout_ms);

/* As for a queue. EAGAIN: it has changed since the last read or trywait. */
int weft_counter_fd(struct weft_counter *counter);
int weft_counter_trywait(struct weft_counter *counter);

/* Triggers start operations, or do anything else, when a counter reaches a threshold. */

#define WEFT_TRIGGERS_MAX	(1U << 20)	/* that wait for one counter; then EAGAIN */

/* The caller owns it, and leaves it alone while it is armed. */
struct weft_trigger {
	uint64_t threshold;
	/*
	 * A callback. By then the trigger is no longer armed, and may be freed or armed again.
	 * If instead it returns -EAGAIN it is called again later, and those behind it wait.
	 */
	int (*start)(struct weft_trigger *trigger);
	uint64_t room[6];	/* the library's; zeroed before the first use */
};

/*
 * Has @trigger called by the first progress after the counter's value has reached its
 * threshold. Triggers start in the order of their thresholds, and equals in the order
 * of these calls. Errors do not count. EBUSY: it is armed already.
 */
int weft_trigger_arm(struct weft_counter *counter, struct weft_trigger *trigger);

/* ENOENT: it has been called, or was not armed on @counter. */
int weft_trigger_cancel(struct weft_counter *counter, struct weft_trigger *trigger);

/* Operations */

#define WEFT_VECTOR_MAX		8	/* buffers, or spans, in one operation */
#define WEFT_INJECT_MAX		2048	/* bytes with WEFT_OP_INJECT */
#define WEFT_LEN_MAX		((uint64_t)1 << 47)	/* bytes in one operation */

/* The structure and its vectors are copied; the buffers are in use until it ends. */
struct weft_op {
	const struct iovec *iov;
	uint32_t iov_count;
	uint16_t flags;		/* WEFT_OP_* */
	uint8_t kind;		/* a send: @kind and @tag go to the peer, uninterpreted */
	uint64_t tag;
	uint64_t data;
	void *context;		/* these two come back in the completion */
	uint64_t user;
	/*
	 * If set, it is called once when the operation ends, which may be before
	 * the call that starts it returns, and for one that weft_ep_close() drops
	 * (ECANCELED). It may change the completion, and returns whether to write
	 * it; WEFT_OP_SILENT then has no say.
	 */
	bool (*done)(struct weft_completion *completion);
};

/* Endpoints */

/* A message whose header has come. The library owns it. */
struct weft_arrival {
	struct weft_peer *peer;	/* never an alias when the hook sees it */
	uint64_t tag;
	uint64_t data;
	size_t len;
	uint16_t flags;		/* WEFT_OP_DATA, or 0 */
	uint8_t kind;
	void *room[8];		/* in a held one: the caller's, for its lists; not zeroed */
};

enum weft_peer_state {
	WEFT_PEER_NONE,
	WEFT_PEER_CONNECTING,
	WEFT_PEER_CONNECTED,
	WEFT_PEER_DISCONNECTED,	/* one side closed */
	WEFT_PEER_FAILED,
};

/* Each may be NULL. @context is the endpoint's. */
struct weft_hooks {
	/*
	 * Replaces weft_recv(). It sees each peer's messages in the order sent, and
	 * passes each to weft_arrival_recv(), _hold() or _discard(). If it does
	 * none of these, or the call fails, the hook sees the message again later and
	 * those behind it wait. @arrival is valid until the hook returns.
	 */
	void (*arrival)(void *context, struct weft_arrival *arrival);
	/*
	 * @alias has turned out to be @peer by another address. It stays valid and
	 * acts as @peer, which is what arrivals and completions name from now on.
	 * Held arrivals may still name @alias. If @peer had no context, it has
	 * been given that of @alias.
	 */
	void (*alias)(void *context, struct weft_peer *alias, struct weft_peer *peer);
	/*
	 * @peer has connected (before its first message, also if it was never
	 * named), disconnected or failed (after its last; @error is a negative
	 * errno). weft_peer_disconnect() and weft_ep_close() do not call it.
	 */
	void (*state)(void *context, struct weft_peer *peer, enum weft_peer_state state, int error);
	/* The job has been deleted. All its peers have failed, which @state is not told. */
	void (*ended)(void *context);
};

#define WEFT_DEPTH_DEFAULT	(1U << 18)
#define WEFT_DEPTH_MAX		(1U << 20)

#define WEFT_EP_DISABLED	(1U << 0)	/* wait for weft_ep_enable() */
#define WEFT_EP_IN_BLOCK	(1U << 1)	/* the id is one from weft_ids_alloc() */

struct weft_ep_attr {
	uint32_t flags;
	/*
	 * An id of 0 is chosen from 32768 to 65535. An IP address of zeros (or
	 * 0.0.0.0) is the first of weft_ifaces(). The address is only what peers
	 * are told: the endpoint answers at all of weft_ifaces().
	 */
	struct weft_name name;
	uint32_t send_depth;	/* unfinished sends and one-sided operations; then EAGAIN */
	uint32_t recv_depth;	/* receives waiting in weft_recv()'s queue */
	struct weft_cq *cq;	/* if set, bound for both directions */
	struct weft_hooks hooks;
	void *context;
};

/* EADDRINUSE: the id is taken. ENOSPC: no automatic id is free. */
int weft_ep_open(struct weft_domain *domain, const struct weft_ep_attr *attr, struct weft_ep **ep);

/*
 * Binding, before the endpoint is enabled (else EISCONN). NULL leaves a queue as
 * it is. Without a queue, operations are only counted. At most 128 endpoints of
 * a domain count remote operations (ENOSPC from weft_ep_enable()).
 */
int weft_ep_bind_cq(struct weft_ep *ep, struct weft_cq *send_cq, struct weft_cq *recv_cq);
int weft_ep_bind_counter(struct weft_ep *ep, enum weft_event event, struct weft_counter *counter);

/* From now on peers can connect, even while this process is stopped. Before, sends are ENOTCONN. */
int weft_ep_enable(struct weft_ep *ep);

int weft_ep_name(struct weft_ep *ep, struct weft_name *name);

/*
 * For an endpoint with an arrival hook. @recall is asked whether a held arrival may be
 * taken back, because its send is being cancelled. If it returns true, the arrival is
 * gone. Without it, none is.
 */
int weft_ep_on_recall(struct weft_ep *ep, bool (*recall)(void *context, struct weft_arrival *held));

/*
 * Frees its peers and held arrivals. Sends that have ended still reach their
 * peers. Unfinished operations are dropped with no entry, and their buffers are
 * not touched again. If a peer beyond its hard cap has left the payload of
 * injects here, this waits for it, up to the node's linger time.
 */
int weft_ep_close(struct weft_ep *ep);

#define WEFT_BLOCK_MAX		4096

/*
 * A block of consecutive ids, from *@base or, if that is 0, from a base that is
 * chosen and stored there. Freeing it is EBUSY while an endpoint has one.
 */
int weft_ids_alloc(struct weft_domain *domain, uint32_t *base, uint32_t count);
int weft_ids_free(struct weft_domain *domain, uint32_t base);

/* Peers */

#define WEFT_PEERS_MAX		(1U << 20)	/* for each endpoint; then ENOSPC */

/*
 * Finds or makes the handle for @name, and sends nothing. A peer that has
 * connected is also found by the name that it advertises. Handles last as long
 * as the endpoint, unless they are released.
 */
int weft_peer_get(struct weft_ep *ep, const struct weft_name *name, struct weft_peer **peer);

/*
 * The same for the endpoint that has this id on this node. From now on the handle stands for
 * no other node, and a connect tries all the addresses at once.
 */
int weft_peer_get_contact(struct weft_ep *ep, const struct weft_contact *contact,
			  struct weft_peer **peer);

/* The same for the endpoint @id on the node of @peer, which is reached as @peer is. */
int weft_peer_get_sibling(struct weft_peer *peer, uint32_t id, struct weft_peer **sibling);

/* How to reach @peer from another endpoint. ENOTCONN: its node is not known. */
int weft_peer_contact(struct weft_peer *peer, struct weft_contact *contact);

/* What @peer is an alias of, or else @peer. */
struct weft_peer *weft_peer_canonical(struct weft_peer *peer);

/*
 * If @peer last connected with an id from weft_ids_alloc(), the handle for the first id of that
 * block, which lasts as long as @peer does. Otherwise as weft_peer_canonical().
 */
struct weft_peer *weft_peer_base(struct weft_peer *peer);

/* Returns how many connections the other ids of @peer's block have with its endpoint. */
int weft_peer_fellows(struct weft_peer *peer);

/*
 * Gives up @peer, with its aliases and with those of which it is the base, unless the caller
 * has got them by name. This resumes it, and loses nothing: its connection closes once both
 * ends have made progress and have nothing under way. Any progress or release may free the
 * handle, once no connection, held arrival or unread completion names it. So a caller that
 * meets it in a completion holds the lock from the read until it has finished with it, or has
 * kept it by a weft_peer_get(). Nothing else may start an operation on it.
 */
int weft_peer_release(struct weft_peer *peer);

/* The context of the endpoint that @peer belongs to */
void *weft_peer_ep_context(const struct weft_peer *peer);

/* One pointer for the caller in each handle, NULL at first. */
void *weft_peer_context(const struct weft_peer *peer);
void weft_peer_set_context(struct weft_peer *peer, void *context);

struct weft_peer_info {
	struct weft_name name;	/* as first given, or as it advertises */
	uint64_t node;		/* 0 until it has been reached */
	enum weft_peer_state state;
	enum weft_path path;	/* while connected */
	int error;		/* why it failed */
};

int weft_peer_query(struct weft_peer *peer, struct weft_peer_info *info);

/*
 * The first transfer connects a peer, and so does the first after it has
 * disconnected or failed; this starts that early. When a connection ends, so do
 * its operations: ECONNREFUSED (no such endpoint in this job), ENOPROTOOPT (no
 * weft there), ETIMEDOUT, ECONNRESET (it closed or died), EPROTO, EXDEV (the
 * forced path cannot be had), ENETUNREACH, EDQUOT.
 */
int weft_peer_connect(struct weft_peer *peer);

/* Unfinished operations end with ECANCELED. Sends that have ended still arrive. */
int weft_peer_disconnect(struct weft_peer *peer);

/*
 * A connection that ends with sends or writes undelivered leaves a gap. Unfinished ones
 * fail. For those that had ended, the send queue and counter get one error,
 * WEFT_EV_SEND_GAP, and the peer's receive queue and counter WEFT_EV_RECV_GAP. From then
 * on transfers to that endpoint fail with the same error, though not those to a new one
 * at its address. This call lets them through again, behind a WEFT_EV_RECV_GAP.
 */
int weft_peer_resume(struct weft_peer *peer);

/* Messages */

/*
 * Messages to a peer arrive in order. A send ends once the module or the peer's
 * mailbox has its bytes, which then survive this process; a large one ends when
 * it has been received. With WEFT_OP_INJECT the bytes are accepted at once or
 * the call is EAGAIN (having started to connect), or fails with the error that
 * ended that connect. EMSGSIZE: too long.
 */
int weft_send(struct weft_peer *peer, const void *buf, size_t len, void *context);
int weft_sendv(struct weft_peer *peer, const struct weft_op *op);

/*
 * Ends an unfinished send that has @context with ECANCELED, if no receive has matched it.
 * Either way it has one completion, for which the peer may have to make progress.
 * ENOENT: there is none that could be cancelled.
 */
int weft_send_cancel(struct weft_ep *ep, void *context);

/* A silent inject. */
int weft_inject(struct weft_peer *peer, const void *buf, size_t len);

/*
 * Receives take messages from any peer, first come first served. One that is
 * too short is filled and ends with EMSGSIZE. EOPNOTSUPP: the endpoint has an
 * arrival hook.
 */
int weft_recv(struct weft_ep *ep, void *buf, size_t len, void *context);
int weft_recvv(struct weft_ep *ep, const struct weft_op *op);

/* Ends the oldest waiting receive that has @context with ECANCELED. ENOENT: there is none. */
int weft_recv_cancel(struct weft_ep *ep, void *context);

/*
 * For the arrival that the hook is looking at, or a held one. After recv or
 * discard has returned 0 the arrival is gone; recv's completion may have been
 * written by then. Hold gives a copy that lasts until it is received or
 * discarded; EAGAIN says that there is no memory for it.
 */
int weft_arrival_recv(struct weft_arrival *arrival, const struct weft_op *op);
int weft_arrival_hold(struct weft_arrival *arrival, struct weft_arrival **held);
int weft_arrival_discard(struct weft_arrival *arrival);

/* Memory regions */

#define WEFT_ACCESS_REMOTE_READ		(1U << 0)
#define WEFT_ACCESS_REMOTE_WRITE	(1U << 1)
#define WEFT_ACCESS_LOCAL_READ		(1U << 2)
#define WEFT_ACCESS_LOCAL_WRITE		(1U << 3)

#define WEFT_REG_KEY		(1U << 0)	/* use @key; otherwise it is unguessable */
#define WEFT_REG_ASYNC		(1U << 1)
/* A promise that its pages are mapped and will not be replaced, so an RDMA device may pin them */
#define WEFT_REG_STABLE		(1U << 2)

#define WEFT_REG_VECTOR_MAX	16
#define WEFT_REG_LEN_MAX	((uint64_t)1 << 38)	/* no device pins a longer region */

struct weft_mr_attr {
	const struct iovec *iov;
	uint32_t iov_count;
	uint32_t access;
	uint32_t flags;
	uint64_t base;		/* the address by which peers name its first byte */
	uint64_t key;
	/*
	 * With WEFT_REG_ASYNC the call returns at once, and exactly one WEFT_EV_MR
	 * follows: to @done as for an operation, and to @cq. One of them must be
	 * set. The region must be closed even if that reports a failure.
	 */
	struct weft_cq *cq;
	bool (*done)(struct weft_completion *completion);
	void *context;
};

/*
 * Only the target of a one-sided operation needs a region; all of the domain's
 * endpoints serve it. It is any range of addresses, mapped or not, and pins nothing:
 * each operation meets the pages that the process has there at that moment.
 * weft_mr_reg() has a base of 0. EEXIST: the key is in use. EDQUOT.
 */
int weft_mr_reg(struct weft_domain *domain, void *buf, size_t len, uint32_t access,
		struct weft_mr **mr);
int weft_mr_regv(struct weft_domain *domain, const struct weft_mr_attr *attr, struct weft_mr **mr);

/* EINPROGRESS: the event has not come yet. Or the error that it reported. */
int weft_mr_get_key(struct weft_mr *mr, uint64_t *key);

/*
 * Counts the puts, and all atomics but reads, that succeed in @mr; call it before any peer
 * has the key. EBUSY: it has a counter. A counter that regions are bound to takes
 * one of the domain's 128 places for counting remote operations (ENOSPC).
 */
int weft_mr_bind_counter(struct weft_mr *mr, struct weft_counter *counter);

/* When this returns no peer touches the region, and no event names it. */
int weft_mr_close(struct weft_mr *mr);

/* One-sided operations */

struct weft_span {
	uint64_t addr;
	uint64_t len;		/* bytes */
	uint64_t key;
};

/*
 * They end when the target's memory, or the result, has the bytes, and take
 * effect at a peer in the order given. The buffers and the spans must add up to
 * the same length. The target's refusals come as completions: ENOKEY, EACCES,
 * ERANGE (bounds), EINVAL (an unaligned atomic), EFAULT (a byte is not mapped so; the
 * rest of a put may have landed). WEFT_OP_INJECT may be EAGAIN as for a send.
 */
int weft_put(struct weft_peer *peer, const void *buf, size_t len, uint64_t addr, uint64_t key,
	     void *context);
int weft_get(struct weft_peer *peer, void *buf, size_t len, uint64_t addr, uint64_t key,
	     void *context);
int weft_putv(struct weft_peer *peer, const struct weft_op *op, const struct weft_span *spans,
	      size_t span_count);
int weft_getv(struct weft_peer *peer, const struct weft_op *op, const struct weft_span *spans,
	      size_t span_count);

enum weft_type {
	WEFT_INT32,
	WEFT_UINT32,
	WEFT_INT64,
	WEFT_UINT64,
	WEFT_FLOAT,
	WEFT_DOUBLE,
	WEFT_INT8,
	WEFT_UINT8,
	WEFT_INT16,
	WEFT_UINT16,
};

/* As in fi_atomic(3), and in its order. */
enum weft_amo_op {
	WEFT_AMO_MIN,
	WEFT_AMO_MAX,
	WEFT_AMO_SUM,
	WEFT_AMO_PROD,
	WEFT_AMO_LOR,
	WEFT_AMO_LAND,
	WEFT_AMO_BOR,
	WEFT_AMO_BAND,
	WEFT_AMO_LXOR,
	WEFT_AMO_BXOR,
	WEFT_AMO_READ,		/* has no operands; must fetch */
	WEFT_AMO_WRITE,
	WEFT_AMO_CSWAP,		/* from here on they compare, and must fetch */
	WEFT_AMO_CSWAP_NE,
	WEFT_AMO_CSWAP_LE,
	WEFT_AMO_CSWAP_LT,
	WEFT_AMO_CSWAP_GE,
	WEFT_AMO_CSWAP_GT,
	WEFT_AMO_MSWAP,
};

#define WEFT_AMO_BYTES_MAX	1024	/* of operands in one atomic */

struct weft_amo {
	enum weft_amo_op op;
	enum weft_type type;
	const struct iovec *compare;
	const struct iovec *result;	/* it fetches if @result_count is not 0 */
	uint32_t compare_count;
	uint32_t result_count;
};

/* Returns the size of @type. EOPNOTSUPP: there is no such atomic. */
int weft_atomic_valid(enum weft_amo_op op, enum weft_type type, bool fetch);

/*
 * The operands are @op's buffers. They and the values to compare are copied
 * before the call returns. Each element is atomic by itself.
 */
int weft_atomicv(struct weft_peer *peer, const struct weft_op *op, const struct weft_amo *amo,
		 const struct weft_span *spans, size_t span_count);

/* One element. @compare and @result are NULL where they do not apply. */
int weft_atomic(struct weft_peer *peer, enum weft_amo_op op, enum weft_type type,
		const void *operand, const void *compare, void *result, uint64_t addr,
		uint64_t key, void *context);

/*
 * Byte streams. A timeout is in milliseconds: negative waits for ever, and 0 gives
 * EAGAIN instead of ETIMEDOUT. Any wait may end with EINTR.
 */

/*
 * Each direction has in flight at most the smaller of the sender's and the
 * receiver's size, in at most the smaller of their depths of writes.
 */
enum weft_stream_option {
	WEFT_STREAM_SEND_SIZE,
	WEFT_STREAM_RECV_SIZE,
	WEFT_STREAM_SEND_DEPTH,
	WEFT_STREAM_RECV_DEPTH,
};

#define WEFT_STREAM_SIZE_MIN		64U
#define WEFT_STREAM_SIZE_DEFAULT	(1U << 20)
#define WEFT_STREAM_SIZE_MAX		(64U << 20)
#define WEFT_STREAM_DEPTH_MIN		4U
#define WEFT_STREAM_DEPTH_DEFAULT	1024U
#define WEFT_STREAM_DEPTH_MAX		16384U
#define WEFT_STREAM_BACKLOG_DEFAULT	128U
#define WEFT_STREAM_BACKLOG_MAX		4096U

#define WEFT_STREAM_DONTWAIT		(1U << 0)
#define WEFT_STREAM_PEEK		(1U << 1)

int weft_stream_open(struct weft_domain *domain, struct weft_stream **stream);

/*
 * What has been sent still arrives, as injects do, and then the peer reads the end. A listener's
 * id stays taken until its streams have closed too. EBUSY: a thread waits on it.
 */
int weft_stream_close(struct weft_stream *stream);

/* Before listen, connect or accept, which enable it (else EISCONN) */
int weft_stream_set(struct weft_stream *stream, enum weft_stream_option option, size_t value);
int weft_stream_get(struct weft_stream *stream, enum weft_stream_option option, size_t *value);

/* Either may be NULL. ENOTCONN: it has no such name. */
int weft_stream_names(struct weft_stream *stream, struct weft_name *local,
		      struct weft_name *remote);

/* @name is as for an endpoint. Requests beyond @backlog (0: the default) are refused. */
int weft_stream_listen(struct weft_stream *stream, const struct weft_name *name,
		       unsigned int backlog);

/* Takes a request. Its stream has the listener's options, and is to be accepted or rejected. */
int weft_stream_incoming(struct weft_stream *listener, struct weft_stream **stream, int timeout_ms);
int weft_stream_accept(struct weft_stream *stream);

/* Closes it, too. */
int weft_stream_reject(struct weft_stream *stream);

/*
 * Waits until the listener has accepted. After EINPROGRESS (a timeout of 0),
 * ETIMEDOUT or EINTR the connect goes on, and a call with a NULL @to waits again.
 * ECONNREFUSED: nobody listens, or it was rejected. EPROTONOSUPPORT, EPROTO: the two
 * ends do not agree. Or as for weft_peer_connect().
 */
int weft_stream_connect(struct weft_stream *stream, const struct weft_name *to, int timeout_ms);

/*
 * Returns how many bytes it took: all of them, unless it is told not to wait or is
 * interrupted. EPIPE: this end has shut down, or the peer has closed.
 */
ssize_t weft_stream_send(struct weft_stream *stream, const void *buf, size_t len, uint32_t flags);

/* Returns from 1 to @len bytes, or 0 at the end. ECONNRESET: the peer has died. */
ssize_t weft_stream_recv(struct weft_stream *stream, void *buf, size_t len, uint32_t flags);

/* Ends the sending direction. */
int weft_stream_shutdown(struct weft_stream *stream);

/* After that, waits until the peer has read the end. EPIPE: it has closed instead. */
int weft_stream_drain(struct weft_stream *stream, int timeout_ms);

/*
 * Poll makes progress and returns which of POLLIN (receive, or incoming), POLLOUT
 * (send, or connect) and POLLHUP hold; the last need not be in @events. If it
 * returns 0, the descriptor turns readable when that may have changed. The
 * descriptor is the stream's own, and works in poll(2) and epoll.
 */
int weft_stream_fd(struct weft_stream *stream);
int weft_stream_poll(struct weft_stream *stream, int events);

/*
 * Sets or (NULL) removes a callback for what happens to the connection from now on.
 * CONNECTING: a listener has a new request. CONNECTED: a connect has succeeded. Then
 * one of DISCONNECTED (the peer has shut down or closed) or FAILED, with @error.
 */
int weft_stream_watch(struct weft_stream *stream,
		      void (*changed)(void *context, enum weft_peer_state state, int error),
		      void *context);

/*
 * The connection manager: one-way control messages between endpoints, enabled
 * or not, that need no connection. A domain has one, shared by the endpoints
 * that use it. Closing an endpoint cancels its sends and calls nothing.
 */

#define WEFT_CM_MAX		120	/* bytes in a message; then EMSGSIZE */
#define WEFT_CM_KINDS		16	/* 0 to 7 are the caller's; the library keeps the rest */
#define WEFT_CM_POOL		128	/* unfinished sends to peers that answer promptly */

struct weft_cm_message {
	struct weft_name from;	/* as this node reaches it */
	uint64_t node;
	uint32_t kind;
	uint32_t len;
	uint8_t data[WEFT_CM_MAX];
};

/*
 * Sets, replaces or (NULL) removes the handler of @kind. Messages with no
 * handler are dropped. If it returns -EAGAIN the message is offered again by a
 * later progress call; any other error drops the message.
 */
int weft_cm_listen(struct weft_ep *ep, uint32_t kind,
		   int (*handler)(void *context, const struct weft_cm_message *message),
		   void *context);

/*
 * @sent, if set, is called once, by a later progress call: with 0 when the
 * peer's manager has the message, else with a connect's error. A peer that has
 * never used its manager leaves the send pending. EAGAIN: the pool is empty, or
 * this endpoint's last message to @to is unfinished.
 */
int weft_cm_send(struct weft_ep *ep, const struct weft_name *to, uint32_t kind, const void *data,
		 size_t len, void (*sent)(void *context, int status), void *context);

/*
 * Raw ids and datagrams: the module's calls, thinly wrapped. A raw handle is a
 * CDM of its own, so that no connection manager can answer for its ids. It may
 * be used from any thread.
 */

#define WEFT_RAW_MAX		128

/* Of @attr, only the job counts. It uses the addresses that a domain would. */
int weft_raw_open(const struct weft_domain_attr *attr, struct weft_raw **raw);
int weft_raw_close(struct weft_raw *raw);

/* As weft_ids_alloc(). Any part of a block can be freed. */
int weft_raw_ids_alloc(struct weft_raw *raw, uint32_t *base, uint32_t count);
int weft_raw_ids_free(struct weft_raw *raw, uint32_t base, uint32_t count);

/*
 * Offers @data from @id, in exchange for the bytes of @peer or, if that is NULL,
 * of anyone who names @id. @post is the caller's name for it (EEXIST). EBUSY:
 * @id has an uncollected exchange with @peer.
 */
int weft_raw_post(struct weft_raw *raw, uint64_t post, uint32_t id, const struct weft_name *peer,
		  const void *data, size_t len);

struct weft_exchange {
	uint64_t post;
	uint64_t node;
	struct weft_name peer;
	uint32_t id;
	int32_t status;		/* 0, or ETIMEDOUT, ECONNREFUSED, ECANCELED ..., negated */
	uint32_t len;
	uint8_t data[WEFT_RAW_MAX];
};

/*
 * Collects the post named *@post or, if @post is NULL, whichever ends first.
 * EAGAIN: it has not ended and @timeout_ms is 0. ETIMEDOUT, EINTR, ENOENT.
 */
int weft_raw_wait(struct weft_raw *raw, const uint64_t *post, int timeout_ms,
		  struct weft_exchange *exchange);

/* The post must still be collected. EALREADY: it had ended. */
int weft_raw_cancel(struct weft_raw *raw, uint64_t post);

/* Returns how many posts have ended, with no system call. */
int weft_raw_ready(struct weft_raw *raw);

/* Returns a descriptor that is readable while any has. */
int weft_raw_fd(struct weft_raw *raw);

#ifdef __cplusplus
}
#endif

#endif /* WEFT_H */
