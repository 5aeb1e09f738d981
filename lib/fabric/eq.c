// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Event queues. A queue belongs to a fabric and so may serve several domains, in
 * which reading it makes progress. Their callbacks push events. Locks nest:
 *
 *	watch_lock -> a domain's lock -> lock
 */
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric/addr.h"
#include "fabric/eq.h"
#include "fabric/provider.h"

struct entry {
	struct wf_link link;
	struct wf_event event;	/* with no fid if the caller wrote it */
	char data[];
};

struct watch {
	struct wf_link link;
	struct weft_domain *domain;
	unsigned int users;
};

struct wf_eq {
	struct fid_eq fid;
	struct wf_fabric *fabric;
	pthread_mutex_t watch_lock;
	struct wf_link watches;
	pthread_mutex_t lock;
	struct wf_link entries;
	struct entry *last_error;	/* the caller may still be looking at its data */
	int bell;			/* readable while there are entries */
	int epoll;			/* the bell and the watched domains */
	enum fi_wait_obj wait_obj;
	atomic_uint users;
};

static struct wf_eq *eq_of(struct fid_eq *fid)
{
	return container_of(fid, struct wf_eq, fid);
}

struct fid *wf_eq_fid(struct wf_eq *eq)
{
	return &eq->fid.fid;
}

static struct watch *find_watch(struct wf_eq *eq, const struct weft_domain *domain)
{
	wf_list_for_each(link, &eq->watches) {
		if (container_of(link, struct watch, link)->domain == domain)
			return container_of(link, struct watch, link);
	}
	return NULL;
}

static int add_watch(struct wf_eq *eq, struct weft_domain *domain)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd = weft_domain_fd(domain);
	struct watch *watch;

	if (fd < 0)
		return fd;
	watch = malloc(sizeof(*watch));
	if (!watch || epoll_ctl(eq->epoll, EPOLL_CTL_ADD, fd, &event)) {
		free(watch);
		return -FI_ENOMEM;
	}
	watch->domain = domain;
	watch->users = 1;
	wf_list_append(&eq->watches, &watch->link);
	return 0;
}

static void ring(struct wf_eq *eq)
{
	eventfd_write(eq->bell, 1);
}

static int start_watch(struct wf_eq *eq, struct weft_domain *domain)
{
	struct watch *watch;
	int err = 0;

	pthread_mutex_lock(&eq->watch_lock);
	watch = find_watch(eq, domain);
	if (watch)
		watch->users++;
	else
		err = add_watch(eq, domain);
	pthread_mutex_unlock(&eq->watch_lock);
	/* A reader that is already asleep has not armed this domain. */
	ring(eq);
	return err;
}

