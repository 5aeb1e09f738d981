/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_INPUT_H
#define _WEFT_INPUT_H

#include "chan.h"

extern const struct weft_udp_ops weft_input_ops;

void weft_chan_resume(struct weft_chan *chan, unsigned int lane);

#endif /* _WEFT_INPUT_H */
