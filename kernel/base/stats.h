/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A node's counters, indexed by WEFT_STAT_*. */
#ifndef _WEFT_STATS_H
#define _WEFT_STATS_H

#include <linux/percpu.h>

#include "uapi/weft_admin.h"

struct weft_stats {
	u64 n[WEFT_STATS];
};

static inline void weft_stat_add(struct weft_stats __percpu *stats, unsigned int stat, u64 amount)
{
	this_cpu_add(stats->n[stat], amount);
}

static inline void weft_stat(struct weft_stats __percpu *stats, unsigned int stat)
{
	weft_stat_add(stats, stat, 1);
}

#endif /* _WEFT_STATS_H */
