// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The files that a small message or put passes through, compiled as one. Its way through
 * them is some hundred short functions, and the few at which it enters are marked
 * __flatten, so that it pays for no call between them. What it seldom needs is
 * marked noinline. Without all this a 64 B message takes 10% longer.
 */
#include "base/account.c"
#include "net/route.c"
#include "net/skb.c"
#include "net/udp.c"
#include "nic/cq.c"
#include "nic/initiator.c"
#include "nic/mr.c"
#include "nic/poller.c"
#include "nic/rma.c"
#include "nic/rx.c"
#include "nic/sq.c"
#include "nic/target.c"
#include "nic/vc.c"
#include "nic/wire.c"
#include "transport/chan.c"
#include "transport/input.c"
#include "transport/output.c"
#include "transport/proto_cc.c"
#include "transport/proto_recv.c"
#include "transport/proto_send.c"
#include "transport/sendbuf.c"
