// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Wait objects, which are always file descriptors. */
#include <time.h>

#include "provider.h"

int wf_wait_check(enum fi_wait_obj wait_obj)
{
	switch (wait_obj) {
	case FI_WAIT_NONE:
	case FI_WAIT_UNSPEC:
	case FI_WAIT_FD:
	case FI_WAIT_YIELD:
		return 0;
	default:
		return -FI_ENOSYS;
	}
}

int wf_wait_control(enum fi_wait_obj wait_obj, int fd, int command, void *arg)
{
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = wait_obj == FI_WAIT_UNSPEC ? FI_WAIT_FD : wait_obj;
		return 0;
	}
	if (wait_obj == FI_WAIT_NONE || wait_obj == FI_WAIT_YIELD)
		return -FI_ENODATA;
	if (fd < 0)
		return fd;
	*(int *)arg = fd;
	return 0;
}

static int trywait(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return weft_cq_trywait(container_of(fid, struct wf_cq, fid.fid)->weft);
	case FI_CLASS_CNTR:
		return weft_counter_trywait(container_of(fid, struct wf_counter, fid.fid)->weft);
	case FI_CLASS_EQ:
		return wf_eq_trywait(fid);
	default:
		return -FI_EINVAL;
	}
}

int wf_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; !err && i < count; i++)
		err = trywait(fids[i]);
	return err;
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int64_t wf_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? -1 : now_ns() + timeout_ms * 1000000LL;
}

int wf_time_left(int64_t deadline)
{
	int64_t left = deadline - now_ns();

	if (deadline < 0)
		return -1;
	return left > 0 ? (int)((left + 999999) / 1000000) : 0;
}
