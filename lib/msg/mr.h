/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Memory regions. */
#ifndef LIB_MSG_MR_H
#define LIB_MSG_MR_H

#include "msg/objects.h"

/* Makes the oldest of the registrations that were put off. */
void wl_mrs_progress(struct weft_domain *domain);

#endif /* LIB_MSG_MR_H */
