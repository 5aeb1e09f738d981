/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The wire format, and nothing else. Documentation/protocol.rst says what it
 * means. Reserved fields and unknown flags are sent as zero and ignored.
 */
#ifndef _WEFT_FORMAT_H
#define _WEFT_FORMAT_H

#include <linux/types.h>

#define WEFT_WIRE_VERSION	6
#define WEFT_WIRE_OLDEST	6

#define WEFT_LANE_MESSAGE	0
#define WEFT_LANE_REQUEST	1
#define WEFT_LANE_RESPONSE	2
#define WEFT_LANES		3

/* The first byte of every packet. */
#define WEFT_PKT_DATA		0x00	/* plus the lane */
#define WEFT_PKT_ACK		0x08
#define WEFT_PKT_PROBE		0x09
#define WEFT_PKT_PROBED		0x0a
#define WEFT_PKT_PING		0x0b
#define WEFT_PKT_PONG		0x0c
#define WEFT_PKT_ENCRYPTED	0x0d	/* has a DATA or an ACK inside */
#define WEFT_PKT_REKEY		0x0e
#define WEFT_PKT_REKEYED	0x0f
#define WEFT_PKT_HELLO		0x80
#define WEFT_PKT_CHALLENGE	0x81
#define WEFT_PKT_JOIN		0x82
#define WEFT_PKT_WELCOME	0x83
#define WEFT_PKT_REJECT		0x84
#define WEFT_PKT_RESET		0x85

#define WEFT_PKT_IS_GREETING(type)	((type) & 0x80)

#define WEFT_F_RNR(lane)	(0x01 << (lane))
#define WEFT_F_ACK_NOW		0x08
#define WEFT_F_GAPS		0x10	/* @ack leaves out data that came out of order */
#define WEFT_F_REORDERED	0x20	/* data has come late, in a gap or after its repair */
#define WEFT_F_CONGESTED	0x40	/* a packet has come with an ECN mark */

#define WEFT_NO_ECHO		0xffff
#define WEFT_NUMBER_SHIFT	4	/* from the clock, in us, to the least packet number */

/* Starts DATA and ACK. The segments of an aggregate differ only in @seq. */
struct weft_header {
	u8 type;
	u8 flags;
	__be16 delay;		/* us since @echo arrived, or WEFT_NO_ECHO */
	__be32 seq;		/* of the first byte, in its lane */
	__be64 token;		/* the receiver's name for the channel */
	__be64 number;		/* rises with each packet or aggregate that the channel sends */
	__be32 echo;		/* the low half of the highest number that the sender has seen */
	__be32 ack[WEFT_LANES];
} __packed;

#define WEFT_HEADER		((u32)sizeof(struct weft_header))
#define WEFT_SACKS		4	/* in each lane, in rising order */

/* An ACK's payload is a list of these. */
struct weft_sack {
	u8 lane;
	u8 reserved[3];
	__be32 start;
	__be32 end;
} __packed;

/* Starts all that is encrypted. That ends in a tag, which covers what is in clear too. */
struct weft_envelope {
	u8 type;
	u8 epoch;		/* of the key */
	u8 reserved[2];
	__be32 count;		/* of the channel's encrypted packets; in a frame, the length */
	__be64 token;		/* the receiver's name for the channel */
	__be64 nonce;
} __packed;

#define WEFT_TAG		16
#define WEFT_OVERHEAD		((u32)sizeof(struct weft_envelope) + WEFT_TAG)

/* A PROBE is padded to @size before its tag. The PROBED repeats both fields. */
struct weft_probe {
	struct weft_envelope envelope;
	__be32 size;
	__be32 round;
} __packed;

#define WEFT_ROUND_TRIAL	0xffffffffU	/* it measures loss, and is no part of a search */
#define WEFT_PROBE_MIN		((u32)sizeof(struct weft_probe) + WEFT_TAG)

/*
 * Flow n below WEFT_FLOW_PORTS goes from the sender's own port n to weft's port. Flow
 * WEFT_FLOW_PORTS + n goes from weft's port back to where the other end's flow n came from.
 */
#define WEFT_FLOW_PORTS		16
#define WEFT_FLOWS		(2 * WEFT_FLOW_PORTS)

#define WEFT_PING_F_DOUBT	0x01	/* the sender misses answers: test the other way too */
#define WEFT_PING_F_AGAIN	0x02	/* the last round went unanswered: answer both ways */

/*
 * A PING tests the flow that it travels on. The PONG repeats @flow, @round and @stamp. A rail
 * that has never answered may lead to anyone, so there the tokens are 0, and the link is named
 * by its first rail.
 */
struct weft_ping {
	struct weft_envelope envelope;
	__be64 echo;		/* the sender's name for the link */
	u8 first_source[16];
	u8 first_target[16];
	u8 flags;		/* the first field that is encrypted */
	u8 flow;
	__be16 mtu;		/* the largest UDP payload that the sender's route takes */
	__be32 round;
	__be32 stamp;		/* the clock of the PING's sender, in us */
	u8 source[16];		/* the rail's two addresses, before any translation */
	u8 target[16];
	u8 padding[68];		/* to the size of the two RESETs that it may draw */
	u8 tag[WEFT_TAG];
} __packed;

