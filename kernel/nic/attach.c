// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making a CDM with its mapped queues, and freeing it. */
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "../transport/pool.h"
#include "attach.h"
#include "close.h"
#include "cq.h"
#include "dgram.h"
#include "member.h"
#include "mr.h"
#include "poller.h"
#include "rx.h"
#include "sq.h"

static_assert(sizeof(struct weft_bell) <= PAGE_SIZE);

/* A CDM and its parts are one allocation. */
struct whole {
	struct weft_cdm cdm;
	struct weft_sq sq ____cacheline_aligned_in_smp;
	struct weft_rx rx ____cacheline_aligned_in_smp;
	struct weft_cq cq;
	struct weft_pool pool;
	struct weft_mrs mrs ____cacheline_aligned_in_smp;
	struct weft_dgrams dgrams;
};

static bool size_valid(u32 size, u32 least, u32 most)
{
	return is_power_of_2(size) && size >= least && size <= most;
}

static int check(const struct weft_attach *args)
{
	u32 least = max_t(u32, WEFT_RING_MIN, PAGE_SIZE);

	if (args->abi && args->abi != WEFT_ABI_VERSION) {
		pr_warn_ratelimited("weft: process %d has a library for ABI %u, not %u; use the libweft and the provider that came with this module\n",
				    task_tgid_nr(current), args->abi, WEFT_ABI_VERSION);
		return -EPROTONOSUPPORT;
	}
	if (!args->abi || args->flags || !size_valid(args->sq_size, least, WEFT_RING_MAX) ||
	    !size_valid(args->rx_size, least, WEFT_RING_MAX) ||
	    !size_valid(args->cq_entries, WEFT_CQ_MIN, WEFT_CQ_MAX))
		return -EINVAL;
	return 0;
}

/*	| ctl | bell | CQ | send queue | again | receive ring | again | */
static int make_queues(struct weft_cdm *cdm, struct weft_attach *args)
{
	struct weft_area *area = &cdm->area;
	void *base;
	int err;

	args->bell_offset = PAGE_ALIGN(sizeof(struct weft_ctl));
	args->cq_offset = args->bell_offset + PAGE_SIZE;
	args->sq_offset = args->cq_offset + PAGE_ALIGN(args->cq_entries * sizeof(struct weft_cqe));
	args->rx_offset = args->sq_offset + 2 * args->sq_size;
	args->map_size = args->rx_offset + 2 * args->rx_size;

	err = weft_area_init(area, args->map_size, WEFT_GFP_USER) ?:
	      weft_area_grow(area, &cdm->payer, args->sq_offset + args->sq_size);
	if (err)
		return err;
	weft_area_repeat(area, args->sq_size);
	err = weft_area_grow(area, &cdm->payer, args->rx_size);
	if (err)
		return err;
	weft_area_repeat(area, args->rx_size);

	base = vmap(area->pages, area->count, VM_MAP, PAGE_KERNEL);
	if (!base)
		return -ENOMEM;
	cdm->ctl = base;
	cdm->bell = base + args->bell_offset;
	cdm->bell_page = area->pages[args->bell_offset >> PAGE_SHIFT];
	spin_lock_init(&cdm->cq->lock);
	cdm->cq->entries = base + args->cq_offset;
	weft_sq_init(cdm, base + args->sq_offset, args->sq_size);
	weft_rx_init(cdm, base + args->rx_offset, args->rx_size);
	return 0;
}

/* @cdm has been killed, or was never started. */
static void cdm_free(struct weft_cdm *cdm)
{
	if (cdm->ctl) {
		weft_poller_forget(cdm);
		weft_timer_destroy_sync(&cdm->sq->timer);
		weft_timer_destroy_sync(&cdm->rx->timer);
		vunmap(cdm->ctl);
	}
	weft_mrs_exit(cdm);
	weft_pool_exit(cdm->pool);
	xa_destroy(&cdm->vcs);
	weft_area_free(&cdm->area, &cdm->payer);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_CQES, cdm->cq->size);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_CDMS, 1);
	weft_payer_release(&cdm->payer);
	put_pid(cdm->pid);
	mmdrop(cdm->mm);
	put_net(cdm->node->transport.udp.net);
	kfree(container_of(cdm, struct whole, cdm));
}

