// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the verbs path asks of a device, and how it gets on with devices that give less. */
/* For one kernel only: the module has no part in this path. */
#include "path/common/frame.h"
#include "support/two_devices.h"

#define SUBNET		0xfe80000000000000ULL

/* Replaces both sides, which read the environment when they open. */
#define REOPEN_WITH(name, value) do {	\
	setenv(name, value, 1);		\
	REOPEN_A();			\
	REOPEN_B();			\
} while (0)

PAIR_FIXTURE(port);
ON_TWO_DEVICES(port);

TEST_F(port, on_roce_each_end_uses_the_device_that_its_route_names)
{
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	ASSERT_EQ(2, shim.made[0]);
	ASSERT_EQ(2, shim.made[1]);
}

TEST_F(port, on_infiniband_one_domain_uses_the_device_on_each_peers_subnet)
{
	struct side second, third;

	shim.subnet[0] = SUBNET;
	shim.subnet[1] = SUBNET + 1;
	setenv("WEFT_RDMA", "rxe1", 1);
	REOPEN_B();
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	ASSERT_EQ(0, shim.made[0]);
	ASSERT_EQ(2, shim.address.dlid);
	ASSERT_FALSE(shim.address.is_global);

	setenv("WEFT_RDMA", "rxe0", 1);
	route_open(&third, &variant->route, true, (struct side_attr){});
	second = self->a;
	sides_meet(&second, &third);
	ASSERT_TRUE(take_verbs(&second, &third));
	ASSERT_EQ(4, shim.made[0]);
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE) && carries(&third, &second, LARGE));
	side_close(&third);
}

TEST_F(port, peers_with_no_subnet_in_common_stay_on_the_wire)
{
	shim.subnet[0] = SUBNET;
	shim.subnet[1] = SUBNET + 1;
	name_devices(&self->a, &self->b, &variant->route);
	ASSERT_TRUE(take_wire(&self->a, &self->b, "other fabrics"));
	ASSERT_EQ(0, shim.made[0] + shim.made[1]);
}

TEST_F(port, both_ends_use_a_grh_if_either_requires_one)
{
	shim.subnet[0] = SUBNET;
	shim.subnet[1] = SUBNET;
	shim.grh_required = true;
	name_devices(&self->a, &self->b, &variant->route);
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
}

/* Whether all that side a's device sends for a conversation has the code point @dscp */
static bool is_marked(const struct side *a, const struct side *b, uint8_t dscp)
{
	unsigned int ifindex = test_ifindex(&devices_home, "eth5"), count = 0;
	bool good = take_verbs(a, b);
	int tap = test_tap_open(&devices_home);
	struct test_packet packet;

	good = good && converse(a, b);
	while (test_tap_next(tap, &packet)) {
		count += packet.ifindex == ifindex;
		good &= packet.ifindex != ifindex || packet.dscp == dscp;
	}
	close(tap);
	return good && count;
}

TEST_F(port, the_traffic_class_is_the_one_named_or_the_endpoints_or_the_nodes)
{
	struct weft_node_info info;

	test_node_info(&net.node[0], &info);
	info.tunables.dscp = 10;
	test_node_set(&net.node[0], &info.tunables);
	EXPECT_TRUE(is_marked(&self->a, &self->b, 10));
	REOPEN_A(.ep.flags = WEFT_WITH_DSCP(26));
	EXPECT_TRUE(is_marked(&self->a, &self->b, 26));
	setenv("WEFT_RDMA_TC", "160", 1);
	REOPEN_A(.ep.flags = WEFT_WITH_DSCP(26));
	EXPECT_TRUE(is_marked(&self->a, &self->b, 40));
	info.tunables.dscp = 0;
	test_node_set(&net.node[0], &info.tunables);
}

