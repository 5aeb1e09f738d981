/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_WIRE_LINK_H
#define _WEFT_WIRE_LINK_H

#include "chan.h"
#include "route.h"

/* Past so many that are up, strangers are turned away. The others are bounded by their callers. */
#define WEFT_LINKS_MAX	65536

struct weft_caller;

/* Both are called under node->lock. */
struct weft_caller_ops {
	/* The link is up and answering: send the first record, or wait again. */
	void (*ready)(struct weft_caller *caller);
	/* The link is gone, and the caller is off it. ECONNRESET: the peer had forgotten it. */
	void (*lost)(struct weft_caller *caller, int error);
};

/* A datagram or a VC that uses a link. A link with callers is kept alive. */
struct weft_caller {
	struct list_head list;
	struct weft_link *link;
	const struct weft_caller_ops *ops;
};

/*
 * All that there is between one address of this node and one of another. Its
 * own channel carries the records that make datagrams and VCs, exactly once and
 * in order, and that channel's reference count is the link's.
 */
struct weft_link {
	struct weft_chan chan;
	struct weft_ends ends;
	struct rcu_head rcu;

	spinlock_t lock ____cacheline_aligned_in_smp;	/* guards this group */
	struct weft_path path;
	struct weft_route route;
	u64 routed;		/* when that was last checked */
	struct list_head waiters;	/* channels, for the window */
	struct weft_timer timer;
	u16 peer_mtu;

	/* Under node->lock. */
	struct rb_node tree;
	struct weft_session session;
	struct list_head waiting;	/* callers that are not ready */
	struct list_head resting;	/* callers that were told to retry */
	struct list_head active;
	unsigned int callers;
	unsigned int most_callers;
	u64 retry;		/* when the resting ones wait again */
	u64 pinged;		/* when the first ping for the waiting ones left */
	int parting;		/* while a dead link has callers left: what to tell them */
	bool dead;

	/* Under chan.lock. */
	struct list_head inbox;
	struct weft_record partial;
	u32 partial_len;
	bool expectant;		/* callers may be waiting for an ACK */
};

extern const struct weft_chan_ops weft_control_ops;

static inline bool weft_chan_is_control(const struct weft_chan *chan)
{
	return chan->ops == &weft_control_ops;
}

/* The peer's identity, or 0. */
static inline u64 weft_link_peer(const struct weft_link *link)
{
	return link->session.peer_node;
}

/* link.c. These need node->lock, */
struct weft_link *weft_link_find(struct weft_node *node, const struct weft_ends *ends);
struct weft_link *weft_link_create(struct weft_node *node, const struct weft_ends *ends,
				   const struct weft_payer *payer);
void weft_link_open(struct weft_link *link, const struct weft_greeting *greeting);
void weft_link_run(struct weft_link *link);
void weft_link_poke(struct weft_link *link);
void weft_link_excuse(struct weft_link *link);
void weft_link_end(struct weft_link *link, int error);
struct weft_link *weft_link_renew(struct weft_link *link);
void weft_links_end(struct weft_node *node);
int weft_link_call(struct weft_node *node, const struct in6_addr *remote,
		   struct weft_caller *caller, const struct weft_payer *payer);
void weft_link_join(struct weft_link *link, struct weft_caller *caller);
void weft_link_rest(struct weft_caller *caller);
void weft_link_leave(struct weft_caller *caller);
/* this needs link->lock, */
struct dst_entry *weft_link_route(struct weft_link *link);
/* and this nothing. */
void weft_link_release(struct weft_chan *chan);

/* probe.c */
void weft_link_probe(struct weft_link *link, u64 now);
void weft_link_probe_input(struct weft_link *link, const struct weft_header *header, u32 size);

/* control.c */
void weft_control_send(struct weft_link *link, const struct weft_record *record);
bool weft_control_has_room(struct weft_link *link);
u8 weft_why(int error);
int weft_why_errno(u8 reason);

#endif /* _WEFT_WIRE_LINK_H */
