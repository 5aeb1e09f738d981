/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* This folder has the little of the kernel's headers that the protocol needs. */
#ifndef SELFTESTS_LINUX_TYPES_H
#define SELFTESTS_LINUX_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include_next <linux/types.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;

#define __packed	__attribute__((__packed__))

#endif /* SELFTESTS_LINUX_TYPES_H */
