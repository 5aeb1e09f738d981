/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Saying what went wrong, on standard error. WEFT_LOG chooses how much. */
#ifndef LIB_BASE_LOG_H
#define LIB_BASE_LOG_H

enum log_level {
	WL_LOG_NONE,
	WL_LOG_ERROR,
	WL_LOG_DEBUG,
};

void wl_log(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif /* LIB_BASE_LOG_H */
