/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The wire path: the module's send queue and receive ring. */
#ifndef LIB_WIRE_H
#define LIB_WIRE_H

#include "conn.h"

/*
 * A write that crosses a multiple of this asks for a completion. So a sender that
 * finds its window full always has one to wait for.
 */
#define SIGNAL_STRIDE	(64U << 10)

/* Does the kick that has been put off, if it is still needed. */
void wl_kick_pending(struct weft_domain *domain);
/* A piece has gone with WEFT_RMA_MORE. Has the rest of it sent by the next idle poll. */
void wl_wire_corked(struct conn *conn);
/* Says that about @len bytes are likely to move soon, by one-sided operations. */
void wl_wire_expect(struct conn *conn, size_t len);
/* For one who would only wait: helps the module with them. Needs no lock. Returns 0 or -EINTR. */
int wl_wire_await(struct weft_domain *domain);
/* Returns how much it took. The rest stays in the receive ring. */
size_t wl_wire_input(struct conn *conn, const uint8_t *bytes, size_t len);
void wl_wire_signalled(struct conn *conn, const struct weft_cqe *cqe);
bool wl_wire_service(struct conn *conn);

/* A window or a piece has ended. After the last, small messages need no system call again. */
static inline void wl_wire_arrived(struct weft_domain *domain)
{
	if (!domain->window_bytes && !domain->pieces)
		store_relaxed(&domain->awaits, 0);
}

/* Whether it has a piece in flight, even if all that has not been polled for is its own */
static inline bool wl_wire_is_busy(const struct conn *conn)
{
	const struct weft_domain *domain = conn->ep->domain;

	return conn->pieces > load_relaxed(&domain->device.ctl->cq_tail) - domain->cq_head;
}

static wl_inline bool wl_wire_awaits(const struct weft_domain *domain)
{
	return load_relaxed(&domain->awaits);
}

static wl_inline const struct weft_rxe *wl_rxe_at(const struct weft_domain *domain, uint32_t at)
{
	return (const struct weft_rxe *)(domain->rx + at % RX_SIZE);
}

static wl_inline uint32_t wl_rxe_size(const struct weft_rxe *entry)
{
	return align_up(sizeof(*entry) + entry->len, WEFT_RXE_ALIGN);
}

static wl_inline uint32_t wl_sqe_size(uint32_t len)
{
	return align_up(sizeof(struct weft_sqe) + len, WEFT_SQE_ALIGN);
}

static wl_inline struct weft_sqe *wl_sqe_next(const struct weft_domain *domain)
{
	return (struct weft_sqe *)(domain->sq + domain->sq_tail % SQ_SIZE);
}

static wl_inline bool wl_sq_has_room(const struct weft_domain *domain, uint32_t len)
{
	return domain->sq_tail - domain->sq_head + wl_sqe_size(len) <= SQ_SIZE;
}

static wl_inline bool wl_wire_has_room(const struct conn *conn, uint32_t len)
{
	return conn->wire.sent - conn->wire.acked + len <= WEFT_VC_WINDOW;
}

static wl_inline bool wl_wire_crosses_stride(const struct conn *conn, uint32_t len)
{
	return conn->wire.sent % SIGNAL_STRIDE + len >= SIGNAL_STRIDE;
}

/* Returns where to write @len bytes that need no signal, or NULL. */
static wl_inline void *wl_wire_reserve(struct conn *conn, uint32_t len)
{
	struct weft_domain *domain = conn->ep->domain;

	if (unlikely(!wl_wire_has_room(conn, len) || !wl_sq_has_room(domain, len) ||
		     wl_wire_crosses_stride(conn, len)))
		return NULL;
	return wl_sqe_next(domain) + 1;
}

/* @signal is WEFT_SEND_*, and @flags are the operation's. */
void wl_wire_submit(struct conn *conn, uint32_t len, uint16_t signal, uint32_t flags);

#endif /* LIB_WIRE_H */
