// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Random scenarios, of 1,500 seeds. "seeds COUNT" runs so many, WEFT_SOAK=1 10,000
 * and WEFT_TEST_SEED one, or COUNT from that one on. A scenario that fails ends the program.
 */
#include <stdio.h>
#include <stdlib.h>

#include "engine/sim.h"

#define SEEDS		1500
#define SOAK_SEEDS	10000

int main(int argc, char **argv)
{
	const char *chosen = getenv("WEFT_TEST_SEED"), *soak = getenv("WEFT_SOAK");
	u64 first = chosen ? strtoull(chosen, NULL, 0) : 1;
	u64 count = chosen ? 1 : soak && *soak ? SOAK_SEEDS : SEEDS;

	if (argc > 1)
		count = strtoull(argv[1], NULL, 0);
	if (!count || argc > 2) {
		fprintf(stderr, "usage: seeds [COUNT]\n");
		return 2;
	}

	printf("TAP version 13\n1..1\n");
	for (u64 i = 0; i < count; i++)
		sim_scenario(first + i);
	printf("# %llu seeds from %llu\n", count, first);
	printf("ok 1 every lane delivers exactly once and in order, and no nonce repeats\n");
	return 0;
}
