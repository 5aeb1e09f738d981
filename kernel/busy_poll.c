// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A process that waits for bulk data lends its CPU to the socket where that comes in.
 * The CPU with the interrupt is then left with queueing packets, and the copy is made
 * where its result will be used. Nothing depends on it: when no process is here,
 * softirq does the same work.
 */
#include <linux/sched/signal.h>

#include "busy_poll.h"
#include "poller.h"
#include "rma.h"
#include "wire/socket.h"

struct sight {
	u32 bytes;	/* one-sided ones, so far */
	u8 socket;
};

static int look_at(struct weft_vc *vc, struct sight *sight)
{
	const struct weft_rma_state *rma;
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = weft_vc_usable(vc);
	rma = err ? NULL : vc->wire.rma;
	*sight = (struct sight){ .socket = vc->chan.socket };
	if (rma)
		sight->bytes = rma->request.lane.expect + rma->response.lane.expect +
			       rma->response.lane.end;
	spin_unlock_bh(&vc->chan.lock);
	return err;
}

static int serve(struct weft_cdm *cdm, u8 socket)
{
	u64 start = weft_now(), now = start;

	preempt_disable();
	while (weft_cpu_is_spare() && !signal_pending(current) && now < start + WEFT_POLL_MAX_US) {
		if (!weft_socket_attend(cdm->node, socket, now) &&
		    (weft_cdm_poll(cdm) || now >= start + WEFT_POLL_US))
			break;
		cpu_relax();
		now = weft_now();
	}
	weft_socket_leave(cdm->node, socket);
	preempt_enable();
	return signal_pending(current) ? -EINTR : 0;
}

int weft_busy_poll(struct weft_cdm *cdm, struct weft_vc_poll *args)
{
	struct sight before, after;
	struct weft_vc *vc;
	int err;

	if (args->flags || args->reserved)
		return -EINVAL;
	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;

	weft_unpin_spent(cdm);
	err = look_at(vc, &before) ?: serve(cdm, before.socket) ?: look_at(vc, &after);
	if (!err)
		args->moved = after.bytes - before.bytes;
	weft_vc_put(vc);
	return err;
}
