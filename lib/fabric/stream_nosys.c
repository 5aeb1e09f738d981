// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Refusals of tagged messages, RMA and atomics, for an endpoint that has only bytes. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "stream.h"

static ssize_t no_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
		       uint64_t tag_or_addr, uint64_t mask_or_key, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_vector(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t tag_or_addr, uint64_t mask_or_key, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_tagged_msg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return -FI_ENOSYS;
}

static ssize_t no_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
		       uint64_t tag, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t peer, uint64_t tag, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			 uint64_t tag)
{
	return -FI_ENOSYS;
}

static ssize_t no_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			     fi_addr_t peer, uint64_t tag)
{
	return -FI_ENOSYS;
}

static ssize_t no_rma_msg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return -FI_ENOSYS;
}

static ssize_t no_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			    void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_inject_writedata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				   fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return -FI_ENOSYS;
}

static ssize_t no_atomic(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			 uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op,
			 void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_atomicv(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			  enum fi_op op, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_atomic_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return -FI_ENOSYS;
}

static ssize_t no_inject_atomic(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
				uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return -FI_ENOSYS;
}

static ssize_t no_fetch(struct fid_ep *ep, const void *buf, size_t len, void *desc, void *result,
			void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			enum fi_datatype type, enum fi_op op, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_fetchv(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			 struct fi_ioc *results, void **result_desc, size_t result_count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			 enum fi_op op, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			    struct fi_ioc *results, void **result_desc, size_t result_count,
			    uint64_t flags)
{
	return -FI_ENOSYS;
}

static ssize_t no_compare(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			  const void *compare, void *compare_desc, void *result, void *result_desc,
			  fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			  enum fi_op op, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_comparev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			   const struct fi_ioc *compares, void **compare_desc, size_t compare_count,
			   struct fi_ioc *results, void **result_desc, size_t result_count,
			   fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			   enum fi_op op, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_compare_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			      const struct fi_ioc *compares, void **compare_desc,
			      size_t compare_count, struct fi_ioc *results, void **result_desc,
			      size_t result_count, uint64_t flags)
{
	return -FI_ENOSYS;
}

static int no_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return -FI_EOPNOTSUPP;
}

static struct fi_ops_tagged no_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = no_recv,
	.recvv = no_vector,
	.recvmsg = no_tagged_msg,
	.send = no_send,
	.sendv = no_sendv,
	.sendmsg = no_tagged_msg,
	.inject = no_inject,
	.senddata = no_senddata,
	.injectdata = no_injectdata,
};

static struct fi_ops_rma no_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = no_recv,
	.readv = no_vector,
	.readmsg = no_rma_msg,
	.write = no_write,
	.writev = no_vector,
	.writemsg = no_rma_msg,
	.inject = no_injectdata,
	.writedata = no_writedata,
	.injectdata = no_inject_writedata,
};

static struct fi_ops_atomic no_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = no_atomic,
	.writev = no_atomicv,
	.writemsg = no_atomic_msg,
	.inject = no_inject_atomic,
	.readwrite = no_fetch,
	.readwritev = no_fetchv,
	.readwritemsg = no_fetch_msg,
	.compwrite = no_compare,
	.compwritev = no_comparev,
	.compwritemsg = no_compare_msg,
	.writevalid = no_valid,
	.readwritevalid = no_valid,
	.compwritevalid = no_valid,
};

void wf_stream_refuse_the_rest(struct fid_ep *ep)
{
	ep->tagged = &no_tagged_ops;
	ep->rma = &no_rma_ops;
	ep->atomic = &no_atomic_ops;
	ep->collective = &wf_no_collective_ops;
}
