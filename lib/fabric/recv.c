// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Receives, plain and tagged, and the messages that arrive for them. A posted
 * receive holds a reservation in the completion queue, so that it can always end.
 * A receive starts in post(), and a message comes in by wl_linked_arrival().
 */
#include "fabric/control.h"
#include "fabric/match.h"
#include "fabric/peer.h"
#include "fabric/recv.h"

#define SLAB_RECEIVES	64
#define RECV_FLAGS	(WF_RX_OP_FLAGS | WF_IDLE_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA)
#define PROBE_FLAGS	(FI_PEEK | FI_CLAIM | FI_DISCARD)

struct wf_slab {
	struct wf_slab *next;
	struct wf_recv receives[SLAB_RECEIVES];
};

static wl_inline uint64_t entry_flags(const struct weft_arrival *arrival, bool tagged)
{
	return FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
	       (arrival->flags & WEFT_OP_DATA ? FI_REMOTE_CQ_DATA : 0);
}

static wl_inline void free_recv(struct wf_ep *ep, struct wf_recv *recv)
{
	recv->link.next = ep->spare;
	ep->spare = &recv->link;
}

uint16_t wf_rx_flags(const struct wf_ep *ep, uint64_t flags)
{
	return (ep->rx_cq ? WEFT_OP_RESERVED : 0) |
	       (ep->rx.selective && !(flags & FI_COMPLETION) ? WEFT_OP_SILENT : 0);
}

/*
 * FI_MULTI_RECV. A multi-receive is a struct wf_recv whose operation has a callback.
 * Each message takes the next slice of the buffer. The buffer is released, once, when it
 * has left the queue and its last slice has ended. The reservation made when it was
 * posted is for an entry that reports only the release.
 */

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
	free_recv(ep, recv);
}

static void multi_end(struct wf_ep *ep, struct wf_recv *recv, int status)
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

static int take_slice(struct wf_ep *ep, struct wf_recv *recv, struct weft_arrival *arrival,
		      bool *last)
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

/* Returns 0 if @recv took the message, 1 if it made way for the next receive, or an error. */
static wl_noinline int multi_take(struct wf_ep *ep, struct wf_recv *recv,
				  struct weft_arrival *arrival)
{
	bool last;

	if (!must_make_way(recv, arrival))
		return take_slice(ep, recv, arrival, &last);
	multi_end(ep, recv, 0);
	return 1;
}

/* An unexpected message that cannot be taken ends the buffer, or later ones would overtake it. */
static void take_unexpected(struct wf_ep *ep, struct wf_recv *recv)
{
	struct wf_queue *queue = &ep->queues[0];
	struct weft_arrival *arrival;
	bool last = false;

	while (!last && (arrival = wf_queue_find_unexpected(queue, recv))) {
		if (!must_make_way(recv, arrival)) {
			struct wf_link *next = wf_queue_take(queue, arrival);

			if (!take_slice(ep, recv, arrival, &last))
				continue;
			wf_queue_put_back(queue, arrival, next);
		}
		multi_end(ep, recv, 0);
		return;
	}
}

/* Takes over @recv, which has its reservation and has not been posted, unless it fails. */
static int multi_post(struct wf_ep *ep, struct wf_recv *recv)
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
	take_unexpected(ep, recv);
	return 0;
}

/* Arrivals */

/* Returns as multi_take() does. */
static wl_inline int deliver(struct wf_ep *ep, bool tagged, struct wf_recv *recv,
			     struct weft_arrival *arrival)
{
	int err;

	if (unlikely(recv->op.done))
		return multi_take(ep, recv, arrival);
	recv->op.user = entry_flags(arrival, tagged);
	err = weft_arrival_recv(arrival, &recv->op);
	if (likely(!err)) {
		wf_queue_unpost(&ep->queues[tagged], recv);
		free_recv(ep, recv);
	}
	return err;
}

