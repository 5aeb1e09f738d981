// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An endpoint's life: opening, binding, options, enabling and closing. Scalable ones too. */
#include "fabric/addr.h"
#include "fabric/connect.h"
#include "fabric/ep.h"
#include "fabric/eq.h"
#include "fabric/listen.h"
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/rma.h"
#include "fabric/send.h"
#include "fabric/stream.h"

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
	return container_of(fid, struct wf_ep, fid.fid);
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

	if (ep->state != WF_DISABLED || ep->fid.fid.fclass != FI_CLASS_EP || ep->request)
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

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wf_ep *ep = ep_of(fid);

	if (!other)
		return -FI_EINVAL;
	if (ep->state != WF_DISABLED)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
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

static void apply_op_flags(struct wf_ep *ep)
{
	ep->tx.weft_flags = wf_tx_flags(ep, ep->tx.op_flags);
	ep->rx.weft_flags = wf_rx_flags(ep, ep->rx.op_flags);
}

static int enable(struct wf_ep *ep)
{
	struct weft_cq *rx_cq = ep->rx.cq ? ep->rx.cq->weft : NULL;
	int err = weft_ep_bind_cq(ep->weft, ep->tx.cq ? ep->tx.cq->weft : NULL, rx_cq);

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
	ep->rx_cq = rx_cq;
	ep->state = WF_ENABLED;
	apply_op_flags(ep);
	return 0;
}

int wf_ep_enable(struct wf_ep *ep)
{
	int err = 0;

	if (ep->type != FI_EP_MSG && !ep->av)
		return -FI_ENOAV;
	if (ep->type == FI_EP_MSG && !ep->eq &&
	    (!ep->domain->eq || ep_bind(&ep->fid.fid, wf_eq_fid(ep->domain->eq), 0)))
		return -FI_ENOEQ;
	weft_lock(ep->weft_domain);
	if (ep->state == WF_DISABLED)
		err = enable(ep);
	return wf_leave(ep->weft_domain, err);
}

static int control_op_flags(struct wf_ep *ep, uint64_t *flags, bool set)
{
	uint64_t side = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	struct wf_side *which = side == FI_RECV ? &ep->rx : &ep->tx;

	if (side != FI_TRANSMIT && side != FI_RECV)
		return -FI_EINVAL;
	if (!set) {
		*flags = which->op_flags;
		return 0;
	}
	if (*flags & ~(side | (side == FI_RECV ? WF_RX_OP_FLAGS : WF_TX_OP_FLAGS)))
		return -FI_EBADFLAGS;
	which->op_flags = *flags & ~side;
	apply_op_flags(ep);
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	switch (command) {
	case FI_ENABLE:
		return wf_ep_enable(ep_of(fid));
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return control_op_flags(ep_of(fid), arg, command == FI_SETOPSFLAG);
	default:
		return -FI_ENOSYS;
	}
}

static void unbind(struct wf_ep *ep)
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
	wf_eq_unbind(ep->eq, &ep->fid.fid, ep->type == FI_EP_MSG ? ep->weft_domain : NULL);
}

static int ep_close(struct fid *fid)
{
	struct wf_ep *ep = ep_of(fid);

	if (ep->request)
		wf_request_answer(ep->request, 0);
	weft_lock(ep->weft_domain);
	ep->state = WF_CLOSING;
	wf_list_remove(&ep->av_link);
	wf_recv_destroy(ep);
	weft_ep_close(ep->weft);
	if (ep->slot)
		*ep->slot = NULL;
	weft_unlock(ep->weft_domain);
	unbind(ep);
	ep->domain->users--;
	free(ep->peers);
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
		return wf_get_size(ep_of(fid)->min_multi_recv, value, len);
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
	memcpy(&ep->min_multi_recv, value, len);
	return wf_leave(ep->weft_domain, 0);
}

