/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_REPORT_H
#define _WEFT_REPORT_H

#include "node.h"

/* What a question is about. All but @node and @remote may have come from the network. */
struct weft_subject {
	struct weft_node *node;
	u32 ptag;
	u64 cookie;
	kuid_t uid;
	u64 which;
	bool remote;		/* otherwise the current task is asking */
	bool admin;		/* it draws on a ration that users cannot spend */
};

/* Under the control lock. @kind is a WEFT_ASK_*. */
int weft_report(const struct weft_subject *subject, u32 kind, union weft_report *report);

#endif /* _WEFT_REPORT_H */
