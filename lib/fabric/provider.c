// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What every part of the provider uses: the log, errors, refusals and wait objects. */
#include <rdma/fi_collective.h>
#include <stdio.h>

#include "fabric/provider.h"

struct fi_provider wf_provider = { .version = FI_VERSION(1, 0), .name = "weft" };
struct wf_settings wf_settings;

const char *wf_explain(int error)
{
	switch (-error) {
	case ENODEV:
		return "the weft module is not loaded; run 'modprobe weft'";
	case EACCES:
		return "this user may not open /dev/weft, or is not one of the job's users";
	case EPROTONOSUPPORT:
		return "the weft module is not of this provider's version; upgrade and reload it";
	case ENOENT:
		return "no such job; check WEFT_JOB or the authorization key";
	case ENOSPC:
		return "weft is in use in too many other VRFs of this node";
	case EINVAL:
		return "WEFT_JOB or WEFT_PATH is malformed";
	default:
		return strerror(-error);
	}
}

int wf_errno(int status)
{
	switch (-status) {
	case ENOKEY:
		return FI_EKEYREJECTED;
	case ERANGE:
		return FI_EACCES;
	case EPROTO:
		return FI_EIO;
	case EXDEV:
		return FI_EHOSTUNREACH;
	case EDQUOT:
		return FI_ENOSPC;
	default:
		return -status;
	}
}

static const char *describe(int prov_errno)
{
	switch (prov_errno) {
	case ENOPROTOOPT:
		return "weft is not running on the peer's node; run 'modprobe weft' there";
	case ECONNREFUSED:
		return "the peer refused, or its node has no such endpoint in this job";
	case ECONNRESET:
		return "the peer closed its endpoint or died";
	case ETIMEDOUT:
		return "the peer's node does not answer; try 'weftctl doctor'";
	case EKEYREJECTED:
		return "the peer's node has no cluster key in common; run 'weftctl doctor NODE'";
	case EXDEV:
		return "the path that WEFT_PATH forces does not lead to the peer";
	case ENOKEY:
		return "the target has no region with this key";
	case ERANGE:
		return "the access goes beyond the target's region";
	case EMSGSIZE:
		return "the message is longer than the receive buffer";
	default:
		return fi_strerror(prov_errno);
	}
}

const char *wf_strerror(int prov_errno, char *buf, size_t len)
{
	if (!buf || !len)
		return describe(prov_errno);
	snprintf(buf, len, "%s", describe(prov_errno));
	return buf;
}

static int lapsed_close(struct fid *fid)
{
	return 0;
}

static struct fi_ops lapsed_fid_ops = WF_FID_OPS(lapsed_close, WF_NOSYS, WF_NOSYS);

void wf_fabric_lapse(struct wf_fabric *fabric, struct fid *handle)
{
	wf_fid_init(handle, FI_CLASS_UNSPEC, &lapsed_fid_ops, NULL);
	handle->context = __atomic_exchange_n(&fabric->lapsed, handle, __ATOMIC_RELAXED);
}

static int read_key(const uint8_t *key, size_t size, struct weft_domain_attr *attr)
{
	if (!key || !size)
		return 0;
	if (size != sizeof(attr->job))
		return -FI_EINVAL;
	memcpy(&attr->job, key, size);
	attr->flags |= WEFT_DOMAIN_JOB;
	return 0;
}

uint32_t wf_dscp(uint32_t tclass)
{
	static const uint8_t labels[] = {
		[FI_TC_BEST_EFFORT - FI_TC_LABEL] = 0,
		[FI_TC_LOW_LATENCY - FI_TC_LABEL] = 18,		/* AF21 */
		[FI_TC_DEDICATED_ACCESS - FI_TC_LABEL] = 46,	/* EF */
		[FI_TC_BULK_DATA - FI_TC_LABEL] = 10,		/* AF11 */
		[FI_TC_SCAVENGER - FI_TC_LABEL] = 1,		/* LE */
		[FI_TC_NETWORK_CTRL - FI_TC_LABEL] = 48,	/* CS6 */
	};

	if (tclass - FI_TC_DSCP < 64)
		return WEFT_WITH_DSCP(tclass - FI_TC_DSCP);
	if (tclass - FI_TC_LABEL < ARRAY_SIZE(labels))
		return WEFT_WITH_DSCP(labels[tclass - FI_TC_LABEL]);
	return 0;
}

/* libweft gives a stream no code point but its domain's. */
static uint32_t choose_dscp(const struct fi_info *info)
{
	uint32_t own = wf_is_stream(info) && info->tx_attr ? wf_dscp(info->tx_attr->tclass) : 0;

	return own ?: wf_dscp(info->domain_attr->tclass);
}

static uint32_t choose_flags(const struct fi_info *info)
{
	const struct fi_domain_attr *attr = info->domain_attr;

	if (wf_settings.auto_progress || attr->data_progress == FI_PROGRESS_AUTO ||
	    (wf_is_connected(info) && attr->control_progress == FI_PROGRESS_AUTO))
		return WEFT_DOMAIN_AUTO;
	return 0;
}

int wf_domain_attach(const struct fi_info *info, uint32_t *flags, struct weft_domain **weft)
{
	struct weft_domain_attr attr = {
		.flags = choose_flags(info) | choose_dscp(info),
		.held_soft = wf_settings.held_soft,
		.held_hard = wf_settings.held_hard,
	};
	int err = read_key(info->domain_attr->auth_key, info->domain_attr->auth_key_size, &attr);

	if (!err && !(attr.flags & WEFT_DOMAIN_JOB) && info->ep_attr)
		err = read_key(info->ep_attr->auth_key, info->ep_attr->auth_key_size, &attr);
	if (err)
		return err;
	err = weft_domain_open(&attr, weft);
	if (err) {
		wf_warn(DOMAIN, "cannot open a domain: %s\n", wf_explain(err));
		return -wf_errno(err);
	}
	*flags = attr.flags;
	return 0;
}

bool wf_domain_has_key(const struct wf_domain *domain, const uint8_t *key, size_t size)
{
	if (!key || !size || (size == sizeof(domain->job) && !memcmp(key, &domain->job, size)))
		return true;
	wf_warn(DOMAIN, "a domain is in one job; open another for this authorization key\n");
	return false;
}

ssize_t wf_nosys(void)
{
	return -FI_ENOSYS;
}

int wf_no_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	return -FI_ENOPROTOOPT;
}

struct wf_no_ops wf_no_ops = {
	.size = offsetof(struct fi_ops_collective, barrier2),
	.slots = { [0 ... ARRAY_SIZE(wf_no_ops.slots) - 1] = wf_nosys },
};

int wf_get_size(size_t size, void *value, size_t *len)
{
	size_t room = *len;

	*len = sizeof(size);
	if (room < sizeof(size))
		return -FI_ETOOSMALL;
	memcpy(value, &size, sizeof(size));
	return 0;
}

int wf_wait_check(enum fi_wait_obj wait_obj)
{
	return wait_obj == FI_WAIT_NONE || wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_FD ||
	       wait_obj == FI_WAIT_YIELD ? 0 : -FI_ENOSYS;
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
