/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Event queues. */
#ifndef LIB_FABRIC_EQ_H
#define LIB_FABRIC_EQ_H

#include "fabric/objects.h"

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
/*
 * Takes a reference to the queue @fid for *@slot, which must be empty. If @weft is set, reading
 * the queue makes progress there, until wf_eq_unwatch(). Not under that domain's lock.
 */
int wf_eq_bind(struct wf_eq **slot, struct fid *fid, struct weft_domain *weft,
	       uint32_t domain_flags);
void wf_eq_unwatch(struct wf_eq *eq, struct weft_domain *weft);
/* Stops watching @weft, forgets @fid and drops the reference. Any of the three may be NULL. */
void wf_eq_unbind(struct wf_eq *eq, const struct fid *fid, struct weft_domain *weft);
struct fid *wf_eq_fid(struct wf_eq *eq);
int wf_eq_push(struct wf_eq *eq, const struct wf_event *event);
/* Pushes an FI_CONNREQ, after completing its fi_info. Failure frees the fi_info. */
int wf_eq_push_request(struct wf_eq *eq, const struct wf_event *event, struct fid *handle,
		       const struct weft_name *local, const struct weft_name *remote);
/* Drops the unread events of an object that is closing. */
void wf_eq_forget(struct wf_eq *eq, const struct fid *fid);
int wf_eq_trywait(struct fid *fid);

#endif /* LIB_FABRIC_EQ_H */
