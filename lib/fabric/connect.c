// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The names of endpoints, and the connections of FI_EP_MSG ones. See control.h. */
#include <sys/random.h>

#include "fabric/addr.h"
#include "fabric/connect.h"
#include "fabric/control.h"
#include "fabric/ep.h"
#include "fabric/eq.h"
#include "fabric/listen.h"
#include "fabric/peer.h"
#include "fabric/provider.h"
#include "fabric/recv.h"
#include "fabric/trigger.h"

static bool is_peer(struct weft_peer *handle, const struct weft_peer *peer)
{
	return handle && weft_peer_canonical(handle) == peer;
}

static void report(struct wf_ep *ep, uint32_t type, int status, const struct wf_control *control)
{
	struct wf_event event = {
		.type = type,
		.status = status,
		.fid = &ep->front.fid.fid,
		.context = ep->front.fid.fid.context,
		.data = control ? control->data : NULL,
		.len = control ? control->len : 0,
	};

	wf_eq_push(ep->eq, &event);
}

static void end(struct wf_ep *ep)
{
	ep->state = WF_SHUT_DOWN;
	ep->peer = NULL;
	wf_deferred_fail(ep, -ECANCELED);
	wf_recv_fail(ep, NULL, -ECANCELED);
}

static void fail(struct wf_ep *ep, int status, const struct wf_control *control)
{
	if (ep->state != WF_CONNECTING && ep->state != WF_ACCEPTING)
		return;
	report(ep, FI_CONNECTED, status, control);
	end(ep);
}

static void hang_up(struct wf_ep *ep, int status)
{
	fail(ep, status, NULL);
	if (ep->state != WF_CONNECTED)
		return;
	report(ep, FI_SHUTDOWN, 0, NULL);
	end(ep);
}

static void request_sent(void *owner, const struct wf_control *control, int status)
{
	if (status)
		fail(owner, status, NULL);
}

static void accept_sent(void *owner, const struct wf_control *control, int status)
{
	struct wf_ep *ep = owner;

	if (status) {
		fail(ep, status, NULL);
	} else if (ep->state == WF_ACCEPTING) {
		ep->state = WF_CONNECTED;
		report(ep, FI_CONNECTED, 0, NULL);
	}
}

static void answered(void *owner, const struct wf_control *control, int status)
{
	struct wf_ep *ep = owner;

	if (ep->state != WF_CONNECTING)
		return;
	if (status) {
		fail(ep, status, NULL);
	} else if (control->kind == WF_REJECT) {
		fail(ep, -ECONNREFUSED, control);
	} else if (control->kind == WF_TAKEN) {
		weft_peer_get_sibling(ep->listener, control->id, &ep->acceptor);
	} else {
		ep->peer = control->peer;
		ep->state = WF_CONNECTED;
		report(ep, FI_CONNECTED, 0, control);
	}
}

/* A client that has given up answers an accept with a reject. */
static void on_stray(struct wf_ep *ep, struct weft_arrival *arrival)
{
	if (arrival->kind == WF_REJECT && arrival->tag == ep->nonce &&
	    is_peer(ep->peer, arrival->peer))
		hang_up(ep, -ECONNRESET);
	wf_control_refuse(arrival);
}

static void on_arrival(void *context, struct weft_arrival *arrival)
{
	struct wf_ep *ep = context;

	if (likely(arrival->kind <= WF_KIND_TAGGED && is_peer(ep->peer, arrival->peer)))
		wl_linked_arrival(ep, arrival);
	else if (ep->state == WF_CONNECTING && arrival->tag == ep->nonce &&
		 arrival->kind > WF_REQUEST && arrival->kind <= WF_ACCEPT)
		wf_control_receive(arrival, answered, ep);
	else
		on_stray(ep, arrival);
}

static void lost_while_connecting(struct wf_ep *ep, struct weft_peer *peer, int error)
{
	if (is_peer(ep->acceptor, peer))
		fail(ep, error ?: -ECONNRESET, NULL);
	else if (!is_peer(ep->listener, peer))
		return;
	else if (!ep->acceptor)
		fail(ep, error && error != -ECONNRESET ? error : -ECONNREFUSED, NULL);
	else if (weft_peer_connect(ep->acceptor))	/* to find out whether it lives */
		fail(ep, -ECONNRESET, NULL);
}

