// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A connection's stream, as sends from a ring of its own into the peer's shared
 * receive queue. The immediate data is the peer's handle. Bytes written during a
 * poll, or with WEFT_OP_MORE, share work requests and are posted together.
 */
#include <poll.h>

#include "nic.h"

/* A sender that finds no room always has a completion to wait for. */
#define SIGNAL_SENDS	16U
#define SIGNAL_BYTES	(16U << 10)

#define BATCH_MAX	(OUT_SIZE / BUFFER_SIZE + 1)
#define OVERTAKEN_MS	50
#define CLOSE_MS	2000	/* for all the connections that are closed together */
#define CLOSE_MIN_MS	100	/* but for each */

static bool has_room(const struct verbs_conn *verbs, uint32_t len)
{
	/* Enough work requests for a full ring, and for the probe at close */
	return verbs->written - verbs->acked + len <= OUT_SIZE &&
	       verbs->next_send - verbs->acked_send + BATCH_MAX + 1 <= SENDS;
}

static void number(struct verbs_conn *verbs, struct ibv_send_wr *wr, bool signal)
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

static int post(struct verbs_conn *verbs, struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad;
	int err = ibv_post_send(verbs->qp[LANE_STREAM], first, &bad);

	if (err) {
		verbs->failure = verbs->failure ?: IBV_WC_GENERAL_ERR;
		wl_conn_schedule(verbs->conn);
	}
	return -err;
}

/* An empty write needs no key and no receive, and completes after all before it. */
int wl_verbs_probe(struct verbs_conn *verbs)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	number(verbs, &wr, true);
	return post(verbs, &wr);
}

static void post_written(struct verbs_conn *verbs)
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

static void flush(struct verbs_conn *verbs)
{
	if (verbs->posted == verbs->written)
		return;
	list_remove(&verbs->nic->unposted, &verbs->link);
	post_written(verbs);
}

void wl_verbs_flush(struct weft_domain *domain)
{
	while (domain->nic->unposted.first)
		flush(list_first(&domain->nic->unposted, struct verbs_conn));
}

void *wl_verbs_reserve(struct conn *conn, uint32_t len)
{
	struct verbs_conn *verbs = conn->verbs;
	uint32_t offset = verbs->written % OUT_SIZE;

	return has_room(verbs, len) && offset + len <= OUT_SIZE ? verbs->out + offset : NULL;
}

void wl_verbs_submit(struct conn *conn, uint32_t len, uint32_t flags)
{
	struct verbs_conn *verbs = conn->verbs;

	if (verbs->posted == verbs->written)
		list_append(&verbs->nic->unposted, &verbs->link);
	verbs->written += len;
	if (!conn->ep->domain->polling && !(flags & WEFT_OP_MORE))
		wl_verbs_flush(conn->ep->domain);
	else
		wl_poll_soon(conn->ep->domain);
}

int wl_verbs_write(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		   uint32_t flags)
{
	struct verbs_conn *verbs = conn->verbs;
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
	wl_verbs_submit(conn, len, flags);
	return 0;
}

void wl_verbs_confirm(struct conn *conn, struct op *op)
{
	op->mark = conn->verbs->written;
	wl_op_wait(op, &conn->verbs->unconfirmed);
}

void wl_verbs_sent(struct verbs_conn *verbs, uint32_t number)
{
	verbs->acked_send += (uint16_t)(number + 1 - verbs->acked_send);
	verbs->acked = verbs->ends[number % SENDS];
}

static bool deliver(struct verbs_conn *verbs)
{
	struct conn *conn = verbs->conn;
	struct buffer *buffer;

	/* The wire has SWITCH behind all that it carried, and announces it. */
	if (!conn->switched || (conn->paused && conn->state == CONN_OPEN))
		return false;
	while ((buffer = list_first(&verbs->input, struct buffer))) {
		const uint8_t *bytes = buffer_bytes(verbs->nic, buffer) + buffer->taken;
		size_t len = buffer->len - buffer->taken;
		size_t taken = conn->wire.backlog.first ? 0 : wl_input(conn, bytes, len);

		conn->ep->domain->worked |= taken > 0;
		buffer->taken += taken;
		if (taken < len && !wl_backlog_add(conn, bytes + taken, len - taken)) {
			wl_conn_retry(conn);
			return true;
		}
		list_remove(&verbs->input, &buffer->link);
		wl_nic_repost(verbs->nic, buffer);
	}
	return conn->wire.backlog.first;
}

/* The end of the VC may have overtaken an acknowledgment, but not by much. */
static bool may_yet_be_acknowledged(struct verbs_conn *verbs)
{
	if (verbs->conn->state != CONN_DRAINING || verbs->conn->error || verbs->failure)
		return false;
	verbs->closed_ms = verbs->closed_ms ?: wl_now_ms();
	if (wl_now_ms() > verbs->closed_ms + OVERTAKEN_MS)
		return false;
	wl_conn_retry(verbs->conn);
	return true;
}

bool wl_verbs_stream_service(struct verbs_conn *verbs)
{
	struct op *op;

	while ((op = list_first(&verbs->unconfirmed, struct op)) &&
	       (int32_t)(verbs->acked - op->mark) >= 0)
		wl_op_finish(op, 0);
	return deliver(verbs) || (op && may_yet_be_acknowledged(verbs));
}

/* Nothing sends on this end's behalf once the queue pair is gone. */
bool wl_verbs_stream_finish(struct verbs_conn *verbs)
{
	struct nic *nic = verbs->nic;
	int64_t now = wl_now_ms();

	flush(verbs);
	if (verbs->conn->state == CONN_DRAINING || verbs->acked == verbs->written)
		return true;
	if (verbs->signalled != verbs->posted)
		wl_verbs_probe(verbs);
	if (now > nic->closing_until + CLOSE_MS || !nic->closing_until)
		nic->closing_until = now + CLOSE_MS;

	for (unsigned int spins = 0; !verbs->failure; spins++) {
		wl_nic_reap(nic);
		if (verbs->acked == verbs->written || wl_wire_has_closed(verbs->conn)) {
			nic->closing_until = 0;
			return true;
		}
		if (spins < PATIENCE_FIRST)
			continue;
		if (wl_now_ms() > nic->closing_until && wl_now_ms() > now + CLOSE_MIN_MS)
			break;
		poll(NULL, 0, 1);
	}
	return false;
}
