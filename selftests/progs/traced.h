/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For the programs whose system calls a script counts */
#ifndef SELFTESTS_TRACED_H
#define SELFTESTS_TRACED_H

#include <errno.h>
#include <error.h>
#include <string.h>
#include <unistd.h>

static inline ssize_t check(ssize_t result, const char *what)
{
	if (result < 0)
		error(1, (int)-result, "%s", what);
	return result;
}

/* One write(2), which marks a place in the trace */
static inline void say(const char *line)
{
	if (write(STDOUT_FILENO, line, strlen(line)) < 0)
		error(1, errno, "write");
}

#endif /* SELFTESTS_TRACED_H */
