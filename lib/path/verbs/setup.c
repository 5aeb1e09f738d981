// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Moving a connection onto queue pairs, and ending it there. Each end does this:
 *
 *	makes its queue pairs			HELLO ->
 *	on HELLO, connects them			READY ->
 *	on READY, proves that they get through	SWITCH ->
 *
 * Until SWITCH the stream is on the wire VC, and if a step fails it stays there.
 */
#include <stdlib.h>
#include <sys/random.h>

#include "path/verbs/state.h"
#include "path/wire/wire.h"

#define INLINE_WISH	220
#define ACK_TIMEOUT	16	/* 4 us << 16, and seven more tries */
#define RETRIES		7	/* for RNR, 7 means for ever */
#define RNR_DELAY	12	/* 0.64 ms */
#define READS_MAX	16
#define HOP_LIMIT	64

#define CARD_FORCED	(1U << 0)
#define CARD_COUNTS	(1U << 1)	/* the endpoint counts remote operations */

/* In a HELLO. The GID is tag and data, and the rest is packed as below. */
struct card {
	union ibv_gid gid;
	uint32_t qp_num[LANES];
	uint32_t psn;
	uint32_t vc;
	uint16_t lid;
	uint8_t mtu;
	uint8_t reads;
	uint8_t flags;
};

static struct long_frame pack(const struct card *card)
{
	return (struct long_frame){
		.head = {
			.type = FRAME_VERBS,
			.kind = VERBS_HELLO,
			.tag = be64toh(card->gid.global.subnet_prefix),
			.data = be64toh(card->gid.global.interface_id),
		},
		.ticket = (uint64_t)card->qp_num[LANE_RDMA] << 32 | card->qp_num[LANE_STREAM],
		.size = (uint64_t)card->vc << 32 | card->psn,
		.key = (uint64_t)card->reads << 24 | (uint64_t)card->mtu << 16 | card->lid,
		.window = card->flags,
	};
}

static struct card unpack(const struct long_frame *frame)
{
	return (struct card){
		.gid.global = { htobe64(frame->head.tag), htobe64(frame->head.data) },
		.qp_num = { (uint32_t)frame->ticket, frame->ticket >> 32 },
		.psn = (uint32_t)frame->size,
		.vc = frame->size >> 32,
		.lid = (uint16_t)frame->key,
		.mtu = (uint8_t)(frame->key >> 16),
		.reads = (uint8_t)(frame->key >> 24),
		.flags = (uint8_t)frame->window,
	};
}

static uint8_t reads_served(const struct nic *nic)
{
	return min_size(nic->limits.max_qp_rd_atom, READS_MAX);
}

static int make_qp(struct verbs_vc *verbs, enum lane lane)
{
	struct ibv_qp_init_attr init = {
		.send_cq = verbs->nic->cq,
		.recv_cq = verbs->nic->cq,
		.srq = verbs->nic->srq,
		.cap = { .max_send_wr = lane == LANE_STREAM ? SENDS : PIECES, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = verbs->outlet.port,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};

	/* A device does not say how much it can inline. */
	for (uint32_t wish = lane == LANE_STREAM ? INLINE_WISH : 0;; wish /= 4) {
		init.cap.max_inline_data = wish;
		verbs->qp[lane] = wl_ibv.create_qp(verbs->nic->pd, &init);
		if (verbs->qp[lane])
			break;
		if (!wish)
			return -errno;
	}
	if (lane == LANE_STREAM)
		verbs->inline_max = init.cap.max_inline_data;
	return -wl_ibv.modify_qp(verbs->qp[lane], &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 IBV_QP_ACCESS_FLAGS);
}

static int connect_qp(struct verbs_vc *verbs, enum lane lane, const struct card *card)
{
	const struct outlet *outlet = &verbs->outlet;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = min_size(outlet->mtu, card->mtu),
		.dest_qp_num = card->qp_num[lane],
		.rq_psn = card->psn,
		.sq_psn = verbs->psn,
		.max_dest_rd_atomic = reads_served(verbs->nic),
		.max_rd_atomic = min_size(verbs->nic->limits.max_qp_init_rd_atom, card->reads),
		.min_rnr_timer = RNR_DELAY,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RETRIES,
		.ah_attr = {
			.grh.dgid = card->gid,
			.grh.sgid_index = outlet->gid_index,
			.grh.hop_limit = HOP_LIMIT,
			.dlid = card->lid,
			.is_global = outlet->ethernet || !card->lid,
			.port_num = outlet->port,
		},
	};
	int err = wl_ibv.modify_qp(verbs->qp[lane], &attr,
				   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				   IBV_QP_MIN_RNR_TIMER);

	attr.qp_state = IBV_QPS_RTS;
	return -(err ?: wl_ibv.modify_qp(verbs->qp[lane], &attr,
					 IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					 IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
					 IBV_QP_MAX_QP_RD_ATOMIC));
}

