// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The input drives both ends of a mailbox's ring, and writes on the memory between
 * them. Neither may ever reach outside the ring. Until it has been written on,
 * what is read must be what was written, and a starved producer must be told.
 */
#include <assert.h>
#include <stdlib.h>

#include "path/local/ring.h"

#define RECORDS_MAX	(RING_DATA / RING_LINE)

enum action { PRODUCE, CONSUME, FORGE_PAYLOAD, FORGE_RECORD, SCRIBBLE, ACTIONS };

struct trial {
	struct ring_end tx, rx;
	uint32_t lens[RECORDS_MAX];
	uint32_t written, read;
	bool starving;
	bool damaged;
};

static void check_inside(const struct ring *ring, const uint8_t *bytes, uint32_t len)
{
	assert(bytes >= ring->data && bytes + len <= ring->data + RING_DATA);
}

/* With @forge, the payload holds the stamps that its lines will need on the next lap. */
static void produce(struct trial *trial, uint32_t len, bool forge)
{
	uint8_t *payload = ring_reserve_or_starve(&trial->tx, len);

	trial->starving = !payload;
	if (!payload)
		return;
	check_inside(trial->tx.ring, payload, len);
	memset(payload, trial->written, len);
	for (uint32_t line = RING_LINE; forge && line + 8 < len; line += RING_LINE) {
		uint32_t stamp = ring_stamp(trial->tx.position + line + RING_DATA);

		memcpy((uint8_t *)trial->tx.at + line, &stamp, sizeof(stamp));
	}
	trial->lens[trial->written++ % RECORDS_MAX] = len;
	ring_submit(&trial->tx, len);
}

/* Returns false if the ring is corrupt. */
static bool consume(struct trial *trial)
{
	const uint8_t *payload = trial->rx.at->payload;
	uint32_t len, size;

	if (!ring_ready(&trial->rx)) {
		assert(trial->damaged || (trial->read == trial->written && !trial->starving));
		return true;
	}
	size = ring_peek(&trial->rx, &len);
	if (!size) {
		assert(trial->damaged);
		return false;
	}
	assert(len <= RING_LEN_MAX && len < size && size % RING_LINE == 0);
	check_inside(trial->rx.ring, (uint8_t *)trial->rx.at, size);
	if (len && !trial->damaged) {
		assert(trial->read != trial->written);
		assert(len == trial->lens[trial->read % RECORDS_MAX]);
		assert(payload[0] == (uint8_t)trial->read && payload[len - 1] == payload[0]);
		trial->read++;
	}
	if (ring_release(&trial->rx, size))
		trial->starving = false;
	return true;
}

static bool act(struct trial *trial, enum action action, uint16_t small, uint32_t word)
{
	switch (action) {
	case PRODUCE:
	case FORGE_PAYLOAD:
		produce(trial, 1 + small % RING_LEN_MAX, action == FORGE_PAYLOAD);
		return true;
	case FORGE_RECORD:
		*trial->rx.at = (struct ring_record){ ring_stamp(trial->rx.position), word };
		break;
	case SCRIBBLE:
		((uint32_t *)trial->rx.ring)[small % (RING_SIZE / 4)] = word;
		break;
	default:
		return consume(trial);
	}
	trial->damaged = true;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ring *ring = calloc(1, sizeof(*ring));
	struct trial trial = {};
	struct __attribute__((packed)) {
		uint8_t action;
		uint8_t repeats;
		uint16_t small;
		uint32_t word;
	} step;
	bool alive = true;

	ring_init(&trial.tx, ring);
	ring_init(&trial.rx, ring);
	/* Half of the inputs start just before the positions wrap. */
	if (size % 2) {
		ring->head = -2 * RING_DATA;
		trial.tx.head = ring->head;
		trial.tx.position = ring->head;
		trial.rx.position = ring->head;
	}
	for (; alive && size >= sizeof(step); data += sizeof(step), size -= sizeof(step)) {
		memcpy(&step, data, sizeof(step));
		/* Damage is rare, so that the ring gets far without it. */
		step.action %= step.action < 250 ? FORGE_RECORD : ACTIONS;
		for (int i = 0; alive && i <= step.repeats % 16; i++)
			alive = act(&trial, step.action, step.small, step.word);
	}
	free(ring);
	return 0;
}
