// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Calls back to a node behind NAT, to whose address there is no route:
 *
 *	inside  10.88.1.1 --- 10.88.1.3  node[2]  10.88.0.3 --- 10.88.0.2  outside
 *
 * For stock kernels only: the debug kernel has no netfilter.
 */
#include "support/raw_harness.h"

#define HIDDEN	"10.88.1.1"
#define JOB	7

struct job {
	struct raw_cdm caller, called;	/* inside */
	struct raw_cdm outside;
};

static void make_nat(const struct test_net *own)
{
	const struct test_node *inside = &own->node[0], *router = &own->node[2];

	test_nic_power(inside, 0, false);
	test_node_plug(inside, 1, 1, HIDDEN);
	test_node_plug(router, 1, 1, "10.88.1.3");
	test_node_ip(inside, "route add default via 10.88.1.3");
	run_in(router, "echo 1 >/proc/sys/net/ipv4/ip_forward && nft 'table ip test { %s; }'",
	       "chain test { type nat hook postrouting priority 100; oif eth0 masquerade; }");
}

static void open_job(struct job *job, const struct test_net *own, uint32_t ptag)
{
	raw_open(&job->caller, &own->node[0], ptag);
	raw_open(&job->called, &own->node[0], ptag);
	raw_open(&job->outside, &own->node[1], ptag);
}

static void call_out(struct job *job)
{
	struct raw_vc near, far;

	raw_join(&near, &job->caller, &far, &job->outside);
}

static int call_back(struct job *job)
{
	struct raw_vc near, far;
	int err = raw_dial_node(&near, &job->outside, &job->called, HIDDEN);

	if (err)
		return err;
	raw_accept(&far, &job->called);
	return raw_carries(&near, &far) ? 0 : -EIO;
}

TEST(only_a_job_that_has_called_out_is_called_back)
{
	struct job first, second;
	struct test_net own;

	test_net_create(&own, 3);
	make_nat(&own);
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, raw_job_add(&own.node[i], JOB, 0, 0, 0));
	open_job(&first, &own, WEFT_PTAG_DEFAULT);
	open_job(&second, &own, JOB);

	ASSERT_EQ(-ENETUNREACH, call_back(&first));
	call_out(&first);
	ASSERT_EQ(0, call_back(&first));
	ASSERT_EQ(-ENETUNREACH, call_back(&second));
	call_out(&second);
	ASSERT_EQ(0, call_back(&second));
}

TEST_HARNESS_MAIN
