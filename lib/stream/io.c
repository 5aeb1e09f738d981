// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Moving a stream's bytes.
 *
 * A write is accepted only when the path has it, so nothing waits in the sender for
 * a later call. Where the path favours it, a large write is a put into the peer's ring.
 * Any other is a message, which needs no system call. The two kinds can overtake each
 * other, so writes are numbered, and each takes a credit until all before it have come.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "msg/rma.h"
#include "msg/send.h"
#include "msg/wake.h"
#include "stream/stream.h"

#define PUT_MAX		(64U << 10)	/* the reader starts on one while the next is copied */
#define PUT_MIN		(SMALL_MAX + 1)

/* Receiving */

/* Returns whether the message has gone. If not, whoever waits wakes soon and tries again. */
static wl_noinline bool tell(struct weft_stream *stream, enum stream_kind kind, uint64_t tag,
			     uint64_t data)
{
	int err = wl_stream_say(stream->peer, kind, tag, data);

	if (err && err != -EPIPE) {
		stream->owing = true;
		wl_vc_retry(&stream->peer->conn->vc);
	}
	return !err;
}

static bool owes_credit(const struct weft_stream *stream)
{
	const struct flow *in = &stream->in;

	return in->head - stream->told_head >= in->window / 2 ||
	       in->passed - stream->told_passed >= in->depth / 2;
}

void wl_stream_give_credit(struct weft_stream *stream)
{
	const struct flow *in = &stream->in;

	stream->owing = false;
	if (unlikely(!stream->peer || stream->state != STREAM_OPEN))
		return;
	if (unlikely(owes_credit(stream)) && tell(stream, STREAM_CREDIT, in->head, in->passed)) {
		stream->told_head = in->head;
		stream->told_passed = in->passed;
	}
	if (unlikely(in->end_read) && !stream->told_end_read)
		stream->told_end_read = tell(stream, STREAM_END_READ, 0, 0);
}

static void pay_debts(struct weft_stream *stream)
{
	if (unlikely(stream->owing))
		wl_stream_give_credit(stream);
}

static uint32_t *len_of(const struct weft_stream *stream, uint64_t number)
{
	return &stream->lens[number % stream->option[WEFT_STREAM_RECV_DEPTH]];
}

static bool write_valid(const struct weft_stream *stream, uint64_t number, uint64_t len)
{
	return len && len <= stream->in.window && number - stream->in.passed < stream->in.depth &&
	       !*len_of(stream, number);
}

static void landed(struct weft_stream *stream, uint64_t number, uint64_t len)
{
	struct flow *in = &stream->in;
	uint32_t *next;

	if (!write_valid(stream, number, len)) {
		wl_stream_fail(stream, -EPROTO);
		return;
	}
	*len_of(stream, number) = len;
	stream->early++;
	while (*(next = len_of(stream, in->passed))) {
		if (in->tail + *next - in->head > in->window ||
		    (in->ended && in->tail + *next > stream->end)) {
			wl_stream_fail(stream, -EPROTO);
			return;
		}
		in->tail += *next;
		in->passed++;
		stream->early--;
		*next = 0;
	}
	wl_stream_give_credit(stream);
}

void wl_stream_take_put(struct weft_stream *stream, const struct weft_rx_write *write)
{
	if (!stream->pinned || write->key != stream->key)
		return;
	/* One large write is seldom alone. */
	wl_path_expect(&stream->peer->conn->vc, write->span, false);
	landed(stream, write->data, write->span);
}

static bool bytes_came(struct weft_completion *completion)
{
	if (!completion->status)
		landed(completion->context, completion->data, completion->len);
	return false;
}

static void ring_span(const struct weft_stream *stream, uint64_t position, size_t len,
		      struct iovec iov[2])
{
	size_t size = stream->option[WEFT_STREAM_RECV_SIZE], offset = position % size;

	iov[0] = (struct iovec){ stream->ring + offset, min_size(len, size - offset) };
	iov[1] = (struct iovec){ stream->ring, len - iov[0].iov_len };
}

/* Whether @arrival is the next write, whole, with all before it read. That makes it valid. */
static bool is_next(const struct weft_stream *stream, const struct arrival *arrival)
{
	const struct flow *in = &stream->in;
	size_t len = arrival->seen.len;

	return arrival->seen.data == in->passed && arrival->seen.tag == in->tail &&
	       in->head == in->tail && !stream->early && !in->ended && len &&
	       len <= min_size(in->window, SMALL_MAX) && arrival->have == len;
}

