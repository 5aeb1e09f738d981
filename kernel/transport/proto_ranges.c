// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The few ranges of a lane that have arrived out of order. */
#include <linux/string.h>

#include "proto.h"

static void splice(struct weft_ranges *set, u32 from, u32 to, u32 keep)
{
	memmove(&set->at[from + keep], &set->at[to], (set->count - to) * sizeof(set->at[0]));
	set->count = set->count - (to - from) + keep;
}

/* Fails, changing nothing, if that would take one range too many. */
bool weft_ranges_add(struct weft_ranges *set, u32 start, u32 end)
{
	u32 first = 0, last;

	while (first < set->count && weft_before(set->at[first].end, start))
		first++;
	for (last = first; last < set->count && !weft_before(end, set->at[last].start); last++) {
		if (weft_before(set->at[last].start, start))
			start = set->at[last].start;
		if (weft_before(end, set->at[last].end))
			end = set->at[last].end;
	}
	if (first == last && set->count == WEFT_SACKS)
		return false;

	splice(set, first, last, 1);
	set->at[first] = (struct weft_range){ start, end };
	return true;
}

void weft_ranges_trim(struct weft_ranges *set, u32 floor)
{
	u32 gone = 0;

	while (gone < set->count && !weft_before(floor, set->at[gone].end))
		gone++;
	if (gone)
		splice(set, 0, gone, 0);
	if (set->count && weft_before(set->at[0].start, floor))
		set->at[0].start = floor;
}

u32 weft_ranges_covered(const struct weft_ranges *set, u32 start, u32 end)
{
	u32 i, bytes = 0;

	for (i = 0; i < set->count; i++) {
		u32 from = weft_before(set->at[i].start, start) ? start : set->at[i].start;
		u32 to = weft_before(end, set->at[i].end) ? end : set->at[i].end;

		if (weft_before(from, to))
			bytes += to - from;
	}
	return bytes;
}

/* Moves *start to the first uncovered byte before @end, and returns the hole's length. */
u32 weft_ranges_hole(const struct weft_ranges *set, u32 *start, u32 end)
{
	u32 i;

	for (i = 0; i < set->count; i++) {
		if (weft_before(*start, set->at[i].start)) {
			if (weft_before(set->at[i].start, end))
				end = set->at[i].start;
			break;
		}
		if (weft_before(*start, set->at[i].end))
			*start = set->at[i].end;
	}
	return weft_before(*start, end) ? end - *start : 0;
}
