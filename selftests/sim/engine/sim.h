/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A deterministic cluster. Each host runs the module's own transport, from the
 * send buffers to the packet parser and the handshake.
 *
 *	flow.c			stands in for VCs, and checks all that they deliver
 *	kernel/transport/	the code under test, on mock.h
 *	network.c		host -- uplink -- buffered switch port -- faults -- GRO -- host
 *	routes.c		which NIC leads where
 *	event.c			the clock
 */
#ifndef SIM_H
#define SIM_H

#include "mock.h"

#include "kernel/transport/call.h"
#include "kernel/transport/control.h"
#include "kernel/transport/input.h"
#include "kernel/transport/keys.h"
#include "kernel/transport/output.h"
#include "kernel/transport/rekey.h"

/* The simulator's time is in nanoseconds. */
#define US	1000ULL
#define MS	(1000 * US)
#define SECOND	(1000 * MS)

#define SIM_FRAMING	66	/* bytes on the wire around a UDP payload */
#define SIM_MTU		1472U	/* MTUs are UDP payloads */
#define SIM_JUMBO	8972U

#define SIM_TRACKED	256
#define SIM_NICS	4
#define SIM_SHARED	9	/* in place of a NIC: the address that every host has */

enum sim_firewall {
	SIM_OPEN,
	SIM_STATELESS,		/* lets in only what is for weft's port */
	SIM_STATEFUL,		/* lets in only answers */
};

struct sim_nic {
	struct dst_entry dst;
	u32 megabits;		/* these two override the network's and the host's, unless 0 */
	u32 mtu;
	bool down;		/* it loses everything, silently */
	bool tunnel;
	u64 sent;		/* bytes */
	u64 uplink_free;	/* when each will have sent all that it has */
	u64 port_free;
	struct sk_buff *merged;
};

struct sim_host {
	struct weft_transport transport;
	struct weft_stats stats;
	struct net net;
	struct sim_nic nic[SIM_NICS];
	struct list_head vcs;
	u64 clock;		/* what weft_now() said at time 0 */
	u32 mtu;		/* of its routes */
	u32 hop;		/* its port drops larger packets silently, unless 0 */
	bool deaf;
	bool mute;
	u16 dead_ports;		/* bit n: the network loses all from own port n */
	u16 narrow_ports;	/* the same, but for the smallest packets */
	struct sim_host *gateway;	/* that masquerades it, or NULL */
	bool copies_address;	/* it takes the address of its gateway for its own */
	struct sim_host *container;	/* that it masquerades, or NULL */
	enum sim_firewall firewall;
	struct sim_tracked {
		u64 flow;
		u64 used;
	} *tracked;		/* by a stateful firewall: SIM_TRACKED for each other host */
};

/* What one end sends on one lane */
struct sim_stream {
	u64 bytes;
	u32 piece;		/* the largest write */
	u64 gap;		/* between writes */
};

/* A VC. Side 0 connects, and does so again once both ends have heard of a failure. */
struct sim_flow {
	struct sim_host *host[2];
	struct sim_stream stream[2][WEFT_LANES];
	u32 records;		/* that each end sends on the link's own channel */
	u32 first_seq;
	u32 ring;		/* bytes that an end takes before it is not ready, unless 0 */
	u64 read_delay;		/* and how long that lasts */
	bool encrypt[2];	/* whether each end asks for it */
	bool ping_pong;		/* on the message lane, in whole pieces */
	u8 nics[2];		/* a bit for each that an end offers */
	bool only;		/* the ends use no others */
	bool by_identity;	/* it tries @dials, and then each NIC that side 1 offers */
	struct in6_addr dials;	/* at first, side 1's first NIC */

	struct sim_vc *vc[2];
	struct sim_event dial;
	u64 serial;		/* of the attempt */
	u64 accepted;		/* the last attempt that was */
	u64 finished;		/* when all was delivered and acknowledged, or 0 */
	unsigned int failures;
	int error;		/* of the last */
};

