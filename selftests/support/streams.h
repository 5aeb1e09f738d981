/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For tests of byte streams, in the domains of a pair's sides. Side b listens. */
#ifndef SELFTESTS_STREAMS_H
#define SELFTESTS_STREAMS_H

#include <poll.h>

#include "pair.h"

#define OPTIONS		(WEFT_STREAM_RECV_DEPTH + 1)
#define NOW		WEFT_STREAM_DONTWAIT

/* By enum weft_stream_option */
static const size_t smallest[OPTIONS] = {
	WEFT_STREAM_SIZE_MIN, WEFT_STREAM_SIZE_MIN, WEFT_STREAM_DEPTH_MIN, WEFT_STREAM_DEPTH_MIN,
};

struct ends {
	struct weft_stream *client;
	struct weft_stream *server;
};

/* @options may be NULL. */
static inline struct weft_stream *stream_in(const struct side *side, const size_t *options)
{
	struct weft_stream *stream;

	must(weft_stream_open(side->domain, &stream));
	for (int i = 0; options && i < OPTIONS; i++)
		must(weft_stream_set(stream, i, options[i]));
	return stream;
}

static inline struct weft_stream *listener_in(const struct side *side, const size_t *options,
					      unsigned int backlog)
{
	struct weft_stream *listener = stream_in(side, options);
	struct weft_name name = name_at(side->name.ip, 0);

	must(weft_stream_listen(listener, &name, backlog));
	return listener;
}

static inline struct weft_name name_of(struct weft_stream *stream)
{
	struct weft_name name;

	must(weft_stream_names(stream, &name, NULL));
	return name;
}

/* Only starts the connect. */
static inline struct weft_stream *call(const struct side *side, const size_t *options,
				       struct weft_name to)
{
	struct weft_stream *stream = stream_in(side, options);

	to = mirrored(to);
	weft_stream_connect(stream, &to, 0);
	return stream;
}

/* How the connect ends */
static inline int answer(struct weft_stream *stream)
{
	int result;

	soon((result = weft_stream_connect(stream, NULL, 0)) != -EINPROGRESS);
	return result;
}

static inline struct weft_stream *request_at(struct weft_stream *listener)
{
	struct weft_stream *stream = NULL;

	must(insist(weft_stream_incoming(listener, &stream, 0)));
	return stream;
}

static inline struct weft_stream *accepted_at(struct weft_stream *listener)
{
	struct weft_stream *stream = request_at(listener);

	must(weft_stream_accept(stream));
	return stream;
}

static inline struct ends join_at(const struct side *side, const size_t *options,
				  struct weft_stream *listener)
{
	struct ends ends = { .client = call(side, options, name_of(listener)) };

	ends.server = accepted_at(listener);
	must(answer(ends.client));
	return ends;
}

static inline struct ends join(const struct side *a, const size_t *a_options,
			       const struct side *b, const size_t *b_options)
{
	struct weft_stream *listener = listener_in(b, b_options, 0);
	struct ends ends = join_at(a, a_options, listener);

	must(weft_stream_close(listener));
	return ends;
}

static inline void part(struct ends ends)
{
	must(weft_stream_close(ends.client));
	must(weft_stream_close(ends.server));
}

/* The pattern @seed on its way through one direction of a stream */
struct transfer {
	struct weft_stream *from;
	struct weft_stream *to;
	uint64_t seed;
	size_t total;
	size_t sent;
	size_t received;
};

/* These two try once, to move up to @len bytes, and return whether any moved. */

static inline bool push(struct transfer *transfer, size_t len)
{
	ssize_t moved;
	void *buf;

	if (len > transfer->total - transfer->sent)
		len = transfer->total - transfer->sent;
	if (!len || !(must(weft_stream_poll(transfer->from, POLLOUT)) & POLLOUT))
		return false;
	buf = blank(len);
	test_fill_at(buf, len, transfer->seed, transfer->sent);
	moved = weft_stream_send(transfer->from, buf, len, NOW);
	free(buf);
	if (moved == -EAGAIN)
		return false;
	if (must(moved) == 0 || (size_t)moved > len)
		test_die("a send of %zu bytes took %zd", len, moved);
	transfer->sent += moved;
	return true;
}

static inline bool pull(struct transfer *transfer, size_t len, uint32_t flags)
{
	void *buf = transfer->received < transfer->total ? malloc(len) : NULL;
	ssize_t moved = buf ? weft_stream_recv(transfer->to, buf, len, NOW | flags) : -EAGAIN;

	if (moved != -EAGAIN &&
	    (!must(moved) || !test_matches_at(buf, moved, transfer->seed, transfer->received)))
		test_die("a wrong receive of %zd bytes at %zu", moved, transfer->received);
	free(buf);
	if (moved > 0 && !(flags & WEFT_STREAM_PEEK))
		transfer->received += moved;
	return moved > 0;
}

static inline bool has_ended(const struct transfer *transfer)
{
	return transfer->sent == transfer->total && transfer->received == transfer->total;
}

/* Whether all of them end, in pieces of @len, without ever standing still for long */
static inline bool complete(struct transfer *transfers, size_t count, size_t len)
{
	uint64_t deadline = in_step(test_deadline(RAW_PATIENCE_MS));

	while (!test_expired(deadline)) {
		bool moved = false, ended = true;

		for (struct transfer *each = transfers; each < transfers + count; each++) {
			moved |= push(each, len);
			moved |= pull(each, len, 0);
			ended &= has_ended(each);
		}
		if (ended)
			return true;
		if (moved)
			deadline = test_deadline(RAW_PATIENCE_MS);
		else
			progress();
	}
	return false;
}

/* Whether @total bytes go each way at once */
static inline bool exchanges(struct ends ends, size_t total)
{
	struct transfer both[] = {
		{ ends.client, ends.server, .seed = 1, .total = total },
		{ ends.server, ends.client, .seed = 2, .total = total },
	};

	return complete(both, 2, total < 100000 ? total : 100000);
}

/* The result of the next receive that does not have to wait */
static inline int next_read(struct weft_stream *stream)
{
	char buf[64];

	return insist(weft_stream_recv(stream, buf, sizeof(buf), NOW));
}

/* Sends until that fails, and returns why. */
static inline int send_error(struct weft_stream *stream)
{
	int result;

	soon((result = weft_stream_send(stream, "x", 1, NOW)) < 0 && result != -EAGAIN);
	return result;
}

#endif /* SELFTESTS_STREAMS_H */
