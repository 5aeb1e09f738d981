// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints. */
#include <stdlib.h>

#include "op.h"

uint32_t wl_ep_code(const struct hash_node *node)
{
	return container_of(node, struct weft_ep, node)->name.id;
}

struct weft_ep *wl_ep_find(struct weft_domain *domain, uint32_t id)
{
	struct hash_node *node = hash_chain(&domain->eps, id);

	while (node && wl_ep_code(node) != id)
		node = node->next;
	return node ? container_of(node, struct weft_ep, node) : NULL;
}

static void bind_cq(struct weft_cq **slot, struct weft_cq *cq)
{
	if (*slot)
		(*slot)->users--;
	if (cq)
		cq->users++;
	*slot = cq;
}

static void bind_counter(struct weft_counter **slot, struct weft_counter *counter)
{
	if (*slot)
		(*slot)->users--;
	if (counter)
		counter->users++;
	*slot = counter;
}

static int enable(struct weft_ep *ep)
{
	struct weft_domain *domain = ep->domain;
	struct weft_id_enable args = { .id = ep->name.id };
	uint32_t unread = load_acquire(&domain->device.ctl->rx_tail) - (uint32_t)domain->rx_head;
	int err = wl_counting_start(ep);

	if (err)
		return err;
	args.counter = ep->slot;
	memcpy(args.name, ep->name.ip, sizeof(args.name));
	err = wl_call(&domain->device, WEFT_IOC_ID_ENABLE, &args);
	if (err)
		wl_counting_stop(ep);
	ep->enabled_at = domain->rx_head + unread;
	ep->enabled = !err;
	return err;
}

static bool attr_valid(const struct weft_domain *domain, const struct weft_ep_attr *attr)
{
	return !(attr->flags & ~(WEFT_EP_DISABLED | WEFT_EP_IN_BLOCK)) &&
	       attr->send_depth <= WEFT_DEPTH_MAX && attr->recv_depth <= WEFT_DEPTH_MAX &&
	       (!attr->cq || attr->cq->domain == domain) && attr->name.id != WEFT_ID_ANY &&
	       !wl_ip_is_link_local(attr->name.ip);
}

static int start(struct weft_ep *ep, const struct weft_ep_attr *attr)
{
	struct weft_domain *domain = ep->domain;
	int err;

	if (wl_ip_is_any(ep->name.ip)) {
		if (domain->ip_error)
			return domain->ip_error;
		memcpy(ep->name.ip, domain->ip, sizeof(ep->name.ip));
	}
	err = wl_ep_take_id(ep, attr->flags & WEFT_EP_IN_BLOCK);
	if (err)
		return err;
	err = attr->flags & WEFT_EP_DISABLED ? 0 : enable(ep);
	if (err) {
		wl_ep_return_id(ep);
		return err;
	}

	bind_cq(&ep->send_cq, attr->cq);
	bind_cq(&ep->recv_cq, attr->cq);
	wl_hash_add(&domain->eps, &ep->node);
	domain->objects++;
	return 0;
}

int weft_ep_open(struct weft_domain *domain, const struct weft_ep_attr *attr, struct weft_ep **out)
{
	static const struct weft_ep_attr defaults;
	struct weft_ep *ep;
	int err;

	attr = attr ?: &defaults;
	if (!domain || !out || !attr_valid(domain, attr))
		return -EINVAL;
	ep = malloc(sizeof(*ep));
	if (!ep)
		return -ENOMEM;
	*ep = (struct weft_ep){
		.domain = domain,
		.hooks = attr->hooks,
		.context = attr->context,
		.send_depth = attr->send_depth ?: WEFT_DEPTH_DEFAULT,
		.recv_depth = attr->recv_depth ?: WEFT_DEPTH_DEFAULT,
		.name = attr->name,
		.slot = WEFT_COUNTER_NONE,
	};

	wl_lock(domain);
	err = wl_peers_init(ep) ?: start(ep, attr);
	if (err) {
		wl_peers_destroy(ep);
		free(ep);
	} else {
		*out = ep;
	}
	return wl_leave(domain, err);
}

int weft_ep_bind_cq(struct weft_ep *ep, struct weft_cq *send_cq, struct weft_cq *recv_cq)
{
	if (!ep || (send_cq && send_cq->domain != ep->domain) ||
	    (recv_cq && recv_cq->domain != ep->domain))
		return -EINVAL;
	wl_lock(ep->domain);
	if (ep->enabled)
		return wl_leave(ep->domain, -EISCONN);
	/* They have their entries reserved in the old queue. */
	if (recv_cq && ep->recvs)
		return wl_leave(ep->domain, -EBUSY);
	if (send_cq)
		bind_cq(&ep->send_cq, send_cq);
	if (recv_cq)
		bind_cq(&ep->recv_cq, recv_cq);
	return wl_leave(ep->domain, 0);
}

int weft_ep_bind_counter(struct weft_ep *ep, enum weft_event event, struct weft_counter *counter)
{
	if (!ep || (unsigned int)event >= WEFT_EP_COUNTERS || !counter ||
	    counter->domain != ep->domain)
		return -EINVAL;
	wl_lock(ep->domain);
	if (ep->enabled)
		return wl_leave(ep->domain, -EISCONN);
	bind_counter(&ep->counters[event], counter);
	return wl_leave(ep->domain, 0);
}

int weft_ep_enable(struct weft_ep *ep)
{
	if (!ep)
		return -EINVAL;
	wl_lock(ep->domain);
	return wl_leave(ep->domain, ep->enabled ? -EISCONN : enable(ep));
}

int weft_ep_name(struct weft_ep *ep, struct weft_name *name)
{
	if (!ep || !name)
		return -EINVAL;
	*name = ep->name;
	return 0;
}

int weft_ep_close(struct weft_ep *ep)
{
	struct weft_domain *domain;

	if (!ep)
		return -EINVAL;
	domain = ep->domain;
	wl_lock(domain);
	if (wl_in_callback(domain))
		return wl_leave(domain, -EDEADLK);

	ep->closing = true;
	wl_peers_disconnect(ep, -ECANCELED);
	wl_recvs_drop(ep, -ECANCELED);
	wl_arrivals_drop(ep);
	wl_ep_return_id(ep);
	wl_cm_leave(ep);
	wl_counting_stop(ep);
	wl_cqs_forget_ep(ep);
	wl_peers_destroy(ep);

	bind_cq(&ep->send_cq, NULL);
	bind_cq(&ep->recv_cq, NULL);
	for (unsigned int i = 0; i < WEFT_EP_COUNTERS; i++)
		bind_counter(&ep->counters[i], NULL);
	wl_hash_remove(&domain->eps, &ep->node);
	domain->objects--;
	free(ep);
	return wl_leave(domain, 0);
}
