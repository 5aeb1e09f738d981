// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Random scenarios. "sim-seeds COUNT" runs so many seeds, WEFT_SOAK=1 all 10,000
 * and WEFT_TEST_SEED one, or COUNT from that one on. Otherwise it runs what fits
 * in a few seconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sim/sim.h"

#define SEEDS	10000
#define SECONDS	15

int main(int argc, char **argv)
{
	const char *chosen = getenv("WEFT_TEST_SEED");
	u64 first = chosen ? strtoull(chosen, NULL, 0) : 1, done = 0;
	u64 count = argc > 1 ? strtoull(argv[1], NULL, 0) : chosen ? 1 : SEEDS;
	bool hurried = argc == 1 && !getenv("WEFT_SOAK");
	time_t start = time(NULL);

	printf("TAP version 13\n1..1\n");
	while (done < count && !(hurried && time(NULL) - start >= SECONDS))
		sim_scenario(first + done++);
	printf("# %llu seeds from %llu\n", done, first);
	printf("%s 1 every lane delivers exactly once and in order\n", done ? "ok" : "not ok");
	return !done;
}
