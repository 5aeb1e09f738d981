// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* FI_PEEK, FI_CLAIM and FI_DISCARD: dealing with a tagged message that is being held. */
#include "ep.h"

static void describe(struct weft_completion *entry, const struct weft_arrival *held)
{
	entry->user = wf_recv_entry_flags(held, true);
	entry->len = held->len;
	entry->data = held->data;
	entry->tag = held->tag;
	entry->peer = wf_held_source(held);
}

static struct weft_arrival *look(struct wf_ep *ep, struct wf_recv *wanted)
{
	struct wf_queue *queue = &ep->queues[WF_KIND_TAGGED];
	struct weft_arrival *held = wf_queue_find_held(queue, wanted);

	if (held || weft_progress(ep->weft_domain) <= 0)
		return held;
	if (wanted->source)
		wanted->source = weft_peer_canonical(wanted->source);
	return wf_queue_find_held(queue, wanted);
}

/* A miss is an entry too, with the error FI_ENOMSG. */
static int peek(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
		struct weft_completion *entry)
{
	struct wf_queue *queue = &ep->queues[WF_KIND_TAGGED];
	struct wf_recv wanted = { .tag = msg->tag, .ignore = msg->ignore };
	struct weft_arrival *held;
	struct wf_link *next;
	int err = 0;

	if ((msg->addr | ep->undirected) != FI_ADDR_UNSPEC)
		err = wf_peer_resolve_source(ep, msg->addr, &wanted.source);
	if (err)
		return err;
	held = look(ep, &wanted);
	if (!held) {
		entry->status = -ENOMSG;
		return 0;
	}
	describe(entry, held);
	if (!(flags & (FI_CLAIM | FI_DISCARD)))
		return 0;
	next = wf_queue_unhold(queue, held);
	if (flags & FI_DISCARD) {
		err = weft_arrival_discard(held);
		if (err)
			wf_queue_put_back(queue, held, next);
		return err;
	}
	wf_held_of(held)->claimant = msg->context;
	wf_list_append(&ep->claimed, &wf_held_of(held)->link);
	return 0;
}

/* Only the context names the message: Open MPI leaves the address at 0. */
static struct weft_arrival *find_claimed(struct wf_ep *ep, void *context)
{
	wf_list_for_each(link, &ep->claimed) {
		if (container_of(link, struct wf_held, link)->claimant == context)
			return wf_arrival_of(link);
	}
	return NULL;
}

static int receive(struct wf_ep *ep, struct weft_arrival *held, const struct fi_msg_tagged *msg,
		   uint64_t flags)
{
	struct weft_op op = {
		.iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.flags = wf_rx_flags(ep, flags),
		.context = msg->context,
		.user = wf_recv_entry_flags(held, true),
	};

	return msg->iov_count > WEFT_VECTOR_MAX ? -FI_EINVAL : weft_arrival_recv(held, &op);
}

static int claim(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
		 struct weft_completion *entry)
{
	struct weft_arrival *held = find_claimed(ep, msg->context);
	int err;

	if (!held)
		return -FI_EINVAL;
	describe(entry, held);
	wf_list_remove(&wf_held_of(held)->link);
	err = flags & FI_DISCARD ? weft_arrival_discard(held) : receive(ep, held, msg, flags);
	if (err)
		wf_list_append(&ep->claimed, &wf_held_of(held)->link);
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
	int err;

	if (ep->state == WF_DISABLED)
		return -FI_EOPBADSTATE;
	if (!ep->rx_cq)
		return -FI_ENOCQ;
	err = weft_cq_reserve(ep->rx_cq);
	if (err)
		return err;
	err = flags & FI_PEEK ? peek(ep, msg, flags, &entry) : claim(ep, msg, flags, &entry);
	if (err)
		weft_cq_unreserve(ep->rx_cq);
	else if (flags & (FI_PEEK | FI_DISCARD))
		weft_cq_write(ep->rx_cq, &entry);
	*missed = entry.status;
	return err;
}

int wf_probe(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	bool missed = false;
	int err;

	if (!(flags & (FI_PEEK | FI_CLAIM)))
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
