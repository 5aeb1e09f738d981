/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Memory regions. */
#ifndef LIB_FABRIC_MR_H
#define LIB_FABRIC_MR_H

#include "fabric/objects.h"

extern struct fi_ops_mr wf_mr_ops;

#endif /* LIB_FABRIC_MR_H */
