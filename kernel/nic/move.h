/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A move is a large piece of a put or a get. Its bytes go in frames, from the end that is its
 * source to the end that is its sink: by the bulk path, or else in the VC's response lane.
 *
 *	the source				the sink
 *	OPEN (a put)		->  or  <-	OPEN (a get), which wants every frame
 *					<-	WANT (these frames), once its pages are there
 *	frames			->
 *	ASK, after a loss	->
 *					<-	WANT, again, also after a miss
 *	END, if it cannot go on	->
 *					<-	END
 *
 * No frame lands after that last END. A region's pages are on loan until then, and its close waits
 * for that. A window's owner learns from the reader's library instead.
 */
#ifndef _WEFT_MOVE_H
#define _WEFT_MOVE_H

#include <linux/wait_bit.h>

#include "../transport/bulk.h"
#include "fault.h"
#include "mr.h"

#define WEFT_MOVE_FRAMES	(WEFT_MOVE_MAX / WEFT_FRAME_MAX)

static_assert(WEFT_MOVE_FRAMES <= 32);

struct weft_move {
	struct list_head list;
	struct weft_rma rma;
	struct weft_mr *mr;	/* held; NULL in this end's own, or in one that was refused */
	u64 at;			/* of the first byte, as in struct weft_cursor */
	struct weft_miss miss;	/* while its len is not 0, the move waits for pages */
	u32 serial;		/* given by the end that opened it */
	u32 frames;		/* a bit for each: still to send, or not yet sealed */
	int status;
	u8 owed;		/* a bit for each type of note */
	bool own;		/* this end opened it */
	bool source;
	bool held;		/* it takes or sends no frames until those ahead of it are over */
	bool lent;		/* a frame has gone by the bulk path, and may be on its way */
	bool over;
	bool reported;		/* one of this end's own has given up its slot in the CQ */
	u32 landed[WEFT_MOVE_FRAMES];	/* bytes of each; none of a put is written twice */
};

/* A VC's moves, under its lock. Arrays are indexed by weft_move.own. */
struct weft_moves {
	struct list_head all;	/* oldest first */
	u32 count[2];
	u32 serial;
	bool blocked;		/* something waits for room in the lane, or for memory */
	struct weft_shipper shipper;
	struct {
		enum weft_stall stall;
		u32 serial;
	} fault[2];
	struct weft_note note;	/* that is coming in */
	u32 have;		/* of @note, and then of the frame behind it */
};

static inline u32 weft_move_all_frames(const struct weft_move *move)
{
	return GENMASK(DIV_ROUND_UP(move->rma.len, WEFT_FRAME_MAX) - 1, 0);
}

static inline u64 weft_move_tag(const struct weft_move *move, u32 frame)
{
	return (u64)move->serial << 32 | (move->own ? WEFT_TAG_OPENER : 0) | frame;
}

/* The oldest move that has a frame to send, or NULL */
static inline struct weft_move *weft_moves_next_source(struct weft_moves *moves)
{
	struct weft_move *move;

	list_for_each_entry(move, &moves->all, list)
		if (move->source && move->frames && !move->held && !move->miss.len)
			return move;
	return NULL;
}

/* Whether a frame may yet land from the move's pages. The END for a window may be late. */
static inline bool weft_move_is_lent(const struct weft_move *move)
{
	return move->lent && !(move->mr && weft_mr_is_spent(move->mr));
}

/* Some move is no longer @lent. */
static inline void weft_moves_returned(struct weft_moves *moves)
{
	smp_mb(); /* for waitqueue_active() */
	wake_up_var(moves);
}

/* move.c. All need the lock of @vc, */
void weft_moves_init(struct weft_vc *vc, struct weft_moves *moves);
void weft_moves_resume(struct weft_vc *vc);
void weft_moves_starve(struct weft_vc *vc);
void weft_moves_disown(struct weft_vc *vc);
void weft_moves_fail(struct weft_vc *vc, int error);
void weft_moves_review(struct weft_vc *vc, bool lost);
struct weft_move *weft_move_create(struct weft_vc *vc, const struct weft_rma *rma, bool own);
struct weft_move *weft_move_find(struct weft_vc *vc, u64 tag);
struct weft_move *weft_move_ahead(struct weft_vc *vc, struct weft_move *move);
void weft_move_stop(struct weft_move *move, int status);
/* and this its CDM's space too. */
void weft_moves_run(struct weft_vc *vc);

#endif /* _WEFT_MOVE_H */
