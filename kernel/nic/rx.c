// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The receive ring, which all of a CDM's VCs share. The letters are those of
 * uapi/weft_queues.h.
 *
 * A VC that finds no room joins a queue. The reader makes room without telling
 * anyone, so a timer watches the ring for as long as the queue has members.
 */
#include <linux/sizes.h>

#include "../transport/input.h"
#include "mr.h"
#include "rx.h"

/* The reader can start on one entry while the next is written. This is 8 KiB and a header. */
#define PIECE_MAX	(WEFT_SQE_MAX / 2)
#define DELAY_MIN	100U
#define DELAY_MAX	8000U

static u32 entry_size(u32 len)
{
	return ALIGN(sizeof(struct weft_rxe) + len, WEFT_RXE_ALIGN);
}

static u32 known_room(const struct weft_rx *rx)
{
	u32 used = rx->tail - rx->head;

	return used < rx->size ? ALIGN_DOWN(rx->size - used, WEFT_RXE_ALIGN) : 0;
}

static u32 room(struct weft_cdm *cdm)
{
	cdm->rx->head = smp_load_acquire(&cdm->ctl->rx_head); /* A, pairs with D */
	return known_room(cdm->rx);
}

/* Returns where the @len bytes go. The caller has checked the room. */
static void *reserve(struct weft_vc *vc, u16 type, u32 len)
{
	struct weft_rx *rx = vc->cdm->rx;
	struct weft_rxe *entry = rx->ring + (rx->tail & (rx->size - 1));

	*entry = (struct weft_rxe){ .vc = vc->handle, .type = type, .len = len };
	return entry + 1;
}

static void submit(struct weft_cdm *cdm, u32 len)
{
	cdm->rx->tail += entry_size(len);
	cdm->rx->written = jiffies;
	smp_store_release(&cdm->ctl->rx_tail, cdm->rx->tail); /* B, pairs with C */
}

static bool post(struct weft_vc *vc, u16 type, const void *body, u32 len)
{
	if (room(vc->cdm) < entry_size(len))
		return false;
	memcpy(reserve(vc, type, len), body, len);
	submit(vc->cdm, len);
	return true;
}

static noinline void join_waiters(struct weft_vc *vc)
{
	struct weft_rx *rx = vc->cdm->rx;

	if (list_empty(&rx->waiters)) {
		rx->delay = DELAY_MIN;
		weft_timer_arm(&rx->timer, weft_now() + DELAY_MIN);
	}
	if (list_empty(&vc->rx_wait))
		list_add_tail(&vc->rx_wait, &rx->waiters);
}

static noinline bool post_open(struct weft_vc *vc)
{
	struct weft_rx_open open = {
		.id = vc->number,
		.path = vc->path,
		.flags = (vc->accepted ? WEFT_OPEN_ACCEPTED : 0) |
			 (weft_vc_is_encrypted(vc) ? WEFT_OPEN_ENCRYPTED : 0),
		.node = vc->peer.node,
		.peer.id = vc->peer.id,
		.peer_vc = vc->peer_handle,
		.epoch = be32_to_cpu(vc->peer_card.epoch),
		.credit = be32_to_cpu(vc->peer_card.credit),
		.offset = be32_to_cpu(vc->peer_card.offset),
	};

	memcpy(open.peer.ip, &vc->peer_ip, sizeof(open.peer.ip));
	memcpy(open.name, vc->peer_card.name, sizeof(open.name));
	return post(vc, WEFT_RX_OPEN, &open, sizeof(open));
}

static noinline bool post_close(struct weft_vc *vc)
{
	struct weft_rx_close close = {
		.error = -vc->error,
		.flags = (vc->has_tally ? WEFT_CLOSED_TALLY : 0) |
			 (vc->no_job ? WEFT_CLOSED_NO_JOB : 0),
		.node = vc->peer.node,
		.tally = vc->tally,
		.acked = vc->chan.first.lane.una,
	};

	return post(vc, WEFT_RX_CLOSE, &close, sizeof(close));
}

