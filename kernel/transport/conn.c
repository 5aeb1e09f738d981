// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The life of a bulk connection: its tickets, who serves it, and its end.
 *
 *	TICKET (the link, a new serial)	->
 *					<-	ADMIT (the same serial)
 *
 * Both are encrypted. Neither end sends a frame before it has checked the other's.
 */
#include <linux/sizes.h>
#include <net/inet_ecn.h>

#include "conn.h"
#include "control.h"
#include "port.h"

#define TICK		(HZ / 10)
#define OPENING_MAX	(3 * USEC_PER_SEC)
#define STALL_MAX	USEC_PER_SEC	/* and a few round trips */
#define IDLE_MAX	(5 * USEC_PER_SEC)
#define PROOF		SZ_1M		/* bytes that a connection has carried, if it works */

/* Tickets */

static int present(struct weft_conn *conn, u8 type)
{
	struct weft_ticket ticket = {
		.envelope.type = type,
		.envelope.token = cpu_to_be64(conn->link->chan.peer_token),
		.serial = cpu_to_be64(conn->serial),
		.tos = conn->tos,
	};

	if (!weft_encrypt(&conn->link->cipher, &ticket, sizeof(ticket.envelope), sizeof(ticket)))
		return -ENOKEY;
	return weft_tcp_write(&conn->tcp, &ticket, sizeof(ticket)) == sizeof(ticket) ? 0 : -EPIPE;
}

/* Decrypts @ticket, if it is. */
static bool is_genuine(struct weft_ticket *ticket, struct weft_link *link, u8 type)
{
	bool running;

	spin_lock_bh(&link->chan.lock);
	running = link->chan.running;
	spin_unlock_bh(&link->chan.lock);
	return running && ticket->envelope.type == type &&
	       weft_decrypt(&link->cipher, ticket, sizeof(ticket->envelope), sizeof(*ticket));
}

static int take_ticket(struct weft_conn *conn)
{
	struct weft_ticket *ticket = &conn->in.ticket;
	struct weft_chan *chan;
	struct weft_link *link;
	int err = -EACCES;

	rcu_read_lock();
	chan = weft_chan_find(conn->transport, be64_to_cpu(ticket->envelope.token));
	rcu_read_unlock();
	link = weft_link_of(chan);
	if (link && is_genuine(ticket, link, WEFT_TCP_TICKET)) {
		conn->serial = be64_to_cpu(ticket->serial);
		err = weft_conns_admit(link, conn, conn->serial, ticket->tos & ~INET_ECN_MASK);
	}
	weft_chan_put(chan);
	if (err)
		return err;
	weft_port_befriend(conn);
	return weft_tcp_steer(&conn->tcp, conn->ifindex, conn->tos) ?:
	       present(conn, WEFT_TCP_ADMIT);
}

static int take_admission(struct weft_conn *conn)
{
	return is_genuine(&conn->in.ticket, conn->link, WEFT_TCP_ADMIT) &&
	       be64_to_cpu(conn->in.ticket.serial) == conn->serial ? 0 : -EACCES;
}

/* Takes the next step towards being open, if it can. Only a worker comes here. */
static int introduce(struct weft_conn *conn)
{
	int got;

	if (conn->state == WEFT_CONN_DIALING) {
		WRITE_ONCE(conn->state, WEFT_CONN_PRESENTED);
		conn->serial = weft_conns_next_ticket(conn->link);
		return present(conn, WEFT_TCP_TICKET);
	}

	got = weft_tcp_read(&conn->tcp, (void *)&conn->in + conn->have,
			    sizeof(conn->in.ticket) - conn->have);
	if (got < 0)
		return got;
	conn->have += got;
	if (conn->have < sizeof(conn->in.ticket))
		return 0;

	got = conn->state == WEFT_CONN_STRANGER ? take_ticket(conn) : take_admission(conn);
	if (got)
		return got;
	conn->have = 0;
	conn->advanced = weft_now();
	WRITE_ONCE(conn->state, WEFT_CONN_OPEN);
	weft_conns_opened(conn);
	set_bit(WEFT_CONN_PENDING, &conn->flags);
	return 0;
}

/* Serving */

