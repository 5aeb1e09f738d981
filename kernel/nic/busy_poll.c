// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A process that waits for bulk data lends its CPU to the sockets that carry that, so that the
 * copy is made where its result will be used. Nothing depends on it: when no process is here,
 * a worker or softirq does the same work.
 */
#include <linux/sched/signal.h>

#include "busy_poll.h"
#include "poller.h"
#include "rma.h"
#include "rx.h"

static bool may_stay(u64 start, u64 now, bool busy)
{
	return (busy ? !need_resched() : weft_cpu_is_spare()) && !signal_pending(current) &&
	       now < start + WEFT_POLL_MAX_US;
}

/*
 * Whether the caller has kept its CPU since its last poll, after which it offered to give way. The
 * scheduler goes on counting a task that has gone to sleep, such as the worker, for milliseconds.
 * To believe it would make a message of 384 KiB take 6% longer.
 */
static bool is_uncontested(struct weft_cdm *cdm)
{
	return xchg(&cdm->mrs->switches, current->nivcsw) == current->nivcsw;
}

/* These two return the bytes that have moved. */
static u32 serve_frames(struct weft_cdm *cdm, struct weft_vc *vc)
{
	u64 start = weft_now(), now = start, worked = start;
	bool alone = is_uncontested(cdm);
	u32 total = 0, moved;

	/* The task that wants the CPU is often the worker, which was woken for this very work. */
	while (weft_bulk_may_attend(&vc->chan, now)) {
		moved = weft_bulk_attend(vc->chan.link, now);
		total += moved;
		now = weft_now();
		worked = moved ? now : worked;
		if (weft_rx_poll(cdm) || now >= worked + WEFT_POLL_US ||
		    !may_stay(start, now, moved || alone))
			break;
		cpu_relax();
	}
	weft_bulk_leave(vc->chan.link);
	return total;
}

/* Softirq leaves the socket to the caller, which therefore must not lose its CPU. */
static u32 serve_packets(struct weft_cdm *cdm, struct weft_vc *vc)
{
	struct weft_udp *udp = &cdm->node->transport.udp;
	/* Any socket is safe to serve, even one that the VC has just left. */
	u16 socket = data_race(vc->chan.socket);
	u32 before = weft_rma_bytes_moved(vc);
	u64 start = weft_now(), now = start;

	/* Its spinlocks would sleep. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return 0;

	preempt_disable();
	while (may_stay(start, now, false)) {
		if (!weft_udp_attend(udp, socket, now) &&
		    (weft_rx_poll(cdm) || now >= start + WEFT_POLL_US))
			break;
		cpu_relax();
		now = weft_now();
	}
	weft_udp_leave(udp, socket);
	preempt_enable();
	return weft_rma_bytes_moved(vc) - before;
}

int weft_busy_poll(struct weft_cdm *cdm, struct weft_vc_poll *args)
{
	struct weft_vc *vc;
	int err;

	if (args->flags & ~WEFT_POLL_MOVES)
		return -EINVAL;
	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;

	/* A VC that has just ended costs one idle wait. */
	err = data_race(weft_vc_usable(vc));
	if (!err && args->flags && weft_rma_state(vc) && weft_bulk_is_open(vc->chan.link))
		args->moved = serve_frames(cdm, vc);
	else if (!err)
		args->moved = serve_packets(cdm, vc);
	weft_vc_put(vc);
	args->crowded = !weft_cpu_is_spare();
	return err ?: signal_pending(current) ? -EINTR : 0;
}
