// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Shared contexts. All of a domain's endpoints have one send queue anyway, so a transmit context
 * only counts its users. A receive context is a struct wf_ep that nobody can reach. Its endpoints
 * bring their messages to its queues.
 */
#include "fabric/ep.h"
#include "fabric/front.h"
#include "fabric/provider.h"
#include "fabric/shared.h"

static int stx_close(struct fid *fid)
{
	struct wf_stx *stx = container_of(fid, struct wf_stx, fid.fid);

	if (stx->users)
		return -FI_EBUSY;
	stx->domain->users--;
	free(stx);
	return 0;
}

static struct fi_ops stx_fid_ops = WF_FID_OPS(stx_close, WF_NOSYS, WF_NOSYS);

static struct fi_ops_ep stx_ops = WF_EP_OPS(WF_NOSYS, WF_NOSYS, WF_NOSYS, WF_NOSYS, WF_NOSYS);

int wf_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **out,
		void *context)
{
	struct wf_stx *stx = calloc(1, sizeof(*stx));

	if (!stx)
		return -FI_ENOMEM;
	wf_fid_init(&stx->fid.fid, FI_CLASS_STX_CTX, &stx_fid_ops, context);
	stx->fid.ops = &stx_ops;
	stx->domain = container_of(domain, struct wf_domain, fid);
	stx->domain->users++;
	*out = &stx->fid;
	return 0;
}

/* Other providers want these bound, to have somewhere to report a cancelled receive. */
static int srx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wf_ep *srx = container_of(fid, struct wf_ep, front.fid.fid);

	if (!other || (other->fclass != FI_CLASS_CQ && other->fclass != FI_CLASS_CNTR &&
		       other->fclass != FI_CLASS_AV))
		return -FI_EINVAL;
	weft_lock(srx->weft_domain);
	return wf_leave(srx->weft_domain, wf_ep_attach(srx, other, flags));
}

static int srx_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : wf_front_control(fid, command, arg);
}

static struct fi_ops srx_fid_ops = WF_FID_OPS(wf_ep_close, srx_bind, srx_control);

static struct fi_ops_cm srx_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = WF_NOSYS,
	.getname = WF_NOSYS,
	.getpeer = WF_NOSYS,
	.connect = WF_NOSYS,
	.listen = WF_NOSYS,
	.accept = WF_NOSYS,
	.reject = WF_NOSYS,
	.shutdown = WF_NOSYS,
	.join = WF_NOSYS,
};

int wf_srx_open(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **out, void *context)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid);
	struct fi_ep_attr no_type = {};
	struct fi_info info = {
		.caps = attr ? attr->caps : 0,
		.ep_attr = &no_type,
		.rx_attr = attr,
	};
	struct wf_ep *srx = calloc(1, sizeof(*srx));

	if (!srx)
		return -FI_ENOMEM;
	wf_fid_init(&srx->front.fid.fid, FI_CLASS_SRX_CTX, &srx_fid_ops, context);
	wf_ep_init(srx, domain, &info);
	srx->front.fid.cm = &srx_cm_ops;
	srx->state = WF_ENABLED;
	wf_fronts_update(srx);
	domain->users++;
	*out = &srx->front.fid;
	return 0;
}
