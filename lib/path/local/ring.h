/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A single-producer ring of records in memory that two processes share. It needs
 * nothing but that memory, which starts as zeros.
 *
 * A record starts on a cache line with a stamp that names its position, so the
 * consumer polls the line that holds the payload and there is no shared tail.
 *
 *	producer				consumer
 *	(A) load-acquire head			(C) load-acquire stamp
 *	    write the record			    read the record
 *	(B) store-release stamp			(D) store-release head
 *
 * B pairs with C, and D with A. Either side may stop looking:
 *
 *	store stamp				clear polled
 *	(E) full barrier			(F) full barrier
 *	load polled				load stamp
 *
 *	set starved				store head
 *	(G) full barrier			(H) full barrier
 *	load head				load starved
 *
 * E pairs with F, and G with H: one of the two sees what the other stored.
 *
 * The other side can write anything anywhere. So each keeps its place privately,
 * and reads a length once and checks it. Payload is only ever bytes.
 */
#ifndef LIB_PATH_LOCAL_RING_H
#define LIB_PATH_LOCAL_RING_H

#include "base/util.h"

#define RING_SIZE	(16U << 10)
#define RING_LINE	64U
#define RING_DATA	(RING_SIZE - 4 * RING_LINE)
#define RING_LEN_MAX	(4096U + 56)	/* bytes of payload in a record */
#define RING_WRAP	0xffffffffU	/* a length: the next record is at offset 0 */

/* The consumer looks for a starved producer once in so many bytes. */
#define RING_STRIDE	4096U

struct ring_record {
	uint32_t stamp;
	uint32_t len;
	uint8_t payload[];
};

struct ring {
	uint32_t head;		/* the consumer's position */
	uint32_t reserved0[31];
	uint32_t polled;	/* the consumer needs no telling of new records */
	uint32_t starved;	/* the producer wants telling of room; the consumer clears it */
	uint32_t reserved1[30];
	uint8_t data[RING_DATA];
};

_Static_assert(sizeof(struct ring) == RING_SIZE, "the layout is shared");
_Static_assert(RING_STRIDE + 2 * (RING_LEN_MAX + 2 * RING_LINE) <= RING_DATA,
	       "a starved producer has more than a stride in the ring");

/* One side's private view. Positions count bytes, and run freely. */
struct ring_end {
	struct ring *ring;
	struct ring_record *at;
	uint32_t position;
	uint32_t head;		/* the producer's copy */
};

static inline void ring_init(struct ring_end *end, struct ring *ring)
{
	*end = (struct ring_end){ .ring = ring, .at = (struct ring_record *)ring->data };
}

static wl_inline uint32_t ring_stamp(uint32_t position)
{
	return position + 1;
}

static wl_inline uint32_t ring_record_size(uint32_t len)
{
	return align_up(sizeof(struct ring_record) + len, RING_LINE);
}

static wl_inline uint32_t ring_to_end(const struct ring_end *end)
{
	return end->ring->data + RING_DATA - (uint8_t *)end->at;
}

static wl_inline void ring_advance(struct ring_end *end, uint32_t size)
{
	uint8_t *next = size == ring_to_end(end) ? end->ring->data : (uint8_t *)end->at + size;

	end->at = (struct ring_record *)next;
	end->position += size;
}

/* The producer */

static wl_inline bool ring_has_room(struct ring_end *tx, uint32_t size)
{
	if (likely(tx->position - tx->head <= RING_DATA - size))
		return true;
	tx->head = load_acquire(&tx->ring->head);	/* A */
	return tx->position - tx->head <= RING_DATA - size;
}

static wl_inline void ring_publish(struct ring_end *tx, uint32_t len, uint32_t size)
{
	struct ring_record *record = tx->at;
	uint32_t stamp = ring_stamp(tx->position);

	/* Old payload where the next record will start must not pass for its stamp. */
	ring_advance(tx, size);
	if (unlikely(load_relaxed(&tx->at->stamp) == ring_stamp(tx->position)))
		store_relaxed(&tx->at->stamp, 0);
	store_relaxed(&record->len, len);
	store_release(&record->stamp, stamp);		/* B */
}

/* Returns where to write @len bytes, at most RING_LEN_MAX, or NULL. Submit must follow. */
static wl_inline void *ring_reserve(struct ring_end *tx, uint32_t len)
{
	uint32_t size = ring_record_size(len), to_end = ring_to_end(tx);

	if (likely(size <= to_end))
		return ring_has_room(tx, size) ? tx->at->payload : NULL;
	if (!ring_has_room(tx, to_end + size))
		return NULL;
	ring_publish(tx, RING_WRAP, to_end);
	return tx->at->payload;
}

/* The same, but if it returns NULL the consumer will say when there is room. */
static inline void *ring_reserve_or_starve(struct ring_end *tx, uint32_t len)
{
	void *payload = ring_reserve(tx, len);

	if (payload)
		return payload;
	store_relaxed(&tx->ring->starved, 1);
	full_barrier();					/* G */
	return ring_reserve(tx, len);
}

/* Returns whether the consumer must be told. */
static wl_inline bool ring_submit(struct ring_end *tx, uint32_t len)
{
	ring_publish(tx, len, ring_record_size(len));
	full_barrier();					/* E */
	return !load_relaxed(&tx->ring->polled);
}

/* The consumer */

static wl_inline bool ring_ready(const struct ring_end *rx)
{
	return load_acquire(&rx->at->stamp) == ring_stamp(rx->position);	/* C */
}

/*
 * Once the ring is ready: gives the length of the payload at rx->at, 0 for a
 * record that has none, and returns the size to release. That is 0 if the record
 * is corrupt.
 */
static wl_inline uint32_t ring_peek(const struct ring_end *rx, uint32_t *len)
{
	*len = load_relaxed(&rx->at->len);
	if (likely(*len <= RING_LEN_MAX && ring_record_size(*len) <= ring_to_end(rx)))
		return ring_record_size(*len);
	if (*len != RING_WRAP)
		return 0;
	*len = 0;
	return ring_to_end(rx);
}

/* Returns whether the producer must be told. */
static wl_inline bool ring_release(struct ring_end *rx, uint32_t size)
{
	uint32_t before = rx->position;

	ring_advance(rx, size);
	store_release(&rx->ring->head, rx->position);	/* D */
	if (likely((before ^ rx->position) < RING_STRIDE))
		return false;
	full_barrier();					/* H */
	return load_relaxed(&rx->ring->starved) &&
	       __atomic_exchange_n(&rx->ring->starved, 0, __ATOMIC_RELAXED);
}

static inline void ring_start_polling(struct ring_end *rx)
{
	store_relaxed(&rx->ring->polled, 1);
}

/* Returns whether there is a record that the producer may not have told of. */
static inline bool ring_stop_polling(struct ring_end *rx)
{
	store_relaxed(&rx->ring->polled, 0);
	full_barrier();					/* F */
	return ring_ready(rx);
}

#endif /* LIB_PATH_LOCAL_RING_H */
