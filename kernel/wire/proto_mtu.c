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

static void try_size(struct weft_path *path, u16 size, u64 now)
{
	path->search.state = WEFT_SEARCH_SEND;
	path->search.due = now;
	path->search.size = size;
	path->search.misses = 0;
	path->search.silent = 0;
}

static void finish(struct weft_path *path, u64 now)
{
	path->search.state = WEFT_SEARCH_IDLE;
	path->search.due = path->mtu < path->ceiling ? now + RAISE_AFTER : 0;
}

static void narrow(struct weft_path *path, u64 now)
{
	if (path->search.high < path->mtu + PRECISION)
		finish(path, now);
	else
		try_size(path, (path->mtu + path->search.high + 1) / 2, now);
}

void weft_mtu_set_ceiling(struct weft_path *path, u32 ceiling)
{
	ceiling = clamp(ceiling, WEFT_MTU_MIN, WEFT_MTU_MAX);
	if (ceiling == path->ceiling)
		return;

	path->ceiling = ceiling;
	path->mtu = ceiling;
	path->search.state = WEFT_SEARCH_IDLE;
	path->search.due = 0;
}

void weft_mtu_suspect(struct weft_path *path, u64 now)
{
	if (path->search.state != WEFT_SEARCH_IDLE || path->mtu == WEFT_MTU_MIN)
		return;

	path->search.high = path->mtu;
	try_size(path, path->mtu, now);
}

/* If it was the size in use, data falls back to one that nearly always works, tested next. */
static void too_large(struct weft_path *path, u64 now)
{
	path->search.high = path->search.size - 1;
	if (path->mtu > path->search.high && path->mtu > WEFT_MTU_BASE) {
		path->mtu = WEFT_MTU_BASE;
		try_size(path, WEFT_MTU_BASE, now);
		return;
	}
	if (path->mtu > path->search.high)
		path->mtu = WEFT_MTU_MIN;
	narrow(path, now);
}

static void judge(struct weft_path *path, u64 now)
{
	path->search.state = WEFT_SEARCH_SEND;
	if (!path->search.small_back) {
		if (++path->search.silent == SILENT_MAX)
			finish(path, now);
		return;
	}
	path->search.silent = 0;
	if (++path->search.misses == MISSES_MAX)
		too_large(path, now);
}

/* Returns the size to probe with now, in round search.round, or 0. */
u32 weft_mtu_tick(struct weft_path *path, u64 now)
{
	if (!path->search.due || now < path->search.due)
		return 0;

	if (path->search.state == WEFT_SEARCH_IDLE) {
		path->search.high = path->ceiling;
		try_size(path, path->ceiling, now);
	} else if (path->search.state == WEFT_SEARCH_WAIT) {
		judge(path, now);
	}
	if (path->search.state != WEFT_SEARCH_SEND)
		return 0;

	path->search.state = WEFT_SEARCH_WAIT;
	path->search.due = now + weft_path_rto(path, 1 + path->search.silent);
	path->search.round++;
	path->search.small_back = false;
	return path->search.size;
}

void weft_mtu_probed(struct weft_path *path, u32 size, u32 round, u64 now)
{
	if (path->search.state != WEFT_SEARCH_WAIT)
		return;

	if (size == path->search.size) {
		path->mtu = size;
		narrow(path, now);
	} else if (round == path->search.round) {
		path->search.small_back = true;
	}
}
