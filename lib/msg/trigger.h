/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Triggers: callbacks that wait for a counter to reach a threshold. */
#ifndef LIB_MSG_TRIGGER_H
#define LIB_MSG_TRIGGER_H

#include "msg/objects.h"

/* Makes due the triggers whose thresholds @counter has reached. */
void wl_triggers_reach(struct weft_counter *counter);
/* Calls those that are due, in a poll. Returns the chores that are left. */
uint32_t wl_triggers_run(struct weft_domain *domain);

#endif /* LIB_MSG_TRIGGER_H */
