// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A link's rails: which of them work, how they rank, and which one a channel sends on.
 *
 * Each end chooses for itself, and takes a channel's packets from any address. A channel
 * uses one rail at a time, so that they stay in order. It looks for a better one before
 * each packet, but moves only with nothing in flight, unless its rail has failed.
 */
#include <linux/bits.h>

#include "link.h"

/* A grade, from the least significant part on */
#define GRADE_APART	BIT_ULL(0)	/* it does not merely double other rails' interfaces */
#define GRADE_MTU(n)	((u64)(n) << 1)
#define GRADE_SPEED(n)	((u64)(n) << 17)
#define GRADE_BARE	BIT_ULL(49)	/* it is no tunnel, whose speed is made up */
#define GRADE_WORKS	BIT_ULL(50)
#define GRADE_PROMPT	BIT_ULL(51)

/* @rail is zeroed, but for its places. */
void weft_rail_add(struct weft_link *link, struct weft_rail *rail, const struct weft_ends *ends)
{
	unsigned int i;

	weft_cc_init(&rail->cc, WEFT_MTU_BASE);
	INIT_LIST_HEAD(&rail->waiters);
	rail->peer_mtu = WEFT_MTU_MAX;
	rail->ends = *ends;
	rail->ports = weft_udp_own_ports(&link->chan.transport->udp, ends);
	for (i = 0; i < WEFT_FLOW_PORTS; i++)
		rail->way[i].route.port = rail->ports[i];
	link->rail[link->rail_count++] = rail;
}

void weft_rail_release(struct weft_link *link, struct weft_rail *rail)
{
	unsigned int i;

	for (i = 0; i < WEFT_FLOW_PORTS; i++)
		weft_route_release(&rail->way[i].route);
	if (rail != &link->first)
		weft_payer_free(&link->chan.payer, rail, sizeof(*rail));
}

struct weft_rail *weft_rail_find(struct weft_link *link, const struct weft_ends *ends)
{
	struct weft_rail *rail;
	unsigned int i;

	weft_for_each_rail(link, i, rail)
		if (!memcmp(&rail->ends, ends, sizeof(*ends)))
			return rail;
	return NULL;
}

/*
 * The route for a packet of @chan, which the rail's MTU is made to follow. The addresses that
 * were called go wherever the tables say, but not out of their tunnel, nor by an interface
 * that the channel's user has ruled out. Other rails keep to their own interfaces.
 */
struct dst_entry *weft_rail_route(struct weft_chan *chan, struct weft_rail *rail, u8 flow)
{
	struct weft_route *route = &rail->way[flow % WEFT_FLOW_PORTS].route;
	const struct weft_link *link = chan->link;
	struct dst_entry *dst = weft_route_get(route, chan->transport->udp.net, &rail->ends,
					       weft_chan_is_strict(chan) || rail != &link->first);

	if (unlikely(!dst || (link->tunnelled && !route->tunnel))) {
		rail->way[flow % WEFT_FLOW_PORTS].checked = 0;
		return NULL;
	}
	rail->tunnel = route->tunnel;
	weft_mtu_set_ceiling(&rail->cc, min_t(u32, weft_route_mtu(dst, &rail->ends),
					      rail->peer_mtu));
	return dst;
}

/* What this end tells the peer of its route */
u16 weft_rail_own_mtu(struct weft_link *link, struct weft_rail *rail, u8 flow)
{
	struct dst_entry *dst = weft_rail_route(&link->chan, rail, flow);

	return dst ? min(weft_route_mtu(dst, &rail->ends), WEFT_MTU_MAX) : WEFT_MTU_MAX;
}

/* Health */

/* A timeout does not say which way has failed, and the peer must hear of it by any other. */
void weft_rails_doubt(struct weft_link *link, bool tell, u64 now)
{
	struct weft_rail *rail;
	unsigned int i;

	weft_for_each_rail(link, i, rail) {
		weft_flows_doubt(&rail->flows, tell, now);
		if (weft_chan_may_use(&link->chan, rail))
			weft_timer_arm(&link->timer, rail->flows.due);
	}
}

/* The peer is there. So where another node has answered, only the address has changed hands. */
void weft_rail_answered(struct weft_link *link, struct weft_rail *rail)
{
	struct weft_rail *other;
	unsigned int i;

	weft_for_each_rail(link, i, other)
		other->vouches &= !other->refuted;
	rail->vouches = true;
	rail->refuted = false;
}

/*
 * Another node has answered on @rail. Returns whether that is the peer's successor, as it
 * is taken to be once no rail works.
 */
