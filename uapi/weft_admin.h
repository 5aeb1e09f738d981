/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Looking at a node and configuring it. These calls work on any open
 * /dev/weft, attached or not, and concern the network namespace in which it was
 * opened. Those that change something need CAP_NET_ADMIN in the initial user
 * namespace (EPERM).
 */
#ifndef _UAPI_WEFT_ADMIN_H
#define _UAPI_WEFT_ADMIN_H

#include "weft_queues.h"

#define WEFT_QUOTA_CDMS		0	/* each has one send queue, receive ring and CQ */
#define WEFT_QUOTA_IDS		1
#define WEFT_QUOTA_CQES		2	/* entries in the CDMs' completion queues */
#define WEFT_QUOTA_MRS		3	/* regions and windows */
#define WEFT_QUOTA_VCS		4
#define WEFT_QUOTA_DGRAMS	5	/* uncollected posts */
#define WEFT_QUOTA_PARKED	6	/* datagrams that arrived and wait for a post */
#define WEFT_QUOTA_BYTES	7	/* queues, mailboxes and data in transit */
#define WEFT_QUOTA_PINNED	8	/* bytes of all that the module pins */
#define WEFT_QUOTA_WINDOWS	9	/* bytes of windows */
#define WEFT_QUOTAS		10
#define WEFT_QUOTA_SLOTS	16	/* the rest are reserved */

#define WEFT_STAT_TX_PACKETS	0
#define WEFT_STAT_TX_BYTES	1
#define WEFT_STAT_RX_PACKETS	2
#define WEFT_STAT_RX_BYTES	3
#define WEFT_STAT_RETRANSMITS	4
#define WEFT_STAT_TIMEOUTS	5
#define WEFT_STAT_NOT_READY	6
#define WEFT_STAT_KICKS		7
#define WEFT_STAT_POLLED	8	/* send queue entries that the poller took */
#define WEFT_STAT_DGRAMS	9	/* posts that completed */
#define WEFT_STAT_PUTS		10	/* pieces that this node executed, as the target, */
#define WEFT_STAT_GETS		11	/* on regions that are not windows */
#define WEFT_STAT_ATOMICS	12
#define WEFT_STAT_ATTENDED	13	/* packets and aggregates that VC_POLL took in */
#define WEFT_STAT_UNQUEUED	14	/* small packets that passed through no socket queue */
#define WEFT_STAT_DROP_MALFORMED 15
#define WEFT_STAT_DROP_CHECKSUM	16
#define WEFT_STAT_DROP_KEY	17	/* altered, forged, or made with another key */
#define WEFT_STAT_DROP_TOKEN	18	/* for no known connection */
#define WEFT_STAT_DROP_STALE	19	/* duplicate, replayed or outside the window */
#define WEFT_STAT_DROP_MEMORY	20
#define WEFT_STAT_DROP_ROUTE	21
#define WEFT_STAT_DROP_RATE	22	/* replies held back by the rate limit */
#define WEFT_STAT_DROP_QUEUE	23	/* refused by this node's qdisc or firewall, so not sent */
#define WEFT_STAT_DROP_GAPS	24	/* came early, with too many gaps before them to keep */
#define WEFT_STAT_DROP_TICKET	25	/* TCP connections that were accepted, and not admitted */
#define WEFT_STAT_CONGESTED	26	/* packets and aggregates that came with an ECN mark */
#define WEFT_STAT_FAULTS	27	/* times that a VC waited for a worker to find pages */
#define WEFT_STAT_BULK_TX_BYTES	28	/* of moves, by TCP */
#define WEFT_STAT_BULK_RX_BYTES	29
#define WEFT_STAT_BULK_UDP_BYTES 30	/* of moves, sent by UDP for want of a connection */
#define WEFT_STAT_BULK_RESETS	31	/* TCP connections that ended with frames on their way */
#define WEFT_STAT_REKEYS	32	/* times that a link's keys were replaced */
#define WEFT_STATS		33
#define WEFT_STAT_SLOTS		48

#define WEFT_IFACE_MAX		64

#define WEFT_TIMEOUT_MIN_MS	200U
#define WEFT_TIMEOUT_MAX_MS	3600000U

/* NODE_SET replaces all of these, so read them with NODE_INFO first. */
struct weft_tunables {
	__u32 death_ms;		/* a node that is silent for this long is dead */
	__u32 linger_ms;	/* how long sends outlive their VC's close */
	char iface[WEFT_IFACE_MAX];	/* the library's default for WEFT_IFACE; ends in NUL */
	__u32 dscp;		/* of packets whose id has none of its own */
	__u32 encrypt;		/* 1: every wire VC is; if set for the machine, on every node */
	/* The rest is the machine's. The limits of each user's default jobs, in all namespaces: */
	__aligned_u64 user_limit[WEFT_QUOTA_SLOTS];
	__u32 user_namespaces;	/* 1: those that unprivileged users made get the cluster keys */
	__u32 reserved;
};

