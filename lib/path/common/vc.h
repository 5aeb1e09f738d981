/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The state of lib/path, and what its three paths share. path/path.h is the interface.
 *
 * A VC is one of the module's virtual channels, together with the path that carries its
 * bytes: one ordered stream each way. The layer above embeds a struct vc in each of its
 * connections, and a struct paths in each domain, whose lock covers both.
 */
#ifndef LIB_PATH_COMMON_VC_H
#define LIB_PATH_COMMON_VC_H

#include "base/hash.h"
#include "base/list.h"
#include "core/queues.h"
#include "path/common/frame.h"

#define SQ_SIZE		(128U << 10)
#define RX_SIZE		(512U << 10)
#define CQ_ENTRIES	4096U
#define HOT_MAX		8	/* mailboxes that are polled directly */

/* Each piece has a slot of the module's CQ, and the streams' signals need some too. */
#define VC_PIECES_MAX	256
#define PIECES_MAX	(CQ_ENTRIES / 2)

/* The longest payload for which every path can reserve room in one piece */
#define SMALL_MAX	(3968 - sizeof(struct frame))
#define LOCAL_WRITE_MAX	(4U << 10)

/*
 * A call that has to wait says how: with WAIT_EVENT if something will schedule the VC,
 * or with WAIT_RETRY if the caller must try again unprompted.
 */
#define WAIT_EVENT	(-EAGAIN)
#define WAIT_RETRY	(-EBUSY)

/* What a path can do. The layer above asks this, and never which path it has. */
struct path {
	uint32_t small_max;	/* bytes of payload for wl_path_reserve() */
	uint32_t write_max;	/* bytes of payload for wl_path_write() */
	uint32_t eager_max;	/* longer messages should go by rendezvous */
	uint32_t window_min;	/* shorter buffers are not worth a window */
	uint32_t move_min;	/* longer pieces should be moves; 0 if the path has none */
	bool immediate;		/* writes and pieces have reached the peer when the call returns */
	bool keeps_input;	/* bytes that are refused stay where they are, at no cost */
	bool needs_sender;	/* bytes that are not confirmed die with this process */
};

enum vc_state {
	VC_OPEN,
	VC_CONNECTING,
	VC_DRAINING,		/* the module has closed it, but not all its input is taken */
	VC_BROKEN,		/* it is to be ended at its next turn */
};

/* A wire VC's outgoing stream. Positions count bytes. */
struct wire_vc {
	uint32_t sent;
	uint32_t acked;
	uint32_t asked;		/* where the latest signal is */
	uint32_t wanted;	/* if @confirming: how far a signal has to reach */
	bool confirming;
	uint8_t signals;	/* completions that have been asked for and have not come */
	struct weft_name peer;	/* as the VC reaches it */
};

struct vc {
	struct paths *paths;
	const struct path *path;	/* NULL until the VC has opened */
	struct weft_traffic *traffic;	/* the path's statistics */
	uint32_t handle;	/* the module's, or 0 if there is none */
	uint8_t state;		/* enum vc_state */
	bool setting_up;	/* the path that was forced is not ready, so messages must wait */
	int16_t error;		/* why it is ending */
	struct weft_tally *tally;	/* in the module's mapping, or @own_tally */
	struct weft_tally own_tally;
	struct weft_tally peer_tally;
	bool has_peer_tally:1;
	bool all_acked:1;	/* when the VC closed, the peer's node had all of the stream */
	bool no_job:1;		/* it was refused, because the peer's node lacks the job */
	bool counted:1;		/* this end's endpoint counts one-sided operations */
	bool diverted:1;	/* the bytes behind the last frame are not frames: take no more */

	/* The rest is for lib/path alone. */
	bool proposed:1;	/* this end has proposed the verbs path, */
	bool greeted:1;		/* and the peer has */
	bool switched:1;	/* the peer's stream is on the verbs path */
	bool encrypted:1;	/* by the module, so the verbs path is closed to it */
	uint8_t via;		/* enum weft_path */
	uint8_t dscp;		/* as in struct weft_id_enable */
	uint16_t pieces;	/* of one-sided operations, in flight */
	uint32_t returned_at;	/* where on the wire the bytes end that the verbs path gave back */
	struct list backlog;	/* input that could not be taken when it came */
	union {
		struct mailbox *mailbox;
		struct wire_vc wire;
	};
	struct verbs_vc *verbs;	/* beside a wire VC, or NULL */
};

/* Returns how many of the bytes it took. The rest are passed again, before any others. */
typedef size_t input_fn(struct vc *vc, const uint8_t *bytes, size_t len);
/* A peer's put with remote data has landed. Returns false to be told again later. */
typedef bool written_fn(struct vc *vc, const struct weft_rx_write *write);