/* When this returns, the device touches no buffer on the connection's behalf. */
static void destroy(struct verbs_vc *verbs)
{
	struct nic *nic = verbs->nic;
	struct buffer *buffer;

	verbs->vc->verbs = NULL;
	for (enum lane lane = 0; lane < LANES && verbs->qp[lane]; lane++)
		wl_nic_destroy_qp(nic, verbs->qp[lane], lane == LANE_STREAM);
	while ((buffer = list_pop(&verbs->input, struct buffer)))
		wl_nic_repost(nic, buffer);
	wl_verbs_pieces_drop(verbs);
	if (verbs->mr)
		wl_ibv.dereg_mr(verbs->mr);
	nic->vc_count--;
	free(verbs);
}

static int greet(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;
	struct card card = {
		.gid = verbs->outlet.gid,
		.qp_num = { verbs->qp[LANE_STREAM]->qp_num, verbs->qp[LANE_RDMA]->qp_num },
		.psn = verbs->psn,
		.vc = vc->handle,
		.lid = verbs->outlet.lid,
		.mtu = verbs->outlet.mtu,
		.reads = reads_served(verbs->nic),
		.flags = (vc->setting_up ? CARD_FORCED : 0) | (vc->counted ? CARD_COUNTS : 0),
	};
	struct long_frame frame = pack(&card);

	return wl_vc_say(vc, &frame);
}

static int create(struct vc *vc, const struct outlet *outlet, const char **step)
{
	struct verbs_vc *verbs = calloc(1, sizeof(*verbs));
	struct nic *nic = vc->paths->nic;
	int err;

	*step = "registering a connection's buffers (is ulimit -l too low?)";
	if (!verbs)
		return -ENOMEM;
	verbs->vc = vc;
	verbs->nic = nic;
	verbs->outlet = *outlet;
	if (getrandom(&verbs->psn, sizeof(verbs->psn), GRND_NONBLOCK) > 0)
		verbs->psn &= 0xffffff;
	nic->vc_count++;

	verbs->mr = wl_ibv.reg_mr(nic->pd, verbs->out, sizeof(verbs->out) + sizeof(verbs->bounce),
				  IBV_ACCESS_LOCAL_WRITE);
	err = verbs->mr ? 0 : -errno;
	if (!err) {
		*step = "making queue pairs";
		err = make_qp(verbs, LANE_STREAM) ?: make_qp(verbs, LANE_RDMA) ?: greet(verbs);
	}
	if (err)
		destroy(verbs);
	else
		vc->verbs = verbs;
	return err;
}

/* One failure is usually that of every peer, so only the first is an error. */
static void complain(struct vc *vc, bool expected, const char *step, const char *why)
{
	struct nic *nic = vc->paths->nic;
	bool loud = vc->setting_up || (!expected && !nic->complained);
	char name[WEFT_NAME_STRLEN];

	wl_log(loud ? WL_LOG_ERROR : WL_LOG_DEBUG, "peer %s: %s: %s: %s",
	       weft_name_format(&vc->wire.peer, name),
	       vc->setting_up ? "no verbs path" : "using the wire path", step, why);
	nic->complained |= loud;
}

int wl_verbs_start(struct vc *vc, bool forced)
{
	struct outlet outlet;
	const char *step;
	int err = wl_nic_admit(vc->paths->nic, vc->wire.peer.ip, forced, &outlet, &step) ?:
		  create(vc, &outlet, &step);

	if (err)
		complain(vc, err == -ENODEV, step, strerror(-err));
	return err;
}

