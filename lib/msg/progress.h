/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Making progress, and waiting for it. */
#ifndef LIB_MSG_PROGRESS_H
#define LIB_MSG_PROGRESS_H

#include "msg/objects.h"

/* Polls that find nothing before weft_relax() yields */
#define PATIENCE_MIN	4U
#define PATIENCE_FIRST	1024U
#define PATIENCE_MAX	32768U

extern const struct upcalls wl_upcalls;

/* Returns whether there was work. It does none in a callback. */
bool wl_poll(struct weft_domain *domain);
/* Polls and sleeps until @check, which changes to @object affect, is not -EAGAIN. */
int wl_wait(struct weft_domain *domain, const void *object, int (*check)(void *arg), void *arg,
	    int timeout_ms);
int wl_thread_start(struct weft_domain *domain);
/* Stops the progress thread too, so the lock must not be held. */
void wl_waits_destroy(struct weft_domain *domain);

#endif /* LIB_MSG_PROGRESS_H */