static int advance(struct weft_conn *conn)
{
	int in, out;

	if (!conn->tcp.sock)
		return weft_tcp_connect(&conn->tcp, conn->transport->udp.net, &conn->ends,
					conn->ifindex, conn->tos);
	if (conn->state == WEFT_CONN_ACCEPTED) {
		WRITE_ONCE(conn->state, WEFT_CONN_STRANGER);
		weft_tcp_watch(&conn->tcp);
	}
	if (weft_tcp_state(&conn->tcp) != WEFT_TCP_OPEN)
		return weft_tcp_state(&conn->tcp) == WEFT_TCP_BROKEN ? -ECONNRESET : 0;
	if (conn->state != WEFT_CONN_OPEN)
		return introduce(conn);

	/* First what lets the peer work meanwhile */
	out = weft_frames_send(conn);
	in = out < 0 ? out : weft_frames_receive(conn);
	return in < 0 ? in : in + out;
}

static void fail(struct weft_conn *conn, int error)
{
	if (!test_bit(WEFT_CONN_DOOMED, &conn->flags))
		conn->error = error;
	weft_conn_doom(conn);
}

/* Under the mutex. Returns the bytes that it moved. Afterwards, see to WEFT_CONN_PENDING. */
u32 weft_conn_serve(struct weft_conn *conn)
{
	int moved;

	clear_bit(WEFT_CONN_PENDING, &conn->flags);
	smp_mb__after_atomic(); /* pairs with weft_conn_kick() */
	if (test_bit(WEFT_CONN_DOOMED, &conn->flags))
		return 0;
	moved = advance(conn);
	if (moved < 0)
		fail(conn, moved);
	else if (moved)
		conn->active = weft_now();
	return max(moved, 0);
}

/*
 * Has @conn served soon. A worker runs where the process does that last had use for the link,
 * so that the copy is made where its result is wanted, and at that process's expense.
 */
void weft_conn_kick(struct weft_conn *conn)
{
	const struct weft_link *link = smp_load_acquire(&conn->link); /* pairs with add() */
	int cpu = link ? READ_ONCE(link->conns.cpu) : raw_smp_processor_id();

	set_bit(WEFT_CONN_PENDING, &conn->flags);
	smp_mb__after_atomic(); /* pairs with unlock(), weft_conn_serve() and weft_bulk_leave() */
	if (mutex_is_locked(&conn->mutex) ||
	    (link && READ_ONCE(conn->state) == WEFT_CONN_OPEN && weft_conns_is_attended(link)))
		return;
	queue_work_on(cpu_online(cpu) ? cpu : WORK_CPU_UNBOUND, weft_bulk_wq, &conn->work);
}

static void unlock(struct weft_conn *conn)
{
	mutex_unlock(&conn->mutex);
	smp_mb(); /* pairs with weft_conn_kick() */
	if (test_bit(WEFT_CONN_PENDING, &conn->flags))
		weft_conn_kick(conn);
}

static void on_ready(struct weft_tcp *tcp)
{
	weft_conn_kick(container_of(tcp, struct weft_conn, tcp));
}

static void conn_work(struct work_struct *work)
{
	struct weft_conn *conn = container_of(work, struct weft_conn, work);

	mutex_lock(&conn->mutex);
	weft_conn_serve(conn);
	unlock(conn);
}

/* The end */

/* The caller has the mutex, or the lock of a list that @conn is in. */
void weft_conn_doom(struct weft_conn *conn)
{
	WRITE_ONCE(*(__be64 *)page_address(conn->seal), 0);
	/*
	 * This test_and_set_bit() orders the wipe, and the bit, before any change to recalled
	 * pages. It pairs with step() in frames.c, and with weft_frame_encrypt().
	 */
	smp_mb__before_atomic();
	if (!test_and_set_bit(WEFT_CONN_DOOMED, &conn->flags))
		mod_delayed_work(weft_bulk_wq, &conn->watchdog, 0);
}

/* Time in which this node has stood still, as a virtual machine may, is not the peer's fault. */
static void excuse(struct weft_conn *conn, u64 now)
{
	s64 late = now - conn->inspected - 2 * jiffies_to_usecs(TICK);

	conn->inspected = now;
	if (late <= 0)
		return;
	conn->active = min(conn->active + late, now);
	conn->advanced = min(conn->advanced + late, now);
}

