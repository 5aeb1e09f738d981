// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The checks on a local peer's access to an offer. Whatever its owner writes there names only
 * the owner's own memory. The letters are those of uapi/weft_queues.h.
 */
#include "offer.h"

static struct weft_offer *offer_of(struct weft_cdm *cdm, const struct weft_rma *rma)
{
	return &cdm->ctl->offers[rma->key % WEFT_OFFERS];
}

static atomic_t *users_of(struct weft_offer *offer)
{
	return (atomic_t *)&offer->users;
}

static bool stands(struct weft_offer *offer, u32 vc, u64 key)
{
	/* Pairs with the release in wl_offer_open(). */
	return key && smp_load_acquire(&offer->key) == key && READ_ONCE(offer->vc) == vc;
}

static int check(const struct weft_offer *offer, const struct weft_rma *rma, u64 *at)
{
	u32 base = READ_ONCE(offer->base), len = READ_ONCE(offer->len);
	u64 start = rma->addr - base;

	if (!(READ_ONCE(offer->flags) & (rma->op == WEFT_RMA_PUT ? WEFT_MR_WRITE : WEFT_MR_READ)))
		return -EACCES;
	if (rma->addr < base || start > len || rma->span > len - start)
		return -ERANGE;
	*at = READ_ONCE(offer->start) + start + rma->offset;
	return 0;
}

/* As weft_mr_find(), for the peer of the handle @vc. Follow success with weft_offer_leave(). */
int weft_offer_enter(struct weft_cdm *cdm, u32 vc, const struct weft_rma *rma,
		     struct weft_cursor *cursor)
{
	struct weft_offer *offer = offer_of(cdm, rma);
	int err;

	/* Looking first lets no peer keep the owner waiting. */
	if (cdm->mrs->closed || !stands(offer, vc, rma->key))
		return -ENOKEY;
	*cursor = (struct weft_cursor){
		.walk = WEFT_SPACE_WALK(&cdm->mrs->space),
		.left = rma->len,
		.write = rma->op == WEFT_RMA_PUT,
	};
	atomic_inc(users_of(offer));
	smp_mb__after_atomic(); /* H, pairs with G */
	err = stands(offer, vc, rma->key) ? check(offer, rma, &cursor->at) : -ENOKEY;
	if (err)
		weft_offer_leave(cdm, rma);
	return err;
}

void weft_offer_leave(struct weft_cdm *cdm, const struct weft_rma *rma)
{
	atomic_dec_return_release(users_of(offer_of(cdm, rma)));
}
