// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A node's TCP port: its listeners, and the count of its connections. A node does without the
 * port if that is taken, or if the namespace is a user's, whom nothing charges for sockets.
 */
#include <linux/wait_bit.h>
#include <net/ipv6.h>

#include "conn.h"
#include "port.h"

#define CONNS_MAX	4096
#define STRANGERS_MAX	128
#define ACCEPT_BUDGET	32

struct listener {
	struct weft_tcp tcp;
	struct weft_tcp_port *port;
	u32 vrf;
};

struct weft_tcp_port {
	struct weft_transport *transport;
	struct work_struct accept;
	struct work_struct listen;
	struct mutex mutex;	/* guards @at */
	struct listener at[1 + WEFT_VRFS_MAX][2];	/* as weft_udp.set, for IPv4 and IPv6 */

	spinlock_t lock;	/* guards the rest, and is inside link->lock */
	bool closed;
	unsigned int count;
	unsigned int strangers;
	struct list_head conns;
};

struct workqueue_struct *weft_bulk_wq __ro_after_init;

int __init weft_ports_init(void)
{
	weft_bulk_wq = alloc_workqueue("weft-bulk", WQ_HIGHPRI | WQ_PERCPU, 0);
	return weft_bulk_wq ? 0 : -ENOMEM;
}

void weft_ports_exit(void)
{
	destroy_workqueue(weft_bulk_wq);
}

/* Connections */

bool weft_port_count(struct weft_conn *conn)
{
	struct weft_tcp_port *port = conn->transport->tcp;
	bool stranger = conn->state == WEFT_CONN_ACCEPTED, room;

	spin_lock_bh(&port->lock);
	room = !port->closed && port->count < CONNS_MAX &&
	       !(stranger && port->strangers == STRANGERS_MAX);
	port->count += room;
	port->strangers += room && stranger;
	spin_unlock_bh(&port->lock);
	return room;
}

/* @conn may be gone when this returns, unless the caller has its link's lock. */
void weft_port_start(struct weft_conn *conn)
{
	struct weft_tcp_port *port = conn->transport->tcp;

	spin_lock_bh(&port->lock);
	list_add_tail(&conn->list, &port->conns);
	if (port->closed)
		weft_conn_doom(conn);
	else
		queue_delayed_work(weft_bulk_wq, &conn->watchdog, 0);
	spin_unlock_bh(&port->lock);
}

/* A stranger has joined a link. */
void weft_port_befriend(struct weft_conn *conn)
{
	struct weft_tcp_port *port = conn->transport->tcp;

	spin_lock_bh(&port->lock);
	port->strangers--;
	spin_unlock_bh(&port->lock);
}

void weft_port_remove(struct weft_conn *conn)
{
	struct weft_tcp_port *port = conn->transport->tcp;

	spin_lock_bh(&port->lock);
	list_del(&conn->list);
	port->strangers -= !conn->link;
	spin_unlock_bh(&port->lock);
}

void weft_port_uncount(struct weft_transport *t)
{
	struct weft_tcp_port *port = t->tcp;

	spin_lock_bh(&port->lock);
	port->count--;
	smp_mb(); /* for waitqueue_active() */
	wake_up_var(port);
	spin_unlock_bh(&port->lock);
}

/* Listeners */

static void on_caller(struct weft_tcp *tcp)
{
	queue_work(weft_bulk_wq, &container_of(tcp, struct listener, tcp)->port->accept);
}

/* Returns whether there was a caller. One for which there is no room is reset. */
static bool accept_one(struct weft_tcp_port *port, struct listener *listener)
{
	struct weft_ends ends = { .vrf = listener->vrf };
	struct weft_conn *conn;
	struct weft_tcp tcp = {};

	if (!listener->tcp.sock || weft_tcp_accept(&listener->tcp, &tcp, &ends))
		return false;
	conn = weft_conn_create(port->transport, WEFT_CONN_ACCEPTED, GFP_KERNEL);
	if (!conn) {
		weft_stat(port->transport->stats, WEFT_STAT_DROP_TICKET);
		weft_tcp_close(&tcp);
		return true;
	}
	conn->ends = ends;
	tcp.ready = conn->tcp.ready;
	conn->tcp = tcp;
	weft_port_start(conn);
	return true;
}

