// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receives, plain and tagged, and the messages that arrive for them. A receive starts in post(),
 * and a message comes in by wl_linked_arrival().
 *
 * A posted receive holds a reservation in the completion queue, so that it can always end. That
 * of a shared context cannot, since only its message will tell which endpoint's queue it is for.
 */
#include "fabric/control.h"
#include "fabric/match.h"
#include "fabric/multi.h"
#include "fabric/peer.h"
#include "fabric/probe.h"
#include "fabric/recv.h"
#include "fabric/trigger.h"

#define SLAB_RECEIVES	64
#define RECV_FLAGS	(WF_RX_OP_FLAGS | WF_IDLE_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA)
#define PROBE_FLAGS	(FI_PEEK | FI_CLAIM | FI_DISCARD)

struct wf_slab {
	struct wf_slab *next;
	struct wf_recv receives[SLAB_RECEIVES];
};

static wl_inline void free_recv(struct wf_ep *ep, struct wf_recv *recv)
{
	recv->link.next = ep->spare;
	ep->spare = &recv->link;
}

void wf_recv_unpost(struct wf_ep *ep, bool tagged, struct wf_recv *recv)
{
	wf_queue_unpost(&ep->queues[tagged], recv);
	recv->op.done = NULL;
	free_recv(ep, recv);
}

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags)
{
	bool selective = ep->rx.selective || wf_is_shared(ep);

	return (ep->rx_cq ? WEFT_OP_RESERVED : 0) |
	       (selective && !(flags & FI_COMPLETION) ? WEFT_OP_SILENT : 0) |
	       (flags & FI_MULTI_RECV ? WF_MULTI : 0) | (flags & FI_TRIGGER ? WF_TRIGGERED : 0);
}

/* Arrivals */

bool wf_recv_has_entry(const struct weft_completion *entry, bool asked)
{
	const struct wf_ep *ep = wf_ep_of_peer(entry->peer);

	if (ep->state != WF_CLOSING)
		return asked || entry->status || !ep->rx.selective;
	/* A shared context outlives the endpoint, and needs its buffer back. */
	if (ep->receiver != ep && ep->rx_cq && !weft_cq_reserve(ep->rx_cq))
		weft_cq_write(ep->rx_cq, entry);
	return false;
}

static bool shared_done(struct weft_completion *entry)
{
	bool asked = entry->user & FI_COMPLETION;

	entry->user &= ~FI_COMPLETION;
	return wf_recv_has_entry(entry, asked);
}

int wf_recv_take(struct wf_ep *ep, struct weft_arrival *arrival, const struct weft_op *posted)
{
	struct weft_op op = *posted;

	if (wf_is_shared(ep)) {
		op.user |= op.flags & WEFT_OP_SILENT ? 0 : FI_COMPLETION;
		op.done = shared_done;
	}
	return weft_arrival_recv(arrival, &op);
}

static wl_inline int fill(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
			  struct weft_arrival *arrival, bool shared)
{
	int err;

	recv->op.user = wf_recv_flags(tagged, arrival->flags);
	err = shared ? wf_recv_take(ep, arrival, &recv->op) : weft_arrival_recv(arrival, &recv->op);
	if (likely(!err)) {
		wf_queue_unpost(&ep->queues[tagged], recv);
		free_recv(ep, recv);
	}
	return err;
}

/* Returns as wf_multi_take() does. */
static int deliver(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
		   struct weft_arrival *arrival)
{
	if (unlikely(recv->op.done))
		return wf_multi_take(recv, arrival);
	return fill(ep, tagged, recv, arrival, wf_is_shared(ep));
}

/* Whatever fails here, libweft presents the message again. */
static wl_noinline void arrive_slowly(struct wf_ep *ep, struct weft_arrival *arrival)
{
	bool tagged = arrival->kind & WF_KIND_TAGGED;
	const void *source = wf_source_of(arrival);
	struct weft_arrival *copy;
	struct wf_recv *recv;

	if (arrival->kind & WF_KIND_CONTROL) {
		wf_control_refuse(arrival);
		return;
	}
	while ((recv = wf_queue_find(&ep->queues[tagged], source, arrival->tag))) {
		if (deliver(ep, tagged, recv, arrival) <= 0)
			return;
	}
	if (!weft_arrival_hold(arrival, &copy))
		wf_queue_add(&ep->queues[tagged], copy);
}

