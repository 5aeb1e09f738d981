// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A wire VC's outgoing stream of bytes, and the completions that wait for points in it. */
#include <linux/uaccess.h>

#include "rma.h"
#include "stream.h"
#include "trace.h"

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

void weft_stream_acked(struct weft_vc *vc, u32 ack)
{
	struct signal *signal, *next;

	list_for_each_entry_safe(signal, next, &vc->wire.signals, list) {
		if (weft_before(ack, signal->seq))
			break;
		signal_complete(vc, signal, 0);
	}
}

void weft_stream_fail(struct weft_vc *vc, int error)
{
	struct signal *signal, *next;

	list_for_each_entry_safe(signal, next, &vc->wire.signals, list)
		signal_complete(vc, signal, error);
}

/* Puts it at the end of the stream. */
static noinline void signal_submit(struct weft_vc *vc, struct signal *signal, u16 flags)
{
	struct weft_lane *lane = &vc->chan.first.lane;

	signal->seq = lane->end;
	vc->chan.conn.ping |= lane->end != lane->una && !(flags & WEFT_SEND_LAZY);
	list_add_tail(&signal->list, &vc->wire.signals);
	weft_stream_acked(vc, lane->una);
}

int weft_stream_admit(const struct weft_vc *vc, u32 len)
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

static int write_bytes(struct weft_vc *vc, const void *bytes, u32 len)
{
	struct weft_chan *chan = &vc->chan;
	void *to;

	if (unlikely(!len)) {
		weft_rma_hurry(vc);
		return 0;
	}
	if (unlikely(len > WEFT_FLAT_MAX))
		return write_pages(chan, bytes, len);

	to = weft_chan_reserve(chan, WEFT_LANE_MESSAGE, len);
	if (IS_ERR(to))
		return PTR_ERR(to);
	memcpy(to, bytes, len);
	weft_chan_commit(chan, WEFT_LANE_MESSAGE, len);
	return 0;
}

/* Adds all of a queued send, or none. EAGAIN: the CQ is full. ENOBUFS: the window is. */
int weft_stream_write(struct weft_vc *vc, const void *bytes, u32 len, u16 flags, u64 cookie)
{
	struct signal *signal = NULL;
	int err = weft_stream_admit(vc, len);

	if (err)
		return err;
	if (unlikely(flags & WEFT_SEND_SIGNAL)) {
		signal = signal_reserve(vc, cookie);
		if (IS_ERR(signal))
			return weft_cdm_blame(vc->cdm, WEFT_QUOTA_BYTES, PTR_ERR(signal));
	}

	err = write_bytes(vc, bytes, len);
	if (unlikely(signal) && err)
		signal_cancel(vc, signal);
	else if (unlikely(signal))
		signal_submit(vc, signal, flags);
	return weft_cdm_blame(vc->cdm, WEFT_QUOTA_BYTES, err);
}

static int splice(struct weft_vc *vc, struct weft_draft *draft, const struct weft_vc_send *args)
{
	struct signal *signal = NULL;
	int err;

	spin_lock_bh(&vc->chan.lock);
	err = weft_stream_admit(vc, draft->len);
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

	/* Asked again later; this only saves copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	err = weft_stream_admit(vc, len);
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

int weft_stream_send(struct weft_cdm *cdm, const struct weft_vc_send *args)
{
	struct weft_iov iov[WEFT_IOV_MAX];
	struct weft_vc *vc;
	unsigned int i;
	u32 len = 0;
	int err;

	if ((args->flags & ~WEFT_SEND_FLAGS) || args->iov_count > WEFT_IOV_MAX)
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
	return err == -ENOBUFS ? -EAGAIN : weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err);
}
