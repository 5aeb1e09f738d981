/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_FAULT_H
#define _WEFT_FAULT_H

#include "mr.h"
#include "vc.h"

/* Whether a lane's input or a move waits for pages. Under the VC's lock. */
enum weft_stall {
	WEFT_STALL_NONE,
	WEFT_STALL_WAITING,
	WEFT_STALL_FAILED,	/* some byte that it waited for is not mapped */
};

int weft_faults_init(void);
void weft_faults_exit(void);
bool weft_fault_start(struct weft_vc *vc, bool own, enum weft_stall *stall, struct weft_miss miss,
		      void (*resume)(struct weft_vc *vc, bool own));
void weft_fault_resume_lane(struct weft_vc *vc, bool own);

#endif /* _WEFT_FAULT_H */
