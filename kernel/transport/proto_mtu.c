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

static void try_size(struct weft_rail *rail, u16 size, u64 now)
{
	rail->search.state = WEFT_SEARCH_SEND;
	rail->search.due = now;
	rail->search.size = size;
	rail->search.misses = 0;
	rail->search.silent = 0;
}

static void finish(struct weft_rail *rail, u64 now)
{
	rail->search.state = WEFT_SEARCH_IDLE;
	rail->search.due = rail->mtu < rail->ceiling ? now + RAISE_AFTER : 0;
}

static void narrow(struct weft_rail *rail, u64 now)
{
	if (rail->search.high < rail->mtu + PRECISION)
		finish(rail, now);
	else
		try_size(rail, (rail->mtu + rail->search.high + 1) / 2, now);
}

void weft_mtu_set_ceiling(struct weft_rail *rail, u32 ceiling)
{
	ceiling = clamp(ceiling, WEFT_MTU_MIN, WEFT_MTU_MAX);
	if (ceiling == rail->ceiling)
		return;

	rail->ceiling = ceiling;
	rail->mtu = ceiling;
	rail->search.state = WEFT_SEARCH_IDLE;
	rail->search.due = 0;
}

void weft_mtu_suspect(struct weft_rail *rail, u64 now)
{
	if (rail->search.state != WEFT_SEARCH_IDLE || rail->mtu == WEFT_MTU_MIN)
		return;

	rail->search.high = rail->mtu;
	try_size(rail, rail->mtu, now);
}

/* If it was the size in use, data falls back to one that nearly always works, tested next. */
static void too_large(struct weft_rail *rail, u64 now)
{
	rail->search.high = rail->search.size - 1;
	if (rail->mtu > rail->search.high && rail->mtu > WEFT_MTU_BASE) {
		rail->mtu = WEFT_MTU_BASE;
		try_size(rail, WEFT_MTU_BASE, now);
		return;
	}
	if (rail->mtu > rail->search.high)
		rail->mtu = WEFT_MTU_MIN;
	narrow(rail, now);
}

static void judge(struct weft_rail *rail, u64 now)
{
	rail->search.state = WEFT_SEARCH_SEND;
	if (!rail->search.small_back) {
		if (++rail->search.silent == SILENT_MAX)
			finish(rail, now);
		return;
	}
	rail->search.silent = 0;
	if (++rail->search.misses == MISSES_MAX)
		too_large(rail, now);
}

/* Returns the size to probe with now, in round search.round, or 0. */
u32 weft_mtu_tick(struct weft_rail *rail, u64 now)
{
	if (!rail->search.due || now < rail->search.due)
		return 0;

	if (rail->search.state == WEFT_SEARCH_IDLE) {
		rail->search.high = rail->ceiling;
		try_size(rail, rail->ceiling, now);
	} else if (rail->search.state == WEFT_SEARCH_WAIT) {
		judge(rail, now);
	}
	if (rail->search.state != WEFT_SEARCH_SEND)
		return 0;

	rail->search.state = WEFT_SEARCH_WAIT;
	rail->search.due = now + weft_rail_rto(rail, 1 + rail->search.silent);
	rail->search.round++;
	rail->search.small_back = false;
	return rail->search.size;
}

void weft_mtu_probed(struct weft_rail *rail, u32 size, u32 round, u64 now)
{
	if (rail->search.state != WEFT_SEARCH_WAIT)
		return;

	if (size == rail->search.size) {
		rail->mtu = size;
		narrow(rail, now);
	} else if (round == rail->search.round) {
		rail->search.small_back = true;
	}
}
