/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What every part of the provider uses: the log, errors, refusals and wait objects. */
#ifndef LIB_FABRIC_PROVIDER_H
#define LIB_FABRIC_PROVIDER_H

#include "fabric/objects.h"

#define wf_warn(subsystem, ...)	FI_WARN(&wf_provider, FI_LOG_##subsystem, __VA_ARGS__)
#define wf_note(subsystem, ...)	FI_INFO(&wf_provider, FI_LOG_##subsystem, __VA_ARGS__)

struct wf_settings {
	size_t held_soft;
	size_t held_hard;
	int auto_progress;
};

extern struct fi_provider wf_provider;
extern struct wf_settings wf_settings;

/* Frees a request's @handle, which starts its allocation, once no fi_info can name it. */
void wf_fabric_lapse(struct wf_fabric *fabric, struct fid *handle);
/* Says what the user can do about an error of weft_probe() or weft_domain_open(). */
const char *wf_explain(int error);
/* The positive libfabric code for a negative errno of libweft */
int wf_errno(int status);
/* For fi_cq_strerror() and fi_eq_strerror() */
const char *wf_strerror(int prov_errno, char *buf, size_t len);

/* The WEFT_WITH_DSCP() for a traffic class, or 0 if it is unspecified or unknown */
uint32_t wf_dscp(uint32_t tclass);
/* Opens libweft's domain in the job, and with the progress, that @info asks for. */
int wf_domain_attach(const struct fi_info *info, uint32_t *flags, struct weft_domain **weft);
/* Whether an endpoint or a region with this key can live in @domain */
bool wf_domain_has_key(const struct wf_domain *domain, const uint8_t *key, size_t size);

/*
 * libfabric's inline wrappers call through most slots without looking, so each needs a
 * function. This one refuses, in any slot that returns an int or a ssize_t: it reads no
 * argument, and every ABI of Linux returns both types in the same register.
 */
ssize_t wf_nosys(void);
#define WF_NOSYS	((void *)wf_nosys)

/* Stands for a whole table of tagged, RMA or collective calls */
extern struct wf_no_ops {
	size_t size;
	typeof(wf_nosys) *slots[10];
} wf_no_ops;

int wf_no_setopt(fid_t fid, int level, int name, const void *value, size_t len);

#define WF_FID_OPS(close_fn, bind_fn, control_fn) {	\
	.size = offsetof(struct fi_ops, tostr),		\
	.close = (close_fn),				\
	.bind = (bind_fn),				\
	.control = (control_fn),			\
	.ops_open = WF_NOSYS,			\
}

#define WF_EP_OPS(cancel_fn, getopt_fn, setopt_fn, tx_ctx_fn, rx_ctx_fn) {	\
	.size = sizeof(struct fi_ops_ep),	\
	.cancel = (cancel_fn),			\
	.getopt = (getopt_fn),			\
	.setopt = (setopt_fn),			\
	.tx_ctx = (tx_ctx_fn),			\
	.rx_ctx = (rx_ctx_fn),			\
	.rx_size_left = WF_NOSYS,		\
	.tx_size_left = WF_NOSYS,		\
}

static inline void wf_fid_init(struct fid *fid, size_t fclass, struct fi_ops *ops, void *context)
{
	fid->fclass = fclass;
	fid->context = context;
	fid->ops = ops;
}

/* Answers a fi_getopt() with @size. */
int wf_get_size(size_t size, void *value, size_t *len);

/* Wait objects are always file descriptors. */
int wf_wait_check(enum fi_wait_obj wait_obj);
/* Answers FI_GETWAIT and FI_GETWAITOBJ. @fd may be a negative errno. */
int wf_wait_control(enum fi_wait_obj wait_obj, int fd, int command, void *arg);

#endif /* LIB_FABRIC_PROVIDER_H */
