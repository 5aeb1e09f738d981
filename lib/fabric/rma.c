// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reads and writes. They are always delivery-complete, whatever the flags ask. */
#include "ep.h"

static ssize_t transfer(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t direction,
			uint16_t flags)
{
	struct weft_span spans[WEFT_VECTOR_MAX];
	struct wf_ep *ep = wf_ep_of(fid);
	struct weft_op op = {
		.iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.flags = flags & ~WF_SEND_ONLY,
		.data = msg->data,
		.context = msg->context,
		.user = FI_RMA | direction,
	};
	size_t count = msg->rma_iov_count;
	struct weft_peer *peer;
	int err;

	if (msg->iov_count > WEFT_VECTOR_MAX || count > WEFT_VECTOR_MAX)
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		spans[i].addr = msg->rma_iov[i].addr;
		spans[i].len = msg->rma_iov[i].len;
		spans[i].key = msg->rma_iov[i].key;
	}
	err = wf_tx_begin(ep, msg->addr, &peer);
	if (err)
		return err;
	if (direction == FI_WRITE)
		return wf_tx_end(ep, weft_putv(peer, &op, spans, count));
	op.flags &= ~(WEFT_OP_INJECT | WEFT_OP_DATA);
	return wf_tx_end(ep, weft_getv(peer, &op, spans, count));
}

static ssize_t transfer_vector(struct fid_ep *fid, const struct iovec *iov, size_t count,
			       fi_addr_t peer, uint64_t addr, uint64_t key, uint64_t data,
			       void *context, uint64_t direction, uint16_t flags)
{
	struct fi_rma_iov span = { .addr = addr, .key = key };
	struct fi_msg_rma msg = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = peer,
		.rma_iov = &span,
		.rma_iov_count = 1,
		.context = context,
		.data = data,
	};

	for (size_t i = 0; i < count && i < WEFT_VECTOR_MAX; i++)
		span.len += iov[i].iov_len;
	return transfer(fid, &msg, direction, flags);
}

static ssize_t write_buffer(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			    uint64_t addr, uint64_t key, uint64_t data, void *context,
			    uint16_t flags)
{
	struct iovec iov = { (void *)buf, len };

	return transfer_vector(fid, &iov, 1, peer, addr, key, data, context, FI_WRITE, flags);
}

static ssize_t transfer_msg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t direction,
			    uint64_t flags)
{
	if (flags & ~(WF_TX_FLAGS | WF_IDLE_FLAGS))
		return -FI_EBADFLAGS;
	return transfer(fid, msg, direction, wf_tx_flags(wf_ep_of(fid), flags));
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return transfer_vector(fid, iov, count, peer, addr, key, 0, context, FI_READ,
			       wf_tx_usual(fid));
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	struct iovec iov = { buf, len };

	return rma_readv(fid, &iov, NULL, 1, peer, addr, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return transfer_msg(fid, msg, FI_READ, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return write_buffer(fid, buf, len, peer, addr, key, 0, context, wf_tx_usual(fid));
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return transfer_vector(fid, iov, count, peer, addr, key, 0, context, FI_WRITE,
			       wf_tx_usual(fid));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return transfer_msg(fid, msg, FI_WRITE, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return write_buffer(fid, buf, len, peer, addr, key, 0, NULL, WF_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return write_buffer(fid, buf, len, peer, addr, key, data, context,
			    wf_tx_usual(fid) | WEFT_OP_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return write_buffer(fid, buf, len, peer, addr, key, data, NULL, WF_INJECT | WEFT_OP_DATA);
}

struct fi_ops_rma wf_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
