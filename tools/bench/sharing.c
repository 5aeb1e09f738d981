// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * How weft and TCP share a slow link, as samples for tools/bench/run. The rates are so
 * low that emulated CPUs keep up. Each flow has a node of its own, and ends at node 0.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "selftests/support/moves.h"

#define SENDERS		8
#define FRAME		1514
#define WEFT_PAYLOAD	1432
#define TCP_PAYLOAD	1448

struct link {
	const char *name;
	unsigned int kilobits;
	unsigned int delay_us;	/* added to the round trip */
	unsigned int frames;	/* in its queue, or on their way */
	unsigned int ms;	/* to measure for, after a third as long to settle */
	bool moves;		/* weft's flow is of moves, and not of messages */
};

struct flow {
	bool tcp;
	int out_socket, in_socket;
	struct raw_cdm from, to;
	struct raw_vc out, in;
	struct mover mover;
	uint64_t landed;
	double share;		/* of the link, in percent */
};

static struct test_net net;

static void weft_open(struct flow *flow, const struct test_node *node)
{
	raw_open(&flow->from, node, WEFT_PTAG_DEFAULT);
	raw_open(&flow->to, &net.node[0], WEFT_PTAG_DEFAULT);
	raw_join(&flow->out, &flow->from, &flow->in, &flow->to);
}

/* Keeps more waiting than any window takes, and returns the bytes that have arrived. */
static uint64_t weft_run(struct flow *flow)
{
	uint64_t before = flow->in.received;

	while (flow->out.sent - flow->in.received < 160 << 10 && raw_write(&flow->out, 32 << 10))
		;
	if (!raw_read(&flow->in))
		test_die("the stream is corrupt");
	return flow->in.received - before;
}

static void moves_open(struct flow *flow, const struct test_node *node)
{
	raw_open(&flow->from, node, WEFT_PTAG_DEFAULT);
	raw_open(&flow->to, &net.node[0], WEFT_PTAG_DEFAULT);
	mover_join(&flow->mover, &flow->to, &flow->from);
	/* Small ones, until a connection has been made */
	if (!raw_eventually(mover_carries(&flow->mover, WEFT_RMA_GET, 8) &&
			    mover_sum(&flow->mover, WEFT_STAT_BULK_RX_BYTES)))
		test_die("moves do not go by TCP");
	for (int i = 0; i < 2; i++)
		raw_must(mover_start(&flow->mover, WEFT_RMA_GET, 0, MOVE_LEN, 0), "start a get");
}

static uint64_t moves_run(struct flow *flow)
{
	uint64_t before = flow->landed;
	struct weft_cqe cqe;

	while (raw_cq_pop(&flow->to, &cqe)) {
		raw_must(cqe.status, "get");
		raw_must(mover_start(&flow->mover, WEFT_RMA_GET, 0, MOVE_LEN, 0), "start a get");
	}
	flow->landed = mover_stat(&flow->mover.near, WEFT_STAT_BULK_RX_BYTES);
	return flow->landed - before;
}

static void tcp_open(struct flow *flow, const struct test_node *node)
{
	struct sockaddr_in addr = { .sin_family = AF_INET };
	socklen_t len = sizeof(addr);
	int listener;

	memcpy(&addr.sin_addr, net.node[0].addr4 + 12, sizeof(addr.sin_addr));
	test_node_enter(&net.node[0]);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	test_node_enter(node);
	flow->out_socket = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&addr, len) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&addr, &len) ||
	    connect(flow->out_socket, (struct sockaddr *)&addr, len))
		test_die("connect by TCP");
	flow->in_socket = accept(listener, NULL, NULL);
	if (flow->in_socket < 0)
		test_die("accept by TCP");
}

