// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The send queue. One function drains it, for the sender's kick, the poller and
 * the watch timer alike. The letters are those of uapi/weft_queues.h.
 */
#include "poller.h"
#include "stream.h"
#include "vc.h"

#define BUDGET		256	/* entries for one hold of the lock, */
#define BUDGET_BYTES	SZ_1M	/* and what they may add up to */
#define BATCH_MAX	8
#define RETRY_MIN	1000U
#define RETRY_MAX	64000U
#define STARVED_MAX	USEC_PER_SEC

/* The VCs that have been given bytes. They transmit at the end, so entries share packets. */
struct batch {
	struct weft_vc *locked;
	unsigned int count;
	struct weft_vc *vc[BATCH_MAX];
};

/* The lock that a batch holds is one that sparse cannot follow. */
static void batch_unlock(struct batch *batch)
{
	if (!batch->locked)
		return;
	__acquire(&batch->locked->chan.lock);
	spin_unlock(&batch->locked->chan.lock);
	batch->locked = NULL;
}

static void batch_lock(struct batch *batch, struct weft_vc *vc)
{
	if (batch->locked == vc)
		return;
	batch_unlock(batch);
	spin_lock(&vc->chan.lock);
	__release(&vc->chan.lock);
	batch->locked = vc;
}

static void batch_send(struct batch *batch, u64 now)
{
	unsigned int i;

	for (i = 0; i < batch->count; i++) {
		batch_lock(batch, batch->vc[i]);
		weft_chan_pump(&batch->vc[i]->chan, i ? weft_now() : now);
		batch_unlock(batch);
		weft_vc_put(batch->vc[i]);
	}
	batch->count = 0;
}

/* Returns it with no reference, or NULL. Most entries are for the VC of the one before. */
static struct weft_vc *find_vc(struct weft_cdm *cdm, u32 handle)
{
	struct weft_vc *vc = rcu_dereference_bh(cdm->sq.recent);

	return likely(vc && vc->handle == handle) ? vc : weft_vc_find(cdm, handle);
}

/* Under the lock of @vc, which is about to lose its CDM. */
void weft_sq_forget(struct weft_vc *vc)
{
	RCU_INIT_POINTER(vc->cdm->sq.recent, NULL);
}

/* Returns the VC locked, or NULL. */
static struct weft_vc *batch_enter(struct batch *batch, struct weft_cdm *cdm, u32 handle, u64 now)
{
	struct weft_vc *vc = batch->locked;
	unsigned int i;

	if (vc && vc->handle == handle)
		return vc->cdm ? vc : NULL;
	batch_unlock(batch);

	for (i = 0; i < batch->count && batch->vc[i]->handle != handle; i++)
		;
	if (i == batch->count) {
		vc = find_vc(cdm, handle);
		if (unlikely(!vc || !refcount_inc_not_zero(&vc->chan.ref)))
			return NULL;
		if (unlikely(batch->count == BATCH_MAX))
			batch_send(batch, now);
		i = batch->count++;
		batch->vc[i] = vc;
	}
	vc = batch->vc[i];
	batch_lock(batch, vc);
	if (!vc->cdm)
		return NULL;
	RCU_INIT_POINTER(cdm->sq.recent, vc);
	return vc;
}

/* These return false if the entry has to stay where it is. */

static noinline bool refuse(struct weft_cdm *cdm, const struct weft_sqe *sqe, int error)
{
	if (!weft_cq_reserve(cdm))
		return cdm->sq.closed;
	weft_cq_complete(cdm, sqe->vc, sqe->cookie, error);
	return true;
}

static bool take_entry(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_sqe *sqe,
		       const void *bytes, u64 now)
{
	/* A dying CDM reads no completions, so a full CQ must not cost it its last sends. */
	u16 flags = cdm->sq.closed ? 0 : sqe->flags;
	int err = weft_stream_write(vc, bytes, sqe->len, flags, sqe->cookie);

	if (likely(!err))
		return true;
	switch (err) {
	case -EAGAIN:
		return false;
	case -EPIPE:
		if (!(flags & WEFT_SEND_SIGNAL) && vc->state != WEFT_VC_CONNECTING)
			return true;
		break;
	case -EDQUOT:
	case -ENOMEM:
		cdm->sq.starved = cdm->sq.starved ?: now;
		if (!cdm->sq.closed && now < cdm->sq.starved + STARVED_MAX)
			return false;
		fallthrough;
	case -ENOBUFS:
		/* The stream would have a hole. */
		if (!refuse(cdm, sqe, err))
			return false;
		weft_chan_fail(&vc->chan, err);
		return true;
	}
	return refuse(cdm, sqe, err);
}

