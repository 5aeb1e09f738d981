/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The protocol's state machines. They call nothing, allocate nothing and hold
 * no data: time and packets are arguments, and the caller owns the bytes. So
 * the same files run in the module, the simulator and the fuzzer.
 *
 *	session		the handshake and the liveness of a link
 *	path		its round-trip time, congestion window and MTU
 *	conn		one reliable connection over it, of up to three lanes
 *	lane		a stream of bytes each way, with its own order
 *
 * Times are in microseconds and never 0, which stands for "none".
 */
#ifndef _WEFT_WIRE_PROTO_H
#define _WEFT_WIRE_PROTO_H

#include <linux/compiler.h>
#include <linux/types.h>

#include "format.h"

#define WEFT_MTU_BASE		1232U	/* UDP payload that any IPv6 path takes */
#define WEFT_MTU_MIN		512U
#define WEFT_MTU_MAX		9188U
#define WEFT_AGGREGATE_MAX	65400U	/* UDP payload, headers included */
#define WEFT_SEGMENTS_MAX	64U
#define WEFT_LANE_WINDOW	(8U << 20)	/* the most that is sent or held ahead */
#define WEFT_ACK_DELAY		700U
#define WEFT_ACK_SLACK		400U	/* more, if that saves moving a timer */
#define WEFT_ACK_EVERY		(128U << 10)	/* a sender that waits for one sooner asks */
#define WEFT_ACK_EVERY_RMA	(512U << 10)	/* these have a wider window */
#define WEFT_CORK_MAX		(32U << 10)	/* half an aggregate is worth sending */
#define WEFT_RTO_MIN		1200U
#define WEFT_BACKOFF_MAX	1000000U

static inline bool weft_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* The earlier of two times, either of which may be none. */
static inline u64 weft_sooner(u64 a, u64 b)
{
	return a && (!b || a < b) ? a : b;
}

/* Ranges: disjoint, in rising order. */

struct weft_range {
	u32 start;
	u32 end;
};

struct weft_ranges {
	struct weft_range at[WEFT_SACKS];
	u32 count;
};

bool weft_ranges_add(struct weft_ranges *set, u32 start, u32 end);
void weft_ranges_trim(struct weft_ranges *set, u32 floor);
u32 weft_ranges_covered(const struct weft_ranges *set, u32 start, u32 end);
u32 weft_ranges_hole(const struct weft_ranges *set, u32 *start, u32 end);

/* Paths */

enum weft_search {
	WEFT_SEARCH_IDLE,
	WEFT_SEARCH_SEND,
	WEFT_SEARCH_WAIT,
};

struct weft_path {
	u64 heard;		/* when the newest packet known to have arrived was sent */
	u64 reduced;		/* when the window last shrank */
	u64 retransmits;
	u32 srtt;
	u32 rttvar;
	u32 cwnd;
	u32 ssthresh;
	u32 credit;		/* acknowledged bytes not yet turned into window */
	u32 in_flight;
	bool limited;		/* the window, not the senders, set the pace */
	u8 disorder;		/* rises when packets overtake each other, and falls with losses */

	u16 mtu;		/* UDP payload in use */
	u16 ceiling;		/* what the routes allow */
	struct {
		enum weft_search state;
		u64 due;
		u32 round;
		u16 size;	/* under test */
		u16 high;	/* nothing larger gets through */
		u8 misses;
		u8 silent;	/* rounds in a row in which nothing came back */
		bool small_back;
	} search;
};

void weft_path_init(struct weft_path *path, u32 ceiling, u64 now);
void weft_path_sample(struct weft_path *path, u32 rtt);
void weft_path_acked(struct weft_path *path, u32 bytes, u64 sent);
void weft_path_lost(struct weft_path *path, u64 sent, u64 now);
void weft_path_ordered(struct weft_path *path);
void weft_path_reordered(struct weft_path *path);
u32 weft_path_patience(const struct weft_path *path);
void weft_path_collapse(struct weft_path *path, u64 now);
u32 weft_path_rto(const struct weft_path *path, unsigned int backoff);
u32 weft_path_room(const struct weft_path *path, u32 want);

void weft_mtu_set_ceiling(struct weft_path *path, u32 ceiling);
void weft_mtu_suspect(struct weft_path *path, u64 now);
u32 weft_mtu_tick(struct weft_path *path, u64 now);
void weft_mtu_probed(struct weft_path *path, u32 size, u32 round, u64 now);