/* Whatever fails here, libweft presents the message again. */
static wl_noinline void arrive_slowly(struct wf_ep *ep, struct weft_arrival *arrival)
{
	bool tagged = arrival->kind & WF_KIND_TAGGED;
	struct weft_arrival *copy;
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
		deliver(ep, tagged, oldest, arrival);
	else
		arrive_slowly(ep, arrival);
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
		multi_end(ep, recv, status);
		return;
	}
	wf_queue_unpost(&ep->queues[tagged], recv);
	free_recv(ep, recv);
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
		wf_list_for_each(link, &ep->queues[tagged].unexpected) {
			struct weft_arrival *arrival = wf_arrival_of(link);
			struct wf_recv *recv;
			int ret = 1;

			while (ret && (recv = wf_queue_find(&ep->queues[tagged],
							    wf_source_of(arrival), arrival->tag))) {
				ret = deliver_unexpected(ep, tagged, recv, arrival);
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
	int err = 0;

	weft_lock(ep->weft_domain);
	if (!cancel_in(ep, true, context) && !cancel_in(ep, false, context))
		err = weft_send_cancel(ep->weft, context);
	return wf_leave(ep->weft_domain, err == -ENOMEM ? -FI_ENOMEM : 0);
}

/* A message that has been claimed counts as matched. */
bool wf_recall(void *context, struct weft_arrival *arrival)
{
	struct wf_ep *ep = context;

	wf_list_for_each(link, &ep->claimed) {
		if (wf_arrival_of(link) == arrival)
			return false;
	}
	wf_queue_take(&ep->queues[arrival->kind & WF_KIND_TAGGED], arrival);
	return true;
}

/* Posting */

/* An endpoint has no spare receives until it may have some, so this checks its state. */
static wl_noinline int add_slab(struct wf_ep *ep)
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
		free_recv(ep, &slab->receives[i]);
	}
	return 0;
}

static wl_noinline int post_slowly(struct wf_ep *ep, bool tagged, struct wf_recv *recv, bool multi)
{
	struct wf_queue *queue = &ep->queues[tagged];
	struct weft_arrival *arrival;
	int err = 0;

	if (multi) {
		err = multi_post(ep, recv);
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
	if (unlikely(multi || !wf_list_empty(&ep->queues[tagged].unexpected)))
		return post_slowly(ep, tagged, recv, multi);
	wf_queue_post(&ep->queues[tagged], recv);
	return 0;
}

/* libweft would refuse bad buffers only when a message came, which would then wait for ever. */
static wl_inline bool buffers_are_valid(const struct iovec *iov, size_t count)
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

static wl_inline ssize_t post(struct wf_ep *ep, const struct fi_msg_tagged *msg, bool tagged,
			      uint16_t flags, bool multi)
{
	if (!buffers_are_valid(msg->msg_iov, msg->iov_count))
		return -FI_EINVAL;
	weft_lock(ep->weft_domain);
	return wf_leave(ep->weft_domain, post_locked(ep, msg, tagged, flags, multi));
}

static wl_inline ssize_t post_usual(struct fid_ep *fid, const struct iovec *iov, size_t count,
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

wl_hot ssize_t wf_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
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

wl_hot ssize_t wf_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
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

/* FI_PEEK, FI_CLAIM and FI_DISCARD: dealing with an unexpected tagged message. */

static void describe(struct weft_completion *entry, const struct weft_arrival *arrival)
{
	entry->user = entry_flags(arrival, true);
	entry->len = arrival->len;
	entry->data = arrival->data;
	entry->tag = arrival->tag;
	entry->peer = wf_source_of(arrival);
}

static struct weft_arrival *look(struct wf_ep *ep, struct wf_recv *wanted)
{
	struct wf_queue *queue = &ep->queues[WF_KIND_TAGGED];
	struct weft_arrival *arrival = wf_queue_find_unexpected(queue, wanted);

	if (arrival || weft_progress(ep->weft_domain) <= 0)
		return arrival;
	if (wanted->source)
		wanted->source = weft_peer_canonical(wanted->source);
	return wf_queue_find_unexpected(queue, wanted);
}

/* A miss is an entry too, with the error FI_ENOMSG. */
static int peek(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
		struct weft_completion *entry)
{
	struct wf_queue *queue = &ep->queues[WF_KIND_TAGGED];
	struct wf_recv wanted = { .tag = msg->tag, .ignore = msg->ignore };
	struct weft_arrival *arrival;
	struct wf_link *next;
	int err = 0;

	if ((msg->addr | ep->undirected) != FI_ADDR_UNSPEC)
		err = wf_peer_resolve_source(ep, msg->addr, &wanted.source);
	if (err)
		return err;
	arrival = look(ep, &wanted);
	if (!arrival) {
		entry->status = -ENOMSG;
		return 0;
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
		.flags = wf_rx_flags(ep, flags),
		.context = msg->context,
		.user = entry_flags(arrival, true),
	};

	return msg->iov_count > WEFT_VECTOR_MAX ? -FI_EINVAL : weft_arrival_recv(arrival, &op);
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

static int probe_tagged(struct wf_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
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

ssize_t wf_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct wf_ep *ep = wf_ep_of(fid);

	if (flags & (~(RECV_FLAGS | PROBE_FLAGS) | FI_MULTI_RECV))
		return -FI_EBADFLAGS;
	if (flags & PROBE_FLAGS)
		return probe_tagged(ep, msg, flags);
	return post(ep, msg, true, wf_rx_flags(ep, flags), false);
}
