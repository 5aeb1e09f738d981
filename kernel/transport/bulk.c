// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A link's pool of TCP connections, and the channels that wait for them.
 *
 * There is one connection for each of the best rails and each traffic class. So a link takes one
 * flow's share of each way. Either end dials when it has use for one, since a firewall may let
 * only one of them through. A connection fetches its next frame when it has room, and so
 * each carries what its rail can.
 */
#include <linux/wait_bit.h>
#include <net/dst.h>

#include "conn.h"
#include "port.h"

#define DIALED_MAX	(WEFT_CONNS_MAX / 2)	/* the peer may dial as many at the same moment */
#define BACKOFF_MIN	(125 * USEC_PER_MSEC)
#define BACKOFF_STEPS	9
#define ATTEND_US	200
#define SHARED_US	(10 * USEC_PER_SEC)

/* Under link->lock: the first connection from place *@i on, or NULL */
static struct weft_conn *next_conn(struct weft_link *link, unsigned int *i)
{
	struct weft_conn *conn = NULL;

	while (!conn && *i < WEFT_CONNS_MAX)
		conn = rcu_dereference_protected(link->conns.at[(*i)++],
						 lockdep_is_held(&link->lock));
	return conn;
}

#define for_each_conn(link, conn) \
	for (unsigned int place = 0; ((conn) = next_conn(link, &place));)

static bool is_doomed(const struct weft_conn *conn)
{
	return test_bit(WEFT_CONN_DOOMED, &conn->flags);
}

/* Choice. Under link->lock. */

/*
 * The interface or VRF to keep a socket to, 0 for none, or an error. An IPsec policy may cover
 * only UDP, so nothing leaves a tunnel by way of TCP.
 */
static int way_out(struct weft_chan *chan, struct weft_rail *rail)
{
	u8 flow = weft_chan_flow(chan, rail);
	const struct weft_route *route = &rail->way[flow % WEFT_FLOW_PORTS].route;
	const struct dst_entry *dst = weft_rail_route(chan, rail, flow);

	if (!dst || route->strays || dst_xfrm(dst) || chan->link->tunnelled)
		return -ENETUNREACH;
	if (route->detour ||
	    (chan->locals & WEFT_STRICT && weft_dev_has(dst->dev, &rail->ends.local)))
		return dst->dev->ifindex;
	return rail->ends.vrf;
}

static bool is_best(const struct weft_chan *chan, const struct weft_rail *rail)
{
	const struct weft_rail *other;
	unsigned int i;

	weft_for_each_rail(chan->link, i, other)
		if (other->grade > rail->grade && weft_chan_may_use(chan, other))
			return false;
	return rail->grade && weft_chan_may_use(chan, rail);
}

static bool carries(const struct weft_conn *conn, struct weft_chan *chan)
{
	int way;

	if (!conn->sends || is_doomed(conn) || !is_best(chan, conn->rail) ||
	    conn->tos != weft_tos(chan->transport, chan->dscp))
		return false;
	way = way_out(chan, conn->rail);
	return way == conn->ifindex || way == conn->rail->ends.vrf;
}

/* With @sending, only a connection that takes frames counts. */
static bool has_conn(struct weft_link *link, const struct weft_rail *rail, u8 tos, bool sending)
{
	struct weft_conn *conn;

	for_each_conn(link, conn)
		if (conn->rail == rail && conn->tos == tos && (conn->sends || !sending))
			return true;
	return false;
}

static bool has_carrier(struct weft_chan *chan)
{
	struct weft_conn *conn;

	for_each_conn(chan->link, conn)
		if (carries(conn, chan))
			return true;
	return false;
}

/* Joining and leaving */

