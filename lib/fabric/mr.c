// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions. One that peers cannot reach needs nothing of the module. */
#include "fabric/eq.h"
#include "fabric/mr.h"
#include "fabric/provider.h"

#define REMOTE_ACCESS	(FI_REMOTE_READ | FI_REMOTE_WRITE)

struct region {
	struct fid_mr fid;
	struct wf_domain *domain;
	struct weft_mr *weft;
	uint64_t base;
};

static int mr_close(struct fid *fid)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	if (region->weft)
		weft_mr_close(region->weft);
	if (region->domain->mr_eq)
		wf_eq_forget(region->domain->mr_eq, fid);
	region->domain->users--;
	free(region);
	return 0;
}

/* Every endpoint of the domain serves every region. One that nobody can write counts nothing. */
static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	if (other && other->fclass == FI_CLASS_EP)
		return 0;
	if (!other || other->fclass != FI_CLASS_CNTR)
		return -FI_EINVAL;
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (!region->weft)
		return 0;
	return weft_mr_bind_counter(region->weft,
				    container_of(other, struct wf_counter, fid.fid)->weft);
}

static int get_raw(struct region *region, struct fi_mr_raw_attr *attr)
{
	size_t room = *attr->key_size;

	*attr->key_size = sizeof(region->fid.key);
	if (room < sizeof(region->fid.key))
		return -FI_ETOOSMALL;
	memcpy(attr->raw_key, &region->fid.key, sizeof(region->fid.key));
	*attr->base_addr = region->base;
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_GET_RAW_MR)
		return get_raw(container_of(fid, struct region, fid.fid), arg);
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops mr_fid_ops = WF_FID_OPS(mr_close, mr_bind, mr_control);

static int explain(int status)
{
	return status == -EEXIST ? -FI_ENOKEY : -wf_errno(status);
}

static int report(struct region *region, int status)
{
	struct wf_event event = {
		.type = FI_MR_COMPLETE,
		.status = status,
		.fid = &region->fid.fid,
		.context = region->fid.fid.context,
	};

	return wf_eq_push(region->domain->mr_eq, &event);
}

static bool registered(struct weft_completion *entry)
{
	struct region *region = entry->context;

	if (!entry->status)
		weft_mr_get_key(entry->buf, &region->fid.key);
	report(region, explain(entry->status));
	return false;
}

static bool registers_later(const struct wf_domain *domain)
{
	return domain->mr_eq && !domain->registers_at_once;
}

static int expose(struct region *region, const struct fi_mr_attr *attr)
{
	static const struct iovec empty;
	struct wf_domain *domain = region->domain;
	struct weft_mr_attr weft = {
		.iov = attr->iov_count ? attr->mr_iov : &empty,
		.iov_count = attr->iov_count ?: 1,
		.access = (attr->access & FI_REMOTE_READ ? WEFT_ACCESS_REMOTE_READ : 0) |
			  (attr->access & FI_REMOTE_WRITE ? WEFT_ACCESS_REMOTE_WRITE : 0),
		.flags = domain->mr_mode & FI_MR_ALLOCATED ? WEFT_REG_STABLE : 0,
		.base = region->base,
	};
	int err;

	if (!(domain->mr_mode & FI_MR_PROV_KEY)) {
		weft.flags |= WEFT_REG_KEY;
		weft.key = attr->requested_key;
	}
	if (registers_later(domain)) {
		weft.flags |= WEFT_REG_ASYNC;
		weft.done = registered;
		weft.context = region;
		region->fid.key = FI_KEY_NOTAVAIL;
	}
	err = weft_mr_regv(domain->weft, &weft, &region->weft);
	if (!err && !registers_later(domain))
		weft_mr_get_key(region->weft, &region->fid.key);
	return explain(err);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **out)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid.fid);
	uint32_t version = domain->fabric->fid.api_version;
	struct region *region;
	int err = 0;

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	if (!attr || attr->iov_count > WEFT_REG_VECTOR_MAX || (attr->iov_count && !attr->mr_iov))
		return -FI_EINVAL;
	if (version >= FI_VERSION(1, 5) &&
	    !wf_domain_has_key(domain, attr->auth_key, attr->auth_key_size))
		return -FI_EINVAL;
	region = calloc(1, sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	wf_fid_init(&region->fid.fid, FI_CLASS_MR, &mr_fid_ops, attr->context);
	region->fid.mem_desc = region;
	region->fid.key = attr->requested_key;
	region->domain = domain;
	if ((domain->mr_mode & FI_MR_VIRT_ADDR) && attr->iov_count)
		region->base = (uintptr_t)attr->mr_iov[0].iov_base;
	domain->users++;
	if (attr->access & REMOTE_ACCESS)
		err = expose(region, attr);
	if (!err && domain->mr_eq && !(region->weft && registers_later(domain)))
		err = report(region, 0);
	if (err)
		mr_close(&region->fid.fid);
	else
		*out = &region->fid;
	return err;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
		   void *context)
{
	struct fi_mr_attr attr = {
		.mr_iov = iov,
		.iov_count = count,
		.access = access,
		.offset = offset,
		.requested_key = key,
		.context = context,
	};

	return mr_regattr(fid, &attr, flags, out);
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **out, void *context)
{
	struct iovec iov = { (void *)buf, len };

	return mr_regv(fid, &iov, 1, access, offset, key, flags, out, context);
}

struct fi_ops_mr wf_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