wl_hot void wl_linked_arrival(void *context, struct weft_arrival *arrival)
{
	bool tagged = arrival->kind & WF_KIND_TAGGED;
	struct wf_ep *ep = context;
	struct wf_link *posted = &ep->queues[tagged].posted;
	struct wf_recv *oldest = container_of(posted->next, struct wf_recv, link);

	if (likely(arrival->kind <= WF_KIND_TAGGED && !wf_list_empty(posted) &&
		   wf_matches(oldest, arrival->peer, arrival->tag) && !oldest->op.done))
		fill(ep, tagged, oldest, arrival, false);
	else
		arrive_slowly(ep->receiver, arrival);
}

/* The message leaves its queue first, because receiving it frees it. */
static int deliver_unexpected(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
			      struct weft_arrival *arrival)
{
	struct wf_link *next = wf_queue_take(&ep->queues[tagged], arrival);
	int ret = deliver(ep, tagged, recv, arrival);

	if (ret)
		wf_queue_put_back(&ep->queues[tagged], arrival, next);
	return ret;
}

/* A message that has been claimed counts as matched. */
bool wf_recall(void *context, struct weft_arrival *arrival)
{
	struct wf_ep *ep = ((struct wf_ep *)context)->receiver;

	wf_list_for_each(link, &ep->claimed) {
		if (wf_arrival_of(link) == arrival)
			return false;
	}
	wf_queue_take(&ep->queues[arrival->kind & WF_KIND_TAGGED], arrival);
	return true;
}

/* Receives that end with no message */

struct weft_cq *wf_recv_cq(const struct wf_ep *ep)
{
	if (ep->rx.cq)
		return ep->rx.cq->weft;
	wf_list_for_each(link, &ep->members) {
		struct wf_ep *member = container_of(link, struct wf_ep, member_link);

		if (member->rx_cq)
			return member->rx_cq;
	}
	return NULL;
}

int wf_recv_reservation(struct wf_ep *ep, struct weft_cq **cq)
{
	if (!wf_is_shared(ep)) {
		*cq = ep->rx_cq;
		return 0;
	}
	wf_list_for_each(link, &ep->members)
		if (*cq && container_of(link, struct wf_ep, member_link)->rx_cq == *cq)
			return weft_cq_reserve(*cq);
	*cq = ep->state == WF_CLOSING ? NULL : wf_recv_cq(ep);
	return *cq ? weft_cq_reserve(*cq) : 0;
}

void wf_complete(struct wf_ep *ep, struct weft_cq *cq, const struct weft_completion *entry)
{
	struct wf_counter *counter = ep->counters[entry->event];

	if (ep->state == WF_CLOSING) {
		if (cq)
			weft_cq_unreserve(cq);
		return;
	}
	if (cq)
		weft_cq_write(cq, entry);
	if (counter && entry->status)
		weft_counter_add(counter->weft, 0, 1);
}

/* If this fails, @recv is still posted. */
static int end_receive(struct wf_ep *ep, bool tagged, struct wf_recv *recv, int status)
{
	struct weft_completion entry = {
		.context = recv->op.context,
		.user = wf_recv_flags(tagged, 0),
		.tag = recv->tag,
		.peer = wf_is_shared(ep) ? NULL : (struct weft_peer *)recv->source,
		.status = status,
		.event = WEFT_EV_RECV,
	};
	struct weft_cq *cq = NULL;
	int err;

	if (recv->op.done)
		return wf_multi_end(recv, status);
	err = wf_recv_reservation(ep, &cq);
	if (err)
		return err;
	wf_recv_unpost(ep, tagged, recv);
	wf_complete(ep, cq, &entry);
	return 0;
}

static void rematch(struct wf_ep *ep, bool tagged, struct weft_arrival *arrival)
{
	struct wf_recv *recv;

	while ((recv = wf_queue_find(&ep->queues[tagged], wf_source_of(arrival), arrival->tag))) {
		int ret = deliver_unexpected(ep, tagged, recv, arrival);

		if (!ret || (ret < 0 && end_receive(ep, tagged, recv, ret)))
			return;
	}
}

void wf_rematch(struct wf_ep *ep)
{
	for (int tagged = 0; tagged < 2; tagged++) {
		wf_list_for_each(link, &ep->queues[tagged].unexpected)
			rematch(ep, tagged, wf_arrival_of(link));
	}
}

