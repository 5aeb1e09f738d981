// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One-sided operations on the local path, done in the initiator's call with one copy.
 *
 * The target's pages stay locked while they are touched, and a page fault, in either
 * process, may take for ever. So faults are taken between attempts.
 */
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "mailbox.h"
#include "offer.h"
#include "rma_local.h"
#include "rx.h"

#define STEP	SZ_64K	/* bytes for one hold of the lock */

/* What one attempt leaves for later */
struct attempt {
	struct weft_miss miss;	/* has no length unless the target's pages were missing */
	u32 counter;		/* the region's, once the piece is done */
	u32 offered_to;		/* the target's handle if the piece is on an offer, or else 0 */
};

static void enter_space(struct weft_cdm *target, struct attempt *attempt)
	__acquires(&target->mrs->space.lock) __acquires(RCU)
{
	attempt->miss.len = 0;
	local_bh_disable();
	weft_space_enter(&target->mrs->space);
}

/* Returns @err, or else how the fault went that the attempt needs. */
static int leave_space(struct weft_cdm *target, const struct attempt *attempt, int err)
	__releases(&target->mrs->space.lock) __releases(RCU)
{
	weft_space_leave(&target->mrs->space);
	local_bh_enable();
	if (attempt->miss.len && attempt->offered_to)
		err = weft_space_find(&target->mrs->space, &attempt->miss);
	else if (attempt->miss.len)
		err = weft_space_fault(&target->mrs->space, &attempt->miss);
	return err == -ESRCH ? -EPIPE : err ?: fatal_signal_pending(current) ? -EINTR : 0;
}

/* Returns how many bytes it moved before any fault or miss. */
static u32 copy(struct weft_cursor *cursor, void __user *user, u32 len, struct weft_miss *miss)
{
	u32 done = 0, left = 0;

	pagefault_disable();
	while (done < len && !left) {
		u32 n = len - done;
		void *at = weft_cursor_map(cursor, &n);

		if (!at) {
			*miss = weft_cursor_miss(cursor);
			break;
		}
		/* Unlike copy_from_user(), this leaves the target alone beyond a fault. */
		left = cursor->write ? __copy_from_user_inatomic(at, user + done, n) :
				       __copy_to_user_inatomic(user + done, at, n);
		kunmap_local(at);
		weft_cursor_advance(cursor, n - left);
		done += n - left;
	}
	pagefault_enable();
	return done;
}

static int transfer(struct weft_cdm *target, const struct weft_rma *rma, struct attempt *attempt)
{
	bool put = rma->op == WEFT_RMA_PUT;
	void __user *user = u64_to_user_ptr(put ? rma->source : rma->result);
	u32 done = 0;

	if (!access_ok(user, rma->len))
		return -EFAULT;
	barrier_nospec();

	do {
		u32 want = min_t(u32, rma->len - done, STEP), moved = 0;
		struct weft_cursor cursor;
		int err;

		enter_space(target, attempt);
		if (attempt->offered_to)
			err = weft_offer_enter(target, attempt->offered_to, rma, &cursor);
		else
			err = weft_mr_find(target, rma, &cursor);
		if (!err) {
			weft_cursor_advance(&cursor, done);
			moved = copy(&cursor, user + done, want, &attempt->miss);
			if (attempt->offered_to)
				weft_offer_leave(target, rma);
			else if (!cursor.left)
				attempt->counter = weft_mr_count(target, cursor.mr, rma);
		}
		err = leave_space(target, attempt, err);
		if (err)
			return err;

		done += moved;
		want -= moved;
		if (want && !attempt->miss.len &&
		    (put ? fault_in_readable(user + done, want) :
			   fault_in_writeable(user + done, want)))
			return -EFAULT;
		cond_resched();
	} while (done < rma->len);
	return 0;
}

