// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A domain's RDMA devices: opening them, taking their completions, and seeing them go. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "path/verbs/state.h"

#define CQES_PER_VC	(SENDS + RECEIVES + PIECES)
#define REAP_BATCH	16
#define LOOK_POLLS	64U	/* between looks at the clock, */
#define LOOK_MS		10	/* and between looks at the devices' events */
#define LOAD(name)	{ "ibv_" #name, (void **)&wl_ibv.name },

struct ibv_calls wl_ibv;
static bool loaded;

static void load(void)
{
	const struct {
		const char *name;
		void **pointer;
	} calls[] = {
		IBV_CALLS(LOAD) { "_ibv_query_gid_table", (void **)&wl_ibv.query_gid_table }
	};
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);

	loaded = library;
	for (size_t i = 0; loaded && i < ARRAY_SIZE(calls); i++) {
		*calls[i].pointer = dlsym(library, calls[i].name);
		loaded = *calls[i].pointer;
	}
	if (!loaded)
		wl_log(WL_LOG_DEBUG, "no RDMA: %s", dlerror());
}

/* Whether libibverbs is here, and has a device */
static bool has_device(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *text = getenv("WEFT_RDMA");
	struct ibv_device **list;
	int count = 0;

	if ((text && !strcmp(text, "off")) || access("/dev/infiniband", F_OK))
		return false;
	pthread_once(&once, load);
	list = loaded ? wl_ibv.get_device_list(&count) : NULL;
	if (list)
		wl_ibv.free_device_list(list);
	return count;
}

int wl_verbs_init(struct paths *paths)
{
	struct settings settings;
	struct nics *nics;

	if (!has_device() || !wl_settings_read(&settings))
		return 0;
	nics = calloc(1, sizeof(*nics));
	if (!nics)
		return -ENOMEM;
	nics->paths = paths;
	nics->settings = settings;
	wl_hash_init(&nics->regions, wl_verbs_region_code, NULL);
	nics->uevent_fd = -1;
	nics->route_fds[0] = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	nics->route_fds[1] = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	nics->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	paths->nics = nics;
	return nics->epoll_fd < 0 ? -errno : 0;
}

/* Opening and closing */

