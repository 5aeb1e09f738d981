// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a process does to moves: opening one, and getting its pages back before a close. */
#include "../transport/output.h"
#include "cq.h"
#include "move_call.h"
#include "rma.h"
#include "sq.h"

#define PATIENCE_MIN	(250 * USEC_PER_MSEC)
#define PATIENCE_MAX	(2 * USEC_PER_SEC)

static int admit(struct weft_vc *vc)
{
	int err = weft_vc_usable(vc) ?: weft_rma_widen(vc);

	if (err || weft_moves_of(vc)->count[true] < WEFT_MOVES_MAX)
		return err;
	/* Some may have completed, and have only their END left to send. */
	weft_moves_resume(vc);
	return weft_moves_of(vc)->count[true] < WEFT_MOVES_MAX ? 0 : -EAGAIN;
}

static int open_move(struct weft_vc *vc, const struct weft_rma *rma, u64 at)
{
	int err = admit(vc);
	struct weft_move *move;

	if (err)
		return err;
	if (!weft_cq_reserve(vc->cdm))
		return -EAGAIN;
	move = weft_move_create(vc, rma, true);
	if (IS_ERR(move)) {
		weft_cq_unreserve(vc->cdm);
		return PTR_ERR(move);
	}
	move->serial = ++weft_moves_of(vc)->serial;
	move->at = at;
	move->owed = BIT(WEFT_NOTE_OPEN);
	weft_moves_resume(vc);
	return 0;
}

/* @rma is well formed. The caller can find its own pages more cheaply than a worker. */
int weft_move_call(struct weft_cdm *cdm, struct weft_vc *vc, const struct weft_rma *rma)
{
	struct weft_miss buffer = {
		.addr = rma->op == WEFT_RMA_PUT ? rma->source : rma->result,
		.len = rma->len,
		.write = rma->op == WEFT_RMA_GET,
	};
	int err = weft_sq_flush(cdm) ?: weft_space_fault(&cdm->mrs->space, &buffer);

	if (err)
		return err;
	weft_mrs_note_cpu(cdm->mrs);
	spin_lock_bh(&vc->chan.lock);
	err = open_move(vc, rma, buffer.addr);
	weft_chan_pump(&vc->chan, weft_now());
	spin_unlock_bh(&vc->chan.lock);
	return weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);
}

/*
 * Closing. The sink's END says that no frame will land any more, and takes one round trip. If
 * it does not come, the connections are reset instead, at some cost to other jobs.
 */

static bool is_withdrawn(const struct weft_move *move, bool all)
{
	return all ? move->source : move->mr && weft_mr_is_closed(move->mr);
}

/* Stops the moves of closed regions, or @all sources. */
static void stop(struct weft_vc *vc, bool all)
{
	struct weft_move *move;

	spin_lock_bh(&vc->chan.lock);
	if (vc->cdm) {
		list_for_each_entry(move, &weft_moves_of(vc)->all, list)
			if (is_withdrawn(move, all))
				weft_move_stop(move, !all ? -ENOKEY :
						     move->own ? -ECANCELED : -ECONNRESET);
		weft_moves_resume(vc);
		weft_chan_pump(&vc->chan, weft_now());
	}
	spin_unlock_bh(&vc->chan.lock);
}

/* Whether a source that has stopped still has pages on loan. With @recall, they are taken back. */
static bool has_loans(struct weft_vc *vc, bool recall)
{
	struct weft_move *move;
	bool lent = false;

	spin_lock_bh(&vc->chan.lock);
	list_for_each_entry(move, &weft_moves_of(vc)->all, list) {
		lent |= move->status && weft_move_is_lent(move);
		move->lent &= !(move->status && recall);
	}
	if (lent && recall)
		weft_bulk_recall(&vc->chan);
	spin_unlock_bh(&vc->chan.lock);
	return lent;
}

static void await_loans(struct weft_vc *vc, u64 since)
{
	/* Any rail's recent estimate will do. */
	u64 rtt = data_race(vc->chan.rail->cc.srtt);
	u64 deadline = since + clamp_t(u64, 4 * rtt, PATIENCE_MIN, PATIENCE_MAX);
	u64 left = deadline - min(deadline, weft_now());

	wait_var_event_timeout(weft_moves_of(vc), !has_loans(vc, false), usecs_to_jiffies(left));
	has_loans(vc, true);
	weft_bulk_await_resets(vc->chan.link, usecs_to_jiffies(PATIENCE_MIN));
}

/* Before the VC is closed */
void weft_moves_withdraw(struct weft_vc *vc)
{
	if (!weft_rma_state(vc))
		return;
	stop(vc, true);
	await_loans(vc, weft_now());
}

/* After a region that moves were using has been closed */
void weft_moves_withdraw_closed(struct weft_cdm *cdm)
{
	u64 since = weft_now();
	unsigned long index;
	struct weft_vc *vc;
	int pass;

	/* All the peers are asked before any is waited for. */
	for (pass = 0; pass < 2; pass++) {
		rcu_read_lock();
		xa_for_each(&cdm->vcs, index, vc) {
			if (!weft_rma_state(vc) || !refcount_inc_not_zero(&vc->chan.ref))
				continue;
			rcu_read_unlock();
			if (pass)
				await_loans(vc, since);
			else
				stop(vc, false);
			weft_vc_put(vc);
			cond_resched();
			rcu_read_lock();
		}
		rcu_read_unlock();
	}
}
