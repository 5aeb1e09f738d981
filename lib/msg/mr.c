// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions. */
#include <stdlib.h>

#include "base/memcheck.h"
#include "msg/mr.h"
#include "msg/op.h"

#define ACCESS_ALL	(WEFT_ACCESS_REMOTE_READ | WEFT_ACCESS_REMOTE_WRITE | \
			 WEFT_ACCESS_LOCAL_READ | WEFT_ACCESS_LOCAL_WRITE)
#define DECLARED_MAX	((size_t)1 << 30)	/* valgrind takes seconds over so many bytes */

struct weft_mr {
	struct link link;	/* in domain->pending_mrs, while @status is -EINPROGRESS */
	struct region region;	/* known to the paths, while @status is 0 */
	struct weft_domain *domain;
	struct weft_mr_attr attr;
	struct weft_counter *counter;
	int status;
	struct iovec iov[];
};

/* Nothing tells when a peer has written, so valgrind has to assume that one has. */
static void declare_filled(const struct weft_mr *mr)
{
	for (uint32_t i = 0; i < mr->attr.iov_count && mr->region.len <= DECLARED_MAX; i++)
		VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(mr->iov[i].iov_base, mr->iov[i].iov_len);
}

static int expose(struct weft_mr *mr)
{
	struct weft_mr_attr *attr = &mr->attr;
	uint32_t flags = (attr->access & WEFT_ACCESS_REMOTE_READ ? WEFT_MR_READ : 0) |
			 (attr->access & WEFT_ACCESS_REMOTE_WRITE ? WEFT_MR_WRITE : 0) |
			 (attr->flags & WEFT_REG_KEY ? WEFT_MR_KEY : 0);
	int err = wl_reg(&mr->domain->paths.device, mr->iov, attr->iov_count, flags, attr->base,
			 &attr->key);

	if (!err) {
		mr->region.key = attr->key;
		wl_region_add(&mr->domain->paths, &mr->region);
		mr->domain->exposed |= flags & WEFT_MR_WRITE;
		if (mr->domain->memchecked && (flags & WEFT_MR_WRITE))
			declare_filled(mr);
	}
	if (err == -EDQUOT)
		wl_log_quota(&mr->domain->paths.device);
	return err;
}

void wl_mrs_progress(struct weft_domain *domain)
{
	struct weft_mr *mr = list_pop(&domain->pending_mrs, struct weft_mr);
	struct weft_completion event = { .buf = mr, .event = WEFT_EV_MR };

	if (!mr)
		return;
	mr->status = expose(mr);
	event.context = mr->attr.context;
	event.status = mr->status;
	event.len = mr->status ? 0 : mr->region.len;
	if ((!mr->attr.done || wl_call_done(domain, mr->attr.done, &event)) && mr->attr.cq)
		wl_cq_push(mr->attr.cq, &event);
	else
		wl_cq_unreserve(mr->attr.cq);

	domain->paths.worked = true;
	if (domain->pending_mrs.first)
		wl_chore(domain, CHORE_MRS | CHORE_NOW);
}

/* A buffer may start at NULL, and have all the addresses that there are. */
static bool measure(const struct weft_mr_attr *attr, size_t *len)
{
	*len = 0;
	for (uint32_t i = 0; i < attr->iov_count; i++)
		if (__builtin_add_overflow(*len, attr->iov[i].iov_len, len))
			return false;
	return true;
}

static int check(const struct weft_domain *domain, const struct weft_mr_attr *attr, size_t *len)
{
	if (!attr->iov || !attr->iov_count || attr->iov_count > WEFT_REG_VECTOR_MAX ||
	    (attr->access & ~ACCESS_ALL) ||
	    (attr->flags & ~(WEFT_REG_KEY | WEFT_REG_ASYNC | WEFT_REG_STABLE)) ||
	    !measure(attr, len) || (attr->cq && attr->cq->domain != domain))
		return -EINVAL;
	return (attr->flags & WEFT_REG_ASYNC) && !attr->cq && !attr->done ? -EINVAL : 0;
}

