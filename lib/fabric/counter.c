// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Counters, which are libweft's. */
#include "provider.h"

static struct wf_counter *counter_of(struct fid_cntr *fid)
{
	return container_of(fid, struct wf_counter, fid);
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	struct wf_counter *counter = counter_of(fid);
	uint64_t value = 0;

	weft_counter_read(counter->weft, &value, NULL);
	if (atomic_load_explicit(&counter->last_read, memory_order_relaxed) == value)
		weft_relax(counter->domain->weft);
	else
		atomic_store_explicit(&counter->last_read, value, memory_order_relaxed);
	return value;
}

static uint64_t counter_readerr(struct fid_cntr *fid)
{
	uint64_t errors = 0;

	weft_counter_read(counter_of(fid)->weft, NULL, &errors);
	return errors;
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_add(counter_of(fid)->weft, value, 0);
}

static int counter_adderr(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_add(counter_of(fid)->weft, 0, value);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_set(counter_of(fid)->weft, &value, NULL);
}

static int counter_seterr(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_set(counter_of(fid)->weft, NULL, &value);
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	int64_t deadline = wf_deadline(timeout);
	int err = weft_counter_wait(counter_of(fid)->weft, threshold, timeout);

	/* Callers take anything but success and a timeout for a failed operation. */
	while (err == -EINTR)
		err = weft_counter_wait(counter_of(fid)->weft, threshold, wf_time_left(deadline));
	return err == -EIO ? -FI_EAVAIL : err;
}

static int counter_control(struct fid *fid, int command, void *arg)
{
	struct wf_counter *counter = container_of(fid, struct wf_counter, fid.fid);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	return wf_wait_control(counter->wait_obj, weft_counter_fd(counter->weft), command, arg);
}

static int counter_close(struct fid *fid)
{
	struct wf_counter *counter = container_of(fid, struct wf_counter, fid.fid);
	int err = counter->users ? -FI_EBUSY : weft_counter_close(counter->weft);

	if (err)
		return err;
	counter->domain->users--;
	free(counter);
	return 0;
}

static struct fi_ops counter_fid_ops = WF_FID_OPS(counter_close, wf_no_bind, counter_control);

static struct fi_ops_cntr counter_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = counter_read,
	.readerr = counter_readerr,
	.add = counter_add,
	.set = counter_set,
	.wait = counter_wait,
	.adderr = counter_adderr,
	.seterr = counter_seterr,
};

int wf_counter_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **out,
		    void *context)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid);
	struct wf_counter *counter;
	int err;

	if (!attr || attr->flags)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP || wf_wait_check(attr->wait_obj))
		return -FI_ENOSYS;
	counter = calloc(1, sizeof(*counter));
	err = counter ? weft_counter_open(domain->weft, &counter->weft) : -FI_ENOMEM;
	if (err) {
		free(counter);
		return err;
	}
	counter->domain = domain;
	counter->wait_obj = attr->wait_obj;
	domain->users++;
	wf_fid_init(&counter->fid.fid, FI_CLASS_CNTR, &counter_fid_ops, context);
	counter->fid.ops = &counter_ops;
	*out = &counter->fid;
	return 0;
}
