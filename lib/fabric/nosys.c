// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Refusals. libfabric's inline wrappers call through most slots without looking. */
#include <rdma/fi_collective.h>

#include "provider.h"

int wf_no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return -FI_ENOSYS;
}

int wf_no_control(struct fid *fid, int command, void *arg)
{
	return -FI_ENOSYS;
}

int wf_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

ssize_t wf_no_cancel(fid_t fid, void *context)
{
	return -FI_ENOSYS;
}

int wf_no_tx_ctx(struct fid_ep *sep, int index, struct fi_tx_attr *attr, struct fid_ep **ep,
		 void *context)
{
	return -FI_ENOSYS;
}

int wf_no_rx_ctx(struct fid_ep *sep, int index, struct fi_rx_attr *attr, struct fid_ep **ep,
		 void *context)
{
	return -FI_ENOSYS;
}

ssize_t wf_no_size_left(struct fid_ep *ep)
{
	return -FI_ENOSYS;
}

int wf_no_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	return -FI_ENOPROTOOPT;
}

int wf_no_getpeer(struct fid_ep *ep, void *addr, size_t *len)
{
	return -FI_ENOSYS;
}

int wf_no_connect(struct fid_ep *ep, const void *addr, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

int wf_no_listen(struct fid_pep *pep)
{
	return -FI_ENOSYS;
}

int wf_no_accept(struct fid_ep *ep, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

int wf_no_reject(struct fid_pep *pep, fid_t handle, const void *data, size_t len)
{
	return -FI_ENOSYS;
}

int wf_no_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return -FI_ENOSYS;
}

int wf_no_join(struct fid_ep *ep, const void *addr, uint64_t flags, struct fid_mc **mc,
	       void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_broadcast(struct fid_ep *ep, void *buf, size_t count, void *desc, fi_addr_t group,
			    fi_addr_t root, enum fi_datatype type, uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_exchange(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, enum fi_datatype type,
			   uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_allreduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t group, enum fi_datatype type,
			    enum fi_op op, uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_reduce(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
			 void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype type,
			 enum fi_op op, uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_gather(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
			 void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype type,
			 uint64_t flags, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_collective_msg(struct fid_ep *ep, const struct fi_msg_collective *msg,
				 struct fi_ioc *results, void **result_desc, size_t result_count,
				 uint64_t flags)
{
	return -FI_ENOSYS;
}

struct fi_ops_collective wf_no_collective_ops = {
	.size = offsetof(struct fi_ops_collective, barrier2),
	.barrier = no_barrier,
	.broadcast = no_broadcast,
	.alltoall = no_exchange,
	.allreduce = no_allreduce,
	.allgather = no_exchange,
	.reduce_scatter = no_allreduce,
	.reduce = no_reduce,
	.scatter = no_gather,
	.gather = no_gather,
	.msg = no_collective_msg,
};
