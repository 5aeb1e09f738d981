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
#include "path/verbs/state.h"

#define ANSWERS_MAX	256

/* Regions */

static struct long_frame about(enum verbs_note note, uint64_t key)
{
	return (struct long_frame){ .head = { .type = FRAME_VERBS, .kind = note, .tag = key } };
}

static struct remote_region *slot_for(struct verbs_vc *verbs, uint64_t key)
{
	return &verbs->regions[hash_mix(key) % REGIONS];
}

static const struct remote_region *look_up(struct verbs_vc *verbs, uint64_t key)
{
	struct long_frame frame = about(VERBS_LOOKUP, key);
	struct remote_region *region = slot_for(verbs, key);

	if (!region->asked || region->key != key) {
		*region = (struct remote_region){ .key = key };
		region->asked = !wl_vc_say(verbs->vc, &frame);
	}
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
}

uint32_t wl_verbs_region_code(const struct hash *hash, const struct hash_node *node)
{
	return hash_mix(container_of(node, struct region, node)->key);
}

static struct region *find_region(struct nic *nic, uint64_t key)
{
	struct hash_node *node = hash_chain(&nic->regions, hash_mix(key));

	while (node && container_of(node, struct region, node)->key != key)
		node = node->next;
	return node ? container_of(node, struct region, node) : NULL;
}

static void *register_region(struct nic *nic, struct region *region)
{
	int rights = region->access & WEFT_ACCESS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0;

	if (region->access & WEFT_ACCESS_REMOTE_WRITE)
		rights |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (!region->registration && region->start)
		region->registration = wl_ibv.reg_mr(nic->pd, region->start, region->len, rights);
	return region->registration;
}

void wl_verbs_take_lookup(struct verbs_vc *verbs, uint64_t key)
{
	struct region *region = find_region(verbs->nic, key);
	struct long_frame frame = about(VERBS_KEY, key);
	const struct ibv_mr *mr;

	verbs->was_asked = true;
	verbs->answers = verbs->nic->paths->up->is_quiet(verbs->vc) ? 0 : verbs->answers + 1;
	if (verbs->answers > ANSWERS_MAX)
		return;
	/* Only the module can count. */
	mr = region && !region->counted ? register_region(verbs->nic, region) : NULL;
	frame.size = region ? region->len : 0;
	if (mr) {
		frame.head.data = region->base;
		frame.ticket = (uintptr_t)region->start;
		frame.key = mr->rkey;
		frame.window = region->access & (WEFT_ACCESS_REMOTE_READ |
						 WEFT_ACCESS_REMOTE_WRITE);
	}
	wl_vc_say(verbs->vc, &frame);
}

void wl_verbs_region_add(struct nic *nic, struct region *region)
{
	wl_hash_add(&nic->regions, &region->node);
}

/* Telling the peers only spares them a broken queue pair. */
void wl_verbs_region_remove(struct nic *nic, struct region *region)
{
	struct long_frame frame = about(VERBS_KEY, region->key);
	struct vc *vc;

	wl_hash_remove(&nic->regions, &region->node);
	if (!region->registration)
		return;
	wl_ibv.dereg_mr(region->registration);
	for (uint32_t i = 0; (vc = wl_vc_next(nic->paths, &i));)
		if (vc->verbs && vc->verbs->was_asked && vc->state == VC_OPEN)
			wl_vc_say(vc, &frame);
}

/* A window's key is its rkey, and then the address that the device knows it by. */
bool wl_verbs_window_open(struct vc *vc, struct window *window, struct iovec buffer)
{
	uint32_t address = (uintptr_t)buffer.iov_base;
	struct ibv_mr *mr;

	if (vc->verbs->rdma_broken || buffer.iov_len < vc->path->window_min)
		return false;
	mr = wl_ibv.reg_mr_iova(vc->verbs->nic->pd, buffer.iov_base, buffer.iov_len, address,
				IBV_ACCESS_REMOTE_READ);
	if (!mr)
		return false;
	window->registration = mr;
	window->rdma = true;
	window->key = (uint64_t)mr->rkey << 32 | address;
	window->len = buffer.iov_len;
	return true;
}

void wl_verbs_window_close(struct window *window)
{
	wl_ibv.dereg_mr(window->registration);
}

/* Pieces */

/* Returns whether the device may do @rma, having set its target in @wr. */
static bool aim(struct verbs_vc *verbs, const struct weft_rma *rma, struct ibv_send_wr *wr)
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

static bool launch(struct verbs_vc *verbs, const struct weft_rma *rma, bool window,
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

int wl_verbs_piece(struct vc *vc, const struct weft_rma *rma, const struct window *window)
{
	struct verbs_vc *verbs = vc->verbs;
	uint32_t own = verbs->piece_tail - verbs->piece_head;
	struct ibv_send_wr wr = {
		.wr.rdma = { (uint32_t)rma->key + rma->offset, rma->key >> 32 },
	};

	if (!verbs->rdma_broken && (window ? window->rdma : aim(verbs, rma, &wr))) {
		if (own == PIECES || vc->pieces > own)
			return WAIT_EVENT;
		if (launch(verbs, rma, window, &wr))
			return 0;
	}
	if (own)
		return WAIT_EVENT;
	return window && window->rdma ? -ENOMEM : VERBS_PASS;
}

void wl_verbs_piece_ended(struct verbs_vc *verbs, uint32_t number, bool well)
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

void wl_verbs_pieces_service(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;

	while (verbs->piece_head != verbs->piece_tail) {
		struct piece *piece = &verbs->pieces[verbs->piece_head % PIECES];
		struct weft_rma *rma = &piece->rma;
		bool passed = false;
		int err = 0;

		if (piece->state == PIECE_FLYING)
			return;
		if (unfinished(verbs, piece)) {
			err = wl_ioctl(&vc->paths->device, WEFT_IOC_RMA, rma);
			passed = !err;
		} else if (piece->state == PIECE_FAILED) {
			vc->paths->up->window_lost(vc, rma->cookie, rma->addr + rma->offset);
		}
		if (err == -EAGAIN) {
			wl_vc_retry(vc);
			return;
		}
		verbs->piece_head++;
		if (!passed)
			wl_vc_piece_done(vc, rma->cookie, err);
	}
}

void wl_verbs_pieces_drop(struct verbs_vc *verbs)
{
	for (uint32_t i = verbs->piece_head; i != verbs->piece_tail; i++)
		if (verbs->pieces[i % PIECES].mr)
			wl_ibv.dereg_mr(verbs->pieces[i % PIECES].mr);
}
