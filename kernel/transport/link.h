/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_LINK_H
#define _WEFT_LINK_H

#include "chan.h"
#include "noise.h"

static_assert(WEFT_FLOW_PORTS == WEFT_OWN_PORTS);
static_assert(WEFT_MAC_SIZE <= WEFT_TAILROOM);

/*
 * Past so many that are up, of the direct ones or of the others, calls are turned away.
 * Links that are not up are bounded by their callers.
 */
#define WEFT_LINKS_MAX	65536

struct weft_caller;

/* Both are called under the control lock. */
struct weft_caller_ops {
	/* The link is up and answering: send one record, which cannot fail, or wait again. */
	void (*ready)(struct weft_caller *caller);
	/* The link is no use, and the caller is off it. ECONNRESET: the peer had forgotten it. */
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
	u64 behind;		/* not 0 if the peer has called, and may not own its address */
	const u16 *ports;	/* this end's own, in the link's family */
	struct rcu_head rcu;

	/* Constant once the channel is running. */
	siphash_key_t tx_key;
	siphash_key_t rx_key;

	spinlock_t lock ____cacheline_aligned_in_smp;	/* guards this group */
	struct weft_rail rail;
	struct weft_flows flows;
	struct weft_route route;
	u64 asked;		/* when the peer last reported a doubt */
	u64 routed;		/* when @route was last checked */
	struct list_head waiters;	/* channels, for the window */
	struct weft_timer timer;
	u16 peer_mtu;

	/* Under the control lock. */
	struct rb_node tree;
	struct weft_session session;
	struct weft_noise noise;	/* from a JOIN until its WELCOME */
	struct weft_handshake said;	/* the JOIN or WELCOME, to say it again */
	u64 fingerprint;	/* of the key in that */
	struct list_head waiting;	/* callers that are not ready */
	struct list_head resting;	/* callers that were told to retry */
	struct list_head active;
	struct list_head lingering;	/* callers whose processes have finished with them */
	unsigned int callers;
	unsigned int most_callers;
	u64 retry;		/* when the resting ones wait again */
	u64 pinged;		/* when the first ping for the waiting ones left */
	u64 refused;		/* when ICMP first turned those away */
	u64 silent;		/* when the peer's silence was logged */
	int parting;		/* while a dead link has callers left: what to tell them */
	bool dead;

	/* Under chan.lock. */
	struct list_head inbox;
	struct list_head outbox;	/* records short of memory; under the control lock too */
	struct weft_record partial;
	u32 partial_len;
	bool expectant;		/* callers may be waiting for an ACK */
};

/* The peer's identity, or 0. */
static inline u64 weft_link_peer(const struct weft_link *link)
{
	return link->session.peer_node;
}

/* Under link->lock, like the next two */
static inline struct weft_ports weft_link_flow(const struct weft_link *link, u8 flow)
{
	if (likely(flow < WEFT_FLOW_PORTS))
		return (struct weft_ports){ link->ports[flow], weft_port };
	return (struct weft_ports){ weft_port, link->flows.port[flow - WEFT_FLOW_PORTS] };
}

static inline struct weft_ports weft_chan_ports(const struct weft_chan *chan)
{
	return weft_link_flow(chan->link, weft_flows_pick(&chan->link->flows, chan->flow));
}

static inline void weft_link_doubt(struct weft_link *link, u64 now)
{
	weft_flows_doubt(&link->flows, true, now);
	weft_timer_arm(&link->timer, link->flows.due);
}

/* These two are for a packet of @size bytes, the last of which are its keyed hash. */
static inline void weft_link_sign(const struct weft_link *link, void *packet, u32 size)
{
	__be64 mac = cpu_to_be64(siphash(packet, size - WEFT_MAC_SIZE, &link->tx_key));

	memcpy(packet + size - WEFT_MAC_SIZE, &mac, sizeof(mac));
}

static inline bool weft_link_verify(const struct weft_link *link, const void *packet, u32 size)
{
	__be64 mac;

	memcpy(&mac, packet + size - WEFT_MAC_SIZE, sizeof(mac));
	return be64_to_cpu(mac) == siphash(packet, size - WEFT_MAC_SIZE, &link->rx_key);
}

/* These need the control lock, */
struct weft_link *weft_link_find(struct weft_transport *t, const struct weft_ends *ends,
				 u64 behind);
struct weft_link *weft_link_create(struct weft_transport *t, const struct weft_ends *ends,
				   u64 behind, const struct weft_payer *payer);
void weft_link_open(struct weft_link *link, const struct weft_terms *terms, u16 port);
bool weft_link_is_obsolete(struct weft_link *link);
void weft_link_run(struct weft_link *link);
void weft_link_poke(struct weft_link *link);
void weft_link_excuse(struct weft_link *link);
void weft_link_end(struct weft_link *link, int error);
struct weft_link *weft_link_renew(struct weft_link *link);
void weft_links_end(struct weft_transport *t);
int weft_link_call(struct weft_transport *t, const struct in6_addr *remote,
		   struct weft_caller *caller, const struct weft_payer *payer);
void weft_link_join(struct weft_link *link, struct weft_caller *caller);
void weft_link_rest(struct weft_caller *caller);
void weft_link_linger(struct weft_caller *caller);
void weft_link_bounced(struct weft_link *link);
void weft_link_leave(struct weft_caller *caller);
/* this needs link->lock, */
struct dst_entry *weft_link_route(struct weft_link *link);
/* and this nothing. */
void weft_link_release(struct weft_chan *chan);

#endif /* _WEFT_LINK_H */
