// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Routes, and what happens to a packet between two hosts. */
#include "sim.h"

#include "kernel/wire/input.h"

u16 weft_port = 919;

static struct sim_host *host_of(struct weft_node *node)
{
	return container_of(node, struct sim_host, node);
}

int weft_route_source(struct weft_node *node, struct weft_ends *ends)
{
	ends->local = host_of(node)->ends.local;
	return 0;
}

bool weft_route_unicast(const struct in6_addr *addr)
{
	return true;
}

struct dst_entry *weft_route_get(struct weft_route *route, struct weft_node *node,
				 const struct weft_ends *ends)
{
	route->dst = &host_of(node)->dst;
	return route->dst;
}

void weft_route_release(struct weft_route *route)
{
	route->dst = NULL;
}

u32 weft_route_mtu(const struct dst_entry *dst, const struct weft_ends *ends)
{
	return dst->from->mtu;
}

static void later(struct sk_buff *skb, void (*fire)(struct sim_event *), u64 at)
{
	skb->event.fire = fire;
	skb->event.host = sim_host_at(skb->ip.daddr);
	sim_schedule(&skb->event, at);
}

/* Hands @skb to its host now, and frees it. */
void sim_receive(struct sk_buff *skb)
{
	sim.current = sim_host_at(skb->ip.daddr);
	if (!sim.current->deaf)
		weft_input(&sim.current->node, skb, 0);
	kfree_skb(skb);
}

static void flush(struct sim_event *event)
{
	struct sk_buff *skb = container_of(event, struct sk_buff, event);

	event->host->merged = NULL;
	sim_cancel(event);
	if (skb->len == skb->gso_size)
		skb->gso_size = 0;
	sim_receive(skb);
}

/* As GRO does, it looks at nothing above UDP. */
static bool continues(const struct sk_buff *merged, const struct sk_buff *skb)
{
	return merged->ip.saddr == skb->ip.saddr && merged->udp.source == skb->udp.source &&
	       skb->len <= merged->gso_size && merged->len % merged->gso_size == 0 &&
	       merged->len / merged->gso_size < WEFT_SEGMENTS_MAX && merged->len + skb->len < 65500;
}

static void arrive(struct sim_event *event)
{
	struct sk_buff *skb = container_of(event, struct sk_buff, event);
	struct sim_host *host = event->host;

	if (host->merged && continues(host->merged, skb)) {
		sim_skb_append(host->merged, skb->data, skb->len);
		kfree_skb(skb);
		return;
	}
	if (host->merged)
		flush(&host->merged->event);
	if (sim.gro && skb->len) {
		host->merged = skb;
		skb->gso_size = skb->len;
		later(skb, flush, sim.now + sim.gro);
	} else {
		sim_receive(skb);
	}
}

/* Queues @skb on a wire that is *free from some time on, and returns when it has left. */
static u64 serialize(u64 *free, const struct sk_buff *skb)
{
	*free = max(*free, sim.now) + (skb->len + SIM_FRAMING) * 8 * US / sim.megabits;
	return *free;
}

static void propagate(struct sk_buff *skb, u64 left)
{
	if (sim_chance(sim.faults.loss)) {
		kfree_skb(skb);
		return;
	}
	if (sim_chance(sim.faults.late))
		left += sim_below(sim.faults.lateness + 1);
	later(skb, arrive, sim_chance(sim.faults.early) ? left : left + sim.delay);
}

static bool too_wide(const struct sim_host *host, const struct sk_buff *skb)
{
	return host->hop && skb->len > host->hop;
}

static void reach_switch(struct sim_event *event)
{
	struct sk_buff *skb = container_of(event, struct sk_buff, event);
	struct sim_host *host = event->host;
	u64 queued = (max(host->port_free, sim.now) - sim.now) * sim.megabits / 8 / US, left;
	bool overflow = queued + skb->len > sim.buffer;

	sim.overflows += overflow;
	if (overflow || too_wide(host, skb)) {
		kfree_skb(skb);
		return;
	}
	left = serialize(&host->port_free, skb);
	if (sim_chance(sim.faults.duplicate))
		propagate(sim_skb(skb, skb->data, skb->len), left);
	propagate(skb, left);
}

static void depart(struct sim_host *host, struct sk_buff *skb)
{
	sim.packets++;
	if (host->mute || too_wide(host, skb) || (sim.filter && !sim.filter(skb)))
		kfree_skb(skb);
	else
		later(skb, reach_switch, serialize(&host->uplink_free, skb));
}

void weft_xmit(struct weft_node *node, const struct weft_ends *ends, struct sk_buff *skb,
	       u16 source_port, u32 segment)
{
	struct sim_host *host = host_of(node);

	sim_check(skb->len <= WEFT_AGGREGATE_MAX && skb->len <= segment * WEFT_SEGMENTS_MAX);
	sim_check(min(skb->len, segment) <= max(host->mtu, WEFT_MTU_MIN));

	skb->ip.saddr = ends->local.s6_addr32[3];
	skb->ip.daddr = ends->remote.s6_addr32[3];
	skb->udp.source = cpu_to_be16(source_port);
	if (sim.jitter)
		host->uplink_free = max(host->uplink_free, sim.now + sim_below(sim.jitter));
	for (u32 at = 0; at < skb->len; at += segment) {
		weft_stat(node, WEFT_STAT_TX_PACKETS);
		depart(host, sim_skb(skb, skb->data + at, min(segment, skb->len - at)));
	}
	kfree_skb(skb);
}
