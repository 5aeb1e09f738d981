/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CDM_H
#define _WEFT_CDM_H

#include <linux/llist.h>
#include <linux/poll.h>
#include <linux/xarray.h>

#include "cq.h"
#include "map.h"
#include "node.h"
#include "rx.h"
#include "sq.h"
#include "wire/stock.h"

struct weft_job;

/*
 * An attached file. Killing it takes it out of the node and parts it from its
 * VCs, so nothing in softirq holds a reference: the last one is dropped where it
 * is safe to sleep.
 */
struct weft_cdm {
	/* Constant. */
	struct weft_node *node;	/* its namespace is held */
	struct mm_struct *mm;
	struct weft_ctl *ctl;
	struct weft_bell *bell;
	struct page *bell_page;
	struct weft_payer payer;
	struct weft_area area;
	struct pid *pid;
	kuid_t uid;
	u64 serial;
	char comm[TASK_COMM_LEN];

	refcount_t ref;
	wait_queue_head_t wait;
	bool polled;		/* these two are the poller's */
	bool ever_polled;

	struct weft_sq sq ____cacheline_aligned_in_smp;
	struct weft_rx rx ____cacheline_aligned_in_smp;
	struct weft_cq cq;
	struct weft_stock stock;

	rwlock_t mr_lock ____cacheline_aligned_in_smp;	/* read-held while a region is touched */
	atomic_t mr_writers;	/* that wait for it */
	struct rb_root mrs;
	unsigned int mr_count;
	bool mrs_closed;
	struct llist_head spent;	/* pins to release, where it is safe to sleep */
	struct delayed_work reaper;

	/* Under node->lock. */
	bool dead;
	struct weft_job *job;	/* NULL once it has left the node */
	struct list_head list;
	struct list_head ids;
	unsigned int id_count;
	struct xarray vcs;	/* also read under RCU */
	unsigned int vc_count;
	u32 generation;
	struct rb_root posts;
	unsigned int post_count;
	struct list_head wildcards;	/* those for any id */
	struct list_head parked;
	struct list_head ended;
	u32 ended_count;
};

struct weft_cdm *weft_cdm_attach(struct weft_node *node, struct weft_attach *args);
void weft_cdm_kill(struct weft_cdm *cdm);
void weft_cdm_put(struct weft_cdm *cdm);
__poll_t weft_cdm_poll(struct weft_cdm *cdm);
void weft_traffic_add(struct weft_traffic *sum, const struct weft_traffic *part);

static inline struct weft_cdm *weft_cdm_get(struct weft_cdm *cdm)
{
	refcount_inc(&cdm->ref);
	return cdm;
}

/* Takes node->lock, unless the CDM is dead. */
static inline int weft_cdm_lock(struct weft_cdm *cdm)
{
	spin_lock_bh(&cdm->node->lock);
	if (!cdm->dead)
		return 0;
	spin_unlock_bh(&cdm->node->lock);
	return -ESHUTDOWN;
}

static inline void weft_cdm_unlock(struct weft_cdm *cdm)
{
	spin_unlock_bh(&cdm->node->lock);
}

static inline void weft_cdm_wake(struct weft_cdm *cdm)
{
	if (wq_has_sleeper(&cdm->wait))
		wake_up_interruptible_poll(&cdm->wait, EPOLLIN | EPOLLRDNORM);
}

/* Passes @err through. If it is EDQUOT, the caller will learn that @quota is the cause. */
static inline int weft_cdm_blame(struct weft_cdm *cdm, unsigned int quota, int err)
{
	if (err == -EDQUOT)
		WRITE_ONCE(cdm->ctl->quota_hit, quota);
	return err;
}

static inline int weft_cdm_charge(struct weft_cdm *cdm, unsigned int quota, u64 amount)
{
	return weft_charge(cdm->payer.account, quota, amount) ? 0 :
	       weft_cdm_blame(cdm, quota, -EDQUOT);
}

#endif /* _WEFT_CDM_H */
