/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A channel is a connection of the protocol together with its bytes, its timer
 * and its lock. Each wire VC has one, and each link has one of its own.
 */
#ifndef _WEFT_WIRE_CHAN_H
#define _WEFT_WIRE_CHAN_H

#include <linux/rhashtable-types.h>

#include "node.h"
#include "proto.h"
#include "sendbuf.h"
#include "span.h"
#include "timer.h"

struct weft_chan;
struct weft_link;

struct weft_chan_ops {
	/*
	 * Reads what it can of the next bytes of a lane. Leaving any tells the peer
	 * "not ready", until weft_chan_resume() or until a retry succeeds.
	 */
	void (*deliver)(struct weft_chan *chan, unsigned int lane, struct weft_span *span);
	/* Some bytes were acknowledged. */
	void (*acked)(struct weft_chan *chan);
	/* Gives the channel its other lanes, if it can. May be NULL. */
	int (*widen)(struct weft_chan *chan);
	/* The only one called without the lock: @unsettled was set. */
	void (*settle)(struct weft_chan *chan);
	/* The last reference is gone; destroy its timer and free it after a grace period. */
	void (*release)(struct weft_chan *chan);
};

/* A lane with its bytes. */
struct weft_pipe {
	struct weft_lane lane;
	struct weft_sendbuf out;
	struct list_head held;	/* arrived out of order */
	unsigned int held_count;
};

struct weft_chan {
	const struct weft_chan_ops *ops;
	struct weft_node *node;
	struct weft_link *link;	/* set once, when it starts, and held */
	struct weft_payer payer;
	u64 token;
	u64 peer_token;
	struct rhash_head hash;
	struct list_head waiting;	/* for the window; under link->lock */
	struct weft_timer timer;
	u64 expires;		/* fails with ETIMEDOUT then, unless 0 */

	/* What each packet changes lies together, from the end of @conn to the start of @first. */
	struct weft_conn conn;
	spinlock_t lock;	/* guards all that is not constant, unless noted */
	refcount_t ref;
	s16 error;		/* it cannot go on; settle() is to end it */
	u8 socket;		/* at which its latest packet came in */
	bool turn;		/* at the window; under link->lock */
	bool hashed;		/* under node->lock */
	bool running;
	bool pumping;
	bool unsettled;
	struct weft_pipe first;
};

static inline struct weft_pipe *weft_chan_pipe(struct weft_chan *chan, unsigned int lane)
{
	return container_of(chan->conn.lane[lane], struct weft_pipe, lane);
}

/* Bytes that were accepted and are not yet acknowledged. */
static inline u32 weft_chan_backlog(const struct weft_chan *chan, unsigned int n)
{
	const struct weft_lane *lane = chan->conn.lane[n];

	return lane ? lane->end - lane->una : 0;
}

static inline void weft_chan_get(struct weft_chan *chan)
{
	refcount_inc(&chan->ref);
}

/* chan.c: its life */
int weft_chans_init(void);
void weft_chans_exit(void);
void weft_chan_init(struct weft_chan *chan, struct weft_node *node,
		    const struct weft_chan_ops *ops, const struct weft_payer *payer);
void weft_chan_add_lane(struct weft_chan *chan, unsigned int lane, struct weft_pipe *pipe);
int weft_chan_hash(struct weft_chan *chan);
void weft_chan_unhash(struct weft_chan *chan);
struct weft_chan *weft_chan_find(struct weft_node *node, u64 token);
void weft_chan_start(struct weft_chan *chan, struct weft_link *link, u64 peer_token);
void weft_chan_abandon(struct weft_chan *chan);
void weft_chan_stop(struct weft_chan *chan);
void weft_chan_fail(struct weft_chan *chan, int error);
void weft_chan_put(struct weft_chan *chan);
void weft_chan_finish(struct weft_chan *chan, u64 now) __releases(&chan->lock);

/* output.c: bytes out */
struct weft_layout weft_chan_layout(struct weft_chan *chan, unsigned int lane);
void *weft_chan_reserve(struct weft_chan *chan, unsigned int lane, u32 len);
void weft_chan_commit(struct weft_chan *chan, unsigned int lane, u32 len);
void weft_chan_splice(struct weft_chan *chan, unsigned int lane, struct weft_draft *draft);
bool weft_chan_send_lone(struct weft_chan *chan, const void *bytes, u32 len, u64 now)
	__releases(&chan->lock);
void weft_chan_pump(struct weft_chan *chan, u64 now);
void weft_link_serve(struct weft_link *link, u64 now);

/* input.c: bytes in */
void weft_chan_resume(struct weft_chan *chan, unsigned int lane);
void weft_chan_drop_held(struct weft_chan *chan, struct weft_pipe *pipe);

#endif /* _WEFT_WIRE_CHAN_H */
