// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hash tables. */
#include <stdlib.h>

#include "base/hash.h"

void wl_hash_init(struct hash *hash, hash_code_fn *code, void *owner)
{
	*hash = (struct hash){ .buckets = &hash->only_bucket, .code = code, .owner = owner };
}

void wl_hash_clear(struct hash *hash)
{
	if (hash->mask)
		free(hash->buckets);
	wl_hash_init(hash, hash->code, hash->owner);
}

static void insert(struct hash *hash, struct hash_node *node)
{
	struct hash_node **bucket = &hash->buckets[hash->code(hash, node) & hash->mask];

	node->next = *bucket;
	*bucket = node;
}

static void grow(struct hash *hash)
{
	struct hash_node **old = hash->buckets, **buckets;
	uint32_t size = hash->mask + 1;

	buckets = calloc(2 * size, sizeof(void *));
	if (!buckets)
		return;
	hash->buckets = buckets;
	hash->mask = 2 * size - 1;
	for (uint32_t i = 0; i < size; i++) {
		for (struct hash_node *node = old[i], *next; node; node = next) {
			next = node->next;
			insert(hash, node);
		}
	}
	if (size > 1)
		free(old);
}

void wl_hash_add(struct hash *hash, struct hash_node *node)
{
	if (++hash->count > hash->mask + 1 && !hash->visited)
		grow(hash);
	insert(hash, node);
}

bool wl_hash_remove(struct hash *hash, struct hash_node *node)
{
	struct hash_node **at = &hash->buckets[hash->code(hash, node) & hash->mask];

	while (*at && *at != node)
		at = &(*at)->next;
	if (!*at)
		return false;
	*at = node->next;
	hash->count--;
	return true;
}

void wl_hash_each(struct hash *hash, void (*visit)(struct hash_node *node, void *arg), void *arg)
{
	hash->visited = true;
	for (uint32_t i = 0; i <= hash->mask; i++) {
		for (struct hash_node *node = hash->buckets[i], *next; node; node = next) {
			next = node->next;
			visit(node, arg);
		}
	}
	hash->visited = false;
}
