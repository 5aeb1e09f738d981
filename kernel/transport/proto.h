/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The protocol's state machines. They call nothing, allocate nothing and hold
 * no data: time and packets are arguments, and the caller owns the bytes. So
 * the same files run in the module, the simulator and the fuzzer.
 *
 *	session		the handshake and the liveness of a link
 *	cc		a rail's round-trip time, congestion window and MTU
 *	flows		which of a rail's pairs of ports get through
 *	arq		ACKs and retransmission, for one channel of up to three lanes
 *	lane		a stream of bytes each way, with its own order
 *
 * Times are in microseconds and never 0, which stands for "none".
 */
#ifndef _WEFT_PROTO_H
#define _WEFT_PROTO_H

#include <linux/compiler.h>
#include <linux/minmax.h>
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
#define WEFT_DOUBT_TIMEOUTS	2	/* in a row, before flows are tested, */
#define WEFT_SILENT_TIMEOUTS	4	/* and before the MTU is */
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

/* Congestion control and the MTU: proto_cc.c and proto_mtu.c */

enum weft_search_state {
	WEFT_SEARCH_IDLE,
	WEFT_SEARCH_SEND,
	WEFT_SEARCH_WAIT,
};

struct weft_cubic {
	u64 grown;		/* when the window last grew */
	u32 age;		/* of the curve */
	u32 top;		/* the window at which it levels out, */
	u32 top_ms;		/* and its age then */
	u32 reno;		/* the window that Reno would have */
	u32 credit;		/* acknowledged bytes not yet turned into window */
};

struct weft_queue {
	u64 round;		/* when this round trip began */
	u64 contested;		/* until then, delay is ignored */
	u32 base;		/* the shortest round trip, */
	u32 least;		/* and the shortest of this round */
	u32 acked;		/* bytes, in this round */
	u32 before;		/* the window before a trial, */
	u32 goal;		/* and the round trip with which that succeeds */
	u8 rounds;		/* left in the trial */
	u8 contests;		/* trials that have failed lately */
};

/* What every packet changes comes first. */
struct weft_cc {
	u64 heard;		/* when the newest packet known to have arrived was sent */
	u32 srtt;
	u32 rttvar;
	u32 in_flight;
	bool limited;		/* the window, not the senders, set the pace */
	bool ecn_passes;	/* data that offered it has been acknowledged */
	u8 ecn_retries;
	u8 disorder;		/* rises when packets overtake each other, and falls with losses */

	u64 reduced;		/* when congestion last shrank the window */
	u64 resume;		/* the window is shut until weft_cc_tick() sees this time */
	u64 retransmits;
	u64 peak_until;
	u32 peak;		/* the longest recent round trip */
	u32 cwnd;
	u32 ssthresh;
	u32 clean;		/* bytes acknowledged since @reduced, */
	u32 spacing;		/* and between the last few reductions, on average */
	u64 no_ecn;		/* since when the path seems to drop what offers it, or 0 */
	u64 ponged;		/* when the newest PING that was answered left */
	struct weft_cubic cubic;
	struct weft_queue queue;

	u16 mtu;		/* UDP payload in use */
	u16 ceiling;		/* what the routes allow */
	struct {
		enum weft_search_state state;
		u64 due;
		u32 round;
		u16 size;	/* under test */
		u16 high;	/* nothing larger gets through */
		u8 misses;
		u8 silent;	/* rounds in a row in which nothing came back */
		bool small_back;
	} search;
};

void weft_cc_init(struct weft_cc *cc, u32 ceiling);
void weft_cc_sample(struct weft_cc *cc, u64 elapsed, u64 now);
void weft_cc_acked(struct weft_cc *cc, u32 bytes, u64 sent, u64 now);
bool weft_cc_congested(struct weft_cc *cc, u64 sent, u64 now);
u32 weft_cc_lull(const struct weft_cc *cc);
u32 weft_cc_lull_after(const struct weft_cc *cc, u64 sent);
void weft_cc_ordered(struct weft_cc *cc);
void weft_cc_reordered(struct weft_cc *cc);
u32 weft_cc_patience(const struct weft_cc *cc);
void weft_cc_collapse(struct weft_cc *cc, u64 now);
u32 weft_cc_rto(const struct weft_cc *cc, unsigned int backoff);
u32 weft_cc_room(const struct weft_cc *cc, u32 want);

