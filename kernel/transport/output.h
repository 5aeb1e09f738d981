/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_OUTPUT_H
#define _WEFT_OUTPUT_H

#include "chan.h"

struct weft_layout weft_chan_layout(struct weft_chan *chan, unsigned int lane);
void *weft_chan_reserve(struct weft_chan *chan, unsigned int lane, u32 len);
void weft_chan_commit(struct weft_chan *chan, unsigned int lane, u32 len);
int weft_chan_write(struct weft_chan *chan, unsigned int lane, const void *bytes, u32 len);
void weft_chan_splice(struct weft_chan *chan, unsigned int lane, struct weft_draft *draft);
bool weft_chan_send_lone(struct weft_chan *chan, const void *bytes, u32 len, u64 now)
	__releases(&chan->lock);
void weft_chan_pump(struct weft_chan *chan, u64 now);
void weft_rail_send(struct weft_link *link, struct weft_rail *rail, u8 flow,
		    const struct weft_ports *ports, struct sk_buff *skb);
void weft_rail_serve(struct weft_link *link, struct weft_rail *rail, u64 now);
void weft_link_serve(struct weft_link *link, u64 now);

#endif /* _WEFT_OUTPUT_H */
