/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kselftest harness, for tests that may get only the CPU time that guests leave over.
 * What stops one that loops is the runner's limit on CPU time.
 */
#ifndef SELFTESTS_HOST_HARNESS_H
#define SELFTESTS_HOST_HARNESS_H

#include <kselftest_harness.h>

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT	(4 * 3600)

#endif /* SELFTESTS_HOST_HARNESS_H */
