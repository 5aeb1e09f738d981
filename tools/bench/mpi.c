// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What MPI jobs spend their time in. Rank 0 prints a name and a figure for each argument. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD		MPI_COMM_WORLD
#define RANKS_MAX	64
#define HALO		8192
#define EDGE		96	/* of a rank's cube of doubles, whose faces are then 72 KiB */
#define LARGE		(4 << 20)
#define SECONDS		0.3
#define BATCHES		9

static char out[2 * LARGE], in[2 * LARGE];
static int rank, ranks;
static int bytes;	/* for each rank of a collective */
static MPI_Comm torus;

static void pingpong(void)
{
	if (rank == 0)
		MPI_Send(out, 64, MPI_BYTE, 1, 0, WORLD);
	if (rank < 2)
		MPI_Recv(in, 64, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(out, 64, MPI_BYTE, 0, 0, WORLD);
}

static void allreduce(void)
{
	int count = bytes / (int)sizeof(int64_t);

	MPI_Allreduce(out, in, count, MPI_INT64_T, MPI_SUM, WORLD);
	if (in[bytes - 1] != ranks)
		MPI_Abort(WORLD, 1);
}

static void alltoall(void)
{
	MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
}

static void halo(void)
{
	int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
	MPI_Request requests[4];

	MPI_Irecv(in, HALO, MPI_BYTE, left, 0, WORLD, &requests[0]);
	MPI_Irecv(in + HALO, HALO, MPI_BYTE, right, 1, WORLD, &requests[1]);
	MPI_Isend(out, HALO, MPI_BYTE, right, 0, WORLD, &requests[2]);
	MPI_Isend(out + HALO, HALO, MPI_BYTE, left, 1, WORLD, &requests[3]);
	MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* Each rank has a cube of a periodic grid, and gives each of its six neighbours a face. */
static void halo3d(void)
{
	const int face = EDGE * EDGE * sizeof(double);
	MPI_Request requests[12];

	for (int side = 0; side < 6; side++) {
		int from, to;

		MPI_Cart_shift(torus, side / 2, side % 2 ? 1 : -1, &from, &to);
		MPI_Irecv(in + (size_t)side * face, face, MPI_BYTE, from, side, torus,
			  &requests[side]);
		MPI_Isend(out + (size_t)side * face, face, MPI_BYTE, to, side, torus,
			  &requests[6 + side]);
	}
	MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median(double *values)
{
	qsort(values, BATCHES, sizeof(*values), compare);
	return values[BATCHES / 2];
}

static double batch(void (*step)(void), int count)
{
	double took;

	MPI_Barrier(WORLD);
	took = MPI_Wtime();
	for (int i = 0; i < count; i++)
		step();
	took = MPI_Wtime() - took;
	MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, WORLD);
	return took;
}

static double microseconds(void (*step)(void))
{
	double took[BATCHES];
	int count = 2;

	batch(step, count);
	while (batch(step, count) < SECONDS / BATCHES)
		count *= 2;
	for (int i = 0; i < BATCHES; i++)
		took[i] = batch(step, count);
	return median(took) / count * 1e6;
}

/* Returns how long the sender takes, if it computes for @seconds before it waits. */
static double send_and_compute(double seconds)
{
	MPI_Request request;
	double start;

	MPI_Barrier(WORLD);
	if (rank == 1)
		MPI_Recv(in, LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
	if (rank)
		return 0;
	start = MPI_Wtime();
	MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
	seconds += MPI_Wtime();
	while (MPI_Wtime() < seconds)
		;
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return MPI_Wtime() - start;
}

/* The share of a large Isend's time that twice as much computation hides, in percent */
static double overlap(void)
{
	double alone[BATCHES], beside[BATCHES], time;

	for (int i = 0; i < BATCHES; i++)
		alone[i] = send_and_compute(0);
	time = median(alone);
	for (int i = 0; i < BATCHES; i++)
		beside[i] = send_and_compute(2 * time) - 2 * time;
	return rank || median(beside) > time ? 0 : 100 * (1 - median(beside) / time);
}

/* Whether @name is @prefix and a number of bytes, which fit the buffers @copies times */
static bool is_sized(const char *name, const char *prefix, int copies)
{
	if (strncmp(name, prefix, strlen(prefix)) != 0)
		return false;
	bytes = (int)strtol(name + strlen(prefix), NULL, 10);
	return bytes > 0 && bytes % 8 == 0 && bytes <= (int)sizeof(out) / copies;
}

static double measure(const char *name)
{
	if (!strcmp(name, "latency"))
		return microseconds(pingpong) / 2;
	if (is_sized(name, "allreduce:", 1))
		return microseconds(allreduce);
	if (is_sized(name, "alltoall:", ranks))
		return microseconds(alltoall);
	if (!strcmp(name, "halo"))
		return microseconds(halo);
	if (!strcmp(name, "halo3d"))
		return microseconds(halo3d);
	if (strcmp(name, "overlap") != 0)
		MPI_Abort(WORLD, 2);
	return overlap();
}

int main(int argc, char **argv)
{
	int shape[3] = {};

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	if (ranks < 2 || ranks > RANKS_MAX)
		MPI_Abort(WORLD, 2);
	memset(out, 1, sizeof(out));
	MPI_Dims_create(ranks, 3, shape);
	MPI_Cart_create(WORLD, 3, shape, (int[]){ 1, 1, 1 }, 0, &torus);

	for (int i = 1; i < argc; i++) {
		double figure = measure(argv[i]);

		if (!rank)
			printf("%s %.2f\n", argv[i], figure);
	}
	return MPI_Finalize();
}
