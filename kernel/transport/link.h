/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_LINK_H
#define _WEFT_LINK_H

#include "cipher.h"
#include "pairing.h"
#include "rail.h"

static_assert(WEFT_FLOW_PORTS == WEFT_OWN_PORTS);

/*
 * Past so many that are up, of the direct ones or of the others, calls are turned away.
 * Links that are not up are bounded by their callers.
 */
#define WEFT_LINKS_MAX	65536

#define WEFT_CONNS_MAX	16	/* of the bulk path, in a link */

struct weft_caller;
struct weft_conn;
struct weft_search;

/* Where a packet came from, and where it came in */
struct weft_origin {
	struct weft_ends ends;
	struct weft_ports ports;
	bool whole;		/* it has the full size of its type, and so pays for two answers */
};

/* Both are called under the control lock. */
struct weft_caller_ops {
	/* The link is up and answering: send one record, which cannot fail, or wait again. */
	void (*ready)(struct weft_caller *caller);
	/* The link is no use, and the caller is off it. ECONNRESET: the peer had forgotten it. */
	void (*lost)(struct weft_caller *caller, struct weft_link *link, int error);
};

/* A datagram or a VC that uses a link. A link with callers is kept alive. */
struct weft_caller {
	struct list_head list;
	struct weft_link *link;
	struct weft_search *search;	/* while it has no link yet; see call.c */
	const struct weft_caller_ops *ops;
	u16 locals;		/* the link's local addresses that it offers */
};

/* A link's part in the bulk path; see bulk.c. Each connection holds the link. */
struct weft_conns {
	struct weft_conn __rcu *at[WEFT_CONNS_MAX];
	unsigned int count;
	unsigned int senders;	/* among those */
	int cpu;		/* for their workers */
	u32 attended;		/* when a process last looked at them, or 0; needs no lock */
	const void *user[2];	/* the account and cgroup that last had use for them; not held */
	u64 shared;		/* until then, they count as having several users */
	struct list_head shippers;
	struct list_head unreviewed;	/* shippers that are about to be told of a change */
	struct list_head turns;
	u64 issued;		/* the serial of this end's last ticket */
	u64 newest;		/* of the peer's, */
	u64 spent;		/* and a bit for each that was shown, from that one backwards */
};

/*
 * A session with another node, over one or more rails. Its own channel carries the
 * records that make datagrams and VCs, exactly once and in order, and that channel's
 * reference count is the link's.
 */
struct weft_link {
	struct weft_chan chan;
	u64 serial;
	bool translated;	/* the peer has called, and may not own its address */
	struct rcu_head rcu;

	/* Constant once the channel is running. */
	bool tunnelled;		/* the handshake went by a tunnel */
	bool confined;		/* to its first rail */

	spinlock_t lock ____cacheline_aligned_in_smp;	/* guards this group */
	u8 rail_count;		/* this and @rail change under the control lock too */
	u8 next_flow;		/* to give to a channel */
	bool regraded;		/* channels that wait for a window have yet to see that */
	u64 heard;		/* as in struct weft_cc, of the first rail while that works */
	struct weft_rail first;	/* which carried the handshake */
	struct weft_rail *rail[WEFT_RAILS_MAX];
	u64 asked;		/* when the peer last had cause for a test of the flows */
	struct weft_timer timer;
	struct weft_conns conns;
	struct weft_cipher cipher;

	/* Under the control lock. */
	struct rb_node tree;	/* by @behind and the first rail's addresses */
	u64 behind;		/* 0 if it serves this node's calls to that remote address */
	struct weft_pairing pairing;
	struct weft_session session;
	struct weft_noise noise;	/* from a JOIN or a REKEY until its answer */
	struct weft_handshake said;	/* the JOIN or WELCOME, to say it again */
	u64 fingerprint;	/* of the key in that */
	struct {
		struct weft_rekey said;
		u64 due;	/* of its next try; no exchange starts sooner */
		u32 tries;
		u32 key_changes;	/* weft_key_changes(), at the last exchange */
	} rekey;
	struct list_head waiting;	/* callers that are not ready */
	struct list_head resting;	/* callers that were told to retry */
	struct list_head active;
	struct list_head lingering;	/* callers whose processes have finished with them */
	unsigned int callers;
	unsigned int most_callers;
	u64 retry;		/* when the resting ones wait again */
	u64 pinged;		/* when the first ping for the waiting ones left */
	u64 refused;		/* when those were first turned away, */
	int refusal;		/* and why */
	u64 silent;		/* when the peer's silence was logged */
	int parting;		/* while a dead link has callers left: what to tell them */
	bool guarded;		/* an encrypted job has used it, so a RESET needs a proof */
	bool dead;

	/* Under chan.lock. */
	struct list_head inbox;
	struct list_head outbox;	/* records short of memory; under the control lock too */
	struct weft_record partial;
	u32 partial_len;
	bool expectant;		/* callers may be waiting for an ACK */
};

#define weft_for_each_rail(link, i, each) \
	for ((i) = 0; (i) < (link)->rail_count && ((each) = (link)->rail[i]); (i)++)

/* The peer's identity, or 0. */
static inline u64 weft_link_peer(const struct weft_link *link)
{
	return link->session.peer_node;
}

/* These need the control lock, */
struct weft_link *weft_link_find(struct weft_transport *t, const struct weft_ends *ends,
				 u64 behind);
struct weft_link *weft_link_create(struct weft_transport *t, const struct weft_ends *ends,
				   u64 behind, const struct weft_payer *payer);
void weft_link_open(struct weft_link *link, const struct weft_terms *terms, u16 port);
bool weft_link_is_obsolete(struct weft_link *link);
bool weft_link_is_answering(struct weft_link *link);
void weft_link_run(struct weft_link *link);
void weft_link_poke(struct weft_link *link);
void weft_link_excuse(struct weft_link *link);
void weft_link_end(struct weft_link *link, int error);
struct weft_link *weft_link_renew(struct weft_link *link);
struct weft_link *weft_link_set_aside(struct weft_link *link);
void weft_links_end(struct weft_transport *t);
void weft_link_join(struct weft_link *link, struct weft_caller *caller, u16 locals);
void weft_link_wait(struct weft_link *link, struct weft_caller *caller, u16 locals);
void weft_link_rest(struct weft_caller *caller);
void weft_link_linger(struct weft_caller *caller);
void weft_link_refuse(struct weft_link *link, int error);
void weft_link_leave(struct weft_caller *caller);
/* and these nothing. */
struct weft_rail *weft_link_rail(struct weft_link *link, const struct weft_origin *from);
void weft_link_release(struct weft_chan *chan);

#endif /* _WEFT_LINK_H */
