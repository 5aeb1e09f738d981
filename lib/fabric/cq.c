// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Completion queues and counters. libweft's entries are converted where they lie: an
 * operation's user word holds the flags that its completion is to have.
 */
#include "fabric/addr.h"
#include "fabric/av_table.h"
#include "fabric/cq.h"
#include "fabric/peer.h"
#include "fabric/provider.h"

static struct wf_cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct wf_cq, fid);
}

static wl_inline uint64_t entry_flags(const struct weft_completion *entry)
{
	return entry->user ?: FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
}

/* Each format is a prefix of the tagged one. */
static wl_inline void convert(void *to, const struct weft_completion *entry, size_t size)
{
	((struct fi_cq_entry *)to)->op_context = entry->context;
	if (size < sizeof(struct fi_cq_msg_entry))
		return;
	((struct fi_cq_msg_entry *)to)->flags = entry_flags(entry);
	((struct fi_cq_msg_entry *)to)->len = entry->len;
	if (size < sizeof(struct fi_cq_data_entry))
		return;
	((struct fi_cq_data_entry *)to)->buf = entry->buf;
	((struct fi_cq_data_entry *)to)->data = entry->data;
	if (size == sizeof(struct fi_cq_tagged_entry))
		((struct fi_cq_tagged_entry *)to)->tag = entry->tag;
}

static bool is_gap(const struct weft_completion *entry)
{
	return entry->event == WEFT_EV_SEND_GAP || entry->event == WEFT_EV_RECV_GAP;
}

/* Whether a success is to be an error, for its source. Once a read has said so, it stays one. */
static wl_inline bool is_from_stranger(const struct wf_cq *cq, const struct weft_completion *entry)
{
	return unlikely(cq->checks_sources) &&
	       (entry->event == WEFT_EV_RECV || entry->event == WEFT_EV_REMOTE_WRITE) &&
	       (cq->stranger || wf_peer_is_stranger(entry->peer));
}

static wl_inline bool is_error(const struct wf_cq *cq, const struct weft_completion *entry)
{
	return unlikely(entry->status) || is_from_stranger(cq, entry);
}

/* Another process may have inserted a sender. That can add entries, and so move them all. */
static wl_noinline int refresh_sources(struct wf_cq *cq, const struct weft_completion **entry,
				       int ready)
{
	int err = 0;

	wf_list_for_each(link, &cq->domain->named_avs)
		err = err ?: wf_av_refresh(container_of(link, struct wf_av, link));
	return err ?: (int)min_size(ready, weft_cq_peek(cq->weft, entry));
}

static wl_inline int peek(struct wf_cq *cq, const struct weft_completion **entry, bool sources)
{
	int ready = weft_cq_peek(cq->weft, entry);

	if (ready > 0 && (sources || unlikely(cq->checks_sources)) &&
	    unlikely(!wf_list_empty(&cq->domain->named_avs)))
		return refresh_sources(cq, entry, ready);
	return ready;
}

/*
 * What a read returns for an error entry. A gap's has no context, on which Open MPI's
 * mtl/ofi crashes. An error of the read itself makes it abort with a message.
 */
static wl_noinline ssize_t announce(struct wf_cq *cq, const struct weft_completion *entry)
{
	cq->stranger = !entry->status;
	if (!is_gap(entry) || cq->announced || !opal_progress)
		return -FI_EAVAIL;
	cq->announced = true;
	return -wf_errno(entry->status);
}

static wl_inline ssize_t take(struct wf_cq *cq, char *buf, size_t count, fi_addr_t *sources,
			      size_t size)
{
	struct weft_domain *domain = cq->weft_domain;
	const struct weft_completion *entry;
	size_t taken = 0;
	int ready;

	weft_lock(domain);
	if (unlikely(!count))
		weft_progress(domain);
	ready = peek(cq, &entry, sources);
	if (ready <= 0) {
		weft_unlock(domain);
		weft_relax(domain);
		return ready ?: -FI_EAGAIN;
	}
	if (count > (size_t)ready)
		count = ready;
	for (; taken < count && !is_error(cq, entry); taken++, entry++, buf += size) {
		convert(buf, entry, size);
		if (sources)
			sources[taken] = wf_peer_addr(entry);
	}
	if (likely(taken))
		weft_cq_release(cq->weft, taken);
	else if (is_error(cq, entry))
		taken = announce(cq, entry);
	weft_unlock(domain);
	return taken;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	return take(cq_of(fid), buf, count, sources, cq_of(fid)->entry_size);
}

