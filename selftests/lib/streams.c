// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Byte streams: options, listening, closing and waiting. */
/* For one kernel only: other tests make the same calls of the module. */
#include <pthread.h>
#include <sys/epoll.h>

#include "support/rdma.h"
#include "support/streams.h"

static const size_t largest[OPTIONS] = {
	WEFT_STREAM_SIZE_MAX, WEFT_STREAM_SIZE_MAX, WEFT_STREAM_DEPTH_MAX, WEFT_STREAM_DEPTH_MAX,
};

static const size_t defaults[OPTIONS] = {
	WEFT_STREAM_SIZE_DEFAULT, WEFT_STREAM_SIZE_DEFAULT,
	WEFT_STREAM_DEPTH_DEFAULT, WEFT_STREAM_DEPTH_DEFAULT,
};

static bool has_options(struct weft_stream *stream, const size_t *options)
{
	for (int i = 0; i < OPTIONS; i++) {
		size_t value;

		if (weft_stream_get(stream, i, &value) || value != options[i])
			return false;
	}
	return true;
}

PAIR_FIXTURE(calls);
ON_LOCAL(calls);

TEST_F(calls, options_out_of_range_are_refused_and_the_rest_read_back)
{
	struct weft_stream *stream = stream_in(&self->a, NULL);
	size_t value;

	for (int i = 0; i < OPTIONS; i++) {
		const size_t bad[] = { 0, 1, smallest[i] - 1, largest[i] + 1, SIZE_MAX };

		for (size_t j = 0; j < ARRAY_SIZE(bad); j++)
			EXPECT_EQ(-EINVAL, weft_stream_set(stream, i, bad[j]));
	}
	EXPECT_EQ(-EINVAL, weft_stream_set(stream, OPTIONS, 100));
	EXPECT_EQ(-EINVAL, weft_stream_get(stream, OPTIONS, &value));
	EXPECT_TRUE(has_options(stream, defaults));
	for (int i = 0; i < OPTIONS; i++)
		EXPECT_EQ(0, weft_stream_set(stream, i, 100 + i));
	EXPECT_TRUE(has_options(stream, (size_t[]){ 100, 101, 102, 103 }));
	EXPECT_EQ(0, weft_stream_close(stream));
}

TEST_F(calls, bad_arguments_and_calls_out_of_turn_are_refused)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 0), *other;
	struct weft_stream *fresh = stream_in(&self->a, NULL);
	struct ends ends = join_at(&self->a, NULL, listener);
	struct weft_name name = name_of(listener), taken = name_of(ends.client);
	char byte = 0;

	EXPECT_EQ(-EINVAL, weft_stream_open(NULL, &other));
	EXPECT_EQ(-EINVAL, weft_stream_close(NULL));
	EXPECT_EQ(-EINVAL, weft_stream_listen(fresh, &name, WEFT_STREAM_BACKLOG_MAX + 1));
	EXPECT_EQ(-EADDRINUSE, weft_stream_listen(fresh, &taken, 0));
	EXPECT_EQ(-EINVAL, weft_stream_connect(fresh, NULL, 0));
	EXPECT_EQ(-EINVAL, weft_stream_incoming(fresh, &other, 0));
	EXPECT_EQ(-EINVAL, weft_stream_accept(fresh));
	EXPECT_EQ(-EINVAL, weft_stream_reject(ends.server));
	EXPECT_EQ(-ENOTCONN, weft_stream_names(fresh, &name, NULL));
	EXPECT_EQ(-ENOTCONN, weft_stream_send(fresh, &byte, 1, 0));
	EXPECT_EQ(-ENOTCONN, weft_stream_recv(listener, &byte, 1, 0));
	EXPECT_EQ(-ENOTCONN, weft_stream_shutdown(fresh));
	EXPECT_EQ(-EISCONN, weft_stream_connect(ends.client, &name, 0));
	EXPECT_EQ(-EISCONN, weft_stream_listen(ends.client, &name, 0));
	EXPECT_EQ(-EINVAL, weft_stream_send(ends.client, NULL, 1, 0));
	EXPECT_EQ(-EINVAL, weft_stream_send(ends.client, &byte, 1, WEFT_STREAM_PEEK));
	EXPECT_EQ(-EINVAL, weft_stream_recv(ends.client, &byte, 0, 0));
	EXPECT_EQ(-EINVAL, weft_stream_drain(ends.client, 0));
	EXPECT_EQ(-EINVAL, weft_stream_poll(ends.client, POLLPRI));
	EXPECT_EQ(0, weft_stream_send(ends.client, NULL, 0, 0));
	EXPECT_EQ(-EAGAIN, weft_stream_incoming(listener, &other, 0));
	EXPECT_EQ(-ETIMEDOUT, weft_stream_incoming(listener, &other, 1));
	EXPECT_TRUE(exchanges(ends, 100));
	part(ends);
	EXPECT_EQ(0, weft_stream_close(fresh));
	EXPECT_EQ(0, weft_stream_close(listener));
}

