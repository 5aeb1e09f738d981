// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What weftctl says about live CDMs, and about peers that only a program can play. */
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "support/side.h"
#include "support/two_lans.h"
#include "support/wire_peer.h"

FIXTURE(weftctl) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	char output[8192];
};

FIXTURE_SETUP(weftctl)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN_PARENT(weftctl)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Returns the command's exit status. */
static int run(FIXTURE_DATA(weftctl) * self, const struct test_node *node, const char *command)
{
	FILE *from;

	test_node_enter(node);
	from = popen(command, "re");
	if (!from)
		test_die("start %s", command);
	self->output[fread(self->output, 1, sizeof(self->output) - 1, from)] = '\0';
	return WEXITSTATUS(pclose(from));
}

/* Whether a line of the output matches a shell pattern */
__attribute__((format(printf, 2, 3)))
static bool shows(const FIXTURE_DATA(weftctl) * self, const char *format, ...)
{
	char pattern[256], copy[sizeof(self->output)], *rest = copy;
	va_list args;

	va_start(args, format);
	vsnprintf(pattern, sizeof(pattern), format, args);
	va_end(args);
	memcpy(copy, self->output, sizeof(copy));
	while (rest) {
		if (!fnmatch(pattern, strsep(&rest, "\n"), FNM_NOESCAPE))
			return true;
	}
	fprintf(stderr, "# no line matches '%s' in:\n%s", pattern, self->output);
	return false;
}

TEST_F(weftctl, status_shows_each_paths_traffic_and_keeps_it_after_the_cdm_has_gone)
{
	self->a.dev.ctl->traffic[WEFT_PATH_LOCAL - 1] = (struct weft_traffic){ 1, 2, 3, 4 };
	self->a.dev.ctl->traffic[WEFT_PATH_WIRE - 1] = (struct weft_traffic){ 5, 6, 7, 8 };
	ASSERT_TRUE(raw_eventually(!raw_link(&net.node[0], self->b.dev.node).best.dead_flows));
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "peer * flows=[1-9]* dead_flows=0 reverse_flows=* nat=no"));
	EXPECT_TRUE(shows(self, "cdm * user=root pid=%d * first_id=%u vcs=1 * %s *", getpid(),
			  self->a.addr.id, "local_rx_bytes=4 wire_tx_messages=5"));
	EXPECT_TRUE(shows(self, "wire tx_messages=5 tx_bytes=6 rx_messages=7 rx_bytes=8"));
	EXPECT_TRUE(shows(self, "job ptag=0 * users=root cdms=2/*"));
	EXPECT_TRUE(shows(self, "peer address=10.88.0.2 * node=0x%016lx * rtt_us=[1-9]*",
			  self->b.dev.node));

	raw_close(&self->a);
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "local tx_messages=1 tx_bytes=2 rx_messages=3 rx_bytes=4"));
}

TEST_F(weftctl, status_shows_who_waits_for_whom_in_a_hung_job)
{
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
	ASSERT_TRUE(raw_eventually(raw_waits(&net.node[0]) & WEFT_WAIT_PEER));
	test_sleep_ms(10);
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "vc * pid=%d * peer=10.88.0.2 peer_id=%u path=wire state=open %s",
			  getpid(), self->b.addr.id,
			  "waits=*peer* unacked_bytes=[1-9]* unacked_ms=[1-9][0-9]*"));
	ASSERT_EQ(0, run(self, &net.node[1], "weftctl status"));
	EXPECT_TRUE(shows(self, "vc * waits=reader *"));
	EXPECT_TRUE(shows(self, "cdm * unread_bytes=6[0-9][0-9][0-9][0-9]"));
}

TEST_F(weftctl, status_shows_a_local_sender_that_waits_for_room)
{
	static const char bytes[WEFT_INJECT_MAX];
	struct side sender, idler;

	side_open(&sender, &net.node[0], &(struct side_attr){});
	side_open(&idler, &net.node[0], &(struct side_attr){});
	sides_meet(&sender, &idler);
	ASSERT_TRUE(converse(&sender, &idler));
	ASSERT_EQ(0, raw_waits(&net.node[0]) & (WEFT_WAIT_PEER | WEFT_WAIT_READER));
	while (!weft_inject(sender.peer, bytes, sizeof(bytes)))
		;
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "vc * id=%u * path=local state=open waits=peer *", sender.name.id));
	EXPECT_TRUE(shows(self, "vc * id=%u * path=local state=open waits=reader *",
			  idler.name.id));
	side_close(&sender);
	side_close(&idler);
}

TEST_F(weftctl, a_process_name_cannot_forge_output)
{
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a b\n\"\033\xff"));
	raw_open_at(&self->a, 0, false, WEFT_ID_AUTO);
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "cdm * comm=a\\x20b\\x0a\\x22\\x1b\\xff ids=1 *"));
	EXPECT_EQ(0, run(self, &net.node[0],
			 "weftctl status --json | jq -e '.cdms | length == 2'"));
}

