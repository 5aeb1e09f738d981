// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The life of a VC, as far as it is the same on both paths. */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "connect.h"
#include "job.h"
#include "local.h"
#include "rma.h"
#include "stream.h"
#include "trace.h"

static struct kmem_cache *cache __ro_after_init;

int __init weft_vcs_init(void)
{
	cache = KMEM_CACHE(weft_vc, SLAB_ACCOUNT);
	return cache ? 0 : -ENOMEM;
}

void weft_vcs_exit(void)
{
	kmem_cache_destroy(cache);
}

static __flatten void vc_deliver(struct weft_chan *chan, unsigned int lane, struct weft_span *span)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (unlikely(!vc->cdm))
		return;

	if (lane == WEFT_LANE_MESSAGE)
		weft_rx_data(vc, span);
	else if (lane == WEFT_LANE_REQUEST)
		weft_rma_requests(vc, span);
	else
		weft_rma_responses(vc, span);
	if (unlikely(vc->state == WEFT_VC_DRAINING))
		chan->unsettled = true;
}

static void vc_acked(struct weft_chan *chan)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (!list_empty(&vc->wire.signals))
		weft_stream_acked(vc, chan->first.lane.una);
	if (vc->wire.rma)
		weft_rma_acked(vc);
}

static int vc_widen(struct weft_chan *chan)
{
	return weft_rma_widen(weft_vc_of(chan));
}

static void vc_settle(struct weft_chan *chan)
{
	spin_lock(&chan->node->lock);
	weft_connect_settle(weft_vc_of(chan));
	spin_unlock(&chan->node->lock);
}

static void vc_free(struct rcu_head *rcu)
{
	struct weft_vc *vc = container_of(rcu, struct weft_vc, rcu);

	weft_timer_destroy(&vc->chan.timer);
	kmem_cache_free(cache, vc);
}

static void vc_release(struct weft_chan *chan)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (vc->path == WEFT_PATH_LOCAL)
		weft_mailbox_put(vc->local.mailbox);
	else
		weft_rma_release(vc);
	weft_uncharge(chan->payer.account, WEFT_QUOTA_VCS, 1);
	weft_payer_release(&chan->payer);
	call_rcu(&vc->rcu, vc_free);
}

static const struct weft_chan_ops vc_ops = {
	.deliver = vc_deliver,
	.acked = vc_acked,
	.widen = vc_widen,
	.settle = vc_settle,
	.release = vc_release,
};

static void vc_init(struct weft_vc *vc, struct weft_id *id, u8 path)
{
	struct weft_cdm *cdm = id->cdm;

	weft_chan_init(&vc->chan, cdm->node, &vc_ops, &cdm->payer);
	vc->chan.payer.stock = &cdm->stock;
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
	if (path == WEFT_PATH_WIRE)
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
	cdm->vc_count++;
	list_add_tail(&vc->list, &vc->id->vcs);
	return 0;
}

/* Returns a connecting VC with a handle, of which its CDM has not been told. */
struct weft_vc *weft_vc_create(struct weft_id *id, u8 path, const struct in6_addr *ip, u32 peer)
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
		vc_init(vc, id, path);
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

/* Under RCU. It may be in the middle of being closed. */
struct weft_vc *weft_vc_find(struct weft_cdm *cdm, u32 handle)
{
	struct weft_vc *vc = xa_load(&cdm->vcs, WEFT_VC_INDEX(handle));

	return vc && READ_ONCE(vc->handle) == handle ? vc : NULL;
}

/* Returns it with a reference, or NULL. Under its lock it may turn out to be closed. */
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

/* Makes it the one that weft_vc_to() finds. There must be none. */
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

/* @link is NULL on the local path. */
void weft_vc_open(struct weft_vc *vc, const void *name, struct weft_link *link, u64 peer_token)
{
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_OPEN;
	memcpy(&vc->peer_name, name, sizeof(vc->peer_name));
	if (link)
		weft_chan_start(&vc->chan, link, peer_token);
	trace_weft_vc_opened(&vc->chan, vc->handle, 0);
	weft_rx_event(vc, WEFT_RX_OPEN);
	spin_unlock(&vc->chan.lock);
}

static void fail_operations(struct weft_vc *vc, int error)
{
	if (vc->path != WEFT_PATH_WIRE)
		return;
	weft_stream_fail(vc, error);
	weft_rma_fail(vc, error);
}

/* Tells its CDM, but not its peer. It may be gone afterwards if it was closed here. */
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

	if (vc->path == WEFT_PATH_LOCAL) {
		RCU_INIT_POINTER(vc->local.twin, NULL);
	} else if (vc->chan.hashed) {
		weft_chan_unhash(&vc->chan);
		weft_link_leave(&vc->wire.caller);
		weft_vc_put(vc);
	}
}

/* From here on it touches nothing of its CDM. The handle's reference is the caller's to put. */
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
	weft_sq_forget(vc);
	WRITE_ONCE(vc->chan.payer.stock, NULL);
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

/* Frees the handle. The peer hears @error, after the last byte. */
void weft_vc_close(struct weft_vc *vc, int error)
{
	detach(vc);
	if (vc->path == WEFT_PATH_LOCAL)
		weft_local_hang_up(vc, error == -ECONNABORTED ? 0 : error);
	else
		weft_connect_hang_up(vc, error);
	weft_vc_put(vc);
}

int weft_vc_close_handle(struct weft_cdm *cdm, const struct weft_vc_handle *args)
{
	struct weft_vc *vc;
	int err, farewell;

	if (args->flags & ~WEFT_CLOSE_ABORT)
		return -EINVAL;
	/* What is stuck in the send queue may be this VC's, so the close cannot be called clean. */
	farewell = weft_sq_flush(cdm) ? -ECONNABORTED : 0;
	if (args->flags)
		farewell = -ECONNRESET;
	err = weft_cdm_lock(cdm);
	if (err)
		return err;

	vc = xa_load(&cdm->vcs, WEFT_VC_INDEX(args->vc));
	if (vc && vc->handle == args->vc)
		weft_vc_close(vc, farewell);
	else
		err = -EBADF;
	weft_cdm_unlock(cdm);
	return err;
}
