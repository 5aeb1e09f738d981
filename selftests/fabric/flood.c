// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* 100,000 sends of 8 bytes to 1 MiB, all started before the first receive. */
/* For one kernel only: other tests make the same calls of the module. */
#include <malloc.h>

#include "support/fabric.h"

#define SOFT_CAP	(2 * MIB)
#define HARD_CAP	(8 * MIB)
#define WINDOW		64	/* receives at a time */
#define JOB		78

PARTY_FIXTURE(flood);

/* Every power of two occurs; most are small, which keeps the test short. */
static size_t length_of(size_t i)
{
	return i % 500 ? 8 : (size_t)8 << (i / 500 % 18);
}

static size_t memory_in_use(void)
{
	return heap_bytes() ?: mallinfo2().uordblks;
}

/* Each message starts at its own offset in one pattern. */
static void send_all(struct sockaddr_in6 to, int node, size_t count, int started)
{
	char *out = patterned(MIB + count, 1);
	struct fi_cq_tagged_entry entries[WINDOW];
	struct party a;

	party_open(&a, (struct party_attr){ .node = node });
	a.peer = insert(&a, to);
	for (size_t i = 0; i < count; i++)
		must(fi_tsend(a.ep, out + i, length_of(i), NULL, a.peer, i, NULL));
	close(started);
	for (size_t done = 0; done < count;)
		done += must(fi_cq_sread(a.cq, entries, WINDOW, NULL, -1));
	party_close(&a);
	_exit(0);
}

static bool another_job_talks(int node)
{
	struct party a, b;
	bool talks;

	for (int i = 0; i < 2; i++)
		raw_job_add(&net.node[i], JOB, 0, 0, 0);
	party_open(&a, (struct party_attr){ .job = JOB, .node = node });
	party_open(&b, (struct party_attr){ .job = JOB });
	introduce(&a, &b);
	talks = carries(&a, &b, 8) && carries(&a, &b, LARGE);
	party_close(&a);
	party_close(&b);
	return talks;
}

/* Takes in what it will, and returns how much memory that took. */
static size_t fill_up(struct party *party)
{
	size_t before = memory_in_use(), now = before, last;
	struct fi_cq_tagged_entry entry;

	do {
		last = now;
		fi_cq_sread(party->cq, &entry, 1, NULL, (int)test_ms(200));
		now = memory_in_use();
	} while (now > last || now == before);
	return now - before;
}

/* Receives take any tag, so each must get the message of its own number. */
static bool receive_all(struct party *party, size_t count)
{
	size_t posted = 0, done = 0;
	struct fi_cq_tagged_entry got[WINDOW];

	while (done < count) {
		long ready;

		for (; posted < count && posted - done < WINDOW; posted++) {
			size_t len = length_of(posted), *in = malloc(sizeof(*in) + len);

			*in = posted;
			must(fi_trecv(party->ep, in + 1, len, NULL, FI_ADDR_UNSPEC, 0, ~0ULL, in));
		}
		ready = must(fi_cq_sread(party->cq, got, WINDOW, NULL, (int)test_ms(PATIENCE_MS)));
		for (long i = 0; i < ready; i++, done++) {
			size_t *in = got[i].op_context;

			if (got[i].tag != *in || got[i].len != length_of(*in) ||
			    !test_matches_at(in + 1, got[i].len, 1, *in))
				return false;
			free(in);
		}
	}
	return true;
}

TEST_F(flood, all_arrive_in_order_under_the_cap_and_another_job_goes_on)
{
	size_t count = test_count(100000);
	struct sockaddr_in6 name;
	int started[2];
	pid_t sender;
	char byte;

	party_open(&self->b, (struct party_attr){});
	name = name_of(&self->b.ep->fid);
	ASSERT_EQ(0, pipe(started));
	sender = test_fork();
	if (!sender)
		send_all(name, variant->node, count, started[1]);
	close(started[1]);
	ASSERT_EQ(0, read(started[0], &byte, 1));

	/* The margin is for the allocator's own records. */
	ASSERT_GT(HARD_CAP + HARD_CAP / 8, fill_up(&self->b));
	ASSERT_TRUE(another_job_talks(variant->node));
	ASSERT_TRUE(receive_all(&self->b, count));
	ASSERT_EQ(0, test_wait(sender));
}

static void set_size(const char *name, size_t size)
{
	char text[32];

	snprintf(text, sizeof(text), "%zu", size);
	setenv(name, text, 1);
}

int main(int argc, char **argv)
{
	set_size("FI_WEFT_HELD_SOFT", SOFT_CAP);
	set_size("FI_WEFT_HELD_HARD", HARD_CAP);
	return fabric_main(argc, argv);
}
