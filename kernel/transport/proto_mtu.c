// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The path MTU. It follows the routes, and so ICMP, until repeated timeouts
 * raise the suspicion of a silent narrow hop; then a binary search finds it.
 *
 * Each round sends a probe of the size under test and a small one behind it.
 * Only a round in which the small one alone comes back counts against the size,
 * so that a slow or unreachable peer does not look like a narrow path.
 */
#include <linux/minmax.h>

#include "proto.h"

#define MISSES_MAX	4
#define SILENT_MAX	8
#define PRECISION	8U
#define RAISE_AFTER	60000000U

static void try_size(struct weft_cc *cc, u16 size, u64 now)
{
	cc->search.state = WEFT_SEARCH_SEND;
	cc->search.due = now;
	cc->search.size = size;
	cc->search.misses = 0;
	cc->search.silent = 0;
}

static void finish(struct weft_cc *cc, u64 now)
{
	cc->search.state = WEFT_SEARCH_IDLE;
	cc->search.due = cc->mtu < cc->ceiling ? now + RAISE_AFTER : 0;
}

static void narrow(struct weft_cc *cc, u64 now)
{
	if (cc->search.high < cc->mtu + PRECISION)
		finish(cc, now);
	else
		try_size(cc, (cc->mtu + cc->search.high + 1) / 2, now);
}

void weft_mtu_set_ceiling(struct weft_cc *cc, u32 ceiling)
{
	ceiling = clamp(ceiling, WEFT_MTU_MIN, WEFT_MTU_MAX);
	if (ceiling == cc->ceiling)
		return;

	cc->ceiling = ceiling;
	cc->mtu = ceiling;
	cc->search.state = WEFT_SEARCH_IDLE;
	cc->search.due = 0;
}

void weft_mtu_suspect(struct weft_cc *cc, u64 now)
{
	if (cc->search.state != WEFT_SEARCH_IDLE || cc->mtu == WEFT_MTU_MIN)
		return;

	cc->search.high = cc->mtu;
	try_size(cc, cc->mtu, now);
}

/* If it was the size in use, data falls back to one that nearly always works, tested next. */
static void too_large(struct weft_cc *cc, u64 now)
{
	cc->search.high = cc->search.size - 1;
	if (cc->mtu > cc->search.high && cc->mtu > WEFT_MTU_BASE) {
		cc->mtu = WEFT_MTU_BASE;
		try_size(cc, WEFT_MTU_BASE, now);
		return;
	}
	if (cc->mtu > cc->search.high)
		cc->mtu = WEFT_MTU_MIN;
	narrow(cc, now);
}

static void judge(struct weft_cc *cc, u64 now)
{
	cc->search.state = WEFT_SEARCH_SEND;
	if (!cc->search.small_back) {
		if (++cc->search.silent == SILENT_MAX)
			finish(cc, now);
		return;
	}
	cc->search.silent = 0;
	if (++cc->search.misses == MISSES_MAX)
		too_large(cc, now);
}

/* Returns the size to probe with now, in round search.round, or 0. */
u32 weft_mtu_tick(struct weft_cc *cc, u64 now)
{
	if (!cc->search.due || now < cc->search.due)
		return 0;

	if (cc->search.state == WEFT_SEARCH_IDLE) {
		cc->search.high = cc->ceiling;
		try_size(cc, cc->ceiling, now);
	} else if (cc->search.state == WEFT_SEARCH_WAIT) {
		judge(cc, now);
	}
	if (cc->search.state != WEFT_SEARCH_SEND)
		return 0;

	cc->search.state = WEFT_SEARCH_WAIT;
	cc->search.due = now + weft_cc_rto(cc, 1 + cc->search.silent);
	cc->search.round++;
	cc->search.small_back = false;
	return cc->search.size;
}

void weft_mtu_probed(struct weft_cc *cc, u32 size, u32 round, u64 now)
{
	if (cc->search.state != WEFT_SEARCH_WAIT)
		return;

	if (size == cc->search.size) {
		cc->mtu = size;
		narrow(cc, now);
	} else if (round == cc->search.round) {
		cc->search.small_back = true;
	}
}
