/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A node is a network namespace.
 *
 * Locks, outermost first. All are taken with softirqs off.
 *
 *	node->lock	the control plane: jobs, ids, datagrams, links, and the
 *			births and deaths of VCs
 *	sq->lock	draining one send queue; never held with node->lock
 *	chan->lock	the data plane of one VC, or of one link's own channel;
 *			never two at once
 *	link->lock	the path that a link's channels share
 *	cdm->mr_lock	a CDM's regions; read-held while one is touched
 *	rx->lock, cq->lock
 *			one ring each
 *	stock->lock	the chunks that a CDM keeps for its next sends
 *
 * No lock is held across a user fault, so a CDM can be killed from wherever its
 * mapping is torn down. When the data plane finds work for the control plane,
 * it marks the channel unsettled and comes back for it without its lock.
 */
#ifndef _WEFT_NODE_H
#define _WEFT_NODE_H

#include <linux/percpu.h>
#include <linux/ratelimit.h>
#include <linux/rbtree.h>
#include <linux/seqlock.h>
#include <linux/siphash.h>
#include <net/net_namespace.h>

#include "account.h"

struct weft_sockets;

struct weft_stats {
	u64 n[WEFT_STATS];
};

struct weft_node {
	struct net *net;	/* not held: its exit destroys the node */
	u64 id;
	struct weft_stats __percpu *stats;
	struct weft_sockets *sockets;
	struct weft_payer payer;	/* for links, in a user's own namespace */
	u64 death;		/* the tunables, in microseconds */
	u64 linger;

	seqlock_t key_lock;
	unsigned int key_count;
	siphash_key_t key[2];
	siphash_key_t secret;	/* for cookies */

	spinlock_t lock;	/* guards the rest */
	bool closed;		/* to new links: it is being made or destroyed */
	u64 serial;
	struct list_head jobs;
	unsigned int job_count;	/* of those that an administrator made */
	struct list_head cdms;
	struct list_head lingering;	/* VCs */
	struct rb_root links;
	unsigned int link_count;
	unsigned int links_up;
	atomic_t links_unfreed;	/* a channel holds its link, so this covers those too */
	u64 reply_clock;	/* of the rate limit on stateless replies */
	struct weft_traffic retired[WEFT_PATHS];
	char iface[WEFT_IFACE_MAX];
};

int weft_node_init(void);
void weft_node_exit(void);
struct weft_node *weft_node_of(struct net *net);

/* Lets others have node->lock, and the CPU, in the middle of something long. */
static inline void weft_node_pause(struct weft_node *node)
{
	spin_unlock_bh(&node->lock);
	cond_resched();
	spin_lock_bh(&node->lock);
}

static inline void weft_stat_add(struct weft_node *node, unsigned int stat, u64 amount)
{
	this_cpu_add(node->stats->n[stat], amount);
}

static inline void weft_stat(struct weft_node *node, unsigned int stat)
{
	weft_stat_add(node, stat, 1);
}

#endif /* _WEFT_NODE_H */
