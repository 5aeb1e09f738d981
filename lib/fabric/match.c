// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The hash tables behind fabric/match.h. */
#include "fabric/match.h"
#include "fabric/peer.h"

#define UNHASHED_BITS_MAX	6

_Static_assert(sizeof(struct wf_links) <= sizeof(((struct weft_arrival *)0)->room),
	       "an unexpected message's links must fit its room");

struct key {
	const void *source;
	uint64_t tag;
};

static struct wf_recv *recv_of(struct wf_link *ring)
{
	return container_of(ring, struct wf_recv, node.ring);
}

static struct weft_arrival *arrival_in(const struct hash *index, struct wf_node *node)
{
	const struct wf_queue *queue = index->owner;

	if (index == &queue->by_tag)
		return wf_arrival_of(&container_of(node, struct wf_links, by_tag)->link);
	return wf_arrival_of(&container_of(node, struct wf_links, by_source)->link);
}

static struct key key_of(const struct hash *index, struct wf_node *node)
{
	const struct wf_queue *queue = index->owner;
	struct weft_arrival *arrival;

	if (index == &queue->receives) {
		struct wf_recv *recv = recv_of(&node->ring);

		return (struct key){ recv->source, recv->tag & ~queue->unhashed };
	}
	arrival = arrival_in(index, node);
	return (struct key){ index == &queue->by_tag ? NULL : wf_source_of(arrival),
			     arrival->tag & ~queue->unhashed };
}

static uint32_t key_code(struct key key)
{
	return hash_mix(key.tag + (uintptr_t)key.source * 0xff51afd7ed558ccdULL);
}

static uint32_t node_code(const struct hash *index, const struct hash_node *chain)
{
	return key_code(key_of(index, container_of(chain, struct wf_node, chain)));
}

/* The oldest node with @key, or NULL */
static struct wf_node *find_oldest(const struct hash *index, struct key key)
{
	for (struct hash_node *at = hash_chain(index, key_code(key)); at; at = at->next) {
		struct key other = key_of(index, container_of(at, struct wf_node, chain));

		if (other.tag == key.tag && other.source == key.source)
			return container_of(at, struct wf_node, chain);
	}
	return NULL;
}

/* The node after @node in the ring that starts at @oldest, or NULL */
static struct wf_node *next_node(const struct wf_node *oldest, const struct wf_node *node)
{
	struct wf_node *next = container_of(node->ring.next, struct wf_node, ring);

	return next == oldest ? NULL : next;
}

static void index_add(struct hash *index, struct wf_node *node)
{
	struct wf_node *oldest = find_oldest(index, key_of(index, node));

	if (oldest) {
		wf_list_append(&oldest->ring, &node->ring);
	} else {
		wf_list_init(&node->ring);
		wl_hash_add(index, &node->chain);
	}
}

static void index_remove(struct hash *index, struct wf_node *node)
{
	struct wf_node *heir = next_node(node, node);

	wf_list_remove(&node->ring);
	if (wl_hash_remove(index, &node->chain) && heir)
		wl_hash_add(index, &heir->chain);
}

void wf_queue_init(struct wf_queue *queue)
{
	wf_list_init(&queue->posted);
	wf_list_init(&queue->unexpected);
	wf_list_init(&queue->wildcards);
	wl_hash_init(&queue->receives, node_code, queue);
	wl_hash_init(&queue->by_source, node_code, queue);
	wl_hash_init(&queue->by_tag, node_code, queue);
}

void wf_queue_unindex(struct wf_queue *queue)
{
	wf_list_for_each(link, &queue->posted)
		container_of(link, struct wf_recv, link)->node.ring.next = NULL;
	wf_list_for_each(link, &queue->unexpected)
		container_of(link, struct wf_links, link)->by_tag.ring.next = NULL;
	wf_list_init(&queue->wildcards);
	wl_hash_clear(&queue->receives);
	wl_hash_clear(&queue->by_source);
	wl_hash_clear(&queue->by_tag);
}

static bool is_hashable(const struct wf_queue *queue, const struct wf_recv *recv)
{
	return !(recv->ignore & ~queue->unhashed);
}

/* Returns whether the tables had to be emptied, which happens a few times at most. */
static bool make_hashable(struct wf_queue *queue, const struct wf_recv *recv)
{
	uint64_t unhashed = queue->unhashed | recv->ignore;

	if (unhashed == queue->unhashed || __builtin_popcountll(unhashed) > UNHASHED_BITS_MAX)
		return false;
	wf_queue_unindex(queue);
	queue->unhashed = unhashed;
	return true;
}

/* The receives that are not indexed yet are the newest. */
static void index_receives(struct wf_queue *queue)
{
	struct wf_link *link = queue->posted.prev;

	while (link != &queue->posted && !container_of(link, struct wf_recv, link)->node.ring.next)
		link = link->prev;
	while ((link = link->next) != &queue->posted) {
		struct wf_recv *recv = container_of(link, struct wf_recv, link);

		recv->age = queue->next_age++;
		if (make_hashable(queue, recv))
			link = &queue->posted;
		else if (is_hashable(queue, recv))
			index_add(&queue->receives, &recv->node);
		else
			wf_list_append(&queue->wildcards, &recv->node.ring);
	}
}

