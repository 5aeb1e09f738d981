// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The packets of the search for a link's path MTU. */
#include <net/dst.h>

#include "link.h"
#include "socket.h"

static void send(struct weft_link *link, u8 type, u32 size, u32 seq, u32 round)
{
	struct weft_header header = {
		.type = type,
		.delay = cpu_to_be16(WEFT_NO_ECHO),
		.seq = cpu_to_be32(seq),
		.token = cpu_to_be64(link->chan.peer_token),
		.stamp = cpu_to_be32(round),
	};
	struct sk_buff *skb = weft_skb_alloc(size, 0);
	struct dst_entry *dst;

	if (!skb)
		return;
	memset(skb->data, 0, size);
	memcpy(skb->data, &header, sizeof(header));

	spin_lock(&link->lock);
	dst = dst_clone(weft_link_route(link));
	spin_unlock(&link->lock);
	if (!dst) {
		kfree_skb(skb);
		return;
	}
	skb_dst_set(skb, dst);
	weft_xmit(link->chan.node, &link->ends, skb, weft_port, size);
}

/* Runs the search from the link's timer. */
void weft_link_probe(struct weft_link *link, u64 now)
{
	u32 size, round;

	spin_lock(&link->lock);
	weft_link_route(link);
	size = weft_mtu_tick(&link->path, now);
	round = link->path.search.round;
	weft_timer_arm(&link->timer, link->path.search.due);
	spin_unlock(&link->lock);

	if (size) {
		send(link, WEFT_PKT_PROBE, size, size, round);
		send(link, WEFT_PKT_PROBE, sizeof(struct weft_header), sizeof(struct weft_header),
		     round);
	}
}

void weft_link_probe_input(struct weft_link *link, const struct weft_header *header, u32 size)
{
	u32 seq = be32_to_cpu(header->seq), round = be32_to_cpu(header->stamp);
	bool running;

	spin_lock(&link->chan.lock);
	running = link->chan.running;
	spin_unlock(&link->chan.lock);
	if (!running)
		return;

	if (header->type == WEFT_PKT_PROBED) {
		spin_lock(&link->lock);
		weft_mtu_probed(&link->path, seq, round, weft_now());
		weft_timer_arm(&link->timer, link->path.search.due);
		spin_unlock(&link->lock);
	} else if (seq == size) {
		send(link, WEFT_PKT_PROBED, sizeof(*header), seq, round);
	}
}
