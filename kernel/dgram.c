// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Datagrams as their poster sees them: post, cancel, wait and collect. */
#include <linux/slab.h>

#include "dgram.h"

static struct weft_dgram *post_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weft_dgram, by_post);
}

static int cmp_post(const void *post, const struct rb_node *node)
{
	u64 a = *(const u64 *)post, b = post_of(node)->post;

	return a < b ? -1 : a > b;
}

static int cmp_posts(struct rb_node *a, const struct rb_node *b)
{
	return cmp_post(&post_of(a)->post, b);
}

static u8 state_for(int error)
{
	switch (error) {
	case 0:
		return WEFT_DGRAM_COMPLETED;
	case -ECONNREFUSED:
	case -ENOPROTOOPT:
	case -EPROTONOSUPPORT:
	case -EKEYREJECTED:
		return WEFT_DGRAM_REFUSED;
	case -ECANCELED:
	case -ECONNRESET:
		return WEFT_DGRAM_TERMINATED;
	}
	return WEFT_DGRAM_TIMED_OUT;
}

void weft_dgram_end(struct weft_dgram *dgram, int error)
{
	struct weft_cdm *cdm = dgram->cdm;

	dgram->state = state_for(error);
	dgram->error = error;
	if (error)
		dgram->len = 0;
	else
		weft_stat(cdm->node, WEFT_STAT_DGRAMS);
	weft_link_leave(&dgram->caller);
	list_move_tail(&dgram->queue, &cdm->ended);
	WRITE_ONCE(cdm->ctl->dgrams_ready, ++cdm->ended_count);
	weft_cdm_wake(cdm);
}

static void cancel(struct weft_dgram *dgram)
{
	weft_exchange_withdraw(dgram);
	weft_dgram_end(dgram, -ECANCELED);
}

static void leave_id(struct weft_dgram *dgram)
{
	if (!dgram->id)
		return;
	list_del(&dgram->list);
	weft_exchange_forget(dgram);
	dgram->id = NULL;
}

static void destroy(struct weft_dgram *dgram)
{
	struct weft_cdm *cdm = dgram->cdm;

	rb_erase(&dgram->by_post, &cdm->posts);
	cdm->post_count--;
	list_del(&dgram->queue);
	if (dgram->state != WEFT_DGRAM_PENDING)
		WRITE_ONCE(cdm->ctl->dgrams_ready, --cdm->ended_count);
	leave_id(dgram);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_DGRAMS, 1);
	kfree(dgram);
}

/* Parts an id that is being freed from one of its datagrams. Returns false if it has none. */
bool weft_dgram_release_one(struct weft_id *id)
{
	struct weft_dgram *dgram = list_first_entry_or_null(&id->posts, struct weft_dgram, list);

	if (!RB_EMPTY_ROOT(&id->parked)) {
		weft_exchange_turn_away(id);
		return true;
	}
	if (!dgram)
		return false;
	if (dgram->state == WEFT_DGRAM_PENDING)
		cancel(dgram);
	leave_id(dgram);
	return true;
}

/* The same for a dead CDM that has no ids left. */
bool weft_dgram_discard_one(struct weft_cdm *cdm)
{
	if (RB_EMPTY_ROOT(&cdm->posts))
		return false;
	destroy(post_of(cdm->posts.rb_node));
	return true;
}

static int check_post(const struct weft_dgram_post *args, struct in6_addr *ip)
{
	if (args->flags & ~WEFT_DGRAM_WILDCARD)
		return -EINVAL;
	if (args->len > WEFT_DGRAM_MAX)
		return -EMSGSIZE;
	if (!(args->flags & WEFT_DGRAM_WILDCARD))
		return weft_addr_check(&args->peer, ip);
	return memchr_inv(&args->peer, 0, sizeof(args->peer)) ? -EINVAL : 0;
}

/* Consumes @dgram. */
static int enter(struct weft_cdm *cdm, struct weft_dgram *dgram, bool wildcard)
{
	int err = 0;

	dgram->id = weft_id_own(cdm, dgram->number);
	if (!dgram->id && !(wildcard && dgram->number == WEFT_ID_ANY))
		err = -ENOENT;
	else if (rb_find_add(&dgram->by_post, &cdm->posts, cmp_posts))
		err = -EEXIST;
	else if (weft_cdm_charge(cdm, WEFT_QUOTA_DGRAMS, 1))
		err = -EDQUOT;
	if (err) {
		if (err == -EDQUOT)
			rb_erase(&dgram->by_post, &cdm->posts);
		kfree(dgram);
		return err;
	}

	cdm->post_count++;
	if (dgram->id)
		list_add_tail(&dgram->list, &dgram->id->posts);
	if (wildcard)
		weft_exchange_await(dgram);
	else
		err = weft_exchange_start(dgram);
	if (err)
		destroy(dgram);
	return err;
}

