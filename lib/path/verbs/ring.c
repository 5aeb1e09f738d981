// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A connection's stream, as RDMA writes from a ring of its own to the same place in the peer's.
 * Bytes written during a poll, or with WEFT_OP_MORE, share work requests and are posted together.
 *
 * Each write uses up one of the peer's receives, and its immediate data says:
 *
 *	 31        23 22        15 14          0
 *	| ring credit | slot credit |  length   |
 *
 * A sender needs credit for both the bytes and the receive, which is a slot. So the peer is
 * never "not ready", and the bytes that it has yet to take are all still in the sender's ring.
 * Credit rides on the writes going the other way. If a quarter of either kind is owed, it goes
 * in an empty write, which needs none: at most four of each can be on their way.
 */
#include "path/verbs/state.h"

#define WRITE_MAX	(16U << 10)
#define BATCH_MAX	(RING_SIZE / WRITE_MAX + 1)
#define SIGNAL_SENDS	16U	/* a sender that has none left has a completion to wait for */

#define CREDIT_UNIT	256U
#define SLOTS_SHIFT	15
#define UNITS_SHIFT	23

_Static_assert(RECEIVES - SLOTS >= 4 + 4 + 1, "empty writes and the probe find a receive");
_Static_assert(SLOTS % 4 == 0 && SLOTS <= UINT8_MAX, "slot credit fits its field");

/* Sending */

static uint32_t sends_left(const struct verbs_vc *verbs)
{
	return verbs->failed ? 0 : SENDS - (verbs->next_send - verbs->acked_send);
}

/* Whatever is accepted can be posted, so that it does not wait for a later call. */
static bool has_room(const struct verbs_vc *verbs, uint32_t len)
{
	return verbs->written - verbs->credited + len <= RING_SIZE &&
	       verbs->slots_used + BATCH_MAX <= SLOTS && sends_left(verbs) >= BATCH_MAX;
}

/* The immediate data for a write of @len bytes, with all the credit that is owed */
static __be32 announce(struct verbs_vc *verbs, uint32_t len)
{
	uint32_t units = (verbs->taken - verbs->told) / CREDIT_UNIT, slots = verbs->slots_owed;

	verbs->told += units * CREDIT_UNIT;
	verbs->slots_owed = 0;
	return htobe32(units << UNITS_SHIFT | slots << SLOTS_SHIFT | len);
}

/* A write of what @sge says, which lies in the ring. It ends at verbs->posted. */
static struct ibv_send_wr describe(struct verbs_vc *verbs, struct ibv_sge *sge, bool signal)
{
	struct ibv_send_wr wr = {
		.wr_id = work_id(verbs, WORK_SEND, verbs->next_send),
		.sg_list = sge,
		.num_sge = !!sge->length,
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		.send_flags = sge->length && sge->length <= verbs->inline_max ? IBV_SEND_INLINE : 0,
		.wr.rdma.remote_addr = verbs->peer_ring + sge->addr - (uintptr_t)verbs->rings->out,
		.wr.rdma.rkey = verbs->peer_rkey,
	};

	verbs->ends[verbs->next_send++ % SENDS] = verbs->posted;
	if (signal || verbs->next_send - verbs->signalled_send >= SIGNAL_SENDS) {
		wr.send_flags |= IBV_SEND_SIGNALED;
		verbs->signalled = verbs->posted;
		verbs->signalled_send = verbs->next_send;
	}
	return wr;
}

static struct ibv_sge span(const struct verbs_vc *verbs, uint32_t offset, uint32_t len)
{
	return (struct ibv_sge){ (uintptr_t)verbs->rings->out + offset, len, verbs->lkey };
}

static void post(struct verbs_vc *verbs, struct ibv_send_wr *first)
{
	struct ibv_send_wr *bad;
	int err = verbs->failed ? 0 : ibv_post_send(verbs->qp[LANE_STREAM], first, &bad);

	if (err)
		wl_verbs_fail(verbs, false, "posting a write", strerror(err));
}

/* The largest packet that the connection will ever send. It announces nothing. */
void wl_ring_probe(struct verbs_vc *verbs)
{
	struct ibv_sge sge = span(verbs, 0, verbs->mtu);
	struct ibv_send_wr wr = describe(verbs, &sge, true);

	post(verbs, &wr);
}

static void flush(struct verbs_vc *verbs)
{
	struct ibv_send_wr wr[BATCH_MAX];
	struct ibv_sge sge[BATCH_MAX];

	if (verbs->posted == verbs->written)
		return;
	list_remove(&verbs->nics->unposted, &verbs->link);
	for (unsigned int i = 0; verbs->posted != verbs->written; i++) {
		uint32_t offset = verbs->posted % RING_SIZE;
		uint32_t len = min_size(min_size(verbs->written - verbs->posted, WRITE_MAX),
					RING_SIZE - offset);
		bool last;

		verbs->posted += len;
		verbs->slots_used++;
		last = verbs->posted == verbs->written;
		sge[i] = span(verbs, offset, len);
		wr[i] = describe(verbs, &sge[i], last && verbs->wants_signal);
		wr[i].imm_data = announce(verbs, len);
		wr[i].next = last ? NULL : &wr[i + 1];
	}
	verbs->wants_signal = false;
	post(verbs, wr);
}

void wl_verbs_flush(struct nics *nics)
{
	while (nics->unposted.first)
		flush(list_first(&nics->unposted, struct verbs_vc));
}

