// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Scalable endpoints: a block of ids, one for each context. Receive contexts
 * come first, so that fi_rx_addr() is an offset from the endpoint's own id.
 */
#include "ep.h"

_Static_assert(2 * WF_CONTEXTS_MAX - 1 <= WF_KIND_OFFSET >> WF_KIND_OFFSET_SHIFT,
	       "a context's offset must fit a message's kind");

struct scalable {
	struct wf_ep ep;	/* never enabled, so transfers on it are refused */
	struct fi_info *info;
	size_t rx_count, tx_count;
	struct wf_ep *contexts[2 * WF_CONTEXTS_MAX];
};

static struct scalable *scalable_of(struct fid *fid)
{
	return container_of(fid, struct scalable, ep.fid.fid);
}

static int open_context(struct scalable *sep, size_t offset, size_t fclass, void *context,
			struct wf_ep **out)
{
	struct wf_ep *ep;
	int err = -FI_EBUSY;

	weft_lock(sep->ep.weft_domain);
	if (!sep->contexts[offset])
		err = wf_ep_create(sep->ep.domain, sep->info, sep->ep.name.id + offset, context,
				   &ep);
	if (!err) {
		ep->fid.fid.fclass = fclass;
		ep->slot = &sep->contexts[offset];
		sep->contexts[offset] = ep;
		if (sep->ep.av)
			wf_ep_bind(&ep->fid.fid, &sep->ep.av->fid.fid, 0);
		*out = ep;
	}
	weft_unlock(sep->ep.weft_domain);
	return err;
}

static int scalable_tx_ctx(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
			   struct fid_ep **out, void *context)
{
	struct scalable *sep = scalable_of(&fid->fid);
	struct wf_ep *ep;
	int err;

	if (index < 0 || (size_t)index >= sep->tx_count)
		return -FI_EINVAL;
	err = open_context(sep, sep->rx_count + index, FI_CLASS_TX_CTX, context, &ep);
	if (err)
		return err;
	ep->kind = (sep->rx_count + index) << WF_KIND_OFFSET_SHIFT;
	ep->caps &= ~FI_SOURCE;
	if (attr)
		ep->tx.op_flags = attr->op_flags & WF_TX_OP_FLAGS;
	*out = &ep->fid;
	return 0;
}

static int scalable_rx_ctx(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
			   struct fid_ep **out, void *context)
{
	struct scalable *sep = scalable_of(&fid->fid);
	struct wf_ep *ep;
	int err;

	if (index < 0 || (size_t)index >= sep->rx_count)
		return -FI_EINVAL;
	err = open_context(sep, index, FI_CLASS_RX_CTX, context, &ep);
	if (err)
		return err;
	ep->kind = index << WF_KIND_OFFSET_SHIFT;
	if (attr)
		ep->rx.op_flags = attr->op_flags & WF_RX_OP_FLAGS;
	*out = &ep->fid;
	return 0;
}

static int scalable_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct scalable *sep = scalable_of(fid);
	int err;

	if (!other || (other->fclass != FI_CLASS_AV && other->fclass != FI_CLASS_EQ))
		return -FI_EINVAL;
	err = wf_ep_bind(fid, other, flags);
	for (size_t i = 0; !err && i < sep->rx_count + sep->tx_count; i++) {
		if (other->fclass == FI_CLASS_AV && sep->contexts[i] && !sep->contexts[i]->av)
			err = wf_ep_bind(&sep->contexts[i]->fid.fid, other, flags);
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
	if (sep->ep.av)
		sep->ep.av->users--;
	wf_eq_put(sep->ep.eq);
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

static struct fi_ops_ep scalable_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = wf_no_cancel,
	.getopt = scalable_getopt,
	.setopt = wf_no_setopt,
	.tx_ctx = scalable_tx_ctx,
	.rx_ctx = scalable_rx_ctx,
	.rx_size_left = wf_no_size_left,
	.tx_size_left = wf_no_size_left,
};

static int take_block(struct scalable *sep, struct weft_name *name)
{
	struct weft_iface iface;
	int err;

	if (name->id + sep->rx_count + sep->tx_count > UINT16_MAX + 1)
		return -FI_EINVAL;
	if (wf_name_is_any(name)) {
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
	struct weft_name name;
	struct scalable *sep;
	int err = wf_ep_choose_name(domain, info, &name);

	if (err)
		return err;
	if (info->ep_attr->type != FI_EP_RDM || info->ep_attr->tx_ctx_cnt > WF_CONTEXTS_MAX ||
	    info->ep_attr->rx_ctx_cnt > WF_CONTEXTS_MAX)
		return -FI_EINVAL;
	sep = calloc(1, sizeof(*sep));
	if (!sep)
		return -FI_ENOMEM;
	wf_fid_init(&sep->ep.fid.fid, FI_CLASS_SEP, &scalable_fid_ops, context);
	wf_ep_init(&sep->ep, domain, info);
	sep->ep.fid.ops = &scalable_ops;
	sep->rx_count = info->ep_attr->rx_ctx_cnt ?: 1;
	sep->tx_count = info->ep_attr->tx_ctx_cnt ?: 1;
	sep->info = fi_dupinfo(info);
	err = sep->info ? take_block(sep, &name) : -FI_ENOMEM;
	if (err) {
		fi_freeinfo(sep->info);
		free(sep);
		return err;
	}
	domain->users++;
	*out = &sep->ep.fid;
	return 0;
}
