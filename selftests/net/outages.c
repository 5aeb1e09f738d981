// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Faults of the network that pass, at the default settings. They end nothing. */
#include <sys/klog.h>

#include "support/hardship.h"

#define SYSLOG_ACTION_READ_ALL	3

/* Node 2 has no weft, until a test opens it there. */
FIXTURE(outage) {
	struct test_net net;
	struct side a, b;
	char out[100], in[100];
};

FIXTURE_SETUP(outage)
{
	test_net_create(&self->net, 3);
	side_open(&self->a, &self->net.node[0], &(struct side_attr){});
	side_open(&self->b, &self->net.node[1], &(struct side_attr){});
	sides_meet(&self->a, &self->b);
	ASSERT_TRUE(converse(&self->a, &self->b));
	test_fill(self->out, sizeof(self->out), 1);
	ASSERT_EQ(0, weft_recv(self->b.ep, self->in, sizeof(self->in), NULL));
}

FIXTURE_TEARDOWN(outage)
{
	side_close(&self->a);
	side_close(&self->b);
	test_net_destroy(&self->net);
}

#define SEND_ONE()	ASSERT_EQ(0, weft_inject(self->a.peer, self->out, sizeof(self->out)))

/* Any error, at either end, would be in the way of these completions. */
#define IT_ARRIVES() do {						\
	ASSERT_EQ(0, next(&self->b).status);				\
	ASSERT_TRUE(test_matches(self->in, sizeof(self->in), 1));	\
	ASSERT_TRUE(converse(&self->a, &self->b));			\
} while (0)

TEST_F(outage, icmp_errors_end_neither_a_connection_nor_a_connect_beside_it)
{
	const struct test_node *node = self->net.node;
	struct side c, d;

	side_open(&c, &node[0], &(struct side_attr){});
	side_open(&d, &node[1], &(struct side_attr){});
	sides_meet(&c, &d);
	reject(&node[0], &node[1], &node[2], true);
	SEND_ONE();
	ASSERT_EQ(0, weft_peer_connect(c.peer));
	/* After a burst of six the kernel sends one a second. */
	ASSERT_TRUE(soon(icmp_errors(&node[0]) >= 8));
	reject(&node[0], &node[1], &node[2], false);
	IT_ARRIVES();
	ASSERT_TRUE(reaches(c.peer, WEFT_PEER_CONNECTED));
	side_close(&c);
	side_close(&d);
}

TEST_F(outage, a_missing_route_ends_nothing)
{
	const struct test_node *node = &self->net.node[0], *peer = &self->net.node[1];

	test_node_ip(node, "route add unreachable %s\nroute add unreachable %s", peer->ip4,
		     peer->ip6);
	SEND_ONE();
	ASSERT_TRUE(soon(test_node_stat(node, WEFT_STAT_DROP_ROUTE) >= 8));
	run_in(node, "ip route delete unreachable %s", peer->ip4);
	IT_ARRIVES();
}

TEST_F(outage, a_node_that_has_rebooted_is_noticed_by_an_idle_peer)
{
	test_net_restart(&self->net, 1);
	close(test_node_open(&self->net.node[1]));
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_FAILED));
	ASSERT_EQ(-ECONNRESET, peer_info(self->a.peer).error);
}

TEST_F(outage, first_contact_with_a_node_that_has_no_weft_fails)
{
	struct weft_name name = name_at(self->net.node[2].addr4, 1);

	ASSERT_EQ(-ENOPROTOOPT,
		  outcome(&self->a, weft_send(peer_named(&self->a, &name), "x", 1, NULL)));
}

TEST_F(outage, no_send_overtakes_an_unread_failure_of_first_contact_but_a_retry_works)
{
	const struct test_node *node = self->net.node;
	struct side c;

	side_open(&c, &node[2], &(struct side_attr){});
	sides_meet(&self->a, &c);
	run_in(node, "ip route add unreachable %s", node[2].ip4);
	ASSERT_EQ(0, weft_send(self->a.peer, "1", 1, NULL));
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_FAILED));
	run_in(node, "ip route delete unreachable %s", node[2].ip4);

	ASSERT_EQ(-ENETUNREACH, weft_send(self->a.peer, "2", 1, NULL));
	ASSERT_EQ(-ENETUNREACH, next(&self->a).status);
	ASSERT_TRUE(converse(&self->a, &c));
	side_close(&c);
}

static int times_logged(const char *ip, const char *news)
{
	static char log[1 << 20];
	int count = 0;
	char line[80];

	log[must(klogctl(SYSLOG_ACTION_READ_ALL, log, sizeof(log) - 1))] = '\0';
	snprintf(line, sizeof(line), "weft: node %s %s", ip, news);
	for (char *at = log; (at = strstr(at, line)); at++)
		count++;
	return count;
}

/* It takes half a minute, so one kernel runs it. The address is its own, and so are the lines. */
static void outlast_first_contact(struct __test_metadata *_metadata, FIXTURE_DATA(outage) * self)
{
	const struct test_node *node = self->net.node;
	struct weft_name stranger = name_at(node[2].addr4, 1), own = self->b.name;
	struct weft_completion entry;
	char ip[32];

	own.ip[14] = getpid() >> 8 | 0x80;
	own.ip[15] = getpid();
	snprintf(ip, sizeof(ip), "10.88.%u.%u", own.ip[14], own.ip[15]);
	run_in(&node[1], "ip address add %s/32 dev lo", ip);
	run_in(&node[0], "ip route add %s via %s", ip, node[1].ip4);
	side_close_ep(&self->a);
	side_open_ep(&self->a, (struct weft_ep_attr){});
	self->a.peer = peer_named(&self->a, &own);
	ASSERT_EQ(0, weft_peer_connect(self->a.peer));
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_CONNECTED));
	self->b.peer = peer_named(&self->b, &self->a.name);

	test_node_blackhole(&node[0], true);
	SEND_ONE();
	ASSERT_EQ(0, weft_send(peer_named(&self->a, &stranger), "x", 1, &stranger));
	ASSERT_EQ(1, weft_cq_wait(self->a.cq, &entry, 1, 120000));
	ASSERT_EQ(&stranger, entry.context);
	ASSERT_EQ(-ETIMEDOUT, entry.status);
	ASSERT_EQ(1, times_logged(ip, "has gone silent"));
	ASSERT_EQ(0, times_logged(ip, "answers again"));

	test_node_blackhole(&node[0], false);
	IT_ARRIVES();
	ASSERT_TRUE(soon(times_logged(ip, "answers again") == 1));
	ASSERT_EQ(1, times_logged(ip, "has gone silent"));
}

TEST_F(outage, silence_ends_a_first_contact_long_before_a_connection_and_is_logged)
{
	struct weft_node_info info;

	test_node_info(&self->net.node[0], &info);
	ASSERT_EQ(600000, info.tunables.death_ms);
	ASSERT_EQ(600000, info.tunables.linger_ms);
	if (test_on_main_kernel())
		outlast_first_contact(_metadata, self);
}

int main(int argc, char **argv)
{
	return test_harness_run(argc, argv);
}