/* Returns whether no event is left. Events do not jump the queue, and so keep their order. */
static bool post_events(struct weft_vc *vc)
{
	struct list_head *waiters = &vc->cdm->rx->waiters;

	if (likely(!vc->events))
		return true;
	if (!list_empty(waiters) && !list_is_first(&vc->rx_wait, waiters))
		return false;

	if ((vc->events & BIT(WEFT_RX_OPEN)) && post_open(vc))
		vc->events &= ~BIT(WEFT_RX_OPEN);
	if ((vc->events & ~BIT(WEFT_RX_CLOSE)) == BIT(WEFT_RX_ENCRYPTED) &&
	    post(vc, WEFT_RX_ENCRYPTED, "", 0))
		vc->events &= ~BIT(WEFT_RX_ENCRYPTED);
	if (vc->events == BIT(WEFT_RX_CLOSE) && post_close(vc))
		vc->events = 0;
	return !vc->events;
}

/* Reports WEFT_RX_OPEN, WEFT_RX_ENCRYPTED or WEFT_RX_CLOSE, now or when there is room. */
void weft_rx_event(struct weft_vc *vc, unsigned int type)
{
	struct weft_cdm *cdm = vc->cdm;

	spin_lock(&cdm->rx->lock);
	vc->events |= BIT(type);
	if (!post_events(vc))
		join_waiters(vc);
	spin_unlock(&cdm->rx->lock);
	weft_cdm_wake(cdm);
}

/* Takes as much of @span as fits. Returns true once for every WEFT_COLLECT_BYTES. */
bool weft_rx_data(struct weft_vc *vc, struct weft_span *span)
{
	struct weft_cdm *cdm = vc->cdm;
	u32 start, end;

	if (unlikely(vc->paused))
		return false;

	spin_lock(&cdm->rx->lock);
	start = cdm->rx->tail;
	while (span->len && post_events(vc)) {
		u32 len = min(span->len, PIECE_MAX);

		if (unlikely(known_room(cdm->rx) < entry_size(len))) {
			u32 left = room(cdm);

			if (left <= sizeof(struct weft_rxe))
				break;
			len = min_t(u32, len, left - sizeof(struct weft_rxe));
		}
		weft_span_read(span, reserve(vc, WEFT_RX_DATA, len), len);
		submit(cdm, len);
	}
	if (span->len)
		join_waiters(vc);
	end = cdm->rx->tail;
	spin_unlock(&cdm->rx->lock);
	weft_cdm_wake(cdm);
	return (start ^ end) >= WEFT_COLLECT_BYTES;
}

/* Whether weft_rx_notify() would succeed just now. */
bool weft_rx_has_room(struct weft_vc *vc)
{
	struct weft_cdm *cdm = vc->cdm;
	bool fits;

	spin_lock(&cdm->rx->lock);
	fits = !vc->paused && !vc->events && room(cdm) >= entry_size(sizeof(struct weft_rx_write));
	spin_unlock(&cdm->rx->lock);
	return fits;
}

bool weft_rx_notify(struct weft_vc *vc, const struct weft_rma *put)
{
	struct weft_rx_write write = {
		.key = put->key,
		.addr = put->addr,
		.span = put->span,
		.data = put->data,
	};
	struct weft_cdm *cdm = vc->cdm;
	bool posted;

	if (vc->paused)
		return false;

	spin_lock(&cdm->rx->lock);
	posted = post_events(vc) && post(vc, WEFT_RX_WRITE, &write, sizeof(write));
	if (!posted)
		join_waiters(vc);
	spin_unlock(&cdm->rx->lock);
	weft_cdm_wake(cdm);
	return posted;
}

static void advance_counter(struct weft_cdm *cdm, u32 counter, const struct weft_rma *rma,
			    bool as_read)
{
	struct weft_remote_count *count;
	u64 *word;

	if (!(rma->flags & WEFT_RMA_COUNT) || counter == WEFT_COUNTER_NONE)
		return;

	count = &cdm->ctl->remote[counter];
	word = as_read ? &count->reads : &count->writes;
	spin_lock(&cdm->rx->lock);
	/* Whoever load-acquires either of these finds the operation done. */
	smp_store_release(word, READ_ONCE(*word) + 1);
	smp_store_release(&cdm->ctl->remote_events, ++cdm->rx->remote_events); /* as above */
	spin_unlock(&cdm->rx->lock);
	weft_cdm_wake(cdm);
}

void weft_rx_count(struct weft_vc *vc, const struct weft_rma *rma, u32 region_counter)
{
	advance_counter(vc->cdm, vc->counter, rma, weft_rma_fetches(rma));
	if (weft_rma_writes(rma))
		advance_counter(vc->cdm, region_counter, rma, false);
}

