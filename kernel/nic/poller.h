/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_POLLER_H
#define _WEFT_POLLER_H

#include <linux/sched/stat.h>

#include "cdm.h"

int weft_poller_init(void);
void weft_poller_exit(void);
void weft_poller_kicked(struct weft_cdm *cdm, u64 now);
void weft_poller_forget(struct weft_cdm *cdm);

static inline bool weft_cpu_is_spare(void)
{
	return !need_resched() && single_task_running();
}

#endif /* _WEFT_POLLER_H */