static struct weft_cdm *cdm_alloc(struct weft_node *node, struct weft_account *account)
{
	struct whole *whole = kzalloc(sizeof(*whole), WEFT_GFP_USER);
	struct weft_cdm *cdm;

	if (!whole)
		return ERR_PTR(-ENOMEM);
	if (!weft_charge(account, WEFT_QUOTA_CDMS, 1)) {
		kfree(whole);
		return ERR_PTR(-EDQUOT);
	}

	cdm = &whole->cdm;
	cdm->sq = &whole->sq;
	cdm->rx = &whole->rx;
	cdm->cq = &whole->cq;
	cdm->pool = &whole->pool;
	cdm->mrs = &whole->mrs;
	cdm->dgrams = &whole->dgrams;

	get_net(node->transport.udp.net);
	cdm->node = node;
	mmgrab(current->mm);
	cdm->mm = current->mm;
	weft_payer_init(&cdm->payer, account, cdm->mm);
	cdm->pid = get_pid(task_tgid(current));
	cdm->uid = current_euid();
	get_task_comm(cdm->comm, current);
	refcount_set(&cdm->ref, 1);
	cdm->free = cdm_free;
	init_waitqueue_head(&cdm->wait);
	weft_pool_init(cdm->pool);
	INIT_LIST_HEAD(&cdm->ids);
	xa_init_flags(&cdm->vcs, XA_FLAGS_ALLOC1);
	weft_dgrams_init(cdm->dgrams);
	return cdm;
}

/* On success the CDM has taken over the caller's hold on @job. */
static int cdm_start(struct weft_cdm *cdm, struct weft_job *job, struct weft_attach *args)
{
	struct weft_node *node = cdm->node;
	int err;

	if (!weft_charge(job->account, WEFT_QUOTA_CQES, args->cq_entries))
		return -EDQUOT;
	cdm->cq->size = args->cq_entries;
	err = weft_mrs_init(cdm) ?: make_queues(cdm, args);
	if (err)
		return err;

	weft_node_lock(node);
	if (list_empty(&job->list)) {
		err = -ENOENT;
	} else {
		cdm->job = job;
		cdm->serial = ++node->serial;
		list_add_tail(&cdm->list, &node->cdms);
	}
	weft_node_unlock(node);
	return err;
}

static struct weft_cdm *cdm_create(struct weft_node *node, struct weft_attach *args)
{
	struct weft_member who = weft_member_current(node);
	struct weft_job *job = weft_job_enter(node, args->ptag, &who);
	struct weft_cdm *cdm;
	int err;

	if (IS_ERR(job))
		return ERR_CAST(job);

	args->ptag = job->ptag;
	cdm = cdm_alloc(node, job->account);
	err = IS_ERR(cdm) ? PTR_ERR(cdm) : cdm_start(cdm, job, args);
	if (!err)
		return cdm;

	if (!IS_ERR(cdm))
		weft_cdm_put(cdm);
	weft_node_lock(node);
	weft_job_leave(job);
	weft_node_unlock(node);
	return ERR_PTR(err);
}

static void cdm_unmapped(void *cdm)
{
	weft_cdm_kill(cdm);
}

static void cdm_released(void *cdm)
{
	weft_cdm_put(cdm);
}

static const struct weft_map_ops cdm_map_ops = {
	.unmapped = cdm_unmapped,
	.release = cdm_released,
};

/* The caller must kill what this returns before it puts it. */
struct weft_cdm *weft_cdm_attach(struct weft_node *node, struct weft_attach *args)
{
	int err = check(args);
	struct weft_cdm *cdm = err ? ERR_PTR(err) : cdm_create(node, args);

	if (IS_ERR(cdm))
		return cdm;

	err = weft_map(&cdm->area, NULL, &cdm_map_ops, weft_cdm_get(cdm), &args->map);
	if (err) {
		weft_cdm_kill(cdm);
		weft_cdm_put(cdm);
		return ERR_PTR(err);
	}
	args->abi = WEFT_ABI_VERSION;
	args->node = node->transport.id;
	return cdm;
}
