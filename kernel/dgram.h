/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_DGRAM_H
#define _WEFT_DGRAM_H

#include "id.h"
#include "wire/link.h"

/*
 * A post, or an arrival that is parked until a post fits it. All of it is under
 * node->lock.
 */
struct weft_dgram {
	struct weft_cdm *cdm;
	struct weft_id *id;	/* NULL for a wildcard on any id, and once the id is freed */
	struct list_head queue;	/* of wildcards, of ended posts or of parked arrivals */
	struct weft_caller caller;	/* on no link if the peer is on this node */
	struct weft_who peer;
	struct rb_node by_peer;	/* in its id, once the peer's node is known */
	struct in6_addr peer_ip;
	u64 serial;		/* of its OFFER, or the age of a wildcard */
	u32 number;		/* of its id */
	u8 len;
	u8 data[WEFT_DGRAM_MAX];	/* its own, and in the end the peer's */

	/* Posts only. */
	u64 post;
	struct rb_node by_post;
	struct rb_node by_addr;
	struct list_head list;	/* in its id */
	bool offered;		/* the peer has its OFFER, or will */
	u8 state;
	int error;
};

/* dgram.c: the caller's side */
int weft_dgram_post(struct weft_cdm *cdm, const struct weft_dgram_post *args);
int weft_dgram_test(struct weft_cdm *cdm, struct weft_dgram_test *args);
int weft_dgram_cancel(struct weft_cdm *cdm, const struct weft_dgram_cancel *args);

/* The rest needs node->lock. */
bool weft_dgram_release_one(struct weft_id *id);
bool weft_dgram_discard_one(struct weft_cdm *cdm);
void weft_dgram_end(struct weft_dgram *dgram, int error);

/* exchange.c: matching, and the peer's side */
void weft_dgram_input(struct weft_node *node, struct weft_link *link,
		      const struct weft_record *record);
int weft_exchange_start(struct weft_dgram *post);
void weft_exchange_await(struct weft_dgram *wildcard);
void weft_exchange_withdraw(struct weft_dgram *post);
void weft_exchange_forget(struct weft_dgram *post);
void weft_exchange_turn_away(struct weft_id *id);

#endif /* _WEFT_DGRAM_H */
