// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sending on wire VCs. Small sends and one-sided operations come through the mapped send
 * queue, which drain() empties for the sender's kick, the poller, the watch timer and arrivals
 * alike. Large sends come by VC_SEND. The letters are those of uapi/weft_queues.h.
 */
#include <linux/delay.h>
#include <linux/uaccess.h>

#include "../base/trace.h"
#include "../transport/output.h"
#include "cq.h"
#include "initiator.h"
#include "mr.h"
#include "poller.h"
#include "rx.h"
#include "sq.h"

#define SEND_FLAGS	(WEFT_SEND_SIGNAL | WEFT_SEND_LAZY)
#define BUDGET		256	/* entries for one hold of the lock, */
#define BUDGET_BYTES	SZ_1M	/* and what they may add up to */
#define BATCH_MAX	8
#define RETRY_MIN	1000U
#define RETRY_MAX	64000U
#define FINISH_TRIES	100	/* WEFT_MEMORY_DELAY apart */
#define OVERDRAFT	SZ_4M
#define TIGHT_MIN	10000U

/* A completion that waits for a point in a VC's message lane */
struct signal {
	struct list_head list;
	u64 cookie;
	u32 seq;		/* completes when all before this is acknowledged */
};

/* Returns a signal with its slot in the CQ, or an ERR_PTR. */
static noinline struct signal *signal_reserve(struct weft_vc *vc, u64 cookie)
{
	struct signal *signal;

	if (!weft_cq_reserve(vc->cdm))
		return ERR_PTR(-EAGAIN);
	signal = weft_payer_alloc(&vc->chan.payer, sizeof(*signal), WEFT_GFP_ATOMIC);
	if (IS_ERR(signal))
		weft_cq_unreserve(vc->cdm);
	else
		signal->cookie = cookie;
	return signal;
}

static noinline void signal_cancel(struct weft_vc *vc, struct signal *signal)
{
	weft_cq_unreserve(vc->cdm);
	weft_payer_free(&vc->chan.payer, signal, sizeof(*signal));
}

static noinline void signal_complete(struct weft_vc *vc, struct signal *signal, int status)
{
	trace_weft_complete(&vc->chan, vc->handle, status);
	weft_cq_complete(vc->cdm, vc->handle, signal->cookie, status);
	list_del(&signal->list);
	weft_payer_free(&vc->chan.payer, signal, sizeof(*signal));
}

void weft_sends_acked(struct weft_vc *vc, u32 ack)
{
	struct signal *signal, *next;

	list_for_each_entry_safe(signal, next, &vc->wire.signals, list) {
		if (weft_before(ack, signal->seq))
			break;
		signal_complete(vc, signal, 0);
	}
}

void weft_sends_fail(struct weft_vc *vc, int error)
{
	struct signal *signal, *next;

	list_for_each_entry_safe(signal, next, &vc->wire.signals, list)
		signal_complete(vc, signal, error);
}

/* Makes @signal wait for the bytes that the lane has now. */
static noinline void signal_submit(struct weft_vc *vc, struct signal *signal, u16 flags)
{
	struct weft_lane *lane = &vc->chan.first.lane;

	signal->seq = lane->end;
	vc->chan.arq.ping |= lane->end != lane->una && !(flags & WEFT_SEND_LAZY);
	list_add_tail(&signal->list, &vc->wire.signals);
	weft_sends_acked(vc, lane->una);
}

static int admit(const struct weft_vc *vc, u32 len)
{
	int err = weft_vc_usable(vc);

	if (!err && weft_chan_backlog(&vc->chan, WEFT_LANE_MESSAGE) + len > WEFT_VC_WINDOW)
		return -ENOBUFS;
	return err;
}

static noinline int write_pages(struct weft_chan *chan, const void *bytes, u32 len)
{
	struct weft_draft draft;
	int err = weft_draft_alloc(&draft, &chan->payer, len,
				   weft_chan_layout(chan, WEFT_LANE_MESSAGE), WEFT_GFP_ATOMIC);

	if (err)
		return err;
	weft_draft_write(&draft, bytes, len);
	weft_chan_splice(chan, WEFT_LANE_MESSAGE, &draft);
	return 0;
}

