// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A domain's device: its shared queues, and taking completions from it. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "nic.h"

#define CQES_PER_CONN	(SENDS + PIECES)
#define REAP_BATCH	16
#define FLUSH_MS	20
#define LOOK_MS		500
#define EVENT_PERIOD	65536U	/* idle polls, or 1,024 busy ones, between looks at events */

int wl_verbs_init(struct weft_domain *domain)
{
	struct nic *nic;

	if (domain->path == WEFT_VIA_LOCAL || domain->path == WEFT_VIA_WIRE || !wl_rdma_present())
		return 0;
	nic = calloc(1, sizeof(*nic));
	if (!nic)
		return -ENOMEM;
	nic->domain = domain;
	nic->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	domain->nic = nic;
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
		.domain = nic->domain,
		.epoll_fd = nic->epoll_fd,
		.complained = nic->complained,
	};
}

void wl_verbs_destroy(struct weft_domain *domain)
{
	if (!domain->nic)
		return;
	close_device(domain->nic);
	if (domain->nic->epoll_fd >= 0)
		close(domain->nic->epoll_fd);
	free(domain->nic);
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
	uint32_t entries = BUFFERS + (nic->conn_count + 1) * CQES_PER_CONN;
	int err = nic->failed ? -ENODEV : wl_rdma_choose(peer_ip, soft, &nic->context, outlet);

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
	struct conn *conn = wc->status ? NULL : wl_conn_at(nic->domain, be32toh(wc->imm_data));
	struct buffer *buffer = &nic->buffers[wc->wr_id];

	if (!conn || !conn->verbs || conn->verbs->qp[LANE_STREAM]->qp_num != wc->qp_num ||
	    wc->opcode != IBV_WC_RECV || !(wc->wc_flags & IBV_WC_WITH_IMM)) {
		wl_nic_repost(nic, buffer);
		return;
	}
	buffer->len = wc->byte_len;
	buffer->taken = 0;
	list_append(&conn->verbs->input, &buffer->link);
	wl_conn_schedule(conn);
}

static void take_send(struct nic *nic, const struct ibv_wc *wc)
{
	struct conn *conn = wl_conn_at(nic->domain, wc->wr_id >> 32);
	uint32_t number = wc->wr_id & 0xffff;

	if (!conn || !conn->verbs)
		return;
	if ((wc->wr_id >> 16 & 1) == LANE_RDMA)
		wl_verbs_piece_ended(conn->verbs, number, !wc->status);
	else if (wc->status)
		conn->verbs->failure = conn->verbs->failure ?: wc->status;
	else
		wl_verbs_sent(conn->verbs, number);
	wl_conn_schedule(conn);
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
			nic->domain->worked = true;
		}
	} while (count == REAP_BATCH);
}

static void fail_device(struct nic *nic)
{
	struct weft_domain *domain = nic->domain;

	nic->failed = true;
	epoll_ctl(nic->epoll_fd, EPOLL_CTL_DEL, nic->context->async_fd, NULL);
	epoll_ctl(nic->epoll_fd, EPOLL_CTL_DEL, nic->channel->fd, NULL);
	for (uint32_t i = 0; i < domain->conn_slots; i++) {
		struct conn *conn = domain->conns[i];

		if (conn && conn->verbs) {
			conn->verbs->failure = IBV_WC_FATAL_ERR;
			wl_conn_schedule(conn);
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

void wl_verbs_poll(struct weft_domain *domain)
{
	struct nic *nic = domain->nic;

	if (!nic->srq || nic->failed)
		return;
	wl_nic_reap(nic);
	nic->polls += domain->worked ? EVENT_PERIOD / 1024 : 1;
	if (unlikely(nic->polls >= EVENT_PERIOD)) {
		nic->polls = 0;
		take_events(nic);
	}
}

void wl_verbs_arm(struct weft_domain *domain)
{
	struct nic *nic = domain->nic;
	struct ibv_cq *cq;
	void *context;

	if (!nic->srq)
		return;
	wl_verbs_flush(domain);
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

int wl_verbs_fd(const struct weft_domain *domain)
{
	return domain->nic->epoll_fd;
}
