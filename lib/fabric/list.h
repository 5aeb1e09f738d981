/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Circular lists. A list is a link that stands for both of its ends. */
#ifndef LIB_FABRIC_LIST_H
#define LIB_FABRIC_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct wf_link {
	struct wf_link *next, *prev;
};

static inline void wf_list_init(struct wf_link *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool wf_list_empty(const struct wf_link *list)
{
	return list->next == list;
}

static inline void wf_list_append(struct wf_link *list, struct wf_link *link)
{
	struct wf_link *last = list->prev;

	link->next = list;
	link->prev = last;
	last->next = link;
	list->prev = link;
}

static inline void wf_list_remove(struct wf_link *link)
{
	struct wf_link *next = link->next, *prev = link->prev;

	prev->next = next;
	next->prev = prev;
}

/* The body may remove @at, but no other link. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @at is a name */
#define wf_list_for_each(at, list)						\
	for (struct wf_link *at = (list)->next, *at##_next = at->next; at != (list);	\
	     at = at##_next, at##_next = at->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif /* LIB_FABRIC_LIST_H */
