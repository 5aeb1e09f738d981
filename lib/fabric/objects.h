/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The libfabric provider's objects. A message goes through send.c, libweft, recv.c and cq.c.
 *
 * Whatever belongs to a domain is guarded by libweft's lock of that domain,
 * under every threading model, since control calls may come from any thread.
 * Event queues have their own.
 *
 * One binary serves libfabric 1.17 and 2.x. So it touches only the fields that
 * 1.17 has, and leaves allocating a fi_info to the core.
 */
#ifndef LIB_FABRIC_OBJECTS_H
#define LIB_FABRIC_OBJECTS_H

#include <errno.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "base/hash.h"
#include "base/name.h"
#include "base/util.h"
#include "fabric/list.h"

#define WF_EP_STREAM		((enum fi_ep_type)4)	/* FI_EP_SOCK_STREAM, which 2.x lacks */
#define WF_TAGGED_MULTI_RECV	(1ULL << 46)	/* a capability of 2.x; the bit is taken in 1.x */
#define WF_CONTEXTS_MAX		1024	/* of each direction, in a scalable endpoint */
#define WF_CM_DATA_MAX		256
#define WF_DGRAM_MAX		65536
#define WF_CARD_SIZE		56	/* the most that NCCL has room for */
#define WF_QUEUE_DEFAULT	16384

#define WF_TX_OP_FLAGS	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
			 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_TRIGGER)
#define WF_RX_OP_FLAGS	(FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)
/* Callers often pass these along with the flags that mean something. */
#define WF_IDLE_FLAGS	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | \
			 FI_WRITE)

/* Beside WEFT_OP_*, and never passed to libweft */
#define WF_MULTI		(1U << 14)
#define WF_TRIGGERED		(1U << 15)

/* A message's kind */
#define WF_KIND_TAGGED		0x01
#define WF_KIND_CONTROL		0x80	/* the other bits are then as in control.h */

/* An address as programs have it: a socket address, or a card that starts with one. See card.h. */
struct wf_addr {
	uint8_t bytes[WF_CARD_SIZE];
	uint8_t len;		/* 0 if there is none */
};

struct wf_fabric {
	struct fid_fabric fid;
	atomic_uint users;
	struct fid *lapsed;	/* chained by their contexts */
};

struct wf_domain {
	struct fid_domain fid;
	struct weft_domain *weft;
	struct wf_fabric *fabric;
	struct wf_eq *mr_eq;	/* set if registration reports by events */
	struct wf_eq *eq;
	struct weft_name name;	/* of its interface */
	struct wf_link named_avs;
	atomic_uint users;
	uint32_t job;
	uint32_t flags;		/* WEFT_DOMAIN_* */
	int mr_mode;
	bool cards;		/* the program has left the address format open */
	bool registers_at_once;	/* even if it reports by events, as fi_weft(7) promises */
};

struct wf_av_entry {
	fi_addr_t user_id;	/* what completions call it */
	uint32_t serial;	/* 0 if it is free; each insertion has another */
	uint16_t last_context;	/* the highest that fi_rx_addr() has named */
	struct wf_addr addr;
};

struct wf_av {
	struct fid_av fid;
	struct wf_domain *domain;
	struct wf_eq *eq;
	struct wf_av_file *file;	/* if it has a name */
	struct wf_link link;		/* in named_avs */
	struct wf_av_entry *entries;
	size_t count;		/* entries that have ever been used */
	size_t room;
	size_t first_free;	/* none below it is free */
	struct wf_link eps;	/* the enabled endpoints that use it */
	atomic_uint users;
	unsigned int rx_ctx_bits;
	uint32_t last_serial;
	uint64_t flags;
};

struct wf_cq {
	struct fid_cq fid;
	struct weft_cq *weft;
	struct weft_domain *weft_domain;
	struct wf_domain *domain;
	size_t entry_size;
	enum fi_wait_obj wait_obj;
	bool announced;		/* a read has failed with the error of the first entry */
	bool checks_sources;	/* an endpoint has FI_SOURCE_ERR */
	bool stranger;		/* a read has failed with the source of the first entry */
	struct wf_addr source;	/* the error data of the last such entry */
	atomic_uint users;
};

struct wf_counter {
	struct fid_cntr fid;
	struct weft_counter *weft;
	struct wf_domain *domain;
	atomic_ullong last_read;
	enum fi_wait_obj wait_obj;
	atomic_uint users;
};

/* The receives and the unexpected messages of one kind. fabric/match.h says how they meet. */

/* Nodes with equal keys form a ring in order of age. Only the oldest is in the hash table. */
struct wf_node {
	struct wf_link ring;	/* ring.next is NULL until it has been indexed */
	struct hash_node chain;
};

/* A posted receive */
struct wf_recv {
	struct wf_link link;
	struct wf_node node;
	const void *source;		/* as fabric/peer.c has them; NULL for any */
	uint64_t tag;
	uint64_t ignore;
	uint64_t age;			/* set when it is indexed */
	struct weft_op op;
	struct iovec iov[WEFT_VECTOR_MAX];
};

