/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Buffers in awkward shapes: cut up at random, or far larger than memory. */
#ifndef SELFTESTS_SCATTER_H
#define SELFTESTS_SCATTER_H

#include <sys/mman.h>

#include "side.h"

#define SCATTER_GUARD	0xa5

/* Up to WEFT_VECTOR_MAX pieces, some perhaps empty, each followed by a guard byte */
struct scatter {
	struct iovec iov[WEFT_VECTOR_MAX];
	uint32_t count;
	uint8_t *memory;
};

/* Below 2 to the @bits, with each order of magnitude as likely as another */
static inline size_t random_size(uint64_t *state, unsigned int bits)
{
	return test_below(state, 2ULL << test_below(state, bits));
}

static inline void scatter_open(struct scatter *scatter, size_t len, uint64_t *state)
{
	uint8_t *at = blank(len + WEFT_VECTOR_MAX);

	scatter->memory = at;
	scatter->count = test_below(state, 2) ? 1 : 1 + test_below(state, WEFT_VECTOR_MAX);
	for (uint32_t i = 0; i < scatter->count; i++) {
		size_t piece = i + 1 == scatter->count ? len : test_below(state, len + 1);

		scatter->iov[i] = (struct iovec){ at, piece };
		len -= piece;
		at += piece;
		*at++ = SCATTER_GUARD;
	}
}

static inline void scatter_close(struct scatter *scatter)
{
	free(scatter->memory);
	scatter->memory = NULL;
}

static inline void scatter_fill(const struct scatter *scatter, uint64_t seed)
{
	for (size_t i = 0, at = 0; i < scatter->count; at += scatter->iov[i++].iov_len)
		test_fill_at(scatter->iov[i].iov_base, scatter->iov[i].iov_len, seed, at);
}

/* Whether it holds @len bytes of the pattern, and nothing else has been written */
static inline bool scatter_matches(const struct scatter *scatter, size_t len, uint64_t seed)
{
	for (size_t i = 0, at = 0; i < scatter->count; i++) {
		const uint8_t *bytes = scatter->iov[i].iov_base;
		size_t size = scatter->iov[i].iov_len, used = size < len - at ? size : len - at;

		if (!test_matches_at(bytes, used, seed, at) ||
		    !is_blank(bytes + used, size - used) || bytes[size] != SCATTER_GUARD)
			return false;
		at += used;
	}
	return true;
}

/*
 * A long buffer that is one short piece of memory over and over, but for its last
 * two periods. The period is no power of two, so an offset that loses its high
 * bits finds other bytes.
 */
#define MIRAGE_PERIOD	(61 * 64 * KIB)

struct mirage {
	uint8_t *bytes;
	size_t len;
	size_t tail;		/* where the memory of its own begins */
};

static inline struct mirage mirage_open(size_t len)
{
	struct mirage mirage = { .len = len, .tail = (len / MIRAGE_PERIOD - 1) * MIRAGE_PERIOD };
	int fd = memfd_create("mirage", MFD_CLOEXEC);

	mirage.bytes = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (fd < 0 || ftruncate(fd, MIRAGE_PERIOD) || mirage.bytes == MAP_FAILED)
		test_die("map %zu bytes", len);
	for (size_t at = 0; at < mirage.tail; at += MIRAGE_PERIOD) {
		if (mmap(mirage.bytes + at, MIRAGE_PERIOD, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
			test_die("map a period");
	}
	close(fd);
	return mirage;
}

static inline void mirage_close(const struct mirage *mirage)
{
	munmap(mirage->bytes, mirage->len);
}

static inline void mirage_fill(const struct mirage *mirage, uint64_t seed)
{
	test_fill(mirage->bytes, MIRAGE_PERIOD, seed);
	test_fill(mirage->bytes + mirage->tail, mirage->len - mirage->tail, ~seed);
}

static inline bool mirage_matches(const struct mirage *mirage, uint64_t seed)
{
	return test_matches(mirage->bytes, MIRAGE_PERIOD, seed) &&
	       test_matches(mirage->bytes + mirage->tail, mirage->len - mirage->tail, ~seed);
}

#endif /* SELFTESTS_SCATTER_H */
