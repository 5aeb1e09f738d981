/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Matching receives with messages. Both wait in lists, oldest first, and the
 * oldest is tried first: it is usually the one. Only when it is not are the
 * others put in hash tables, each once, so a search costs O(1) amortised unless
 * it is for a wildcard tag.
 *
 * MPI libraries ignore a few protocol bits even in an "exact" tag. Tags are
 * therefore hashed without the bits that such receives have been seen to ignore.
 */
#ifndef FABRIC_MATCH_H
#define FABRIC_MATCH_H

#include "provider.h"

/* Nodes with equal keys form a ring in order of age. Its oldest is in the bucket's chain. */
struct wf_node {
	struct wf_link ring;	/* ring.next is NULL until it has been indexed */
	struct wf_node *chain;
};

struct wf_index {
	struct wf_node **buckets;
	struct wf_node *only_bucket;	/* stands in until there is memory for more */
	size_t mask;
	size_t keys;
};

/* A posted receive */
struct wf_recv {
	struct wf_link link;
	struct wf_node node;
	struct weft_peer *source;	/* NULL for any */
	uint64_t tag;
	uint64_t ignore;
	uint64_t age;			/* set when it is indexed */
	struct weft_op op;
	struct iovec iov[WEFT_VECTOR_MAX];
};

/* The room in a held arrival */
struct wf_held {
	struct wf_link link;
	union {
		struct {
			struct wf_node by_source;
			struct wf_node by_tag;
		};
		void *claimant;
	};
};

struct wf_queue {
	struct wf_link posted;
	struct wf_link held;
	struct wf_link wildcards;	/* indexed receives that cannot be hashed */
	struct wf_index receives;
	struct wf_index held_by_source;
	struct wf_index held_by_tag;
	uint64_t unhashed;		/* tag bits */
	uint64_t next_age;
};

static inline struct wf_held *wf_held_of(struct weft_arrival *arrival)
{
	return (struct wf_held *)arrival->room;
}

static inline struct weft_arrival *wf_arrival_of(struct wf_link *link)
{
	return container_of(link, struct weft_arrival, room);
}

static wf_inline bool wf_matches(const struct wf_recv *recv, const struct weft_peer *source,
				 uint64_t tag)
{
	return !((recv->tag ^ tag) & ~recv->ignore) && (!recv->source || recv->source == source);
}

void wf_queue_init(struct wf_queue *queue);
/* Empties the hash tables, which must be done before any key changes. */
void wf_queue_unindex(struct wf_queue *queue);

struct wf_recv *wf_queue_search(struct wf_queue *queue, const struct weft_peer *source,
				uint64_t tag);
void wf_queue_unindex_recv(struct wf_queue *queue, struct wf_recv *recv);

static wf_inline void wf_queue_post(struct wf_queue *queue, struct wf_recv *recv)
{
	recv->node.ring.next = NULL;
	wf_list_append(&queue->posted, &recv->link);
}

static wf_inline void wf_queue_unpost(struct wf_queue *queue, struct wf_recv *recv)
{
	wf_list_remove(&recv->link);
	if (unlikely(recv->node.ring.next))
		wf_queue_unindex_recv(queue, recv);
}

/* The oldest receive that matches, or NULL */
static wf_inline struct wf_recv *wf_queue_find(struct wf_queue *queue,
					       const struct weft_peer *source, uint64_t tag)
{
	struct wf_recv *oldest = container_of(queue->posted.next, struct wf_recv, link);

	if (wf_list_empty(&queue->posted))
		return NULL;
	if (likely(wf_matches(oldest, source, tag)))
		return oldest;
	return wf_queue_search(queue, source, tag);
}

void wf_queue_hold(struct wf_queue *queue, struct weft_arrival *arrival);
/* The oldest held message that @recv matches, or NULL */
struct weft_arrival *wf_queue_find_held(struct wf_queue *queue, const struct wf_recv *recv);
/* Returns the message's successor in the list, for wf_queue_put_back(). */
struct wf_link *wf_queue_unhold(struct wf_queue *queue, struct weft_arrival *arrival);
void wf_queue_put_back(struct wf_queue *queue, struct weft_arrival *arrival, struct wf_link *next);

#endif /* FABRIC_MATCH_H */
