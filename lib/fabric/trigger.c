// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Triggered operations. Each is a copy of the call's arguments, which a trigger of libweft
 * starts. Meanwhile it holds a reservation in the completion queue, as a receive does.
 */
#include <rdma/fi_trigger.h>

#include "base/iov.h"
#include "fabric/av_table.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/trigger.h"

struct deferred {
	struct weft_trigger trigger;
	struct wf_link link;
	struct wf_ep *ep;
	struct weft_counter *counter;
	struct weft_cq *cq;	/* that has its reservation, or NULL */
	struct wf_transfer transfer;
	struct iovec iov[WEFT_VECTOR_MAX], compare[WEFT_VECTOR_MAX], result[WEFT_VECTOR_MAX];
	struct weft_span spans[WEFT_VECTOR_MAX];
	uint32_t serial;	/* of its address */
	bool injected;
	uint8_t copy[];		/* of what was injected */
};

static enum weft_event event_of(const struct wf_transfer *transfer)
{
	if (transfer->op.user & (FI_SEND | FI_RECV))
		return transfer->op.user & FI_SEND ? WEFT_EV_SEND : WEFT_EV_RECV;
	return transfer->op.user & FI_READ ? WEFT_EV_READ : WEFT_EV_WRITE;
}

/* What tells its address from a later one at the same index, or 0 if it has none */
static uint32_t serial_of(const struct deferred *deferred)
{
	const struct wf_ep *ep = deferred->ep;
	fi_addr_t addr = deferred->transfer.addr;

	if (event_of(&deferred->transfer) == WEFT_EV_RECV)
		addr |= ep->undirected;
	if (!ep->av || ep->type == FI_EP_MSG || wf_av_refresh(ep->av))
		return 0;
	addr = wf_av_without_context(ep->av, addr);
	return wf_av_has(ep->av, addr) ? ep->av->entries[addr].serial : 0;
}

/* Starting */

static bool copy_is_free(struct weft_completion *entry)
{
	struct deferred *deferred = (struct deferred *)(uintptr_t)entry->user;
	bool silent = deferred->transfer.op.flags & WEFT_OP_SILENT;

	entry->user = deferred->transfer.op.user;
	free(deferred);
	return entry->status || !silent;
}

/* If that succeeds for one that was injected, @deferred is freed when the operation ends. */
static int transmit(struct deferred *deferred)
{
	const struct wf_transfer *transfer = &deferred->transfer;
	struct weft_op op = transfer->op;
	struct weft_peer *peer;
	int err = wf_peer_resolve(deferred->ep, transfer->addr, &peer);

	if (err)
		return err;
	if (deferred->injected) {
		op.user = (uintptr_t)deferred;
		op.done = copy_is_free;
	}
	if (transfer->op.user & FI_SEND)
		return weft_sendv(peer, &op);
	if (transfer->op.user & FI_ATOMIC)
		return weft_atomicv(peer, &op, &transfer->amo, transfer->spans,
				    transfer->span_count);
	if (transfer->op.user & FI_WRITE)
		return weft_putv(peer, &op, transfer->spans, transfer->span_count);
	return weft_getv(peer, &op, transfer->spans, transfer->span_count);
}

static int receive(struct deferred *deferred)
{
	const struct weft_op *op = &deferred->transfer.op;
	struct fi_msg_tagged msg = {
		.msg_iov = op->iov,
		.iov_count = op->iov_count,
		.addr = deferred->transfer.addr,
		.tag = op->tag,
		.ignore = deferred->transfer.ignore,
		.context = op->context,
	};

	return (int)wf_recv_post(deferred->ep, &msg, op->user & FI_TAGGED, op->flags);
}

/* It is in no list, and not armed. */
static void fail(struct deferred *deferred, int status)
{
	struct weft_completion entry = {
		.context = deferred->transfer.op.context,
		.user = deferred->transfer.op.user,
		.tag = deferred->transfer.op.tag,
		.status = status,
		.event = event_of(&deferred->transfer),
	};

	if (deferred->transfer.op.flags & WF_MULTI)
		entry.user |= FI_MULTI_RECV;
	if (wf_is_shared(deferred->ep) && wf_recv_reservation(deferred->ep, &deferred->cq))
		wf_warn(EP_DATA, "no memory to report that a triggered receive has failed\n");
	else
		wf_complete(deferred->ep, deferred->cq, &entry);
	free(deferred);
}

static int start(struct weft_trigger *trigger)
{
	struct deferred *deferred = container_of(trigger, struct deferred, trigger);
	struct wf_link *next = deferred->link.next;
	bool injected = deferred->injected;
	struct weft_cq *cq = deferred->cq;
	int err;

	wf_list_remove(&deferred->link);
	if (serial_of(deferred) != deferred->serial)
		err = -FI_EINVAL;
	else if (event_of(&deferred->transfer) == WEFT_EV_RECV)
		err = receive(deferred);
	else
		err = transmit(deferred);
	if (err == -EAGAIN) {
		wf_list_append(next, &deferred->link);
		return err;
	}
	if (err) {
		fail(deferred, err);
		return 0;
	}
	if (cq)
		weft_cq_unreserve(cq);
	if (!injected)
		free(deferred);
	return 0;
}

/* Ending those that wait */

static void withdraw(struct deferred *deferred, int status)
{
	weft_trigger_cancel(deferred->counter, &deferred->trigger);
	wf_list_remove(&deferred->link);
	fail(deferred, status);
}