static wl_hot ssize_t cq_read_context(struct fid_cq *fid, void *buf, size_t count)
{
	return take(cq_of(fid), buf, count, NULL, sizeof(struct fi_cq_entry));
}

static wl_hot ssize_t cq_read_msg(struct fid_cq *fid, void *buf, size_t count)
{
	return take(cq_of(fid), buf, count, NULL, sizeof(struct fi_cq_msg_entry));
}

static wl_hot ssize_t cq_read_data(struct fid_cq *fid, void *buf, size_t count)
{
	return take(cq_of(fid), buf, count, NULL, sizeof(struct fi_cq_data_entry));
}

static wl_hot ssize_t cq_read_tagged(struct fid_cq *fid, void *buf, size_t count)
{
	return take(cq_of(fid), buf, count, NULL, sizeof(struct fi_cq_tagged_entry));
}

static void convert_error(struct fi_cq_err_entry *to, const struct weft_completion *entry)
{
	bool truncated = entry->status == -EMSGSIZE && entry->event == WEFT_EV_RECV;

	convert(to, entry, sizeof(struct fi_cq_tagged_entry));
	if (is_gap(entry))
		to->flags = entry->event == WEFT_EV_SEND_GAP ? FI_SEND : FI_RECV;
	to->olen = truncated ? entry->lost : 0;
	to->err = truncated ? FI_ETRUNC : wf_errno(entry->status);
	to->prov_errno = -entry->status;
}

/*
 * Gives @source, which may be empty, in the caller's buffer if there is one. The caller's entry
 * is as long as its API version made it, not as the header here.
 */
static void give_error_data(struct fi_cq_err_entry *to, struct wf_addr *source, uint32_t version)
{
	if (version < FI_VERSION(1, 5) || !to->err_data_size) {
		to->err_data = source->len ? source->bytes : NULL;
		if (version >= FI_VERSION(1, 5))
			to->err_data_size = source->len;
	} else {
		size_t len = to->err_data_size;

		wf_addr_give(source, to->err_data, &len);
		to->err_data_size = min_size(len, to->err_data_size);
	}
}

static void log_error(const struct weft_completion *entry)
{
	char text[WEFT_NAME_STRLEN];
	struct weft_peer_info peer;

	if (entry->status == -EMSGSIZE || entry->status == -ECANCELED || !entry->peer ||
	    weft_peer_query(entry->peer, &peer))
		return;
	wf_warn(CQ, "%s: %s\n", weft_name_format(&peer.name, text),
		wf_strerror(-entry->status, NULL, 0));
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *buf, uint64_t flags)
{
	const struct weft_completion *entry;
	struct wf_cq *cq = cq_of(fid);
	struct weft_completion copy;
	bool found;

	weft_lock(cq->weft_domain);
	found = peek(cq, &entry, false) > 0 && is_error(cq, entry);
	if (found) {
		copy = *entry;
		cq->announced = false;
		cq->stranger = false;
		cq->source.len = 0;
		weft_cq_release(cq->weft, 1);
		if (copy.status)
			log_error(&copy);
		else if (copy.peer)
			wf_peer_describe(copy.peer, &cq->source);
		copy.status = copy.status ?: -EADDRNOTAVAIL;
		convert_error(buf, &copy);
		give_error_data(buf, &cq->source, cq->domain->fabric->fid.api_version);
	}
	return wf_leave(cq->weft_domain, found ? 1 : -FI_EAGAIN);
}