TEST_F(port, queue_pairs_get_the_service_level_and_the_partition_that_are_named)
{
	const uint16_t pkeys[SHIM_PKEYS] = { 0xffff, 0x0012, 0x8012 };

	for (int i = 0; i < SHIM_DEVICES; i++)
		memcpy(shim.pkeys[i], pkeys, sizeof(pkeys));
	setenv("WEFT_RDMA_SL", "5", 1);
	REOPEN_WITH("WEFT_RDMA_PKEY", "0x12");
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	ASSERT_EQ(5, shim.address.sl);
	ASSERT_EQ(2, shim.pkey_index);

	REOPEN_WITH("WEFT_RDMA_PKEY", "0x13");
	ASSERT_TRUE(take_wire(&self->a, &self->b, "WEFT_RDMA_PKEY"));
}

TEST_F(port, peers_in_different_partitions_stay_on_the_wire)
{
	shim.pkeys[0][0] = 0x8012;
	ASSERT_TRUE(take_wire(&self->a, &self->b, "another partition"));
}

TEST_F(port, a_setting_that_makes_no_sense_leaves_no_verbs_path)
{
	static const char *const wrong[][2] = {
		{ "WEFT_RDMA", "rxe0:x" }, { "WEFT_RDMA", "rxe0:1:256" }, { "WEFT_RDMA_SL", "16" },
		{ "WEFT_RDMA_TC", "-1" }, { "WEFT_RDMA_PKEY", "0x" }, { "WEFT_RDMA_PEERS", "4097" },
	};
	struct weft_domain_attr forced = { .path = WEFT_VIA_VERBS };
	struct weft_domain *domain;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		setenv(wrong[i][0], wrong[i][1], 1);
		ASSERT_EQ(-EOPNOTSUPP, weft_domain_open(&forced, &domain));
		unsetenv(wrong[i][0]);
	}
}

PAIR_FIXTURE(device);
ON_TWO_DEVICES(device);

TEST_F(device, one_with_no_shared_receive_queue_no_cq_resize_and_little_inlining_works)
{
	shim.frugal = true;
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	for (size_t len = 1; len < MIB; len *= 7)
		ASSERT_TRUE(carries(&self->a, &self->b, len));
	ASSERT_TRUE(is_via(&self->a, WEFT_VIA_VERBS));
}

TEST_F(device, one_whose_cq_is_too_small_is_declined_with_the_reason)
{
	shim.max_cqe = 100;
	ASSERT_TRUE(take_wire(&self->a, &self->b, "finding room"));
}

TEST_F(device, one_that_has_no_immediate_data_is_declined_with_the_reason)
{
	shim.no_immediate = true;
	ASSERT_TRUE(take_wire(&self->a, &self->b, "posting a write"));
}

TEST_F(device, a_receiver_that_is_busy_stops_its_sender_by_credit_and_never_by_rnr)
{
	const size_t lens[] = { 4, WEFT_INJECT_MAX };
	int64_t rnr = device_counter(0, "rcvd_rnr_err");
	uint32_t buf[WEFT_INJECT_MAX / 4] = {};

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		uint32_t sent = 0, taken = 0;

		side_pause(&self->b);
		/* The credit for the round before may still be on its way. */
		buf[0] = 0;
		ASSERT_EQ(0, insist(weft_inject(self->a.peer, buf, lens[i])));
		do {
			buf[0] = ++sent;
		} while (within(!weft_inject(self->a.peer, buf, lens[i]), 100));
		ASSERT_LE(sent * lens[i], 64 * KIB);
		ASSERT_LE(sent, 128);

		side_resume(&self->b);
		for (; sent < 300; sent++) {
			buf[0] = sent;
			ASSERT_EQ(0, insist(weft_inject(self->a.peer, buf, lens[i])));
		}
		for (; taken < sent; taken++) {
			ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, lens[i], NULL)));
			ASSERT_EQ(taken, buf[0]);
		}
	}
	ASSERT_EQ(rnr, device_counter(0, "rcvd_rnr_err"));
	ASSERT_TRUE(is_via(&self->a, WEFT_VIA_VERBS));
}

TEST_F(device, a_peer_that_returns_credit_that_it_never_got_is_cut_off)
{
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	shim.spoil = 1U << 31;
	ASSERT_EQ(0, weft_inject(self->a.peer, "x", 1));
	ASSERT_TRUE(reaches(self->b.peer, WEFT_PEER_FAILED));
	ASSERT_EQ(-EPROTO, peer_info(self->b.peer).error);
}

