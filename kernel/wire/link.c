// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Links: made by the first caller or by a peer's JOIN, pinged while they have
 * callers, and ended once nothing has been heard for the death timeout.
 *
 * An unused link may have been forgotten at the other end, and a datagram must
 * not be sent twice. So callers are let through only while the peer is known to
 * have answered lately, and wait for a ping otherwise.
 */
#include <linux/random.h>
#include <linux/wait_bit.h>
#include <net/dst.h>

#include "greeting.h"
#include "link.h"

#define RETRY_DELAY	(10 * USEC_PER_MSEC)
#define DISMISS_BATCH	256
#define DISMISS_DELAY	500U

static int cmp_ends(const void *ends, const struct rb_node *node)
{
	return memcmp(ends, &rb_entry(node, struct weft_link, tree)->ends,
		      sizeof(struct weft_ends));
}

static bool link_less(struct rb_node *a, const struct rb_node *b)
{
	return cmp_ends(&rb_entry(a, struct weft_link, tree)->ends, b) < 0;
}

struct weft_link *weft_link_find(struct weft_node *node, const struct weft_ends *ends)
{
	return rb_entry_safe(rb_find(ends, &node->links, cmp_ends), struct weft_link, tree);
}

/* Also makes the path follow the route's MTU. */
struct dst_entry *weft_link_route(struct weft_link *link)
{
	struct dst_entry *dst = weft_route_get(&link->route, link->chan.node, &link->ends);

	if (dst)
		weft_mtu_set_ceiling(&link->path,
				     min_t(u32, weft_route_mtu(dst, &link->ends), link->peer_mtu));
	return dst;
}

static u64 lately(const struct weft_node *node)
{
	return min_t(u64, READ_ONCE(node->death) / 8, USEC_PER_SEC / 2);
}

/* How long the peer may go unheard before it is pinged. */
static u64 patience(const struct weft_link *link)
{
	if (!list_empty(&link->waiting))
		return lately(link->chan.node);
	return link->callers ? READ_ONCE(link->chan.node->death) / 6 : 0;
}

static void ping(struct weft_link *link, u64 now)
{
	link->pinged = link->pinged ?: now;
	spin_lock(&link->chan.lock);
	link->chan.conn.ping = true;
	link->expectant = true;
	weft_chan_pump(&link->chan, now);
	spin_unlock(&link->chan.lock);
}

static void admit(struct weft_link *link)
{
	struct weft_caller *caller;

	while (!list_empty(&link->waiting) && weft_control_has_room(link)) {
		caller = list_first_entry(&link->waiting, struct weft_caller, list);
		list_move_tail(&caller->list, &link->active);
		caller->ops->ready(caller);
	}
}

/* Does whatever is due, and sets the timer for the rest. It may end the link. */
void weft_link_run(struct weft_link *link)
{
	u64 death = READ_ONCE(link->chan.node->death), now = weft_now(), quiet;
	enum weft_chore chore;
	bool answering;

	if (link->dead)
		return;
	if (link->retry && now >= link->retry) {
		list_splice_tail_init(&link->resting, &link->waiting);
		link->retry = 0;
	}

	quiet = patience(link);
	spin_lock(&link->lock);
	/* Where a round trip takes longer than that, so does the answer to a ping. */
	answering = link->session.phase == WEFT_PHASE_UP &&
		    (now < link->path.heard + quiet ||
		     (link->pinged && link->path.heard >= link->pinged));
	chore = weft_session_tick(&link->session, &link->path, quiet, death, get_random_u32(), now);
	spin_unlock(&link->lock);

	if (chore == WEFT_CHORE_DEAD || (!link->callers && link->session.phase != WEFT_PHASE_UP)) {
		weft_link_end(link, -ETIMEDOUT);
		return;
	}
	if (chore == WEFT_CHORE_GREET)
		weft_greeting_send(link);
	else if (chore == WEFT_CHORE_PING)
		ping(link, now);
	if (answering)
		admit(link);
	if (list_empty(&link->waiting))
		link->pinged = 0;

	quiet = patience(link);
	spin_lock(&link->lock);
	weft_timer_arm(&link->timer,
		       weft_sooner(weft_session_deadline(&link->session, &link->path, quiet, death),
				   link->retry));
	spin_unlock(&link->lock);
}