static struct fi_ops ep_fid_ops = WF_FID_OPS(ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops =
	WF_EP_OPS(wf_cancel, ep_getopt, ep_setopt, WF_NOSYS, WF_NOSYS);

/* The name that @info asks for, or else one on the interface of @domain */
static int choose_name(struct wf_domain *domain, const struct fi_info *info, struct weft_name *name)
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

/* Sets up all but the fid and the endpoint of libweft. */
static void ep_init(struct wf_ep *ep, struct wf_domain *domain, const struct fi_info *info)
{
	ep->fid.ops = &ep_ops;
	ep->fid.cm = &wf_cm_ops;
	ep->fid.msg = &wf_msg_ops;
	ep->fid.tagged = &wf_tagged_ops;
	ep->fid.rma = &wf_rma_ops;
	ep->fid.atomic = &wf_atomic_ops;
	ep->fid.collective = (void *)&wf_no_ops;
	ep->domain = domain;
	ep->weft_domain = domain->weft;
	ep->type = info->ep_attr->type;
	ep->caps = info->caps;
	ep->cards = domain->cards && wf_uses_cards(info);
	if (ep->type == FI_EP_MSG || !(ep->caps & FI_DIRECTED_RECV))
		ep->undirected = FI_ADDR_UNSPEC;
	if (info->tx_attr) {
		ep->tx.op_flags = info->tx_attr->op_flags & WF_TX_OP_FLAGS;
		ep->dscp = wf_dscp(info->tx_attr->tclass);
	}
	if (info->rx_attr)
		ep->rx.op_flags = info->rx_attr->op_flags & WF_RX_OP_FLAGS;
	ep->min_multi_recv = MIN_MULTI_RECV_DEFAULT;
	wf_queue_init(&ep->queues[0]);
	wf_queue_init(&ep->queues[1]);
	wf_list_init(&ep->claimed);
	wf_list_init(&ep->av_link);
}

/* With an @id, the endpoint takes that one from a block. A @tclass overrides that of @info. */
static int create(struct wf_domain *domain, const struct fi_info *info, uint32_t id,
		  uint32_t tclass, void *context, struct wf_ep **out)
{
	struct weft_name name;
	struct wf_ep *ep;
	int err = choose_name(domain, info, &name);

	if (err)
		return err;
	if (info->ep_attr->type < FI_EP_MSG || info->ep_attr->type > FI_EP_RDM)
		return -FI_EINVAL;
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	wf_fid_init(&ep->fid.fid, FI_CLASS_EP, &ep_fid_ops, context);
	ep_init(ep, domain, info);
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
	err = create(container_of(domain, struct wf_domain, fid), info, 0, 0, context, &ep);
	if (err)
		return err;
	if (ep->type == FI_EP_MSG && info->handle)
		err = wf_handle_adopt(ep, info->handle);
	if (err)
		ep_close(&ep->fid.fid);
	else
		*out = &ep->fid;
	return err;
}

/*
 * Scalable endpoints: a block of ids, one for each context. Receive contexts
 * come first, so that fi_rx_addr() is an offset from the endpoint's own id.
 */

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
	      create(sep->ep.domain, sep->info, sep->ep.name.id + offset, tclass, context, &ep);
	if (err)
		return wf_leave(sep->ep.weft_domain, err);

	ep->fid.fid.fclass = tx ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX;
	ep->kind = offset << WF_KIND_OFFSET_SHIFT;
	ep->caps &= ~(tx ? FI_SOURCE : 0);
	if (op_flags && tx)
		ep->tx.op_flags = *op_flags & WF_TX_OP_FLAGS;
	else if (op_flags)
		ep->rx.op_flags = *op_flags & WF_RX_OP_FLAGS;
	ep->slot = &sep->contexts[offset];
	*ep->slot = ep;
	if (sep->ep.av)
		bind_av(ep, sep->ep.av);
	*out = &ep->fid;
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
	err = ep_bind(fid, other, flags);
	for (size_t i = 0; !err && i < sep->rx_count + sep->tx_count; i++) {
		if (other->fclass == FI_CLASS_AV && sep->contexts[i] && !sep->contexts[i]->av)
			err = ep_bind(&sep->contexts[i]->fid.fid, other, flags);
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
	unbind(&sep->ep);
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
	struct weft_name name;
	struct scalable *sep;
	int err = choose_name(domain, info, &name);

	if (err)
		return err;
	if (info->ep_attr->type != FI_EP_RDM || info->ep_attr->tx_ctx_cnt > WF_CONTEXTS_MAX ||
	    info->ep_attr->rx_ctx_cnt > WF_CONTEXTS_MAX)
		return -FI_EINVAL;
	sep = calloc(1, sizeof(*sep));
	if (!sep)
		return -FI_ENOMEM;
	wf_fid_init(&sep->ep.fid.fid, FI_CLASS_SEP, &scalable_fid_ops, context);
	ep_init(&sep->ep, domain, info);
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