PAIR_FIXTURE(stream);
ON_EVERY_PATH(stream);
ON_VERBS(stream);

TEST_F(stream, it_closes_cleanly_before_it_is_enabled_and_after_that_has_failed)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 0), *stream;
	struct weft_name name = name_of(listener), nobody = name_at(name.ip, 9);

	ASSERT_EQ(0, weft_stream_close(stream_in(&self->a, NULL)));
	stream = stream_in(&self->b, NULL);
	ASSERT_EQ(-EADDRINUSE, weft_stream_listen(stream, &name, 0));
	ASSERT_EQ(0, weft_stream_close(stream));
	stream = call(&self->a, NULL, nobody);
	ASSERT_EQ(-ECONNREFUSED, answer(stream));
	ASSERT_EQ(-ECONNREFUSED, next_read(stream));
	ASSERT_EQ(0, weft_stream_close(stream));
	ASSERT_EQ(0, weft_stream_close(call(&self->a, NULL, name)));

	stream = call(&self->a, NULL, name);
	ASSERT_TRUE(soon(weft_stream_poll(listener, POLLIN) == POLLIN));
	ASSERT_EQ(0, weft_stream_close(listener));
	ASSERT_EQ(-ECONNREFUSED, answer(stream));
	ASSERT_EQ(0, weft_stream_close(stream));
}

TEST_F(stream, either_end_closes_cleanly_under_incoming_traffic)
{
	for (int round = 0; round < 4; round++) {
		struct ends ends = join(&self->a, NULL, &self->b, NULL);
		struct transfer flood = {
			.from = round % 2 ? ends.client : ends.server,
			.to = round % 2 ? ends.server : ends.client,
			.total = GIB,
		};

		ASSERT_TRUE(soon(push(&flood, 50000)));
		ASSERT_TRUE(soon(pull(&flood, 1000, 0)));
		for (int i = 0; i < 4; i++)
			push(&flood, round < 2 ? 100 : 50000);
		ASSERT_EQ(0, weft_stream_close(flood.to));
		ASSERT_EQ(-EPIPE, send_error(flood.from));
		ASSERT_EQ(0, weft_stream_close(flood.from));
	}
}

TEST_F(stream, the_smallest_and_largest_options_carry_data_and_cannot_be_set_late)
{
	const size_t *cases[][2] = {
		{ smallest, smallest }, { largest, smallest }, { largest, largest },
	};

	/* The debug kernel is too slow to pin the largest rings. */
	for (size_t i = 0; i < (test_on_debug_kernel() ? 1 : ARRAY_SIZE(cases)); i++) {
		struct ends ends = join(&self->a, cases[i][0], &self->b, cases[i][1]);

		for (int option = 0; option < OPTIONS; option++) {
			EXPECT_EQ(-EISCONN, weft_stream_set(ends.client, option, 100));
			EXPECT_EQ(-EISCONN, weft_stream_set(ends.server, option, 100));
		}
		EXPECT_TRUE(has_options(ends.client, cases[i][0]));
		EXPECT_TRUE(has_options(ends.server, cases[i][1]));
		ASSERT_TRUE(exchanges(ends, i == 2 ? 1000000 : 1000));
		part(ends);
	}
}

