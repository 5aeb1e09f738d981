/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_CONTROL_H
#define _WEFT_CONTROL_H

#include "link.h"

extern const struct weft_chan_ops weft_control_ops;

static inline bool weft_chan_is_control(const struct weft_chan *chan)
{
	return chan->ops == &weft_control_ops;
}

/* The link whose own channel @chan is, or NULL */
static inline struct weft_link *weft_link_of(struct weft_chan *chan)
{
	if (!chan || !weft_chan_is_control(chan))
		return NULL;
	return container_of(chan, struct weft_link, chan);
}

/* These need the control lock, */
bool weft_control_send(struct weft_link *link, const struct weft_record *record);
bool weft_control_flush(struct weft_link *link);
bool weft_control_has_room(struct weft_link *link);
void weft_control_stop(struct weft_link *link);
struct weft_letter *weft_control_letter(struct weft_transport *t);
void weft_control_lend(struct weft_transport *t, struct weft_letter *letter);
struct weft_letter *weft_control_reclaim(struct weft_transport *t);
/* and these nothing. */
void weft_letter_free(struct weft_transport *t, struct weft_letter *letter);
u8 weft_why(int error);
int weft_why_errno(u8 reason);

#endif /* _WEFT_CONTROL_H */
