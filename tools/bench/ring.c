// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The mailbox's ring by itself, beside the least that any ring could cost: one cache
 * line going back and forth. Needs no module. Prints nanoseconds one way for each.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "path/local/ring.h"

#define ROUNDS	1000000U

static struct ring rings[2] __attribute__((aligned(4096)));
static uint32_t line __attribute__((aligned(4096)));
static cpu_set_t allowed;

static void bounce_line(unsigned int side)
{
	for (uint32_t turn = side; turn < 2 * ROUNDS; turn += 2) {
		while (load_acquire(&line) != turn)
			;
		store_release(&line, turn + 1);
	}
}

static void put(struct ring_end *tx, uint64_t word)
{
	void *to;

	while (!(to = ring_reserve(tx, sizeof(word))))
		;
	memcpy(to, &word, sizeof(word));
	ring_submit(tx, sizeof(word));
}

static void expect(struct ring_end *rx, uint64_t wanted)
{
	uint32_t len, size;

	while (!ring_ready(rx))
		;
	size = ring_peek(rx, &len);
	if (len != sizeof(wanted) || memcmp(rx->at->payload, &wanted, len) != 0)
		errx(1, "the ring has lost a message");
	ring_release(rx, size);
}

static void bounce_ring(unsigned int side)
{
	struct ring_end tx, rx;

	ring_init(&tx, &rings[side]);
	ring_init(&rx, &rings[!side]);
	ring_start_polling(&rx);
	for (uint64_t i = 0; i < ROUNDS; i++) {
		if (side)
			expect(&rx, i);
		put(&tx, i);
		if (!side)
			expect(&rx, i);
	}
}

static void take_cpu(unsigned int nth)
{
	cpu_set_t one;
	int cpu = 0;

	while (!CPU_ISSET(cpu, &allowed) || nth--)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static void *partner(void *unused)
{
	take_cpu(1);
	bounce_line(1);
	bounce_ring(1);
	return NULL;
}

static double one_way_ns(void (*bounce)(unsigned int side))
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	bounce(0);
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
	       (2.0 * ROUNDS);
}

int main(void)
{
	pthread_t thread;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		errx(1, "this needs two CPUs");
	if (pthread_create(&thread, NULL, partner, NULL))
		errx(1, "cannot start a thread");
	take_cpu(0);
	printf("cache-line %.1f\n", one_way_ns(bounce_line));
	printf("weft %.1f\n", one_way_ns(bounce_ring));
	return pthread_join(thread, NULL);
}
