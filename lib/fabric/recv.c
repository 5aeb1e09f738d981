// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receives, plain and tagged, and the messages that arrive for them. A posted
 * receive holds a reservation in the completion queue, so that it can always end.
 */
#include "ep.h"

#define SLAB_RECEIVES	64
#define RECV_FLAGS	(WF_RX_OP_FLAGS | WF_IDLE_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA)
#define PROBE_FLAGS	(FI_PEEK | FI_CLAIM | FI_DISCARD)

struct wf_slab {
	struct wf_slab *next;
	struct wf_recv receives[SLAB_RECEIVES];
};

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags)
{
	return (ep->rx_cq ? WEFT_OP_RESERVED : 0) |
	       (ep->rx.selective && !(flags & FI_COMPLETION) ? WEFT_OP_SILENT : 0);
}

/* Returns as wf_multi_take() does. */
static wf_inline int deliver(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
			     struct weft_arrival *arrival)
{
	int err;

	if (unlikely(recv->op.done))
		return wf_multi_take(ep, recv, arrival);
	recv->op.user = wf_recv_entry_flags(arrival, tagged);
	err = weft_arrival_recv(arrival, &recv->op);
	if (likely(!err)) {
		wf_queue_unpost(&ep->queues[tagged], recv);
		wf_recv_free(ep, recv);
	}
	return err;
}

/* Whatever fails here, libweft offers the message again. */
static wf_noinline void arrive_slowly(struct wf_ep *ep, struct weft_arrival *arrival)
{
	bool tagged = arrival->kind & WF_KIND_TAGGED;
	struct weft_arrival *held;
	struct weft_peer *source;
	struct wf_recv *recv;

	if (arrival->kind & WF_KIND_CONTROL) {
		wf_control_refuse(arrival);
		return;
	}
	source = wf_peer_source(ep, arrival);
	if (!source)
		return;
	while ((recv = wf_queue_find(&ep->queues[tagged], source, arrival->tag))) {
		if (deliver(ep, tagged, recv, arrival) <= 0)
			return;
	}
	if (!weft_arrival_hold(arrival, &held))
		wf_queue_hold(&ep->queues[tagged], held);
}

/* libweft calls a hook of this name directly. */
wf_hot void weft_usual_arrival(void *context, struct weft_arrival *arrival)
{
	bool tagged = arrival->kind & WF_KIND_TAGGED;
	struct wf_ep *ep = context;
	struct wf_link *posted = &ep->queues[tagged].posted;
	struct wf_recv *oldest = container_of(posted->next, struct wf_recv, link);

	if (likely(arrival->kind <= WF_KIND_TAGGED && !wf_list_empty(posted) &&
		   wf_matches(oldest, arrival->peer, arrival->tag) && !oldest->op.done))
		deliver(ep, tagged, oldest, arrival);
	else
		arrive_slowly(ep, arrival);
}

/* The message leaves its queue first, because receiving it frees it. */
static int deliver_held(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
			struct weft_arrival *held)
{
	struct wf_link *next = wf_queue_unhold(&ep->queues[tagged], held);
	int ret = deliver(ep, tagged, recv, held);

	if (ret)
		wf_queue_put_back(&ep->queues[tagged], held, next);
	return ret;
}

static void end_receive(struct wf_ep *ep, bool tagged, struct wf_recv *recv, int status)
{
	struct wf_counter *counter = ep->counters[WEFT_EV_RECV];
	struct weft_completion entry = {
		.context = recv->op.context,
		.user = FI_RECV | (tagged ? FI_TAGGED : FI_MSG),
		.tag = recv->tag,
		.peer = recv->source,
		.status = status,
		.event = WEFT_EV_RECV,
	};

	if (recv->op.done) {
		wf_multi_end(ep, recv, status);
		return;
	}
	wf_queue_unpost(&ep->queues[tagged], recv);
	wf_recv_free(ep, recv);
	if (ep->state == WF_CLOSING) {
		if (ep->rx_cq)
			weft_cq_unreserve(ep->rx_cq);
		return;
	}
	if (ep->rx_cq)
		weft_cq_write(ep->rx_cq, &entry);
	if (counter)
		weft_counter_add(counter->weft, 0, 1);
}

void wf_rematch(struct wf_ep *ep)
{
	for (int tagged = 0; tagged < 2; tagged++) {
		wf_list_for_each(link, &ep->queues[tagged].held) {
			struct weft_arrival *held = wf_arrival_of(link);
			struct wf_recv *recv;
			int ret = 1;

			while (ret && (recv = wf_queue_find(&ep->queues[tagged],
							    wf_held_source(held), held->tag))) {
				ret = deliver_held(ep, tagged, recv, held);
				if (ret < 0)
					end_receive(ep, tagged, recv, ret);
			}
		}
	}
}

void wf_recv_fail(struct wf_ep *ep, const struct weft_peer *source, int status)
{
	for (int tagged = 0; tagged < 2; tagged++) {
		wf_list_for_each(link, &ep->queues[tagged].posted) {
			struct wf_recv *recv = container_of(link, struct wf_recv, link);

			if (!source || recv->source == source)
				end_receive(ep, tagged, recv, status);
		}
	}
}

