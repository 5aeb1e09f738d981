/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a CDM shares with the module through memory.
 *
 * The three queues have free-running 32-bit indices, which count bytes in the
 * send queue and the receive ring and entries in the CQ. The two byte rings are
 * mapped twice in a row, so an entry never wraps.
 *
 *	producer			consumer
 *	(A) load-acquire head		(C) load-acquire tail
 *	    write entries		    read entries
 *	(B) store-release tail		(D) store-release head
 *
 * B pairs with C, and D with A. The tail of the send queue is the doorbell:
 *
 *	library				module
 *	store-release sq_tail		set NEED_KICK, or clear WATCHED
 *	(E) full barrier		(F) full barrier
 *	load sq_flags			drain once more
 *
 * E pairs with F: either the library sees the flag or the module the entry.
 *
 * poll(2) reports POLLIN while the receive ring or the CQ has an entry, a
 * datagram has ended, the bell's summary is not zero, or remote_events differs
 * from remote_seen; and POLLHUP once the CDM is dead.
 */
#ifndef _UAPI_WEFT_QUEUES_H
#define _UAPI_WEFT_QUEUES_H

#include "weft.h"

/* Nobody is polling the send queue, so new entries need a kick. */
#define WEFT_SQ_NEED_KICK	(1U << 0)
/* Without a kick they wait until at most this much has come to the receive ring. */
#define WEFT_COLLECT_BYTES	8192
/*
 * A timer will drain the queue, so the kick may be put off to let a burst share
 * packets. WEFT_KICK_WATCH starts the timer, which runs for as long as the burst
 * does: first after WEFT_WATCH_US, and later every WEFT_WATCH_MAX_US.
 */
#define WEFT_SQ_WATCHED		(1U << 1)
#define WEFT_WATCH_US		100
#define WEFT_WATCH_MAX_US	400
/*
 * Memory is scarce, by the job's quota or the cgroup's limit. Send small pieces with
 * VC_SEND, which can refuse one VC's bytes without holding up the others'.
 */
#define WEFT_SQ_TIGHT		(1U << 2)

#define WEFT_CTL_COUNTERS	128

/*
 * What the library has carried on one path. The module only reports it. One-sided operations
 * count where they start: an atomic as a put or, if it fetches, as a get.
 */
struct weft_traffic {
	__aligned_u64 tx_messages;
	__aligned_u64 tx_bytes;
	__aligned_u64 rx_messages;
	__aligned_u64 rx_bytes;
	__aligned_u64 puts;
	__aligned_u64 put_bytes;
	__aligned_u64 gets;
	__aligned_u64 get_bytes;
};

#define WEFT_PATHS		3	/* tables of paths are indexed by WEFT_PATH_* - 1 */

/* Operations with WEFT_RMA_COUNT that succeeded. Fetches count as reads. */
struct weft_remote_count {
	__aligned_u64 reads;
	__aligned_u64 writes;
};

/*
 * What one end of a VC has sent and taken, in units that the ends agree on. When
 * that end closes or dies the module passes it on, so the other end can tell whether
 * anything was lost. A new VC's tally is zeroed.
 *
 * A handle's tally is at its index. For an index of WEFT_TALLIES or more, VC_CLOSE
 * takes the tally at 0, and any other close passes on none.
 */
struct weft_tally {
	__u32 sent;
	__u32 taken;
};

#define WEFT_TALLIES		512

/*
 * Bytes that the peer of the local VC @vc may reach, by puts or gets with WEFT_RMA_OFFER, at the
 * addresses from @base on. Making and withdrawing an offer takes no call, and pins nothing. Nor
 * does the peer wait for a page: its call fails with ENOMEM at one that a put finds absent, or
 * that a get cannot have at once.
 *
 * An offer is at index @key % WEFT_OFFERS, and stands once @key is store-released. To withdraw:
 *
 *	library				module
 *	clear key			add to users
 *	(G) full barrier		(H) full barrier
 *	load-acquire users, until 0	load key, copy a few pages, and release users
 */
struct weft_offer {
	__u32 key;		/* 0 if there is none */
	__u32 users;		/* the module's */
	__u32 vc;
	__u32 flags;		/* WEFT_MR_READ and WEFT_MR_WRITE */
	__aligned_u64 start;
	__u32 base;
	__u32 len;
};

#define WEFT_OFFERS		32

/* Each group has a multiple of 128 bytes to itself, and one writer. */
struct weft_ctl {
	/* The module writes these; a receiver polls them. */
	__u32 rx_tail;
	__u32 cq_tail;
	__u32 dgrams_ready;	/* posts that have ended and are not collected */
	__u32 remote_events;	/* advances after any of remote[] does */
	__u32 dead;		/* not zero once the CDM is dead */
	__u32 quota_hit;	/* the WEFT_QUOTA_* behind the last EDQUOT */
	__u32 reserved0[26];

	/* The module. */
	__u32 sq_head;
	__u32 reserved1[31];

	/* The module. */
	__u32 sq_flags;
	__u32 reserved2[31];

	/* The library. */
	__u32 sq_tail;
	__u32 reserved3[31];

	/* The library. */
	__u32 rx_head;
	__u32 cq_head;
	__u32 remote_seen;
	__u32 reserved4[29];

	/* The library. */
	struct weft_traffic traffic[WEFT_PATHS];
	__aligned_u64 held_bytes;	/* of messages that wait for a receive; only reported */
	__u32 held_from;	/* the VC by which the latest of them came */
	__u32 reserved5[13];