static inline u32 weft_path_mss(const struct weft_path *path)
{
	return path->mtu - sizeof(struct weft_header);
}

/* Connections */

/*
 *	una		rtx	    lost	nxt	    high	end
 *	 | resent	 | to resend |  in flight |  taken back |  unsent  |
 *
 * Bytes in @sacked count as none of these. Only "not ready" takes bytes back.
 */
struct weft_lane {
	u64 timeout;
	u64 progress;		/* when the peer last reacted */
	u32 una;
	u32 rtx;
	u32 lost;
	u32 nxt;
	u32 high;
	u32 end;
	u32 paid;		/* losses below it have shrunk the window already */
	u32 expect;		/* the next byte to receive */
	u8 backoff;
	u8 unanswered;		/* timeouts since the peer last reacted */
	bool marked:1;
	bool paused:1;		/* the peer is not ready */
	bool probe:1;		/* a timeout owes one segment */
	bool not_ready:1;	/* this end is not */

	/* These change only with loss. */
	u32 mark;		/* all below it was last sent by @mark_stamp */
	u32 mark_stamp;
	struct weft_ranges sacked;
	struct weft_ranges held;	/* received beyond @expect */
};

/* A zeroed one is ready once it has its first lane. The others may be added later, in order. */
struct weft_conn {
	struct weft_lane *lane[WEFT_LANES];
	u64 ack_due;
	u64 peer_stamp_at;
	u32 peer_stamp;
	u32 stamp;
	u32 in_flight;
	u32 unacked;		/* bytes received since the last packet out */
	u8 turn;		/* the lane that sends first */
	bool ack_now:1;
	bool ping:1;		/* ask for an ACK, data or not */
	bool stamped:1;
	bool reordered:1;	/* the peer is yet to hear so */
	bool corked:1;		/* one-sided bytes may wait for more */
	bool hurried:1;		/* the last of the requests is to ask for an ACK */
};

/* Most connections have only the first. */
#define weft_for_each_lane(conn, n, each)						\
	for ((n) = 0, (each) = (conn)->lane[0]; (each);					\
	     (each) = ++(n) < WEFT_LANES && unlikely((conn)->lane[n]) ? (conn)->lane[n] : NULL)

/* What to send next. The caller may shorten @len before weft_conn_sent(). */
struct weft_plan {
	u32 seq;
	u32 len;
	u8 lane;
	bool fresh;		/* none of it has been sent before */
	bool probe;		/* after a timeout, outside the window */
};

enum weft_next {
	WEFT_NEXT_NOTHING,
	WEFT_NEXT_DATA,
	WEFT_NEXT_BLOCKED,	/* there is data, but no window or no turn */
};

struct weft_ack {
	struct weft_header header;
	struct weft_sack sack[WEFT_LANES * WEFT_SACKS];
} __packed;

enum weft_place {
	WEFT_PLACE_DROP,
	WEFT_PLACE_NEXT,	/* deliver it, less the bytes to skip */
	WEFT_PLACE_AHEAD,	/* keep it, if weft_conn_hold() agrees */
};

/* Makes an unused lane count from these bytes, instead of from 0. */
static inline void weft_lane_start(struct weft_lane *lane, u32 first_out, u32 first_in)
{
	*lane = (struct weft_lane){
		.una = first_out,
		.rtx = first_out,
		.lost = first_out,
		.nxt = first_out,
		.high = first_out,
		.end = first_out,
		.paid = first_out,
		.expect = first_in,
	};
}

/* Whether the cork is in lane @n. Any packet that has to go may as well carry data. */
static inline bool weft_conn_corks(const struct weft_conn *conn, unsigned int n)
{
	return n != WEFT_LANE_MESSAGE && conn->corked && !conn->ack_now && !conn->ping;
}

static inline bool weft_conn_has_unsent(const struct weft_conn *conn, unsigned int n)
{
	u32 unsent = conn->lane[n]->end - conn->lane[n]->nxt;

	return unsent && (unsent >= WEFT_CORK_MAX || !weft_conn_corks(conn, n));
}

/* Whether it certainly has nothing to send. This much can be told without the path. */
static inline bool weft_conn_idle(const struct weft_conn *conn)
{
	const struct weft_lane *lane;
	unsigned int n;

	weft_for_each_lane(conn, n, lane)
		if (weft_conn_has_unsent(conn, n) || lane->rtx != lane->lost || lane->probe)
			return false;
	return !conn->ack_now && !conn->ping;
}

