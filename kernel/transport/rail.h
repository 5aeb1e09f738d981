/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_RAIL_H
#define _WEFT_RAIL_H

#include "chan.h"

#define WEFT_RAILS_MAX	12	/* in a link */

/*
 * A pair of addresses by which a link reaches its peer, or may. It lasts as long as the
 * link, whose lock guards all that is not constant.
 */
struct weft_rail {
	struct weft_cc cc;
	struct weft_flows flows;
	struct list_head waiters;	/* channels, for the window */
	struct weft_route route;
	u64 routed;		/* when @route was last checked */
	u64 tx_bytes;
	u64 grade;		/* the higher the better, and 0 if no flow works */
	u32 senders;		/* channels that are busy on it */
	u32 megabits;
	u16 peer_mtu;
	bool vouches;		/* for the peer, whose address the remote one was when last heard */
	bool refuted;		/* another node has answered there since */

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

/* The ports for a channel that was given @flow */
static inline struct weft_ports weft_rail_ports(const struct weft_rail *rail, u8 flow)
{
	return weft_rail_flow(rail, weft_flows_pick(&rail->flows, flow));
}

static inline bool weft_chan_may_use(const struct weft_chan *chan, const struct weft_rail *rail)
{
	return (chan->locals | 1) & 1U << rail->local;
}

/* A channel is @busy while it has bytes that are not acknowledged. */
static inline void weft_chan_set_busy(struct weft_chan *chan, bool busy)
{
	chan->rail->senders += busy - chan->busy;
	chan->busy = busy;
}

void weft_rail_add(struct weft_link *link, struct weft_rail *rail, const struct weft_ends *ends);
struct weft_rail *weft_rail_find(struct weft_link *link, const struct weft_ends *ends);
struct dst_entry *weft_rail_route(struct weft_link *link, struct weft_rail *rail);
u16 weft_rail_own_mtu(struct weft_link *link, struct weft_rail *rail);
void weft_rail_answered(struct weft_link *link, struct weft_rail *rail);
bool weft_rail_refute(struct weft_link *link, struct weft_rail *rail, u64 now);
void weft_rails_doubt(struct weft_link *link, bool tell, u64 now);
void weft_rails_grade(struct weft_link *link, u64 now);
struct weft_rail *weft_rails_best(struct weft_link *link);
bool weft_chan_follow(struct weft_chan *chan, u64 now);

#endif /* _WEFT_RAIL_H */
