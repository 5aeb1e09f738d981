// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reads, writes and atomics. They are always delivery-complete, whatever the flags ask. */
#include "fabric/rma.h"
#include "fabric/send.h"
#include "fabric/trigger.h"

static wl_noinline ssize_t defer(struct wf_ep *ep, fi_addr_t addr, const struct weft_op *op,
				 const struct weft_amo *amo, const struct weft_span *spans,
				 size_t span_count)
{
	struct wf_transfer transfer = {
		.addr = addr,
		.op = *op,
		.spans = spans,
		.span_count = span_count,
	};

	if (amo)
		transfer.amo = *amo;
	return wf_defer(ep, &transfer);
}

static wl_hot ssize_t transfer(struct fid_ep *fid, const struct fi_msg_rma *msg,
			       uint64_t direction, uint16_t flags)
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
	if (direction == FI_READ)
		op.flags &= ~(WEFT_OP_INJECT | WEFT_OP_DATA);
	if (unlikely(flags & WF_TRIGGERED))
		return defer(ep, msg->addr, &op, NULL, spans, count);
	err = wf_tx_begin(ep, msg->addr, &peer);
	if (err)
		return err;
	if (direction == FI_WRITE)
		return wf_tx_end(ep, weft_putv(peer, &op, spans, count));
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

/* Atomics. libweft numbers its operations as libfabric does. */

_Static_assert((int)WEFT_AMO_MSWAP == (int)FI_MSWAP, "libweft's atomics are in libfabric's order");

static const enum weft_type types[] = {
	[FI_INT8] = WEFT_INT8, [FI_UINT8] = WEFT_UINT8,
	[FI_INT16] = WEFT_INT16, [FI_UINT16] = WEFT_UINT16,
	[FI_INT32] = WEFT_INT32, [FI_UINT32] = WEFT_UINT32,
	[FI_INT64] = WEFT_INT64, [FI_UINT64] = WEFT_UINT64,
	[FI_FLOAT] = WEFT_FLOAT, [FI_DOUBLE] = WEFT_DOUBLE,
};

/* What a call has beside its message. @form is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */
struct extras {
	uint64_t form;
	const struct fi_ioc *compare, *result;
	size_t compare_count, result_count;
};

static const struct extras plain;

/* Returns the size of @type. */
static int check(enum fi_datatype type, enum fi_op op, uint64_t form)
{
	bool compares = form == FI_COMPARE_ATOMIC, must_compare = op >= FI_CSWAP;

	if ((size_t)type >= ARRAY_SIZE(types) || op > FI_MSWAP || compares != must_compare)
		return -FI_EOPNOTSUPP;
	return weft_atomic_valid((enum weft_amo_op)op, types[type], form);
}

static int valid(enum fi_datatype type, enum fi_op op, uint64_t form, size_t *count)
{
	int size = check(type, op, form);

	if (size < 0)
		return size;
	if (count)
		*count = WEFT_AMO_BYTES_MAX / size;
	return 0;
}

int wf_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags)
{
	int err;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	err = valid(type, op, flags, attr ? &attr->count : NULL);
	if (!err && attr)
		attr->size = WEFT_AMO_BYTES_MAX / attr->count;
	return err;
}

/* A count that would overflow stays too large for libweft. */
static size_t bytes(size_t count, size_t size)
{
	return (count < WEFT_AMO_BYTES_MAX ? count : WEFT_AMO_BYTES_MAX) * size;
}

static void to_bytes(struct iovec *iov, const struct fi_ioc *ioc, size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ ioc[i].addr, bytes(ioc[i].count, size) };
}

static wl_hot ssize_t start(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			    const struct extras *extras, uint16_t flags)
{
	struct iovec operands[WEFT_VECTOR_MAX], compare[WEFT_VECTOR_MAX], result[WEFT_VECTOR_MAX];
	int size = check(msg->datatype, msg->op, extras->form);
	struct weft_span spans[WEFT_VECTOR_MAX];
	struct wf_ep *ep = wf_ep_of(fid);
	struct weft_op op = {
		.iov = operands,
		.iov_count = msg->op == FI_ATOMIC_READ ? 0 : msg->iov_count,
		.flags = flags & ~WF_SEND_ONLY,
		.context = msg->context,
		.user = FI_ATOMIC | (extras->form ? FI_READ : FI_WRITE),
	};
	struct weft_amo amo = {
		.op = (enum weft_amo_op)msg->op,
		.type = size < 0 ? 0 : types[msg->datatype],
		.compare = compare,
		.result = result,
		.compare_count = extras->compare_count,
		.result_count = extras->result_count,
	};
	struct weft_peer *peer;
	int err;

	if (size < 0)
		return size;
	if (msg->iov_count > WEFT_VECTOR_MAX || msg->rma_iov_count > WEFT_VECTOR_MAX ||
	    extras->compare_count > WEFT_VECTOR_MAX || extras->result_count > WEFT_VECTOR_MAX)
		return -FI_EINVAL;
	to_bytes(operands, msg->msg_iov, op.iov_count, size);
	to_bytes(compare, extras->compare, amo.compare_count, size);
	to_bytes(result, extras->result, amo.result_count, size);
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		spans[i].addr = msg->rma_iov[i].addr;
		spans[i].len = bytes(msg->rma_iov[i].count, size);
		spans[i].key = msg->rma_iov[i].key;
	}
	if (unlikely(flags & WF_TRIGGERED))
		return defer(ep, msg->addr, &op, &amo, spans, msg->rma_iov_count);
	/* Operands are always copied at once. */
	op.flags &= ~WEFT_OP_INJECT;
	err = wf_tx_begin(ep, msg->addr, &peer);
	return err ?: wf_tx_end(ep, weft_atomicv(peer, &op, &amo, spans, msg->rma_iov_count));
}