/* Adds all of a queued send, or none. EAGAIN: the CQ is full. ENOBUFS: the window is. */
static int write_entry(struct weft_vc *vc, const void *bytes, u32 len, u8 flags, u64 cookie)
{
	struct signal *signal = NULL;
	int err = admit(vc, len);

	if (err)
		return err;
	if (unlikely(flags & WEFT_SEND_SIGNAL)) {
		signal = signal_reserve(vc, cookie);
		if (IS_ERR(signal))
			return PTR_ERR(signal);
	}

	if (unlikely(len > WEFT_FLAT_MAX))
		err = write_pages(&vc->chan, bytes, len);
	else if (likely(len))
		err = weft_chan_write(&vc->chan, WEFT_LANE_MESSAGE, bytes, len);
	if (unlikely(signal) && err)
		signal_cancel(vc, signal);
	else if (unlikely(signal))
		signal_submit(vc, signal, flags);
	return err;
}

/* As write_entry(), for the one-sided operation that @sqe has at @bytes */
static int write_piece(struct weft_vc *vc, const struct weft_sqe *sqe, const void *bytes,
		       bool silent)
{
	struct weft_rma rma __uninitialized;
	int err;

	if (sqe->flags || sqe->len < sizeof(rma))
		return -EINVAL;
	memcpy(&rma, bytes, sizeof(rma));
	barrier();	/* so that only the copy is read */
	rma.cookie = sqe->cookie;
	err = weft_rma_check(&rma);
	if (err)
		return err;
	if (rma.len > WEFT_SQE_RMA_MAX || sqe->len != sizeof(rma) + weft_rma_payload(&rma))
		return -EINVAL;
	return weft_initiator_queue(vc, &rma, bytes + sizeof(rma), silent);
}

/* The queue */

/* The VCs that have been given bytes. They transmit at the end, so entries share packets. */
struct batch {
	unsigned int count;
	bool crowded;		/* one of them was left with more than its share */
	struct weft_vc *vc[BATCH_MAX];
};

static void set_flags(struct weft_cdm *cdm, u32 flags)
{
	WRITE_ONCE(cdm->sq->flags, flags);
	WRITE_ONCE(cdm->ctl->sq_flags, flags);
	smp_mb(); /* F, pairs with E */
}

static void tighten(struct weft_cdm *cdm, u64 now)
{
	cdm->sq->tight = now;
	set_flags(cdm, cdm->sq->flags | WEFT_SQ_TIGHT);
}

static void batch_send(struct batch *batch, u64 now)
{
	unsigned int i;

	for (i = 0; i < batch->count; i++) {
		struct weft_chan *chan = &batch->vc[i]->chan;

		spin_lock(&chan->lock);
		weft_chan_pump(chan, i ? weft_now() : now);
		batch->crowded |= weft_chan_crowded(chan, WEFT_LANE_MESSAGE) ||
				  (chan->arq.lane[WEFT_LANE_REQUEST] &&
				   weft_chan_crowded(chan, WEFT_LANE_REQUEST));
		spin_unlock(&chan->lock);
		weft_chan_put(chan);
	}
	batch->count = 0;
}

/* Returns the VC of @handle, which is then in the batch, or NULL. */
static struct weft_vc *batch_add(struct batch *batch, struct weft_cdm *cdm, u32 handle, u64 now)
{
	struct weft_vc *vc;
	unsigned int i;

	for (i = 0; i < batch->count; i++)
		if (batch->vc[i]->handle == handle)
			return batch->vc[i];

	vc = weft_vc_get(cdm, handle);
	if (unlikely(!vc))
		return NULL;
	if (unlikely(batch->count == BATCH_MAX))
		batch_send(batch, now);
	batch->vc[batch->count++] = vc;
	return vc;
}

/* These return false if the entry has to stay where it is. */

static noinline bool refuse(struct weft_cdm *cdm, const struct weft_sqe *sqe, int error)
{
	if (!weft_cq_reserve(cdm))
		return cdm->sq->closed;
	weft_cq_complete(cdm, sqe->vc, sqe->cookie, error);
	return true;
}

