// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The life of moves. Whatever happens to one only changes its state. weft_moves_run() then does
 * all that is due, as far as memory and the lane allow, and is called again for the rest.
 */
#include "cq.h"
#include "initiator.h"
#include "move_data.h"
#include "move_notes.h"
#include "rma.h"

#define DAWDLE_US	10000

/* @moves is zeroed. */
void weft_moves_init(struct weft_vc *vc, struct weft_moves *moves)
{
	INIT_LIST_HEAD(&moves->all);
	INIT_LIST_HEAD(&moves->shipper.list);
	INIT_LIST_HEAD(&moves->shipper.turn);
	moves->shipper.chan = &vc->chan;
}

/* Returns an ERR_PTR. Moves are few and small, and what would make room may come behind one. */
struct weft_move *weft_move_create(struct weft_vc *vc, const struct weft_rma *rma, bool own)
{
	struct weft_moves *moves = weft_moves_of(vc);
	struct weft_move *move;

	WRITE_ONCE(vc->chan.payer.overdraft, WEFT_RMA_OVERDRAFT);
	move = weft_payer_alloc(&vc->chan.payer, sizeof(*move), WEFT_GFP_ATOMIC | __GFP_ZERO);
	WRITE_ONCE(vc->chan.payer.overdraft, 0);
	if (IS_ERR(move))
		return move;

	move->rma = *rma;
	move->own = own;
	move->source = own == (rma->op == WEFT_RMA_PUT);
	move->frames = move->source && own ? 0 : weft_move_all_frames(move);
	list_add_tail(&move->list, &moves->all);
	moves->count[own]++;
	weft_bulk_prepare(&vc->chan, READ_ONCE(vc->cdm->mrs->cpu));
	return move;
}

static void free_move(struct weft_vc *vc, struct weft_move *move)
{
	list_del(&move->list);
	weft_moves_of(vc)->count[move->own]--;
	weft_mr_put(move->mr);
	weft_payer_free(&vc->chan.payer, move, sizeof(*move));
}

static struct weft_move *find(struct weft_moves *moves, bool own, u32 serial)
{
	struct weft_move *move;

	list_for_each_entry(move, &moves->all, list)
		if (move->serial == serial && move->own == own)
			return move->over ? NULL : move;
	return NULL;
}

/* The move that the peer's @tag names, unless that is over or the VC is */
struct weft_move *weft_move_find(struct weft_vc *vc, u64 tag)
{
	if (weft_vc_usable(vc) || !vc->wire.rma)
		return NULL;
	return find(weft_moves_of(vc), !(tag & WEFT_TAG_OPENER), tag >> 32);
}

/* This end moves no more of its bytes. A source is not over until it has the sink's END. */
void weft_move_stop(struct weft_move *move, int status)
{
	if (move->over || move->status)
		return;
	move->status = status;
	move->frames = 0;
	move->miss.len = 0;
	move->held = false;
	move->over = !move->source || move->owed & BIT(WEFT_NOTE_OPEN);
	move->owed = move->owed & BIT(WEFT_NOTE_OPEN) ? 0 : BIT(WEFT_NOTE_END);
}

/* There is no memory for something that is due. */
void weft_moves_starve(struct weft_vc *vc)
{
	weft_moves_of(vc)->blocked = true;
	weft_chan_settle_by(&vc->chan, weft_now() + WEFT_MEMORY_DELAY);
}

/* Faults. This end's moves and the peer's each have one at a time. */

static void faulted(struct weft_vc *vc, bool own)
{
	struct weft_moves *moves = weft_moves_of(vc);
	struct weft_move *move = find(moves, own, moves->fault[own].serial);

	if (move && moves->fault[own].stall == WEFT_STALL_FAILED) {
		weft_move_stop(move, -EFAULT);
	} else if (move && move->miss.len) {
		move->miss.len = 0;
		move->owed |= move->source ? 0 : BIT(WEFT_NOTE_WANT);
	}
	moves->fault[own].stall = WEFT_STALL_NONE;
	weft_moves_resume(vc);
}

static void await_pages(struct weft_vc *vc, struct weft_move *move)
{
	struct weft_moves *moves = weft_moves_of(vc);

	if (moves->fault[move->own].stall)
		return;
	moves->fault[move->own].serial = move->serial;
	if (!weft_fault_start(vc, move->own, &moves->fault[move->own].stall, move->miss, faulted))
		weft_moves_starve(vc);
}

/* Running */

static bool must_follow(const struct weft_move *move, const struct weft_move *other)
{
	if (other->own != move->own || other->source != move->source || other->over)
		return false;
	if (move->source)
		return move->rma.data && other->rma.data && move->rma.data != other->rma.data;
	return !move->own ||
	       (move->at < other->at + other->rma.len && other->at < move->at + move->rma.len);
}

/* The nearest earlier move that has to be over before this end touches a byte of @move, or NULL */
struct weft_move *weft_move_ahead(struct weft_vc *vc, struct weft_move *move)
{
	struct weft_move *other = move;

