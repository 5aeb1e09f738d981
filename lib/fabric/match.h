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
#ifndef LIB_FABRIC_MATCH_H
#define LIB_FABRIC_MATCH_H

#include "fabric/objects.h"

static inline struct wf_links *wf_links_of(struct weft_arrival *arrival)
{
	return (struct wf_links *)arrival->room;
}

static inline struct weft_arrival *wf_arrival_of(struct wf_link *link)
{
	return container_of(link, struct weft_arrival, room);
}

static wl_inline bool wf_matches(const struct wf_recv *recv, const void *source, uint64_t tag)
{
	return !((recv->tag ^ tag) & ~recv->ignore) && (!recv->source || recv->source == source);
}

void wf_queue_init(struct wf_queue *queue);
/* Empties the hash tables, which must be done before any key changes. */
void wf_queue_unindex(struct wf_queue *queue);

struct wf_recv *wf_queue_search(struct wf_queue *queue, const void *source, uint64_t tag);
void wf_queue_unindex_recv(struct wf_queue *queue, struct wf_recv *recv);

static wl_inline void wf_queue_post(struct wf_queue *queue, struct wf_recv *recv)
{
	recv->node.ring.next = NULL;
	wf_list_append(&queue->posted, &recv->link);
}

static wl_inline void wf_queue_unpost(struct wf_queue *queue, struct wf_recv *recv)
{
	wf_list_remove(&recv->link);
	if (unlikely(recv->node.ring.next))
		wf_queue_unindex_recv(queue, recv);
}

/* The oldest receive that matches, or NULL */
static wl_inline struct wf_recv *wf_queue_find(struct wf_queue *queue, const void *source,
					       uint64_t tag)
{
	struct wf_recv *oldest = container_of(queue->posted.next, struct wf_recv, link);

	if (wf_list_empty(&queue->posted))
		return NULL;
	if (likely(wf_matches(oldest, source, tag)))
		return oldest;
	return wf_queue_search(queue, source, tag);
}

/* The rest are for unexpected messages. */
void wf_queue_add(struct wf_queue *queue, struct weft_arrival *arrival);
/* The oldest unexpected message that @recv matches, or NULL */
struct weft_arrival *wf_queue_find_unexpected(struct wf_queue *queue, const struct wf_recv *recv);
/* Removes one, and returns its successor in the list, for wf_queue_put_back(). */
struct wf_link *wf_queue_take(struct wf_queue *queue, struct weft_arrival *arrival);
void wf_queue_put_back(struct wf_queue *queue, struct weft_arrival *arrival, struct wf_link *next);
/* Takes from its shared context all that have come to @ep. */
void wf_queues_leave(struct wf_ep *ep);

#endif /* LIB_FABRIC_MATCH_H */
