/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef SELFTESTS_LINUX_MINMAX_H
#define SELFTESTS_LINUX_MINMAX_H

#define min(a, b) ({ __auto_type min_a = (a); __auto_type min_b = (b); \
		     min_a < min_b ? min_a : min_b; })
#define max(a, b) ({ __auto_type max_a = (a); __auto_type max_b = (b); \
		     max_a > max_b ? max_a : max_b; })
#define min_t(type, a, b)	({ type min_x = (a), min_y = (b); min(min_x, min_y); })
#define max_t(type, a, b)	({ type max_x = (a), max_y = (b); max(max_x, max_y); })
#define clamp(value, low, high)	min(max(value, low), high)

#endif /* SELFTESTS_LINUX_MINMAX_H */