static void give_up(struct vc *vc, const char *step, const char *why)
{
	int err;

	complain(vc, false, step, why);
	destroy(vc->verbs);
	err = wl_verbs_say(vc, VERBS_DECLINE);
	if (vc->setting_up || vc->switched || err)
		wl_vc_fail(vc, err ?: -EXDEV);
}

static int take_hello(struct vc *vc, const struct long_frame *frame)
{
	struct card card = unpack(frame);
	struct verbs_vc *verbs;
	int err;

	if (!vc->verbs && wl_verbs_start(vc, card.flags & CARD_FORCED))
		return wl_verbs_say(vc, VERBS_DECLINE);
	verbs = vc->verbs;
	verbs->peer_vc = card.vc;
	verbs->peer_counts = card.flags & CARD_COUNTS;
	verbs->state = VERBS_CONNECTED;
	err = connect_qp(verbs, LANE_STREAM, &card) ?: connect_qp(verbs, LANE_RDMA, &card) ?:
	      wl_verbs_say(vc, VERBS_READY);
	if (err)
		give_up(vc, "connecting queue pairs", strerror(-err));
	return 0;
}

int wl_verbs_take_note(struct vc *vc, const struct long_frame *frame)
{
	struct verbs_vc *verbs = vc->verbs;
	uint8_t note = frame->head.kind;

	if (note == VERBS_HELLO)
		return take_hello(vc, frame);
	/* The peer may not have heard yet that this end has given up. */
	if (!verbs)
		return 0;

	if (note == VERBS_DECLINE) {
		if (verbs->state == VERBS_SWITCHED || vc->switched)
			return -ECONNRESET;
		complain(vc, true, "asking the peer", "it has no verbs path");
		destroy(verbs);
	} else if (note == VERBS_READY && verbs->state == VERBS_CONNECTED) {
		verbs->state = VERBS_PROBING;
		if (wl_verbs_probe(verbs))
			give_up(vc, "sending a probe", "the device refuses it");
	} else if (note == VERBS_LOOKUP) {
		wl_verbs_take_lookup(verbs, frame->head.tag);
	} else if (note == VERBS_KEY) {
		wl_verbs_take_key(verbs, frame);
	}
	return 0;
}

static void switch_over(struct verbs_vc *verbs)
{
	struct long_frame frame = { .head = { .type = FRAME_VERBS, .kind = VERBS_SWITCH } };
	struct iovec iov = { &frame, sizeof(frame) };
	struct vc *vc = verbs->vc;

	/* The peer needs READY, which may still be queued, to come by the wire. */
	if (!vc->paths->up->is_quiet(vc) || wl_wire_write(vc, &iov, 1, sizeof(frame), 0)) {
		wl_vc_retry(vc);
		return;
	}
	verbs->state = VERBS_SWITCHED;
	wl_vc_set_path(vc, WEFT_VIA_VERBS);
	vc->setting_up = false;
	vc->paths->worked = true;
}

bool wl_verbs_service(struct vc *vc)
{
	struct verbs_vc *verbs = vc->verbs;
	bool left;

	/* All that the peer sent before it closed is in the CQ by now. */
	if (vc->state == VC_DRAINING && !verbs->nic->failed)
		wl_nic_reap(verbs->nic);
	if (verbs->state == VERBS_PROBING && verbs->acked_send)
		verbs->state = VERBS_PROVEN;
	if (verbs->state == VERBS_PROVEN && vc->state == VC_OPEN)
		switch_over(verbs);
	wl_verbs_pieces_service(verbs);
	left = wl_verbs_stream_service(verbs);

	if (!verbs->failure || vc->state != VC_OPEN)
		return left;
	if (verbs->state == VERBS_SWITCHED)
		wl_vc_fail(vc, verbs->failure == IBV_WC_RETRY_EXC_ERR ? -EHOSTUNREACH : -EIO);
	else
		give_up(vc, "sending a probe", wl_ibv.wc_status_str(verbs->failure));
	return false;
}

void wl_verbs_close(struct vc *vc)
{
	struct verbs_vc *verbs = vc->verbs;

	if (verbs->state == VERBS_SWITCHED && !wl_verbs_stream_finish(verbs))
		vc->state = VC_BROKEN;
	destroy(verbs);
}
