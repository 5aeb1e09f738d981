// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* FI_PEEK, FI_CLAIM and FI_DISCARD: dealing with an unexpected tagged message. */
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/probe.h"
#include "fabric/recv.h"

static void describe(struct weft_completion *entry, const struct weft_arrival *arrival)
{
	entry->user = wf_recv_flags(true, arrival->flags);
	entry->len = arrival->len;
	entry->data = arrival->data;
	entry->tag = arrival->tag;
	entry->peer = arrival->peer;
}

/* *@arrival is NULL if there is none. */
static int look(struct wf_ep *ep, const struct fi_msg_tagged *msg, struct weft_arrival **arrival)
{
	struct wf_recv wanted = { .tag = msg->tag, .ignore = msg->ignore };
	int err = wf_peer_source(ep, msg->addr, &wanted.source);

	*arrival = err ? NULL : wf_queue_find_unexpected(&ep->queues[WF_KIND_TAGGED], &wanted);
	return err;
}

/* A miss is an entry too, with the error FI_ENOMSG. */
static int peek(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
		struct weft_completion *entry)
{
	struct wf_queue *queue = &ep->queues[WF_KIND_TAGGED];
	struct weft_arrival *arrival;
	struct wf_link *next;
	int err = look(ep, msg, &arrival);

	if (!err && !arrival && weft_progress(ep->weft_domain) > 0)
		err = look(ep, msg, &arrival);
	if (!arrival) {
		entry->status = -ENOMSG;
		return err;
	}
	describe(entry, arrival);
	if (!(flags & (FI_CLAIM | FI_DISCARD)))
		return 0;
	next = wf_queue_take(queue, arrival);
	if (flags & FI_DISCARD) {
		err = weft_arrival_discard(arrival);
		if (err)
			wf_queue_put_back(queue, arrival, next);
		return err;
	}
	wf_links_of(arrival)->claimant = msg->context;
	wf_list_append(&ep->claimed, &wf_links_of(arrival)->link);
	return 0;
}

/* Only the context names the message: Open MPI leaves the address at 0. */
static struct weft_arrival *find_claimed(struct wf_ep *ep, void *context)
{
	wf_list_for_each(link, &ep->claimed) {
		if (container_of(link, struct wf_links, link)->claimant == context)
			return wf_arrival_of(link);
	}
	return NULL;
}

static int receive(struct wf_ep *ep, struct weft_arrival *arrival, const struct fi_msg_tagged *msg,
		   uint64_t flags)
{
	struct weft_op op = {
		.iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.flags = wf_rx_flags(ep, flags) & ~WEFT_OP_RESERVED,
		.context = msg->context,
		.user = wf_recv_flags(true, arrival->flags),
	};

	return msg->iov_count > WEFT_VECTOR_MAX ? -FI_EINVAL : wf_recv_take(ep, arrival, &op);
}

static int claim(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
		 struct weft_completion *entry)
{
	struct weft_arrival *arrival = find_claimed(ep, msg->context);
	int err;

	if (!arrival)
		return -FI_EINVAL;
	describe(entry, arrival);
	wf_list_remove(&wf_links_of(arrival)->link);
	err = flags & FI_DISCARD ? weft_arrival_discard(arrival) : receive(ep, arrival, msg, flags);
	if (err)
		wf_list_append(&ep->claimed, &wf_links_of(arrival)->link);
	return err;
}

static int probe(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags, bool *missed)
{
	struct weft_completion entry = {
		.context = msg->context,
		.user = FI_RECV | FI_TAGGED,
		.tag = msg->tag,
		.event = WEFT_EV_RECV,
	};
	struct weft_cq *cq = wf_recv_cq(ep);
	int err;

	if (ep->state == WF_DISABLED)
		return -FI_EOPBADSTATE;
	if (ep->receiver != ep)
		return -FI_EOPNOTSUPP;
	err = cq ? weft_cq_reserve(cq) : -FI_ENOCQ;
	if (err)
		return err;
	err = flags & FI_PEEK ? peek(ep, msg, flags, &entry) : claim(ep, msg, flags, &entry);
	if (!err && (flags & (FI_PEEK | FI_DISCARD)))
		weft_cq_write(cq, &entry);
	else
		weft_cq_unreserve(cq);
	*missed = entry.status;
	return err;
}

ssize_t wf_probe(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	bool missed = false;
	int err;

	if (!(flags & (FI_PEEK | FI_CLAIM)) || (flags & (FI_MULTI_RECV | FI_TRIGGER)))
		return -FI_EBADFLAGS;
	if ((flags & FI_CLAIM) && !msg->context)
		return -FI_EINVAL;
	weft_lock(ep->weft_domain);
	err = probe(ep, msg, flags, &missed);
	weft_unlock(ep->weft_domain);
	/* A loop of probes never finds its queue empty. */
	if (missed)
		weft_relax(ep->weft_domain);
	return err;
}
