/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A hash table of nodes that lie inside their owners. Finding a node is the owner's job. */
#ifndef LIB_BASE_HASH_H
#define LIB_BASE_HASH_H

#include "base/util.h"

struct hash_node {
	struct hash_node *next;
};

struct hash;
typedef uint32_t hash_code_fn(const struct hash *hash, const struct hash_node *node);

struct hash {
	struct hash_node **buckets;
	struct hash_node *only_bucket;	/* stands in until there is memory for more */
	hash_code_fn *code;
	void *owner;		/* for the use of @code */
	uint32_t mask;
	uint32_t count;
	bool visited;		/* by wl_hash_each(), so the table must not grow */
};

void wl_hash_init(struct hash *hash, hash_code_fn *code, void *owner);
/* Forgets all the nodes, and frees the table's own memory. */
void wl_hash_clear(struct hash *hash);
/* Cannot fail: a table that cannot grow gets longer chains. */
void wl_hash_add(struct hash *hash, struct hash_node *node);
/* Returns whether @node was in the table. */
bool wl_hash_remove(struct hash *hash, struct hash_node *node);
/* @visit may free the node, if the table is to be cleared. New nodes may be missed. */
void wl_hash_each(struct hash *hash, void (*visit)(struct hash_node *node, void *arg), void *arg);

static inline struct hash_node *hash_chain(const struct hash *hash, uint32_t code)
{
	return hash->buckets[code & hash->mask];
}

static inline uint64_t hash_mix(uint64_t x)
{
	x = (x ^ x >> 32) * 0x9e3779b97f4a7c15ULL;
	return x ^ x >> 32;
}

#endif /* LIB_BASE_HASH_H */
