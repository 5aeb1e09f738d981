/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The ioctls of /dev/weft. The mapped layouts are in weft_queues.h and the
 * administrator's calls in weft_admin.h.
 *
 * Every call returns 0 or fails with an errno, having changed nothing.
 * Reserved fields and unknown flags must be zero (EINVAL). Structures may grow
 * at the end: the size in the command says which the caller has, and a tail
 * that the module does not know must be zero (E2BIG).
 *
 * The calls in this file, but for ATTACH, need an attached file (ENOTCONN),
 * come from the address space that attached it (EPERM), and fail once the CDM
 * is dead (ESHUTDOWN). EDQUOT means that the job is at a quota, which
 * weft_ctl.quota_hit then names.
 */
#ifndef _UAPI_WEFT_H
#define _UAPI_WEFT_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define WEFT_ABI_VERSION	10
#define WEFT_DEVICE		"/dev/weft"
#define WEFT_IOC_TYPE		0xd7

/* An IPv4 address is written ::ffff:a.b.c.d. Link-local IPv6 is refused. */
struct weft_addr {
	__u8 ip[16];
	__u32 id;
	__u32 reserved;
};

/* CDMs */

#define WEFT_PTAG_DEFAULT	0	/* the job of the caller's cgroup, or else of its user id */

#define WEFT_RING_MIN		(64U << 10)
#define WEFT_RING_MAX		(16U << 20)
#define WEFT_CQ_MIN		16U
#define WEFT_CQ_MAX		65536U

/*
 * Makes the file a CDM and maps its queues into the caller. The CDM dies when
 * the file is closed, the mapping goes or the job is deleted. The mapping is
 * not inherited, cannot be split or moved, and is the caller's to munmap.
 *
 * EPROTONOSUPPORT: @abi is not the module's. ENOENT: no such job.
 * EACCES: the caller is not one of its users, or its cgroup keeps it to another job.
 * EISCONN: already attached.
 */
struct weft_attach {
	__u32 abi;		/* in: the caller's version; out: the module's */
	__u32 flags;
	__u32 ptag;		/* in and out */
	__u32 sq_size;		/* bytes; all three are powers of two */
	__u32 rx_size;
	__u32 cq_entries;
	__aligned_u64 node;	/* out: this node's identity */
	__aligned_u64 map;	/* out: address of the mapping, and of struct weft_ctl */
	__aligned_u64 map_size;	/* out */
	__u32 bell_offset;	/* out: offsets into the mapping */
	__u32 cq_offset;
	__u32 sq_offset;
	__u32 rx_offset;
};

#define WEFT_LOCALS_MAX		16

#define WEFT_LOCALS_ONLY	(1U << 0)	/* no other address or interface may be used */

struct weft_local {
	__u8 ip[16];
	__u32 ifindex;		/* of the interface that has it */
	__u32 reserved;
};

/*
 * Gives the addresses of this node that the CDM's later VCs and datagrams may use, the best
 * first. The first of each interface and family is told to peers, to find rails with. The
 * CDM joins their VRF, and reaches and is reached through no other. One that has given none
 * is in no VRF, and its VCs keep to the pair of addresses that the routes choose.
 *
 * EADDRNOTAVAIL: an interface does not have its address. EXDEV: they are in several VRFs.
 * ENOSPC: the node is in use in WEFT_VRFS_MAX others.
 */
struct weft_locals {
	__u32 count;		/* at least 1 with WEFT_LOCALS_ONLY */
	__u32 flags;
	struct weft_local at[WEFT_LOCALS_MAX];
};

#define WEFT_VRFS_MAX		8

/* CDM ids */

#define WEFT_ID_AUTO		0U
#define WEFT_ID_ANY		0xffffffffU
#define WEFT_ID_AUTO_MIN	32768U
#define WEFT_ID_AUTO_MAX	65535U
#define WEFT_ID_BLOCK_MAX	4096U