static ssize_t start_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			 const struct extras *extras, uint64_t flags)
{
	if (flags & (~(WF_TX_FLAGS | WF_IDLE_FLAGS) | FI_REMOTE_CQ_DATA | FI_TAGGED))
		return -FI_EBADFLAGS;
	return start(fid, msg, extras, wf_tx_flags(wf_ep_of(fid), flags));
}

static ssize_t start_vector(struct fid_ep *fid, const struct fi_ioc *iov, size_t count,
			    const struct extras *extras, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context,
			    uint16_t flags)
{
	const struct fi_ioc *sized = extras->form ? extras->result : iov;
	size_t sized_count = extras->form ? extras->result_count : count;
	struct fi_rma_ioc span = { .addr = addr, .key = key };
	struct fi_msg_atomic msg = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = peer,
		.rma_iov = &span,
		.rma_iov_count = 1,
		.datatype = type,
		.op = op,
		.context = context,
	};

	for (size_t i = 0; i < sized_count && i < WEFT_VECTOR_MAX; i++)
		span.count += sized[i].count;
	return start(fid, &msg, extras, flags);
}

static ssize_t plain_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return start_vector(fid, iov, count, &plain, peer, addr, key, type, op, context,
			    wf_tx_usual(fid));
}

static ssize_t plain_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	struct fi_ioc iov = { (void *)buf, count };

	return plain_vector(fid, &iov, NULL, 1, peer, addr, key, type, op, context);
}

static ssize_t plain_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return start_msg(fid, msg, &plain, flags);
}

static ssize_t plain_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			    uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	struct fi_ioc iov = { (void *)buf, count };

	return start_vector(fid, &iov, 1, &plain, peer, addr, key, type, op, NULL, WF_INJECT);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    struct fi_ioc *result, void **result_desc, size_t result_count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	struct extras extras = { FI_FETCH_ATOMIC, NULL, result, 0, result_count };

	return start_vector(fid, iov, count, &extras, peer, addr, key, type, op, context,
			    wf_tx_usual(fid));
}

static ssize_t fetch_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	struct fi_ioc iov = { (void *)buf, count }, results = { result, count };

	return fetch_vector(fid, &iov, NULL, 1, &results, NULL, 1, peer, addr, key, type, op,
			    context);
}

static ssize_t fetch_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg, struct fi_ioc *result,
			 void **result_desc, size_t result_count, uint64_t flags)
{
	struct extras extras = { FI_FETCH_ATOMIC, NULL, result, 0, result_count };

	return start_msg(fid, msg, &extras, flags);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			      size_t count, const struct fi_ioc *compare, void **compare_desc,
			      size_t compare_count, struct fi_ioc *result, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	struct extras extras = { FI_COMPARE_ATOMIC, compare, result, compare_count, result_count };

	return start_vector(fid, iov, count, &extras, peer, addr, key, type, op, context,
			    wf_tx_usual(fid));
}

static ssize_t compare_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	struct fi_ioc iov = { (void *)buf, count }, compares = { (void *)compare, count };
	struct fi_ioc results = { result, count };

	return compare_vector(fid, &iov, NULL, 1, &compares, NULL, 1, &results, NULL, 1, peer, addr,
			      key, type, op, context);
}

static ssize_t compare_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compare, void **compare_desc, size_t compare_count,
			   struct fi_ioc *result, void **result_desc, size_t result_count,
			   uint64_t flags)
{
	struct extras extras = { FI_COMPARE_ATOMIC, compare, result, compare_count, result_count };

	return start_msg(fid, msg, &extras, flags);
}

static int plain_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return valid(type, op, 0, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return valid(type, op, FI_FETCH_ATOMIC, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return valid(type, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic wf_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain_buffer,
	.writev = plain_vector,
	.writemsg = plain_msg,
	.inject = plain_inject,
	.readwrite = fetch_buffer,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_buffer,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