static int apply(struct weft_cdm *target, const struct weft_rma *rma, void *operands,
		 struct attempt *attempt)
{
	void __user *result = u64_to_user_ptr(rma->result);
	u32 payload = weft_rma_payload(rma);
	struct weft_cursor cursor;
	int err;

	if (payload && copy_from_user(operands, u64_to_user_ptr(rma->source), rma->len))
		return -EFAULT;
	if (payload > rma->len &&
	    copy_from_user(operands + rma->len, u64_to_user_ptr(rma->compare), rma->len))
		return -EFAULT;
	if (rma->op == WEFT_RMA_FETCH && fault_in_safe_writeable(result, rma->len))
		return -EFAULT;

	do {
		enter_space(target, attempt);
		err = weft_mr_find(target, rma, &cursor) ?: weft_mr_atomic(&cursor, rma, operands);
		if (err == -EAGAIN)
			attempt->miss = weft_cursor_miss(&cursor);
		else if (!err)
			attempt->counter = weft_mr_count(target, cursor.mr, rma);
		err = leave_space(target, attempt, err);
	} while (!err && attempt->miss.len);

	if (!err && rma->op == WEFT_RMA_FETCH && copy_to_user(result, operands, rma->len))
		return -EFAULT;
	return err;
}

static int atomic(struct weft_cdm *target, const struct weft_rma *rma, struct attempt *attempt)
{
	u64 few[4];
	void *operands = 2 * rma->len <= sizeof(few) ? few : kmalloc(2 * rma->len, WEFT_GFP_USER);
	int err = operands ? apply(target, rma, operands, attempt) : -ENOMEM;

	if (operands != few)
		kfree(operands);
	return err;
}

/* Returns the CDM of @twin with a reference, or an ERR_PTR. */
static struct weft_cdm *enter(struct weft_vc *twin, const struct weft_rma *rma)
{
	struct weft_cdm *target;

	spin_lock_bh(&twin->chan.lock);
	if (!twin->cdm || twin->state != WEFT_VC_OPEN)
		target = ERR_PTR(-EPIPE);
	else if ((rma->flags & WEFT_RMA_NOTIFY) && !weft_rx_has_room(twin))
		target = ERR_PTR(-EAGAIN);
	else
		target = weft_cdm_get(twin->cdm);
	spin_unlock_bh(&twin->chan.lock);
	return target;
}

/* If another sender has taken the room meanwhile, the put is simply repeated. */
static int announce(struct weft_vc *twin, const struct weft_rma *rma, u32 counter)
{
	int err = 0;

	spin_lock_bh(&twin->chan.lock);
	if (!twin->cdm || twin->state != WEFT_VC_OPEN)
		err = rma->flags & WEFT_RMA_NOTIFY ? -EPIPE : 0;
	else if ((rma->flags & WEFT_RMA_NOTIFY) && !weft_rx_notify(twin, rma))
		err = -EAGAIN;
	else
		weft_rx_count(twin, rma, counter);
	spin_unlock_bh(&twin->chan.lock);
	return err;
}

int weft_rma_local(struct weft_vc *vc, const struct weft_rma *rma, bool offered)
{
	struct weft_vc *twin = weft_mailbox_twin(vc);
	struct attempt attempt;
	struct weft_cdm *target;
	int err;

	if (IS_ERR(twin))
		return PTR_ERR(twin);

	attempt.offered_to = offered ? twin->handle : 0;
	target = enter(twin, rma);
	err = PTR_ERR_OR_ZERO(target);
	if (!err) {
		err = weft_rma_is_atomic(rma) ? atomic(target, rma, &attempt) :
						transfer(target, rma, &attempt);
		if (!err && rma->flags)
			err = announce(twin, rma, attempt.counter);
		/* The target's regions go with it, and that is no fault of the key. */
		if (err == -ENOKEY && READ_ONCE(target->dead))
			err = -EPIPE;
		weft_cdm_put(target);
	}
	weft_vc_put(twin);
	return err;
}
