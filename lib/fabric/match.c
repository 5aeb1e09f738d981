// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The hash tables behind match.h. */
#include "ep.h"

#define UNHASHED_BITS_MAX	6
#define BUCKETS_MIN		64

_Static_assert(sizeof(struct wf_held) <= sizeof(((struct weft_arrival *)0)->room),
	       "a held message's links must fit its room");

struct key {
	const struct weft_peer *source;
	uint64_t tag;
};

static struct wf_recv *recv_of(struct wf_link *ring)
{
	return container_of(ring, struct wf_recv, node.ring);
}

static struct weft_arrival *arrival_in(const struct wf_queue *queue, const struct wf_index *index,
				       struct wf_link *ring)
{
	struct wf_held *held = index == &queue->held_by_tag ?
			       container_of(ring, struct wf_held, by_tag.ring) :
			       container_of(ring, struct wf_held, by_source.ring);

	return wf_arrival_of(&held->link);
}

static struct key key_of(const struct wf_queue *queue, const struct wf_index *index,
			 struct wf_node *node)
{
	struct weft_arrival *arrival;

	if (index == &queue->receives) {
		struct wf_recv *recv = recv_of(&node->ring);

		return (struct key){ recv->source, recv->tag & ~queue->unhashed };
	}
	arrival = arrival_in(queue, index, &node->ring);
	return (struct key){ index == &queue->held_by_tag ? NULL : wf_held_source(arrival),
			     arrival->tag & ~queue->unhashed };
}

static size_t hash(struct key key)
{
	uint64_t x = key.tag + (uintptr_t)key.source * 0xff51afd7ed558ccdULL;

	x = (x ^ x >> 32) * 0x9e3779b97f4a7c15ULL;
	return x ^ x >> 32;
}

/* The pointer to the oldest node with @key, or to the NULL that ends its chain */
static struct wf_node **find_slot(const struct wf_queue *queue, const struct wf_index *index,
				  struct key key)
{
	struct wf_node **slot = &index->buckets[hash(key) & index->mask];

	for (; *slot; slot = &(*slot)->chain) {
		struct key other = key_of(queue, index, *slot);

		if (other.tag == key.tag && other.source == key.source)
			break;
	}
	return slot;
}

static void index_init(struct wf_index *index)
{
	*index = (struct wf_index){ .buckets = &index->only_bucket };
}

static void index_clear(struct wf_index *index)
{
	if (index->mask)
		free(index->buckets);
	index_init(index);
}

/* Without memory the chains just get longer. */
static void index_grow(const struct wf_queue *queue, struct wf_index *index)
{
	size_t size = index->mask ? 4 * (index->mask + 1) : BUCKETS_MIN;
	struct wf_node **buckets = calloc(size, sizeof(struct wf_node *));

	if (!buckets)
		return;
	for (size_t i = 0; i <= index->mask; i++) {
		for (struct wf_node *node = index->buckets[i], *next; node; node = next) {
			size_t to = hash(key_of(queue, index, node)) & (size - 1);

			next = node->chain;
			node->chain = buckets[to];
			buckets[to] = node;
		}
	}
	if (index->mask)
		free(index->buckets);
	index->buckets = buckets;
	index->mask = size - 1;
}

static void index_add(const struct wf_queue *queue, struct wf_index *index, struct wf_node *node)
{
	struct wf_node **slot = find_slot(queue, index, key_of(queue, index, node));

	if (*slot) {
		wf_list_append(&(*slot)->ring, &node->ring);
		return;
	}
	wf_list_init(&node->ring);
	node->chain = NULL;
	*slot = node;
	if (++index->keys > index->mask)
		index_grow(queue, index);
}

static void index_remove(const struct wf_queue *queue, struct wf_index *index, struct wf_node *node)
{
	struct wf_node **slot = find_slot(queue, index, key_of(queue, index, node));
	struct wf_node *heir = container_of(node->ring.next, struct wf_node, ring);

	if (heir == node) {
		*slot = node->chain;
		index->keys--;
		return;
	}
	wf_list_remove(&node->ring);
	if (*slot == node) {
		heir->chain = node->chain;
		*slot = heir;
	}
}

void wf_queue_init(struct wf_queue *queue)
{
	wf_list_init(&queue->posted);
	wf_list_init(&queue->held);
	wf_list_init(&queue->wildcards);
	index_init(&queue->receives);
	index_init(&queue->held_by_source);
	index_init(&queue->held_by_tag);
}

