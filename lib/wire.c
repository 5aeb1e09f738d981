// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The wire path. The letters are those of uapi/weft_queues.h. */
#include "verbs.h"
#include "wire.h"

/* Each holds a slot of the module's CQ for as long as the peer likes. */
#define SIGNALS_MAX	32
#define BURST_MIN	4	/* the timer costs as much as a few kicks */
#define AWAIT_MIN	(32U << 10)
#define AWAITS_MAX	16

static void kick(struct weft_domain *domain, unsigned long flags)
{
	domain->kick = KICK_NONE;
	if (unlikely(flags || !domain->device.syncs || wl_fsync(&domain->device)))
		ioctl(domain->device.fd, WEFT_IOC_KICK, flags);
}

static bool sq_is_drained(struct weft_domain *domain)
{
	domain->sq_head = load_acquire(&domain->device.ctl->sq_head);	/* A */
	return domain->sq_head == domain->sq_tail;
}

void wl_kick_pending(struct weft_domain *domain)
{
	if (domain->kick && !sq_is_drained(domain))
		kick(domain, 0);
	domain->kick = KICK_NONE;
}

/* The module cannot see mailboxes or a device's queues, so their messages would have to wait. */
void wl_wire_expect(struct conn *conn, size_t len)
{
	struct weft_domain *domain = conn->ep->domain;

	if (len >= AWAIT_MIN && conn->via == WEFT_VIA_WIRE && !domain->hot_count && !domain->nic) {
		store_relaxed(&domain->awaited, conn->vc);
		store_relaxed(&domain->awaits, AWAITS_MAX);
	}
}

int wl_wire_await(struct weft_domain *domain)
{
	struct weft_vc_poll args = { .vc = load_relaxed(&domain->awaited) };
	int err = wl_ioctl(&domain->device, WEFT_IOC_VC_POLL, &args);
	uint32_t left = load_relaxed(&domain->awaits);

	if (left && !err)
		left = args.moved >= AWAIT_MIN ? AWAITS_MAX : left - 1;
	store_relaxed(&domain->awaits, err ? 0 : left);
	return err == -EINTR ? err : 0;
}

/*
 * A few sends with no poll between go at once. More start the module's timer, and while
 * that runs all but the first wait for it, or for the next idle poll.
 */
static wl_noinline void ring_again(struct weft_domain *domain, uint32_t sq_flags)
{
	if (sq_flags & WEFT_SQ_WATCHED)
		domain->kick = KICK_IDLE;
	else
		kick(domain, domain->burst > BURST_MIN ? WEFT_KICK_WATCH : 0);
}

static wl_inline void ring_unpolled(struct weft_domain *domain, uint32_t sq_flags, uint32_t flags)
{
	if (unlikely(domain->polling || (flags & WEFT_OP_MORE))) {
		domain->kick = KICK_SOON;
		wl_poll_soon(domain);
	} else if (likely(!domain->burst++)) {
		kick(domain, 0);
	} else {
		ring_again(domain, sq_flags);
	}
}

static wl_inline void count_sent(struct conn *conn, uint32_t len, uint16_t signal)
{
	conn->wire.sent += len;
	if (signal) {
		conn->wire.asked = conn->wire.sent;
		conn->signals++;
	}
}

static wl_inline void enqueue(struct conn *conn, uint32_t len, uint16_t signal)
{
	struct weft_domain *domain = conn->ep->domain;

	count_sent(conn, len, signal);
	*wl_sqe_next(domain) = (struct weft_sqe){
		.vc = conn->vc,
		.flags = signal,
		.len = len,
		.cookie = COOKIE_STREAM | conn->wire.sent,
	};
	domain->sq_tail += wl_sqe_size(len);
	store_release(&domain->device.ctl->sq_tail, domain->sq_tail);	/* B */
}

void wl_wire_submit(struct conn *conn, uint32_t len, uint16_t signal, uint32_t flags)
{
	struct weft_domain *domain = conn->ep->domain;
	const struct weft_ctl *ctl = domain->device.ctl;
	uint32_t sq_flags;

	enqueue(conn, len, signal);
	full_barrier();	/* E */
	sq_flags = load_relaxed(&ctl->sq_flags);
	if (likely(sq_flags & WEFT_SQ_NEED_KICK))
		ring_unpolled(domain, sq_flags, flags);
}

static bool sq_has_room_now(struct weft_domain *domain, size_t len)
{
	return sq_is_drained(domain) || wl_sq_has_room(domain, len);
}

/* An empty entry takes the cork out. If there is no room for one, the module's timer does. */
void wl_wire_corked(struct conn *conn)
{
	struct weft_domain *domain = conn->ep->domain;

	if (sq_is_drained(domain) || domain->corked != conn->vc ||
	    domain->corked_at != domain->sq_tail) {
		if (!wl_sq_has_room(domain, 0))
			return;
		enqueue(conn, 0, 0);
		domain->corked = conn->vc;
		domain->corked_at = domain->sq_tail;
	}
	domain->kick = domain->kick ?: KICK_IDLE;
}

