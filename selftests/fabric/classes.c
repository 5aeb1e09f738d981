// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Traffic classes, and the code points that they put in packets. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/fabric.h"

#define LEN		1000	/* longer than any packet that carries no message */
#define HEADERS_MAX	200
#define NODES_OWN	5

/* The code point of a message from @ep, which has the queue and the addresses of @a, to @b */
static int code_point(struct party *a, struct fid_ep *ep, struct party *b)
{
	int tap = test_tap_open(&net.node[0]), dscp = -1;
	struct party sender = *a;
	struct test_packet packet;

	sender.ep = ep;
	sender.peer = insert(a, name_of(&b->ep->fid));
	if (!carries(&sender, b, LEN))
		test_die("send a message");
	/* A retransmission must not count for the next caller, nor a probe of the MTU at all. */
	if (!raw_eventually(!raw_waits(&net.node[0])))
		test_die("have a message acknowledged");
	while (test_tap_next(tap, &packet))
		if (packet.len > LEN && packet.len < LEN + HEADERS_MAX)
			dscp = packet.dscp;
	close(tap);
	return dscp;
}

static int code_point_with(uint32_t domain, uint32_t tx)
{
	struct party a, b;
	int dscp;

	party_open(&a, (struct party_attr){ .domain_tclass = domain, .tx_tclass = tx });
	party_open(&b, (struct party_attr){ .node = 1 });
	dscp = code_point(&a, a.ep, &b);
	party_close(&a);
	party_close(&b);
	return dscp;
}

TEST(an_endpoints_class_overrides_its_domains_and_that_the_nodes)
{
	struct weft_node_info info;

	test_net_create(&net, 2);
	test_node_info(&net.node[0], &info);
	info.tunables.dscp = NODES_OWN;
	test_node_set(&net.node[0], &info.tunables);
	ASSERT_EQ(NODES_OWN, code_point_with(FI_TC_UNSPEC, FI_TC_UNSPEC));
	ASSERT_EQ(63, code_point_with(fi_tc_dscp_set(63), FI_TC_UNSPEC));
	ASSERT_EQ(26, code_point_with(fi_tc_dscp_set(63), fi_tc_dscp_set(26)));
	ASSERT_EQ(0, code_point_with(fi_tc_dscp_set(63), fi_tc_dscp_set(0)));
	ASSERT_EQ(0, code_point_with(FI_TC_BEST_EFFORT, FI_TC_UNSPEC));
}

TEST(each_label_has_its_code_point)
{
	ASSERT_EQ(18, code_point_with(FI_TC_UNSPEC, FI_TC_LOW_LATENCY));
	ASSERT_EQ(46, code_point_with(FI_TC_UNSPEC, FI_TC_DEDICATED_ACCESS));
	ASSERT_EQ(10, code_point_with(FI_TC_UNSPEC, FI_TC_BULK_DATA));
	ASSERT_EQ(1, code_point_with(FI_TC_UNSPEC, FI_TC_SCAVENGER));
	ASSERT_EQ(48, code_point_with(FI_TC_UNSPEC, FI_TC_NETWORK_CTRL));
}

TEST(each_transmit_context_has_its_own_class)
{
	struct fi_tx_attr attr = { .tclass = fi_tc_dscp_set(34) };
	struct fid_ep *sep, *tx[2];
	struct party a, b;

	party_open(&b, (struct party_attr){ .node = 1 });
	party_prepare(&a, (struct party_attr){ .tx_tclass = FI_TC_BULK_DATA });
	a.info->ep_attr->tx_ctx_cnt = 2;
	must(fi_scalable_ep(a.domain, a.info, &sep, NULL));
	must(fi_scalable_ep_bind(sep, &a.av->fid, 0));
	for (int i = 0; i < 2; i++) {
		must(fi_tx_context(sep, i, i ? &attr : NULL, &tx[i], NULL));
		must(fi_ep_bind(tx[i], &a.cq->fid, FI_SEND));
		must(fi_enable(tx[i]));
	}
	ASSERT_EQ(10, code_point(&a, tx[0], &b));
	ASSERT_EQ(34, code_point(&a, tx[1], &b));
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
