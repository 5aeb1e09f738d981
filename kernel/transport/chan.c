// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a channel: its token, its start and stop, and its timer. */
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "chan.h"
#include "envelope.h"
#include "link.h"
#include "output.h"

#define RTO_LONG	100000U

/* Tokens are random and the module's own choice, so they need no mixing. */
static u32 token_hash(const void *token, u32 len, u32 seed)
{
	return *(const u64 *)token ^ seed;
}

static int token_differs(struct rhashtable_compare_arg *arg, const void *object)
{
	const struct weft_chan *chan = object;

	return chan->token != *(const u64 *)arg->key;
}

static const struct rhashtable_params token_params = {
	.key_len = sizeof(u64),
	.key_offset = offsetof(struct weft_chan, token),
	.head_offset = offsetof(struct weft_chan, hash),
	.hashfn = token_hash,
	.obj_cmpfn = token_differs,
	.automatic_shrinking = true,
};

static struct rhashtable tokens;

int __init weft_chans_init(void)
{
	return rhashtable_init(&tokens, &token_params);
}

void weft_chans_exit(void)
{
	rhashtable_destroy(&tokens);
}

/* Gives @chan a token, under the control lock. The caller keeps a reference until it unhashes. */
int weft_chan_hash(struct weft_chan *chan)
{
	chan->token = get_random_u64() ?: 1;
	if (rhashtable_lookup_insert_fast(&tokens, &chan->hash, token_params))
		return -ENOMEM;
	chan->hashed = true;
	return 0;
}

void weft_chan_unhash(struct weft_chan *chan)
{
	if (chan->hashed)
		rhashtable_remove_fast(&tokens, &chan->hash, token_params);
	chan->hashed = false;
}

/* Under RCU. Returns the channel with a reference, or NULL. */
struct weft_chan *weft_chan_find(struct weft_transport *t, u64 token)
{
	struct weft_chan *chan = rhashtable_lookup(&tokens, &token, token_params);

	return chan && chan->transport == t && refcount_inc_not_zero(&chan->ref) ? chan : NULL;
}

/* The same, whichever network namespace the channel is in */
struct weft_chan *weft_chan_find_anywhere(u64 token)
{
	struct weft_chan *chan = rhashtable_lookup(&tokens, &token, token_params);

	return chan && refcount_inc_not_zero(&chan->ref) ? chan : NULL;
}

/*
 * Ends a visit that may have freed window or left work for the control plane.
 * Called with the lock, which it drops, and a reference.
 */
void weft_chan_finish(struct weft_chan *chan, u64 now)
	__releases(&chan->lock)
{
	struct weft_rail *rail;

	while (chan->unsettled) {
		chan->unsettled = false;
		spin_unlock(&chan->lock);
		chan->ops->settle(chan);
		spin_lock(&chan->lock);
	}
	weft_chan_pump(chan, now);
	rail = chan->rail;
	spin_unlock(&chan->lock);
	if (rail && !list_empty(&rail->waiters))
		weft_rail_serve(chan->link, rail, now);
}

/* Under link->lock. The link's own channel sends so little that the next gets its flow too. */
static void give_flow(struct weft_chan *chan, bool shared, u64 now)
{
	struct weft_link *link = chan->link;

	chan->flow = link->next_flow % WEFT_FLOW_PORTS;
	link->next_flow += !shared;
	weft_flows_want(&chan->rail->flows, chan->flow, now);
	weft_timer_arm(&link->timer, chan->rail->flows.due);
}

