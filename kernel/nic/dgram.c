// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Datagrams. A post and an arrival are matched by records on a link or, within a node,
 * by direct call.
 *
 *	OFFER (serial, bytes)	->
 *				<-	ANSWER (that serial, bytes or why not)
 *
 * A link delivers each record once and in order, so all that is left to get
 * right is crossing: two OFFERs that cross complete each other, and the ANSWERs
 * behind them find nothing to do. Two links keep no order between them; see
 * may_have_overtaken(). All of it runs under the control lock.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../transport/call.h"
#include "../transport/control.h"
#include "dgram.h"
#include "job.h"

/* A post, or an arrival that is parked until a post fits it */
struct weft_dgram {
	struct weft_cdm *cdm;
	struct weft_id *id;	/* NULL for a wildcard on any id, and once the id is freed */
	struct list_head queue;	/* of wildcards, of ended posts or of parked arrivals */
	struct weft_caller caller;	/* on no link if the peer is on this node */
	struct weft_who peer;
	struct rb_node by_peer;	/* in its id, once the peer's node is known */
	struct in6_addr peer_ip;
	u64 serial;		/* of its OFFER, or the age of a wildcard */
	u32 number;		/* of its id */
	u8 len;
	u8 data[WEFT_DGRAM_MAX];	/* its own, and in the end the peer's */

	struct weft_letter *letter;	/* parked from a link: for its ANSWER */

	/* Posts only. */
	u64 post;
	struct rb_node by_post;
	struct rb_node by_addr;
	struct list_head list;	/* in its id */
	bool offered;		/* the peer has its OFFER, or will */
	u8 state;
	int error;
};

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

static void end_post(struct weft_dgram *dgram, int error)
{
	struct weft_cdm *cdm = dgram->cdm;

	dgram->state = state_for(error);
	dgram->error = error;
	if (error)
		dgram->len = 0;
	else
		weft_stat(cdm->node->transport.stats, WEFT_STAT_DGRAMS);
	weft_link_leave(&dgram->caller);
	list_move_tail(&dgram->queue, &cdm->dgrams->ended);
	WRITE_ONCE(cdm->ctl->dgrams_ready, ++cdm->dgrams->ended_count);
	weft_cdm_wake(cdm);
}

static struct weft_dgram *peer_entry(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weft_dgram, by_peer);
}

static int cmp_peer(const void *peer, const struct rb_node *node)
{
	return weft_who_cmp(peer, &peer_entry(node)->peer);
}

static int cmp_peers(struct rb_node *a, const struct rb_node *b)
{
	return cmp_peer(&peer_entry(a)->peer, b);
}

static struct weft_dgram *find(const struct rb_root *root, const struct weft_who *peer)
{
	return peer_entry(rb_find(peer, root, cmp_peer));
}

static struct weft_dgram *addr_entry(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weft_dgram, by_addr);
}

/* The key is any datagram. */
static int cmp_addr(const void *key, const struct rb_node *node)
{
	const struct weft_dgram *a = key, *b = addr_entry(node);

	if (a->peer.id != b->peer.id)
		return a->peer.id < b->peer.id ? -1 : 1;
	return memcmp(&a->peer_ip, &b->peer_ip, sizeof(a->peer_ip));
}

static int cmp_addrs(struct rb_node *a, const struct rb_node *b)
{
	return cmp_addr(addr_entry(a), b);
}

static void erase(struct rb_node *node, struct rb_root *root)
{
	if (!RB_EMPTY_NODE(node))
		rb_erase(node, root);
	RB_CLEAR_NODE(node);
}

/* Makes @post its id's one exchange with its peer, unless another is. */
static bool claim(struct weft_dgram *post)
{
	return !RB_EMPTY_NODE(&post->by_peer) ||
	       !rb_find_add(&post->by_peer, &post->id->posts_by_peer, cmp_peers);
}

/* Within a node this recurses, but an ANSWER or a WITHDRAW sends nothing in turn. */
static void send(struct weft_node *node, struct weft_link *link, const struct weft_record *record)
{
	if (link)
		weft_control_send(link, record);
	else
		weft_dgram_input(node, NULL, record);
}

