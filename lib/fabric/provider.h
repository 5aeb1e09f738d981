/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The libfabric provider's objects, apart from endpoints (ep.h). A message goes
 * through send.c, libweft, recv.c and cq.c.
 *
 * Whatever belongs to a domain is guarded by libweft's lock of that domain,
 * which costs nothing under FI_THREAD_DOMAIN. Event queues have their own.
 *
 * One binary serves libfabric 1.17 and 2.x. So it touches only the fields that
 * 1.17 has, and leaves allocating a fi_info to the core.
 */
#ifndef FABRIC_PROVIDER_H
#define FABRIC_PROVIDER_H

#include <errno.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "list.h"
#include "weft.h"

#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)
#define wf_inline		__always_inline
#define wf_noinline		__attribute__((noinline))
/* The link takes libweft's fast path into the function, fitted to its constant arguments. */
#define wf_hot			__attribute__((flatten))

#define wf_warn(subsystem, ...)	FI_WARN(&wf_provider, FI_LOG_##subsystem, __VA_ARGS__)
#define wf_note(subsystem, ...)	FI_INFO(&wf_provider, FI_LOG_##subsystem, __VA_ARGS__)

#define WF_EP_STREAM		((enum fi_ep_type)4)	/* FI_EP_SOCK_STREAM, which 2.x lacks */
#define WF_CONTEXTS_MAX		32	/* of each direction, in a scalable endpoint */
#define WF_CM_DATA_MAX		256
#define WF_DGRAM_MAX		65536
#define WF_QUEUE_DEFAULT	16384

#define WF_TX_OP_FLAGS	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
			 FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define WF_RX_OP_FLAGS	(FI_COMPLETION | FI_MULTI_RECV)

/* provider.c */

struct wf_settings {
	size_t held_soft;
	size_t held_hard;
	int auto_progress;
};

struct wf_fabric {
	struct fid_fabric fid;
	atomic_uint users;
	struct fid *lapsed;	/* chained by their contexts */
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

/* nosys.c */

int wf_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int wf_no_control(struct fid *fid, int command, void *arg);
int wf_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
ssize_t wf_no_cancel(fid_t fid, void *context);
int wf_no_tx_ctx(struct fid_ep *sep, int index, struct fi_tx_attr *attr, struct fid_ep **ep,
		 void *context);
int wf_no_rx_ctx(struct fid_ep *sep, int index, struct fi_rx_attr *attr, struct fid_ep **ep,
		 void *context);
ssize_t wf_no_size_left(struct fid_ep *ep);
int wf_no_setopt(fid_t fid, int level, int name, const void *value, size_t len);
int wf_no_getpeer(struct fid_ep *ep, void *addr, size_t *len);
int wf_no_connect(struct fid_ep *ep, const void *addr, const void *data, size_t len);
int wf_no_listen(struct fid_pep *pep);
int wf_no_accept(struct fid_ep *ep, const void *data, size_t len);
int wf_no_reject(struct fid_pep *pep, fid_t handle, const void *data, size_t len);
int wf_no_shutdown(struct fid_ep *ep, uint64_t flags);
int wf_no_join(struct fid_ep *ep, const void *addr, uint64_t flags, struct fid_mc **mc,
	       void *context);
extern struct fi_ops_collective wf_no_collective_ops;

#define WF_FID_OPS(close_fn, bind_fn, control_fn) {	\
	.size = offsetof(struct fi_ops, tostr),		\
	.close = close_fn,				\
	.bind = bind_fn,				\
	.control = control_fn,				\
	.ops_open = wf_no_ops_open,			\
}

static inline void wf_fid_init(struct fid *fid, size_t fclass, struct fi_ops *ops, void *context)
{
	fid->fclass = fclass;
	fid->context = context;
	fid->ops = ops;
}

/* addr.c */

bool wf_name_is_ipv4(const struct weft_name *name);
/* Whether its IP address is 0.0.0.0 or :: */
bool wf_name_is_any(const struct weft_name *name);
/* 0 for a family that weft does not have */
size_t wf_addr_len(const void *addr);
int wf_addr_parse(const void *addr, size_t len, struct weft_name *name);
/* As fi_getname(): copies what fits, and stores the whole length. */
int wf_addr_copy_out(const struct weft_name *name, void *addr, size_t *len);
/* Replaces an address in a fi_info. */
int wf_addr_store(const struct weft_name *name, void **addr, size_t *len);
/* @node may be NULL, for the wildcard address, or a string from fi_av_straddr(). */
int wf_addr_resolve(const char *node, const char *service, int family, uint64_t flags,
		    struct weft_name *name);
const char *wf_addr_format(const void *addr, char *buf, size_t *len);

/* info.c and offer.c */