static bool take_entry(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_sqe *sqe,
		       const void *bytes)
{
	/* A dying CDM reads no completions, so a full CQ must not cost it its last sends. */
	bool silent = cdm->sq->closed;
	u8 flags = silent ? 0 : sqe->flags;
	int err;

	WRITE_ONCE(vc->chan.payer.overdraft, cdm->sq->overdraft);
	if (likely(sqe->op == WEFT_SQE_SEND))
		err = write_entry(vc, bytes, sqe->len, flags, sqe->cookie);
	else
		err = write_piece(vc, sqe, bytes, silent);
	WRITE_ONCE(vc->chan.payer.overdraft, 0);
	if (likely(!err))
		return true;
	switch (err) {
	case -EAGAIN:
		return false;
	case -EPIPE:
		if (sqe->op == WEFT_SQE_SEND && !(flags & WEFT_SEND_SIGNAL) &&
		    vc->state != WEFT_VC_CONNECTING)
			return true;
		break;
	case -EDQUOT:
	case -ENOMEM:
		weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);
		cdm->sq->starved = true;
		return false;
	case -ENOBUFS:
		/* The lane would have a hole. */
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
	sq->stuck = 0;
}

/* Returns the bytes to step over, or 0. Nothing that the caller wrote is read twice. */
static u32 drain_one(struct weft_cdm *cdm, struct batch *batch, u32 ready, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	const struct weft_sqe *shared = first_entry(sq);
	struct weft_sqe sqe = {
		.vc = READ_ONCE(shared->vc),
		.op = READ_ONCE(shared->op),
		.flags = READ_ONCE(shared->flags),
		.len = READ_ONCE(shared->len),
		.cookie = READ_ONCE(shared->cookie),
	};
	u32 step = sqe_size(sqe.len);
	struct weft_vc *vc;
	bool taken;

	if (unlikely(ready > sq->size || step > ready))
		return refuse(cdm, &sqe, -EINVAL) ? ready : 0;
	if (unlikely((sqe.op != WEFT_SQE_SEND && sqe.op != WEFT_SQE_RMA) ||
		     sqe.len > WEFT_SQE_MAX || sqe.flags & ~SEND_FLAGS))
		return refuse(cdm, &sqe, -EINVAL) ? step : 0;

	vc = batch_add(batch, cdm, sqe.vc, now);
	if (unlikely(!vc))
		return refuse(cdm, &sqe, -EBADF) ? step : 0;
	spin_lock(&vc->chan.lock);
	taken = take_entry(cdm, vc, &sqe, shared + 1);
	spin_unlock(&vc->chan.lock);
	return taken ? step : 0;
}

static u32 backlog_from(struct weft_cdm *cdm, u32 head)
{
	u32 tail = smp_load_acquire(&cdm->ctl->sq_tail); /* C, pairs with B */

	return ALIGN_DOWN(tail - head, WEFT_SQE_ALIGN);
}

static u32 backlog(struct weft_cdm *cdm)
{
	return backlog_from(cdm, READ_ONCE(cdm->sq->head));
}

/* A queue can be left stuck for ever, and nobody is charged for its timer. */
static u64 retry_delay(struct weft_sq *sq, u64 now)
{
	sq->stuck = sq->stuck ?: now;
	return clamp_t(s64, (s64)(now - sq->stuck) >> 2, RETRY_MIN, RETRY_MAX);
}

static noinline __flatten unsigned int drain_batch(struct weft_cdm *cdm, u32 ready, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	u32 start = sq->head, step = 0;
	struct batch batch __uninitialized;
	unsigned int taken;

	batch.count = 0;
	batch.crowded = false;
	sq->starved = false;
	for (taken = 0; ready && taken < BUDGET && sq->head - start < BUDGET_BYTES; taken++) {
		step = drain_one(cdm, &batch, ready, now);
		if (unlikely(!step))
			break;
		step_over(sq, step);
		ready -= step;
	}
	smp_store_release(&cdm->ctl->sq_head, sq->head); /* D, pairs with A */
	batch_send(&batch, now);
	sq->batched |= taken > 1;

	if (unlikely(batch.crowded || sq->starved))
		tighten(cdm, now);
	if (unlikely(ready && !sq->closed))
		weft_timer_arm(&sq->timer, now + (step ? WEFT_WATCH_US : retry_delay(sq, now)));
	return taken;
}

