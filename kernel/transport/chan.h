/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A channel carries bytes reliably between two nodes, in up to three lanes. It is the
 * protocol's state together with the bytes, a timer and a lock. Each wire VC has one, and
 * each link has one of its own.
 */
#ifndef _WEFT_CHAN_H
#define _WEFT_CHAN_H

#include <linux/rhashtable-types.h>

#include "../base/timer.h"
#include "proto.h"
#include "sendbuf.h"
#include "span.h"
#include "transport.h"

#define WEFT_LANE_SHARE		64
#define WEFT_LANE_FLIGHT	(16U << 10)
#define WEFT_MEMORY_DELAY	10000U	/* us before a failed allocation is tried again */

struct weft_bulk_ops;
struct weft_chan;
struct weft_link;
struct weft_rail;
struct weft_seen;

struct weft_chan_ops {
	/*
	 * Reads what it can of the next bytes of a lane. Leaving any tells the peer RNR
	 * (receiver not ready), until weft_chan_resume() or until a retry succeeds. The rest
	 * is offered again then.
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
	/* NULL if the channel has no use for the bulk path */
	const struct weft_bulk_ops *bulk;
};

/* Bytes that have arrived out of order, or that the owner was not ready for */
struct weft_ooo {
	struct list_head list;
	u32 seq;
	u32 len;
	u8 data[];
};

/* A lane with its bytes. */
struct weft_pipe {
	struct weft_lane lane;
	struct weft_sendbuf out;
	struct list_head ooo;	/* in rising order */
	unsigned int ooo_count;
};

struct weft_chan {
	const struct weft_chan_ops *ops;
	struct weft_transport *transport;
	struct weft_link *link;	/* set once, by when it starts, and held */
	struct weft_rail *rail;	/* that it sends on; under link->lock too */
	u64 token;
	u64 peer_token;
	struct rhash_head hash;
	struct list_head waiting;	/* for the window; under link->lock */
	struct weft_timer timer;

	/* Each packet changes two cache lines, from the end of @arq to the start of @first. */
	struct weft_arq arq;
	spinlock_t lock;	/* guards all that is not constant, unless noted */
	refcount_t ref;
	s16 error;		/* it cannot go on; settle() is to end it */
	u16 socket;		/* at which its latest packet came in */
	u16 locals;		/* of the link's, that it may use; under link->lock */
	u8 flow;		/* that it has been given; under link->lock too */
	u8 dscp;		/* as in struct weft_id_enable */
	bool busy;		/* it counts among its rail's senders; under link->lock */
	bool turn;		/* at the window; under link->lock */
	bool hashed;		/* under the control lock */
	bool running;
	bool pumping;
	bool unsettled;
	struct weft_pipe first;
	struct weft_payer payer;
	struct weft_seen *seen;	/* NULL until an encrypted packet comes */
	u64 expires;		/* fails with ETIMEDOUT then, unless 0 */
	u64 resettle;		/* when it becomes unsettled, or 0 */
};

static inline struct weft_pipe *weft_chan_pipe(struct weft_chan *chan, unsigned int lane)
{
	return container_of(chan->arq.lane[lane], struct weft_pipe, lane);
}

/* Bytes that were accepted and are not yet acknowledged. */
static inline u32 weft_chan_backlog(const struct weft_chan *chan, unsigned int n)
{
	const struct weft_lane *lane = chan->arq.lane[n];

	return lane ? lane->end - lane->una : 0;
}

static inline u32 weft_chan_total_backlog(const struct weft_chan *chan)
{
	const struct weft_lane *lane;
	unsigned int n;
	u32 len = 0;

	weft_for_each_lane(&chan->arq, n, lane)
		len += lane->end - lane->una;
	return len;
}

/*
 * Whether a lane holds its share of the payer's free memory. As shares shrink with what is free,
 * lanes whose peers take nothing leave some for the others. A few bytes in flight do not count,
 * so that those others need not wait for each ACK.
 */
static inline bool weft_chan_crowded(const struct weft_chan *chan, unsigned int n)
{
	const struct weft_lane *lane = chan->arq.lane[n];
	u32 held = lane->end - lane->una;

	if (held <= WEFT_LANE_FLIGHT)
		held = lane->end - lane->nxt;
	return held && held > weft_payer_room(&chan->payer) / WEFT_LANE_SHARE;
}

/* Under its lock: something encrypted has come for the channel, which then sends nothing else. */
static inline void weft_chan_match_peer(struct weft_chan *chan)
{
	chan->unsettled |= !chan->arq.encrypted;
	chan->arq.encrypted = true;
}

static inline void weft_chan_get(struct weft_chan *chan)
{
	refcount_inc(&chan->ref);
}

int weft_chans_init(void);
void weft_chans_exit(void);
void weft_chan_init(struct weft_chan *chan, struct weft_transport *t,
		    const struct weft_chan_ops *ops, const struct weft_payer *payer);
void weft_chan_add_lane(struct weft_chan *chan, unsigned int lane, struct weft_pipe *pipe);
int weft_chan_hash(struct weft_chan *chan);
void weft_chan_unhash(struct weft_chan *chan);
struct weft_chan *weft_chan_find(struct weft_transport *t, u64 token);
struct weft_chan *weft_chan_find_anywhere(u64 token);
bool weft_chan_decrypt(struct weft_chan *chan, void *packet, u32 clear, u32 size);
void weft_chan_start(struct weft_chan *chan, struct weft_link *link, u16 locals, u64 peer_token);
void weft_chan_free_ooo(struct weft_chan *chan, struct weft_pipe *pipe, struct weft_ooo *piece);
void weft_chan_abandon(struct weft_chan *chan);
void weft_chan_stop(struct weft_chan *chan);
void weft_chan_fail(struct weft_chan *chan, int error);
void weft_chan_settle_by(struct weft_chan *chan, u64 due);
void weft_chan_settle_later(struct weft_chan *chan);
void weft_chan_put(struct weft_chan *chan);
void weft_chan_finish(struct weft_chan *chan, u64 now) __releases(&chan->lock);

#endif /* _WEFT_CHAN_H */
