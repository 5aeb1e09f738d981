// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Real networks: cluster keys, firewalls, MTUs, and links and peers that come and go. */
#include <fcntl.h>
#include <net/if.h>
#include <sys/resource.h>

#include "support/netlink.h"
#include "support/raw_harness.h"

#define BULK	(100000 + test_count(300000))

FIXTURE(network) {
	struct test_net own;
	struct test_node *here, *there;
	struct raw_cdm a, b;
	struct raw_vc near, far;
};

FIXTURE_SETUP(network)
{
	test_net_create(&self->own, 2);
	self->here = &self->own.node[0];
	self->there = &self->own.node[1];
	raw_open(&self->a, self->here, WEFT_PTAG_DEFAULT);
	raw_open(&self->b, self->there, WEFT_PTAG_DEFAULT);
}

FIXTURE_TEARDOWN(network)
{
}

static void use_ipv6(FIXTURE_DATA(network) * self)
{
	raw_take_id(&self->a, self->here->addr6, WEFT_ID_AUTO);
	raw_take_id(&self->b, self->there->addr6, WEFT_ID_AUTO);
}

TEST_F(network, nodes_whose_keys_differ_refuse_each_other_by_name)
{
	test_node_keys(self->here, "a");
	ASSERT_EQ(-EKEYREJECTED, raw_exchange(&self->a, &self->b));
	ASSERT_EQ(-EKEYREJECTED, raw_exchange(&self->b, &self->a));
	test_node_keys(self->there, "bc");
	ASSERT_EQ(-EKEYREJECTED, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	test_node_keys(self->there, "a");
	ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
}

TEST_F(network, every_one_of_many_calls_to_a_silent_node_times_out)
{
	const int calls = 700;
	struct raw_vc vc;

	test_node_death_ms(self->here, test_ms(300));
	test_node_blackhole(self->there, true);
	for (int i = 0; i < calls; i++)
		ASSERT_EQ(0, raw_connect(&vc, &self->a, &self->b.addr, WEFT_PATH_ANY));
	for (int i = 0; i < calls; i++)
		ASSERT_EQ(ETIMEDOUT, raw_expect(&self->a, WEFT_RX_CLOSE).close.error);
}

TEST_F(network, a_close_that_aborts_is_an_error_at_the_other_end)
{
	struct weft_vc_handle abort = { .flags = WEFT_CLOSE_ABORT };

	raw_join(&self->near, &self->a, &self->far, &self->b);
	abort.vc = self->near.handle;
	ASSERT_EQ(0, raw_ioctl(self->a.dev.fd, WEFT_IOC_VC_CLOSE, &abort));
	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->far));
}

TEST_F(network, keys_rotate_under_a_running_job)
{
	static const char *const steps[] = { "ab", "ba", "b" };

	test_node_keys(self->here, "a");
	test_node_keys(self->there, "a");
	raw_join(&self->near, &self->a, &self->far, &self->b);
	for (int i = 0; i < 6; i++) {
		test_node_keys(&self->own.node[i % 2], steps[i / 2]);
		ASSERT_EQ(0, raw_exchange(&self->a, &self->b));
		ASSERT_EQ(0, raw_exchange(&self->b, &self->a));
		ASSERT_TRUE(raw_carries(&self->near, &self->far));
	}
	/* The old key is no good for a new link, which the other family needs. */
	use_ipv6(self);
	test_node_keys(self->here, "a");
	ASSERT_EQ(-EKEYREJECTED, raw_exchange(&self->a, &self->b));
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

/* Policy routing is the firewall that every test kernel has. */
static int open_only_wefts_port(const struct test_node *node)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	return test_node_run(node, "ip -batch - <<EOT\n"
			     "rule add pref 1 iif eth0 ipproto udp dport %u lookup local\n"
			     "rule add pref 2 iif eth0 blackhole\n"
			     "rule add pref 3 lookup local\n"
			     "rule del pref 0\nEOT", info.port);
}

