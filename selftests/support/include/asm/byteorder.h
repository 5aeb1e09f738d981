/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef SELFTESTS_ASM_BYTEORDER_H
#define SELFTESTS_ASM_BYTEORDER_H

#include <endian.h>
#include_next <asm/byteorder.h>

#define cpu_to_be16	htobe16
#define cpu_to_be32	htobe32
#define cpu_to_be64	htobe64
#define be16_to_cpu	be16toh
#define be32_to_cpu	be32toh
#define be64_to_cpu	be64toh

#endif /* SELFTESTS_ASM_BYTEORDER_H */
