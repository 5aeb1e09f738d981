/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_TRANSPORT_H
#define _WEFT_TRANSPORT_H

#include <linux/rbtree.h>
#include <linux/siphash.h>

#include "../base/account.h"
#include "../net/udp.h"
#include "format.h"

struct weft_letter;
struct weft_link;
struct weft_record;
struct weft_tcp_port;

struct weft_key {
	u8 psk[WEFT_NOISE_KEY];
	siphash_key_t reset;	/* for the proofs in a RESET */
	u64 fingerprint;
};

struct weft_keyring {
	unsigned int count;
	struct weft_key key[WEFT_KEYS_MAX];
};

/*
 * One node's end of all its links. The transport calls the layer above through
 * @take_record, struct weft_caller_ops, struct weft_chan_ops and struct weft_bulk_ops.
 */
struct weft_transport {
	/* Under the control lock, with a letter on loan: a record has come by @link. */
	void (*take_record)(struct weft_link *link, const struct weft_record *record);
	/* Under the control lock, from the timer of a link that is up; see rekey.c */
	void (*rekey)(struct weft_link *link, u64 now);
	struct weft_udp udp;
	struct weft_tcp_port *tcp;
	struct weft_stats __percpu *stats;
	struct weft_payer payer;	/* for links, in a user's own namespace */
	u64 id;			/* the node's random identity */
	u64 death;		/* the death timeout, in microseconds */
	u8 dscp;		/* for packets that have none of their own */
	bool nested;		/* the namespace belongs to a user namespace, */
	bool unprivileged;	/* which a user other than root made */
	struct weft_keyring keys;	/* the namespace's own; see keys.c */
	u32 key_changes;	/* how often those have been set */
	siphash_key_t secret;	/* for cookies */

	spinlock_t lock;	/* the control lock: guards the rest, and links' callers */
	bool closed;		/* to new links: the transport is starting or stopping */
	struct rb_root links;
	unsigned int link_count;
	unsigned int links_up[2];	/* the direct ones, and the translated */
	atomic_t links_unfreed;	/* a channel holds its link, so this covers channels too */
	struct weft_letter *spare;	/* see weft_control_lend() */
	u64 link_serial;	/* of the latest */
	u64 reply_clock;	/* of the rate limit on stateless replies */
};

/* The IP header's traffic class, without ECN. @dscp is as in struct weft_id_enable. */
static inline u8 weft_tos(const struct weft_transport *t, u8 dscp)
{
	return (dscp ? dscp & WEFT_DSCP_MAX : READ_ONCE(t->dscp)) << 2;
}

#endif /* _WEFT_TRANSPORT_H */
