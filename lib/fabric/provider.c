// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The entry point, the settings and the fabric object. */
#include <stdio.h>

#include "provider.h"

struct wf_settings wf_settings;

const char *wf_explain(int error)
{
	switch (-error) {
	case ENODEV:
		return "the weft module is not loaded; run 'modprobe weft'";
	case EACCES:
		return "this user may not open /dev/weft, or is not one of the job's users";
	case EPROTONOSUPPORT:
		return "the weft module is too old for this provider; upgrade and reload it";
	case ENOENT:
		return "no such job; check WEFT_JOB or the authorization key";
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

static struct fi_ops lapsed_fid_ops = WF_FID_OPS(lapsed_close, wf_no_bind, wf_no_control);

void wf_fabric_lapse(struct wf_fabric *fabric, struct fid *handle)
{
	wf_fid_init(handle, FI_CLASS_UNSPEC, &lapsed_fid_ops, NULL);
	handle->context = __atomic_exchange_n(&fabric->lapsed, handle, __ATOMIC_RELAXED);
}

static int fabric_close(struct fid *fid)
{
	struct wf_fabric *fabric = container_of(fid, struct wf_fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	for (struct fid *handle = fabric->lapsed, *next; handle; handle = next) {
		next = handle->context;
		free(handle);
	}
	free(fabric);
	return 0;
}

static int no_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
			struct fid_wait **waitset)
{
	return -FI_ENOSYS;
}

static struct fi_ops fabric_fid_ops = WF_FID_OPS(fabric_close, wf_no_bind, wf_no_control);

static struct fi_ops_fabric fabric_ops = {
	.size = offsetof(struct fi_ops_fabric, domain2),
	.domain = wf_domain_open,
	.passive_ep = wf_listener_open,
	.eq_open = wf_eq_open,
	.wait_open = no_wait_open,
	.trywait = wf_trywait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct wf_fabric *fabric;

	if (attr->name && strcmp(attr->name, wf_provider.name))
		return -FI_ENODATA;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	wf_fid_init(&fabric->fid.fid, FI_CLASS_FABRIC, &fabric_fid_ops, context);
	fabric->fid.ops = &fabric_ops;
	fabric->fid.api_version = attr->api_version;
	*out = &fabric->fid;
	return 0;
}

static void cleanup(void)
{
}

struct fi_provider wf_provider = {
	.version = FI_VERSION(1, 0),
	.name = "weft",
	.getinfo = wf_getinfo,
	.fabric = fabric_open,
	.cleanup = cleanup,
};

static void read_settings(void)
{
	fi_param_define(&wf_provider, "held_soft", FI_PARAM_SIZE_T,
			"Bytes of unexpected messages in a domain above which senders keep their payload until it is asked for (default: %zu)",
			WEFT_HELD_SOFT_DEFAULT);
	fi_param_define(&wf_provider, "held_hard", FI_PARAM_SIZE_T,
			"Bytes of unexpected messages at which a domain takes in no more (default: %zu)",
			WEFT_HELD_HARD_DEFAULT);
	fi_param_define(&wf_provider, "auto_progress", FI_PARAM_BOOL,
			"Give every domain a progress thread, whatever the program asks for (default: no)");
	fi_param_get(&wf_provider, "held_soft", &wf_settings.held_soft);
	fi_param_get(&wf_provider, "held_hard", &wf_settings.held_hard);
	fi_param_get(&wf_provider, "auto_progress", &wf_settings.auto_progress);
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	/* The core passes over a provider that is older than the version asked for. */
	wf_provider.fi_version = fi_version();
	read_settings();
	return &wf_provider;
}
