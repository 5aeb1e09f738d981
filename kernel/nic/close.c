// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Closing a region, a VC, a range of ids or a whole CDM. The last three first drain the send
 * queue, since what a process has written there counts as sent.
 */
#include "close.h"
#include "dgram.h"
#include "job.h"
#include "move_call.h"
#include "mr.h"
#include "sq.h"
#include "vc.h"

#define RELEASE_BUDGET	64

int weft_close_mr(struct weft_cdm *cdm, const struct weft_mr_key *args)
{
	bool in_use = false;
	int err = weft_mr_close(cdm, args->key, &in_use);

	if (in_use)
		weft_moves_withdraw_closed(cdm);
	return err;
}

/* Returns what the peers are to hear: a close is not clean if entries are stuck in the queue. */
static int finish_sends(struct weft_cdm *cdm)
{
	return weft_sq_finish(cdm) ? -ECONNABORTED : 0;
}

int weft_close_vc(struct weft_cdm *cdm, const struct weft_vc_handle *args)
{
	struct weft_vc *vc;
	int err, farewell;

	if (args->flags & ~WEFT_CLOSE_ABORT)
		return -EINVAL;
	farewell = finish_sends(cdm);
	vc = weft_vc_get(cdm, args->vc);
	if (vc) {
		weft_moves_withdraw(vc);
		weft_vc_put(vc);
	}
	err = weft_cdm_lock(cdm);
	if (err)
		return err;

	vc = weft_vc_find(cdm, args->vc);
	if (vc)
		weft_vc_close(vc, args->flags ? -ECONNRESET : farewell, &cdm->ctl->tallies[0]);
	weft_cdm_unlock(cdm);
	return vc ? 0 : -EBADF;
}

/*
 * Does a bounded part of freeing @id, so call this, with pauses, for as long as the id
 * is there. The peers of its VCs hear @error.
 */
static void release_id(struct weft_id *id, int error)
{
	struct weft_vc *vc;
	int budget;

	for (budget = RELEASE_BUDGET; budget; budget--) {
		vc = list_first_entry_or_null(&id->vcs, struct weft_vc, list);
		if (vc) {
			weft_vc_close(vc, error, NULL);
		} else if (!weft_dgram_release_one(id)) {
			weft_id_destroy(id);
			return;
		}
	}
}

int weft_close_ids(struct weft_cdm *cdm, const struct weft_id_range *range)
{
	u32 number = range->base;
	struct weft_id *id;
	int err, farewell;

	farewell = finish_sends(cdm);
	err = weft_cdm_lock(cdm);
	if (err)
		return err;

	err = weft_id_mark_closing(cdm, range);
	/* If the CDM dies in a pause, its killer does the rest. */
	while (!err && !cdm->dead && number - range->base < range->count) {
		id = weft_id_find_closing(cdm, number);
		if (id)
			release_id(id, farewell);
		else
			number++;
		weft_node_pause(cdm->node);
	}
	weft_cdm_unlock(cdm);
	return err;
}

/*
 * Several tasks may kill a CDM at once, and it is dead when any of them returns. This
 * can sleep, but waits for no other task, since the caller may hold its mmap lock.
 */
void weft_cdm_kill(struct weft_cdm *cdm)
{
	struct weft_node *node = cdm->node;

	weft_sq_close(cdm);
	weft_node_lock(node);
	WRITE_ONCE(cdm->dead, true);
	WRITE_ONCE(cdm->ctl->dead, 1);
	while (!list_empty(&cdm->ids)) {
		release_id(list_first_entry(&cdm->ids, struct weft_id, list), -ECONNRESET);
		weft_node_pause(node);
	}
	while (weft_dgram_discard_one(cdm))
		weft_node_pause(node);

	if (cdm->job) {
		weft_traffic_add(node->retired, cdm->ctl->traffic);
		list_del(&cdm->list);
		weft_job_leave(cdm->job);
		cdm->job = NULL;
	}
	weft_node_unlock(node);

	weft_mrs_close(cdm);
	wake_up_interruptible_all(&cdm->wait);
}
