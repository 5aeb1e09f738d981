/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Endpoints. Every type, and each context of a scalable one, is a struct wf_ep
 * around one endpoint of libweft.
 */
#ifndef FABRIC_EP_H
#define FABRIC_EP_H

#include "match.h"

/*
 * A message's kind. A transmit context says how far its id lies above that of
 * its scalable endpoint, which is the source that receivers know.
 */
#define WF_KIND_TAGGED		0x01
#define WF_KIND_OFFSET_SHIFT	1
#define WF_KIND_OFFSET		0x7e
#define WF_KIND_CONTROL		0x80	/* the other bits are then as in control.h */

enum wf_state {
	WF_DISABLED,
	WF_ENABLED,
	WF_CONNECTING,
	WF_ACCEPTING,
	WF_CONNECTED,
	WF_SHUT_DOWN,
	WF_CLOSING,
};

/* One direction of an endpoint */
struct wf_side {
	struct wf_cq *cq;
	uint64_t op_flags;
	bool selective;
	uint16_t weft_flags;	/* for the calls that take no flags */
};

struct wf_ep {
	struct fid_ep fid;
	struct weft_domain *weft_domain;
	struct weft_peer **peers;	/* by fi_addr_t, filled on first use */
	size_t peer_count;
	struct wf_link *spare;		/* receives, chained by link.next */
	struct weft_cq *rx_cq;
	fi_addr_t undirected;		/* all ones if receives ignore their source address */
	uint8_t kind;
	struct wf_side tx, rx;
	struct wf_queue queues[2];	/* indexed by WF_KIND_TAGGED */

	struct weft_ep *weft;
	struct wf_domain *domain;
	struct wf_av *av;
	struct wf_link av_link;
	struct wf_eq *eq;
	struct wf_counter *counters[WEFT_EP_COUNTERS];
	struct wf_link claimed;		/* held messages */
	struct wf_slab *slabs;
	struct weft_name name;
	enum fi_ep_type type;
	enum wf_state state;
	uint64_t caps;
	size_t min_multi_recv;
	size_t send_depth;

	/* Of a context */
	struct wf_ep **slot;

	/* Of a connected endpoint */
	struct weft_peer *peer;		/* set while it can send */
	struct weft_peer *listener;	/* while connecting */
	struct weft_peer *acceptor;	/* likewise, once the listener has named it */
	struct wf_request *request;	/* until it has been accepted */
	struct weft_name peer_name;
	uint64_t nonce;
	bool job_ended;
	bool has_peer_name;
};

static inline struct wf_ep *wf_ep_of(struct fid_ep *fid)
{
	return container_of(fid, struct wf_ep, fid);
}

/* ep.c */

/* All but its fid and its endpoint of libweft */
void wf_ep_init(struct wf_ep *ep, struct wf_domain *domain, const struct fi_info *info);
/* With an @id, the endpoint takes that one from a block. */
int wf_ep_create(struct wf_domain *domain, const struct fi_info *info, uint32_t id, void *context,
		 struct wf_ep **ep);
int wf_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
/* The name that @info asks for, or else one on the interface of @domain */
int wf_ep_choose_name(struct wf_domain *domain, const struct fi_info *info, struct weft_name *name);
/* Gives a disabled endpoint another name. */
int wf_ep_rename(struct wf_ep *ep, const struct weft_name *name);
int wf_ep_enable(struct wf_ep *ep);
int wf_getopt_shared(int level, int name, void *value, size_t *len);

/* peer.c. A peer's context is its fi_addr_t, made odd, or the peer that it is a context of. */

int wf_peer_resolve(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);
int wf_peer_resolve_source(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);
/* Tell an endpoint of a change to its address vector. */
int wf_peer_inserted(struct wf_ep *ep, fi_addr_t addr);
void wf_peer_removed(struct wf_ep *ep, fi_addr_t addr);
fi_addr_t wf_peer_addr(struct weft_peer *peer);
/* The source of a message that the hook is looking at. NULL: out of memory. */
struct weft_peer *wf_peer_source(struct wf_ep *ep, struct weft_arrival *arrival);
struct weft_peer *wf_held_source(const struct weft_arrival *arrival);
void wf_peer_alias(void *context, struct weft_peer *alias, struct weft_peer *peer);
void wf_peer_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error);

