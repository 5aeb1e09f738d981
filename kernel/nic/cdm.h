/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CDM_H
#define _WEFT_CDM_H

#include <linux/poll.h>
#include <linux/xarray.h>

#include "../base/map.h"
#include "../net/scope.h"
#include "node.h"

/*
 * An attached file. Killing a CDM takes it out of the node and parts it from its VCs,
 * so nothing in softirq holds a reference: the last one is dropped where it is safe
 * to sleep.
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

	/* The parts, each with its own file and its own lock. */
	struct weft_sq *sq;
	struct weft_rx *rx;
	struct weft_cq *cq;
	struct weft_pool *pool;
	struct weft_mrs *mrs;
	struct weft_dgrams *dgrams;

	refcount_t ref;
	void (*free)(struct weft_cdm *cdm);
	wait_queue_head_t wait;

	/* Under the control lock. */
	bool dead;
	struct weft_job *job;	/* NULL once the CDM has left the node */
	struct list_head list;
	struct list_head ids;
	unsigned int id_count;
	struct xarray vcs;	/* also read under RCU */
	unsigned int vc_count;
	u32 generation;		/* of the last handle */
	struct weft_scope scope;
};

static inline struct weft_cdm *weft_cdm_get(struct weft_cdm *cdm)
{
	refcount_inc(&cdm->ref);
	return cdm;
}

static inline void weft_cdm_put(struct weft_cdm *cdm)
{
	might_sleep();
	if (refcount_dec_and_test(&cdm->ref))
		cdm->free(cdm);
}

/* Takes the control lock, unless the CDM is dead. */
static inline int weft_cdm_lock(struct weft_cdm *cdm)
{
	weft_node_lock(cdm->node);
	if (!cdm->dead)
		return 0;
	weft_node_unlock(cdm->node);
	return -ESHUTDOWN;
}

static inline void weft_cdm_unlock(struct weft_cdm *cdm)
{
	weft_node_unlock(cdm->node);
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

/* @part may be in a mapping. */
static inline void weft_traffic_add(struct weft_traffic *sum, const struct weft_traffic *part)
{
	unsigned int i;

	for (i = 0; i < WEFT_PATHS; i++) {
		sum[i].tx_messages += READ_ONCE(part[i].tx_messages);
		sum[i].tx_bytes += READ_ONCE(part[i].tx_bytes);
		sum[i].rx_messages += READ_ONCE(part[i].rx_messages);
		sum[i].rx_bytes += READ_ONCE(part[i].rx_bytes);
		sum[i].puts += READ_ONCE(part[i].puts);
		sum[i].put_bytes += READ_ONCE(part[i].put_bytes);
		sum[i].gets += READ_ONCE(part[i].gets);
		sum[i].get_bytes += READ_ONCE(part[i].get_bytes);
	}
}

#endif /* _WEFT_CDM_H */
