// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Eight connections over two equal slow links, as samples for tools/bench/run: what the
 * second link adds, and how long a connection stalls when either goes silent.
 */
#include <stdio.h>
#include <sys/param.h>

#include "selftests/support/raw.h"

#define MEGABITS	20
#define BACKLOG		(96 * KIB)	/* of each connection */
#define RING		(512 * KIB)	/* as the library has */
#define SETTLE_MS	1500
#define MEASURE_MS	2000

struct result {
	double megabits;
	uint64_t stall_ms;	/* the longest that any connection delivered nothing */
};

static struct test_net net;
static struct raw_bundle vcs;

/* Empties the ring, in which the connections' bytes are mixed. */
static void read_all(void)
{
	while (rx_peek(&vcs.far[0].cdm->dev))
		for (int i = 0; i < RAW_BUNDLE; i++)
			if (!raw_read(&vcs.far[i]))
				test_die("the stream is corrupt");
}

static struct result run(unsigned int ms)
{
	uint64_t start = test_now_ms(), now, bytes = 0, moved[RAW_BUNDLE], seen[RAW_BUNDLE];
	struct result result = {};

	for (int i = 0; i < RAW_BUNDLE; i++) {
		moved[i] = start;
		seen[i] = vcs.far[i].received;
	}
	do {
		test_sleep_ms(5);
		read_all();
		now = test_now_ms();
		for (int i = 0; i < RAW_BUNDLE; i++) {
			struct raw_vc *out = &vcs.near[i], *in = &vcs.far[i];

			while (out->sent - in->received < BACKLOG && raw_write(out, 32 * KIB))
				;
			result.stall_ms = MAX(result.stall_ms, now - moved[i]);
			moved[i] = in->received > seen[i] ? now : moved[i];
			bytes += in->received - seen[i];
			seen[i] = in->received;
		}
	} while (now - start < ms);
	result.megabits = 8 * (double)bytes / (double)(now - start) / 1000;
	return result;
}

static void set_silent(int nic, bool silent)
{
	for (int i = 0; i < 2; i++)
		test_nic_netem(&net.node[i], nic, &(struct test_netem){ .loss = silent ? 100 : 0 });
}

static double percent_sent_again(void)
{
	return 100.0 * (double)test_node_stat(&net.node[0], WEFT_STAT_RETRANSMITS) /
	       (double)test_node_stat(&net.node[0], WEFT_STAT_TX_PACKETS);
}

int main(void)
{
	struct weft_attach shape = raw_shape;
	struct raw_cdm from, to;

	test_net_create(&net, 2);
	test_node_plug(&net.node[0], 1, 1, "10.88.1.1");
	test_node_plug(&net.node[1], 1, 1, "10.88.1.2");
	for (int nic = 0; nic < 2; nic++)
		run_in(&net.node[0], "tc qdisc replace dev eth%d root netem rate %dmbit", nic,
		       MEGABITS);
	raw_open_on(&from, &net.node[0], 0, "10.88.0.1 10.88.1.1");
	shape.rx_size = RING;
	raw_must(raw_attach(&to, &net.node[1], &shape), "attach");
	raw_must(raw_locals(&to, &net.node[1], 0, "10.88.0.2 10.88.1.2"), "give addresses");
	raw_take_id(&to, net.node[1].addr4, WEFT_ID_AUTO);
	raw_bundle_join(&vcs, RAW_BUNDLE, &from, &to);

	for (int nic = 0; nic < 2; nic++) {
		run(SETTLE_MS);
		printf("two links|8 connections, Mbit/s|weft|%.1f\n", run(MEASURE_MS).megabits);
		if (!nic)
			printf("two links|sent again, %%|weft|%.3f\n", percent_sent_again());
		set_silent(nic, true);
		printf("two links|longest stall when one is pulled, ms|weft|%lu\n",
		       run(SETTLE_MS).stall_ms);
		printf("two links|8 connections, Mbit/s|one-link|%.1f\n", run(MEASURE_MS).megabits);
		set_silent(nic, false);
	}
	return 0;
}
