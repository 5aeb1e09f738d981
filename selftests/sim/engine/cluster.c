// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The hosts: their start, restart and end, and what must always hold on them. */
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim.h"

struct sim sim;

static void print_seed(void)
{
	printf("# at %.6f s with WEFT_TEST_SEED=%llu\n", (double)sim.now / SECOND, sim.seed);
	fflush(stdout);
}

void sim_fail(const char *format, ...)
{
	va_list args;

	printf("# ");
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\n");
	print_seed();
	abort();
}

struct weft_link *sim_link(struct sim_host *from, struct sim_host *to)
{
	struct weft_ends ends = { .local = sim_address(from, 0), .remote = sim_address(to, 0) };

	return weft_link_find(&from->transport, &ends, 0);
}

typedef void rail_visitor(struct sim_host *host, struct weft_link *link,
			  const struct weft_rail *rail);

static void each_rail(struct sim_host *host, struct rb_node *tree, rail_visitor *visit)
{
	struct weft_link *link = rb_entry_safe(tree, struct weft_link, tree);

	if (!link)
		return;
	for (unsigned int i = 0; i < link->rail_count; i++)
		visit(host, link, link->rail[i]);
	each_rail(host, tree->child[0], visit);
	each_rail(host, tree->child[1], visit);
}

static void poke(struct sim_host *host, struct weft_link *link, const struct weft_rail *rail)
{
	sim.current = host;
	weft_link_poke(link);
}

static void wear(struct sim_host *host, struct weft_link *link, const struct weft_rail *rail)
{
	link->cipher.bytes = WEFT_EPOCH_BYTES;
}

void sim_wear_keys(struct sim_host *host)
{
	each_rail(host, host->transport.links.rb_node, wear);
}

static void rewind_nonces(struct sim_host *host, struct weft_link *link,
			  const struct weft_rail *rail)
{
	link->cipher.nonce = 0;
}

/* Every host goes on from a snapshot, whose next nonces another copy has used already. */
void sim_resume_snapshots(void)
{
	for (struct sim_host *host = sim.hosts; host < sim.hosts + sim.host_count; host++)
		each_rail(host, host->transport.links.rb_node, rewind_nonces);
	atomic_inc(&weft_forks);
}

/* Each key is one byte repeated, or 0 for none. */
void sim_set_keys(struct sim_host *host, u8 first, u8 second)
{
	struct weft_keys keys = { .count = !!first + !!second };

	memset(keys.key[0], first, WEFT_KEY_SIZE);
	memset(keys.key[1], second, WEFT_KEY_SIZE);
	weft_keys_set(&host->transport, &keys);
	each_rail(host, host->transport.links.rb_node, poke);
}

static void boot(struct sim_host *host, u64 clock)
{
	u16 first_port = 32768 + sim_below(8192);

	host->clock = clock - sim.now / US;
	host->transport.id = get_random_u64();
	host->transport.secret.key[0] = get_random_u64();
	for (unsigned int i = 0; i < WEFT_OWN_PORTS; i++)
		host->transport.udp.own[0][i] = first_port + i;
	host->transport.reply_clock = 0;
}

/* Without a word to anybody */
static void halt(struct sim_host *host)
{
	bool mute = host->mute;

	sim.current = host;
	host->mute = true;
	spin_lock(&host->transport.lock);
	weft_links_end(&host->transport);
	spin_unlock(&host->transport.lock);
	host->mute = mute;
	sim_check(!host->transport.links_unfreed && !host->transport.links_up[0] &&
		  !host->transport.links_up[1]);
	sim_check(list_empty(&host->vcs));
}

/* It comes back at once, with weft_now() at @clock. */
void sim_restart(struct sim_host *host, u64 clock)
{
	halt(host);
	boot(host, clock);
}

/* There is room for so many calls of sim_flow(). */
void sim_start(u64 seed, unsigned int hosts, unsigned int flows)
{
	sim = (struct sim){
		.megabits = 25000,
		.delay = 10 * US,
		.jitter = 2 * US,
		.buffer = 512 << 10,
		.seed = seed,
		.random = seed,
		.hosts = calloc(hosts, sizeof(*sim.hosts)),
		.flows = calloc(flows, sizeof(*sim.flows)),
		.host_count = hosts,
	};
	sim_check(sim.hosts && sim.flows);
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
	__sanitizer_set_death_callback(print_seed);
#endif

	for (unsigned int i = 0; i < hosts; i++) {
		struct sim_host *host = &sim.hosts[i];

		INIT_LIST_HEAD(&host->vcs);
		host->transport.take_record = sim_take_record;
		host->transport.rekey = weft_rekey_run;
		host->transport.udp.net = &host->net;
		host->transport.stats = &host->stats;
		host->mtu = SIM_MTU;
		host->transport.death = 30 * USEC_PER_SEC;
		sim_set_keys(host, 1, 0);
		boot(host, 10 * USEC_PER_SEC + sim_below(1ULL << 40));
	}
}

static void audit_ranges(const struct weft_ranges *set, u32 floor, u32 span)
{
	sim_check(set->count <= WEFT_SACKS);
	for (u32 i = 0; i < set->count; i++) {
		sim_check(set->at[i].start - floor < set->at[i].end - floor);
		sim_check(set->at[i].end - floor <= span);
		sim_check(!i || set->at[i - 1].end - floor < set->at[i].start - floor);
	}
}