/*
 * ID_ALLOC takes @count ids from @base, or from a base that it chooses and
 * returns if @base is WEFT_ID_AUTO. EADDRINUSE: one is taken. ENOSPC: no
 * automatic range is free.
 *
 * ID_FREE returns them, all of which must be this CDM's (ENOENT). Their
 * datagrams end as terminated. Their VCs are closed as by VC_CLOSE, but with no
 * wait for moves.
 */
struct weft_id_range {
	__u32 base;
	__u32 count;
};

#define WEFT_COUNTER_NONE	0xffffffffU

#define WEFT_DSCP_MAX		63U
#define WEFT_DSCP_SET		(1U << 6)	/* beside a code point */

/*
 * Leaves a standing accept: from now on the kernel completes any connect to
 * @id from the same job, and reports it with WEFT_RX_OPEN. Before, connects to
 * the id are refused.
 */
struct weft_id_enable {
	__u32 id;
	__u32 counter;		/* index into weft_ctl.remote, or WEFT_COUNTER_NONE */
	__u8 name[16];		/* the IP address that the id is known by, or zeros */
	__u32 credit;		/* told to each peer, and not interpreted */
	__u32 dscp;		/* for its VCs' packets, with WEFT_DSCP_SET; 0 for the node's */
	__u32 offset;		/* of @id in its block of ids; told as @credit is */
};

/* Datagrams */

#define WEFT_DGRAM_MAX		128

#define WEFT_DGRAM_WILDCARD	(1U << 0)

/*
 * A wildcard has a zero @peer, and may have WEFT_ID_ANY as @id to serve every
 * id of the CDM.
 *
 * ENOENT: @id is not this CDM's. EEXIST: @post is in use. EBUSY: @id has an
 * uncollected exchange with @peer. EMSGSIZE: @len is too large.
 * ENETUNREACH: there is no route to @peer.
 */
struct weft_dgram_post {
	__aligned_u64 post;	/* the caller's name for this post */
	__u32 id;
	__u16 flags;
	__u16 len;
	struct weft_addr peer;
	__u8 data[WEFT_DGRAM_MAX];
};

#define WEFT_DGRAM_PENDING	0
#define WEFT_DGRAM_COMPLETED	1
#define WEFT_DGRAM_TIMED_OUT	2
#define WEFT_DGRAM_REFUSED	3
#define WEFT_DGRAM_TERMINATED	4

#define WEFT_DGRAM_ANY		(1U << 0)	/* whichever ended first; @post is out */
#define WEFT_DGRAM_PROBE	(1U << 1)	/* leave it uncollected */

/*
 * Collects a post that has ended, waiting up to @timeout_ms for it (negative:
 * for ever). EAGAIN: it has not ended and the timeout is 0. ETIMEDOUT, EINTR.
 * ENOENT: no such post.
 *
 * @error gives the cause of any state but completed, as a positive errno:
 *	timed out	ETIMEDOUT, ENOMEM
 *	refused		ECONNREFUSED (no such id in this job), ENOPROTOOPT (no
 *			weft on that node), EPROTONOSUPPORT (no common version),
 *			EKEYREJECTED (the cluster keys differ)
 *	terminated	ECANCELED (cancelled, or its id freed), ECONNRESET (the
 *			peer closed, or its node restarted)
 */
struct weft_dgram_test {
	__aligned_u64 post;
	__u32 flags;
	__s32 timeout_ms;
	/* out */
	__u32 id;		/* the local id that took part */
	__u16 state;
	__u16 len;
	__u32 error;
	__u32 reserved;
	__aligned_u64 node;	/* the peer's node, or 0 if it was never reached */
	struct weft_addr peer;
	__u8 data[WEFT_DGRAM_MAX];
};

/* Ends a pending post, which must still be collected. EALREADY: it had ended. */
struct weft_dgram_cancel {
	__aligned_u64 post;
};

/* Virtual channels */

#define WEFT_PATH_ANY		0
#define WEFT_PATH_LOCAL		1
#define WEFT_PATH_WIRE		2
#define WEFT_PATH_VERBS		3	/* the library's own; the module refuses it */

