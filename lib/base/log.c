// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Saying what went wrong, on standard error. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/util.h"

#define ERRORS_PER_SECOND	20

static enum log_level wanted(void)
{
	const char *level = getenv("WEFT_LOG");

	if (level && !strcasecmp(level, "none"))
		return WL_LOG_NONE;
	return level && !strcasecmp(level, "debug") ? WL_LOG_DEBUG : WL_LOG_ERROR;
}

/* Racing threads may let a few more through. */
static bool within_rate(void)
{
	static uint32_t second, count;
	uint32_t now = wl_now_ms() / 1000;

	if (__atomic_exchange_n(&second, now, __ATOMIC_RELAXED) != now)
		store_relaxed(&count, 0);
	return __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) < ERRORS_PER_SECOND;
}

void wl_log(enum log_level level, const char *format, ...)
{
	enum log_level most = wanted();
	char line[256];
	va_list args;

	if (level > most || (most != WL_LOG_DEBUG && !within_rate()))
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, "weft: %s\n", line);
}
