// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making and withdrawing offers. The letters are those of uapi/weft_queues.h. */
#include <sched.h>

#include "path/local/local.h"

#define SPINS_MAX	16384

_Static_assert(WEFT_OFFERS == 32, "paths.local.offers has a bit for each");

uint32_t wl_offer_open(struct vc *vc, struct iovec bytes, size_t base, uint32_t flags)
{
	struct paths *paths = vc->paths;
	struct weft_offer *offer;
	uint32_t index, key;

	if (paths->local.offers == UINT32_MAX || base + bytes.iov_len > UINT32_MAX)
		return 0;
	index = __builtin_ctz(~paths->local.offers);
	paths->local.offers |= 1U << index;
	key = (++paths->local.offered * WEFT_OFFERS + index) | 1U << 31;

	offer = &paths->device.ctl->offers[index];
	offer->vc = vc->handle;
	offer->flags = flags;
	offer->start = (uintptr_t)bytes.iov_base;
	offer->base = base;
	offer->len = bytes.iov_len;
	store_release(&offer->key, key);
	return key;
}

/* A user is in the module, and has only a few pages left to copy. */
void wl_offer_close(struct paths *paths, uint32_t key)
{
	struct weft_offer *offer = &paths->device.ctl->offers[key % WEFT_OFFERS];

	store_relaxed(&offer->key, 0);
	full_barrier();	/* G */
	for (unsigned int spins = 0; load_acquire(&offer->users); spins++)
		if (spins > SPINS_MAX)
			sched_yield();
	paths->local.offers &= ~(1U << key % WEFT_OFFERS);
}