#define WEFT_KEY_SIZE		16
#define WEFT_KEYS_MAX		2
#define WEFT_FINGERPRINT_SIZE	8

#define WEFT_KEYS_MACHINE	0	/* the initial namespace's, and the machine's own key */
#define WEFT_KEYS_NAMESPACE	1	/* only those that were set in this namespace */
#define WEFT_KEYS_WITHHELD	2	/* only the machine's own key; see user_namespaces */

#define WEFT_NODE_ENCRYPTS	(1U << 0)	/* by its own setting, or the machine's */

struct weft_node_info {
	__u32 abi;
	__u16 wire_version;
	__u16 port;
	__aligned_u64 flags;
	__aligned_u64 node;
	__u16 keys;		/* cluster keys in force here */
	__u16 key_source;	/* WEFT_KEYS_* */
	__u32 links;
	__u8 fingerprint[WEFT_KEYS_MAX][WEFT_FINGERPRINT_SIZE];
	__aligned_u64 stat[WEFT_STAT_SLOTS];
	struct weft_traffic traffic[WEFT_PATHS];	/* of all CDMs, dead ones too */
	struct weft_tunables tunables;
	__u32 kept_to;		/* the job that the caller's cgroup keeps it to, or 0 */
	__u32 reserved;
};

/*
 * Two nodes can make a link if they have any key in common. A caller tries the first one
 * first. A count of 0 removes them. A link that is in use outlasts its key.
 */
struct weft_keys {
	__u32 count;
	__u32 reserved;
	__u8 key[WEFT_KEYS_MAX][WEFT_KEY_SIZE];
};

#define WEFT_JOB_USERS_MAX	16
#define WEFT_JOB_CGROUPS_MAX	32
#define WEFT_JOBS_MAX		4096

#define WEFT_JOB_ENCRYPT	(1U << 0)	/* its wire VCs, those that it has already too */

/*
 * JOB_ADD creates a job. Adding it again with the same cookie replaces its
 * members, limits and flags; with another cookie that is EEXIST. A limit of 0 takes the
 * value in user_limit. ENOSPC: the node has WEFT_JOBS_MAX such jobs.
 *
 * The initial namespace's jobs can be used in all others, unless one has its own with that
 * ptag. It cannot get one while the machine's is in use there (EEXIST), nor delete that.
 *
 * A process in or below one of a job's cgroups may use that job, whoever its user is, and no
 * other. Where cgroups of several jobs are above it, the nearest counts. Only the initial
 * namespace's jobs have cgroups (EOPNOTSUPP). EBADF: one is no folder of cgroup v2.
 * EINVAL: one is the root. EBUSY: another job has one.
 */
struct weft_job_spec {
	__u32 ptag;		/* not WEFT_PTAG_DEFAULT */
	__u32 user_count;	/* at least 1, unless it has cgroups */
	__aligned_u64 cookie;
	__u32 users[WEFT_JOB_USERS_MAX];
	__aligned_u64 limit[WEFT_QUOTA_SLOTS];
	__u32 flags;
	__u32 cgroup_count;
	__aligned_u64 cgroups[WEFT_JOB_CGROUPS_MAX];	/* file descriptors; from LIST, ids */
};

/* JOB_DEL kills the job's CDMs and removes it. ENOENT: no such job. */
struct weft_job_name {
	__u32 ptag;
	__u32 reserved;
};

#define WEFT_LIST_JOBS		0	/* struct weft_job_info */
#define WEFT_LIST_CDMS		1	/* struct weft_cdm_info */
#define WEFT_LIST_VCS		2	/* struct weft_vc_info */
#define WEFT_LIST_LINKS		3	/* struct weft_link_info */
#define WEFT_LIST_RAILS		4	/* struct weft_rail_info */

#define WEFT_LIST_MAX		256

/*
 * Copies up to @count entries, having skipped the first @skip. Each is cut or
 * padded with zeros to @entry_size. Without CAP_NET_ADMIN only the caller's
 * own jobs, and their CDMs and VCs, are listed, and cookies read as 0.
 */
struct weft_list {
	__u32 kind;
	__u32 entry_size;	/* 1 to 4096 */
	__u32 skip;
	__u32 count;		/* in: at most WEFT_LIST_MAX; out: copied */
	__aligned_u64 entries;
};

/* A default job has ptag WEFT_PTAG_DEFAULT, one user, and exists while in use. */
struct weft_job_info {
	struct weft_job_spec spec;
	__aligned_u64 used[WEFT_QUOTA_SLOTS];
};

