// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The open file: attaching it, and the calls that domains and raw handles share. */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

static int open_file(void)
{
	int fd = open(WEFT_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (errno == ENOENT || errno == ENXIO)
		return -ENODEV;
	return errno == EPERM ? -EACCES : -errno;
}

int wl_node_info(struct weft_node_info *info)
{
	struct device device = { .fd = open_file() };
	int err;

	if (device.fd < 0)
		return device.fd;
	memset(info, 0, sizeof(*info));
	err = wl_ioctl(&device, WEFT_IOC_NODE_INFO, info);
	close(device.fd);
	return err == -ENOTTY ? -EPROTONOSUPPORT : err;
}

int weft_probe(void)
{
	struct weft_node_info info = {};

	return wl_node_info(&info) ?: info.abi < WEFT_ABI_VERSION ? -EPROTONOSUPPORT : 0;
}

static int choose_job(const struct weft_domain_attr *attr, uint32_t *job)
{
	const char *text = getenv("WEFT_JOB");
	unsigned long long value;
	char *end;

	*job = attr && (attr->flags & WEFT_DOMAIN_JOB) ? attr->job : WEFT_PTAG_DEFAULT;
	if ((attr && (attr->flags & WEFT_DOMAIN_JOB)) || !text || !*text)
		return 0;

	value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*text) || *end || value > UINT32_MAX) {
		wl_log(WL_LOG_ERROR, "WEFT_JOB=%s is not a job's number", text);
		return -EINVAL;
	}
	*job = value;
	return 0;
}

static int explain_open(int err)
{
	if (err == -ENODEV)
		wl_log(WL_LOG_ERROR, "there is no " WEFT_DEVICE "; load the module: modprobe weft");
	else if (err == -EACCES)
		wl_log(WL_LOG_ERROR, WEFT_DEVICE " is closed to this user; see 'weftctl doctor'");
	return err;
}

static int explain_attach(int err, uint32_t job)
{
	if (err == -ENOTTY || err == -EPROTONOSUPPORT) {
		wl_log(WL_LOG_ERROR,
		       "the module is too old for this library; update and reload it");
		return -EPROTONOSUPPORT;
	}
	if (err == -ENOENT)
		wl_log(WL_LOG_ERROR, "there is no job %u on this node", job);
	else if (err == -EACCES)
		wl_log(WL_LOG_ERROR, "user %u is not in job %u", geteuid(), job);
	else if (err == -EDQUOT)
		wl_log(WL_LOG_ERROR, "job %u is at its quota of cdms, cqes or bytes", job);
	else if (err == -ENOMEM)
		wl_log(WL_LOG_ERROR,
		       "no memory for the queues; is the memory cgroup at its limit?");
	return err;
}

int wl_device_open(struct device *device, const struct weft_domain_attr *attr,
		   struct weft_attach *attach)
{
	int err = choose_job(attr, &device->job);

	if (err)
		return err;
	device->fd = open_file();
	if (device->fd < 0)
		return explain_open(device->fd);

	/* A sandbox may refuse the call, or pretend that it worked. */
	device->syncs = wl_fsync(device) == -ENOTCONN;
	attach->abi = WEFT_ABI_VERSION;
	attach->ptag = device->job;
	err = wl_ioctl(device, WEFT_IOC_ATTACH, attach);
	if (err) {
		close(device->fd);
		return explain_attach(err, device->job);
	}
	device->node = attach->node;
	device->ctl = wl_pointer(attach->map);
	device->map_size = attach->map_size;
	return 0;
}

void wl_device_close(struct device *device)
{
	munmap(device->ctl, device->map_size);
	close(device->fd);
}

void wl_log_quota(const struct device *device)
{
	static const char *const names[WEFT_QUOTAS] = {
		"cdms", "ids", "cqes", "mrs", "vcs",
		"dgrams", "parked", "bytes", "pinned", "windows",
	};
	uint32_t quota = load_relaxed(&device->ctl->quota_hit);

	wl_log(WL_LOG_ERROR, "job %u is at its quota of %s; see 'weftctl job list'", device->job,
	       quota < WEFT_QUOTAS ? names[quota] : "something");
}

int wl_call(const struct device *device, unsigned long command, void *arg)
{
	int err = wl_ioctl(device, command, arg);

	if (err == -EDQUOT)
		wl_log_quota(device);
	return err;
}

int wl_ids_alloc(const struct device *device, uint32_t *base, uint32_t count)
{
	struct weft_id_range range = { .base = *base, .count = count };
	int err = wl_call(device, WEFT_IOC_ID_ALLOC, &range);

	if (!err)
		*base = range.base;
	return err;
}

int wl_ids_free(const struct device *device, uint32_t base, uint32_t count)
{
	struct weft_id_range range = { .base = base, .count = count };

	return wl_ioctl(device, WEFT_IOC_ID_FREE, &range);
}