/* Returns whether the arrival has been dealt with, if only by leaving it for the next read. */
static bool give_to_reader(struct weft_stream *stream, struct arrival *arrival)
{
	struct reader *reader = stream->reader;
	struct flow *in = &stream->in;
	size_t len = arrival->seen.len;

	if (unlikely(!reader || !is_next(stream, arrival)))
		return false;
	if (unlikely(len > reader->len - reader->got))
		return reader->got && arrival->conn->vc.path->keeps_input;

	copy_bytes(reader->buf + reader->got, arrival->bytes, len);
	arrival->state = ARRIVAL_TAKEN;
	reader->got += len;
	in->tail += len;
	in->head = in->tail;
	in->passed++;
	if (unlikely(owes_credit(stream)))
		wl_stream_give_credit(stream);
	return true;
}

static wl_noinline wl_hot int to_ring(struct weft_stream *stream, struct weft_arrival *arrival)
{
	const struct flow *in = &stream->in;
	struct iovec iov[2];
	struct weft_op op = { .iov = iov, .context = stream, .done = bytes_came };

	if (!write_valid(stream, arrival->data, arrival->len) || arrival->len > SMALL_MAX ||
	    arrival->tag < in->tail || arrival->tag - in->head > in->window - arrival->len ||
	    (arrival->data == in->passed && arrival->tag != in->tail))
		return -EPROTO;
	ring_span(stream, arrival->tag, arrival->len, iov);
	op.iov_count = iov[1].iov_len ? 2 : 1;
	weft_arrival_recv(arrival, &op);
	return 0;
}

static int take_bytes(struct weft_stream *stream, struct weft_arrival *arrival)
{
	if (unlikely(!wl_stream_is_plain(arrival)))
		return -EPROTO;
	if (likely(give_to_reader(stream, container_of(arrival, struct arrival, seen))))
		return 0;
	return to_ring(stream, arrival);
}

static wl_noinline int take_notice(struct weft_stream *stream, const struct weft_arrival *arrival)
{
	struct flow *out = &stream->out;

	switch (arrival->kind) {
	case STREAM_CREDIT:
		if (arrival->tag - out->head > out->tail - out->head ||
		    arrival->data - out->passed > stream->writes - out->passed)
			return -EPROTO;
		out->head = arrival->tag;
		out->passed = arrival->data;
		return 0;
	case STREAM_END:
		if (stream->in.ended || arrival->tag < stream->in.tail)
			return -EPROTO;
		stream->in.ended = true;
		stream->end = arrival->tag;
		wl_stream_report(stream, WEFT_PEER_DISCONNECTED);
		return 0;
	case STREAM_END_READ:
		out->end_read = out->ended;
		return out->ended ? 0 : -EPROTO;
	}
	return -EPROTO;
}

wl_hot void wl_stream_arrival(void *port, struct weft_arrival *arrival)
{
	struct weft_stream *stream = arrival->peer->context;
	bool bytes = arrival->kind == STREAM_BYTES;
	int err;

	if (unlikely(!stream || stream->state != STREAM_OPEN || arrival->kind == STREAM_REFUSE)) {
		wl_stream_take_greeting(port, arrival);
		return;
	}
	err = likely(bytes) ? take_bytes(stream, arrival) : take_notice(stream, arrival);
	if (err)
		wl_stream_fail(stream, err);
	if (unlikely(err || !bytes))
		weft_arrival_discard(arrival);
}

/* Returns 1 if there are bytes, 0 at the end, or an error. */
static int can_read(const struct weft_stream *stream)
{
	const struct flow *in = &stream->in;

	if (stream->state != STREAM_OPEN)
		return stream->state == STREAM_DIALLING ? -EAGAIN : stream->error ?: -ENOTCONN;
	if (in->head != in->tail)
		return 1;
	if (in->ended && in->head == stream->end)
		return 0;
	if (stream->error || stream->domain->dead)
		return stream->error ?: -ESHUTDOWN;
	if (stream->peer)
		return -EAGAIN;
	return in->ended || stream->early ? -ECONNRESET : 0;
}

struct read_wait {
	struct weft_stream *stream;
	struct reader reader;
};

static int has_read(void *arg)
{
	const struct read_wait *wait = arg;

	pay_debts(wait->stream);
	return wait->reader.got ? 1 : can_read(wait->stream);
}

