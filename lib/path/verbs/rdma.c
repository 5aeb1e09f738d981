// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Puts, gets and the reading of windows, by RDMA.
 *
 * The module stays the judge of every access. The device gets only the pieces that
 * are sure to succeed, by what the target has said of the region; one that fails
 * all the same is given to the module afterwards. So are the rest, those for a
 * region that has yet to be looked up included. Pieces keep their order because
 * one kind waits for the other to end.
 */
#include "path/verbs/state.h"

#define BOUNCE_MAX	(16U << 10)	/* a longer piece has its buffer registered */
#define SETTLE_MS	500		/* no packet stays longer in a fabric */

/* The peer's regions */

static struct remote_region *slot_for(struct verbs_vc *verbs, uint64_t key)
{
	return &verbs->regions[hash_mix(key) % REGIONS];
}

/* A slot has one look-up under way at most, and two keys that take turns do not fight over it. */
static const struct remote_region *look_up(struct verbs_vc *verbs, uint64_t key)
{
	static const struct remote_region unknown;
	struct long_frame frame = wl_verbs_note(VERBS_LOOKUP, key);
	struct remote_region *region = slot_for(verbs, key);

	if (region->asked && region->key != key && (region->pending || !region->missed)) {
		region->missed = true;
		return &unknown;
	}
	if (!region->asked || region->key != key) {
		*region = (struct remote_region){ .key = key };
		region->asked = !wl_vc_say(verbs->vc, &frame);
		region->pending = region->asked;
	}
	region->missed = false;
	return region;
}

void wl_verbs_take_key(struct verbs_vc *verbs, const struct long_frame *frame)
{
	struct remote_region *region = slot_for(verbs, frame->head.tag);

	if (region->key != frame->head.tag)
		return;
	region->base = frame->head.data;
	region->len = frame->size;
	region->address = frame->ticket;
	region->rkey = frame->key;
	region->access = frame->window;
	/* With no length the key names nothing now, but it may again. */
	region->asked = region->len;
	region->pending = false;
}

/* Starting pieces */

/* Returns whether the device may do @rma, having set its target in @wr. */
static bool aim(struct verbs_vc *verbs, const struct weft_rma *rma, const struct window *window,
		struct ibv_send_wr *wr)
{
	uint32_t right = rma->op == WEFT_RMA_PUT ? WEFT_ACCESS_REMOTE_WRITE :
			 WEFT_ACCESS_REMOTE_READ;
	const struct remote_region *region;
	uint64_t start;

	if (verbs->failed || verbs->rdma_broken || verbs->state < VERBS_PROBING)
		return false;
	if (window) {
		wr->wr.rdma.rkey = rma->key >> 32;
		wr->wr.rdma.remote_addr = (uint32_t)rma->key + rma->offset;
		return window->rdma;
	}
	if (verbs->state != VERBS_SWITCHED || rma->op > WEFT_RMA_GET || !rma->len)
		return false;
	region = look_up(verbs, rma->key);
	start = rma->addr - region->base;
	wr->wr.rdma.rkey = region->rkey;
	wr->wr.rdma.remote_addr = region->address + start + rma->offset;
	return (region->access & right) && rma->addr >= region->base && start <= region->len &&
	       rma->span <= region->len - start;
}

static int bounce(struct verbs_vc *verbs, struct piece *piece, struct ibv_sge *sge)
{
	uint32_t start = verbs->bounce_tail, len = piece->rma.len;

	if (start % RING_SIZE + len > RING_SIZE)
		start = align_up(start, RING_SIZE);
	if (start + len - verbs->bounce_head > RING_SIZE)
		return WAIT_EVENT;
	piece->bounce = verbs->rings->bounce + start % RING_SIZE;
	piece->bounce_end = start + len;
	if (piece->rma.op == WEFT_RMA_PUT) {
		memcpy(piece->bounce, wl_pointer(piece->rma.source), len);
		piece->rma.source = (uintptr_t)piece->bounce;
	}
	*sge = (struct ibv_sge){ (uintptr_t)piece->bounce, len, verbs->lkey };
	return 0;
}

/* Gives the device this end's buffer. The first long piece registers it for those that follow. */
static int place(struct verbs_vc *verbs, struct piece *piece, struct transfer *transfer,
		 struct ibv_sge *sge)
{
	bool put = piece->rma.op == WEFT_RMA_PUT;
	uint64_t address = put ? piece->rma.source : piece->rma.result;
	struct iovec buffer = { wl_pointer(address), piece->rma.len };
	const struct ibv_mr *mr = wl_registered(verbs->nic, transfer->registrations, buffer);

	if (!mr && buffer.iov_len <= BOUNCE_MAX)
		return bounce(verbs, piece, sge);
	buffer.iov_len = transfer->left;
	mr = mr ?: wl_register(verbs->nic, &transfer->registrations, buffer, address,
			       put ? 0 : IBV_ACCESS_LOCAL_WRITE);
	transfer->refused = !mr;
	if (!mr)
		return VERBS_PASS;
	*sge = (struct ibv_sge){ address, piece->rma.len, mr->lkey };
	return 0;
}

static int launch(struct verbs_vc *verbs, struct piece *piece, struct transfer *transfer,
		  struct ibv_send_wr wr)
{
	bool put = piece->rma.op == WEFT_RMA_PUT;
	struct ibv_send_wr *bad;
	struct ibv_sge sge;
	int err = place(verbs, piece, transfer, &sge);

