/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the files of the verbs path share.
 *
 * A domain has one CQ on each device that it uses. A connection has two queue pairs, so that a
 * refused access, which breaks the one for RDMA, costs no message. Nothing else is asked of a
 * device: no shared receive queue, and no resizing. Taking completions calls nothing back: it
 * only marks what has happened, for the connection's next turn.
 */
#ifndef LIB_PATH_VERBS_STATE_H
#define LIB_PATH_VERBS_STATE_H

#include <infiniband/verbs.h>

#include "base/iov.h"
#include "base/log.h"
#include "base/name.h"
#include "path/verbs/verbs.h"

#define NICS_MAX	16U		/* that a domain has open */
#define OUTLETS_MAX	4U		/* fabrics that are offered to a peer */
#define RING_SIZE	(64U << 10)	/* for each direction of a stream, and for bouncing */
#define SENDS		64U		/* work requests for the stream, */
#define RECEIVES	128U		/* and for the peer's */
#define SLOTS		112U		/* of those, that its bytes may take; see ring.c */
#define PIECES		16U
#define REGIONS		64U		/* of the peer's, that are remembered */
#define SOFT_VENDOR	0xffffff	/* Soft-RoCE's */
#define PKEY_FULL	0x8000		/* the bit of a partition's full members */
#define ANY		(-1)

#define IBV_CALLS(X)								\
	X(get_device_list) X(free_device_list) X(open_device) X(close_device)	\
	X(query_device) X(query_port) X(query_pkey) X(alloc_pd) X(dealloc_pd)	\
	X(reg_mr_iova) X(dereg_mr) X(create_comp_channel) X(destroy_comp_channel) \
	X(create_cq) X(destroy_cq) X(get_cq_event) X(ack_cq_events)		\
	X(create_qp) X(modify_qp) X(destroy_qp)					\
	X(get_async_event) X(ack_async_event) X(wc_status_str)
#define IBV_POINTER(name)	typeof(ibv_##name) *(name);

/* libibverbs is loaded at run time, so that nodes without it need not have it. */
struct ibv_calls {
	IBV_CALLS(IBV_POINTER)
	typeof(_ibv_query_gid_table) *query_gid_table;
};

extern struct ibv_calls wl_ibv;

/* From the environment. What is left open is ANY, or empty. */
struct settings {
	char device[IBV_SYSFS_NAME_MAX];
	int port;
	int gid_index;
	int pkey;
	int traffic_class;
	int service_level;
	int peers;
};

/* All the devices of one domain */
struct nics {
	struct paths *paths;
	struct settings settings;
	struct list open;	/* of struct nic */
	struct list unposted;	/* of struct verbs_vc */
	struct hash regions;
	int epoll_fd;
	int uevent_fd;		/* this and the next may be -1 */
	int route_fds[2];	/* for asking the routes of the domain's node: IPv4, IPv6 */
	int vc_count;
	uint32_t polls;
	int64_t looked_ms;	/* at the devices' events */
	bool complained;
};

struct nic {
	struct link link;
	struct nics *nics;
	struct ibv_context *context;
	struct ibv_device_attr_ex attr;
	struct ibv_pd *pd;	/* this and the next two are NULL until a connection needs them */
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct list registrations;
	ino_t inode;		/* in sysfs, if that is how its removal shows; or 0 */
	int vc_count;
	bool notifying;
	bool failed;
};

/* It outlives its device, with neither @nic nor @mr. */
struct registration {
	struct link link;
	struct registration *next;	/* of the same owner */
	struct nic *nic;
	struct ibv_mr *mr;
};

/* Where a connection may leave this node */
struct outlet {
	struct nic *nic;
	uint64_t fabric;	/* two ports can talk only if they have the same */
	union ibv_gid gid;
	uint16_t lid;
	uint16_t pkey;
	uint16_t pkey_index;
	uint8_t port;
	uint8_t gid_index;
	uint8_t mtu;		/* enum ibv_mtu */
	uint8_t score;
	bool global;		/* its packets need a GRH */
};

enum lane { LANE_STREAM, LANE_RDMA, LANES };

/* What the peer needs in order to connect its queue pairs */
struct card {
	union ibv_gid gid;
	uint32_t qp_num[LANES];
	uint32_t psn;
	uint16_t lid;
	uint16_t pkey;
	uint8_t mtu;
	uint8_t reads;
	bool global;
};

/* With no @access, the module is to be asked. */
struct remote_region {
	uint64_t key;		/* in a frame: tag */
	uint64_t base;		/* data */
	uint64_t len;		/* size */
	uint64_t address;	/* ticket */
	uint32_t rkey;		/* key */
	uint8_t access;		/* window: WEFT_ACCESS_REMOTE_* */
	bool asked;
	bool pending;		/* the answer has yet to come */
	bool missed;		/* another key has wanted its slot since it was last used */
};

enum piece_state {
	PIECE_FLYING,
	PIECE_DONE,
	PIECE_FAILED,
};

struct piece {
	struct weft_rma rma;
	uint8_t *bounce;	/* or NULL, if its buffer is registered */
	uint32_t bounce_end;
	enum piece_state state;
	bool window;
};

/* Each is named for what this end has last done. */
enum verbs_state {
	VERBS_GREETED,
	VERBS_OFFERED,
	VERBS_CONNECTED,
	VERBS_PROBING,
	VERBS_SWITCHED,
	VERBS_RESENDING,
	VERBS_LEFT,
};

struct rings {
	uint8_t in[RING_SIZE];	/* the peer writes this */
	uint8_t out[RING_SIZE];
	uint8_t bounce[RING_SIZE];
};

struct verbs_vc {
	struct vc *vc;
	struct nics *nics;
	enum verbs_state state;
	struct outlet outlets[OUTLETS_MAX];	/* the first is the one in use */
	unsigned int outlet_count;

