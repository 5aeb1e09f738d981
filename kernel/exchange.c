// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Matching datagrams, by records on a link or, within a node, by direct call.
 *
 *	OFFER (serial, bytes)	->
 *				<-	ANSWER (that serial, bytes or why not)
 *
 * A link delivers each record once and in order, so all that is left to get
 * right is crossing: two OFFERs that cross complete each other, and the ANSWERs
 * behind them find nothing to do. Two links keep no order between them; see
 * may_have_overtaken(). Everything here runs under node->lock.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "dgram.h"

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
	weft_dgram_end(post, 0);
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

static void drop_parked(struct weft_dgram *arrival)
{
	unpark(arrival, arrival->caller.link);
	kfree(arrival);
}

static void match_parked(struct weft_dgram *post, struct weft_dgram *arrival)
{
	struct weft_link *link = arrival->caller.link;

	unpark(arrival, link);
	match(post, arrival, link);
	kfree(arrival);
}

static void parked_lost(struct weft_caller *caller, int error)
{
	struct weft_dgram *arrival = container_of(caller, struct weft_dgram, caller);

	unpark(arrival, true);
	kfree(arrival);
}

static const struct weft_caller_ops parked_ops = {
	.lost = parked_lost,
};

/* A local one needs no quota: its post is counted already, in the same account. */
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
	list_add_tail(&copy->queue, &cdm->parked);
	copy->caller.ops = &parked_ops;
	if (link)
		weft_link_join(link, &copy->caller);
	return 0;
}

/* Ends the post behind one of a closing id's parked arrivals. */
void weft_exchange_turn_away(struct weft_id *id)
{
	struct weft_dgram *arrival = peer_entry(id->parked.rb_node);
	struct weft_link *link = arrival->caller.link;
	struct weft_record answer;

	weft_id_record(id, WEFT_REC_ANSWER, arrival->peer.id, &answer);
	answer.reason = WEFT_WHY_DIED;
	answer.echo = cpu_to_be64(arrival->serial);
	drop_parked(arrival);
	send(id->cdm->node, link, &answer);
}

/* Wildcards */

static struct weft_dgram *oldest_wildcard(struct weft_id *id)
{
	struct weft_dgram *own, *any;

	own = list_first_entry_or_null(&id->wildcards, struct weft_dgram, queue);
	any = list_first_entry_or_null(&id->cdm->wildcards, struct weft_dgram, queue);
	return own && (!any || own->serial < any->serial) ? own : any;
}

void weft_exchange_await(struct weft_dgram *wildcard)
{
	struct weft_cdm *cdm = wildcard->cdm;
	struct weft_id *id = wildcard->id;
	struct weft_dgram *arrival;

	wildcard->serial = ++cdm->node->serial;
	list_add_tail(&wildcard->queue, id ? &id->wildcards : &cdm->wildcards);
	if (id && RB_EMPTY_ROOT(&id->parked))
		return;

	list_for_each_entry(arrival, &cdm->parked, queue) {
		if ((id ? arrival->id == id : !arrival->id->closing) &&
		    !find(&arrival->id->posts_by_peer, &arrival->peer)) {
			match_parked(wildcard, arrival);
			return;
		}
	}
}

/* The post no longer stands between its id and its peer, who may have been waiting. */
void weft_exchange_forget(struct weft_dgram *post)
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

	/* The node may have restarted since a first attempt. */
	erase(&post->by_peer, &post->id->posts_by_peer);
	post->peer.node = weft_link_peer(caller->link);
	/* If another address has led to the same peer, this waits until that is collected. */
	if (claim(post))
		offer(post);
	else
		weft_link_rest(caller);
}

static void post_lost(struct weft_caller *caller, int error)
{
	weft_dgram_end(container_of(caller, struct weft_dgram, caller), error);
}

static const struct weft_caller_ops post_ops = {
	.ready = post_ready,
	.lost = post_lost,
};

int weft_exchange_start(struct weft_dgram *post)
{
	struct weft_node *node = post->cdm->node;
	struct weft_link *link;
	int err;

	if (rb_find_add(&post->by_addr, &post->id->posts_by_addr, cmp_addrs))
		return -EBUSY;
	if (weft_route_is_local(node, &post->peer_ip)) {
		post->peer.node = node->id;
		if (!claim(post))
			return -EBUSY;
		offer(post);
		return 0;
	}

	post->caller.ops = &post_ops;
	err = weft_link_call(node, &post->peer_ip, &post->caller, &post->cdm->payer);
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

void weft_exchange_withdraw(struct weft_dgram *post)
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
	struct weft_who self = { .node = id->cdm->node->id, .id = id->number };
	struct weft_dgram *post = find(&id->parked, peer);

	memcpy(arrival.data, record->data, record->len);
	arrival.peer_ip = link ? link->ends.remote : local_address(id, peer);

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
		weft_dgram_end(post, weft_why_errno(record->reason));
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
		.node = link ? weft_link_peer(link) : node->id,
		.id = be32_to_cpu(record->from),
	};
	struct weft_dgram *arrival;
	int err;

	if (record->len > WEFT_DGRAM_MAX) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
	} else if (record->type == WEFT_REC_OFFER) {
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
