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
#include "rx.h"

static int serve(struct weft_cdm *cdm, u16 socket)
{
	struct weft_udp *udp = &cdm->node->transport.udp;
	u64 start = weft_now(), now = start;

	preempt_disable();
	while (weft_cpu_is_spare() && !signal_pending(current) && now < start + WEFT_POLL_MAX_US) {
		if (!weft_udp_attend(udp, socket, now) &&
		    (weft_rx_poll(cdm) || now >= start + WEFT_POLL_US))
			break;
		cpu_relax();
		now = weft_now();
	}
	weft_udp_leave(udp, socket);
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

	/* A VC that has just ended costs one idle wait. */
	err = data_race(weft_vc_usable(vc));
	if (!err) {
		before = weft_rma_bytes_moved(vc);
		/* Any socket is safe to serve, even one that the VC has just left. */
		err = serve(cdm, data_race(vc->chan.socket));
		args->moved = weft_rma_bytes_moved(vc) - before;
	}
	weft_vc_put(vc);
	return err;
}