static void accept_work(struct work_struct *work)
{
	struct weft_tcp_port *port = container_of(work, struct weft_tcp_port, accept);
	unsigned int set, ipv6;
	int budget;

	mutex_lock(&port->mutex);
	for (set = 0; set < ARRAY_SIZE(port->at); set++) {
		for (ipv6 = 0; ipv6 < 2; ipv6++) {
			budget = ACCEPT_BUDGET;
			while (accept_one(port, &port->at[set][ipv6]) && --budget)
				;
			if (!budget)
				queue_work(weft_bulk_wq, work);
		}
	}
	mutex_unlock(&port->mutex);
}

static void listen_in(struct weft_tcp_port *port, struct listener *listener, bool ipv6, u32 vrf)
{
	int err;

	if (listener->tcp.sock && listener->vrf == vrf)
		return;
	weft_tcp_unlisten(&listener->tcp);
	*listener = (struct listener){ .tcp.ready = on_caller, .port = port, .vrf = vrf };
	err = weft_tcp_listen(&listener->tcp, port->transport->udp.net, ipv6, vrf);
	if (err) {
		weft_tcp_unlisten(&listener->tcp);
		pr_warn_ratelimited("weft: cannot listen on TCP port %u (error %d), so large transfers may be slower\n",
				    weft_port, -err);
	}
}

/* A worker has the right to a privileged port. */
static void listen_work(struct work_struct *work)
{
	struct weft_tcp_port *port = container_of(work, struct weft_tcp_port, listen);
	unsigned int set;

	mutex_lock(&port->mutex);
	for (set = 0; set < ARRAY_SIZE(port->at); set++) {
		u32 vrf = READ_ONCE(port->transport->udp.set[set].vrf);

		if (set && !vrf)
			continue;
		listen_in(port, &port->at[set][0], false, vrf);
		if (IS_ENABLED(CONFIG_IPV6) && ipv6_mod_enabled())
			listen_in(port, &port->at[set][1], true, vrf);
	}
	mutex_unlock(&port->mutex);
}

/* Listens in each VRF that has UDP sockets. */
void weft_port_listen(struct weft_transport *t)
{
	if (t->unprivileged)
		return;
	queue_work(weft_bulk_wq, &t->tcp->listen);
	flush_work(&t->tcp->listen);
}

int weft_port_open(struct weft_transport *t, gfp_t gfp)
{
	struct weft_tcp_port *port = kzalloc(sizeof(*port), gfp);

	if (!port)
		return -ENOMEM;
	port->transport = t;
	port->closed = t->unprivileged;
	INIT_WORK(&port->accept, accept_work);
	INIT_WORK(&port->listen, listen_work);
	mutex_init(&port->mutex);
	spin_lock_init(&port->lock);
	INIT_LIST_HEAD(&port->conns);
	t->tcp = port;
	weft_port_listen(t);
	return 0;
}

static bool is_empty(struct weft_tcp_port *port)
{
	bool empty;

	spin_lock_bh(&port->lock);
	empty = !port->count;
	spin_unlock_bh(&port->lock);
	return empty;
}

/* Ends every connection, and lets none be made. The caller frees t->tcp once no link is left. */
void weft_port_close(struct weft_transport *t)
{
	struct weft_tcp_port *port = t->tcp;
	struct weft_conn *conn;
	unsigned int set;

	mutex_lock(&port->mutex);
	for (set = 0; set < ARRAY_SIZE(port->at); set++) {
		weft_tcp_unlisten(&port->at[set][0].tcp);
		weft_tcp_unlisten(&port->at[set][1].tcp);
	}
	mutex_unlock(&port->mutex);
	cancel_work_sync(&port->accept);

	spin_lock_bh(&port->lock);
	port->closed = true;
	list_for_each_entry(conn, &port->conns, list)
		weft_conn_doom(conn);
	spin_unlock_bh(&port->lock);
	wait_var_event(port, is_empty(port));
}