/* The only ways in which lib/path calls the layer above */
struct upcalls {
	input_fn *input;
	written_fn *written;
	/* The module has opened @handle; see wl_vc_open(). Returns 0 or WAIT_RETRY. */
	int (*opened)(struct paths *paths, uint32_t handle, const struct weft_rx_open *open);
	/* A connect has ended, because the two ids have a VC already. The peer is on @node. */
	void (*redundant)(struct vc *vc, uint64_t node);
	/* The peer has more of the stream. */
	void (*acked)(struct vc *vc);
	void (*piece_done)(struct vc *vc, uint64_t cookie, int status);
	/* Precedes the end of a piece that could not read its window, from @offset on. */
	void (*window_lost)(struct vc *vc, uint64_t cookie, size_t offset);
	/* Asks for a call of wl_path_service(): at once, or else after a short pause. */
	void (*schedule)(struct vc *vc, bool now);
	/* Queues a frame of the path's own, which has no payload. Returns 0 or -ENOMEM. */
	int (*say)(struct vc *vc, const struct long_frame *frame);
	/* Whether no control frame is queued, and no frame is half written */
	bool (*is_quiet)(struct vc *vc);
};

/* All the paths of one domain */
struct paths {
	struct device device;
	const struct upcalls *up;
	bool polling;		/* from wl_paths_begin() to wl_paths_end() */
	bool worked;		/* this poll has done something, in any layer */
	bool asleep;		/* some thread sleeps until there is work */
	size_t window_bytes;	/* for peers to read */
	size_t backlog_bytes;

	/* The rest is for lib/path alone. */
	enum weft_path wanted;
	struct vc **vcs;	/* by the index of their handles */
	uint32_t slots;
	uint32_t rx_taken;	/* bytes of the receive ring's first entry */
	uint32_t pieces;	/* of one-sided operations, in flight */
	struct {
		uint32_t hot_count;
		struct mailbox *hot[HOT_MAX];
		uint32_t offers;	/* a bit for each that stands */
		uint32_t offered;	/* how many have been made */
	} local;
	struct {
		uint8_t kick;		/* enum kick, of path/wire/wire.c */
		uint32_t burst;		/* sends since the last poll that needed a kick */
		uint32_t awaited;	/* the VC on which bulk data is expected, */
		uint32_t await_flags;	/* in which way, as WEFT_POLL_*, */
		uint32_t awaits;	/* and how often that may yet be waited for in vain */
	} wire;
	struct nics *nics;	/* NULL if there is no RDMA device */
};

/* A place in a VC's outgoing stream */
struct mark {
	uint32_t wire;
	uint32_t verbs;
	bool on_verbs;
};

/* A part of a message's buffer, exposed to the peer. Its addresses are offsets in the message. */
struct window {
	uint64_t addr;
	uint64_t len;		/* 0 if there is no window */
	uint64_t key;
	struct registration *registration;	/* at the end that made it, with @rdma */
	bool rdma;		/* the key is the RDMA device's, not the module's */
};

/* This end's buffers in one operation, which an RDMA device may have to be given */
struct transfer {
	size_t left;		/* to move in the buffer of the next piece, from that piece on */
	struct registration *registrations;
	bool refused;		/* the device will not have them */
};

/* A region that the module knows, and that the verbs path may register a second time */
struct region {
	uint64_t key;
	uint64_t base;
	void *start;		/* NULL if it has several buffers */
	size_t len;
	uint32_t access;	/* WEFT_ACCESS_* */
	bool stable;		/* the program has promised not to replace its pages */
	bool counted;		/* a counter is bound to it */
	struct registration *registrations;
	struct hash_node node;
};

static inline bool wl_waits(int result)
{
	return result == WAIT_EVENT || result == WAIT_RETRY;
}

/* Whether the 32-bit @position has come to @mark, or passed it */
static inline bool has_reached(uint32_t position, uint32_t mark)
{
	return (int32_t)(position - mark) >= 0;
}

static inline struct vc *wl_vc_at(const struct paths *paths, uint32_t handle)
{
	struct vc *vc = NULL;

	if (WEFT_VC_INDEX(handle) < paths->slots)
		vc = paths->vcs[WEFT_VC_INDEX(handle)];
	return vc && vc->handle == handle ? vc : NULL;
}

/* Gives each VC that has a handle in turn, and then NULL. *@cursor starts as 0. */
struct vc *wl_vc_next(const struct paths *paths, uint32_t *cursor);

static inline void wl_vc_schedule(struct vc *vc)
{
	vc->paths->up->schedule(vc, true);
}

static inline void wl_vc_retry(struct vc *vc)
{
	vc->paths->up->schedule(vc, false);
}

static inline int wl_vc_say(struct vc *vc, const struct long_frame *frame)
{
	return vc->paths->up->say(vc, frame);
}

/* For work that the end of any poll does. Threads that sleep would otherwise make none. */
static inline void wl_vc_poll_soon(struct vc *vc)
{
	if (vc->paths->asleep && !vc->paths->polling)
		wl_vc_retry(vc);
}

void wl_vc_fail(struct vc *vc, int error);
void wl_vc_set_path(struct vc *vc, enum weft_path via);
void wl_vc_piece_done(struct vc *vc, uint64_t cookie, int status);

/* Returns false if there is no memory. With a @len of 0, @from is a struct weft_rx_write. */
bool wl_backlog_add(struct vc *vc, const void *from, size_t len);
/* Returns whether some is left, having arranged to go on. */
bool wl_backlog_read(struct vc *vc, input_fn *input, written_fn *written);
void wl_backlog_drop(struct vc *vc);

#endif /* LIB_PATH_COMMON_VC_H */
