// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An endpoint's life: opening, binding, options, enabling and closing. */
#include "fabric/addr.h"
#include "fabric/connect.h"
#include "fabric/ep.h"
#include "fabric/eq.h"
#include "fabric/front.h"
#include "fabric/listen.h"
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/rma.h"
#include "fabric/send.h"
#include "fabric/stream.h"
#include "fabric/trigger.h"

#define MIN_MULTI_RECV_DEFAULT	64

static const uint64_t counter_flags[WEFT_EP_COUNTERS] = {
	[WEFT_EV_SEND] = FI_SEND,
	[WEFT_EV_RECV] = FI_RECV,
	[WEFT_EV_READ] = FI_READ,
	[WEFT_EV_WRITE] = FI_WRITE,
	[WEFT_EV_REMOTE_READ] = FI_REMOTE_READ,
	[WEFT_EV_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static struct wf_ep *ep_of(struct fid *fid)
{
	return wf_ep_of(container_of(fid, struct fid_ep, fid));
}

static int open_weft(struct wf_ep *ep, const struct weft_name *name, uint32_t flags)
{
	static const struct weft_hooks hooks = {
		wl_linked_arrival, wf_peer_alias, wf_peer_state, wf_recv_job_ended
	};
	struct weft_ep_attr attr = {
		.flags = WEFT_EP_DISABLED | ep->dscp | flags,
		.name = *name,
		.send_depth = WEFT_DEPTH_MAX,
		.hooks = ep->type == FI_EP_MSG ? wf_connected_hooks : hooks,
		.context = ep,
	};
	int err = weft_ep_open(ep->weft_domain, &attr, &ep->weft);

	if (err)
		return -wf_errno(err);
	weft_ep_on_recall(ep->weft, wf_recall);
	return weft_ep_name(ep->weft, &ep->name);
}

int wf_ep_rename(struct wf_ep *ep, const struct weft_name *name)
{
	struct weft_name old = ep->name;
	struct weft_ep *weft = ep->weft;
	int err;

	if (ep->state != WF_DISABLED || ep->front.fid.fid.fclass != FI_CLASS_EP || ep->request)
		return -FI_EOPBADSTATE;
	if (name->id == old.id) {
		weft_ep_close(weft);
		ep->weft = NULL;
		err = open_weft(ep, name, 0);
		if (err)
			open_weft(ep, &old, 0);
		return err;
	}
	err = open_weft(ep, name, 0);
	if (!err)
		weft_ep_close(weft);
	return err;
}

static int bind_cq(struct wf_ep *ep, struct wf_cq *cq, uint64_t flags)
{
	struct wf_side *sides[] = {
		flags & FI_TRANSMIT ? &ep->tx : NULL,
		flags & FI_RECV ? &ep->rx : NULL,
	};

	if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) ||
	    (!sides[0] && !sides[1]))
		return -FI_EBADFLAGS;
	if (cq->domain != ep->domain)
		return -FI_EDOMAIN;
	if ((sides[0] && sides[0]->cq) || (sides[1] && sides[1]->cq))
		return -FI_EINVAL;
	for (int i = 0; i < 2; i++) {
		if (!sides[i])
			continue;
		sides[i]->cq = cq;
		sides[i]->selective = flags & FI_SELECTIVE_COMPLETION;
		cq->users++;
	}
	return 0;
}

static int bind_counter(struct wf_ep *ep, struct wf_counter *counter, uint64_t flags)
{
	uint64_t unknown = flags;

	if (counter->domain != ep->domain)
		return -FI_EDOMAIN;
	for (int i = 0; i < WEFT_EP_COUNTERS; i++) {
		if ((flags & counter_flags[i]) && ep->counters[i])
			return -FI_EINVAL;
		unknown &= ~counter_flags[i];
	}
	if (unknown)
		return -FI_EBADFLAGS;
	for (int i = 0; i < WEFT_EP_COUNTERS; i++) {
		if (flags & counter_flags[i]) {
			ep->counters[i] = counter;
			counter->users++;
		}
	}
	return 0;
}

static int bind_av(struct wf_ep *ep, struct wf_av *av)
{
	if (av->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->av)
		return ep->av == av ? 0 : -FI_EINVAL;
	ep->av = av;
	av->users++;
	return 0;
}

static int bind_stx(struct wf_ep *ep, struct wf_stx *stx)
{
	if (stx->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->stx || ep->place)
		return -FI_EINVAL;
	ep->stx = stx;
	stx->users++;
	return 0;
}

static int bind_srx(struct wf_ep *ep, struct wf_ep *srx)
{
	if (srx->domain != ep->domain)
		return -FI_EDOMAIN;
	if (ep->receiver != ep || ep->place)
		return -FI_EINVAL;
	ep->receiver = srx;
	srx->users++;
	return 0;
}