/*
 * A short cut for an entry that is alone in the queue, as in a conversation. Without it a
 * 64 B message takes 8% longer.
 */
static bool drain_lone(struct weft_cdm *cdm, u32 ready, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	const struct weft_sqe *shared = first_entry(sq);
	u32 len = READ_ONCE(shared->len);
	struct weft_vc *vc;

	if (unlikely(sqe_size(len) != ready || READ_ONCE(shared->op) != WEFT_SQE_SEND ||
		     READ_ONCE(shared->flags)))
		return false;
	vc = weft_vc_find(cdm, READ_ONCE(shared->vc));
	if (unlikely(!vc))
		return false;

	spin_lock(&vc->chan.lock);
	if (unlikely(admit(vc, len))) {
		spin_unlock(&vc->chan.lock);
		return false;
	}
	if (unlikely(!weft_chan_send_lone(&vc->chan, shared + 1, len, now)))
		return false;
	step_over(sq, ready);
	smp_store_release(&cdm->ctl->sq_head, sq->head); /* D, pairs with A */
	return true;
}

/*
 * The same for a one-sided operation. Without this, the target's take_lone() and the library's
 * start_transfer(), a 64 B put takes 10% longer.
 */
static noinline __flatten bool drain_lone_piece(struct weft_cdm *cdm, u32 ready, u64 now)
{
	struct weft_sq *sq = cdm->sq;
	const struct weft_sqe *shared = first_entry(sq);
	struct weft_sqe sqe = {
		.flags = READ_ONCE(shared->flags),
		.len = READ_ONCE(shared->len),
		.cookie = READ_ONCE(shared->cookie),
	};
	struct weft_vc *vc;
	bool taken;

	if (sqe_size(sqe.len) != ready || READ_ONCE(shared->op) != WEFT_SQE_RMA || sq->closed)
		return false;
	vc = weft_vc_find(cdm, READ_ONCE(shared->vc));
	if (unlikely(!vc))
		return false;

	spin_lock(&vc->chan.lock);
	taken = weft_arq_idle(&vc->chan.arq) && !write_piece(vc, &sqe, shared + 1, false);
	if (likely(taken)) {
		step_over(sq, ready);
		smp_store_release(&cdm->ctl->sq_head, sq->head); /* D, pairs with A */
		weft_chan_pump(&vc->chan, now);
	}
	spin_unlock(&vc->chan.lock);
	return taken;
}

/* Returns how many entries it took. The timer comes back for any that it leaves. */
static __flatten unsigned int drain(struct weft_cdm *cdm, u64 now)
{
	u32 ready = backlog(cdm);

	if (unlikely(!ready))
		return 0;
	if (likely(drain_lone(cdm, ready, now) || drain_lone_piece(cdm, ready, now)))
		return 1;
	return drain_batch(cdm, ready, now);
}

/*
 * Drains what is there now, and no more, however fast the caller's other threads add to it.
 * ENOMEM or EAGAIN: an entry waits, for memory or for the CQ.
 */
static noinline int flush(struct weft_cdm *cdm, u32 overdraft)
{
	struct weft_sq *sq = cdm->sq;
	/* Another CPU may be draining, so both must come from one reading of the head. */
	u32 start = READ_ONCE(sq->head), goal = min(backlog_from(cdm, start), sq->size);

	while (READ_ONCE(sq->head) - start < goal) {
		int err = 0;

		spin_lock_bh(&sq->lock);
		if (sq->closed && !overdraft) {
			spin_unlock_bh(&sq->lock);
			return -ESHUTDOWN;
		}
		sq->overdraft = overdraft;
		if (!drain(cdm, weft_now()))
			err = sq->starved ? -ENOMEM : -EAGAIN;
		sq->overdraft = 0;
		spin_unlock_bh(&sq->lock);
		if (err)
			return READ_ONCE(sq->head) - start < goal ? err : 0;
		cond_resched();
	}
	return 0;
}

/* The drain before a call that must keep its place in the order */
int weft_sq_flush(struct weft_cdm *cdm)
{
	int err = flush(cdm, 0);

	return err == -ENOMEM ? -EAGAIN : err;
}

/*
 * The drain before a close, after which it would be too late. It may sleep for a second.
 * A CDM can close VCs again and again, but it dies once and with one queue's worth.
 */
