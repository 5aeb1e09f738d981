// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The local path: twin VCs share a mailbox, which the module maps but takes no part in.
 * They may be on two nodes, so each writes only its own end, and finds the other under RCU.
 */
#include <linux/highmem.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "mailbox.h"

#define SIZE	PAGE_ALIGN(WEFT_MAILBOX_SIZE)

struct end {
	struct weft_vc __rcu *vc;	/* while that is open */
	struct page *bell;
	u32 handle;
	bool left;
	bool mapped;
	bool has_farewell;
	struct weft_record farewell;	/* a neighbour's CLOSE */
};

struct weft_mailbox {
	refcount_t ref;		/* for each VC and each mapping */
	struct weft_payer payer;
	struct mutex filling;	/* guards these two */
	bool filled;		/* @area has all its pages */
	struct weft_area area;
	spinlock_t lock;	/* for the farewells: an end that opens finds one, or is found */
	struct end end[2];	/* by the VC's @accepted */
};

struct weft_mailbox *weft_mailbox_get(struct weft_mailbox *mailbox)
{
	refcount_inc(&mailbox->ref);
	return mailbox;
}

void weft_mailbox_put(struct weft_mailbox *mailbox)
{
	unsigned int side;

	if (!mailbox || !refcount_dec_and_test(&mailbox->ref))
		return;

	for (side = 0; side < ARRAY_SIZE(mailbox->end); side++)
		if (mailbox->end[side].bell)
			put_page(mailbox->end[side].bell);
	weft_area_free(&mailbox->area, &mailbox->payer);
	weft_payer_release(&mailbox->payer);
	kfree(mailbox);
}

/* It has no pages yet, since those of a softirq would pass the memory cgroup's limit. */
struct weft_mailbox *weft_mailbox_create(struct weft_cdm *cdm, gfp_t gfp)
{
	struct mem_cgroup *old = set_active_memcg(cdm->payer.memcg);
	struct weft_mailbox *mailbox = kzalloc(sizeof(*mailbox), gfp);
	int err = -ENOMEM;

	if (mailbox) {
		refcount_set(&mailbox->ref, 1);
		weft_payer_copy(&mailbox->payer, &cdm->payer);
		mutex_init(&mailbox->filling);
		spin_lock_init(&mailbox->lock);
		err = weft_area_init(&mailbox->area, SIZE, gfp) ?:
		      weft_area_charge(&mailbox->area, &mailbox->payer, SIZE);
	}
	set_active_memcg(old);
	if (!err)
		return mailbox;
	weft_mailbox_put(mailbox);
	return ERR_PTR(weft_cdm_blame(cdm, WEFT_QUOTA_BYTES, err));
}

/* Gives it its pages, at the calling process's expense, unless it has them. */
int weft_mailbox_fill(struct weft_mailbox *mailbox)
{
	int err = mutex_lock_killable(&mailbox->filling);

	if (err)
		return err;
	err = weft_area_fill(&mailbox->area, SIZE - weft_area_size(&mailbox->area));
	smp_store_release(&mailbox->filled, !err); /* pairs with weft_mailbox_waits() */
	mutex_unlock(&mailbox->filling);
	return err;
}

static struct end *own_end(struct weft_mailbox *mailbox, const struct weft_vc *vc)
{
	return &mailbox->end[vc->accepted];
}

/* An id that has called itself is both ends. */
static struct end *far_end(struct weft_mailbox *mailbox, const struct weft_vc *vc)
{
	return &mailbox->end[!vc->accepted && mailbox->end[1].bell];
}

/* Both ends are named before either opens. @vc has its CDM, by either of its locks. */
void weft_mailbox_name(struct weft_mailbox *mailbox, const struct weft_vc *vc)
{
	struct end *end = own_end(mailbox, vc);

	end->handle = vc->handle;
	end->bell = vc->cdm->bell_page;
	get_page(end->bell);
}

/* As weft_vc_open(), but on the local path. */
void weft_mailbox_open(struct weft_mailbox *mailbox, struct weft_vc *vc,
		       const struct weft_card *card, struct weft_link *link, u64 peer_token)
{
	spin_lock(&vc->chan.lock);
	WRITE_ONCE(vc->path, WEFT_PATH_LOCAL);
	vc->peer_handle = far_end(mailbox, vc)->handle;
	smp_store_release(&vc->mailbox, weft_mailbox_get(mailbox)); /* see weft_mailbox_twin() */
	spin_unlock(&vc->chan.lock);

	weft_vc_open(vc, card, link, peer_token);
	rcu_assign_pointer(own_end(mailbox, vc)->vc, vc);
}