void weft_rx_forget(struct weft_vc *vc)
{
	spin_lock(&vc->cdm->rx->lock);
	list_del_init(&vc->rx_wait);
	spin_unlock(&vc->cdm->rx->lock);
}

/* Lets in again what was turned away for the ring's sake. */
static void readmit(struct weft_vc *vc)
{
	weft_chan_resume(&vc->chan, WEFT_LANE_MESSAGE);
	weft_chan_resume(&vc->chan, WEFT_LANE_REQUEST);
}

int weft_rx_pause(struct weft_cdm *cdm, const struct weft_vc_handle *args)
{
	struct weft_vc *vc;

	if (args->flags & ~WEFT_PAUSE_ON)
		return -EINVAL;
	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;

	local_bh_disable();
	spin_lock(&vc->chan.lock);
	vc->paused = args->flags;
	if (!vc->paused)
		readmit(vc);
	weft_chan_finish(&vc->chan, weft_now());
	local_bh_enable();
	weft_vc_put(vc);
	return 0;
}

static void resume(struct weft_cdm *cdm, struct weft_vc *vc, u64 now)
{
	bool served = false;

	spin_lock(&vc->chan.lock);
	if (vc->cdm) {
		spin_lock(&cdm->rx->lock);
		served = post_events(vc);
		if (served)
			list_del_init(&vc->rx_wait);
		spin_unlock(&cdm->rx->lock);
	}
	if (served)
		readmit(vc);
	weft_chan_finish(&vc->chan, now);
}

/* Resumes only as many as the room is likely to serve, lest all of them lose again. */
static void rx_timer(struct weft_timer *timer, u64 now)
{
	struct weft_rx *rx = container_of(timer, struct weft_rx, timer);
	struct weft_cdm *cdm = rx->cdm;
	struct weft_vc *vc;
	u32 turns;

	spin_lock(&rx->lock);
	rx->timer.due = 0;
	turns = room(cdm) < rx->size / 4 ? 0 : min_t(u32, room(cdm) / SZ_4K, 64);
	rx->delay = turns ? DELAY_MIN : min(2 * rx->delay, DELAY_MAX);

	while (turns-- && room(cdm) >= SZ_4K &&
	       (vc = list_first_entry_or_null(&rx->waiters, struct weft_vc, rx_wait))) {
		weft_chan_get(&vc->chan);
		spin_unlock(&rx->lock);
		resume(cdm, vc, now);
		weft_vc_put(vc);
		spin_lock(&rx->lock);
	}
	if (!list_empty(&rx->waiters))
		weft_timer_arm(&rx->timer, weft_now() + rx->delay);
	spin_unlock(&rx->lock);
	weft_cdm_wake(cdm);
}

/* The reader has called in, so it is worth looking at the ring soon. */
void weft_rx_nudge(struct weft_cdm *cdm)
{
	struct weft_rx *rx = cdm->rx;

	if (likely(list_empty(&rx->waiters)))
		return;

	spin_lock_bh(&rx->lock);
	if (!list_empty(&rx->waiters) && room(cdm) >= rx->size / 4)
		weft_timer_arm(&rx->timer, weft_now());
	spin_unlock_bh(&rx->lock);
}

/* What poll(2) reports */
__poll_t weft_rx_poll(struct weft_cdm *cdm)
{
	const struct weft_ctl *ctl = cdm->ctl;
	__poll_t mask = READ_ONCE(cdm->dead) ? EPOLLHUP : 0;

	weft_rx_nudge(cdm);
	if (READ_ONCE(ctl->rx_head) != READ_ONCE(ctl->rx_tail) ||
	    READ_ONCE(ctl->cq_head) != READ_ONCE(ctl->cq_tail) ||
	    READ_ONCE(ctl->remote_seen) != READ_ONCE(ctl->remote_events) ||
	    READ_ONCE(ctl->dgrams_ready) || READ_ONCE(cdm->bell->summary))
		mask |= EPOLLIN | EPOLLRDNORM;
	return mask;
}

void weft_rx_init(struct weft_cdm *cdm, void *ring, u32 size)
{
	struct weft_rx *rx = cdm->rx;

	rx->cdm = cdm;
	spin_lock_init(&rx->lock);
	rx->ring = ring;
	rx->size = size;
	INIT_LIST_HEAD(&rx->waiters);
	weft_timer_init(&rx->timer, rx_timer);
}