int weft_dgram_post(struct weft_cdm *cdm, const struct weft_dgram_post *args)
{
	struct in6_addr ip = {};
	struct weft_dgram *dgram;
	int err = check_post(args, &ip);

	if (err)
		return err;
	dgram = kzalloc(sizeof(*dgram), WEFT_GFP_USER);
	if (!dgram)
		return -ENOMEM;

	dgram->cdm = cdm;
	INIT_LIST_HEAD(&dgram->queue);
	RB_CLEAR_NODE(&dgram->by_peer);
	RB_CLEAR_NODE(&dgram->by_addr);
	dgram->peer.id = args->peer.id;
	dgram->peer_ip = ip;
	dgram->number = args->id;
	dgram->len = args->len;
	memcpy(dgram->data, args->data, args->len);
	dgram->post = args->post;

	err = weft_cdm_lock(cdm);
	if (err) {
		kfree(dgram);
		return err;
	}
	err = enter(cdm, dgram, args->flags & WEFT_DGRAM_WILDCARD);
	weft_cdm_unlock(cdm);
	return err;
}

int weft_dgram_cancel(struct weft_cdm *cdm, const struct weft_dgram_cancel *args)
{
	struct weft_dgram *dgram;
	int err = weft_cdm_lock(cdm);

	if (err)
		return err;
	dgram = post_of(rb_find(&args->post, &cdm->posts, cmp_post));
	if (!dgram)
		err = -ENOENT;
	else if (dgram->state != WEFT_DGRAM_PENDING)
		err = -EALREADY;
	else
		cancel(dgram);
	weft_cdm_unlock(cdm);
	return err;
}

static void describe(const struct weft_dgram *dgram, struct weft_dgram_test *out)
{
	out->post = dgram->post;
	out->id = dgram->number;
	out->state = dgram->state;
	out->len = dgram->len;
	out->error = -dgram->error;
	out->node = dgram->peer.node;
	out->peer = (struct weft_addr){ .id = dgram->peer.id };
	memcpy(out->peer.ip, &dgram->peer_ip, sizeof(out->peer.ip));
	memcpy_and_pad(out->data, sizeof(out->data), dgram->data, dgram->len, 0);
}

static int try_collect(struct weft_cdm *cdm, struct weft_dgram_test *args)
{
	bool any = args->flags & WEFT_DGRAM_ANY;
	struct weft_dgram *dgram;
	int err = weft_cdm_lock(cdm);

	if (err)
		return err;
	dgram = any ? list_first_entry_or_null(&cdm->ended, struct weft_dgram, queue) :
		      post_of(rb_find(&args->post, &cdm->posts, cmp_post));
	if (!dgram) {
		err = any ? -EAGAIN : -ENOENT;
	} else if (dgram->state == WEFT_DGRAM_PENDING) {
		err = -EAGAIN;
	} else {
		describe(dgram, args);
		if (!(args->flags & WEFT_DGRAM_PROBE))
			destroy(dgram);
	}
	weft_cdm_unlock(cdm);
	return err;
}

int weft_dgram_test(struct weft_cdm *cdm, struct weft_dgram_test *args)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	long left = MAX_SCHEDULE_TIMEOUT;
	int err;

	if ((args->flags & ~(WEFT_DGRAM_ANY | WEFT_DGRAM_PROBE)) || args->reserved)
		return -EINVAL;
	if (!args->timeout_ms)
		return try_collect(cdm, args);

	/* One more, for the part of this jiffy that has passed. */
	if (args->timeout_ms > 0)
		left = msecs_to_jiffies(args->timeout_ms) + 1;
	add_wait_queue(&cdm->wait, &wait);
	while ((err = try_collect(cdm, args)) == -EAGAIN) {
		if (!left || signal_pending(current)) {
			err = left ? -EINTR : -ETIMEDOUT;
			break;
		}
		left = wait_woken(&wait, TASK_INTERRUPTIBLE, left);
	}
	remove_wait_queue(&cdm->wait, &wait);
	return err;
}