/* Has it run soon, for callers that are in the middle of something. */
void weft_link_poke(struct weft_link *link)
{
	spin_lock(&link->lock);
	weft_timer_arm(&link->timer, weft_now());
	spin_unlock(&link->lock);
}

/* Nobody has been asking as often as will be now, so the silence so far proves nothing. */
void weft_link_excuse(struct weft_link *link)
{
	u64 now = weft_now();

	spin_lock(&link->lock);
	if (link->session.phase == WEFT_PHASE_UP)
		link->path.heard = max_t(s64, link->path.heard, now - lately(link->chan.node));
	spin_unlock(&link->lock);
}

/* Tells a dead link's callers, a batch at a time, and then puts the table's reference. */
static void dismiss(struct weft_link *link, int error)
{
	struct weft_caller *caller;
	int budget = DISMISS_BATCH;

	link->parting = 0;
	list_splice_tail_init(&link->waiting, &link->active);
	list_splice_tail_init(&link->resting, &link->active);
	while (--budget &&
	       (caller = list_first_entry_or_null(&link->active, struct weft_caller, list))) {
		weft_link_leave(caller);
		caller->ops->lost(caller, error);
	}
	if (!link->callers) {
		weft_chan_put(&link->chan);
		return;
	}

	link->parting = error;
	spin_lock(&link->lock);
	weft_timer_arm(&link->timer, weft_now() + DISMISS_DELAY);
	spin_unlock(&link->lock);
}

static void link_timer(struct weft_timer *timer, u64 now)
{
	struct weft_link *link = container_of(timer, struct weft_link, timer);
	struct weft_node *node;
	bool up;

	if (!refcount_inc_not_zero(&link->chan.ref))
		return;

	spin_lock(&link->lock);
	link->timer.due = 0;
	spin_unlock(&link->lock);

	node = link->chan.node;
	spin_lock(&node->lock);
	if (link->parting)
		dismiss(link, link->parting);
	weft_link_run(link);
	up = !link->dead && link->session.phase == WEFT_PHASE_UP;
	spin_unlock(&node->lock);
	if (up) {
		weft_link_probe(link, now);
		weft_link_serve(link, now);
	}
	weft_chan_put(&link->chan);
}

static void link_free(struct rcu_head *rcu)
{
	struct weft_link *link = container_of(rcu, struct weft_link, rcu);

	weft_timer_destroy(&link->timer);
	weft_timer_destroy(&link->chan.timer);
	kfree(link);
}

void weft_link_release(struct weft_chan *chan)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);
	struct weft_node *node = chan->node;

	weft_timer_end(&link->timer);
	weft_route_release(&link->route);
	weft_uncharge(chan->payer.account, WEFT_QUOTA_BYTES, sizeof(*link));
	weft_payer_release(&chan->payer);
	call_rcu(&link->rcu, link_free);
	if (atomic_dec_and_test(&node->links_unfreed))
		wake_up_var(&node->links_unfreed);
}

/*
 * The node's table has the only reference. Follow with weft_link_run(). Jobs
 * share a link, so it counts against @payer's cgroup, but against a quota only in
 * a user's own namespace.
 */
struct weft_link *weft_link_create(struct weft_node *node, const struct weft_ends *ends,
				   const struct weft_payer *payer)
{
	struct weft_payer sponsor = { .account = node->payer.account, .memcg = payer->memcg };
	struct weft_link *link;
	u64 now = weft_now();

	if (node->closed)
		return NULL;
	link = weft_payer_alloc(&sponsor, sizeof(*link), WEFT_GFP_ATOMIC | __GFP_ZERO);
	if (IS_ERR(link))
		return NULL;

	atomic_inc(&node->links_unfreed);
	weft_chan_init(&link->chan, node, &weft_control_ops, &node->payer);
	link->ends = *ends;
	link->peer_mtu = WEFT_MTU_MAX;
	spin_lock_init(&link->lock);
	weft_path_init(&link->path, WEFT_MTU_BASE, now);
	weft_timer_init(&link->timer, link_timer);
	INIT_LIST_HEAD(&link->waiters);
	INIT_LIST_HEAD(&link->waiting);
	INIT_LIST_HEAD(&link->resting);
	INIT_LIST_HEAD(&link->active);
	INIT_LIST_HEAD(&link->inbox);
	if (weft_chan_hash(&link->chan)) {
		weft_chan_put(&link->chan);
		return NULL;
	}

	weft_session_init(&link->session, link->chan.token, now);
	rb_add(&link->tree, &node->links, link_less);
	node->link_count++;
	return link;
}