void wl_ring_stop(struct verbs_vc *verbs)
{
	if (verbs->posted != verbs->written)
		list_remove(&verbs->nics->unposted, &verbs->link);
	verbs->posted = verbs->written;
}

void *wl_verbs_reserve(struct vc *vc, uint32_t len)
{
	struct verbs_vc *verbs = vc->verbs;
	uint32_t offset = verbs->written % RING_SIZE;

	if (!has_room(verbs, len) || offset + len > RING_SIZE)
		return NULL;
	return verbs->rings->out + offset;
}

void wl_verbs_submit(struct vc *vc, uint32_t len, uint32_t flags)
{
	struct verbs_vc *verbs = vc->verbs;

	if (verbs->posted == verbs->written)
		list_append(&verbs->nics->unposted, &verbs->link);
	verbs->written += len;
	if (!vc->paths->polling && !(flags & WEFT_OP_MORE))
		wl_verbs_flush(verbs->nics);
	else
		wl_vc_poll_soon(vc);
}

int wl_verbs_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		   uint32_t flags)
{
	struct verbs_vc *verbs = vc->verbs;
	uint8_t *out = verbs->rings->out;
	struct iovec ring[] = { { out, RING_SIZE }, { out, RING_SIZE } };
	uint32_t at = verbs->written;

	if (!has_room(verbs, len)) {
		flush(verbs);
		return WAIT_EVENT;
	}
	for (unsigned int i = 0; i < count; at += iov[i++].iov_len)
		wl_iov_scatter(ring, at % RING_SIZE, iov[i].iov_base, iov[i].iov_len);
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

/* An empty write with no immediate data needs no receive, and completes after all before it. */
int wl_verbs_fence(struct vc *vc, uint32_t mark)
{
	struct verbs_vc *verbs = vc->verbs;

	if (wl_verbs_has_arrived(vc, mark))
		return 0;
	flush(verbs);
	if (!has_reached(verbs->signalled, mark) && sends_left(verbs)) {
		struct ibv_sge sge = span(verbs, 0, 0);
		struct ibv_send_wr wr = describe(verbs, &sge, true);

		wr.opcode = IBV_WR_RDMA_WRITE;
		post(verbs, &wr);
	}
	return WAIT_EVENT;
}

void wl_ring_sent(struct verbs_vc *verbs, uint32_t number)
{
	verbs->acked_send += (uint16_t)(number + 1 - verbs->acked_send);
	verbs->acked = verbs->ends[number % SENDS];
}

/* Receiving */

int wl_ring_post_receive(struct verbs_vc *verbs)
{
	struct ibv_recv_wr wr = { .wr_id = work_id(verbs, WORK_RECEIVE, 0) }, *bad;

	return -ibv_post_recv(verbs->qp[LANE_STREAM], &wr, &bad);
}

void wl_ring_received(struct verbs_vc *verbs, uint32_t immediate)
{
	uint32_t len = immediate % (1U << SLOTS_SHIFT), slots = (uint8_t)(immediate >> SLOTS_SHIFT);
	uint32_t credit = (immediate >> UNITS_SHIFT) * CREDIT_UNIT;
	int err;

	if (verbs->received - verbs->told + len > RING_SIZE || verbs->slots_owed + !!len > SLOTS ||
	    slots > verbs->slots_used || credit > verbs->posted - verbs->credited) {
		wl_vc_fail(verbs->vc, -EPROTO);
		return;
	}
	verbs->received += len;
	verbs->slots_owed += !!len;
	verbs->credited += credit;
	verbs->slots_used -= slots;
	err = verbs->failed ? 0 : wl_ring_post_receive(verbs);
	if (err)
		wl_verbs_fail(verbs, false, "posting a receive", strerror(-err));
}

static bool owes_credit(const struct verbs_vc *verbs)
{
	return verbs->taken - verbs->told >= RING_SIZE / 4 || verbs->slots_owed >= SLOTS / 4;
}

static void give_credit(struct verbs_vc *verbs)
{
	struct ibv_sge sge = span(verbs, 0, 0);
	struct ibv_send_wr wr;

	flush(verbs);
	if (!owes_credit(verbs) || !sends_left(verbs) || verbs->state < VERBS_PROBING)
		return;
	wr = describe(verbs, &sge, false);
	wr.imm_data = announce(verbs, 0);
	post(verbs, &wr);
}

bool wl_ring_deliver(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;

	/* The peer's SWITCH follows all that the wire carried, and schedules the VC. */
	if (!vc->switched || (vc->setting_up && vc->state == VC_OPEN))
		return false;
	vc->diverted = false;
	while (verbs->taken != verbs->received) {
		uint32_t offset = verbs->taken % RING_SIZE;
		size_t len = min_size(verbs->received - verbs->taken, RING_SIZE - offset);
		size_t taken = vc->paths->up->input(vc, verbs->rings->in + offset, len);

		vc->paths->worked |= taken > 0;
		verbs->taken += taken;
		if (taken < len) {
			wl_vc_retry(vc);
			break;
		}
	}
	if (owes_credit(verbs))
		give_credit(verbs);
	return verbs->taken != verbs->received;
}

bool wl_verbs_catch_up(struct vc *vc)
{
	struct verbs_vc *verbs = vc->verbs;

	if (verbs->nic)
		wl_nic_reap(verbs->nic);
	wl_ring_deliver(verbs);
	return verbs->taken != verbs->received;
}