struct weft_cdm_info {
	__aligned_u64 serial;
	__u32 ptag;
	__u32 uid;
	__u32 pid;		/* 0 if it is not in the caller's pid namespace */
	__u32 ids;
	__u32 first_id;
	__u32 vcs;
	__u32 mrs;
	__u32 dgrams;
	__u32 sq_bytes;		/* not yet drained */
	__u32 rx_bytes;		/* not yet read */
	char comm[16];
	struct weft_traffic traffic[WEFT_PATHS];
};

#define WEFT_VC_CONNECTING	0
#define WEFT_VC_OPEN		1
#define WEFT_VC_DRAINING	2	/* the peer closed; its last bytes are on their way */
#define WEFT_VC_LINGERING	3	/* closed here; the last bytes are on their way */
#define WEFT_VC_ENDED		4

#define WEFT_WAIT_ACK		(1U << 0)	/* for an ACK */
#define WEFT_WAIT_WINDOW	(1U << 1)	/* for the congestion window */
#define WEFT_WAIT_PEER		(1U << 2)	/* for the peer, which is not ready */
#define WEFT_WAIT_READER	(1U << 3)	/* for this CDM to read its ring */
#define WEFT_WAIT_RESPONSE	(1U << 4)	/* for a one-sided response */

#define WEFT_VC_ENCRYPTED	(1U << 0)

struct weft_vc_info {
	__aligned_u64 cdm;	/* its serial; 0 for a lingering VC */
	__aligned_u64 node;
	struct weft_addr peer;
	__u32 id;
	__u32 ptag;
	__u16 path;
	__u16 state;
	__u32 waits;
	__u32 unacked_bytes;
	__u32 unacked_ms;	/* since the oldest of them was accepted */
	__u32 error;
	__u32 flags;
	__aligned_u64 link;	/* its serial, or 0 if it is on none */
};

#define WEFT_LINK_TRANSLATED	(1U << 0)	/* called through NAT or a user namespace */
#define WEFT_LINK_NO_TCP	(1U << 1)	/* TCP fails on its best rail; moves go by UDP */

/* What is known of the way between two addresses. MTUs count the IP header. */
struct weft_rail_figures {
	__u32 rtt_us;
	__u32 cwnd;
	__u32 mtu;		/* in use */
	__u32 route_mtu;	/* the smaller of what the two ends' routes claim */
	__u8 flows;		/* that work, from this node's own ports to the peer's */
	__u8 reverse_flows;	/* that work, and answer the peer's; tried if own ones do not */
	__u8 dead_flows;	/* own ones that channels were given, and that do not answer */
	__u8 reserved0;
	__u32 reserved1;
};

/* A link is a session with another node. @local and @remote carried its handshake. */
struct weft_link_info {
	__u8 local[16];
	__u8 remote[16];
	__aligned_u64 node;	/* 0 until the handshake is done */
	__aligned_u64 serial;
	__aligned_u64 retransmits;	/* on all its rails */
	__u32 users;		/* VCs and datagrams */
	__u32 silent_ms;
	__u32 flags;
	__u32 rails;
	struct weft_rail_figures best;	/* of its best rail */
	__aligned_u64 key_age_ms;	/* of its session keys */
};

#define WEFT_RAIL_UNTRIED	0	/* it has never answered */
#define WEFT_RAIL_DOWN		1	/* it has, but does not now */
#define WEFT_RAIL_STANDBY	2	/* it works, but a better one does too */
#define WEFT_RAIL_ACTIVE	3

/* A rail is a pair of addresses by which a link reaches its peer, or tries to. */
struct weft_rail_info {
	__u8 local[16];
	__u8 remote[16];
	__aligned_u64 node;
	__aligned_u64 link;	/* its serial */
	__aligned_u64 tx_bytes;	/* of data, with what was sent again */
	__aligned_u64 retransmits;
	__u32 state;
	__u32 ifindex;		/* that its packets leave by, or 0 if it has no route */
	__u32 megabits;		/* of the slower end's interface, or 0 if one is not known */
	__u32 senders;		/* channels on it with bytes that are not acknowledged */
	struct weft_rail_figures figures;
};

#define WEFT_JOB_ADMITS		(1U << 0)	/* the user that was asked about */
#define WEFT_JOB_REFUSED	(1U << 1)	/* a quota has refused the job something */

struct weft_job_report {
	__u8 reserved0[32];
	__aligned_u64 used;	/* of @quota */
	__aligned_u64 limit;
	__aligned_u64 reserved1[3];
	__u32 flags;
	__u32 cdms;		/* on that node */
	__u32 quota;		/* that refused last, */
	__u32 refused_ms;	/* so long ago */
	__u32 reserved2[10];
};

