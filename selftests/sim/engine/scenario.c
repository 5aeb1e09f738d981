// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A cluster, its traffic and its misfortunes, all from one seed. The flows must
 * finish once the misfortunes end and, unless one was fatal, at the first attempt.
 */
#include <stdio.h>

#include "sim.h"

#define FLOWS_MAX	6
#define INCIDENTS_MAX	6
/* The longest back-off, and a search for the MTU over the longest round trip */
#define PATIENCE	(8 * SECOND)

#define one_of(...) ({						\
	static const u64 choices[] = { __VA_ARGS__ };		\
								\
	choices[sim_below(ARRAY_SIZE(choices))];		\
})

/* From 1 to @most, with each order of magnitude as likely as another */
static u64 any_size(u64 most)
{
	return 1 + sim_below((most >> sim_below(64 - __builtin_clzll(most))) ?: 1);
}

static double any_chance(double most)
{
	return sim_chance(0.5) ? most * any_size(64) / 64 : 0;
}

static struct sim_host *any_host(void)
{
	return &sim.hosts[sim_below(sim.host_count)];
}

static u32 any_mtu(void)
{
	return one_of(SIM_MTU, SIM_MTU, SIM_MTU, SIM_JUMBO, SIM_JUMBO, 1422, WEFT_MTU_BASE, 548);
}

/* Often one whose stamps and echoes are about to wrap, or to change sign */
static u64 any_clock(void)
{
	if (sim_chance(0.5))
		return ((1 + sim_below(8)) << 31) - any_size(USEC_PER_SEC);
	return USEC_PER_SEC + sim_below(1ULL << 36);
}

/* About a quarter of them */
static u16 any_dead_ports(void)
{
	return sim_chance(0.3) ? sim_below(1 << 16) & sim_below(1 << 16) : 0;
}

static void choose_network(void)
{
	sim.megabits = one_of(100, 1000, 10000, 25000, 100000);
	sim.delay = US + any_size(20 * MS);
	sim.jitter = one_of(0, 2 * US, 100 * US);
	sim.buffer = one_of(16 << 10, 64 << 10, 512 << 10, 8 << 20);
	sim.marking = one_of(0, 0, 8 << 10, 64 << 10);
	sim.room = one_of(0, 0, 1, 1 << 20);
	sim.one_subnet = sim_chance(0.2);
	sim.gro = one_of(0, 2 * US, 50 * US);
	sim.faults.loss = any_chance(0.3);
	sim.faults.duplicate = any_chance(0.3);
	sim.faults.late = any_chance(0.3);
	sim.faults.early = any_chance(0.3);
	sim.faults.lateness = any_size(1024) * one_of(US, 10 * US, MS);

	for (unsigned int i = 0; i < sim.host_count; i++) {
		sim_restart(&sim.hosts[i], any_clock());
		sim.hosts[i].mtu = any_mtu();
		for (unsigned int n = 1; n < SIM_NICS; n++) {
			sim.hosts[i].nic[n].megabits = one_of(0, 0, 0, 100, 100000);
			sim.hosts[i].nic[n].mtu = sim_chance(0.2) ? any_mtu() : 0;
			sim.hosts[i].nic[n].down = sim_chance(0.1);
		}
		sim.hosts[i].hop = sim_chance(0.15) ? any_mtu() : 0;
		sim.hosts[i].dead_ports = any_dead_ports();
		sim.hosts[i].firewall = one_of(SIM_OPEN, SIM_OPEN, SIM_STATELESS, SIM_STATEFUL);
		/* Key 1 is common, but may be tried second. */
		sim_set_keys(&sim.hosts[i], one_of(1, 1, 2, 3), 1);
	}
}

static void choose_stream(struct sim_stream *stream)
{
	stream->piece = any_size(WEFT_SEND_MAX);
	stream->bytes = min(stream->piece * any_size(256), 1 + sim_below(400 << 10));
	stream->gap = sim_chance(0.3) ? any_size(1024) * US : 0;
}

