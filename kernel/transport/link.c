// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Links: made by the first caller or by a peer's JOIN, pinged while they have
 * callers, and ended once nothing has been heard for the death timeout. Nothing
 * else that the network does ends one, though callers that have yet to be let
 * through give up sooner.
 *
 * An unused link may have been forgotten at the other end, and a datagram must
 * not be sent twice. So callers are let through only while the peer is known to
 * have answered lately, and wait for a ping otherwise.
 */
#include <linux/random.h>
#include <linux/wait_bit.h>

#include "control.h"
#include "greeting.h"
#include "keys.h"
#include "link.h"
#include "output.h"
#include "probe.h"

#define RETRY_DELAY	(10 * USEC_PER_MSEC)
#define CONTACT_MAX	(30 * USEC_PER_SEC)
#define REFUSAL_GRACE	(600 * USEC_PER_MSEC)	/* a firewall that is reloading rejects too */
#define PING_MAX	(5 * USEC_PER_SEC)
#define SILENCE_GRACE	(2 * USEC_PER_SEC)
#define DISMISS_BATCH	256
#define DISMISS_DELAY	500U

static int cmp_link(const struct weft_ends *ends, u64 behind, const struct rb_node *node)
{
	const struct weft_link *link = rb_entry(node, struct weft_link, tree);

	if (behind != link->behind)
		return behind < link->behind ? -1 : 1;
	return memcmp(ends, &link->first.ends, sizeof(*ends));
}

struct link_key {
	const struct weft_ends *ends;
	u64 behind;
};

static int cmp_key(const void *key, const struct rb_node *node)
{
	const struct link_key *wanted = key;

	return cmp_link(wanted->ends, wanted->behind, node);
}

static bool link_less(struct rb_node *a, const struct rb_node *b)
{
	const struct weft_link *link = rb_entry(a, struct weft_link, tree);

	return cmp_link(&link->first.ends, link->behind, b) < 0;
}

/* Many nodes can be behind one address. A call from here is for the one that has it. */
struct weft_link *weft_link_find(struct weft_transport *t, const struct weft_ends *ends, u64 behind)
{
	struct link_key key = { ends, behind };

	return rb_entry_safe(rb_find(&key, &t->links, cmp_key), struct weft_link, tree);
}

/* The rail that a packet has come by. If there is none, the packet counts as dropped. */
struct weft_rail *weft_link_rail(struct weft_link *link, const struct weft_origin *from)
{
	struct weft_rail *rail = NULL;

	spin_lock(&link->chan.lock);
	spin_lock(&link->lock);
	if (link->chan.running)
		rail = weft_rail_find(link, &from->ends);
	spin_unlock(&link->lock);
	spin_unlock(&link->chan.lock);
	if (!rail)
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_TOKEN);
	return rail;
}

static u64 lately(const struct weft_transport *t)
{
	return min_t(u64, READ_ONCE(t->death) / 8, USEC_PER_SEC / 2);
}

static u64 ping_interval(const struct weft_transport *t)
{
	return min_t(u64, READ_ONCE(t->death) / 6, PING_MAX);
}

static u64 contact_timeout(const struct weft_transport *t)
{
	return min_t(u64, READ_ONCE(t->death), CONTACT_MAX);
}

/* How long the peer may go unheard before it is pinged. */
static u64 patience(const struct weft_link *link)
{
	if (!list_empty(&link->waiting))
		return lately(link->chan.transport);
	return link->callers ? ping_interval(link->chan.transport) : 0;
}

static bool owes_records(struct weft_link *link)
{
	bool owing;

	spin_lock(&link->chan.lock);
	owing = weft_chan_backlog(&link->chan, WEFT_LANE_MESSAGE) || !list_empty(&link->outbox);
	spin_unlock(&link->chan.lock);
	return owing;
}

/* Whether anything would be lost with the link */
static bool in_use(struct weft_link *link)
{
	return link->session.phase == WEFT_PHASE_UP && (link->callers || owes_records(link));
}

