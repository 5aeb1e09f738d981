// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Taking in what the paths have received: the busy mailboxes, the module's receive ring
 * and CQ, and the RDMA device's completions.
 */
#include "path/local/local.h"
#include "path/path.h"
#include "path/verbs/verbs.h"
#include "path/wire/wire.h"

static void take_completions(struct paths *paths)
{
	for (uint32_t left = cq_filled(&paths->device); left; left--) {
		struct weft_cqe cqe = cq_take(&paths->device);
		struct vc *vc = wl_vc_at(paths, cqe.vc);

		paths->worked = true;
		if (vc && (cqe.cookie & COOKIE_STREAM))
			wl_wire_signalled(vc, &cqe);
		else if (vc)
			wl_vc_piece_done(vc, cqe.cookie, cqe.status);
	}
}

static void take_close(struct vc *vc, const struct weft_rx_close *close)
{
	int error = -(int)close->error;

	take_completions(vc->paths);
	wl_vc_schedule(vc);
	/* The peer may have written to a busy mailbox since this poll looked at it. */
	if (vc->via == WEFT_VIA_LOCAL)
		wl_local_sweep(vc->paths, true);
	if (vc->state == VC_CONNECTING) {
		wl_vc_release(vc);
		vc->no_job = close->flags & WEFT_CLOSED_NO_JOB;
		vc->error = error == -EALREADY || error == -ENOMEM ? 0 : error ?: -ECONNRESET;
		if (error == -EALREADY)
			vc->paths->up->redundant(vc, close->node);
	} else if (vc->state == VC_OPEN) {
		vc->state = VC_DRAINING;
		vc->error = error;
		vc->peer_tally = close->tally;
		vc->has_peer_tally = close->flags & WEFT_CLOSED_TALLY;
		vc->all_acked = vc->via == WEFT_VIA_LOCAL ? wl_local_is_read(vc) :
				vc->via == WEFT_VIA_WIRE && close->acked == vc->wire.sent;
	}
}

static void take_encryption(struct vc *vc)
{
	vc->encrypted = true;
	if (has_qp(vc))
		wl_verbs_forbid(vc);
}

/* Messages that a put was fenced behind may have come by a queue pair, */
static bool pass_write(struct vc *vc, const struct weft_rx_write *write)
{
	return !(is_switched(vc) && wl_verbs_catch_up(vc)) && vc->paths->up->written(vc, write);
}

/* or by a mailbox. */
static bool take_write(struct vc *vc, const struct weft_rx_write *write)
{
	if (vc->via == WEFT_VIA_LOCAL)
		wl_local_read(vc, true);
	return (!vc->backlog.first && pass_write(vc, write)) || wl_backlog_add(vc, write, 0);
}

/* What the wire brings while the peer's stream is on the verbs path is that stream's return. */
static size_t pass_bytes(struct vc *vc, const uint8_t *bytes, size_t len)
{
	size_t taken = is_switched(vc) ? wl_verbs_take_wire(vc, bytes, len) : 0;

	return vc->switched ? taken : taken + vc->paths->up->input(vc, bytes + taken, len - taken);
}

/* The two kinds of entry in the receive ring. Each returns whether the entry is finished with. */

static wl_noinline bool take_event(struct paths *paths, const struct weft_rxe *entry)
{
	struct vc *vc = wl_vc_at(paths, entry->vc);
	const void *body = entry + 1;

	if (entry->type == WEFT_RX_OPEN)
		return !paths->up->opened(paths, entry->vc, body);
	if (vc && entry->type == WEFT_RX_WRITE)
		return take_write(vc, body);
	if (vc && entry->type == WEFT_RX_CLOSE)
		take_close(vc, body);
	if (vc && entry->type == WEFT_RX_ENCRYPTED)
		take_encryption(vc);
	return true;
}

static wl_inline bool take_data(struct paths *paths, const struct weft_rxe *entry, input_fn *input)
{
	const uint8_t *bytes = (const uint8_t *)(entry + 1) + paths->rx_taken;
	size_t len = entry->len - paths->rx_taken, taken = 0;
	struct vc *vc = wl_vc_at(paths, entry->vc);

	if (likely(vc)) {
		if (likely(!vc->backlog.first && !vc->switched))
			taken = input(vc, bytes, len);
		if (unlikely(taken < len) && !wl_backlog_add(vc, bytes + taken, len - taken)) {
			paths->rx_taken += taken;
			return false;
		}
	}
	paths->rx_taken = 0;
	return true;
}

bool wl_paths_poll(struct paths *paths, input_fn *input)
{
	uint32_t left;

	wl_local_poll(paths, input);
	for (left = rx_filled(&paths->device); left;) {
		const struct weft_rxe *entry = rx_at(&paths->device, 0);

		if (unlikely(entry->type == WEFT_RX_DATA ? !take_data(paths, entry, input) :
							   !take_event(paths, entry)))
			break;
		left -= rx_release(&paths->device, entry);
		paths->worked = true;
	}
	if (has_nics(paths))
		wl_verbs_poll(paths->nics);
	return left;
}

void wl_paths_begin(struct paths *paths)
{
	paths->polling = true;
	paths->worked = false;
	paths->wire.burst = 0;
}

uint64_t wl_paths_news(const struct paths *paths)
{
	return cq_filled(&paths->device) | load_relaxed(&paths->device.bell->summary);
}

void wl_paths_attend(struct paths *paths)
{
	take_completions(paths);
	if (load_relaxed(&paths->device.bell->summary))
		wl_local_answer_bell(paths);
}

void wl_paths_end(struct paths *paths)
{
	if (has_nics(paths))
		wl_verbs_flush(paths->nics);
	paths->polling = false;
	if (unlikely(paths->wire.kick))
		wl_wire_flush(paths, false);
}

void wl_paths_sweep(struct paths *paths)
{
	wl_local_sweep(paths, false);
}

bool wl_path_service(struct vc *vc)
{
	bool left = wl_backlog_read(vc, pass_bytes, pass_write);

	if (vc->via == WEFT_VIA_LOCAL)
		return wl_local_read(vc, false) || left;
	if (has_qp(vc))
		left |= wl_verbs_service(vc);
	if (vc->wire.confirming && vc->state == VC_OPEN)
		wl_wire_ask(vc, vc->wire.wanted);
	return left;
}

/* Waiting */

/* No mailbox is polled meanwhile, so that every local sender rings the bell. */
void wl_paths_prepare_sleep(struct paths *paths)
{
	wl_local_sweep(paths, true);
	wl_wire_flush(paths, true);
	if (has_nics(paths))
		wl_verbs_arm(paths->nics);
}

/*
 * A sender that misses the flag has set the bell's summary. poll(2) would report that, but
 * epoll looks at a file only after a wake-up.
 */
bool wl_paths_fall_asleep(struct paths *paths)
{
	paths->asleep = true;
	store_relaxed(&paths->device.bell->sleeping, 1);
	full_barrier();	/* pairs with ring_bell() */
	return load_relaxed(&paths->device.bell->summary);
}

void wl_paths_wake_up(struct paths *paths)
{
	paths->asleep = false;
	store_relaxed(&paths->device.bell->sleeping, 0);
}

int wl_paths_fd(const struct paths *paths)
{
	return has_nics(paths) ? wl_verbs_fd(paths->nics) : -1;
}