static void choose_flow(void)
{
	unsigned int from = sim_below(sim.host_count);
	unsigned int to = (from + any_size(sim.host_count - 1)) % sim.host_count;
	struct sim_flow *flow = sim_flow(from, to);

	/* Nobody could call it. */
	if (sim.hosts[to].firewall == SIM_STATEFUL)
		sim.hosts[to].firewall = SIM_OPEN;
	for (unsigned int side = 0; side < 2; side++)
		for (unsigned int n = 0; n < WEFT_LANES; n++)
			if (sim_chance(0.5))
				choose_stream(&flow->stream[side][n]);
	flow->nics[0] = sim_below(BIT(SIM_NICS)) | 1;
	flow->nics[1] = sim_chance(0.7) ? flow->nics[0] : sim_below(BIT(SIM_NICS)) | 1;
	flow->encrypt[0] = sim_chance(0.3);
	flow->encrypt[1] = sim_chance(0.3);
	flow->only = sim_chance(0.2);
	flow->by_identity = sim_chance(0.3);
	flow->records = any_size(128) - 1;
	if (sim_chance(0.5))
		flow->first_seq = one_of(0, 1U << 31) - any_size(128 << 10);
	if (sim_chance(0.3)) {
		flow->ring = 2000 + any_size(128 << 10);
		flow->read_delay = any_size(4096) * US;
	}
}

static void run_packets(u64 count)
{
	u64 packets = sim.packets + count, until = sim.now + 2 * SECOND;

	while (sim.packets < packets && sim.unfinished && sim_step(until))
		if (sim.events % 16 == 0)
			sim_audit();
}

static void partition(u64 duration)
{
	struct sim_host *host = any_host();
	u64 ways = 1 + sim_below(3);

	host->deaf = ways & 1;
	host->mute = ways & 2;
	sim_run(duration);
	host->deaf = false;
	host->mute = false;
}

/* A first NIC comes back. So does any other on which a link may have begun. */
static void pull_cable(void)
{
	struct sim_host *host = any_host();
	unsigned int n = sim_below(SIM_NICS);
	bool needed = !n;

	for (unsigned int i = 0; i < sim.flow_count; i++)
		needed |= sim.flows[i].by_identity;
	host->nic[n].down = needed || !host->nic[n].down;
	if (needed) {
		sim_run(any_size(2048) * MS);
		host->nic[n].down = false;
	}
}

static void mishap(void)
{
	switch (sim_below(13)) {
	case 0:
		partition(any_size(1024) * MS);
		break;
	case 1:
		sim.readers_resume = sim.now + any_size(128) * one_of(MS, SECOND);
		sim_run(sim.readers_resume - sim.now);
		break;
	case 2:
		/* Up to many laps of the echoes. Loss for so long would be fatal in the end. */
		sim.faults.loss = min(sim.faults.loss, 0.05);
		sim.writers_resume = sim.now + one_of(1, 1, 60, 601, 2200, 4295) * SECOND;
		sim.writers_resume -= any_size(128) * MS;
		sim_run(sim.writers_resume - sim.now);
		break;
	case 3:
		any_host()->mtu = any_mtu();
		break;
	case 4:
		sim.faults.no_memory = any_size(64) / 64.0;
		run_packets(any_size(256));
		sim.faults.no_memory = 0;
		break;
	case 5:
		any_host()->dead_ports = any_dead_ports();
		break;
	case 6 ... 8:
		pull_cable();
		break;
	case 9:
		sim_set_keys(any_host(), one_of(1, 2, 3), 1);
		break;
	case 10:
		sim_wear_keys(any_host());
		break;
	case 11:
		sim_resume_snapshots();
		break;
	default:
		any_host()->hop = sim_chance(0.5) ? any_mtu() : 0;
	}
}

static void disaster(void)
{
	if (sim_below(3))
		sim_restart(any_host(), any_clock());
	else
		partition(25 * SECOND + sim_below(15 * SECOND));
}

void sim_scenario(u64 seed)
{
	bool fatal = seed % 3 == 0;

	sim_start(seed, 2 + seed % 7 / 3, FLOWS_MAX);
	choose_network();
	for (u64 i = any_size(FLOWS_MAX); i; i--)
		choose_flow();

	for (u64 i = sim_below(INCIDENTS_MAX) + fatal; i && sim.unfinished; i--) {
		run_packets(any_size(256));
		if (fatal && sim_chance(0.7))
			disaster();
		else
			mishap();
	}
	run_packets(any_size(4096) + 256);

	sim.faults.loss = min(sim.faults.loss, 0.01);
	sim.faults.late = min(sim.faults.late, 0.01);
	if (!sim_finish(fatal ? PATIENCE + 30 * SECOND : PATIENCE)) {
		sim_describe();
		sim_fail("%u flows have stalled", sim.unfinished);
	}
	for (unsigned int i = 0; i < sim.flow_count; i++)
		if (sim.flows[i].failures && !fatal)
			sim_fail("flow %u failed: %s", i, strerror(-sim.flows[i].error));
	sim_audit();
	sim_stop();
}