/* Under link->lock. The pool has a free place. */
static void add(struct weft_link *link, struct weft_conn *conn, struct weft_rail *rail)
{
	unsigned int i = 0;

	while (rcu_access_pointer(link->conns.at[i]))
		i++;
	weft_chan_get(&link->chan);
	conn->rail = rail;
	smp_store_release(&conn->link, link); /* pairs with weft_conn_kick() */
	rcu_assign_pointer(link->conns.at[i], conn);
	link->conns.count++;
}

static void dial(struct weft_chan *chan, struct weft_rail *rail, u8 tos)
{
	int way = way_out(chan, rail);
	struct weft_conn *conn;

	conn = way < 0 ? NULL : weft_conn_create(chan->transport, WEFT_CONN_DIALING, GFP_ATOMIC);
	if (!conn)
		return;
	conn->ends = rail->ends;
	conn->ifindex = way;
	conn->tos = tos;
	add(chan->link, conn, rail);
	weft_port_start(conn);
}

/* Under link->lock. What is behind NAT has to dial for itself. */
static bool may_dial(struct weft_link *link, struct weft_rail *rail, u8 tos)
{
	return !has_conn(link, rail, tos, false) && link->conns.count < DIALED_MAX &&
	       !link->translated;
}

static void dial_missing(struct weft_chan *chan)
{
	u8 tos = weft_tos(chan->transport, chan->dscp);
	struct weft_link *link = chan->link;
	struct weft_rail *rail;
	unsigned int i;

	weft_for_each_rail(link, i, rail)
		if (may_dial(link, rail, tos) && is_best(chan, rail) &&
		    weft_now() >= rail->tcp.redial)
			dial(chan, rail, tos);
}

u64 weft_conns_next_ticket(struct weft_link *link)
{
	u64 serial;

	spin_lock_bh(&link->lock);
	serial = ++link->conns.issued;
	spin_unlock_bh(&link->lock);
	return serial;
}

/* Tickets may overtake each other, by as many as @spent has bits. */
static bool spend(struct weft_conns *conns, u64 serial)
{
	if (serial > conns->newest) {
		u64 step = serial - conns->newest;

		conns->spent = step < 64 ? conns->spent << step : 0;
		conns->newest = serial;
	}
	if (conns->newest - serial >= 64 || conns->spent & BIT_ULL(conns->newest - serial))
		return false;
	conns->spent |= BIT_ULL(conns->newest - serial);
	return true;
}

/* A stranger has shown a ticket that the link's peer made. It must have come by a rail. */
int weft_conns_admit(struct weft_link *link, struct weft_conn *conn, u64 serial, u8 tos)
{
	struct weft_rail *rail;
	int err = -EACCES;

	spin_lock_bh(&link->lock);
	rail = weft_rail_find(link, &conn->ends);
	if (spend(&link->conns, serial) && rail && link->conns.count < WEFT_CONNS_MAX) {
		conn->ifindex = way_out(&link->chan, rail);
		conn->tos = tos;
		err = min(conn->ifindex, 0);
	}
	if (!err)
		add(link, conn, rail);
	spin_unlock_bh(&link->lock);
	return err;
}

/* Of two that crossed, each end sends on one. A rail that has stalled is left alone for a while. */
static void appoint(struct weft_conn *conn, u64 now)
{
	if (conn->sends || now < conn->rail->tcp.shunned ||
	    has_conn(conn->link, conn->rail, conn->tos, true))
		return;
	conn->sends = true;
	WRITE_ONCE(conn->link->conns.senders, conn->link->conns.senders + 1);
}

void weft_conns_opened(struct weft_conn *conn)
{
	spin_lock_bh(&conn->link->lock);
	conn->rail->tcp.blocked = false;
	appoint(conn, weft_now());
	spin_unlock_bh(&conn->link->lock);
}

/* For an open connection's watchdog. Returns whether its rail still works. */
bool weft_conns_watch(struct weft_conn *conn, bool timed_out, u64 now)
{
	struct weft_link *link = conn->link;
	bool works;

	spin_lock_bh(&link->lock);
	appoint(conn, now);
	if (timed_out)
		weft_rails_doubt(link, true, now);
	/* A trial may be on a rail that has never been tested. */
	works = conn->rail->grade || (!conn->used && !conn->rail->flows.proven);
	spin_unlock_bh(&link->lock);
	return works;
}

