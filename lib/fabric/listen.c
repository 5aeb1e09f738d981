// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Passive endpoints. libfabric gives them no domain, so each has one of libweft
 * to itself, whose lock guards it and its requests. See control.h.
 */
#include "fabric/addr.h"
#include "fabric/control.h"
#include "fabric/ep.h"
#include "fabric/eq.h"
#include "fabric/listen.h"
#include "fabric/provider.h"
#include "fabric/stream.h"

#define BACKLOG_DEFAULT	4096

struct listener {
	struct fid_pep fid;
	struct wf_fabric *fabric;
	struct fi_info *info;
	struct weft_domain *domain;
	struct weft_ep *weft;		/* NULL once an endpoint has taken its name */
	struct wf_eq *eq;
	struct weft_name name;
	struct wf_link requests;	/* a closed listener lives until these are answered */
	size_t request_count;
	size_t backlog;
	uint32_t domain_flags;
	bool listening;
	bool closed;
};

struct wf_request {
	struct fid fid;
	struct wf_link link;
	struct listener *listener;
	struct wf_ep *ep;		/* that was opened for it */
	struct weft_peer *peer;
	struct weft_contact contact;
	uint64_t nonce;
};

static struct listener *listener_of(struct fid *fid)
{
	return container_of(fid, struct listener, fid.fid);
}

static void destroy(struct listener *listener)
{
	if (listener->weft)
		weft_ep_close(listener->weft);
	if (listener->domain)
		weft_domain_close(listener->domain);
	fi_freeinfo(listener->info);
	free(listener);
}

static void unlock_or_destroy(struct listener *listener)
{
	bool unused = listener->closed && !listener->request_count;

	weft_unlock(listener->domain);
	if (unused)
		destroy(listener);
}

/* A requester that has gone is not connected to afresh. */
static void reply(struct wf_request *request, uint32_t id, const void *data, size_t len)
{
	struct wf_control control = {
		.kind = id ? WF_TAKEN : WF_REJECT,
		.nonce = request->nonce,
		.id = id,
		.peer = request->peer,
	};
	struct weft_peer_info info;

	if (!weft_peer_query(request->peer, &info) && info.state == WEFT_PEER_CONNECTED)
		wf_control_send(&control, data, len);
	if (request->ep)
		request->ep->request = NULL;
	wf_list_remove(&request->link);
	request->listener->request_count--;
}

static void answer(struct wf_request *request, uint32_t id, const void *data, size_t len)
{
	reply(request, id, data, len);
	free(request);
}

void wf_request_answer(struct wf_request *request, uint32_t id)
{
	struct listener *listener = request->listener;

	weft_lock(listener->domain);
	answer(request, id, NULL, 0);
	unlock_or_destroy(listener);
}

const struct weft_contact *wf_request_contact(const struct wf_request *request)
{
	return &request->contact;
}

static int request_close(struct fid *fid)
{
	wf_request_answer(container_of(fid, struct wf_request, fid), 0);
	return 0;
}

static struct fi_ops request_fid_ops = WF_FID_OPS(request_close, WF_NOSYS, WF_NOSYS);

static int announce(struct wf_request *request, const struct wf_control *control)
{
	struct weft_name from = wl_name(request->contact.ips[0], request->contact.id);
	struct listener *listener = request->listener;
	struct wf_event event = {
		.type = FI_CONNREQ,
		.fid = &listener->fid.fid,
		.info = fi_dupinfo(listener->info),
		.data = control->data,
		.len = control->len,
	};

	if (!event.info)
		return -FI_ENOMEM;
	return wf_eq_push_request(listener->eq, &event, &request->fid, &listener->name, &from);
}

static void requested(void *owner, const struct wf_control *control, int status)
{
	struct wf_control reject = {
		.kind = WF_REJECT,
		.nonce = control->nonce,
		.peer = control->peer,
	};
	struct listener *listener = owner;
	struct wf_request *request = NULL;

	if (!status && !listener->closed && listener->request_count < listener->backlog)
		request = calloc(1, sizeof(*request));
	if (!request) {
		wf_control_send(&reject, NULL, 0);
		return;
	}
	wf_fid_init(&request->fid, FI_CLASS_CONNREQ, &request_fid_ops, NULL);
	request->listener = listener;
	request->peer = control->peer;
	request->nonce = control->nonce;
	wf_list_append(&listener->requests, &request->link);
	listener->request_count++;
	if (weft_peer_contact(control->peer, &request->contact) || announce(request, control))
		answer(request, 0, NULL, 0);
}

static void on_arrival(void *context, struct weft_arrival *arrival)
{
	if (arrival->kind == WF_REQUEST)
		wf_control_receive(arrival, requested, context);
	else
		weft_arrival_discard(arrival);
}

static void release_name(struct listener *listener)
{
	if (listener->weft)
		weft_ep_close(listener->weft);
	listener->weft = NULL;
}

static int take_name(struct listener *listener, const struct weft_name *name)
{
	struct weft_ep_attr attr = {
		.flags = WEFT_EP_DISABLED,
		.name = *name,
		.hooks.arrival = on_arrival,
		.context = listener,
	};
	struct weft_ep *weft;
	int err;

	if (name->id == listener->name.id)
		release_name(listener);
	err = weft_ep_open(listener->domain, &attr, &weft);
	if (err)
		return -wf_errno(err);
	release_name(listener);
	listener->weft = weft;
	return weft_ep_name(weft, &listener->name);
}

