/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Barriers, lists and copies. Nothing here knows of weft. */
#ifndef LIB_UTIL_H
#define LIB_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)
#define wl_inline		inline __attribute__((always_inline))
#define wl_noinline		__attribute__((noinline))
#define wl_hot			__attribute__((flatten))

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
#endif
#define container_of(ptr, type, member)	((type *)((char *)(ptr) - offsetof(type, member)))

#define load_relaxed(p)		__atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)		__atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v)	__atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)
#define full_barrier()		__atomic_thread_fence(__ATOMIC_SEQ_CST)

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline int64_t wl_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* @unit is a power of two. */
static inline uint32_t align_up(uint32_t n, uint32_t unit)
{
	return (n + unit - 1) & ~(unit - 1);
}

/* A circular list whose head is one pointer, since each connection has several. */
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

/* memcpy(), without the call for the sizes at which the call is most of the cost. */
static wl_inline void copy_bytes(void *to, const void *from, size_t len)
{
	const uint8_t *s = from;
	uint8_t *d = to;

	if (unlikely(len < 8 || len > 64)) {
		if (len)
			memcpy(d, s, len);
	} else if (len >= 32) {
		memcpy(d, s, 32);
		memcpy(d + len - 32, s + len - 32, 32);
	} else if (len >= 16) {
		memcpy(d, s, 16);
		memcpy(d + len - 16, s + len - 16, 16);
	} else {
		memcpy(d, s, 8);
		memcpy(d + len - 8, s + len - 8, 8);
	}
}

/* Vectors. The caller has checked that the bytes named lie within them. */

/* The rest of the buffer that holds the byte at @offset */
struct iovec wl_iov_at(const struct iovec *iov, size_t offset);
void wl_iov_gather(void *to, const struct iovec *iov, size_t len);
void wl_iov_scatter(const struct iovec *iov, size_t offset, const void *from, size_t len);
/* Describes @len bytes from @offset in @slice, and returns how many entries that took. */
unsigned int wl_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t len);

/* A hash table of nodes that lie inside their owners. Finding one is the owner's job. */
struct hash_node {
	struct hash_node *next;
};

struct hash {
	struct hash_node **buckets;
	uint32_t (*code)(const struct hash_node *node);
	uint32_t mask;
	uint32_t count;
	bool visited;		/* by wl_hash_each(), so it must not grow */
};

int wl_hash_init(struct hash *hash, uint32_t (*code)(const struct hash_node *node));
void wl_hash_destroy(struct hash *hash);
/* Cannot fail: a table that cannot grow gets longer chains. */
void wl_hash_add(struct hash *hash, struct hash_node *node);
void wl_hash_remove(struct hash *hash, struct hash_node *node);
/* @visit may free the node, if the table is to be destroyed. New nodes may be missed. */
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

#endif /* LIB_UTIL_H */