	/* The module. A slot is never reset. */
	struct weft_remote_count remote[WEFT_CTL_COUNTERS];

	/* The library. */
	struct weft_tally tallies[WEFT_TALLIES];

	/* The library, and the module for its peers. */
	struct weft_offer offers[WEFT_OFFERS];
};

/*
 * How local peers get a CDM's attention. All of them can write it, so none of
 * it can be trusted. A sender sets bit n % 64 of ready[n / 64], n being the
 * index of the receiver's handle modulo WEFT_BELL_BITS, then bit n / 64 of
 * summary; then, after a full barrier, it calls VC_WAKE if sleeping is set.
 * The module reads only the summary.
 */
#define WEFT_BELL_BITS		4096

struct weft_bell {
	__u32 sleeping;
	__u32 reserved0[31];
	__aligned_u64 summary;
	__u32 reserved1[30];
	__aligned_u64 ready[WEFT_BELL_BITS / 64];
};

#define WEFT_SQE_ALIGN		16U
#define WEFT_SQE_MAX		16512U	/* bytes that may follow one entry: 16 KiB and a header */

/*
 * Adds the bytes to a wire VC's stream. The flags are WEFT_SEND_*, and a signal with no
 * bytes waits for those before it.
 */
#define WEFT_SQE_SEND		1
/*
 * A put, a get or an atomic on a wire VC, as by WEFT_IOC_RMA, of up to WEFT_SQE_RMA_MAX bytes.
 * It has no flags, and always completes. A struct weft_rma follows, and then what its @source
 * and @compare would point to. Those two, its @vc and its @cookie are not read. Its window is
 * twice WEFT_RMA_WINDOW, so that calls cannot use it up.
 */
#define WEFT_SQE_RMA		2
#define WEFT_SQE_RMA_MAX	3968U

/*
 * @len bytes follow; the next entry is at the next multiple of WEFT_SQE_ALIGN. The
 * queue stops while an entry that needs a completion finds the CQ's slots all filled
 * or reserved, and while there is no memory for an entry.
 *
 * A bad entry completes with an error even if it is not signalled: EINVAL,
 * EBADF, EOPNOTSUPP or, beyond the window, ENOBUFS, which also ends the VC.
 * One for a VC that has ended is dropped or, if signalled, gets EPIPE.
 */
struct weft_sqe {
	__u32 vc;
	__u8 op;		/* WEFT_SQE_* */
	__u8 flags;
	__u16 len;
	__aligned_u64 cookie;
};

struct weft_cqe {
	__aligned_u64 cookie;
	__s32 status;		/* 0 or a negative errno */
	__u32 vc;
};

#define WEFT_RXE_ALIGN		8U

#define WEFT_RX_DATA		1	/* the next bytes of the stream, cut anywhere */
#define WEFT_RX_OPEN		2	/* struct weft_rx_open; precedes the VC's other entries */
#define WEFT_RX_CLOSE		3	/* struct weft_rx_close; follows them */
#define WEFT_RX_WRITE		4	/* struct weft_rx_write */
#define WEFT_RX_ENCRYPTED	5	/* no bytes: a VC that opened in clear is encrypted now */

/*
 * @len bytes follow; the next entry is at the next multiple of WEFT_RXE_ALIGN.
 * Skip unknown types, and entries for a handle that has been closed.
 */
struct weft_rxe {
	__u32 vc;
	__u16 type;
	__u16 len;
};

#define WEFT_OPEN_ACCEPTED	(1U << 0)	/* the peer connected: the handle is new */
#define WEFT_OPEN_ENCRYPTED	(1U << 1)	/* so nothing may go to the peer by another way */

/*
 * A second one for the same @id, @node and peer id says that the peer has
 * restarted. The older VC still delivers what it holds, and then closes.
 */
struct weft_rx_open {
	__u32 id;
	__u16 path;
	__u16 flags;
	__aligned_u64 node;
	struct weft_addr peer;	/* as this node reaches it */
	__u8 name[16];		/* what the peer gave to ID_ENABLE */
	__u32 peer_vc;		/* local: the peer's handle; this one, if it is the same id */
	__u32 epoch;		/* differs between the holders that the peer's id has had */
	__u32 credit;		/* these two are what the peer gave to ID_ENABLE */
	__u32 offset;
};

#define WEFT_CLOSED_TALLY	(1U << 0)	/* the peer's end has closed, and left @tally */
#define WEFT_CLOSED_NO_JOB	(1U << 1)	/* ECONNREFUSED: the peer's node lacks the job */

/*
 * @error is 0 if the peer closed the VC or freed its id; all that it had sent has
 * then been delivered. So it has after ECONNRESET, which says that it aborted or
 * its CDM died, unless its node restarted. Anything else is a failure.
 * Every operation on the VC has its completion in the CQ by now.
 */
struct weft_rx_close {
	__u32 error;
	__u32 flags;
	__aligned_u64 node;	/* the peer's, or 0 if it was never reached */
	struct weft_tally tally;
	__u32 acked;		/* on the wire: how much of the stream the peer's ring got */
	__u32 reserved;
};

/* A put with WEFT_RMA_NOTIFY has landed. */
struct weft_rx_write {
	__aligned_u64 key;
	__aligned_u64 addr;
	__aligned_u64 span;
	__aligned_u64 data;
};

#endif /* _UAPI_WEFT_QUEUES_H */