void wf_recv_job_ended(void *context)
{
	struct wf_ep *ep = context;

	wf_recv_fail(ep, NULL, -ESHUTDOWN);
	ep->job_ended = true;
	ep->spare = NULL;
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

static bool cancel_in(struct wf_ep *ep, bool tagged, void *context)
{
	wf_list_for_each(link, &ep->queues[tagged].posted) {
		struct wf_recv *recv = container_of(link, struct wf_recv, link);

		if (recv->op.context == context) {
			end_receive(ep, tagged, recv, -ECANCELED);
			return true;
		}
	}
	return false;
}

/* An operation that is under way, or over, has its usual completion. That is no error. */
ssize_t wf_cancel(fid_t fid, void *context)
{
	struct wf_ep *ep = container_of(fid, struct wf_ep, fid.fid);

	weft_lock(ep->weft_domain);
	if (!cancel_in(ep, true, context))
		cancel_in(ep, false, context);
	weft_unlock(ep->weft_domain);
	return 0;
}

/* An endpoint has no spare receives until it may have some, so this checks its state. */
static wf_noinline int add_slab(struct wf_ep *ep)
{
	struct wf_slab *slab;

	if (ep->state == WF_DISABLED)
		return -FI_EOPBADSTATE;
	if (ep->job_ended)
		return -FI_ESHUTDOWN;
	if (ep->fid.fid.fclass == FI_CLASS_TX_CTX)
		return -FI_EOPNOTSUPP;
	slab = calloc(1, sizeof(*slab));
	if (!slab)
		return -FI_ENOMEM;
	slab->next = ep->slabs;
	ep->slabs = slab;
	for (int i = SLAB_RECEIVES - 1; i >= 0; i--) {
		slab->receives[i].op.iov = slab->receives[i].iov;
		wf_recv_free(ep, &slab->receives[i]);
	}
	return 0;
}

static wf_noinline int post_slowly(struct wf_ep *ep, bool tagged, struct wf_recv *recv, bool multi)
{
	struct wf_queue *queue = &ep->queues[tagged];
	struct weft_arrival *held;
	int err = 0;

	if (multi) {
		err = wf_multi_post(ep, recv);
	} else {
		held = wf_queue_find_held(queue, recv);
		wf_queue_post(queue, recv);
		if (held)
			err = deliver_held(ep, tagged, recv, held);
		if (err)
			wf_queue_unpost(queue, recv);
	}
	if (err) {
		wf_recv_free(ep, recv);
		if (ep->rx_cq)
			weft_cq_unreserve(ep->rx_cq);
	}
	return err;
}

static wf_inline int post_locked(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
				 uint16_t flags, bool multi)
{
	struct wf_recv *recv;
	int err;

	if (unlikely(!ep->spare)) {
		err = add_slab(ep);
		if (err)
			return err;
	}
	recv = container_of(ep->spare, struct wf_recv, link);
	recv->source = NULL;
	if ((msg->addr | ep->undirected) != FI_ADDR_UNSPEC) {
		struct weft_peer *peer = wf_peer_cached(ep, msg->addr);

		err = likely(peer) ? 0 : wf_peer_resolve_source(ep, msg->addr, &recv->source);
		if (unlikely(err))
			return err;
		if (likely(peer))
			recv->source = weft_peer_canonical(peer);
	}
	err = likely(ep->rx_cq) ? weft_cq_reserve(ep->rx_cq) : 0;
	if (unlikely(err))
		return err;
	ep->spare = recv->link.next;
	recv->tag = msg->tag;
	recv->ignore = msg->ignore;
	recv->op.iov_count = msg->iov_count;
	recv->op.flags = flags;
	recv->op.context = msg->context;
	for (size_t i = 0; i < msg->iov_count; i++)
		recv->iov[i] = msg->msg_iov[i];
	if (unlikely(multi || !wf_list_empty(&ep->queues[tagged].held)))
		return post_slowly(ep, tagged, recv, multi);
	wf_queue_post(&ep->queues[tagged], recv);
	return 0;
}

/* libweft would refuse these only when a message came, and that would wait for ever. */
static wf_inline bool buffers_are_valid(const struct iovec *iov, size_t count)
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

static wf_inline ssize_t post(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
			      uint16_t flags, bool multi)
{
	int err;

	if (!buffers_are_valid(msg->msg_iov, msg->iov_count))
		return -FI_EINVAL;
	weft_lock(ep->weft_domain);
	err = post_locked(ep, msg, tagged, flags, multi);
	weft_unlock(ep->weft_domain);
	return err;
}

static wf_inline ssize_t post_usual(struct fid_ep *fid, const struct iovec *iov, size_t count,
				    fi_addr_t addr, bool tagged, uint64_t tag, uint64_t ignore,
				    void *context)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct fi_msg_tagged msg = {
		.msg_iov = iov,
		.iov_count = count,
		.addr = addr,
		.tag = tag,
		.ignore = ignore,
		.context = context,
	};

	return post(ep, &msg, tagged, ep->rx.weft_flags,
		    !tagged && (ep->rx.op_flags & FI_MULTI_RECV));
}

wf_hot ssize_t wf_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
		       void *context)
{
	struct iovec iov = { buf, len };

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
	return post(ep, &msg, false, wf_rx_flags(ep, flags), flags & FI_MULTI_RECV);
}

wf_hot ssize_t wf_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			uint64_t tag, uint64_t ignore, void *context)
{
	struct iovec iov = { buf, len };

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

	if (flags & (~(RECV_FLAGS | PROBE_FLAGS) | FI_MULTI_RECV))
		return -FI_EBADFLAGS;
	if (flags & PROBE_FLAGS)
		return wf_probe(ep, msg, flags);
	return post(ep, msg, true, wf_rx_flags(ep, flags), false);
}