int wf_ep_attach(struct wf_ep *ep, struct fid *other, uint64_t flags)
{
	switch (other->fclass) {
	case FI_CLASS_STX_CTX:
		return bind_stx(ep, container_of(other, struct wf_stx, fid.fid));
	case FI_CLASS_SRX_CTX:
		return bind_srx(ep, ep_of(other));
	case FI_CLASS_CQ:
		return bind_cq(ep, container_of(other, struct wf_cq, fid.fid), flags);
	case FI_CLASS_CNTR:
		return bind_counter(ep, container_of(other, struct wf_counter, fid.fid), flags);
	case FI_CLASS_AV:
		return bind_av(ep, container_of(other, struct wf_av, fid.fid));
	case FI_CLASS_EQ:
		/* Only connections have events. */
		return wf_eq_bind(&ep->eq, other, ep->type == FI_EP_MSG ? ep->weft_domain : NULL,
				  ep->domain->flags);
	default:
		return -FI_EINVAL;
	}
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (!other)
		return -FI_EINVAL;
	if (ep_of(fid)->state != WF_DISABLED)
		return -FI_EOPBADSTATE;
	return wf_ep_attach(ep_of(fid), other, flags);
}

/* A shared context's receives name their sources by address, so all must have the same. */
static bool suits_receiver(const struct wf_ep *ep)
{
	if (ep->type == FI_EP_MSG)
		return true;
	wf_list_for_each(link, &ep->receiver->members) {
		const struct wf_ep *member = container_of(link, struct wf_ep, member_link);

		if (member->type != FI_EP_MSG)
			return member->av == ep->av;
	}
	return true;
}

static int enable(struct wf_ep *ep)
{
	struct weft_cq *rx_cq = ep->rx.cq ? ep->rx.cq->weft : NULL;
	int err;

	if (!suits_receiver(ep))
		return -FI_EINVAL;
	err = weft_ep_bind_cq(ep->weft, ep->tx.cq ? ep->tx.cq->weft : NULL, rx_cq);
	for (int i = 0; !err && i < WEFT_EP_COUNTERS; i++) {
		if (ep->counters[i])
			err = weft_ep_bind_counter(ep->weft, i, ep->counters[i]->weft);
	}
	for (fi_addr_t addr = 0; !err && ep->av && addr < ep->av->count; addr++)
		err = wf_peer_inserted(ep, addr);
	if (!err)
		err = weft_ep_enable(ep->weft);
	if (err)
		return -wf_errno(err);
	if (ep->av)
		wf_list_append(&ep->av->eps, &ep->av_link);
	if (ep->receiver != ep)
		wf_list_append(&ep->receiver->members, &ep->member_link);
	if (ep->rx.cq && (ep->caps & FI_SOURCE_ERR))
		ep->rx.cq->checks_sources = true;
	ep->rx_cq = rx_cq;
	ep->state = WF_ENABLED;
	wf_fronts_update(ep);
	return 0;
}

int wf_ep_enable(struct wf_ep *ep)
{
	int err = 0;

	if (ep->type != FI_EP_MSG && !ep->av)
		return -FI_ENOAV;
	if (ep->type == FI_EP_MSG && !ep->eq &&
	    (!ep->domain->eq || ep_bind(&ep->front.fid.fid, wf_eq_fid(ep->domain->eq), 0)))
		return -FI_ENOEQ;
	weft_lock(ep->weft_domain);
	if (ep->state == WF_DISABLED)
		err = enable(ep);
	return wf_leave(ep->weft_domain, err);
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_ENABLE)
		return wf_ep_enable(ep_of(fid));
	return wf_front_control(fid, command, arg);
}

void wf_ep_detach_all(struct wf_ep *ep)
{
	if (ep->tx.cq)
		ep->tx.cq->users--;
	if (ep->rx.cq)
		ep->rx.cq->users--;
	for (int i = 0; i < WEFT_EP_COUNTERS; i++) {
		if (ep->counters[i])
			ep->counters[i]->users--;
	}
	if (ep->av)
		ep->av->users--;
	if (ep->stx)
		ep->stx->users--;
	if (ep->receiver != ep)
		ep->receiver->users--;
	wf_eq_unbind(ep->eq, &ep->front.fid.fid, ep->type == FI_EP_MSG ? ep->weft_domain : NULL);
}

int wf_ep_close(struct fid *fid)
{
	struct wf_ep *ep = ep_of(fid);

	if (ep->users || !wf_list_empty(&ep->front.aliases))
		return -FI_EBUSY;
	if (ep->request)
		wf_request_answer(ep->request, 0);
	weft_lock(ep->weft_domain);
	ep->state = WF_CLOSING;
	wf_list_remove(&ep->av_link);
	wf_list_remove(&ep->member_link);
	if (ep->receiver != ep)
		wf_queues_leave(ep);
	wf_peer_addrs_keep(ep);
	wf_deferred_fail(ep, -ECANCELED);
	wf_recv_destroy(ep);
	if (ep->weft)
		weft_ep_close(ep->weft);
	if (ep->place)
		*ep->place = NULL;
	weft_unlock(ep->weft_domain);
	wf_ep_detach_all(ep);
	ep->domain->users--;
	free(ep->slots);
	free(ep);
	return 0;
}

