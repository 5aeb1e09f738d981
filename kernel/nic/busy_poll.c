// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A process that waits for bulk data lends its CPU to the connections that carry that. Nothing
 * depends on it: when no process is here, a worker does the same, for the price of waking it.
 */
#include <linux/sched/signal.h>

#include "../transport/bulk.h"
#include "busy_poll.h"
#include "mr.h"
#include "poller.h"
#include "rx.h"

static u32 serve(struct weft_cdm *cdm, struct weft_link *link)
{
	u64 start = weft_now(), now = start, worked = start;
	u32 total = 0, moved;

	while (weft_cpu_is_spare() && !signal_pending(current) && now < start + WEFT_POLL_MAX_US) {
		moved = weft_bulk_attend(link, now);
		total += moved;
		now = weft_now();
		worked = moved ? now : worked;
		if (weft_rx_poll(cdm) || now >= worked + WEFT_POLL_US)
			break;
		cpu_relax();
	}
	weft_bulk_leave(link);
	weft_stat_add(cdm->node->transport.stats, WEFT_STAT_ATTENDED, total);
	return total;
}

int weft_busy_poll(struct weft_cdm *cdm, struct weft_vc_poll *args)
{
	struct weft_vc *vc;
	int err;

	if (args->flags || args->reserved)
		return -EINVAL;
	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;

	spin_lock_bh(&vc->chan.lock);
	err = weft_vc_usable(vc);
	spin_unlock_bh(&vc->chan.lock);
	if (!err)
		args->moved = serve(cdm, vc->chan.link);
	weft_vc_put(vc);
	return err ?: signal_pending(current) ? -EINTR : 0;
}
