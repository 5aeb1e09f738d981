// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A connection's stream, as sends from a ring of its own into the peer's shared
 * receive queue. The immediate data is the peer's handle. Bytes written during a
 * poll, or with WEFT_OP_MORE, share work requests and are posted together.
 */
#include <poll.h>

#include "path/verbs/state.h"

/* A sender that finds no room always has a completion to wait for. */
#define SIGNAL_SENDS	16U
#define SIGNAL_BYTES	(16U << 10)

#define BATCH_MAX	(OUT_SIZE / BUFFER_SIZE + 1)
#define BACKLOG_SLACK	((size_t)64 << 20)
#define CLOSE_SPINS	1024
#define OVERTAKEN_MS	50
#define CLOSE_MS	2000	/* for all the connections that are closed together */
#define CLOSE_MIN_MS	100	/* but for each */

static bool has_room(const struct verbs_vc *verbs, uint32_t len)
{
	/* Enough work requests for a full ring, and for the probe at close */
	return verbs->written - verbs->acked + len <= OUT_SIZE &&
	       verbs->next_send - verbs->acked_send + BATCH_MAX + 1 <= SENDS;
}

static void number(struct verbs_vc *verbs, struct ibv_send_wr *wr, bool signal)
{
	verbs->ends[verbs->next_send % SENDS] = verbs->posted;
	wr->wr_id = work_id(verbs, LANE_STREAM, verbs->next_send++);
	if (!signal && verbs->next_send - verbs->signalled_send < SIGNAL_SENDS &&
	    verbs->posted - verbs->signalled < SIGNAL_BYTES)
		return;
	wr->send_flags |= IBV_SEND_SIGNALED;
	verbs->signalled = verbs->posted;
	verbs->signalled_send = verbs->next_send;
}

static int post(struct verbs_vc *verbs, struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad;
	int err = ibv_post_send(verbs->qp[LANE_STREAM], first, &bad);

	if (err) {
		verbs->failure = verbs->failure ?: IBV_WC_GENERAL_ERR;
		wl_vc_schedule(verbs->vc);
	}
	return -err;
}

/* An empty write needs no key and no receive, and completes after all before it. */
int wl_verbs_probe(struct verbs_vc *verbs)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	number(verbs, &wr, true);
	return post(verbs, &wr);
}

static void post_written(struct verbs_vc *verbs)
{
	struct ibv_send_wr wr[BATCH_MAX];
	struct ibv_sge sge[BATCH_MAX];

	for (unsigned int i = 0; verbs->posted != verbs->written; i++) {
		uint32_t offset = verbs->posted % OUT_SIZE;
		uint32_t len = min_size(min_size(verbs->written - verbs->posted, OUT_SIZE - offset),
					BUFFER_SIZE);
		bool last;

		verbs->posted += len;
		last = verbs->posted == verbs->written;
		sge[i] = (struct ibv_sge){ (uintptr_t)verbs->out + offset, len, verbs->mr->lkey };
		wr[i] = (struct ibv_send_wr){
			.next = last ? NULL : &wr[i + 1],
			.sg_list = &sge[i],
			.num_sge = 1,
			.opcode = IBV_WR_SEND_WITH_IMM,
			.send_flags = len <= verbs->inline_max ? IBV_SEND_INLINE : 0,
			.imm_data = htobe32(verbs->peer_vc),
		};
		number(verbs, &wr[i], last && verbs->wants_signal);
	}
	verbs->wants_signal = false;
	post(verbs, wr);
}

static void flush(struct verbs_vc *verbs)
{
	if (verbs->posted == verbs->written)
		return;
	list_remove(&verbs->nic->unposted, &verbs->link);
	post_written(verbs);
}

void wl_verbs_flush(struct nic *nic)
{
	while (nic->unposted.first)
		flush(list_first(&nic->unposted, struct verbs_vc));
}

void *wl_verbs_reserve(struct vc *vc, uint32_t len)
{
	struct verbs_vc *verbs = vc->verbs;
	uint32_t offset = verbs->written % OUT_SIZE;

	return has_room(verbs, len) && offset + len <= OUT_SIZE ? verbs->out + offset : NULL;
}

void wl_verbs_submit(struct vc *vc, uint32_t len, uint32_t flags)
{
	struct verbs_vc *verbs = vc->verbs;

	if (verbs->posted == verbs->written)
		list_append(&verbs->nic->unposted, &verbs->link);
	verbs->written += len;
	if (!vc->paths->polling && !(flags & WEFT_OP_MORE))
		wl_verbs_flush(verbs->nic);
	else
		wl_vc_poll_soon(vc);
}

