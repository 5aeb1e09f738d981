// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The local path between two nodes of one machine, such as containers.
 *
 * Their VC is made and closed by records like any wire VC, so the network and the job decide
 * who gets one, and nobody holds two nodes' control locks. But the callee finds the caller's
 * token in this module's table, and leaves a mailbox there before it accepts.
 */
#include <linux/moduleparam.h>

#include "job.h"
#include "mailbox.h"
#include "neighbour.h"

enum reach { REACH_MACHINE, REACH_NAMESPACE };

static const char *const reaches[] = { "machine", "namespace" };
static enum reach reach;

bool weft_neighbours_are_local(void)
{
	return READ_ONCE(reach) == REACH_MACHINE;
}

static bool is_peer_of(const struct weft_vc *one, const struct weft_vc *other)
{
	return other->peer.node == one->chan.transport->id && other->peer.id == one->number;
}

/* Under the lock of @caller, which keeps its CDM, and so its job and its node */
static bool is_calling(const struct weft_vc *caller, const struct weft_vc *callee)
{
	return caller->cdm && caller->state == WEFT_VC_CONNECTING && caller->ptag == callee->ptag &&
	       caller->cdm->job->cookie == callee->cdm->job->cookie &&
	       is_peer_of(caller, callee) && is_peer_of(callee, caller);
}

static int leave_with(struct weft_vc *caller, struct weft_vc *callee, struct weft_mailbox *mailbox)
{
	int err = -EXDEV;

	spin_lock(&caller->chan.lock);
	if (is_calling(caller, callee)) {
		weft_mailbox_name(mailbox, caller);
		weft_mailbox_name(mailbox, callee);
		/* One from an earlier attempt, whose link was lost */
		weft_mailbox_put(caller->wire.invitation);
		caller->wire.invitation = weft_mailbox_get(mailbox);
		caller->wire.inviter = callee->chan.token;
		err = 0;
	}
	spin_unlock(&caller->chan.lock);
	return err;
}

/*
 * @vc is about to accept. Returns a mailbox that the caller has been left too.
 * EXDEV: the caller is no neighbour, or none may have one.
 */
struct weft_mailbox *weft_neighbour_invite(struct weft_vc *vc, u64 peer_token)
{
	struct weft_mailbox *mailbox = ERR_PTR(-EXDEV);
	struct weft_chan *chan;

	if (!weft_neighbours_are_local())
		return mailbox;

	rcu_read_lock();
	chan = weft_chan_find_anywhere(peer_token);
	rcu_read_unlock();
	if (chan && chan->ops == vc->chan.ops)
		mailbox = weft_mailbox_create(vc->cdm, WEFT_GFP_ATOMIC);
	if (!IS_ERR(mailbox) && leave_with(weft_vc_of(chan), vc, mailbox)) {
		weft_mailbox_put(mailbox);
		mailbox = ERR_PTR(-EXDEV);
	}
	weft_chan_put(chan);
	return mailbox;
}

/* @vc has been accepted. Takes the mailbox that this very callee has left, or returns NULL. */
struct weft_mailbox *weft_neighbour_invitation(struct weft_vc *vc, u64 peer_token)
{
	struct weft_mailbox *mailbox = NULL;

	spin_lock(&vc->chan.lock);
	if (vc->wire.inviter == peer_token)
		mailbox = vc->wire.invitation;
	else
		weft_mailbox_put(vc->wire.invitation);
	vc->wire.invitation = NULL;
	spin_unlock(&vc->chan.lock);
	return mailbox;
}

static int reach_set(const char *text, const struct kernel_param *param)
{
	int value = sysfs_match_string(reaches, text);

	if (value < 0)
		return value;
	WRITE_ONCE(reach, value);
	return 0;
}

static int reach_get(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%s\n", reaches[reach]);
}

static const struct kernel_param_ops reach_ops = {
	.set = reach_set,
	.get = reach_get,
};

module_param_cb(local, &reach_ops, NULL, 0644);
MODULE_PARM_DESC(local, "how far the local path reaches: machine (the default) or namespace");