/* How long the peer may go unheard at all. It may have gone on without a machine's snapshot. */
static u64 lifetime(struct weft_link *link)
{
	const struct weft_transport *t = link->chan.transport;
	bool forked;

	spin_lock(&link->lock);
	forked = link->session.phase == WEFT_PHASE_UP && weft_cipher_is_forked(&link->cipher);
	spin_unlock(&link->lock);
	return in_use(link) && !forked ? READ_ONCE(t->death) : contact_timeout(t);
}

/* Taking a key away disturbs no running job, but an idle link does not get to start one. */
bool weft_link_is_obsolete(struct weft_link *link)
{
	return link->session.phase == WEFT_PHASE_UP && !in_use(link) &&
	       !weft_key_is_held(link->chan.transport, link->fingerprint);
}

/* Whether a new caller would be let through at once */
bool weft_link_is_answering(struct weft_link *link)
{
	u64 heard;

	spin_lock(&link->lock);
	heard = link->heard;
	spin_unlock(&link->lock);
	return link->session.phase == WEFT_PHASE_UP &&
	       weft_now() < heard + lately(link->chan.transport);
}

/*
 * The link's own packets keep to the addresses that its callers offer. The records of those
 * that have left need their addresses for a little longer, and so may the peer's.
 */
static void narrow_locals(struct weft_link *link)
{
	bool narrow = !owes_records(link);

	spin_lock(&link->lock);
	if (narrow && (link->pairing.offered || link->first.grade))
		link->chan.locals = link->pairing.offered;
	spin_unlock(&link->lock);
}

/* Has the link run again at the peer's next packet. With @ping, it draws one. */
static void await_peer(struct weft_link *link, bool ping, u64 now)
{
	if (ping)
		link->pinged = link->pinged ?: now;
	spin_lock(&link->chan.lock);
	link->chan.arq.ping |= ping;
	link->expectant = true;
	weft_chan_pump(&link->chan, now);
	spin_unlock(&link->chan.lock);
}

/* Returns false if memory ran out. */
static bool admit(struct weft_link *link)
{
	struct weft_transport *t = link->chan.transport;
	struct weft_caller *caller;
	struct weft_letter *letter;

	while (!list_empty(&link->waiting) && weft_control_has_room(link)) {
		letter = weft_control_letter(t);
		if (!letter)
			return false;
		caller = list_first_entry(&link->waiting, struct weft_caller, list);
		list_move_tail(&caller->list, &link->active);
		weft_control_lend(t, letter);
		caller->ops->ready(caller);
		weft_letter_free(t, weft_control_reclaim(t));
	}
	return true;
}

/* Tells a batch of the callers in @list that they have no link. Returns whether that was all. */
static bool turn_away(struct weft_link *link, struct list_head *list, int error)
{
	struct weft_caller *caller;
	int budget = DISMISS_BATCH;

	while (--budget && (caller = list_first_entry_or_null(list, struct weft_caller, list))) {
		weft_link_leave(caller);
		caller->ops->lost(caller, link, error);
	}
	return list_empty(list);
}

/*
 * The peer does not answer. Its new callers wait as long as the old ones do, if there are
 * any; otherwise this is a first contact. Returns when to look again, or 0.
 */
static u64 lose_patience(struct weft_link *link, u64 now)
{
	u64 refusal = link->refused ? link->refused + REFUSAL_GRACE : 0;
	u64 timeout = link->pinged ? link->pinged + contact_timeout(link->chan.transport) : 0;
	u64 due = weft_sooner(refusal, timeout);

	if (!due || list_empty(&link->waiting) || !list_empty(&link->active))
		return 0;
	if (now < due)
		return due;
	turn_away(link, &link->waiting, due == refusal ? link->refusal : -ETIMEDOUT);
	return now + DISMISS_DELAY;
}

static void log_silence(struct weft_link *link, u64 heard, u64 now)
{
	if (link->silent && heard >= link->silent) {
		weft_route_log(&link->first.ends, "answers again");
		link->silent = 0;
	} else if (!link->silent && !(list_empty(&link->active) && list_empty(&link->lingering)) &&
		   now > heard + ping_interval(link->chan.transport) + SILENCE_GRACE) {
		weft_route_log(&link->first.ends, "has gone silent; its connections wait for it");
		link->silent = now;
	}
}

