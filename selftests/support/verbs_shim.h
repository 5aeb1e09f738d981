/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A shim between libweft and libibverbs, which makes Soft-RoCE look like other devices and
 * notes what is asked of it. The program is linked with --wrap=dlsym. A test sets the first part
 * of struct shim before its sides connect.
 */
#ifndef SELFTESTS_VERBS_SHIM_H
#define SELFTESTS_VERBS_SHIM_H

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "base/util.h"
#include "support.h"

#define SHIM_DEVICES	2	/* rxe0 and rxe1 */
#define SHIM_QPS	32
#define SHIM_PKEYS	3

static struct shim {
	bool soft;		/* it is Soft-RoCE, and says so; otherwise it passes for hardware */
	bool frugal;		/* it has no shared receive queues, and inlines little */
	bool no_immediate;
	bool no_registering;
	bool grh_required;
	bool fatal[SHIM_DEVICES];	/* it has ended, as the next look at its events finds */
	int max_cqe;
	uint32_t odp;		/* IBV_ODP_SUPPORT_* for RC */
	uint32_t spoil;		/* bits to set in immediate data */
	uint64_t subnet[SHIM_DEVICES];	/* with one, the device is InfiniBand */
	uint16_t pkeys[SHIM_DEVICES][SHIM_PKEYS];

	struct ibv_qp *qps[SHIM_QPS];	/* those that exist */
	unsigned int qp_count;
	unsigned int made[SHIM_DEVICES];	/* queue pairs */
	unsigned int registered, deregistered, on_demand;
	unsigned int puts, gets;	/* work requests */
	uint16_t pkey_index;	/* this and the next are the last that a queue pair was given */
	struct ibv_ah_attr address;
} shim;

static typeof(((struct ibv_context_ops *)0)->post_send) real_post_send;

/* The library's own function */
#define REAL(name)	((typeof(name) *)shim_real(#name))

void *__real_dlsym(void *library, const char *name);

static void *shim_library;

static void *shim_real(const char *name)
{
	return __real_dlsym(shim_library, name);
}

static int shim_index(const struct ibv_context *context)
{
	return !strcmp(context->device->name, "rxe1");
}

/* Describing a device */

static int shim_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int err = REAL(ibv_query_device)(context, attr);

	attr->vendor_id = shim.soft ? attr->vendor_id : 1;
	attr->max_cqe = shim.max_cqe ?: attr->max_cqe;
	attr->max_srq = shim.frugal ? 0 : attr->max_srq;
	return err;
}

static int shim_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	int err = REAL(ibv_query_port)(context, port, (void *)attr), index = shim_index(context);

	if (shim.subnet[index]) {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->lid = 1 + index;
		attr->flags = shim.grh_required && index ? IBV_QPF_GRH_REQUIRED : 0;
	}
	if (shim.pkeys[index][0])
		attr->pkey_tbl_len = SHIM_PKEYS;
	return err;
}

static int shim_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	if (!shim.pkeys[shim_index(context)][0])
		return REAL(ibv_query_pkey)(context, port, index, pkey);
	*pkey = htobe16(shim.pkeys[shim_index(context)][index]);
	return 0;
}

static int shim_ipv4_gid(struct ibv_context *context, struct ibv_gid_entry *entry)
{
	for (int i = 0; i < 8; i++)
		if (!REAL(_ibv_query_gid_ex)(context, 1, i, entry, 0, sizeof(*entry)) &&
		    !entry->gid.global.subnet_prefix)
			return i;
	test_die("%s has no IPv4 address", context->device->name);
}

/* An InfiniBand port's GID is its subnet, and then the end of the real one. */
static ssize_t shim_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				    size_t max, uint32_t flags, size_t size)
{
	uint64_t subnet = shim.subnet[shim_index(context)];

	if (!subnet)
		return REAL(_ibv_query_gid_table)(context, entries, max, flags, size);
	shim_ipv4_gid(context, entries);
	entries->gid.global.subnet_prefix = htobe64(subnet);
	entries->gid_type = IBV_GID_TYPE_IB;
	entries->gid_index = 0;
	return 1;
}

static int shim_query_device_ex(struct ibv_context *context,
				const struct ibv_query_device_ex_input *input,
				struct ibv_device_attr_ex *attr, size_t size)
{
	memset(attr, 0, size);
	attr->odp_caps.general_caps = shim.odp ? IBV_ODP_SUPPORT : 0;
	attr->odp_caps.per_transport_caps.rc_odp_caps = shim.odp;
	return 0;
}

/* Using it */

