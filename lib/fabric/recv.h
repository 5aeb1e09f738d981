/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Receives, and the hooks by which messages arrive. */
#ifndef LIB_FABRIC_RECV_H
#define LIB_FABRIC_RECV_H

#include "fabric/objects.h"

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags);
/* The library knows this name, so that it can inline the hook. */
void wl_linked_arrival(void *context, struct weft_arrival *arrival);
/* Pairs the receives and unexpected messages that match, now that sources have changed. */
void wf_rematch(struct wf_ep *ep);
/* Ends the receives directed at @source or, if that is NULL, all of them. */
void wf_recv_fail(struct wf_ep *ep, const struct weft_peer *source, int status);
void wf_recv_job_ended(void *context);
/* Drops all receives in silence, and frees their memory. */
void wf_recv_destroy(struct wf_ep *ep);
bool wf_recall(void *context, struct weft_arrival *arrival);
ssize_t wf_cancel(fid_t fid, void *context);

ssize_t wf_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		void *context);
ssize_t wf_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		 fi_addr_t addr, void *context);
ssize_t wf_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags);
ssize_t wf_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		 uint64_t tag, uint64_t ignore, void *context);
ssize_t wf_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		  fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context);
ssize_t wf_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags);

#endif /* LIB_FABRIC_RECV_H */