	if (err)
		return err;
	wr.wr_id = work_id(verbs, WORK_PIECE, verbs->piece_tail);
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	wr.send_flags = IBV_SEND_SIGNALED;
	err = ibv_post_send(verbs->qp[LANE_RDMA], &wr, &bad);
	if (err) {
		wl_verbs_fail(verbs, false, "posting a put or a get", strerror(err));
		return VERBS_PASS;
	}
	verbs->pieces[verbs->piece_tail++ % PIECES] = *piece;
	verbs->bounce_tail = piece->bounce_end;
	verbs->reads += !put;
	return 0;
}

int wl_verbs_piece(struct vc *vc, const struct weft_rma *rma, const struct window *window,
		   struct transfer *transfer)
{
	struct verbs_vc *verbs = vc->verbs;
	uint32_t own = verbs->piece_tail - verbs->piece_head;
	struct piece piece = { .rma = *rma, .bounce_end = verbs->bounce_tail, .window = window };
	struct ibv_send_wr wr = {};

	if (!transfer->refused && aim(verbs, rma, window, &wr)) {
		int err;

		/* A write could overtake a read, or land before the read has to be done again. */
		if (own == PIECES || vc->pieces > own || (rma->op == WEFT_RMA_PUT && verbs->reads))
			return WAIT_EVENT;
		err = launch(verbs, &piece, transfer, wr);
		if (err != VERBS_PASS)
			return err;
	}
	return own ? WAIT_EVENT : VERBS_PASS;
}

/* Ending them */

static void break_rdma(struct verbs_vc *verbs, bool refused)
{
	if (!verbs->rdma_broken && !refused)
		verbs->settled_ms = wl_now_ms() + SETTLE_MS;
	verbs->rdma_broken = true;
}

/* A refusal breaks the queue pairs at both ends, and flushes what else they hold. */
void wl_piece_ended(struct verbs_vc *verbs, uint32_t number, enum ibv_wc_status status)
{
	bool refused = status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR;
	struct piece *piece = &verbs->pieces[number % PIECES];
	bool get = piece->rma.op == WEFT_RMA_GET;

	verbs->reads -= get;
	piece->state = status ? PIECE_FAILED : PIECE_DONE;
	if (!status && get && piece->bounce)
		memcpy(wl_pointer(piece->rma.result), piece->bounce, piece->rma.len);
	if (status)
		break_rdma(verbs, refused);
	if (status && !refused && status != IBV_WC_WR_FLUSH_ERR)
		wl_verbs_fail(verbs, false, "a put or a get", wl_ibv.wc_status_str(status));
}

/* Some providers flush only a queue pair that they have put in this state themselves. */
void wl_pieces_flush(struct verbs_vc *verbs)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	break_rdma(verbs, verbs->piece_head == verbs->piece_tail);
	wl_ibv.modify_qp(verbs->qp[LANE_RDMA], &attr, IBV_QP_STATE);
	wl_vc_schedule(verbs->vc);
}

void wl_pieces_abandon(struct verbs_vc *verbs)
{
	for (uint32_t i = verbs->piece_head; i != verbs->piece_tail; i++)
		if (verbs->pieces[i % PIECES].state == PIECE_FLYING)
			wl_piece_ended(verbs, i, IBV_WC_WR_FLUSH_ERR);
}

/* A packet of a put that has failed could land on top of later ones, if the peer still listens. */
static bool may_yet_land(const struct verbs_vc *verbs, const struct piece *piece)
{
	return piece->state == PIECE_FAILED && piece->rma.op == WEFT_RMA_PUT && !verbs->peer_left &&
	       wl_now_ms() < verbs->settled_ms;
}

/* Returns whether the module has more to do for @piece, having cut it down to that. */
static bool unfinished(const struct verbs_vc *verbs, struct piece *piece)
{
	struct weft_rma *rma = &piece->rma;

	if (piece->window)
		return false;
	if (piece->state == PIECE_FAILED)
		return true;
	rma->offset += rma->len;
	rma->len = 0;
	return (rma->flags & WEFT_RMA_NOTIFY) ||
	       ((rma->flags & WEFT_RMA_COUNT) && verbs->peer_counts);
}

/* Returns whether the device's part in @piece is over. */
static bool finish(struct verbs_vc *verbs, struct piece *piece)
{
	struct weft_rma *rma = &piece->rma;
	bool passed = unfinished(verbs, piece);
	struct vc *vc = verbs->vc;
	int err = passed ? wl_ioctl(&vc->paths->device, WEFT_IOC_RMA, rma) : 0;

	if (err == -EAGAIN || wl_shortage(&vc->paths->device, err))
		return false;
	if (piece->window && piece->state == PIECE_FAILED)
		vc->paths->up->window_lost(vc, rma->cookie, rma->addr + rma->offset);
	verbs->bounce_head = piece->bounce_end;
	verbs->piece_head++;
	if (!passed || err)
		wl_vc_piece_done(vc, rma->cookie, err);
	return true;
}

void wl_pieces_service(struct verbs_vc *verbs)
{
	while (verbs->piece_head != verbs->piece_tail) {
		struct piece *piece = &verbs->pieces[verbs->piece_head % PIECES];

		if (piece->state == PIECE_FLYING)
			return;
		if (may_yet_land(verbs, piece) || !finish(verbs, piece)) {
			wl_vc_retry(verbs->vc);
			return;
		}
	}
}
