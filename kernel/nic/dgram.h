/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_DGRAM_H
#define _WEFT_DGRAM_H

#include "../transport/link.h"
#include "id.h"

/* A CDM's datagrams, under the control lock */
struct weft_dgrams {
	struct rb_root posts;
	unsigned int post_count;
	struct list_head wildcards;	/* those for any id */
	struct list_head parked;
	struct list_head ended;
	u32 ended_count;
};

void weft_dgrams_init(struct weft_dgrams *dgrams);
int weft_dgram_post(struct weft_cdm *cdm, const struct weft_dgram_post *args);
int weft_dgram_test(struct weft_cdm *cdm, struct weft_dgram_test *args);
int weft_dgram_cancel(struct weft_cdm *cdm, const struct weft_dgram_cancel *args);

/* These need the control lock. */
bool weft_dgram_release_one(struct weft_id *id);
bool weft_dgram_discard_one(struct weft_cdm *cdm);
void weft_dgram_input(struct weft_node *node, struct weft_link *link,
		      const struct weft_record *record);

#endif /* _WEFT_DGRAM_H */
