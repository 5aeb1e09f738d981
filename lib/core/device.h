/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An open and attached /dev/weft, which is a CDM, and its ioctls. core/queues.h drives
 * the queues that it maps. Nothing here takes a lock or knows what the bytes mean.
 * Calls return 0 or a negative errno.
 */
#ifndef LIB_CORE_DEVICE_H
#define LIB_CORE_DEVICE_H

#include <errno.h>
#include <sys/ioctl.h>

#include "base/name.h"
#include "base/util.h"
#include "uapi/weft_admin.h"
#include "weft.h"

#define DSCP_FLAGS	WEFT_WITH_DSCP(WEFT_DSCP_MAX)
#define DOMAIN_FLAGS	(WEFT_DOMAIN_UNLOCKED | WEFT_DOMAIN_AUTO | WEFT_DOMAIN_JOB | DSCP_FLAGS)

/* Each queue keeps this side's indices privately. A mask is the queue's size less one. */
struct device {
	int fd;
	uint32_t job;
	uint64_t node;
	struct weft_ctl *ctl;	/* the start of the mapping */
	struct weft_bell *bell;
	size_t map_size;
	struct {
		uint8_t *bytes;
		uint32_t mask;
		uint32_t tail;
		uint32_t limit;	/* how far @tail may go, by the head that was last seen */
	} sq;
	struct {
		const uint8_t *bytes;
		uint32_t mask;
		uint64_t head;	/* wide, so that positions can be compared at any distance */
	} rx;
	struct {
		const struct weft_cqe *entries;
		uint32_t mask;
		uint32_t head;
	} cq;
	bool quota_logged;
	bool memory_logged;
};

/* @attach has the job and the queues' sizes, and gets the module's answer. Logs nothing. */
int wl_device_attach(struct device *device, struct weft_attach *attach);
/* The same for the job that @attr or WEFT_JOB chooses. Logs the reason for a failure. */
int wl_device_open(struct device *device, const struct weft_domain_attr *attr,
		   struct weft_attach *attach);
void wl_device_close(struct device *device);

/* Reads the settings of the calling thread's node. */
int wl_node_info(struct weft_node_info *info);

static inline int wl_ioctl(const struct device *device, unsigned long command, void *arg)
{
	return ioctl(device->fd, command, arg) ? -errno : 0;
}

/* For a call whose failure the caller will not try to mend: EDQUOT is logged. */
int wl_call(const struct device *device, unsigned long command, void *arg);
void wl_log_quota(const struct device *device);
/* Whether @err means a lack of memory, which is a reason to try again. Logs the first. */
bool wl_shortage(struct device *device, int err);

int wl_ids_alloc(const struct device *device, uint32_t *base, uint32_t count);
int wl_ids_free(const struct device *device, uint32_t base, uint32_t count);

/* @command is WEFT_IOC_VC_CLOSE, _PAUSE or _WAKE. */
int wl_vc_call(const struct device *device, unsigned long command, uint32_t vc, uint32_t flags);
/* Adds to a wire VC's stream by ioctl. @flags are WEFT_SEND_*. */
int wl_vc_send(const struct device *device, uint32_t vc, const struct iovec *iov,
	       unsigned int count, uint16_t flags, uint64_t cookie);

/* Makes a region or a window. @flags are WEFT_MR_*, and say whether *@key is in or out. */
int wl_reg(const struct device *device, const struct iovec *iov, unsigned int count,
	   uint32_t flags, uint64_t base, uint64_t *key);
int wl_dereg(const struct device *device, uint64_t key);

/* The ABI carries addresses as integers. */
static inline void *wl_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;	/* NOLINT(performance-no-int-to-ptr) */
}

static inline struct weft_addr wl_addr(const struct weft_name *name)
{
	struct weft_addr addr = { .id = name->id };

	memcpy(addr.ip, name->ip, sizeof(addr.ip));
	return addr;
}

/* For weft_id_enable.dscp: what WEFT_WITH_DSCP() has put in @flags, or 0 */
static inline uint32_t wl_dscp(uint32_t flags)
{
	return flags & WEFT_WITH_DSCP(0) ? WEFT_DSCP_SET | (flags >> 16 & WEFT_DSCP_MAX) : 0;
}

static inline bool wl_id_valid(uint32_t id)
{
	return id != WEFT_ID_AUTO && id != WEFT_ID_ANY;
}

/* Whether @name could be an endpoint's */
static inline bool wl_name_valid(const struct weft_name *name)
{
	return name && wl_id_valid(name->id) && !wl_ip_is_any(name->ip) &&
	       !wl_ip_is_link_local(name->ip);
}

#endif /* LIB_CORE_DEVICE_H */
