/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Endpoints of type FI_EP_SOCK_STREAM. */
#ifndef FABRIC_STREAM_H
#define FABRIC_STREAM_H

#include "provider.h"

/* What both kinds of endpoint have */
struct sock {
	union {
		struct fid fid;
		struct fid_ep ep;
		struct fid_pep pep;
	};
	struct weft_stream *stream;
	struct weft_domain *weft;
	uint32_t domain_flags;
	struct wf_eq *eq;
	bool enabled;
};

struct active {
	struct sock sock;
	struct wf_domain *domain;
	struct passive *passive;	/* NULL on the side that connects */
	struct weft_name dest;		/* from the fi_info; its id is 0 if there is none */
	bool started;			/* by fi_connect() or fi_accept() */
	bool reported;			/* how that ended */
	bool sleeps;			/* the program has the descriptor */
};

static inline struct active *active_of(struct fid *fid)
{
	return container_of(fid, struct active, sock.fid);
}

static inline ssize_t unlocked(struct sock *sock, ssize_t result)
{
	weft_unlock(sock->weft);
	return result < 0 ? -wf_errno((int)result) : result;
}

/* stream_io.c */

extern struct fi_ops_msg wf_stream_msg_ops;

/* stream_nosys.c */

void wf_stream_refuse_the_rest(struct fid_ep *ep);

#endif /* FABRIC_STREAM_H */
