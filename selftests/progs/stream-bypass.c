// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: stream-bypass COUNT
 *
 * One thread passes writes of many sizes back and forth over a local stream. For
 * whoever traces it, it writes "begin" before those that count and "end" after them.
 */
#include <stdlib.h>
#include <weft.h>

#include "traced.h"

#define WARM_UP		200
#define LEN_MAX		(64U << 10)

static size_t moved(ssize_t result)
{
	return result == -EAGAIN ? 0 : check(result, "transfer");
}

static struct weft_stream *open_stream(void)
{
	struct weft_domain *domain;
	struct weft_stream *stream;

	check(weft_domain_open(NULL, &domain), "open a domain");
	check(weft_stream_open(domain, &stream), "open a stream");
	return stream;
}

static void pass(struct weft_stream *ends[2], unsigned long count)
{
	static char out[LEN_MAX], in[LEN_MAX];

	for (unsigned long i = 0; i < count; i++) {
		size_t len = LEN_MAX >> i % 17, sent = 0, got = 0;

		memset(out, (int)i, len);
		while (got < len) {
			sent += moved(weft_stream_send(ends[i % 2], out + sent, len - sent,
						       WEFT_STREAM_DONTWAIT));
			got += moved(weft_stream_recv(ends[!(i % 2)], in + got, len - got,
						      WEFT_STREAM_DONTWAIT));
		}
		if (memcmp(in, out, len))
			error(1, 0, "write %lu is wrong", i);
	}
}

int main(int argc, char **argv)
{
	struct weft_stream *listener, *ends[2];
	struct weft_name name;
	int err;

	if (argc != 2)
		error(2, 0, "usage: stream-bypass COUNT");
	listener = open_stream();
	ends[0] = open_stream();
	check(weft_resolve("127.0.0.1", 7000, &name), "resolve");
	check(weft_stream_listen(listener, &name, 0), "listen");
	err = weft_stream_connect(ends[0], &name, 0);
	while (err == -EINPROGRESS && weft_stream_incoming(listener, &ends[1], 0))
		err = weft_stream_connect(ends[0], NULL, 0);
	if (err != -EINPROGRESS)
		error(1, -err, "connect");
	check(weft_stream_accept(ends[1]), "accept");
	check(weft_stream_connect(ends[0], NULL, -1), "connect");

	pass(ends, WARM_UP);
	say("begin\n");
	pass(ends, strtoul(argv[1], NULL, 0));
	say("end\n");
	return 0;
}
