// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Handing each transfer to the VC's path. */
#include <sched.h>

#include "base/iov.h"
#include "path/local/local.h"
#include "path/path.h"
#include "path/verbs/verbs.h"
#include "path/wire/wire.h"

#define TIGHT_MAX	3968U	/* bytes of payload in one call, while memory is scarce */
#define OFFER_MAX	(512U << 10)	/* a page costs more to find once than to pin once */
#define PIN_SHARE_MIN	(60U << 10)	/* less is not worth two more calls */
#define AWAIT_MIN	(32U << 10)
#define AWAITS_MAX	16

/* Sending */

void *wl_path_reserve(struct vc *vc, uint32_t len)
{
	if (likely(vc->via == WEFT_VIA_LOCAL))
		return wl_local_reserve(vc, len);
	if (unlikely(on_verbs(vc)))
		return wl_verbs_reserve(vc, len);
	return likely(!vc->setting_up) ? wl_wire_reserve(vc, len) : NULL;
}

void wl_path_submit(struct vc *vc, uint32_t len, uint32_t flags)
{
	if (likely(vc->via == WEFT_VIA_LOCAL))
		wl_local_submit(vc, len);
	else if (unlikely(on_verbs(vc)))
		wl_verbs_submit(vc, len, flags);
	else
		wl_wire_submit(vc, len, flags);
}

int wl_path_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		  uint32_t flags)
{
	if (vc->via == WEFT_VIA_LOCAL)
		return wl_local_write(vc, iov, len);
	if (on_verbs(vc))
		return wl_verbs_write(vc, iov, count, len, flags);
	return wl_wire_write(vc, iov, count, len, flags);
}

size_t wl_path_ration(const struct vc *vc, size_t len)
{
	if (vc->via == WEFT_VIA_WIRE && sq_is_tight(&vc->paths->device))
		return min_size(len, TIGHT_MAX);
	return len;
}

bool wl_path_write_lazily(struct vc *vc, const struct frame *head)
{
	return vc->via == WEFT_VIA_WIRE && wl_wire_write_lazily(vc, head);
}

void wl_path_hasten(struct vc *vc)
{
	if (vc->via == WEFT_VIA_WIRE)
		wl_wire_hasten(vc);
}

struct mark wl_path_mark(struct vc *vc, bool confirm)
{
	if (vc->via == WEFT_VIA_LOCAL)
		return (struct mark){};
	if (on_verbs(vc))
		return (struct mark){ vc->wire.sent, wl_verbs_mark(vc), .on_verbs = true };
	if (confirm) {
		vc->wire.wanted = vc->wire.sent;
		vc->wire.confirming = true;
	}
	return (struct mark){ .wire = vc->wire.sent };
}

/* Bytes that were written to the verbs path may have been sent again by the wire. */
static uint32_t wire_mark(const struct vc *vc, const struct mark *mark)
{
	return mark->on_verbs && !on_verbs(vc) ? vc->returned_at : mark->wire;
}

bool wl_path_has_arrived(const struct vc *vc, const struct mark *mark)
{
	if (on_verbs(vc) && mark->on_verbs)
		return wl_verbs_has_arrived(vc, mark->verbs);
	return vc->via == WEFT_VIA_LOCAL || has_reached(vc->wire.acked, wire_mark(vc, mark));
}

int wl_path_fence(struct vc *vc, const struct mark *mark)
{
	int err = on_verbs(vc) && mark->on_verbs ? wl_verbs_fence(vc, mark->verbs) : 0;

	if (vc->via == WEFT_VIA_LOCAL || has_reached(vc->wire.acked, wire_mark(vc, mark)))
		return err;
	wl_wire_ask(vc, wire_mark(vc, mark));
	return WAIT_EVENT;
}

/* Moving large buffers */

static bool is_offer(uint64_t key)
{
	return !(key & WEFT_WINDOW_KEY);
}

/* These two return whether they have set *@key. */