/* A handle is never 0. Its low bits are a small index, the rest a generation. */
#define WEFT_VC_INDEX_BITS	20
#define WEFT_VC_INDEX(vc)	((vc) & ((1U << WEFT_VC_INDEX_BITS) - 1))

#define WEFT_OTHERS_MAX		7

/*
 * Starts a connect from the enabled id @id (else ENOENT) and returns a handle.
 * The outcome arrives in the receive ring: WEFT_RX_OPEN, or WEFT_RX_CLOSE with
 * one of the errors that a datagram can have, EDQUOT from the peer's node, or
 * EALREADY. That last says that the two ids have a VC by another handle, whose
 * WEFT_RX_OPEN came earlier or, if that is this CDM's own connect to another
 * address of the node, is yet to come.
 *
 * Unless @node is 0, only the node of that identity will do, and @others are more
 * addresses that may reach it. All are tried at once. Those that have no route, or that
 * this node has too, are left out. If only other nodes answer, that is ECONNREFUSED.
 *
 * The local path also leads to this machine's other nodes, unless the module's parameter "local"
 * keeps it to the namespace. Such a VC needs a link all the same, and ends with it.
 *
 * EXDEV, at once or as the outcome: WEFT_PATH_LOCAL was asked for, and does not lead to @peer.
 * ENETUNREACH: there is no route to @peer.
 */
struct weft_vc_connect {
	__u32 id;
	__u32 path;
	struct weft_addr peer;
	__u32 vc;		/* out */
	__u32 other_count;	/* 0 unless @node is given */
	__aligned_u64 node;
	__u8 others[WEFT_OTHERS_MAX][16];
};

#define WEFT_CLOSE_ABORT	(1U << 0)	/* VC_CLOSE: the peer hears ECONNRESET */
#define WEFT_PAUSE_ON		(1U << 0)	/* VC_PAUSE: without it, the VC goes on */

/*
 * Names a VC for VC_CLOSE, VC_PAUSE and VC_WAKE. EBADF: no such handle.
 *
 * VC_CLOSE frees the handle, and is needed after WEFT_RX_CLOSE too. Bytes that
 * were accepted, in the send queue as well, still reach the peer. Unfinished
 * operations complete with ECANCELED and their buffers are not touched again.
 *
 * VC_PAUSE keeps one VC's WEFT_RX_DATA and WEFT_RX_WRITE out of the receive
 * ring. Its peer waits, as if the ring were full.
 *
 * VC_WAKE wakes whoever polls the CDM at the other end of a local VC or, with
 * handle 0, this CDM.
 */
struct weft_vc_handle {
	__u32 vc;
	__u32 flags;
};

#define WEFT_MAILBOX_SIZE	(32U << 10)
/*
 * The first half of a mailbox is for what the connecting end sends. The __u32 at this
 * offset in each half is set while its sender waits for room. LIST only reports it.
 */
#define WEFT_MAILBOX_STARVED	132U

/*
 * Maps a local VC's mailbox, which starts as zeros and which only the two ends
 * interpret, followed by the peer's struct weft_bell. It works after the peer
 * has gone. The mapping outlives the handle and is the caller's to munmap.
 * EOPNOTSUPP: the VC is not an opened local one. EEXIST: it was mapped before.
 */
struct weft_vc_map {
	__u32 vc;
	__u32 bell_offset;	/* out */
	__aligned_u64 map;	/* out */
	__aligned_u64 map_size;	/* out */
};

/*
 * A wire VC carries one stream of bytes each way, whose framing is the ends'
 * own. At most WEFT_VC_WINDOW bytes of it may be unacknowledged; a sender
 * learns of acknowledgements by asking for completions.
 */
#define WEFT_VC_WINDOW		(4U << 20)
#define WEFT_SEND_MAX		(129U << 10)	/* 128 KiB and a header */
#define WEFT_IOV_MAX		16

