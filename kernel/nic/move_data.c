// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The bytes of moves: cutting frames from a source's memory, and landing them in a sink's.
 * Neither waits for a page. After a miss the frame is left, or dropped and wanted again.
 */
#include "../transport/output.h"
#include "move_data.h"
#include "rma.h"

#define UNSENT_MAX	SZ_1M	/* of the lane, beyond which no frame is added */

static u32 frame_len(const struct weft_move *move, u32 frame)
{
	return min_t(u32, move->rma.len - frame * WEFT_FRAME_MAX, WEFT_FRAME_MAX);
}

/* Sets @cursor to @len bytes of the move, from @offset. Stops the move if its region has gone. */
static bool seek(struct weft_vc *vc, struct weft_move *move, u32 offset, u32 len,
		 struct weft_cursor *cursor)
{
	if (move->mr && weft_mr_is_closed(move->mr)) {
		weft_move_stop(move, -ENOKEY);
		return false;
	}
	*cursor = (struct weft_cursor){
		.walk = WEFT_SPACE_WALK(&vc->cdm->mrs->space),
		.mr = move->mr,
		.at = move->at + offset,
		.left = len,
		.ahead = move->rma.len - offset - len,
		.write = !move->source,
	};
	return true;
}

static void missed(struct weft_move *move, const struct weft_cursor *cursor)
{
	if (!move->miss.len)
		move->miss = weft_cursor_miss(cursor);
}

/* Sources */

/* Gives @load the pages of the move's next frame, or else nothing. */
static bool lend(struct weft_vc *vc, struct weft_move *move, struct weft_load *load)
{
	u32 frame = __ffs(move->frames), count = load->count;
	struct weft_cursor cursor;

	if (!seek(vc, move, frame * WEFT_FRAME_MAX, frame_len(move, frame), &cursor))
		return false;
	while (cursor.left) {
		u32 n = cursor.left, offset;
		struct page *page = weft_cursor_page(&cursor, &offset, &n);

		if (!page) {
			weft_load_trim(load, count);
			missed(move, &cursor);
			return false;
		}
		if (load->count == count || !weft_load_extend(load, page, offset, n))
			weft_load_add(load, page, offset, n);
		weft_cursor_advance(&cursor, n);
	}
	load->tag = weft_move_tag(move, frame);
	move->frames &= ~BIT(frame);
	move->lent = true;
	return true;
}

static bool bulk_cut(struct weft_chan *chan, struct weft_load *load)
{
	struct weft_vc *vc = weft_vc_of(chan);
	struct weft_move *move;

	if (weft_vc_usable(vc))
		return false;
	weft_space_enter(&vc->cdm->mrs->space);
	do {
		move = weft_moves_next_source(weft_moves_of(vc));
	} while (move && !lend(vc, move, load));
	if (move)
		load->more = weft_moves_next_source(weft_moves_of(vc));
	weft_moves_run(vc);
	weft_space_leave(&vc->cdm->mrs->space);
	return move;
}

/* Copies the move's next frame to the lane. An error is a lack of memory. */
static int copy(struct weft_vc *vc, struct weft_move *move)
{
	u32 frame = __ffs(move->frames), len = frame_len(move, frame);
	struct weft_lane_note head = {
		.response.kind = WEFT_RESPONSE_NOTE,
		.response.len = cpu_to_be32(sizeof(head.note) + len),
		.note.type = WEFT_NOTE_FRAME,
		.note.tag = cpu_to_be64(weft_move_tag(move, frame)),
	};
	struct weft_cursor cursor;
	struct weft_draft draft;
	int err;

	if (!seek(vc, move, frame * WEFT_FRAME_MAX, len, &cursor))
		return 0;
	err = weft_rma_draft(vc, &draft, sizeof(head) + len);
	if (err)
		return err;
	weft_draft_write(&draft, &head, sizeof(head));
	if (weft_cursor_read(&cursor, &draft, NULL)) {
		weft_chan_splice(&vc->chan, WEFT_LANE_RESPONSE, &draft);
		weft_stat_add(vc->chan.transport->stats, WEFT_STAT_BULK_UDP_BYTES, len);
		move->frames &= ~BIT(frame);
	} else {
		missed(move, &cursor);
	}
	weft_draft_free(&draft, &vc->chan.payer);
	return 0;
}

