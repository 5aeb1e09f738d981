// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Local VCs: twins that share a mailbox, which the module maps but takes no part in. */
#include <linux/highmem.h>
#include <linux/slab.h>

#include "local.h"

struct weft_mailbox {
	refcount_t ref;		/* for each VC and each mapping */
	struct weft_payer payer;
	struct weft_area area;
	struct page *bell[2];	/* of each side */
};

static void mailbox_put(struct weft_mailbox *mailbox)
{
	unsigned int side;

	if (!mailbox || !refcount_dec_and_test(&mailbox->ref))
		return;

	for (side = 0; side < ARRAY_SIZE(mailbox->bell); side++)
		if (mailbox->bell[side])
			put_page(mailbox->bell[side]);
	weft_area_free(&mailbox->area, &mailbox->payer);
	weft_payer_release(&mailbox->payer);
	kfree(mailbox);
}

static struct weft_mailbox *mailbox_create(struct weft_cdm *cdm)
{
	struct weft_mailbox *mailbox = kzalloc(sizeof(*mailbox), WEFT_GFP_USER);
	size_t size = PAGE_ALIGN(WEFT_MAILBOX_SIZE);
	int err;

	if (!mailbox)
		return ERR_PTR(-ENOMEM);

	refcount_set(&mailbox->ref, 1);
	weft_payer_copy(&mailbox->payer, &cdm->payer);
	err = weft_area_init(&mailbox->area, size) ?:
	      weft_area_grow(&mailbox->area, &mailbox->payer, size);
	if (!err)
		return mailbox;
	mailbox_put(mailbox);
	return ERR_PTR(weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err));
}

static void local_release(struct weft_chan *chan)
{
	mailbox_put(weft_vc_of(chan)->local.mailbox);
	weft_vc_release(weft_vc_of(chan));
}

/* Entries that are stuck in the send queue (ECONNABORTED) are never a local VC's. */
static void local_hang_up(struct weft_vc *vc, int error)
{
	struct weft_vc *twin;

	twin = rcu_dereference_protected(vc->local.twin,
					 lockdep_is_held(&vc->chan.transport->lock));
	if (error == -ECONNABORTED)
		error = 0;
	if (twin) {
		weft_vc_set_tally(twin, vc->has_tally ? &vc->tally : NULL);
		weft_vc_end(twin, error);
	}
	weft_vc_end(vc, error);
}

static void local_ended(struct weft_vc *vc)
{
	RCU_INIT_POINTER(vc->local.twin, NULL);
}

static const struct weft_vc_ops local_ops = {
	.chan.release = local_release,
	.hang_up = local_hang_up,
	.ended = local_ended,
};

static void open_side(struct weft_vc *vc, struct weft_vc *twin, struct weft_mailbox *mailbox)
{
	refcount_inc(&mailbox->ref);
	spin_lock(&vc->chan.lock);
	vc->local.mailbox = mailbox;
	vc->local.side = vc->accepted;
	vc->local.peer_handle = twin->handle;
	vc->peer.node = vc->chan.transport->id;
	spin_unlock(&vc->chan.lock);

	rcu_assign_pointer(vc->local.twin, twin);
	weft_vc_claim(vc);
}

/* Returns what the caller is to hear from WEFT_RX_CLOSE, or 0. */
static int pair(struct weft_vc *vc, struct weft_mailbox *mailbox)
{
	struct weft_who self = { .node = vc->peer.node, .id = vc->number };
	struct weft_id *peer = weft_id_find(vc->cdm->job, vc->peer.id);
	struct weft_vc *twin = vc, *rival;

	if (!peer || !peer->enabled)
		return -ECONNREFUSED;
	if (weft_vc_to(vc->id, &vc->peer))
		return -EALREADY;

	if (peer != vc->id) {
		twin = weft_vc_create(peer, &local_ops, WEFT_PATH_LOCAL, &vc->peer_ip, vc->number);
		if (IS_ERR(twin))
			return weft_cdm_blame(vc->cdm, WEFT_QUOTA_VCS, PTR_ERR(twin));
		twin->accepted = true;
		/* A rival was forced onto the wire, and is about to learn that it has lost. */
		rival = weft_vc_to(peer, &self);
		if (rival)
			weft_vc_unclaim(rival);
		open_side(twin, vc, mailbox);
	}
	open_side(vc, twin, mailbox);

	mailbox->bell[0] = vc->cdm->bell_page;
	mailbox->bell[1] = twin->cdm->bell_page;
	get_page(mailbox->bell[0]);
	get_page(mailbox->bell[1]);
	if (twin != vc)
		weft_vc_open(twin, &vc->id->card, NULL, 0);
	weft_vc_open(vc, &peer->card, NULL, 0);
	return 0;
}

