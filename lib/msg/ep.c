// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints, their ids, and blocks of ids. */
#include <poll.h>
#include <stdlib.h>

#include "msg/cq.h"
#include "msg/peer.h"
#include "msg/progress.h"
#include "msg/recv.h"
#include "msg/unexpected.h"

enum id_state {
	ID_SPARE,
	ID_USED,
	ID_LOST,	/* see return_id() */
};

struct id_block {
	struct link link;
	uint32_t base;
	uint32_t count;
	uint32_t users;
	uint8_t state[];	/* enum id_state */
};

static struct id_block *block_with(struct weft_domain *domain, uint32_t id)
{
	struct id_block *block = list_first(&domain->blocks, struct id_block);

	while (block && id - block->base >= block->count)
		block = list_after(&domain->blocks, block);
	return block;
}

int weft_ids_alloc(struct weft_domain *domain, uint32_t *base, uint32_t count)
{
	struct id_block *block;
	int err;

	if (!domain || !base || !count || count > WEFT_BLOCK_MAX)
		return -EINVAL;
	block = calloc(1, sizeof(*block) + count);
	if (!block)
		return -ENOMEM;
	err = wl_ids_alloc(&domain->paths.device, base, count);
	if (err) {
		free(block);
		return err;
	}

	block->base = *base;
	block->count = count;
	wl_lock(domain);
	list_append(&domain->blocks, &block->link);
	domain->objects++;
	return wl_leave(domain, 0);
}

int weft_ids_free(struct weft_domain *domain, uint32_t base)
{
	struct id_block *block;

	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	block = block_with(domain, base);
	if (!block || block->base != base)
		return wl_leave(domain, -ENOENT);
	if (block->users)
		return wl_leave(domain, -EBUSY);

	for (uint32_t first = 0, end; first < block->count; first = end + 1) {
		for (end = first; end < block->count && block->state[end] == ID_SPARE; end++)
			;
		if (end > first)
			wl_ids_free(&domain->paths.device, base + first, end - first);
	}
	list_remove(&domain->blocks, &block->link);
	domain->objects--;
	free(block);
	return wl_leave(domain, 0);
}

static int take_id(struct weft_ep *ep, bool in_block)
{
	const struct device *device = &ep->domain->paths.device;
	struct id_block *block;
	uint8_t *state;
	int err;

	if (!in_block)
		return wl_ids_alloc(device, &ep->name.id, 1);

	block = block_with(ep->domain, ep->name.id);
	if (!block)
		return -ENOENT;
	state = &block->state[ep->name.id - block->base];
	err = *state == ID_SPARE ? 0 : wl_ids_alloc(device, &ep->name.id, 1);
	if (err)
		return err;
	*state = ID_USED;
	block->users++;
	ep->block = block;
	return 0;
}

/* Only freeing an id disables it. So an id of a block is taken again, if nobody is quicker. */
static void return_id(struct weft_ep *ep)
{
	const struct device *device = &ep->domain->paths.device;
	struct id_block *block = ep->block;

	wl_ids_free(device, ep->name.id, 1);
	if (!block)
		return;
	block->users--;
	block->state[ep->name.id - block->base] =
		wl_ids_alloc(device, &ep->name.id, 1) ? ID_LOST : ID_SPARE;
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
	struct weft_id_enable args = {
		.id = ep->name.id,
		.credit = domain->pool.credit,
		.dscp = ep->dscp,
		.offset = ep->block ? ep->name.id - ep->block->base : 0,
	};
	uint32_t unread = rx_filled(&domain->paths.device);
	struct weft_counter *reads = ep->counters[WEFT_EV_REMOTE_READ];
	struct weft_counter *writes = ep->counters[WEFT_EV_REMOTE_WRITE];
	int err = reads || writes ? wl_slot_take(domain, reads, writes, &ep->slot) : 0;

	if (err)
		return err;
	args.counter = ep->slot;
	memcpy(args.name, ep->name.ip, sizeof(args.name));
	err = wl_call(&domain->paths.device, WEFT_IOC_ID_ENABLE, &args);
	if (err)
		wl_slot_return(domain, &ep->slot);
	ep->enabled_at = domain->paths.device.rx.head + unread;
	ep->enabled = !err;
	return err;
}

static bool attr_valid(const struct weft_domain *domain, const struct weft_ep_attr *attr)
{
	return !(attr->flags & ~(WEFT_EP_DISABLED | WEFT_EP_IN_BLOCK | DSCP_FLAGS)) &&
	       attr->send_depth <= WEFT_DEPTH_MAX && attr->recv_depth <= WEFT_DEPTH_MAX &&
	       (!attr->cq || attr->cq->domain == domain) && attr->name.id != WEFT_ID_ANY &&
	       !wl_ip_is_link_local(attr->name.ip);
}

static int start(struct weft_ep *ep, const struct weft_ep_attr *attr)
{
	struct weft_domain *domain = ep->domain;
	int err;

	if (wl_ip_is_any(ep->name.ip)) {
		if (domain->own.error)
			return domain->own.error;
		memcpy(ep->name.ip, domain->own.count ? domain->own.ips[0] : wl_ip_loopback,
		       sizeof(ep->name.ip));
	}
	err = take_id(ep, attr->flags & WEFT_EP_IN_BLOCK);
	if (err)
		return err;
	err = attr->flags & WEFT_EP_DISABLED ? 0 : enable(ep);
	if (err) {
		return_id(ep);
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
		.dscp = wl_dscp(attr->flags) ?: domain->dscp,
		.name = attr->name,
		.slot = WEFT_COUNTER_NONE,
	};
	wl_peers_init(ep);

	wl_lock(domain);
	err = start(ep, attr);
	if (err)
		free(ep);
	else
		*out = ep;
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

int weft_ep_on_recall(struct weft_ep *ep, bool (*recall)(void *context, struct weft_arrival *held))
{
	if (!ep)
		return -EINVAL;
	wl_lock(ep->domain);
	ep->recall = recall;
	return wl_leave(ep->domain, 0);
}

/* Injects whose payload is still here would not outlive the endpoint. */
static void serve_kept(struct weft_ep *ep)
{
	struct weft_node_info info = {};
	int64_t end;

	wl_ioctl(&ep->domain->paths.device, WEFT_IOC_NODE_INFO, &info);
	end = wl_now_ms() + info.tunables.linger_ms;
	wl_unexpected_refuse(ep);
	for (uint32_t idle = 0; ep->kept && wl_now_ms() < end;) {
		idle = wl_poll(ep->domain) ? 0 : idle + 1;
		if (idle > PATIENCE_FIRST)
			poll(NULL, 0, 1);
	}
	if (ep->kept)
		wl_log(WL_LOG_ERROR, "closing with %u injects that were never received", ep->kept);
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
	if (ep->kept)
		serve_kept(ep);
	wl_peers_disconnect(ep, -ECANCELED);
	wl_recvs_drop(ep, -ECANCELED);
	wl_unexpected_drop(ep);
	return_id(ep);
	if (domain->manager)
		domain->manager->leave(ep);
	wl_slot_return(domain, &ep->slot);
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
