/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The open file: attaching it, calling it, and saying what went wrong. */
#ifndef LIB_DEVICE_H
#define LIB_DEVICE_H

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/weft.h"
#include "uapi/weft_admin.h"
#include "util.h"

#define DOMAIN_FLAGS	(WEFT_DOMAIN_UNLOCKED | WEFT_DOMAIN_AUTO | WEFT_DOMAIN_JOB)

struct device {
	int fd;
	uint32_t job;
	uint64_t node;
	struct weft_ctl *ctl;	/* the start of the mapping */
	size_t map_size;
	bool syncs;		/* fsync(2) reaches the module */
};

/* @attach has the queues' sizes, and gets their offsets. */
int wl_device_open(struct device *device, const struct weft_domain_attr *attr,
		   struct weft_attach *attach);
void wl_device_close(struct device *device);

static inline int wl_ioctl(const struct device *device, unsigned long command, void *arg)
{
	return ioctl(device->fd, command, arg) ? -errno : 0;
}

/* libc's would be a point of cancellation, with the domain's lock held. */
static inline int wl_fsync(const struct device *device)
{
	return syscall(SYS_fsync, device->fd) ? -errno : 0;
}

/* For a call whose failure the caller will not try to mend: EDQUOT is logged. */
int wl_call(const struct device *device, unsigned long command, void *arg);
void wl_log_quota(const struct device *device);

int wl_ids_alloc(const struct device *device, uint32_t *base, uint32_t count);
int wl_ids_free(const struct device *device, uint32_t base, uint32_t count);

/* Reads the settings of the calling thread's node. */
int wl_node_info(struct weft_node_info *info);

/* The ABI carries addresses as integers. */
static inline void *wl_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;	/* NOLINT(performance-no-int-to-ptr) */
}

static inline void wl_iov_export(struct weft_iov *to, const struct iovec *iov, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		to[i] = (struct weft_iov){
			.base = (uintptr_t)iov[i].iov_base,
			.len = iov[i].iov_len,
		};
}

static inline struct weft_addr wl_addr(const struct weft_name *name)
{
	struct weft_addr addr = { .id = name->id };

	memcpy(addr.ip, name->ip, sizeof(addr.ip));
	return addr;
}

static inline struct weft_name wl_name(const uint8_t ip[16], uint32_t id)
{
	struct weft_name name = { .id = id };

	memcpy(name.ip, ip, sizeof(name.ip));
	return name;
}

bool wl_ip_is_v4(const uint8_t ip[16]);
bool wl_ip_is_any(const uint8_t ip[16]);
bool wl_ip_is_loopback(const uint8_t ip[16]);
bool wl_ip_is_link_local(const uint8_t ip[16]);
/* Whether @name could be an endpoint's */
bool wl_name_valid(const struct weft_name *name);

enum log_level {
	WL_LOG_NONE,
	WL_LOG_ERROR,
	WL_LOG_DEBUG,
};

void wl_log(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif /* LIB_DEVICE_H */
