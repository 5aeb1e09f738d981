// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Firewalls, NAT, and paths that lose some source ports.
 *
 * For stock kernels only: the debug kernel has no netfilter.
 */
#include "support/moves.h"
#include "support/raw_harness.h"

#define LARGE	MIB
#define PORTS	16
#define DEAD	4

FIXTURE(network) {
	struct test_net own;
	struct test_node *here, *there;
	struct raw_cdm a, b;
	struct raw_vc near[PORTS], far[PORTS];
};

FIXTURE_SETUP(network)
{
	test_net_create(&self->own, 3);
	self->here = &self->own.node[0];
	self->there = &self->own.node[1];
	raw_open(&self->a, self->here, WEFT_PTAG_DEFAULT);
	raw_open(&self->b, self->there, WEFT_PTAG_DEFAULT);
}

FIXTURE_TEARDOWN(network)
{
}

static void add_rules(const struct test_node *node, const char *table)
{
	if (test_node_run(node, "nft 'table inet test { %s; }'", table))
		test_die("load the rules");
}

#define HOOK(type, hook, priority, rules) \
	"chain test { type " type " hook " hook " priority " priority "; " rules "; }"
#define ONLY(match)	HOOK("filter", "input", "0", "policy drop; " match " accept")

static void join(FIXTURE_DATA(network) * self, int vcs)
{
	for (int i = 0; i < vcs; i++) {
		raw_take_id(&self->a, self->a.addr.ip, WEFT_ID_AUTO);
		raw_join(&self->near[i], &self->a, &self->far[i], &self->b);
	}
}

/* Moves LARGE bytes each way in all. */
static bool all_carry(FIXTURE_DATA(network) * self, int vcs)
{
	for (int i = 0; i < vcs; i++)
		if (!raw_stream(&self->near[i], &self->far[i], LARGE / vcs))
			return false;
	return true;
}

/* Whether a line of what weftctl prints matches a regular expression */
static bool weftctl_says(const struct test_node *node, const char *command, const char *regex)
{
	return !test_node_run(node, "out=$(weftctl %s); echo \"$out\" | grep -Eq '%s' || %s",
			      command, regex, "{ echo \"$out\" | sed 's/^/# /'; false; }");
}

static struct weft_link_info outward(FIXTURE_DATA(network) * self)
{
	return raw_link(self->here, self->b.dev.node);
}

TEST_F(network, a_caller_behind_a_stateful_firewall_sends_and_receives)
{
	add_rules(self->here, ONLY("ct state established,related"));
	ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
	join(self, 4);
	ASSERT_TRUE(all_carry(self, 4));
	ASSERT_EQ(0, raw_exchange(&self->b, &self->a));

	ASSERT_TRUE(raw_eventually(raw_link(self->there, self->a.dev.node).best.reverse_flows));
	ASSERT_TRUE(weftctl_says(self->there, "status --json",
				 "\"flows\": 0, [^}]*reverse_flows\": [1-9][0-9]?, \"nat\": \"no"));
	ASSERT_TRUE(weftctl_says(self->there, "doctor --json",
				 "reverse-only.*10.88.0.1 is reached only by answering"));

	raw_take_id(&self->a, self->here->addr6, WEFT_ID_AUTO);
	raw_take_id(&self->b, self->there->addr6, WEFT_ID_AUTO);
	join(self, 1);
	ASSERT_TRUE(all_carry(self, 1));
}

TEST_F(network, a_stateless_rule_for_wefts_port_is_enough_on_both_sides)
{
	add_rules(self->here, ONLY("udp dport 919"));
	add_rules(self->there, ONLY("udp dport 919"));
	ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
	join(self, 4);
	ASSERT_TRUE(all_carry(self, 4));
	ASSERT_TRUE(raw_eventually(outward(self).best.flows >= 4));
	ASSERT_TRUE(raw_eventually(raw_link(self->there, self->a.dev.node).best.flows >= 4));
}

TEST_F(network, moves_go_by_udp_while_tcp_is_blocked_and_doctor_says_so)
{
	struct mover m;

	add_rules(self->here, ONLY("udp dport 919"));
	add_rules(self->there, ONLY("udp dport 919"));
	mover_join(&m, &self->a, &self->b);
	ASSERT_TRUE(raw_eventually(!mover_uses_tcp(&m) && outward(self).flags & WEFT_LINK_NO_TCP));
	ASSERT_EQ(0, mover_sum(&m, WEFT_STAT_BULK_TX_BYTES));
	ASSERT_TRUE(weftctl_says(self->here, "doctor --json", "no-tcp.*TCP port 919 of 10.88.0.2"));

	ASSERT_EQ(0, test_node_run(self->here, "nft flush ruleset"));
	ASSERT_EQ(0, test_node_run(self->there, "nft flush ruleset"));
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&m)));
	ASSERT_TRUE(weftctl_says(self->here, "doctor", "^ok +tcp "));

	add_rules(self->there, ONLY("udp dport 919"));
	ASSERT_FALSE(mover_uses_tcp(&m));
}