int weft_sq_finish(struct weft_cdm *cdm)
{
	u32 overdraft = READ_ONCE(cdm->sq->closed) ? U32_MAX : OVERDRAFT;
	int err, tries = FINISH_TRIES;

	while ((err = flush(cdm, overdraft)) == -ENOMEM && --tries)
		msleep(WEFT_MEMORY_DELAY / USEC_PER_MSEC);
	return err;
}

/* The last drain. It no longer waits for the CQ. */
int weft_sq_close(struct weft_cdm *cdm)
{
	spin_lock_bh(&cdm->sq->lock);
	WRITE_ONCE(cdm->sq->closed, true);
	set_flags(cdm, WEFT_SQ_NEED_KICK);
	spin_unlock_bh(&cdm->sq->lock);
	return weft_sq_finish(cdm);
}

/*
 * Keeps WEFT_SQ_TIGHT up to date with @err, the outcome of an ioctl that sends. The flag is
 * set by a lack of memory, and stays until nothing has been refused for a while.
 */
void weft_sq_heed(struct weft_cdm *cdm, int err)
{
	bool lacking = err == -EDQUOT || err == -ENOMEM;
	struct weft_sq *sq = cdm->sq;
	u64 now;

	if (likely(!lacking && !(READ_ONCE(sq->flags) & WEFT_SQ_TIGHT)))
		return;

	now = weft_now();
	spin_lock_bh(&sq->lock);
	if (lacking || err == -EAGAIN)
		tighten(cdm, now);
	else if (now > sq->tight + TIGHT_MIN)
		set_flags(cdm, sq->flags & ~WEFT_SQ_TIGHT);
	spin_unlock_bh(&sq->lock);
}

__flatten int weft_sq_kick(struct weft_cdm *cdm, u64 flags)
{
	struct weft_sq *sq = cdm->sq;
	u64 now = weft_now();

	if (flags & ~(u64)WEFT_KICK_WATCH)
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
	weft_stat(cdm->node->transport.stats, WEFT_STAT_KICKS);
	weft_skb_prepare();
	weft_rx_nudge(cdm);
	if (unlikely(backlog(cdm)))
		flush(cdm, 0);
	return 0;
}

static void sq_timer(struct weft_timer *timer, u64 now)
{
	struct weft_sq *sq = container_of(timer, struct weft_sq, timer);
	struct weft_cdm *cdm = sq->cdm;

	spin_lock(&sq->lock);
	sq->timer.due = 0;
	if (!sq->closed) {
		bool found = drain(cdm, now) || sq->batched;

		sq->batched = false;
		/* The sender needs its CPU back for long enough to make a batch. */
		if ((sq->flags & WEFT_SQ_WATCHED) && found) {
			weft_timer_arm(&sq->timer, weft_now() + WEFT_WATCH_MAX_US);
		} else if (sq->flags & WEFT_SQ_WATCHED) {
			set_flags(cdm, sq->flags & ~WEFT_SQ_WATCHED);
			drain(cdm, now);
		}
	}
	spin_unlock(&sq->lock);
}

/* For the poller. Returns whether there was work. */
bool weft_sq_poll(struct weft_cdm *cdm)
{
	struct weft_sq *sq = cdm->sq;
	unsigned int taken = 0;

	if (!backlog(cdm))
		return false;

	spin_lock_bh(&sq->lock);
	if (!sq->closed)
		taken = drain(cdm, weft_now());
	weft_stat_add(cdm->node->transport.stats, WEFT_STAT_POLLED, taken);
	spin_unlock_bh(&sq->lock);
	weft_skb_prepare();
	return taken;
}

/* Whether entries wait that nobody may be coming for */
bool weft_sq_is_neglected(struct weft_cdm *cdm)
{
	return backlog(cdm) && (READ_ONCE(cdm->sq->flags) & WEFT_SQ_NEED_KICK);
}