TEST_F(device, peers_beyond_the_cap_use_the_wire_and_a_place_that_is_freed_is_used_again)
{
	struct side second, third;

	setenv("WEFT_RDMA_PEERS", "1", 1);
	REOPEN_A();
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	route_open(&third, &variant->route, true, (struct side_attr){});
	second = self->a;
	sides_meet(&second, &third);
	for (int i = 0; i < 5; i++)
		ASSERT_TRUE(converse(&second, &third));
	ASSERT_TRUE(is_via(&second, WEFT_VIA_WIRE) && is_via(&third, WEFT_VIA_WIRE));
	ASSERT_EQ(4, shim.made[0] + shim.made[1]);

	side_close(&self->b);
	ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_DISCONNECTED));
	pair_reopen(&third, &second, &variant->route, true, (struct side_attr){});
	ASSERT_TRUE(take_verbs(&second, &third));
	side_close(&third);
}

/* The kind of the next frame that comes to @cdm, which is the verbs path's */
static int next_note(struct raw_cdm *cdm, size_t *offset)
{
	const struct weft_rxe *entry;
	struct long_frame frame;

	soon((entry = rx_peek(&cdm->dev)));
	if (!entry || entry->type != WEFT_RX_DATA)
		return -1;
	memcpy(&frame, (const char *)(entry + 1) + *offset, sizeof(frame));
	*offset = (*offset + sizeof(frame)) % entry->len;
	if (!*offset)
		rx_release(&cdm->dev, entry);
	return frame.head.type == FRAME_VERBS ? frame.head.kind : -1;
}

TEST_F(device, a_library_that_speaks_another_version_is_declined_and_stays_connected)
{
	struct weft_addr to = raw_addr(self->b.name.ip, self->b.name.id);
	struct long_frame hello = { .head = { .type = FRAME_VERBS, .tag = 1 }, .key = 1 };
	struct frame message = { .type = FRAME_MESSAGE };
	struct raw_cdm other;
	struct raw_vc vc;
	size_t offset = 0;

	raw_open(&other, &net.node[0], WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_dial(&vc, &other, &to, WEFT_PATH_WIRE));
	ASSERT_EQ(0, raw_send(&vc, &hello, sizeof(hello), 0, 0));
	ASSERT_EQ(0, next_note(&other, &offset));
	ASSERT_EQ(1, next_note(&other, &offset));
	ASSERT_EQ(0, raw_send(&vc, &message, sizeof(message), 0, 0));
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, NULL, 0, NULL)));
	ASSERT_EQ(0, shim.made[1]);
	raw_close(&other);
}

PAIR_FIXTURE(memory);
ON_TWO_DEVICES(memory);

TEST_F(memory, a_long_transfer_registers_once_and_a_short_one_never)
{
	struct region region = region_open(&self->b, 2 * MIB, REMOTE_RW);
	unsigned int before, held;

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	introduce(&self->a, &self->b, &region);
	before = shim.registered;
	held = shim.registered - shim.deregistered;
	shim.puts = 0;
	shim.gets = 0;

	ASSERT_TRUE(puts_and_gets(&self->a, &region, 16 * KIB));
	ASSERT_EQ(before, shim.registered);
	ASSERT_TRUE(puts_and_gets(&self->a, &region, 2 * MIB));
	ASSERT_EQ(before + 2, shim.registered);
	ASSERT_TRUE(carries(&self->a, &self->b, 2 * MIB));
	ASSERT_EQ(before + 4, shim.registered);
	ASSERT_EQ(1 + 8, shim.puts);
	ASSERT_EQ(1 + 8 + 8, shim.gets);
	ASSERT_EQ(held, shim.registered - shim.deregistered);
	region_close(&region);
}

TEST_F(memory, buffers_that_cannot_be_registered_are_carried_all_the_same)
{
	struct region region = region_open(&self->b, LARGE, REMOTE_RW);
	void *out = patterned(LARGE, 1), *in = blank(LARGE);

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	introduce(&self->a, &self->b, &region);
	ASSERT_EQ(0, weft_send(self->a.peer, out, LARGE, NULL));
	shim.no_registering = true;
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, in, LARGE, NULL)));
	ASSERT_EQ(0, next(&self->a).status);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE));
	ASSERT_TRUE(puts_and_gets(&self->a, &region, LARGE));
	region_close(&region);
	free(out);
	free(in);
}