int wl_verbs_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		   uint32_t flags)
{
	struct verbs_vc *verbs = vc->verbs;
	uint32_t at = verbs->written;

	if (!has_room(verbs, len)) {
		flush(verbs);
		return WAIT_EVENT;
	}
	for (unsigned int i = 0; i < count; at += iov[i++].iov_len) {
		struct iovec ring[] = { { verbs->out, OUT_SIZE }, { verbs->out, OUT_SIZE } };

		wl_iov_scatter(ring, at % OUT_SIZE, iov[i].iov_base, iov[i].iov_len);
	}
	verbs->wants_signal |= flags & WEFT_OP_TRANSMITTED;
	wl_verbs_submit(vc, len, flags);
	return 0;
}

uint32_t wl_verbs_mark(const struct vc *vc)
{
	return vc->verbs->written;
}

bool wl_verbs_has_arrived(const struct vc *vc, uint32_t mark)
{
	return has_reached(vc->verbs->acked, mark);
}

int wl_verbs_fence(struct vc *vc, uint32_t mark)
{
	if (wl_verbs_has_arrived(vc, mark))
		return 0;
	flush(vc->verbs);
	if (!has_reached(vc->verbs->signalled, mark))
		wl_verbs_probe(vc->verbs);
	return WAIT_EVENT;
}

void wl_verbs_sent(struct verbs_vc *verbs, uint32_t number)
{
	verbs->acked_send += (uint16_t)(number + 1 - verbs->acked_send);
	verbs->acked = verbs->ends[number % SENDS];
}

/* The module cannot pause a queue pair. Credit bounds messages, but not all else. */
static bool set_aside(struct vc *vc, const uint8_t *bytes, size_t len)
{
	return !vc->paths->up->is_full(vc->paths, BACKLOG_SLACK) && wl_backlog_add(vc, bytes, len);
}

static bool deliver(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;
	struct buffer *buffer;

	/* The peer's SWITCH follows all that the wire carried, and schedules the VC. */
	if (!vc->switched || (vc->setting_up && vc->state == VC_OPEN))
		return false;
	while ((buffer = list_first(&verbs->input, struct buffer))) {
		const uint8_t *bytes = buffer_bytes(verbs->nic, buffer) + buffer->taken;
		size_t len = buffer->len - buffer->taken;
		size_t taken = vc->backlog.first ? 0 : vc->paths->up->input(vc, bytes, len);

		vc->paths->worked |= taken > 0;
		buffer->taken += taken;
		if (taken < len && !set_aside(vc, bytes + taken, len - taken)) {
			wl_vc_retry(vc);
			return true;
		}
		list_remove(&verbs->input, &buffer->link);
		wl_nic_repost(verbs->nic, buffer);
	}
	return vc->backlog.first;
}

/* The end of the VC may have overtaken an acknowledgment, but not by much. */
static bool may_yet_be_acknowledged(struct verbs_vc *verbs)
{
	if (verbs->vc->state != VC_DRAINING || verbs->vc->error || verbs->failure)
		return false;
	verbs->closed_ms = verbs->closed_ms ?: wl_now_ms();
	if (wl_now_ms() > verbs->closed_ms + OVERTAKEN_MS)
		return false;
	wl_vc_retry(verbs->vc);
	return true;
}

bool wl_verbs_stream_service(struct verbs_vc *verbs)
{
	bool waiting = verbs->nic->paths->up->acked(verbs->vc) && verbs->state == VERBS_SWITCHED;

	return deliver(verbs) || (waiting && may_yet_be_acknowledged(verbs));
}

/* Whether the receive ring has the end of @vc, yet to be taken */
static bool has_closed(const struct vc *vc)
{
	const struct device *device = &vc->paths->device;
	const struct weft_rxe *entry;

	for (uint32_t at = 0, end = rx_filled(device); at != end; at += rxe_size(entry)) {
		entry = rx_at(device, at);
		if (entry->type == WEFT_RX_CLOSE && entry->vc == vc->handle)
			return true;
	}
	return false;
}

/* Nothing sends on this end's behalf once the queue pair is gone. */
bool wl_verbs_stream_finish(struct verbs_vc *verbs)
{
	struct nic *nic = verbs->nic;
	int64_t now = wl_now_ms();

	flush(verbs);
	if (verbs->vc->state == VC_DRAINING || verbs->acked == verbs->written)
		return true;
	if (verbs->signalled != verbs->posted)
		wl_verbs_probe(verbs);
	if (now > nic->closing_until + CLOSE_MS || !nic->closing_until)
		nic->closing_until = now + CLOSE_MS;

	for (unsigned int spins = 0; !verbs->failure; spins++) {
		wl_nic_reap(nic);
		if (verbs->acked == verbs->written || has_closed(verbs->vc)) {
			nic->closing_until = 0;
			return true;
		}
		if (spins < CLOSE_SPINS)
			continue;
		if (wl_now_ms() > nic->closing_until && wl_now_ms() > now + CLOSE_MIN_MS)
			break;
		poll(NULL, 0, 1);
	}
	return false;
}