bool weft_rail_refute(struct weft_link *link, struct weft_rail *rail, u64 now)
{
	struct weft_rail *other;
	unsigned int i;

	rail->refuted = true;
	weft_rails_doubt(link, true, now);
	weft_flows_lose(&rail->flows, now);
	weft_rails_grade(link, now);
	weft_for_each_rail(link, i, other)
		if (other->flows.good && weft_chan_may_use(&link->chan, other))
			return false;
	return true;
}

/* Rank */

static u64 merit(const struct weft_rail *rail)
{
	if (!rail->flows.good)
		return 0;
	return (weft_flows_overdue(&rail->flows) ? 0 : GRADE_PROMPT) | GRADE_WORKS |
	       (rail->tunnel ? 0 : GRADE_BARE) | GRADE_SPEED(rail->megabits) |
	       GRADE_MTU(rail->cc.ceiling);
}

/*
 * Where each address reaches all of the peer's, a few rails cover every interface. Returns
 * those, of the rails in @set.
 */
static u32 cover(const struct weft_link *link, u32 set)
{
	u32 locals = 0, remotes = 0, apart = 0;
	const struct weft_rail *rail;
	unsigned int i, shared;

	for (shared = 0; shared < 2; shared++) {
		weft_for_each_rail(link, i, rail) {
			if (!(set & BIT(i)) ||
			    (locals >> rail->local & 1) + (remotes >> rail->remote & 1) > shared)
				continue;
			locals |= BIT(rail->local);
			remotes |= BIT(rail->remote);
			apart |= BIT(i);
		}
	}
	return apart;
}

/* Something has changed. If it matters, the link's timer has the waiting channels look again. */
void weft_rails_grade(struct weft_link *link, u64 now)
{
	struct weft_rail *rail;
	u32 best = 0, apart;
	unsigned int i;
	u64 top = 1;

	weft_for_each_rail(link, i, rail) {
		if (merit(rail) > top)
			best = 0;
		top = max(top, merit(rail));
		best |= merit(rail) == top ? BIT(i) : 0;
	}
	apart = cover(link, best);

	weft_for_each_rail(link, i, rail) {
		u64 grade = merit(rail) | (apart & BIT(i) ? GRADE_APART : 0);

		link->regraded |= grade != rail->grade && link->rail_count > 1;
		rail->grade = grade;
	}
	if (link->regraded)
		weft_timer_arm(&link->timer, now);
}

struct weft_rail *weft_rails_best(struct weft_link *link)
{
	struct weft_rail *best = &link->first, *rail;
	unsigned int i;

	weft_for_each_rail(link, i, rail)
		if (rail->grade > best->grade)
			best = rail;
	return best;
}

/* Choice */

/* How many others the channel would share @rail with */
static u32 company(const struct weft_chan *chan, const struct weft_rail *rail)
{
	return rail->senders - (rail == chan->rail && chan->busy);
}

static struct weft_rail *choose(const struct weft_chan *chan)
{
	struct weft_rail *best = chan->rail, *rail;
	struct weft_link *link = chan->link;
	unsigned int i;

	/* Every job has agreed to the addresses that were called, and new ones expect them. */
	if (chan == &link->chan && link->first.grade)
		return &link->first;

	if (!weft_chan_may_use(chan, best))
		best = &link->first;
	weft_for_each_rail(link, i, rail) {
		if (!rail->grade || rail->grade < best->grade || !weft_chan_may_use(chan, rail))
			continue;
		if (rail->grade > best->grade || company(chan, rail) < company(chan, best))
			best = rail;
	}
	return best;
}

static void move(struct weft_chan *chan, struct weft_rail *to, u64 now)
{
	struct weft_link *link = chan->link;
	struct weft_rail *from = chan->rail;

	list_del_init(&chan->waiting);
	if (!list_empty(&from->waiters))
		weft_timer_arm(&link->timer, now);
	weft_arq_move(&chan->arq, &from->cc, &to->cc, now);
	from->senders -= chan->busy;
	to->senders += chan->busy;
	chan->rail = to;
	weft_flows_want(&to->flows, chan->flow, now);
	weft_timer_arm(&link->timer, to->flows.due);
}

/*
 * Puts the channel on the rail that it should use, under its own lock too. Returns false
 * if it has to send nothing new until what is in flight has arrived.
 */
noinline bool weft_chan_follow(struct weft_chan *chan, u64 now)
{
	struct weft_rail *best = choose(chan);

	if (best == chan->rail)
		return true;
	/* Timeouts may be the peer's own delay, and less company is not worth sending again for. */
	if (chan->arq.in_flight && chan->rail->grade &&
	    (best->grade == chan->rail->grade ||
	     !weft_arq_overdue(&chan->arq, &chan->rail->cc, now)))
		return false;
	move(chan, best, now);
	return true;
}