/* @greeting is a JOIN with a good cookie, or a WELCOME. */
void weft_link_open(struct weft_link *link, const struct weft_greeting *greeting)
{
	weft_session_open(&link->session, greeting);
	link->chan.node->links_up++;

	spin_lock(&link->chan.lock);
	weft_session_start_lane(&link->session, &link->chan.first.lane);
	weft_chan_start(&link->chan, link, link->session.peer_token);
	spin_lock(&link->lock);
	link->peer_mtu = link->session.peer_mtu;
	link->path.heard = weft_now();
	weft_link_route(link);
	spin_unlock(&link->lock);
	spin_unlock(&link->chan.lock);
}

static void retire(struct weft_link *link)
{
	struct weft_node *node = link->chan.node;

	link->dead = true;
	rb_erase(&link->tree, &node->links);
	node->link_count--;
	node->links_up -= link->session.phase == WEFT_PHASE_UP;
	weft_chan_unhash(&link->chan);

	spin_lock(&link->chan.lock);
	weft_chan_stop(&link->chan);
	spin_unlock(&link->chan.lock);
	list_splice_tail_init(&link->resting, &link->waiting);
}

void weft_link_end(struct weft_link *link, int error)
{
	if (link->dead)
		return;

	retire(link);
	dismiss(link, error);
}

/*
 * The peer has forgotten the link. Ends it, and moves the callers that it has
 * not heard from to a new one, which it returns, or NULL.
 */
struct weft_link *weft_link_renew(struct weft_link *link)
{
	struct weft_caller *caller, *next;
	struct weft_link *fresh;

	retire(link);
	fresh = weft_link_find(link->chan.node, &link->ends) ?:
		weft_link_create(link->chan.node, &link->ends, &link->chan.payer);
	if (fresh) {
		list_for_each_entry_safe(caller, next, &link->waiting, list) {
			weft_link_leave(caller);
			weft_link_join(fresh, caller);
			list_move_tail(&caller->list, &fresh->waiting);
		}
	}
	dismiss(link, -ECONNRESET);
	return fresh;
}

void weft_links_end(struct weft_node *node)
{
	while (node->links.rb_node)
		weft_link_end(rb_entry(node->links.rb_node, struct weft_link, tree), -ENETDOWN);
}

/* Puts a caller on a link that needs no waiting for, since the peer has just used it. */
void weft_link_join(struct weft_link *link, struct weft_caller *caller)
{
	caller->link = link;
	list_add_tail(&caller->list, &link->active);
	link->callers++;
	link->most_callers = max(link->most_callers, link->callers);
}

/* Makes @caller wait on the link to @remote. Follow with weft_link_run(). */
int weft_link_call(struct weft_node *node, const struct in6_addr *remote,
		   struct weft_caller *caller, const struct weft_payer *payer)
{
	struct weft_ends ends = { .remote = *remote };
	int err = weft_route_source(node, &ends);
	struct weft_link *link;

	if (err)
		return err;

	link = weft_link_find(node, &ends) ?: weft_link_create(node, &ends, payer);
	if (!link)
		return -ENOMEM;

	if (!link->callers)
		weft_link_excuse(link);
	weft_link_join(link, caller);
	list_move_tail(&caller->list, &link->waiting);
	return 0;
}

/* Has ready() called again in a while. */
void weft_link_rest(struct weft_caller *caller)
{
	struct weft_link *link = caller->link;

	list_move_tail(&caller->list, &link->resting);
	if (!link->retry)
		link->retry = weft_now() + RETRY_DELAY + get_random_u32() % RETRY_DELAY;

	spin_lock(&link->lock);
	weft_timer_arm(&link->timer, link->retry);
	spin_unlock(&link->lock);
}

void weft_link_leave(struct weft_caller *caller)
{
	if (!caller->link)
		return;

	list_del(&caller->list);
	caller->link->callers--;
	caller->link = NULL;
}