TEST_F(stream, a_listener_passes_on_its_options_and_closes_before_or_after_its_streams)
{
	size_t options[OPTIONS] = { 5000, 6000, 7, 8 };
	struct weft_stream *listener = listener_in(&self->b, options, 0);
	struct ends first = join_at(&self->a, NULL, listener), second, third;
	struct weft_name name = name_of(listener);

	ASSERT_EQ(-EISCONN, weft_stream_set(listener, WEFT_STREAM_SEND_SIZE, 100));
	ASSERT_TRUE(has_options(first.server, options));
	part(first);

	second.client = call(&self->a, NULL, name);
	second.server = request_at(listener);
	ASSERT_EQ(0, weft_stream_close(listener));
	options[WEFT_STREAM_RECV_SIZE] = 999;
	ASSERT_EQ(0, weft_stream_set(second.server, WEFT_STREAM_RECV_SIZE, 999));
	ASSERT_EQ(0, weft_stream_accept(second.server));
	ASSERT_EQ(0, answer(second.client));
	ASSERT_TRUE(has_options(second.server, options));

	third.client = call(&self->a, NULL, name);
	ASSERT_EQ(-ECONNREFUSED, answer(third.client));
	ASSERT_EQ(0, weft_stream_close(third.client));
	listener = stream_in(&self->b, NULL);
	ASSERT_EQ(0, weft_stream_listen(listener, &name, 0));
	third = join_at(&self->a, NULL, listener);
	ASSERT_TRUE(has_options(third.server, defaults));
	ASSERT_TRUE(exchanges(second, 10000));
	ASSERT_TRUE(exchanges(third, 10000));
	part(second);
	part(third);
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(stream, requests_that_are_rejected_or_beyond_the_backlog_are_refused)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 1), *request;
	struct weft_stream *first = call(&self->a, NULL, name_of(listener)), *second;

	ASSERT_TRUE(soon(weft_stream_poll(listener, POLLIN) == POLLIN));
	second = call(&self->a, NULL, name_of(listener));
	ASSERT_EQ(-ECONNREFUSED, answer(second));
	ASSERT_EQ(0, weft_stream_close(second));
	ASSERT_EQ(-ETIMEDOUT, weft_stream_connect(first, NULL, 1));
	ASSERT_EQ(0, weft_stream_reject(request_at(listener)));
	ASSERT_EQ(-ECONNREFUSED, answer(first));
	ASSERT_EQ(0, weft_stream_close(first));

	first = call(&self->a, NULL, name_of(listener));
	request = request_at(listener);
	ASSERT_EQ(0, weft_stream_close(first));
	ASSERT_TRUE(soon(weft_stream_poll(request, 0) == POLLHUP));
	ASSERT_EQ(-ECONNRESET, weft_stream_accept(request));
	ASSERT_EQ(0, weft_stream_reject(request));
	ASSERT_EQ(0, weft_stream_close(listener));
}

TEST_F(stream, large_writes_in_a_row_arrive_with_no_further_call_from_the_sender)
{
	struct ends ends = join(&self->a, NULL, &self->b, NULL);
	struct transfer all = { ends.client, ends.server, .seed = 4 };
	uint8_t *buf = patterned(400 * KIB, all.seed);

	for (int i = 0; i < 6; i++) {
		ssize_t sent = weft_stream_send(ends.client, buf + all.sent, 64 * KIB - i, NOW);

		all.sent += sent > 0 ? sent : 0;
	}
	all.sent = mirrored(all.sent);
	all.total = all.sent;
	ASSERT_GT(all.total, 0);
	for (uint64_t deadline = test_deadline(RAW_PATIENCE_MS); !has_ended(&all);)
		ASSERT_TRUE(pull(&all, 50000, 0) || !test_expired(deadline));
	free(buf);
	part(ends);
}

TEST_F(stream, after_a_close_the_remaining_bytes_are_read_and_then_the_end)
{
	struct ends ends = join(&self->a, NULL, &self->b, NULL);
	struct transfer rest = { ends.client, ends.server, .seed = 3, .total = 400 * KIB };

	while (push(&rest, rest.sent < 300 ? 100 : 30000))
		;
	rest.sent = mirrored(rest.sent);
	rest.total = rest.sent;
	ASSERT_GT(rest.total, 300);
	ASSERT_EQ(0, weft_stream_close(ends.client));
	ASSERT_TRUE(soon(weft_stream_poll(ends.server, POLLIN) == (POLLIN | POLLHUP)));
	ASSERT_TRUE(pull(&rest, 1000, WEFT_STREAM_PEEK));
	ASSERT_TRUE(complete(&rest, 1, 7000));
	ASSERT_EQ(0, next_read(ends.server));
	ASSERT_EQ(0, next_read(ends.server));
	ASSERT_EQ(-EPIPE, send_error(ends.server));
	ASSERT_EQ(0, weft_stream_close(ends.server));
}

