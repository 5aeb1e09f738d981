/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_VC_H
#define _WEFT_VC_H

#include "../transport/link.h"
#include "id.h"

struct weft_callee;
struct weft_mailbox;
struct weft_rma_state;
struct weft_vc;

/* What differs between VCs on a link and within a node. All but @chan need the control lock. */
struct weft_vc_ops {
	struct weft_chan_ops chan;
	/* Completes the unfinished operations with @error, under chan.lock. May be NULL. */
	void (*fail)(struct weft_vc *vc, int error);
	/* The VC has been closed here. Tells its peer @error, and ends it in due course. */
	void (*hang_up)(struct weft_vc *vc, int error);
	/* The VC has ended. This may put its last reference. */
	void (*ended)(struct weft_vc *vc);
};

/*
 *			 close here
 *	CONNECTING --> OPEN ---------> LINGERING --> ENDED
 *			 \				^
 *			  `----------> DRAINING -------'
 *			 close there
 *
 * A failure leads to ENDED from anywhere, and a VC within a node needs neither of the
 * two states before it. The handle holds one reference until the VC is closed
 * here, and a wire VC's link holds one until it has ended.
 *
 * What is not constant changes under both the control lock and chan.lock, unless noted.
 * A VC within a node has a channel only for that lock and the reference count. One that
 * connects to a neighbour may change its path as it opens; see neighbour.c.
 */
struct weft_vc {
	struct weft_chan chan;
	struct weft_cdm *cdm;	/* NULL once it is closed here */
	u32 handle;
	u8 state;
	u8 path;
	u8 events;		/* WEFT_RX_* bits still to report; under chan.lock */
	bool accepted;
	bool paused;		/* under chan.lock */
	bool has_tally;
	bool no_job;		/* why it was refused; set before it ends */
	s16 error;		/* what WEFT_RX_CLOSE or, while it lingers, its peer is told */
	struct weft_tally tally;	/* of the end that has closed */
	u32 counter;
	struct list_head rx_wait;	/* under rx->lock */

	struct weft_who peer;
	struct in6_addr peer_ip;
	struct weft_card peer_card;
	struct weft_mailbox *mailbox;	/* these two once it has opened on the local path */
	u32 peer_handle;
	u32 number;		/* of its id */
	u32 ptag;
	kuid_t uid;

	/* Under the control lock alone. */
	struct weft_id *id;	/* NULL once it is closed here */
	struct list_head list;	/* in its id, or among the node's lingering ones */
	union {
		struct rb_node tree;	/* in its id, while it is the VC for that peer */
		struct rcu_head rcu;
	};

	struct {
		struct weft_caller caller;
		struct weft_callee *callee;	/* connecting: for a repeat */
		u64 peer_serial;	/* connects from before this are stale */
		u32 end[WEFT_LANES];	/* draining: where the peer's bytes stop */
		u8 wanted;		/* connecting: the path that was asked for */
		bool by_identity:1;	/* connecting: only @peer.node will do */
		bool close_owed:1;	/* lingering: there was no memory for the CLOSE */
		bool encrypted:1;	/* as its channel is, or is about to be */
		bool encrypt_owed:1;	/* the peer has yet to be told to */

		/* Under chan.lock alone. */
		struct list_head signals;
		struct weft_rma_state *rma;
		struct weft_mailbox *invitation;	/* connecting: left by a neighbour, */
		u64 inviter;				/* whose VC has this token */
	} wire;
};

int weft_vcs_init(void);
void weft_vcs_exit(void);
struct weft_vc *weft_vc_find(struct weft_cdm *cdm, u32 handle);
struct weft_vc *weft_vc_get(struct weft_cdm *cdm, u32 handle);
void weft_vc_release(struct weft_vc *vc);

/* These need the control lock. */
struct weft_vc *weft_vc_create(struct weft_id *id, const struct weft_vc_ops *ops, u8 path,
			       const struct in6_addr *ip, u32 peer);
void weft_vc_discard(struct weft_vc *vc);
struct weft_vc *weft_vc_to(const struct weft_id *id, const struct weft_who *peer);
void weft_vc_claim(struct weft_vc *vc);
void weft_vc_unclaim(struct weft_vc *vc);
void weft_vc_open(struct weft_vc *vc, const struct weft_card *card, struct weft_link *link,
		  u64 peer_token);
void weft_vc_set_tally(struct weft_vc *vc, const struct weft_tally *tally);
void weft_vc_end(struct weft_vc *vc, int error);
void weft_vc_close(struct weft_vc *vc, int error, const struct weft_tally *otherwise);

static inline struct weft_vc *weft_vc_of(struct weft_chan *chan)
{
	return container_of(chan, struct weft_vc, chan);
}

static inline struct weft_node *weft_vc_node(const struct weft_vc *vc)
{
	return weft_node_of(vc->chan.transport);
}

static inline void weft_vc_put(struct weft_vc *vc)
{
	weft_chan_put(&vc->chan);
}

/* Under chan.lock. A neighbour's channel may be, but carries nothing. */
static inline bool weft_vc_is_encrypted(const struct weft_vc *vc)
{
	return vc->path == WEFT_PATH_WIRE && vc->chan.arq.encrypted;
}

/* Under chan.lock: whether the wire VC takes new operations. */
static inline int weft_vc_usable(const struct weft_vc *vc)
{
	if (unlikely(!vc->cdm))
		return -EBADF;
	if (unlikely(vc->path != WEFT_PATH_WIRE))
		return -EOPNOTSUPP;
	return likely(vc->state == WEFT_VC_OPEN && !vc->chan.error) ? 0 : -EPIPE;
}

#endif /* _WEFT_VC_H */
