/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the in-guest fuzzers share: chance, a client that acts at random, and a bystander. */
#ifndef SELFTESTS_FUZZ_H
#define SELFTESTS_FUZZ_H

#include <stdlib.h>

#include "raw.h"

#define FUZZ_LIMIT	(fuzz_seconds() + TEST_LIMIT)

/* One of the values, which need not be constants */
#define fuzz_pick(...) ({					\
	const uint64_t choices_[] = { __VA_ARGS__ };		\
								\
	choices_[fuzz_below(sizeof(choices_) / sizeof(*choices_))]; \
})

extern __thread uint64_t fuzz_state;

/* How long a fuzzer goes on, once it has done its fixed number of rounds */
static inline unsigned int fuzz_seconds(void)
{
	unsigned int seconds = strtoul(getenv("WEFT_SOAK_SECONDS") ?: "600", NULL, 0);

	if (!test_soak())
		return 0;
	return test_on_debug_kernel() ? seconds : seconds / 10;
}

static inline uint64_t fuzz_below(uint64_t bound)
{
	return test_below(&fuzz_state, bound);
}

static inline bool fuzz_one_in(uint64_t n)
{
	return !fuzz_below(n);
}

/* Below 2 to the @bits, with each order of magnitude as likely as another */
static inline uint64_t fuzz_size(unsigned int bits)
{
	return fuzz_below(2ULL << fuzz_below(bits));
}

/* Changes a bit, a byte or an aligned word, and perhaps some more. */
void fuzz_mutate(void *object, size_t size);

/* Clients */

#define FUZZ_ID		100	/* the first of FUZZ_IDS that they compete for */
#define FUZZ_IDS	4
#define FUZZ_VCS	4
#define FUZZ_CALLS	(_IOC_NR(WEFT_IOC_JOB_DEL) + 1)

/* Threads may share one. They race for its fields, and any outcome is good input. */
struct fuzz_client {
	struct raw_cdm cdm;
	const uint8_t *ips[4];	/* at which it looks for peers */
	unsigned int wildness;	/* one argument in so many is spoilt, or none if 0 */
	uint64_t *successes;	/* FUZZ_CALLS counters, by command number */
	uint64_t node_met;	/* by the last datagram that met one */
	uint32_t vcs[FUZZ_VCS];
};

/* Makes the memory that all clients of this process, and of its later children, point into. */
void fuzz_arena_create(void);
/* Whether the bytes around it, which no call ever names, are as they were */
bool fuzz_arena_intact(void);

/* Attaches in the calling thread's node, and tries to enable @id and to register a region. */
int fuzz_client_open(struct fuzz_client *client, uint32_t ptag, uint32_t id);
/* Makes one call and reads the queues. An error that the ABI does not have ends the test. */
void fuzz_client_step(struct fuzz_client *client);

/* A job between two nodes that uses the clients' ids and keys, and must notice nothing */
struct fuzz_bystander {
	struct raw_cdm cdm[2];
	struct raw_vc vc[2];
	void *region;
};

void fuzz_bystander_open(struct fuzz_bystander *by, const struct test_net *net);
bool fuzz_bystander_well(struct fuzz_bystander *by);

/* Shortens the time for which what clients leave behind stays on @node. */
void fuzz_linger_briefly(const struct test_node *node);

#endif /* SELFTESTS_FUZZ_H */
