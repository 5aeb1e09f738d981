/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RAIL_H
#define _WEFT_RAIL_H

#include "chan.h"
#include "pairing.h"

#define WEFT_RAILS_MAX	12	/* in a link */

/*
 * A pair of addresses by which a link reaches its peer, or may. It lasts as long as the
 * link, whose lock guards all that is not constant.
 */
struct weft_rail {
	/* In a link's first rail, what every packet changes shares a cache line with the lock. */
	u64 tx_bytes;
	u32 senders;		/* channels that are busy on it */
	struct weft_cc cc;
	struct weft_flows flows;
	struct list_head waiters;	/* channels, for the window */
	u64 grade;		/* the higher the better, and 0 if no flow works */
	u32 megabits;
	u16 peer_mtu;
	bool tunnel;		/* by the route that was last used */
	bool vouches;		/* for the peer, whose address the remote one was when last heard */
	bool refuted;		/* another node has answered there since */
	struct {
		struct weft_route route;
		u64 checked;	/* when it was, or 0 if it may not be used unchecked */
	} way[WEFT_FLOW_PORTS];	/* for each own flow, and the reverse one beside it */

	struct {
		u64 redial;	/* no connection is dialed before then, */
		u64 shunned;	/* and none is sent on before then */
		u8 failures;	/* in a row */
		bool blocked;	/* the last one failed, and there is no other */
	} tcp;			/* see bulk.c */
	struct {
		u32 sent;
		u32 answered;
		u32 frames_asked;
		u32 frames_back;
		bool frame_owed;
	} trial;		/* see weft_probe_trial() and weft_bulk_trial() */

	/* Constant. */
	u8 local;		/* the places of its addresses in struct weft_pairing */
	u8 remote;
	struct weft_ends ends;
	const u16 *ports;	/* this end's own, in the rail's family */
};

/* All of this file needs link->lock. */

static inline struct weft_ports weft_rail_flow(const struct weft_rail *rail, u8 flow)
{
	if (likely(flow < WEFT_FLOW_PORTS))
		return (struct weft_ports){ rail->ports[flow], weft_port };
	return (struct weft_ports){ weft_port, rail->flows.port[flow - WEFT_FLOW_PORTS] };
}

/* The flow that the channel sends on now */
static inline u8 weft_chan_flow(const struct weft_chan *chan, const struct weft_rail *rail)
{
	return weft_flows_pick(&rail->flows, chan->flow);
}

/* Whether all the channel's users have named their interfaces */
static inline bool weft_chan_is_strict(const struct weft_chan *chan)
{
	return (chan->locals & (WEFT_STRICT | WEFT_LAX)) == WEFT_STRICT;
}

/* The link's first address is open to all. */
static inline bool weft_rail_is_among(const struct weft_rail *rail, u16 locals)
{
	return (locals | 1) & 1U << rail->local;
}

static inline bool weft_chan_may_use(const struct weft_chan *chan, const struct weft_rail *rail)
{
	return weft_rail_is_among(rail, chan->locals);
}

/* A channel is @busy while it has bytes that are not acknowledged. */
static inline void weft_chan_set_busy(struct weft_chan *chan, bool busy)
{
	chan->rail->senders += busy - chan->busy;
	chan->busy = busy;
}

void weft_rail_add(struct weft_link *link, struct weft_rail *rail, const struct weft_ends *ends);
struct weft_rail *weft_rail_find(struct weft_link *link, const struct weft_ends *ends);
struct dst_entry *weft_rail_route(struct weft_chan *chan, struct weft_rail *rail, u8 flow);
u16 weft_rail_own_mtu(struct weft_link *link, struct weft_rail *rail, u8 flow);
void weft_rail_release(struct weft_link *link, struct weft_rail *rail);
void weft_rail_answered(struct weft_link *link, struct weft_rail *rail);
bool weft_rail_refute(struct weft_link *link, struct weft_rail *rail, u64 now);
void weft_rails_doubt(struct weft_link *link, bool tell, u64 now);
void weft_rails_grade(struct weft_link *link, u64 now);
struct weft_rail *weft_rails_best(struct weft_link *link);
bool weft_chan_follow(struct weft_chan *chan, u64 now);

#endif /* _WEFT_RAIL_H */
