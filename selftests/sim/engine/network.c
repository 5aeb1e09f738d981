// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What happens to a packet between two hosts. */
#include "sim.h"

static struct sim_nic *nic_for(const struct sk_buff *skb)
{
	return sim_nic_of(sim_host_at(skb->ip.daddr), skb->ip.daddr);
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
		skb->ip.daddr = sim_address(sim.current->gateway, 0).s6_addr32[3];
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

	nic_for(skb)->merged = NULL;
	sim_cancel(event);
	if (skb->len == skb->gso_size)
		skb->gso_size = 0;
	sim_receive(skb);
}

/* As GRO does, it looks at nothing above UDP. */
static bool continues(const struct sk_buff *merged, const struct sk_buff *skb)
{
	return merged->ip.saddr == skb->ip.saddr && merged->udp.source == skb->udp.source &&
	       merged->ip.daddr == skb->ip.daddr && merged->udp.dest == skb->udp.dest &&
	       merged->ip.tos == skb->ip.tos && skb->len <= merged->gso_size &&
	       merged->len % merged->gso_size == 0 &&
	       merged->len / merged->gso_size < WEFT_SEGMENTS_MAX && merged->len + skb->len < 65500;
}

static void arrive(struct sim_event *event)
{
	struct sk_buff *skb = container_of(event, struct sk_buff, event);
	struct sim_nic *nic;

	if (nic_for(skb)->down || !sim_let_in(skb)) {
		kfree_skb(skb);
		return;
	}
	nic = nic_for(skb);
	if (nic->merged && continues(nic->merged, skb)) {
		sim_skb_append(nic->merged, skb->data, skb->len);
		kfree_skb(skb);
		return;
	}
	if (nic->merged)
		flush(&nic->merged->event);
	if (sim.gro && skb->len) {
		nic->merged = skb;
		skb->gso_size = skb->len;
		later(skb, flush, sim.now + sim.gro);
	} else {
		sim_receive(skb);
	}
}

static u64 speed_of(const struct sim_nic *nic)
{
	return nic->megabits ?: sim.megabits;
}

/* Queues @skb on a wire that is *free from some time on, and returns when it has left. */
static u64 serialize(const struct sim_nic *nic, u64 *free, const struct sk_buff *skb)
{
	*free = max(*free, sim.now) + (skb->len + SIM_FRAMING) * 8 * US / speed_of(nic);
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
	struct sim_nic *nic = nic_for(skb);
	u64 queued = (max(nic->port_free, sim.now) - sim.now) * speed_of(nic) / 8 / US, left;
	bool overflow = queued + skb->len > sim.buffer, ect = skb->ip.tos & INET_ECN_CE;

	sim.overflows += overflow;
	if (overflow || too_wide(event->host, skb) || (ect && sim.drops_ect)) {
		kfree_skb(skb);
		return;
	}
	if (ect && sim.marking && queued > sim.marking)
		skb->ip.tos |= INET_ECN_CE;
	left = serialize(nic, &nic->port_free, skb);
	if (sim_chance(sim.faults.duplicate))
		propagate(sim_skb(skb, skb->data, skb->len), left);
	propagate(skb, left);
}

static void depart(struct sim_host *host, struct sim_nic *nic, struct sk_buff *skb)
{
	sim.packets++;
	nic->sent += skb->len;
	if (host->mute || nic->down || too_wide(host, skb) || (sim.filter && !sim.filter(skb)) ||
	    !sim_let_out(host, skb))
		kfree_skb(skb);
	else
		later(skb, reach_switch, serialize(nic, &nic->uplink_free, skb));
}

bool weft_udp_send(struct weft_udp *udp, const struct weft_ends *ends, struct sk_buff *skb,
		   struct weft_ports ports, u32 segment, u8 tos)
{
	struct sim_host *host = sim_host_of(udp->net);
	struct sim_nic *nic = sim_nic_of(host, ends->local.s6_addr32[3]);

	sim_check(skb->len <= WEFT_AGGREGATE_MAX && skb->len <= segment * WEFT_SEGMENTS_MAX);
	sim_check(min(skb->len, segment) <= max(nic->mtu ?: host->mtu, WEFT_MTU_MIN));

	skb->ip.tos = tos;
	skb->ip.saddr = ends->local.s6_addr32[3];
	skb->ip.daddr = ends->remote.s6_addr32[3];
	skb->udp.source = cpu_to_be16(ports.local);
	skb->udp.dest = cpu_to_be16(ports.remote);
	if (sim.jitter)
		nic->uplink_free = max(nic->uplink_free, sim.now + sim_below(sim.jitter));
	for (u32 at = 0; at < skb->len; at += segment) {
		weft_stat(&host->stats, WEFT_STAT_TX_PACKETS);
		depart(host, nic, sim_skb(skb, skb->data + at, min(segment, skb->len - at)));
	}
	kfree_skb(skb);
	return true;
}
