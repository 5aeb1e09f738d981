// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Routes, and what happens to a packet between two hosts. */
#include "sim.h"

u16 weft_port = 919;

static struct sim_host *host_of(struct net *net)
{
	return container_of(net, struct sim_host, net);
}

int weft_route_source(struct net *net, struct weft_ends *ends)
{
	const struct sim_host *host = host_of(net);

	ends->local = (host->copies_address ? host->gateway : host)->ends.local;
	return 0;
}

bool weft_route_unicast(const struct in6_addr *addr)
{
	return true;
}

struct dst_entry *weft_route_get(struct weft_route *route, struct net *net,
				 const struct weft_ends *ends)
{
	route->dst = &host_of(net)->dst;
	return route->dst;
}

void weft_route_log(const struct weft_ends *ends, const char *news)
{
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
	if (sim.current->copies_address)
		skb->ip.daddr = sim.current->gateway->ends.local.s6_addr32[3];
	if (!sim.current->deaf && sim_owns_port(sim.current, skb->udp.dest))
		weft_input_ops.input(&sim.current->transport.udp, skb, 0);
	kfree_skb(skb);
}

/* Whether a packet with a header is for a link's own channel */
bool sim_is_for_link(const struct sk_buff *skb)
{
	const struct weft_header *header = (void *)skb->data;
	struct weft_transport *t = &sim_host_at(skb->ip.daddr)->transport;
	struct weft_chan *chan = weft_chan_find(t, be64_to_cpu(header->token));
	bool control = weft_link_of(chan);

	weft_chan_put(chan);
	return control;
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
	       merged->udp.dest == skb->udp.dest && skb->len <= merged->gso_size &&
	       merged->len % merged->gso_size == 0 &&
	       merged->len / merged->gso_size < WEFT_SEGMENTS_MAX && merged->len + skb->len < 65500;
}

static void arrive(struct sim_event *event)
{
	struct sk_buff *skb = container_of(event, struct sk_buff, event);
	struct sim_host *host;

	if (!sim_let_in(skb)) {
		kfree_skb(skb);
		return;
	}
	host = sim_host_at(skb->ip.daddr);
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
	if (host->mute || too_wide(host, skb) || (sim.filter && !sim.filter(skb)) ||
	    !sim_let_out(host, skb))
		kfree_skb(skb);
	else
		later(skb, reach_switch, serialize(&host->uplink_free, skb));
}

void weft_udp_send(struct weft_udp *udp, const struct weft_ends *ends, struct sk_buff *skb,
		   struct weft_ports ports, u32 segment)
{
	struct sim_host *host = host_of(udp->net);

	sim_check(skb->len <= WEFT_AGGREGATE_MAX && skb->len <= segment * WEFT_SEGMENTS_MAX);
	sim_check(min(skb->len, segment) <= max(host->mtu, WEFT_MTU_MIN));

	skb->ip.saddr = ends->local.s6_addr32[3];
	skb->ip.daddr = ends->remote.s6_addr32[3];
	skb->udp.source = cpu_to_be16(ports.local);
	skb->udp.dest = cpu_to_be16(ports.remote);
	if (sim.jitter)
		host->uplink_free = max(host->uplink_free, sim.now + sim_below(sim.jitter));
	for (u32 at = 0; at < skb->len; at += segment) {
		weft_stat(&host->stats, WEFT_STAT_TX_PACKETS);
		depart(host, sim_skb(skb, skb->data + at, min(segment, skb->len - at)));
	}
	kfree_skb(skb);
}