/* @vc has ended. */
void weft_mailbox_leave(struct weft_vc *vc)
{
	if (!vc->mailbox)
		return;
	WRITE_ONCE(own_end(vc->mailbox, vc)->left, true);
	RCU_INIT_POINTER(own_end(vc->mailbox, vc)->vc, NULL);
}

/*
 * Returns the other end with a reference. Under its lock it may turn out to be closed.
 * EPIPE: either has ended. EAGAIN: the other has yet to open, or is just ending.
 */
struct weft_vc *weft_mailbox_twin(struct weft_vc *vc)
{
	struct weft_mailbox *mailbox = smp_load_acquire(&vc->mailbox); /* see weft_mailbox_open() */
	struct weft_vc *twin;

	if (!mailbox || READ_ONCE(mailbox->end[0].left) || READ_ONCE(mailbox->end[1].left))
		return ERR_PTR(-EPIPE);

	rcu_read_lock();
	twin = rcu_dereference(far_end(mailbox, vc)->vc);
	if (!twin || !refcount_inc_not_zero(&twin->chan.ref))
		twin = ERR_PTR(-EAGAIN);
	rcu_read_unlock();
	return twin;
}

/* A neighbour's CLOSE does not wait for the network, which may have gone with its container. */
void weft_mailbox_bid_farewell(struct weft_vc *vc, const struct weft_record *close)
{
	struct end *end = own_end(vc->mailbox, vc);
	struct weft_vc *twin;

	if (end->has_farewell)
		return;
	spin_lock(&vc->mailbox->lock);
	end->farewell = *close;
	end->has_farewell = true;
	spin_unlock(&vc->mailbox->lock);

	twin = weft_mailbox_twin(vc);
	if (IS_ERR(twin))
		return;
	spin_lock(&twin->chan.lock);
	if (twin->chan.running)
		weft_chan_settle_by(&twin->chan, weft_now());
	spin_unlock(&twin->chan.lock);
	weft_vc_put(twin);
}

/* The other end's, or NULL */
const struct weft_record *weft_mailbox_farewell(const struct weft_vc *vc)
{
	const struct end *end = far_end(vc->mailbox, vc);
	const struct weft_record *close;

	spin_lock(&vc->mailbox->lock);
	close = end->has_farewell ? &end->farewell : NULL;
	spin_unlock(&vc->mailbox->lock);
	return close;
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
u32 weft_mailbox_waits(const struct weft_vc *vc)
{
	if (!smp_load_acquire(&vc->mailbox->filled)) /* pairs with weft_mailbox_fill() */
		return 0;
	return (starved(vc->mailbox, vc->accepted) ? WEFT_WAIT_PEER : 0) |
	       (starved(vc->mailbox, !vc->accepted) ? WEFT_WAIT_READER : 0);
}

int weft_mailbox_wake(struct weft_cdm *cdm, const struct weft_vc_handle *args)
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
	local = READ_ONCE(vc->path) == WEFT_PATH_LOCAL;
	twin = weft_mailbox_twin(vc);
	weft_vc_put(vc);
	if (!IS_ERR(twin)) {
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
	weft_mailbox_put(mailbox);
}

static const struct weft_map_ops mailbox_map_ops = {
	.release = mailbox_released,
};

/* Under the control lock, so that the VC has finished opening. */
static int set_mapped(struct weft_vc *vc, bool mapped)
{
	int err = 0;

	spin_lock_bh(&vc->chan.transport->lock);
	if (!vc->mailbox)
		err = -EOPNOTSUPP;
	else if (own_end(vc->mailbox, vc)->mapped == mapped)
		err = -EEXIST;
	else
		own_end(vc->mailbox, vc)->mapped = mapped;
	spin_unlock_bh(&vc->chan.transport->lock);
	return err;
}

int weft_mailbox_map(struct weft_cdm *cdm, struct weft_vc_map *args)
{
	struct weft_vc *vc = weft_vc_get(cdm, args->vc);
	struct weft_mailbox *mailbox;
	int err;

	if (!vc)
		return -EBADF;

	err = set_mapped(vc, true);
	if (!err) {
		mailbox = vc->mailbox;
		args->bell_offset = SIZE;
		args->map_size = SIZE + PAGE_SIZE;
		err = weft_mailbox_fill(mailbox) ?:
		      weft_map(&mailbox->area, far_end(mailbox, vc)->bell, &mailbox_map_ops,
			       weft_mailbox_get(mailbox), &args->map);
		if (err)
			set_mapped(vc, false);
	}
	weft_vc_put(vc);
	return err;
}