/* Whether no bytes are here that somebody waits for. Asked before more are added. */
static inline bool weft_conn_may_cork(const struct weft_conn *conn)
{
	return conn->corked || weft_conn_idle(conn);
}

/*
 * Lets the last requests and responses wait for more, as an ACK waits for data: until
 * the connection sends anything else, or for WEFT_ACK_DELAY.
 */
static inline void weft_conn_cork(struct weft_conn *conn, u64 now)
{
	conn->corked = true;
	conn->ack_due = conn->ack_due ?: now + WEFT_ACK_DELAY;
}

static inline void weft_conn_uncork(struct weft_conn *conn)
{
	conn->corked = false;
}

/*
 * No request follows after all. Asking for an ACK takes out the peer's cork too, but
 * only if that does not overtake the requests.
 */
static inline void weft_conn_hurry(struct weft_conn *conn)
{
	const struct weft_lane *lane = conn->lane[WEFT_LANE_REQUEST];

	weft_conn_uncork(conn);
	if (lane->nxt == lane->end)
		conn->ping = true;
	else
		conn->hurried = true;
}

/* Sending: proto_send.c */
bool weft_conn_plan_lone(const struct weft_conn *conn, const struct weft_path *path, u32 len,
			 struct weft_plan *plan);
enum weft_next weft_conn_plan(const struct weft_conn *conn, struct weft_path *path, bool turn,
			      struct weft_plan *plan);
void weft_conn_sent(struct weft_conn *conn, struct weft_path *path, const struct weft_plan *plan,
		    struct weft_header *header, u64 now);
void weft_conn_acked(struct weft_conn *conn, struct weft_path *path,
		     const struct weft_header *header, const struct weft_sack *sack,
		     unsigned int sacks, bool newest, u64 now);
unsigned int weft_conn_tick(struct weft_conn *conn, struct weft_path *path, u64 now);
void weft_conn_abandon(struct weft_conn *conn, struct weft_path *path);
u64 weft_conn_deadline(const struct weft_conn *conn);
bool weft_conn_stalled(const struct weft_conn *conn, u64 limit, u64 now);

/* Receiving: proto_recv.c */
bool weft_conn_expects(const struct weft_conn *conn, const struct weft_header *header);
bool weft_conn_input(struct weft_conn *conn, const struct weft_header *header, bool *newest,
		     u64 now);
enum weft_place weft_conn_place(struct weft_conn *conn, unsigned int lane, u32 seq, u32 len,
				u32 *skip);
bool weft_conn_hold(struct weft_conn *conn, unsigned int lane, u32 seq, u32 len);
void weft_conn_consumed(struct weft_conn *conn, unsigned int lane, u32 len, bool ready, u64 now);
void weft_conn_header(struct weft_conn *conn, struct weft_header *header, u64 now);
u32 weft_conn_ack(struct weft_conn *conn, struct weft_ack *ack, u64 now);

/* Sessions */

enum weft_phase {
	WEFT_PHASE_HELLO,
	WEFT_PHASE_JOIN,
	WEFT_PHASE_UP,
};

struct weft_session {
	enum weft_phase phase;
	u8 tries;
	u16 peer_mtu;
	u64 token;
	u64 peer_token;
	u64 peer_node;
	u64 cookie;
	u64 due;		/* of the next greeting or ping */
};

enum weft_chore {
	WEFT_CHORE_NONE,
	WEFT_CHORE_GREET,
	WEFT_CHORE_PING,
	WEFT_CHORE_DEAD,
};

void weft_session_init(struct weft_session *s, u64 token, u64 now);
enum weft_chore weft_session_tick(struct weft_session *s, const struct weft_path *path,
				  u64 quiet, u64 death, u32 random, u64 now);
u64 weft_session_deadline(const struct weft_session *s, const struct weft_path *path,
			  u64 quiet, u64 death);
bool weft_session_challenged(struct weft_session *s, const struct weft_greeting *g, u64 now);
void weft_session_open(struct weft_session *s, const struct weft_greeting *g);
void weft_session_start_lane(const struct weft_session *s, struct weft_lane *lane);
void weft_session_greeting(const struct weft_session *s, struct weft_greeting *g);
void weft_greeting_init(struct weft_greeting *g, u8 type, u64 echo);
bool weft_greeting_speaks(const struct weft_greeting *g);

#endif /* _WEFT_WIRE_PROTO_H */
