// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints as programs hold them: their default flags, and aliases, which differ only in those. */
#include "fabric/front.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/send.h"

static struct wf_front *front_of(struct fid *fid)
{
	return container_of(fid, struct wf_front, fid.fid);
}

static void update(struct wf_front *front)
{
	const struct wf_ep *ep = front->ep;
	uint64_t untagged = ep->caps & WF_TAGGED_MULTI_RECV ? 0 : FI_MULTI_RECV;

	front->tx_usual = wf_tx_flags(ep, front->tx_op_flags);
	front->rx_usual[0] = wf_rx_flags(ep, front->rx_op_flags);
	front->rx_usual[WF_KIND_TAGGED] = wf_rx_flags(ep, front->rx_op_flags & ~untagged);
}

void wf_fronts_update(struct wf_ep *ep)
{
	update(&ep->front);
	wf_list_for_each(link, &ep->front.aliases)
		update(container_of(link, struct wf_front, aliases));
}

/* Those of the one direction that @flags name, or NULL */
static uint64_t *op_flags_of(struct wf_front *front, uint64_t flags)
{
	if ((flags & (FI_TRANSMIT | FI_RECV)) == FI_TRANSMIT)
		return &front->tx_op_flags;
	return (flags & (FI_TRANSMIT | FI_RECV)) == FI_RECV ? &front->rx_op_flags : NULL;
}

static int get_op_flags(struct wf_front *front, uint64_t *flags)
{
	const uint64_t *op_flags = op_flags_of(front, *flags);

	if (!op_flags)
		return -FI_EINVAL;
	*flags = *op_flags;
	return 0;
}

static int set_op_flags(struct wf_front *front, uint64_t flags)
{
	uint64_t *op_flags = op_flags_of(front, flags);
	uint64_t known = flags & FI_RECV ? WF_RX_OP_FLAGS : WF_TX_OP_FLAGS;

	if (!op_flags)
		return -FI_EINVAL;
	if (flags & ~(FI_TRANSMIT | FI_RECV | known))
		return -FI_EBADFLAGS;
	*op_flags = flags & known;
	update(front);
	return 0;
}

static int alias_close(struct fid *fid)
{
	struct wf_front *alias = front_of(fid);

	weft_lock(alias->ep->weft_domain);
	wf_list_remove(&alias->aliases);
	weft_unlock(alias->ep->weft_domain);
	free(alias);
	return 0;
}

static int alias_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return fi_ep_bind(&front_of(fid)->ep->front.fid, other, flags);
}

static int alias_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_ENABLE)
		return fi_enable(&front_of(fid)->ep->front.fid);
	return wf_front_control(fid, command, arg);
}

static struct fi_ops alias_fid_ops = WF_FID_OPS(alias_close, alias_bind, alias_control);

static int open_alias(struct wf_front *front, const struct fi_alias *args)
{
	struct wf_front *alias = malloc(sizeof(*alias));
	int err;

	if (!alias)
		return -FI_ENOMEM;
	*alias = *front;
	alias->fid.fid.ops = &alias_fid_ops;
	err = args->fid ? set_op_flags(alias, args->flags) : -FI_EINVAL;
	if (err) {
		free(alias);
		return err;
	}
	wf_list_append(&front->ep->front.aliases, &alias->aliases);
	*args->fid = &alias->fid.fid;
	return 0;
}

int wf_front_control(struct fid *fid, int command, void *arg)
{
	struct wf_front *front = front_of(fid);
	struct weft_domain *domain = front->ep->weft_domain;

	if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG && command != FI_ALIAS)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	weft_lock(domain);
	if (command == FI_ALIAS)
		return wf_leave(domain, open_alias(front, arg));
	if (command == FI_SETOPSFLAG)
		return wf_leave(domain, set_op_flags(front, *(uint64_t *)arg));
	return wf_leave(domain, get_op_flags(front, arg));
}