int wf_eq_bind(struct wf_eq **slot, struct fid *fid, struct weft_domain *weft,
	       uint32_t domain_flags)
{
	struct wf_eq *eq;
	int err;

	if (*slot || !fid || fid->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	eq = container_of(fid, struct wf_eq, fid.fid);
	err = weft && !(domain_flags & WEFT_DOMAIN_AUTO) ? start_watch(eq, weft) : 0;
	if (!err) {
		eq->users++;
		*slot = eq;
	}
	return err;
}

void wf_eq_unwatch(struct wf_eq *eq, struct weft_domain *domain)
{
	struct watch *watch;

	pthread_mutex_lock(&eq->watch_lock);
	watch = find_watch(eq, domain);
	if (watch && !--watch->users) {
		epoll_ctl(eq->epoll, EPOLL_CTL_DEL, weft_domain_fd(domain), NULL);
		wf_list_remove(&watch->link);
		free(watch);
	}
	pthread_mutex_unlock(&eq->watch_lock);
}

int wf_eq_push(struct wf_eq *eq, const struct wf_event *event)
{
	struct entry *entry = malloc(sizeof(*entry) + event->len);

	if (!entry) {
		wf_warn(EQ, "out of memory for an event\n");
		return -FI_ENOMEM;
	}
	entry->event = *event;
	if (event->len)
		memcpy(entry->data, event->data, event->len);
	pthread_mutex_lock(&eq->lock);
	if (wf_list_empty(&eq->entries))
		ring(eq);
	wf_list_append(&eq->entries, &entry->link);
	pthread_mutex_unlock(&eq->lock);
	return 0;
}

int wf_eq_push_request(struct wf_eq *eq, const struct wf_event *event, struct fid *handle,
		       const struct weft_name *local, const struct weft_name *remote)
{
	struct fi_info *info = event->info;
	int err;

	info->handle = handle;
	err = wf_addr_store(local, &info->src_addr, &info->src_addrlen) ?:
	      wf_addr_store(remote, &info->dest_addr, &info->dest_addrlen) ?: wf_eq_push(eq, event);
	if (err) {
		info->handle = NULL;
		fi_freeinfo(info);
	}
	return err;
}

static void drop(struct entry *entry)
{
	wf_list_remove(&entry->link);
	fi_freeinfo(entry->event.info);
	free(entry);
}

void wf_eq_forget(struct wf_eq *eq, const struct fid *fid)
{
	pthread_mutex_lock(&eq->lock);
	wf_list_for_each(link, &eq->entries) {
		if (container_of(link, struct entry, link)->event.fid == fid)
			drop(container_of(link, struct entry, link));
	}
	pthread_mutex_unlock(&eq->lock);
}

void wf_eq_unbind(struct wf_eq *eq, const struct fid *fid, struct weft_domain *weft)
{
	if (!eq)
		return;
	if (weft)
		wf_eq_unwatch(eq, weft);
	if (fid)
		wf_eq_forget(eq, fid);
	eq->users--;
}

static struct entry *oldest(struct wf_eq *eq)
{
	if (wf_list_empty(&eq->entries))
		return NULL;
	return container_of(eq->entries.next, struct entry, link);
}

/* Connection data that does not fit is cut off. */
static ssize_t copy_out(const struct entry *entry, void *buf, size_t len)
{
	const struct wf_event *event = &entry->event;
	struct fi_eq_cm_entry cm = { .fid = event->fid, .info = event->info };
	struct fi_eq_entry plain = { event->fid, event->context, event->value };
	bool is_cm = event->type >= FI_CONNREQ && event->type <= FI_SHUTDOWN;
	size_t head = !event->fid ? 0 : is_cm ? sizeof(cm) : sizeof(plain);

	if (len < (event->fid ? head : event->len))
		return -FI_ETOOSMALL;
	if (len > head + event->len)
		len = head + event->len;
	memcpy(buf, is_cm ? (void *)&cm : (void *)&plain, head);
	memcpy((char *)buf + head, entry->data, len - head);
	return len;
}

static ssize_t take(struct wf_eq *eq, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	struct entry *entry;
	ssize_t ret;

	pthread_mutex_lock(&eq->lock);
	entry = oldest(eq);
	if (!entry)
		ret = -FI_EAGAIN;
	else
		ret = entry->event.status ? -FI_EAVAIL : copy_out(entry, buf, len);
	if (ret >= 0) {
		*type = entry->event.type;
		if (!(flags & FI_PEEK)) {
			entry->event.info = NULL;
			drop(entry);
		}
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static void progress(struct wf_eq *eq)
{
	pthread_mutex_lock(&eq->watch_lock);
	wf_list_for_each(link, &eq->watches) {
		struct weft_domain *domain = container_of(link, struct watch, link)->domain;

		if (!weft_progress(domain))
			weft_relax(domain);
	}
	pthread_mutex_unlock(&eq->watch_lock);
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	ssize_t ret = take(eq_of(fid), type, buf, len, flags);

	if (ret != -FI_EAGAIN)
		return ret;
	progress(eq_of(fid));
	return take(eq_of(fid), type, buf, len, flags);
}

static void copy_error(struct fi_eq_err_entry *to, struct entry *entry, uint32_t version)
{
	const struct wf_event *event = &entry->event;
	bool sized = version >= FI_VERSION(1, 5);
	size_t len = event->len;

	to->fid = event->fid;
	to->context = event->context;
	to->data = event->value;
	to->err = wf_errno(event->status);
	to->prov_errno = -event->status;
	if (sized && to->err_data_size && to->err_data) {
		len = len < to->err_data_size ? len : to->err_data_size;
		memcpy(to->err_data, entry->data, len);
	} else {
		to->err_data = len ? entry->data : NULL;
	}
	if (sized)
		to->err_data_size = len;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *buf, uint64_t flags)
{
	struct wf_eq *eq = eq_of(fid);
	ssize_t ret = -FI_EAGAIN;
	struct entry *entry;

	pthread_mutex_lock(&eq->lock);
	entry = oldest(eq);
	if (entry && entry->event.status) {
		copy_error(buf, entry, eq->fabric->fid.api_version);
		if (!(flags & FI_PEEK)) {
			wf_list_remove(&entry->link);
			free(eq->last_error);
			eq->last_error = entry;
		}
		ret = sizeof(*buf);
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *buf, size_t len,
			uint64_t flags)
{
	struct wf_event event = { .type = type, .data = buf, .len = len };

	if (!buf || !len || len > INT32_MAX)
		return -FI_EINVAL;
	return wf_eq_push(eq_of(fid), &event) ?: (ssize_t)len;
}

int wf_eq_trywait(struct fid *fid)
{
	struct wf_eq *eq = container_of(fid, struct wf_eq, fid.fid);
	eventfd_t rings;
	bool busy;

	pthread_mutex_lock(&eq->lock);
	busy = oldest(eq);
	if (!busy)
		eventfd_read(eq->bell, &rings);
	pthread_mutex_unlock(&eq->lock);
	pthread_mutex_lock(&eq->watch_lock);
	wf_list_for_each(link, &eq->watches) {
		struct watch *watch = container_of(link, struct watch, link);

		busy = busy || weft_domain_trywait(watch->domain) == -EAGAIN;
	}
	pthread_mutex_unlock(&eq->watch_lock);
	return busy ? -FI_EAGAIN : 0;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, int timeout,
			uint64_t flags)
{
	struct pollfd wait = { .fd = eq_of(fid)->epoll, .events = POLLIN };
	int64_t deadline = wl_deadline(timeout);

	if (eq_of(fid)->wait_obj == FI_WAIT_NONE)
		return -FI_ENOSYS;
	for (;;) {
		ssize_t ret = eq_read(fid, type, buf, len, flags);

		timeout = wl_time_left(deadline);
		if (ret != -FI_EAGAIN || !timeout)
			return ret;
		if (!wf_eq_trywait(&fid->fid) && poll(&wait, 1, timeout) < 0)
			return -FI_EAGAIN;
	}
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *data, char *buf,
			       size_t len)
{
	return wf_strerror(prov_errno, buf, len);
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	struct wf_eq *eq = container_of(fid, struct wf_eq, fid.fid);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	return wf_wait_control(eq->wait_obj, eq->epoll, command, arg);
}

static int eq_close(struct fid *fid)
{
	struct wf_eq *eq = container_of(fid, struct wf_eq, fid.fid);

	if (eq->users)
		return -FI_EBUSY;
	wf_list_for_each(link, &eq->entries)
		drop(container_of(link, struct entry, link));
	if (eq->bell >= 0)
		close(eq->bell);
	if (eq->epoll >= 0)
		close(eq->epoll);
	pthread_mutex_destroy(&eq->lock);
	pthread_mutex_destroy(&eq->watch_lock);
	eq->fabric->users--;
	free(eq->last_error);
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = WF_FID_OPS(eq_close, WF_NOSYS, eq_control);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int wf_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
	       void *context)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct wf_eq *eq;
	int err;

	if (!attr || (attr->flags & ~(FI_WRITE | FI_AFFINITY)))
		return -FI_EINVAL;
	if (wf_wait_check(attr->wait_obj))
		return -FI_ENOSYS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	wf_fid_init(&eq->fid.fid, FI_CLASS_EQ, &eq_fid_ops, context);
	eq->fid.ops = &eq_ops;
	eq->fabric = container_of(fabric, struct wf_fabric, fid);
	eq->fabric->users++;
	eq->wait_obj = attr->wait_obj;
	pthread_mutex_init(&eq->lock, NULL);
	pthread_mutex_init(&eq->watch_lock, NULL);
	wf_list_init(&eq->entries);
	wf_list_init(&eq->watches);
	eq->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	eq->epoll = eq->bell < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
	if (eq->epoll < 0 || epoll_ctl(eq->epoll, EPOLL_CTL_ADD, eq->bell, &event)) {
		err = -errno;
		eq_close(&eq->fid.fid);
		return err;
	}
	*out = &eq->fid;
	return 0;
}