static void on_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int error)
{
	struct wf_ep *ep = context;

	if (state == WEFT_PEER_CONNECTED)
		return;
	if (ep->state == WF_CONNECTING)
		lost_while_connecting(ep, peer, error);
	else if (is_peer(ep->peer, peer))
		hang_up(ep, error ?: -ECONNRESET);
}

static void on_ended(void *context)
{
	hang_up(context, -ESHUTDOWN);
	wf_recv_job_ended(context);
}

const struct weft_hooks wf_connected_hooks = {
	.arrival = on_arrival,
	.alias = wf_peer_alias,
	.state = on_state,
	.ended = on_ended,
};

static int start_connect(struct wf_ep *ep, const struct wf_addr *addr, const void *data, size_t len)
{
	struct wf_control request = { .kind = WF_REQUEST, .ended = request_sent, .owner = ep };
	int err;

	if (ep->state != WF_ENABLED || ep->request)
		return ep->state == WF_CONNECTED ? -FI_EISCONN : -FI_EOPBADSTATE;
	if (getrandom(&ep->nonce, sizeof(ep->nonce), 0) < 0)
		return -errno;
	err = wf_addr_peer(ep->weft, addr, 0, &ep->listener);
	if (err)
		return err;
	request.nonce = ep->nonce;
	request.peer = ep->listener;
	ep->state = WF_CONNECTING;
	err = wf_control_send(&request, data, len);
	if (err)
		ep->state = WF_ENABLED;
	else
		ep->peer_addr = *addr;
	return err;
}

static int cm_connect(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct wf_addr to;
	int err;

	if (ep->type != FI_EP_MSG)
		return -FI_ENOSYS;
	err = wf_addr_take(&to, addr, SIZE_MAX, ep->cards) ?: wf_ep_enable(ep);
	if (err)
		return err;
	weft_lock(ep->weft_domain);
	return wf_leave(ep->weft_domain, start_connect(ep, &to, data, len));
}

static int start_accept(struct wf_ep *ep, const void *data, size_t len)
{
	struct wf_control accept = {
		.kind = WF_ACCEPT,
		.nonce = ep->nonce,
		.ended = accept_sent,
		.owner = ep,
	};
	int err = weft_peer_get_contact(ep->weft, wf_request_contact(ep->request), &accept.peer);

	if (err)
		return err;
	ep->peer = accept.peer;
	ep->state = WF_ACCEPTING;
	err = wf_control_send(&accept, data, len);
	if (err) {
		ep->peer = NULL;
		ep->state = WF_ENABLED;
	}
	return err;
}

static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct weft_name own;
	int err;

	if (ep->type != FI_EP_MSG)
		return -FI_ENOSYS;
	err = ep->request ? wf_ep_enable(ep) : -FI_EOPBADSTATE;
	if (err)
		return err;
	weft_lock(ep->weft_domain);
	err = weft_ep_name(ep->weft, &own) ?: start_accept(ep, data, len);
	weft_unlock(ep->weft_domain);
	if (!err)
		wf_request_answer(ep->request, own.id);
	return err;
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct wf_ep *ep = wf_ep_of(fid);
	struct weft_peer *peer;
	int err = 0;

	if (ep->type != FI_EP_MSG)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	weft_lock(ep->weft_domain);
	peer = ep->peer;
	if (peer)
		report(ep, FI_SHUTDOWN, 0, NULL);
	if (ep->state < WF_CONNECTING)
		err = -FI_ENOTCONN;
	else
		end(ep);
	if (peer)
		weft_peer_disconnect(peer);
	if (ep->listener)
		weft_peer_disconnect(ep->listener);
	return wf_leave(ep->weft_domain, err);
}

static int cm_setname(fid_t fid, void *addr, size_t len)
{
	struct weft_name name;

	return wf_addr_parse(addr, len, &name) ?:
	       wf_ep_rename(wf_ep_of(container_of(fid, struct fid_ep, fid)), &name);
}

static int cm_getname(fid_t fid, void *addr, size_t *len)
{
	struct wf_ep *ep = wf_ep_of(container_of(fid, struct fid_ep, fid));

	return wf_addr_give_own(ep->weft_domain, &ep->name, ep->cards, addr, len);
}

static int cm_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct wf_ep *ep = wf_ep_of(fid);

	return ep->peer_addr.len ? wf_addr_give(&ep->peer_addr, addr, len) : -FI_ENOTCONN;
}

struct fi_ops_cm wf_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = WF_NOSYS,
	.accept = cm_accept,
	.reject = WF_NOSYS,
	.shutdown = cm_shutdown,
	.join = WF_NOSYS,
};