TEST_F(network, one_firewall_rule_is_enough_and_losing_it_one_way_is_an_error_at_both_ends)
{
	ASSERT_EQ(0, open_only_wefts_port(self->here));
	ASSERT_EQ(0, open_only_wefts_port(self->there));
	ASSERT_EQ(0, raw_exchange(&self->b, &self->a));
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_stream(&self->near, &self->far, BULK));

	ASSERT_EQ(0, test_node_run(self->there, "ip rule del pref 1"));
	ASSERT_EQ(0, raw_send(&self->near, "x", 1, WEFT_SEND_SIGNAL, 0));
	test_node_death_ms(self->here, WEFT_TIMEOUT_MIN_MS);
	test_node_death_ms(self->there, WEFT_TIMEOUT_MIN_MS);
	ASSERT_EQ(-ETIMEDOUT, raw_await_close(&self->far));
	ASSERT_EQ(-ETIMEDOUT, raw_await_close(&self->near));
	ASSERT_EQ(-ETIMEDOUT, raw_await_cqe(&self->a).status);
	ASSERT_EQ(-ETIMEDOUT, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
}

static bool made_no_fragment(const struct test_node *node)
{
	return !test_node_run(node, "test $(nstat -asz IpFragCreates Ip6FragCreates | %s) = 2",
			      "grep -c 'Creates  *0 '");
}

static uint32_t mtu_in_use(const struct raw_cdm *cdm)
{
	struct weft_link_info link;

	raw_list(cdm->dev.fd, WEFT_LIST_LINKS, &link, sizeof(link), 1);
	return link.best.mtu;
}

static void single_segments(FIXTURE_DATA(network) * self)
{
	test_node_offloads_off(self->here);
	test_node_offloads_off(self->there);
}

TEST_F(network, jumbo_frames_meet_ordinary_ones)
{
	single_segments(self);
	test_node_mtu(self->here, 9000, 9000);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_stream(&self->near, &self->far, BULK));
	ASSERT_EQ(1500, mtu_in_use(&self->a));
	ASSERT_TRUE(made_no_fragment(self->here));
}

TEST_F(network, a_hop_that_silently_drops_large_packets_is_found)
{
	single_segments(self);
	use_ipv6(self);
	test_node_mtu(self->there, 1500, 1446);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_stream(&self->near, &self->far, BULK));
	ASSERT_GE(1450, mtu_in_use(&self->a));
	ASSERT_TRUE(made_no_fragment(self->here));
}

TEST_F(network, the_mtu_can_fall_in_mid_run)
{
	single_segments(self);
	test_node_mtu(self->here, 9000, 9000);
	test_node_mtu(self->there, 9000, 9000);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_stream(&self->near, &self->far, BULK));
	ASSERT_EQ(9000, mtu_in_use(&self->a));

	/* One end is told by its route; the other has to find out. */
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
	test_node_mtu(self->here, 1400, 1400);
	ASSERT_TRUE(raw_stream(&self->near, &self->far, BULK));
	ASSERT_TRUE(made_no_fragment(self->here));
	ASSERT_TRUE(made_no_fragment(self->there));
}

TEST_F(network, a_stream_survives_link_flaps)
{
	raw_join(&self->near, &self->a, &self->far, &self->b);
	for (int i = 0; i < 4; i++) {
		test_node_enter(i % 2 ? self->here : self->there);
		ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
		rtnl_link_down(if_nametoindex("eth0"));
		ASSERT_EQ(100, raw_write(&self->near, 100));
		ASSERT_EQ(100, raw_write(&self->far, 100));
		rtnl_link_up(if_nametoindex("eth0"), 0);
		ASSERT_TRUE(raw_stream(&self->near, &self->far, 1000));
	}
}

