// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening and closing a domain. */
#include <stdlib.h>
#include <strings.h>

#include "verbs.h"

static int choose_path(enum weft_path *path)
{
	static const char *const names[] = { "any", "local", "wire", "verbs" };
	const char *text = getenv("WEFT_PATH");

	if (*path != WEFT_VIA_ANY || !text || !*text)
		return 0;
	for (unsigned int i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(text, names[i])) {
			*path = i;
			return 0;
		}
	}
	wl_log(WL_LOG_ERROR, "WEFT_PATH=%s is not local, wire or verbs", text);
	return -EINVAL;
}

static int configure(struct weft_domain *domain, const struct weft_domain_attr *attr)
{
	if ((attr->flags & ~DOMAIN_FLAGS) || (unsigned int)attr->path > WEFT_VIA_VERBS ||
	    (attr->held_hard && attr->held_soft > attr->held_hard))
		return -EINVAL;

	domain->locked = (attr->flags & WEFT_DOMAIN_AUTO) || !(attr->flags & WEFT_DOMAIN_UNLOCKED);
	domain->patience = PATIENCE_FIRST;
	domain->held_hard = attr->held_hard ?: max_size(attr->held_soft, WEFT_HELD_HARD_DEFAULT);
	domain->held_soft = attr->held_soft ?:
			    min_size(domain->held_hard / 2, WEFT_HELD_SOFT_DEFAULT);
	domain->path = attr->path;
	return choose_path(&domain->path);
}

static int find_rdma(struct weft_domain *domain)
{
	int err = wl_verbs_init(domain);

	if (err || domain->nic || domain->path != WEFT_VIA_VERBS)
		return err;
	wl_log(WL_LOG_ERROR, "the verbs path needs an RDMA device and libibverbs");
	return -EOPNOTSUPP;
}

/* Now, since the caller may move to another namespace before it opens an endpoint. */
static void choose_ip(struct weft_domain *domain)
{
	struct weft_iface best = { .addr.ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	int count = weft_ifaces(&best, 1);

	domain->ip_error = count < 0 ? count : 0;
	memcpy(domain->ip, best.addr.ip, sizeof(domain->ip));
}

static int attach(struct weft_domain *domain, const struct weft_domain_attr *attr)
{
	struct weft_attach args = {
		.sq_size = SQ_SIZE,
		.rx_size = RX_SIZE,
		.cq_entries = CQ_ENTRIES,
	};
	int err = wl_device_open(&domain->device, attr, &args);

	if (err)
		return err;
	domain->bell = wl_pointer(args.map + args.bell_offset);
	domain->cq = wl_pointer(args.map + args.cq_offset);
	domain->sq = wl_pointer(args.map + args.sq_offset);
	domain->rx = wl_pointer(args.map + args.rx_offset);
	choose_ip(domain);
	return 0;
}

static void destroy(struct weft_domain *domain)
{
	wl_waits_destroy(domain);
	wl_verbs_destroy(domain);
	if (domain->device.ctl)
		wl_device_close(&domain->device);
	pthread_mutex_destroy(&domain->mutex);
	wl_hash_destroy(&domain->eps);
	wl_hash_destroy(&domain->mrs);
	free(domain->conns);
	free(domain->tickets);
	free(domain);
}

int weft_domain_open(const struct weft_domain_attr *attr, struct weft_domain **out)
{
	static const struct weft_domain_attr defaults;
	struct weft_domain *domain;
	int err;

	if (!out)
		return -EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -ENOMEM;

	attr = attr ?: &defaults;
	pthread_mutex_init(&domain->mutex, NULL);
	err = configure(domain, attr) ?: wl_hash_init(&domain->eps, wl_ep_code) ?:
	      wl_hash_init(&domain->mrs, wl_mr_code) ?: find_rdma(domain) ?: attach(domain, attr);
	if (!err && (attr->flags & WEFT_DOMAIN_AUTO))
		err = wl_thread_start(domain);
	if (err)
		destroy(domain);
	else
		*out = domain;
	return err;
}

int weft_domain_close(struct weft_domain *domain)
{
	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	if (wl_in_callback(domain) || domain->lock_depth > 1)
		return wl_leave(domain, -EDEADLK);
	if (domain->objects)
		return wl_leave(domain, -EBUSY);
	wl_unlock(domain);
	destroy(domain);
	return 0;
}

int weft_domain_query(struct weft_domain *domain, struct weft_domain_info *info)
{
	if (!domain || !info)
		return -EINVAL;
	wl_lock(domain);
	*info = (struct weft_domain_info){
		.node = domain->device.node,
		.job = domain->device.job,
		.held = domain->held,
	};
	return wl_leave(domain, 0);
}

void weft_lock(struct weft_domain *domain)
{
	if (likely(domain))
		wl_lock(domain);
}

void weft_unlock(struct weft_domain *domain)
{
	if (domain)
		wl_unlock(domain);
}
