// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Scalable endpoints: a block of ids, one for each context. Receive contexts
 * come first, so that fi_rx_addr() is an offset from the endpoint's own id.
 */
#include "fabric/ep.h"
#include "fabric/provider.h"
#include "fabric/scalable.h"

_Static_assert(2 * WF_CONTEXTS_MAX <= WEFT_BLOCK_MAX, "all contexts must fit one block");

struct scalable {
	struct wf_ep ep;	/* never enabled, so transfers on it are refused */
	struct fi_info *info;
	size_t rx_count, tx_count;
	struct wf_ep *contexts[];
};

static struct scalable *scalable_of(struct fid *fid)
{
	return container_of(fid, struct scalable, ep.front.fid.fid);
}

/* @op_flags is NULL if the context is to have the endpoint's. */
static int open_context(struct scalable *sep, bool tx, int index, const uint64_t *op_flags,
			uint32_t tclass, struct fid_ep **out, void *context)
{
	size_t offset = (tx ? sep->rx_count : 0) + index;
	struct wf_ep *ep;
	int err;

	if (index < 0 || (size_t)index >= (tx ? sep->tx_count : sep->rx_count))
		return -FI_EINVAL;
	weft_lock(sep->ep.weft_domain);
	err = sep->contexts[offset] ? -FI_EBUSY :
	      wf_ep_create(sep->ep.domain, sep->info, sep->ep.name.id + offset, tclass, context,
			   &ep);
	if (err)
		return wf_leave(sep->ep.weft_domain, err);

	ep->front.fid.fid.fclass = tx ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX;
	ep->caps &= ~(tx ? FI_SOURCE | FI_SOURCE_ERR : 0);
	if (op_flags && tx)
		ep->front.tx_op_flags = *op_flags & WF_TX_OP_FLAGS;
	else if (op_flags)
		ep->front.rx_op_flags = *op_flags & WF_RX_OP_FLAGS;
	ep->place = &sep->contexts[offset];
	*ep->place = ep;
	if (sep->ep.av)
		wf_ep_attach(ep, &sep->ep.av->fid.fid, 0);
	*out = &ep->front.fid;
	return wf_leave(sep->ep.weft_domain, 0);
}

static int scalable_tx_ctx(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
			   struct fid_ep **out, void *context)
{
	return open_context(scalable_of(&fid->fid), true, index, attr ? &attr->op_flags : NULL,
			    attr ? attr->tclass : FI_TC_UNSPEC, out, context);
}

static int scalable_rx_ctx(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
			   struct fid_ep **out, void *context)
{
	return open_context(scalable_of(&fid->fid), false, index, attr ? &attr->op_flags : NULL,
			    FI_TC_UNSPEC, out, context);
}

static int scalable_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct scalable *sep = scalable_of(fid);
	int err;

	if (!other || (other->fclass != FI_CLASS_AV && other->fclass != FI_CLASS_EQ))
		return -FI_EINVAL;
	err = wf_ep_attach(&sep->ep, other, flags);
	for (size_t i = 0; !err && i < sep->rx_count + sep->tx_count; i++) {
		if (other->fclass == FI_CLASS_AV && sep->contexts[i] && !sep->contexts[i]->av)
			err = wf_ep_attach(sep->contexts[i], other, flags);
	}
	return err;
}

static int scalable_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int scalable_close(struct fid *fid)
{
	struct scalable *sep = scalable_of(fid);
	int err = weft_ids_free(sep->ep.weft_domain, sep->ep.name.id);

	if (err)
		return err;
	wf_ep_detach_all(&sep->ep);
	sep->ep.domain->users--;
	fi_freeinfo(sep->info);
	free(sep);
	return 0;
}

static int scalable_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	return -FI_ENOPROTOOPT;
}

static struct fi_ops scalable_fid_ops = WF_FID_OPS(scalable_close, scalable_bind, scalable_control);

static struct fi_ops_ep scalable_ops =
	WF_EP_OPS(WF_NOSYS, scalable_getopt, wf_no_setopt, scalable_tx_ctx, scalable_rx_ctx);

static int take_block(struct scalable *sep, struct weft_name *name)
{
	struct weft_iface iface;
	int err;

	if (name->id + sep->rx_count + sep->tx_count > UINT16_MAX + 1)
		return -FI_EINVAL;
	if (wl_ip_is_any(name->ip)) {
		if (weft_ifaces(&iface, 1) <= 0)
			return -FI_EADDRNOTAVAIL;
		memcpy(name->ip, iface.addr.ip, sizeof(name->ip));
	}
	err = weft_ids_alloc(sep->ep.weft_domain, &name->id, sep->rx_count + sep->tx_count);
	sep->ep.name = *name;
	return -wf_errno(err);
}

int wf_scalable_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out,
		     void *context)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid);
	size_t rx_count, tx_count;
	struct weft_name name;
	struct scalable *sep;
	int err = wf_ep_choose_name(domain, info, &name);

	if (err)
		return err;
	if (info->ep_attr->type != FI_EP_RDM || info->ep_attr->tx_ctx_cnt > WF_CONTEXTS_MAX ||
	    info->ep_attr->rx_ctx_cnt > WF_CONTEXTS_MAX)
		return -FI_EINVAL;
	rx_count = info->ep_attr->rx_ctx_cnt ?: 1;
	tx_count = info->ep_attr->tx_ctx_cnt ?: 1;
	sep = calloc(1, sizeof(*sep) + (rx_count + tx_count) * sizeof(void *));
	if (!sep)
		return -FI_ENOMEM;
	wf_fid_init(&sep->ep.front.fid.fid, FI_CLASS_SEP, &scalable_fid_ops, context);
	wf_ep_init(&sep->ep, domain, info);
	sep->ep.front.fid.ops = &scalable_ops;
	sep->rx_count = rx_count;
	sep->tx_count = tx_count;
	sep->info = fi_dupinfo(info);
	err = sep->info ? take_block(sep, &name) : -FI_ENOMEM;
	if (err) {
		fi_freeinfo(sep->info);
		free(sep);
		return err;
	}
	domain->users++;
	*out = &sep->ep.front.fid;
	return 0;
}