/* Deleting a device returns only when nothing holds it. */
TEST_F(network, deleting_the_device_under_load_ends_in_errors)
{
	const struct weft_rxe *entry;

	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->far, WEFT_SEND_MAX));
	test_node_enter(self->here);
	rtnl_del_link(if_nametoindex("eth0"));
	test_node_death_ms(self->here, WEFT_TIMEOUT_MIN_MS);
	/* Bytes that found the ring full may enter it at any moment. */
	do {
		ASSERT_TRUE(raw_woken(&self->a));
		ASSERT_TRUE(raw_read(&self->near));
		entry = rx_peek(&self->a.dev);
	} while (!entry || entry->type == WEFT_RX_DATA);
	ASSERT_EQ(-ETIMEDOUT, raw_await_close(&self->near));
	ASSERT_EQ(-ENETUNREACH, raw_connect(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
}

TEST_F(network, answers_come_from_the_address_that_was_called)
{
	uint8_t second[16];

	memcpy(second, self->there->addr4, sizeof(second));
	second[15] = 200;
	test_node_enter(self->there);
	rtnl_add_address(if_nametoindex("eth0"), second);
	raw_take_id(&self->b, second, WEFT_ID_AUTO);
	ASSERT_EQ(0, raw_post(&self->b, 2, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->a, 1, &self->b.addr, 8));
	ASSERT_TRUE(raw_met(&self->a, 1, &self->b.addr, 2, 8));
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_TRUE(raw_carries(&self->near, &self->far));
}

/* Afterwards both links are up, and no earlier record is still on its way. */
static void try_both_families(FIXTURE_DATA(network) * self)
{
	struct weft_addr nobody[] = {
		raw_addr(self->here->addr4, RAW_UNUSED_ID),
		raw_addr(self->here->addr6, RAW_UNUSED_ID),
		raw_addr(self->there->addr4, RAW_UNUSED_ID),
		raw_addr(self->there->addr6, RAW_UNUSED_ID),
	};

	for (int i = 0; i < 4; i++)
		if (raw_call(i < 2 ? &self->b : &self->a, &nobody[i]) != -ECONNREFUSED)
			test_die("a link does not work");
}

TEST_F(network, a_post_that_overtakes_an_answer_by_another_link_is_a_new_exchange)
{
	struct raw_cdm *cdms[] = { &self->a, &self->b };

	for (int i = 0; i < 2; i++) {
		const struct test_node *asking = &self->own.node[i], *asked = &self->own.node[!i];
		struct raw_cdm *first = cdms[i], *second = cdms[!i];
		struct weft_addr by_ipv6 = raw_addr(asking->addr6, first->addr.id);
		struct weft_addr from_ipv6 = raw_addr(asked->addr6, second->addr.id);
		struct weft_addr nobody = raw_addr(asking->addr6, RAW_UNUSED_ID);

		ASSERT_EQ(0, raw_post(first, 1, &second->addr, 8));
		ASSERT_TRUE(raw_eventually(raw_used(second, WEFT_QUOTA_PARKED)));
		ASSERT_EQ(0, test_node_run(asked, "ip route add blackhole %s", asking->ip4));
		ASSERT_EQ(0, raw_post(second, 2, NULL, 16));
		ASSERT_TRUE(raw_met(second, 2, &first->addr, 1, 8));
		ASSERT_EQ(0, raw_post(second, 3, &by_ipv6, 24));
		ASSERT_EQ(-ECONNREFUSED, raw_call(second, &nobody));

		ASSERT_EQ(0, test_node_run(asked, "ip route del blackhole %s", asking->ip4));
		ASSERT_TRUE(raw_met(first, 1, &second->addr, 2, 16));
		ASSERT_EQ(0, raw_post(first, 4, NULL, 32));
		ASSERT_TRUE(raw_met(first, 4, &from_ipv6, 3, 24));
		ASSERT_TRUE(raw_met(second, 3, &by_ipv6, 4, 32));
	}
}

TEST_F(network, posts_that_cross_on_two_links_form_one_exchange)
{
	struct weft_addr by_ipv6 = raw_addr(self->here->addr6, self->a.addr.id);

	test_net_netem(&self->own, &(struct test_netem){ .delay_us = test_ms(5) * 1000 });
	try_both_families(self);
	for (uint64_t i = 1; i < 8; i += 2) {
		ASSERT_EQ(0, raw_post(&self->a, i, &self->b.addr, 8));
		ASSERT_EQ(0, raw_post(&self->b, i + 1, &by_ipv6, 16));
		ASSERT_TRUE(raw_met(&self->a, i, &self->b.addr, i + 1, 16));
		ASSERT_TRUE(raw_met(&self->b, i + 1, &by_ipv6, i, 8));
	}
	try_both_families(self);
	ASSERT_EQ(0, raw_used(&self->a, WEFT_QUOTA_PARKED));
	ASSERT_EQ(0, raw_used(&self->b, WEFT_QUOTA_PARKED));
}

/* It has sent nothing of its own, so only pings keep the VC or end it. */
TEST_F(network, the_accepting_end_keeps_an_idle_vc_and_notices_its_peers_silence)
{
	test_node_death_ms(self->there, TEST_DEATH_MS);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	ASSERT_EQ(0, raw_poll(&self->b, TEST_DEATH_MS + 500));
	test_node_blackhole(self->here, true);
	ASSERT_EQ(-ETIMEDOUT, raw_await_close(&self->far));
}

/* Or any user could fill the node's table of links. */
TEST_F(network, all_loopback_addresses_share_one_link)
{
	for (uint8_t host = 2; host < 6; host++) {
		const uint8_t ip[16] = { [10] = 0xff, 0xff, 127, host, 0, host };
		struct weft_addr nobody = raw_addr(ip, RAW_UNUSED_ID);

		ASSERT_EQ(-ECONNREFUSED, raw_dial(&self->near, &self->a, &nobody, WEFT_PATH_WIRE));
	}
	ASSERT_EQ(1, raw_count(self->here, WEFT_LIST_LINKS));
}

struct census {
	unsigned long opened, greeted;
};

/* Sends one byte on each VC that opens, and counts those that come. */
static void greet_everyone(struct raw_cdm *cdm, struct census *census)
{
	const struct weft_rxe *entry;

	while ((entry = rx_peek(&cdm->dev))) {
		struct raw_vc vc = { .cdm = cdm, .handle = entry->vc };

		if (entry->type == WEFT_RX_CLOSE) {
			if (raw_await_close(&vc) != -EALREADY)
				test_die("a connect has failed");
			continue;
		}
		if (entry->type == WEFT_RX_OPEN)
			raw_must(raw_send(&vc, "x", 1, 0, 0), "send");
		census->opened += entry->type == WEFT_RX_OPEN;
		census->greeted += entry->type == WEFT_RX_DATA ? entry->len : 0;
		rx_release(&cdm->dev, entry);
	}
}

static void few_ports(const struct test_node *node)
{
	test_node_enter(node);
	test_write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40015");
}

/* Half of the endpoints are on each node. Both ends of every pair connect. */
TEST_F_TIMEOUT(network, all_meet_all_with_few_descriptors_and_ports, TEST_SOAK_LIMIT)
{
	const uint32_t count = test_soak() ? 256 : 12 + test_count(20), base = 100;
	struct raw_cdm *cdms[] = { &self->a, &self->b };
	unsigned long ends = count * (count - 1UL);
	struct census census = {};

	few_ports(self->here);
	few_ports(self->there);
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	for (uint32_t i = 0; i < count; i++)
		raw_take_id(cdms[i % 2], self->own.node[i % 2].addr4, base + i);
	for (uint32_t i = 0; i < count * count; i++) {
		uint32_t from = i % count, to = i / count;
		struct weft_addr peer = raw_addr(self->own.node[to % 2].addr4, base + to);

		cdms[from % 2]->addr.id = base + from;
		if (from != to)
			ASSERT_EQ(0, raw_connect(&self->near, cdms[from % 2], &peer,
						 WEFT_PATH_WIRE));
	}
	while (census.greeted < ends) {
		ASSERT_TRUE(raw_eventually(raw_poll(&self->a, 0) | raw_poll(&self->b, 0)));
		greet_everyone(&self->a, &census);
		greet_everyone(&self->b, &census);
	}
	ASSERT_EQ(ends, census.opened);
}

TEST_HARNESS_MAIN