#define WEFT_PROCESS_STOPPED	(1U << 0)	/* by a signal, a debugger or the freezer */
#define WEFT_PROCESS_UNREAD	(1U << 1)	/* its receive ring or a mailbox has something */

/* One CDM. Its waits are those of the VC whose unacknowledged bytes are oldest. */
struct weft_process_report {
	char comm[16];
	__u8 reserved0[16];
	__aligned_u64 serial;
	__aligned_u64 rx_messages;
	__aligned_u64 held_bytes;	/* as in struct weft_ctl */
	__aligned_u64 awaited_node;
	__aligned_u64 sender_node;
	__u32 awaited_id;	/* the peer of that VC, or 0 */
	__u32 sender_id;	/* of something that is unread or held, or 0 */
	__u32 pid;		/* from another node, that of its initial pid namespace */
	__u32 first_id;
	__u32 flags;
	__u32 waits;
	__u32 waits_ms;
	__u32 rx_head;
	__u32 unread_ms;	/* the age of the newest unread entry in the ring, or 0 */
	__u32 reserved1[5];
};

/* @index is the rail's place among those that LIST gives for the link. */
#define WEFT_RAIL_NUMBER(link, index)	(16 * (link) + (index))

/* Of a link that the job does not use, another node gives only a @number to go on from. */
struct weft_rail_report {
	char iface[16];
	__u8 remote[16];
	__aligned_u64 number;
	__aligned_u64 node;
	__aligned_u64 tx_bytes;
	__aligned_u64 retransmits;
	__aligned_u64 reserved0;
	__u32 used;		/* 1 if the job has a VC on its link */
	__u32 state;
	__u32 silent_ms;	/* of its link */
	__u32 rtt_us;
	__u32 senders;
	__u32 probes_sent;	/* for anyone, before this question */
	__u32 probes_answered;
	__u32 frames_asked;	/* the same of WEFT_ASK_PROBE_BULK */
	__u32 frames_back;
	__u32 reserved1[5];
};

/* Another node may say anything, and its names need not end in NUL. */
union weft_report {
	struct weft_job_report job;
	struct weft_process_report process;
	struct weft_rail_report rail;
	/* They all have this shape, by which they travel. */
	struct {
		__u8 bytes[32];
		__aligned_u64 wide[5];
		__u32 narrow[14];
	} any;
};

#define WEFT_ASK_JOB		0
#define WEFT_ASK_PROCESS	1	/* the job's first CDM whose serial is @which or more */
#define WEFT_ASK_OWNER		2	/* the CDM that has the id @which */
#define WEFT_ASK_RAIL		3	/* the first rail whose number is @which or more */
#define WEFT_ASK_PROBE		4	/* and probes it, if it is @which and may work */
#define WEFT_ASK_PROBE_LARGE	5	/* the same, with packets as large as its MTU */
#define WEFT_ASK_PROBE_BULK	6	/* the same, with a frame by TCP if it can dial */
#define WEFT_ASK_KINDS		7

#define WEFT_ASK_PROBES		16	/* sent for each such question */

/*
 * Asks this node, or one that it has a link with (else ENOTCONN), about the job @ptag or the
 * default job of @uid. Without CAP_NET_ADMIN, @uid must be the caller's, and the job
 * one that it may use (EACCES). ENOENT: this node has no such job.
 *
 * ECONNREFUSED: the node that was asked has no such job, CDM or rail. EAGAIN: it has had too
 * many questions. ETIMEDOUT, EINTR, and the errors that end a link.
 */
struct weft_ask {
	__aligned_u64 node;
	__aligned_u64 which;
	__u32 kind;
	__u32 ptag;
	__u32 uid;
	__u32 timeout_ms;	/* 1 to WEFT_TIMEOUT_MAX_MS */
	union weft_report report;	/* out */
};

#define WEFT_IOC_NODE_INFO	_IOR(WEFT_IOC_TYPE, 0x20, struct weft_node_info)
#define WEFT_IOC_LIST		_IOWR(WEFT_IOC_TYPE, 0x21, struct weft_list)
#define WEFT_IOC_NODE_SET	_IOW(WEFT_IOC_TYPE, 0x22, struct weft_tunables)
#define WEFT_IOC_KEY_SET	_IOW(WEFT_IOC_TYPE, 0x23, struct weft_keys)
#define WEFT_IOC_JOB_ADD	_IOW(WEFT_IOC_TYPE, 0x24, struct weft_job_spec)
#define WEFT_IOC_JOB_DEL	_IOW(WEFT_IOC_TYPE, 0x25, struct weft_job_name)
#define WEFT_IOC_ASK		_IOWR(WEFT_IOC_TYPE, 0x26, struct weft_ask)

#endif /* _UAPI_WEFT_ADMIN_H */