static ssize_t receive(struct weft_stream *stream, void *buf, size_t len, uint32_t flags)
{
	struct read_wait wait = { .stream = stream, .reader = { .buf = buf, .len = len } };
	bool peek = flags & WEFT_STREAM_PEEK;
	struct flow *in = &stream->in;
	struct iovec iov[2];
	int result;

	if (!peek && !stream->reader)
		stream->reader = &wait.reader;
	result = wl_stream_wait(stream, has_read, &wait, flags & WEFT_STREAM_DONTWAIT ? 0 : -1);
	if (stream->reader == &wait.reader)
		stream->reader = NULL;
	if (likely(wait.reader.got))
		return (ssize_t)wait.reader.got;
	if (stream->state != STREAM_OPEN || result == -EAGAIN)
		return result;

	len = result > 0 ? min_size(len, in->tail - in->head) : 0;
	ring_span(stream, in->head, len, iov);
	wl_iov_gather(buf, iov, len);
	if (!peek) {
		in->head += len;
		in->end_read |= !result;
		wl_stream_give_credit(stream);
	}
	return result < 0 ? result : (ssize_t)len;
}

wl_hot ssize_t weft_stream_recv(struct weft_stream *stream, void *buf, size_t len, uint32_t flags)
{
	ssize_t result;

	if (!stream || !buf || !len || (flags & ~(WEFT_STREAM_DONTWAIT | WEFT_STREAM_PEEK)))
		return -EINVAL;
	wl_lock(stream->domain);
	result = receive(stream, buf, len, flags);
	wl_unlock(stream->domain);
	if (result == -EAGAIN && wl_paths_expecting(&stream->domain->paths))
		wl_paths_await(&stream->domain->paths);
	return result;
}

/* Sending */

static int can_write(void *arg)
{
	struct weft_stream *stream = arg;
	const struct flow *out = &stream->out;

	pay_debts(stream);
	if (stream->state != STREAM_OPEN)
		return stream->state == STREAM_DIALLING ? -EAGAIN : stream->error ?: -ENOTCONN;
	if (stream->error || stream->domain->dead)
		return stream->error ?: -ESHUTDOWN;
	if (out->ended || !stream->peer)
		return -EPIPE;
	if (!wl_stream_connected(stream->peer) || out->tail - out->head == out->window ||
	    stream->writes - out->passed == out->depth ||
	    (stream->stalled && stream->stalled_at == stream->domain->progress.turns))
		return -EAGAIN;
	return 0;
}

static bool put_ended(struct weft_completion *completion)
{
	struct weft_stream *stream = completion->context;
	int status = completion->status;

	/* These errors come of a close, which the connection's end will report. */
	if (status && status != -ECANCELED && status != -ECONNRESET && status != -ENOKEY)
		wl_stream_fail(stream, status);
	return false;
}

static struct weft_op next_write(struct weft_stream *stream, const struct iovec *iov)
{
	return (struct weft_op){
		.iov = iov,
		.iov_count = 1,
		.flags = WEFT_OP_DATA | WEFT_OP_INJECT | WEFT_OP_SILENT,
		.kind = STREAM_BYTES,
		.tag = stream->out.tail,
		.data = stream->writes,
		.context = stream,
	};
}

/* Returns how many bytes the path took. */
static int write_some(struct weft_stream *stream, const void *buf, size_t len)
{
	const struct stream_terms *theirs = &stream->theirs;
	const struct vc *vc = &stream->peer->conn->vc;
	struct flow *out = &stream->out;
	struct iovec iov = { (void *)buf, min_size(len, out->window - (out->tail - out->head)) };
	struct weft_span span = { .addr = out->tail % theirs->recv_size, .key = theirs->key };
	struct weft_op op = next_write(stream, &iov);
	int err;

	span.len = min_size(min_size(iov.iov_len, PUT_MAX), theirs->recv_size - span.addr);
	if ((theirs->flags & STREAM_HAS_KEY) && span.len >= PUT_MIN &&
	    wl_path_favours_puts(vc) && wl_path_ration(vc, PUT_MAX) == PUT_MAX) {
		iov.iov_len = span.len;
		op.done = put_ended;
		err = wl_put_now(stream->peer, &op, &span);
	} else {
		iov.iov_len = min_size(iov.iov_len, SMALL_MAX);
		err = wl_send(stream->peer, &op, iov.iov_len);
	}

	stream->stalled = err == -EAGAIN;
	stream->stalled_at = stream->domain->progress.turns;
	if (err || stream->error)
		return err ?: stream->error;
	out->tail += iov.iov_len;
	stream->writes++;
	return (int)iov.iov_len;
}

