// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a VC, as far as it is the same on both paths. */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../base/trace.h"
#include "job.h"
#include "rx.h"
#include "vc.h"

static struct kmem_cache *cache __ro_after_init;

int __init weft_vcs_init(void)
{
	cache = KMEM_CACHE(weft_vc, SLAB_ACCOUNT | SLAB_HWCACHE_ALIGN);
	return cache ? 0 : -ENOMEM;
}

void weft_vcs_exit(void)
{
	kmem_cache_destroy(cache);
}

static const struct weft_vc_ops *ops_of(const struct weft_vc *vc)
{
	return container_of(vc->chan.ops, struct weft_vc_ops, chan);
}

static void vc_free(struct rcu_head *rcu)
{
	struct weft_vc *vc = container_of(rcu, struct weft_vc, rcu);

	weft_timer_destroy(&vc->chan.timer);
	kmem_cache_free(cache, vc);
}

/* The end of each path's release() */
void weft_vc_release(struct weft_vc *vc)
{
	weft_uncharge(vc->chan.payer.account, WEFT_QUOTA_VCS, 1);
	weft_payer_release(&vc->chan.payer);
	call_rcu(&vc->rcu, vc_free);
}

static void vc_init(struct weft_vc *vc, struct weft_id *id, const struct weft_vc_ops *ops, u8 path)
{
	struct weft_cdm *cdm = id->cdm;

	weft_chan_init(&vc->chan, &cdm->node->transport, &ops->chan, &cdm->payer);
	vc->chan.payer.pool = cdm->pool;
	vc->chan.dscp = id->dscp;
	vc->cdm = cdm;
	vc->state = WEFT_VC_CONNECTING;
	vc->path = path;
	vc->counter = id->counter;
	INIT_LIST_HEAD(&vc->rx_wait);
	vc->number = id->number;
	vc->ptag = cdm->job->ptag;
	vc->uid = cdm->uid;
	vc->id = id;
	RB_CLEAR_NODE(&vc->tree);
	INIT_LIST_HEAD(&vc->wire.signals);
}

static int give_handle(struct weft_cdm *cdm, struct weft_vc *vc)
{
	u32 index;
	int err = xa_alloc(&cdm->vcs, &index, vc, XA_LIMIT(1, WEFT_VC_INDEX(U32_MAX)),
			   WEFT_GFP_ATOMIC);

	if (err)
		return err == -EBUSY ? -ENOSPC : err;
	WRITE_ONCE(vc->handle, ++cdm->generation << WEFT_VC_INDEX_BITS | index);
	if (index < WEFT_TALLIES)
		cdm->ctl->tallies[index] = (struct weft_tally){};
	cdm->vc_count++;
	list_add_tail(&vc->list, &vc->id->vcs);
	return 0;
}

/* Returns a connecting VC with a handle, of which its CDM has not been told. */
struct weft_vc *weft_vc_create(struct weft_id *id, const struct weft_vc_ops *ops, u8 path,
			       const struct in6_addr *ip, u32 peer)
{
	struct weft_cdm *cdm = id->cdm;
	int err = weft_cdm_charge(cdm, WEFT_QUOTA_VCS, 1);
	struct mem_cgroup *old;
	struct weft_vc *vc;

	if (err)
		return ERR_PTR(err);

	old = set_active_memcg(cdm->payer.memcg);
	vc = kmem_cache_zalloc(cache, WEFT_GFP_ATOMIC);
	if (vc) {
		vc_init(vc, id, ops, path);
		vc->peer_ip = *ip;
		vc->peer.id = peer;
		err = give_handle(cdm, vc);
	}
	set_active_memcg(old);

	if (!vc) {
		weft_uncharge(cdm->payer.account, WEFT_QUOTA_VCS, 1);
		return ERR_PTR(-ENOMEM);
	}
	if (err) {
		weft_vc_put(vc);
		return ERR_PTR(err);
	}
	return vc;
}

/* Under the control lock, or under RCU, when the VC may be in the middle of being closed. */
struct weft_vc *weft_vc_find(struct weft_cdm *cdm, u32 handle)
{
	struct weft_vc *vc = xa_load(&cdm->vcs, WEFT_VC_INDEX(handle));

	return vc && READ_ONCE(vc->handle) == handle ? vc : NULL;
}

/* Returns the VC with a reference, or NULL. Under its lock it may turn out to be closed. */
struct weft_vc *weft_vc_get(struct weft_cdm *cdm, u32 handle)
{
	struct weft_vc *vc;

	rcu_read_lock();
	vc = weft_vc_find(cdm, handle);
	if (vc && !refcount_inc_not_zero(&vc->chan.ref))
		vc = NULL;
	rcu_read_unlock();
	return vc;
}