static uint64_t tcp_run(const struct flow *flow)
{
	static char buffer[64 << 10];
	uint64_t bytes = 0;
	ssize_t n;

	while (send(flow->out_socket, buffer, sizeof(buffer), MSG_DONTWAIT) > 0)
		;
	while ((n = recv(flow->in_socket, buffer, sizeof(buffer), MSG_DONTWAIT)) > 0)
		bytes += n;
	return bytes;
}

/* Runs the flows for @ms, and sets their shares. */
static void run(const struct link *link, struct flow *flows, int count, unsigned int ms)
{
	uint64_t start = test_now_ms(), bytes[SENDERS] = {}, took;

	do {
		test_sleep_ms(10);
		for (int i = 0; i < count; i++)
			bytes[i] += flows[i].tcp ? tcp_run(&flows[i]) :
				    link->moves ? moves_run(&flows[i]) : weft_run(&flows[i]);
		took = test_now_ms() - start;
	} while (took < ms);

	for (int i = 0; i < count; i++) {
		double frames = (double)bytes[i] /
				(flows[i].tcp || link->moves ? TCP_PAYLOAD : WEFT_PAYLOAD);

		flows[i].share = 100 * frames * FRAME * 8 / took / link->kilobits;
	}
}

/* In a process and a network of its own, so that no flow outlasts it */
static void race(const struct link *link, int weft_flows, int tcp_flows,
		 void (*report)(const struct link *link, const struct flow *flows))
{
	static struct flow flows[SENDERS];
	int count = weft_flows + tcp_flows;
	struct test_node hub = {};
	pid_t child = test_fork();

	if (child) {
		if (test_wait(child))
			test_die("%s", link->name);
		return;
	}

	test_net_create(&net, 1 + count);
	hub.fd = net.hub;
	if (test_node_run(&hub,
			  "tc qdisc replace dev port100 root netem rate %ukbit delay %uus limit %u",
			  link->kilobits, link->delay_us, link->frames))
		test_die("limit the rate");
	for (int i = 0; i < count; i++) {
		test_node_offloads_off(&net.node[1 + i]);
		flows[i].tcp = i >= weft_flows;
		(flows[i].tcp ? tcp_open : link->moves ? moves_open : weft_open)(&flows[i],
										 &net.node[1 + i]);
	}
	run(link, flows, count, link->ms / 3);
	run(link, flows, count, link->ms);
	report(link, flows);
	_exit(fflush(stdout) != 0);
}

static void sample(const struct link *link, const char *figure, const struct flow *flow,
		   double value)
{
	printf("a shared link|%s%s, %%|%s|%.1f\n", link->name, figure, flow->tcp ? "tcp" : "weft",
	       value);
}

static void report_incast(const struct link *link, const struct flow *flows)
{
	double total = 0, least = 100;

	for (int i = 0; i < SENDERS; i++) {
		total += flows[i].share;
		least = MIN(least, flows[i].share);
	}
	sample(link, ": link used", flows, total);
	sample(link, ": least of a fair share", flows, SENDERS * least);
}

static void report_pair(const struct link *link, const struct flow *flows)
{
	sample(link, "", &flows[0], flows[0].share);
	sample(link, "", &flows[1], flows[1].share);
}

int main(void)
{
	static const struct link incast = { "incast of 8", 12000, 0, 80, 3000, false };
	static const struct link pairs[] = {
		{ "side by side at 0.1 ms", 12000, 100, 32, 9000, false },
		{ "side by side at 2 ms", 12000, 2000, 34, 9000, false },
		{ "side by side at 20 ms", 12000, 20000, 52, 15000, false },
		{ "side by side, 320 ms of queue", 600, 0, 16, 15000, false },
		{ "moves side by side at 0.1 ms", 12000, 100, 32, 9000, true },
		{ "moves side by side at 20 ms", 12000, 20000, 52, 15000, true },
	};

	race(&incast, SENDERS, 0, report_incast);
	race(&incast, 0, SENDERS, report_incast);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		race(&pairs[i], 1, 1, report_pair);
	return 0;
}