void weft_mtu_set_ceiling(struct weft_cc *cc, u32 ceiling);
void weft_mtu_suspect(struct weft_cc *cc, u64 now);
u32 weft_mtu_tick(struct weft_cc *cc, u64 now);
void weft_mtu_probed(struct weft_cc *cc, u32 size, u32 round, u64 now);

static inline u32 weft_cc_mss(const struct weft_cc *cc)
{
	return cc->mtu - sizeof(struct weft_header);
}

/* The most that one aggregate can have */
static inline u32 weft_cc_segments(const struct weft_cc *cc)
{
	return min(WEFT_AGGREGATE_MAX / cc->mtu, WEFT_SEGMENTS_MAX);
}

static inline void weft_cc_tick(struct weft_cc *cc, u64 now)
{
	if (now >= cc->resume)
		cc->resume = 0;
}

/* Flows: proto_flow.c. Each set has a bit for each flow; format.h numbers them. */

#define WEFT_OWN_FLOWS		((1U << WEFT_FLOW_PORTS) - 1)

struct weft_flows {
	u32 good;		/* have been answered, and not found dead since */
	u32 doubted;		/* are good, and being tested again */
	u32 proven;		/* were good once, or carried the handshake */
	u32 wanted;		/* own flows that a channel has been given */
	u32 known;		/* reverse flows that have a port */
	u32 round;
	u32 peer_round;
	u64 due;		/* of the next round */
	u64 calm;		/* until then, new doubts are ignored */
	u8 tries;		/* rounds since there was last something new to test */
	bool tell;		/* the doubt is this end's own, so the peer should hear of it */
	u16 port[WEFT_FLOW_PORTS];	/* where each reverse flow goes */
};

void weft_flows_init(struct weft_flows *flows, u8 first, u16 port);
void weft_flows_want(struct weft_flows *flows, u8 flow, u64 now);
u8 weft_flows_substitute(const struct weft_flows *flows, u8 flow);
void weft_flows_doubt(struct weft_flows *flows, bool tell, u64 now);
u32 weft_flows_tick(struct weft_flows *flows, const struct weft_cc *cc, u64 now);
void weft_flows_pinged(struct weft_flows *flows, u8 flow, u16 port, u32 round, u64 now);
bool weft_flows_ponged(struct weft_flows *flows, u8 flow, u32 round);
void weft_flows_lose(struct weft_flows *flows, u64 now);
bool weft_flows_overdue(const struct weft_flows *flows);

/* The flow that a channel sends on, if it was given @flow */
static inline u8 weft_flows_pick(const struct weft_flows *flows, u8 flow)
{
	return likely(flows->good & 1U << flow) ? flow : weft_flows_substitute(flows, flow);
}

/* Channels */

/*
 *	una		rtx	    lost	nxt	    high	end
 *	 | resent	 | to resend |  in flight |   probed    |  unsent  |
 *
 * Bytes in @sacked count as none of these. Only RNR has a probe go beyond @nxt.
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
	bool paused:1;		/* the peer says RNR: its receiver is not ready */
	bool probe:1;		/* a timeout owes one segment */
	bool rnr:1;		/* this end says so */

	/* These change only with loss. */
	u32 mark;		/* all below it was last sent by packet @mark_number */
	u32 mark_number;
	struct weft_ranges sacked;
	struct weft_ranges ooo;	/* received beyond @expect */
};

/* A zeroed one is ready once it has its first lane. The others may be added later, in order. */
struct weft_arq {
	struct weft_lane *lane[WEFT_LANES];
	u64 ack_due;
	u64 number;		/* of the last packet out */
	u64 peer_number;	/* the highest that has come in, */
	u64 peer_number_at;	/* and when */
	u32 in_flight;
	u32 unacked;		/* bytes received since the last packet out */
	u32 count;		/* for the next struct weft_envelope; under link->lock */
	u8 turn;		/* the lane that sends first */
	bool ack_now:1;
	bool ping:1;		/* ask for an ACK, data or not */
	bool encrypted;		/* never cleared */
	u8 news;		/* WEFT_F_REORDERED and _CONGESTED, until the peer is told */
};