static void tick(struct weft_chan *chan, u64 now)
{
	struct weft_link *link = chan->link;
	struct weft_rail *rail = chan->rail;
	unsigned int n, timeouts, unanswered;
	u64 search, death = READ_ONCE(chan->transport->death);

	for (n = 0; n < WEFT_LANES && chan->arq.lane[n]; n++)
		if (!weft_chan_backlog(chan, n))
			weft_sendbuf_purge(&weft_chan_pipe(chan, n)->out, &chan->payer);

	spin_lock(&link->lock);
	search = rail->cc.search.due;
	timeouts = weft_arq_tick(&chan->arq, &rail->cc, now);
	if (rail->cc.search.due != search)
		weft_timer_arm(&link->timer, rail->cc.search.due);
	unanswered = weft_arq_unanswered(&chan->arq);
	/* A flow may answer PINGs and still lose larger packets. */
	if (timeouts && unanswered == WEFT_SILENT_TIMEOUTS && rail->flows.good)
		give_flow(chan, false, now);
	/* With another rail to go to, a second timeout may be too long to wait for. */
	if (unanswered >= WEFT_DOUBT_TIMEOUTS ||
	    (unanswered && link->rail_count > 1 && weft_cc_rto(&rail->cc, 0) > RTO_LONG))
		weft_rails_doubt(link, true, now);
	spin_unlock(&link->lock);

	weft_stat_add(chan->transport->stats, WEFT_STAT_TIMEOUTS, timeouts);
	if (chan->resettle && now >= chan->resettle) {
		chan->unsettled = true;
		chan->resettle = 0;
	}
	if (!chan->error && ((chan->expires && now >= chan->expires) ||
			     weft_arq_stalled(&chan->arq, death, now))) {
		chan->error = -ETIMEDOUT;
		chan->unsettled = true;
	}
	if (chan->error)
		chan->expires = 0;
}

static void chan_timer(struct weft_timer *timer, u64 now)
{
	struct weft_chan *chan = container_of(timer, struct weft_chan, timer);

	if (!refcount_inc_not_zero(&chan->ref))
		return;

	spin_lock(&chan->lock);
	chan->timer.due = 0;
	if (chan->running)
		tick(chan, now);
	weft_chan_finish(chan, now);
	weft_chan_put(chan);
}

/* @pipe is zeroed. */
void weft_chan_add_lane(struct weft_chan *chan, unsigned int lane, struct weft_pipe *pipe)
{
	INIT_LIST_HEAD(&pipe->out.chunks);
	INIT_LIST_HEAD(&pipe->ooo);
	chan->arq.lane[lane] = &pipe->lane;
}

/* @chan is zeroed. */
void weft_chan_init(struct weft_chan *chan, struct weft_transport *t,
		    const struct weft_chan_ops *ops, const struct weft_payer *payer)
{
	spin_lock_init(&chan->lock);
	refcount_set(&chan->ref, 1);
	chan->ops = ops;
	chan->transport = t;
	weft_payer_copy(&chan->payer, payer);
	INIT_LIST_HEAD(&chan->waiting);
	weft_timer_init(&chan->timer, chan_timer);
	weft_chan_add_lane(chan, WEFT_LANE_MESSAGE, &chan->first);
}

/* For a settle() that found no memory */
void weft_chan_settle_later(struct weft_chan *chan)
{
	spin_lock(&chan->lock);
	weft_chan_settle_by(chan, weft_now() + WEFT_MEMORY_DELAY);
	spin_unlock(&chan->lock);
}

/* Under its lock. No quota limits this, since the ACKs that make room need it. */
static struct weft_seen *seen_by(struct weft_chan *chan)
{
	struct mem_cgroup *old;

	if (likely(chan->seen))
		return chan->seen;
	old = set_active_memcg(chan->payer.memcg);
	chan->seen = kzalloc(sizeof(*chan->seen), weft_payer_gfp(&chan->payer, WEFT_GFP_ATOMIC));
	set_active_memcg(old);
	return chan->seen;
}