/* Drains the queue of @vc's CDM. Softirqs are off, and the caller has no lock. */
void weft_sq_collect(struct weft_vc *vc)
{
	struct weft_transport *t = vc->chan.transport;
	struct weft_cdm *cdm;

	spin_lock(&t->lock);
	cdm = vc->cdm;
	if (!cdm)
		goto out;
	spin_lock(&cdm->sq->lock);
	if (cdm->sq->closed) {
		spin_unlock(&cdm->sq->lock);
		goto out;
	}
	/* The queue's lock keeps the CDM now: it cannot die without closing the queue. */
	spin_unlock(&t->lock);
	drain(cdm, weft_now());
	spin_unlock(&cdm->sq->lock);
	return;
out:
	spin_unlock(&t->lock);
}

void weft_sq_set_polled(struct weft_cdm *cdm, bool polled)
{
	struct weft_sq *sq = cdm->sq;

	spin_lock_bh(&sq->lock);
	if (!sq->closed) {
		set_flags(cdm, polled ? sq->flags & ~WEFT_SQ_NEED_KICK :
					sq->flags | WEFT_SQ_NEED_KICK);
		/* The poller has to leave its CPU, however many queues have entries. */
		if (!polled && backlog(cdm))
			weft_timer_arm(&sq->timer, weft_now());
	}
	spin_unlock_bh(&sq->lock);
}

void weft_sq_init(struct weft_cdm *cdm, const void *ring, u32 size)
{
	cdm->sq->cdm = cdm;
	spin_lock_init(&cdm->sq->lock);
	cdm->sq->ring = ring;
	cdm->sq->size = size;
	weft_timer_init(&cdm->sq->timer, sq_timer);
	set_flags(cdm, WEFT_SQ_NEED_KICK);
}

/* VC_SEND */

static int splice(struct weft_vc *vc, struct weft_draft *draft, const struct weft_vc_send *args)
{
	struct signal *signal = NULL;
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, draft->len);
	if (!err && (args->flags & WEFT_SEND_SIGNAL)) {
		signal = signal_reserve(vc, args->cookie);
		err = PTR_ERR_OR_ZERO(signal);
	}
	if (!err) {
		weft_chan_splice(&vc->chan, WEFT_LANE_MESSAGE, draft);
		if (signal)
			signal_submit(vc, signal, args->flags);
		weft_chan_pump(&vc->chan, weft_now());
	}
	spin_unlock_bh(&vc->chan.lock);
	return err;
}

static int send_bulk(struct weft_vc *vc, const struct weft_vc_send *args,
		     const struct weft_iov *iov, u32 len)
{
	struct weft_layout layout;
	struct weft_draft draft;
	unsigned int i;
	int err;

	/* The window is checked again later; this saves copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, len);
	if (!err && weft_chan_crowded(&vc->chan, WEFT_LANE_MESSAGE))
		err = -EAGAIN;
	if (!err)
		layout = weft_chan_layout(&vc->chan, WEFT_LANE_MESSAGE);
	spin_unlock_bh(&vc->chan.lock);
	if (!err)
		err = weft_draft_alloc(&draft, &vc->chan.payer, len, layout, WEFT_GFP_USER);
	if (err)
		return err;

	for (i = 0; i < args->iov_count && !err; i++)
		err = weft_draft_write_user(&draft, u64_to_user_ptr(iov[i].base), iov[i].len);
	if (!err)
		err = splice(vc, &draft, args);
	weft_draft_free(&draft, &vc->chan.payer);
	return err;
}

int weft_sq_send(struct weft_cdm *cdm, const struct weft_vc_send *args)
{
	struct weft_iov iov[WEFT_IOV_MAX];
	struct weft_vc *vc;
	unsigned int i;
	u32 len = 0;
	int err;

	if ((args->flags & ~SEND_FLAGS) || args->iov_count > WEFT_IOV_MAX)
		return -EINVAL;
	if (copy_from_user(iov, u64_to_user_ptr(args->iov), args->iov_count * sizeof(iov[0])))
		return -EFAULT;
	for (i = 0; i < args->iov_count; i++) {
		if (iov[i].len > WEFT_SEND_MAX - len)
			return -EMSGSIZE;
		len += iov[i].len;
	}

	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;
	err = weft_sq_flush(cdm) ?: send_bulk(vc, args, iov, len);
	weft_vc_put(vc);
	weft_sq_heed(cdm, err);
	return err == -ENOBUFS ? -EAGAIN : weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);
}