	list_for_each_entry_continue_reverse(other, &weft_moves_of(vc)->all, list)
		if (must_follow(move, other))
			return other;
	return NULL;
}

/*
 * The target counts an operation, and tells its process, at an ordinary piece with no bytes.
 * That follows all the moves before it, and completes in the move's stead.
 */
static void report(struct weft_vc *vc, struct weft_move *move, bool first)
{
	struct weft_rma last = move->rma;

	if (move->status || !last.flags) {
		weft_cq_complete(vc->cdm, vc->handle, last.cookie, move->status);
		move->reported = true;
	} else if (first && !move->owed) {
		last.offset += last.len;
		last.len = 0;
		move->reported = !weft_initiator_conclude(vc, &last);
		if (!move->reported)
			weft_moves_starve(vc);
	}
}

/*
 * A window's owner hears from the reader's library, so the END of a plain get can wait for the next
 * note, and share its packet. Without that a message of 256 KiB takes 12% longer.
 */
static bool may_dawdle(const struct weft_move *move)
{
	return move->own && move->over && !move->source && !move->status && !move->rma.flags &&
	       !move->rma.data;
}

static bool has_urgent_note(struct weft_moves *moves)
{
	struct weft_move *move;

	list_for_each_entry(move, &moves->all, list)
		if (move->owed && !may_dawdle(move))
			return true;
	return false;
}

static void ship(struct weft_vc *vc)
{
	struct weft_moves *moves = weft_moves_of(vc);

	if (weft_moves_next_source(moves) && !weft_bulk_offer(&moves->shipper))
		weft_moves_ship_by_lane(vc);
}

static void run(struct weft_vc *vc, bool overdue)
{
	struct weft_moves *moves = weft_moves_of(vc);
	bool telling, first = true, sources = false;
	struct weft_move *move, *next;

	if (weft_vc_usable(vc))
		return;
	moves->blocked = false;
	list_for_each_entry(move, &moves->all, list)
		if (move->held && !weft_move_ahead(vc, move))
			weft_move_release(vc, move);
	ship(vc);
	list_for_each_entry(move, &moves->all, list)
		if (move->miss.len)
			await_pages(vc, move);

	telling = overdue || has_urgent_note(moves);
	list_for_each_entry_safe(move, next, &moves->all, list) {
		/* Notes keep their order, so that the peer never has more moves than this end. */
		telling = telling && weft_move_tell(vc, move);
		if (move->own && move->over && !move->reported)
			report(vc, move, first);
		if (move->over && !move->owed && move->reported == move->own) {
			free_move(vc, move);
			continue;
		}
		if (move->owed && !moves->blocked)
			weft_chan_settle_by(&vc->chan, weft_now() + DAWDLE_US);
		first &= move->reported == move->own;
		sources |= move->source;
	}
	if (!sources && !list_empty_careful(&moves->shipper.list))
		weft_bulk_retire(&moves->shipper);
}

void weft_moves_run(struct weft_vc *vc)
{
	run(vc, false);
}

/* As weft_moves_run(), for a caller that has not entered the space. No note is left to wait. */
noinline void weft_moves_resume(struct weft_vc *vc)
{
	if (weft_vc_usable(vc))
		return;
	weft_space_enter(&vc->cdm->mrs->space);
	run(vc, true);
	weft_space_leave(&vc->cdm->mrs->space);
}

void weft_moves_review(struct weft_vc *vc, bool lost)
{
	struct weft_move *move;

	list_for_each_entry(move, &weft_moves_of(vc)->all, list)
		if (lost && move->lent && !move->status)
			move->owed |= BIT(WEFT_NOTE_ASK);
	weft_moves_resume(vc);
}

/* The end of the VC */

/* The peer has closed, and so has no sink left for any frame to land in. */
void weft_moves_disown(struct weft_vc *vc)
{
	struct weft_move *move;

	if (!vc->wire.rma)
		return;
	list_for_each_entry(move, &weft_moves_of(vc)->all, list)
		move->lent = false;
	weft_moves_returned(weft_moves_of(vc));
}

noinline void weft_moves_fail(struct weft_vc *vc, int error)
{
	struct weft_move *move, *next;
	bool lent = false;

	if (!vc->wire.rma)
		return;
	list_for_each_entry(move, &weft_moves_of(vc)->all, list)
		lent |= weft_move_is_lent(move);
	if (lent)
		weft_bulk_recall(&vc->chan);
	list_for_each_entry_safe(move, next, &weft_moves_of(vc)->all, list) {
		if (move->own && !move->reported)
			weft_cq_complete(vc->cdm, vc->handle, move->rma.cookie, error);
		free_move(vc, move);
	}
	weft_bulk_retire(&weft_moves_of(vc)->shipper);
	weft_bulk_forget(&vc->chan);
	weft_moves_returned(weft_moves_of(vc));
}