/* As weft_decrypt(), for a packet that names @chan. Counts one that it drops. */
bool weft_chan_decrypt(struct weft_chan *chan, void *packet, u32 clear, u32 size)
{
	const struct weft_envelope *envelope = packet;
	unsigned int reason = WEFT_STAT_DROP_TOKEN;
	bool good;

	spin_lock(&chan->lock);
	good = chan->running;
	spin_unlock(&chan->lock);
	if (good) {
		if (!weft_decrypt(&chan->link->cipher, packet, clear, size))
			return false;
		spin_lock(&chan->lock);
		reason = seen_by(chan) ? WEFT_STAT_DROP_STALE : WEFT_STAT_DROP_MEMORY;
		good = chan->seen && weft_seen_add(chan->seen, be32_to_cpu(envelope->count));
		spin_unlock(&chan->lock);
	}
	if (!good)
		weft_stat(chan->transport->stats, reason);
	return good;
}

/* The rest of this file needs the channel's lock, but for weft_chan_put(). */

/* Under the control lock too. @locals are those of its caller. */
void weft_chan_start(struct weft_chan *chan, struct weft_link *link, u16 locals, u64 peer_token)
{
	if (chan != &link->chan) {
		weft_chan_get(&link->chan);
		link->guarded |= chan->arq.encrypted;
	}
	chan->link = link;
	chan->peer_token = peer_token;
	chan->running = true;

	spin_lock(&link->lock);
	chan->rail = &link->first;
	chan->locals |= locals;
	give_flow(chan, chan == &link->chan, weft_now());
	spin_unlock(&link->lock);
}

/* Drops all that is unacknowledged. The window that this frees is served from the link's timer. */
void weft_chan_abandon(struct weft_chan *chan)
{
	struct weft_link *link = chan->link;
	unsigned int n;

	spin_lock(&link->lock);
	weft_arq_abandon(&chan->arq, &chan->rail->cc);
	weft_chan_set_busy(chan, false);
	list_del_init(&chan->waiting);
	if (!list_empty(&chan->rail->waiters))
		weft_timer_arm(&link->timer, weft_now());
	spin_unlock(&link->lock);

	for (n = 0; n < WEFT_LANES; n++)
		if (chan->arq.lane[n])
			weft_sendbuf_purge(&weft_chan_pipe(chan, n)->out, &chan->payer);
}

void weft_chan_free_ooo(struct weft_chan *chan, struct weft_pipe *pipe, struct weft_ooo *piece)
{
	list_del(&piece->list);
	pipe->ooo_count--;
	weft_payer_count_queued(&chan->payer, -(s64)piece->len);
	weft_payer_free(&chan->payer, piece, struct_size(piece, data, piece->len));
}

void weft_chan_stop(struct weft_chan *chan)
{
	struct weft_ooo *piece, *next;
	unsigned int n;

	if (!chan->running)
		return;

	chan->running = false;
	weft_chan_abandon(chan);
	for (n = 0; n < WEFT_LANES && chan->arq.lane[n]; n++)
		list_for_each_entry_safe(piece, next, &weft_chan_pipe(chan, n)->ooo, list)
			weft_chan_free_ooo(chan, weft_chan_pipe(chan, n), piece);
}

void weft_chan_settle_by(struct weft_chan *chan, u64 due)
{
	chan->resettle = weft_sooner(chan->resettle, due);
	weft_timer_arm(&chan->timer, due);
}

/* Has settle() called soon, to end the channel. Works in any context. */
void weft_chan_fail(struct weft_chan *chan, int error)
{
	if (chan->error)
		return;
	chan->error = error;
	chan->unsettled = true;
	weft_timer_arm(&chan->timer, weft_now());
}

/* Works in any context but hard interrupts. */
void weft_chan_put(struct weft_chan *chan)
{
	while (chan && refcount_dec_and_test(&chan->ref)) {
		struct weft_link *link = chan->link;
		struct weft_chan *held = link && chan != &link->chan ? &link->chan : NULL;

		weft_timer_end(&chan->timer);
		kfree(chan->seen);
		chan->ops->release(chan);
		chan = held;
	}
}