static void compose(const struct weft_dgram *post, u8 type, struct weft_record *record)
{
	weft_id_record(post->id, type, post->peer.id, record);
	record->serial = post->offered ? cpu_to_be64(post->serial) : 0;
	if (type != WEFT_REC_WITHDRAW) {
		record->len = post->len;
		memcpy(record->data, post->data, post->len);
	}
}

static void complete_post(struct weft_dgram *post, const u8 *data, u8 len)
{
	post->len = len;
	memcpy(post->data, data, len);
	end_post(post, 0);
}

/* Completes a pending post with @arrival, which came by @link. */
static void match(struct weft_dgram *post, const struct weft_dgram *arrival, struct weft_link *link)
{
	struct weft_record answer;

	if (!post->id) {
		post->id = arrival->id;
		post->number = arrival->id->number;
		list_add_tail(&post->list, &post->id->posts);
	}
	post->peer = arrival->peer;
	claim(post);
	if (RB_EMPTY_NODE(&post->by_addr)) {
		post->peer_ip = arrival->peer_ip;
		rb_find_add(&post->by_addr, &post->id->posts_by_addr, cmp_addrs);
	}

	/* Behind its own OFFER, which would be taken for a new one if it came second. */
	if (post->offered)
		link = post->caller.link;
	compose(post, WEFT_REC_ANSWER, &answer);
	answer.echo = cpu_to_be64(arrival->serial);
	complete_post(post, arrival->data, arrival->len);
	send(post->cdm->node, link, &answer);
}

/* Parked arrivals */

static void unpark(struct weft_dgram *arrival, bool remote)
{
	rb_erase(&arrival->by_peer, &arrival->id->parked);
	list_del(&arrival->queue);
	weft_link_leave(&arrival->caller);
	if (remote)
		weft_uncharge(arrival->cdm->payer.account, WEFT_QUOTA_PARKED, 1);
}

static void free_parked(struct weft_dgram *arrival)
{
	weft_letter_free(&arrival->cdm->node->transport, arrival->letter);
	kfree(arrival);
}

static void drop_parked(struct weft_dgram *arrival)
{
	unpark(arrival, arrival->caller.link);
	free_parked(arrival);
}

/* An arrival from this node has no letter, and its answer takes no link. */
static void lend_letter(struct weft_dgram *arrival)
{
	if (arrival->letter)
		weft_control_lend(&arrival->cdm->node->transport, arrival->letter);
}

static void reclaim_letter(struct weft_dgram *arrival)
{
	if (arrival->letter)
		arrival->letter = weft_control_reclaim(&arrival->cdm->node->transport);
}

static void match_parked(struct weft_dgram *post, struct weft_dgram *arrival)
{
	struct weft_link *link = arrival->caller.link;

	unpark(arrival, link);
	lend_letter(arrival);
	match(post, arrival, link);
	reclaim_letter(arrival);
	free_parked(arrival);
}

static void parked_lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	struct weft_dgram *arrival = container_of(caller, struct weft_dgram, caller);

	unpark(arrival, true);
	free_parked(arrival);
}

static const struct weft_caller_ops parked_ops = {
	.lost = parked_lost,
};

/* An arrival from this node needs no quota: its post counts already, in the same account. */
static int park(const struct weft_dgram *arrival, struct weft_link *link)
{
	struct weft_cdm *cdm = arrival->cdm;
	struct weft_dgram *copy;
	struct mem_cgroup *old;

	if (link && !weft_charge(cdm->payer.account, WEFT_QUOTA_PARKED, 1))
		return -EAGAIN;
	old = set_active_memcg(cdm->payer.memcg);
	copy = kmemdup(arrival, sizeof(*copy), WEFT_GFP_ATOMIC);
	set_active_memcg(old);
	if (!copy && !link)
		return -ENOMEM;
	if (!copy) {
		weft_uncharge(cdm->payer.account, WEFT_QUOTA_PARKED, 1);
		return -EAGAIN;
	}

	rb_find_add(&copy->by_peer, &copy->id->parked, cmp_peers);
	list_add_tail(&copy->queue, &cdm->dgrams->parked);
	copy->caller.ops = &parked_ops;
	if (link) {
		link->guarded |= weft_job_encrypts(cdm->node, cdm->job);
		copy->letter = weft_control_reclaim(&cdm->node->transport);
		weft_link_join(link, &copy->caller,
			       weft_pairing_enter(&link->pairing, &cdm->scope));
	}
	return 0;
}