int wf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info);
/* Everything but addresses and names. -FI_ENODATA: @hints cannot be met with @type. */
int wf_offer(uint32_t version, enum fi_ep_type type, const struct fi_info *hints,
	     struct fi_info **info);

/* domain.c */

struct wf_domain {
	struct fid_domain fid;
	struct weft_domain *weft;
	struct wf_fabric *fabric;
	struct wf_eq *mr_eq;	/* set if registration reports by events */
	struct wf_eq *eq;
	struct weft_name name;	/* of its interface */
	atomic_uint users;
	uint32_t job;
	uint32_t flags;		/* WEFT_DOMAIN_* */
	int mr_mode;
};

int wf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		   void *context);
/* Opens libweft's domain in the job, and with the progress, that @info asks for. */
int wf_domain_attach(const struct fi_info *info, uint32_t *flags, struct weft_domain **weft);
/* Whether an endpoint or a region with this key can live in @domain */
bool wf_domain_has_key(const struct wf_domain *domain, const uint8_t *key, size_t size);

/* av.c */

struct wf_av_entry {
	struct weft_name name;
	bool used;
};

struct wf_av {
	struct fid_av fid;
	struct wf_domain *domain;
	struct wf_eq *eq;
	struct wf_av_entry *entries;
	size_t count;		/* entries that have ever been used */
	size_t room;
	size_t first_free;	/* none below it is free */
	struct wf_link eps;	/* the enabled endpoints that use it */
	atomic_uint users;
	unsigned int rx_ctx_bits;
	uint64_t flags;
};

int wf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
	       void *context);

static inline bool wf_av_has(const struct wf_av *av, fi_addr_t addr)
{
	return addr < av->count && av->entries[addr].used;
}

/* Undoes fi_rx_addr(). */
static inline fi_addr_t wf_av_without_context(const struct wf_av *av, fi_addr_t addr)
{
	return addr & (UINT64_MAX >> av->rx_ctx_bits);
}

/* cq.c */

struct wf_cq {
	struct fid_cq fid;
	struct weft_cq *weft;
	struct weft_domain *weft_domain;
	struct wf_domain *domain;
	size_t entry_size;
	enum fi_wait_obj wait_obj;
	atomic_uint users;
};

int wf_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context);

/* counter.c */

struct wf_counter {
	struct fid_cntr fid;
	struct weft_counter *weft;
	struct wf_domain *domain;
	atomic_ullong last_read;
	enum fi_wait_obj wait_obj;
	atomic_uint users;
};

int wf_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		    void *context);

/* wait.c */

int wf_wait_check(enum fi_wait_obj wait_obj);
/* Answers FI_GETWAIT and FI_GETWAITOBJ. @fd may be a negative errno. */
int wf_wait_control(enum fi_wait_obj wait_obj, int fd, int command, void *arg);
int wf_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
/* A negative @timeout_ms is for ever, and so is what wf_time_left() makes of it. */
int64_t wf_deadline(int timeout_ms);
int wf_time_left(int64_t deadline);

/* eq.c */

struct wf_eq;

/* What an event queue reports. */
struct wf_event {
	uint32_t type;		/* FI_CONNREQ ... */
	int status;		/* a negative errno makes it an error */
	struct fid *fid;
	void *context;
	uint64_t value;
	struct fi_info *info;	/* the queue's, once it has been pushed */
	const void *data;
	size_t len;
};

int wf_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
	       void *context);
/* Returns NULL if @fid is no event queue. */
struct wf_eq *wf_eq_get(struct fid *fid);
/* @eq may be NULL. */
void wf_eq_put(struct wf_eq *eq);
struct fid *wf_eq_fid(struct wf_eq *eq);
int wf_eq_push(struct wf_eq *eq, const struct wf_event *event);
/* Drops the unread events of an object that is closing. */
void wf_eq_forget(struct wf_eq *eq, const struct fid *fid);
/* While it is watched, reading @eq makes progress in @weft. Not under that domain's lock. */
int wf_eq_watch(struct wf_eq *eq, struct weft_domain *weft, uint32_t domain_flags);
void wf_eq_unwatch(struct wf_eq *eq, struct weft_domain *weft);
int wf_eq_trywait(struct fid *fid);

/* mr.c */

extern struct fi_ops_mr wf_mr_ops;

/* atomic.c */

int wf_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags);

/* ep.c, scalable.c and listen.c */

int wf_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);
int wf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context);
int wf_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		     void *context);

/* stream.c */

static inline bool wf_is_stream(const struct fi_info *info)
{
	return info && info->ep_attr && info->ep_attr->type == WF_EP_STREAM;
}

int wf_stream_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   void *context);
int wf_stream_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			    void *context);

#endif /* FABRIC_PROVIDER_H */
