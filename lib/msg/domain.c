// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening and closing a domain. */
#include <stdlib.h>

#include "base/memcheck.h"
#include "msg/credit.h"
#include "msg/progress.h"

static uint32_t ep_code(const struct hash *hash, const struct hash_node *node)
{
	return container_of(node, struct weft_ep, node)->name.id;
}

static void destroy(struct weft_domain *domain)
{
	wl_waits_destroy(domain);
	wl_paths_close(&domain->paths);
	pthread_mutex_destroy(&domain->lock.mutex);
	wl_hash_clear(&domain->eps);
	free(domain->tickets.spare);
	free(domain->tickets.table);
	free(domain);
}

int weft_domain_open(const struct weft_domain_attr *attr, struct weft_domain **out)
{
	static const struct weft_domain_attr defaults;
	struct weft_domain *domain;
	int err;

	attr = attr ?: &defaults;
	if (!out || (attr->flags & ~DOMAIN_FLAGS) || (unsigned int)attr->path > WEFT_VIA_VERBS ||
	    (attr->held_hard && attr->held_soft > attr->held_hard))
		return -EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -ENOMEM;

	wl_lock_init(&domain->lock, attr->flags & WEFT_DOMAIN_AUTO);
	domain->locked = (attr->flags & WEFT_DOMAIN_AUTO) || !(attr->flags & WEFT_DOMAIN_UNLOCKED);
	domain->backoff.patience = PATIENCE_FIRST;
	domain->memchecked = RUNNING_ON_VALGRIND;
	domain->dscp = wl_dscp(attr->flags);
	wl_pool_init(&domain->pool, attr);
	wl_hash_init(&domain->eps, ep_code, NULL);
	err = wl_paths_open(&domain->paths, attr, &wl_upcalls);
	/* This cannot wait for an endpoint: the caller may move to another namespace meanwhile. */
	if (!err)
		err = wl_ifaces_use(&domain->paths.device, &domain->own);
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
	if (wl_in_callback(domain) || lock_is_nested(&domain->lock))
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
		.node = domain->paths.device.node,
		.job = domain->paths.device.job,
		.held = wl_pool_used(domain),
	};
	return wl_leave(domain, 0);
}

int weft_domain_contact(struct weft_domain *domain, const struct weft_name *name,
			struct weft_contact *contact)
{
	if (!domain || !wl_name_valid(name) || !contact)
		return -EINVAL;
	*contact = (struct weft_contact){ .node = domain->paths.device.node, .id = name->id };
	wl_contact_add(contact, name->ip);
	for (uint32_t i = 0; i < domain->own.count; i++)
		wl_contact_add(contact, domain->own.ips[i]);
	return 0;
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