static bool watch(const struct nics *nics, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return !fcntl(fd, F_SETFL, O_NONBLOCK) &&
	       !epoll_ctl(nics->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static void free_queues(struct nic *nic)
{
	if (nic->cq)
		wl_ibv.destroy_cq(nic->cq);
	/* libibverbs will not destroy the CQ of a device that has gone, nor then its channel. */
	if (nic->channel && wl_ibv.destroy_comp_channel(nic->channel))
		close(nic->channel->fd);
	if (nic->pd)
		wl_ibv.dealloc_pd(nic->pd);
	nic->cq = NULL;
	nic->channel = NULL;
	nic->pd = NULL;
}

static void close_nic(struct nic *nic)
{
	wl_registrations_revoke(nic);
	free_queues(nic);
	wl_ibv.close_device(nic->context);
	free(nic);
}

void wl_verbs_destroy(struct nics *nics)
{
	const int fds[] = {
		nics->route_fds[0], nics->route_fds[1], nics->uevent_fd, nics->epoll_fd,
	};

	while (nics->open.first)
		close_nic(list_pop(&nics->open, struct nic));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	wl_hash_clear(&nics->regions);
	free(nics);
}

static ino_t inode_of(const struct nic *nic)
{
	const char *path = nic->context->device->dev_path;
	struct statx status;

	return statx(AT_FDCWD, path, 0, STATX_INO, &status) ? 0 : status.stx_ino;
}

/*
 * Soft-RoCE cannot take its device from a process. It raises no event, but leaves sysfs, and
 * then waits for the process to let go. The kernel's uevents say when to look.
 */
static void watch_sysfs(struct nic *nic)
{
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	struct nics *nics = nic->nics;

	if (nics->uevent_fd < 0) {
		nics->uevent_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC,
					 NETLINK_KOBJECT_UEVENT);
		if (nics->uevent_fd < 0 || !watch(nics, nics->uevent_fd) ||
		    bind(nics->uevent_fd, (struct sockaddr *)&kernel, sizeof(kernel)))
			wl_log(WL_LOG_DEBUG, "cannot watch for a device's removal: %m");
	}
	nic->inode = inode_of(nic);
}

/* ibv_query_device_ex() is inline, and would need the library at link time. */
static int query(struct nic *nic)
{
	struct verbs_context *extended = verbs_get_ctx_op(nic->context, query_device_ex);

	if (extended &&
	    extended->query_device_ex(nic->context, NULL, &nic->attr, sizeof(nic->attr)))
		nic->attr = (struct ibv_device_attr_ex){};
	return wl_ibv.query_device(nic->context, &nic->attr.orig_attr);
}

static void open_nic(struct nics *nics, struct ibv_device *device, bool soft)
{
	struct nic *nic = calloc(1, sizeof(*nic));

	if (nic)
		nic->context = wl_ibv.open_device(device);
	if (!nic || !nic->context) {
		wl_log(WL_LOG_DEBUG, "cannot open %s: %m", device->name);
		free(nic);
		return;
	}
	nic->nics = nics;
	if (query(nic) || (nic->attr.orig_attr.vendor_id == SOFT_VENDOR && !soft) ||
	    !watch(nics, nic->context->async_fd)) {
		close_nic(nic);
		return;
	}
	if (nic->attr.orig_attr.vendor_id == SOFT_VENDOR)
		watch_sysfs(nic);
	list_append(&nics->open, &nic->link);
}

static bool is_wanted(const struct nics *nics, const struct ibv_device *device)
{
	const struct list *open = &nics->open;
	const char *name = nics->settings.device;
	unsigned int count = 0;

	for (struct nic *nic = list_first(open, struct nic); nic; nic = list_after(open, nic))
		if (!strcmp(nic->context->device->name, device->name) || ++count == NICS_MAX)
			return false;
	return device->transport_type == IBV_TRANSPORT_IB &&
	       (!name[0] || !strcmp(name, device->name));
}

void wl_nics_open(struct nics *nics, bool soft)
{
	struct ibv_device **list = wl_ibv.get_device_list(NULL);

	if (!list)
		return;
	for (struct ibv_device **device = list; *device; device++)
		if (is_wanted(nics, *device))
			open_nic(nics, *device, soft);
	wl_ibv.free_device_list(list);
}

/* Not every device can enlarge a CQ, so it is made for all the connections that may come. */
static int make_queues(struct nic *nic)
{
	size_t entries = min_size((size_t)nic->nics->settings.peers * CQES_PER_VC,
				  nic->attr.orig_attr.max_cqe);
	int err;

	nic->pd = wl_ibv.alloc_pd(nic->context);
	nic->channel = nic->pd ? wl_ibv.create_comp_channel(nic->context) : NULL;
	if (nic->channel && watch(nic->nics, nic->channel->fd))
		nic->cq = wl_ibv.create_cq(nic->context, (int)entries, NULL, nic->channel, 0);
	if (!nic->cq) {
		err = errno ?: EIO;
		free_queues(nic);
		return -err;
	}
	/* A thread may be asleep already. */
	nic->notifying = !ibv_req_notify_cq(nic->cq, 0);
	return 0;
}

int wl_nic_admit(struct nic *nic, const char **step)
{
	int err = nic->cq ? 0 : make_queues(nic);

	*step = "making a completion queue (is ulimit -l too low?)";
	if (!nic->cq)
		return err;
	*step = "finding room in the device's completion queue";
	return nic->vc_count < nic->cq->cqe / (int)CQES_PER_VC ? 0 : -ENOSPC;
}

/* Completions. Of one that has failed, only the id and the status mean anything. */

static void take_completion(struct nic *nic, const struct ibv_wc *wc)
{
	struct vc *vc = wl_vc_at(nic->nics->paths, wc->wr_id >> 32);
	struct verbs_vc *verbs = vc ? vc->verbs : NULL;
	enum work work = wc->wr_id >> 16 & 0xffff;
	uint32_t number = wc->wr_id & 0xffff;

	if (!verbs || verbs->nic != nic)
		return;
	if (work == WORK_PIECE)
		wl_piece_ended(verbs, number, wc->status);
	else if (wc->status)
		wl_verbs_fail(verbs, false, "using a queue pair", wl_ibv.wc_status_str(wc->status));
	else if (work == WORK_SEND)
		wl_ring_sent(verbs, number);
	else if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		wl_ring_received(verbs, be32toh(wc->imm_data));
	else
		wl_vc_fail(vc, -EPROTO);
	wl_vc_schedule(vc);
}

void wl_nic_reap(struct nic *nic)
{
	struct ibv_wc wc[REAP_BATCH];
	int count;

	do {
		count = ibv_poll_cq(nic->cq, REAP_BATCH, wc);
		for (int i = 0; i < count; i++)
			take_completion(nic, &wc[i]);
		nic->nics->paths->worked |= count > 0;
	} while (count == REAP_BATCH);
	nic->failed |= count < 0;
}

/* Events */

static void retire(struct nic *nic)
{
	struct nics *nics = nic->nics;
	struct vc *vc;

	for (uint32_t i = 0; (vc = wl_vc_next(nics->paths, &i));) {
		struct verbs_vc *verbs = vc->verbs;

		for (unsigned int n = 0; verbs && n < verbs->outlet_count; n++) {
			if (verbs->outlets[n].nic != nic)
				continue;
			wl_verbs_fail(verbs, false, nic->context->device->name,
				      "the device has failed or been removed");
			wl_qps_destroy(verbs);
		}
	}
	/* A child may have these descriptors too, and then closing them would not be enough. */
	epoll_ctl(nics->epoll_fd, EPOLL_CTL_DEL, nic->context->async_fd, NULL);
	if (nic->channel)
		epoll_ctl(nics->epoll_fd, EPOLL_CTL_DEL, nic->channel->fd, NULL);
	list_remove(&nics->open, &nic->link);
	close_nic(nic);
}

/* A stream's queue pair flushes its receives when it fails. The other has none. */
static void take_qp_event(const struct ibv_qp *qp)
{
	struct verbs_vc *verbs = qp->qp_context;

	if (qp == verbs->qp[LANE_RDMA])
		wl_pieces_flush(verbs);
}

static void take_events(struct nic *nic)
{
	struct ibv_async_event event;

	while (!wl_ibv.get_async_event(nic->context, &event)) {
		nic->failed |= event.event_type == IBV_EVENT_DEVICE_FATAL ||
			       event.event_type == IBV_EVENT_CQ_ERR;
		if (event.event_type == IBV_EVENT_QP_FATAL ||
		    event.event_type == IBV_EVENT_QP_REQ_ERR ||
		    event.event_type == IBV_EVENT_QP_ACCESS_ERR)
			take_qp_event(event.element.qp);
		wl_ibv.ack_async_event(&event);
	}
	nic->failed |= errno != EAGAIN && errno != EINTR;
}

/* Returns whether there were any. */
static bool take_uevents(const struct nics *nics)
{
	bool any = false;

	while (nics->uevent_fd >= 0 &&
	       (recv(nics->uevent_fd, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS))
		any = true;
	return any;
}

static void look(struct nics *nics)
{
	struct list *open = &nics->open;
	struct epoll_event event;
	bool news = epoll_wait(nics->epoll_fd, &event, 1, 0) > 0;
	bool moved = news && take_uevents(nics);

	for (struct nic *nic = list_first(open, struct nic), *next; nic; nic = next) {
		next = list_after(open, nic);
		if (news)
			take_events(nic);
		if (nic->failed || (moved && nic->inode && inode_of(nic) != nic->inode))
			retire(nic);
	}
}

void wl_verbs_poll(struct nics *nics)
{
	struct list *open = &nics->open;

	for (struct nic *nic = list_first(open, struct nic); nic; nic = list_after(open, nic))
		if (nic->vc_count)
			wl_nic_reap(nic);
	if (likely(++nics->polls % LOOK_POLLS) || !open->first ||
	    wl_now_ms() < nics->looked_ms + LOOK_MS)
		return;
	nics->looked_ms = wl_now_ms();
	look(nics);
}

static void arm(struct nic *nic)
{
	struct ibv_cq *cq;
	void *context;

	while (!wl_ibv.get_cq_event(nic->channel, &cq, &context)) {
		wl_ibv.ack_cq_events(cq, 1);
		nic->notifying = false;
	}
	if (nic->notifying)
		return;
	nic->notifying = true;
	nic->failed |= ibv_req_notify_cq(nic->cq, 0) != 0;
	/* What came before the request raises no event. */
	wl_nic_reap(nic);
}

void wl_verbs_arm(struct nics *nics)
{
	struct list *open = &nics->open;

	wl_verbs_flush(nics);
	for (struct nic *nic = list_first(open, struct nic); nic; nic = list_after(open, nic))
		if (nic->cq)
			arm(nic);
	if (open->first || nics->uevent_fd >= 0)
		look(nics);
}

int wl_verbs_fd(const struct nics *nics)
{
	return nics->epoll_fd;
}