#define WEFT_PING_CLEAR		offsetof(struct weft_ping, flags)

#define WEFT_CALL_F_NESTED	0x01	/* in a user namespace, where any address can be had */

/*
 * All of a CHALLENGE or a REJECT, and the start of the other greetings. Every version
 * keeps this layout, so that versions can be agreed.
 */
struct weft_greeting {
	u8 type;
	u8 version;		/* the newest that the sender speaks */
	u8 oldest;
	u8 reason;		/* of a REJECT */
	u8 flags;
	u8 reserved0;
	__be16 attempt;		/* 0 in a HELLO, and new for each new JOIN; answers repeat it */
	__be64 node;
	__be64 token;		/* the caller's name for the link */
	__be64 echo;		/* the token that this answers */
	__be64 cookie;
	__be64 features;
	__be64 reserved1;
} __packed;

#define WEFT_PROOFS		3

/*
 * The greeting's token is the one that the sender does not know. Each proof is a keyed hash of all
 * before @proof, under one of the sender's keys.
 */
struct weft_reset {
	struct weft_greeting g;
	u8 address[16];		/* the sender's own, or zeros if it could have chosen any */
	__be64 proof[WEFT_PROOFS];
} __packed;

/* What each end says of itself, as the payload of its Noise message */
struct weft_terms {
	__be64 node;
	__be64 token;
	__be16 mtu;		/* the largest UDP payload that its route takes */
	u8 version;		/* as in its greeting, which nothing vouches for in a WELCOME */
	u8 oldest;
	u8 reserved[4];
} __packed;

#define WEFT_NOISE_KEY		32
#define WEFT_NOISE_OVERHEAD	(WEFT_NOISE_KEY + WEFT_TAG)	/* the first is ephemeral */

/* HELLO, JOIN and WELCOME. What precedes a JOIN's @noise is the prologue. A HELLO's is zeros. */
struct weft_handshake {
	struct weft_greeting g;
	u8 source[16];		/* a call's two addresses, before any translation */
	u8 target[16];
	u8 noise[sizeof(struct weft_terms) + WEFT_NOISE_OVERHEAD];
} __packed;

/* REKEY and REKEYED. What precedes a REKEY's @noise is the prologue. */
struct weft_rekey {
	struct weft_envelope envelope;	/* has the epoch that is to end, and no count or nonce */
	__be64 echo;		/* the sender's name for the link */
	u8 noise[WEFT_NOISE_OVERHEAD];
	u8 padding[96];		/* to the size of a PING, since it may draw the same RESETs */
	u8 mac[16];
} __packed;

/* Why something ended or was refused. An unknown one reads as ABORTED. */
#define WEFT_WHY_OK		0
#define WEFT_WHY_DIED		1
#define WEFT_WHY_ABORTED	2
#define WEFT_WHY_TIMEOUT	3
#define WEFT_WHY_NO_ID		4
#define WEFT_WHY_RETRY		5
#define WEFT_WHY_QUOTA		6
#define WEFT_WHY_MEMORY		7
#define WEFT_WHY_PROTOCOL	8
#define WEFT_WHY_VERSION	9
#define WEFT_WHY_CLUSTER_KEY	10
#define WEFT_WHY_NO_KEY		11
#define WEFT_WHY_RIGHTS		12
#define WEFT_WHY_BOUNDS		13
#define WEFT_WHY_ALIGNMENT	14
#define WEFT_WHY_UNSUPPORTED	15
#define WEFT_WHY_UNMAPPED	16
#define WEFT_WHY_NOT_LOCAL	17

#define WEFT_REC_OFFER		1	/* a bound datagram */
#define WEFT_REC_ANSWER		2	/* the other half, or a reason */
#define WEFT_REC_WITHDRAW	3
#define WEFT_REC_CONNECT	4
#define WEFT_REC_ACCEPT		5
#define WEFT_REC_CLOSE		6	/* also refuses a connect */
#define WEFT_REC_ADDRESS	7	/* one of the sender's, to find rails with */
#define WEFT_REC_ENCRYPT	8	/* a VC that began in clear goes on encrypted */
#define WEFT_REC_QUESTION	9	/* about a job */
#define WEFT_REC_REPORT		10	/* echoes its serial */

/* What an id tells its peers of itself; see struct weft_rx_open. */
struct weft_card {
	u8 name[16];
	__be32 epoch;
	__be32 credit;
	__be32 offset;
} __packed;

