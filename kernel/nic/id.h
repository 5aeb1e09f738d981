/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ID_H
#define _WEFT_ID_H

#include <linux/in6.h>

#include "../transport/format.h"
#include "cdm.h"

/* One CDM id. All of it is under the control lock. */
struct weft_id {
	struct rb_node tree;	/* in its job */
	struct list_head list;	/* in its CDM */
	struct weft_cdm *cdm;
	u32 number;
	u32 counter;
	u8 dscp;
	bool enabled;
	bool closing;		/* still taken, but no longer there for anyone */
	struct weft_card card;

	struct list_head vcs;
	struct rb_root vcs_by_peer;

	struct list_head posts;
	struct list_head wildcards;
	struct rb_root posts_by_peer;
	struct rb_root posts_by_addr;
	struct rb_root parked;
};

/* Who is at the other end, by whichever address: the key of an id's trees. */
struct weft_who {
	u64 node;
	u32 id;
};

static inline int weft_who_cmp(const struct weft_who *a, const struct weft_who *b)
{
	if (a->node != b->node)
		return a->node < b->node ? -1 : 1;
	return a->id < b->id ? -1 : a->id > b->id;
}

int weft_id_alloc(struct weft_cdm *cdm, struct weft_id_range *range);
int weft_id_enable(struct weft_cdm *cdm, const struct weft_id_enable *args);
int weft_addr_check(const struct weft_addr *addr, struct in6_addr *ip);

/* These need the control lock. */
struct weft_id *weft_id_find(const struct weft_job *job, u32 number);
struct weft_id *weft_id_own(const struct weft_cdm *cdm, u32 number);
struct weft_id *weft_id_addressed(struct weft_node *node, const struct weft_record *record);
void weft_id_record(const struct weft_id *id, u8 type, u32 to, struct weft_record *record);
int weft_id_mark_closing(struct weft_cdm *cdm, const struct weft_id_range *range);
struct weft_id *weft_id_find_closing(const struct weft_cdm *cdm, u32 number);
void weft_id_destroy(struct weft_id *id);

#endif /* _WEFT_ID_H */
