// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>

#include "containers.h"

static void join(struct list_head *a, struct list_head *b)
{
	a->next = b;
	b->prev = a;
}

void list_add(struct list_head *item, struct list_head *head)
{
	join(item, head->next);
	join(head, item);
}

void list_add_tail(struct list_head *item, struct list_head *head)
{
	list_add(item, head->prev);
}

void list_del(struct list_head *item)
{
	join(item->prev, item->next);
	*item = (struct list_head){};
}

void list_del_init(struct list_head *item)
{
	list_del(item);
	INIT_LIST_HEAD(item);
}

void list_move_tail(struct list_head *item, struct list_head *head)
{
	list_del(item);
	list_add_tail(item, head);
}

void list_splice_init(struct list_head *from, struct list_head *head)
{
	if (list_empty(from))
		return;
	join(from->prev, head->next);
	join(head, from->next);
	INIT_LIST_HEAD(from);
}

void list_splice_tail_init(struct list_head *from, struct list_head *head)
{
	list_splice_init(from, head->prev);
}

static void attach(struct rb_node **owner, struct rb_node *node)
{
	*owner = node;
	if (node)
		node->owner = owner;
}

struct rb_node *rb_find(const void *key, const struct rb_root *root,
			int (*cmp)(const void *key, const struct rb_node *node))
{
	struct rb_node *node = root->rb_node;

	while (node) {
		int order = cmp(key, node);

		if (!order)
			break;
		node = node->child[order > 0];
	}
	return node;
}

void rb_add(struct rb_node *node, struct rb_root *root,
	    bool (*less)(struct rb_node *a, const struct rb_node *b))
{
	struct rb_node **owner = &root->rb_node;

	while (*owner)
		owner = &(*owner)->child[!less(node, *owner)];
	*node = (struct rb_node){};
	attach(owner, node);
}

void rb_erase(struct rb_node *node, struct rb_root *root)
{
	struct rb_node *next = node->child[1];

	if (!next) {
		attach(node->owner, node->child[0]);
		return;
	}
	while (next->child[0])
		next = next->child[0];
	attach(next->owner, next->child[1]);
	attach(&next->child[0], node->child[0]);
	attach(&next->child[1], node->child[1]);
	attach(node->owner, next);
}

static const void *key_of(const struct rhash_head *item, struct rhashtable_params p)
{
	return (const char *)item - p.head_offset + p.key_offset;
}

/* The pointer to the item with @key, or to the end of its chain */
static struct rhash_head **place(struct rhashtable *table, const void *key,
				 struct rhashtable_params p)
{
	struct rhash_head **at = &table->bucket[p.hashfn(key, p.key_len, 0) % BUCKETS];
	struct rhashtable_compare_arg arg = { .key = key };

	while (*at && p.obj_cmpfn(&arg, (char *)*at - p.head_offset))
		at = &(*at)->next;
	return at;
}

void *rhashtable_lookup(struct rhashtable *table, const void *key, struct rhashtable_params p)
{
	struct rhash_head *item = *place(table, key, p);

	return item ? (char *)item - p.head_offset : NULL;
}

int rhashtable_lookup_insert_fast(struct rhashtable *table, struct rhash_head *item,
				  struct rhashtable_params p)
{
	struct rhash_head **at = place(table, key_of(item, p), p);

	if (*at)
		return -1;
	item->next = NULL;
	*at = item;
	return 0;
}

void rhashtable_remove_fast(struct rhashtable *table, struct rhash_head *item,
			    struct rhashtable_params p)
{
	*place(table, key_of(item, p), p) = item->next;
}
