// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One-sided operations within a node, done in the initiator's call with one copy.
 *
 * The target's regions stay locked while they are touched, and a page fault may
 * take as long as the initiator likes. So faults are taken between attempts.
 */
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "attach.h"
#include "local.h"
#include "mr.h"
#include "rma_local.h"
#include "rx.h"

#define STEP	SZ_64K	/* bytes for one hold of the lock */

static void lock_regions(struct weft_cdm *target)
	__acquires(&target->mrs->lock)
{
	while (atomic_read(&target->mrs->writers) && !fatal_signal_pending(current))
		cond_resched();
	read_lock_bh(&target->mrs->lock);
}

/* Returns how many bytes it moved before any fault. */
static u32 copy(const struct weft_pin *pin, u64 offset, void __user *user, u32 len, bool put)
{
	u32 done = 0, left = 0;

	pagefault_disable();
	while (done < len && !left) {
		u32 n = len - done;
		void *at = weft_pin_map(pin, offset + done, &n);

		/* Unlike copy_from_user(), this leaves the target alone beyond a fault. */
		left = put ? __copy_from_user_inatomic(at, user + done, n) :
			     __copy_to_user_inatomic(user + done, at, n);
		kunmap_local(at);
		done += n - left;
	}
	pagefault_enable();
	return done;
}

static int transfer(struct weft_cdm *target, const struct weft_rma *rma, u32 *counter)
{
	bool put = rma->op == WEFT_RMA_PUT;
	void __user *user = u64_to_user_ptr(put ? rma->source : rma->result);
	u32 done = 0;

	if (!access_ok(user, rma->len))
		return -EFAULT;
	barrier_nospec();

	do {
		u32 want = min_t(u32, rma->len - done, STEP), moved = 0;
		const struct weft_pin *pin;
		u64 offset;

		lock_regions(target);
		pin = weft_mr_find(target, rma, &offset);
		if (!IS_ERR(pin)) {
			moved = copy(pin, offset + done, user + done, want, put);
			if (done + moved == rma->len)
				*counter = weft_mr_count(target, pin, rma);
		}
		read_unlock_bh(&target->mrs->lock);
		if (IS_ERR(pin))
			return PTR_ERR(pin);

		done += moved;
		want -= moved;
		if (want && (put ? fault_in_readable(user + done, want) :
				   fault_in_writeable(user + done, want)))
			return -EFAULT;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	} while (done < rma->len);
	return 0;
}

static int apply(struct weft_cdm *target, const struct weft_rma *rma, void *operands, u32 *counter)
{
	void __user *result = u64_to_user_ptr(rma->result);
	u32 payload = weft_rma_payload(rma);
	const struct weft_pin *pin;
	u64 offset;
	int err;

	if (payload && copy_from_user(operands, u64_to_user_ptr(rma->source), rma->len))
		return -EFAULT;
	if (payload > rma->len &&
	    copy_from_user(operands + rma->len, u64_to_user_ptr(rma->compare), rma->len))
		return -EFAULT;
	if (rma->op == WEFT_RMA_FETCH && fault_in_safe_writeable(result, rma->len))
		return -EFAULT;

	lock_regions(target);
	pin = weft_mr_find(target, rma, &offset);
	err = IS_ERR(pin) ? PTR_ERR(pin) : weft_mr_atomic(pin, offset, rma, operands);
	if (!err)
		*counter = weft_mr_count(target, pin, rma);
	read_unlock_bh(&target->mrs->lock);

	if (!err && rma->op == WEFT_RMA_FETCH && copy_to_user(result, operands, rma->len))
		return -EFAULT;
	return err;
}

static int atomic(struct weft_cdm *target, const struct weft_rma *rma, u32 *counter)
{
	u64 few[4];
	void *operands = 2 * rma->len <= sizeof(few) ? few : kmalloc(2 * rma->len, WEFT_GFP_USER);
	int err = operands ? apply(target, rma, operands, counter) : -ENOMEM;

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

int weft_rma_local(struct weft_vc *vc, const struct weft_rma *rma)
{
	struct weft_vc *twin = weft_local_twin(vc);
	u32 counter = WEFT_COUNTER_NONE;
	struct weft_cdm *target;
	int err;

	if (!twin)
		return -EPIPE;

	target = enter(twin, rma);
	err = PTR_ERR_OR_ZERO(target);
	if (!err) {
		err = weft_rma_is_atomic(rma) ? atomic(target, rma, &counter) :
						transfer(target, rma, &counter);
		if (!err && rma->flags)
			err = announce(twin, rma, counter);
		/* The target's regions go with it, and that is no fault of the key. */
		if (err == -ENOKEY && READ_ONCE(target->dead))
			err = -EPIPE;
		weft_cdm_put(target);
	}
	weft_vc_put(twin);
	return err;
}