void wf_queue_unindex(struct wf_queue *queue)
{
	wf_list_for_each(link, &queue->posted)
		container_of(link, struct wf_recv, link)->node.ring.next = NULL;
	wf_list_for_each(link, &queue->held)
		container_of(link, struct wf_held, link)->by_tag.ring.next = NULL;
	wf_list_init(&queue->wildcards);
	index_clear(&queue->receives);
	index_clear(&queue->held_by_source);
	index_clear(&queue->held_by_tag);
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

/* Those that are not indexed yet are the newest. */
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
			index_add(queue, &queue->receives, &recv->node);
		else
			wf_list_append(&queue->wildcards, &recv->node.ring);
	}
}

wf_noinline void wf_queue_unindex_recv(struct wf_queue *queue, struct wf_recv *recv)
{
	if (is_hashable(queue, recv))
		index_remove(queue, &queue->receives, &recv->node);
	else
		wf_list_remove(&recv->node.ring);
}

static struct wf_recv *search_ring(struct wf_queue *queue, const struct weft_peer *source,
				   uint64_t tag)
{
	struct key key = { source, tag & ~queue->unhashed };
	struct wf_node *oldest = *find_slot(queue, &queue->receives, key);
	struct wf_link *ring;

	if (!oldest)
		return NULL;
	ring = &oldest->ring;
	do {
		if (wf_matches(recv_of(ring), source, tag))
			return recv_of(ring);
		ring = ring->next;
	} while (ring != &oldest->ring);
	return NULL;
}

struct wf_recv *wf_queue_search(struct wf_queue *queue, const struct weft_peer *source,
				uint64_t tag)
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

void wf_queue_hold(struct wf_queue *queue, struct weft_arrival *arrival)
{
	struct wf_held *held = wf_held_of(arrival);

	held->by_tag.ring.next = NULL;
	wf_list_append(&queue->held, &held->link);
}

struct wf_link *wf_queue_unhold(struct wf_queue *queue, struct weft_arrival *arrival)
{
	struct wf_held *held = wf_held_of(arrival);

	wf_list_remove(&held->link);
	if (held->by_tag.ring.next) {
		index_remove(queue, &queue->held_by_source, &held->by_source);
		index_remove(queue, &queue->held_by_tag, &held->by_tag);
	}
	return held->link.next;
}

void wf_queue_put_back(struct wf_queue *queue, struct weft_arrival *arrival, struct wf_link *next)
{
	wf_list_append(next, &wf_held_of(arrival)->link);
	wf_queue_unindex(queue);
}

static void index_held(struct wf_queue *queue)
{
	struct wf_link *link = queue->held.prev;

	while (link != &queue->held && !container_of(link, struct wf_held, link)->by_tag.ring.next)
		link = link->prev;
	while ((link = link->next) != &queue->held) {
		struct wf_held *held = container_of(link, struct wf_held, link);

		index_add(queue, &queue->held_by_source, &held->by_source);
		index_add(queue, &queue->held_by_tag, &held->by_tag);
	}
}

static bool matches_held(const struct wf_recv *recv, struct weft_arrival *arrival)
{
	return wf_matches(recv, recv->source ? wf_held_source(arrival) : NULL, arrival->tag);
}

static struct weft_arrival *search_held(struct wf_queue *queue, const struct wf_recv *recv)
{
	struct wf_index *index = recv->source ? &queue->held_by_source : &queue->held_by_tag;
	struct key key = { recv->source, recv->tag & ~queue->unhashed };
	struct wf_node *oldest;
	struct wf_link *ring;

	index_held(queue);
	oldest = *find_slot(queue, index, key);
	if (!oldest)
		return NULL;
	ring = &oldest->ring;
	do {
		if (matches_held(recv, arrival_in(queue, index, ring)))
			return arrival_in(queue, index, ring);
		ring = ring->next;
	} while (ring != &oldest->ring);
	return NULL;
}

struct weft_arrival *wf_queue_find_held(struct wf_queue *queue, const struct wf_recv *recv)
{
	if (wf_list_empty(&queue->held))
		return NULL;
	if (matches_held(recv, wf_arrival_of(queue->held.next)))
		return wf_arrival_of(queue->held.next);
	make_hashable(queue, recv);
	if (is_hashable(queue, recv))
		return search_held(queue, recv);
	wf_list_for_each(link, &queue->held) {
		if (matches_held(recv, wf_arrival_of(link)))
			return wf_arrival_of(link);
	}
	return NULL;
}
