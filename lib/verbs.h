/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The verbs path, as the rest of the library sees it. A connection starts on a wire
 * VC, and moves its stream to a queue pair if both ends can make one. The VC stays,
 * to tell of the peer's death and to carry whatever the device cannot.
 */
#ifndef LIB_VERBS_H
#define LIB_VERBS_H

#include "op.h"

/* The kind of a FRAME_VERBS. A library that has no verbs knows the first two. */
enum verbs_note {
	VERBS_HELLO,	/* see struct card */
	VERBS_DECLINE,
	VERBS_READY,	/* my queue pairs are connected */
	VERBS_SWITCH,	/* my stream goes on there */
	VERBS_LOOKUP,	/* tag: a region's key */
	VERBS_KEY,	/* see struct remote_region */
};

/* From wl_verbs_piece(): the module is to do it. */
#define VERBS_PASS	1

#ifdef WEFT_VERBS

/* Sets domain->nic if this node has a device. It is opened for the first peer. */
int wl_verbs_init(struct weft_domain *domain);
void wl_verbs_destroy(struct weft_domain *domain);

/* The rest need domain->nic. Beyond these two, a connection must have its verbs. */
int wl_verbs_start(struct conn *conn, bool forced);
int wl_verbs_note(struct conn *conn, const struct long_frame *frame);

void wl_verbs_poll(struct weft_domain *domain);
void wl_verbs_flush(struct weft_domain *domain);
/* The descriptor turns readable at the next completion. */
void wl_verbs_arm(struct weft_domain *domain);
int wl_verbs_fd(const struct weft_domain *domain);

/* Returns whether the connection must not end yet. */
bool wl_verbs_service(struct conn *conn);
/* Leaves it broken if the peer may not have all that was written. */
void wl_verbs_close(struct conn *conn);

/* As for the other paths: where to write @len bytes, or NULL */
void *wl_verbs_reserve(struct conn *conn, uint32_t len);
void wl_verbs_submit(struct conn *conn, uint32_t len, uint32_t flags);
int wl_verbs_write(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		   uint32_t flags);
void wl_verbs_confirm(struct conn *conn, struct op *op);

/* Returns 0 if the device has taken @piece. It ends with wl_piece_done(). */
int wl_verbs_piece(struct op *op, const struct weft_rma *piece);
/* Returns whether it has made op->window, of at most @len bytes. */
bool wl_verbs_window_open(struct op *op, size_t len);
void wl_verbs_unregister(void *registration);
/* The device lets go of a region that is being closed. */
void wl_verbs_forget(struct weft_domain *domain, uint64_t key, void *registration);

#else

static inline int wl_verbs_init(struct weft_domain *domain) { return 0; }
static inline void wl_verbs_destroy(struct weft_domain *domain) {}
static inline int wl_verbs_start(struct conn *conn, bool forced) { return -EOPNOTSUPP; }
static inline int wl_verbs_note(struct conn *conn, const struct long_frame *frame) { return 0; }
static inline void wl_verbs_poll(struct weft_domain *domain) {}
static inline void wl_verbs_flush(struct weft_domain *domain) {}
static inline void wl_verbs_arm(struct weft_domain *domain) {}
static inline int wl_verbs_fd(const struct weft_domain *domain) { return -1; }
static inline bool wl_verbs_service(struct conn *conn) { return false; }
static inline void wl_verbs_close(struct conn *conn) {}
static inline void *wl_verbs_reserve(struct conn *conn, uint32_t len) { return NULL; }
static inline void wl_verbs_submit(struct conn *conn, uint32_t len, uint32_t flags) {}
static inline int wl_verbs_piece(struct op *op, const struct weft_rma *piece) { return VERBS_PASS; }
static inline bool wl_verbs_window_open(struct op *op, size_t len) { return false; }
static inline void wl_verbs_unregister(void *registration) {}
static inline void wl_verbs_forget(struct weft_domain *domain, uint64_t key, void *registration) {}

#define wl_verbs_write		NULL
#define wl_verbs_confirm	NULL

#endif /* WEFT_VERBS */

/* switch.c */

/* Takes a FRAME_VERBS, which @more bytes follow. */
int wl_wire_note(struct conn *conn, const struct long_frame *frame, size_t more);
int wl_wire_say(struct conn *conn, enum verbs_note note);
/* Whether the receive ring has the end of @conn's VC, yet to be taken */
bool wl_wire_has_closed(const struct conn *conn);

#endif /* LIB_VERBS_H */