/* A threshold is a hint, which lets this return with the first entry. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *threshold, int timeout)
{
	int64_t deadline = wl_deadline(timeout);
	struct weft_completion none;
	ssize_t ret;

	if (cq_of(fid)->wait_obj == FI_WAIT_NONE)
		return -FI_ENOSYS;
	for (;;) {
		ret = weft_cq_wait(cq_of(fid)->weft, &none, 0, timeout);
		if (ret == -ETIMEDOUT || ret == -ECANCELED || ret == -EINTR)
			return -FI_EAGAIN;
		if (!ret)
			ret = cq_readfrom(fid, buf, count, sources);
		if (ret != -FI_EAGAIN)
			return ret;
		timeout = wl_time_left(deadline);
	}
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *threshold,
			int timeout)
{
	return cq_sreadfrom(fid, buf, count, NULL, threshold, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	return weft_cq_signal(cq_of(fid)->weft);
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *data, char *buf,
			       size_t len)
{
	return wf_strerror(prov_errno, buf, len);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	struct wf_cq *cq = container_of(fid, struct wf_cq, fid.fid);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	return wf_wait_control(cq->wait_obj, weft_cq_fd(cq->weft), command, arg);
}

static int cq_close(struct fid *fid)
{
	struct wf_cq *cq = container_of(fid, struct wf_cq, fid.fid);
	int err = cq->users ? -FI_EBUSY : weft_cq_close(cq->weft);

	if (err)
		return err;
	cq->domain->users--;
	free(cq);
	return 0;
}

#define CQ_OPS(read_fn) {			\
	.size = sizeof(struct fi_ops_cq),	\
	.read = (read_fn),			\
	.readfrom = cq_readfrom,		\
	.readerr = cq_readerr,			\
	.sread = cq_sread,			\
	.sreadfrom = cq_sreadfrom,		\
	.signal = cq_signal,			\
	.strerror = cq_strerror,		\
}

static struct fi_ops cq_fid_ops = WF_FID_OPS(cq_close, WF_NOSYS, cq_control);

static struct {
	size_t size;
	struct fi_ops_cq ops;
} formats[] = {
	[FI_CQ_FORMAT_CONTEXT] = { sizeof(struct fi_cq_entry), CQ_OPS(cq_read_context) },
	[FI_CQ_FORMAT_MSG] = { sizeof(struct fi_cq_msg_entry), CQ_OPS(cq_read_msg) },
	[FI_CQ_FORMAT_DATA] = { sizeof(struct fi_cq_data_entry), CQ_OPS(cq_read_data) },
	[FI_CQ_FORMAT_TAGGED] = { sizeof(struct fi_cq_tagged_entry), CQ_OPS(cq_read_tagged) },
};

/* The size asked for is only a minimum: Open MPI asks for 100, and posts any number. */
int wf_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid);
	struct wf_cq *cq;
	int err;

	if (!attr || (attr->flags & ~FI_AFFINITY) || attr->size > WEFT_CQ_LIMIT_MAX)
		return -FI_EINVAL;
	if (attr->format > FI_CQ_FORMAT_TAGGED || wf_wait_check(attr->wait_obj))
		return -FI_ENOSYS;
	cq = calloc(1, sizeof(*cq));
	err = cq ? weft_cq_open(domain->weft, WEFT_CQ_LIMIT_MAX, &cq->weft) : -FI_ENOMEM;
	if (err) {
		free(cq);
		return err;
	}
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	cq->domain = domain;
	cq->weft_domain = domain->weft;
	cq->entry_size = formats[attr->format].size;
	cq->wait_obj = attr->wait_obj;
	domain->users++;
	wf_fid_init(&cq->fid.fid, FI_CLASS_CQ, &cq_fid_ops, context);
	cq->fid.ops = &formats[attr->format].ops;
	*out = &cq->fid;
	return 0;
}

/* Counters, which are libweft's */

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

/* The program has changed a counter, and need not call again for its triggers to start. */
static int pull_triggers(struct wf_counter *counter, int err)
{
	weft_progress(counter->domain->weft);
	return err;
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
	return pull_triggers(counter_of(fid), weft_counter_add(counter_of(fid)->weft, value, 0));
}

static int counter_adderr(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_add(counter_of(fid)->weft, 0, value);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	return pull_triggers(counter_of(fid),
			     weft_counter_set(counter_of(fid)->weft, &value, NULL));
}

static int counter_seterr(struct fid_cntr *fid, uint64_t value)
{
	return weft_counter_set(counter_of(fid)->weft, NULL, &value);
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	int64_t deadline = wl_deadline(timeout);
	int err = weft_counter_wait(counter_of(fid)->weft, threshold, timeout);

	/* Callers take anything but success and a timeout for a failed operation. */
	while (err == -EINTR)
		err = weft_counter_wait(counter_of(fid)->weft, threshold, wl_time_left(deadline));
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

static struct fi_ops counter_fid_ops = WF_FID_OPS(counter_close, WF_NOSYS, counter_control);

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