#define WEFT_SEND_SIGNAL	(1U << 0)	/* complete once the peer's ring has the bytes */
#define WEFT_SEND_LAZY		(1U << 1)	/* that may wait for a delayed ACK */

struct weft_iov {
	__aligned_u64 base;
	__aligned_u64 len;
};

/*
 * Drains the send queue, then adds the bytes of @iov, all or none, to the
 * stream. EAGAIN: the queue would not drain, there is no room in the window or
 * the CQ, or the VC has its share of scarce memory unacknowledged. EDQUOT and
 * ENOMEM may pass too. EPIPE: the VC is not open. EOPNOTSUPP: it is local.
 */
struct weft_vc_send {
	__u32 vc;
	__u16 flags;
	__u16 iov_count;
	__aligned_u64 iov;
	__aligned_u64 cookie;
};

#define WEFT_POLL_US		100
#define WEFT_POLL_MAX_US	1000

#define WEFT_POLL_MOVES		(1U << 0)	/* the data is expected by moves */

/*
 * For a caller with nothing to do but wait for bulk data. On the caller's CPU, it
 * takes in the packets of the socket that a VC uses or, for moves, serves the TCP
 * connections to its peer if there are any. It returns when poll(2) would report
 * something, or nothing has come for WEFT_POLL_US; and in any case after
 * WEFT_POLL_MAX_US, or when another task wants the CPU.
 * EINTR: a signal came. EPIPE and EOPNOTSUPP are as for VC_SEND.
 */
struct weft_vc_poll {
	__u32 vc;
	__u32 flags;
	__u32 moved;		/* out: one-sided bytes that came or went meanwhile */
	__u32 crowded;		/* out: 1 if another task is waiting for this CPU */
};

/*
 * The kick, which drains the send queue, is lseek(2) to the offset of these flags.
 * It fails as the ioctls do. Any other whence is ESPIPE.
 */
#define WEFT_SEEK_KICK		3		/* SEEK_DATA */
#define WEFT_KICK_WATCH		(1U << 0)	/* see WEFT_SQ_WATCHED */

/* Memory regions */

#define WEFT_MR_READ		(1U << 0)	/* peers may read it */
#define WEFT_MR_WRITE		(1U << 1)	/* peers may write it */
#define WEFT_MR_KEY		(1U << 2)	/* the caller chooses the key */
#define WEFT_MR_WINDOW		(1U << 3)	/* short-lived, see below */

#define WEFT_WINDOW_MAX		(1ULL << 38)
#define WEFT_WINDOW_KEY		(1ULL << 63)	/* set in each key that the module gives a window */

/*
 * Makes the addresses of @iov one region, which any VC of the CDM reaches by @key
 * at the addresses from @base on. They need not be mapped. Each access meets the
 * page that the process has there at that moment, and faults it in if need be.
 *
 * A window instead pins a message's buffer while it is moved, against
 * WEFT_QUOTA_WINDOWS and WEFT_QUOTA_PINNED. It has at most WEFT_WINDOW_MAX bytes.
 * EFAULT: a page of it is missing, or cannot be pinned.
 *
 * EINVAL: addresses wrap. EEXIST: the chosen key is in use.
 */
struct weft_mr_spec {
	__aligned_u64 iov;
	__u32 iov_count;
	__u32 flags;
	__aligned_u64 base;
	__aligned_u64 key;	/* out, unless WEFT_MR_KEY */
};

/*
 * When this returns, nothing touches the region. While a move is reading it, that takes
 * a round trip, and at most 2.25 s. The same goes for VC_CLOSE. But a window is not
 * waited for: close it when the peer says that it has finished, or after the VC.
 * ENOKEY: no such region.
 */
struct weft_mr_key {
	__aligned_u64 key;
};

/*
 * From now on a put, or any atomic but a read, that has WEFT_RMA_COUNT and succeeds in
 * this region also advances the writes of @counter. ENOKEY: no such region.
 */
