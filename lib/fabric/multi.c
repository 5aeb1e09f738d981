// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Multi-receives. Each message takes the next slice of the buffer. The buffer is released, once,
 * when it has left the queue and its last slice has ended. The reservation made when it was
 * posted is for an entry that reports only the release.
 */
#include "fabric/match.h"
#include "fabric/multi.h"
#include "fabric/recv.h"

struct multi {
	struct wf_ep *ep;
	struct weft_cq *cq;	/* of its last slice, which a release is to follow; may be stale */
	size_t slices;		/* under way */
	bool tagged;
	bool silent;
	bool used;
	bool retired;
};

static struct multi *multi_of(uint64_t user)
{
	return (struct multi *)(uintptr_t)user;
}

static bool slice_done(struct weft_completion *entry)
{
	struct multi *multi = multi_of(entry->user);
	bool asked = !multi->silent;

	entry->user = wf_recv_flags(multi->tagged, entry->flags);
	if (!--multi->slices && multi->retired) {
		entry->user |= FI_MULTI_RECV;
		asked = true;
		if (multi->ep->rx_cq)
			weft_cq_unreserve(multi->ep->rx_cq);
		free(multi);
	}
	return wf_recv_has_entry(entry, asked);
}

int wf_multi_end(struct wf_recv *recv, int status)
{
	struct multi *multi = multi_of(recv->op.user);
	struct weft_completion entry = {
		.context = recv->op.context,
		.user = FI_MULTI_RECV | (status ? wf_recv_flags(multi->tagged, 0) : 0),
		.tag = recv->tag,
		.status = status,
		.event = WEFT_EV_RECV,
	};
	struct weft_cq *cq = multi->cq;
	int err = multi->slices ? 0 : wf_recv_reservation(multi->ep, &cq);

	if (err)
		return err;
	wf_recv_unpost(multi->ep, multi->tagged, recv);
	multi->retired = true;
	if (!multi->slices) {
		wf_complete(multi->ep, cq, &entry);
		free(multi);
	}
	return 0;
}

static int take_slice(struct wf_recv *recv, struct weft_arrival *arrival, bool *last)
{
	struct multi *multi = multi_of(recv->op.user);
	struct iovec *left = &recv->iov[0], slice = *left;
	struct weft_op op = recv->op;
	struct wf_ep *ep = multi->ep;
	bool tagged = multi->tagged;
	int err;

	if (arrival->len < slice.iov_len)
		slice.iov_len = arrival->len;
	*last = left->iov_len - slice.iov_len < (ep->min_multi_recv ?: 1);
	op.iov = &slice;
	op.flags = 0;
	multi->cq = wf_ep_of_peer(arrival->peer)->rx_cq;
	/* The slice may end, and so free @multi, before the call returns. */
	multi->slices++;
	multi->retired = *last;
	err = weft_arrival_recv(arrival, &op);
	if (err) {
		multi->slices--;
		multi->retired = false;
	} else if (*last) {
		wf_recv_unpost(ep, tagged, recv);
	} else {
		multi->used = true;
		left->iov_base = (char *)left->iov_base + slice.iov_len;
		left->iov_len -= slice.iov_len;
	}
	return err;
}

/* Only a message that is longer than a whole buffer is truncated. */
static bool must_make_way(const struct wf_recv *recv, const struct weft_arrival *arrival)
{
	return arrival->len > recv->iov[0].iov_len && multi_of(recv->op.user)->used;
}

int wf_multi_take(struct wf_recv *recv, struct weft_arrival *arrival)
{
	bool last;

	if (must_make_way(recv, arrival))
		return wf_multi_end(recv, 0) ?: 1;
	return take_slice(recv, arrival, &last);
}

/* An unexpected message that cannot be taken ends the buffer, or later ones would overtake it. */
static void take_unexpected(struct wf_queue *queue, struct wf_recv *recv)
{
	struct weft_arrival *arrival;
	bool last = false;

	while (!last && (arrival = wf_queue_find_unexpected(queue, recv))) {
		if (!must_make_way(recv, arrival)) {
			struct wf_link *next = wf_queue_take(queue, arrival);

			if (!take_slice(recv, arrival, &last))
				continue;
			wf_queue_put_back(queue, arrival, next);
		}
		/* With no memory even for that, it stays until the next message, unused. */
		if (wf_multi_end(recv, 0)) {
			multi_of(recv->op.user)->used = true;
			recv->iov[0].iov_len = 0;
		}
		return;
	}
}

int wf_multi_post(struct wf_ep *ep, bool tagged, struct wf_recv *recv)
{
	struct multi *multi;

	if (recv->op.iov_count != 1)
		return -FI_EINVAL;
	multi = calloc(1, sizeof(*multi));
	if (!multi)
		return -FI_ENOMEM;
	multi->ep = ep;
	multi->tagged = tagged;
	multi->silent = recv->op.flags & WEFT_OP_SILENT;
	recv->op.user = (uintptr_t)multi;
	recv->op.done = slice_done;
	wf_queue_post(&ep->queues[tagged], recv);
	take_unexpected(&ep->queues[tagged], recv);
	return 0;
}
