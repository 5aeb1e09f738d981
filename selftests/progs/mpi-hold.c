// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * mpi-hold FILE: an MPI program that stays for as long as a test needs it. It
 * prints a sum over its ranks, sleeps until FILE exists, and prints another.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void print_sum(const char *when, int rank)
{
	int mine = rank + 1, sum = 0;

	MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (!rank)
		printf("%s: %d\n", when, sum);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	int rank;

	if (argc != 2)
		return 2;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	print_sum("before", rank);
	while (access(argv[1], F_OK))
		usleep(100000);
	print_sum("after", rank);
	return MPI_Finalize();
}
