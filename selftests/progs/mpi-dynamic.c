// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Slices of one array, which share pages, are attached to a dynamic window, written by
 * another rank and detached, twice. It is apart from mpi-test because weft-run chooses
 * other settings for a program that makes such a window.
 */
#include <mpi.h>
#include <stdio.h>

#define WORLD	MPI_COMM_WORLD
#define SLICES	4
#define EACH	1500

static int out[SLICES][EACH], in[SLICES][EACH];

static int value(int rank, int round, int slice, int i)
{
	return 1 + ((rank * 2 + round) * SLICES + slice) * EACH + i;
}

static void exchange(MPI_Win win, int rank, int peer, MPI_Aint theirs, int round)
{
	for (int slice = 0; slice < SLICES; slice++) {
		for (int i = 0; i < EACH; i++)
			out[slice][i] = value(rank, round, slice, i);
		MPI_Win_attach(win, in[slice], sizeof(in[slice]));
	}
	MPI_Barrier(WORLD);

	MPI_Win_lock_all(0, win);
	for (int slice = 0; slice < SLICES; slice++)
		MPI_Put(out[slice], EACH, MPI_INT, peer, theirs + slice * (MPI_Aint)sizeof(in[0]),
			EACH, MPI_INT, win);
	MPI_Win_unlock_all(win);
	MPI_Barrier(WORLD);

	for (int slice = 0; slice < SLICES; slice++) {
		MPI_Win_detach(win, in[slice]);
		for (int i = 0; i < EACH; i++)
			if (in[slice][i] != value(peer, round, slice, i))
				MPI_Abort(WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	MPI_Aint mine, theirs;
	int rank, ranks, peer;
	MPI_Win win;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	peer = ranks - 1 - rank;
	MPI_Get_address(in, &mine);
	MPI_Sendrecv(&mine, 1, MPI_AINT, peer, 0, &theirs, 1, MPI_AINT, peer, 0, WORLD,
		     MPI_STATUS_IGNORE);

	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
	for (int round = 0; round < 2; round++)
		exchange(win, rank, peer, theirs, round);
	MPI_Win_free(&win);

	if (!rank)
		puts("passed: dynamic-window");
	return MPI_Finalize();
}
