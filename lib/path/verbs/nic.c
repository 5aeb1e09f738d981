// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A domain's RDMA device: choosing it, making its shared queues, and taking completions. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "path/verbs/state.h"

#define CQES_PER_VC	(SENDS + PIECES)
#define REAP_BATCH	16
#define FLUSH_MS	20
#define LOOK_MS		500
#define EVENT_PERIOD	65536U	/* idle polls, or 1,024 busy ones, between looks at events */
#define ANY		(-1)
#define LOAD(name)	{ "ibv_" #name, (void **)&wl_ibv.name },

struct ibv_calls wl_ibv;
static bool loaded;

/* What WEFT_RDMA=DEVICE[:PORT[:GID]] leaves open, and what the route says */
struct wish {
	char device[IBV_SYSFS_NAME_MAX];
	int port;
	int gid_index;
	bool soft;
	uint8_t source[16];
};

static void load(void)
{
	const struct {
		const char *name;
		void **pointer;
	} calls[] = { IBV_CALLS(LOAD) { "_ibv_query_gid_ex", (void **)&wl_ibv.query_gid } };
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

/* Returns what follows ":NUMBER", or @text if that is not how it starts. */
static const char *read_index(const char *text, int *index)
{
	unsigned long value;
	char *end;

	if (text[0] != ':' || text[1] < '0' || text[1] > '9')
		return text;
	value = strtoul(text + 1, &end, 10);
	*index = (int)value;
	return value > UINT8_MAX ? text : end;
}

static int read_override(struct wish *wish)
{
	const char *text = getenv("WEFT_RDMA") ?: "";
	size_t len = strcspn(text, ":");

	wish->soft |= len > 0;
	if (len < sizeof(wish->device) && !*read_index(read_index(text + len, &wish->port),
						       &wish->gid_index)) {
		memcpy(wish->device, text, len);
		return 0;
	}
	wl_log(WL_LOG_ERROR, "WEFT_RDMA=%s is not DEVICE[:PORT[:GID_INDEX]] or off", text);
	return -EINVAL;
}

/*
 * A RoCE v2 GID is an IP address, so the route names it. An InfiniBand port does not
 * depend on the route, but one that fits the route is better. 0 is no fit at all.
 */
static int score(const struct wish *wish, const struct ibv_gid_entry *entry)
{
	if (wish->gid_index != ANY)
		return entry->gid_index == (uint32_t)wish->gid_index;
	if (entry->gid_type == IBV_GID_TYPE_IB)
		return !entry->gid_index;
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || wl_ip_is_link_local(entry->gid.raw))
		return 0;
	if (!memcmp(entry->gid.raw, wish->source, sizeof(wish->source)))
		return 2;
	return wish->device[0] && wl_ip_is_v4(entry->gid.raw) == wl_ip_is_v4(wish->source);
}

static void search_port(struct ibv_context *context, uint8_t port, const struct wish *wish,
			struct outlet *outlet, int *best)
{
	struct ibv_port_attr attr = {};
	struct ibv_gid_entry entry;

	if (wl_ibv.query_port(context, port, (void *)&attr) || attr.state != IBV_PORT_ACTIVE)
		return;
	for (int i = 0; i < attr.gid_tbl_len && i <= UINT8_MAX && *best < 2; i++) {
		if (wl_ibv.query_gid(context, port, i, &entry, 0, sizeof(entry)) ||
		    score(wish, &entry) <= *best)
			continue;
		*best = score(wish, &entry);
		*outlet = (struct outlet){
			.port = port,
			.gid_index = i,
			.mtu = attr.active_mtu,
			.ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET,
			.lid = attr.lid,
			.gid = entry.gid,
		};
	}
}

/* Returns whether it has found something better than *@best. */
static bool search(struct ibv_context *context, const struct wish *wish, struct outlet *outlet,
		   int *best)
{
	struct ibv_device_attr attr;
	int before = *best;

	if (wl_ibv.query_device(context, &attr) || (attr.vendor_id == SOFT_VENDOR && !wish->soft))
		return false;
	for (int port = 1; port <= attr.phys_port_cnt; port++)
		if (wish->port == ANY || wish->port == port)
			search_port(context, port, wish, outlet, best);
	return *best > before;
}

/* Keeps to *@chosen if that is set, and otherwise sets it. ENODEV: there is no suitable port. */
static int choose(const uint8_t peer_ip[16], bool soft, struct ibv_context **chosen,
		  struct outlet *outlet)
{
	struct wish wish = { .port = ANY, .gid_index = ANY, .soft = soft };
	int best = 0, err = read_override(&wish);
	struct ibv_device **list;

	if (err)
		return err;
	wl_route_source(peer_ip, wish.source);
	if (*chosen)
		return search(*chosen, &wish, outlet, &best) ? 0 : -ENODEV;

