// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Puts, gets and windows by RDMA.
 *
 * The module stays the judge of every access. The device gets only the pieces that
 * are sure to succeed, by what the target has said of the region; one that fails
 * all the same is given to the module afterwards. So are the rest, those for a
 * region that has yet to be looked up included. Pieces keep their order because
 * one kind waits for the other to end. Buffers are registered for each piece, so
 * no registration can go stale.
 */
#include "lib/mr.h"
#include "nic.h"

#define ANSWERS_MAX	256

/* Regions */

static struct long_frame about(enum verbs_note note, uint64_t key)
{
	return (struct long_frame){ .head = { .type = FRAME_VERBS, .kind = note, .tag = key } };
}

static struct remote_region *slot_for(struct verbs_conn *verbs, uint64_t key)
{
	return &verbs->regions[hash_mix(key) % REGIONS];
}

static const struct remote_region *look_up(struct verbs_conn *verbs, uint64_t key)
{
	struct long_frame frame = about(VERBS_LOOKUP, key);
	struct remote_region *region = slot_for(verbs, key);

	if (!region->asked || region->key != key) {
		*region = (struct remote_region){ .key = key };
		region->asked = !wl_conn_say(verbs->conn, &frame);
	}
	return region;
}

void wl_verbs_take_key(struct verbs_conn *verbs, const struct long_frame *frame)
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
}

static void *register_region(struct nic *nic, struct weft_mr *mr)
{
	uint32_t access = mr->attr.access;
	int rights = access & WEFT_ACCESS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0;

	if (access & WEFT_ACCESS_REMOTE_WRITE)
		rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (!mr->registration && mr->attr.iov_count == 1)
		mr->registration = wl_ibv.reg_mr(nic->pd, mr->iov->iov_base, mr->len, rights);
	return mr->registration;
}

void wl_verbs_take_lookup(struct verbs_conn *verbs, uint64_t key)
{
	struct long_frame frame = about(VERBS_KEY, key);
	struct weft_mr *mr = wl_mr_find(verbs->nic->domain, key);
	const struct ibv_mr *registration;

	verbs->was_asked = true;
	verbs->answers = verbs->conn->replies.first ? verbs->answers + 1 : 0;
	if (verbs->answers > ANSWERS_MAX)
		return;
	/* Only the module can count. */
	registration = mr && !mr->counter ? register_region(verbs->nic, mr) : NULL;
	frame.size = mr ? mr->len : 0;
	if (registration) {
		frame.head.data = mr->attr.base;
		frame.ticket = (uintptr_t)mr->iov->iov_base;
		frame.key = registration->rkey;
		frame.window = mr->attr.access & (WEFT_ACCESS_REMOTE_READ |
						  WEFT_ACCESS_REMOTE_WRITE);
	}
	wl_conn_say(verbs->conn, &frame);
}

void wl_verbs_unregister(void *registration)
{
	wl_ibv.dereg_mr(registration);
}

/* Telling the peers only spares them a broken queue pair. */
void wl_verbs_forget(struct weft_domain *domain, uint64_t key, void *registration)
{
	struct long_frame frame = about(VERBS_KEY, key);

	wl_ibv.dereg_mr(registration);
	for (uint32_t i = 0; i < domain->conn_slots; i++) {
		struct conn *conn = domain->conns[i];

		if (conn && conn->verbs && conn->verbs->was_asked && conn->state == CONN_OPEN)
			wl_conn_say(conn, &frame);
	}
}

/* A window's key is its rkey, and then the address that the device knows it by. */
bool wl_verbs_window_open(struct op *op, size_t len)
{
	struct verbs_conn *verbs = op->conn->verbs;
	struct iovec part = wl_iov_at(op->iov, op->moved);
	uint32_t address = (uintptr_t)part.iov_base;
	struct ibv_mr *mr;

	len = min_size(len, part.iov_len);
	if (verbs->rdma_broken || len < wl_path(op->conn)->window_min)
		return false;
	mr = wl_ibv.reg_mr_iova(verbs->nic->pd, part.iov_base, len, address,
				IBV_ACCESS_REMOTE_READ);
	if (!mr)
		return false;
	op->registration = mr;
	op->window.key = (uint64_t)mr->rkey << 32 | address;
	op->window.len = len;
	return true;
}

/* Pieces */

/* Returns whether the device may do it. */
static bool aim(struct verbs_conn *verbs, const struct weft_rma *rma, struct ibv_send_wr *wr)
{
	uint32_t right = rma->op == WEFT_RMA_PUT ? WEFT_ACCESS_REMOTE_WRITE :
			 WEFT_ACCESS_REMOTE_READ;
	const struct remote_region *region;
	uint64_t start;

	if (verbs->state != VERBS_SWITCHED || rma->op > WEFT_RMA_GET || !rma->len)
		return false;
	region = look_up(verbs, rma->key);
	start = rma->addr - region->base;
	wr->wr.rdma.rkey = region->rkey;
	wr->wr.rdma.remote_addr = region->address + start + rma->offset;
	return (region->access & right) && rma->addr >= region->base && start <= region->len &&
	       rma->span <= region->len - start;
}

