// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The wire path: writing to the send queue, and deciding when the module needs a kick. */
#include "base/iov.h"
#include "path/wire/wire.h"

/*
 * A write that crosses a multiple of this asks for a completion. So a sender that
 * finds its window full always has one to wait for.
 */
#define SIGNAL_STRIDE	(64U << 10)
#define SIGNALS_MAX	32	/* each has a slot of the module's CQ until the peer answers */
#define BURST_MIN	4	/* the module's timer costs as much as a few kicks */

/* A kick that has been put off */
enum kick {
	KICK_NONE,
	KICK_IDLE,	/* until the next poll that finds nothing */
	KICK_SOON,	/* until the end of the next poll */
};

static wl_inline bool has_room(const struct vc *vc, uint32_t len)
{
	return vc->wire.sent - vc->wire.acked + len <= WEFT_VC_WINDOW;
}

static wl_inline bool crosses_stride(const struct vc *vc, uint32_t len)
{
	return vc->wire.sent % SIGNAL_STRIDE + len >= SIGNAL_STRIDE;
}

void *wl_wire_reserve(struct vc *vc, uint32_t len)
{
	const struct device *device = &vc->paths->device;

	if (unlikely(!has_room(vc, len) || !sq_has_room(device, len) || crosses_stride(vc, len) ||
		     sq_is_tight(device)))
		return NULL;
	return sq_payload(device);
}

static wl_inline void count_sent(struct vc *vc, uint32_t len, uint16_t signal)
{
	vc->wire.sent += len;
	if (signal) {
		vc->wire.asked = vc->wire.sent;
		vc->wire.signals++;
	}
}

/* @signal is WEFT_SEND_*. */
static wl_inline void enqueue(struct vc *vc, uint32_t len, uint16_t signal)
{
	struct weft_sqe entry = {
		.vc = vc->handle,
		.op = WEFT_SQE_SEND,
		.flags = signal,
		.len = len,
	};

	count_sent(vc, len, signal);
	entry.cookie = COOKIE_STREAM | vc->wire.sent;
	sq_submit(&vc->paths->device, entry);
}

static void kick(struct paths *paths, unsigned long flags)
{
	paths->wire.kick = KICK_NONE;
	sq_kick(&paths->device, flags);
}

/*
 * A few sends with no poll between are kicked at once. More start the module's timer, and
 * while the timer runs all but the first wait for it, or for the next idle poll.
 */
static wl_inline void ring(struct vc *vc, uint32_t flags)
{
	struct paths *paths = vc->paths;
	uint32_t sq_flags = sq_ring(&paths->device);

	if (unlikely(!(sq_flags & WEFT_SQ_NEED_KICK)))
		return;
	if (unlikely(paths->polling || (flags & WEFT_OP_MORE))) {
		paths->wire.kick = KICK_SOON;
		wl_vc_poll_soon(vc);
	} else if (likely(!paths->wire.burst++)) {
		kick(paths, 0);
	} else if (sq_flags & WEFT_SQ_WATCHED) {
		paths->wire.kick = KICK_IDLE;
	} else {
		kick(paths, paths->wire.burst > BURST_MIN ? WEFT_KICK_WATCH : 0);
	}
}

void wl_wire_submit(struct vc *vc, uint32_t len, uint32_t flags)
{
	enqueue(vc, len, 0);
	ring(vc, flags);
}

wl_noinline void wl_wire_flush(struct paths *paths, bool now)
{
	if (!now && paths->wire.kick == KICK_IDLE && paths->worked)
		return;
	if (paths->wire.kick && !sq_is_drained(&paths->device))
		kick(paths, 0);
	paths->wire.kick = KICK_NONE;
}

bool wl_wire_write_lazily(struct vc *vc, const struct frame *head)
{
	void *to = wl_wire_reserve(vc, sizeof(*head));

	if (!to)
		return false;
	frame_store(to, head);
	enqueue(vc, sizeof(*head), 0);
	return true;
}

void wl_wire_hasten(struct vc *vc)
{
	if (sq_is_drained(&vc->paths->device))
		return;
	vc->paths->wire.kick = KICK_SOON;
	wl_vc_poll_soon(vc);
}

