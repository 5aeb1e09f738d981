/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the files of the verbs path share.
 *
 * A domain uses one device, with one shared receive queue and one CQ. A connection
 * has two queue pairs, so that a refused access, which breaks the one for RDMA,
 * costs no message. Taking completions calls nothing back: it only marks what has
 * happened, for the connection's next turn.
 */
#ifndef LIB_PATH_VERBS_STATE_H
#define LIB_PATH_VERBS_STATE_H

#include <infiniband/verbs.h>

#include "base/iov.h"
#include "base/log.h"
#include "base/name.h"
#include "path/verbs/verbs.h"

#define BUFFERS		256U		/* in the shared receive queue */
#define BUFFER_SIZE	(8U << 10)
#define OUT_SIZE	(64U << 10)	/* of a connection's stream that is not acknowledged */
#define SENDS		64U		/* work requests for the stream */
#define PIECES		16U
#define BOUNCE_SIZE	1024U		/* longer pieces are registered where they lie */
#define REGIONS		64U		/* of the peer's, that are remembered */
#define SOFT_VENDOR	0xffffff	/* Soft-RoCE's */

#define IBV_CALLS(X)								\
	X(get_device_list) X(free_device_list) X(open_device) X(close_device)	\
	X(query_device) X(query_port) X(alloc_pd) X(dealloc_pd) X(reg_mr)	\
	X(reg_mr_iova) X(dereg_mr) X(create_comp_channel) X(destroy_comp_channel) \
	X(create_cq) X(resize_cq) X(destroy_cq) X(get_cq_event) X(ack_cq_events) \
	X(create_srq) X(destroy_srq) X(create_qp) X(modify_qp) X(destroy_qp)	\
	X(get_async_event) X(ack_async_event) X(wc_status_str)
#define IBV_POINTER(name)	typeof(ibv_##name) *(name);

/* libibverbs is loaded at run time, so that nodes without it need not have it. */
struct ibv_calls {
	IBV_CALLS(IBV_POINTER)
	typeof(_ibv_query_gid_ex) *query_gid;
};

extern struct ibv_calls wl_ibv;

/* Where a connection leaves this node */
struct outlet {
	uint8_t port;
	uint8_t gid_index;
	uint8_t mtu;		/* enum ibv_mtu */
	bool ethernet;
	uint16_t lid;
	union ibv_gid gid;
};

struct buffer {
	struct link link;	/* in a connection's input */
	uint32_t len;
	uint32_t taken;
};

struct nic {
	struct paths *paths;
	int epoll_fd;
	struct hash regions;
	struct ibv_context *context;	/* NULL until a peer needs it; then so are the rest */
	struct ibv_device_attr limits;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_mr *mr;
	struct ibv_qp *flushing;
	uint8_t *memory;
	bool notifying;
	bool failed;
	bool complained;
	bool listed;			/* in sysfs */
	int64_t looked_ms;		/* when @listed was last checked */
	uint32_t polls;
	uint32_t vc_count;
	int64_t closing_until;
	struct list unposted;		/* of struct verbs_vc */
	struct buffer buffers[BUFFERS];
};

enum lane { LANE_STREAM, LANE_RDMA, LANES };

/* With no @access, the module is to be asked. */
struct remote_region {
	uint64_t key;		/* in a frame: tag */
	uint64_t base;		/* data */
	uint64_t len;		/* size */
	uint64_t address;	/* ticket */
	uint32_t rkey;		/* key */
	uint8_t access;		/* window: WEFT_ACCESS_REMOTE_* */
	bool asked;
};

enum piece_state {
	PIECE_FLYING,
	PIECE_DONE,
	PIECE_FAILED,
};

struct piece {
	struct weft_rma rma;
	struct ibv_mr *mr;	/* or else it bounces */
	enum piece_state state;
	bool window;
};

enum verbs_state {
	VERBS_GREETED,
	VERBS_CONNECTED,
	VERBS_PROBING,
	VERBS_PROVEN,
	VERBS_SWITCHED,
};

struct verbs_vc {
	struct vc *vc;
	struct nic *nic;
	struct ibv_qp *qp[LANES];
	struct outlet outlet;
	enum verbs_state state;
	enum ibv_wc_status failure;	/* of the stream's queue pair */
	bool rdma_broken;
	bool peer_counts;
	bool was_asked;		/* about a region */
	uint32_t peer_vc;
	uint32_t psn;
	uint32_t inline_max;
	struct ibv_mr *mr;		/* of @out and @bounce */
	struct list input;

	/* The stream going out. Positions count bytes, numbers count work requests. */
	struct link link;		/* in nic->unposted, if @written is ahead of @posted */
	uint32_t written, posted, signalled, acked;
	uint32_t next_send, signalled_send, acked_send;
	uint32_t ends[SENDS];
	bool wants_signal;
	int64_t closed_ms;		/* when the peer was found to have closed */

	uint32_t piece_head, piece_tail;
	uint32_t reads;			/* pieces that are reads, and flying */
	uint32_t answers;		/* to look-ups, since the replies were last all sent */
	struct piece pieces[PIECES];
	struct remote_region regions[REGIONS];

	uint8_t out[OUT_SIZE];
	uint8_t bounce[PIECES][BOUNCE_SIZE];
};

/* A receive's id is its buffer. No VC has the handle 0. */
static inline uint64_t work_id(const struct verbs_vc *verbs, enum lane lane, uint32_t number)
{
	return (uint64_t)verbs->vc->handle << 32 | lane << 16 | (number & 0xffff);
}

static inline uint8_t *buffer_bytes(const struct nic *nic, const struct buffer *buffer)
{
	return nic->memory + (buffer - nic->buffers) * BUFFER_SIZE;
}

/* nic.c. Errors come with the name of the step that failed. */

int wl_nic_admit(struct nic *nic, const uint8_t peer_ip[16], bool soft, struct outlet *outlet,
		 const char **step);
void wl_nic_reap(struct nic *nic);
void wl_nic_destroy_qp(struct nic *nic, struct ibv_qp *qp, bool receives);
void wl_nic_repost(struct nic *nic, struct buffer *buffer);

/* send.c */

int wl_verbs_probe(struct verbs_vc *verbs);
void wl_verbs_sent(struct verbs_vc *verbs, uint32_t number);
/* Returns whether input or confirmations are left. */
bool wl_verbs_stream_service(struct verbs_vc *verbs);
/* Returns whether the peer has all that was written. */
bool wl_verbs_stream_finish(struct verbs_vc *verbs);

/* rdma.c */

uint32_t wl_verbs_region_code(const struct hash *hash, const struct hash_node *node);
void wl_verbs_piece_ended(struct verbs_vc *verbs, uint32_t number, bool well);
void wl_verbs_pieces_service(struct verbs_vc *verbs);
void wl_verbs_pieces_drop(struct verbs_vc *verbs);
void wl_verbs_take_lookup(struct verbs_vc *verbs, uint64_t key);
void wl_verbs_take_key(struct verbs_vc *verbs, const struct long_frame *frame);

#endif /* LIB_PATH_VERBS_STATE_H */