static wl_noinline wl_hot ssize_t send_bytes(struct weft_stream *stream, const uint8_t *buf,
					     size_t len, int timeout_ms)
{
	size_t done = 0;
	int result;

	stream->stalled = false;
	do {
		result = wl_stream_wait(stream, can_write, stream, timeout_ms);
		if (result || !len)
			break;
		result = write_some(stream, buf + done, len - done);
		if (result > 0)
			done += result;
	} while (done < len && (result > 0 || (result == -EAGAIN && timeout_ms)));

	/* Nothing else may be making the progress that would bring room. */
	if (result == -EAGAIN && !done)
		weft_progress(stream->domain);
	return done ? (ssize_t)done : result;
}

/* The usual small write, for which all is ready */
static bool send_at_once(struct weft_stream *stream, const void *buf, size_t len)
{
	struct iovec iov = { (void *)buf, len };
	struct weft_op op = next_write(stream, &iov);
	struct flow *out = &stream->out;

	if (unlikely(!len || len > SMALL_MAX || out->tail + len - out->head > out->window ||
		     stream->owing || can_write(stream) ||
		     !wl_send_at_once(stream->peer->conn, &op, len)))
		return false;
	out->tail += len;
	stream->writes++;
	return true;
}

wl_hot ssize_t weft_stream_send(struct weft_stream *stream, const void *buf, size_t len,
				uint32_t flags)
{
	ssize_t result;

	if (!stream || (len && !buf) || len > WEFT_LEN_MAX || (flags & ~WEFT_STREAM_DONTWAIT))
		return -EINVAL;
	wl_lock(stream->domain);
	if (likely(send_at_once(stream, buf, len)))
		result = (ssize_t)len;
	else
		result = send_bytes(stream, buf, len, flags & WEFT_STREAM_DONTWAIT ? 0 : -1);
	wl_unlock(stream->domain);
	return result;
}

int weft_stream_shutdown(struct weft_stream *stream)
{
	int err = 0;

	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	if (stream->state != STREAM_OPEN)
		return wl_leave(stream->domain, -ENOTCONN);
	if (!stream->out.ended)
		err = stream->peer ? wl_stream_say(stream->peer, STREAM_END, stream->out.tail, 0) :
				     stream->error ?: -EPIPE;
	stream->out.ended = !err;
	/* Another thread may be waiting to send. */
	wl_changed(stream->domain, stream->domain);
	return wl_leave(stream->domain, err);
}

static int has_drained(void *arg)
{
	struct weft_stream *stream = arg;
	const struct conn *conn = stream->peer ? stream->peer->conn : NULL;

	pay_debts(stream);
	/* The peer may be draining too, and a close would drop what is still queued for it. */
	if (stream->out.end_read)
		return conn && conn->vc.state == VC_OPEN && (conn->queue.first || stream->owing) ?
		       -EAGAIN : 0;
	return stream->peer ? -EAGAIN : stream->error ?: -EPIPE;
}

int weft_stream_drain(struct weft_stream *stream, int timeout_ms)
{
	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	if (!stream->out.ended)
		return wl_leave(stream->domain, -EINVAL);
	return wl_leave(stream->domain, wl_stream_wait(stream, has_drained, stream, timeout_ms));
}

/* Sleeping */

int weft_stream_fd(struct weft_stream *stream)
{
	struct sleeper *sleeper;
	bool fresh;
	int fd;

	if (!stream)
		return -EINVAL;
	wl_lock(stream->domain);
	sleeper = &stream->waitable.sleeper;
	fresh = !stream->waitable.made;
	fd = wl_waitable_fd(stream->domain, &stream->waitable);
	/* No poll has armed the descriptor yet, so nobody may sleep on it. */
	if (fresh && fd >= 0)
		sleeper->fired = !eventfd_write(sleeper->event_fd, 1);
	return wl_leave(stream->domain, fd);
}

static int ready(struct weft_stream *stream)
{
	bool over = stream->error || stream->domain->dead ||
		    (stream->state == STREAM_OPEN && !stream->peer);

	if (stream->state == STREAM_LISTENING)
		return (wl_stream_next_incoming(stream) ? POLLIN : 0) | (over ? POLLHUP : 0);
	return (can_read(stream) != -EAGAIN ? POLLIN : 0) |
	       (can_write(stream) != -EAGAIN ? POLLOUT : 0) | (over ? POLLHUP : 0);
}

int weft_stream_poll(struct weft_stream *stream, int events)
{
	int result;

	if (!stream || (events & ~(POLLIN | POLLOUT | POLLHUP)))
		return -EINVAL;
	wl_lock(stream->domain);
	do {
		wl_poll(stream->domain);
		result = ready(stream) & (events | POLLHUP);
		if (!result && stream->waitable.made)
			result = wl_waitable_arm(stream->domain, &stream->waitable, stream->domain);
	} while (result == -EAGAIN);
	return wl_leave(stream->domain, result);
}
