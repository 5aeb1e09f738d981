/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Receives, and the hooks by which messages arrive. */
#ifndef LIB_FABRIC_RECV_H
#define LIB_FABRIC_RECV_H

#include "fabric/objects.h"

/*
 * Here @ep is what receives are posted to: an endpoint, or a shared receive context. The hooks
 * are given the endpoint that a message comes to.
 */

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags);
/* Whether receives can be posted to @ep */
int wf_recv_check(const struct wf_ep *ep);
/* @flags are from wf_rx_flags(). */
ssize_t wf_recv_post(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
		     uint16_t flags);
void wf_recv_unpost(struct wf_ep *ep, bool tagged, struct wf_recv *recv);
/* As weft_arrival_recv() */
int wf_recv_take(struct wf_ep *ep, struct weft_arrival *arrival, const struct weft_op *op);
/* What a receive's callback returns. @asked: it had FI_COMPLETION, or the like. */
bool wf_recv_has_entry(const struct weft_completion *entry, bool asked);

/* Where entries go that no message has caused, or NULL */
struct weft_cq *wf_recv_cq(const struct wf_ep *ep);
/*
 * Gives that queue, with the reservation of a posted receive. A shared context makes it now, and
 * keeps *@cq if that is still the queue of one of its endpoints.
 */
int wf_recv_reservation(struct wf_ep *ep, struct weft_cq **cq);
/* Ends an operation that libweft never had. It has a reservation in @cq, unless that is NULL. */
void wf_complete(struct wf_ep *ep, struct weft_cq *cq, const struct weft_completion *entry);

/* Pairs the receives and unexpected messages that match, now that sources have changed. */
void wf_rematch(struct wf_ep *ep);
void wf_recv_redirect(struct wf_ep *ep, const void *from, const void *to);
/* Ends the receives directed at @source or, if that is NULL, all of them. */
void wf_recv_fail(struct wf_ep *ep, const void *source, int status);
/* Drops all receives in silence, and frees their memory. */
void wf_recv_destroy(struct wf_ep *ep);
ssize_t wf_cancel(fid_t fid, void *context);

/* The library knows this name, so that it can inline the hook. */
void wl_linked_arrival(void *context, struct weft_arrival *arrival);
void wf_recv_job_ended(void *context);
bool wf_recall(void *context, struct weft_arrival *arrival);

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

/* The flags of a receive's entry. @flags are those of its message. */
static wl_inline uint64_t wf_recv_flags(bool tagged, uint16_t flags)
{
	return FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
	       (flags & WEFT_OP_DATA ? FI_REMOTE_CQ_DATA : 0);
}

/* libweft would refuse bad buffers only when a message came, which would then wait for ever. */
static wl_inline bool wf_buffers_are_valid(const struct iovec *iov, size_t count)
{
	if (count > WEFT_VECTOR_MAX || (count && !iov))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (unlikely(iov[i].iov_len > WEFT_LEN_MAX / count ||
			     (!iov[i].iov_base && iov[i].iov_len)))
			return false;
	}
	return true;
}

#endif /* LIB_FABRIC_RECV_H */