static int cmp_peer(const void *peer, const struct rb_node *node)
{
	return weft_who_cmp(peer, &rb_entry(node, struct weft_vc, tree)->peer);
}

static bool vc_less(struct rb_node *a, const struct rb_node *b)
{
	return cmp_peer(&rb_entry(a, struct weft_vc, tree)->peer, b) < 0;
}

struct weft_vc *weft_vc_to(const struct weft_id *id, const struct weft_who *peer)
{
	return rb_entry_safe(rb_find(peer, &id->vcs_by_peer, cmp_peer), struct weft_vc, tree);
}

/* Makes @vc the one that weft_vc_to() finds for its peer. There must be no other. */
void weft_vc_claim(struct weft_vc *vc)
{
	rb_add(&vc->tree, &vc->id->vcs_by_peer, vc_less);
}

void weft_vc_unclaim(struct weft_vc *vc)
{
	if (RB_EMPTY_NODE(&vc->tree))
		return;
	rb_erase(&vc->tree, &vc->id->vcs_by_peer);
	RB_CLEAR_NODE(&vc->tree);
}

/* @link is NULL within a node. */
void weft_vc_open(struct weft_vc *vc, const struct weft_card *card, struct weft_link *link,
		  u64 peer_token)
{
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_OPEN;
	vc->peer_card = *card;
	if (link)
		weft_chan_start(&vc->chan, link, vc->wire.caller.locals, peer_token);
	trace_weft_vc_opened(&vc->chan, vc->handle, 0);
	weft_rx_event(vc, WEFT_RX_OPEN);
	spin_unlock(&vc->chan.lock);
}

/* @tally may be in a mapping. NULL: the end that has closed left none. */
void weft_vc_set_tally(struct weft_vc *vc, const struct weft_tally *tally)
{
	spin_lock(&vc->chan.lock);
	vc->has_tally = tally;
	if (tally) {
		vc->tally.sent = READ_ONCE(tally->sent);
		vc->tally.taken = READ_ONCE(tally->taken);
	}
	spin_unlock(&vc->chan.lock);
}

static void fail_operations(struct weft_vc *vc, int error)
{
	if (ops_of(vc)->fail)
		ops_of(vc)->fail(vc, error);
}

/* Tells the CDM, but not the peer. A VC that was closed here may be gone afterwards. */
void weft_vc_end(struct weft_vc *vc, int error)
{
	if (vc->state == WEFT_VC_ENDED)
		return;

	weft_vc_unclaim(vc);
	if (vc->state == WEFT_VC_LINGERING)
		list_del(&vc->list);

	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_ENDED;
	vc->error = error;
	weft_chan_stop(&vc->chan);
	trace_weft_vc_ended(&vc->chan, vc->handle, error);
	if (vc->cdm) {
		fail_operations(vc, error ?: -EPIPE);
		weft_rx_event(vc, WEFT_RX_CLOSE);
	}
	spin_unlock(&vc->chan.lock);
	ops_of(vc)->ended(vc);
}

/* Afterwards the VC touches nothing of its CDM. The caller puts the handle's reference. */
static void detach(struct weft_vc *vc)
{
	struct weft_cdm *cdm = vc->cdm;

	weft_vc_unclaim(vc);
	list_del(&vc->list);
	vc->id = NULL;
	xa_erase(&cdm->vcs, WEFT_VC_INDEX(vc->handle));
	cdm->vc_count--;

	spin_lock(&vc->chan.lock);
	fail_operations(vc, -ECANCELED);
	weft_rx_forget(vc);
	WRITE_ONCE(vc->chan.payer.pool, NULL);
	vc->cdm = NULL;
	spin_unlock(&vc->chan.lock);
}

/* Undoes weft_vc_create(), and the start of a connect. */
void weft_vc_discard(struct weft_vc *vc)
{
	detach(vc);
	weft_vc_end(vc, 0);
	weft_vc_put(vc);
}

/*
 * Frees the handle. The peer hears @error, after the last byte. @otherwise is the tally
 * of a VC that has no place of its own for one.
 */
void weft_vc_close(struct weft_vc *vc, int error, const struct weft_tally *otherwise)
{
	u32 index = WEFT_VC_INDEX(vc->handle);

	/* Entries that are stuck in the send queue are never a local VC's. */
	if (error == -ECONNABORTED && vc->path == WEFT_PATH_LOCAL)
		error = 0;
	weft_vc_set_tally(vc, index < WEFT_TALLIES ? &vc->cdm->ctl->tallies[index] : otherwise);
	detach(vc);
	ops_of(vc)->hang_up(vc, error);
	weft_vc_put(vc);
}
