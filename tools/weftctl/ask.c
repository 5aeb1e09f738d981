// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Questions to the modules of this node and others, and the loss that their probes meet. */
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "weftctl.h"

#define BUSY_PAUSE_US	20000
#define ROUNDS		12	/* of WEFT_ASK_PROBES */
#define PROBE_PAUSE_US	2000
#define PATIENCE_US	300000	/* for late answers, beside four round trips */
#define BULK_AGAIN_US	1000000
#define LOST_MIN	3

int ask(const struct asker *asker, uint64_t node, uint32_t kind, uint64_t which,
	union weft_report *report)
{
	uint64_t deadline = now_us() + asker->timeout_ms * 1000ULL;
	struct weft_ask args = {
		.node = node,
		.which = which,
		.kind = kind,
		.ptag = asker->ptag,
		.uid = asker->uid,
		.timeout_ms = asker->timeout_ms,
	};

	while (ioctl(asker->dev->fd, WEFT_IOC_ASK, &args)) {
		if (errno != EINTR && (errno != EAGAIN || now_us() > deadline))
			return errno;
		usleep(BUSY_PAUSE_US);
	}
	*report = args.report;
	return 0;
}

/* Returns false, and voids the trial, if its rail or its node has gone. */
static bool look(const struct asker *asker, struct trial *trial, uint32_t kind,
		 struct weft_rail_report *rail)
{
	union weft_report report = {};

	if (!trial->is_void && !ask(asker, trial->node, kind, trial->number, &report) &&
	    report.rail.number == trial->number) {
		*rail = report.rail;
		return true;
	}
	trial->is_void = true;
	trial->sent = 0;
	trial->lost = 0;
	return false;
}

/* A probe counts as lost once a look that began long after it was sent finds no answer. */
static void settle(const struct asker *asker, struct trial *trial, uint64_t sent_us)
{
	struct weft_rail_report now;
	uint64_t began = now_us();

	while (look(asker, trial, WEFT_ASK_RAIL, &now)) {
		uint32_t answered = now.probes_answered - trial->rail.probes_answered;
		uint64_t rtt_us = now.rtt_us < 1000000 ? now.rtt_us : 1000000;

		trial->sent = now.probes_sent - trial->rail.probes_sent;
		trial->lost = trial->sent > answered ? trial->sent - answered : 0;
		if (!trial->lost || began > sent_us + PATIENCE_US + 4 * rtt_us)
			return;
		usleep(10 * PROBE_PAUSE_US);
		began = now_us();
	}
}

void measure_loss(const struct asker *asker, struct trial *trials, unsigned int count, bool large)
{
	uint32_t kind = large ? WEFT_ASK_PROBE_LARGE : WEFT_ASK_PROBE;
	struct weft_rail_report later;
	uint64_t sent_us;

	for (int round = 0; count && round < ROUNDS; round++) {
		for (struct trial *trial = trials; trial < trials + count; trial++)
			look(asker, trial, kind, round ? &later : &trial->rail);
		usleep(PROBE_PAUSE_US);
	}
	sent_us = now_us();
	for (struct trial *trial = trials; trial < trials + count; trial++)
		settle(asker, trial, sent_us);
}

enum bulk_outcome try_bulk(const struct asker *asker, struct trial *trial)
{
	uint64_t start = now_us(), asked = start;
	struct weft_rail_report before, now;

	if (!look(asker, trial, WEFT_ASK_PROBE_BULK, &before))
		return BULK_UNTRIED;
	for (bool late = false; !late; usleep(10 * PROBE_PAUSE_US)) {
		/* A connection that was just closing has taken the frame with it. */
		bool again = now_us() > asked + BULK_AGAIN_US;

		late = now_us() > start + asker->timeout_ms * 1000ULL;
		asked = again ? now_us() : asked;
		if (!look(asker, trial, again ? WEFT_ASK_PROBE_BULK : WEFT_ASK_RAIL, &now) ||
		    now.frames_asked == before.frames_asked)
			return BULK_UNTRIED;
		if (now.frames_back != before.frames_back)
			return BULK_BACK;
	}
	return BULK_LOST;
}

unsigned int loss_percent(const struct trial *trial)
{
	return trial->lost < LOST_MIN ? 0 : (100ULL * trial->lost + trial->sent / 2) / trial->sent;
}