struct sim_vc {
	struct weft_chan chan;
	struct weft_caller caller;
	struct weft_pipe *more;	/* the other lanes */
	struct list_head list;
	struct sim_flow *flow;
	unsigned int side;
	struct weft_callee callee;
	struct sim_event write;
	struct sim_event read;
	u64 sent[WEFT_LANES];
	u64 received[WEFT_LANES];
	u64 next_write[WEFT_LANES];
	u32 records_sent;
	u32 records_received;
	u32 unread;
};

/* Chances, from 0 to 1 */
struct sim_faults {
	double loss;
	double duplicate;
	double late;		/* by up to @lateness */
	double early;		/* by the whole of the switch's delay, as netem reorders */
	double no_memory;
	u64 lateness;
};

struct sim {
	/* A test may change these at any time. */
	u64 megabits;
	u64 delay;		/* one way */
	u64 jitter;		/* the longest that a host takes to start sending */
	u32 buffer;		/* of each switch port */
	u32 marking;		/* the queue above which a port sets ECN marks, or 0 */
	bool drops_ect;		/* the switch loses packets that offer ECN */
	bool one_subnet;	/* every NIC reaches all the others */
	struct sim_host *heir;	/* has taken over the address @inherited, unless NULL */
	__be32 inherited;
	u64 gro;		/* how long a host waits for a segment to merge, or 0 */
	struct sim_faults faults;
	bool (*filter)(struct sk_buff *skb);	/* sees each segment; false drops it */
	u64 room;		/* in each payer's quota, or 0 for plenty */
	u64 readers_resume;	/* until then, all are stopped */
	u64 writers_resume;
	bool forged;		/* so what is delivered cannot be checked */

	u64 seed;
	u64 random;
	u64 now;
	u64 progress;		/* when something was last delivered or acknowledged */
	u64 packets;
	u64 overflows;
	u64 events;
	long allocations;
	struct sim_host *current;
	struct sim_host *hosts;
	struct sim_flow *flows;
	unsigned int host_count;
	unsigned int flow_count;
	unsigned int unfinished;
};

extern struct sim sim;

/* cluster.c. It starts with 25 Gb/s, 10 us of delay, 2 us of jitter and 512 KiB buffers. */
void sim_start(u64 seed, unsigned int hosts, unsigned int flows);
void sim_restart(struct sim_host *host, u64 clock);
struct weft_link *sim_link(struct sim_host *from, struct sim_host *to);
void sim_set_keys(struct sim_host *host, u8 first, u8 second);
void sim_resume_snapshots(void);
void sim_wear_keys(struct sim_host *host);
void sim_audit(void);
void sim_describe(void);
void sim_stop(void);

/* crypto.c */
void sim_forget_nonces(void);

/* event.c */
void sim_schedule(struct sim_event *event, u64 at);
void sim_cancel(struct sim_event *event);
bool sim_step(u64 until);
void sim_run(u64 duration);
bool sim_finish(u64 patience);
u64 sim_mix(u64 x);
u64 sim_below(u64 bound);
bool sim_chance(double chance);

/* mock.c */
struct sk_buff *sim_skb(const struct sk_buff *like, const void *data, u32 len);
void sim_skb_append(struct sk_buff *skb, const void *data, u32 len);

/* routes.c */
struct in6_addr sim_address(const struct sim_host *host, unsigned int nic);
struct sim_host *sim_host_at(__be32 address);
struct sim_host *sim_host_of(struct net *net);
struct sim_nic *sim_nic_of(struct sim_host *host, __be32 address);
struct weft_scope sim_scope(const struct sim_host *host, unsigned int nics, bool only);

/* network.c */
void sim_receive(struct sk_buff *skb);
bool sim_is_for_link(const struct sk_buff *skb);

/* filter.c */
bool sim_owns_port(const struct sim_host *host, __be16 port);
bool sim_let_out(struct sim_host *host, struct sk_buff *skb);
bool sim_let_in(struct sk_buff *skb);

/* flow.c */
struct sim_flow *sim_flow(unsigned int from, unsigned int to);
void sim_take_record(struct weft_link *link, const struct weft_record *record);
void sim_flow_stop(struct sim_flow *flow);
u64 sim_flow_received(const struct sim_flow *flow, unsigned int side);

/* scenario.c */
void sim_scenario(u64 seed);

#endif /* SIM_H */