/* @failed: the network is to blame. @proven: the connection had shown that TCP gets through. */
void weft_conns_remove(struct weft_conn *conn, bool failed, bool proven)
{
	struct weft_link *link = conn->link;
	struct weft_rail *rail = conn->rail;
	unsigned int i = 0;

	spin_lock_bh(&link->lock);
	while (rcu_access_pointer(link->conns.at[i]) != conn)
		i++;
	RCU_INIT_POINTER(link->conns.at[i], NULL);
	link->conns.count--;
	WRITE_ONCE(link->conns.senders, link->conns.senders - conn->sends);

	if (proven)
		rail->tcp.failures = 0;
	if (failed) {
		rail->tcp.redial = weft_now() + (BACKOFF_MIN << rail->tcp.failures);
		rail->tcp.shunned = conn->used ? rail->tcp.redial : rail->tcp.shunned;
		rail->tcp.failures += rail->tcp.failures < BACKOFF_STEPS;
		rail->tcp.blocked = !proven && !has_conn(link, rail, conn->tos, true);
	}
	spin_unlock_bh(&link->lock);
	smp_mb(); /* for waitqueue_active() */
	wake_up_var(&link->conns);
}

bool weft_bulk_is_blocked(struct weft_link *link)
{
	return weft_rails_best(link)->tcp.blocked;
}

bool weft_bulk_is_open(const struct weft_link *link)
{
	return READ_ONCE(link->conns.senders);
}

/* Whether another rail's connection takes the same frames */
bool weft_conns_is_striped(struct weft_conn *conn)
{
	struct weft_link *link = conn->link;
	struct weft_conn *other;
	bool striped = false;

	spin_lock_bh(&link->lock);
	for_each_conn(link, other)
		striped |= other != conn && other->sends && other->tos == conn->tos &&
			   (other->used || other->rail->grade >= conn->rail->grade);
	spin_unlock_bh(&link->lock);
	return striped;
}

/* Channels */

static bool is_user(const struct weft_chan *chan)
{
	return READ_ONCE(chan->link->conns.user[0]) == chan->payer.account &&
	       READ_ONCE(chan->link->conns.user[1]) == chan->payer.memcg;
}

/* Frames are about to come or go, for a process that last ran on @cpu. */
void weft_bulk_prepare(struct weft_chan *chan, int cpu)
{
	struct weft_conns *conns = &chan->link->conns;

	spin_lock(&chan->link->lock);
	WRITE_ONCE(conns->cpu, cpu);
	if (!is_user(chan)) {
		if (conns->user[0] && conns->count)
			WRITE_ONCE(conns->shared, weft_now() + SHARED_US);
		WRITE_ONCE(conns->user[0], chan->payer.account);
		WRITE_ONCE(conns->user[1], chan->payer.memcg);
	}
	dial_missing(chan);
	spin_unlock(&chan->link->lock);
}

/* The channel has ended. A job that follows its own does not count as sharing with that. */
void weft_bulk_forget(struct weft_chan *chan)
{
	spin_lock(&chan->link->lock);
	if (is_user(chan))
		WRITE_ONCE(chan->link->conns.user[0], NULL);
	spin_unlock(&chan->link->lock);
}

