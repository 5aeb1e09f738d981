// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A wire VC's outgoing stream of bytes, and the completions that wait for points in it. */
#include <linux/uaccess.h>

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
static noinline void signal_submit(struct weft_vc *vc, struct signal *signal)
{
	struct weft_lane *lane = &vc->chan.first.lane;

	signal->seq = lane->end;
	/* So few bytes would be acknowledged only after a delay. */
	vc->chan.conn.ping |= lane->end != lane->una && lane->end - lane->una < WEFT_ACK_EVERY;
	list_add_tail(&signal->list, &vc->wire.signals);
	weft_stream_acked(vc, lane->una);
}

static int admit(const struct weft_vc *vc, u32 len)
{
	int err = weft_vc_usable(vc);

	if (!err && weft_chan_backlog(&vc->chan, WEFT_LANE_MESSAGE) + len > WEFT_VC_WINDOW)
		return -ENOBUFS;
	return err;
}

/* Adds all of a small send, or none. EAGAIN: the CQ is full. ENOBUFS: the window is. */
int weft_stream_write(struct weft_vc *vc, const void *bytes, u32 len, bool signalled, u64 cookie)
{
	struct signal *signal = NULL;
	int err = admit(vc, len);
	void *to;

	if (err)
		return err;
	if (unlikely(signalled)) {
		signal = signal_reserve(vc, cookie);
		if (IS_ERR(signal))
			return weft_cdm_blame(vc->cdm, WEFT_QUOTA_BYTES, PTR_ERR(signal));
	}

	if (likely(len)) {
		to = weft_chan_reserve(&vc->chan, WEFT_LANE_MESSAGE, len);
		if (IS_ERR(to)) {
			if (signal)
				signal_cancel(vc, signal);
			return weft_cdm_blame(vc->cdm, WEFT_QUOTA_BYTES, PTR_ERR(to));
		}
		memcpy(to, bytes, len);
		weft_chan_commit(&vc->chan, WEFT_LANE_MESSAGE, len);
	}
	if (unlikely(signal))
		signal_submit(vc, signal);
	return 0;
}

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
			signal_submit(vc, signal);
		weft_chan_pump(&vc->chan, weft_now());
	}
	spin_unlock_bh(&vc->chan.lock);
	return err;
}

static int send_bulk(struct weft_vc *vc, const struct weft_vc_send *args,
		     const struct weft_iov *iov, u32 len)
{
	struct weft_draft draft;
	unsigned int i;
	int err;

	/* Asked again later; this only saves copying in vain. */
	spin_lock_bh(&vc->chan.lock);
	err = admit(vc, len);
	spin_unlock_bh(&vc->chan.lock);
	if (!err)
		err = weft_draft_alloc(&draft, &vc->chan.payer, len, weft_vc_mss(vc),
				       WEFT_GFP_USER);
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

	if ((args->flags & ~WEFT_SEND_SIGNAL) || args->iov_count > WEFT_IOV_MAX)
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
