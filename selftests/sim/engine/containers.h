/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel's lists, trees and hash tables, as plain as they can be. */
#ifndef SIM_CONTAINERS_H
#define SIM_CONTAINERS_H

#include <linux/types.h>

#define container_of(ptr, type, member)	((type *)((char *)(ptr) - offsetof(type, member)))

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

#define LIST_HEAD(name)		struct list_head name = { &(name), &(name) }
#define list_first_entry(head, type, member)	container_of((head)->next, type, member)
#define list_last_entry(head, type, member)	container_of((head)->prev, type, member)
#define list_next_entry(at, member)	list_first_entry(&(at)->member, typeof(*(at)), member)
#define list_prev_entry(at, member)	list_last_entry(&(at)->member, typeof(*(at)), member)
#define list_first_entry_or_null(head, type, member) \
	(list_empty(head) ? NULL : list_first_entry(head, type, member))
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names */
#define list_for_each_entry(at, head, member) \
	for (at = list_first_entry(head, typeof(*at), member); &at->member != (head); \
	     at = list_next_entry(at, member))
#define list_for_each_entry_reverse(at, head, member) \
	for (at = list_last_entry(head, typeof(*at), member); &at->member != (head); \
	     at = list_prev_entry(at, member))
#define list_for_each_entry_safe(at, ahead, head, member) \
	for (at = list_first_entry(head, typeof(*at), member); \
	     &at->member != (head) && (ahead = list_next_entry(at, member), true); at = ahead)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	*head = (struct list_head){ head, head };
}

static inline bool list_empty(const struct list_head *head)
{
	return head->next == head;
}

static inline bool list_is_last(const struct list_head *item, const struct list_head *head)
{
	return item->next == head;
}

void list_add(struct list_head *item, struct list_head *head);
void list_add_tail(struct list_head *item, struct list_head *head);
void list_del(struct list_head *item);
void list_del_init(struct list_head *item);
void list_move_tail(struct list_head *item, struct list_head *head);
void list_splice_init(struct list_head *from, struct list_head *head);
void list_splice_tail_init(struct list_head *from, struct list_head *head);

/* Not balanced: the simulator scatters its addresses. */
struct rb_node {
	struct rb_node *child[2];
	struct rb_node **owner;
};

struct rb_root {
	struct rb_node *rb_node;
};

#define rb_entry		container_of
#define rb_entry_safe(ptr, type, member) \
	({ struct rb_node *found = (ptr); found ? rb_entry(found, type, member) : NULL; })

struct rb_node *rb_find(const void *key, const struct rb_root *root,
			int (*cmp)(const void *key, const struct rb_node *node));
void rb_add(struct rb_node *node, struct rb_root *root,
	    bool (*less)(struct rb_node *a, const struct rb_node *b));
void rb_erase(struct rb_node *node, struct rb_root *root);

struct rhash_head {
	struct rhash_head *next;
};

struct rhashtable_compare_arg {
	const void *key;
};

struct rhashtable_params {
	size_t key_len;
	size_t key_offset;
	size_t head_offset;
	u32 (*hashfn)(const void *key, u32 len, u32 seed);
	int (*obj_cmpfn)(struct rhashtable_compare_arg *arg, const void *object);
	bool automatic_shrinking;
};

#define BUCKETS	(1U << 22)	/* a thousand nodes have millions of channels */

struct rhashtable {
	struct rhash_head *bucket[BUCKETS];
};

#define rhashtable_init(table, params)	0
#define rhashtable_destroy(table)	((void)0)

void *rhashtable_lookup(struct rhashtable *table, const void *key, struct rhashtable_params p);
int rhashtable_lookup_insert_fast(struct rhashtable *table, struct rhash_head *item,
				  struct rhashtable_params p);
void rhashtable_remove_fast(struct rhashtable *table, struct rhash_head *item,
			    struct rhashtable_params p);

#endif /* SIM_CONTAINERS_H */
