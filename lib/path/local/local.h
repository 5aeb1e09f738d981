/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The local path: a pair of rings in a mailbox that the two ends have mapped. */
#ifndef LIB_PATH_LOCAL_LOCAL_H
#define LIB_PATH_LOCAL_LOCAL_H

#include "path/common/vc.h"

/* WAIT_RETRY leaves things as they were. */
int wl_local_open(struct vc *vc, uint32_t handle, const struct weft_rx_open *open);
void wl_local_close(struct vc *vc);
/* Whether the peer has read all that was written */
bool wl_local_is_read(const struct vc *vc);
/* NULL within a node */
const uint8_t *wl_local_peer_ip(const struct vc *vc);

/* These three are as wl_path_reserve(), _submit() and _write() in path/path.h. */
void *wl_local_reserve(struct vc *vc, uint32_t len);
void wl_local_submit(struct vc *vc, uint32_t len);
int wl_local_write(struct vc *vc, const struct iovec *iov, size_t len);

/* Returns the key, or 0 if no offer can be made. @flags are WEFT_MR_READ and WEFT_MR_WRITE. */
uint32_t wl_offer_open(struct vc *vc, struct iovec bytes, size_t base, uint32_t flags);
void wl_offer_close(struct paths *paths, uint32_t key);

/* Reads the busy mailboxes. */
void wl_local_poll(struct paths *paths, input_fn *input);
/* Reads one mailbox: some of it, or @all. Returns whether any is left, having arranged to go on. */
bool wl_local_read(struct vc *vc, bool all);
/* Schedules the VCs whose peers have rung the bell. */
void wl_local_answer_bell(struct paths *paths);
/* Stops polling the mailboxes that have been idle since the last sweep, or @all. */
void wl_local_sweep(struct paths *paths, bool all);

#endif /* LIB_PATH_LOCAL_LOCAL_H */