void wf_recv_redirect(struct wf_ep *ep, const void *from, const void *to)
{
	for (int tagged = 0; tagged < 2 && from != to; tagged++) {
		wf_queue_unindex(&ep->queues[tagged]);
		wf_list_for_each(link, &ep->queues[tagged].posted) {
			struct wf_recv *recv = container_of(link, struct wf_recv, link);

			if (recv->source == from)
				recv->source = to;
		}
	}
}

void wf_recv_fail(struct wf_ep *ep, const void *source, int status)
{
	for (int tagged = 0; tagged < 2; tagged++) {
		wf_list_for_each(link, &ep->queues[tagged].posted) {
			struct wf_recv *recv = container_of(link, struct wf_recv, link);

			if (!source || recv->source == source)
				end_receive(ep, tagged, recv, status);
		}
	}
}

static void end_all(struct wf_ep *ep)
{
	wf_deferred_fail(ep, -ESHUTDOWN);
	wf_recv_fail(ep, NULL, -ESHUTDOWN);
	ep->job_ended = true;
	ep->spare = NULL;
}

void wf_recv_job_ended(void *context)
{
	struct wf_ep *ep = context;

	end_all(ep);
	end_all(ep->receiver);
}

void wf_recv_destroy(struct wf_ep *ep)
{
	wf_queue_unindex(&ep->queues[0]);
	wf_queue_unindex(&ep->queues[1]);
	wf_recv_fail(ep, NULL, -ECANCELED);
	while (ep->slabs) {
		struct wf_slab *slab = ep->slabs;

		ep->slabs = slab->next;
		free(slab);
	}
	ep->spare = NULL;
}

static int cancel_receive(struct wf_ep *ep, void *context)
{
	for (int tagged = 1; tagged >= 0; tagged--) {
		wf_list_for_each(link, &ep->queues[tagged].posted) {
			struct wf_recv *recv = container_of(link, struct wf_recv, link);

			if (recv->op.context == context)
				return end_receive(ep, tagged, recv, -ECANCELED);
		}
	}
	return -ENOENT;
}

/* An operation that is under way, or over, has its usual completion. That is no error. */
ssize_t wf_cancel(fid_t fid, void *context)
{
	struct wf_ep *ep = wf_ep_of(container_of(fid, struct fid_ep, fid));
	int err;

	weft_lock(ep->weft_domain);
	err = cancel_receive(ep->receiver, context);
	if (err == -ENOENT)
		err = wf_deferred_cancel(ep, context);
	if (err == -ENOENT && ep->weft)
		err = weft_send_cancel(ep->weft, context);
	return wf_leave(ep->weft_domain, err == -ENOENT ? 0 : err);
}

/* Posting */

int wf_recv_check(const struct wf_ep *ep)
{
	if (ep->state == WF_DISABLED)
		return -FI_EOPBADSTATE;
	if (ep->job_ended)
		return -FI_ESHUTDOWN;
	return ep->front.fid.fid.fclass == FI_CLASS_TX_CTX || ep->receiver != ep ?
	       -FI_EOPNOTSUPP : 0;
}

/* An endpoint has no spare receives until it may have some, so this checks its state. */
static wl_noinline int add_slab(struct wf_ep *ep)
{
	struct wf_slab *slab;
	int err = wf_recv_check(ep);

	if (err)
		return err;
	slab = calloc(1, sizeof(*slab));
	if (!slab)
		return -FI_ENOMEM;
	slab->next = ep->slabs;
	ep->slabs = slab;
	for (int i = SLAB_RECEIVES - 1; i >= 0; i--) {
		slab->receives[i].op.iov = slab->receives[i].iov;
		free_recv(ep, &slab->receives[i]);
	}
	return 0;
}

static wl_noinline int post_slowly(struct wf_ep *ep, bool tagged, struct wf_recv *recv)
{
	struct wf_queue *queue = &ep->queues[tagged];
	struct weft_arrival *arrival;
	int err = 0;

	if (recv->op.flags & WF_MULTI) {
		err = wf_multi_post(ep, tagged, recv);
	} else {
		arrival = wf_queue_find_unexpected(queue, recv);
		wf_queue_post(queue, recv);
		if (arrival)
			err = deliver_unexpected(ep, tagged, recv, arrival);
		if (err)
			wf_queue_unpost(queue, recv);
	}
	if (err) {
		free_recv(ep, recv);
		if (ep->rx_cq)
			weft_cq_unreserve(ep->rx_cq);
	}
	return err;
}