static int write_small(struct conn *conn, const struct iovec *iov, size_t len, uint16_t signal,
		       uint32_t flags)
{
	struct weft_domain *domain = conn->ep->domain;

	if (!wl_sq_has_room(domain, len) && !sq_has_room_now(domain, len)) {
		kick(domain, 0);
		if (!sq_has_room_now(domain, len))
			return WAIT_RETRY;
	}
	wl_iov_gather(wl_sqe_next(domain) + 1, iov, len);
	wl_wire_submit(conn, len, signal, flags);
	return 0;
}

static int write_bulk(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		      uint16_t signal)
{
	struct weft_iov vector[WEFT_IOV_MAX];
	struct weft_vc_send args = {
		.vc = conn->vc,
		.flags = signal,
		.iov_count = count,
		.iov = (uintptr_t)vector,
		.cookie = COOKIE_STREAM | (uint32_t)(conn->wire.sent + len),
	};
	int err;

	wl_iov_export(vector, iov, count);
	err = wl_ioctl(&conn->ep->domain->device, WEFT_IOC_VC_SEND, &args);
	if (!err)
		count_sent(conn, len, signal);
	/* Acknowledgements will give some of the quota back. */
	if (err == -EAGAIN || err == -ENOMEM || (err == -EDQUOT && conn->signals))
		return WAIT_RETRY;
	if (err == -EDQUOT)
		wl_log_quota(&conn->ep->domain->device);
	return err == -EPIPE ? WAIT_EVENT : err;
}

static int wire_write(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		      uint32_t flags)
{
	uint16_t signal = wl_wire_crosses_stride(conn, len) ? WEFT_SEND_SIGNAL | WEFT_SEND_LAZY : 0;

	if ((flags & WEFT_OP_TRANSMITTED) && (signal || conn->signals < SIGNALS_MAX))
		signal = WEFT_SEND_SIGNAL;
	if (!wl_wire_has_room(conn, len))
		return WAIT_EVENT;
	if (len <= WEFT_SQE_MAX)
		return write_small(conn, iov, len, signal, flags);
	return write_bulk(conn, iov, count, len, signal);
}

static void wire_confirm(struct conn *conn, struct op *op)
{
	op->mark = conn->wire.sent;
	wl_op_wait(op, &conn->unconfirmed);
}

/* An operation that went without a signal has SIGNALS_MAX before it, and gets one after those. */
static void ask_for_rest(struct conn *conn)
{
	const struct op *last = container_of(conn->unconfirmed.first->prev, struct op, link);

	if ((int32_t)(last->mark - conn->wire.asked) > 0 && conn->signals < SIGNALS_MAX &&
	    write_small(conn, NULL, 0, WEFT_SEND_SIGNAL, 0))
		wl_conn_retry(conn);
}

void wl_wire_signalled(struct conn *conn, const struct weft_cqe *cqe)
{
	struct op *op;

	/* The VC has ended, and the receive ring will say why. */
	if (cqe->status)
		return;
	conn->signals--;
	conn->wire.acked = (uint32_t)cqe->cookie;
	while ((op = list_first(&conn->unconfirmed, struct op)) &&
	       (int32_t)(conn->wire.acked - op->mark) >= 0)
		wl_op_finish(op, 0);
	wl_conn_schedule(conn);
}

size_t wl_wire_input(struct conn *conn, const uint8_t *bytes, size_t len)
{
	size_t taken = 0;

	if (unlikely(conn->switched))
		wl_conn_fail(conn, -EPROTO);
	if (likely(!conn->wire.backlog.first))
		taken = wl_input(conn, bytes, len);
	if (likely(taken == len) || wl_backlog_add(conn, bytes + taken, len - taken))
		return len;
	return taken;
}

bool wl_wire_service(struct conn *conn)
{
	bool left = wl_backlog_read(conn);

	if (conn->unconfirmed.first && conn->state == CONN_OPEN)
		ask_for_rest(conn);
	return (conn->verbs && wl_verbs_service(conn)) || left;
}

static int wire_open(struct conn *conn, const struct weft_rx_open *open)
{
	memcpy(conn->wire.ip, open->peer.ip, sizeof(conn->wire.ip));
	return 0;
}

const struct path wl_wire_path = {
	.eager_max = 64U << 10,
	.write_max = 64U << 10,
	.window_min = 64U << 10,
	.open = wire_open,
	.close = wl_backlog_drop,
	.write = wire_write,
	.service = wl_wire_service,
	.confirm = wire_confirm,
};