static bool offer(struct vc *vc, const struct iovec *slice, unsigned int count, size_t offset,
		  uint32_t flags, uint64_t *key)
{
	if (vc->via != WEFT_VIA_LOCAL || count != 1 || slice->iov_len > OFFER_MAX)
		return false;
	*key = wl_offer_open(vc, *slice, offset, flags);
	return *key;
}

static bool pin(struct vc *vc, const struct iovec *slice, unsigned int count, size_t offset,
		uint32_t flags, uint64_t *key)
{
	return !wl_reg(&vc->paths->device, slice, count, flags | WEFT_MR_WINDOW, offset, key);
}

static void conceal(struct paths *paths, uint64_t key)
{
	if (is_offer(key))
		wl_offer_close(paths, key);
	else
		wl_dereg(&paths->device, key);
}

void wl_window_open(struct vc *vc, struct window *window, const struct iovec *iov, size_t offset,
		    size_t len, bool pinned)
{
	struct iovec slice[WEFT_VECTOR_MAX];
	unsigned int count;

	if (len < vc->path->window_min)
		return;
	count = wl_iov_slice(slice, iov, offset, len);
	if (!(on_verbs(vc) && wl_verbs_window_open(vc, window, wl_iov_at(slice, 0))) &&
	    ((!pinned && offer(vc, slice, count, offset, WEFT_MR_READ, &window->key)) ||
	     pin(vc, slice, count, offset, WEFT_MR_READ, &window->key)))
		window->len = len;
	vc->paths->window_bytes += window->len;
	wl_path_expect(vc, window->len, true);
}

bool wl_share_open(struct vc *vc, struct weft_span *share, const struct iovec *iov)
{
	struct iovec slice[WEFT_VECTOR_MAX];
	unsigned int count = wl_iov_slice(slice, iov, share->addr, share->len);

	return offer(vc, slice, count, share->addr, WEFT_MR_WRITE, &share->key) ||
	       (share->len >= PIN_SHARE_MIN &&
		pin(vc, slice, count, share->addr, WEFT_MR_WRITE, &share->key));
}

void wl_share_close(struct paths *paths, struct weft_span *share)
{
	if (share->len)
		conceal(paths, share->key);
	share->len = 0;
}

void wl_window_close(struct vc *vc, struct window *window)
{
	struct paths *paths = vc->paths;

	if (!window->len)
		return;
	if (VERBS_BUILT && window->rdma)
		wl_verbs_deregister(window->registration);
	else
		conceal(paths, window->key);
	paths->window_bytes -= window->len;
	*window = (struct window){};
	/* The peer is at work on any other windows. */
	wl_path_expect(vc, paths->window_bytes, true);
	if (!paths->window_bytes && !paths->pieces)
		store_relaxed(&paths->wire.awaits, 0);
}

/* The module cannot see mailboxes or a device's queues, so their messages would have to wait. */
void wl_path_expect(struct vc *vc, size_t len, bool moves)
{
	struct paths *paths = vc->paths;

	if (len >= AWAIT_MIN && vc->via == WEFT_VIA_WIRE && !paths->local.hot_count &&
	    !paths->nics) {
		store_relaxed(&paths->wire.await_flags, moves ? WEFT_POLL_MOVES : 0);
		store_relaxed(&paths->wire.awaited, vc->handle);
		store_relaxed(&paths->wire.awaits, AWAITS_MAX);
	}
}

bool wl_paths_expecting(const struct paths *paths)
{
	return load_relaxed(&paths->wire.awaits);
}

int wl_paths_await(struct paths *paths)
{
	struct weft_vc_poll args = {
		.vc = load_relaxed(&paths->wire.awaited),
		.flags = load_relaxed(&paths->wire.await_flags),
	};
	int err = wl_ioctl(&paths->device, WEFT_IOC_VC_POLL, &args);
	uint32_t left = load_relaxed(&paths->wire.awaits);

	/* It may be the module's worker, which a spinning task would keep waiting. */
	if (args.crowded)
		sched_yield();
	if (left && !err)
		left = args.moved >= AWAIT_MIN ? AWAITS_MAX : left - 1;
	store_relaxed(&paths->wire.awaits, err ? 0 : left);
	return err == -EINTR ? err : 0;
}