/* The channel has a frame. Returns whether a connection will come for it. */
bool weft_bulk_offer(struct weft_shipper *shipper)
{
	struct weft_chan *chan = shipper->chan;
	struct weft_link *link = chan->link;
	struct weft_conn *conn;
	bool carried = false;

	spin_lock(&link->lock);
	dial_missing(chan);
	if (list_empty(&shipper->list))
		list_add_tail(&shipper->list, &link->conns.shippers);
	/* Before the kick, since a connection looks for turns without the lock. */
	if (list_empty(&shipper->turn))
		list_add_tail(&shipper->turn, &link->conns.turns);
	for_each_conn(link, conn) {
		if (carries(conn, chan)) {
			weft_conn_kick(conn);
			carried = true;
		}
	}
	if (!carried)
		list_del_init(&shipper->turn);
	spin_unlock(&link->lock);
	return carried;
}

/* The channel has no frame to send, and none whose loss it cares about. */
void weft_bulk_retire(struct weft_shipper *shipper)
{
	spin_lock(&shipper->chan->link->lock);
	list_del_init(&shipper->list);
	list_del_init(&shipper->turn);
	shipper->lost = false;
	spin_unlock(&shipper->chan->link->lock);
}

/* Returns the channel whose turn it is, with a reference, or NULL. */
struct weft_chan *weft_conns_next_chan(struct weft_conn *conn)
{
	struct weft_link *link = conn->link;
	struct weft_chan *chan = NULL;
	struct weft_shipper *shipper;

	spin_lock_bh(&link->lock);
	list_for_each_entry(shipper, &link->conns.turns, turn) {
		if (carries(conn, shipper->chan)) {
			list_del_init(&shipper->turn);
			chan = shipper->chan;
			weft_chan_get(chan);
			conn->used = true;
			break;
		}
	}
	spin_unlock_bh(&link->lock);
	return chan;
}

/* Under link->lock, which it drops meanwhile */
static void review(struct weft_link *link, struct weft_shipper *shipper)
{
	struct weft_chan *chan = shipper->chan;
	bool lost = shipper->lost;

	shipper->lost = false;
	list_move_tail(&shipper->list, &link->conns.shippers);
	weft_chan_get(chan);
	spin_unlock(&link->lock);

	spin_lock(&chan->lock);
	if (chan->running)
		chan->ops->bulk->review(chan, lost);
	weft_chan_finish(chan, weft_now());
	weft_chan_put(chan);
	local_bh_enable();
	cond_resched();
	spin_lock_bh(&link->lock);
}

/* Tells those channels that no connection will come for or, if frames were @lost, all. */
void weft_conns_review(struct weft_link *link, bool lost)
{
	struct list_head *unreviewed = &link->conns.unreviewed;
	struct weft_shipper *shipper;

	spin_lock_bh(&link->lock);
	list_for_each_entry(shipper, &link->conns.turns, turn)
		if (!has_carrier(shipper->chan))
			list_move_tail(&shipper->list, unreviewed);
	if (lost) {
		list_splice_tail_init(&link->conns.shippers, unreviewed);
		list_for_each_entry(shipper, unreviewed, list)
			shipper->lost = true;
	}
	while (!list_empty(unreviewed))
		review(link, list_first_entry(unreviewed, struct weft_shipper, list));
	spin_unlock_bh(&link->lock);
}

/*
 * Pages that a socket has cannot be taken back. So this resets every connection that may have
 * some of the channel's, and the other channels send their frames again.
 */
void weft_bulk_recall(struct weft_chan *chan)
{
	struct weft_conn *conn;

	spin_lock(&chan->link->lock);
	for_each_conn(chan->link, conn)
		if (conn->used)
			weft_conn_doom(conn);
	spin_unlock(&chan->link->lock);
}

static bool has_doomed(struct weft_link *link)
{
	struct weft_conn *conn;
	bool found = false;

	spin_lock_bh(&link->lock);
	for_each_conn(link, conn)
		found |= is_doomed(conn);
	spin_unlock_bh(&link->lock);
	return found;
}

/* Waits, for at most @timeout, until TCP sends nothing more from pages that were recalled. */
void weft_bulk_await_resets(struct weft_link *link, unsigned long timeout)
{
	wait_var_event_timeout(&link->conns, !has_doomed(link), timeout);
}

