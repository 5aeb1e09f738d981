// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * How the module shares a slow link. The rate is so low that emulated CPUs keep
 * up. A busy host can still stop the guest, so a test passes if any of a few
 * consecutive intervals does.
 */
#include <netinet/in.h>
#include <sys/param.h>

#include "support/raw_harness.h"

#define SENDERS		8
#define INTERVALS	5
#define FRAME		1514
#define WEFT_PAYLOAD	1436
#define TCP_PAYLOAD	1448

struct flow {
	struct raw_cdm from, to;
	struct raw_vc out, in;
};

static unsigned int link_kilobits;

/* 3,000 frames, or at least 500 on the debug kernel */
static unsigned int interval_ms(void)
{
	return test_on_debug_kernel() ? 10000 : 3000;
}

/* Gives the port towards node 0 that rate, and a buffer of so many frames. */
static void throttle(unsigned int kilobits, unsigned int frames)
{
	const struct test_node hub = { .fd = net.hub };

	if (test_node_run(&hub, "tc qdisc replace dev port100 root netem rate %ukbit limit %u",
			  kilobits, frames))
		test_die("limit the rate");
	link_kilobits = kilobits;
}

static double link_share(uint64_t bytes, unsigned int payload, uint64_t ms)
{
	return (double)bytes / payload * FRAME * 8 / ms / link_kilobits;
}

static void flow_open(struct flow *flow, int node)
{
	test_node_offloads_off(&net.node[node]);
	raw_open(&flow->from, &net.node[node], WEFT_PTAG_DEFAULT);
	raw_open(&flow->to, &net.node[0], WEFT_PTAG_DEFAULT);
	raw_join(&flow->out, &flow->from, &flow->in, &flow->to);
}

/* Keeps more waiting than any window takes, and returns the bytes that have arrived. */
static uint64_t flow_run(struct flow *flow)
{
	uint64_t before = flow->in.received;

	while (flow->out.sent - flow->in.received < 160 << 10 && raw_write(&flow->out, 32 << 10))
		;
	if (!raw_read(&flow->in))
		test_die("the stream is corrupt");
	return flow->in.received - before;
}

TEST(an_incast_of_eight_keeps_80_percent_of_the_link)
{
	static struct flow flows[SENDERS];
	double total = 0, least = 0;

	throttle(test_on_debug_kernel() ? 600 : 12000, 80);
	for (int i = 0; i < SENDERS; i++)
		flow_open(&flows[i], 1 + i);

	for (int n = 0; n < INTERVALS && (total < 0.8 || least < 0.25); n++) {
		uint64_t start = test_now_ms(), bytes[SENDERS] = {}, ms;

		while ((ms = test_now_ms() - start) < interval_ms()) {
			test_sleep_ms(10);
			for (int i = 0; i < SENDERS; i++)
				bytes[i] += flow_run(&flows[i]);
		}
		total = 0;
		least = SENDERS;
		for (int i = 0; i < SENDERS; i++) {
			total += link_share(bytes[i], WEFT_PAYLOAD, ms);
			least = MIN(least, SENDERS * link_share(bytes[i], WEFT_PAYLOAD, ms));
		}
		printf("# %.0f%% of the link; the least has %.2f of a fair share\n",
		       100 * total, least);
	}
	EXPECT_TRUE(total >= 0.8);
	EXPECT_TRUE(least >= 0.25);
}

/* From node 2 to node 0 */
static void tcp_open(int *out, int *in)
{
	struct sockaddr_in addr = { .sin_family = AF_INET };
	socklen_t len = sizeof(addr);
	int listener;

	memcpy(&addr.sin_addr, net.node[0].addr4 + 12, sizeof(addr.sin_addr));
	test_node_offloads_off(&net.node[2]);
	test_node_enter(&net.node[0]);
	listener = socket(AF_INET, SOCK_STREAM, 0);
	test_node_enter(&net.node[2]);
	*out = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&addr, len) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&addr, &len) ||
	    connect(*out, (struct sockaddr *)&addr, len))
		test_die("connect by TCP");
	*in = accept(listener, NULL, NULL);
}

static uint64_t tcp_run(int out, int in)
{
	static char buffer[64 << 10];
	uint64_t bytes = 0;
	ssize_t n;

	while (send(out, buffer, sizeof(buffer), MSG_DONTWAIT) > 0)
		;
	while ((n = recv(in, buffer, sizeof(buffer), MSG_DONTWAIT)) > 0)
		bytes += n;
	return bytes;
}

TEST(beside_tcp_each_gets_a_third)
{
	double weft = 0, tcp = 0;
	struct flow flow;
	int out, in;

	/* The buffer sets the round trip. Much above 100 ms, CUBIC grows faster than weft. */
	if (test_on_debug_kernel())
		throttle(1200, 10);
	else
		throttle(12000, 32);
	flow_open(&flow, 1);
	tcp_open(&out, &in);

	for (int n = 0; n < INTERVALS && MIN(weft, tcp) < 1.0 / 3; n++) {
		uint64_t start = test_now_ms(), weft_bytes = 0, tcp_bytes = 0, ms;

		while ((ms = test_now_ms() - start) < interval_ms()) {
			test_sleep_ms(10);
			weft_bytes += flow_run(&flow);
			tcp_bytes += tcp_run(out, in);
		}
		weft = link_share(weft_bytes, WEFT_PAYLOAD, ms);
		tcp = link_share(tcp_bytes, TCP_PAYLOAD, ms);
		printf("# weft has %.0f%% of the link, and TCP %.0f%%\n", 100 * weft, 100 * tcp);
	}
	EXPECT_TRUE(weft >= 1.0 / 3);
	EXPECT_TRUE(tcp >= 1.0 / 3);
}

int main(int argc, char **argv)
{
	test_net_create(&net, 1 + SENDERS);
	return test_harness_run(argc, argv);
}
