// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * On both nodes eth1 is in a VRF, and eth0 in none. Without its unreachable default route, the
 * kernel would go on to the main table.
 *
 * For stock kernels only: the debug kernel has no VRFs.
 */
#include "support/moves.h"
#include "support/two_lans.h"

FIXTURE(vrf) {
	struct two_lans lans;
};

FIXTURE_SETUP(vrf)
{
	if (access("/sys/module/vrf", F_OK))
		ASSERT_EQ(0, test_node_run(NULL, "modprobe vrf"));
	two_lans_create(&self->lans);
	for (int i = 0; i < 2; i++)
		test_node_ip(&self->lans.net.node[i], "link add blue up type vrf table 10\n"
			     "route add unreachable default metric 9999 table 10\n"
			     "link set eth1 master blue\n"
			     "address add fd88:1::%d/64 dev eth1 nodad", i + 1);
}

FIXTURE_TEARDOWN(vrf)
{
}

TEST_F(vrf, datagrams_and_vcs_work_in_it_in_both_families)
{
	static const char *const ips[][2] = {
		{ "10.88.1.1", "10.88.1.2" }, { "fd88:1::1", "fd88:1::2" },
	};
	struct two_lans *lans = &self->lans;

	for (size_t i = 0; i < ARRAY_SIZE(ips); i++) {
		two_lans_join(lans, 2, ips[i][0], ips[i][1]);
		ASSERT_TRUE(two_lans_use(lans, "eth1"));
		ASSERT_EQ(0, raw_exchange(&lans->b, &lans->a));
	}
}

TEST_F(vrf, moves_go_by_tcp_in_it)
{
	struct mover m;

	two_lans_join(&self->lans, 1, "10.88.1.1", "10.88.1.2");
	mover_join(&m, &self->lans.a, &self->lans.b);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&m)));
	EXPECT_GT(MOVE_LEN, test_sent(self->lans.here, "eth0"));
}

/* Calls the id of @to at the address @ip, in both ways that there are. */
static bool is_refused(struct raw_cdm *from, const struct raw_cdm *to, const uint8_t *ip)
{
	struct weft_addr peer = raw_addr(ip, to->addr.id);
	struct raw_vc vc;
	int errors[] = { raw_call(from, &peer), raw_dial(&vc, from, &peer, WEFT_PATH_ANY) };

	if (errors[0] == -ECONNREFUSED && errors[1] == -ECONNREFUSED)
		return true;
	printf("# the datagram ends with %d, and the connect with %d\n", errors[0], errors[1]);
	return false;
}

TEST_F(vrf, nothing_reaches_into_it_or_out_of_it)
{
	struct two_lans *lans = &self->lans;
	struct raw_cdm c, d;
	struct raw_vc vc;

	two_lans_join(lans, 1, "10.88.1.1", "10.88.1.2");
	raw_open_on(&c, lans->here, 0, "10.88.0.1");
	raw_open(&d, lans->there, WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_exchange(&c, &d));
	ASSERT_EQ(0, raw_post(&lans->b, 1, NULL, 0));
	ASSERT_EQ(0, raw_post(&d, 1, NULL, 0));

	EXPECT_TRUE(is_refused(&c, &lans->b, d.addr.ip));
	EXPECT_TRUE(is_refused(&lans->a, &d, lans->b.addr.ip));
	EXPECT_EQ(-ENETUNREACH, raw_dial(&vc, &c, &lans->b.addr, WEFT_PATH_ANY));
	EXPECT_EQ(-ENETUNREACH, raw_dial(&vc, &lans->a, &d.addr, WEFT_PATH_ANY));
	EXPECT_EQ(-ECONNREFUSED, raw_dial_node(&vc, &c, &lans->b, BOTH_THERE));
	EXPECT_EQ(-ECONNREFUSED, raw_dial_node(&vc, &lans->a, &d, BOTH_THERE));
	EXPECT_EQ(-EXDEV, raw_locals(&c, lans->here, 0, BOTH_HERE));
}

TEST_F(vrf, one_address_may_be_two_nodes_inside_and_outside)
{
	struct two_lans *lans = &self->lans;
	struct weft_locals inside = { .count = 1 };
	struct test_net second;
	struct raw_bundle outside;
	struct raw_cdm c, d;

	raw_open(&c, lans->here, WEFT_PTAG_DEFAULT);
	raw_open(&d, lans->there, WEFT_PTAG_DEFAULT);
	raw_bundle_join(&outside, 1, &c, &d);

	/* The second network's node 0 gives up its eth0, with its place on that bridge. */
	test_net_create(&second, 2);
	test_node_ip(&second.node[0], "link set eth0 down\n"
		     "link set eth0 netns /proc/%d/fd/%d name eth2", getpid(), lans->here->fd);
	test_node_ip(lans->here, "link set eth2 master blue up\naddress add 10.88.0.1/24 dev eth2");
	memcpy(inside.at->ip, lans->here->addr4, sizeof(inside.at->ip));
	inside.at->ifindex = test_ifindex(lans->here, "eth2");
	raw_must(raw_attach_job(&lans->a, lans->here, WEFT_PTAG_DEFAULT), "attach");
	ASSERT_EQ(0, raw_ioctl(lans->a.dev.fd, WEFT_IOC_LOCALS, &inside));
	lans->a.addr = c.addr;
	raw_open(&lans->b, &second.node[1], WEFT_PTAG_DEFAULT);

	raw_bundle_join(&lans->vcs, 1, &lans->a, &lans->b);
	ASSERT_TRUE(raw_bundle_uses(&lans->vcs, lans->here, "eth2"));
	ASSERT_TRUE(raw_bundle_uses(&outside, lans->here, "eth0"));
}

TEST_HARNESS_MAIN