static wl_inline int post_locked(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
				 uint16_t flags)
{
	struct wf_recv *recv;
	const void *source;
	int err = likely(ep->spare) ? 0 : add_slab(ep);

	if (likely(!err))
		err = wf_peer_source(ep, msg->addr, &source);
	if (likely(!err && ep->rx_cq))
		err = weft_cq_reserve(ep->rx_cq);
	if (unlikely(err))
		return err;
	recv = container_of(ep->spare, struct wf_recv, link);
	ep->spare = recv->link.next;
	recv->source = source;
	recv->tag = msg->tag;
	recv->ignore = msg->ignore;
	recv->op.iov_count = msg->iov_count;
	recv->op.flags = flags;
	recv->op.context = msg->context;
	for (size_t i = 0; i < msg->iov_count; i++)
		recv->iov[i] = msg->msg_iov[i];
	if (unlikely((flags & WF_MULTI) || !wf_list_empty(&ep->queues[tagged].unexpected)))
		return post_slowly(ep, tagged, recv);
	wf_queue_post(&ep->queues[tagged], recv);
	return 0;
}

static wl_inline ssize_t defer(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
			       uint16_t flags)
{
	struct wf_transfer transfer = {
		.addr = msg->addr,
		.ignore = msg->ignore,
		.op = {
			.iov = msg->msg_iov,
			.iov_count = msg->iov_count,
			.flags = flags,
			.tag = msg->tag,
			.context = msg->context,
			.user = wf_recv_flags(tagged, 0),
		},
	};

	return wf_defer(ep, &transfer);
}

static wl_inline ssize_t post(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
			      uint16_t flags)
{
	if (!wf_buffers_are_valid(msg->msg_iov, msg->iov_count))
		return -FI_EINVAL;
	if (unlikely(flags & WF_TRIGGERED))
		return defer(ep, msg, tagged, flags);
	weft_lock(ep->weft_domain);
	return wf_leave(ep->weft_domain, post_locked(ep, msg, tagged, flags));
}

ssize_t wf_recv_post(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
		     uint16_t flags)
{
	return post(ep, msg, tagged, flags);
}

static wl_inline ssize_t post_usual(struct fid_ep *fid, const struct iovec *iov, size_t count,
				    fi_addr_t addr, bool tagged, uint64_t tag, uint64_t ignore,
				    void *context)
{
	struct fi_msg_tagged msg = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = addr,
		.tag = tag,
		.ignore = ignore,
		.context = context,
	};

	return post(wf_ep_of(fid), &msg, tagged, wf_front_of(fid)->rx_usual[tagged]);
}

/* Programs that expect an empty message post no buffer with any length, as fabtests does. */
static wl_inline struct iovec lone_buffer(void *buf, size_t len)
{
	return (struct iovec){ buf, buf ? len : 0 };
}

wl_hot ssize_t wf_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		       void *context)
{
	struct iovec iov = lone_buffer(buf, len);

	return post_usual(fid, &iov, 1, addr, false, 0, 0, context);
}

ssize_t wf_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		 fi_addr_t addr, void *context)
{
	return post_usual(fid, iov, count, addr, false, 0, 0, context);
}

ssize_t wf_recvmsg(struct fid_ep *fid, const struct fi_msg *plain, uint64_t flags)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct fi_msg_tagged msg = {
		.msg_iov = plain->msg_iov,
		.iov_count = plain->iov_count,
		.addr = plain->addr,
		.context = plain->context,
	};

	if (flags & ~RECV_FLAGS)
		return -FI_EBADFLAGS;
	return post(ep, &msg, false, wf_rx_flags(ep, flags));
}

wl_hot ssize_t wf_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			uint64_t tag, uint64_t ignore, void *context)
{
	struct iovec iov = lone_buffer(buf, len);

	return post_usual(fid, &iov, 1, addr, true, tag, ignore, context);
}

ssize_t wf_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		  fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	return post_usual(fid, iov, count, addr, true, tag, ignore, context);
}

ssize_t wf_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct wf_ep *ep = wf_ep_of(fid);

	if (flags & ~(RECV_FLAGS | PROBE_FLAGS))
		return -FI_EBADFLAGS;
	if (flags & PROBE_FLAGS)
		return wf_probe(ep, msg, flags);
	return post(ep, msg, true, wf_rx_flags(ep, flags));
}