/* Ends the post behind one of a closing id's parked arrivals. */
static void turn_away(struct weft_id *id)
{
	struct weft_dgram *arrival = peer_entry(id->parked.rb_node);
	struct weft_link *link = arrival->caller.link;
	struct weft_record answer;

	weft_id_record(id, WEFT_REC_ANSWER, arrival->peer.id, &answer);
	answer.reason = WEFT_WHY_DIED;
	answer.echo = cpu_to_be64(arrival->serial);
	unpark(arrival, link);
	lend_letter(arrival);
	send(id->cdm->node, link, &answer);
	reclaim_letter(arrival);
	free_parked(arrival);
}

/* Wildcards */

static struct weft_dgram *oldest_wildcard(struct weft_id *id)
{
	struct weft_dgram *own, *any;

	own = list_first_entry_or_null(&id->wildcards, struct weft_dgram, queue);
	any = list_first_entry_or_null(&id->cdm->dgrams->wildcards, struct weft_dgram, queue);
	return own && (!any || own->serial < any->serial) ? own : any;
}

static void await_arrival(struct weft_dgram *wildcard)
{
	struct weft_cdm *cdm = wildcard->cdm;
	struct weft_id *id = wildcard->id;
	struct weft_dgram *arrival;

	wildcard->serial = ++cdm->node->serial;
	list_add_tail(&wildcard->queue, id ? &id->wildcards : &cdm->dgrams->wildcards);
	if (id && RB_EMPTY_ROOT(&id->parked))
		return;

	list_for_each_entry(arrival, &cdm->dgrams->parked, queue) {
		if ((id ? arrival->id == id : !arrival->id->closing) &&
		    !find(&arrival->id->posts_by_peer, &arrival->peer)) {
			match_parked(wildcard, arrival);
			return;
		}
	}
}

/* The post no longer stands between its id and its peer, who may have been waiting. */
static void unclaim(struct weft_dgram *post)
{
	bool claimed = !RB_EMPTY_NODE(&post->by_peer);
	struct weft_dgram *arrival, *wildcard;
	struct weft_id *id = post->id;

	erase(&post->by_peer, &id->posts_by_peer);
	erase(&post->by_addr, &id->posts_by_addr);
	arrival = claimed ? find(&id->parked, &post->peer) : NULL;
	wildcard = arrival && !id->closing ? oldest_wildcard(id) : NULL;
	if (wildcard)
		match_parked(wildcard, arrival);
}

/* Bound posts */

static void offer(struct weft_dgram *post)
{
	struct weft_dgram *arrival = find(&post->id->parked, &post->peer);
	struct weft_node *node = post->cdm->node;
	struct weft_record record;

	if (arrival) {
		match_parked(post, arrival);
		return;
	}
	post->offered = true;
	post->serial = ++node->serial;
	compose(post, WEFT_REC_OFFER, &record);
	send(node, post->caller.link, &record);
}

static void post_ready(struct weft_caller *caller)
{
	struct weft_dgram *post = container_of(caller, struct weft_dgram, caller);

	caller->link->guarded |= weft_job_encrypts(post->cdm->node, post->cdm->job);
	/* The node may have restarted since a first attempt. */
	erase(&post->by_peer, &post->id->posts_by_peer);
	post->peer.node = weft_link_peer(caller->link);
	/* If another address has led to the same peer, this waits until that is collected. */
	if (claim(post))
		offer(post);
	else
		weft_link_rest(caller);
}

static void post_lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	end_post(container_of(caller, struct weft_dgram, caller), error);
}

static const struct weft_caller_ops post_ops = {
	.ready = post_ready,
	.lost = post_lost,
};