/* Whether a region with @flags is served by the device. Its bytes must get through either way. */
static bool device_serves(const struct side *a, const struct side *b, uint32_t flags)
{
	struct region region = { .bytes = blank(LARGE) };
	struct iovec iov = { region.bytes, LARGE };
	struct weft_mr_attr attr = {
		.iov = &iov, .iov_count = 1, .access = REMOTE_RW, .flags = flags,
	};
	unsigned int before;
	uint64_t by_wire;

	must(weft_mr_regv(b->domain, &attr, &region.mr));
	must(weft_mr_get_key(region.mr, &region.key));
	introduce(a, b, &region);
	before = shim.puts + shim.gets;
	by_wire = test_node_stat(&net.node[1], WEFT_STAT_PUTS);
	if (!puts_and_gets(a, &region, LARGE))
		test_die("the region is not served");
	by_wire = test_node_stat(&net.node[1], WEFT_STAT_PUTS) - by_wire;
	if (!by_wire == (shim.puts + shim.gets == before))
		test_die("it is served both ways, or neither");
	region_close(&region);
	return !by_wire;
}

TEST_F(memory, without_paging_on_demand_a_region_goes_by_the_wire_unless_it_is_stable)
{
	unsigned int before;

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	before = shim.registered;
	ASSERT_FALSE(device_serves(&self->a, &self->b, 0));
	ASSERT_EQ(before, shim.registered);
	ASSERT_TRUE(device_serves(&self->a, &self->b, WEFT_REG_STABLE));
	ASSERT_EQ(0, shim.on_demand);
}

TEST_F(memory, a_key_that_is_used_again_stays_with_the_device)
{
	struct region region = { .bytes = blank(LARGE), .key = 7 };
	struct weft_mr_attr attr = {
		.iov = &(struct iovec){ region.bytes, LARGE }, .iov_count = 1, .access = REMOTE_RW,
		.flags = WEFT_REG_STABLE | WEFT_REG_KEY, .key = region.key,
	};
	char ready;

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	must(weft_mr_regv(self->b.domain, &attr, &region.mr));
	introduce(&self->a, &self->b, &region);
	side_pause(&self->b);
	must(weft_mr_close(region.mr));
	must(weft_mr_regv(self->b.domain, &attr, &region.mr));
	must(weft_inject(self->b.peer, "", 1));
	ASSERT_EQ(0, outcome(&self->a, weft_recv(self->a.ep, &ready, 1, NULL)));
	ASSERT_TRUE(puts_and_gets(&self->a, &region, 8));
	side_resume(&self->b);
	region_close(&region);
	/* Until its look-up is answered the key holds a slot, which the next key may need. */
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_TRUE(device_serves(&self->a, &self->b, WEFT_REG_STABLE));
}

TEST_F(memory, look_ups_that_a_busy_target_leaves_unanswered_hold_up_no_message)
{
	struct region regions[200];

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	side_pause(&self->b);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		regions[i] = region_open(&self->b, 8, REMOTE_RW);
		ASSERT_TRUE(puts_and_gets(&self->a, &regions[i], 8));
	}
	ASSERT_EQ(0, outcome(&self->a, weft_send(self->a.peer, "", 1, NULL)));
	side_resume(&self->b);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		region_close(&regions[i]);
}

TEST_F(memory, a_device_that_pages_on_demand_is_given_a_region_to_page)
{
	shim.odp = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	ASSERT_TRUE(device_serves(&self->a, &self->b, 0));
	ASSERT_EQ(1, shim.on_demand);
}

TEST_F(memory, paging_on_demand_for_writes_alone_is_not_enough_for_a_region_that_is_read)
{
	shim.odp = IBV_ODP_SUPPORT_WRITE;
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	ASSERT_FALSE(device_serves(&self->a, &self->b, 0));
}

int main(int argc, char **argv)
{
	return devices_main(argc, argv);
}
