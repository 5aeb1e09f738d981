// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints' ids, and blocks of them. */
#include <stdlib.h>

#include "domain.h"

enum id_state {
	ID_SPARE,
	ID_USED,
	ID_LOST,	/* see wl_ep_return_id() */
};

struct id_block {
	struct link link;
	uint32_t base;
	uint32_t count;
	uint32_t users;
	uint8_t state[];	/* enum id_state */
};

static struct id_block *block_with(struct weft_domain *domain, uint32_t id)
{
	struct id_block *block = list_first(&domain->blocks, struct id_block);

	while (block && id - block->base >= block->count)
		block = list_after(&domain->blocks, block);
	return block;
}

int weft_ids_alloc(struct weft_domain *domain, uint32_t *base, uint32_t count)
{
	struct id_block *block;
	int err;

	if (!domain || !base || !count || count > WEFT_BLOCK_MAX)
		return -EINVAL;
	block = calloc(1, sizeof(*block) + count);
	if (!block)
		return -ENOMEM;
	err = wl_ids_alloc(&domain->device, base, count);
	if (err) {
		free(block);
		return err;
	}

	block->base = *base;
	block->count = count;
	wl_lock(domain);
	list_append(&domain->blocks, &block->link);
	domain->objects++;
	return wl_leave(domain, 0);
}

int weft_ids_free(struct weft_domain *domain, uint32_t base)
{
	struct id_block *block;

	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	block = block_with(domain, base);
	if (!block || block->base != base)
		return wl_leave(domain, -ENOENT);
	if (block->users)
		return wl_leave(domain, -EBUSY);

	for (uint32_t first = 0, end; first < block->count; first = end + 1) {
		for (end = first; end < block->count && block->state[end] == ID_SPARE; end++)
			;
		if (end > first)
			wl_ids_free(&domain->device, base + first, end - first);
	}
	list_remove(&domain->blocks, &block->link);
	domain->objects--;
	free(block);
	return wl_leave(domain, 0);
}

int wl_ep_take_id(struct weft_ep *ep, bool in_block)
{
	const struct device *device = &ep->domain->device;
	struct id_block *block;
	uint8_t *state;
	int err;

	if (!in_block)
		return wl_ids_alloc(device, &ep->name.id, 1);

	block = block_with(ep->domain, ep->name.id);
	if (!block)
		return -ENOENT;
	state = &block->state[ep->name.id - block->base];
	err = *state == ID_SPARE ? 0 : wl_ids_alloc(device, &ep->name.id, 1);
	if (err)
		return err;
	*state = ID_USED;
	block->users++;
	ep->block = block;
	return 0;
}

/* Only freeing an id disables it. So a block's is taken again, if nobody is quicker. */
void wl_ep_return_id(struct weft_ep *ep)
{
	const struct device *device = &ep->domain->device;
	struct id_block *block = ep->block;

	wl_ids_free(device, ep->name.id, 1);
	if (!block)
		return;
	block->users--;
	block->state[ep->name.id - block->base] =
		wl_ids_alloc(device, &ep->name.id, 1) ? ID_LOST : ID_SPARE;
}
