// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What is measured. Both sides run each round together, and none has anything left over. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <time.h>

#include "perf.h"

#define WINDOW_BYTES	(16U << 20)

enum { TAG_DATA, TAG_SYNC, TAG_UNMATCHED };

#define POST(s, call) do {				\
	ssize_t ret_;					\
							\
	while ((ret_ = (call)) == -FI_EAGAIN)		\
		session_progress(s);			\
	check_call(ret_, #call);			\
} while (0)

uint64_t now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ULL + t.tv_nsec;
}

/* Waits for so many completions, and counts them off. */
static void await(struct session *s, uint64_t sent, uint64_t received)
{
	while (s->sent < sent || s->received < received)
		session_progress(s);
	s->sent -= sent;
	s->received -= received;
}

static void post_recv(struct session *s, uint32_t size, uint64_t tag, uint32_t slot)
{
	POST(s, fi_trecv(s->ep, s->in + s->offset, size, s->desc, FI_ADDR_UNSPEC, tag, 0,
			 &s->contexts[WINDOW + slot]));
}

/* Returns how many completions will follow. */
static int post_send(struct session *s, uint32_t size, uint64_t tag, uint32_t slot)
{
	if (size <= s->info->tx_attr->inject_size) {
		POST(s, fi_tinject(s->ep, s->out + s->offset, size, s->peer, tag));
		return 0;
	}
	POST(s, fi_tsend(s->ep, s->out + s->offset, size, s->desc, s->peer, tag,
			 &s->contexts[slot]));
	return 1;
}

