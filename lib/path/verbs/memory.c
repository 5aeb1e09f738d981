// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The memory that a device may reach. Registering pins the pages that are there at the time,
 * so a buffer is registered only for as long as one transfer uses it. A region lasts longer.
 * It is registered if the device follows the address space, or the program has promised that
 * the pages will stay. Otherwise peers are told to ask the module.
 */
#include <stdlib.h>

#include "path/verbs/state.h"

#define ANSWERS_MAX	256
#define ON_DEMAND_MAX	(16ULL << 30)	/* the kernel keeps a table with an entry for each page */

/* Registrations */

struct ibv_mr *wl_register(struct nic *nic, struct registration **chain, struct iovec buffer,
			   uint64_t address, int rights)
{
	struct registration *new = malloc(sizeof(*new));

	if (!new) {
		errno = ENOMEM;
		return NULL;
	}
	new->mr = wl_ibv.reg_mr_iova(nic->pd, buffer.iov_base, buffer.iov_len, address, rights);
	if (!new->mr) {
		int err = errno ?: EIO;

		free(new);
		errno = err;
		return NULL;
	}
	new->nic = nic;
	new->next = *chain;
	*chain = new;
	list_append(&nic->registrations, &new->link);
	return new->mr;
}

struct ibv_mr *wl_registered(const struct nic *nic, const struct registration *chain,
			     struct iovec buffer)
{
	for (; chain; chain = chain->next) {
		struct ibv_mr *mr = chain->mr;

		if (chain->nic == nic && buffer.iov_len <= mr->length &&
		    (uintptr_t)buffer.iov_base - (uintptr_t)mr->addr <= mr->length - buffer.iov_len)
			return mr;
	}
	return NULL;
}

static void withdraw(struct registration *registration)
{
	wl_ibv.dereg_mr(registration->mr);
	registration->nic = NULL;
	registration->mr = NULL;
}

void wl_registrations_revoke(struct nic *nic)
{
	while (nic->registrations.first)
		withdraw(list_pop(&nic->registrations, struct registration));
}

void wl_verbs_deregister(struct registration *chain)
{
	for (struct registration *next; chain; chain = next) {
		next = chain->next;
		if (chain->nic) {
			list_remove(&chain->nic->registrations, &chain->link);
			withdraw(chain);
		}
		free(chain);
	}
}

/* Regions */

uint32_t wl_verbs_region_code(const struct hash *hash, const struct hash_node *node)
{
	return hash_mix(container_of(node, struct region, node)->key);
}

static struct region *find_region(struct nics *nics, uint64_t key)
{
	struct hash_node *node = hash_chain(&nics->regions, hash_mix(key));

	while (node && container_of(node, struct region, node)->key != key)
		node = node->next;
	return node ? container_of(node, struct region, node) : NULL;
}

static bool pages_on_demand(const struct nic *nic, const struct region *region)
{
	const struct ibv_odp_caps *caps = &nic->attr.odp_caps;
	uint32_t needed = (region->access & WEFT_ACCESS_REMOTE_READ ? IBV_ODP_SUPPORT_READ : 0) |
			  (region->access & WEFT_ACCESS_REMOTE_WRITE ? IBV_ODP_SUPPORT_WRITE : 0);

	return (caps->general_caps & IBV_ODP_SUPPORT) && region->len <= ON_DEMAND_MAX &&
	       (caps->per_transport_caps.rc_odp_caps & needed) == needed;
}

static struct ibv_mr *register_region(struct nic *nic, struct region *region)
{
	struct iovec buffer = { region->start, region->len };
	int rights = region->stable ? 0 : IBV_ACCESS_ON_DEMAND;

	/* Only the module can count. */
	if (region->counted || !region->start || !(region->stable || pages_on_demand(nic, region)))
		return NULL;
	if (region->access & WEFT_ACCESS_REMOTE_READ)
		rights |= IBV_ACCESS_REMOTE_READ;
	if (region->access & WEFT_ACCESS_REMOTE_WRITE)
		rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	return wl_registered(nic, region->registrations, buffer) ?:
	       wl_register(nic, &region->registrations, buffer, (uintptr_t)region->start, rights);
}

void wl_verbs_take_lookup(struct verbs_vc *verbs, uint64_t key)
{
	struct long_frame frame = wl_verbs_note(VERBS_KEY, key);
	struct region *region = find_region(verbs->nics, key);
	struct vc *vc = verbs->vc;
	const struct ibv_mr *mr;

	verbs->was_asked = true;
	verbs->answers = vc->paths->up->is_quiet(vc) ? 0 : verbs->answers + 1;
	if (verbs->answers > ANSWERS_MAX)
		return;
	mr = region ? register_region(verbs->nic, region) : NULL;
	frame.size = region ? region->len : 0;
	if (mr) {
		frame.head.data = region->base;
		frame.ticket = (uintptr_t)region->start;
		frame.key = mr->rkey;
		frame.window = region->access & (WEFT_ACCESS_REMOTE_READ |
						 WEFT_ACCESS_REMOTE_WRITE);
	}
	wl_vc_say(vc, &frame);
}

void wl_verbs_region_add(struct nics *nics, struct region *region)
{
	wl_hash_add(&nics->regions, &region->node);
}

/* At once if it can be, since the program's next message may bring the same key again. */
static void revoke_key(struct vc *vc, uint64_t key)
{
	struct long_frame frame = wl_verbs_note(VERBS_KEY, key), swapped = frame;
	struct iovec iov = { &swapped, sizeof(swapped) };

	long_frame_swap(&swapped);
	if (!on_verbs(vc) || !vc->paths->up->is_quiet(vc) ||
	    wl_verbs_write(vc, &iov, 1, sizeof(swapped), 0))
		wl_vc_say(vc, &frame);
}

/* Telling the peers only spares them a broken queue pair. */
void wl_verbs_region_remove(struct nics *nics, struct region *region)
{
	struct vc *vc;

	wl_hash_remove(&nics->regions, &region->node);
	if (!region->registrations)
		return;
	wl_verbs_deregister(region->registrations);
	region->registrations = NULL;
	for (uint32_t i = 0; (vc = wl_vc_next(nics->paths, &i));)
		if (vc->verbs && vc->verbs->was_asked && vc->state == VC_OPEN)
			revoke_key(vc, region->key);
}

/* A window's key is its rkey, and then the address that the device knows it by. */
bool wl_verbs_window_open(struct vc *vc, struct window *window, struct iovec buffer)
{
	uint32_t address = (uintptr_t)buffer.iov_base;
	const struct verbs_vc *verbs = vc->verbs;
	const struct ibv_mr *mr;

	if (verbs->failed || verbs->rdma_broken || buffer.iov_len < vc->path->window_min)
		return false;
	mr = wl_register(verbs->nic, &window->registration, buffer, address,
			 IBV_ACCESS_REMOTE_READ);
	if (!mr)
		return false;
	window->rdma = true;
	window->key = (uint64_t)mr->rkey << 32 | address;
	window->len = buffer.iov_len;
	return true;
}
