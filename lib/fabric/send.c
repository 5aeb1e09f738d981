// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sends, plain and tagged. */
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/send.h"
#include "fabric/trigger.h"

#define LARGE	(16U << 10)

uint16_t wf_tx_flags(const struct wf_ep *ep, uint64_t flags)
{
	uint16_t weft = 0;

	if (ep->tx.selective && !(flags & FI_COMPLETION))
		weft |= WEFT_OP_SILENT;
	if (flags & FI_INJECT)
		weft |= WEFT_OP_INJECT;
	if (flags & FI_MATCH_COMPLETE)
		weft |= WEFT_OP_RECEIVED;
	else if (flags & FI_DELIVERY_COMPLETE)
		weft |= WEFT_OP_STORED;
	else if (flags & FI_TRANSMIT_COMPLETE)
		weft |= WEFT_OP_TRANSMITTED;
	if (flags & FI_REMOTE_CQ_DATA)
		weft |= WEFT_OP_DATA;
	if (flags & FI_FENCE)
		weft |= WEFT_OP_FENCE;
	if (flags & FI_MORE)
		weft |= WEFT_OP_MORE;
	if (flags & FI_TRIGGER)
		weft |= WF_TRIGGERED;
	return weft;
}

/* Some callers retry without reading a queue in between. */
wl_noinline ssize_t wf_tx_failed(struct wf_ep *ep, int error)
{
	if (error != -EAGAIN) {
		wf_warn(EP_DATA, "cannot start a transfer: %s\n", wf_strerror(-error, NULL, 0));
		return -wf_errno(error);
	}
	if (!weft_progress(ep->weft_domain))
		weft_relax(ep->weft_domain);
	return -FI_EAGAIN;
}

int wf_tx_begin(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer)
{
	struct weft_peer *resolved;
	int err;

	weft_lock(ep->weft_domain);
	*peer = wf_peer_cached(ep, addr);
	if (likely(*peer))
		return 0;
	err = wf_peer_resolve(ep, addr, &resolved);
	if (err)
		weft_unlock(ep->weft_domain);
	else
		*peer = resolved;
	return err;
}

static wl_inline ssize_t start(struct wf_ep *ep, fi_addr_t addr, const struct weft_op *op)
{
	struct weft_peer *peer;
	int err = wf_tx_begin(ep, addr, &peer);

	if (unlikely(err))
		return err;
	err = weft_sendv(peer, op);
	/* While a program posts many of these, its peer's would overflow the receive ring. */
	if (!err && op->iov_count && unlikely(op->iov[op->iov_count - 1].iov_len > LARGE))
		weft_progress(ep->weft_domain);
	return wf_tx_end(ep, err);
}

static wl_inline ssize_t send_vector(struct fid_ep *fid, const struct iovec *iov, size_t count,
				     fi_addr_t addr, bool tagged, uint64_t tag, uint64_t data,
				     uint16_t flags, void *context)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct weft_op op = {
		.iov = iov,
		.iov_count = count,
		.flags = flags | (ep->sends_after_rma ? WEFT_OP_AFTER_RMA : 0),
		.kind = tagged ? WF_KIND_TAGGED : 0,
		.tag = tag,
		.data = data,
		.context = context,
		.user = FI_SEND | (tagged ? FI_TAGGED : FI_MSG),
	};

	if (count > WEFT_VECTOR_MAX)
		return -FI_EINVAL;
	if (unlikely(flags & WF_TRIGGERED))
		return wf_defer(ep, &(struct wf_transfer){ .addr = addr, .op = op });
	return start(ep, addr, &op);
}

static wl_inline ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len,
				     fi_addr_t addr, bool tagged, uint64_t tag, uint64_t data,
				     uint16_t flags, void *context)
{
	struct iovec iov = { (void *)buf, len };

	return send_vector(fid, &iov, 1, addr, tagged, tag, data, flags, context);
}

static wl_hot ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       fi_addr_t addr, void *context)
{
	return send_buffer(fid, buf, len, addr, false, 0, 0, wf_tx_usual(fid), context);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	return send_vector(fid, iov, count, addr, false, 0, 0, wf_tx_usual(fid), context);
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & ~(WF_TX_FLAGS | WF_IDLE_FLAGS))
		return -FI_EBADFLAGS;
	return send_vector(fid, msg->msg_iov, msg->iov_count, msg->addr, false, 0, msg->data,
			   wf_tx_flags(wf_ep_of(fid), flags), msg->context);
}

static wl_hot ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	return send_buffer(fid, buf, len, addr, false, 0, 0, WF_INJECT, NULL);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t addr, void *context)
{
	return send_buffer(fid, buf, len, addr, false, 0, data, wf_tx_usual(fid) | WEFT_OP_DATA,
			   context);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t addr)
{
	return send_buffer(fid, buf, len, addr, false, 0, data, WF_INJECT | WEFT_OP_DATA, NULL);
}

static wl_hot ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				  fi_addr_t addr, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, addr, true, tag, 0, wf_tx_usual(fid), context);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, void *context)
{
	return send_vector(fid, iov, count, addr, true, tag, 0, wf_tx_usual(fid), context);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (flags & ~(WF_TX_FLAGS | WF_IDLE_FLAGS))
		return -FI_EBADFLAGS;
	return send_vector(fid, msg->msg_iov, msg->iov_count, msg->addr, true, msg->tag, msg->data,
			   wf_tx_flags(wf_ep_of(fid), flags), msg->context);
}

static wl_hot ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr,
				    uint64_t tag)
{
	return send_buffer(fid, buf, len, addr, true, tag, 0, WF_INJECT, NULL);
}

static wl_hot ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				      uint64_t data, fi_addr_t addr, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, addr, true, tag, data, wf_tx_usual(fid) | WEFT_OP_DATA,
			   context);
}

static wl_hot ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len,
					uint64_t data, fi_addr_t addr, uint64_t tag)
{
	return send_buffer(fid, buf, len, addr, true, tag, data, WF_INJECT | WEFT_OP_DATA, NULL);
}

struct fi_ops_msg wf_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = wf_recv,
	.recvv = wf_recvv,
	.recvmsg = wf_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

struct fi_ops_tagged wf_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = wf_trecv,
	.recvv = wf_trecvv,
	.recvmsg = wf_trecvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
