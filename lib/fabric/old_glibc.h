/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef LIB_FABRIC_OLD_GLIBC_H
#define LIB_FABRIC_OLD_GLIBC_H

#include <stdarg.h>

unsigned long wf_old_strtoul(const char *text, char **end, int base) __asm__("strtoul");
unsigned long wf_new_strtoul(const char *text, char **end, int base) __asm__("__isoc23_strtoul");

unsigned long long wf_old_strtoull(const char *text, char **end, int base) __asm__("strtoull");
unsigned long long wf_new_strtoull(const char *text, char **end, int base)
	__asm__("__isoc23_strtoull");

int wf_old_vsscanf(const char *text, const char *format, va_list args) __asm__("__isoc99_vsscanf");
int wf_new_sscanf(const char *text, const char *format, ...) __asm__("__isoc23_sscanf");

#endif /* LIB_FABRIC_OLD_GLIBC_H */
