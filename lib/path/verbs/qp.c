// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making, connecting and destroying a connection's queue pairs. */
#include <sys/mman.h>
#include <sys/random.h>

#include "path/verbs/state.h"

#define INLINE_WISH	220
#define ACK_TIMEOUT	16	/* 4 us << 16, for each try */
#define RETRIES		6	/* to Soft-RoCE, 7 means for ever */
#define RNR_FOR_EVER	7
#define RNR_DELAY	12	/* 0.64 ms */
#define READS_MAX	16
#define HOP_LIMIT	64
#define PSN_MASK	0xffffff

static uint8_t reads_served(const struct nic *nic)
{
	return min_size(nic->attr.orig_attr.max_qp_rd_atom, READS_MAX);
}

static int make_rings(struct verbs_vc *verbs)
{
	struct rings *rings = mmap(NULL, sizeof(*rings), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct ibv_mr *in, *rest;

	if (rings == MAP_FAILED)
		return -errno;
	verbs->rings = rings;
	in = wl_register(verbs->nic, &verbs->registrations,
			 (struct iovec){ rings->in, sizeof(rings->in) }, (uintptr_t)rings->in,
			 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!in)
		return -errno;
	rest = wl_register(verbs->nic, &verbs->registrations,
			   (struct iovec){ rings->out, sizeof(*rings) - sizeof(rings->in) },
			   (uintptr_t)rings->out, IBV_ACCESS_LOCAL_WRITE);
	if (!rest)
		return -errno;
	verbs->rkey = in->rkey;
	verbs->lkey = rest->lkey;
	return 0;
}

static int make_qp(struct verbs_vc *verbs, enum lane lane)
{
	bool stream = lane == LANE_STREAM;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = verbs->outlets->port,
		.pkey_index = verbs->outlets->pkey_index,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | (stream ? 0 : IBV_ACCESS_REMOTE_READ),
	};

	/* A device does not say how much it can inline. */
	for (uint32_t wish = stream ? INLINE_WISH : 0; !verbs->qp[lane]; wish /= 2) {
		struct ibv_qp_init_attr init = {
			.qp_context = verbs,
			.send_cq = verbs->nic->cq,
			.recv_cq = verbs->nic->cq,
			.cap = {
				.max_send_wr = stream ? SENDS : PIECES,
				.max_recv_wr = stream ? RECEIVES : 1,
				.max_send_sge = 1,
				.max_recv_sge = 1,
				.max_inline_data = wish,
			},
			.qp_type = IBV_QPT_RC,
		};

		verbs->qp[lane] = wl_ibv.create_qp(verbs->nic->pd, &init);
		if (!verbs->qp[lane] && !wish)
			return -(errno ?: EIO);
		if (stream)
			verbs->inline_max = wish;
	}
	return -wl_ibv.modify_qp(verbs->qp[lane], &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 IBV_QP_ACCESS_FLAGS);
}

int wl_qps_create(struct verbs_vc *verbs, struct card *ours, const char **step)
{
	const struct outlet *outlet = verbs->outlets;
	int err = wl_nic_admit(outlet->nic, step);

	if (err)
		return err;
	verbs->nic = outlet->nic;
	verbs->nic->vc_count++;
	*step = "registering a connection's buffers (is ulimit -l too low?)";
	err = make_rings(verbs);
	if (err)
		return err;

	*step = "making queue pairs";
	err = make_qp(verbs, LANE_STREAM) ?: make_qp(verbs, LANE_RDMA);
	for (unsigned int i = 0; !err && i < RECEIVES; i++)
		err = wl_ring_post_receive(verbs);
	if (err)
		return err;

	if (getrandom(&verbs->psn, sizeof(verbs->psn), GRND_NONBLOCK) > 0)
		verbs->psn &= PSN_MASK;
	*ours = (struct card){
		.gid = outlet->gid,
		.qp_num = { verbs->qp[LANE_STREAM]->qp_num, verbs->qp[LANE_RDMA]->qp_num },
		.psn = verbs->psn,
		.lid = outlet->lid,
		.pkey = outlet->pkey,
		.mtu = outlet->mtu,
		.reads = reads_served(verbs->nic),
		.global = outlet->global,
	};
	return 0;
}

