// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The public calls for raw ids and datagrams, each of which is one ioctl. */
#include <stdlib.h>

#include "base/name.h"
#include "core/iface.h"

struct weft_raw {
	struct device device;
};

static int start(struct device *device, const struct weft_domain_attr *attr)
{
	struct weft_attach attach = {
		.sq_size = WEFT_RING_MIN,
		.rx_size = WEFT_RING_MIN,
		.cq_entries = WEFT_CQ_MIN,
	};
	int err = wl_device_open(device, attr, &attach);
	struct own_ips own;

	if (err)
		return err;
	err = wl_ifaces_use(device, &own);
	if (err)
		wl_device_close(device);
	return err;
}

int weft_raw_open(const struct weft_domain_attr *attr, struct weft_raw **out)
{
	struct weft_raw *raw;
	int err;

	if (!out || (attr && (attr->flags & ~DOMAIN_FLAGS)))
		return -EINVAL;
	raw = malloc(sizeof(*raw));
	if (!raw)
		return -ENOMEM;
	err = start(&raw->device, attr);
	if (err)
		free(raw);
	else
		*out = raw;
	return err;
}

int weft_raw_close(struct weft_raw *raw)
{
	if (!raw)
		return -EINVAL;
	wl_device_close(&raw->device);
	free(raw);
	return 0;
}

int weft_raw_ids_alloc(struct weft_raw *raw, uint32_t *base, uint32_t count)
{
	return raw && base ? wl_ids_alloc(&raw->device, base, count) : -EINVAL;
}

int weft_raw_ids_free(struct weft_raw *raw, uint32_t base, uint32_t count)
{
	return raw ? wl_ids_free(&raw->device, base, count) : -EINVAL;
}

int weft_raw_post(struct weft_raw *raw, uint64_t post, uint32_t id, const struct weft_name *peer,
		  const void *data, size_t len)
{
	struct weft_dgram_post args = { .post = post, .id = id, .len = len };

	if (!raw || (len && !data))
		return -EINVAL;
	if (len > WEFT_RAW_MAX)
		return -EMSGSIZE;

	if (peer)
		args.peer = wl_addr(peer);
	else
		args.flags = WEFT_DGRAM_WILDCARD;
	copy_bytes(args.data, data, len);
	return wl_call(&raw->device, WEFT_IOC_DGRAM_POST, &args);
}

int weft_raw_wait(struct weft_raw *raw, const uint64_t *post, int timeout_ms,
		  struct weft_exchange *exchange)
{
	struct weft_dgram_test args = {
		.post = post ? *post : 0,
		.flags = post ? 0 : WEFT_DGRAM_ANY,
		.timeout_ms = timeout_ms,
	};
	int err;

	if (!raw || !exchange)
		return -EINVAL;
	if (!post && !timeout_ms && !weft_raw_ready(raw))
		return -EAGAIN;
	err = wl_ioctl(&raw->device, WEFT_IOC_DGRAM_TEST, &args);
	if (err)
		return err;

	*exchange = (struct weft_exchange){
		.post = args.post,
		.node = args.node,
		.peer = wl_name(args.peer.ip, args.peer.id),
		.id = args.id,
		.status = -(int32_t)args.error,
		.len = args.len,
	};
	memcpy(exchange->data, args.data, sizeof(exchange->data));
	return 0;
}

int weft_raw_cancel(struct weft_raw *raw, uint64_t post)
{
	struct weft_dgram_cancel args = { .post = post };

	return raw ? wl_ioctl(&raw->device, WEFT_IOC_DGRAM_CANCEL, &args) : -EINVAL;
}

int weft_raw_ready(struct weft_raw *raw)
{
	if (!raw)
		return -EINVAL;
	if (load_relaxed(&raw->device.ctl->dead))
		return -ESHUTDOWN;
	return (int)load_acquire(&raw->device.ctl->dgrams_ready);
}

int weft_raw_fd(struct weft_raw *raw)
{
	return raw ? raw->device.fd : -EINVAL;
}