int wf_getopt_shared(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return wf_get_size(WF_CM_DATA_MAX, value, len);
}

static int ep_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV)
		return wf_get_size(ep_of(fid)->receiver->min_multi_recv, value, len);
	return wf_getopt_shared(fid, level, name, value, len);
}

static int ep_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	struct wf_ep *ep = ep_of(fid);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (!value || len != sizeof(size_t))
		return -FI_EINVAL;
	weft_lock(ep->weft_domain);
	memcpy(&ep->receiver->min_multi_recv, value, len);
	return wf_leave(ep->weft_domain, 0);
}

static struct fi_ops ep_fid_ops = WF_FID_OPS(wf_ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops =
	WF_EP_OPS(wf_cancel, ep_getopt, ep_setopt, WF_NOSYS, WF_NOSYS);

int wf_ep_choose_name(struct wf_domain *domain, const struct fi_info *info, struct weft_name *name)
{
	*name = domain->name;
	if (!info || !info->ep_attr ||
	    !wf_domain_has_key(domain, info->ep_attr->auth_key, info->ep_attr->auth_key_size) ||
	    (info->src_addr && wf_addr_parse(info->src_addr, info->src_addrlen, name)))
		return -FI_EINVAL;
	if (wl_ip_is_any(name->ip))
		memcpy(name->ip, domain->name.ip, sizeof(name->ip));
	return 0;
}

void wf_ep_init(struct wf_ep *ep, struct wf_domain *domain, const struct fi_info *info)
{
	ep->front.fid.ops = &ep_ops;
	ep->front.fid.cm = &wf_cm_ops;
	ep->front.fid.msg = &wf_msg_ops;
	ep->front.fid.tagged = &wf_tagged_ops;
	ep->front.fid.rma = &wf_rma_ops;
	ep->front.fid.atomic = &wf_atomic_ops;
	ep->front.fid.collective = (void *)&wf_no_ops;
	ep->front.ep = ep;
	ep->receiver = ep;
	ep->domain = domain;
	ep->weft_domain = domain->weft;
	ep->type = info->ep_attr->type;
	ep->caps = info->caps;
	ep->cards = domain->cards && wf_uses_cards(info);
	if (ep->type == FI_EP_MSG || !(ep->caps & FI_DIRECTED_RECV))
		ep->undirected = FI_ADDR_UNSPEC;
	if (info->tx_attr) {
		ep->front.tx_op_flags = info->tx_attr->op_flags & WF_TX_OP_FLAGS;
		ep->sends_after_rma = info->tx_attr->msg_order & (FI_ORDER_SAW | FI_ORDER_SAR);
		ep->dscp = wf_dscp(info->tx_attr->tclass);
	}
	if (info->rx_attr)
		ep->front.rx_op_flags = info->rx_attr->op_flags & WF_RX_OP_FLAGS;
	ep->min_multi_recv = MIN_MULTI_RECV_DEFAULT;
	wf_queue_init(&ep->queues[0]);
	wf_queue_init(&ep->queues[1]);
	wf_list_init(&ep->front.aliases);
	wf_list_init(&ep->claimed);
	wf_list_init(&ep->deferred);
	wf_list_init(&ep->members);
	wf_list_init(&ep->member_link);
	wf_list_init(&ep->av_link);
}

int wf_ep_create(struct wf_domain *domain, const struct fi_info *info, uint32_t id, uint32_t tclass,
		 void *context, struct wf_ep **out)
{
	struct weft_name name;
	struct wf_ep *ep;
	int err = wf_ep_choose_name(domain, info, &name);

	if (err)
		return err;
	if (info->ep_attr->type < FI_EP_MSG || info->ep_attr->type > FI_EP_RDM)
		return -FI_EINVAL;
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	wf_fid_init(&ep->front.fid.fid, FI_CLASS_EP, &ep_fid_ops, context);
	wf_ep_init(ep, domain, info);
	ep->dscp = wf_dscp(tclass) ?: ep->dscp;
	/* A handle's listener has the id in the address. */
	if (id || (ep->type == FI_EP_MSG && info->handle))
		name.id = id;
	err = open_weft(ep, &name, id ? WEFT_EP_IN_BLOCK : 0);
	if (err) {
		free(ep);
		return err;
	}
	domain->users++;
	*out = ep;
	return 0;
}

int wf_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context)
{
	struct wf_ep *ep;
	int err;

	if (wf_is_stream(info))
		return wf_stream_open(domain, info, out, context);
	err = wf_ep_create(container_of(domain, struct wf_domain, fid), info, 0, 0, context, &ep);
	if (err)
		return err;
	if (ep->type == FI_EP_MSG && info->handle)
		err = wf_handle_adopt(ep, info->handle);
	if (err)
		wf_ep_close(&ep->front.fid.fid);
	else
		*out = &ep->front.fid;
	return err;
}