TEST_F(stream, a_half_close_leaves_the_other_direction_and_drain_tells_who_read_the_end)
{
	struct ends ends = join(&self->a, NULL, &self->b, NULL);
	struct transfer back = { ends.server, ends.client, .seed = 4, .total = 20000 };

	ASSERT_EQ(5, weft_stream_send(ends.client, "hello", 5, 0));
	ASSERT_EQ(0, weft_stream_shutdown(ends.client));
	ASSERT_EQ(0, weft_stream_shutdown(ends.client));
	ASSERT_EQ(-EPIPE, weft_stream_send(ends.client, "x", 1, 0));
	ASSERT_EQ(5, next_read(ends.server));
	linger();
	ASSERT_EQ(-EAGAIN, weft_stream_drain(ends.client, 0));
	ASSERT_EQ(0, next_read(ends.server));
	ASSERT_EQ(0, insist(weft_stream_drain(ends.client, 0)));
	ASSERT_TRUE(complete(&back, 1, 5000));

	ASSERT_EQ(0, weft_stream_shutdown(ends.server));
	ASSERT_EQ(0, weft_stream_close(ends.client));
	ASSERT_EQ(-EPIPE, insist(weft_stream_drain(ends.server, 0)));
	ASSERT_EQ(0, weft_stream_close(ends.server));
}

/* Whether @events come about by sleeping on the descriptor. Only the peer is driven. */
static bool wakes_for(struct weft_stream *stream, int events, int epoll_fd)
{
	struct epoll_event event;
	bool woken = true;

	mirror_part();
	while (woken && !must(weft_stream_poll(stream, events)))
		woken = soon(epoll_fd < 0 ? test_readable(weft_stream_fd(stream), 0) :
					    epoll_wait(epoll_fd, &event, 1, 0) == 1);
	mirror_meet();
	return woken && (weft_stream_poll(stream, events) & events);
}

static bool falls_quiet(struct weft_stream *stream, int events)
{
	return soon(!weft_stream_poll(stream, events) && !test_readable(weft_stream_fd(stream), 5));
}

TEST_F(stream, descriptors_wake_poll_and_epoll_for_each_event)
{
	struct weft_stream *listener = listener_in(&self->b, NULL, 0);
	struct epoll_event event = { .events = EPOLLIN };
	int epoll_fd = epoll_create1(0);
	struct transfer flow;
	struct ends ends;

	ASSERT_TRUE(test_readable(weft_stream_fd(listener), 0));
	ASSERT_TRUE(falls_quiet(listener, POLLIN));
	side_pause(&self->b);
	ends.client = call(&self->a, (size_t[]){ 40000, 40000, 100, 100 }, name_of(listener));
	ASSERT_TRUE(wakes_for(listener, POLLIN, -1));
	side_resume(&self->b);

	side_pause(&self->a);
	ASSERT_EQ(0, epoll_ctl(epoll_fd, EPOLL_CTL_ADD, weft_stream_fd(ends.client), &event));
	ASSERT_TRUE(falls_quiet(ends.client, POLLOUT));
	ends.server = accepted_at(listener);
	ASSERT_TRUE(wakes_for(ends.client, POLLOUT, epoll_fd));

	/* The second time, other progress in the domain takes the byte in first. */
	for (int i = 0; i < 2; i++) {
		ASSERT_TRUE(falls_quiet(ends.client, POLLIN));
		ASSERT_EQ(1, weft_stream_send(ends.server, "x", 1, 0));
		ASSERT_TRUE(!i || soon(weft_progress(self->a.domain) > 0));
		ASSERT_TRUE(soon(epoll_wait(epoll_fd, &event, 1, 0) == 1));
		ASSERT_TRUE(wakes_for(ends.client, POLLIN, epoll_fd));
		ASSERT_EQ(1, next_read(ends.client));
	}

	flow = (struct transfer){ ends.client, ends.server, .total = 40000 };
	mirror_part();
	while (flow.sent < flow.total) {
		ASSERT_TRUE(wakes_for(ends.client, POLLOUT, epoll_fd));
		push(&flow, 3000);
	}
	mirror_meet();
	ASSERT_EQ(-EAGAIN, weft_stream_send(ends.client, "x", 1, NOW));
	ASSERT_TRUE(falls_quiet(ends.client, POLLOUT));
	ASSERT_TRUE(complete(&flow, 1, 3000));
	ASSERT_TRUE(wakes_for(ends.client, POLLOUT, epoll_fd));

	ASSERT_TRUE(falls_quiet(ends.client, POLLIN));
	ASSERT_EQ(0, weft_stream_close(ends.server));
	ASSERT_TRUE(wakes_for(ends.client, POLLHUP, -1));
	ASSERT_EQ(0, weft_stream_close(ends.client));
	ASSERT_EQ(0, weft_stream_close(listener));
	close(epoll_fd);
}