TEST_F(weftctl, status_has_every_json_field_of_the_first_release)
{
	static const char *const records[][2] = {
		{ "node", "id port abi wire_version keys" },
		{ "local, .wire, .verbs", "tx_messages tx_bytes rx_messages rx_bytes" },
		{ "counters", "tx_packets tx_bytes rx_packets rx_bytes retransmits timeouts" },
		{ "counters", "not_ready kicks polled dgrams puts gets atomics attended unqueued" },
		{ "drops", "malformed checksum port key token stale memory route rate" },
		{ "jobs[0]", "ptag cookie users cdms ids cqes mrs vcs dgrams parked bytes" },
		{ "jobs[0]", "pinned windows" },
		{ "cdms[0]", "serial ptag user pid comm ids first_id vcs mrs dgrams unsent_bytes" },
		{ "cdms[0]", "unread_bytes local_tx_messages wire_rx_bytes verbs_tx_bytes" },
		{ "vcs[0]", "cdm pid ptag id peer peer_id path state waits unacked_bytes" },
		{ "vcs[0]", "unacked_ms error" },
		{ "peers[0]", "address from node users rtt_us retransmits cwnd silent_ms mtu" },
		{ "peers[0]", "route_mtu" },
	};
	char command[2048] = "weftctl status --json | jq -c '[]", *end = strchr(command, '\0');

	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		end += sprintf(end, " + [(.%s) | (\"%s\" / \" \" - keys)[]]", records[i][0],
			       records[i][1]);
	sprintf(end, "'");
	ASSERT_EQ(0, run(self, &net.node[0], command));
	EXPECT_STREQ("[]\n", self->output);
}

static void join_by_unequal_lans(struct two_lans *lans)
{
	two_lans_create(lans);
	test_nic_mtu(lans->here, 1, 9000, 9000);
	test_nic_mtu(lans->there, 1, 9000, 9000);
	two_lans_join(lans, 1, BOTH_HERE, BOTH_THERE);
}

TEST_F(weftctl, status_shows_each_rail)
{
	struct two_lans lans;

	join_by_unequal_lans(&lans);
	ASSERT_TRUE(two_lans_use(&lans, "eth1"));
	ASSERT_TRUE(two_lans_rail_is(&lans, lans.here, "eth0", WEFT_RAIL_STANDBY));
	ASSERT_EQ(0, run(self, lans.here, "weftctl status"));
	EXPECT_TRUE(shows(self, "peer address=10.88.0.2 * rails=[2-9] * mtu=9000 *"));
	EXPECT_TRUE(shows(self, "rail address=10.88.0.2 from=10.88.0.1 * %s * mtu=1500 *",
			  "state=standby iface=eth0"));
	EXPECT_TRUE(shows(self, "rail address=10.88.1.2 from=10.88.1.1 node=0x%016lx * %s * %s",
			  lans.b.dev.node, "state=active iface=eth1 megabits=10000",
			  "tx_bytes=[1-9]* rtt_us=[1-9]* cwnd=[1-9]* mtu=9000 * flows=[1-9]*"));
	EXPECT_TRUE(shows(self, "counters * congested=0 faults=0 * bulk_resets=0"));
	EXPECT_TRUE(shows(self, "drops * queue=0 gaps=0 ticket=0"));
	EXPECT_EQ(0, run(self, lans.here,
			 "weftctl status --json | jq -e '.rails[1].link == .peers[0].link'"));
}

TEST_F(weftctl, doctor_names_a_rail_that_is_down_and_a_link_with_none_that_works)
{
	static const struct test_netem silent = { .loss = 100 };
	struct two_lans lans;

	join_by_unequal_lans(&lans);
	ASSERT_TRUE(two_lans_use(&lans, "eth1"));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor"));
	EXPECT_TRUE(shows(self, "ok *rails *"));

	two_lans_netem(&lans, 1, &silent);
	ASSERT_TRUE(two_lans_rail_is(&lans, lans.here, "eth1", WEFT_RAIL_DOWN));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor -t 1min 10.88.0.2"));
	EXPECT_TRUE(shows(self, "warning rails * from 10.88.1.1 to 10.88.1.2 has stopped *"));
	EXPECT_TRUE(shows(self, "* remedy: check eth1, *"));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor 10.88.0.1"));
	EXPECT_TRUE(shows(self, "ok *rails *"));

	two_lans_netem(&lans, 0, &silent);
	raw_bundle_write(&lans.vcs, RAW_BATCH);
	ASSERT_TRUE(two_lans_soon(&lans, raw_rail(lans.here, "eth0").state == WEFT_RAIL_DOWN));
	ASSERT_EQ(1, run(self, lans.here, "weftctl doctor --json"));
	EXPECT_TRUE(shows(self, "*\"no-rail\", \"cause\": \"no rail to 10.88.0.2 works*"));
	two_lans_netem(&lans, 0, NULL);
	ASSERT_TRUE(raw_bundle_read(&lans.vcs));
}

TEST_F(weftctl, doctor_names_a_peer_of_another_version_and_a_port_in_use)
{
	struct weft_greeting greeting;
	struct test_net own;
	int fd;

	wire_port();
	test_net_create(&own, 2);
	test_node_enter(&own.node[1]);
	fd = wire_socket(wire_port());
	if (!test_fork()) {
		greeting = wire_greeting(fd);
		greeting.type = WEFT_PKT_REJECT;
		greeting.reason = WEFT_WHY_VERSION;
		greeting.echo = greeting.token;
		wire_send(fd, &own.node[0], &greeting, sizeof(greeting));
		_exit(0);
	}
	ASSERT_EQ(1, run(self, &own.node[0], "weftctl doctor --timeout 1min 10.88.0.2"));
	EXPECT_TRUE(shows(self,
			  "fault * peer * 10.88.0.2 has no wire protocol version in common *"));
	EXPECT_TRUE(shows(self, "* remedy: load the same release *"));

	ASSERT_EQ(1, run(self, &own.node[1], "weftctl doctor"));
	EXPECT_TRUE(shows(self, "fault * module * another program has weft's UDP port"));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