static int start_exchange(struct weft_dgram *post)
{
	struct weft_callee callee = { .count = 1, .at[0] = post->peer_ip };
	const struct weft_scope *scope = &post->cdm->scope;
	struct weft_node *node = post->cdm->node;
	struct weft_link *link;
	int err;

	if (rb_find_add(&post->by_addr, &post->id->posts_by_addr, cmp_addrs))
		return -EBUSY;
	if (weft_route_is_local(node->transport.udp.net, scope->vrf, &post->peer_ip)) {
		post->peer.node = node->transport.id;
		if (!claim(post))
			return -EBUSY;
		offer(post);
		return 0;
	}

	post->caller.ops = &post_ops;
	err = weft_call(&node->transport, &callee, scope, &post->caller, &post->cdm->payer);
	if (err)
		return err;
	link = post->caller.link;
	post->peer.node = weft_link_peer(link);
	if (post->peer.node && !claim(post)) {
		weft_link_leave(&post->caller);
		return -EBUSY;
	}
	weft_link_run(link);
	return 0;
}

/* With no memory for the record the peer may still complete, as it may after any cancel. */
static void withdraw(struct weft_dgram *post)
{
	struct weft_record record;

	if (!post->offered)
		return;
	compose(post, WEFT_REC_WITHDRAW, &record);
	send(post->cdm->node, post->caller.link, &record);
}

/* Records */

/* The bound post that names the sender, pending or not. It may not know the sender's node yet. */
static struct weft_dgram *post_for(const struct weft_dgram *arrival)
{
	struct weft_dgram *post = find(&arrival->id->posts_by_peer, &arrival->peer);

	if (post)
		return post;
	post = addr_entry(rb_find(arrival, &arrival->id->posts_by_addr, cmp_addr));
	if (post && post->state == WEFT_DGRAM_PENDING && RB_EMPTY_NODE(&post->by_peer))
		return post;
	return NULL;
}

/* A sender on this node is reached by the address that it used itself. */
static struct in6_addr local_address(const struct weft_id *id, const struct weft_who *sender)
{
	struct weft_who self = { .node = sender->node, .id = id->number };

	return find(&weft_id_find(id->cdm->job, sender->id)->posts_by_peer, &self)->peer_ip;
}

/*
 * An OFFER by another link than @post's own may have crossed it, or may be the
 * peer's next one, ahead of the ANSWER. So neither end takes it for a crossing:
 * the higher has it sent again, and the lower parks it for its own second try.
 */
static bool may_have_overtaken(const struct weft_dgram *post, const struct weft_link *link)
{
	return post->offered && link && post->caller.link && post->caller.link != link;
}

static noinline int take_offer(struct weft_id *id, struct weft_link *link,
			       const struct weft_who *peer, const struct weft_record *record)
{
	struct weft_dgram arrival = {
		.cdm = id->cdm,
		.id = id,
		.peer = *peer,
		.serial = be64_to_cpu(record->serial),
		.len = record->len,
	};
	struct weft_who self = { .node = id->cdm->node->transport.id, .id = id->number };
	struct weft_dgram *post = find(&id->parked, peer);

	memcpy(arrival.data, record->data, record->len);
	arrival.peer_ip = link ? link->first.ends.remote : local_address(id, peer);

	/* A sender has one post at a time, so the older of the two has been withdrawn. */
	if (post && post->serial > arrival.serial)
		return 0;
	if (post)
		drop_parked(post);

	post = post_for(&arrival) ?: oldest_wildcard(id);
	if (!post || post->state != WEFT_DGRAM_PENDING)
		return park(&arrival, link);
	if (may_have_overtaken(post, link) && weft_who_cmp(&self, peer))
		return weft_who_cmp(&self, peer) > 0 ? -EAGAIN : park(&arrival, link);
	match(post, &arrival, link);
	return 0;
}

static void take_answer(struct weft_id *id, const struct weft_who *peer,
			const struct weft_record *record)
{
	struct weft_dgram *post = find(&id->posts_by_peer, peer);

	if (!post || post->state != WEFT_DGRAM_PENDING || !post->offered ||
	    post->serial != be64_to_cpu(record->echo))
		return;

	if (record->reason == WEFT_WHY_OK) {
		complete_post(post, record->data, record->len);
	} else if (record->reason == WEFT_WHY_RETRY && post->caller.link) {
		post->offered = false;
		weft_link_rest(&post->caller);
	} else {
		end_post(post, weft_why_errno(record->reason));
	}
}

