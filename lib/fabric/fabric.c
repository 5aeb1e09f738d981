// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The entry point, and the objects from which all others are opened: fabrics and domains. */
#include "fabric/addr.h"
#include "fabric/av.h"
#include "fabric/cq.h"
#include "fabric/ep.h"
#include "fabric/eq.h"
#include "fabric/info.h"
#include "fabric/listen.h"
#include "fabric/mr.h"
#include "fabric/provider.h"
#include "fabric/rma.h"
#include "fabric/scalable.h"
#include "fabric/shared.h"

/* Domains: a job, a threading model and a way of making progress */

static int domain_close(struct fid *fid)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	wf_eq_unbind(domain->eq, NULL,
		     domain->mr_eq && !domain->registers_at_once ? domain->weft : NULL);
	weft_domain_close(domain->weft);
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid.fid);
	int err;

	if (flags & ~FI_REG_MR)
		return -FI_EBADFLAGS;
	err = wf_eq_bind(&domain->eq, other,
			 flags && !domain->registers_at_once ? domain->weft : NULL,
			 domain->flags);
	if (!err && flags)
		domain->mr_eq = domain->eq;
	return err;
}

static int domain_control(struct fid *fid, int command, void *arg)
{
	struct fi_mr_map_raw *map = arg;

	if (command == FI_UNMAP_KEY)
		return 0;
	if (command != FI_MAP_RAW_MR)
		return -FI_ENOSYS;
	if (map->key_size != sizeof(*map->key))
		return -FI_EINVAL;
	memcpy(map->key, map->raw_key, sizeof(*map->key));
	return 0;
}

static struct fi_ops domain_fid_ops = WF_FID_OPS(domain_close, domain_bind, domain_control);

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2),
	.av_open = wf_av_open,
	.cq_open = wf_cq_open,
	.endpoint = wf_ep_open,
	.scalable_ep = wf_scalable_open,
	.cntr_open = wf_counter_open,
	.poll_open = WF_NOSYS,
	.stx_ctx = wf_stx_open,
	.srx_ctx = wf_srx_open,
	.query_atomic = wf_query_atomic,
	.query_collective = WF_NOSYS,
};

static int mr_mode_bits(int mode)
{
	if (mode & FI_MR_BASIC)
		return FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return mode & (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		       void *context)
{
	struct weft_domain_info state = {};
	struct weft_name name = {};
	struct wf_domain *domain;
	int err;

	if (!info || !info->domain_attr ||
	    (info->src_addr && wf_addr_parse(info->src_addr, info->src_addrlen, &name)))
		return -FI_EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	err = wf_domain_attach(info, &domain->flags, &domain->weft);
	if (err) {
		free(domain);
		return err;
	}
	weft_domain_query(domain->weft, &state);
	domain->job = state.job;
	domain->registers_at_once = info->domain_attr->threading == FI_THREAD_DOMAIN &&
			       !wf_is_connected(info) && !(domain->flags & WEFT_DOMAIN_AUTO);
	domain->cards = wf_uses_cards(info);
	domain->name = name;
	domain->name.id = 0;
	wf_list_init(&domain->named_avs);
	domain->mr_mode = mr_mode_bits(info->domain_attr->mr_mode);
	domain->fabric = container_of(fabric, struct wf_fabric, fid);
	domain->fabric->users++;
	wf_fid_init(&domain->fid.fid, FI_CLASS_DOMAIN, &domain_fid_ops, context);
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &wf_mr_ops;
	*out = &domain->fid;
	return 0;
}

/* Fabrics */

static int trywait(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return weft_cq_trywait(container_of(fid, struct wf_cq, fid.fid)->weft);
	case FI_CLASS_CNTR:
		return weft_counter_trywait(container_of(fid, struct wf_counter, fid.fid)->weft);
	case FI_CLASS_EQ:
		return wf_eq_trywait(fid);
	default:
		return -FI_EINVAL;
	}
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; !err && i < count; i++)
		err = trywait(fids[i]);
	return err;
}

static int fabric_close(struct fid *fid)
{
	struct wf_fabric *fabric = container_of(fid, struct wf_fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	for (struct fid *handle = fabric->lapsed, *next; handle; handle = next) {
		next = handle->context;
		free(handle);
	}
	free(fabric);
	return 0;
}

static struct fi_ops fabric_fid_ops = WF_FID_OPS(fabric_close, WF_NOSYS, WF_NOSYS);

static struct fi_ops_fabric fabric_ops = {
	.size = offsetof(struct fi_ops_fabric, domain2),
	.domain = domain_open,
	.passive_ep = wf_listener_open,
	.eq_open = wf_eq_open,
	.wait_open = WF_NOSYS,
	.trywait = fabric_trywait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct wf_fabric *fabric;

	if (attr->name && strcmp(attr->name, wf_provider.name))
		return -FI_ENODATA;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	wf_fid_init(&fabric->fid.fid, FI_CLASS_FABRIC, &fabric_fid_ops, context);
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	*out = &fabric->fid;
	return 0;
}

static void cleanup(void)
{
}

static void read_settings(void)
{
	fi_param_define(&wf_provider, "held_soft", FI_PARAM_SIZE_T,
			"Bytes of unexpected messages in a domain above which senders keep their payload until it is asked for (default: %zu)",
			WEFT_HELD_SOFT_DEFAULT);
	fi_param_define(&wf_provider, "held_hard", FI_PARAM_SIZE_T,
			"Bytes of unexpected messages in a domain at which their senders are stopped (default: %zu)",
			WEFT_HELD_HARD_DEFAULT);
	fi_param_define(&wf_provider, "auto_progress", FI_PARAM_BOOL,
			"Give every domain a progress thread, whatever the program asks for (default: no)");
	fi_param_get(&wf_provider, "held_soft", &wf_settings.held_soft);
	fi_param_get(&wf_provider, "held_hard", &wf_settings.held_hard);
	fi_param_get(&wf_provider, "auto_progress", &wf_settings.auto_progress);
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/* The core passes over a provider that is older than the version asked for. */
	wf_provider.fi_version = fi_version();
	wf_provider.getinfo = wf_getinfo;
	wf_provider.fabric = fabric_open;
	wf_provider.cleanup = cleanup;
	read_settings();
	return &wf_provider;
}