static int defer(struct weft_mr *mr)
{
	int err = wl_cq_reserve(mr->attr.cq);

	if (err)
		return err;
	if (mr->attr.cq)
		mr->attr.cq->users++;
	mr->status = -EINPROGRESS;
	list_append(&mr->domain->pending_mrs, &mr->link);
	wl_chore(mr->domain, CHORE_MRS | CHORE_NOW);
	return 0;
}

int weft_mr_regv(struct weft_domain *domain, const struct weft_mr_attr *attr, struct weft_mr **out)
{
	struct weft_mr *mr;
	size_t len;
	int err;

	if (!domain || !attr || !out || check(domain, attr, &len))
		return -EINVAL;
	mr = malloc(sizeof(*mr) + attr->iov_count * sizeof(mr->iov[0]));
	if (!mr)
		return -ENOMEM;
	*mr = (struct weft_mr){
		.domain = domain,
		.attr = *attr,
		.region.base = attr->base,
		.region.start = attr->iov_count == 1 ? attr->iov->iov_base : NULL,
		.region.len = len,
		.region.access = attr->access,
		.region.stable = (attr->flags & WEFT_REG_STABLE) && len <= WEFT_REG_LEN_MAX,
	};
	memcpy(mr->iov, attr->iov, attr->iov_count * sizeof(mr->iov[0]));
	if (!(attr->flags & WEFT_REG_ASYNC))
		mr->attr.cq = NULL;

	wl_lock(domain);
	err = attr->flags & WEFT_REG_ASYNC ? defer(mr) : expose(mr);
	if (err) {
		free(mr);
	} else {
		domain->objects++;
		*out = mr;
	}
	return wl_leave(domain, err);
}

int weft_mr_reg(struct weft_domain *domain, void *buf, size_t len, uint32_t access,
		struct weft_mr **mr)
{
	struct iovec iov = { .iov_base = buf, .iov_len = len };
	struct weft_mr_attr attr = { .iov = &iov, .iov_count = 1, .access = access };

	return weft_mr_regv(domain, &attr, mr);
}

int weft_mr_get_key(struct weft_mr *mr, uint64_t *key)
{
	if (!mr || !key)
		return -EINVAL;
	wl_lock(mr->domain);
	if (!mr->status)
		*key = mr->attr.key;
	return wl_leave(mr->domain, mr->status);
}

static int bind_counter(struct weft_mr *mr, struct weft_counter *counter)
{
	struct weft_mr_counter args = { .key = mr->attr.key };
	int err = mr->counter ? -EBUSY : mr->status ?: wl_counter_add_region(counter);

	if (err)
		return err;
	args.counter = counter->slot;
	err = wl_ioctl(&mr->domain->paths.device, WEFT_IOC_MR_COUNT, &args);
	if (err) {
		wl_counter_remove_region(counter);
		return err;
	}
	mr->counter = counter;
	/* A device that has the region already would not count. */
	wl_region_remove(&mr->domain->paths, &mr->region);
	mr->region.counted = true;
	wl_region_add(&mr->domain->paths, &mr->region);
	return 0;
}

int weft_mr_bind_counter(struct weft_mr *mr, struct weft_counter *counter)
{
	if (!mr || !counter || counter->domain != mr->domain)
		return -EINVAL;
	wl_lock(mr->domain);
	return wl_leave(mr->domain, bind_counter(mr, counter));
}

int weft_mr_close(struct weft_mr *mr)
{
	struct weft_domain *domain;

	if (!mr)
		return -EINVAL;
	domain = mr->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);

	if (mr->status == -EINPROGRESS) {
		list_remove(&domain->pending_mrs, &mr->link);
		wl_cq_unreserve(mr->attr.cq);
	} else if (!mr->status) {
		wl_region_remove(&domain->paths, &mr->region);
		wl_dereg(&domain->paths.device, mr->attr.key);
	}
	if (mr->counter)
		wl_counter_remove_region(mr->counter);
	if (mr->attr.cq) {
		wl_cq_forget_mr(mr->attr.cq, mr);
		mr->attr.cq->users--;
	}
	domain->objects--;
	free(mr);
	return wl_leave(domain, 0);
}
