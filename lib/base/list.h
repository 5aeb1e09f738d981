/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A circular list whose head is one pointer, since each connection has several. */
#ifndef LIB_BASE_LIST_H
#define LIB_BASE_LIST_H

#include <stddef.h>

struct link {
	struct link *next, *prev;
};

struct list {
	struct link *first;
};

static inline void list_append(struct list *list, struct link *link)
{
	struct link *first = list->first;

	if (!first) {
		link->next = link;
		link->prev = link;
		list->first = link;
		return;
	}
	link->next = first;
	link->prev = first->prev;
	first->prev->next = link;
	first->prev = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
	if (list->first == link)
		list->first = link->next == link ? NULL : link->next;
	link->prev->next = link->next;
	link->next->prev = link->prev;
}

static inline struct link *list_next(const struct list *list, const struct link *link)
{
	return link->next == list->first ? NULL : link->next;
}

static inline struct link *list_take_first(struct list *list)
{
	struct link *link = list->first;

	if (link)
		list_remove(list, link);
	return link;
}

static inline void *link_owner(struct link *link, size_t offset)
{
	return link ? (char *)link - offset : NULL;
}

/* These take a structure whose link is named "link", and give NULL at the end. */
#define list_first(list, type)	((type *)link_owner((list)->first, offsetof(type, link)))
#define list_pop(list, type)	((type *)link_owner(list_take_first(list), offsetof(type, link)))
#define list_after(list, item)	\
	((typeof(item))link_owner(list_next(list, &(item)->link), offsetof(typeof(*(item)), link)))

#endif /* LIB_BASE_LIST_H */