wl_noinline void wf_queue_unindex_recv(struct wf_queue *queue, struct wf_recv *recv)
{
	if (is_hashable(queue, recv))
		index_remove(&queue->receives, &recv->node);
	else
		wf_list_remove(&recv->node.ring);
}

static struct wf_recv *search_ring(struct wf_queue *queue, const void *source, uint64_t tag)
{
	struct key key = { source, tag & ~queue->unhashed };
	struct wf_node *oldest = find_oldest(&queue->receives, key);

	for (struct wf_node *node = oldest; node; node = next_node(oldest, node))
		if (wf_matches(recv_of(&node->ring), source, tag))
			return recv_of(&node->ring);
	return NULL;
}

struct wf_recv *wf_queue_search(struct wf_queue *queue, const void *source, uint64_t tag)
{
	struct wf_recv *best, *undirected;

	if (queue->posted.next == queue->posted.prev)
		return NULL;
	index_receives(queue);
	best = search_ring(queue, source, tag);
	undirected = search_ring(queue, NULL, tag);
	if (undirected && (!best || undirected->age < best->age))
		best = undirected;
	wf_list_for_each(ring, &queue->wildcards) {
		if (best && recv_of(ring)->age > best->age)
			break;
		if (wf_matches(recv_of(ring), source, tag))
			return recv_of(ring);
	}
	return best;
}

void wf_queue_add(struct wf_queue *queue, struct weft_arrival *arrival)
{
	struct wf_links *links = wf_links_of(arrival);

	links->by_tag.ring.next = NULL;
	wf_list_append(&queue->unexpected, &links->link);
}

struct wf_link *wf_queue_take(struct wf_queue *queue, struct weft_arrival *arrival)
{
	struct wf_links *links = wf_links_of(arrival);

	wf_list_remove(&links->link);
	if (links->by_tag.ring.next) {
		index_remove(&queue->by_source, &links->by_source);
		index_remove(&queue->by_tag, &links->by_tag);
	}
	return links->link.next;
}

void wf_queue_put_back(struct wf_queue *queue, struct weft_arrival *arrival, struct wf_link *next)
{
	wf_list_append(next, &wf_links_of(arrival)->link);
	wf_queue_unindex(queue);
}

void wf_queues_leave(struct wf_ep *ep)
{
	for (int tagged = 0; tagged < 2; tagged++) {
		struct wf_queue *queue = &ep->receiver->queues[tagged];

		wf_list_for_each(link, &queue->unexpected)
			if (wf_ep_of_peer(wf_arrival_of(link)->peer) == ep)
				wf_queue_take(queue, wf_arrival_of(link));
	}
	wf_list_for_each(link, &ep->receiver->claimed)
		if (wf_ep_of_peer(wf_arrival_of(link)->peer) == ep)
			wf_list_remove(link);
}

static void index_unexpected(struct wf_queue *queue)
{
	struct wf_link *link = queue->unexpected.prev;

	while (link != &queue->unexpected &&
	       !container_of(link, struct wf_links, link)->by_tag.ring.next)
		link = link->prev;
	while ((link = link->next) != &queue->unexpected) {
		struct wf_links *links = container_of(link, struct wf_links, link);

		index_add(&queue->by_source, &links->by_source);
		index_add(&queue->by_tag, &links->by_tag);
	}
}

static bool matches_arrival(const struct wf_recv *recv, struct weft_arrival *arrival)
{
	return wf_matches(recv, recv->source ? wf_source_of(arrival) : NULL, arrival->tag);
}

static struct weft_arrival *search_unexpected(struct wf_queue *queue, const struct wf_recv *recv)
{
	struct hash *index = recv->source ? &queue->by_source : &queue->by_tag;
	struct key key = { recv->source, recv->tag & ~queue->unhashed };
	struct wf_node *oldest;

	index_unexpected(queue);
	oldest = find_oldest(index, key);
	for (struct wf_node *node = oldest; node; node = next_node(oldest, node))
		if (matches_arrival(recv, arrival_in(index, node)))
			return arrival_in(index, node);
	return NULL;
}

struct weft_arrival *wf_queue_find_unexpected(struct wf_queue *queue, const struct wf_recv *recv)
{
	if (wf_list_empty(&queue->unexpected))
		return NULL;
	if (matches_arrival(recv, wf_arrival_of(queue->unexpected.next)))
		return wf_arrival_of(queue->unexpected.next);
	make_hashable(queue, recv);
	if (is_hashable(queue, recv))
		return search_unexpected(queue, recv);
	wf_list_for_each(link, &queue->unexpected) {
		if (matches_arrival(recv, wf_arrival_of(link)))
			return wf_arrival_of(link);
	}
	return NULL;
}