	list = wl_ibv.get_device_list(NULL);
	for (struct ibv_device **device = list; device && *device; device++) {
		struct ibv_context *context, *loser;

		if ((*device)->transport_type != IBV_TRANSPORT_IB ||
		    (wish.device[0] && strcmp(wish.device, (*device)->name) != 0))
			continue;
		context = wl_ibv.open_device(*device);
		loser = context;
		if (context && search(context, &wish, outlet, &best)) {
			loser = *chosen;
			*chosen = context;
		}
		if (loser)
			wl_ibv.close_device(loser);
	}
	if (list)
		wl_ibv.free_device_list(list);
	return *chosen ? 0 : -ENODEV;
}

/* The device's queues */

int wl_verbs_init(struct paths *paths)
{
	struct nic *nic;

	if (!has_device())
		return 0;
	nic = calloc(1, sizeof(*nic));
	if (!nic)
		return -ENOMEM;
	nic->paths = paths;
	wl_hash_init(&nic->regions, wl_verbs_region_code, NULL);
	nic->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	paths->nic = nic;
	return nic->epoll_fd < 0 ? -errno : 0;
}

static void close_device(struct nic *nic)
{
	if (nic->srq)
		wl_ibv.destroy_srq(nic->srq);
	if (nic->cq)
		wl_ibv.destroy_cq(nic->cq);
	if (nic->channel)
		wl_ibv.destroy_comp_channel(nic->channel);
	if (nic->mr)
		wl_ibv.dereg_mr(nic->mr);
	if (nic->pd)
		wl_ibv.dealloc_pd(nic->pd);
	if (nic->context)
		wl_ibv.close_device(nic->context);
	free(nic->memory);
	*nic = (struct nic){
		.paths = nic->paths,
		.epoll_fd = nic->epoll_fd,
		.regions = nic->regions,
		.complained = nic->complained,
	};
}

void wl_verbs_destroy(struct nic *nic)
{
	close_device(nic);
	if (nic->epoll_fd >= 0)
		close(nic->epoll_fd);
	wl_hash_clear(&nic->regions);
	free(nic);
}

void wl_nic_repost(struct nic *nic, struct buffer *buffer)
{
	struct ibv_sge sge = { (uintptr_t)buffer_bytes(nic, buffer), BUFFER_SIZE, nic->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = buffer - nic->buffers, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	ibv_post_srq_recv(nic->srq, &wr, &bad);
}

static bool watch(struct nic *nic, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return !fcntl(fd, F_SETFL, O_NONBLOCK) &&
	       !epoll_ctl(nic->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

/* Returns the step that failed, with errno set, or NULL. */
static const char *make_queues(struct nic *nic)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = BUFFERS, .max_sge = 1 } };
	size_t size = (size_t)BUFFERS * BUFFER_SIZE;

	errno = wl_ibv.query_device(nic->context, &nic->limits);
	nic->pd = errno ? NULL : wl_ibv.alloc_pd(nic->context);
	nic->channel = nic->pd ? wl_ibv.create_comp_channel(nic->context) : NULL;
	if (!nic->channel || !watch(nic, nic->channel->fd) || !watch(nic, nic->context->async_fd))
		return "opening the device";

	errno = ENOMEM;
	nic->memory = malloc(size);
	nic->mr = nic->memory ? wl_ibv.reg_mr(nic->pd, nic->memory, size, IBV_ACCESS_LOCAL_WRITE) :
		  NULL;
	if (!nic->mr)
		return "registering 2 MiB of buffers (is ulimit -l too low?)";

	nic->cq = wl_ibv.create_cq(nic->context, 4 * BUFFERS, NULL, nic->channel, 0);
	nic->srq = nic->cq ? wl_ibv.create_srq(nic->pd, &srq) : NULL;
	if (!nic->srq)
		return "making the queues";
	for (unsigned int i = 0; i < BUFFERS; i++)
		wl_nic_repost(nic, &nic->buffers[i]);
	nic->listed = !access(nic->context->device->dev_path, F_OK);
	/* A thread may be asleep already. */
	nic->notifying = !ibv_req_notify_cq(nic->cq, 0);
	return NULL;
}

int wl_nic_admit(struct nic *nic, const uint8_t peer_ip[16], bool soft, struct outlet *outlet,
		 const char **step)
{
	uint32_t entries = BUFFERS + (nic->vc_count + 1) * CQES_PER_VC;
	int err = nic->failed ? -ENODEV : choose(peer_ip, soft, &nic->context, outlet);

	*step = "finding an RDMA port that leads there";
	if (err)
		return err;
	*step = nic->srq ? NULL : make_queues(nic);
	if (*step) {
		err = errno ? -errno : -EIO;
		close_device(nic);
		return err;
	}

	*step = "enlarging the completion queue";
	if (entries <= (uint32_t)nic->cq->cqe)
		return 0;
	if (entries > (uint32_t)nic->limits.max_cqe)
		return -ENOSPC;
	return wl_ibv.resize_cq(nic->cq, (int)min_size(2UL * entries, nic->limits.max_cqe)) ?
	       -ENOMEM : 0;
}