/* One-sided operations */

static int piece_by_module(struct vc *vc, struct weft_rma *piece, const struct window *window,
			   uint32_t flags)
{
	int err;

	if (vc->via != WEFT_VIA_LOCAL && !window && !(piece->flags & WEFT_RMA_BULK) &&
	    wl_wire_queue_piece(vc, piece, flags))
		return 0;
	if (window && vc->via == WEFT_VIA_LOCAL && is_offer(window->key))
		piece->flags |= WEFT_RMA_OFFER;
	err = wl_ioctl(&vc->paths->device, WEFT_IOC_RMA, piece);
	/* The sender will fault in what was missing, and pin it. */
	if (err == -ENOMEM && (piece->flags & WEFT_RMA_OFFER))
		return -ESTALE;
	if (!window)
		return wl_shortage(&vc->paths->device, err) ? -EAGAIN : err;
	/* The module cannot reach every buffer that the process can. */
	return err == -EDQUOT || (err == -EFAULT && vc->via != WEFT_VIA_LOCAL) ? -ENOMEM : err;
}

int wl_path_piece(struct vc *vc, struct weft_rma *piece, const struct window *window,
		  struct transfer *transfer, uint32_t flags)
{
	struct paths *paths = vc->paths;
	int err = VERBS_PASS;

	/* A VC with none in flight is not made to wait for others that are stalled. */
	if (vc->pieces == VC_PIECES_MAX || (paths->pieces >= PIECES_MAX && vc->pieces))
		return WAIT_EVENT;

	piece->vc = vc->handle;
	if (has_qp(vc) && !(piece->flags & WEFT_RMA_BULK))
		err = wl_verbs_piece(vc, piece, window, transfer);
	if (err == VERBS_PASS)
		err = window && window->rdma ? -ENOMEM : piece_by_module(vc, piece, window, flags);
	if (err == -EAGAIN)
		return vc->pieces ? WAIT_EVENT : WAIT_RETRY;
	if (err)
		return err == -EPIPE ? WAIT_EVENT : err;

	if (piece->op == WEFT_RMA_GET || (piece->flags & WEFT_RMA_BULK))
		wl_path_expect(vc, piece->len, piece->flags & WEFT_RMA_BULK);
	paths->worked = true;
	vc->pieces += !vc->path->immediate;
	paths->pieces += !vc->path->immediate;
	return 0;
}

bool wl_path_piece_at_once(struct vc *vc, struct weft_rma *piece, uint32_t flags)
{
	if (vc->state != VC_OPEN || vc->via != WEFT_VIA_WIRE || vc->verbs || vc->setting_up ||
	    vc->pieces == VC_PIECES_MAX)
		return false;
	piece->vc = vc->handle;
	if (!wl_wire_queue_piece(vc, piece, flags))
		return false;
	vc->paths->worked = true;
	vc->pieces++;
	vc->paths->pieces++;
	return true;
}

void wl_transfer_end(struct transfer *transfer)
{
	if (VERBS_BUILT && transfer->registrations)
		wl_verbs_deregister(transfer->registrations);
}

/* On the other paths a write needs no system call, so a put has none to save. */
bool wl_path_favours_puts(const struct vc *vc)
{
	return vc->via == WEFT_VIA_WIRE && !vc->verbs;
}

void wl_region_add(struct paths *paths, struct region *region)
{
	if (has_nics(paths))
		wl_verbs_region_add(paths->nics, region);
}

void wl_region_remove(struct paths *paths, struct region *region)
{
	if (has_nics(paths))
		wl_verbs_region_remove(paths->nics, region);
}
