/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_SENDBUF_H
#define _WEFT_SENDBUF_H

#include <linux/skbuff.h>

#include "chunk.h"
#include "proto.h"

/* The bytes of a lane, from when they are accepted until they are acknowledged. */
struct weft_sendbuf {
	struct list_head chunks;
	struct weft_chunk *hint;	/* where the last packet was built from */
};

/* Room for bytes that are not in a lane yet, and so can be filled without its lock. */
struct weft_draft {
	struct list_head chunks;
	struct weft_chunk *at;
	u32 len;		/* filled so far */
};

/* For a draft's first chunk */
struct weft_layout {
	u32 mss;
	u32 skew;
};

int weft_draft_alloc(struct weft_draft *draft, const struct weft_payer *payer, u32 len,
		     struct weft_layout layout, gfp_t gfp);
void weft_draft_free(struct weft_draft *draft, const struct weft_payer *payer);
void *weft_draft_next(struct weft_draft *draft, u32 *len);
void weft_draft_write(struct weft_draft *draft, const void *from, u32 len);
int weft_draft_write_user(struct weft_draft *draft, const void __user *from, u32 len);

struct weft_layout weft_sendbuf_layout(const struct weft_sendbuf *buf, u32 nxt, u32 mss);
void weft_sendbuf_splice(struct weft_sendbuf *buf, struct weft_draft *draft, u32 seq);
void *weft_sendbuf_reserve(struct weft_sendbuf *buf, const struct weft_payer *payer, u32 seq,
			   u32 len);
void weft_sendbuf_commit(struct weft_sendbuf *buf, u32 len);
void weft_sendbuf_release(struct weft_sendbuf *buf, const struct weft_payer *payer, u32 una);
void weft_sendbuf_purge(struct weft_sendbuf *buf, const struct weft_payer *payer);
unsigned int weft_sendbuf_age_ms(struct weft_sendbuf *buf);

bool weft_sendbuf_fit(struct weft_sendbuf *buf, struct weft_plan *plan, u32 mss);
struct sk_buff *weft_sendbuf_share(struct weft_sendbuf *buf, const struct weft_plan *plan,
				   struct weft_header *header, u32 mss);
struct sk_buff *weft_sendbuf_copy(struct weft_sendbuf *buf, const struct weft_plan *plan,
				  struct weft_header *header, u32 mss);

#endif /* _WEFT_SENDBUF_H */