static inline u32 weft_arq_mss(const struct weft_arq *arq, const struct weft_cc *cc)
{
	return weft_cc_mss(cc) - (unlikely(arq->encrypted) ? WEFT_OVERHEAD : 0);
}

/* Most channels have only the first. */
#define weft_for_each_lane(arq, n, each)						\
	for ((n) = 0, (each) = (arq)->lane[0]; (each);					\
	     (each) = ++(n) < WEFT_LANES && unlikely((arq)->lane[n]) ? (arq)->lane[n] : NULL)

/* What to send next. The caller may shorten @len before weft_arq_sent(). */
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
	WEFT_PLACE_AHEAD,	/* keep it, if weft_arq_keep() agrees */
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

/* Whether @arq certainly has nothing to send. This much can be told without the window. */
static inline bool weft_arq_idle(const struct weft_arq *arq)
{
	const struct weft_lane *lane;
	unsigned int n;

	weft_for_each_lane(arq, n, lane)
		if (lane->nxt != lane->end || lane->rtx != lane->lost || lane->probe)
			return false;
	return !arq->ack_now && !arq->ping;
}

/* Sending: proto_send.c */
bool weft_arq_plan_lone(const struct weft_arq *arq, const struct weft_cc *cc, u32 len,
			struct weft_plan *plan);
enum weft_next weft_arq_plan(const struct weft_arq *arq, struct weft_cc *cc, bool turn,
			     struct weft_plan *plan);
void weft_arq_sent(struct weft_arq *arq, struct weft_cc *cc, const struct weft_plan *plan,
		   struct weft_header *header, u64 now);
void weft_arq_acked(struct weft_arq *arq, struct weft_cc *cc,
		    const struct weft_header *header, const struct weft_sack *sack,
		    unsigned int sacks, bool newest, u64 now);
unsigned int weft_arq_tick(struct weft_arq *arq, struct weft_cc *cc, u64 now);
void weft_arq_move(struct weft_arq *arq, struct weft_cc *from, struct weft_cc *to, u64 now);
void weft_arq_abandon(struct weft_arq *arq, struct weft_cc *cc);
u64 weft_arq_deadline(const struct weft_arq *arq);
unsigned int weft_arq_unanswered(const struct weft_arq *arq);
bool weft_arq_overdue(const struct weft_arq *arq, const struct weft_cc *cc, u64 now);
bool weft_arq_stalled(const struct weft_arq *arq, u64 limit, u64 now);

/* Receiving: proto_recv.c */
bool weft_arq_input(struct weft_arq *arq, const struct weft_header *header, bool *newest,
		    u64 now);
void weft_arq_marked(struct weft_arq *arq);
enum weft_place weft_arq_place(struct weft_arq *arq, unsigned int lane, u32 seq, u32 len,
			       u32 *skip);
bool weft_arq_keep(struct weft_arq *arq, unsigned int lane, u32 seq, u32 len);
void weft_arq_consumed(struct weft_arq *arq, unsigned int lane, u32 len, bool ready, u64 now);
void weft_arq_header(struct weft_arq *arq, struct weft_header *header, u64 now);
u32 weft_arq_ack(struct weft_arq *arq, struct weft_ack *ack, u64 now);

/* Sessions */

enum weft_phase {
	WEFT_PHASE_HELLO,
	WEFT_PHASE_JOIN,
	WEFT_PHASE_UP,
};

struct weft_session {
	enum weft_phase phase;
	u8 tries;
	u8 flow;		/* of the last greeting */
	u8 key;			/* the one that the JOIN tries */
	u16 attempt;
	u64 token;
	u64 peer_token;
	u64 peer_node;
	u64 claimed;		/* the identity in the last answer, which nothing has proved */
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
enum weft_chore weft_session_tick(struct weft_session *s, u64 heard, u64 quiet, u64 death,
				  u32 random, u64 now);
u64 weft_session_deadline(const struct weft_session *s, u64 heard, u64 quiet, u64 death);
void weft_session_join(struct weft_session *s, bool at_once, u64 now);
void weft_session_open(struct weft_session *s, const struct weft_terms *terms);
void weft_session_start_lane(const struct weft_session *s, struct weft_lane *lane);
void weft_greeting_init(struct weft_greeting *g, u8 type, u64 echo);
bool weft_greeting_speaks(const struct weft_greeting *g);

#endif /* _WEFT_PROTO_H */