int wf_deferred_cancel(struct wf_ep *ep, void *context)
{
	wf_list_for_each(link, &ep->deferred) {
		struct deferred *deferred = container_of(link, struct deferred, link);

		if (deferred->transfer.op.context == context) {
			withdraw(deferred, -ECANCELED);
			return 0;
		}
	}
	return -ENOENT;
}

void wf_deferred_fail(struct wf_ep *ep, int status)
{
	wf_list_for_each(link, &ep->deferred)
		withdraw(container_of(link, struct deferred, link), status);
}

/* Deferring */

/* The bytes in a vector, or more than can be injected */
static size_t measure(const struct iovec *iov, uint32_t count)
{
	size_t len = 0;

	for (uint32_t i = 0; i < count; i++)
		len += min_size(iov[i].iov_len, WEFT_INJECT_MAX + 1);
	return len;
}

/* With a @copy, the bytes go there, and that is the one buffer. */
static void keep_vector(struct iovec *to, const struct iovec **iov, uint32_t *count, uint8_t *copy)
{
	if (copy && *count) {
		to[0] = (struct iovec){ copy, measure(*iov, *count) };
		wl_iov_gather(copy, *iov, to[0].iov_len);
		*count = 1;
	} else {
		for (uint32_t i = 0; i < *count; i++)
			to[i] = (*iov)[i];
	}
	*iov = to;
}

static int copy_transfer(const struct wf_transfer *from, struct deferred **out)
{
	bool injected = from->op.flags & WEFT_OP_INJECT;
	size_t len = injected ? measure(from->op.iov, from->op.iov_count) : 0;
	size_t compared = injected ? measure(from->amo.compare, from->amo.compare_count) : 0;
	struct deferred *deferred;
	struct wf_transfer *to;

	if (len > WEFT_INJECT_MAX || compared > WEFT_INJECT_MAX)
		return -FI_EMSGSIZE;
	deferred = calloc(1, sizeof(*deferred) + len + compared);
	if (!deferred)
		return -FI_ENOMEM;

	to = &deferred->transfer;
	*to = *from;
	to->op.flags &= ~(WF_TRIGGERED | WEFT_OP_INJECT);
	keep_vector(deferred->iov, &to->op.iov, &to->op.iov_count,
		    injected ? deferred->copy : NULL);
	keep_vector(deferred->compare, &to->amo.compare, &to->amo.compare_count,
		    injected ? deferred->copy + len : NULL);
	keep_vector(deferred->result, &to->amo.result, &to->amo.result_count, NULL);
	for (size_t i = 0; i < from->span_count; i++)
		deferred->spans[i] = from->spans[i];
	to->spans = deferred->spans;
	deferred->injected = injected;
	*out = deferred;
	return 0;
}

static int read_condition(struct deferred *deferred)
{
	const struct fi_triggered_context *context = deferred->transfer.op.context;
	struct fid_cntr *fid = context ? context->trigger.threshold.cntr : NULL;
	struct wf_counter *counter;

	if (context && context->event_type != FI_TRIGGER_THRESHOLD)
		return -FI_ENOSYS;
	if (!fid || fid->fid.fclass != FI_CLASS_CNTR)
		return -FI_EINVAL;
	counter = container_of(fid, struct wf_counter, fid);
	if (counter->domain != deferred->ep->domain)
		return -FI_EDOMAIN;
	deferred->counter = counter->weft;
	deferred->trigger.threshold = context->trigger.threshold.threshold;
	deferred->trigger.start = start;
	return 0;
}

static int arm(struct wf_ep *ep, struct deferred *deferred)
{
	bool receives = event_of(&deferred->transfer) == WEFT_EV_RECV;
	const struct wf_cq *cq = receives ? ep->rx.cq : ep->tx.cq;
	struct weft_peer *peer;
	int err;

	err = receives ? wf_recv_check(ep) : wf_peer_resolve(ep, deferred->transfer.addr, &peer);
	if (err || ep->job_ended)
		return err ?: -FI_ESHUTDOWN;
	deferred->serial = serial_of(deferred);
	deferred->cq = cq && !wf_is_shared(ep) ? cq->weft : NULL;
	err = deferred->cq ? weft_cq_reserve(deferred->cq) : 0;
	if (err)
		return err;
	err = weft_trigger_arm(deferred->counter, &deferred->trigger);
	if (!err)
		wf_list_append(&ep->deferred, &deferred->link);
	else if (deferred->cq)
		weft_cq_unreserve(deferred->cq);
	return err;
}

wl_noinline ssize_t wf_defer(struct wf_ep *ep, const struct wf_transfer *transfer)
{
	struct deferred *deferred;
	int err;

	if (!wf_buffers_are_valid(transfer->op.iov, transfer->op.iov_count) ||
	    !wf_buffers_are_valid(transfer->amo.compare, transfer->amo.compare_count))
		return -FI_EINVAL;
	err = copy_transfer(transfer, &deferred);
	if (err)
		return err;

	deferred->ep = ep;
	weft_lock(ep->weft_domain);
	err = read_condition(deferred) ?: arm(ep, deferred);
	if (err)
		free(deferred);
	/* Its threshold may have been reached already. */
	weft_progress(ep->weft_domain);
	return wf_leave(ep->weft_domain, err);
}
