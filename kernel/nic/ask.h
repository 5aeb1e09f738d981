/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ASK_H
#define _WEFT_ASK_H

#include "../transport/link.h"
#include "node.h"

int weft_ask(struct weft_node *node, struct weft_ask *args);
/* Under the control lock: a QUESTION or a REPORT has come. */
void weft_ask_input(struct weft_link *link, const struct weft_record *record);

#endif /* _WEFT_ASK_H */
