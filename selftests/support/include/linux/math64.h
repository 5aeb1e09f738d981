/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef SELFTESTS_LINUX_MATH64_H
#define SELFTESTS_LINUX_MATH64_H

#define div_u64(n, d)	((u64)(n) / (u32)(d))
#define div64_u64(n, d)	((u64)(n) / (u64)(d))
#define div64_s64(n, d)	((s64)(n) / (s64)(d))

#endif /* SELFTESTS_LINUX_MATH64_H */