	struct nic *nic;		/* NULL unless there are queue pairs */
	struct ibv_qp *qp[LANES];
	struct rings *rings;		/* these outlast the queue pairs */
	struct registration *registrations;
	uint32_t lkey, rkey;		/* of @out and @bounce; of @in */
	uint32_t psn;
	uint32_t mtu;			/* in bytes */
	uint32_t inline_max;
	uint64_t peer_ring;
	uint32_t peer_rkey;
	bool peer_counts;		/* its endpoint counts remote operations */
	bool was_asked;			/* about a region */

	/* The stream going out. Positions count bytes, numbers count work requests. */
	struct link link;		/* in nics->unposted, if @written is ahead of @posted */
	uint32_t written, posted, signalled, acked;
	uint32_t credited;		/* the peer has taken this much out of its ring */
	uint32_t next_send, signalled_send, acked_send;
	uint32_t ends[SENDS];
	uint32_t slots_used;
	bool wants_signal;

	/* The stream coming in */
	uint32_t received, taken;
	uint32_t told;			/* the peer's @credited */
	uint32_t slots_owed;

	/* The way back to the wire */
	bool failed;			/* nothing more is posted */
	bool peer_switched;		/* at any time */
	bool peer_left;			/* it will not switch, or has said where it goes on */
	uint32_t resent;		/* a position in the stream going out */
	uint32_t skip;			/* bytes that the peer resends, and that came before */
	uint32_t farewell_len;
	struct long_frame farewell;	/* the peer's, as it comes in */

	uint32_t piece_head, piece_tail;
	uint32_t bounce_head, bounce_tail;
	uint32_t reads;			/* pieces that are reads, and flying */
	uint32_t answers;		/* to look-ups, since the replies were last all sent */
	bool rdma_broken;
	int64_t settled_ms;		/* when no packet of a failed piece can be left */
	struct piece pieces[PIECES];
	struct remote_region regions[REGIONS];
};

enum work { WORK_SEND, WORK_RECEIVE, WORK_PIECE };

static inline uint64_t work_id(const struct verbs_vc *verbs, enum work work, uint32_t number)
{
	return (uint64_t)verbs->vc->handle << 32 | work << 16 | (number & 0xffff);
}

/* Where a call has @step, an error comes with the name of the step that failed. */

/* settings.c */

/* Returns false, having said why, if they make no sense. */
bool wl_settings_read(struct settings *settings);

/* nic.c */

/* Opens the devices that may be used and are not open yet. */
void wl_nics_open(struct nics *nics, bool soft);
/* Makes sure that the CQ has room for one more connection. */
int wl_nic_admit(struct nic *nic, const char **step);
void wl_nic_reap(struct nic *nic);

/* outlet.c */

/* Gives the best port on each fabric that could lead to @peer_ip, and returns how many. */
unsigned int wl_outlets_find(struct nics *nics, const uint8_t peer_ip[16], bool soft,
			     struct outlet outlets[OUTLETS_MAX]);

/* qp.c. These use the first outlet. */

int wl_qps_create(struct verbs_vc *verbs, struct card *ours, const char **step);
int wl_qps_connect(struct verbs_vc *verbs, const struct card *theirs);
/* When this returns, the device touches no buffer on the connection's behalf. */
void wl_qps_destroy(struct verbs_vc *verbs);

/* setup.c */

/* Has the connection go back to the wire at its next turn. @expected: it is not worth a word. */
void wl_verbs_fail(struct verbs_vc *verbs, bool expected, const char *step, const char *why);

/* ring.c */

int wl_ring_post_receive(struct verbs_vc *verbs);
void wl_ring_probe(struct verbs_vc *verbs);
void wl_ring_sent(struct verbs_vc *verbs, uint32_t number);
void wl_ring_received(struct verbs_vc *verbs, uint32_t immediate);
/* Returns whether input is left. */
bool wl_ring_deliver(struct verbs_vc *verbs);
/* Nothing more will be posted. */
void wl_ring_stop(struct verbs_vc *verbs);

/* fallback.c */

/* Takes the peer's LEAVE. */
void wl_fallback_follow(struct verbs_vc *verbs, const struct long_frame *frame);
/* The turn of a connection that has failed. Returns whether both streams are on the wire. */
bool wl_fallback_service(struct verbs_vc *verbs);
/* Returns whether the peer will get all that was written. */
bool wl_fallback_close(struct verbs_vc *verbs);

/* memory.c */

/* Adds to *@chain, or returns NULL with errno set. @rights are IBV_ACCESS_*. */
struct ibv_mr *wl_register(struct nic *nic, struct registration **chain, struct iovec buffer,
			   uint64_t address, int rights);
/* The one in @chain by which @nic knows all of @buffer, or NULL */
struct ibv_mr *wl_registered(const struct nic *nic, const struct registration *chain,
			     struct iovec buffer);
void wl_registrations_revoke(struct nic *nic);
uint32_t wl_verbs_region_code(const struct hash *hash, const struct hash_node *node);
void wl_verbs_take_lookup(struct verbs_vc *verbs, uint64_t key);

/* rdma.c */

void wl_verbs_take_key(struct verbs_vc *verbs, const struct long_frame *frame);
void wl_piece_ended(struct verbs_vc *verbs, uint32_t number, enum ibv_wc_status status);
/* The device says that the queue pair for RDMA has failed. */
void wl_pieces_flush(struct verbs_vc *verbs);
/* Fails those that are flying, once their queue pair has gone. */
void wl_pieces_abandon(struct verbs_vc *verbs);
void wl_pieces_service(struct verbs_vc *verbs);

#endif /* LIB_PATH_VERBS_STATE_H */
