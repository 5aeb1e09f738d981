// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The notes by which the two ends of a move speak. Both use their response lane, which waits
 * neither for room in a ring nor for any fault but one on the results of this end's own pieces.
 */
#include "../transport/control.h"
#include "../transport/output.h"
#include "move_data.h"
#include "move_notes.h"
#include "rma.h"

/* Frames and responses stop short of this. A peer that acknowledges nothing draws no more. */
#define BACKLOG_MAX	(2 * WEFT_RMA_WINDOW)

/* Out */

static bool write_note(struct weft_vc *vc, const struct weft_move *move, u8 type)
{
	u32 backlog = weft_chan_backlog(&vc->chan, WEFT_LANE_RESPONSE);
	struct weft_lane_note out = {
		.response.kind = WEFT_RESPONSE_NOTE,
		.response.len = cpu_to_be32(sizeof(out.note)),
		.note.type = type,
		.note.reason = move->status ? weft_why(move->status) : 0,
		.note.frames = cpu_to_be32(type == WEFT_NOTE_WANT ? move->frames : 0),
		.note.tag = cpu_to_be64(weft_move_tag(move, 0)),
	};
	int err = -ENOBUFS;

	if (type == WEFT_NOTE_OPEN)
		out.note.request = weft_request_of(&move->rma);
	WRITE_ONCE(vc->chan.payer.overdraft, backlog ? 0 : WEFT_RMA_OVERDRAFT);
	if (backlog < BACKLOG_MAX)
		err = weft_chan_write(&vc->chan, WEFT_LANE_RESPONSE, &out, sizeof(out));
	WRITE_ONCE(vc->chan.payer.overdraft, 0);
	if (err)
		weft_moves_starve(vc);
	return !err;
}

/* Writes the notes that @move owes. Returns whether that was all. */
bool weft_move_tell(struct weft_vc *vc, struct weft_move *move)
{
	while (move->owed && write_note(vc, move, __ffs(move->owed)))
		move->owed &= move->owed - 1;
	return !move->owed;
}

/* In */

/*
 * On one rail a put's frames come behind those of the put before it, so it can want them at once.
 * Where they might overtake, and be dropped for that, it waits for its turn.
 */
static void start_sink(struct weft_vc *vc, struct weft_move *move)
{
	const struct weft_move *ahead = weft_move_ahead(vc, move);

	move->held = ahead && (ahead->held || ahead->miss.len ||
			       READ_ONCE(vc->chan.link->conns.senders) > 1);
	if (!move->held)
		weft_move_release(vc, move);
}

static int take_open(struct weft_vc *vc, const struct weft_note *note)
{
	u64 tag = be64_to_cpu(note->tag);
	struct weft_cursor cursor;
	struct weft_move *move;
	struct weft_rma rma = {};

	weft_request_read(&note->request, &rma);
	if (weft_move_check(&rma) || !(tag & WEFT_TAG_OPENER))
		return -EPROTO;
	/* One that has ended may be waiting for memory to say so. */
	if (weft_moves_of(vc)->count[false] == WEFT_MOVES_MAX)
		return -EAGAIN;
	move = weft_move_create(vc, &rma, false);
	if (IS_ERR(move))
		return -EAGAIN;

	move->serial = tag >> 32;
	move->status = weft_mr_find(vc->cdm, &rma, &cursor);
	if (move->status) {
		move->frames = 0;
		move->over = true;
		move->owed = BIT(WEFT_NOTE_END);
	} else {
		move->mr = weft_mr_get(cursor.mr);
		move->at = cursor.at;
		if (move->source)
			move->held = weft_move_ahead(vc, move);
		else
			start_sink(vc, move);
	}
	return 0;
}

static void take_end(struct weft_vc *vc, struct weft_move *move, int status)
{
	if (!move->source) {
		weft_move_stop(move, status ?: -ECONNABORTED);
		return;
	}
	move->status = status ? move->status ?: status : 0;
	move->frames = 0;
	move->miss.len = 0;
	move->owed &= BIT(WEFT_NOTE_OPEN);
	move->lent = false;
	move->over = true;
	weft_moves_returned(weft_moves_of(vc));
}

/* EAGAIN: not yet. A note may be for a move that has ended here. */
static int take_note(struct weft_vc *vc, const struct weft_note *note)
{
	struct weft_move *move = weft_move_find(vc, be64_to_cpu(note->tag));

	switch (note->type) {
	case WEFT_NOTE_OPEN:
		return weft_vc_usable(vc) ? 0 : take_open(vc, note);
	case WEFT_NOTE_WANT:
		if (move && move->source && !move->status)
			move->frames = be32_to_cpu(note->frames) & weft_move_all_frames(move);
		return 0;
	case WEFT_NOTE_ASK:
		if (move && !move->source && !move->held && !move->miss.len)
			move->owed |= BIT(WEFT_NOTE_WANT);
		return 0;
	case WEFT_NOTE_END:
		if (move)
			take_end(vc, move, weft_why_errno(note->reason));
		return 0;
	}
	return -EPROTO;
}

/* Takes what @span has of the @len bytes behind a FRAME. Returns whether that was the last. */
static bool take_frame(struct weft_vc *vc, u32 len, struct weft_span *span)
{
	struct weft_moves *moves = weft_moves_of(vc);
	u32 at = moves->have - sizeof(moves->note);
	struct weft_span part = *span;

	part.len = min(span->len, len - at);
	moves->have += part.len;
	weft_span_read(span, NULL, part.len);
	weft_move_land(vc, be64_to_cpu(moves->note.tag), len, at, &part);
	if (moves->have < sizeof(moves->note) + len)
		return false;
	weft_move_sealed(vc, be64_to_cpu(moves->note.tag));
	moves->have = 0;
	return true;
}

/* Takes what it can of a note of @len bytes. Returns whether it has finished with that. */
noinline bool weft_moves_input(struct weft_vc *vc, u32 len, struct weft_span *span)
{
	struct weft_moves *moves = weft_moves_of(vc);
	struct weft_span before = *span;
	u32 have = moves->have;
	int err = -EPROTO;

	if (have < sizeof(moves->note) &&
	    !weft_span_gather(span, &moves->note, sizeof(moves->note), &moves->have))
		return false;
	len -= sizeof(moves->note);
	if (moves->note.type == WEFT_NOTE_FRAME && len && len <= WEFT_FRAME_MAX)
		return take_frame(vc, len, span);

	if (!len)
		err = take_note(vc, &moves->note);
	if (!err) {
		moves->have = 0;
		weft_moves_run(vc);
		return true;
	}
	*span = before;
	moves->have = have;
	if (err != -EAGAIN)
		weft_chan_fail(&vc->chan, err);
	return false;
}