static int shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		*bad = wr;
		if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && shim.no_immediate)
			return EINVAL;
		wr->imm_data |= htobe32(shim.spoil);
		shim.puts += wr->opcode == IBV_WR_RDMA_WRITE && wr->num_sge;
		shim.gets += wr->opcode == IBV_WR_RDMA_READ;
	}
	return real_post_send(qp, first, bad);
}

static struct ibv_context *shim_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (!context)
		return NULL;
	real_post_send = context->ops.post_send;
	context->ops.post_send = shim_post_send;
	verbs_get_ctx(context)->query_device_ex = shim_query_device_ex;
	if (shim.frugal) {
		context->ops.post_srq_recv = NULL;
		verbs_get_ctx(context)->create_srq_ex = NULL;
	}
	return context;
}

static int shim_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	bool *fatal = &shim.fatal[shim_index(context)];

	if (!*fatal)
		return REAL(ibv_get_async_event)(context, event);
	*event = (struct ibv_async_event){ .event_type = IBV_EVENT_DEVICE_FATAL };
	*fatal = false;
	return 0;
}

static struct ibv_mr *shim_reg_mr_iova(struct ibv_pd *pd, void *start, size_t len, uint64_t iova,
				       int rights)
{
	errno = ENOMEM;
	if (shim.no_registering)
		return NULL;
	shim.registered++;
	shim.on_demand += !!(rights & IBV_ACCESS_ON_DEMAND);
	return REAL(ibv_reg_mr_iova)(pd, start, len, iova, rights & ~IBV_ACCESS_ON_DEMAND);
}

static int shim_dereg_mr(struct ibv_mr *mr)
{
	shim.deregistered++;
	return REAL(ibv_dereg_mr)(mr);
}

static struct ibv_qp *shim_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp *qp;

	errno = EINVAL;
	if (shim.qp_count == SHIM_QPS || (shim.frugal && init->cap.max_inline_data > 48))
		return NULL;
	qp = REAL(ibv_create_qp)(pd, init);
	if (qp)
		shim.qps[shim.qp_count++] = qp;
	shim.made[shim_index(pd->context)]++;
	return qp;
}

static int shim_destroy_qp(struct ibv_qp *qp)
{
	for (unsigned int i = 0; i < shim.qp_count; i++)
		if (shim.qps[i] == qp)
			shim.qps[i] = shim.qps[--shim.qp_count];
	return REAL(ibv_destroy_qp)(qp);
}

static int shim_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *asked, int mask)
{
	struct ibv_qp_attr attr = *asked;
	struct ibv_gid_entry entry;

	if (mask & IBV_QP_PKEY_INDEX)
		shim.pkey_index = attr.pkey_index;
	if (mask & IBV_QP_AV)
		shim.address = attr.ah_attr;
	attr.pkey_index = 0;
	if ((mask & IBV_QP_AV) && shim.subnet[shim_index(qp->context)]) {
		if (shim.grh_required && !attr.ah_attr.is_global)
			return EINVAL;
		attr.ah_attr.is_global = 1;
		attr.ah_attr.grh.dgid.global.subnet_prefix = 0;
		attr.ah_attr.grh.sgid_index = shim_ipv4_gid(qp->context, &entry);
	}
	return REAL(ibv_modify_qp)(qp, &attr, mask);
}

/* No device here has the calls that are left NULL. */
void *__wrap_dlsym(void *library, const char *name)
{
	static const struct {
		const char *name;
		void *call;
	} calls[] = {
		{ "ibv_query_device", shim_query_device },
		{ "ibv_query_port", shim_query_port },
		{ "ibv_query_pkey", shim_query_pkey },
		{ "_ibv_query_gid_table", shim_query_gid_table },
		{ "ibv_open_device", shim_open_device },
		{ "ibv_get_async_event", shim_get_async_event },
		{ "ibv_reg_mr_iova", shim_reg_mr_iova },
		{ "ibv_dereg_mr", shim_dereg_mr },
		{ "ibv_create_qp", shim_create_qp },
		{ "ibv_destroy_qp", shim_destroy_qp },
		{ "ibv_modify_qp", shim_modify_qp },
		{ "ibv_create_srq", NULL },
		{ "ibv_resize_cq", NULL },
	};

	shim_library = library;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (!strcmp(name, calls[i].name))
			return calls[i].call;
	return __real_dlsym(library, name);
}

/* Puts every queue pair on the device in the error state. */
static inline void shim_break(int index)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	for (unsigned int i = 0; i < shim.qp_count; i++)
		if (shim_index(shim.qps[i]->context) == index &&
		    REAL(ibv_modify_qp)(shim.qps[i], &attr, IBV_QP_STATE))
			test_die("break a queue pair");
}

#endif /* SELFTESTS_VERBS_SHIM_H */