static int dial(struct weft_cdm *cdm, const struct in6_addr *ip, struct weft_vc_connect *args,
		struct weft_mailbox *mailbox)
{
	struct weft_id *id = weft_id_own(cdm, args->id);
	struct weft_vc *vc;
	int outcome;

	if (!id || !id->enabled)
		return -ENOENT;
	vc = weft_vc_create(id, &local_ops, WEFT_PATH_LOCAL, ip, args->peer.id);
	if (IS_ERR(vc))
		return PTR_ERR(vc);

	args->vc = vc->handle;
	vc->peer.node = cdm->node->transport.id;
	outcome = pair(vc, mailbox);
	if (outcome)
		weft_vc_end(vc, outcome);
	return 0;
}

int weft_local_connect(struct weft_cdm *cdm, const struct in6_addr *ip,
		       struct weft_vc_connect *args)
{
	struct weft_mailbox *mailbox = mailbox_create(cdm);
	int err;

	if (IS_ERR(mailbox))
		return PTR_ERR(mailbox);

	err = weft_cdm_lock(cdm);
	if (!err) {
		err = dial(cdm, ip, args, mailbox);
		weft_cdm_unlock(cdm);
	}
	mailbox_put(mailbox);
	return err;
}

/* Returns the other end with a reference, or NULL. Under its lock it may turn out to be closed. */
struct weft_vc *weft_local_twin(struct weft_vc *vc)
{
	struct weft_vc *twin;

	rcu_read_lock();
	twin = rcu_dereference(vc->local.twin);
	if (twin && !refcount_inc_not_zero(&twin->chan.ref))
		twin = NULL;
	rcu_read_unlock();
	return twin;
}

static bool starved(const struct weft_mailbox *mailbox, unsigned int side)
{
	size_t at = side * WEFT_MAILBOX_SIZE / 2 + WEFT_MAILBOX_STARVED;
	u32 word;

	memcpy_from_page((char *)&word, mailbox->area.pages[at >> PAGE_SHIFT], offset_in_page(at),
			 sizeof(word));
	return word;
}

/* The WEFT_WAIT_* of an open VC, as its two processes tell it. */
u32 weft_local_waits(const struct weft_vc *vc)
{
	return (starved(vc->local.mailbox, vc->local.side) ? WEFT_WAIT_PEER : 0) |
	       (starved(vc->local.mailbox, !vc->local.side) ? WEFT_WAIT_READER : 0);
}

int weft_local_wake(struct weft_cdm *cdm, const struct weft_vc_handle *args)
{
	struct weft_vc *vc, *twin;
	bool local;

	if (args->flags)
		return -EINVAL;
	if (!args->vc) {
		weft_cdm_wake(cdm);
		return 0;
	}

	vc = weft_vc_get(cdm, args->vc);
	if (!vc)
		return -EBADF;
	local = vc->path == WEFT_PATH_LOCAL;
	twin = local ? weft_local_twin(vc) : NULL;
	weft_vc_put(vc);
	if (twin) {
		spin_lock_bh(&twin->chan.lock);
		if (twin->cdm)
			weft_cdm_wake(twin->cdm);
		spin_unlock_bh(&twin->chan.lock);
		weft_vc_put(twin);
	}
	return local ? 0 : -EOPNOTSUPP;
}

static void mailbox_released(void *mailbox)
{
	mailbox_put(mailbox);
}

static const struct weft_map_ops mailbox_map_ops = {
	.release = mailbox_released,
};

/* Under the control lock, so that the mailbox is complete. */
static int set_mapped(struct weft_vc *vc, bool mapped)
{
	int err = 0;

	spin_lock_bh(&vc->chan.transport->lock);
	if (vc->path != WEFT_PATH_LOCAL || !vc->local.mailbox)
		err = -EOPNOTSUPP;
	else if (vc->local.mapped == mapped)
		err = -EEXIST;
	else
		vc->local.mapped = mapped;
	spin_unlock_bh(&vc->chan.transport->lock);
	return err;
}

int weft_local_map(struct weft_cdm *cdm, struct weft_vc_map *args)
{
	struct weft_vc *vc = weft_vc_get(cdm, args->vc);
	struct weft_mailbox *mailbox;
	int err;

	if (!vc)
		return -EBADF;

	err = set_mapped(vc, true);
	if (!err) {
		mailbox = vc->local.mailbox;
		args->bell_offset = weft_area_size(&mailbox->area);
		args->map_size = args->bell_offset + PAGE_SIZE;
		refcount_inc(&mailbox->ref);
		err = weft_map(&mailbox->area, mailbox->bell[!vc->local.side], &mailbox_map_ops,
			       mailbox, &args->map);
		if (err)
			set_mapped(vc, false);
	}
	weft_vc_put(vc);
	return err;
}