struct job {
	struct weft_stream *stream;
	void *buf;
	size_t len;
	ssize_t result;
	pthread_t thread;
};

static void *send_all(void *arg)
{
	struct job *job = arg;

	job->result = weft_stream_send(job->stream, job->buf, job->len, 0);
	weft_stream_shutdown(job->stream);
	return NULL;
}

static void *echo(void *listener)
{
	struct weft_stream *stream;
	char buf[5000];
	ssize_t len;

	must(weft_stream_incoming(listener, &stream, -1));
	must(weft_stream_accept(stream));
	while ((len = must(weft_stream_recv(stream, buf, sizeof(buf), 0))))
		must(weft_stream_send(stream, buf, len, 0));
	must(weft_stream_shutdown(stream));
	must(weft_stream_drain(stream, -1));
	must(weft_stream_close(stream));
	return NULL;
}

TEST_F(stream, threads_block_in_both_directions_at_once)
{
	struct job job = { .len = 40000 + test_count(500000) };
	struct weft_stream *listener;
	struct weft_name name;
	pthread_t server;
	size_t got = 0;
	char buf[3000];
	ssize_t len;

	REOPEN_B(.domain.flags = WEFT_DOMAIN_AUTO);
	listener = listener_in(&self->b, NULL, 0);
	name = mirrored(name_of(listener));
	job.stream = stream_in(&self->a, (size_t[]){ 30000, 9000, 16, 16 });
	job.buf = patterned(job.len, 5);
	ASSERT_EQ(0, pthread_create(&server, NULL, echo, listener));
	ASSERT_EQ(0, weft_stream_connect(job.stream, &name, -1));
	ASSERT_EQ(0, pthread_create(&job.thread, NULL, send_all, &job));
	for (; (len = must(weft_stream_recv(job.stream, buf, sizeof(buf), 0))); got += len)
		ASSERT_TRUE(test_matches_at(buf, len, 5, got));
	pthread_join(job.thread, NULL);
	ASSERT_EQ(0, weft_stream_drain(job.stream, -1));
	pthread_join(server, NULL);
	ASSERT_EQ(job.len, got);
	ASSERT_EQ(job.len, (size_t)job.result);
	ASSERT_EQ(0, weft_stream_close(job.stream));
	ASSERT_EQ(0, weft_stream_close(listener));
	free(job.buf);
}

TEST_F(stream, a_blocked_send_prevents_a_close_and_is_ended_by_a_shutdown)
{
	struct ends ends = join(&self->a, smallest, &self->b, NULL);
	struct job job = { .stream = ends.client, .buf = blank(1000), .len = 1000 };

	side_pause(&self->a);
	ASSERT_EQ(0, pthread_create(&job.thread, NULL, send_all, &job));
	ASSERT_TRUE(soon(weft_stream_poll(ends.server, POLLIN) == POLLIN));
	ASSERT_EQ(-EBUSY, weft_stream_close(ends.client));
	linger();
	ASSERT_EQ(0, weft_stream_shutdown(ends.client));
	pthread_join(job.thread, NULL);
	ASSERT_EQ(WEFT_STREAM_SIZE_MIN, job.result);
	part(ends);
	free(job.buf);
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
