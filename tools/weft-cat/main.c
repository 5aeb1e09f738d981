// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Copies standard input to a byte stream, and the stream to standard output. Each
 * direction has a thread, so that a file that blocks holds up only its own.
 *
 * A failure exits without closing the stream, which the peer sees as an error.
 */
#include <ctype.h>
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define BUFFER_SIZE	(128U << 10)
#define EXIT_USAGE	2

static const char usage[] =
	"usage: weft-cat -l ID      wait for one connection to ID\n"
	"       weft-cat HOST ID    connect\n"
	"\n"
	"Both copy standard input to the other end, and what it sends to standard output.\n"
	"HOST is a name, or an IPv4 or IPv6 address. ID is a number from 1 to 4294967294.\n"
	"The exit status is 0 only if both directions have ended cleanly.\n"
	"\n"
	"  -l, --listen   listen on all of this node's addresses\n"
	"  -h, --help     print this\n"
	"      --version  print weft's version\n";

static const char *explain(int err)
{
	switch (-err) {
	case ENODEV:
		return "the weft module is not loaded, or WEFT_IFACE matches no interface";
	case ENOENT:
		return "no such job; check WEFT_JOB";
	case ENXIO:
		return "no such host";
	case EADDRINUSE:
		return "the id is in use";
	case ECONNREFUSED:
		return "nobody is listening there in this job";
	case ENOPROTOOPT:
		return "weft is not loaded on that node";
	case ETIMEDOUT:
		return "the other node does not answer";
	case ECONNRESET:
		return "the other end has died";
	case EPIPE:
		return "the other end has closed before reading everything";
	}
	return strerror(-err);
}

/* Either thread may fail, or both. The lock leaves the last word to the first. */
static void __attribute__((noreturn)) fail(const char *what, const char *why)
{
	flockfile(stderr);
	fprintf(stderr, "weft-cat: %s: %s\n", what, why);
	_exit(EXIT_FAILURE);
}

static ssize_t check(ssize_t result, const char *what)
{
	if (result < 0)
		fail(what, explain((int)result));
	return result;
}

/* After a read or write has failed. Someone else may have made @fd non-blocking. */
static void await(int fd, short events, const char *what)
{
	if (errno == EAGAIN)
		poll(&(struct pollfd){ .fd = fd, .events = events }, 1, -1);
	else if (errno != EINTR)
		fail(what, strerror(errno));
}

static void *send_input(void *stream)
{
	static char buf[BUFFER_SIZE];
	ssize_t len;

	while ((len = read(STDIN_FILENO, buf, sizeof(buf)))) {
		if (len < 0)
			await(STDIN_FILENO, POLLIN, "standard input");
		for (ssize_t done = 0; done < len;)
			done += check(weft_stream_send(stream, buf + done, len - done, 0), "send");
	}
	check(weft_stream_shutdown(stream), "send");
	return NULL;
}

static void receive_output(struct weft_stream *stream)
{
	static char buf[BUFFER_SIZE];
	ssize_t len;

	while ((len = check(weft_stream_recv(stream, buf, sizeof(buf), 0), "receive"))) {
		for (ssize_t done = 0; done < len;) {
			ssize_t written = write(STDOUT_FILENO, buf + done, len - done);

			if (written < 0)
				await(STDOUT_FILENO, POLLOUT, "standard output");
			else
				done += written;
		}
	}
	/* Its reader may have to see the end before our input can have one. */
	if (close(STDOUT_FILENO))
		fail("standard output", strerror(errno));
}

/* The other thread may be stuck in its input, and then would not notice a death. */
static void await_drain(struct weft_stream *stream, int fd)
{
	for (;;) {
		bool gone = check(weft_stream_poll(stream, POLLHUP), "wait");
		int err = weft_stream_drain(stream, 0);

		if (!err)
			return;
		/* EINVAL: the input has not ended. */
		if (err != -EAGAIN && err != -EINVAL)
			check(err, "send");
		if (gone && err == -EINVAL)
			check(weft_stream_send(stream, NULL, 0, WEFT_STREAM_DONTWAIT), "send");
		poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, gone ? 0 : -1);
	}
}

static struct weft_stream *accept_one(struct weft_domain *domain, uint32_t id)
{
	struct weft_stream *listener, *stream;

	check(weft_stream_open(domain, &listener), "listen");
	check(weft_stream_listen(listener, &(struct weft_name){ .id = id }, 0), "listen");
	check(weft_stream_incoming(listener, &stream, -1), "accept");
	check(weft_stream_accept(stream), "accept");
	weft_stream_close(listener);
	return stream;
}

static struct weft_stream *connect_to(struct weft_domain *domain, const char *host, uint32_t id)
{
	struct weft_stream *stream;
	struct weft_name name;

	check(weft_resolve(host, id, &name), host);
	check(weft_stream_open(domain, &stream), host);
	check(weft_stream_connect(stream, &name, -1), host);
	return stream;
}

static uint32_t parse_id(const char *text)
{
	char *end;
	unsigned long long id = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !id || id >= UINT32_MAX)
		error(EXIT_USAGE, 0, "'%s' is not an id, a number from 1 to %u", text,
		      UINT32_MAX - 1);
	return id;
}

/* Returns the host, or NULL for listening. */
static const char *parse(int argc, char **argv, uint32_t *id)
{
	static const struct option options[] = {
		{ "listen", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};
	bool listening = false;
	int option;

	while ((option = getopt_long(argc, argv, "lh", options, NULL)) == 'l')
		listening = true;
	if (option == 'h')
		exit(fputs(usage, stdout) < 0 || fflush(stdout));
	if (option == 'V')
		exit(puts("weft-cat " WEFT_RELEASE) < 0 || fflush(stdout));
	if (option != -1 || argc - optind != (listening ? 1 : 2)) {
		fputs(usage, stderr);
		exit(EXIT_USAGE);
	}
	*id = parse_id(argv[argc - 1]);
	return listening ? NULL : argv[optind];
}

int main(int argc, char **argv)
{
	struct weft_domain *domain;
	struct weft_stream *stream;
	pthread_t sender;
	const char *host;
	uint32_t id;
	int fd;

	host = parse(argc, argv, &id);
	/* Otherwise the device would take the place of one. */
	if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0)
		fail("standard input or output", strerror(errno));
	signal(SIGPIPE, SIG_IGN);

	check(weft_domain_open(NULL, &domain), "/dev/weft");
	stream = host ? connect_to(domain, host, id) : accept_one(domain, id);
	fd = (int)check(weft_stream_fd(stream), "wait");
	check(-pthread_create(&sender, NULL, send_input, stream), "start a thread");
	receive_output(stream);
	await_drain(stream, fd);
	pthread_join(sender, NULL);
	weft_stream_close(stream);
	weft_domain_close(domain);
	return 0;
}