static bool finds_room(struct device *device, size_t len)
{
	return sq_has_room(device, len) || sq_is_drained(device) || sq_has_room(device, len);
}

static int write_by_queue(struct vc *vc, const struct iovec *iov, size_t len, uint16_t signal,
			  uint32_t flags)
{
	struct device *device = &vc->paths->device;

	if (!finds_room(device, len)) {
		kick(vc->paths, 0);
		if (!finds_room(device, len))
			return WAIT_RETRY;
	}
	wl_iov_gather(sq_payload(device), iov, len);
	enqueue(vc, len, signal);
	ring(vc, flags);
	return 0;
}

int wl_wire_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		  uint32_t flags)
{
	uint16_t signal = crosses_stride(vc, len) ? WEFT_SEND_SIGNAL | WEFT_SEND_LAZY : 0;
	struct device *device = &vc->paths->device;
	int err;

	if ((flags & WEFT_OP_TRANSMITTED) && (signal || vc->wire.signals < SIGNALS_MAX))
		signal = WEFT_SEND_SIGNAL;
	if (!has_room(vc, len))
		return WAIT_EVENT;
	if (len <= WEFT_SQE_MAX && !sq_is_tight(device))
		return write_by_queue(vc, iov, len, signal, flags);

	err = wl_vc_send(device, vc->handle, iov, count, signal,
			 COOKIE_STREAM | (uint32_t)(vc->wire.sent + len));
	if (!err)
		count_sent(vc, len, signal);
	if (err == -EAGAIN || wl_shortage(device, err))
		return WAIT_RETRY;
	return err == -EPIPE ? WAIT_EVENT : err;
}

/* The bytes that go with @piece from its source. As many again may be compared. */
static uint32_t source_len(const struct weft_rma *piece)
{
	bool reads = piece->op == WEFT_RMA_GET ||
		     (piece->op == WEFT_RMA_FETCH && piece->atomic == WEFT_ATOMIC_READ);

	return reads ? 0 : piece->len;
}

_Static_assert(VC_PIECES_MAX * WEFT_SQE_RMA_MAX <= WEFT_RMA_WINDOW, "queued pieces always fit");

/* False: it needs a call, which can refuse one VC's piece. The queue would hold up all. */
bool wl_wire_queue_piece(struct vc *vc, const struct weft_rma *piece, uint32_t flags)
{
	uint32_t source = source_len(piece);
	uint32_t compare = piece->atomic >= WEFT_ATOMIC_CSWAP ? source : 0;
	struct device *device = &vc->paths->device;
	struct weft_sqe entry = {
		.vc = vc->handle,
		.op = WEFT_SQE_RMA,
		.len = sizeof(*piece) + source + compare,
		.cookie = piece->cookie,
	};
	uint8_t *to = sq_payload(device);

	if (piece->len > WEFT_SQE_RMA_MAX || vc->paths->pieces >= PIECES_MAX ||
	    sq_is_tight(device) || !finds_room(device, entry.len))
		return false;

	memcpy(to, piece, sizeof(*piece));
	if (source)
		copy_bytes(to + sizeof(*piece), wl_pointer(piece->source), source);
	if (compare)
		memcpy(to + sizeof(*piece) + source, wl_pointer(piece->compare), compare);
	sq_submit(device, entry);
	ring(vc, flags);
	return true;
}

/* With SIGNALS_MAX outstanding, the first answer gives the VC a turn in which to ask again. */
void wl_wire_ask(struct vc *vc, uint32_t position)
{
	if (!has_reached(vc->wire.asked, position) && vc->wire.signals < SIGNALS_MAX &&
	    write_by_queue(vc, NULL, 0, WEFT_SEND_SIGNAL, 0))
		wl_vc_retry(vc);
}

void wl_wire_signalled(struct vc *vc, const struct weft_cqe *cqe)
{
	/* The VC has ended, and the receive ring will say why. */
	if (cqe->status)
		return;
	vc->wire.signals--;
	vc->wire.acked = (uint32_t)cqe->cookie;
	if (has_reached(vc->wire.acked, vc->wire.wanted))
		vc->wire.confirming = false;
	vc->paths->up->acked(vc);
	wl_vc_schedule(vc);
}