static const struct weft_sqe *first_entry(const struct weft_sq *sq)
{
	return sq->ring + (sq->head & (sq->size - 1));
}

static u32 sqe_size(u32 len)
{
	return ALIGN(sizeof(struct weft_sqe) + len, WEFT_SQE_ALIGN);
}

static void step_over(struct weft_sq *sq, u32 step)
{
	WRITE_ONCE(sq->head, sq->head + step);
	sq->starved = 0;
	sq->stuck = 0;
}

/* Returns the bytes to step over, or 0. Nothing that the caller wrote is read twice. */
static u32 drain_one(struct weft_cdm *cdm, struct batch *batch, u32 ready, u64 now)
{
	struct weft_sq *sq = &cdm->sq;
	const struct weft_sqe *shared = first_entry(sq);
	struct weft_sqe sqe = {
		.vc = READ_ONCE(shared->vc),
		.flags = READ_ONCE(shared->flags),
		.len = READ_ONCE(shared->len),
		.cookie = READ_ONCE(shared->cookie),
	};
	u32 step = sqe_size(sqe.len);
	struct weft_vc *vc;

	if (unlikely(ready > sq->size || step > ready))
		return refuse(cdm, &sqe, -EINVAL) ? ready : 0;
	if (unlikely(sqe.len > WEFT_SQE_MAX || (sqe.flags & ~WEFT_SEND_FLAGS)))
		return refuse(cdm, &sqe, -EINVAL) ? step : 0;

	vc = batch_enter(batch, cdm, sqe.vc, now);
	if (unlikely(!vc))
		return refuse(cdm, &sqe, -EBADF) ? step : 0;
	return take_entry(cdm, vc, &sqe, shared + 1, now) ? step : 0;
}

static u32 backlog(struct weft_cdm *cdm)
{
	u32 tail = smp_load_acquire(&cdm->ctl->sq_tail); /* C, pairs with B */

	return ALIGN_DOWN(tail - READ_ONCE(cdm->sq.head), WEFT_SQE_ALIGN);
}

/* A queue can be left stuck for ever, and nobody is charged for its timer. */
static u64 retry_delay(struct weft_sq *sq, u64 now)
{
	sq->stuck = sq->stuck ?: now;
	return clamp_t(s64, (s64)(now - sq->stuck) >> 2, RETRY_MIN, RETRY_MAX);
}

static noinline __flatten unsigned int drain_batch(struct weft_cdm *cdm, u32 ready, u64 now)
{
	struct weft_sq *sq = &cdm->sq;
	u32 start = sq->head, step = 0;
	unsigned int taken;
	struct batch batch;

	batch.locked = NULL;
	batch.count = 0;
	for (taken = 0; ready && taken < BUDGET && sq->head - start < BUDGET_BYTES; taken++) {
		step = drain_one(cdm, &batch, ready, now);
		if (unlikely(!step))
			break;
		step_over(sq, step);
		ready -= step;
	}
	smp_store_release(&cdm->ctl->sq_head, sq->head); /* D, pairs with A */
	batch_send(&batch, now);

	if (unlikely(ready && !sq->closed))
		weft_timer_arm(&sq->timer, now + (step ? WEFT_WATCH_US : retry_delay(sq, now)));
	return taken;
}

/* One who waits for each answer has one entry at a time, and every instruction delays it. */
static bool drain_lone(struct weft_cdm *cdm, u32 ready, u64 now)
{
	struct weft_sq *sq = &cdm->sq;
	const struct weft_sqe *shared = first_entry(sq);
	u32 len = READ_ONCE(shared->len);
	struct weft_vc *vc;

	if (unlikely(sqe_size(len) != ready || READ_ONCE(shared->flags)))
		return false;
	vc = find_vc(cdm, READ_ONCE(shared->vc));
	if (unlikely(!vc))
		return false;

	spin_lock(&vc->chan.lock);
	if (unlikely(weft_stream_admit(vc, len))) {
		spin_unlock(&vc->chan.lock);
		return false;
	}
	RCU_INIT_POINTER(sq->recent, vc);
	if (unlikely(!weft_chan_send_lone(&vc->chan, shared + 1, len, now)))
		return false;
	step_over(sq, ready);
	smp_store_release(&cdm->ctl->sq_head, sq->head); /* D, pairs with A */
	return true;
}

/* Returns how many entries it took. The timer comes back for any that it leaves. */
static __flatten unsigned int drain(struct weft_cdm *cdm, u64 now)
{
	u32 ready = backlog(cdm);

	if (unlikely(!ready))
		return 0;
	return likely(drain_lone(cdm, ready, now)) ? 1 : drain_batch(cdm, ready, now);
}

