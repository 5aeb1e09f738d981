// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * FI_MULTI_RECV. Each message takes the next slice of the buffer. The buffer is
 * released, once, when it has left the queue and its last slice has ended. The
 * reservation made when it was posted is for an entry that says only that.
 */
#include "ep.h"

struct multi {
	struct wf_ep *ep;
	size_t slices;		/* under way */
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
	struct wf_ep *ep = multi->ep;
	bool wanted = entry->status || !multi->silent;

	entry->user = FI_RECV | FI_MSG | (entry->flags & WEFT_OP_DATA ? FI_REMOTE_CQ_DATA : 0);
	if (!--multi->slices && multi->retired) {
		entry->user |= FI_MULTI_RECV;
		wanted = true;
		if (ep->rx_cq)
			weft_cq_unreserve(ep->rx_cq);
		free(multi);
	}
	return wanted && ep->state != WF_CLOSING;
}

static void unpost(struct wf_ep *ep, struct wf_recv *recv)
{
	wf_queue_unpost(&ep->queues[0], recv);
	recv->op.done = NULL;
	wf_recv_free(ep, recv);
}

void wf_multi_end(struct wf_ep *ep, struct wf_recv *recv, int status)
{
	struct multi *multi = multi_of(recv->op.user);
	struct weft_completion entry = {
		.context = recv->op.context,
		.user = FI_MULTI_RECV | (status ? FI_RECV | FI_MSG : 0),
		.status = status,
		.event = WEFT_EV_RECV,
	};

	unpost(ep, recv);
	multi->retired = true;
	if (multi->slices)
		return;
	free(multi);
	if (ep->rx_cq && ep->state == WF_CLOSING)
		weft_cq_unreserve(ep->rx_cq);
	else if (ep->rx_cq)
		weft_cq_write(ep->rx_cq, &entry);
}

static int take(struct wf_ep *ep, struct wf_recv *recv, struct weft_arrival *arrival, bool *last)
{
	struct multi *multi = multi_of(recv->op.user);
	struct iovec *left = &recv->iov[0], slice = *left;
	struct weft_op op = recv->op;
	int err;

	if (arrival->len < slice.iov_len)
		slice.iov_len = arrival->len;
	*last = left->iov_len - slice.iov_len < (ep->min_multi_recv ?: 1);
	op.iov = &slice;
	op.flags = 0;
	/* The slice may end, and so free @multi, before the call returns. */
	multi->slices++;
	multi->retired = *last;
	err = weft_arrival_recv(arrival, &op);
	if (err) {
		multi->slices--;
		multi->retired = false;
	} else if (*last) {
		unpost(ep, recv);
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

wf_noinline int wf_multi_take(struct wf_ep *ep, struct wf_recv *recv, struct weft_arrival *arrival)
{
	bool last;

	if (!must_make_way(recv, arrival))
		return take(ep, recv, arrival, &last);
	wf_multi_end(ep, recv, 0);
	return 1;
}

/* A held message that cannot be taken ends the buffer, or later ones would overtake it. */
static void take_held(struct wf_ep *ep, struct wf_recv *recv)
{
	struct wf_queue *queue = &ep->queues[0];
	struct weft_arrival *held;
	bool last = false;

	while (!last && (held = wf_queue_find_held(queue, recv))) {
		if (!must_make_way(recv, held)) {
			struct wf_link *next = wf_queue_unhold(queue, held);

			if (!take(ep, recv, held, &last))
				continue;
			wf_queue_put_back(queue, held, next);
		}
		wf_multi_end(ep, recv, 0);
		return;
	}
}

int wf_multi_post(struct wf_ep *ep, struct wf_recv *recv)
{
	struct multi *multi;

	if (recv->op.iov_count != 1)
		return -FI_EINVAL;
	multi = calloc(1, sizeof(*multi));
	if (!multi)
		return -FI_ENOMEM;
	multi->ep = ep;
	multi->silent = recv->op.flags & WEFT_OP_SILENT;
	recv->op.user = (uintptr_t)multi;
	recv->op.done = slice_done;
	wf_queue_post(&ep->queues[0], recv);
	take_held(ep, recv);
	return 0;
}
