// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Attaching /dev/weft, calling it, and explaining its errors. */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memcheck.h"
#include "core/device.h"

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

	return wl_node_info(&info) ?: info.abi != WEFT_ABI_VERSION ? -EPROTONOSUPPORT : 0;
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

int wl_device_attach(struct device *device, struct weft_attach *attach)
{
	int fd = open_file(), err;

	if (fd < 0)
		return fd;
	attach->abi = WEFT_ABI_VERSION;
	if (ioctl(fd, WEFT_IOC_ATTACH, attach)) {
		err = errno == ENOTTY ? -EPROTONOSUPPORT : -errno;
		close(fd);
		return err;
	}
	VALGRIND_MAKE_MEM_DEFINED(attach->map, attach->map_size);
	*device = (struct device){
		.fd = fd,
		.job = attach->ptag,
		.node = attach->node,
		.ctl = wl_pointer(attach->map),
		.bell = wl_pointer(attach->map + attach->bell_offset),
		.map_size = attach->map_size,
		.sq.bytes = wl_pointer(attach->map + attach->sq_offset),
		.sq.mask = attach->sq_size - 1,
		.sq.limit = attach->sq_size,
		.rx.bytes = wl_pointer(attach->map + attach->rx_offset),
		.rx.mask = attach->rx_size - 1,
		.cq.entries = wl_pointer(attach->map + attach->cq_offset),
		.cq.mask = attach->cq_entries - 1,
	};
	return 0;
}

static int explain(int err, uint32_t job)
{
	struct weft_node_info info = {};

	if (err == -ENODEV)
		wl_log(WL_LOG_ERROR, "there is no " WEFT_DEVICE "; load the module: modprobe weft");
	else if (err == -EACCES && wl_node_info(&info) == -EACCES)
		wl_log(WL_LOG_ERROR, WEFT_DEVICE " is closed to this user; see 'weftctl doctor'");
	else if (err == -EACCES && info.kept_to)
		wl_log(WL_LOG_ERROR,
		       "this process's cgroup keeps it to job %u, so it cannot use %u",
		       info.kept_to, job);
	else if (err == -EACCES)
		wl_log(WL_LOG_ERROR, "user %u is not in job %u", geteuid(), job);
	else if (err == -EPROTONOSUPPORT)
		wl_log(WL_LOG_ERROR,
		       "the module is not of this library's version; update and reload it");
	else if (err == -ENOENT)
		wl_log(WL_LOG_ERROR, "there is no job %u on this node", job);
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
	return choose_job(attr, &attach->ptag) ?:
	       explain(wl_device_attach(device, attach), attach->ptag);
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

bool wl_shortage(struct device *device, int err)
{
	if (err != -EDQUOT || load_relaxed(&device->ctl->quota_hit) != WEFT_QUOTA_BYTES)
		return err == -ENOMEM;
	if (!device->quota_logged)
		wl_log(WL_LOG_ERROR, "job %u waits for its quota of bytes; see 'weftctl job list'",
		       device->job);
	device->quota_logged = true;
	return true;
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

int wl_vc_call(const struct device *device, unsigned long command, uint32_t vc, uint32_t flags)
{
	struct weft_vc_handle args = { .vc = vc, .flags = flags };

	return wl_ioctl(device, command, &args);
}

static uint64_t export_iov(struct weft_iov *to, const struct iovec *iov, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		to[i] = (struct weft_iov){ (uintptr_t)iov[i].iov_base, iov[i].iov_len };
	return (uintptr_t)to;
}

int wl_vc_send(const struct device *device, uint32_t vc, const struct iovec *iov,
	       unsigned int count, uint16_t flags, uint64_t cookie)
{
	struct weft_iov vector[WEFT_IOV_MAX];
	struct weft_vc_send args = {
		.vc = vc,
		.flags = flags,
		.iov_count = count,
		.iov = export_iov(vector, iov, count),
		.cookie = cookie,
	};

	return wl_ioctl(device, WEFT_IOC_VC_SEND, &args);
}

int wl_reg(const struct device *device, const struct iovec *iov, unsigned int count,
	   uint32_t flags, uint64_t base, uint64_t *key)
{
	struct weft_iov vector[WEFT_IOV_MAX];
	struct weft_mr_spec args = {
		.iov = export_iov(vector, iov, count),
		.iov_count = count,
		.flags = flags,
		.base = base,
		.key = flags & WEFT_MR_KEY ? *key : 0,
	};
	int err = wl_ioctl(device, WEFT_IOC_MR_REG, &args);

	if (!err)
		*key = args.key;
	return err;
}

int wl_dereg(const struct device *device, uint64_t key)
{
	struct weft_mr_key args = { .key = key };

	return wl_ioctl(device, WEFT_IOC_MR_CLOSE, &args);
}
