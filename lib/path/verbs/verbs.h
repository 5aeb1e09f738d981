/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The verbs path. A VC starts on the wire, moves its stream to a queue pair if both ends can
 * make one, and moves it back if that fails. The module's VC stays, to tell of the peer's death
 * and to carry whatever the device cannot.
 */
#ifndef LIB_PATH_VERBS_VERBS_H
#define LIB_PATH_VERBS_VERBS_H

#include "path/common/vc.h"

/* Every call below stands behind one of these, so that a build without verbs drops it. */
#ifdef WEFT_VERBS
#define VERBS_BUILT	1
#else
#define VERBS_BUILT	0
#endif
#define has_nics(paths)	(VERBS_BUILT && unlikely((paths)->nics))
#define has_qp(vc)	(VERBS_BUILT && (vc)->verbs)
#define on_verbs(vc)	(VERBS_BUILT && (vc)->via == WEFT_VIA_VERBS)
#define is_switched(vc)	(VERBS_BUILT && unlikely((vc)->switched))

/* The kind of a FRAME_VERBS. The first two are the same in every version, and without verbs. */
enum verbs_note {
	VERBS_HELLO,	/* flags: the version; see greet() */
	VERBS_LEAVE,	/* I have no queue pairs, or none any more; see farewell() */
	VERBS_READY,	/* mine are connected. My ring is at tag, and key is its rkey */
	VERBS_SWITCH,	/* my stream goes on there */
	VERBS_LOOKUP,	/* tag: a region's key */
	VERBS_KEY,	/* see struct remote_region */
	VERBS_CARD,	/* see struct card */
};

/* From wl_verbs_piece(): the module is to do the piece. */
#define VERBS_PASS	1

static inline struct long_frame wl_verbs_note(enum verbs_note note, uint64_t tag)
{
	return (struct long_frame){ .head = { .type = FRAME_VERBS, .kind = note, .tag = tag } };
}

/* Sets paths->nics if this node has a device. None is opened until there is a peer. */
int wl_verbs_init(struct paths *paths);

/* With has_nics() */

void wl_verbs_destroy(struct nics *nics);
void wl_verbs_poll(struct nics *nics);
void wl_verbs_flush(struct nics *nics);
/* Makes the descriptor turn readable at the next completion. */
void wl_verbs_arm(struct nics *nics);
int wl_verbs_fd(const struct nics *nics);
void wl_verbs_region_add(struct nics *nics, struct region *region);
void wl_verbs_region_remove(struct nics *nics, struct region *region);
/* Proposes the path to the peer, unless it fails. */
int wl_verbs_start(struct vc *vc, bool forced);
/* Whether the sender of @hello has forced the path */
bool wl_verbs_is_forced(const struct long_frame *hello);
/* Frees a chain of registrations. Their devices may have gone. */
void wl_verbs_deregister(struct registration *chain);

/* With has_qp() */

int wl_verbs_take_note(struct vc *vc, const struct long_frame *frame);
/* Goes back to the wire, which has begun to encrypt. */
void wl_verbs_forbid(struct vc *vc);
/* Returns whether input is left. The VC may have no queue pairs afterwards. */
bool wl_verbs_service(struct vc *vc);
/* Leaves the VC broken if the peer may not get all that was written. */
void wl_verbs_close(struct vc *vc);
/* Returns 0 if the device has taken @piece, VERBS_PASS, or as wl_path_piece() does. */
int wl_verbs_piece(struct vc *vc, const struct weft_rma *piece, const struct window *window,
		   struct transfer *transfer);

/* With is_switched() */

/* Passes on all that the device has received. Returns whether some is left. */
bool wl_verbs_catch_up(struct vc *vc);
/* Takes what comes by the wire, up to where the peer's stream goes on there. */
size_t wl_verbs_take_wire(struct vc *vc, const uint8_t *bytes, size_t len);

/* With on_verbs(). These are as their namesakes in path/path.h. */

void *wl_verbs_reserve(struct vc *vc, uint32_t len);
void wl_verbs_submit(struct vc *vc, uint32_t len, uint32_t flags);
int wl_verbs_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		   uint32_t flags);
uint32_t wl_verbs_mark(const struct vc *vc);
bool wl_verbs_has_arrived(const struct vc *vc, uint32_t mark);
int wl_verbs_fence(struct vc *vc, uint32_t mark);
/* Returns whether it has made @window, of the start of @buffer. */
bool wl_verbs_window_open(struct vc *vc, struct window *window, struct iovec buffer);

#endif /* LIB_PATH_VERBS_VERBS_H */