static void take_receive(struct nic *nic, const struct ibv_wc *wc)
{
	struct vc *vc = wc->status ? NULL : wl_vc_at(nic->paths, be32toh(wc->imm_data));
	struct buffer *buffer = &nic->buffers[wc->wr_id];

	if (!vc || !vc->verbs || vc->verbs->qp[LANE_STREAM]->qp_num != wc->qp_num ||
	    wc->opcode != IBV_WC_RECV || !(wc->wc_flags & IBV_WC_WITH_IMM)) {
		wl_nic_repost(nic, buffer);
		return;
	}
	buffer->len = wc->byte_len;
	buffer->taken = 0;
	list_append(&vc->verbs->input, &buffer->link);
	wl_vc_schedule(vc);
}

static void take_send(struct nic *nic, const struct ibv_wc *wc)
{
	struct vc *vc = wl_vc_at(nic->paths, wc->wr_id >> 32);
	uint32_t number = wc->wr_id & 0xffff;

	if (!vc || !vc->verbs)
		return;
	if ((wc->wr_id >> 16 & 1) == LANE_RDMA)
		wl_verbs_piece_ended(vc->verbs, number, !wc->status);
	else if (wc->status)
		vc->verbs->failure = vc->verbs->failure ?: wc->status;
	else
		wl_verbs_sent(vc->verbs, number);
	wl_vc_schedule(vc);
}

void wl_nic_reap(struct nic *nic)
{
	struct ibv_wc wc[REAP_BATCH];
	int count;

	do {
		count = ibv_poll_cq(nic->cq, REAP_BATCH, wc);
		for (int i = 0; i < count; i++) {
			if (wc[i].wr_id < BUFFERS)
				take_receive(nic, &wc[i]);
			else
				take_send(nic, &wc[i]);
			nic->paths->worked = true;
		}
	} while (count == REAP_BATCH);
}

static void fail_device(struct nic *nic)
{
	struct vc *vc;

	nic->failed = true;
	epoll_ctl(nic->epoll_fd, EPOLL_CTL_DEL, nic->context->async_fd, NULL);
	epoll_ctl(nic->epoll_fd, EPOLL_CTL_DEL, nic->channel->fd, NULL);
	for (uint32_t i = 0; (vc = wl_vc_next(nic->paths, &i));) {
		if (vc->verbs) {
			vc->verbs->failure = IBV_WC_FATAL_ERR;
			wl_vc_schedule(vc);
		}
	}
}

/* A driver that cannot take its device from a process sends no event, and waits. */
static bool is_being_removed(struct nic *nic)
{
	int64_t now = wl_now_ms();
	bool was_listed = nic->listed;

	if (now < nic->looked_ms + LOOK_MS)
		return false;
	nic->looked_ms = now;
	nic->listed = !access(nic->context->device->dev_path, F_OK) || errno != ENOENT;
	return was_listed && !nic->listed;
}

static void take_events(struct nic *nic)
{
	struct ibv_async_event event;

	if (!nic->failed && is_being_removed(nic))
		fail_device(nic);
	while (!nic->failed) {
		if (wl_ibv.get_async_event(nic->context, &event)) {
			if (errno != EAGAIN && errno != EINTR)
				fail_device(nic);
			return;
		}
		if (event.event_type == IBV_EVENT_DEVICE_FATAL ||
		    event.event_type == IBV_EVENT_CQ_ERR ||
		    event.event_type == IBV_EVENT_SRQ_ERR)
			fail_device(nic);
		if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED &&
		    event.element.qp == nic->flushing)
			nic->flushing = NULL;
		wl_ibv.ack_async_event(&event);
	}
}

/*
 * Destroying a queue pair drops its completions, and shared buffers with them. So it
 * is flushed first. Soft-RoCE has done that on return, and sends no event.
 */
void wl_nic_destroy_qp(struct nic *nic, struct ibv_qp *qp, bool receives)
{
	struct pollfd events = { .fd = nic->context->async_fd, .events = POLLIN };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (receives && !wl_ibv.modify_qp(qp, &attr, IBV_QP_STATE) &&
	    nic->limits.vendor_id != SOFT_VENDOR)
		nic->flushing = qp;
	while (nic->flushing && !nic->failed && poll(&events, 1, FLUSH_MS) > 0)
		take_events(nic);
	nic->flushing = NULL;
	wl_nic_reap(nic);
	wl_ibv.destroy_qp(qp);
}

void wl_verbs_poll(struct nic *nic)
{
	if (!nic->srq || nic->failed)
		return;
	wl_nic_reap(nic);
	nic->polls += nic->paths->worked ? EVENT_PERIOD / 1024 : 1;
	if (unlikely(nic->polls >= EVENT_PERIOD)) {
		nic->polls = 0;
		take_events(nic);
	}
}

void wl_verbs_arm(struct nic *nic)
{
	struct ibv_cq *cq;
	void *context;

	if (!nic->srq)
		return;
	wl_verbs_flush(nic);
	take_events(nic);
	while (!nic->failed && !wl_ibv.get_cq_event(nic->channel, &cq, &context)) {
		wl_ibv.ack_cq_events(cq, 1);
		nic->notifying = false;
	}
	if (nic->notifying || nic->failed)
		return;
	nic->notifying = true;
	ibv_req_notify_cq(nic->cq, 0);
	/* What came before the request raises no event. */
	wl_nic_reap(nic);
}

int wl_verbs_fd(const struct nic *nic)
{
	return nic->epoll_fd;
}
