// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Each rank in the first half exchanges large messages with one in the second, for as long as
 * the file "go" exists. The first half speaks first, so it may be behind NAT. Rank 0 prints
 * "passed: pairs" at the end.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define WORLD	MPI_COMM_WORLD
#define INTS	65536

static int out[INTS], in[INTS];

static void exchange(int rank, int partner, int round)
{
	for (int i = 0; i < INTS; i++)
		out[i] = rank * INTS + round + i;
	MPI_Sendrecv(out, INTS, MPI_INT, partner, 0, in, INTS, MPI_INT, partner, 0, WORLD,
		     MPI_STATUS_IGNORE);
	for (int i = 0; i < INTS; i++) {
		if (in[i] != partner * INTS + round + i) {
			printf("rank %d: word %d of round %d is wrong\n", rank, i, round);
			MPI_Abort(WORLD, 3);
		}
	}
}

int main(int argc, char **argv)
{
	int rank, ranks, partner, more = 1;

	setlinebuf(stdout);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	partner = (rank + ranks / 2) % ranks;

	for (int round = 0; more; round++) {
		if (rank < partner) {
			more = !access("go", F_OK);
			MPI_Send(&more, 1, MPI_INT, partner, 0, WORLD);
		} else {
			MPI_Recv(&more, 1, MPI_INT, partner, 0, WORLD, MPI_STATUS_IGNORE);
		}
		exchange(rank, partner, round);
		if (!rank && !round)
			puts("flowing");
	}
	MPI_Barrier(WORLD);
	if (!rank)
		puts("passed: pairs");
	return MPI_Finalize();
}