/* As with a socket, an accepted endpoint goes by the name that was connected to. */
static int adopt_request(struct wf_ep *ep, struct wf_request *request)
{
	struct weft_name from = wl_name(request->contact.ips[0], request->contact.id);
	struct listener *listener = request->listener;
	int err = -FI_EINVAL;

	weft_lock(listener->domain);
	if (!request->ep) {
		request->ep = ep;
		ep->request = request;
		ep->name = listener->name;
		ep->nonce = request->nonce;
		err = ep->cards ? wf_addr_from_contact(&ep->peer_addr, &request->contact) :
				  wf_addr_from_name(&ep->peer_addr, &from);
	}
	return wf_leave(listener->domain, err);
}

int wf_handle_adopt(struct wf_ep *ep, struct fid *handle)
{
	if (handle->fclass == FI_CLASS_CONNREQ)
		return adopt_request(ep, container_of(handle, struct wf_request, fid));
	if (handle->fclass != FI_CLASS_PEP)
		return -FI_EINVAL;
	if (listener_of(handle)->listening)
		return -FI_EADDRINUSE;
	release_name(listener_of(handle));
	return wf_ep_rename(ep, &listener_of(handle)->name);
}

static int listener_setname(fid_t fid, void *addr, size_t len)
{
	struct weft_name name;

	if (listener_of(fid)->listening)
		return -FI_EOPBADSTATE;
	return wf_addr_parse(addr, len, &name) ?: take_name(listener_of(fid), &name);
}

static int listener_getname(fid_t fid, void *addr, size_t *len)
{
	struct listener *listener = listener_of(fid);

	return wf_addr_give_own(listener->domain, &listener->name, wf_uses_cards(listener->info),
				addr, len);
}

static int listener_listen(struct fid_pep *fid)
{
	struct listener *listener = listener_of(&fid->fid);
	int err;

	if (!listener->eq)
		return -FI_ENOEQ;
	if (listener->listening || !listener->weft)
		return -FI_EOPBADSTATE;
	err = weft_ep_enable(listener->weft);
	listener->listening = !err;
	return -wf_errno(err);
}

/* The handle is looked for, not followed: callers pass ones that they have used up. */
static int listener_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t len)
{
	struct listener *listener = listener_of(&fid->fid);
	int err = -FI_EINVAL;

	if (len > WF_CM_DATA_MAX || (len && !data))
		return err;
	weft_lock(listener->domain);
	wf_list_for_each(link, &listener->requests) {
		struct wf_request *request = container_of(link, struct wf_request, link);

		if (&request->fid == handle) {
			answer(request, 0, data, len);
			err = 0;
			break;
		}
	}
	return wf_leave(listener->domain, err);
}

static int listener_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct listener *listener = listener_of(fid);

	return wf_eq_bind(&listener->eq, other, listener->domain, listener->domain_flags);
}

static int listener_control(struct fid *fid, int command, void *arg)
{
	struct listener *listener = listener_of(fid);

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!arg || *(int *)arg <= 0)
		return -FI_EINVAL;
	weft_lock(listener->domain);
	listener->backlog = *(int *)arg;
	return wf_leave(listener->domain, 0);
}

static int listener_close(struct fid *fid)
{
	struct listener *listener = listener_of(fid);

	if (listener->eq)
		wf_eq_unwatch(listener->eq, listener->domain);
	weft_lock(listener->domain);
	listener->closed = true;
	wf_eq_unbind(listener->eq, fid, NULL);
	wf_list_for_each(link, &listener->requests) {
		struct wf_request *request = container_of(link, struct wf_request, link);

		if (request->ep)
			continue;
		reply(request, 0, NULL, 0);
		wf_fabric_lapse(listener->fabric, &request->fid);
	}
	listener->fabric->users--;
	unlock_or_destroy(listener);
	return 0;
}

static struct fi_ops listener_fid_ops = WF_FID_OPS(listener_close, listener_bind, listener_control);

static struct fi_ops_ep listener_ops =
	WF_EP_OPS(WF_NOSYS, wf_getopt_shared, wf_no_setopt, WF_NOSYS, WF_NOSYS);

static struct fi_ops_cm listener_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = listener_setname,
	.getname = listener_getname,
	.getpeer = WF_NOSYS,
	.connect = WF_NOSYS,
	.listen = listener_listen,
	.accept = WF_NOSYS,
	.reject = listener_reject,
	.shutdown = WF_NOSYS,
	.join = WF_NOSYS,
};

int wf_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
		     void *context)
{
	struct weft_name name = {};
	struct listener *listener;
	int err;

	if (wf_is_stream(info))
		return wf_stream_listener_open(fabric, info, out, context);
	if (!info || !info->domain_attr || !info->ep_attr || info->ep_attr->type != FI_EP_MSG ||
	    (info->src_addr && wf_addr_parse(info->src_addr, info->src_addrlen, &name)))
		return -FI_EINVAL;
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return -FI_ENOMEM;
	listener->info = fi_dupinfo(info);
	err = listener->info ? wf_domain_attach(info, &listener->domain_flags, &listener->domain) :
			       -FI_ENOMEM;
	if (!err)
		err = take_name(listener, &name);
	if (err) {
		destroy(listener);
		return err;
	}
	wf_fid_init(&listener->fid.fid, FI_CLASS_PEP, &listener_fid_ops, context);
	listener->fid.ops = &listener_ops;
	listener->fid.cm = &listener_cm_ops;
	listener->fabric = container_of(fabric, struct wf_fabric, fid);
	listener->fabric->users++;
	listener->backlog = BACKLOG_DEFAULT;
	wf_list_init(&listener->requests);
	*out = &listener->fid;
	return 0;
}
