// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Local VCs within one node, whose two ends are made and ended under one lock. */
#include "local.h"
#include "mailbox.h"

static void local_release(struct weft_chan *chan)
{
	weft_mailbox_put(weft_vc_of(chan)->mailbox);
	weft_vc_release(weft_vc_of(chan));
}

static void local_hang_up(struct weft_vc *vc, int error)
{
	struct weft_vc *twin = weft_mailbox_twin(vc);

	if (!IS_ERR(twin)) {
		weft_vc_set_tally(twin, vc->has_tally ? &vc->tally : NULL);
		weft_vc_end(twin, error);
		weft_vc_put(twin);
	}
	weft_vc_end(vc, error);
}

static const struct weft_vc_ops local_ops = {
	.chan.release = local_release,
	.hang_up = local_hang_up,
	.ended = weft_mailbox_leave,
};

static void open_side(struct weft_vc *vc, const struct weft_id *peer, struct weft_mailbox *mailbox)
{
	vc->peer.node = vc->chan.transport->id;
	weft_vc_claim(vc);
	weft_mailbox_open(mailbox, vc, &peer->card, NULL, 0);
}

/* Returns what the caller is to hear from WEFT_RX_CLOSE, or 0. */
static int pair(struct weft_vc *vc, struct weft_mailbox *mailbox)
{
	struct weft_who self = { .node = vc->peer.node, .id = vc->number };
	struct weft_id *peer = weft_id_find(vc->cdm->job, vc->peer.id);
	struct weft_vc *twin, *rival;

	if (!peer || !peer->enabled)
		return -ECONNREFUSED;
	if (weft_vc_to(vc->id, &vc->peer))
		return -EALREADY;

	weft_mailbox_name(mailbox, vc);
	if (peer != vc->id) {
		twin = weft_vc_create(peer, &local_ops, WEFT_PATH_LOCAL, &vc->peer_ip, vc->number);
		if (IS_ERR(twin))
			return weft_cdm_blame(vc->cdm, WEFT_QUOTA_VCS, PTR_ERR(twin));
		twin->accepted = true;
		/* A rival was forced onto the wire, and is about to learn that it has lost. */
		rival = weft_vc_to(peer, &self);
		if (rival)
			weft_vc_unclaim(rival);
		weft_mailbox_name(mailbox, twin);
		open_side(twin, vc->id, mailbox);
	}
	open_side(vc, peer, mailbox);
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

static int lock_and_dial(struct weft_cdm *cdm, const struct in6_addr *ip,
			 struct weft_vc_connect *args, struct weft_mailbox *mailbox)
{
	int err = weft_cdm_lock(cdm);

	if (err)
		return err;
	err = dial(cdm, ip, args, mailbox);
	weft_cdm_unlock(cdm);
	return err;
}

int weft_local_connect(struct weft_cdm *cdm, const struct in6_addr *ip,
		       struct weft_vc_connect *args)
{
	struct weft_mailbox *mailbox = weft_mailbox_create(cdm, WEFT_GFP_USER);
	int err;

	if (IS_ERR(mailbox))
		return PTR_ERR(mailbox);

	err = weft_mailbox_fill(mailbox) ?: lock_and_dial(cdm, ip, args, mailbox);
	weft_mailbox_put(mailbox);
	return err;
}
