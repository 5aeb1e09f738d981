/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A node is a network namespace.
 *
 * The module's locks, outermost first. All are taken with softirqs off.
 *
 *	transport.lock	the control lock: jobs, ids, datagrams, links, and the
 *			births and deaths of VCs. The machine's may be taken
 *			inside another namespace's
 *	sq->lock	draining one send queue
 *	chan->lock	the data of one VC, or of one link's own channel; never
 *			two at once
 *	space->lock	a CDM's regions and cached pages; read-held while one is
 *			touched. The kernel's mm locks are outside it
 *	link->lock	the rails and the bulk connections that a link's channels share
 *	port->lock	a node's count of those connections
 *	rx->lock, cq->lock
 *			one ring each
 *	pool->lock	the chunks that a CDM keeps for its next sends
 *	mailbox->lock	the last words of a mailbox's two ends
 *	keys_lock	the cluster keys
 *
 * A bulk connection's mutex, and then its socket's lock, are outside all of these.
 *
 * No lock is held across a user fault, so a CDM can be killed from wherever its
 * mapping is torn down. Code under a channel's lock that finds work for the control
 * lock marks the channel unsettled, and the work is done once the channel is unlocked.
 */
#ifndef _WEFT_NODE_H
#define _WEFT_NODE_H

#include <net/net_namespace.h>

#include "../transport/transport.h"

struct weft_node {
	struct weft_transport transport;
	struct weft_node *machine;	/* the initial namespace's node, or NULL in that one */
	struct list_head list;	/* of all nodes; see netns.c */
	u64 linger;		/* in microseconds */

	/* Under the control lock. */
	u64 serial;
	struct list_head jobs;
	unsigned int job_count;	/* of those that an administrator made */
	struct list_head cdms;
	struct list_head lingering;	/* VCs */
	struct weft_traffic retired[WEFT_PATHS];	/* of the CDMs that have gone */
	struct list_head questions;	/* to other nodes; see ask.c */
	unsigned int question_count;
	u64 report_clock[2];	/* of the rations in report.c: users' and administrators' */
	bool encrypt;		/* the machine's holds for every node */
	char iface[WEFT_IFACE_MAX];
};

static inline struct weft_node *weft_node_of(struct weft_transport *transport)
{
	return container_of(transport, struct weft_node, transport);
}

static inline void weft_node_lock(struct weft_node *node)
{
	spin_lock_bh(&node->transport.lock);
}

static inline void weft_node_unlock(struct weft_node *node)
{
	spin_unlock_bh(&node->transport.lock);
}

/* For a caller that has the control lock of @node, which is not the machine's own */
static inline void weft_machine_lock(struct weft_node *node)
{
	spin_lock_nested(&node->machine->transport.lock, SINGLE_DEPTH_NESTING);
}

static inline void weft_machine_unlock(struct weft_node *node)
{
	spin_unlock(&node->machine->transport.lock);
}

/* Lets others have the control lock, and the CPU, in the middle of something long. */
static inline void weft_node_pause(struct weft_node *node)
{
	weft_node_unlock(node);
	cond_resched();
	weft_node_lock(node);
}

#endif /* _WEFT_NODE_H */
