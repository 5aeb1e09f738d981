// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * An ordinary MPI program that checks its own results. It needs an even number
 * of ranks, and prints "passed: NAME" for each part. Arguments choose the parts:
 * either those to run, or those to leave out, each as no-NAME.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))
#define WORLD		MPI_COMM_WORLD
#define INTS_MAX	300000
#define THREADS		3

#define CHECK(condition) do {								\
	if (!(condition)) {								\
		fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition);	\
		MPI_Abort(WORLD, 1);							\
	}										\
} while (0)

/* On either side of the inject, eager and rendezvous limits */
static const int counts[] = { 0, 1, 500, 5000, INTS_MAX };
static int out[INTS_MAX], in[INTS_MAX];
static int rank, ranks;

static void fill(int *buf, int count, int seed)
{
	for (int i = 0; i < count; i++)
		buf[i] = seed * 1000003 + i;
}

static bool filled(const int *buf, int count, int seed)
{
	for (int i = 0; i < count; i++)
		if (buf[i] != seed * 1000003 + i)
			return false;
	return true;
}

static int count_of(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_INT, &count);
	return count;
}

typedef int (*send_fn)(const void *, int, MPI_Datatype, int, int, MPI_Comm);

/* Each distance is tried, so that both neighbours on the node and others are. */
static void shift(send_fn send, int count, int distance)
{
	int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
	MPI_Request request;
	MPI_Status status;

	fill(out, count, rank + count % 97);
	MPI_Irecv(in, INTS_MAX, MPI_INT, from, 7, WORLD, &request);
	MPI_Barrier(WORLD);
	send(out, count, MPI_INT, to, 7, WORLD);
	MPI_Wait(&request, &status);
	CHECK(status.MPI_SOURCE == from && status.MPI_TAG == 7 && count_of(&status) == count);
	CHECK(filled(in, count, from + count % 97));
}

static void send_modes(void)
{
	static const send_fn modes[] = { MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend };
	int size = 2 * (sizeof(out) + MPI_BSEND_OVERHEAD);
	void *pool = malloc(size);

	CHECK(pool);
	MPI_Buffer_attach(pool, size);
	for (size_t mode = 0; mode < ARRAY_SIZE(modes); mode++)
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			for (int distance = 0; distance < ranks; distance++)
				shift(modes[mode], counts[i], distance);
	MPI_Buffer_detach(&pool, &size);
	free(pool);
}

