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

/* One-sided bytes so far */
static u32 bytes_moved(const struct weft_vc *vc)
{
	/* Pairs with weft_rma_widen(). */
	const struct weft_rma_state *rma = smp_load_acquire(&vc->wire.rma);

	if (!rma)
		return 0;
	/*
	 * It is only a hint, and to wait for the lock would be to leave the next packet to
	 * the CPU that is copying this one.
	 */
	return data_race(rma->request.lane.expect + rma->response.lane.expect +
			 rma->response.lane.end);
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
	struct weft_vc *vc;
	u32 before;
	int err;

	if (args->flags || args->reserved)
		return -EINVAL;
	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;

	weft_unpin_spent(cdm);
	/* A VC that has just ended costs one idle wait. */
	err = data_race(weft_vc_usable(vc));
	if (!err) {
		before = bytes_moved(vc);
		/* Any socket is safe to serve, even one that the VC has just left. */
		err = serve(cdm, data_race(vc->chan.socket));
		args->moved = bytes_moved(vc) - before;
	}
	weft_vc_put(vc);
	return err;
}