/* The next caller starts afresh, without this link's back-off or the keys that it has tried. */
static bool is_abandoned(const struct weft_link *link)
{
	return !link->callers && link->session.phase != WEFT_PHASE_UP;
}

/* Does whatever is due, and sets the timer for the rest. It may end the link. */
void weft_link_run(struct weft_link *link)
{
	u64 now = weft_now(), due = 0, death, quiet, heard;
	enum weft_chore chore;
	bool answering;

	if (link->dead)
		return;
	if (link->retry && now >= link->retry) {
		list_splice_tail_init(&link->resting, &link->waiting);
		link->retry = 0;
	}
	narrow_locals(link);

	quiet = patience(link);
	death = lifetime(link);
	spin_lock(&link->lock);
	heard = link->heard;
	/* Where a round trip takes longer than that, so does the answer to a ping. */
	answering = link->session.phase == WEFT_PHASE_UP &&
		    (now < heard + quiet || (link->pinged && heard >= link->pinged));
	chore = weft_session_tick(&link->session, heard, quiet, death, get_random_u32(), now);
	if (chore == WEFT_CHORE_PING && link->session.tries > 1)
		weft_rails_doubt(link, true, now);
	spin_unlock(&link->lock);

	if (chore == WEFT_CHORE_DEAD || is_abandoned(link)) {
		weft_link_end(link, link->refused && link->session.phase != WEFT_PHASE_UP ?
				    link->refusal : -ETIMEDOUT);
		return;
	}
	log_silence(link, heard, now);
	if (weft_link_is_obsolete(link)) {
		weft_link_end(link, -EKEYREJECTED);
		return;
	}
	if (chore == WEFT_CHORE_GREET)
		weft_greeting_send(link);
	if (chore == WEFT_CHORE_PING || (link->pinged && !answering))
		await_peer(link, chore == WEFT_CHORE_PING, now);
	if (!answering)
		due = lose_patience(link, now);
	if (is_abandoned(link)) {
		weft_link_end(link, -ETIMEDOUT);
		return;
	}
	if (!weft_control_flush(link) || (answering && !admit(link)))
		due = now + WEFT_MEMORY_DELAY;
	if (answering || list_empty(&link->waiting))
		link->refused = 0;
	if (list_empty(&link->waiting))
		link->pinged = 0;

	quiet = patience(link);
	death = lifetime(link);
	spin_lock(&link->lock);
	due = weft_sooner(due, weft_session_deadline(&link->session, link->heard, quiet, death));
	weft_timer_arm(&link->timer, weft_sooner(due, link->retry));
	spin_unlock(&link->lock);
}

/*
 * ICMP says that nobody listens, or a REJECT that the peer cannot be joined. Retries go on for a
 * while, since nothing vouches for either. Follow with weft_link_run().
 */
void weft_link_refuse(struct weft_link *link, int error)
{
	if (list_empty(&link->waiting))
		return;
	link->refused = link->refused ?: weft_now();
	link->refusal = error;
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
	if (link->session.phase == WEFT_PHASE_UP && !link->silent)
		link->heard = max_t(s64, link->heard, now - lately(link->chan.transport));
	spin_unlock(&link->lock);
}

/* Tells a dead link's callers, a batch at a time, and then puts the table's reference. */
static void dismiss(struct weft_link *link, int error)
{
	link->parting = 0;
	list_splice_tail_init(&link->waiting, &link->active);
	list_splice_tail_init(&link->resting, &link->active);
	list_splice_tail_init(&link->lingering, &link->active);
	if (turn_away(link, &link->active, error)) {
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
	struct weft_transport *t;
	bool up, used;

	if (!refcount_inc_not_zero(&link->chan.ref))
		return;

	spin_lock(&link->lock);
	link->timer.due = 0;
	spin_unlock(&link->lock);

	t = link->chan.transport;
	spin_lock(&t->lock);
	if (link->parting)
		dismiss(link, link->parting);
	weft_link_run(link);
	up = !link->dead && link->session.phase == WEFT_PHASE_UP;
	if (up) {
		t->rekey(link, now);
		weft_pairing_run(link, now);
	}
	used = up && in_use(link);
	spin_unlock(&t->lock);
	if (up) {
		weft_probe_rails(link, used, now);
		weft_link_serve(link, now);
	}
	weft_chan_put(&link->chan);
}

static void link_free(struct rcu_head *rcu)
{
	struct weft_link *link = container_of(rcu, struct weft_link, rcu);

	weft_timer_destroy(&link->timer);
	weft_timer_destroy(&link->chan.timer);
	kfree_sensitive(link);
}

void weft_link_release(struct weft_chan *chan)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);
	struct weft_transport *t = chan->transport;
	struct weft_rail *rail;
	unsigned int i;

	weft_timer_end(&link->timer);
	weft_for_each_rail(link, i, rail)
		weft_rail_release(link, rail);
	weft_uncharge(chan->payer.account, WEFT_QUOTA_BYTES, sizeof(*link));
	weft_payer_release(&chan->payer);
	call_rcu(&link->rcu, link_free);
	if (atomic_dec_and_test(&t->links_unfreed))
		wake_up_var(&t->links_unfreed);
}