struct weft_mr_counter {
	__aligned_u64 key;
	__u32 counter;		/* index into weft_ctl.remote, or WEFT_COUNTER_NONE */
	__u32 reserved;
};

/* One-sided operations */

#define WEFT_RMA_PUT		1
#define WEFT_RMA_GET		2
#define WEFT_RMA_ATOMIC		3	/* needs WEFT_MR_WRITE */
#define WEFT_RMA_FETCH		4	/* needs WEFT_MR_READ and, unless it only reads, WRITE */

#define WEFT_RMA_COUNT		(1U << 0)	/* advance the target id's counter */
#define WEFT_RMA_NOTIFY		(1U << 1)	/* a put: raise WEFT_RX_WRITE at the target */
#define WEFT_RMA_BULK		(1U << 2)	/* a put or a get on a wire VC: make it a move */
#define WEFT_RMA_OFFER		(1U << 3)	/* one on a local VC: @key names a weft_offer */

#define WEFT_RMA_MAX		(256U << 10)	/* bytes in one put or get */
#define WEFT_OPERANDS_MAX	1024U		/* bytes of operands in one atomic */
#define WEFT_RMA_WINDOW		(2U << 20)	/* sum of @len unfinished on a wire VC */
#define WEFT_MOVE_MAX		(4U << 20)	/* bytes in one move, */
#define WEFT_MOVES_MAX		32U		/* and unfinished moves on a VC */

#define WEFT_TYPE_INT32		0
#define WEFT_TYPE_UINT32	1
#define WEFT_TYPE_INT64		2
#define WEFT_TYPE_UINT64	3
#define WEFT_TYPE_FLOAT		4
#define WEFT_TYPE_DOUBLE	5
#define WEFT_TYPE_INT8		6
#define WEFT_TYPE_UINT8		7
#define WEFT_TYPE_INT16		8
#define WEFT_TYPE_UINT16	9

/*
 * As in fi_atomic(3). The CSWAPs store if "compare OP target" holds. Floating
 * types have MIN, MAX, SUM, READ, WRITE and the CSWAPs. READ and the ones from
 * CSWAP on need WEFT_RMA_FETCH.
 */
#define WEFT_ATOMIC_MIN		0
#define WEFT_ATOMIC_MAX		1
#define WEFT_ATOMIC_SUM		2
#define WEFT_ATOMIC_PROD	3
#define WEFT_ATOMIC_LOR		4
#define WEFT_ATOMIC_LAND	5
#define WEFT_ATOMIC_BOR		6
#define WEFT_ATOMIC_BAND	7
#define WEFT_ATOMIC_LXOR	8
#define WEFT_ATOMIC_BXOR	9
#define WEFT_ATOMIC_READ	10
#define WEFT_ATOMIC_WRITE	11
#define WEFT_ATOMIC_CSWAP	12
#define WEFT_ATOMIC_CSWAP_NE	13
#define WEFT_ATOMIC_CSWAP_LE	14
#define WEFT_ATOMIC_CSWAP_LT	15
#define WEFT_ATOMIC_CSWAP_GE	16
#define WEFT_ATOMIC_CSWAP_GT	17
#define WEFT_ATOMIC_MSWAP	18

/*
 * One piece of an operation on [@addr, @addr + @span) of the peer's region:
 * the @len bytes from @offset. Every piece checks the whole span, so that an
 * operation which is out of bounds changes nothing. A VC's pieces take effect
 * in order. @source and @compare are free again when the call returns.
 *
 * On a local VC the call does the work, returns the outcome and writes no
 * completion; EAGAIN says that the target's ring has no room for the notice,
 * or that its end has yet to open.
 * On a wire VC the call first drains the send queue. If it succeeds, one
 * completion follows, once the target has done the work and @result is written;
 * EAGAIN is as for VC_SEND. Small pieces need no call: see WEFT_SQE_RMA.
 *
 * A move has at least one byte. Its bytes are not copied at their source, so @source must stay
 * as it is until the completion, and they travel in no particular order. Moves keep no order
 * with other pieces. Among themselves, puts land in order, as do gets to the same bytes, and
 * WEFT_RMA_COUNT and WEFT_RMA_NOTIFY take effect after all earlier ones have ended. Two gets
 * are read in order if their @data differ, and neither is 0.
 *
 * The target's refusals are ENOKEY, EACCES (rights), ERANGE (bounds), EINVAL
 * (an atomic that is not naturally aligned in memory) and EFAULT (a byte is not
 * mapped so, there or at @result; a put may have landed in part). They leave the
 * VC usable. EPIPE: the VC is not open. EOPNOTSUPP: no such atomic.
 */