/* In the room of an unexpected message */
struct wf_links {
	struct wf_link link;
	union {
		struct {
			struct wf_node by_source;
			struct wf_node by_tag;
		};
		void *claimant;
	};
};

struct wf_queue {
	struct wf_link posted;
	struct wf_link unexpected;
	struct wf_link wildcards;	/* indexed receives that cannot be hashed */
	struct hash receives;
	struct hash by_source;	/* this and the next are of unexpected messages */
	struct hash by_tag;
	uint64_t unhashed;		/* tag bits */
	uint64_t next_age;
};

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
	bool selective;
};

/* What a program holds of an endpoint: the endpoint's own front, or an alias */
struct wf_front {
	struct fid_ep fid;
	struct wf_ep *ep;
	uint16_t tx_usual;		/* the flags below, as the calls that take none need them */
	uint16_t rx_usual[2];		/* indexed by WF_KIND_TAGGED */
	uint64_t tx_op_flags;
	uint64_t rx_op_flags;
	struct wf_link aliases;		/* a ring of all the endpoint's fronts */
};

/* A shared transmit context */
struct wf_stx {
	struct fid_stx fid;
	struct wf_domain *domain;
	atomic_uint users;
};

/*
 * Every type of endpoint, and each context of a scalable one, has one endpoint of libweft. A
 * scalable endpoint itself and a shared receive context are such structures too, but have none.
 */
struct wf_ep {
	struct wf_front front;
	struct weft_domain *weft_domain;
	uintptr_t *slots;		/* by fi_addr_t; see fabric/peer.c */
	size_t cached;			/* how many of them can be used with no look at @av */
	struct wf_link *spare;		/* receives, chained by link.next */
	struct weft_cq *rx_cq;
	fi_addr_t undirected;		/* all ones if receives ignore their source address */
	bool sends_after_rma;		/* FI_ORDER_SAW or FI_ORDER_SAR */
	struct wf_side tx, rx;
	struct wf_queue queues[2];	/* indexed by WF_KIND_TAGGED */
	struct wf_ep *receiver;		/* whose queues its messages go to: itself, or a context */

	struct weft_ep *weft;
	struct wf_domain *domain;
	struct wf_av *av;
	struct wf_link av_link;
	size_t slot_count;
	bool knows_contexts;		/* some peer has been part of a scalable endpoint */
	struct wf_eq *eq;
	struct wf_stx *stx;
	struct wf_counter *counters[WEFT_EP_COUNTERS];
	struct wf_link claimed;		/* unexpected messages */
	struct wf_link deferred;	/* triggered operations that have not started */
	struct wf_slab *slabs;
	struct weft_name name;
	enum fi_ep_type type;
	enum wf_state state;
	uint64_t caps;
	size_t min_multi_recv;
	uint32_t dscp;			/* WEFT_WITH_DSCP(), or 0 */
	bool cards;

	/* Of a scalable endpoint's context */
	struct wf_ep **place;

	/* Of a shared receive context, and its endpoints */
	atomic_uint users;
	struct wf_link members;		/* those that are enabled */
	struct wf_link member_link;

	/* Of a connected endpoint */
	struct weft_peer *peer;		/* set while it can send */
	struct weft_peer *listener;	/* while connecting */
	struct weft_peer *acceptor;	/* likewise, once the listener has named it */
	struct wf_request *request;	/* until it has been accepted */
	struct wf_addr peer_addr;
	uint64_t nonce;
	bool job_ended;
};

/* Unlocks, and passes @result on. */
static wl_inline int wf_leave(struct weft_domain *domain, int result)
{
	weft_unlock(domain);
	return result;
}

static inline struct wf_front *wf_front_of(struct fid_ep *fid)
{
	return container_of(fid, struct wf_front, fid);
}

static inline struct wf_ep *wf_ep_of(struct fid_ep *fid)
{
	return wf_front_of(fid)->ep;
}

static inline struct wf_ep *wf_ep_of_peer(const struct weft_peer *peer)
{
	return weft_peer_ep_context(peer);
}

static inline bool wf_is_shared(const struct wf_ep *ep)
{
	return ep->front.fid.fid.fclass == FI_CLASS_SRX_CTX;
}

static inline bool wf_av_has(const struct wf_av *av, fi_addr_t addr)
{
	return addr < av->count && av->entries[addr].serial;
}

/* Undoes fi_rx_addr(). */
static inline fi_addr_t wf_av_without_context(const struct wf_av *av, fi_addr_t addr)
{
	return addr & (UINT64_MAX >> av->rx_ctx_bits);
}

static inline bool wf_is_stream(const struct fi_info *info)
{
	return info && info->ep_attr && info->ep_attr->type == WF_EP_STREAM;
}

/* A stream stands in for a socket, and has its addresses. */
static inline bool wf_uses_cards(const struct fi_info *info)
{
	return info->addr_format == FI_FORMAT_UNSPEC && !wf_is_stream(info);
}

static inline bool wf_is_connected(const struct fi_info *info)
{
	return (info->ep_attr && info->ep_attr->type == FI_EP_MSG) || wf_is_stream(info);
}

#endif /* LIB_FABRIC_OBJECTS_H */