/* A put counts as done only when the target has it, whatever the provider's default. */
static void post_one_sided(struct session *s, uint32_t size, uint32_t slot)
{
	struct fi_rma_iov there = {
		.addr = s->peer_base + s->offset,
		.len = size,
		.key = s->peer_key,
	};
	struct iovec here = { .iov_base = s->out + s->offset, .iov_len = size };
	struct fi_msg_rma put = {
		.msg_iov = &here,
		.desc = &s->desc,
		.iov_count = 1,
		.addr = s->peer,
		.rma_iov = &there,
		.rma_iov_count = 1,
		.context = &s->contexts[slot],
	};

	if (s->setup.op == OP_PUT)
		POST(s, fi_writemsg(s->ep, &put, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	else if (s->setup.op == OP_GET)
		POST(s, fi_read(s->ep, s->in + s->offset, size, s->desc, s->peer, there.addr,
				there.key, put.context));
	else
		POST(s, fi_fetch_atomic(s->ep, s->out, 1, s->desc, s->in, s->desc, s->peer,
					there.addr, there.key, FI_UINT64, FI_SUM, put.context));
}

/* Over the fabric, so that a target keeps making progress while it waits. */
static void barrier(struct session *s)
{
	int sent = 0;

	post_recv(s, 0, TAG_SYNC, 0);
	if (s->client)
		sent = post_send(s, 0, TAG_SYNC, 0);
	await(s, sent, 1);
	if (!s->client)
		await(s, post_send(s, 0, TAG_SYNC, 0), 0);
}

static void once_one_sided(struct session *s, uint32_t size)
{
	if (s->client) {
		post_one_sided(s, size, 0);
		await(s, 1, 0);
	}
}

/* Both ends inline all that they can, since their own calls would count as latency. */
__attribute__((flatten))
static void echo(struct session *s, const struct round *round)
{
	for (uint32_t i = 0; i <= round->count; i++) {
		post_recv(s, round->size, TAG_DATA, 0);
		await(s, 0, 1);
		await(s, post_send(s, round->size, TAG_DATA, 0), 0);
	}
}

/*
 * A sample lasts from one start to the next, so there is one start more than there are
 * samples. The clock is read, and the receive posted, while the operation is on its way.
 */
__attribute__((flatten))
static void latency(struct session *s, const struct round *round, uint32_t *samples)
{
	bool messages = s->setup.op == OP_MSG;
	uint64_t last = 0, now;

	for (uint32_t i = 0; i <= round->count; i++) {
		int sent = 1;

		if (messages)
			sent = post_send(s, round->size, TAG_DATA, 0);
		else
			post_one_sided(s, round->size, 0);
		now = now_ns();
		if (samples && i)
			samples[i - 1] = now - last < UINT32_MAX ? now - last : UINT32_MAX;
		last = now;
		if (messages)
			post_recv(s, round->size, TAG_DATA, 0);
		await(s, sent, messages);
	}
}

/* Operations lie @stride apart. Measurements use one buffer, as other benchmarks do. */
static void stream(struct session *s, const struct round *round, uint32_t stride)
{
	uint32_t window = round->size > WINDOW_BYTES / WINDOW ? WINDOW_BYTES / round->size + 1 :
			  WINDOW;
	bool messages = s->setup.op == OP_MSG;

	s->bytes = 0;
	for (uint32_t left = round->count; left && (messages || s->client);) {
		uint32_t batch = left < window ? left : window, sent = 0;

		for (uint32_t slot = 0; slot < batch; slot++, s->offset += stride) {
			if (!s->client) {
				post_recv(s, round->size, TAG_DATA, slot);
			} else if (messages) {
				sent += post_send(s, round->size, TAG_DATA, slot);
			} else {
				post_one_sided(s, round->size, slot);
				sent++;
			}
		}
		await(s, sent, s->client ? 0 : batch);
		left -= batch;
	}
	s->offset = 0;
	if (messages && !s->client && s->bytes != (uint64_t)round->count * round->size)
		die("%s: messages have the wrong length", s->setup.provider);
}

static uint8_t pattern(uint32_t at, uint32_t seed)
{
	return (at + seed * 7919) * 2654435761U >> 24;
}

static void fill(char *buf, uint32_t size, uint32_t seed)
{
	for (uint32_t at = 0; at < size; at++)
		buf[at] = pattern(at, seed);
}

static void verify(const struct session *s, uint32_t size, uint32_t seed)
{
	for (uint32_t at = 0; at < size; at++)
		if ((uint8_t)s->in[at] != pattern(at, seed))
			die("%s: %s: byte %u of %u is wrong", s->setup.provider,
			    op_names[s->setup.op], at, size);
}

/* The client fetches the old word, and the target is left with the sum. */
static void check_atomic(struct session *s, uint32_t seed)
{
	uint64_t word = s->client ? 0 : seed, operand = 1000;

	memcpy(s->in, &word, sizeof(word));
	memcpy(s->out, &operand, sizeof(operand));
	barrier(s);
	once_one_sided(s, sizeof(word));
	barrier(s);
	memcpy(&word, s->in, sizeof(word));
	if (word != (s->client ? seed : seed + operand))
		die("%s: an atomic gave the wrong result", s->setup.provider);
}

static void check(struct session *s, uint32_t size, uint32_t seed)
{
	struct round round = { .size = size, .count = s->room / (size ?: 1) };
	enum op op = s->setup.op;

	if (op == OP_ATOMIC) {
		check_atomic(s, seed);
		return;
	}
	round.count = round.count < WINDOW ? round.count : WINDOW;
	round.count = size > WINDOW_BYTES / WINDOW && round.count > 4 ? 4 : round.count;
	fill(s->out, size * round.count, seed);
	fill(s->in, size * round.count, op == OP_GET && !s->client ? seed : ~seed);
	barrier(s);
	stream(s, &round, size);
	barrier(s);
	if (op == OP_GET ? s->client : !s->client)
		verify(s, size * round.count, seed);
}

/* Returns the nanoseconds that it took. @samples, if set, gets those of each iteration. */
uint64_t round_run(struct session *s, const struct round *round, uint32_t *samples)
{
	uint64_t start;

	barrier(s);
	start = now_ns();
	if (round->mode == MODE_STREAM)
		stream(s, round, 0);
	else if (round->mode != MODE_LATENCY)
		check(s, round->size, round->count);
	else if (s->client)
		latency(s, round, samples);
	else if (s->setup.op == OP_MSG)
		echo(s, round);
	barrier(s);
	return now_ns() - start;
}

/* Has each idle peer send the client one message, and posts the receives that nothing matches. */
void round_populate(struct session *s)
{
	for (uint32_t i = 0; i < s->setup.peers; i++) {
		if (s->client)
			post_recv(s, 1, TAG_DATA, 0);
		else
			POST(s, fi_tsend(s->crowd[i], s->out, 1, s->desc, s->peer, TAG_DATA,
					 s->contexts));
		await(s, !s->client, s->client);
	}
	for (uint32_t i = 0; i < s->setup.unmatched; i++)
		post_recv(s, 0, TAG_UNMATCHED + i, WINDOW + i);
}