/*
 * The node's table has the only reference. Follow with weft_link_run(). Jobs
 * share a link, so it counts against @payer's cgroup, but against a quota only in
 * a user's own namespace.
 */
struct weft_link *weft_link_create(struct weft_transport *t, const struct weft_ends *ends,
				   u64 behind, const struct weft_payer *payer)
{
	struct weft_payer sponsor = { .account = t->payer.account, .memcg = payer->memcg };
	struct weft_link *link;
	u64 now = weft_now();

	if (t->closed)
		return NULL;
	link = weft_payer_alloc(&sponsor, sizeof(*link), WEFT_GFP_ATOMIC | __GFP_ZERO);
	if (IS_ERR(link))
		return NULL;

	atomic_inc(&t->links_unfreed);
	weft_chan_init(&link->chan, t, &weft_control_ops, &t->payer);
	link->chan.link = link;
	link->chan.arq.encrypted = true;
	link->serial = ++t->link_serial;
	link->translated = behind;
	link->behind = behind;
	link->heard = now;
	spin_lock_init(&link->lock);
	weft_rail_add(link, &link->first, ends);
	weft_pairing_init(&link->pairing, ends);
	weft_timer_init(&link->timer, link_timer);
	link->cipher.lock = &link->lock;
	link->cipher.timer = &link->timer;
	link->cipher.stats = t->stats;
	INIT_LIST_HEAD(&link->waiting);
	INIT_LIST_HEAD(&link->resting);
	INIT_LIST_HEAD(&link->active);
	INIT_LIST_HEAD(&link->lingering);
	INIT_LIST_HEAD(&link->inbox);
	INIT_LIST_HEAD(&link->outbox);
	INIT_LIST_HEAD(&link->conns.shippers);
	INIT_LIST_HEAD(&link->conns.unreviewed);
	INIT_LIST_HEAD(&link->conns.turns);
	if (weft_chan_hash(&link->chan)) {
		weft_chan_put(&link->chan);
		return NULL;
	}

	weft_session_init(&link->session, link->chan.token, now);
	rb_add(&link->tree, &t->links, link_less);
	t->link_count++;
	return link;
}

/*
 * Behind NAT or in a user namespace, addresses mean nothing to the other end. And traffic
 * that was put into a tunnel, perhaps to have it encrypted, must not find a way around.
 */
static bool needs_confining(struct weft_link *link, const struct dst_entry *dst)
{
	const struct weft_transport *t = link->chan.transport;

	return link->translated || t->nested || weft_link_peer(link) == t->id || !dst ||
	       link->tunnelled;
}

/*
 * The handshake is done, and the link has its keys. @port is where the peer's JOIN came
 * from, or 0 if this end has called.
 */
void weft_link_open(struct weft_link *link, const struct weft_terms *terms, u16 port)
{
	struct dst_entry *dst;

	weft_session_open(&link->session, terms);
	link->rekey.key_changes = weft_key_changes(link->chan.transport);
	link->chan.transport->links_up[link->translated]++;
	link->refused = 0;

	spin_lock(&link->lock);
	weft_flows_init(&link->first.flows, link->session.flow, port);
	link->first.peer_mtu = be16_to_cpu(terms->mtu);
	link->first.vouches = true;
	link->next_flow = link->session.flow;
	/* A caller may give up before it is welcomed, so it has yet to show that it is there. */
	link->heard = weft_now() - (port ? lately(link->chan.transport) : 0);
	dst = weft_rail_route(&link->chan, &link->first, link->session.flow);
	link->tunnelled = link->first.tunnel;
	link->confined = needs_confining(link, dst);
	spin_unlock(&link->lock);

	spin_lock(&link->chan.lock);
	weft_session_start_lane(&link->session, &link->chan.first.lane);
	weft_chan_start(&link->chan, link, 0, link->session.peer_token);
	spin_unlock(&link->chan.lock);
}