static void refuse(struct weft_node *node, struct weft_link *link, const struct weft_record *offer,
		   int error)
{
	struct weft_record answer = {
		.type = WEFT_REC_ANSWER,
		.reason = weft_why(error),
		.ptag = offer->ptag,
		.cookie = offer->cookie,
		.from = offer->to,
		.to = offer->from,
		.echo = offer->serial,
	};

	send(node, link, &answer);
}

/* @link is NULL if the sender is on this node. */
void weft_dgram_input(struct weft_node *node, struct weft_link *link,
		      const struct weft_record *record)
{
	struct weft_id *id = weft_id_addressed(node, record);
	struct weft_who peer = {
		.node = link ? weft_link_peer(link) : node->transport.id,
		.id = be32_to_cpu(record->from),
	};
	struct weft_dgram *arrival;
	int err;

	if (record->len > WEFT_DGRAM_MAX) {
		weft_stat(node->transport.stats, WEFT_STAT_DROP_MALFORMED);
	} else if (record->type == WEFT_REC_OFFER) {
		if (id && link && !weft_link_serves(link, &id->cdm->scope))
			id = NULL;
		err = id ? take_offer(id, link, &peer, record) : -ECONNREFUSED;
		if (err)
			refuse(node, link, record, err);
	} else if (id) {
		/* Either kind says that the sender's own OFFER, if it made one, is over. */
		arrival = find(&id->parked, &peer);
		if (arrival && arrival->serial == be64_to_cpu(record->serial))
			drop_parked(arrival);
		if (record->type == WEFT_REC_ANSWER)
			take_answer(id, &peer, record);
	}
}

/* The poster's calls */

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

static void cancel(struct weft_dgram *dgram)
{
	withdraw(dgram);
	end_post(dgram, -ECANCELED);
}

static void leave_id(struct weft_dgram *dgram)
{
	if (!dgram->id)
		return;
	list_del(&dgram->list);
	unclaim(dgram);
	dgram->id = NULL;
}

static void destroy(struct weft_dgram *dgram)
{
	struct weft_cdm *cdm = dgram->cdm;

	rb_erase(&dgram->by_post, &cdm->dgrams->posts);
	cdm->dgrams->post_count--;
	list_del(&dgram->queue);
	if (dgram->state != WEFT_DGRAM_PENDING)
		WRITE_ONCE(cdm->ctl->dgrams_ready, --cdm->dgrams->ended_count);
	leave_id(dgram);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_DGRAMS, 1);
	kfree(dgram);
}

void weft_dgrams_init(struct weft_dgrams *dgrams)
{
	INIT_LIST_HEAD(&dgrams->wildcards);
	INIT_LIST_HEAD(&dgrams->parked);
	INIT_LIST_HEAD(&dgrams->ended);
}

/* Parts an id that is being freed from one of its datagrams. Returns false if it has none. */
bool weft_dgram_release_one(struct weft_id *id)
{
	struct weft_dgram *dgram = list_first_entry_or_null(&id->posts, struct weft_dgram, list);

	if (!RB_EMPTY_ROOT(&id->parked)) {
		turn_away(id);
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
	if (RB_EMPTY_ROOT(&cdm->dgrams->posts))
		return false;
	destroy(post_of(cdm->dgrams->posts.rb_node));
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
	else if (rb_find_add(&dgram->by_post, &cdm->dgrams->posts, cmp_posts))
		err = -EEXIST;
	else if (weft_cdm_charge(cdm, WEFT_QUOTA_DGRAMS, 1))
		err = -EDQUOT;
	if (err) {
		if (err == -EDQUOT)
			rb_erase(&dgram->by_post, &cdm->dgrams->posts);
		kfree(dgram);
		return err;
	}

	cdm->dgrams->post_count++;
	if (dgram->id)
		list_add_tail(&dgram->list, &dgram->id->posts);
	if (wildcard)
		await_arrival(dgram);
	else
		err = start_exchange(dgram);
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
	dgram = post_of(rb_find(&args->post, &cdm->dgrams->posts, cmp_post));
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
	dgram = any ? list_first_entry_or_null(&cdm->dgrams->ended, struct weft_dgram, queue) :
		      post_of(rb_find(&args->post, &cdm->dgrams->posts, cmp_post));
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
