// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * MPI programs that must neither lose a message nor hang. Each argument names a part, and
 * rank 0 prints "passed: PART" after it. It takes three ranks, of which 0 receives.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD		MPI_COMM_WORLD
#define FLOOD		3000
#define FLOOD_INTS	512
#define LARGE_INTS	(1 << 18)

enum tag { NUMBER, LAST, GO };

static int rank;

static void require(int condition, const char *what)
{
	if (condition)
		return;
	printf("rank %d: wrong: %s\n", rank, what);
	MPI_Abort(WORLD, 3);
}

/* The last rank sends numbers to a wildcard receive, for as long as the file "go" exists. */
static void numbers(void)
{
	MPI_Status status = { .MPI_TAG = NUMBER };
	int number;

	for (int i = 0; rank == 2 && status.MPI_TAG == NUMBER; i++) {
		status.MPI_TAG = access("go", F_OK) ? LAST : NUMBER;
		MPI_Send(&i, 1, MPI_INT, 0, status.MPI_TAG, WORLD);
		MPI_Iprobe(0, GO, WORLD, &number, MPI_STATUS_IGNORE);
		usleep(20000);
	}
	for (int i = 0; rank == 0 && status.MPI_TAG == NUMBER; i++) {
		MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		require(number == i, "a number is missing");
		if (!i)
			puts("flowing");
	}
}

/* Rank 1 tells rank 0 to go on once rank 2 has started all of its sends. */
static void flood(void)
{
	static MPI_Request requests[FLOOD];
	static int out[FLOOD][FLOOD_INTS], in[FLOOD_INTS];

	if (rank == 2) {
		for (int i = 0; i < FLOOD; i++) {
			out[i][FLOOD_INTS - 1] = i;
			MPI_Isend(out[i], FLOOD_INTS, MPI_INT, 0, i, WORLD, &requests[i]);
		}
		MPI_Send(NULL, 0, MPI_INT, 1, GO, WORLD);
		for (int i = 0; i < FLOOD; i++)
			MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
	} else if (rank == 1) {
		MPI_Recv(NULL, 0, MPI_INT, 2, GO, WORLD, MPI_STATUS_IGNORE);
		MPI_Send(NULL, 0, MPI_INT, 0, GO, WORLD);
	} else {
		MPI_Recv(NULL, 0, MPI_INT, 1, GO, WORLD, MPI_STATUS_IGNORE);
		for (int i = FLOOD; i--;) {
			MPI_Recv(in, FLOOD_INTS, MPI_INT, 2, i, WORLD, MPI_STATUS_IGNORE);
			require(in[FLOOD_INTS - 1] == i, "the contents of a message");
		}
	}
}

/* The wait must end although no receive is posted until then. */
static void cancel(void)
{
	static int large[LARGE_INTS];
	MPI_Request request;
	MPI_Status status;
	int cancelled;

	if (rank == 2) {
		large[LARGE_INTS - 1] = 7;
		MPI_Isend(large, LARGE_INTS, MPI_INT, 0, NUMBER, WORLD, &request);
		MPI_Cancel(&request);
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		large[LARGE_INTS - 1] = 0;
	}
	MPI_Bcast(&cancelled, 1, MPI_INT, 2, WORLD);
	if (rank == 0 && !cancelled) {
		MPI_Recv(large, LARGE_INTS, MPI_INT, 2, NUMBER, WORLD, MPI_STATUS_IGNORE);
		require(large[LARGE_INTS - 1] == 7, "a send that was not cancelled");
	}
}

int main(int argc, char **argv)
{
	int size;

	setlinebuf(stdout);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	require(size == 3, "the number of ranks");
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "numbers"))
			numbers();
		else if (!strcmp(argv[i], "flood"))
			flood();
		else if (!strcmp(argv[i], "cancel"))
			cancel();
		else
			require(0, argv[i]);
		MPI_Barrier(WORLD);
		if (!rank)
			printf("passed: %s\n", argv[i]);
	}
	return MPI_Finalize();
}