static void retire(struct weft_link *link)
{
	struct weft_transport *t = link->chan.transport;

	WRITE_ONCE(link->dead, true);
	rb_erase(&link->tree, &t->links);
	t->link_count--;
	t->links_up[link->translated] -= link->session.phase == WEFT_PHASE_UP;
	weft_chan_unhash(&link->chan);
	weft_control_stop(link);
	list_splice_tail_init(&link->resting, &link->waiting);
}

void weft_link_end(struct weft_link *link, int error)
{
	if (link->dead)
		return;

	retire(link);
	dismiss(link, error);
}

/* Moves the callers that the peer has not heard from to a new link, which it returns, or NULL. */
static struct weft_link *hand_over(struct weft_link *link, u64 behind)
{
	struct weft_caller *caller, *next;
	struct weft_link *fresh;

	fresh = weft_link_create(link->chan.transport, &link->first.ends, behind,
				 &link->chan.payer);
	if (!fresh)
		return NULL;

	fresh->pairing.local = link->pairing.local;
	list_for_each_entry_safe(caller, next, &link->waiting, list) {
		weft_link_leave(caller);
		weft_link_wait(fresh, caller, caller->locals);
	}
	return fresh;
}

/* The peer has forgotten the link. Ends it, and returns its successor or NULL. */
struct weft_link *weft_link_renew(struct weft_link *link)
{
	struct weft_link *fresh = NULL;

	retire(link);
	if (link->translated || !link->behind)
		fresh = hand_over(link, link->behind);
	dismiss(link, -ECONNRESET);
	return fresh;
}

/*
 * The first rail's remote address has passed to another node, or to another link. This one
 * goes on by its other rails, if they work. Returns its successor at that address, or NULL.
 */
struct weft_link *weft_link_set_aside(struct weft_link *link)
{
	struct rb_root *links = &link->chan.transport->links;
	u64 behind = link->behind;

	rb_erase(&link->tree, links);
	link->behind = link->serial << 1;	/* those of translated links are odd */
	rb_add(&link->tree, links, link_less);

	spin_lock(&link->lock);
	weft_rails_doubt(link, true, weft_now());
	spin_unlock(&link->lock);
	return hand_over(link, behind);
}

void weft_links_end(struct weft_transport *t)
{
	while (t->links.rb_node)
		weft_link_end(rb_entry(t->links.rb_node, struct weft_link, tree), -ENETDOWN);
}

/* Puts a caller on a link that needs no waiting for, since the peer has just used it. */
void weft_link_join(struct weft_link *link, struct weft_caller *caller, u16 locals)
{
	caller->link = link;
	caller->locals = locals;
	weft_pairing_hold(link, locals);
	list_add_tail(&caller->list, &link->active);
	link->callers++;
	link->most_callers = max(link->most_callers, link->callers);
}

/* Puts a caller on a link, to wait until that answers. Follow with weft_link_run(). */
void weft_link_wait(struct weft_link *link, struct weft_caller *caller, u16 locals)
{
	if (!link->callers)
		weft_link_excuse(link);
	weft_link_join(link, caller, locals);
	list_move_tail(&caller->list, &link->waiting);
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

/* The caller still needs the link, but is no reason for new ones to wait longer. */
void weft_link_linger(struct weft_caller *caller)
{
	if (!caller->link->dead)
		list_move_tail(&caller->list, &caller->link->lingering);
}

void weft_link_leave(struct weft_caller *caller)
{
	if (!caller->link)
		return;

	list_del(&caller->list);
	weft_pairing_release(caller->link, caller->locals);
	caller->link->callers--;
	caller->link = NULL;
}