/* Unless one is named, packets are marked as the module would mark them. */
static uint8_t traffic_class(const struct verbs_vc *verbs)
{
	const struct vc *vc = verbs->vc;
	struct weft_node_info info = {};

	if (verbs->nics->settings.traffic_class != ANY)
		return verbs->nics->settings.traffic_class;
	if (!vc->dscp)
		wl_ioctl(&vc->paths->device, WEFT_IOC_NODE_INFO, &info);
	return ((vc->dscp ?: info.tunables.dscp) & WEFT_DSCP_MAX) << 2;
}

static int connect_qp(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	int err;

	attr.qp_state = IBV_QPS_RTR;
	err = wl_ibv.modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	return -(err ?: wl_ibv.modify_qp(qp, &attr,
					 IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					 IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
					 IBV_QP_MAX_QP_RD_ATOMIC));
}

int wl_qps_connect(struct verbs_vc *verbs, const struct card *theirs)
{
	const struct outlet *outlet = verbs->outlets;
	struct ibv_qp_attr attr = {
		.path_mtu = min_size(outlet->mtu, theirs->mtu),
		.dest_qp_num = theirs->qp_num[LANE_STREAM],
		.rq_psn = theirs->psn & PSN_MASK,
		.sq_psn = verbs->psn,
		.max_dest_rd_atomic = reads_served(verbs->nic),
		.max_rd_atomic = min_size(verbs->nic->attr.orig_attr.max_qp_init_rd_atom,
					  theirs->reads),
		.min_rnr_timer = RNR_DELAY,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.ah_attr = {
			.grh.dgid = theirs->gid,
			.grh.sgid_index = outlet->gid_index,
			.grh.hop_limit = HOP_LIMIT,
			.grh.traffic_class = traffic_class(verbs),
			.dlid = theirs->lid,
			.sl = verbs->nics->settings.service_level,
			.is_global = outlet->global || theirs->global || !theirs->lid,
			.port_num = outlet->port,
		},
	};
	int err;

	if (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > IBV_MTU_4096)
		return -EINVAL;
	verbs->mtu = 256U << (attr.path_mtu - IBV_MTU_256);
	verbs->rdma_broken = !attr.max_rd_atomic || !attr.max_dest_rd_atomic;
	err = connect_qp(verbs->qp[LANE_STREAM], attr);

	/* Credit keeps RNR from the stream. Here it means that the peer is paging on demand. */
	attr.rnr_retry = RNR_FOR_EVER;
	attr.dest_qp_num = theirs->qp_num[LANE_RDMA];
	return err ?: connect_qp(verbs->qp[LANE_RDMA], attr);
}

/* Some devices drop a queue pair's completions with it, and others leave them in the CQ. */
void wl_qps_destroy(struct verbs_vc *verbs)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct nic *nic = verbs->nic;

	verbs->failed = true;
	verbs->outlet_count = 0;
	if (!nic)
		return;
	wl_ring_stop(verbs);
	for (enum lane lane = 0; lane < LANES && verbs->qp[lane]; lane++)
		wl_ibv.modify_qp(verbs->qp[lane], &attr, IBV_QP_STATE);
	wl_nic_reap(nic);

	verbs->nic = NULL;
	for (enum lane lane = 0; lane < LANES && verbs->qp[lane]; lane++)
		wl_ibv.destroy_qp(verbs->qp[lane]);
	wl_nic_reap(nic);
	wl_pieces_abandon(verbs);
	wl_verbs_deregister(verbs->registrations);
	nic->vc_count--;
}
