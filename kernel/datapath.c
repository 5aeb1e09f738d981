// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The files that a small message passes through, compiled as one. Its way through
 * them is some hundred short functions, and the few at which it enters are marked
 * __flatten, so that it pays for no call between them. What it seldom needs is
 * marked noinline.
 */
#include "account.c"
#include "poller.c"
#include "rx.c"
#include "sq.c"
#include "stream.c"
#include "vc.c"
#include "wire/chan.c"
#include "wire/input.c"
#include "wire/output.c"
#include "wire/proto_path.c"
#include "wire/proto_recv.c"
#include "wire/proto_send.c"
#include "wire/route.c"
#include "wire/sendbuf.c"
#include "wire/skb.c"
#include "wire/socket.c"
