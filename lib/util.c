// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Vectors and hash tables. */
#include <errno.h>
#include <stdlib.h>

#include "util.h"

#define HASH_FIRST_SIZE	4

struct iovec wl_iov_at(const struct iovec *iov, size_t offset)
{
	for (; offset >= iov->iov_len; iov++)
		offset -= iov->iov_len;
	return (struct iovec){ (uint8_t *)iov->iov_base + offset, iov->iov_len - offset };
}

void wl_iov_gather(void *to, const struct iovec *iov, size_t len)
{
	for (size_t done = 0, n; done < len; done += n, iov++) {
		n = min_size(iov->iov_len, len - done);
		copy_bytes((uint8_t *)to + done, iov->iov_base, n);
	}
}

void wl_iov_scatter(const struct iovec *iov, size_t offset, const void *from, size_t len)
{
	for (size_t done = 0; done < len; iov++) {
		size_t n;

		if (offset >= iov->iov_len) {
			offset -= iov->iov_len;
			continue;
		}
		n = min_size(iov->iov_len - offset, len - done);
		memcpy((uint8_t *)iov->iov_base + offset, (const uint8_t *)from + done, n);
		done += n;
		offset = 0;
	}
}

unsigned int wl_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t len)
{
	unsigned int count = 0;

	for (; len; iov++) {
		if (offset >= iov->iov_len) {
			offset -= iov->iov_len;
			continue;
		}
		slice[count].iov_base = (uint8_t *)iov->iov_base + offset;
		slice[count].iov_len = min_size(iov->iov_len - offset, len);
		len -= slice[count++].iov_len;
		offset = 0;
	}
	return count;
}

int wl_hash_init(struct hash *hash, uint32_t (*code)(const struct hash_node *node))
{
	*hash = (struct hash){ .code = code, .mask = HASH_FIRST_SIZE - 1 };
	hash->buckets = calloc(HASH_FIRST_SIZE, sizeof(void *));
	return hash->buckets ? 0 : -ENOMEM;
}

void wl_hash_destroy(struct hash *hash)
{
	free(hash->buckets);
}

static void insert(struct hash *hash, struct hash_node *node)
{
	struct hash_node **bucket = &hash->buckets[hash->code(node) & hash->mask];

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
	free(old);
}

void wl_hash_add(struct hash *hash, struct hash_node *node)
{
	if (++hash->count > 2 * (hash->mask + 1) && !hash->visited)
		grow(hash);
	insert(hash, node);
}

void wl_hash_remove(struct hash *hash, struct hash_node *node)
{
	struct hash_node **at = &hash->buckets[hash->code(node) & hash->mask];

	while (*at != node)
		at = &(*at)->next;
	*at = node->next;
	hash->count--;
}

void wl_hash_each(struct hash *hash, void (*visit)(struct hash_node *node, void *arg), void *arg)
{
	hash->visited = true;
	for (uint32_t i = 0; hash->buckets && i <= hash->mask; i++) {
		for (struct hash_node *node = hash->buckets[i], *next; node; node = next) {
			next = node->next;
			visit(node, arg);
		}
	}
	hash->visited = false;
}