static wf_inline struct weft_peer *wf_peer_cached(const struct wf_ep *ep, fi_addr_t addr)
{
	return likely(addr < ep->peer_count) ? ep->peers[addr] : NULL;
}

/* send.c */

uint16_t wf_tx_flags(const struct wf_ep *ep, uint64_t flags);
/* What a call that starts a transfer returns for libweft's error. Not under the lock. */
ssize_t wf_tx_failed(struct wf_ep *ep, int error);
/* Takes the lock and finds the peer. If that fails the lock is not held. */
int wf_tx_begin(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);

static inline ssize_t wf_tx_end(struct wf_ep *ep, int error)
{
	weft_unlock(ep->weft_domain);
	return unlikely(error) ? wf_tx_failed(ep, error) : 0;
}

static inline uint16_t wf_tx_usual(struct fid_ep *fid)
{
	return wf_ep_of(fid)->tx.weft_flags;
}

#define WF_INJECT	(WEFT_OP_INJECT | WEFT_OP_SILENT)
#define WF_SEND_ONLY	(WEFT_OP_TRANSMITTED | WEFT_OP_DELIVERED | WEFT_OP_RECEIVED)
#define WF_TX_FLAGS	(WF_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)
/* Callers often pass these along with the flags that mean something. */
#define WF_IDLE_FLAGS	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | \
			 FI_WRITE)

extern struct fi_ops_msg wf_msg_ops;
extern struct fi_ops_tagged wf_tagged_ops;
extern struct fi_ops_rma wf_rma_ops;
extern struct fi_ops_atomic wf_atomic_ops;

/* recv.c */

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags);
void weft_usual_arrival(void *context, struct weft_arrival *arrival);
/* Pairs what has come to match by a change of sources. */
void wf_rematch(struct wf_ep *ep);
/* Ends the receives directed at @source or, if that is NULL, all of them. */
void wf_recv_fail(struct wf_ep *ep, const struct weft_peer *source, int status);
void wf_recv_job_ended(void *context);
/* Drops all receives in silence, and frees their memory. */
void wf_recv_destroy(struct wf_ep *ep);
ssize_t wf_cancel(fid_t fid, void *context);

static wf_inline uint64_t wf_recv_entry_flags(const struct weft_arrival *arrival, bool tagged)
{
	return FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
	       (arrival->flags & WEFT_OP_DATA ? FI_REMOTE_CQ_DATA : 0);
}

static wf_inline void wf_recv_free(struct wf_ep *ep, struct wf_recv *recv)
{
	recv->link.next = ep->spare;
	ep->spare = &recv->link;
}

ssize_t wf_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		void *context);
ssize_t wf_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		 fi_addr_t addr, void *context);
ssize_t wf_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags);
ssize_t wf_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		 uint64_t tag, uint64_t ignore, void *context);
ssize_t wf_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		  fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context);
ssize_t wf_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags);

/* probe.c: a tagged receive with FI_PEEK or FI_CLAIM */

int wf_probe(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* multi.c. A multi-receive is a struct wf_recv whose operation has a callback. */

/* Takes over @recv, which has its reservation and has not been posted, unless it fails. */
int wf_multi_post(struct wf_ep *ep, struct wf_recv *recv);
/* Returns 0 if it took the message, 1 if it made way for the next receive, or an error. */
int wf_multi_take(struct wf_ep *ep, struct wf_recv *recv, struct weft_arrival *arrival);
void wf_multi_end(struct wf_ep *ep, struct wf_recv *recv, int status);

/* connect.c, control.c and listen.c */

extern struct fi_ops_cm wf_cm_ops;
extern const struct weft_hooks wf_connected_hooks;

/* Answers a control message that came to an endpoint which does not listen. */
void wf_control_refuse(struct weft_arrival *arrival);
/* Takes the request, or the passive endpoint's name, that @handle stands for. */
int wf_handle_adopt(struct wf_ep *ep, struct fid *handle);
/* Tells the requester that endpoint @id accepts or, if that is 0, that none will. */
void wf_request_answer(struct wf_request *request, uint32_t id);

#endif /* FABRIC_EP_H */