#define WEFT_REC_F_TALLY	0x01	/* a CLOSE has @sent and @taken */
#define WEFT_REC_F_MORE		0x02	/* another ADDRESS follows this one */
#define WEFT_REC_F_ENCRYPT	0x04	/* in a CONNECT or an ACCEPT: the VC is encrypted */
#define WEFT_REC_F_NO_JOB	0x08	/* a CLOSE refuses a CONNECT whose job is not there */
#define WEFT_REC_F_ADMIN	0x10	/* a QUESTION is an administrator's */
#define WEFT_REC_F_LOCAL	0x20	/* a CONNECT may take the local path; an ACCEPT has */
#define WEFT_REC_F_ONLY_LOCAL	0x40	/* the CONNECT may take no other */

/* A union weft_report */
struct weft_wire_report {
	u8 bytes[32];
	__be64 wide[5];
	__be32 narrow[14];
} __packed;

/* A link's own channel carries these, back to back. Unknown types are skipped. */
struct weft_record {
	u8 type;
	u8 reason;
	u8 len;			/* of @data */
	u8 flags;
	__be32 ptag;
	__be64 cookie;		/* of a default job: the user id */
	__be32 from;
	__be32 to;
	__be64 serial;		/* of the datagram or VC; rises on each node */
	__be64 token;		/* the sender's name for the VC */
	__be64 echo;		/* the receiver's */
	union {
		u8 data[128];
		struct weft_card card;	/* of a CONNECT or an ACCEPT */
		struct {
			__be32 ack[WEFT_LANES];	/* nothing beyond is accepted */
			__be32 end[WEFT_LANES];	/* nothing beyond is sent */
			__be32 sent;		/* these two are a struct weft_tally */
			__be32 taken;
		} close;
		struct {
			u8 ip[16];
			__be32 megabits;	/* 0: not known. All ones: on no one NIC */
		} address;
		struct {
			__be64 which;		/* these are as in struct weft_ask */
			__be32 kind;
			__be32 uid;
		} question;
		struct weft_wire_report report;
	};
} __packed;

/*
 * The request lane carries these, each followed by a put's data or by an
 * atomic's operands and then its compare values, which are little-endian.
 * The fields are those of struct weft_rma.
 */
struct weft_request {
	u8 op;
	u8 flags;
	u8 atomic;
	u8 type;
	__be32 len;
	__be64 key;
	__be64 addr;
	__be64 span;
	__be64 offset;
	__be64 data;
} __packed;

#define WEFT_RESPONSE_NOTE	1	/* it answers no request, and a struct weft_note follows */

/* The response lane answers each request in turn, with @len bytes of results. */
struct weft_response {
	u8 reason;
	u8 kind;
	u8 reserved[2];
	__be32 len;
} __packed;

#define WEFT_FRAME_MAX		(128U << 10)	/* the size of all a move's frames but its last */

/* A tag has the serial of a move in its high half. */
#define WEFT_TAG_FRAME		0x0ff	/* the number of a frame in the move */
#define WEFT_TAG_OPENER		0x100	/* the tag's sender opened the move */

#define WEFT_NOTE_OPEN		0	/* has @request, a put or a get */
#define WEFT_NOTE_WANT		1	/* has @frames, a bit for each */
#define WEFT_NOTE_ASK		2	/* for a WANT */
#define WEFT_NOTE_END		3	/* has @reason */
#define WEFT_NOTE_FRAME		4	/* its bytes follow */

struct weft_note {
	u8 type;
	u8 reason;
	u8 reserved[2];
	__be32 frames;
	__be64 tag;
	struct weft_request request;
} __packed;

struct weft_lane_note {
	struct weft_response response;
	struct weft_note note;
} __packed;

/* TCP. No packet has these types, so none can pass for one of these. */
#define WEFT_TCP_TICKET		0x40	/* what the dialing end sends first, */
#define WEFT_TCP_ADMIT		0x41	/* and the other end */
#define WEFT_TCP_FRAME		0x42
#define WEFT_TCP_ENCRYPTED	0x43
#define WEFT_TCP_TRIAL		0x4c	/* a frame for no channel, */
#define WEFT_TCP_ECHO		0x4d	/* and the one that answers it */

struct weft_ticket {
	struct weft_envelope envelope;	/* has the link's token, and no count */
	__be64 serial;		/* rises with each ticket of the link; ADMIT repeats it */
	u8 tos;			/* the IP header's traffic class, both ways */
	u8 reserved[7];
	u8 tag[WEFT_TAG];
} __packed;

#define WEFT_SEAL		0x776566747365616cULL	/* "weftseal" */

/* Then each end sends these, each followed by its @len bytes, and by WEFT_SEAL as a __be64. */
struct weft_frame {
	u8 type;
	u8 reserved[3];
	__be32 len;
	__be64 token;		/* the receiver's name for the channel */
	__be64 tag;
} __packed;

/*
 * An encrypted frame is an envelope, and then @tag and the bytes. This is what its cipher takes as
 * associated data.
 */
struct weft_position {
	struct weft_envelope envelope;
	__be64 serial;		/* of the connection's ticket */
	__be64 index;		/* among the encrypted frames that go this way */
	u8 dialer;		/* 1 if the frame is from the end that dialed */
} __packed;

#endif /* _WEFT_FORMAT_H */