static void audit_lane(const struct weft_chan *chan, const struct weft_lane *lane)
{
	const u32 marks[] = { lane->rtx, lane->lost, lane->nxt, lane->high, lane->end };

	for (size_t i = 1; i < ARRAY_SIZE(marks); i++)
		sim_check(marks[i - 1] - lane->una <= marks[i] - lane->una);
	audit_ranges(&lane->sacked, lane->una, lane->high - lane->una);
	audit_ranges(&lane->ooo, lane->expect, WEFT_LANE_WINDOW + (64 << 10));

	/* Something will come back for every byte that is not acknowledged. */
	sim_check(lane->una == lane->end || !list_empty(&chan->waiting) ||
		  chan->timer.event.slot);
	sim_check(lane->una == lane->nxt || lane->timeout);
}

static u32 audit_chan(const struct weft_chan *chan)
{
	sim_check(!chan->lock && !chan->pumping);
	for (unsigned int n = 0; n < WEFT_LANES; n++)
		if (chan->running && chan->arq.lane[n])
			audit_lane(chan, chan->arq.lane[n]);
	return chan->arq.in_flight;
}

static void audit_rail(struct sim_host *host, struct weft_link *link, const struct weft_rail *rail)
{
	bool control = link->chan.rail == rail;
	u32 in_flight = control ? audit_chan(&link->chan) : 0, senders = control && link->chan.busy;
	struct sim_vc *vc;

	list_for_each_entry(vc, &host->vcs, list) {
		if (vc->chan.rail != rail)
			continue;
		sim_check(weft_chan_may_use(&vc->chan, rail));
		in_flight += audit_chan(&vc->chan);
		senders += vc->chan.busy;
	}
	sim_check(in_flight == rail->cc.in_flight && senders == rail->senders);
	sim_check(link->timer.event.slot || link->session.due == link->heard);
	/* Something will come back for the channels that wait. */
	sim_check(list_empty(&rail->waiters) || in_flight ||
		  link->timer.due <= max(rail->cc.resume, host->clock + sim.now / US));
	sim_check(rail->cc.mtu >= WEFT_MTU_MIN && rail->cc.mtu <= rail->cc.ceiling);
	sim_check(!(rail->flows.doubted & ~rail->flows.good));
}

void sim_audit(void)
{
	for (struct sim_host *host = sim.hosts; host < sim.hosts + sim.host_count; host++)
		each_rail(host, host->transport.links.rb_node, audit_rail);
}

static void describe_chan(const char *name, const struct weft_chan *chan)
{
	for (unsigned int n = 0; n < WEFT_LANES; n++) {
		const struct weft_lane *l = chan->arq.lane[n];

		if (l && l->una != l->end)
			printf("#   %s %u: rtx %u lost %u nxt %u end %u ranges %u backoff %u%s\n",
			       name, n, l->rtx - l->una, l->lost - l->una, l->nxt - l->una,
			       l->end - l->una, l->sacked.count, l->backoff,
			       l->paused ? " paused" : "");
	}
}

static void describe_rail(struct sim_host *from, struct weft_link *link,
			  const struct weft_rail *rail)
{
	struct sim_host *to = sim_host_at(rail->ends.remote.s6_addr32[3]);
	const struct weft_cc *cc = &rail->cc;
	struct sim_vc *vc;

	printf("# %td to %td, link %llu, rail %u-%u: phase %d grade %llx\n", from - sim.hosts,
	       to - sim.hosts, link->serial, rail->local, rail->remote, link->session.phase,
	       rail->grade);
	printf("#   srtt %u rttvar %u cwnd %u in flight %u\n", cc->srtt, cc->rttvar, cc->cwnd,
	       cc->in_flight);
	printf("#   MTU %u, trying %u; hops %u and %u\n", cc->mtu, cc->search.size, from->hop,
	       to->hop);
	printf("#   flows: good %x doubted %x wanted %x known %x; dead %x, firewall %d\n",
	       rail->flows.good, rail->flows.doubted, rail->flows.wanted, rail->flows.known,
	       from->dead_ports, from->firewall);
	if (link->chan.rail == rail)
		describe_chan("link", &link->chan);
	list_for_each_entry(vc, &from->vcs, list)
		if (vc->chan.rail == rail)
			describe_chan("VC", &vc->chan);
}

/* Prints each rail, and the lanes on it that have something to send. */
void sim_describe(void)
{
	for (struct sim_host *host = sim.hosts; host < sim.hosts + sim.host_count; host++)
		each_rail(host, host->transport.links.rb_node, describe_rail);
}

/* Fails if anything is left behind. */
void sim_stop(void)
{
	for (unsigned int i = 0; i < sim.host_count; i++) {
		sim.hosts[i].deaf = true;
		halt(&sim.hosts[i]);
	}
	for (unsigned int i = 0; i < sim.flow_count; i++)
		sim_flow_stop(&sim.flows[i]);
	while (sim_step(UINT64_MAX))
		;
	sim_check(!sim.allocations);
	for (unsigned int i = 0; i < sim.host_count; i++)
		free(sim.hosts[i].tracked);
	sim_forget_nonces();
	free(sim.hosts);
	free(sim.flows);
}
