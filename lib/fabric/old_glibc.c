// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The provider is mounted into containers whose glibc may be as old as 2.28. Since 2.38 the
 * headers give these three new names, and add only the prefix "0b", which weft has no use for.
 * tools/mk/user.mk deals with the functions that have moved between its libraries.
 */
#include "old_glibc.h"

unsigned long wf_new_strtoul(const char *text, char **end, int base)
{
	return wf_old_strtoul(text, end, base);
}

unsigned long long wf_new_strtoull(const char *text, char **end, int base)
{
	return wf_old_strtoull(text, end, base);
}

int wf_new_sscanf(const char *text, const char *format, ...)
{
	va_list args;
	int count;

	va_start(args, format);
	count = wf_old_vsscanf(text, format, args);
	va_end(args);
	return count;
}