static void set_flags(struct weft_cdm *cdm, u32 flags)
{
	cdm->sq.flags = flags;
	WRITE_ONCE(cdm->ctl->sq_flags, flags);
	smp_mb(); /* F, pairs with E */
}

/* Drains what is there now, and no more, however fast the caller's other threads add to it. */
static noinline int flush(struct weft_cdm *cdm, bool closing)
{
	struct weft_sq *sq = &cdm->sq;
	u32 start = READ_ONCE(sq->head), goal = min(backlog(cdm), sq->size);

	while (READ_ONCE(sq->head) - start < goal) {
		bool stuck;

		spin_lock_bh(&sq->lock);
		if (sq->closed && !closing) {
			spin_unlock_bh(&sq->lock);
			return -ESHUTDOWN;
		}
		stuck = !drain(cdm, weft_now());
		spin_unlock_bh(&sq->lock);
		if (stuck)
			return READ_ONCE(sq->head) - start < goal ? -EAGAIN : 0;
		cond_resched();
	}
	return 0;
}

int weft_sq_flush(struct weft_cdm *cdm)
{
	return flush(cdm, false);
}

/* The last drain. Nothing can make it wait. */
int weft_sq_close(struct weft_cdm *cdm)
{
	spin_lock_bh(&cdm->sq.lock);
	cdm->sq.closed = true;
	set_flags(cdm, WEFT_SQ_NEED_KICK);
	spin_unlock_bh(&cdm->sq.lock);
	return flush(cdm, true);
}

__flatten int weft_sq_kick(struct weft_cdm *cdm, unsigned long flags)
{
	struct weft_sq *sq = &cdm->sq;
	u64 now = weft_now();

	if (flags & ~(unsigned long)WEFT_KICK_WATCH)
		return -EINVAL;

	spin_lock_bh(&sq->lock);
	if (!sq->closed) {
		/* Before the drain, after which the receiver may run on this CPU for a while. */
		if ((flags & WEFT_KICK_WATCH) && !(sq->flags & WEFT_SQ_WATCHED)) {
			weft_timer_arm(&sq->timer, now + WEFT_WATCH_US);
			set_flags(cdm, sq->flags | WEFT_SQ_WATCHED);
		}
		drain(cdm, now);
		weft_poller_kicked(cdm, now);
	}
	spin_unlock_bh(&sq->lock);
	weft_stat(cdm->node, WEFT_STAT_KICKS);
	weft_skb_prepare();
	weft_rx_nudge(cdm);
	if (unlikely(backlog(cdm)))
		weft_sq_flush(cdm);
	return 0;
}

static void sq_timer(struct weft_timer *timer, u64 now)
{
	struct weft_cdm *cdm = container_of(timer, struct weft_cdm, sq.timer);
	struct weft_sq *sq = &cdm->sq;

	spin_lock(&sq->lock);
	sq->timer.due = 0;
	if (!sq->closed) {
		bool found = drain(cdm, now);

		if ((sq->flags & WEFT_SQ_WATCHED) && found) {
			weft_timer_arm(&sq->timer, weft_now() + WEFT_WATCH_US);
		} else if (sq->flags & WEFT_SQ_WATCHED) {
			set_flags(cdm, sq->flags & ~WEFT_SQ_WATCHED);
			drain(cdm, now);
		}
	}
	spin_unlock(&sq->lock);
}

/* Returns whether it found work. */
bool weft_sq_poll(struct weft_cdm *cdm)
{
	struct weft_sq *sq = &cdm->sq;
	unsigned int taken = 0;

	if (!backlog(cdm))
		return false;

	spin_lock_bh(&sq->lock);
	if (!sq->closed)
		taken = drain(cdm, weft_now());
	weft_stat_add(cdm->node, WEFT_STAT_POLLED, taken);
	spin_unlock_bh(&sq->lock);
	weft_skb_prepare();
	return taken;
}

void weft_sq_set_polled(struct weft_cdm *cdm, bool polled)
{
	struct weft_sq *sq = &cdm->sq;

	spin_lock_bh(&sq->lock);
	if (!sq->closed)
		set_flags(cdm, polled ? sq->flags & ~WEFT_SQ_NEED_KICK :
					sq->flags | WEFT_SQ_NEED_KICK);
	spin_unlock_bh(&sq->lock);
	if (!polled)
		weft_sq_poll(cdm);
}

void weft_sq_init(struct weft_cdm *cdm, const void *ring, u32 size)
{
	spin_lock_init(&cdm->sq.lock);
	cdm->sq.ring = ring;
	cdm->sq.size = size;
	weft_timer_init(&cdm->sq.timer, sq_timer);
	set_flags(cdm, WEFT_SQ_NEED_KICK);
}