static bool launch(struct verbs_conn *verbs, const struct weft_rma *rma, bool window,
		   struct ibv_send_wr *wr)
{
	uint32_t index = verbs->piece_tail % PIECES;
	struct ibv_sge sge = { (uintptr_t)verbs->bounce[index], rma->len, verbs->mr->lkey };
	struct piece *piece = &verbs->pieces[index];
	bool put = rma->op == WEFT_RMA_PUT;
	void *buf = wl_pointer(put ? rma->source : rma->result);
	struct ibv_send_wr *bad;

	*piece = (struct piece){ .rma = *rma, .window = window };
	if (rma->len > BOUNCE_SIZE) {
		piece->mr = wl_ibv.reg_mr(verbs->nic->pd, buf, rma->len,
					  put ? 0 : IBV_ACCESS_LOCAL_WRITE);
		if (!piece->mr)
			return false;
		sge = (struct ibv_sge){ (uintptr_t)buf, rma->len, piece->mr->lkey };
	} else if (put) {
		memcpy(verbs->bounce[index], buf, rma->len);
	}

	wr->wr_id = work_id(verbs, LANE_RDMA, index);
	wr->sg_list = &sge;
	wr->num_sge = 1;
	wr->opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
	/* A write could otherwise overtake a read. */
	wr->send_flags = IBV_SEND_SIGNALED | (put && verbs->reads ? IBV_SEND_FENCE : 0);
	if (ibv_post_send(verbs->qp[LANE_RDMA], wr, &bad)) {
		if (piece->mr)
			wl_ibv.dereg_mr(piece->mr);
		return false;
	}
	verbs->reads += !put;
	verbs->piece_tail++;
	return true;
}

int wl_verbs_piece(struct op *op, const struct weft_rma *rma)
{
	struct verbs_conn *verbs = op->conn->verbs;
	uint32_t held = verbs->piece_tail - verbs->piece_head;
	bool window = op->state == OP_GET && op->rdma;
	struct ibv_send_wr wr = {
		.wr.rdma = { (uint32_t)rma->key + rma->offset, rma->key >> 32 },
	};

	if (!verbs->rdma_broken && (op->state == OP_GET ? window : aim(verbs, rma, &wr))) {
		if (held == PIECES || op->conn->pieces > held)
			return WAIT_EVENT;
		if (launch(verbs, rma, window, &wr))
			return 0;
	}
	if (held)
		return WAIT_EVENT;
	return window ? -ENOMEM : VERBS_PASS;
}

void wl_verbs_piece_ended(struct verbs_conn *verbs, uint32_t number, bool well)
{
	struct piece *piece = &verbs->pieces[number % PIECES];
	bool get = piece->rma.op == WEFT_RMA_GET;

	if (piece->mr)
		wl_ibv.dereg_mr(piece->mr);
	else if (get && well)
		memcpy(wl_pointer(piece->rma.result), verbs->bounce[number % PIECES],
		       piece->rma.len);
	piece->mr = NULL;
	piece->state = well ? PIECE_DONE : PIECE_FAILED;
	verbs->reads -= get;
	verbs->rdma_broken |= !well;
}

/* The rest of the message is to come in the stream. */
static void abandon_window(struct conn *conn, const struct weft_rma *rma)
{
	struct op *op = wl_op_find(conn, rma->cookie);

	op->moved = min_size(op->moved, rma->addr + rma->offset);
	op->window.len = 0;
	op->stream = true;
}

/* Returns whether the module has more to do for @piece, having cut it down to that. */
static bool unfinished(const struct verbs_conn *verbs, struct piece *piece)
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

void wl_verbs_pieces_service(struct verbs_conn *verbs)
{
	struct conn *conn = verbs->conn;

	while (verbs->piece_head != verbs->piece_tail) {
		struct piece *piece = &verbs->pieces[verbs->piece_head % PIECES];
		struct weft_cqe cqe = { .cookie = piece->rma.cookie };
		bool passed = false;

		if (piece->state == PIECE_FLYING)
			return;
		if (unfinished(verbs, piece)) {
			cqe.status = wl_ioctl(&conn->ep->domain->device, WEFT_IOC_RMA, &piece->rma);
			passed = !cqe.status;
		} else if (piece->state == PIECE_FAILED) {
			abandon_window(conn, &piece->rma);
		}
		if (cqe.status == -EAGAIN) {
			wl_conn_retry(conn);
			return;
		}
		verbs->piece_head++;
		if (!passed)
			wl_piece_done(conn, &cqe);
	}
}

void wl_verbs_pieces_drop(struct verbs_conn *verbs)
{
	for (uint32_t i = verbs->piece_head; i != verbs->piece_tail; i++)
		if (verbs->pieces[i % PIECES].mr)
			wl_ibv.dereg_mr(verbs->pieces[i % PIECES].mr);
}