/* Messages of all sizes arrive before any receive, and are taken in the order sent. */
static void unexpected(void)
{
	MPI_Request requests[ARRAY_SIZE(counts)];
	int to = (rank + 1) % ranks, done;
	MPI_Status status;

	fill(out, INTS_MAX, rank);
	for (int i = ARRAY_SIZE(counts) - 1; i >= 0; i--)
		MPI_Issend(out, counts[i], MPI_INT, to, i, WORLD, &requests[i]);
	MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
	CHECK(!done);
	MPI_Barrier(WORLD);

	for (int i = ARRAY_SIZE(counts) - 1; i >= 0; i--) {
		MPI_Recv(in, INTS_MAX, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		CHECK(status.MPI_TAG == i && count_of(&status) == counts[i]);
		CHECK(filled(in, counts[i], status.MPI_SOURCE));
	}
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void persistent(void)
{
	int peer = ranks - 1 - rank;
	MPI_Request requests[2];
	MPI_Status statuses[2];

	MPI_Recv_init(in, 100, MPI_INT, peer, 0, WORLD, &requests[0]);
	MPI_Send_init(out, 100, MPI_INT, peer, 0, WORLD, &requests[1]);
	for (int i = 0; i < 10; i++) {
		fill(out, 100, rank + i);
		MPI_Startall(2, requests);
		/* NOLINTNEXTLINE: the analyser does not know MPI_Startall */
		MPI_Waitall(2, requests, statuses);
		CHECK(filled(in, 100, peer + i));
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

static void probes(void)
{
	int peer = ranks - 1 - rank, found;
	MPI_Message message;
	MPI_Request request;
	MPI_Status status;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &found, &status);
		CHECK(!found);
		fill(out, counts[i], rank);
		MPI_Isend(out, counts[i], MPI_INT, peer, i, WORLD, &request);

		MPI_Probe(MPI_ANY_SOURCE, i, WORLD, &status);
		CHECK(status.MPI_SOURCE == peer && count_of(&status) == counts[i]);
		MPI_Mprobe(peer, i, WORLD, &message, &status);
		MPI_Iprobe(peer, i, WORLD, &found, &status);
		CHECK(!found);
		MPI_Mrecv(in, counts[i], MPI_INT, &message, &status);
		CHECK(filled(in, counts[i], peer));
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
}

static void cancel(void)
{
	int peer = ranks - 1 - rank, cancelled, never = -1;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(&never, 1, MPI_INT, peer, 5, WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	CHECK(cancelled);

	MPI_Barrier(WORLD);
	MPI_Sendrecv(&rank, 1, MPI_INT, peer, 5, in, 1, MPI_INT, peer, 5, WORLD, &status);
	CHECK(in[0] == peer && never == -1);
}

/* The sender is released by a receive that took its message through a matched probe. */
static void ssend_to_mrecv(void)
{
	int peer = ranks - 1 - rank;
	MPI_Message message;
	MPI_Request request;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		fill(out, counts[i], rank);
		MPI_Issend(out, counts[i], MPI_INT, peer, 3, WORLD, &request);
		MPI_Mprobe(MPI_ANY_SOURCE, 3, WORLD, &message, MPI_STATUS_IGNORE);
		MPI_Mrecv(in, counts[i], MPI_INT, &message, MPI_STATUS_IGNORE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(filled(in, counts[i], peer));
	}
}

/* The cancel may be refused. Either way, the message arrives only if the sender is told so. */
static void cancel_send(void)
{
	int peer = ranks - 1 - rank, mine, theirs, done;
	MPI_Request sent, received;
	MPI_Status status;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		fill(out, counts[i], rank);
		MPI_Issend(out, counts[i], MPI_INT, peer, 6, WORLD, &sent);
		MPI_Cancel(&sent);
		MPI_Barrier(WORLD);
		MPI_Irecv(in, counts[i], MPI_INT, peer, 6, WORLD, &received);
		MPI_Wait(&sent, &status);
		MPI_Test_cancelled(&status, &mine);
		MPI_Sendrecv(&mine, 1, MPI_INT, peer, 8, &theirs, 1, MPI_INT, peer, 8, WORLD,
			     MPI_STATUS_IGNORE);
		if (theirs)
			MPI_Cancel(&received);
		MPI_Wait(&received, &status);
		MPI_Test_cancelled(&status, &done);
		CHECK(theirs ? done : filled(in, counts[i], peer));
	}
}

/* Large both ways at once, and from memory that cannot be registered for writing */
static void large_exchange(void)
{
	static const int constant[16384] = { 1, [16383] = 2 };
	int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks;
	int count = ARRAY_SIZE(constant);

	fill(out, count, rank);
	MPI_Sendrecv(out, count, MPI_INT, to, 0, in, count, MPI_INT, from, 0, WORLD,
		     MPI_STATUS_IGNORE);
	CHECK(filled(in, count, from));
	MPI_Sendrecv(constant, count, MPI_INT, to, 0, in, count, MPI_INT, from, 0, WORLD,
		     MPI_STATUS_IGNORE);
	CHECK(!memcmp(in, constant, sizeof(constant)));
}

/* Every third int goes to every second. */
static void derived_types(void)
{
	int peer = ranks - 1 - rank;
	MPI_Datatype thirds, halves;

	for (int count = 3; count <= INTS_MAX / 3; count *= 30) {
		MPI_Type_vector(count, 1, 3, MPI_INT, &thirds);
		MPI_Type_vector(count, 1, 2, MPI_INT, &halves);
		MPI_Type_commit(&thirds);
		MPI_Type_commit(&halves);
		fill(out, 3 * count, rank);
		memset(in, 0, sizeof(in));
		MPI_Sendrecv(out, 1, thirds, peer, 0, in, 1, halves, peer, 0, WORLD,
			     MPI_STATUS_IGNORE);
		for (size_t i = 0; i < (size_t)count; i++)
			CHECK(in[2 * i] == peer * 1000003 + 3 * (int)i && !in[2 * i + 1]);
		MPI_Type_free(&thirds);
		MPI_Type_free(&halves);
	}
}

static void collectives(void)
{
	int each = INTS_MAX / ranks / 8, sum;
	MPI_Request request;
	MPI_Comm half;

	fill(in, INTS_MAX, rank);
	MPI_Bcast(in, INTS_MAX, MPI_INT, ranks - 1, WORLD);
	CHECK(filled(in, INTS_MAX, ranks - 1));

	for (int to = 0; to < ranks; to++)
		fill(&out[(size_t)to * each], each, rank * ranks + to);
	MPI_Alltoall(out, each, MPI_INT, in, each, MPI_INT, WORLD);
	for (int from = 0; from < ranks; from++)
		CHECK(filled(&in[(size_t)from * each], each, from * ranks + rank));

	fill(out, each, rank);
	MPI_Allgather(out, each, MPI_INT, in, each, MPI_INT, WORLD);
	for (int from = 0; from < ranks; from++)
		CHECK(filled(&in[(size_t)from * each], each, from));

	MPI_Iallreduce(out, in, each, MPI_INT, MPI_MAX, WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(filled(in, each, ranks - 1));

	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	MPI_Scan(&(int){ 1 }, &sum, 1, MPI_INT, MPI_SUM, half);
	CHECK(sum == rank / 2 + 1);
	MPI_Comm_free(&half);
}

static void allreduce_loop(void)
{
	for (int i = 0; i < 200; i++) {
		int sum;

		MPI_Allreduce(&(int){ rank + i }, &sum, 1, MPI_INT, MPI_SUM, WORLD);
		CHECK(sum == ranks * (ranks - 1) / 2 + ranks * i);
	}
}

static void put_and_get(void)
{
	int count = INTS_MAX / 4;
	static int window[INTS_MAX / 4];
	MPI_Win win;

	MPI_Win_create(window, sizeof(window), sizeof(int), MPI_INFO_NULL, WORLD, &win);
	for (int distance = 1; distance < ranks; distance++) {
		int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;

		fill(out, count, rank + distance);
		MPI_Win_fence(0, win);
		MPI_Put(out, count, MPI_INT, to, 0, count, MPI_INT, win);
		MPI_Win_fence(0, win);
		CHECK(filled(window, count, from + distance));
		MPI_Get(in, count, MPI_INT, to, 0, count, MPI_INT, win);
		MPI_Win_fence(0, win);
		CHECK(filled(in, count, rank + distance));
	}
	MPI_Win_free(&win);
}

static void atomics(void)
{
	long words[3] = {}, one = 1, zero = 0, old, sum = 0, won, total, adds = 50L * ranks;
	MPI_Win win;

	MPI_Win_create(words, sizeof(words), sizeof(long), MPI_INFO_NULL, WORLD, &win);
	MPI_Win_lock_all(0, win);
	for (int i = 0; i < adds / ranks; i++) {
		MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, win);
		MPI_Accumulate(&one, 1, MPI_LONG, 0, 1, 1, MPI_LONG, MPI_SUM, win);
		MPI_Win_flush(0, win);
		sum += old;
	}
	MPI_Compare_and_swap(&one, &zero, &old, MPI_LONG, 0, 2, win);
	MPI_Win_unlock_all(win);

	MPI_Allreduce(&sum, &total, 1, MPI_LONG, MPI_SUM, WORLD);
	MPI_Allreduce(&(long){ !old }, &won, 1, MPI_LONG, MPI_SUM, WORLD);
	CHECK(total == adds * (adds - 1) / 2 && won == 1);
	MPI_Win_free(&win);
	CHECK(rank || (words[0] == adds && words[1] == adds && words[2] == 1));
}

/* One word at a time, which is what an MPI may hand to the network's atomics */
static void accumulate_ops(void)
{
	const struct { MPI_Op op; long result; } cases[] = {
		{ MPI_MAX, 12 }, { MPI_MIN, 10 }, { MPI_PROD, 120 }, { MPI_BAND, 8 },
		{ MPI_BOR, 14 }, { MPI_BXOR, 6 }, { MPI_LXOR, 0 }, { MPI_REPLACE, 12 },
	};
	long words[ARRAY_SIZE(cases)], operand = 12;
	MPI_Win win;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		words[i] = 10;
	MPI_Win_create(words, sizeof(words), sizeof(long), MPI_INFO_NULL, WORLD, &win);
	MPI_Win_fence(0, win);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		MPI_Accumulate(&operand, 1, MPI_LONG, ranks - 1 - rank, i, 1, MPI_LONG,
			       cases[i].op, win);
	MPI_Win_fence(0, win);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		CHECK(words[i] == cases[i].result);
	MPI_Win_free(&win);
}

static void *talk(void *arg)
{
	int tag = *(int *)arg, peer = (rank + ranks / 2) % ranks, mine[4000], theirs[4000];

	for (int i = 0; i < 20; i++) {
		int count = i % 2 ? (int)ARRAY_SIZE(mine) : 3;

		fill(mine, count, rank + tag + i);
		MPI_Sendrecv(mine, count, MPI_INT, peer, tag, theirs, count, MPI_INT, peer, tag,
			     WORLD, MPI_STATUS_IGNORE);
		CHECK(filled(theirs, count, peer + tag + i));
	}
	return NULL;
}

static void threads(void)
{
	pthread_t thread[THREADS];
	int tags[THREADS], level;

	MPI_Query_thread(&level);
	CHECK(level == MPI_THREAD_MULTIPLE);
	for (int i = 0; i < THREADS; i++) {
		tags[i] = 100 * (i + 1);
		CHECK(!pthread_create(&thread[i], NULL, talk, &tags[i]));
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(thread[i], NULL);
}

static const struct part {
	const char *name;
	void (*run)(void);
} parts[] = {
	{ "send-modes", send_modes },
	{ "unexpected", unexpected },
	{ "persistent", persistent },
	{ "probes", probes },
	{ "cancel", cancel },
	{ "ssend-to-mrecv", ssend_to_mrecv },
	{ "cancel-send", cancel_send },
	{ "large-exchange", large_exchange },
	{ "derived-types", derived_types },
	{ "collectives", collectives },
	{ "allreduce-loop", allreduce_loop },
	{ "put-and-get", put_and_get },
	{ "atomics", atomics },
	{ "accumulate-ops", accumulate_ops },
	{ "threads", threads },
};

static bool chosen(const char *name, char **argv)
{
	bool leave_out = !argv[1] || !strncmp(argv[1], "no-", 3);

	for (char **arg = argv + 1; *arg; arg++)
		if (!strcmp(*arg, name) || (!strncmp(*arg, "no-", 3) && !strcmp(*arg + 3, name)))
			return !leave_out;
	return leave_out;
}

int main(int argc, char **argv)
{
	int level = chosen("threads", argv) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;

	MPI_Init_thread(&argc, &argv, level, &level);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(ranks % 2 == 0);

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!chosen(parts[i].name, argv))
			continue;
		parts[i].run();
		MPI_Barrier(WORLD);
		if (!rank) {
			printf("passed: %s\n", parts[i].name);
			fflush(stdout);
		}
	}
	return MPI_Finalize();
}
