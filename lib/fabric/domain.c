// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Domains: a job, a threading model and a way of making progress. */
#include "provider.h"

static int read_key(const uint8_t *key, size_t size, struct weft_domain_attr *attr)
{
	if (!key || !size)
		return 0;
	if (size != sizeof(attr->job))
		return -FI_EINVAL;
	memcpy(&attr->job, key, size);
	attr->flags |= WEFT_DOMAIN_JOB;
	return 0;
}

static uint32_t choose_flags(const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;
	bool connected = (info->ep_attr && info->ep_attr->type == FI_EP_MSG) || wf_is_stream(info);

	if (wf_settings.auto_progress || attr->data_progress == FI_PROGRESS_AUTO ||
	    (connected && attr->control_progress == FI_PROGRESS_AUTO))
		return WEFT_DOMAIN_AUTO;
	/* Any thread may read an event queue, and that drives connections. */
	return attr->threading == FI_THREAD_DOMAIN && !connected ? WEFT_DOMAIN_UNLOCKED : 0;
}

int wf_domain_attach(const struct fi_info *info, uint32_t *flags, struct weft_domain **weft)
{
	struct weft_domain_attr attr = {
		.flags = choose_flags(info),
		.held_soft = wf_settings.held_soft,
		.held_hard = wf_settings.held_hard,
	};
	int err = read_key(info->domain_attr->auth_key, info->domain_attr->auth_key_size, &attr);

	if (!err && !(attr.flags & WEFT_DOMAIN_JOB) && info->ep_attr)
		err = read_key(info->ep_attr->auth_key, info->ep_attr->auth_key_size, &attr);
	if (err)
		return err;
	err = weft_domain_open(&attr, weft);
	if (err) {
		wf_warn(DOMAIN, "cannot open a domain: %s\n", wf_explain(err));
		return -wf_errno(err);
	}
	*flags = attr.flags;
	return 0;
}

bool wf_domain_has_key(const struct wf_domain *domain, const uint8_t *key, size_t size)
{
	if (!key || !size || (size == sizeof(domain->job) && !memcmp(key, &domain->job, size)))
		return true;
	wf_warn(DOMAIN, "a domain is in one job; open another for this authorization key\n");
	return false;
}

static int domain_close(struct fid *fid)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	if (domain->mr_eq && !(domain->flags & WEFT_DOMAIN_UNLOCKED))
		wf_eq_unwatch(domain->mr_eq, domain->weft);
	wf_eq_put(domain->eq);
	weft_domain_close(domain->weft);
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid.fid);
	struct wf_eq *eq;
	int err = 0;

	if (flags & ~FI_REG_MR)
		return -FI_EBADFLAGS;
	eq = domain->eq ? NULL : wf_eq_get(other);
	if (!eq)
		return -FI_EINVAL;
	if (flags && !(domain->flags & WEFT_DOMAIN_UNLOCKED))
		err = wf_eq_watch(eq, domain->weft, domain->flags);
	if (err) {
		wf_eq_put(eq);
		return err;
	}
	domain->eq = eq;
	domain->mr_eq = flags ? eq : NULL;
	return 0;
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

static int no_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **set)
{
	return -FI_ENOSYS;
}

static int no_stx_ctx(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		      void *context)
{
	return -FI_ENOSYS;
}

static int no_srx_ctx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		      void *context)
{
	return -FI_ENOSYS;
}

static int no_query_collective(struct fid_domain *domain, enum fi_collective_op op,
			       struct fi_collective_attr *attr, uint64_t flags)
{
	return -FI_ENOSYS;
}

static struct fi_ops domain_fid_ops = WF_FID_OPS(domain_close, domain_bind, domain_control);

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2),
	.av_open = wf_av_open,
	.cq_open = wf_cq_open,
	.endpoint = wf_ep_open,
	.scalable_ep = wf_scalable_open,
	.cntr_open = wf_counter_open,
	.poll_open = no_poll_open,
	.stx_ctx = no_stx_ctx,
	.srx_ctx = no_srx_ctx,
	.query_atomic = wf_query_atomic,
	.query_collective = no_query_collective,
};

static int mr_mode_bits(int mode)
{
	if (mode & FI_MR_BASIC)
		return FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return mode & (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
}

int wf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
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
	domain->name = name;
	domain->name.id = 0;
	domain->mr_mode = mr_mode_bits(info->domain_attr->mr_mode);
	domain->fabric = container_of(fabric, struct wf_fabric, fid);
	domain->fabric->users++;
	wf_fid_init(&domain->fid.fid, FI_CLASS_DOMAIN, &domain_fid_ops, context);
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &wf_mr_ops;
	*out = &domain->fid;
	return 0;
}
