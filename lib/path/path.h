/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One interface to the three paths that can carry a VC: local, wire and verbs. The layer
 * above frames the bytes, and is called back through struct upcalls. That and the other
 * structures are in path/common/vc.h.
 *
 * Every call needs the domain's lock, unless it says otherwise. An int is 0, WAIT_EVENT,
 * WAIT_RETRY or another negative errno.
 */
#ifndef LIB_PATH_PATH_H
#define LIB_PATH_PATH_H

#include "path/common/vc.h"

/* Opening and closing */

/* @paths is zeroed. It must be closed even if this fails. */
int wl_paths_open(struct paths *paths, const struct weft_domain_attr *attr,
		  const struct upcalls *up);
void wl_paths_close(struct paths *paths);

/*
 * @vc is zeroed. @counted: its endpoint counts the one-sided operations that reach it.
 * @dscp is the endpoint's, as in struct weft_id_enable.
 */
void wl_vc_init(struct vc *vc, struct paths *paths, bool counted, uint8_t dscp);
/*
 * Starts a connect from @id. A contact with one address may have a node of 0, for whichever
 * answers. If memory is short, the VC gets no handle and is scheduled.
 */
int wl_vc_connect(struct vc *vc, uint32_t id, const struct weft_contact *to);
/*
 * In the upcall "opened", gives @handle and its path to @vc, or else refuses the handle.
 * WAIT_RETRY leaves things as they were. After any other result, call wl_vc_start().
 */
int wl_vc_open(struct vc *vc, uint32_t handle, const struct weft_rx_open *open);
void wl_vc_refuse(struct paths *paths, uint32_t handle);
/* Makes the VC open, and tries for a better path to @node. */
void wl_vc_start(struct vc *vc, uint64_t node);
/* Gives the handle back to the module. A VC that never opened may then connect again. */
void wl_vc_release(struct vc *vc);
/* When this returns, nothing touches a buffer on the VC's behalf. */
void wl_vc_close(struct vc *vc);
/* For telling the user */
enum weft_path wl_vc_via(const struct vc *vc);
/* The address at which an open VC found its peer, or NULL if it needed none */
const uint8_t *wl_vc_peer_ip(const struct vc *vc);

/* Sending. Any @flags are the operation's, WEFT_OP_*. */

/* Returns where to write a frame of @len bytes, which must then be submitted, or NULL. */
void *wl_path_reserve(struct vc *vc, uint32_t len);
void wl_path_submit(struct vc *vc, uint32_t len, uint32_t flags);
/* Takes all @len bytes or none. */
int wl_path_write(struct vc *vc, const struct iovec *iov, unsigned int count, size_t len,
		  uint32_t flags);
/* @len, or less while the module has little memory for the VC's bytes */
size_t wl_path_ration(const struct vc *vc, size_t len);
/* Leaves a frame to go when more input comes, which saves a system call. False: it cannot. */
bool wl_path_write_lazily(struct vc *vc, const struct frame *head);
/* Has the frames that were written lazily leave with the next poll. */
void wl_path_hasten(struct vc *vc);

/* The end of what has been written. With @confirm, the upcall "acked" comes when it arrives. */
struct mark wl_path_mark(struct vc *vc, bool confirm);
bool wl_path_has_arrived(const struct vc *vc, const struct mark *mark);
/* Waits until no piece can overtake the bytes before @mark. */
int wl_path_fence(struct vc *vc, const struct mark *mark);

/* Moving large buffers: the sender opens a window, and the receiver reads it in pieces. */

/*
 * Lets the peer read up to @len bytes of @iov from @offset. Leaves @window empty if it cannot.
 * Unless it is @pinned, the peer may find it stale.
 */
void wl_window_open(struct vc *vc, struct window *window, const struct iovec *iov, size_t offset,
		    size_t len, bool pinned);
void wl_window_close(struct vc *vc, struct window *window);
/* Lets the peer write the bytes of @iov that @share spans, if that pays, and sets its key. */
bool wl_share_open(struct vc *vc, struct weft_span *share, const struct iovec *iov);
void wl_share_close(struct paths *paths, struct weft_span *share);
/* Says that about @len bytes are likely to come or go soon, in pieces that may be @moves. */
void wl_path_expect(struct vc *vc, size_t len, bool moves);

/* One-sided operations */

/* Whether @len bytes should go in pieces with WEFT_RMA_BULK */
static inline bool wl_path_moves(const struct vc *vc, size_t len)
{
	return vc->path->move_min && len >= vc->path->move_min;
}

/*
 * Starts @piece, on a region or else on the peer's @window. Unless the path is immediate,
 * 0 is followed by the upcall "piece_done". ENOMEM: @window is of no use; write the bytes.
 * ESTALE: it is of no use, but a pinned one will be.
 * The pieces of an operation share a @transfer, which starts zeroed. An immediate path needs none.
 */
int wl_path_piece(struct vc *vc, struct weft_rma *piece, const struct window *window,
		  struct transfer *transfer, uint32_t flags);
/* Starts a small put or get on a region, if that takes no more than a place in a queue. */
bool wl_path_piece_at_once(struct vc *vc, struct weft_rma *piece, uint32_t flags);
/* For when no piece of @transfer is in flight any more */
void wl_transfer_end(struct transfer *transfer);
/* Whether a put moves a few KiB more cheaply than a write does */
bool wl_path_favours_puts(const struct vc *vc);
void wl_region_add(struct paths *paths, struct region *region);
void wl_region_remove(struct paths *paths, struct region *region);

/* Progress. A poll is begin, news, poll, attend if there was news, and end. */

void wl_paths_begin(struct paths *paths);
/* Nonzero if there is something for wl_paths_attend() */
uint64_t wl_paths_news(const struct paths *paths);
/*
 * Passes what has come to @input, which is the upcall of that name: as an argument, it can
 * be inlined. Returns whether the receive ring is jammed by an entry that waits for memory.
 */
bool wl_paths_poll(struct paths *paths, input_fn *input);
void wl_paths_attend(struct paths *paths);
void wl_paths_end(struct paths *paths);
/* Called now and then, so that peers which have fallen idle cost no polling */
void wl_paths_sweep(struct paths *paths);

/* A scheduled VC's turn. Returns whether input is left, having arranged to go on. */
bool wl_path_service(struct vc *vc);
/* Takes a FRAME_VERBS. An error is to end the VC. */
int wl_path_take_note(struct vc *vc, const struct long_frame *frame);

/* Sends what was put off, and has the descriptors report what comes. It may schedule VCs. */
void wl_paths_prepare_sleep(struct paths *paths);
/* Returns whether the bell has rung already, in which case no wake-up may come. */
bool wl_paths_fall_asleep(struct paths *paths);
void wl_paths_wake_up(struct paths *paths);
/* A descriptor to sleep on beside the device's, or -1 */
int wl_paths_fd(const struct paths *paths);
/* Whether bulk data is expected. Then wl_paths_await() is better than idling. Needs no lock. */
bool wl_paths_expecting(const struct paths *paths);
/* Helps the module to move bulk data. Needs no lock. Returns 0 or -EINTR. */
int wl_paths_await(struct paths *paths);

#endif /* LIB_PATH_PATH_H */
