/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef SELFTESTS_LINUX_COMPILER_H
#define SELFTESTS_LINUX_COMPILER_H

#define likely(x)	(x)
#define unlikely(x)	(x)

#endif /* SELFTESTS_LINUX_COMPILER_H */