static bool lane_has_room(struct weft_chan *chan)
{
	const struct weft_lane *lane = chan->arq.lane[WEFT_LANE_RESPONSE];

	return lane->end - lane->nxt < UNSENT_MAX && lane->end - lane->una < WEFT_RMA_WINDOW &&
	       !weft_chan_crowded(chan, WEFT_LANE_RESPONSE);
}

void weft_moves_ship_by_lane(struct weft_vc *vc)
{
	struct weft_moves *moves = weft_moves_of(vc);
	struct weft_move *move;

	while (!moves->blocked && (move = weft_moves_next_source(moves))) {
		if (!lane_has_room(&vc->chan))
			moves->blocked = true;
		else if (copy(vc, move))
			weft_moves_starve(vc);
	}
}

/* Sinks */

/* Lets a move go ahead. A sink wants its frames as soon as it has pages for them. */
void weft_move_release(struct weft_vc *vc, struct weft_move *move)
{
	struct weft_cursor cursor;

	move->held = false;
	if (move->source || !seek(vc, move, 0, move->rma.len, &cursor))
		return;
	while (cursor.left) {
		u32 n = cursor.left, offset;

		if (!weft_cursor_page(&cursor, &offset, &n)) {
			missed(move, &cursor);
			return;
		}
		weft_cursor_advance(&cursor, n);
	}
	move->owed |= BIT(WEFT_NOTE_WANT);
}

/* The sink that lacks the frame of @tag, or NULL */
static struct weft_move *sink_for(struct weft_vc *vc, u64 tag)
{
	struct weft_move *move = weft_move_find(vc, tag);
	u32 frame = tag & WEFT_TAG_FRAME;

	return move && !move->source && !move->held && frame < WEFT_MOVE_FRAMES &&
	       move->frames & BIT(frame) ? move : NULL;
}

/* As land() of struct weft_bulk_ops */
__flatten void weft_move_land(struct weft_vc *vc, u64 tag, u32 len, u32 at, struct weft_span *span)
{
	struct weft_move *move = sink_for(vc, tag);
	u32 frame = tag & WEFT_TAG_FRAME, *landed;
	struct weft_cursor cursor;

	if (!move)
		return;
	if (len != frame_len(move, frame)) {
		weft_chan_fail(&vc->chan, -EPROTO);
		return;
	}
	move->held = weft_move_ahead(vc, move);
	if (move->held)
		return;
	landed = &move->landed[frame];
	/* A get's seal vouches only for its own copy of the frame. Nobody reads a result yet. */
	if (move->own && !at)
		*landed = 0;
	if (at > *landed || at + span->len <= *landed)
		return;

	weft_span_read(span, NULL, *landed - at);
	if (seek(vc, move, frame * WEFT_FRAME_MAX + *landed, len - *landed, &cursor)) {
		*landed += weft_span_land(span, &cursor, span->len);
		if (!span->len)
			return;
		missed(move, &cursor);
	}
	weft_moves_run(vc);
}

void weft_move_sealed(struct weft_vc *vc, u64 tag)
{
	struct weft_move *move = sink_for(vc, tag);
	u32 frame = tag & WEFT_TAG_FRAME;

	if (!move || move->landed[frame] < frame_len(move, frame))
		return;
	move->frames &= ~BIT(frame);
	if (move->frames)
		return;
	weft_move_stop(move, 0);
	weft_moves_run(vc);
}

static void bulk_land(struct weft_chan *chan, u64 tag, u32 len, u32 at, struct weft_span *span)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (!vc->cdm)
		return;
	weft_space_enter(&vc->cdm->mrs->space);
	weft_move_land(vc, tag, len, at, span);
	weft_space_leave(&vc->cdm->mrs->space);
}

static void bulk_sealed(struct weft_chan *chan, u64 tag)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (!vc->cdm)
		return;
	weft_space_enter(&vc->cdm->mrs->space);
	weft_move_sealed(vc, tag);
	weft_space_leave(&vc->cdm->mrs->space);
}

static void bulk_review(struct weft_chan *chan, bool lost)
{
	weft_moves_review(weft_vc_of(chan), lost);
}

const struct weft_bulk_ops weft_move_bulk_ops = {
	.cut = bulk_cut,
	.review = bulk_review,
	.land = bulk_land,
	.sealed = bulk_sealed,
};