static int inspect(struct weft_conn *conn, u64 now)
{
	struct weft_tcp_progress progress;

	excuse(conn, now);
	if (conn->state != WEFT_CONN_OPEN)
		return now > conn->active + OPENING_MAX ? -ETIMEDOUT : 0;

	progress = weft_tcp_progress(&conn->tcp);
	if (progress.acked != conn->acked)
		conn->active = now;
	if (progress.acked != conn->acked || !progress.waiting)
		conn->advanced = now;
	conn->acked = progress.acked;
	if (!weft_conns_watch(conn, progress.timed_out, now) || READ_ONCE(conn->link->dead))
		return -ENETDOWN;
	/* A stale round trip will do. */
	if (now > conn->advanced + STALL_MAX + 4ULL * data_race(conn->rail->cc.srtt))
		return -ETIMEDOUT;
	return !progress.waiting && now > conn->active + IDLE_MAX ? -ENODATA : 0;
}

/* The peer resets a connection too when that is idle, or has pages to recall. */
static void leave_pool(struct weft_conn *conn, struct weft_tcp_progress last)
{
	bool open = conn->state == WEFT_CONN_OPEN, stalled = conn->error == -ETIMEDOUT;

	if (conn->used && (last.waiting || !conn->error))
		weft_stat(conn->transport->stats, WEFT_STAT_BULK_RESETS);
	weft_conns_remove(conn, conn->error && (!open || last.waiting),
			  open && (!stalled || last.acked >= PROOF));
	weft_conns_review(conn->link, conn->used);
}

static void destroy(struct weft_conn *conn)
{
	struct weft_transport *t = conn->transport;
	struct weft_tcp_progress last = {};

	mutex_lock(&conn->mutex);
	if (conn->state == WEFT_CONN_OPEN)
		last = weft_tcp_progress(&conn->tcp);
	weft_tcp_close(&conn->tcp);
	weft_load_drop(&conn->load, conn->load.len);
	mutex_unlock(&conn->mutex);

	if (conn->link)
		leave_pool(conn, last);
	else
		weft_stat(t->stats, WEFT_STAT_DROP_TICKET);
	weft_port_remove(conn);
	cancel_work_sync(&conn->work);
	cancel_delayed_work(&conn->watchdog);

	if (conn->link)
		weft_chan_put(&conn->link->chan);
	weft_frames_cipher_exit(conn);
	put_page(conn->seal);
	kfree_rcu(conn, rcu);
	weft_port_uncount(t);
}

/* It also makes up for a process that was held up, and for a lack of memory. */
static void watchdog(struct work_struct *work)
{
	struct weft_conn *conn = container_of(to_delayed_work(work), struct weft_conn, watchdog);
	struct weft_link *link;
	int err;

	mutex_lock(&conn->mutex);
	link = conn->link;
	err = inspect(conn, weft_now());
	if (err)
		fail(conn, err);
	weft_conn_serve(conn);
	unlock(conn);

	if (test_bit(WEFT_CONN_DOOMED, &conn->flags)) {
		destroy(conn);
		return;
	}
	if (link)
		weft_conns_review(link, false);
	queue_delayed_work(weft_bulk_wq, &conn->watchdog, TICK);
}

/* Returns NULL if the node has all that it may have. Follow with weft_port_start(). */
struct weft_conn *weft_conn_create(struct weft_transport *t, enum weft_conn_state state, gfp_t gfp)
{
	struct weft_conn *conn = kzalloc(sizeof(*conn), gfp | __GFP_NOWARN);

	if (!conn)
		return NULL;
	conn->transport = t;
	conn->state = state;
	conn->dialed = state == WEFT_CONN_DIALING;
	conn->seal = alloc_page(gfp | __GFP_NOWARN | __GFP_ZERO);
	if (!conn->seal || !weft_port_count(conn)) {
		if (conn->seal)
			put_page(conn->seal);
		kfree(conn);
		return NULL;
	}
	*(__be64 *)page_address(conn->seal) = cpu_to_be64(WEFT_SEAL);
	conn->active = weft_now();
	conn->inspected = conn->active;
	conn->tcp.ready = on_ready;
	mutex_init(&conn->mutex);
	INIT_WORK(&conn->work, conn_work);
	INIT_DELAYED_WORK(&conn->watchdog, watchdog);
	return conn;
}
