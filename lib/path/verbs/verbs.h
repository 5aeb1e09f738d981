/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The verbs path. A VC starts on the wire, and moves its stream to a queue pair if both ends
 * can make one. The module's VC stays, to tell of the peer's death and to carry whatever the
 * device cannot.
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
#define has_nic(paths)	(VERBS_BUILT && unlikely((paths)->nic))
#define has_qp(vc)	(VERBS_BUILT && (vc)->verbs)
#define on_verbs(vc)	(VERBS_BUILT && (vc)->via == WEFT_VIA_VERBS)

/* The kind of a FRAME_VERBS. A library that has no verbs knows the first two. */
enum verbs_note {
	VERBS_HELLO,	/* see struct card */
	VERBS_DECLINE,
	VERBS_READY,	/* my queue pairs are connected */
	VERBS_SWITCH,	/* my stream goes on there */
	VERBS_LOOKUP,	/* tag: a region's key */
	VERBS_KEY,	/* see struct remote_region */
};

/* From wl_verbs_piece(): the module is to do the piece. */
#define VERBS_PASS	1

static inline int wl_verbs_say(struct vc *vc, enum verbs_note note)
{
	struct long_frame frame = { .head = { .type = FRAME_VERBS, .kind = note } };

	return wl_vc_say(vc, &frame);
}

/* Sets paths->nic if this node has a device, which is opened for the first peer. */
int wl_verbs_init(struct paths *paths);

/* With has_nic() */

void wl_verbs_destroy(struct nic *nic);
void wl_verbs_poll(struct nic *nic);
void wl_verbs_flush(struct nic *nic);
/* Makes the descriptor turn readable at the next completion. */
void wl_verbs_arm(struct nic *nic);
int wl_verbs_fd(const struct nic *nic);
void wl_verbs_region_add(struct nic *nic, struct region *region);
void wl_verbs_region_remove(struct nic *nic, struct region *region);
int wl_verbs_start(struct vc *vc, bool forced);
int wl_verbs_take_note(struct vc *vc, const struct long_frame *frame);

/* With has_qp() */

/* Returns whether the VC must not end yet. */
bool wl_verbs_service(struct vc *vc);
/* Leaves the VC broken if the peer may not have all that was written. */
void wl_verbs_close(struct vc *vc);
/* Returns 0 if the device has taken @piece, VERBS_PASS, or as wl_path_piece() does. */
int wl_verbs_piece(struct vc *vc, const struct weft_rma *piece, const struct window *window);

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
void wl_verbs_window_close(struct window *window);

#endif /* LIB_PATH_VERBS_VERBS_H */