/* Trials */

/* Has a frame go to the peer and back by @rail, unless the link can have no connection there. */
void weft_bulk_trial(struct weft_link *link, struct weft_rail *rail)
{
	u8 tos = weft_tos(link->chan.transport, 0);
	struct weft_conn *conn;

	spin_lock(&link->lock);
	if (may_dial(link, rail, tos))
		dial(&link->chan, rail, tos);
	if (has_conn(link, rail, tos, false)) {
		rail->trial.frames_asked++;
		WRITE_ONCE(rail->trial.frame_owed, true);
	}
	for_each_conn(link, conn)
		if (conn->rail == rail)
			weft_conn_kick(conn);
	spin_unlock(&link->lock);
}

/* Returns whether @conn is to send its rail's. */
bool weft_conns_take_trial(struct weft_conn *conn)
{
	bool owed;

	if (likely(!READ_ONCE(conn->rail->trial.frame_owed)))
		return false;
	spin_lock_bh(&conn->link->lock);
	owed = conn->rail->trial.frame_owed;
	WRITE_ONCE(conn->rail->trial.frame_owed, false);
	spin_unlock_bh(&conn->link->lock);
	return owed;
}

void weft_conns_trial_is_back(struct weft_conn *conn)
{
	spin_lock_bh(&conn->link->lock);
	conn->rail->trial.frames_back++;
	spin_unlock_bh(&conn->link->lock);
}

/* Processes that serve connections */

/* A process can lose its CPU while it has a connection, so it gets none that another job needs. */
bool weft_bulk_may_attend(const struct weft_chan *chan, u64 now)
{
	return is_user(chan) && now >= READ_ONCE(chan->link->conns.shared);
}

/* Whether a process is about to come. One that is held up loses its claim. */
bool weft_conns_is_attended(const struct weft_link *link)
{
	u32 when = READ_ONCE(link->conns.attended);

	return when && (u32)weft_now() - when < ATTEND_US;
}

/* Seldom, since the cache line is one that packets need. */
static void claim(struct weft_link *link, u64 now)
{
	u32 when = READ_ONCE(link->conns.attended);

	if (!when || (u32)now - when > ATTEND_US / 4)
		WRITE_ONCE(link->conns.attended, (u32)now ?: 1);
}

/*
 * Serves each connection that needs it, once, and has the workers leave what comes in the next
 * ATTEND_US for the next call. Returns the bytes that it moved. End with weft_bulk_leave().
 */
u32 weft_bulk_attend(struct weft_link *link, u64 now)
{
	unsigned int i;
	u32 moved = 0;

	claim(link, now);
	rcu_read_lock();
	for (i = 0; i < WEFT_CONNS_MAX; i++) {
		struct weft_conn *conn = rcu_dereference(link->conns.at[i]);

		/* Only a worker has the credentials to open one. */
		if (!conn || !test_bit(WEFT_CONN_PENDING, &conn->flags) ||
		    READ_ONCE(conn->state) != WEFT_CONN_OPEN || !mutex_trylock(&conn->mutex))
			continue;
		/* It cannot be freed with its socket open, which takes the mutex to close. */
		if (conn->tcp.sock) {
			rcu_read_unlock();
			moved += weft_conn_serve(conn);
			claim(link, weft_now());
			rcu_read_lock();
		}
		mutex_unlock(&conn->mutex);
	}
	rcu_read_unlock();
	return moved;
}

void weft_bulk_leave(struct weft_link *link)
{
	struct weft_conn *conn;

	WRITE_ONCE(link->conns.attended, 0);
	smp_mb(); /* pairs with weft_conn_kick() */
	spin_lock_bh(&link->lock);
	for_each_conn(link, conn)
		if (test_bit(WEFT_CONN_PENDING, &conn->flags))
			weft_conn_kick(conn);
	spin_unlock_bh(&link->lock);
}
