/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sends, and what all calls that start a transfer share. */
#ifndef LIB_FABRIC_SEND_H
#define LIB_FABRIC_SEND_H

#include "fabric/objects.h"

uint16_t wf_tx_flags(const struct wf_ep *ep, uint64_t flags);
/* What a call that starts a transfer returns for libweft's error. Not under the lock. */
ssize_t wf_tx_failed(struct wf_ep *ep, int error);
/* Takes the lock and finds the peer. If that fails the lock is not held. */
int wf_tx_begin(struct wf_ep *ep, fi_addr_t addr, struct weft_peer **peer);

static inline ssize_t wf_tx_end(struct wf_ep *ep, int error)
{
	weft_unlock(ep->weft_domain);
	return unlikely(error) ? wf_tx_failed(ep, error) : 0;
}

static inline uint16_t wf_tx_usual(struct fid_ep *fid)
{
	return wf_front_of(fid)->tx_usual;
}

#define WF_INJECT	(WEFT_OP_INJECT | WEFT_OP_SILENT)
#define WF_SEND_ONLY	(WEFT_OP_TRANSMITTED | WEFT_OP_STORED | WEFT_OP_RECEIVED)
#define WF_TX_FLAGS	(WF_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)

extern struct fi_ops_msg wf_msg_ops;
extern struct fi_ops_tagged wf_tagged_ops;

#endif /* LIB_FABRIC_SEND_H */