struct weft_rma {
	__u32 vc;
	__u8 op;
	__u8 flags;
	__u8 atomic;
	__u8 type;
	__aligned_u64 key;
	__aligned_u64 addr;
	__aligned_u64 span;
	__aligned_u64 offset;
	__u32 len;
	__u32 reserved;
	__aligned_u64 source;	/* a put's data, an atomic's operands */
	__aligned_u64 compare;
	__aligned_u64 result;	/* where a get or a fetch lands */
	__aligned_u64 data;	/* for WEFT_RMA_NOTIFY */
	__aligned_u64 cookie;
};

#define WEFT_IOC_ATTACH		_IOWR(WEFT_IOC_TYPE, 0x00, struct weft_attach)
#define WEFT_IOC_ID_ALLOC	_IOWR(WEFT_IOC_TYPE, 0x02, struct weft_id_range)
#define WEFT_IOC_ID_FREE	_IOW(WEFT_IOC_TYPE, 0x03, struct weft_id_range)
#define WEFT_IOC_ID_ENABLE	_IOW(WEFT_IOC_TYPE, 0x04, struct weft_id_enable)
#define WEFT_IOC_DGRAM_POST	_IOW(WEFT_IOC_TYPE, 0x05, struct weft_dgram_post)
#define WEFT_IOC_DGRAM_TEST	_IOWR(WEFT_IOC_TYPE, 0x06, struct weft_dgram_test)
#define WEFT_IOC_DGRAM_CANCEL	_IOW(WEFT_IOC_TYPE, 0x07, struct weft_dgram_cancel)
#define WEFT_IOC_VC_CONNECT	_IOWR(WEFT_IOC_TYPE, 0x08, struct weft_vc_connect)
#define WEFT_IOC_VC_CLOSE	_IOW(WEFT_IOC_TYPE, 0x09, struct weft_vc_handle)
#define WEFT_IOC_VC_MAP		_IOWR(WEFT_IOC_TYPE, 0x0a, struct weft_vc_map)
#define WEFT_IOC_VC_WAKE	_IOW(WEFT_IOC_TYPE, 0x0b, struct weft_vc_handle)
#define WEFT_IOC_VC_SEND	_IOW(WEFT_IOC_TYPE, 0x0c, struct weft_vc_send)
#define WEFT_IOC_MR_REG		_IOWR(WEFT_IOC_TYPE, 0x0d, struct weft_mr_spec)
#define WEFT_IOC_MR_CLOSE	_IOW(WEFT_IOC_TYPE, 0x0e, struct weft_mr_key)
#define WEFT_IOC_RMA		_IOW(WEFT_IOC_TYPE, 0x0f, struct weft_rma)
#define WEFT_IOC_MR_COUNT	_IOW(WEFT_IOC_TYPE, 0x10, struct weft_mr_counter)
#define WEFT_IOC_VC_POLL	_IOWR(WEFT_IOC_TYPE, 0x11, struct weft_vc_poll)
#define WEFT_IOC_VC_PAUSE	_IOW(WEFT_IOC_TYPE, 0x12, struct weft_vc_handle)
#define WEFT_IOC_LOCALS		_IOW(WEFT_IOC_TYPE, 0x13, struct weft_locals)

#endif /* _UAPI_WEFT_H */