TEST_F(network, moves_go_both_ways_on_a_connection_that_only_one_end_can_make)
{
	struct mover m;

	add_rules(self->here, ONLY("ct state established,related"));
	add_rules(self->there, ONLY("meta l4proto { udp, tcp } th dport 919"));
	mover_join(&m, &self->a, &self->b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&m)));
}

/* Node 2 becomes a container on @here, with a CDM that has the same id as its host's. */
static void make_container(FIXTURE_DATA(network) * self, struct raw_cdm *cdm)
{
	const struct test_node *container = &self->own.node[2];
	int origin = test_node_visit(self->here);

	test_write("/proc/sys/net/ipv4/ip_forward", "1");
	test_write("/proc/sys/net/ipv4/conf/all/send_redirects", "0");
	test_write("/proc/sys/net/ipv4/conf/eth0/send_redirects", "0");
	test_node_leave(origin);
	add_rules(self->here, HOOK("nat", "postrouting", "100", "ip saddr 10.88.0.3 masquerade"));
	if (test_node_run(container, "ip route add 10.88.0.2 via 10.88.0.1"))
		test_die("add a route");
	raw_must(raw_attach_job(cdm, container, WEFT_PTAG_DEFAULT), "attach");
	raw_take_id(cdm, container->addr4, self->a.addr.id);
}

static void share_an_address(struct __test_metadata *_metadata, FIXTURE_DATA(network) * self,
			     bool container_first)
{
	struct raw_cdm container, *order[] = { &self->a, &container };

	make_container(self, &container);
	for (int i = 0; i < 2; i++) {
		struct raw_cdm *caller = order[i ^ container_first];

		ASSERT_EQ(0, raw_exchange(caller, &self->b));
		raw_join(&self->near[i], caller, &self->far[i], &self->b);
		ASSERT_TRUE(raw_carries(&self->near[i], &self->far[i]));
	}
	ASSERT_TRUE(all_carry(self, 2));
	/* A call to the address is for the host. */
	ASSERT_EQ(0, raw_exchange(&self->b, &self->a));
	ASSERT_EQ(0, raw_link(self->there, self->a.dev.node).flags);
	ASSERT_EQ(WEFT_LINK_TRANSLATED, raw_link(self->there, container.dev.node).flags);
	ASSERT_TRUE(raw_eventually(raw_link(self->there, container.dev.node).best.reverse_flows));
}

TEST_F(network, a_masqueraded_container_may_call_after_its_host)
{
	share_an_address(_metadata, self, false);
	ASSERT_TRUE(weftctl_says(self->there, "status --json",
				 "\"address\": \"10.88.0.1\", [^}]*\"nat\": \"yes"));
}

TEST_F(network, a_masqueraded_container_may_call_before_its_host)
{
	share_an_address(_metadata, self, true);
	ASSERT_TRUE(raw_eventually(!raw_link(self->there, self->a.dev.node).best.dead_flows));
	ASSERT_TRUE(weftctl_says(self->there, "doctor", "^warning flows .* NAT at 10.88.0.1 "));
}

TEST_F(network, a_masqueraded_container_has_its_moves_go_by_tcp)
{
	struct raw_cdm container;
	struct mover m;

	make_container(self, &container);
	mover_join(&m, &container, &self->b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&m)));
}

/* Silently drops all that comes from the first DEAD ports that @node hears from. */
static void lose_source_ports(const struct test_node *node)
{
	char table[512];

	snprintf(table, sizeof(table), "set lost { type inet_service; size %d; %s; }; %s", DEAD,
		 "flags dynamic",
		 HOOK("filter", "prerouting", "-400",
		      "udp sport != 919 add @lost { udp sport }; udp sport @lost drop"));
	add_rules(node, table);
}

TEST_F(network, vcs_leave_source_ports_that_are_lost_and_the_ports_are_tried_again)
{
	join(self, PORTS);
	ASSERT_TRUE(raw_eventually(outward(self).best.flows == PORTS));
	lose_source_ports(self->there);
	ASSERT_TRUE(all_carry(self, PORTS));
	ASSERT_TRUE(raw_eventually(outward(self).best.dead_flows == DEAD));
	ASSERT_TRUE(weftctl_says(self->here, "doctor --json",
				 "dead-flows.*4 of 16 source ports get no answer from 10.88.0.2"));

	ASSERT_EQ(0, test_node_run(self->there, "nft flush ruleset"));
	ASSERT_TRUE(test_eventually(outward(self).best.flows == PORTS, 4 * RAW_PATIENCE_MS));
}

TEST_F(network, first_contact_tries_other_source_ports)
{
	lose_source_ports(self->there);
	join(self, 1);
	ASSERT_TRUE(raw_carries(self->near, self->far));
}

TEST_HARNESS_MAIN
