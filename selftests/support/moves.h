/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Moves between two CDMs, through the raw ABI: @near's buffer, and a region at @far. */
#ifndef SELFTESTS_MOVES_H
#define SELFTESTS_MOVES_H

#include <stdio.h>
#include <sys/mman.h>

#include "raw.h"

#define MOVE_LEN	MIB
#define MOVE_ROOM	(2 * (size_t)WEFT_MOVE_MAX)

struct mover {
	struct raw_vc near, far;
	uint8_t *buffer, *region;
	uint64_t key;
	uint64_t data;		/* for each move */
	uint64_t seed;		/* of the pattern that was last moved */
};

static inline void mover_join(struct mover *m, struct raw_cdm *from, struct raw_cdm *to)
{
	*m = (struct mover){
		.buffer = raw_pages(MOVE_ROOM, false),
		.region = raw_pages(MOVE_ROOM, false),
	};
	raw_take_id(from, from->addr.ip, WEFT_ID_AUTO);
	raw_join(&m->near, from, &m->far, to);
	raw_must(raw_register(to, m->region, MOVE_ROOM, WEFT_MR_READ | WEFT_MR_WRITE, &m->key),
		 "register");
}

/* Starts a move between the same @offset of the two. */
static inline int mover_start(struct mover *m, uint8_t op, size_t offset, size_t len, uint8_t flags)
{
	struct weft_rma rma = {
		.vc = m->near.handle,
		.op = op,
		.flags = WEFT_RMA_BULK | flags,
		.key = m->key,
		.addr = offset,
		.span = len,
		.len = len,
		.data = m->data,
		.source = (uintptr_t)m->buffer + offset,
		.result = (uintptr_t)m->buffer + offset,
	};

	return raw_ioctl(m->near.cdm->dev.fd, WEFT_IOC_RMA, &rma);
}

static inline int mover_await(struct mover *m)
{
	return raw_await_cqe(m->near.cdm).status;
}

/* Starts a put or a get of a new pattern, */
static inline void mover_begin(struct mover *m, uint8_t op, size_t len)
{
	test_fill(op == WEFT_RMA_PUT ? m->buffer : m->region, len, ++m->seed);
	raw_must(mover_start(m, op, 0, len, 0), "start a move");
}

/* and says whether that arrives. */
static inline bool mover_ends(struct mover *m, size_t len)
{
	int status = mover_await(m);

	if (status)
		fprintf(stderr, "# a move ends with %d\n", status);
	return !status && test_matches(m->buffer, len, m->seed) &&
	       test_matches(m->region, len, m->seed);
}

static inline bool mover_carries(struct mover *m, uint8_t op, size_t len)
{
	mover_begin(m, op, len);
	return mover_ends(m, len);
}

static inline uint64_t mover_stat(const struct raw_vc *vc, unsigned int stat)
{
	struct weft_node_info info = {};

	raw_must(raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_NODE_INFO, &info), "NODE_INFO");
	return info.stat[stat];
}

static inline uint64_t mover_sum(const struct mover *m, unsigned int stat)
{
	return mover_stat(&m->near, stat) + mover_stat(&m->far, stat);
}

/* Makes a put and a get, and says whether no byte went by UDP. A failure ends the test. */
static inline bool mover_uses_tcp(struct mover *m)
{
	uint64_t by_udp = mover_sum(m, WEFT_STAT_BULK_UDP_BYTES);
	uint64_t by_tcp = mover_sum(m, WEFT_STAT_BULK_RX_BYTES);

	if (!mover_carries(m, WEFT_RMA_PUT, MOVE_LEN) || !mover_carries(m, WEFT_RMA_GET, MOVE_LEN))
		test_die("a move has not arrived");
	return mover_sum(m, WEFT_STAT_BULK_UDP_BYTES) == by_udp &&
	       mover_sum(m, WEFT_STAT_BULK_RX_BYTES) >= by_tcp + 2 * MOVE_LEN;
}

/*
 * Starts the longest move, and returns once its source has lent TCP some of it. A link's delay
 * keeps it in flight. If a connection had just gone, the move is made again.
 */
static inline void mover_begin_on_tcp(struct mover *m, uint8_t op)
{
	const struct raw_vc *source = op == WEFT_RMA_PUT ? &m->near : &m->far;
	uint64_t lent = mover_stat(source, WEFT_STAT_BULK_TX_BYTES);
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);
	struct weft_cqe cqe;

	mover_begin(m, op, WEFT_MOVE_MAX);
	while (mover_stat(source, WEFT_STAT_BULK_TX_BYTES) == lent) {
		if (test_expired(deadline))
			test_die("no move goes by TCP");
		if (cq_filled(&m->near.cdm->dev) &&
		    mover_stat(source, WEFT_STAT_BULK_TX_BYTES) == lent &&
		    raw_cq_pop(m->near.cdm, &cqe))
			mover_begin(m, op, WEFT_MOVE_MAX);
	}
}

#endif /* SELFTESTS_MOVES_H */
